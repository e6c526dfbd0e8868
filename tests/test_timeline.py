"""Who came, who left and what stayed."""

import json
import shutil
import weakref

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from r3net.timeline.timeline import Timeline, open_frames
from tests.browser import assert_pictures_show, expect
from tests.filming import by_colour, film, path_of, picture, write_video
from tests.support import COLOURS, ROOT, shared

BAG = ("bag", 90, 100)
CARRIER = path_of("person", 100, (1, -14), (4, 80), (6, 80), (9, 192))
DATA = ROOT.parent / "shared/data"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def watched(source, captioner=None, min_seconds=0):
    (out := source.parent / f"out{len(list(source.parent.iterdir()))}").mkdir()
    timeline = Timeline(open_frames(source), captioner or by_colour(), min_seconds)
    assert not list(timeline.run(out))
    return lines(out / "tracks.jsonl"), lines(out / "events.jsonl")


def assert_tracks(tracks, *expected):
    """Each is a label, a start, an end and whether it is left behind."""
    near = [(label, *(pytest.approx(time, abs=1) for time in times), left) for label, *times, left in expected]
    assert [(one["label"], one["start"], one["end"], one["left_behind"]) for one in tracks] == near


@pytest.fixture
def timeline(r3net, monkeypatch, tmp_path):
    """The command, with the quick model."""

    def run(source, *flags, status=0, **model):
        monkeypatch.setattr("pipeline.commands.timeline.load_captioner", lambda _: by_colour(**model))
        return r3net("timeline", source, "--out", tmp_path / "out", *flags, status=status)

    return run


@pytest.fixture
def stills(tmp_path):
    def write(*scenes, minutes=None):
        (folder := tmp_path / "stills").mkdir()
        for number, things in enumerate(scenes):
            tags = Image.Exif()
            if minutes:
                tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
                    f"2026:01:02 03:{minutes[number]:02d}:00"
                )
            picture(*things, seed=number).save(folder / f"{number}.png", exif=tags.tobytes())
        return folder

    return write


def test_a_bag_is_left_and_stays_while_another_passes_in_front(tmp_path):
    paths = path_of("bag", 100, (5, 90), (99, 90)), CARRIER, path_of("car", 104, (13, 192), (17, -44))
    tracks, events = watched(film(tmp_path / "a.avi", 20, *paths))
    assert_tracks(tracks, ("person", 1, 9, False), ("bag", 5, None, True), ("car", 13, 17, False))
    assert tracks[1]["box"] == pytest.approx([90, 88, 102, 100], abs=2)
    assert [event["time"] for event in events] == [2, 3, 4, 7, 8, 9, 14, 15, 16, 17]
    assert "a bag appeared" in events[3]["caption"]  # once its carrier has stepped away


def test_a_bag_that_was_left_ends_when_it_is_fetched(tmp_path):
    fetcher = path_of("person", 100, (12, -14), (15, 80), (16, 80), (19, -14))
    tracks, _ = watched(film(tmp_path / "a.avi", 22, path_of("bag", 100, (5, 90), (16, 90)), CARRIER, fetcher))
    assert_tracks(tracks, ("person", 1, 9, False), ("bag", 5, 16, False), ("person", 12, 19, False))


def test_a_thing_from_the_first_frame_is_taken_away(tmp_path):
    tracks, _ = watched(film(tmp_path / "a.avi", 13, path_of("bag", 100, (0, 90), (5.5, 90)), CARRIER))
    assert_tracks(tracks, ("bag", None, 5.5, False), ("person", 1, 9, False))


@pytest.mark.parametrize("stops", [[(0, 60), (4, 192)], [(0, 60), (3, 60), (4, 192)]], ids=["walking", "parked"])
def test_what_leaves_by_itself_from_the_first_frame_is_one_track(tmp_path, stops):
    tracks, _ = watched(film(tmp_path / "a.avi", 8, path_of("car", 80, *stops)))
    assert_tracks(tracks, ("car", None, 4, False))


def test_someone_who_stands_and_shifts_about_is_one_track_and_is_not_left_behind(tmp_path):
    stops = (1, -14), (3, 80), (7, 80), (7.4, 84), (11, 84), (12, 100), (16, 100)
    assert_tracks(watched(film(tmp_path / "a.avi", 16, path_of("person", 100, *stops)))[0], ("person", 1, None, False))


