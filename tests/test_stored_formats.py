"""What an earlier r3net stored still opens. `fixtures/format1` is a whole workdir, and is never made again."""

import shutil

import numpy as np
import pytest
import zarr

from r3net import Captioner
from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.cache import Cache, Entry
from r3net.artifacts.checkpoint import read_checkpoint
from r3net.artifacts.digests import digest_file
from r3net.artifacts.export import default_settings, read_general_export
from r3net.artifacts.feature_index import read_origins
from r3net.artifacts.features import FeatureStore, read_rows
from r3net.artifacts.files import read_versioned
from r3net.artifacts.history import read_history
from r3net.artifacts.label_summary import read_label_summary
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import decode_mask, read_predictions, read_validation
from r3net.artifacts.record import read_record
from r3net.artifacts.runs import EXPERIMENT, EXPERIMENT_FORMAT, read_run
from r3net.artifacts.scores import read_warnings
from r3net.artifacts.seal import is_sealed
from r3net.artifacts.shards import read_compared, read_ground, read_lines, read_preview
from r3net.artifacts.vocabulary import read_labels, read_vocabulary
from r3net.predictors.normal.bank import Bank
from tests.ingesting import ingest
from tests.support import ROOT, paint, read, squares

FIXTURE = ROOT / "tests/fixtures/format1"
THIRD, FOURTH = FIXTURE.with_name("format3"), FIXTURE.with_name("format4")


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(FIXTURE / "runs", tmp_path / "runs")


def entries(workdir, name):
    return {stage: workdir / about["path"] for stage, about in read_run(workdir / name)["stages"].items()}


@pytest.mark.parametrize("name", ["r3net_ssp", "r3net_plus"])
def test_a_stored_model_still_sees_and_says_the_same(workdir, tmp_path, name):
    paint(tmp_path / "a.png", 6)
    paint(tmp_path / "b.png", 7)
    caption = Captioner.load(workdir / name / "model", device="cpu").caption(tmp_path / "a.png", tmp_path / "b.png")
    stored = read_predictions(entries(workdir, name)["decode"])
    assert caption.text == stored.captions[0] != ""
    np.testing.assert_allclose(caption.attention_after, stored.attention[0, 1], rtol=0.05, atol=1e-4)


def test_stored_cache_entries_open(workdir):
    paths = entries(workdir, "r3net_ssp")
    assert all(map(Cache(workdir).verified, paths.values()))
    dataset, store = read_pairs(paths["ingest"]), FeatureStore(paths["features"])
    assert [pair.id for pair in dataset.pairs] == ["train0", "train1", "val0", "test0"]
    shard, row = store.places[image := dataset.images["test0_a.png"]]
    assert np.array_equal(store.read([image])[0], zarr.open_array(shard / "features.zarr", mode="r")[row])
    assert "red" in read_labels(paths["vocabulary"])[1]
    assert "red" in read_vocabulary(paths["vocabulary"]).skeleton
    assert read_history(paths["train"])["step"] == 60
    reinforced = entries(workdir, "r3net_plus")["reinforce"]
    assert Cache(workdir).verified(reinforced)
    assert read_history(reinforced)["step"] == 2
    assert read_checkpoint(FIXTURE) == ({"step": 1}, b"tensors")


def test_stored_runs_compare_and_keep_their_cache(workdir, r3net):
    assert "r3net_plus against r3net_ssp: CIDEr" in r3net("compare", "r3net_ssp", "r3net_plus", "--workdir", workdir)
    (workdir / "cache/locks").mkdir()
    assert r3net("gc", "--workdir", workdir) == "Nothing to remove.\n"


def test_format_2_opens_and_its_model_still_says_the_same():
    folder = FIXTURE.with_name("format2")
    said = Captioner.load(folder / "model", device="cpu").caption(folder / "test1_a.png", folder / "test1_b.png")
    stored, pair = read_predictions(folder), read_pairs(folder).split("test")[1]
    finding = stored.findings[1]
    assert (said.text, said.unfamiliar) == (stored.captions[1], finding["unfamiliar"])
    assert said.change_probability == pytest.approx(finding["change_probability"], abs=0.01)
    assert list(said.regions[0].box) == pytest.approx(finding["regions"][0]["box"], abs=1)
    assert (said.mask == decode_mask(finding["mask"])).mean() > 0.98
    assert (pair.mask, pair.boxes[0][4], read_pairs(folder).size(pair)) == ("test1_mask.png", "red", (64, 48))
    rows = read_rows(Entry(folder, {"outputs": ["rows.json"]}))
    assert {row.image: row.origin for row in rows} == read_origins(folder)
    assert any("too small" in warning for warning in read_warnings(folder))


