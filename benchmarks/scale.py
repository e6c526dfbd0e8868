"""`python -m benchmarks.scale`: each stage's time and peak memory as the data grows, and the cost of a cached run."""

import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.captions import random_facts
from benchmarks.one_stage import SYNTHETIC
from pipeline.flags.fields import dashed
from r3net.artifacts.digests import SETTLING_NANOSECONDS
from r3net.rendering.demo.captions import UNCHANGED, describe
from r3net.rendering.demo.changes import CHANGES, make_scene
from r3net.rendering.demo.dataset import FOLDERS

LATER_STAGES = ("train", "decode", "score", "report")


def write_scenes(folder: Path, train: int, val: int, test: int) -> None:
    """CLEVR-Change's layout, with 13 captions a scene. All images are one 96 × 64 picture with other last bytes."""
    rng, picture, total = random.Random(0), io.BytesIO(), train + val + test
    make_scene(rng, "add").before.resize((96, 64)).save(picture, "png")
    for subfolder, kind in FOLDERS.items():
        (folder / subfolder).mkdir(parents=True)
        for number in range(total):
            name = f"CLEVR_{kind}_{number:06d}.png"
            (folder / subfolder / name).write_bytes(picture.getvalue() + name.encode())
    names, numbers = [f"CLEVR_default_{number:06d}.png" for number in range(total)], list(range(total))
    files = {
        "splits": {"train": numbers[:train], "val": numbers[train:-test], "test": numbers[-test:]},
        "change_captions": {name: describe(rng, random_facts(rng, n), 8) for n, name in enumerate(names)},
        "no_change_captions": dict.fromkeys(names, UNCHANGED),
        "type_mapping": {
            change: [f"{n:06d}.png" for n in numbers[k :: len(CHANGES)]] for k, change in enumerate(CHANGES)
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def measure(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds, start-up included, and the peak gigabytes of the process or its largest child."""
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        as_usual = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # or each start would compile our sources
        process = subprocess.Popen([sys.executable, "-m", *arguments], stdout=log, stderr=log, env=as_usual)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


class Trial:
    def __init__(self, folder: Path, title: str, scenes: tuple[int, int, int], **flags: object) -> None:
        print(f"{title}: {sum(scenes):,} scenes, {3 * sum(scenes):,} images, {13 * sum(scenes):,} captions", flush=True)
        write_scenes(folder / "data", *scenes)
        self.folder = folder
        self.flags = {
            "dataset": "clevr_change",
            "data_dir": folder / "data",
            "workdir": folder / "runs",
            "preset": "small",
        }
        self.flags |= {"feature_cache_gb": 0, "metrics": "bleu,meteor,rouge,cider", **flags}

    def stages(self, *stages: str, shown: bool = True, **flags: object) -> None:
        for stage in stages:
            arguments = (f"{name}={value}" for name, value in (self.flags | flags).items())
            seconds, gigabytes = measure(self.folder, "benchmarks.one_stage", stage, *arguments)
            if shown and stage != SYNTHETIC:
                print(f"  {stage:<12}{seconds:7.1f} s {gigabytes:5.2f} GB", flush=True)

    def nothing_to_do(self) -> None:
        flags = (f"{dashed(name)}={value}" for name, value in self.flags.items())
        line = ["luigi", "--module", "pipeline", "RunAll", *flags]
        measure(self.folder, *line)
        time.sleep(SETTLING_NANOSECONDS / 1e9)  # younger files are read again at each run
        times = sorted([measure(self.folder, *line)[0] for _ in range(6)][1:])
        print(f"  nothing to do {times[2]:.2f} s ({times[0]:.2f} to {times[-1]:.2f})", flush=True)


def growth(folder: Path, times: int) -> None:
    trial = Trial(folder, f"{times} × the demo", (1600 * times, 200 * times, 200 * times), steps=50)
    trial.stages("ingest")
    trial.stages("features", image_size=32)  # at full size, it would take ten times as long as all the rest
    trial.stages(SYNTHETIC, "vocabulary", *LATER_STAGES)
    trial.nothing_to_do()


def clevr_change(folder: Path) -> None:
    trial = Trial(folder, "CLEVR-Change's size", (34_000, 2_000, 4_000), steps=1, image_size=32)
    trial.stages("ingest", "vocabulary", SYNTHETIC)
    trial.nothing_to_do()


def paper_batch(folder: Path) -> None:
    trial = Trial(folder, "The paper's model and batch size", (256, 8, 8), preset="paper", backbone="resnet50", steps=3)
    trial.stages("ingest", "vocabulary", SYNTHETIC, shown=False)
    trial.stages("train")


TRIALS = {"demo": lambda folder: growth(folder, 1), "tenfold": lambda folder: growth(folder, 10)}
TRIALS |= {"clevr_change": clevr_change, "paper_batch": paper_batch}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or TRIALS:
        with tempfile.TemporaryDirectory() as scratch:
            TRIALS[chosen](Path(scratch))
