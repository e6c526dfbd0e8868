"""Whatever is run, edited, added or killed, no byte of the user's is lost, and no folder mixes two results."""

import multiprocessing
import os
import random
import shutil
from signal import SIGKILL

import pytest

from r3net import R3NetError
from r3net.artifacts.files import files_in
from r3net.artifacts.record import RECORD
from r3net.artifacts.saving import publishing, record_of
from tests import killable
from tests.maps import Survey, survey  # noqa: F401
from tests.support import ROOT, as_flags, paint

# ruff: noqa: F811
MODEL = ROOT / "tests/fixtures/export1/model"  # it starts without torch
ADDED = ("{}.bak", "{}.orig", "{}.aux.xml", "accuracy.csv", "train.log.1", "model/LICENSE", "notes/run.json")


def visible(folder):
    names = (path.relative_to(folder) for path in files_in(folder))
    return {name.as_posix(): (folder / name).read_bytes() for name in names if not name.parts[0].startswith(".")}


class User:
    """Edits, adds and removes files, and knows what each of their own must hold."""

    def __init__(self, folder, rng):
        self.folder, self.rng, self.own = folder, rng, {}

    def act(self):
        if not (names := sorted(visible(self.folder))):
            return
        name, deed = self.rng.choice(names), self.rng.choice(["edit", "add", "add", "remove"])
        if deed == "remove":
            self.remove(name)
            return
        name = self.rng.choice(ADDED).format(name) if deed == "add" else name
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        self.own[name] = (path.read_bytes() if path.exists() else b"") + b"mine %d" % self.rng.randrange(10**9)
        path.write_bytes(self.own[name])

    def remove(self, name):
        (self.folder / name).unlink()
        self.own.pop(name, None)

    def check(self):
        assert visible(self.folder).items() >= self.own.items()


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(40))
def test_the_writer_under_any_sequence(tmp_path, monkeypatch, seed):
    rng, folder = random.Random(seed), tmp_path / "out"
    user, names = User(folder, rng), ["run.json", "changes.gpkg", "mask.tif", "model/README.md", "model/a/b.bin"]
    results = [{name: b"%s %d" % (name.encode(), rng.randrange(2)) for name in rng.sample(names, 4)} for _ in range(3)]
    left = [0]

    def dying(function):
        def call(*arguments, **options):
            left[0] -= 1
            if not left[0]:
                raise Killed
            return function(*arguments, **options)

        return call

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, dying(getattr(os, name)))
    for _ in range(25):
        result, before, left[0] = rng.choice(results), visible(folder), rng.choice([0, rng.randrange(1, 10)])
        try:
            with publishing(folder, "test") as draft:
                for name, content in result.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(content)
            assert visible(folder) == result | user.own
        except R3NetError as error:
            blocking = [name for name in user.own if f"{folder / name}\n" in f"{error}\n"]
            assert (visible(folder), bool(blocking)) == (before, True)
            left[0] = 0
            user.remove(blocking[0])
        except Killed:
            ours = visible(folder).items() - user.own.items()
            assert any(ours <= one.items() for one in results)
        left[0] = 0
        user.check()
        if rng.random() < 0.6:
            user.act()


def command_lines(kind, project, folder):
    """Gives the folder that a command writes, and two of its forms that have other results."""
    for name in "xy":
        for seed, side in enumerate(("before", "after")):
            paint(folder / side / f"{name}.png", seed, "red" if seed else None)
    paint(folder / "after/z.png", 5)
    out, dates = project.workdir / "out", [folder / "before", folder / "after"]
    shared = as_flags({"name": "out", "workdir": project.workdir, "model": MODEL})
    evaluate = ["--module", "pipeline", "Evaluate", *shared, "--dataset", "custom", "--data-dir", project.data]
    maps = as_flags({name: path for name, path in Survey(folder).flags.items() if name in ("before", "after")})
    line, other = {
        "RunAll": (project.luigi_line(name="out"), ["--seed", 1]),
        "Experiment": (project.luigi_line("Experiment", name="out", seeds=1), ["--seed", 1]),
        "Evaluate": ([*evaluate, "--metrics", "cider"], ["--split", "val"]),
        "Predict": (
            ["--module", "pipeline", "Predict", *shared, *maps, "--only", "80,10,200,120"],
            ["--min-area", 9999],
        ),
        "timeline": (["timeline", dates[1], "--out", out, "--model", MODEL], ["--min-area", 9999]),
        "masks": (["caption", *dates, "--masks", out, "--model", MODEL], ["--only", "0,0,20,20"]),
        "draft": (["caption", *dates, "--draft", out, "--model", MODEL], ["--only", "0,0,20,20"]),
        "export": (["export", out, "--model", project.out()], ["--sensitivity", 0.6]),
    }[kind]
    return out, [list(map(str, one)) for one in (line, line + other)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["RunAll", "Experiment", "Evaluate", "Predict", "timeline", "masks", "draft", "export"]
)
def test_every_command_under_a_seeded_sequence(project, tmp_path, kind):
    rng, (out, lines) = random.Random(kind), command_lines(kind, project, tmp_path)
    user, context = User(out, rng), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(killable.PRELOADED)

    def run(line, moves=0):
        """It is killed at that many renames and removals in the folder."""
        moment = (r"os\.(rename|remove)", r"runs/(out/|\.r3net-)", moves, SIGKILL)
        (process := context.Process(target=killable.run_until, args=(line, tmp_path / "log", *moment))).start()
        process.join()
        user.check()
        assert "Traceback" not in (tmp_path / "log").read_text()
        return process.exitcode

    assert run(lines[0]) == 0, (tmp_path / "log").read_text()
    codes = [run(lines[1], moves=2)]
    for _ in range(5):
        user.act()
        codes.append(run(rng.choice(lines), rng.choice([0, 0, rng.randrange(1, 6)])))
    if kind in ("draft", "export"):  # which replace nothing
        assert set(codes) == {1}
        return
    assert -SIGKILL in codes
    ours = record_of(out).files if kind != "masks" else ["x.png", "y.png"]
    for name in set(user.own) & set(ours):
        user.remove(name)
    assert run(lines[0]) == 0, (tmp_path / "log").read_text()[-800:]
    assert not list(out.glob(".*.part"))


