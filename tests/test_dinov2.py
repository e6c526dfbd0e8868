import sys

import pytest
import torch
from PIL import Image

from artifacts.digests import digest_file
from artifacts.features import FeatureStore
from tasks.features.weights import fetch_weights
from tests.support import read


def test_without_the_extra_the_cure_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "r3net[dinov2]" in project.error(backbone="dinov2_small", weights=fetch_weights("resnet18"))


@pytest.mark.slow
def test_features_are_the_published_models_and_serve_training_and_captioning(project, r3net):
    transformers = pytest.importorskip("transformers")
    project.run(backbone="dinov2_small", image_size=48, weights=fetch_weights("dinov2_small"))
    before, after = project.data / "test0_a.png", project.data / "test0_b.png"
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    inputs = processor(Image.open(after).resize((42, 42)), do_resize=False, do_center_crop=False, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained("facebook/dinov2-small")(**inputs).last_hidden_state
    [stored] = FeatureStore(project.entry("features")).read([digest_file(after)])
    torch.testing.assert_close(torch.tensor(stored).float(), states[0, 1:].T.view(384, 3, 3), atol=0.01, rtol=0.002)

    said = r3net("caption", before, after, "--model", project.out() / "model")
    assert said.strip() == read(project.out() / "captions.json")[0]["caption"]
    error = project.error(backbone="dinov2_small", weights=fetch_weights("resnet18"))
    assert "does not hold dinov2_small weights" in error
