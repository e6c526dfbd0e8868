"""What happened to which thing."""

from dataclasses import dataclass, field
from typing import Any, Literal, cast

from r3net.regions.region import Corners, Region

Kind = Literal["appeared", "gone", "moved", "replaced", "recoloured", "changed"]


@dataclass(frozen=True)
class Change:
    kind: Kind
    label: str | None = None
    was: str | None = None
    """The earlier name of a replaced thing, or the earlier colour of a recoloured one."""
    colour: str | None = None
    before_box: Corners | None = None
    """In the before image's pixels. None where the thing is absent."""
    after_box: Corners | None = None
    score: float = 0.0
    place: str | None = field(default=None, compare=False, repr=False)
    """Such as "to the right of the plate", where that is clearer than a part of the picture."""
    label_score: float | None = None
    """How likely the name and the kind are both right. Only the general model's named changes have one."""

    def as_json(self) -> dict[str, Any]:
        boxes = {name: (box := getattr(self, name)) and list(box) for name in ("before_box", "after_box")}
        words = {name: getattr(self, name) for name in ("kind", "label", "was", "colour")}
        return (
            words
            | boxes
            | {"score": round(self.score, 4), "label_score": self.label_score and round(self.label_score, 4)}
        )


def change_of(region: Region) -> Change:
    """Says no more than the region does."""
    return Change(
        cast(Kind, region.change or "changed"),
        region.label,
        before_box=None if region.change == "appeared" else (region.before or region).box,
        after_box=None if region.change == "gone" else region.box,
        score=region.score,
    )
