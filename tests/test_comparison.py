"""What r3net_plus adds in front of R3Net."""

import pytest
import torch

from r3net.model.additions.alignment import Alignment
from r3net.model.additions.comparison import Comparison
from r3net.model.additions.novelty import NoveltyPrior
from r3net.model.additions.plus import R3NetPlus
from r3net.model.additions.steady import SteadyFeatures
from r3net.model.interface import ImagePairs
from r3net.model.settings import DataShape, ModelSettings

SHAPE = DataShape(16, 12, 14, 5, 1)
PLACES = torch.cartesian_prod(torch.arange(12), torch.arange(14)).float()
CAMERAS = {
    "still": (1.0, 0.0, 0.0),
    "shift": (1.0, 0.0, 1.3),
    "zoom": (1.15, 0.0, 0.0),
    "all": (0.9, 0.1, -0.6),
}


def blobs(centres, looks):
    return torch.exp(-torch.cdist(PLACES, centres).square() / 3) @ looks


def scene(seed, zoom, turn, shift):
    """Six blobs, where they lie after the camera has moved, and their features."""
    torch.manual_seed(seed)
    middle = PLACES.mean(0)
    centres = (torch.rand(6, 2) - 0.5) * 8
    moved = centres @ torch.tensor([[zoom, turn], [-turn, zoom]]).float() + shift
    return centres + middle, moved + middle, torch.randn(6, 16)


@pytest.mark.parametrize("camera", CAMERAS)
def test_alignment_finds_the_cameras_motion_though_an_object_changed(camera):
    for seed in range(5):
        old, new, looks = scene(seed, *CAMERAS[camera])
        changed = torch.cat([torch.randn(1, 16), looks[1:]])
        motion = Alignment(SHAPE).motion(blobs(old, looks)[None], blobs(new, changed)[None])[0]
        nearest = torch.cdist((old + new) / 2, PLACES).argmin(1)
        assert (motion[nearest] - (new - old)).norm(dim=1).median() < 0.25


def test_the_prior_marks_what_is_new_and_excuses_a_step_to_the_side():
    torch.manual_seed(0)
    before = torch.randn(12, 14, 16)
    after = before.roll(1, dims=1)
    after[3, 4] = torch.randn(16)
    distances = NoveltyPrior(SHAPE).distances(before.flatten(0, 1)[None], after.flatten(0, 1)[None])
    (old, new), same_cell = (distances.view(2, 12, 14, 2) > 0.1).unbind(-1)
    assert old[:, :-1].nonzero().tolist() == new[:, 1:].nonzero().tolist() == [[3, 3]]
    assert same_cell.all()


def test_steady_directions_leave_out_what_differs_in_every_pair():
    torch.manual_seed(0)
    cells = torch.randn(20, 168, 16).repeat(2, 1, 1)
    cells[20:, :, 4:] = 3 * torch.randn(20, 168, 12)
    steady = SteadyFeatures(SHAPE)
    steady.calibrate(cells, torch.arange(20), torch.arange(20, 40))
    assert steady.directions[4:, :4].norm() < 0.01 * steady.directions[:4, :4].norm()


def test_directions_from_few_pairs_are_about_as_steady_on_new_ones():
    torch.manual_seed(0)
    cells, steady = torch.randn(80, 16, 256), SteadyFeatures(DataShape(256, 4, 4, 5, 1))
    steady.calibrate(cells[:40], torch.arange(20), torch.arange(20, 40))
    known, new = ((before - after).norm(dim=-1).mean() for before, after in steady(cells).view(2, 2, 20, 16, -1))
    assert new < 2.5 * known


def test_each_attention_map_lies_over_its_own_image():
    images = [blobs(side, looks) for *sides, looks in (scene(seed, 1, 0, 0.3) for seed in range(30)) for side in sides]
    network = R3NetPlus(ModelSettings(width=16), SHAPE).eval()
    network.compare.calibrate(torch.stack(images), torch.arange(0, 60, 2), torch.arange(1, 60, 2))
    old, new, looks = scene(0, 1, 0, 2.0)
    old[0], new[0] = torch.tensor([3.0, 9.0]), torch.tensor([5.0, 11.0])
    cells = torch.stack([blobs(old, looks), blobs(new, torch.cat([-looks[:1], looks[1:]]))])
    with torch.no_grad():
        network.compare.novelty.gains.fill_(0.1)  # so that the peak does not saturate
        network.localize.out.weight.zero_()
        attention = network.encode_images(ImagePairs(cells, torch.tensor([0]), torch.tensor([1]))).attention[0]
    assert PLACES[attention.argmax(1)].tolist() == [[3, 9], [5, 11]]


def test_calibration_ignores_the_features_units_and_survives_blank_images():
    torch.manual_seed(0)
    cells, pairs = torch.randn(8, 168, 16), (torch.arange(4), torch.arange(4, 8))
    compare, results = Comparison(ModelSettings(), SHAPE), []
    for features in (cells, 4 * cells + 3, torch.ones_like(cells)):
        compare.calibrate(features, *pairs)
        results.append(compare(features, *pairs))
    torch.testing.assert_close(results[0], results[1], atol=0.01, rtol=0.01)
    assert results[2].prior.isfinite().all()
    assert results[2].contrast.isfinite().all()
