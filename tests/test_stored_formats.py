"""What an earlier r3net stored still opens. `fixtures/format1` is a whole workdir, and is never made again."""

import shutil

import numpy as np
import pytest
import zarr

from pipeline import Captioner
from r3net.artifacts.cache import Cache, Entry
from r3net.artifacts.checkpoint import read_checkpoint
from r3net.artifacts.feature_index import read_origins
from r3net.artifacts.features import FeatureStore, read_rows
from r3net.artifacts.history import read_blind_caption, read_history
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import decode_mask, read_predictions
from r3net.artifacts.runs import read_run
from r3net.artifacts.scores import read_warnings
from r3net.artifacts.vocabulary import read_labels, read_vocabulary
from tests.support import ROOT, paint

FIXTURE = ROOT / "tests/fixtures/format1"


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
    assert read_blind_caption(paths["train"]) == "nothing has changed"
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