def test_two_that_cross_keep_their_own_tracks_and_short_ones_can_be_left_out(tmp_path):
    paths = path_of("car", 90, (2.5, 192), (6, -44)), path_of("person", 100, (1, -14), (9, 192))
    source = film(tmp_path / "a.avi", 10, *paths)
    assert_tracks(watched(source)[0], ("person", 1, 9, False), ("car", 2.5, 6, False))
    assert_tracks(watched(source, min_seconds=5)[0], ("person", 1, 9, False))
    assert len(list(tmp_path.glob("out2/*/track-*"))) == 3
    assert watched(source, by_colour(ignore=["0,50,192,110"])) == ([], [])


def test_light_noise_a_shake_and_a_night_mode_never_reach_the_model(tmp_path):
    frames = [picture(BAG, seed=n, light=1 - 0.02 * min(n, 20)) for n in range(45)]
    frames[22:27] = [
        frame.rotate(0, translate=(2, n % 2), fillcolor=(66, 75, 63)) for n, frame in enumerate(frames[22:27])
    ]
    frames[30:38] = [frame.convert("L").convert("RGB") for frame in frames[30:38]]
    assert watched(write_video(tmp_path / "a.mkv", frames), captioner := by_colour()) == ([], [])
    assert captioner.predict.calls == 0


def test_a_marking_that_a_stabiliser_nudges_never_reaches_the_model(tmp_path):
    def marked(shift, seed):
        draw = ImageDraw.Draw(image := picture(seed=seed))
        draw.rectangle((130, 60, 191, 127), (110, 110, 110))  # tarmac, on which only the marking shows the motion
        draw.rectangle((150 + shift, 80, 157 + shift, 104), (20, 20, 20))
        return image

    for shift, is_asked in ((3, False), (9, True)):
        frames = [marked(shift * (n > 8), n) for n in range(25)]
        watched(write_video(tmp_path / f"{shift}.mkv", frames), captioner := by_colour())
        assert bool(captioner.predict.calls) == is_asked


def test_highlights_that_stay_bright_as_the_exposure_drops_never_reach_the_model(tmp_path):
    frames = [picture(seed=n, light=1 - 0.08 * np.clip(n - 5, 0, 5)) for n in range(25)]
    for n, frame in enumerate(frames):
        ImageDraw.Draw(frame).rectangle((150, 80, 165, 104), (235 - 4 * int(np.clip(n - 5, 0, 5)),) * 3)
    assert watched(write_video(tmp_path / "a.mkv", frames), captioner := by_colour()) == ([], [])
    assert captioner.predict.calls == 0


def test_a_change_that_lasts_costs_nothing_more(tmp_path):
    calls = []
    for seconds in (6, 14):
        source = film(tmp_path / f"{seconds}.avi", seconds, path_of("bag", 100, (2, 90), (99, 90)))
        assert_tracks(watched(source, captioner := by_colour())[0], ("bag", 2, None, True))
        calls.append(captioner.predict.calls)
    assert calls == [1, 1]


def test_the_last_frames_are_compared(tmp_path):
    tracks, events = watched(write_video(tmp_path / "a.mkv", [picture(*[BAG] * (n > 7), seed=n) for n in range(9)]))
    assert [(event["before"][-4:], event["time"]) for event in events] == [("#t=1", 1.6)]
    assert_tracks(tracks, ("bag", 1.6, None, True))


def test_stills_give_tracks_with_their_times(stills):
    car, person = ("car", 10, 40), ("person", 84, 100)
    tracks, events = watched(stills([car], [car, BAG, person], [car, BAG], [BAG], [BAG], minutes=[0, 5, 10, 15, 20]))
    assert [(one["label"], one["start"], one["end"], one["left_behind"]) for one in tracks] == [
        ("car", None, "2026-01-02T03:15:00", False),
        ("person", "2026-01-02T03:05:00", "2026-01-02T03:10:00", False),
        ("bag", "2026-01-02T03:05:00", None, True),
    ]
    assert len(events) == 3


def test_a_still_with_no_time_stands_for_itself(stills, timeline, tmp_path):
    folder = stills([], [BAG], [BAG], [])
    assert timeline(folder).splitlines()[0] == "a bag, 1.png to 3.png"
    assert [one["start"] for one in lines(tmp_path / "out/tracks.jsonl")] == [str(folder / "1.png")]
    assert "Leave --min-seconds out" in timeline(folder, "--min-seconds", 5, status=1)


def test_only_a_few_stills_are_ever_in_memory(stills):
    frames, alive, counts = (
        open_frames(folder := stills(*[[BAG] * (n % 3 > 0) for n in range(20)])),
        weakref.WeakSet(),
        [],
    )
    (out := folder.parent / "out").mkdir()
    list(Timeline(frames, by_colour()).run(out, (alive.add(one) or counts.append(len(alive)) or one for one in frames)))
    assert 2 <= max(counts) <= 5


