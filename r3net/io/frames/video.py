"""The frames of a video file, upright, and timed as they are played."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import av.format
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import Bands
from r3net.io.frames.stills import Frame, Moment, by_name
from r3net.io.pictures.sources import MAX_PIXELS

# FFmpeg would also open playlists, which can name any other file or address.
CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,gif,apng,h264,hevc,m4v,mjpeg,mpegvideo,ivf,yuv4mpegpipe,dhav"
)
ENDINGS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".flv", ".dav", ".h264", ".wmv")
LONGEST_STEP = 10.0  # seconds; in a broadcast format, a longer one is a joint between recordings, as FFmpeg takes it


class VideoFrame(Frame):
    """Stays in the codec's own format until someone looks at it."""

    def __init__(self, frame: av.VideoFrame, moment: Moment, is_sampled: bool, scaler: VideoReformatter) -> None:
        # The display matrix takes the stored (x, y) to (a x + c y, b x + d y). It can mirror as well as turn.
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self.frame, self.scaler, self.is_turned = frame, scaler, abs(b) > abs(a)
        self.steps = [-1 if sign < 0 else 1 for sign in ((b, c) if self.is_turned else (d, a))]
        size = (frame.height, frame.width) if self.is_turned else (frame.width, frame.height)
        super().__init__(moment, size, is_sampled)

    def _upright(self, scaler: VideoReformatter, **options: Any) -> np.ndarray:
        try:
            stored = scaler.reformat(self.frame, format="rgb24", **options)
        except av.FFmpegError:
            raise R3NetError(f"{self.moment.name}: FFmpeg can't convert its colours. Save it as H.264.") from None
        pixels = stored.to_ndarray().swapaxes(0, 1) if self.is_turned else stored.to_ndarray()
        return np.ascontiguousarray(pixels[:: self.steps[0], :: self.steps[1]])

    @cached_property
    def image(self) -> Image.Image:
        return Image.fromarray(self._upright(VideoReformatter()))

    def pixels(self, size: tuple[int, int], bands: Bands = ()) -> np.ndarray:
        width, height = size[::-1] if self.is_turned else size
        return self._upright(self.scaler, width=width, height=height, interpolation="AREA")


class Clock:
    """Seconds played, from time stamps that may be missing, or start again where recordings were joined."""

    def __init__(self, rate: float, may_jump: bool) -> None:
        self.step, self.may_jump = 1 / rate, may_jump
        self.time, self.origin = -self.step, math.nan

    def __call__(self, stamp: float | None) -> float:
        step = self.step if stamp is None else stamp - self.origin - self.time
        least, most = (0, max(LONGEST_STEP, 10 * self.step)) if self.may_jump else (-1, math.inf)
        if stamp is not None and not least <= step <= most:  # which is so for the first
            self.origin, step = stamp - self.time - self.step, self.step
        self.time += max(0, step)  # some files stamp frames in the order of decoding
        return max(0.0, round(self.time, 3))


class Video:
    """The first sound frame of each span of `every` seconds, and the last frame. `between` adds unsampled ones."""

    def __init__(self, path: Path, every: float, between: float = math.inf) -> None:
        self.path, self.every, self.between, self.warnings = path, every, between, list[str]()
        self.start = self.end = 0.0  # seconds into the recording that it is a part of

    def _open(self) -> av.container.InputContainer:
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        try:
            return av.open(f"file:{self.path}", options=options, metadata_errors="replace")
        except av.FFmpegError:
            raise R3NetError(
                f"{self.path} is neither a folder nor a video that can be read. Check it, or save it as MP4."
            ) from None

    def _decoded(self, file: av.container.InputContainer) -> Iterator[tuple[av.VideoFrame, float] | R3NetError]:
        if not (stream := file.streams.best("video")) or not isinstance(stream, av.VideoStream):
            raise R3NetError(f"{self.path} has no pictures in it. Name a video, or a folder of stills.")
        if stream.width * stream.height > MAX_PIXELS:
            raise R3NetError(f"{self.path}: its frames are over {MAX_PIXELS:,} pixels. Scale it down.")
        may_jump = av.format.Flags.ts_discont in av.format.Flags(file.format.flags)
        clock, packets = Clock(float(stream.guessed_rate or 25), may_jump), file.demux()
        time, reached = 0.0, 0.0  # the latter by any stream, since the sound may outlast the pictures
        while True:
            try:
                if (packet := next(packets, None)) is None:
                    break
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                    reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                decoded = stream.decode(packet) if packet.stream.index == stream.index else []
            except IndexError:  # PyAV knows only the streams that the file starts with, and has skipped the others
                raise R3NetError(
                    f"{self.path} joins recordings with other stream numbers, and only the first can be read. "
                    "Put the recordings in a folder, as they were, and name that."
                ) from None
            except av.FFmpegError as error:
                yield R3NetError(f"{self.path}, after {time:g} s: unreadable ({error.strerror})")
                continue
            for frame in decoded:
                time = clock(frame.time)
                self.end = self.start + time + clock.step
                is_damaged = frame.is_corrupt or (packet.is_corrupt and not may_jump)  # a joint is marked so too
                yield R3NetError(f"{self.path}, at {time:g} s: the frame is damaged") if is_damaged else (frame, time)
        counted = stream.frames / float(stream.average_rate or math.inf) if file.format.name == "avi" else 0
        stated = max((file.duration or 0) / av.time_base, counted)  # FFmpeg shortens a cut AVI's duration to fit
        if not may_jump and reached and stated - reached > max(0.5, 2 * clock.step):
            self.warnings.append(
                f"{self.path} is cut short: it ends at {time:g} s of the {stated:g} s that it states. "
                "What came later was not compared."
            )

    def __iter__(self) -> Iterator[Frame | R3NetError]:
        scaler, spans = VideoReformatter(), (-1, -1)

        def taken(frame: av.VideoFrame, time: float, is_sampled: bool) -> Frame:
            seconds = round(self.start + time, 3)
            return VideoFrame(frame, Moment(f"{self.path}#t={time:.10g}", seconds, seconds), is_sampled, scaler)

        held: tuple[av.VideoFrame, float, bool, bool] | None = None  # until it is known not to be the last
        with self._open() as file:
            for count, decoded in enumerate(self._decoded(file)):
                if isinstance(decoded, R3NetError):
                    if held and held[2]:
                        yield taken(*held[:2], True)
                        held = None
                    yield decoded
                    continue
                if held and (held[2] or held[3]):
                    yield taken(*held[:3])
                frame, time = decoded
                now = (
                    math.floor((time + 1e-3) / self.every) if self.every else count,
                    int((time + 1e-3) / self.between),
                )
                held, spans = (frame, time, now[0] != spans[0], now[1] != spans[1]), now
            if held:
                yield taken(*held[:2], True)


class Recording:
    """A recorder's consecutive files as one video. They play on without a gap, in the order of their names."""

    def __init__(self, paths: list[Path], every: float, between: float) -> None:
        self.every, self.parts = every, [Video(path, every, between) for path in by_name(paths)]

    @property
    def warnings(self) -> list[str]:
        return [warning for part in self.parts for warning in part.warnings]

    def __iter__(self) -> Iterator[Frame | R3NetError]:
        start = 0.0
        for part in self.parts:
            part.start = part.end = start
            yield from part
            start = part.end
