"""Servers to test against: the real command, and one in this process whose model is plain enough to steer."""

import io
import json
import socket
import subprocess
import threading
import urllib.request
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import psutil
from PIL import Image, ImageDraw

from pipeline.commands.serve import listen
from pipeline.pages.app import make_app
from r3net import Captioner
from r3net.controls import Controls
from r3net.predictors.base import Prediction, Predictor, Prepared
from r3net.regions.change import Change
from r3net.regions.detections import Detection, Detections
from r3net.tiling.settings import SceneSettings
from tests.support import BIN

GRASS, BRIGHT, FAINT = (110, 150, 70), (240, 150, 70), (145, 150, 70)
LEFT, RIGHT, LOW = (40, 40, 100, 100), (280, 60, 340, 120), (180, 200, 240, 260)


class Reddening(Predictor):
    """Finds where red differs. With names, the first is of a thing that moved, if one spot paled and one reddened."""

    batch, has_boxes, writes, notes = 1, False, False, {}

    def __init__(self, names=(), probability=None, needs_before=True):
        self.names, self.probability, self.needs_before = names, probability, needs_before
        self.batches, self.gate = [], threading.Event()
        self.gate.set()

    def but(self, controls, look_for=None):
        return self if look_for is None else Reddening(look_for)

    def prepare(self, view):
        before, after = (np.asarray(image.resize(view.after.size), float)[..., 0] for image in view[:2])
        return Prepared([after - (before if self.needs_before else GRASS[0])], None, view.after.size, view.valid)

    def _explain(self, regions, rise):
        regions = [replace(one, change="appeared" if rise[one.box[1], one.box[0]] > 0 else "gone") for one in regions]
        if not (self.names and sorted(one.change for one in regions) == ["appeared", "gone"]):
            return replace(Detections.of(regions), has_things=True)
        new, old = sorted(regions, key=lambda one: one.change)
        move = Change("moved", self.names[0], before_box=old.box, after_box=new.box, score=0.9)
        return Detections([Detection(move, (old, new))], has_things=True)

    def __call__(self, pairs):
        self.batches.append(len(pairs))
        assert self.gate.wait(120)
        for (rise,), _, size, *_ in pairs:
            heatmap = np.minimum(abs(rise) / 140, 1)
            told = {"probability": self.probability, "explain": lambda found, rise=rise: self._explain(found, rise)}
            yield Prediction(size, float(heatmap.max()), heatmap, **told)


def picture(*squares, size=(400, 300)):
    """A PNG of grass, with each (box, colour)."""
    image = Image.new("RGB", size, GRASS)
    for (left, top, right, bottom), colour in squares:
        ImageDraw.Draw(image).rectangle((left, top, right - 1, bottom - 1), colour)
    image.save(file := io.BytesIO(), "png")
    return file.getvalue()


def app_of(model, tile=None, stopping=None, **controls):
    captioner = Captioner(model, SceneSettings(tile=tile), Controls(**controls))
    return make_app(captioner, None, "", ["localhost", "127.0.0.1"], stopping or threading.Event())


@contextmanager
def serving_here(model, **settings):
    server = listen(app_of(model, stopping=(stopping := threading.Event()), **settings), "127.0.0.1", 0)
    (loop := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        stopping.set()
        model.gate.set()
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        loop.join()
        server.task_dispatcher.shutdown()


@contextmanager
def serving(*flags):
    """Gives the address and the process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [BIN / "r3net", "serve", "--port", str(port), *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert str(port) in server.stdout.readline(), server.stderr.read()
            listening = [c.laddr for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
            assert listening == [("127.0.0.1", port)]
            yield f"http://127.0.0.1:{port}", server
        finally:
            server.kill()


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as answer:
        return answer.read()


def requests_at(address):
    return json.loads(get(f"{address}/api/health"))["requests"]
