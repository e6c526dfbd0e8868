import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from pipeline.tables import printable
from r3net.artifacts.errors import R3NetError
from r3net.images import load_image

if TYPE_CHECKING:
    from r3net import Caption, Captioner

UNFAMILIAR = "unlike those that the model was trained on, so what it says of them may be nonsense."
ENDINGS = {"figure": (".png", ".jpg", ".jpeg", ".webp", ".pdf"), "mask": (".png", ".tif", ".tiff")}


def load_captioner(arguments: Namespace) -> "Captioner":
    from r3net import Captioner  # after the quick checks, since torch is slow to import

    return Captioner.load(
        arguments.model, device=arguments.device, weights=arguments.weights, beam_size=arguments.beam_size
    )


def results(caption: "Caption", in_full: bool) -> dict[str, Any]:
    line: dict[str, Any] = {"caption": caption.text, **caption.findings()}
    if in_full:
        line["skeleton"] = {word: round(probability, 4) for word, probability in caption.skeleton.items()}
        for name in ("attention_before", "attention_after"):
            line[name] = getattr(caption, name).astype(float).round(5).tolist()
    return line


def save(image: Image.Image, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    except OSError as error:
        raise R3NetError(f"{path} could not be written ({error.strerror or error}). Choose another place.") from None


def mask_image(caption: "Caption") -> Image.Image:
    return Image.fromarray(caption.mask).convert("L")


def _caption_pair(arguments: Namespace) -> None:
    for flag, endings in ENDINGS.items():
        if (path := getattr(arguments, flag)) and path.suffix.lower() not in endings:
            raise R3NetError(f"--{flag} {path} must end in one of {', '.join(endings)}.")
        if path and path.resolve() in (Path(arguments.before).resolve(), Path(arguments.after).resolve()):
            raise R3NetError(f"--{flag} {path} would replace one of the two images. Choose another name.")
    before, after = load_image(arguments.before), load_image(arguments.after)
    caption = load_captioner(arguments).caption(before, after)
    line = {"before": arguments.before, "after": arguments.after, **results(caption, in_full=True)}
    print(json.dumps(line, ensure_ascii=False) if arguments.json else printable(caption.text))
    if caption.unfamiliar:
        print(f"WARNING: These images are {UNFAMILIAR}", file=sys.stderr)
    if arguments.mask:
        save(mask_image(caption), arguments.mask)
    if arguments.figure:
        save(caption.figure(before, after), arguments.figure)


def run(arguments: Namespace) -> None:
    if arguments.pairs:
        if arguments.before or arguments.figure or arguments.mask:
            raise R3NetError("--pairs takes the place of BEFORE and AFTER, and writes with --masks and --figures.")
        from pipeline.commands.caption_list import caption_list

        caption_list(arguments)
    elif not arguments.after:
        raise R3NetError("Name two images, BEFORE and AFTER, or a list with --pairs.")
    elif arguments.masks or arguments.figures:
        raise R3NetError("--masks and --figures go with --pairs. For two images, use --mask and --figure.")
    else:
        _caption_pair(arguments)
