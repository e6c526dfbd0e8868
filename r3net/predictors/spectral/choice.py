"""Chooses between objects, spectra and both, by a scene's pixels and bands."""

from collections.abc import Sequence

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.bands import measures, sensor_of
from r3net.io.scene import Scene, Survey
from r3net.predictors.base import Predictor
from r3net.predictors.general.scale import COARSE, is_coarse
from r3net.predictors.spectral.indices import index_bands
from r3net.predictors.spectral.irmad import Irmad
from r3net.predictors.spectral.predictor import ObjectsAndSpectra, SpectralPredictor
from r3net.predictors.spectral.sample import sample_patches
from r3net.registration.translation import find_shift, registered

USUAL_STEP, LARGEST_STEP = 4, 8  # fine pixels are averaged over about COARSE
FEW_PIXELS, UNRELATED = 1000, 0.25  # the second is a correlation
OFFSET, LEAST_OFFSET_SHARE = 1000, 0.02

BandModel = tuple[Irmad, list[int]]  # with the bands that it compares


def _pixels(patches: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([patch[..., np.isfinite(patch).all((0, 1))] for patch in patches], -1)


def _live_bands(numbers: Sequence[int], pixels: np.ndarray, warnings: list[str]) -> list[int]:
    """A band that one image left empty would make all of the other's a change."""
    is_flat, varies = np.ptp(pixels, axis=-1) == 0, np.ptp(np.percentile(pixels, (25, 75), axis=-1), axis=0) > 0
    is_dead = (is_flat & varies[::-1]).any(0)
    if is_dead.all():
        return list(range(len(numbers)))
    if dead := [str(numbers[band]) for band in np.flatnonzero(is_dead).tolist()]:
        warnings.append(f"Band {', '.join(dead)} holds one value in one of the images, so it is not compared.")
    return np.flatnonzero(~is_dead).tolist()


def _check_one_offset(pixels: np.ndarray) -> None:
    """No ground changes by the same 1,000 in every band. A mosaic of products from before and after 2022 does."""
    rises = pixels[1] - pixels[0]
    means, bins = rises.mean(0), np.arange(-3 * OFFSET, 3 * OFFSET + 1, OFFSET // 4)
    counts = np.histogram(means, bins)[0]
    both = np.minimum(counts[:-4], counts[4:])
    if both.max() > LEAST_OFFSET_SHARE * len(means):
        starts = bins[both.argmax()] + np.array([0, OFFSET])
        low, high = (np.median(rises[:, (start <= means) & (means < start + OFFSET / 4)], 1) for start in starts)
        if np.abs(high - low - OFFSET).max() < OFFSET / 5:
            raise R3NetError(
                "A part of one image is 1,000 brighter in every band. Sentinel-2 products since January 2022 carry "
                "that offset, and this seems to be a mosaic of both kinds. Subtract it from the newer products "
                "before you join them, or give their own folders, with MTD_MSIL2A.xml."
            )


def _fit(patches: Sequence[np.ndarray], bands: Sequence[int]) -> BandModel:
    return Irmad.fit([patch[:, list(bands)] for patch in patches]), list(bands)


def _spectra_alone(
    survey: Survey, numbers: Sequence[int], aligns: bool, is_sentinel: bool, measured: Sequence[str | None]
) -> tuple[Predictor, list[str]]:
    """`numbers` are the bands' own. Also gives its warnings."""
    pixels, warnings = _pixels(patches := sample_patches(survey, 1)), []
    if any(shift := find_shift(patches) if aligns and pixels.shape[-1] >= FEW_PIXELS else (0, 0)):
        patches = [registered(patch, shift) for patch in patches]
        warnings.append(
            f"The images are out of register, so the before image is moved by ({shift[1]}, {shift[0]}) pixels. "
            "--align none leaves it in place."
        )
    if is_sentinel:
        _check_one_offset(_pixels(patches))
    irmad, bands = _fit(patches, _live_bands(numbers, pixels, warnings))
    is_few, is_plain_ground = pixels.shape[-1] < FEW_PIXELS, not np.ptp(np.percentile(pixels, (25, 75), -1), 0).any()
    if is_few or (irmad.agreement < UNRELATED and not is_plain_ground):
        cause = "Few pixels are compared" if is_few else "The two images' spectra have little in common"
        warnings.append(f"{cause}, so changes may be missed. Compare a larger area, most of it unchanged.")
    return SpectralPredictor(irmad, bands, shift, index_bands([measured[band] for band in bands])), warnings


def _beside_objects(
    survey: Survey, numbers: Sequence[int], shown: Sequence[int], step: int
) -> tuple[tuple[BandModel, BandModel] | None, list[str]]:
    """Fits all the bands, and those that are shown, if that is not the same. Also gives its warnings."""
    warnings: list[str] = []
    pixels = _pixels(patches := sample_patches(survey, step))
    bands = _live_bands(numbers, pixels, warnings) if pixels.size else []
    return (_fit(patches, bands), _fit(patches, shown)) if set(bands) - set(shown) else None, warnings


def with_spectra(predictor: Predictor, scene: Scene, aligns: bool = True) -> Predictor:
    """`predictor`, which sees a picture's three colours; or one that is fitted to all the bands of this scene."""
    if scene.is_plain:
        return predictor
    counts = [len(image.all_bands) for image in scene.images]
    if scene.band_count < max(counts) and max(counts) > 3:
        scene.warnings.append(
            f"The images have {counts[0]} and {counts[1]} bands, of which {scene.band_count or 'none'} can be paired. "
            "Give matching bands the same description, to compare more."
        )
    numbers, area = tuple(scene.shared_bands[1]), scene.pixel_area
    shown, warnings = tuple(place for place, band in enumerate(numbers) if band in scene.images[1].bands), list[str]()
    if numbers and is_coarse(area, len(numbers)):
        is_sentinel = any(sensor_of(list(image.all_bands.values())) == "MSI" for image in scene.images)
        described = scene.images[1].all_bands
        by_band = dict(zip(described, measures(list(described.values())), strict=True))
        measured = tuple(map(by_band.get, numbers))
        predictor, warnings = scene.survey.fit(_spectra_alone, numbers, aligns, is_sentinel, measured)
    elif 0 < len(shown) < len(numbers):
        step = int(np.clip(round(COARSE / area**0.5), 2, LARGEST_STEP)) if area else USUAL_STEP
        fits, warnings = scene.survey.fit(_beside_objects, numbers, shown, step)
        predictor = ObjectsAndSpectra(predictor, *fits, step) if fits else predictor
    scene.warnings += warnings
    return predictor
