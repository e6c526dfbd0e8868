"""A thing that came or went: a line of tracks.jsonl."""

from dataclasses import dataclass
from typing import Any

from r3net.io.frames.stills import Moment
from r3net.regions.region import Corners

FORMAT = 1


@dataclass
class Track:
    label: str | None
    start: Moment | None
    """The first frame with it. None if it was there from the first frame."""
    end: Moment | None
    """The first frame without it. None if it is still there in the last."""
    box: Corners
    left_behind: bool
    thumbnails: list[str]

    def seconds(self, last: Moment) -> tuple[float, float]:
        return self.start.seconds if self.start else 0.0, (self.end or last).seconds

    def to_dict(self) -> dict[str, Any]:
        # A still with no time stands for itself, since null has a meaning here.
        start, end = (one and (one.name if one.time is None else one.time) for one in (self.start, self.end))
        line = {"format": FORMAT, "label": self.label, "start": start, "end": end, "box": list(self.box)}
        return line | {"left_behind": self.left_behind, "thumbnails": self.thumbnails}
