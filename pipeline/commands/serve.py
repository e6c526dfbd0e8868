import os
from argparse import Namespace
from typing import Any

from pipeline.commands.caption import load_captioner
from r3net.artifacts.errors import R3NetError

SKELETON_WORDS = 8


def run(arguments: Namespace) -> None:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read on import
    try:
        import gradio as gr
    except ImportError:
        raise R3NetError('`r3net serve` needs Gradio. In a clone of r3net, run `pip install ".[serve]"`.') from None
    captioner = load_captioner(arguments)

    def describe(before: str | None, after: str | None) -> tuple[Any, ...]:
        if not (before and after):
            return "", None, None, None
        try:
            caption = captioner.caption(before, after)
        except R3NetError as error:
            return str(error), None, None, None
        return caption.text, *caption.overlays(before, after, captioner.scenes.bands), caption.skeleton or None

    with gr.Blocks(title="r3net", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        gr.Markdown("# What changed?\nDrop a before and an after image.")
        with gr.Row():
            # With no image_mode, Gradio hands the file over as it is, and our loader reads it as in training.
            images = [
                gr.Image(label=side, type="filepath", image_mode=None, sources=["upload"], elem_id=side.lower())
                for side in ("Before", "After")
            ]
        text = gr.Textbox(label="Caption", interactive=False, elem_id="caption")
        with gr.Row():
            maps = [
                gr.Image(label=f"Attention {side}", interactive=False, elem_id=f"map-{side}")
                for side in ("before", "after")
            ]
        skeleton = gr.Label(
            label="Skeleton words", num_top_classes=SKELETON_WORDS, show_heading=False, elem_id="skeleton"
        )
        gr.on([image.change for image in images], describe, images, [text, *maps, skeleton], trigger_mode="always_last")

    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])  # no fonts from the web
    try:
        page.launch(
            server_name="127.0.0.1",
            server_port=arguments.port,
            share=False,
            ssr_mode=False,
            theme=theme,
            max_file_size="200mb",
            footer_links=[],
        )
    except (OSError, OverflowError):
        raise R3NetError(f"Port {arguments.port} is not free. Choose another with --port.") from None
