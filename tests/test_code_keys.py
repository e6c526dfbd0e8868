"""Which code is in which stage's key."""

import ast
import inspect
import re
import shutil
import sys
import threading

import pytest

from pipeline.dag import CODE, STAGES
from r3net import R3NetError
from r3net.artifacts.code import LINKS, PLUMBING, CodeEntry, Reach, code_digests
from r3net.artifacts.digests import digest_value
from r3net.artifacts.syntax import parse_module
from r3net.registry.names import PAPER_VARIANTS, VARIANTS
from r3net.registry.variants import Variant
from r3net.tasks.features.build import ShardWriter
from r3net.tasks.stage import Stage
from tests.support import Project, copy_sources, edit_text, scattered

EVERY_KIND_OF_SYNTAX = r"""
import os.path as paths
from . import sibling

LIMIT: int = 2**-3 if paths else (1, 2.5, 3j, b"\xff", u"é\U0001fae8", None, ..., [*range(3)], {1: 2, **{}})


class Thing(Exception, metaclass=type):
    @staticmethod
    async def method(a, /, b: int = 1, *rest, c, d=None, **more) -> None:
        async with a as (x, y), b:
            yield f"{a!r:>{b}} {c=} {'quoted'}{{}}" "joined" f"{d:{x}{y}}"
        try:
            del a[1:2, ::3]
        except* (KeyError, OSError) as error:
            raise ValueError("words") from error
        match b:
            case [1, *others] | {"key": Thing(size=others)} if (z := not b) < 1 <= 2:
                assert z, lambda q=1: {k: v for k, v in q if k}
            case None:
                global LIMIT
"""


LEARNING = {"features", "vocabulary", "train", "reinforce"}


def use_sources(folder, monkeypatch):
    folders = {f"r3net.{name}": folder / name for name in ("tasks", "model", "artifacts")} | {"r3net": folder / "r3net"}
    monkeypatch.setattr("r3net.artifacts.code.package_folders", lambda: folders)
    return folder


@pytest.fixture
def code(tmp_path, monkeypatch):
    return use_sources(copy_sources(tmp_path / "code"), monkeypatch)


def keys_changed():
    """Of a run of the paper's model."""
    changed = {name for name, task in STAGES.items() if code_digests(task.code_entry()) != CODE[name]}
    return changed | ({"train", "reinforce", "calibrate", "decode"} if "r3net_ssp" in variants_changed() else set())


def variants_changed():
    return {name for name in VARIANTS if Variant(name).code() != CODE[name][LINKS]}


def sources(folder):
    return sorted(folder.rglob("*.py"))


def test_a_digest_is_the_same_under_every_python():
    """This value was seen under Python 3.11, 3.12 and 3.13."""
    found = parse_module(EVERY_KIND_OF_SYNTAX.encode(), "package").definitions
    parts = [part for group in found.values() for one in group for part in (one, *dict(one.methods).values())]
    assert digest_value([[one.text, one.slots, sorted(one.mentions)] for one in parts])[:16] == "1b4b2467051bf2ea"


def test_no_digest_can_come_out_empty(code):
    assert all({"build", LINKS} <= names.keys() for names in map(CODE.get, STAGES))
    assert {"Trainer", "read_pairs"} <= CODE["train"].keys()
    shutil.rmtree(code / "r3net/training")
    for point in ("tasks.train.build.build", "r3net.tasks.nowhere.build", "r3net.tasks.train.build.build"):
        with pytest.raises(R3NetError, match="can't be cached"):
            code_digests(CodeEntry([point]))


def test_comments_and_what_is_never_called_are_in_no_key(code):
    for path in sources(code):
        text = path.read_text().replace('."""\n', '. More."""\n')
        path.write_text(f"# a comment\n\n{text}\n\ndef never_called():\n    return 1\n")
    assert keys_changed() == set()


