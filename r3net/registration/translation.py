"""Finds a plain shift: a fixed camera's shake, or the whole pixels by which two maps are out of register."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft, ndimage

FARTHEST = 16  # pixels
LEAST_CORRELATION, LEAST_GAIN = 0.15, 1.2  # at the best shift, and against none

Shift = tuple[int, int]  # rows and columns, by which the before image must move


def blurred(values: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs over the last two axes, from valid pixels alone."""
    weight = ndimage.gaussian_filter(valid.astype(np.float32), sigma)
    return ndimage.gaussian_filter(np.where(valid, values, 0), sigma, axes=(-2, -1)) / weight.clip(1e-6)


def detail(spectra: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """What is left when all that is broader than a few pixels is taken away."""
    values = np.where(valid, spectra, 0).astype(float)
    return (values - blurred(values, valid, 2)) * valid


def subpixel_shift(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """Gives how far a grey picture has moved across and down, by phase correlation."""
    across, down = cv2.phaseCorrelate(before, after)[0]
    return across, down


def _overlap(shift: Shift) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Gives the shared part of the before image, and of the after image."""
    old, new = (tuple(slice(max(0, sign * step), min(0, sign * step) or None) for step in shift) for sign in (-1, 1))
    return old, new


def find_shift(patches: Sequence[np.ndarray]) -> Shift:
    steps = np.arange(-FARTHEST, FARTHEST + 1)
    sums, energy = np.zeros((len(steps),) * 2), 1e-9
    for patch in patches:
        fine = detail(patch, np.isfinite(patch).all((0, 1)))
        old, new = (fine / (fine.std((2, 3), keepdims=True) + 1e-30)).mean(1)
        shape = [length + FARTHEST for length in old.shape]  # so that nothing wraps round
        products = fft.irfft2(fft.rfft2(new, shape) * fft.rfft2(old, shape).conj(), shape)[np.ix_(steps, steps)]
        # A far shift leaves less of a patch to compare. Making up for only half of that favours the nearer of equals.
        sums += products / np.sqrt(np.outer(*((1 - np.abs(steps) / length).clip(0.25) for length in old.shape)))
        energy += np.linalg.norm(old) * np.linalg.norm(new)
    rows, columns = steps[list(np.unravel_index(sums.argmax(), sums.shape))].tolist()
    is_clear = sums.max() > max(LEAST_CORRELATION * energy, LEAST_GAIN * sums[FARTHEST, FARTHEST])
    return (rows, columns) if is_clear else (0, 0)


def registered(spectra: np.ndarray, shift: Shift) -> np.ndarray:
    """With the before image moved, and NaN where it no longer reaches."""
    if not any(shift):
        return spectra
    moved, (old, new) = spectra.copy(), _overlap(shift)
    moved[0] = np.nan
    moved[0, :, new[0], new[1]] = spectra[0, :, old[0], old[1]]
    return moved
