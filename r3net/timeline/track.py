"""A thing that came or went: a line of tracks.jsonl."""

from dataclasses import dataclass, field
from typing import Any

from r3net.io.frames.stills import Moment
from r3net.regions.region import Corners

FORMAT = 1


def _stored(moment: Moment | None) -> float | str | None:
    """A still with no time stands for itself, since null has a meaning here."""
    return moment and (moment.name if moment.time is None else moment.time)


@dataclass(eq=False)
class Track:
    label: str | None
    start: Moment | None
    """The first frame with it. None if it was there from the first frame."""
    end: Moment | None
    """The first frame without it. None if it is still there in the last."""
    box: Corners
    thumbnails: list[str]
    shown: tuple[Moment | None, Moment]
    """The frames of the first two thumbnails. None for a normal image."""
    path: dict[float, Corners] = field(default_factory=dict)
    """Its box in each sampled frame in which it was followed, by seconds."""
    score: float = 0.0
    is_person: bool = False
    is_wanted: bool = True
    """Whether it passes --look-for and --min-area."""
    left_at: Moment | None = None
    """When it came to rest, if it is left behind."""
    left_by: "Track | None" = None

    @property
    def left_behind(self) -> bool:
        return self.left_at is not None

    def seconds(self, last: Moment) -> tuple[float, float]:
        return self.start.seconds if self.start else 0.0, (self.end or last).seconds

    def box_at(self, seconds: float) -> Corners:
        """A thing that rests stays where it was last followed."""
        earlier = [time for time in self.path if time <= seconds]
        return self.path[max(earlier) if earlier else min(self.path)] if self.path else self.box

    def to_dict(self, tracks: "list[Track]") -> dict[str, Any]:
        line: dict[str, Any] = {
            "format": FORMAT,
            "label": self.label,
            "start": _stored(self.start),
            "end": _stored(self.end),
        }
        line |= {"box": list(self.box), "left_behind": self.left_behind, "left_at": _stored(self.left_at)}
        left_by = tracks.index(self.left_by) + 1 if self.left_by in tracks else None
        return line | {"left_by": left_by, "thumbnails": self.thumbnails}
