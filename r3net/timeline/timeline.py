"""A video or a folder of stills → its events and its tracks. Only a few frames are ever in memory."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from r3net.artifacts.errors import R3NetError, skippable
from r3net.io.files.folders import images_in
from r3net.io.frames.stills import Frame, Moment, Stills
from r3net.timeline.background import Plate
from r3net.timeline.difference import Difference, plainly_same
from r3net.timeline.track import Track
from r3net.timeline.verifier import THUMBNAIL, TrackVerifier, thumbnail
from r3net.timeline.watcher import Watcher

if TYPE_CHECKING:
    from r3net.captioner import Captioner
    from r3net.io.frames.video import Recording

FORMAT = 1
EVENTS, TRACKS, PICTURES = "events.jsonl", "tracks.jsonl", "timeline-pictures"
FOLLOWING_SECONDS = 0.2  # between the frames of a video in which things are followed
VIDEO_SIDE, STILL_SIDE = 384, 768  # of the small frames
MOST_LISTED = 100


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


class Timeline:
    """`run` writes events.jsonl, tracks.jsonl and their thumbnails. The attributes then say what was compared."""

    def __init__(self, frames: "Stills | Recording", captioner: "Captioner", min_seconds: float = 0.0) -> None:
        self.frames, self.captioner, self.min_seconds = frames, captioner, min_seconds
        self.counts, self.skipped, self.warnings = Counter[str](), list[str](), list[str]()
        self.tracks: list[Track] = []
        self.first = self.last = Moment("", None, 0.0)

    def run(
        self, folder: Path, frames: Iterable[Frame | R3NetError] | None = None
    ) -> Iterator[dict[str, Any] | R3NetError]:
        """Into an empty folder. Gives each event, and the error of each frame that is skipped, as they come."""
        (folder / PICTURES).mkdir()
        with (folder / EVENTS).open("w", encoding="ascii") as file:
            for found in self._watch(folder, self.frames if frames is None else frames):
                if isinstance(found, R3NetError):
                    self.counts["skipped"] += 1
                    self.skipped += [str(found)] * (len(self.skipped) < MOST_LISTED)
                else:
                    print(json.dumps(found), file=file)
                yield found
        (folder / TRACKS).write_text("".join(f"{json.dumps(track.to_dict())}\n" for track in self.tracks), "ascii")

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
        return Watcher(frame, pixels, verifier, tolerance, keep), pixels

    def _may_differ(self, watcher: Watcher, frames: tuple[Frame, Frame], pixels: tuple[np.ndarray, np.ndarray]) -> bool:
        if frames[0].size != frames[1].size or not all(frame.is_plain for frame in frames):
            return True
        tolerance = watcher.background.tolerance
        if not isinstance(self.frames, Stills) and plainly_same(*pixels, tolerance):
            return False
        before, after = (one.astype(np.float32) for one in pixels)
        difference = Difference(before, after, tolerance, np.zeros_like(tolerance.valid))
        return bool(difference.faint.any() if isinstance(self.frames, Stills) else difference.blobs)

    def _event(self, verifier: TrackVerifier, before: Frame, after: Frame, folder: Path) -> Iterator[dict[str, Any]]:
        if (said := verifier.ask(Plate(before), after).said).changed:
            self.counts["events"] += 1
            names = [f"{PICTURES}/{self.counts['events']:06d}-{side}.jpg" for side in ("before", "after")]
            sizes = said.origin.before_size if said.origin else said.size, said.size
            for side, picture in enumerate(said.pictures(THUMBNAIL)):
                (folder / names[side]).write_bytes(thumbnail(picture, said.outlines(side), sizes[side]))
            earlier = self.captioner.controls.normal if verifier.has_normal else before.moment.name
            line = {"format": FORMAT, "time": after.moment.time, "before": earlier, "after": after.moment.name}
            yield line | said.to_dict() | {"thumbnails": names}

    def _watch(self, folder: Path, frames: Iterable[Frame | R3NetError]) -> Iterator[dict[str, Any] | R3NetError]:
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
                    yield from self._event(watcher.verifier, frame, frame, folder)
            else:
                try:
                    pixels = frame.pixels(watcher.size, bands)
                    if frame.is_sampled and self._may_differ(watcher, (before, frame), (earlier, pixels)):
                        yield from self._event(watcher.verifier, before, frame, folder)
                    watcher.see(frame, pixels)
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
        for track in sorted(watcher.finish(), key=lambda track: track.seconds(self.last)):
            start, end = track.seconds(self.last)
            if end - start >= self.min_seconds:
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