def test_normal_images_show_what_is_out_of_place_from_the_start(tmp_path):
    (tmp_path / "good").mkdir()
    picture(("car", 10, 40)).save(normal := tmp_path / "good/a.png")
    paths = path_of("bag", 100, (0, 30), (99, 30)), path_of("car", 40, (0, 10), (4, 10))
    tracks, events = watched(film(tmp_path / "a.avi", 8, *paths), by_colour(normal))
    assert_tracks(tracks, ("car", None, 4, False), ("bag", None, None, False))
    assert [(event["time"], event["before"]) for event in events] == [(0, str(normal.parent)), (5, str(normal.parent))]


def test_a_rerun_replaces_only_its_own_files(stills, timeline, tmp_path):
    folder, pictures = stills([], [BAG], []), tmp_path / "out/timeline-pictures"
    timeline(folder)
    picture().save(pictures / "holiday.jpg")
    picture().save(folder / "1.png")
    assert "Tracks: 0. Changes: 0, in 3 frames" in timeline(folder)
    assert [path.name for path in pictures.iterdir()] == ["holiday.jpg"]

    picture(BAG).save(pictures / "holiday2.jpg")
    timeline(pictures)
    assert {"holiday.jpg", "holiday2.jpg"} < {path.name for path in pictures.iterdir()}
    (tmp_path / "out/tracks.jsonl").write_text("my notes")
    assert "r3net did not write" in timeline(folder, status=1)
    assert (tmp_path / "out/tracks.jsonl").read_text() == "my notes"


def test_a_timeline_of_the_second_release_is_replaced(stills, timeline, tmp_path):
    (pictures := tmp_path / "out/timeline-pictures").mkdir(parents=True)
    picture().save(pictures / "000007-before.jpg")
    (tmp_path / "out/events.jsonl").write_text('{"format": 1, "thumbnails": ["timeline-pictures/000007-before.jpg"]}')
    (tmp_path / "out/timeline.html").write_text('<meta name="r3net-format" content="1">')
    timeline(stills([], []))
    assert not pictures.exists()


def test_a_stored_timeline_is_replaced_by_one_with_all_its_keys(stills, timeline, tmp_path):
    """The fixture keeps one of its pictures."""
    out = shutil.copytree(ROOT / "tests/fixtures/format3/timeline", tmp_path / "out")
    stored = {name: lines(out / name)[0] for name in ("tracks.jsonl", "events.jsonl")}
    timeline(stills([], [BAG]))
    for name, line in stored.items():
        assert line.keys() <= lines(out / name)[0].keys()
    assert lines(out / "tracks.jsonl")[0]["box"] == [90, 88, 102, 100] != stored["tracks.jsonl"]["box"]


def test_the_page_leads_with_the_tracks_and_its_search_survives_back(timeline, tmp_path, page):
    source = film(tmp_path / "red <img src=x>.avi", 12, path_of("bag", 100, (5, 90), (99, 90)), CARRIER)
    timeline(source, unfamiliar=True)
    page.goto((tmp_path / "out/timeline.html").as_uri())
    expect(page.locator("h1")).to_contain_text(source.name)
    expect(page.locator("#summary")).to_contain_text("From 0:00 to 0:12: 2 things came or went")
    expect(page.locator("#interval")).to_contain_text("A frame every 1 second")
    expect(page.locator("body > .warning")).to_contain_text("unlike those that the model was trained on")
    expect(page.locator(".track .caption")).to_have_text(
        ["a person, 0:01 to 0:09", "a bag, left behind at 0:05 by a person (0:01 to 0:09), still there"]
    )
    lane, bar = (page.locator(f".left {part}").bounding_box() for part in (".lane", ".lane i"))
    assert (bar["x"] - lane["x"]) / lane["width"] == pytest.approx(5 / 12, abs=0.03)
    page.fill("#search", "red")  # the file's name has it, and "appeared"
    expect(page.locator("#found")).to_have_text("Nothing matches “red”.")
    page.fill("#search", "0:11")  # when only the bag was there
    expect(page.locator("#found")).to_have_text("Found 1 thing.")
    page.fill("#search", "bag")
    page.click(".left summary")
    assert_pictures_show(page, ".left img")
    expect(page.locator(".left .unplayed")).to_be_visible()  # no browser plays raw frames in AVI
    page.click(".left .pair a")
    page.wait_for_url("**/*.jpg")
    page.go_back()
    expect(page.locator("#search")).to_have_value("bag")
    expect(page.locator(".track:visible")).to_have_count(1)
    expect(page.locator(".left .pair")).to_be_visible()


