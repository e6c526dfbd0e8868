"""A fault of the machine is never a result, and a result is never stale."""

import errno
import os
import shutil

import pytest
from PIL import Image

from pipeline.planning.inputs import digest_model
from r3net import Captioner, R3NetError
from r3net.artifacts.digests import digest_file
from r3net.controls import Controls
from r3net.io.files import formats as raster_files
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.normal.references import References
from tests.maps import survey  # noqa: F401
from tests.support import ROOT, assert_short_failure, command, copy_sources, paint
from tests.test_code_keys import edit_definition, use_sources
from tests.test_users_files import MODEL, visible

# ruff: noqa: F811


@pytest.fixture
def pictures(tmp_path):
    for name in "xy":
        for seed, side in enumerate(("before", "after")):
            paint(tmp_path / side / f"{name}.png", seed, "red" if seed and name == "x" else None)
    return {side: tmp_path / side for side in ("before", "after")}


def test_weights_that_cannot_be_had_stop_every_command_and_leave_no_result(pictures, tmp_path, r3net):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub"), "R3NET_CACHE": str(tmp_path / "cache")}
    timeline = ("timeline", "after", "--out", tmp_path / "out")
    r3net("timeline", pictures["after"], *timeline[2:], "--model", MODEL)
    earlier = visible(tmp_path / "out")
    for line in (
        ("luigi", "--module", "pipeline", "Predict", "--before", "before", "--after", "after"),
        ("r3net", *timeline),
        ("r3net", "caption", "before", "after"),
    ):
        assert_short_failure(done := command(*line, cwd=tmp_path, env=offline), "could not be downloaded")
        assert not done.stdout
    assert visible(tmp_path / "out") == earlier
    assert not list(tmp_path.glob("runs/cache/predict/*/manifest.json"))


@pytest.mark.parametrize("number", [errno.EIO, errno.EMFILE, errno.ESTALE])
def test_a_disk_that_fails_is_not_a_bad_picture(survey, pictures, monkeypatch, number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", fail)
        assert os.strerror(number) in survey.error(**pictures, shard_size=None)
        with pytest.raises(R3NetError):
            list(Captioner.load().attempt_pairs([(pictures["before"] / "x.png", pictures["after"] / "x.png")]))
    assert not survey.out.exists()
    survey.run(**pictures, shard_size=None)
    assert (survey.summary["failed"], survey.summary["changed_pairs"]) == (0, 1)


def test_images_with_no_partner_are_in_the_summary(survey, pictures):
    survey.run(**pictures, shard_size=None)
    paint(lone := pictures["after"] / "z.png", 3)
    assert survey.run(**pictures, shard_size=None) == 0
    assert survey.summary["unpaired"] == [str(lone)]
    assert "no partner" in survey.summary["warnings"][0]


def test_a_folder_that_is_being_written_to_is_listed_once_and_its_new_sidecars_are_seen(tmp_path, monkeypatch):
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or listdir(folder))
    (tmp_path / "MAP.Tfw").touch()
    for number in range(50):
        (tmp_path / f"{number}.PGW").touch()
        assert raster_files.sidecars_of(tmp_path / f"{number}.png") == [tmp_path / f"{number}.PGW"]
    assert raster_files.sidecars_of(tmp_path / "map.tif") == [tmp_path / "MAP.Tfw"]
    (tmp_path / "MAP.Tfw").unlink()
    assert (raster_files.sidecars_of(tmp_path / "map.tif"), len(listings)) == ([], 1)


@pytest.mark.parametrize(
    ("file", "function", "counts"),
    [
        ("r3net/predictors/general/encoders.py", "patches", True),
        ("r3net/predictors/general/networks.py", "see", True),
        ("r3net/io/pictures/images.py", "load_as", True),
        ("r3net/text/compose.py", None, False),
    ],
)
def test_the_key_of_normal_images_has_the_encoder_and_the_loader(
    pictures, tmp_path, monkeypatch, file, function, counts
):
    code = use_sources(copy_sources(tmp_path / "code"), monkeypatch)
    monkeypatch.setenv("R3NET_CACHE", str(tmp_path / "cache"))
    before = References(Encoders("cpu"), controls := Controls(normal=pictures["before"]), ()).key
    edit_definition(code / file, function)
    assert (References(Encoders("cpu"), controls, ()).key != before) == counts


def test_an_exports_key_has_the_packages_data_files(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "r3net/predictors", tmp_path / "predictors")
    monkeypatch.setattr("pipeline.planning.inputs.package_folders", lambda: {"r3net": tmp_path})
    before = digest_model(export := ROOT / "tests/fixtures/export2/general", digest_file)
    with (tmp_path / "predictors/general/names.txt").open("a") as file:
        print("gasket", file=file)
    assert digest_model(export, digest_file) != before
