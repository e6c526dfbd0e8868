"""Reads a request's images and controls. Nothing in it is ever taken for a path or a URL."""

import re
from typing import Any

from flask import Request

from r3net.artifacts.errors import R3NetError
from r3net.controls import Controls
from r3net.io.pictures.sources import Content
from r3net.predictors.general.settings import LONGEST_NAME, MOST_NAMES

CONTROLS = ("sensitivity", "min_area", "align", "look_for", "ignore", "only")
MOST_ZONES = 100
BOX = re.compile(r",".join([r" *(-?\d{1,9}(?:\.\d+)?) *"] * 4), re.ASCII)


def upload(request: Request, field: str) -> Content:
    if not (files := request.files.getlist(field)):
        raise R3NetError(f'The file "{field}" is missing. Send it as a form field, as in curl -F {field}=@image.jpg')
    if len(files) > 1:
        raise R3NetError(f'There are {len(files)} files "{field}". Send one in each request.')
    return Content(files[0].read(), files[0].filename or field)


def images(request: Request, needs_before: bool) -> tuple[Content | None, Content]:
    if needs_before:
        return upload(request, "before"), upload(request, "after")
    if "before" in request.files:
        raise R3NetError("This server compares with its normal images. Send one file, as in curl -F image=@part.jpg")
    return None, upload(request, "after" if "after" in request.files else "image")


def _zones(request: Request, field: str) -> tuple[str, ...]:
    boxes = [BOX.fullmatch(text) for text in request.values.getlist(field) if text.strip()]
    if not all(boxes) or field in request.files:
        raise R3NetError(f'"{field}" must be a box, in pixels of the after image: left,top,right,bottom.')
    if any(box and max(map(float, box.groups())) <= 1 and "." in box[0] for box in boxes):
        raise R3NetError(f'"{field}" seems to be in shares of the image. Give it in pixels: left,top,right,bottom.')
    if len(boxes) > MOST_ZONES:
        raise R3NetError(f'"{field}" has over {MOST_ZONES} boxes. Start the server with --{field} and a mask image.')
    return tuple(",".join(box.groups()) for box in boxes if box)


def _names(text: str) -> tuple[str, ...]:
    names = tuple(filter(None, map(str.strip, text.split(","))))
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        raise R3NetError(f'"look_for" may have {MOST_NAMES} names of {LONGEST_NAME} letters, with commas between them.')
    return names


def controls(request: Request, own: Controls) -> dict[str, Any]:
    """The keywords for `Captioner.but`. Zones to ignore add to the server's `own`, and the rest replace them."""
    texts = {name: text for name in CONTROLS if (text := request.values.get(name, "").strip())}
    given: dict[str, Any] = {name: texts[name] for name in ("min_area", "align") if name in texts}
    if "sensitivity" in texts:
        try:
            given["sensitivity"] = float(texts["sensitivity"])
        except ValueError:
            raise R3NetError('"sensitivity" must be a number from 0 to 1, such as 0.7.') from None
    if "look_for" in request.values:
        given["look_for"] = _names(request.values["look_for"])
    if ignore := _zones(request, "ignore"):
        given["ignore"] = own.ignore + ignore
    if only := _zones(request, "only"):
        given["only"] = only
    return given


def unknown(request: Request) -> list[str]:
    """Warnings, not errors: a program may have sent fields of its own since before there were controls."""
    return [
        f'The field "{name[:LONGEST_NAME]}" was not used. The controls are {", ".join(CONTROLS)}.'
        for name in (*request.values, *(name for name in request.files if name not in ("before", "after", "image")))
        if name not in CONTROLS
    ]
