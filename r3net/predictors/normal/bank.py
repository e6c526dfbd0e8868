"""All that is kept of the good images, and its files in an exported model."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from r3net.artifacts.digests import digest_bytes, digest_file, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.io.pictures.stretch import Stretch
from r3net.predictors.normal.encoding import Template
from r3net.predictors.normal.framing import Framing
from r3net.predictors.normal.matching import Matcher, leave_one_out
from r3net.registration.pose import scaling, size_of

FORMAT = 2  # 1 was always of layer 7, and its held-out distances near by were to all the other images
FIRST_LAYER = 7
BANK, PICTURE = "normal.safetensors", "normal.png"

Arrays = dict[str, np.ndarray]


def _checksum(arrays: Arrays, about: dict[str, Any]) -> str:
    parts = {name: [one.shape, one.dtype.str, digest_bytes(one.tobytes())] for name, one in arrays.items()}
    return digest_value([parts, about])


def packed(arrays: Arrays, **about: Any) -> bytes:
    arrays = {name: np.ascontiguousarray(one) for name, one in arrays.items()}
    return save(arrays, {"format": str(FORMAT), "about": json.dumps(about), "sha256": _checksum(arrays, about)})


def unpacked(path: Path) -> tuple[Arrays, dict[str, Any]]:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            if (found := int(header["format"])) > FORMAT:
                raise R3NetError(f"{path} has format {found}, and this r3net reads up to {FORMAT}. Upgrade r3net.")
            arrays, about = {name: file.get_tensor(name) for name in file.offset_keys()}, json.loads(header["about"])
        if _checksum(arrays, about) == header["sha256"]:
            return arrays, about
    except (OSError, SafetensorError, KeyError, ValueError, TypeError):
        pass
    raise R3NetError(f"{path} is missing or damaged. Copy the folder again.")


def template_arrays(template: Template) -> Arrays:
    numbers = {"side": [template.side], "layer": [template.layer], "stretch": template.stretch or []}
    return {"anchor": template.anchor, **template.framing._asdict()} | {
        name: np.array(one) for name, one in numbers.items()
    }


def template_from(arrays: Arrays) -> Template:
    framing, stretch = Framing(*map(arrays.__getitem__, Framing._fields)), arrays.get("stretch", ())
    layer = int(arrays.get("layer", [FIRST_LAYER])[0])
    return Template(
        arrays["anchor"],
        int(arrays["side"][0]),
        framing,
        layer,
        Stretch(*map(float, stretch)) if len(stretch) else None,
    )


@dataclass(frozen=True, eq=False)
class Bank:
    template: Template
    features: np.ndarray  # int8 (images, cells, channels)
    held_out: np.ndarray  # (images, 2, cells): each one's distances to the others
    names: list[str]
    pictures: list[Path]  # what is shown as the before image
    matrices: np.ndarray  # (images, 3, 3): from the anchor's pixels to each picture as a unit square
    warnings: list[str]

    @cached_property
    def match(self) -> Matcher:
        return Matcher(self.features, self.template.framing.grid)

    def save(self, folder: Path) -> None:
        """The good images do not go with it, so the anchor is shown for all."""
        Image.fromarray(self.template.anchor).save(folder / PICTURE)
        arrays = template_arrays(self.template) | {"features": self.features, "held_out": self.held_out}
        (folder / BANK).write_bytes(packed(arrays, names=self.names, picture=digest_file(folder / PICTURE)))

    @classmethod
    def load(cls, folder: Path) -> "Bank":
        (arrays, about), picture = unpacked(folder / BANK), folder.absolute() / PICTURE
        if not picture.is_file() or digest_file(picture) != about["picture"]:
            raise R3NetError(f"{picture} is missing or damaged. Copy the folder again.")
        template, names = template_from(arrays), about["names"]
        matrices = np.tile(scaling(size_of(template.anchor), (1, 1)), (len(names), 1, 1))
        held_out = arrays["held_out"] if "layer" in arrays else leave_one_out(arrays["features"], template.framing.grid)
        return cls(template, arrays["features"], held_out, names, [picture] * len(names), matrices, [])