def test_a_files_name_and_place_are_in_no_key(code):
    moved = {
        "model.paper.decoder": "model.writing_words",
        "training.trainer": "runtime.learner",
        "artifacts.vocabulary": "artifacts.words",
        "regions.region": "text.area",
    }
    for old, new in moved.items():
        old_path, new_path = (code / "r3net" / f"{name.replace('.', '/')}.py" for name in (old, new))
        old_path.rename(new_path)
    for path in sources(code):
        text = path.read_text()
        for old, new in moved.items():
            text = re.sub(rf"\br3net\.{old}\b", f"r3net.{new}", text)
        path.write_text(re.sub(r"(from r3net.artifacts import .*)\bvocabulary\b", r"\1words as vocabulary", text))
    assert keys_changed() == set()


def edit_definition(path, name):
    """Puts a statement before the first one of each function called `name`, or of all."""
    tree = ast.parse(path.read_text())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and name in (node.name, None)]
    assert functions or name is None
    for function in functions:
        function.body.insert(0, ast.parse("len([])").body[0])
    path.write_text(ast.unparse(tree))


@pytest.mark.parametrize(
    ("file", "function", "stages"),
    [
        ("model/decoding/phrases.py", "expect", {"reinforce", "decode"}),  # consensus captions are also taught
        ("tasks/calibrate/thresholds.py", None, {"calibrate"}),
        ("model/decoding/beam.py", None, {"decode"}),
        ("model/paper/localizer.py", "forward", {"train", "reinforce", "calibrate", "decode"}),
        ("r3net/training/sampler.py", None, {"train", "reinforce"}),
        ("r3net/registry/names.py", None, set()),
        ("tasks/reinforce/objective.py", None, {"reinforce"}),
        ("tasks/score/cider.py", None, {"score"}),
        ("tasks/report/gallery.py", None, {"report"}),
        ("tasks/features/build.py", None, {"features"}),
        ("tasks/ingest/datasets/custom.py", None, {"ingest"}),
        ("artifacts/errors.py", None, set()),
        ("pipeline/flags/presets.py", None, set()),
    ],
)
def test_an_edit_is_in_the_keys_of_the_stages_that_it_can_change(code, file, function, stages):
    edit_definition(code / file, function)
    assert keys_changed() - ({"calibrate", "predict"} - stages) == stages


@pytest.mark.parametrize(
    ("file", "function", "variants"),
    [
        ("model/additions/photo.py", None, {"r3net_photo"}),
        ("model/additions/alignment.py", "motion", {"r3net_plus"}),
        ("model/paper/localizer.py", None, {*PAPER_VARIANTS, "r3net_plus"}),
    ],
)
def test_a_variants_code_is_in_no_other_variants_key(code, file, function, variants):
    edit_definition(code / file, function)
    assert variants_changed() == variants
    assert all(code_digests(task.code_entry()) == CODE[name] for name, task in STAGES.items())


def test_the_batching_of_pairs_is_in_the_key_of_training(code):
    edit_definition(code / "r3net/runtime/prefetch.py", "batched")
    assert {"features", "train"} <= keys_changed()


def test_no_code_that_comes_after_training_retrains(code):
    later = [*(f"tasks/{stage}" for stage in ("calibrate", "decode", "score", "report", "predict"))]
    later += [f"r3net/{name}" for name in ("outputs", "tiling", "timeline", "export", "predictors/general")]
    files = [code / "r3net" / name for name in ("caption.py", "captioner.py", "text/compose.py")]
    files += [code / "model/decoding/beam.py", code / "r3net/predictors/trained/calibration.py"]
    files += [path for path in code.glob("r3net/predictors/*.py") if path.stem != "postprocess"]
    # Teaching finds regions, but needs nothing of the post-processor.
    for method in ("of", "threshold", "noise_floor", "is_large_enough", "_verdict", "__call__"):
        edit_definition(code / "r3net/predictors/postprocess.py", method)
    for path in files + [path for folder in later for path in sources(code / folder)]:
        edit_definition(path, None)
    assert keys_changed() - {"ingest"} == STAGES.keys() - LEARNING - {"ingest"}


def test_code_edited_during_a_run_is_not_cached_under_the_old_key(project, code):
    edit_definition(code / "model/paper/loss.py", None)
    assert "edited during this run" in project.error(seed=1)