def test_a_row_plays_the_clip_from_its_moment_and_its_pictures_have_their_times(timeline, tmp_path, page):
    frames = [picture(*[BAG] * (n >= 30), seed=n) for n in range(50)]
    timeline(write_video(tmp_path / "a #1.webm", frames, codec="libvpx", pixels="yuv420p"))
    page.goto((tmp_path / "out/timeline.html").as_uri())
    page.click(".track summary")
    page.wait_for_selector("video")
    expect(page.locator("video")).to_have_js_property("ended", True, timeout=20_000)
    assert page.locator("video").evaluate("video => video.played.start(0)") == pytest.approx(5, abs=0.3)
    expect(page.locator(".track figcaption").first).to_have_text("before: 0:05")


def test_a_thing_is_left_behind_when_it_is_put_down_and_events_come_from_the_tracks(tmp_path):
    source = film(tmp_path / "a.avi", 12, path_of("bag", 100, (0, 20), (4, 90), (99, 90)))
    [track], events = watched(source, captioner := by_colour())
    assert (track["start"], track["left_behind"], track["left_at"]) == (None, True, pytest.approx(4, abs=0.6))
    assert [event["caption"] for event in events] == ["the bag moved to the right"] * 4
    assert captioner.predict.calls <= 3


@pytest.mark.slow
def test_the_general_model_names_each_track_and_a_filter_changes_no_time(tmp_path, r3net):
    clip = shared("clips") / "left_bag.avi"
    r3net("timeline", clip, "--out", tmp_path / "all")
    r3net("timeline", clip, "--out", tmp_path / "people", "--look-for", "pedestrian,human")
    every, people = (lines(tmp_path / name / "tracks.jsonl") for name in ("all", "people"))
    labels = {(one["start"], one["end"]): one["label"] for one in every}
    assert [labels[one["start"], one["end"]] for one in people if labels[one["start"], one["end"]]] == ["person"] * 2
    assert not any(one["left_behind"] for one in people)
    [bag] = [one for one in every if one["left_behind"]]
    assert (bag["left_at"], every[bag["left_by"] - 1]["label"]) == (pytest.approx(14, abs=2), "person")


def test_a_model_that_finds_the_frames_unfamiliar_says_so_with_no_change(timeline, tmp_path):
    frames = [picture(), picture()]
    frames[1].paste((255, 255, 255), (40, 40, 70, 70))
    assert "Tracks: 0" in timeline(write_video(tmp_path / "a.mkv", frames, 1), unfamiliar=True)
    assert "unlike those that the model was trained on" in (tmp_path / "out/timeline.html").read_text()


@pytest.mark.slow
def test_a_trained_model_gives_events_and_tracks_and_a_bad_still_is_skipped(marked, tmp_path, r3net):
    for number in range(1, 13):
        pixels = np.random.default_rng(number).integers(110, 140, (48, 64, 3), dtype=np.uint8)
        pixels[10:24, 20:34] = COLOURS["red"] if number > 10 else pixels[10:24, 20:34]
        Image.fromarray(pixels).save(tmp_path / f"day{number}.png")
    (tmp_path / "day10.png").write_text("no image")
    r3net("timeline", tmp_path, "--out", tmp_path, "--model", marked.out() / "model")
    [event], [track] = lines(tmp_path / "events.jsonl"), lines(tmp_path / "tracks.jsonl")
    assert (event["before"], event["after"]) == (str(tmp_path / "day9.png"), str(tmp_path / "day11.png"))
    assert (event["regions"][0]["label"], track["label"], track["start"]) == ("red", "red", event["after"])
    assert "day10.png: not an image" in (tmp_path / "timeline.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "odd_scenes").is_dir(), reason="the real clips are absent")
def test_the_general_model_finds_the_box_in_the_rain_and_nothing_in_a_night_mode(tmp_path, r3net):
    r3net("timeline", DATA / "odd_scenes/video_rain/cam.mp4", "--out", tmp_path)
    [event], [track] = lines(tmp_path / "events.jsonl"), lines(tmp_path / "tracks.jsonl")
    assert (event["time"], track["start"], track["box"]) == (4, 4, pytest.approx([300, 330, 370, 385], abs=15))
    assert "Tracks: 0. Changes: 0" in r3net(
        "timeline", DATA / "odd_scenes/video_day_to_grey/cam.mp4", "--out", tmp_path
    )
