"""Satellite products as their makers deliver them."""

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine

from r3net import Captioner, R3NetError
from r3net.io.opening import is_product, open_image
from r3net.io.rasters.bands import colour_bands, shared_bands
from r3net.io.scene import Scene
from r3net.outputs.overview import COLOURS
from tests.maps import Survey
from tests.support import shared, write_raster

TM = ["SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B7"]
OLI = ["SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B6", "SR_B7"]
MSI = ["B02", "B03", "B04", "B08", "B11", "B12"]


def grid(metres, left=0):
    return Affine(metres, 0, 500_000 + left, 0, -metres, 5_000_000)


def band(path, value, metres=10, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.broadcast_to(np.uint16(value), (1, 240 // metres, 240 // metres))
    write_raster(path, values, **{"transform": grid(metres)} | options)


def safe(folder, offset):
    """A level 2A product, in which the ground reflects 0.1 in B02, 0.2 in B03 and so on."""
    images, lossless = (
        folder / "GRANULE/L2A_T33UUP/IMG_DATA",
        {"driver": "JP2OpenJPEG", "quality": 100, "reversible": "yes"},
    )
    for number, name in enumerate(MSI, 1):
        for metres in (20,) if name > "B08" else (10, 20):
            band(
                images / f"R{metres}m/T33UUP_20240512T023549_{name}_{metres}m.jp2",
                1000 * number + offset,
                metres,
                **lossless,
            )
    band(images / "R60m/T33UUP_20240512T023549_B01_60m.jp2", 7, 60, **lossless)
    band(images / "R10m/T33UUP_20240512T023549_AOT_10m.jp2", 7, **lossless)
    band(images / "R20m/T33UUP_20240512T023549_SCL_20m.jp2", np.repeat([4, 9, 3, 6], 3)[:, None], 20, **lossless)
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{place}">{-offset}</BOA_ADD_OFFSET>' for place in range(13)) * bool(
        offset
    )
    unit = "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
    unit += "<AOT_QUANTIFICATION_VALUE>1000.0</AOT_QUANTIFICATION_VALUE>"
    (folder / "MTD_MSIL2A.xml").write_text(f'<n1:Product xmlns:n1="urn:psd">{unit}{offsets}</n1:Product>')
    return folder


def test_sentinel_2_has_its_own_offset_and_clouds_at_any_resolution(tmp_path):
    with Scene(safe(tmp_path / "2021.SAFE", 0), safe(tmp_path / "2024.SAFE", 1000)) as scene:
        spectra, view = scene.spectra((0, 0, 24, 24)), scene.whole()
        assert (scene.size, scene.pixel_area, scene.images[1].bands) == ((24, 24), pytest.approx(100, 0.01), [3, 2, 1])
    assert view.valid[:, 5].tolist() == [True] * 6 + [False] * 12 + [True] * 6
    assert spectra[:, :, 0, 0] == pytest.approx(np.tile(np.arange(1, 7) / 10, (2, 1)))
    assert view.before == view.after


def test_landsat_5_meets_landsat_8_by_what_each_band_measures(tmp_path):
    for scene, names, first in (("LT05_L2SP_119038_20000317", TM, 1), ("LC08_L2SP_119038_20200317", OLI, 0)):
        for number, name in enumerate(names, first):
            band(tmp_path / scene / f"{scene}_{name}.TIF", 10_000 + 1000 * number, 30)
        band(tmp_path / scene / f"{scene}_QA_PIXEL.TIF", np.repeat([21824, 22280 if first else 23888], [6, 2]), 30)
        factors = "REFLECTANCE_MULT_BAND_{0} = {1}\nREFLECTANCE_ADD_BAND_{0} = {2}\n"
        groups = ["".join(factors.format(n, *own) for n in range(1, 8)) for own in ((2.75e-5, -0.2), (2e-5, -0.1))]
        (tmp_path / scene / f"{scene}_MTL.txt").write_text(
            "GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS\n" + "".join(groups)
        )
    with Scene(*sorted(tmp_path.iterdir(), reverse=True)) as scene:
        spectra = scene.spectra((0, 0, 8, 8))
    assert spectra[:, :, 0, 0] == pytest.approx(np.tile(np.arange(11_000, 17_000, 1000) * 2.75e-5 - 0.2, (2, 1)))
    assert np.isnan(spectra[0, 0, 0]).tolist() == [False] * 6 + [True] * 2


def test_described_bands_are_paired_and_shown_by_what_they_measure():
    tm, oli, msi = (dict(enumerate(names, 1)) for names in (TM, OLI, MSI))
    assert shared_bands(tm, oli) == ([1, 2, 3, 4, 5, 6], [2, 3, 4, 5, 6, 7])
    assert shared_bands(oli, msi) == ([2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 5, 6])
    assert colour_bands([*TM, "QA_PIXEL"]) == colour_bands([*TM, "ST_B6"]) == colour_bands(MSI) == [3, 2, 1]
    assert colour_bands([*OLI, "QA_PIXEL"]) == [4, 3, 2]


def test_sheets_that_are_named_like_bands_stay_sheets(tmp_path):
    for number in range(1, 4):
        band(tmp_path / f"B{number}.tif", 5, transform=grid(10, 240 * number))
    assert not is_product(tmp_path)


def test_two_products_in_one_folder_and_damaged_metadata_are_refused(tmp_path):
    (safe(tmp_path / "one.SAFE", 0) / "MTD_MSIL2A.xml").write_text("<html>")
    with pytest.raises(R3NetError, match=r"MTD_MSIL2A\.xml"):
        open_image(tmp_path / "one.SAFE")
    survey = Survey(tmp_path)
    for date, name in np.ndindex(2, 3):
        band(tmp_path / f"both/T33UUP_202{date}0512T023549_{MSI[name]}.tif", 5)
    assert "Give each a folder" in survey.error(after=tmp_path / "both")


def f1(mask, folder):
    with rasterio.open(folder / "truth.tif") as file:
        truth = file.read(1)
    return 200 * (mask & (truth == 1)).sum() / ((mask & (truth != 255)).sum() + (truth == 1).sum())


def test_a_file_for_each_band_is_one_image_to_caption_and_to_predict(tmp_path, r3net):
    folder, survey = shared("odd_reports") / "band_files", Survey(tmp_path)
    r3net("caption", folder / "before", folder / "after", "--mask", tmp_path / "mask.png")
    survey.run(before=folder / "before", after=folder / "after", shard_size=None)
    assert np.array_equal(survey.mask, Image.open(tmp_path / "mask.png"))
    assert f1(survey.mask.data > 0, folder) > 97
    overview = np.asarray(Image.open(survey.out / "overview.png"))[:, :1200].astype(int)
    is_filled = np.any([np.abs(overview - 0.75 * np.array(colour) - 32).max(2) <= 33 for colour in COLOURS[:2]], 0)
    assert is_filled[3::6, 3::6][survey.mask.data > 0].all()


def test_real_maps_with_a_shift_an_offset_clouds_or_in_jpeg_2000():
    def pair(name, ending="tif"):
        return [shared("odd_reports") / name / f"{side}.{ending}" for side in ("before", "after")]

    captioner = Captioner.load()
    assert f1(captioner.caption(*pair("s2_shift")).mask, pair("s2_shift")[0].parent) > 96
    with pytest.raises(R3NetError, match="1,000 brighter in every band"):
        captioner.caption(*pair("s2_mosaic"))
    with rasterio.open(pair("clouds_scl")[1]) as file:
        assert np.array_equal(captioner.caption(*pair("clouds_scl")).skipped, np.isin(file.read(7), (3, 9)))
    with Scene(*pair("jp2", "jp2")) as scene:
        assert (scene.place.crs.to_epsg(), scene.place.transform.a, scene.whole().after.size) == (
            32651,
            0.5,
            (256, 256),
        )
