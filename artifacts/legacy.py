"""Tells which files are r3net's own where an earlier release left no seal or record."""

import json
import re
from contextlib import suppress
from pathlib import Path

from r3net.artifacts.digests import digest_bytes, digest_file
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import json_text, read_versioned
from r3net.artifacts.record import Record, is_inside
from r3net.artifacts.seal import is_sealed

REPEAT = re.compile(rb"(<!--repeat-->).*<!--repeat-->", re.DOTALL)  # what publishing added to a report
REINFORCED = b"\nFine-tuning on CIDEr\n"  # and to a log
ABLATION = ("tables.md", "tables.tex", "table1.csv", "table2.csv", "table5.csv", "accuracy.csv", "ablation.json")


def is_unsealed_geojson(path: Path) -> bool:
    """Release 0.2 sealed nothing. Its polygons can be told by their keys and layout; its masks and figures can't."""
    if path.suffix.lower() not in (".geojson", ".json"):
        return False
    with path.open("rb") as file:
        if not file.read(64).startswith(b'{"type": "FeatureCollection", "features": ['):
            return False
    try:
        content = json.loads(text := path.read_text(encoding="utf-8"))
        keys = {frozenset(feature["properties"]) for feature in content["features"]}
        is_as_written = len(content) == 2 and text == json_text(content, None)
    except (ValueError, TypeError, KeyError, RecursionError):
        return False
    allowed = {"label", "score", "caption", "change", "area_m2"}
    return is_as_written and all({"label", "score", "area_m2"} <= found <= allowed for found in keys)


def _as_they_are(folder: Path, names: list[str]) -> dict[str, list[str]]:
    return {name: [digest_file(folder / name)] for name in names if is_inside(name) and (folder / name).is_file()}


def _of_run(folder: Path) -> Record:
    """Its provenance has the digest of each file, as that was in the cache."""
    stages = read_versioned(folder / "provenance.json", 1)["stages"]
    kind, last = ("Predict", "join") if "join" in stages else ("RunAll", "report")
    digests, logs = dict(stages[last]["outputs"]), []
    for stage, curves in (("train", "tensorboard/"), ("reinforce", "tensorboard/reinforce/")):
        for name, digest in stages.get(stage, {"outputs": {}})["outputs"].items():
            digests |= {name.replace("tensorboard/", curves): digest} if name.startswith("tensorboard/") else {}
            logs += [digest] if name == "train.log" else []
    whole = ["provenance.json", "run.json"]
    with suppress(FileNotFoundError):
        if digest_bytes(REPEAT.sub(rb"\1", (folder / "report.html").read_bytes())) == digests.get("report.html"):
            whole.append("report.html")
    with suppress(FileNotFoundError):
        if list(map(digest_bytes, (folder / "train.log").read_bytes().split(REINFORCED))) == logs:
            whole.append("train.log")
    return Record(kind, {name: [one] for name, one in digests.items() if is_inside(name)} | _as_they_are(folder, whole))


def _not_edited_after(last: Path, names: list[str]) -> list[str]:
    written = last.stat().st_mtime_ns
    return [name for name in names if (path := last.parent / name).is_file() and path.stat().st_mtime_ns <= written]


def _of_ablation(folder: Path) -> Record:
    """It has no digests, but its index was written last."""
    read_versioned(index := folder / "ablation.json", 1)["runs"]
    return Record("Experiment", _as_they_are(folder, _not_edited_after(index, [*ABLATION])))


def _of_timeline(folder: Path) -> Record:
    """Release 0.3 sealed each file. In 0.2 the events name their pictures, and the page was written last."""
    page, lines = folder / "timeline.html", ["events.jsonl", "tracks.jsonl"]
    pictures = [path.relative_to(folder).as_posix() for path in folder.glob("timeline-pictures/*.jpg")]
    if is_sealed(page):
        names = [name for name in [page.name, *lines, *pictures] if (folder / name).is_file()]
        names = [name for name in names if is_sealed(folder / name) or not (folder / name).stat().st_size]
    elif b'<meta name="r3net-format" content="1">' in page.read_bytes()[:1000]:
        events = map(json.loads, (folder / lines[0]).read_bytes().splitlines())
        names = _not_edited_after(page, [page.name, lines[0], *(name for one in events for name in one["thumbnails"])])
    else:
        raise ValueError("it is not ours")
    return Record("timeline", _as_they_are(folder, names))


def unrecorded_files(folder: Path) -> Record | None:
    for read in (_of_run, _of_ablation, _of_timeline):
        with suppress(R3NetError, OSError, KeyError, ValueError, TypeError, AttributeError):
            return read(folder)
    return None
