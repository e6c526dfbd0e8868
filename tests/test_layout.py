"""r3net inside other people's programs."""

import ast
import json
from collections import Counter

from tests.support import PACKAGES, ROOT, command, read, squares

MAY_IMPORT = {
    "pipeline": {"pipeline", "tasks", "r3net", "model", "artifacts", "luigi"},
    "tasks": {"tasks", "r3net", "model", "artifacts", "luigi"},
    "r3net": {"r3net", "model", "artifacts"},
    "model": {"model"},
    "artifacts": {"artifacts"},
}
LIBRARY = (  # each imports only from those after it
    "__init__",
    "timeline export training plugins",
    "captioner",
    "runner",
    "tiling",
    "predictors",
    "caption",
    "outputs",
    "text registry",
    "regions registration",
    "backbones",
    "io",
    "controls rendering",
    "runtime",
    "model artifacts __version__",
)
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


def imported(path):
    """The modules that a file imports when it runs, and not for its types alone."""
    tree = ast.parse(path.read_text())
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_the_librarys_folders_import_one_way():
    level = {name: place for place, names in enumerate(LIBRARY) for name in names.split()}
    assert len(list((ROOT / "r3net").glob("*.py"))) <= 8
    for path in (ROOT / "r3net").rglob("*.py"):
        own = path.relative_to(ROOT / "r3net").parts[0].removesuffix(".py")
        used = {module.split(".")[1] for module in imported(path) if module.startswith("r3net.")}
        assert not {name for name in used - {own} if level[name] <= level[own]}, path


def test_no_two_modules_import_each_other():
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    uses = {name: {one.rpartition(".")[0] for one in imported(path)} for name, path in modules.items()}
    assert not [(name, other) for name in uses for other in uses[name] if name in uses.get(other, ())]


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(path.read_text()) for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1 and name != "Pair"]  # a reader's, and the stored one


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
    lacking = "import os, sys; del os.killpg, os.fork; from pipeline.cli import main; sys.exit(main())"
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
