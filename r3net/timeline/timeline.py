"""A video or a folder of stills → its events and its tracks. Only a few frames are ever in memory."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from r3net.artifacts.errors import R3NetError, skippable
from r3net.caption import Caption
from r3net.io.files.folders import images_in
from r3net.io.frames.stills import Frame, Moment, Stills
from r3net.regions.detections import Detection, Detections
from r3net.text.compose import compose
from r3net.timeline.background import Plate
from r3net.timeline.difference import Difference, plainly_same
from r3net.timeline.events import between, owner
from r3net.timeline.thing import Shot
from r3net.timeline.track import Track
from r3net.timeline.verifier import THUMBNAIL, TrackVerifier, drawn, shot_of, thumbnail
from r3net.timeline.watcher import Watcher

if TYPE_CHECKING:
    from r3net.captioner import Captioner
    from r3net.io.frames.video import Recording

FORMAT = 1
EVENTS, TRACKS, PICTURES = "events.jsonl", "tracks.jsonl", "timeline-pictures"
FOLLOWING_SECONDS = 0.125  # between the frames of a video in which things are followed
VIDEO_SIDE, STILL_SIDE = 384, 768  # of the small frames
MOST_LISTED = 100
OPENING = 5  # seconds


def open_frames(source: Path, every: float | None = None) -> "Stills | Recording":
    """Refuses what gives no two frames, before any model has to load."""
    if not os.path.exists(source):
        raise R3NetError(f"{source} does not exist. Name a video, or a folder of stills or of a recorder's files.")
    if os.path.isdir(source) and (stills := images_in(source, "*")):
        frames: Stills | Recording = Stills([source / path for path in stills], every)
    else:
        from r3net.io.frames import video  # stills do without FFmpeg

        files = [source / path for path in images_in(source, "*", video.ENDINGS)] if source.is_dir() else [source]
        frames = video.Recording(files, 1.0 if every is None else every, FOLLOWING_SECONDS)
    count, fault = 0, ""
    for frame in frames:
        if isinstance(frame, R3NetError):
            fault = fault or f" {skippable(frame)}"
        elif (count := count + 1) == 2:
            return frames
    raise R3NetError(f"{source} gives {count} of the two frames needed. Check it.{fault}")


class Pending(NamedTuple):
    before: Moment
    after: Moment
    size: tuple[int, int]
    names: list[str]  # of their pictures


class Timeline:
    """`run` writes events.jsonl, tracks.jsonl and their thumbnails. The attributes then say what was compared."""

    def __init__(self, frames: "Stills | Recording", captioner: "Captioner", min_seconds: float = 0.0) -> None:
        self.frames, self.captioner, self.min_seconds = frames, captioner, min_seconds
        self.counts, self.skipped, self.warnings = Counter[str](), list[str](), list[str]()
        self.tracks: list[Track] = []
        self._pending, self._found = list[Pending](), list[tuple[float, dict[str, Any]]]()
        self.first = self.last = Moment("", None, 0.0)

    def run(self, folder: Path, frames: Iterable[Frame | R3NetError] | None = None) -> Iterator[R3NetError]:
        """Into an empty folder. Gives the error of each frame that is skipped, as they come."""
        (folder / PICTURES).mkdir()
        for error in self._watch(folder, self.frames if frames is None else frames):
            self.counts["skipped"] += 1
            self.skipped += [str(error)] * (len(self.skipped) < MOST_LISTED)
            yield error
        events = [line for _, line in sorted(self._found, key=lambda found: found[0])]
        for name, lines in ((EVENTS, events), (TRACKS, [track.to_dict(self.tracks) for track in self.tracks])):
            (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines), "ascii")

    def _begin(self, frame: Frame, folder: Path) -> tuple[Watcher, np.ndarray]:
        scale = min(1, (STILL_SIDE if isinstance(self.frames, Stills) else VIDEO_SIDE) / max(frame.size))
        width, height = (max(16, round(side * scale)) for side in frame.size)
        verifier = TrackVerifier(self.captioner, (width, height))
        tolerance = verifier.tolerance(frame)

        def keep(picture: bytes) -> str:
            self.counts["pictures"] += 1
            (folder / (name := f"{PICTURES}/track-{self.counts['pictures']:06d}.jpg")).write_bytes(picture)
            return name

        pixels = frame.pixels(verifier.size, self.captioner.scenes.bands)
        return Watcher(frame, pixels, verifier, tolerance, keep, self._opening(frame)), pixels

    def _opening(self, first: Frame) -> list[Frame]:
        """Reads ahead in a video, for a frame of each of its first seconds."""
        if isinstance(self.frames, Stills) or not first.is_plain:
            return []
        sound = (frame for frame in self.frames if isinstance(frame, Frame) and frame.size == first.size)
        seconds = groupby(sound, lambda frame: int(frame.moment.seconds))
        opening = [next(frames) for _, frames in islice(seconds, OPENING)]
        return opening if len(opening) == OPENING else []

    def _may_differ(self, watcher: Watcher, frames: tuple[Frame, Frame], pixels: tuple[np.ndarray, np.ndarray]) -> bool:
        if frames[0].size != frames[1].size or not all(frame.is_plain for frame in frames):
            return True
        tolerance = watcher.background.tolerance
        if not isinstance(self.frames, Stills) and plainly_same(*pixels, tolerance):
            return False
        before, after = (one.astype(np.float32) for one in pixels)
        difference = Difference(before, after, tolerance, np.zeros_like(tolerance.valid))
        return bool(difference.faint.any() if isinstance(self.frames, Stills) else difference.blobs)

    def _names(self) -> list[str]:
        self.counts["candidates"] += 1
        return [f"{PICTURES}/{self.counts['candidates']:06d}-{side}.jpg" for side in ("before", "after")]

    def _line(self, before: str, after: Moment, said: Caption, names: list[str]) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "time": after.time,
            "before": before,
            "after": after.name,
            **said.to_dict(),
            "thumbnails": names,
        }

    def _ask(self, verifier: TrackVerifier, before: Frame, after: Frame, folder: Path) -> None:
        """Has the model compare the two frames."""
        said = verifier.ask(Plate(before), after).said
        if said.changed and (self.captioner.controls.min_area or verifier.namers and verifier.namers[1].look_for):
            [said] = self.captioner.sweep(
                None if verifier.has_normal else before.image, after.image, [self.captioner.controls.sensitivity]
            )
        if said.changed:
            names, sizes = self._names(), (said.origin.before_size if said.origin else said.size, said.size)
            for side, picture in enumerate(said.pictures(THUMBNAIL)):
                (folder / names[side]).write_bytes(thumbnail(picture, said.outlines(side), sizes[side]))
            earlier = self.captioner.controls.normal if verifier.has_normal else before.moment.name
            self._found.append((after.moment.seconds, self._line(earlier, after.moment, said, names)))

    def _note(self, watcher: Watcher, before: Frame, after: Frame, folder: Path) -> None:
        """Two frames differ. If the tracks can tell how, their pictures are kept until those are whole."""
        predict = self.captioner.predict
        if not watcher.is_following or predict.writes or not predict.needs_before or isinstance(self.frames, Stills):
            self._ask(watcher.verifier, before, after, folder)
            return
        for frame, name in zip((before, after), names := self._names(), strict=True):
            shot = shot_of(frame)
            assert shot, "a video's frames are plain"
            (folder / name).write_bytes(shot.jpeg)
        self._pending.append(Pending(before.moment, after.moment, after.size, names))

    def _tell(self, watcher: Watcher, tracks: list[Track], folder: Path) -> None:
        """Turns each pending pair of frames into an event, or drops it."""
        valid, told = watcher.background.tolerance.valid, 0.0
        others = [] if watcher.verifier.namers and watcher.verifier.namers[1].look_for else watcher.others
        for before, after, size, names in self._pending:
            since = max(told, 2 * before.seconds - after.seconds)  # a track's end may be dated a little early
            items = [Detection.of(region) for moment, region in others if since < moment.seconds <= after.seconds]
            detections, told = (
                Detections([*between(tracks, since, after.seconds), *items], True).by_importance(),
                after.seconds,
            )
            if not detections:
                for name in names:
                    (folder / name).unlink()
                continue
            score = max(change.score for change in detections.changes)
            said = Caption(compose(detections, size), size, detections, score, skipped=None if valid.all() else ~valid)
            for side, name in enumerate(names):
                (folder / name).write_bytes(drawn(Shot(after, (folder / name).read_bytes()), said.outlines(side), size))
            self._found.append((after.seconds, self._line(before.name, after, said, names)))

    def _watch(self, folder: Path, frames: Iterable[Frame | R3NetError]) -> Iterator[R3NetError]:
        watcher, bands = None, self.captioner.scenes.bands
        for frame in frames:
            if isinstance(frame, R3NetError):
                yield skippable(frame)
                continue
            if self.captioner.scenes.tile:  # the user is after things too small for the small frame
                frame.is_plain = False
            if not watcher:
                watcher, earlier = self._begin(frame, folder)
                self.first, before = frame.moment, frame
                if watcher.verifier.has_normal:
                    self._ask(watcher.verifier, frame, frame, folder)
            else:
                try:
                    pixels = frame.pixels(watcher.size, bands)
                    watcher.see(frame, pixels)
                    if frame.is_sampled and self._may_differ(watcher, (before, frame), (earlier, pixels)):
                        self._note(watcher, before, frame, folder)
                except R3NetError as error:
                    yield R3NetError(f"{frame.moment.name}: {skippable(error)}")
                    continue
                before, earlier = (frame, pixels) if frame.is_sampled else (before, earlier)
            self.counts["frames"] += frame.is_sampled
            self.last = frame.moment
        if not watcher or self.counts["frames"] < 2:
            raise R3NetError(f"No two frames could be compared. {' '.join(self.skipped[:1])}")
        self._finish(watcher, folder)

    def _finish(self, watcher: Watcher, folder: Path) -> None:
        tracks = sorted(watcher.finish(), key=lambda track: track.seconds(self.last))
        self._tell(watcher, [track for track in tracks if track.is_wanted], folder)
        self.counts["events"] = len(self._found)
        for track in tracks:
            start, end = track.seconds(self.last)
            track.left_by = track.left_at and owner(track, tracks, track.left_at)
            if track.is_wanted and end - start >= self.min_seconds:
                self.tracks.append(track)
            else:
                for name in track.thumbnails:
                    (folder / name).unlink()
        asked = self.counts["asked"] = watcher.verifier.asked
        self.warnings = list(dict.fromkeys(self.frames.warnings))
        for warning, count in watcher.verifier.warnings.items():
            self.warnings.append(warning + f" ({count:,} of the model's {asked:,} comparisons)" * (1 < count <= asked))
        if watcher.crowded:
            self.warnings.append(f"In {watcher.crowded:,} frames there was too much going on to follow it all.")
