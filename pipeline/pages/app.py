"""The page of `r3net serve`, and its HTTP calls. Uploads are held only while they are answered."""

import json
import math
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import flask
from werkzeug.exceptions import HTTPException

from pipeline.pages import drawing, fields, templates
from pipeline.pages.about import describe_model
from pipeline.pages.worker import Abandoned, Check, Result, Worker, stoppable
from r3net import Caption, Captioner, __version__
from r3net.artifacts.errors import R3NetError, describe
from r3net.io.pictures.sources import Content
from r3net.io.scene import Scene
from r3net.predictors.general.predictor import GeneralPredictor

UPLOAD_BYTES = 200_000_000
SWEPT_PIXELS = 25_000_000  # a sweep has a mask for each stop, so a larger scene is compared at one stop at a time
POLICY = "default-src 'self'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
HTTP_CURES = {413: f"The upload is over the limit of {UPLOAD_BYTES // 10**6} MB. Use `r3net caption` for larger files."}

Images = tuple[Content | None, Content]


def _in_turn(worker: Worker, work: Callable[[flask.Request, Check], Result]) -> Result:
    """The work reads the request, so one that waits holds no image in memory."""
    request = flask.Request(flask.request.environ)  # of its own, since Flask closes the files of one that is abandoned
    request.max_content_length = UPLOAD_BYTES

    def read_and_work(check: Check) -> Result:
        with request:
            return work(request, check)

    return worker.run(read_and_work, request.environ.get("waitress.client_disconnected", bool))


def _settings(captioner: Captioner, sensitivity: float) -> dict[str, Any]:
    """Gives what the page can set. A zone's file goes by its name alone, since its path is the server's business."""
    zones = [os.path.basename(zone) for zone in captioner.controls.ignore]
    names = captioner.predict.namer.look_for if isinstance(captioner.predict, GeneralPredictor) else ()
    return {"r3net": __version__, "sensitivity": sensitivity, "ignore": zones, "look_for": names}


def _line(images: Images, said: Caption, warnings: list[str], **more: Any) -> str:
    """Gives the line of `r3net caption --json`."""
    line = {"before": images[0] and images[0].name, "after": images[1].name, **said.to_dict(in_full=True)}
    return json.dumps(line | {"warnings": said.warnings + warnings} | more)


def _for_page(captioner: Captioner, images: Images, stops: list[float], check: Check) -> dict[str, Any]:
    """Answers for one stop of the slider, with the pictures and the downloads; for several, without."""
    with captioner.open(*images) as scene:
        can_sweep = math.prod(scene.size) <= SWEPT_PIXELS
        stops = stops if can_sweep else stops[:1]
        answer: dict[str, Any] = {"stops": [], "can_sweep": can_sweep}
        for stop, said in zip(stops, captioner.run(scene, stops), strict=True):
            check()
            line = _line(images, said, [], settings=_settings(captioner, stop))
            answer["stops"].append({"sensitivity": stop, "json": line, **drawing.drawn(said, scene)})
        if len(stops) == 1:
            answer["stops"][0]["files"] = drawing.downloads(said, scene)
            pictures = scene.preview(drawing.SIDE)[:2] if images[0] else said.pictures(drawing.SIDE)
            has_before = images[0] or pictures[0] != pictures[1]  # a model of normal images may name none of them
            answer["pictures"] = [drawing.shown(pictures[0]) if has_before else None, drawing.shown(pictures[1])]
            answer["shade"] = drawing.shade(said)
        return answer


def _refuse_in_json(app: flask.Flask) -> None:
    @app.errorhandler(R3NetError)
    def refuse(error: R3NetError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(MemoryError)
    @app.errorhandler(ModuleNotFoundError)
    def lack(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": describe(error)}, 500

    @app.errorhandler(Abandoned)
    def give_up(_: Abandoned) -> tuple[dict[str, str], int]:
        return {"error": "The server is stopping. Send the request again once it is back."}, 503

    @app.errorhandler(HTTPException)
    def fail(error: HTTPException) -> tuple[dict[str, str | None], int]:
        return {"error": HTTP_CURES.get(error.code or 500, error.description)}, error.code or 500


def make_app(
    captioner: Captioner, folder: Path | None, look_for: str, hosts: list[str] | None, stopping: threading.Event
) -> flask.Flask:
    """With `hosts`, it answers to those names alone, so that no web page can reach it under a name of its own."""
    app, comparer, previewer = flask.Flask(__name__, static_folder=None), Worker(stopping), Worker(stopping)
    app.config.update(TRUSTED_HOSTS=hosts)
    _refuse_in_json(app)
    about, needs_before = describe_model(captioner, folder), captioner.predict.needs_before
    stops = sorted({*(tenths / 10 for tenths in range(11)), captioner.controls.sensitivity})
    html = templates.get_template("serve.html").render(
        about=about,
        needs_before=needs_before,
        controls=captioner.controls,
        look_for=look_for,
        stops=stops,
        limit=UPLOAD_BYTES,
    )
    but = lru_cache(maxsize=2)(captioner.but)  # new names cost time, and the page asks twice

    def asked_for(request: flask.Request, check: Check) -> tuple[Captioner, Images]:
        images, controls = fields.images(request, needs_before), fields.controls(request, captioner.controls)
        return stoppable(but(**controls) if controls else captioner, check), images

    @app.get("/")
    def page() -> tuple[str, dict[str, str]]:
        return html, {"Content-Security-Policy": POLICY}

    @app.get("/examples/<int:number>/<int:side>")
    def example(number: int, side: int) -> flask.Response:
        if number >= len(about.examples) or side > 1:
            flask.abort(404)
        return flask.Response(about.examples[number][side].data, mimetype="application/octet-stream")

    @app.get("/api/health")
    def health() -> dict[str, Any]:
        files = ["before", "after"] if needs_before else ["image"]
        return {"status": "ok", "model": about.kind, "files": files, "requests": len(comparer.jobs)}

    @app.post("/api/caption")
    def caption() -> flask.Response:
        def work(request: flask.Request, check: Check) -> str:
            model, images = asked_for(request, check)
            return _line(images, model.caption(*images), fields.unknown(request))

        return flask.Response(_in_turn(comparer, work) + "\n", mimetype="application/json")

    @app.post("/page/preview")
    def preview() -> dict[str, Any]:
        def work(request: flask.Request, _: Check) -> dict[str, Any]:
            image = fields.upload(request, "image")
            with Scene(image, image, captioner.scenes.bands, nodata=captioner.controls.nodata) as scene:
                return {"preview": drawing.shown(scene.preview(drawing.SIDE).after), "size": scene.size}

        return _in_turn(previewer, work)

    @app.post("/page/<any(compare, sweep):task>")
    def compare(task: str) -> dict[str, Any]:
        def work(request: flask.Request, check: Check) -> dict[str, Any]:
            model, images = asked_for(request, check)
            return _for_page(model, images, stops if task == "sweep" else [model.controls.sensitivity], check)

        return _in_turn(comparer, work)

    return app
