"""r3net inside other people's programs."""

import ast
import json

from tests.support import PACKAGES, ROOT, command, read, squares

MAY_IMPORT = {
    "pipeline": {"pipeline", "tasks", "r3net", "model", "artifacts", "luigi"},
    "tasks": {"tasks", "r3net", "model", "artifacts", "luigi"},
    "r3net": {"r3net", "model", "artifacts"},
    "model": {"model"},
    "artifacts": {"artifacts"},
}
HOST = """
import luigi
{}

class Train(luigi.Task):
    rate = luigi.FloatParameter()

    def run(self):
        print("their own", self.rate, pipeline.Train.get_task_family(), pipeline.RunAll.get_task_family())

{}
"""


def test_imports_run_one_way():
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
            parts = [[*module.split("."), ""] for module in modules]
            rooms = {second if first == "r3net" and second in MAY_IMPORT else first for first, second, *_ in parts}
            assert rooms & MAY_IMPORT["pipeline"] <= MAY_IMPORT[package], path


def test_a_program_with_modules_of_our_names_captions_without_the_pipelines_libraries(finished, tmp_path):
    (tmp_path / "tasks").mkdir()
    for name in ("model.py", "pipeline.py", "artifacts.py", "tasks/__init__.py"):
        (tmp_path / name).write_text("THEIRS = True\n")
    (tmp_path / "main.py").write_text(
        "import json, sys, model, pipeline, tasks, artifacts\n"
        "from r3net import Captioner\n"
        "print(json.dumps([Captioner.load(sys.argv[1]).caption(*sys.argv[2:]).text, list(sys.modules)]))\n"
    )
    images = (finished.data / f"test0_{side}.png" for side in "ab")
    done = command("python", "main.py", finished.out() / "model", *images, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text, modules = json.loads(done.stdout)
    assert text == read(finished.out() / "captions.json")[0]["caption"]
    assert not {"luigi", "spacy", "zarr", "tensorstore", "nltk", "pycocoevalcap", "r3net.tasks"} & set(modules)


def test_an_export_captions_without_torch_or_what_windows_lacks(tmp_path):
    squares(tmp_path)
    lacking = "import os, sys; del os.killpg, os.fsync, os.fork; from pipeline.cli import main; sys.exit(main())"
    line = [
        "caption",
        "test1_a.png",
        "test1_b.png",
        "--model",
        ROOT / "tests/fixtures/export1/model",
        "--mask",
        "m.png",
    ]
    done = command("python", "-X", "importtime", "-c", lacking, *line, cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-500:]
    assert "torch" not in done.stderr.split()


def test_another_luigi_project_keeps_its_own_train(tmp_path):
    for places in (("import pipeline", ""), ("", "import pipeline")):
        (tmp_path / "host.py").write_text(HOST.format(*places))
        line = ["-m", "luigi", "--module", "host", "Train", "--rate", "0.5", "--local-scheduler", "--no-lock"]
        done = command("python", *line, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (0, "their own 0.5 r3net.Train RunAll\n"), done.stderr
        assert "Luigi Execution Summary" in done.stderr  # its logging is as it was
