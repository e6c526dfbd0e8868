import json
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
from pycocotools.coco import COCO

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import Pair
from r3net.artifacts.predictions import Predictions
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.diagnostics import diagnostics, judge_pairs
from r3net.tasks.score.jars import coco_file, obstacles
from r3net.tasks.score.meteor import meteor
from r3net.tasks.score.statistics import average_precision, bootstrap_interval
from tests.support import assert_ended, needs_java, read, shared, wait_until


def coco_files(folder, captions, references):
    """From (id, caption) rows."""
    for name, rows in {"predictions": captions, "references": references}.items():
        rows = [{"image_id": id, "caption": caption} for id, caption in rows]
        (folder / f"{name}.json").write_text(json.dumps(rows if name == "predictions" else {"annotations": rows}))
    return folder / "predictions.json", folder / "references.json"


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install


@needs_java
def test_real_predictions_score_as_in_stock_pycocoevalcap(r3net):
    files = (shared(f"scoring/ddla_{name}.json") for name in ("predictions", "references"))
    table = r3net("score", *files, "--metrics", "bleu,meteor,rouge,cider")
    row = " ".join(table.splitlines()[1].split())
    assert row == "all 1270 29.6298 18.6950 11.7572 7.5705 10.9072 27.9675 35.0620 –"
    assert "× 100" in table


@needs_java
def test_awkward_text_and_a_comma_locale_derail_nothing(tmp_path, r3net, fake_java, monkeypatch):
    fake_java(f'echo "$@" >> "{tmp_path}/starts"; exec "{shutil.which("java")}" "$@"')
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    texts = {"0.png": "a red\rcube\u2028moved\vaway", "1.png": "left ||| right", "2.png": "the café is gone"}
    rows = [*texts.items(), ("0.png_n", "")]
    (tmp_path / "types.json").write_text(json.dumps({"move": ["0.png"], "add": ["1.png"], "drop": ["2.png"]}))
    installed = sorted(coco_file("").rglob("*[!c]"))
    files = coco_files(tmp_path, rows, rows)
    scores = json.loads(
        r3net("score", *files, "--types", tmp_path / "types.json", "--json", "--metrics", "meteor,rouge,cider")
    )
    for group in scores["by_type"].values():
        assert (group["METEOR"], group["ROUGE-L"], group["CIDEr"]) == pytest.approx((100, 100, 0))  # one pair: no CIDEr
    assert scores["unchanged"]["METEOR"] == 0
    assert (tmp_path / "starts").read_text().count("meteor-1.5.jar") == 1
    assert sorted(coco_file("").rglob("*[!c]")) == installed


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'out of heap' >&2; exit 1", "(?s)stopped early.*out of heap"),
        ("echo 'still loading' >&2; sleep 987 & wait", "(?s)no answer for 0.5 s.*still loading"),
        ("while read line; do echo nonsense; echo nonsense; done", "(?s)other than a score.*nonsense"),
    ],
)
def test_a_dead_or_hung_jvm_is_an_error_and_leaves_no_process(fake_java, monkeypatch, script, words):
    fake_java(script)
    monkeypatch.setenv("R3NET_JAVA_TIMEOUT", "0.5")
    with pytest.raises(R3NetError, match=words):
        meteor(Corpus.of(["a"], [["a"]], {"all": [0]}))
    assert_ended([p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]])


def test_a_java_that_cannot_start_counts_as_missing(fake_java, capsys):
    fake_java('echo "see hs_err_pid$$.log" >&2; exit 1')
    assert obstacles(["meteor", "cider"]) == {"meteor": "Java does not start. Install Java 17 and put `java` on PATH."}
    assert "hs_err_pid" in capsys.readouterr().err


def test_java_dies_with_a_killed_caller(fake_java, tmp_path):
    fake_java(f'echo $$ > "{tmp_path}/draft"; mv "{tmp_path}/draft" "{tmp_path}/pid"; exec sleep 60')
    caller = subprocess.Popen([sys.executable, "-c", "from r3net.tasks.score.jvm import Jvm; Jvm('', [], 60).finish()"])
    wait_until((tmp_path / "pid").exists)
    java = psutil.Process(int((tmp_path / "pid").read_text()))
    caller.kill()
    assert_ended([java])


def test_missing_extra_and_repeated_ids_are_named(tmp_path, r3net):
    files = coco_files(tmp_path, [(1, "a"), ("1", "b"), ("x", "c")], [(1, "a"), (2, "b")])
    said = r3net("score", *files, status=1)
    assert all(words in said for words in ("no prediction): '2'", "no reference): 'x'", "repeated: '1'"))