def test_format_3_opens_and_its_model_still_says_the_same():
    images = THIRD / "draft/before/test1.png", THIRD / "draft/after/test1.png"
    captioner, stored = Captioner.load(THIRD / "model", device="cpu"), read_predictions(THIRD)
    said, finding = captioner.caption(*images), stored.findings[1]
    assert said.text == stored.captions[1]
    assert [(one.label, one.change) for one in said.regions] == [("square", "appeared")]
    assert [one.change for one in captioner.caption(*images[::-1]).regions] == ["gone"]
    assert (said.mask == decode_mask(finding["mask"])).mean() > 0.98
    assert read_bundle(THIRD / "model").metres_per_pixel == 0.5
    assert read_pairs(THIRD).split("test")[1].classes == ["square"]
    assert read_label_summary(THIRD)["splits"]["train"]["by_label"]["square"]["regions"] == 6


def test_a_stored_draft_is_still_a_dataset(tmp_path):
    done = ingest(shutil.copytree(THIRD / "draft", tmp_path / "draft"), evaluated="all")
    [box] = done.labels("test1").boxes
    assert tuple(box) == (*read_predictions(THIRD).findings[1]["regions"][0]["box"], "square")


def test_stored_shards_open():
    ground, [line] = read_ground(THIRD / "map_shard"), read_lines(THIRD / "list_shard")
    assert ground.compared == read_compared(THIRD / "map_shard").sum() == 60 * 48
    assert [piece["label"] for piece in ground.pieces] == [region["label"] for region in line["regions"]] == ["square"]


def test_stored_outputs_are_still_known_for_r3nets_own():
    assert [is_sealed(path) for path in (THIRD / "outputs").iterdir()] == [True] * 3


def test_the_second_export_format_keeps_its_controls(tmp_path):
    """Its graphs are as in the first."""
    for layer in ("export1/model", "export2/trained"):
        shutil.copytree(FIXTURE.parent / layer, tmp_path / "model", dirs_exist_ok=True)
    paint(tmp_path / "a.png", 0)
    paint(tmp_path / "b.png", 1, "red")
    captioner = Captioner.load(tmp_path / "model")
    assert captioner.controls.sensitivity == 0.6
    assert captioner.caption(tmp_path / "a.png", tmp_path / "b.png").compared == 0.75


def test_a_general_export_still_knows_the_names_that_it_was_made_with(monkeypatch):
    """Its vector is made up, and it has no network."""
    monkeypatch.setattr("r3net.predictors.general.networks_onnx.find_spec", lambda _: None)  # as without torch
    namer = Captioner.load(FIXTURE.parent / "export2/general").predict.namer
    assert [namer.name(sign * np.eye(768)[7]) for sign in (1, -1)] == [("gasket", pytest.approx(1, abs=0.01)), None]


def test_an_inspection_exports_own_files_open():
    """Its features are made up, and it has no network."""
    folder = FIXTURE.parent / "export2/normal"
    assert (read_general_export(folder).kind, default_settings(folder)) == ("normal", {"false_alarms": 0.1})
    bank = Bank.load(folder)
    assert (bank.names, bank.template.framing.grid, bank.template.side) == (["a.png", "b.png", "c.png"], (2, 2), 56)
    assert np.array_equal(bank.features, np.arange(96).reshape(3, 4, 8))
    assert (bank.template.layer, bank.held_out.shape) == (7, (3, 2, 4))


def test_an_inspection_bank_of_format_2_keeps_its_layer_and_its_range():
    """Its features are made up."""
    bank = Bank.load(FOURTH / "normal")
    assert (bank.template.layer, bank.template.stretch, bank.names) == (9, (100, 900), ["a.png", "b.png", "c.png"])
    assert np.array_equal(bank.held_out, np.ones((3, 2, 4)))


@pytest.mark.parametrize("kind", ["model", "export"])
def test_a_transformer_of_format_4_and_its_export_still_say_the_same(tmp_path, kind):
    """The export's backbone is made up, to keep it small."""
    for layer in dict.fromkeys(["model", kind]):
        shutil.copytree(FOURTH / layer, tmp_path / "model", dirs_exist_ok=True)
    squares(tmp_path, train=20)
    said = Captioner.load(tmp_path / "model").caption(tmp_path / "test1_a.png", tmp_path / "test1_b.png")
    stored = read(FOURTH / "said.json")[kind]
    assert said.text == stored["caption"]
    np.testing.assert_allclose(said.attention_after, stored["attention_after"], atol=0.01)


def test_a_stored_experiment_opens_and_its_files_are_still_known_for_r3nets_own():
    assert len(read_versioned(FOURTH / "grid" / EXPERIMENT, EXPERIMENT_FORMAT)["settings"]) == 2
    assert read_validation(FOURTH)["captions"][1] == "a red square has appeared"
    record = read_record(FOURTH / "grid")
    assert (record.kind, len(record.files)) == ("Experiment", 4)
    assert record.files == {name: [digest_file(FOURTH / "grid" / name)] for name in record.files}


def test_a_shard_of_format_2_opens():
    ground = read_ground(FOURTH / "map_shard")
    assert [(one["box"], one["of"]) for one in ground.pieces] == [([90, 20, 110, 40], [0])]
    assert read_preview(FOURTH / "map_shard").mode == "RGBA"
