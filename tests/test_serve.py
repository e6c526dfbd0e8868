"""The HTTP calls of `r3net serve`."""

import http.client
import io
import json
import socket
import threading

import numpy as np
import pytest
from PIL import Image, ImageDraw
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from pipeline.pages.app import make_app
from pipeline.pages.drawing import svg_path
from r3net import Captioner
from tests.serving import (
    BRIGHT,
    FAINT,
    LEFT,
    LOW,
    RIGHT,
    Reddening,
    app_of,
    get,
    picture,
    requests_at,
    serving,
    serving_here,
)
from tests.support import sides, wait_until, write_raster

PAIR = {"before": picture(), "after": picture((LEFT, BRIGHT), (RIGHT, BRIGHT), (LOW, FAINT))}


def as_form(fields):
    return {
        name: FileStorage(io.BytesIO(one), f"{name}.png") if isinstance(one, bytes) else one
        for name, one in fields.items()
    }


def post(app, path="/api/caption", **fields):
    answer = app.test_client().post(path, data=as_form(fields))
    return answer.status_code, answer.json


def boxes(app, **fields):
    return {tuple(region["box"]) for region in post(app, **PAIR, **fields)[1]["regions"]}


def send(address, **fields):
    """Leaves the connection open, and the answer unread."""
    boundary, body = encode_multipart(as_form(fields))
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)
    connection.request("POST", "/api/caption", body, {"Content-Type": f"multipart/form-data; boundary={boundary}"})
    return connection


def test_the_http_call_gives_the_commands_json_and_refuses_in_json(photo, r3net, monkeypatch):
    monkeypatch.setattr("pipeline.pages.app.UPLOAD_BYTES", 100_000)
    monkeypatch.chdir(photo.data)
    client = make_app(
        Captioner.load(photo.out()), photo.out() / "model", "", ["localhost"], threading.Event()
    ).test_client()

    def post(host="localhost", **contents):
        files = {
            side: (io.BytesIO(content), f"test1_{'ab'[side == 'after']}.png") for side, content in contents.items()
        }
        answer = client.post("/api/caption", data=files, headers={"Host": host})
        return answer.status_code, answer.json

    before, after = (path.read_bytes() for path in sides(photo, "test1"))
    expected = json.loads(r3net("caption", "test1_a.png", "test1_b.png", "--model", photo.out(), "--json"))
    assert post(before=before, after=after) == (200, expected)
    assert '"after" is missing' in post(before=before)[1]["error"]
    assert post(before=before, after=after[:99])[1]["error"].startswith("test1_b.png: unreadable")
    assert post(before=before, after=bytes(100_000))[0] == 413
    assert post("another.example", before=before, after=after)[0] == 400
    assert client.get("/api/health").json == {
        "status": "ok",
        "model": "trained",
        "files": ["before", "after"],
        "requests": 0,
    }


def test_controls_hold_for_one_request_and_its_zones_add_to_the_servers():
    app = app_of(Reddening())
    assert boxes(app, sensitivity="0.8") == {LEFT, RIGHT, LOW}
    assert boxes(app, sensitivity="0.8", ignore=["0,0,150,150", "250, 0, 400, 150.5"]) == {LOW}
    assert boxes(app, only="200,0,400,300") == {RIGHT}
    assert boxes(app, min_area="4000") == set()
    assert boxes(app, sensitivity="", ignore="") == boxes(app) == {LEFT, RIGHT}
    assert boxes(app_of(Reddening(), ignore="0,0,150,150"), ignore="250,0,400,150") == set()
    assert "shares of the image" in post(app, **PAIR, ignore="0.1,0.1,0.5,0.5")[1]["error"]
    assert '"sensitivty" was not used' in post(app, **PAIR, sensitivty="1")[1]["warnings"][0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sensitivity": "high"}, "from 0 to 1"),
        ({"sensitivity": "nan"}, "from 0 to 1"),
        ({"min_area": "5m2"}, "georeference"),
        ({"align": "yes"}, "auto or none"),
        ({"ignore": "9,9,1,1"}, "is empty"),
        ({"ignore": "0,0,400,300"}, "nothing to compare"),
        ({"ignore": ["1,1,2,2"] * 101}, "over 100 boxes"),
        ({"look_for": "a," * 51}, "50 names"),
    ],
)
def test_a_bad_control_is_refused_with_its_cause(fields, cause):
    status, answer = post(app_of(Reddening()), **PAIR, **fields)
    assert status == 400
    assert cause in answer["error"]