def test_the_authors_two_result_files_are_scored_by_group(tmp_path, r3net):
    changed = [("000000.png", "the red cube became blue"), ("000001.png", "a small ball is missing")]
    unchanged = [("000000.png_n", "no change was made"), ("000001.png_n", "nothing has changed")]
    (tmp_path / "nsc").mkdir()
    sc, references = coco_files(tmp_path, changed, [*changed, *unchanged, ("000002.png", "from the training split")])
    nsc, _ = coco_files(tmp_path / "nsc", [(id, "no change was made") for id, _ in unchanged], [])
    types = shared("clevr_change_index/type_mapping.json")
    scores = json.loads(r3net("score", sc, nsc, references, "--types", types, "--metrics", "rouge", "--json"))
    assert [scores[name]["ROUGE-L"] for name in ("all", "changed", "unchanged")] == pytest.approx([75, 100, 50])
    assert scores["by_type"]["color"]["pairs"] == 2


def test_a_runs_files_open_in_cocos_tools_and_score_the_same(learnt, r3net):
    files = [learnt.out() / name for name in ("captions.json", "references.json")]
    assert len(COCO(files[1]).loadRes(str(files[0])).getImgIds()) == 10
    scores = read(learnt.out() / "scores.json")
    assert json.loads(r3net("score", *files, "--metrics", "bleu,rouge,cider", "--json")) == scores["all"]
    low, high = scores["diagnostics"]["cider_interval"]
    assert low < scores["all"]["CIDEr"] < high


def test_the_bootstrap_interval_is_about_two_standard_errors():
    values = np.random.default_rng(1).normal(50, 10, 400)
    assert bootstrap_interval(values) == pytest.approx(
        values.mean() + np.array([-1, 1]) * 1.96 * values.std() / 20, abs=0.1
    )


def test_average_precision_by_hand():
    truth = np.array([True, False, True, False])
    assert average_precision(np.array([4, 3, 2, 1]), truth) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(np.ones(4), truth) == 0.5


def test_diagnostics_by_hand():
    facts = {"change": "add", "size": "small", "color": "red", "material": "metal", "shape": "cube"}
    facts |= {"box_before": None, "box_after": (0.5, 0, 1, 0.5)}
    pairs = [Pair(id, "test", "", "", ["the red cube has appeared"], "add", facts) for id in "ab"]
    pairs.append(Pair("c", "test", "", "", ["No change."], "none"))
    attention = np.zeros((3, 2, 2, 2))
    attention[0, 0, 1, 0], attention[0, 1, 0, 1], attention[1, 1, 1, 0] = 1, 0.5, 1
    captions = ["the big red cube has appeared", "no change", "no change"]
    said = Predictions(captions, ["cube", "unused"], np.array([[0.9, 0], [0.1, 0], [0.5, 0]]), attention, np.zeros(0))
    expected = {"distinct_captions": 2, "changed_accuracy": 50, "unchanged_accuracy": 100, "skeleton_map": 250 / 3}
    expected |= {"right": 50, "wholly_right": 0, "pointing": 50, "detection_accuracy": 200 / 3}
    assert diagnostics(pairs, said, judge_pairs(pairs, [True, True, False], said)) == pytest.approx(expected)


@pytest.mark.slow
def test_spice_on_graphs_that_can_be_counted_by_hand(tmp_path, r3net):
    cases = {
        "same": ("a red car", "a red car", 100),
        "other colour": ("a blue car", "a red car", 50),  # (car) of (car), (car, colour) on each side
        "no colour": ("a car", "a red car", 200 / 3),  # precision 1, recall 1/2
        "relation": ("a dog", "a dog on a table", 50),  # (dog) of (dog), (table), (dog, on, table)
        "other object": ("a dog", "a red car", 0),
        "empty": ("", "a red car", 0),
    }
    files = coco_files(tmp_path, *([(name, case[side]) for name, case in cases.items()] for side in (0, 1)))
    (tmp_path / "types.json").write_text(json.dumps({name: [name] for name in cases}))
    installed = sorted(coco_file("spice").rglob("*"))
    scores = json.loads(r3net("score", *files, "--types", tmp_path / "types.json", "--metrics", "spice", "--json"))
    expected = {name: case[2] for name, case in cases.items()}
    assert {name: group["SPICE"] for name, group in scores["by_type"].items()} == pytest.approx(expected)
    assert scores["all"]["SPICE"] == pytest.approx(sum(expected.values()) / len(cases))
    assert sorted(coco_file("spice").rglob("*")) == installed


@needs_java
def test_spice_without_its_jars_is_null_with_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("R3NET_CACHE", str(tmp_path))
    assert "r3net setup --spice" in obstacles(["spice"])["spice"]
