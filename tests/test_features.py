import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
import torchvision
import zarr
from PIL import Image
from safetensors.torch import load_file

from r3net import R3NetError
from r3net.artifacts.digests import digest_file, digest_value
from r3net.artifacts.feature_index import split_into_shards
from r3net.artifacts.features import FeatureStore
from r3net.backbones.extractor import Extractor
from r3net.backbones.hub import fetch_weights
from r3net.backbones.settings import FeatureSettings
from r3net.io.pictures.images import load_pixels
from r3net.model.backbones.catalogue import NAMED
from r3net.tasks.features import loading
from tests.support import Project, assert_short_failure, read, squares


def test_stock_zarr_reads_what_plain_torchvision_computes(finished):
    [shard] = finished.shards()
    array = zarr.open_array(shard / "features.zarr", mode="r")
    assert (array.shape, array.chunks, array.dtype) == ((32, 256, 2, 2), (1, 256, 2, 2), np.float16)
    assert [type(codec).__name__ for codec in array.compressors] == ["ZstdCodec", "Crc32cCodec"]

    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_file(fetch_weights("resnet18")))
    path = finished.data / "test1_b.png"
    pixels = torchvision.transforms.functional.to_tensor(Image.open(path).resize((32, 32), Image.BICUBIC))
    pixels = torchvision.transforms.functional.normalize(pixels, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = torch.nn.Sequential(*list(resnet.children())[:7])(pixels[None])[0].detach()
    np.testing.assert_allclose(array[array.attrs["images"].index(digest_file(path))], expected, atol=2e-3, rtol=2e-3)


def test_an_images_features_do_not_depend_on_its_batch(finished):
    extract = Extractor(
        FeatureSettings("fp32", "resnet18"), NAMED["resnet18"].blueprint, fetch_weights("resnet18"), torch.device("cpu")
    )
    images = [load_pixels(finished.data / f"train{number}_b.png", 224) for number in range(4)]
    assert all(torch.equal(row, extract([image])[0]) for row, image in zip(extract(images), images, strict=True))


def test_overlapped_shards_hold_what_the_backbone_gives_and_the_notes_give_the_rate(sharded):
    settings, paths = FeatureSettings(backbone="resnet18", image_size=32), sorted(sharded.data.glob("*.png"))[::9]
    settings = replace(settings, precision=read(min(sharded.shards()) / "manifest.json")["notes"]["precision"])
    extract = Extractor(settings, NAMED["resnet18"].blueprint, fetch_weights("resnet18"), torch.device("cpu"))
    stored = FeatureStore(sharded.entry("features")).read(list(map(digest_file, paths)))
    assert all(np.array_equal(row, extract([extract.pixels(path)])[0]) for row, path in zip(stored, paths, strict=True))
    notes = read(sharded.entry("features") / "manifest.json")["notes"]
    assert (notes["rate"] > 0, notes["rate_unit"], 0 <= notes["waiting"] <= 1) == (True, "images", True)


def test_processes_decode_as_threads_do_and_name_a_changed_file(finished, monkeypatch):
    monkeypatch.setattr(loading, "MOST_DECODERS", 1)
    path = finished.data / "test1_b.png"
    with loading.decoders(16, 10**4, feeds_gpu=True) as pool:
        assert isinstance(pool, ProcessPoolExecutor)
        [(pixels, _)] = pool.submit(loading.load, [(path, digest_file(path))], 32, "bicubic").result()
        assert np.array_equal(pixels, load_pixels(path, 32))
        with pytest.raises(R3NetError, match="changed during this run"):
            pool.submit(loading.load, [(path, "another")], 32, "bicubic").result()


def test_a_failure_keeps_the_finished_shards_and_frees_the_others(sharded, tmp_path, monkeypatch):
    project, calls, start = Project(tmp_path, **sharded.flags, data_dir=sharded.data), count(), Extractor.start

    def overflow_late(self, pixels):
        features, extremes = start(self, pixels)
        return features, extremes / (next(calls) != 70)

    monkeypatch.setattr(Extractor, "start", overflow_late)
    assert "overflow float16" in project.error()
    assert 0 < len(project.shards()) < len(sharded.shards())
    monkeypatch.undo()
    project.run()
    assert {shard.name for shard in project.shards()} == {shard.name for shard in sharded.shards()}


def test_equal_images_are_stored_once(project):
    (project.data / "train1_a.png").write_bytes((project.data / "train0_a.png").read_bytes())
    project.run()
    assert len(FeatureStore(project.entry("features")).places) == 31


def test_one_edit_never_touches_more_than_512_images():
    rng = random.Random(0)
    for size in (255, 256, 257, 500, 511, 1020, 4000):
        images = [digest_value(rng.random()) for _ in range(size)]
        old = set(map(tuple, split_into_shards(images)))
        for _ in range(20):
            edited = rng.sample(images, size - rng.randint(0, 1)) + [digest_value(rng.random())][: rng.randint(0, 1)]
            shards = split_into_shards(edited)
            assert sorted(edited) == [image for shard in shards for image in shard]
            assert sum(len(shard) for shard in shards if tuple(shard) not in old) <= 512


def test_the_paper_preset_runs_resnet101_from_a_weights_file(tmp_path, random_weights):
    project = Project(tmp_path, preset="paper", steps=1, metrics="cider", weights=random_weights("resnet101", ".pth"))
    squares(project.data, 2, 1, 1)
    project.run()
    config = read(project.out() / "model/config.json")
    assert (config["backbone"]["backbone"], config["model"]["channels"], config["model"]["options"]["width"]) == (
        "resnet101",
        1024,
        256,
    )


def test_weights_of_another_network_are_refused(project):
    assert "does not hold resnet18 weights" in project.error(weights=fetch_weights("resnet50"))


def test_a_weights_file_cannot_run_code(project, tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"conv1.weight": Toucher()}, tmp_path / "weights.pth")
    assert "neither safetensors nor a plain torch state dict" in project.error(weights=tmp_path / "weights.pth")
    assert not (tmp_path / "touched").exists()


def test_a_run_without_weights_stops_and_names_the_flags(project, tmp_path):
    done = project.shell(options={"env": {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}})
    assert_short_failure(done, "--weights", "--backbone")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_an_absent_gpu_is_an_error(project):
    assert "torch sees 0 GPUs" in project.error(device="cuda", seed=1)