def test_nothing_in_a_request_is_taken_for_a_path_or_a_url(tmp_path):
    (mask := tmp_path / "mask.png").write_bytes(picture((LEFT, BRIGHT)))
    app = app_of(Reddening())
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/a.tif"
        for text in (str(mask), url):
            for field in ("ignore", "only"):
                assert "must be a box" in post(app, **PAIR, **{field: text})[1]["error"]
            assert '"after" is missing' in post(app, before=picture(), after=text)[1]["error"]
            assert "was not used" in post(app, **PAIR, normal=text)[1]["warnings"][0]
            assert post(app, before=picture(), after=FileStorage(io.BytesIO(b"II*\0"), text))[0] == 400
        assert "must be a box" in post(app, **PAIR, ignore=mask.read_bytes())[1]["error"]
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


def test_a_model_of_normal_images_takes_one_image_a_request():
    app = app_of(Reddening(needs_before=False))
    assert app.test_client().get("/api/health").json["files"] == ["image"]
    said = post(app, image=PAIR["after"])[1]
    assert (said["before"], said["after"], said["changed"]) == (None, "image.png", True)
    assert post(app, after=picture())[1]["changed"] is False
    assert "Send one file" in post(app, **PAIR)[1]["error"]


def test_a_sweep_runs_the_model_once_and_a_huge_scene_has_none(monkeypatch):
    app = app_of(model := Reddening(), sensitivity=0.65)
    stops = post(app, "/page/sweep", **PAIR)[1]["stops"]
    found = {stop["sensitivity"]: len(json.loads(stop["json"])["regions"]) for stop in stops}
    assert (model.batches, found[0], found[0.5], found[0.65], len(found)) == ([1], 0, 2, 3, 12)
    monkeypatch.setattr("pipeline.pages.app.SWEPT_PIXELS", 1000)
    assert post(app, "/page/compare", **PAIR)[1]["can_sweep"] is False


def test_an_outline_runs_round_every_patch_and_hole():
    mask = np.random.default_rng(0).random((9, 7)) > 0.4
    draw = ImageDraw.Draw(drawn := Image.new("1", (15, 19)))  # pixels at odd places, and their edges between them
    for run in svg_path(mask, 10, 20).split("M")[1:]:
        x, y, length = map(int, run.replace("h", " ").replace("v", " ").split())
        x, y = 2 * (x - 10), 2 * (y - 20)
        draw.line((x, y, x + 2 * length * ("h" in run), y + 2 * length * ("v" in run)), 1)
    for crossings, axis in ((np.asarray(drawn)[1::2, :-1:2], 1), (np.asarray(drawn)[:-1:2, 1::2], 0)):
        assert np.array_equal(crossings.cumsum(axis) % 2, mask)


def test_the_page_answers_while_the_model_works_and_abandoned_requests_are_dropped():
    (model := Reddening()).gate.clear()
    with serving_here(model, tile=64) as address:
        waiting = [send(address, before=picture(), after=picture(((0, 0, 400, 300), BRIGHT))) for _ in range(8)]
        wait_until(lambda: model.batches and requests_at(address) == 8)
        assert b"What changed?" in get(address)
        for connection in waiting:
            connection.close()
        wait_until(lambda: requests_at(address) == 1)  # that which is in the model
        model.gate.set()
        wait_until(lambda: requests_at(address) == 0)
        assert len(model.batches) == 1
        assert json.load(send(address, **PAIR).getresponse())["changed"]
        assert len(model.batches) > 2  # as the first would have taken


@pytest.mark.slow
def test_sigterm_in_the_middle_of_a_raster_ends_it_quietly(photo, tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (2, 3, 2500, 2500), np.uint8)
    before, after = (write_raster(tmp_path / f"{n}.tif", one).read_bytes() for n, one in enumerate(values))
    with serving("--model", photo.out() / "model", "--tile", "64") as (address, server):
        connection = send(address, before=before, after=after)
        wait_until(lambda: requests_at(address) == 1)
        server.terminate()
        assert connection.getresponse().status == 503
        assert (server.wait(60), server.stderr.read()) == (0, "")