SMALL = {
    "entry": """
from r3net import one, unnamed
from r3net.two import Thing, read

def build(shadowed):
    from r3net.two import late
    print("a message", one.USED)
    return [shadowed, read(), Thing().called(), late(), one.read(), [unused for unused in "ab"]]

def shadowed(): return "shadowed"
def unused(): return "unused"
""",
    "one": "USED, FILE = 1, 'first'\nSPARE = 'spare'\ndef read(): return FILE\n",
    "two": """
import threading
FILE = 'second'
def read(): return FILE
def late(): return 'late'
class Thing:
    size: int = 1
    def called(self): return getattr(self, 'by_name')(), Worker
    def by_name(self): return 'by name'
    def idle(self): return 'idle'
class Worker(threading.Thread):
    def run(self): return 'callback'
""",
}


@pytest.mark.parametrize(
    ("module", "old", "new", "counts"),
    [
        ("entry", "a message", "other words", False),
        ("entry", '"shadowed"', "0", False),
        ("entry", '"unused"', "0", False),
        ("entry", "one.USED", "one.SPARE", True),
        ("entry", "from r3net.two import Thing, read", "from r3net.two import Thing\nfrom r3net.one import read", True),
        ("one", "'spare'", "0", False),
        ("one", "'first'", "0", True),
        ("two", "'idle'", "0", False),
        ("two", "'late'", "0", True),
        ("two", "'by name'", "0", True),
        ("two", "'callback'", "0", True),
        ("two", "import threading", "import threading\nthreading.stack_size(0)", True),
        ("two", "size: int", "size: float", False),
        ("two", "size: int", "size: ClassVar[int]", True),
        ("__init__", "", "import torch\ntorch.set_default_dtype(torch.double)", True),
        ("unnamed", "", "import torch\ntorch.set_default_dtype(torch.double)", True),
        ("unnamed", "", "def spare(): return 0", False),
    ],
)
def test_a_name_counts_by_what_it_stands_for(tmp_path, monkeypatch, module, old, new, counts):
    (folder := use_sources(tmp_path, monkeypatch) / "r3net").mkdir()
    for name, text in (SMALL | {"__init__": "", "unnamed": ""}).items():
        (folder / f"{name}.py").write_text(text)
    before = code_digests(entry := CodeEntry(["r3net.entry.build"]))
    edit_text(folder / f"{module}.py", old, new)
    assert (code_digests(entry) != before) == counts


@pytest.mark.slow
def test_every_function_that_a_stage_runs_is_in_its_key(tmp_path, monkeypatch):
    """Reading the source can miss a call, so a real run is watched."""
    project, called, work = Project(tmp_path, region_steps=2, cider_steps=1, image_size=64), {}, Stage.build
    scattered(project.data, "captions", "masks")

    def watched(stage, function):
        def note(frame, event, _):
            is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED  # not the body of a class, run by an import
            if event == "call" and is_function and frame.f_globals.get("__name__", "").startswith("r3net."):
                called.setdefault(stage, set()).add((frame.f_globals["__name__"], frame.f_code.co_qualname))

        def traced(*arguments):
            sys.setprofile(note), threading.setprofile(note)
            try:
                return function(*arguments)
            finally:
                sys.setprofile(None), threading.setprofile(None)

        return traced

    monkeypatch.setattr(Stage, "build", lambda self, *given: work(self, *given[:2], watched(self.stage, given[2])))
    for name in ("__init__", "write"):
        monkeypatch.setattr(ShardWriter, name, watched("features", getattr(ShardWriter, name)))
    project.run()
    assert called.keys() == STAGES.keys()
    missed = {}
    for stage, functions in called.items():
        entry = STAGES[stage].code_entry()
        entries = [entry, Variant("r3net_ssp").source.code_entry()]
        reached = {(module, name) for one in entries for module, name, _ in Reach(one).reached}
        whole = Reach(CodeEntry(entry.without))
        excused = {(module, name) for module, name, _ in whole.reached}
        for module, name in functions:
            name = name.partition(".<")[0]
            is_task = module.endswith((".task", ".stage")) or module in (*PLUMBING, "r3net.artifacts.syntax")
            is_made = name[0] == "<" or name == "__create_fn__"  # by Python or by `dataclass`, from what is in the key
            if not is_task and not is_made and (module, name) not in reached | excused:
                missed.setdefault(stage, set()).add(f"{module}.{name}")
    assert not missed