def test_copies_beside_a_map_stay_and_a_corrected_map_is_never_replaced(survey):
    survey.run()
    own = dict.fromkeys(("changes.gpkg.bak", "mask.tif.orig", "accuracy.csv", "model/notes.txt"), b"mine")
    own["changes.gpkg"] = (survey.out / "changes.gpkg").read_bytes() + b"corrected"
    for name, content in own.items():
        (survey.out / name).parent.mkdir(exist_ok=True)
        (survey.out / name).write_bytes(content)
    survey.run()
    before = visible(survey.out)
    assert before.items() >= own.items()
    assert str(survey.out / "changes.gpkg") in survey.error(min_area=100)
    assert visible(survey.out) == before
    (survey.out / "changes.gpkg").rename(survey.out / "corrected.gpkg")
    survey.run(min_area=100)
    (survey.out / "changes.gpkg-wal").write_bytes(b"an edit that QGIS has not written through")
    assert "changes.gpkg" in survey.error()


def test_a_card_and_a_licence_stay_in_a_linked_run_folder(project, tmp_path):
    project.out().rename(elsewhere := tmp_path / "elsewhere")
    project.out().symlink_to(elsewhere)
    for name in ("LICENSE", "README.md"):
        (elsewhere / "model" / name).write_text("mine")
    assert project.run() == set()
    assert [(elsewhere / "model" / name).read_text() for name in ("LICENSE", "README.md")] == ["mine"] * 2
    (elsewhere / "model/README.md").unlink()
    assert "train" in project.run(seed=1)
    assert (project.out().readlink(), (elsewhere / "model/LICENSE").read_text()) == (elsewhere, "mine")


@pytest.mark.parametrize("content", ["{}", '{"format": 1, "stages": {}}', "[1]", "not JSON"])
def test_another_programs_provenance_does_not_make_a_folder_ours(project, content, r3net):
    project.out("theirs").mkdir()
    (project.out("theirs") / "provenance.json").write_text(content)
    assert "not an earlier run" in project.error(name="theirs")
    assert visible(project.out("theirs")) == {"provenance.json": content.encode()}
    assert "Nothing to remove" in r3net("gc", "--workdir", project.workdir)


def test_a_run_of_an_earlier_release_is_known_file_by_file(project):
    """Those have no record. The first release's is a fixture, and today's without its record is like the third's."""
    shutil.copytree(ROOT / "tests/fixtures/format1/runs/r3net_plus", project.out("first"))
    (project.out() / RECORD).unlink()
    for name in ("first", "run"):
        (project.out(name) / "model/LICENSE").write_text("mine")
        (project.out(name) / "report.html").write_bytes(
            b"<p>" + (page := (project.out(name) / "report.html").read_bytes())
        )
        assert project.error(name=name, seed=1).splitlines()[1:] == [f"  {project.out(name) / 'report.html'}"]
        (project.out(name) / "report.html").write_bytes(page)
        project.run(name=name, seed=1)
        assert visible(project.out(name)).keys() == {*record_of(project.out(name)).files, "model/LICENSE"}


def test_a_timeline_of_an_earlier_release_is_replaced(tmp_path, r3net):
    out = shutil.copytree(ROOT / "tests/fixtures/format3/timeline", tmp_path / "out")
    (out / "timeline-pictures/track-000009.jpg").write_text("mine")
    for seed in (0, 1):
        paint(tmp_path / f"stills/{seed}.png", 0)
    r3net("timeline", tmp_path / "stills", "--out", out, "--model", MODEL)
    assert [path.name for path in (out / "timeline-pictures").iterdir()] == ["track-000009.jpg"]


def test_a_record_names_nothing_outside_its_folder(tmp_path):
    with publishing(tmp_path / "out", "test") as draft:
        (draft / "a").write_text("same")
    (tmp_path / "a").write_text("same")
    (record := tmp_path / "out" / RECORD).write_text(record.read_text().replace('"a"', '"../a"'))
    with publishing(tmp_path / "out", "test"):
        pass
    assert (tmp_path / "a").exists()
