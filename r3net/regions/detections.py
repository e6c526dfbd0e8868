"""Changes together with their regions. They stay together when they are shifted, clipped, filtered and merged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from r3net.regions.change import Change, change_of
from r3net.regions.moves import Candidate, find_moves
from r3net.regions.region import Corners, Region, ranked, scaled, shifted

MOST_MOVABLE = 500  # things of a scene, the most important first: every two of them are compared


class Detection(NamedTuple):
    change: Change
    regions: tuple[Region, ...]  # one; or of a move, where the thing is gone and where it appeared

    @classmethod
    def of(cls, region: Region) -> "Detection":
        return cls(change_of(region), (region,))

    @property
    def importance(self) -> tuple[bool, float]:
        return self.change.label is not None, sum(region.area * region.score for region in self.regions)

    def at(self, regions: Sequence[Region]) -> "Detection":
        """Gives the same change with other outlines, which its boxes follow."""
        change = self.change
        for region in regions:
            if region.change == "gone":
                change = replace(change, before_box=(region.before or region).box)
            else:
                change = replace(change, after_box=region.box)
        return Detection(change, tuple(regions))

    def shifted(self, left: int, top: int) -> "Detection":
        old, new = (box and shifted(box, left, top) for box in (self.change.before_box, self.change.after_box))
        regions = tuple(region.shifted(left, top) for region in self.regions)
        return Detection(replace(self.change, before_box=old, after_box=new), regions)

    def halves(self) -> Iterator["Detection"]:
        """Gives a move as a thing that is gone and one that appeared, and any other change as it is."""
        if self.change.kind != "moved":
            yield self
            return
        for region in self.regions:
            place = self.change.place if region.change == "appeared" else None
            yield Detection(
                replace(change_of(region), colour=self.change.colour, place=place, label_score=self.change.label_score),
                (region,),
            )


def _move(old: Detection, new: Detection) -> Detection:
    label, score = new.change.label or old.change.label, max(old.change.score, new.change.score)
    change = replace(
        new.change,
        kind="moved",
        label=label,
        before_box=old.change.before_box,
        score=score,
        label_score=new.change.label_score or old.change.label_score,
    )
    return Detection(change, tuple(replace(one.regions[0], label=label) for one in (old, new)))


@dataclass(frozen=True)
class Detections:
    """All boxes are in the after image's pixels, until `with_before_size`."""

    items: Sequence[Detection] = ()  # the most important first
    has_things: bool = False  # whether the model told things apart, and so knows more than its regions say
    hidden: Sequence[Corners] = ()  # a box for each change that --look-for left out

    @classmethod
    def of(cls, regions: Iterable[Region]) -> "Detections":
        return cls([Detection.of(region) for region in regions]).by_importance()

    def __len__(self) -> int:
        return len(self.items)

    @property
    def changes(self) -> list[Change]:
        return [item.change for item in self.items]

    @property
    def regions(self) -> list[Region]:
        return ranked(region for item in self.items for region in item.regions)

    def by_importance(self) -> "Detections":
        """Puts named and large ones first."""
        return replace(self, items=sorted(self.items, key=lambda item: item.importance, reverse=True))

    def filtered(self, keeps: Callable[[Region], bool]) -> "Detections":
        """A moved thing keeps both of its regions, or neither."""
        return replace(self, items=[item for item in self.items if any(map(keeps, item.regions))])

    def within(self, valid: np.ndarray | None) -> "Detections":
        """Cuts off all that lies where `valid` is false."""
        items = []
        for item in self.items:
            parts = [region.within(valid) for region in item.regions]
            if all(parts):
                items.append(item.at(list(filter(None, parts))))
            elif any(parts):
                items += [half.at([part]) for half, part in zip(item.halves(), parts, strict=True) if part]
        return replace(self, items=items)

    def with_moves(self) -> "Detections":
        """Joins the halves of each thing that moved."""
        items: list[Detection | None] = list(self.items)
        things = [(item.change, item.regions[0].appearance) for item in self.items[:MOST_MOVABLE]]
        for old, new in find_moves([Candidate(one.kind == "gone", one.label, looks) for one, looks in things]):
            items[min(old, new)], items[max(old, new)] = _move(self.items[old], self.items[new]), None
        return replace(self, items=list(filter(None, items)))

    def with_before_size(self, size: tuple[int, int], before_size: tuple[int, int]) -> "Detections":
        """Puts what is in the before image into that image's own pixels."""
        if size == before_size:
            return self
        items = []
        for change, regions in self.items:
            box = change.before_box and scaled(change.before_box, size, before_size)
            regions = tuple(
                replace(one, before=(one.before or one.outline).scaled(size, before_size)) for one in regions
            )
            items.append(Detection(replace(change, before_box=box), regions))
        return replace(self, items=items)
