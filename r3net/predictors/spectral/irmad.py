"""Iteratively reweighted multivariate alteration detection (IR-MAD; Nielsen, 2007), with a threshold for scenes in
which nothing changed.

Canonical correlation finds the mixtures of each date's bands that agree best on unchanged ground, so gain, offset and
haze cancel. Their differences, the MAD variates, have unit variance there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, ndimage, special

from r3net.registration.translation import blurred, detail

ROUNDS, SETTLED = 20, 1e-3  # of reweighting; the change in the correlations at which it stops
FITTED_PIXELS, LEAST_ODDS = 40_000, 0.002
NOISE = 0.14  # of a band's spread: no pair is taken to agree better, or rounding would count as change
SLIP = 1.0  # pixels by which the two images may be out of register
GAIN_ERROR = 0.4  # of how far an unusual pixel, such as a bright roof, lies from the scene's mean
SMOOTHING = 0.9  # pixels
LIFT = 1.2  # the most that its neighbours raise a pixel, or a strong change would get a halo
LEAST_TYPICAL = 0.85  # of the median distance that noise alone gives
LOW, HIGH, REACH = 1.75, 2.75, 11  # times the typical distance: a pixel above LOW counts near one above HIGH


def _steepness(variates: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The squared gradient (height, width)."""
    smooth = blurred(variates, valid, 0.7)
    return sum((ndimage.correlate1d(smooth, [-0.5, 0, 0.5], axis) ** 2).sum(0) for axis in (1, 2))  # type: ignore[return-value]


def _agreement(spectra: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gives each valid pixel's correlation of the two dates' fine detail around it, from 0 to 1."""
    old, new = detail(spectra, valid)
    both, first, second = ndimage.gaussian_filter(np.stack([old * new, old**2, new**2]), 3, axes=(-2, -1))
    rounding = (1e-5 * np.abs(spectra[..., valid]).max(initial=0).item()) ** 2 + 1e-30
    return (both / (np.sqrt(first * second) + rounding)).mean(0)[valid].clip(0, 1)


@dataclass(frozen=True)
class Irmad:
    means: np.ndarray  # (2, bands)
    weights: np.ndarray  # (2, variates, bands)
    agreement: float  # of the two dates' texture, in the tenth of the scene where it is best
    typical: float = 1.0  # the median distance

    @classmethod
    def fit(cls, patches: Sequence[np.ndarray]) -> "Irmad":
        """Each patch is (2, bands, height, width), and NaN where it has no data."""
        valid = [np.isfinite(patch).all((0, 1)) for patch in patches]
        pixels = np.concatenate([patch[..., inside] for patch, inside in zip(patches, valid, strict=True)], -1)
        # Pixels are drawn by how well their texture agrees, so that a flood, clouds or the sea don't set the norm.
        agreement = np.concatenate([_agreement(*pair) for pair in zip(patches, valid, strict=True)])
        odds = agreement**2 + LEAST_ODDS
        drawn = np.random.default_rng(0).choice(len(odds), min(FITTED_PIXELS, len(odds)), p=odds / odds.sum())
        pixels = pixels[..., drawn].astype(float)
        bands, centres = pixels.shape[1], np.median(pixels, -1, keepdims=True)
        spreads = _spreads(pixels)
        values = ((pixels - centres) / spreads[..., None]).reshape(2 * bands, -1)
        # The part that the dates share pairs each band with itself where the data can't, as on plain ground.
        floor = NOISE**2 * np.kron([[1.1, 0.1], [0.1, 1.1]], np.eye(bands))
        unchanged, correlations = np.ones(values.shape[1]), np.zeros(bands)
        for _ in range(ROUNDS):
            mean = values @ unchanged / unchanged.sum()
            centred = values - mean[:, None]
            covariance = (centred * unchanged) @ centred.T / unchanged.sum() + floor
            old, new = (linalg.inv(linalg.cholesky(covariance[own, own], lower=True)) for own in np.s_[:bands, bands:])
            earlier, (left, correlations, right) = correlations, linalg.svd(old @ covariance[:bands, bands:] @ new.T)
            weights = np.stack([left.T @ old, right @ new]) / np.sqrt(2 * (1 - correlations))[:, None]
            chi_squared = ((weights[0] @ centred[:bands] - weights[1] @ centred[bands:]) ** 2).sum(0)
            # Held to its median, or each round would trust fewer pixels than the last.
            chi_squared /= max(1, np.median(chi_squared) / special.chdtri(bands, 0.5))
            unchanged = special.chdtrc(bands, chi_squared)
            if np.abs(correlations - earlier).max() < SETTLED:
                break
        means = centres[..., 0] + mean.reshape(2, bands) * spreads
        fitted = cls(
            means.astype(np.float32), (weights / spreads[:, None]).astype(np.float32), np.quantile(agreement, 0.9)
        )
        distances = np.concatenate(
            [fitted.distance(patch)[inside] for patch, inside in zip(patches, valid, strict=True)]
        )[drawn]
        return replace(fitted, typical=max(np.median(distances), LEAST_TYPICAL * special.chdtri(bands, 0.5) ** 0.5))

    def distance(self, spectra: np.ndarray) -> np.ndarray:
        """(height, width): the length of the MAD variates, less what a slip or an error of gain would explain."""
        valid = np.isfinite(spectra).all((0, 1))
        old, new = (
            np.tensordot(weights, np.where(valid, values - mean[:, None, None], 0), 1)
            for values, mean, weights in zip(spectra, self.means, self.weights, strict=True)
        )
        # Only what both dates show excuses a difference: a new edge, or a new roof, is in one of them.
        edges, unusual = np.minimum(_steepness(old, valid), _steepness(new, valid)), (old * new).sum(0).clip(0)
        variance = 1 + (SLIP**2 * edges + GAIN_ERROR**2 * unusual) / len(old)
        own = np.sqrt(((old - new) ** 2).sum(0) / variance)
        return np.minimum(blurred(own, valid, SMOOTHING), LIFT * own)


def _spreads(pixels: np.ndarray) -> np.ndarray:
    """(2, bands). Clouds and glints hardly move it. Plain ground has none, so its level stands in."""
    low, high = np.percentile(pixels, (2, 98), axis=-1, keepdims=True)
    spreads = pixels.clip(low, high).std(-1)
    plain = np.maximum(np.abs(pixels).mean((1, 2)) / 4, np.ptp(pixels, axis=(1, 2)) / 8).max() or 1
    return np.where((high > low)[..., 0], spreads, plain)


def with_hysteresis(ratios: np.ndarray) -> np.ndarray:
    """Above 1 where it changed, given distances as multiples of the typical one."""
    return np.minimum(ratios / LOW, ndimage.maximum_filter(ratios, REACH) / HIGH)
