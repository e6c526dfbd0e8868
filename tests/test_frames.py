"""Videos and stills as cameras and editors leave them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from pipeline.pages.timeline import clock
from r3net import R3NetError
from r3net.io.frames.stills import Frame, Stills
from r3net.io.frames.video import Video
from r3net.timeline.timeline import open_frames
from tests.filming import picture, write_video
from tests.support import shared

FRAMES = [picture(("car", 4 * n, 40), seed=n).resize((96, 64)) for n in range(20)]
NAMES = ExifTags.Base


def times(frames):
    return [frame.moment.time for frame in frames if isinstance(frame, Frame)]


def still(path, changed=None, **details):
    tags = Image.Exif()
    tags.update({NAMES.DateTime: changed} if changed else {})
    tags.get_ifd(ExifTags.IFD.Exif).update({NAMES[name]: text for name, text in details.items()})
    FRAMES[0].save(path, exif=tags.tobytes())
    return path


def test_a_video_is_sampled_up_to_its_last_frame(tmp_path):
    film = write_video(tmp_path / "a: film.mkv", FRAMES)
    assert (times(video := Video(film, 1.5)), video.warnings) == ([0, 1.6, 3, 3.8], [])
    assert [frame.is_sampled for frame in Video(film, 2, 1)] == [True, False, True, False, True]


def test_a_damaged_frame_is_reported_and_the_rest_are_read(tmp_path):
    film = write_video(tmp_path / "film.avi", FRAMES[:6], codec="png", pixels="rgb24")
    head, *frames = film.read_bytes().split(b"IHDR")
    frames[2] = bytes(8) + frames[2][8:]  # its width and height
    film.write_bytes(b"IHDR".join([head, *frames]))
    assert [isinstance(one, Frame) for one in Video(film, 0)] == [True, True, False, True, True, True]


@pytest.mark.parametrize("name", ["film.mkv", "film.avi"])
def test_a_video_that_is_cut_short_says_so(tmp_path, name):
    film = write_video(tmp_path / name, FRAMES)
    film.write_bytes(film.read_bytes()[: film.stat().st_size // 2])
    assert max(times(video := Video(film, 1))) < 2
    assert "of the 4 s that it states" in video.warnings[0]


def test_joined_broadcast_segments_play_on(tmp_path):
    parts = [write_video(tmp_path / f"{n}.ts", FRAMES, 10, "libx264", "yuv420p").read_bytes() for n in range(3)]
    (tmp_path / "all.ts").write_bytes(b"".join(parts))
    assert times(video := Video(tmp_path / "all.ts", 0)) == pytest.approx([n / 10 for n in range(60)])
    assert video.warnings == []


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_video_is_turned_and_mirrored_as_a_player_shows_it(tmp_path, degrees, is_mirrored):
    def turn(_, stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    frame = next(iter(Video(write_video(tmp_path / "a.mov", FRAMES[:2], 5, "png", "rgb24", turn), 1)))
    shown = np.rot90(FRAMES[0], degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert np.array_equal(frame.image, shown)
    assert np.array_equal(frame.pixels(frame.size), shown)


def test_a_title_need_not_be_utf8(tmp_path):
    film = write_video(tmp_path / "a.avi", FRAMES, prepare=lambda file, _: file.metadata.update(title="CafX"))
    film.write_bytes(film.read_bytes().replace(b"CafX", b"Caf\xe9"))
    assert len(times(Video(film, 1))) == 5


def test_what_is_no_video_is_refused_and_a_playlist_is_not_followed(tmp_path, r3net):
    write_video(tmp_path / "film.mkv", FRAMES[:1])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile film.mkv\n")
    assert "nor a video" in r3net("timeline", tmp_path / "list.mp4", "--out", tmp_path / "out", status=1)
    assert "1 of the two frames" in r3net("timeline", tmp_path / "film.mkv", "--out", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


def test_the_time_of_a_files_last_change_orders_nothing(tmp_path):
    paths = [still(tmp_path / f"{year}.jpg", f"{4050 - year}:01:01 00:00:00") for year in (2019, 2021, 2024)]
    assert [frame.moment[:2] for frame in Stills(paths[::-1], None)] == [(str(path), None) for path in paths]


def test_stills_keep_their_order_when_the_clocks_go_back(tmp_path):
    taken = {"d": ("02:10", "+02:00"), "c": ("02:50", "+02:00"), "b": ("02:05", "+01:00"), "a": ("02:30", "+01:00")}
    paths = [
        still(tmp_path / f"{name}.jpg", DateTimeOriginal=f"2025:10:26 {time}:00", OffsetTimeOriginal=offset)
        for name, (time, offset) in taken.items()
    ]
    assert times(Stills(paths, None)) == [f"2025-10-26T{time}:00{offset}" for time, offset in taken.values()]
    assert [frame.moment.seconds for frame in Stills(paths, 1800)] == [0, 2400, 4800]


def test_times_read_as_on_a_player():
    assert [clock(9.017), clock(59.98), clock(3723), clock(1.5, in_tenths=True)] == [
        "0:09",
        "1:00",
        "1:02:03",
        "0:01.5",
    ]


def test_a_recorders_files_are_one_video(tmp_path):
    for name in ("part9.mp4", "part10.mp4"):
        write_video(tmp_path / name, FRAMES[:5], 5)
    frames = list(open_frames(tmp_path, 0))
    assert times(frames) == pytest.approx([n / 5 for n in range(10)])
    assert frames[6].moment.name.endswith("part10.mp4#t=0.2")


@pytest.mark.parametrize(("name", "cause"), [("cam.ts", "other stream numbers"), ("ycgco.mp4", "colours")])
def test_what_ffmpeg_reads_only_in_part_is_refused(name, cause):
    with pytest.raises(R3NetError, match=cause):
        [frame.pixels((16, 16)) for frame in Video(shared("odd_reports") / "joined_ts" / name, 1)]
