"""What happened between two sampled frames, as the tracks tell it. That costs no look by the model."""

from collections.abc import Iterator, Sequence

from r3net.io.frames.stills import Moment
from r3net.regions.change import Change, Kind
from r3net.regions.detections import Detection
from r3net.regions.region import Corners, Region
from r3net.timeline.thing import area, centre, gap
from r3net.timeline.track import Track

LEAST_MOVE = 0.25  # of a thing's size


def _region(track: Track, box: Corners, change: str) -> Region:
    return Region(box, track.label, track.score, round(area(box)), change=change)


def _is_there(track: Track, seconds: float) -> bool:
    return (not track.start or track.start.seconds <= seconds) and (not track.end or seconds < track.end.seconds)


def between(tracks: Sequence[Track], before: float, after: float) -> Iterator[Detection]:
    """The times are seconds."""
    for track in tracks:
        was, now = (track.box_at(time) if _is_there(track, time) else None for time in (before, after))
        if not (was or now) or (was and now and abs(centre(now) - centre(was)).max() < LEAST_MOVE * area(now) ** 0.5):
            continue
        kind: Kind = "moved" if was and now else "gone" if was else "appeared"
        regions = tuple(_region(track, box, change) for box, change in ((was, "gone"), (now, "appeared")) if box)
        yield Detection(Change(kind, track.label, before_box=was, after_box=now, score=track.score), regions)


def owner(track: Track, tracks: Sequence[Track], moment: Moment) -> Track | None:
    """Gives the one person who was beside the thing when it came to rest."""
    people = (one for one in tracks if one.is_person and _is_there(one, moment.seconds))
    near = [one for one in people if gap(box := one.box_at(moment.seconds), track.box) < area(box) ** 0.5 / 2]
    return near[0] if len(near) == 1 else None
