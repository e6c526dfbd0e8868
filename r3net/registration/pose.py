"""Turns and shifts a part so that it lies as in one good image, the anchor. The networks then see one pose only."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

COARSE, CANVAS, FINE = 64, 96, 160  # longer sides: of the search, of its room to turn and shift, and of the refinement
ANGLES = 72
LEAST_FIT = 0.65  # below this correlation the two show no common thing, as two pieces of one cloth don't
LEAST_GAIN = 0.01  # of correlation, for which it is worth moving at all
CONTRAST = 24.0  # grey levels at which an edge counts in full, so that a bright defect does not steer


class Pose(NamedTuple):
    matrix: np.ndarray  # (3, 3): from the anchor's coordinates to the image's, both measured from the top left corner
    fit: float


def scaling(source: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    """Between two sizes of one picture, each (width, height)."""
    return np.diag([target[0] / source[0], target[1] / source[1], 1.0])


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def _turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1.0]])


def _by_centres(matrix: np.ndarray) -> np.ndarray:
    """OpenCV measures from the first pixel's centre."""
    return (_shift(-0.5, -0.5) @ matrix @ _shift(0.5, 0.5))[:2]


def warp_affine(
    values: np.ndarray, matrix: np.ndarray, size: tuple[int, ...], border: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """`matrix` takes the result's coordinates to those of `values`."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, _by_centres(matrix), size, flags=flags, borderMode=border)


def size_of(values: np.ndarray) -> tuple[int, int]:
    return values.shape[1], values.shape[0]


def edges(pixels: np.ndarray, valid: np.ndarray | None, scale: float) -> np.ndarray:
    """A small copy without its slow changes of light, and zero where it is not valid."""
    size = [max(4, round(length * scale)) for length in size_of(pixels)]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    weights = np.ones((*small.shape[:2], 1), np.float32)
    if valid is not None:
        weights[..., 0] = cv2.resize(valid * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    near, far = (
        cv2.GaussianBlur(small * weights, (0, 0), sigma) / (cv2.GaussianBlur(weights, (0, 0), sigma)[..., None] + 1e-6)
        for sigma in (0.8, 3.0)
    )
    return np.tanh((near - far) / CONTRAST) * weights


def _spectrum(values: np.ndarray, angle: float = 0.0) -> np.ndarray:
    """Gives the spectrum of the picture, turned about its middle, in the middle of the canvas."""
    matrix = _shift(*np.divide(size_of(values), 2)) @ _turn(-angle) @ _shift(-CANVAS / 2, -CANVAS / 2)
    placed = warp_affine(values, matrix, (CANVAS, CANVAS)).transpose(2, 0, 1)
    return fft.rfft2(placed / (np.linalg.norm(placed) + np.float32(1e-3)))


class Aligner:
    def __init__(self, anchor: np.ndarray, valid: np.ndarray | None = None) -> None:
        self.size = size_of(anchor)
        coarse, self.fine = (edges(anchor, valid, side / max(self.size)) for side in (COARSE, FINE))
        self.angles = np.arange(ANGLES) * 2 * np.pi / ANGLES
        self.turned = np.stack([_spectrum(coarse, angle) for angle in self.angles]).conj()

    def search(self, pixels: np.ndarray, valid: np.ndarray | None, zoom: float, turns: bool = True) -> Pose:
        """Tries every shift, and with `turns` every angle. `zoom` is the image's pixels for one of the anchor's."""
        scale = COARSE / max(self.size) / zoom
        products = np.einsum(
            "acyx,cyx->ayx", self.turned if turns else self.turned[:1], _spectrum(edges(pixels, valid, scale))
        )
        fits = fft.irfft2(products, (CANVAS, CANVAS))
        angle, *place = np.unravel_index(fits.argmax(), fits.shape)
        y, x = ((np.array(place) + CANVAS // 2) % CANVAS - CANVAS // 2) / scale
        moved = _shift(x + pixels.shape[1] / 2, y + pixels.shape[0] / 2) @ _turn(float(self.angles[angle]))
        return Pose(moved @ np.diag([zoom, zoom, 1]) @ _shift(*np.divide(self.size, -2)), float(fits.max()))

    def _fit(self, fine: np.ndarray, matrix: np.ndarray) -> float:
        placed = warp_affine(fine, matrix, size_of(self.fine))
        return float(np.vdot(placed, self.fine) / (np.linalg.norm(placed) * np.linalg.norm(self.fine) + 1e-3))

    def unseen(self, seen: np.ndarray) -> float:
        """The share of the anchor's edges that lies where `seen`, over the anchor, is 0."""
        energy = np.square(self.fine).sum(2)
        return float(energy[cv2.resize(seen, size_of(energy)) == 0].sum() / (energy.sum() + 1e-3))

    def _refined(self, fine: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        with suppress(cv2.error):  # it did not converge, and the search's pose stands
            # It starts from the image as the search laid it, since OpenCV can't refine an angle beyond 90 degrees.
            greys = self.fine.mean(2), warp_affine(fine.mean(2), matrix, size_of(self.fine))
            stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4)
            _, found = cv2.findTransformECC(*greys, np.eye(2, 3, dtype=np.float32), cv2.MOTION_EUCLIDEAN, stop)
            refined = matrix @ _shift(0.5, 0.5) @ np.vstack([found, [0, 0, 1]]) @ _shift(-0.5, -0.5)
            return max(matrix, refined, key=lambda one: self._fit(fine, one))
        return matrix

    def __call__(self, pixels: np.ndarray, valid: np.ndarray | None, zooms: list[float]) -> np.ndarray:
        """Gives the matrix of the simplest pose that fits: as the image lies, shifted, or also turned.

        A round part fits at any angle, and turning it would turn its light too.
        """
        unmoved = scaling(self.size, size_of(pixels))
        pose, zoom = max(((self.search(pixels, valid, zoom), zoom) for zoom in zooms), key=lambda one: one[0].fit)
        shown = 1.0  # a zone hides some of the anchor's edges, and the rest can fit only so well
        if valid is not None:
            shown -= self.unseen(warp_affine(valid * np.uint8(255), pose.matrix, self.size, cv2.BORDER_REPLICATE))
        if pose.fit <= LEAST_FIT * shown**0.5:
            return unmoved
        fine = edges(pixels, valid, FINE / max(self.size) / zoom)
        inward, outward = scaling(size_of(self.fine), self.size), scaling(size_of(pixels), size_of(fine))
        best = outward @ unmoved @ inward
        for one in (self.search(pixels, valid, zoom, turns=False), pose):
            matrix = self._refined(fine, outward @ one.matrix @ inward)
            best = matrix if self._fit(fine, matrix) >= self._fit(fine, best) + LEAST_GAIN else best
        return np.linalg.inv(outward) @ best @ np.linalg.inv(inward)
