"""`python -m benchmarks.timeline clips FOLDER…` scores tracks. `… long CLIP MINUTES` times a long, quiet video.

A FOLDER has videos. The true tracks of NAME.mp4 are in NAME.txt, as MOTChallenge's lines of people, or in tracks.csv:
clip, label, start and end in seconds, and perhaps left, top, right and bottom. An empty end is "still there".
`… rival FOLDER…` scores OpenCV's MOG2 with ByteTrack, and needs the package `trackers`.
"""

import re
import resource
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import av
import cv2
import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from benchmarks.claims import rows_of
from pipeline.pages.timeline import told
from r3net import Captioner
from r3net.io.frames.video import ENDINGS
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.naming import Namer
from r3net.regions.matching import f_score, match
from r3net.regions.region import components, window
from r3net.timeline.thing import area, shared
from r3net.timeline.timeline import VIDEO_SIDE, Timeline, open_frames

TOLERANCE = 2.0  # seconds, at each end
ACTIVE_SHARE, RATE, SIZE = 0.05, 25, (1280, 720)


def _watched(video: Path, captioner: Captioner) -> Timeline:
    with tempfile.TemporaryDirectory() as folder:
        list((timeline := Timeline(open_frames(video), captioner)).run(Path(folder)))
    return timeline


class Stay(NamedTuple):
    label: str | None
    start: float
    end: float  # infinite if it is still there
    path: dict[float, Sequence[float]]  # boxes by seconds, where they are known


def _true(clip: Path) -> list[Stay]:
    if (lines := clip.with_suffix(".txt")).exists():
        with av.open(clip) as file:
            rate = float(file.streams.video[0].average_rate or 1)
        paths: dict[float, dict[float, Sequence[float]]] = defaultdict(dict)
        for frame, who, left, top, width, height in np.loadtxt(lines, delimiter=",")[:, :6].tolist():
            paths[who][(frame - 1) / rate] = left, top, left + width, top + height
        return [Stay("person", min(path), max(path), path) for path in paths.values()]
    rows = [row for row in rows_of(clip.with_name("tracks.csv")) if row["clip"] == clip.name]
    boxes = [row.get("left") and [float(row[edge]) for edge in ("left", "top", "right", "bottom")] for row in rows]
    times = [(float(row["start"] or 0), float(row["end"] or "inf")) for row in rows]
    return [
        Stay(row["label"], *own, {own[0]: box} if box else {}) for row, own, box in zip(rows, times, boxes, strict=True)
    ]


def ours(clip: Path, captioner: Captioner) -> tuple[list[Stay], float]:
    timeline = _watched(clip, captioner)
    print(*(f"  {told(track)} {track.box}" for track in timeline.tracks), sep="\n")
    stays = [
        Stay(one.label, *one.seconds(timeline.last), {0: one.box} if not one.path else dict(one.path))
        for one in timeline.tracks
    ]
    return stays, timeline.last.seconds


def rival(clip: Path, _: object) -> tuple[list[Stay], float]:
    """Sees every frame, at our size. Tracks of under a second are dropped."""
    import supervision
    from trackers import ByteTrackTracker

    subtractor, paths = cv2.createBackgroundSubtractorMOG2(), defaultdict[int, dict[float, Sequence[float]]](dict)
    with av.open(clip) as file:
        rate = float(file.streams.video[0].average_rate or 1)
        tracker = ByteTrackTracker(lost_track_buffer=60, frame_rate=rate)
        for number, frame in enumerate(file.decode(video=0)):
            scale = min(1, VIDEO_SIDE / frame.width)
            pixels = frame.to_ndarray(
                width=round(frame.width * scale), height=round(frame.height * scale), format="rgb24"
            )
            moving = cv2.morphologyEx((subtractor.apply(pixels) == 255).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
            stats = cv2.connectedComponentsWithStats(cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((7, 7))))[2][1:]
            kept = stats[stats[:, 4] >= 4e-4 * moving.size] / scale
            boxes = np.hstack([kept[:, :2], kept[:, :2] + kept[:, 2:4]])
            found = tracker.update(supervision.Detections(boxes, confidence=np.ones(len(boxes))))
            for who, box in zip(found.tracker_id, found.xyxy, strict=True):
                paths[who][number / rate] = box
    confirmed = (path for who, path in paths.items() if who >= 0)
    return [Stay(None, min(one), max(one), one) for one in confirmed if max(one) - min(one) >= 1], number / rate


def _fits(true: Stay, found: Stay, length: float) -> bool:
    """Both ends must be near, and for half of its path it must overlap the true box."""
    if max(abs(true.start - found.start), abs(min(true.end, length) - found.end)) > TOLERANCE:
        return False
    nearest = {time: min(true.path, key=lambda own: abs(own - time)) for time in found.path} if true.path else {}
    return not nearest or mean(shared(found.path[time], true.path[own]) > 0 for time, own in nearest.items()) >= 0.5


