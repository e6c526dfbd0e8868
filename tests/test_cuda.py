import pytest
import torch

from r3net import Captioner
from r3net.model.paper.decoder import lstm_update
from tests.plugins import CROSS
from tests.support import Project, read, scattered

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on_gpu(learnt, folder, **flags):
    return Project(folder, **learnt.flags | {"data_dir": learnt.data, "device": "cuda", "precision": "auto"} | flags)


def test_it_learns_and_repeats_itself_when_deterministic(learnt, tmp_path):
    first, second = (on_gpu(learnt, tmp_path / name, deterministic=True, cider_steps=3) for name in "ab")
    first.run()
    second.run()
    assert first.results() == second.results()
    assert read(first.out() / "captions.json") == read(learnt.out() / "captions.json")


@pytest.mark.parametrize("variant", ["r3net_ssp", "r3net_plus", "r3net_photo", "transformer"])
@pytest.mark.parametrize("gigabytes", [0, 1])
def test_replayed_steps_equal_launched_ones(learnt, tmp_path, monkeypatch, variant, gigabytes):
    flags, losses = {"variant": variant, "feature_cache_gb": gigabytes, "steps": 10, "precision": "fp32"}, []
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    for graphs in (32, 0):  # with none allowed, the batches are still padded alike, so dropout draws the same
        monkeypatch.setattr("r3net.training.replay.MOST_GRAPHS", graphs)
        replays.clear()
        project = on_gpu(learnt, tmp_path / str(graphs), cuda_graphs=True, **flags)
        project.run()
        assert bool(replays) == bool(graphs)
        losses.append(read(project.entry("train") / "history.json")["losses"])
    torch.testing.assert_close(*losses, rtol=1e-3, atol=1e-4)


def test_a_model_from_a_gpu_says_the_same_on_a_cpu(learnt, tmp_path):
    project = on_gpu(learnt, tmp_path)
    project.run()
    pairs = [(learnt.data / f"test{number}_a.png", learnt.data / f"test{number}_b.png") for number in range(10)]
    for device in ("cpu", "cuda"):
        said = Captioner.load(project.out() / "model", device=device).caption_pairs(pairs)
        assert [caption.text for caption in said] == [row["caption"] for row in read(learnt.out() / "captions.json")]


@pytest.mark.parametrize("labels", ["masks", "boxes"])
def test_replayed_region_steps_equal_launched_ones_wherever_the_crops_are_cut(tmp_path, labels):
    losses = []
    for graphs, gigabytes in ((False, 0), (True, 0), (True, 1)):
        flags = {"device": "cuda", "cuda_graphs": graphs, "feature_cache_gb": gigabytes, "steps": 10}
        project = Project(tmp_path / f"{graphs}{gigabytes}", **flags)
        scattered(project.data, labels)
        project.run()
        assert read(project.entry("train") / "manifest.json")["notes"]["cuda_graphs"] == graphs
        losses.append(read(project.entry("train") / "history.json")["regions"]["losses"][0]["loss/regions"])
    assert losses[1:] == pytest.approx(losses[:1] * 2, rel=0.02)


def test_the_fused_lstm_equals_the_written_one():
    torch.manual_seed(0)
    given, results = (torch.randn(5, 32), torch.randn(5, 8)), []
    for device in ("cpu", "cuda"):
        gates, cell = (tensor.to(device, copy=True).requires_grad_() for tensor in given)
        hidden, new_cell = lstm_update(gates, cell)
        (hidden + new_cell.square()).sum().backward()
        results.append([tensor.cpu() for tensor in (hidden, new_cell, gates.grad, cell.grad)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("waits", [False, True])
def test_a_plugin_is_replayed_unless_it_waits_for_the_gpu(learnt, tmp_path, capsys, waits):
    (file := tmp_path / "cross.py").write_text(
        CROSS.replace("tokens.shape[1]", "tokens.shape[1] + 0 * int(tokens.max())") if waits else CROSS
    )
    project = on_gpu(learnt, tmp_path, variant=f"{file}:Cross", steps=20)
    del project.flags["feature_dropout"]
    project.run()
    assert read(project.entry("train") / "manifest.json")["notes"]["cuda_graphs"] != waits
    assert ("trains without one" in capsys.readouterr().err) == waits
