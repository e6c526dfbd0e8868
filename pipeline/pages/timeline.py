"""A timeline in words, and as a page."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from pipeline.pages import templates
from r3net.io.frames.stills import Moment, Stills
from r3net.text.nouns import counted
from r3net.timeline.timeline import EVENTS, FOLLOWING_SECONDS, Timeline
from r3net.timeline.track import Track

PAGE = "timeline.html"
TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)


def clock(seconds: float, in_tenths: bool = False) -> str:
    """Writes a time as a player shows it: 0:09, or 1:02:03."""
    whole, tenths = divmod(int(seconds * 10 + 0.5) if in_tenths else int(seconds + 0.05) * 10, 10)
    hours, minutes = divmod(whole // 60, 60)
    return (f"{hours}:{minutes:02d}" if hours else f"{minutes}") + f":{whole % 60:02d}" + f".{tenths}" * bool(tenths)


def when(name: str, time: float | str | None, in_tenths: bool = False) -> str:
    if isinstance(time, int | float):
        return clock(time, in_tenths)
    return time[:19].replace("T", " ") if time else os.path.basename(name)


def _stay(track: Track) -> str:
    start, end = (moment and when(moment.name, moment.time) for moment in (track.start, track.end))
    if start and end:
        return f"at {start}" if start == end else f"{start} to {end}"
    if start:
        return f"from {start}, still there"
    return f"there from the start, gone at {end}" if end else "there from the start to the end"


def told(track: Track) -> str:
    """Describes a track, as in "a person, 0:10 to 0:24", and "a bag, left behind at 0:14, still there"."""
    thing = counted(1, track.label) if track.label else "something"
    if not track.left_at:
        return f"{thing}, {_stay(track)}"
    owner = f" by a person ({_stay(track.left_by)})" if track.left_by else ""
    return f"{thing}, left behind at {when(track.left_at.name, track.left_at.time)}{owner}, still there"


def _seconds_in(name: str) -> float | None:
    return float(found[1]) if (found := re.search(r"#t=([0-9]+\.?[0-9]*)$", name)) else None


def _interval(timeline: Timeline) -> str:
    frames, other = timeline.frames, "the normal images" if timeline.captioner.controls.normal else "the one before it"
    every = f"{frames.every:g} second{'s' * (frames.every != 1)}" if frames.every else None
    if isinstance(frames, Stills):
        return f"{f'A still every {every} or more' if every else 'Each still'} is compared with {other}."
    following = f"Things are followed in up to {1 / min(frames.every or 1, FOLLOWING_SECONDS):g} frames a second. "
    return following * bool(every) + f"{f'A frame every {every}' if every else 'Each frame'} is compared with {other}."


def _ticks(first: Moment, last: Moment) -> list[tuple[float, str]]:
    """Each with its share of the axis."""
    if not isinstance(last.time, int | float) or last.seconds < 2:
        return [(0.0, when(first.name, first.time)), (1.0, when(last.name, last.time))]
    step = next((step for step in TICK_STEPS if last.seconds <= 6 * step), 3600 * int(last.seconds / 18000))
    return [(second / last.seconds, clock(second)) for second in range(0, int(last.seconds) + 1, step)]


def _clip(moment: Moment, out: Path) -> str | None:
    """Gives the address, from the page, of the video at a second before this moment."""
    if (seconds := _seconds_in(moment.name)) is None or moment.time is None or isinstance(moment.time, str):
        return None
    file = os.path.relpath(os.path.realpath(moment.name.rpartition("#")[0]), os.path.realpath(out))
    return f"./{quote(os.fsencode(file))}#t={max(0, seconds - 1):g}"


def write_page(timeline: Timeline, source: str, folder: Path, out: Path) -> None:
    """`folder` is a draft, which will become `out`."""
    first, last, every = timeline.first, timeline.last, timeline.frames.every
    in_tenths = every is not None and every % 1 + (every == 0) > 0
    with (folder / EVENTS).open(encoding="ascii") as events:
        templates.get_template(PAGE).stream(
            source=source,
            timeline=timeline,
            span=[when(moment.name, moment.time) for moment in (first, last)],
            interval=_interval(timeline),
            ticks=_ticks(first, last),
            shares=lambda track: [seconds / (last.seconds or 1) for seconds in track.seconds(last)],
            told=told,
            clip=lambda track: _clip(track.left_at or track.start or track.end or first, out),
            events=map(json.loads, events),
            when=lambda name, time: when(name, time, in_tenths),
            frame=lambda name: when(name, _seconds_in(name), in_tenths),
        ).dump(str(folder / PAGE), "utf-8", "replace")