def _box_score(clip: Path, found: list[Stay]) -> float:
    """Gives F at an IoU of 0.33, in each whole second that has a mask: in the folder NAME, by its frame's number."""
    with av.open(clip) as file:
        rate, counts = float(file.streams.video[0].average_rate or 1), np.zeros(3)
    for path in sorted(clip.with_suffix("").iterdir()):
        if (time := (int(re.sub(r"\D", "", path.stem)) - 1) / rate + 1.5 / rate) % 1 <= 3 / rate:
            mask = np.asarray(Image.open(path).convert("L"))
            true = [(*box, None) for box in components(mask == 255)[1] if area(box) >= 1e-3 * mask.size]
            paths = (one.path for one in found if one.start <= time < one.end and min(one.path) <= time)
            boxes = [own[max(at for at in own if at <= time)] for own in paths]
            judged = [(*box, None) for box in boxes if np.isin(mask[window(box)], (0, 50, 255)).mean() > 0.5]
            counts += sum(one is not None for one in match(judged, true, by_label=False)), len(judged), len(true)
    return f_score(*counts)


def clips(method: Callable[[Path, Captioner], tuple[list[Stay], float]], folders: list[Path]) -> None:
    """A true track is found once. A name is right if it is the true one, or a kind of it."""
    captioner, namer = Captioner.load(), Namer(Encoders())
    for clip in sorted(path for folder in folders for path in folder.iterdir() if path.suffix in ENDINGS):
        started, true = time.process_time(), _true(clip)
        found, length = method(clip, captioner)
        fits = np.array([[_fits(one, other, length) for other in found] for one in true], bool).reshape(
            len(true), len(found)
        )
        pairs = [
            (true[row], found[column])
            for row, column in zip(*linear_sum_assignment(~fits), strict=True)
            if fits[row, column]
        ]
        named = sum(one.label in namer.lineage(other.label or "") for one, other in pairs)
        if clip.with_suffix("").is_dir():
            print(f"{clip.name}: F over boxes {_box_score(clip, found):.0f}")
        print(
            f"{clip.name}: {len(pairs)} of {len(true)} found, {named} of them rightly named, and "
            f"{len(found) - len(pairs)} other; {time.process_time() - started:.0f} core-seconds for {length:.0f} s",
            flush=True,
        )


def _encoded(path: Path, pictures: list[av.VideoFrame]) -> bytes:
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", RATE, {"preset": "veryfast", "g": "50", "b": "2M"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = SIZE
        for count, picture in enumerate(pictures):
            picture.pts = count
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return path.read_bytes()


def long(clip: Path, minutes: float, start: float = 4, end: float = 10) -> None:
    """The clip from `start` to `end`, where something passes, again and again amid its first two seconds."""
    with av.open(clip) as file, tempfile.TemporaryDirectory() as name:
        frames = [(frame.time, frame.reformat(*SIZE, "yuv420p")) for frame in file.decode(video=0) if frame.time < end]

        def part(first: float, last: float) -> bytes:
            places = np.searchsorted([stamp for stamp, _ in frames], np.arange(first, last, 1 / RATE), "right") - 1
            arrays = (frames[place][1].to_ndarray() for place in places.clip(0))
            return _encoded(Path(name, "part.ts"), [av.VideoFrame.from_ndarray(one, "yuv420p") for one in arrays])

        quiet, busy, period = part(start - 2, start), part(start, end), (end - start) / ACTIVE_SHARE
        frames.clear()
        with (video := Path(name, "long.ts")).open("wb") as joined:
            for _ in range(round(60 * minutes / period)):
                joined.writelines([quiet, busy, *[quiet] * round((period - end + start) / 2 - 1)])
        captioner, clocks = Captioner.load(), (time.perf_counter(), time.process_time())
        timeline = _watched(video, captioner)
        wall, cpu = time.perf_counter() - clocks[0], time.process_time() - clocks[1]
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{timeline.last.seconds:,.0f} s at {video.stat().st_size * 8e-6 / timeline.last.seconds:.1f} Mbit/s took "
            f"{wall:.0f} s ({cpu:.0f} core-seconds), and {memory:.2f} "
            f"GB at most; {len(timeline.tracks)} tracks; {dict(timeline.counts)}"
        )


if __name__ == "__main__":
    if sys.argv[1] != "long":
        clips(rival if sys.argv[1] == "rival" else ours, list(map(Path, sys.argv[2:])))
    else:
        long(Path(sys.argv[2]), *map(float, sys.argv[3:]))
