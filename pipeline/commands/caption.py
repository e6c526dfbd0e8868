"""`r3net caption`: one pair here, and many in `caption_list`."""

import os
from argparse import Namespace
from pathlib import Path

from pipeline.commands.caption_list import before_of, caption_list, inputs_of
from pipeline.commands.models import inspects, load_captioner
from pipeline.commands.pair_lists import from_folders, from_images, from_table
from pipeline.terminal.tables import json_line, printable
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.saving import check_outputs, save
from r3net.captioner import logged
from r3net.io.files.paths import with_home
from r3net.io.opening import is_product, open_image

ENDINGS = {
    "figure": (".png", ".jpg", ".jpeg", ".webp", ".pdf"),
    "mask": (".png", ".tif", ".tiff"),
    "geojson": (".geojson", ".json"),
}


def _check(arguments: Namespace, paths: list[Path]) -> None:
    """Before a model loads."""
    if arguments.masks or arguments.figures or arguments.draft:
        raise R3NetError(
            "--masks, --figures and --draft go with --pairs or folders. For one pair, use --mask and --figure."
        )
    outputs = {flag: path for flag in ENDINGS if (path := getattr(arguments, flag))}
    for flag, path in outputs.items():
        if path.suffix.lower() not in ENDINGS[flag]:
            raise R3NetError(f"--{flag} {path} must end in one of {', '.join(ENDINGS[flag])}.")
    for path in paths:
        if not os.path.exists(path):
            open_image(path).close()  # for its message
    check_outputs(outputs.values(), inputs_of(arguments, paths))


def _caption_pair(arguments: Namespace, paths: list[Path]) -> None:
    _check(arguments, paths)
    captioner = load_captioner(arguments)
    with captioner.open(paths[0] if paths[1:] else None, paths[-1]) as scene:
        if arguments.geojson:
            from r3net.outputs.maps import check_placed  # ordinary pictures do without GDAL

            check_placed(scene.place, arguments.images[-1])
        caption = logged(*captioner.run(scene, [captioner.controls.sensitivity]))
    names = {"before": arguments.images[0] if paths[1:] else str(before_of(caption)), "after": arguments.images[-1]}
    print(json_line(names | caption.to_dict(in_full=True)) if arguments.json else printable(caption.text))
    if arguments.mask:
        caption.save_mask(arguments.mask)
    if arguments.geojson:
        save(arguments.geojson, caption.write_geojson)
    if arguments.figure:
        save(arguments.figure, caption.figure().save)


def run(arguments: Namespace) -> None:
    paths, has_before = list(map(with_home, arguments.images)), not inspects(arguments)
    if has_before and len(paths) != (0 if arguments.pairs else 2):
        raise R3NetError("Name two images or two folders, BEFORE and AFTER, or else a list with --pairs.")
    if bool(paths) == bool(arguments.pairs):
        raise R3NetError("Name the images to inspect, or folders of them, or else a list with --pairs.")
    if len(paths) == 1 + has_before and not any(os.path.isdir(path) and not is_product(path) for path in paths):
        _caption_pair(arguments, paths)
    elif arguments.figure or arguments.mask or arguments.geojson:
        raise R3NetError("--mask, --figure and --geojson are for one pair. For many, use --masks and --figures.")
    elif arguments.pairs:
        caption_list(from_table(arguments.pairs, has_before), arguments)
    else:
        caption_list(from_folders(*paths) if has_before else from_images(arguments.images), arguments)
