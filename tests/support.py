"""What tests share: small datasets, and ways to run the product."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import luigi
import numpy as np
import psutil
import pytest
import rasterio
from PIL import Image

import pipeline.experiment.goals  # noqa: F401 (registers the goals)
from r3net.artifacts.errors import describe
from r3net.tasks.report.repeat import MARKER

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
PACKAGES = ("pipeline", "r3net", "tasks", "model", "artifacts")
RESULTS = ("captions.json", "references.json", "scores.json", "model/model.safetensors", "report.html")
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "yellow": (230, 230, 30)}
GRID = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 6_650_000)  # at 60° north
QUICK = {"preset": "smoke", "image_size": 32, "steps": 4, "max_words": 6, "device": "cpu", "precision": "fp32"}

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
failures = []


@luigi.Task.event_handler(luigi.Event.FAILURE)
def _note_failure(task, error):
    failures.append(error)


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def read(path):
    return json.loads(Path(path).read_text())


def edit_json(path, change):
    content = read(path)
    change(content)
    path.write_text(json.dumps(content))


def copy_sources(folder):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, folder / package, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def edit_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def flip_byte(path, share=0.5):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 1
    path.write_bytes(content)


def paint(path, seed, colour=None):
    """Faint noise, with a square of `colour` in the middle."""
    pixels = np.random.default_rng(seed).integers(110, 140, (48, 48, 3), dtype=np.uint8)
    if colour:
        pixels[12:36, 12:36] = COLOURS[colour]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_rows(folder, rows):
    with (folder / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def squares(folder, train=8, val=4, test=4, first_seed=0):
    """A custom dataset in which a coloured square appears, or nothing does. Returns its rows."""
    rows, looks = [], [*COLOURS, None]
    for split, count in {"train": train, "val": val, "test": test}.items():
        for number in range(count):
            name, colour, seed = f"{split}{number}", looks[(number - 1) % len(looks)], first_seed + 2 * len(rows)
            paint(folder / f"{name}_a.png", seed)
            paint(folder / f"{name}_b.png", seed + 1, colour)
            caption = f"a {colour} square has appeared" if colour else "nothing has changed"
            images = {"before": f"{name}_a.png", "after": f"{name}_b.png"}
            rows.append({"id": name, **images, "caption": caption, "split": split, "type": "add" if colour else "none"})
    write_rows(folder, rows)
    return rows


def scattered(folder, *labels, train=8, val=4, test=4):
    """Images of 64 × 48, where a red or blue square of 14 appears anywhere, or nothing. Returns id → box."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows, boxes = np.random.default_rng(0), [], {}
    for split, count in {"train": train, "val": val, "test": test}.items():
        for number in range(count):
            name, colour = f"{split}{number}", [None, "red", "blue", "red"][number % 4]
            (before, after), mask = rng.integers(110, 140, (2, 48, 64, 3), dtype=np.uint8), np.zeros((48, 64), np.uint8)
            left, top = map(int, rng.integers([50, 34]))
            boxes[name] = colour and (left, top, left + 14, top + 14, colour)
            if colour:
                after[top : top + 14, left : left + 14], mask[top : top + 14, left : left + 14] = COLOURS[colour], 255
            for side, pixels in {"a": before, "b": after, "mask": mask}.items():
                Image.fromarray(pixels).save(folder / f"{name}_{side}.png")
            row = {"id": name, "before": f"{name}_a.png", "after": f"{name}_b.png", "split": split}
            row |= {"mask": f"{name}_mask.png"} if "masks" in labels else {}
            caption = f"a {colour} square has appeared" if colour else "nothing has changed"
            rows.append(row | ({"caption": caption} if "captions" in labels else {}))
    write_rows(folder, rows)
    if "boxes" in labels:
        lines = [",".join(map(str, (name, *box))) for name, box in boxes.items() if box]
        (folder / "boxes.csv").write_text("\n".join(["id,left,top,right,bottom,label", *lines, ""]))
    return boxes


def write_raster(path, values, **options):
    """(bands, height, width), as GDAL writes them by default."""
    options = {"driver": "GTiff", "crs": "EPSG:32633", "transform": GRID} | options
    count, height, width = values.shape
    with rasterio.open(path, "w", width=width, height=height, count=count, dtype=values.dtype, **options) as file:
        file.write(values)
    return path


def sides(project, name):
    return project.data / f"{name}_a.png", project.data / f"{name}_b.png"


def as_flags(flags):
    return [part for name, value in flags.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def command(program, *arguments, cwd=None, env=None, prefix=(), **options):
    line = [*prefix, BIN / program, *map(str, arguments)]
    return subprocess.run(
        line, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=900, **options
    )


def assert_short_failure(done, *words):
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    for word in words:
        assert word in done.stderr
    assert len(done.stderr.splitlines()) < 25


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def assert_ended(processes):
    assert not [p for p in psutil.wait_procs(processes, timeout=3)[1] if p.status() != psutil.STATUS_ZOMBIE]


def allow_ctrl_c():
    """A test run in the background ignores it, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Project:
    """A data folder, a workdir and flags."""

    def __init__(self, folder, **flags):
        self.folder, self.data, self.workdir = folder, folder / "data", folder / "runs"
        self.flags = {"dataset": "custom", "name": "run", **QUICK, **flags}

    def copy(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return Project(folder, **self.flags)

    def arguments(self, **flags):
        return as_flags({"data_dir": self.data, "workdir": self.workdir} | self.flags | flags)

    def luigi_line(self, goal="RunAll", **flags):
        return ["--module", "pipeline", goal, *self.arguments(**flags)]

    def attempt(self, goal="RunAll", **flags):
        """Runs Luigi in this process, and returns what failed."""
        failures.clear()
        luigi.run([*self.luigi_line(goal, **flags), "--local-scheduler", "--no-lock", "--log-level", "CRITICAL"])
        return list(failures)

    def error(self, goal="RunAll", **flags):
        return describe(self.attempt(goal, **flags)[0])

    def run(self, goal="RunAll", **flags):
        """For RunAll, the stages that ran, besides ingest and report."""
        for error in self.attempt(goal, **flags):
            raise error
        return self.ran(flags.get("name")) if goal == "RunAll" else None

    def shell(self, goal="RunAll", options=None, **flags):
        return command("luigi", *self.luigi_line(goal, **flags), cwd=self.folder, **(options or {}))

    def start(self, log, env=None, **flags):
        with (self.folder / log).open("w") as file:
            line = [BIN / "luigi", *self.luigi_line(**flags)]
            return subprocess.Popen(
                line, cwd=self.folder, stdout=file, stderr=file, env=os.environ | (env or {}), preexec_fn=allow_ctrl_c
            )

    def out(self, name=None):
        return self.workdir / (name or self.flags["name"])

    def stages(self, name=None):
        return read(self.out(name) / "run.json")["stages"]

    def ran(self, name=None):
        return {stage for stage, about in self.stages(name).items() if about["status"] == "ran"} - {"ingest", "report"}

    def entry(self, stage):
        return self.workdir / self.stages()[stage]["path"]

    def shards(self):
        return {path.parent for path in self.workdir.glob("cache/features/*/features.zarr") if not path.parent.suffix}

    def results(self, name=None):
        """Without the report's command, which names this project's folders."""
        return {file: (self.out(name) / file).read_bytes().split(MARKER)[::2] for file in RESULTS}

    def edit_rows(self, change):
        with (self.data / "pairs.csv").open(newline="") as file:
            rows = {row["id"]: row for row in csv.DictReader(file)}
        change(rows)
        write_rows(self.data, list(rows.values()))
