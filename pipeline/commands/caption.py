import json
from argparse import Namespace
from itertools import tee
from typing import TYPE_CHECKING, Any

from PIL import Image

from pipeline.tables import printable
from r3net.artifacts.errors import R3NetError, listing
from r3net.images import load_image
from r3net.table import read_rows

if TYPE_CHECKING:
    from r3net import Caption, Captioner


def load_captioner(arguments: Namespace) -> "Captioner":
    from r3net.captioner import Captioner  # after the quick checks, since torch is slow to import

    return Captioner.load(
        arguments.model, device=arguments.device, weights=arguments.weights, beam_size=arguments.beam_size
    )


def _json_line(before: str, after: str, caption: "Caption", in_full: bool) -> str:
    line: dict[str, Any] = {"before": before, "after": after, "caption": caption.text}
    if in_full:
        line["skeleton"] = {word: round(probability, 4) for word, probability in caption.skeleton.items()}
        for name in ("attention_before", "attention_after"):
            line[name] = getattr(caption, name).astype(float).round(5).tolist()
    return json.dumps(line, ensure_ascii=False)


def _caption_list(arguments: Namespace) -> None:
    """A pair that can't be read does not cost the others their captions."""
    if not arguments.pairs.is_file():
        raise R3NetError(f"{arguments.pairs} is not a file. Check --pairs.")
    captioner, failures = load_captioner(arguments), []

    def load(line: tuple[int, dict[str, str]]) -> tuple[dict[str, str], list[Image.Image]]:
        number, row = line
        images = []
        for side in ("before", "after"):
            try:
                images.append(captioner.shrink(arguments.pairs.parent / row[side]))
            except R3NetError as error:
                failures.append(f"line {number}: {error}")
        return row, images

    rows, pairs = tee(
        (row, images) for row, images in map(load, read_rows(arguments.pairs, ("before", "after"))) if len(images) == 2
    )
    for (row, _), caption in zip(
        rows, captioner.caption_pairs((before, after) for _, (before, after) in pairs), strict=True
    ):
        print(_json_line(row["before"], row["after"], caption, arguments.json), flush=True)
    if failures:
        raise R3NetError(f"{arguments.pairs}: the pairs with these images were left out:{listing(failures, None)}")


def run(arguments: Namespace) -> None:
    if arguments.pairs:
        if arguments.before or arguments.figure:
            raise R3NetError("--pairs takes the place of BEFORE and AFTER, and draws no --figure.")
        _caption_list(arguments)
        return
    if not arguments.after:
        raise R3NetError("Name two images, BEFORE and AFTER, or a list with --pairs.")
    if arguments.figure and arguments.figure.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".pdf"):
        raise R3NetError(f"--figure {arguments.figure} must end in .png, .jpg, .webp or .pdf.")
    before, after = load_image(arguments.before), load_image(arguments.after)
    caption = load_captioner(arguments).caption(before, after)
    print(_json_line(arguments.before, arguments.after, caption, True) if arguments.json else printable(caption.text))
    if arguments.figure:
        arguments.figure.parent.mkdir(parents=True, exist_ok=True)
        caption.figure(before, after).save(arguments.figure)
