"""Finds the camera's motion between two pictures, as a homography."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

SIDE, POINTS, LEAST_MATCHES = 640, 1000, 12
DISTINCT = 0.8  # a match counts if it is this much nearer than the next best (Lowe, 2004)
LEAST_OVERLAP, LEAST_SPREAD = 0.3, 0.15  # shares of the picture
AS_GOOD = 0.02  # in the features' cosine
MOST_CHANNELS = 128  # that OpenCV takes at once
GAIN = 0.95  # a motion is believed only if it cuts the pictures' mismatch to this share


class Keypoints(NamedTuple):
    grey: np.ndarray
    places: np.ndarray  # (points, 2), in pixels of `grey`
    descriptors: np.ndarray | None


def keypoints(pixels: np.ndarray) -> Keypoints:
    scale = min(1, SIDE / max(pixels.shape))
    size = [max(1, round(length * scale)) for length in pixels.shape[1::-1]]
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.SIFT.create(POINTS).detectAndCompute(grey, None)
    return Keypoints(grey, np.array([point.pt for point in points], np.float32).reshape(-1, 2), descriptors)


def _to_pixels(shape: tuple[int, ...]) -> np.ndarray:
    """Gives the matrix from shares of the width and height. A pixel's centre is at its index."""
    return np.array([[shape[1], 0, -0.5], [0, shape[0], -0.5], [0, 0, 1]])


def warp(values: np.ndarray, motion: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The before image's `values`, on a grid of this shape over the after image."""
    if values.ndim == 3 and values.shape[2] > MOST_CHANNELS:
        parts = np.split(values, range(MOST_CHANNELS, values.shape[2], MOST_CHANNELS), 2)
        return np.dstack([warp(np.ascontiguousarray(part), motion, shape) for part in parts])
    matrix = _to_pixels(shape) @ motion @ np.linalg.inv(_to_pixels(values.shape))
    return cv2.warpPerspective(values, matrix, shape[1::-1], flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def overlap(motion: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """True where the before image shows the after image's place too."""
    matrix = _to_pixels(shape) @ motion @ np.linalg.inv(_to_pixels(shape))
    return cv2.warpPerspective(np.ones(shape[:2], np.uint8), matrix, shape[1::-1], flags=cv2.INTER_NEAREST) > 0


def _mismatch(before: np.ndarray, after: np.ndarray, motion: np.ndarray, shared: np.ndarray) -> float:
    old, new = (cv2.GaussianBlur(grey, (0, 0), 1)[shared] for grey in (warp(before, motion, after.shape), after))
    return float(np.abs((old - old.mean()) / (old.std() + 1) - (new - new.mean()) / (new.std() + 1)).mean())


def _is_spread(places: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Matches that crowd into one spot follow a thing, not the camera."""
    area = cv2.contourArea(cv2.convexHull(places.astype(np.float32))) if len(places) >= LEAST_MATCHES else 0
    return area >= LEAST_SPREAD * shape[0] * shape[1]


def _estimate_transforms(
    old: np.ndarray, new: np.ndarray, shapes: list[tuple[int, ...]], slack: float
) -> Iterator[np.ndarray]:
    """Fits motions to matched places, the simplest first: a homography also bends to fit a few moving things."""
    if len(old) >= LEAST_MATCHES:
        similarity = cv2.estimateAffinePartial2D(old, new, ransacReprojThreshold=slack)
        for matrix, fits in (similarity, cv2.findHomography(old, new, cv2.RANSAC, slack)):
            if matrix is not None and _is_spread(new[fits.ravel() > 0], shapes[1]):
                yield np.linalg.inv(_to_pixels(shapes[1])) @ np.vstack([matrix, [0, 0, 1]])[:3] @ _to_pixels(shapes[0])


def _from_keypoints(before: Keypoints, after: Keypoints) -> Iterator[np.ndarray]:
    if before.descriptors is not None and after.descriptors is not None and len(after.places) >= LEAST_MATCHES:
        nearest = cv2.BFMatcher().knnMatch(before.descriptors, after.descriptors, 2)
        matches = [best for best, second in nearest if best.distance < DISTINCT * second.distance]
        old, new = before.places[[one.queryIdx for one in matches]], after.places[[one.trainIdx for one in matches]]
        yield from _estimate_transforms(old, new, [before.grey.shape, after.grey.shape], 3)


def _from_patches(before: np.ndarray, after: np.ndarray) -> Iterator[np.ndarray]:
    """Cells that are each other's nearest. They are coarse, but survive other light, plain walls and parallax."""
    alike = np.tensordot(before, after, (2, 2)).reshape(before.shape[0] * before.shape[1], -1)
    partners = alike.argmax(1)
    mutual = np.flatnonzero(alike.argmax(0)[partners] == np.arange(len(alike)))
    old, new = (
        np.column_stack(np.divmod(cells, grid.shape[1])[::-1]).astype(np.float32)
        for cells, grid in ((mutual, before), (partners[mutual], after))
    )
    return _estimate_transforms(old, new, [before.shape, after.shape], 1.5)


def _is_plausible(motion: np.ndarray, shape: tuple[int, ...]) -> bool:
    corners = np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]) @ motion.T
    is_in_front = (corners[:, 2] > 0).all() and np.linalg.det(motion) > 1e-3
    return bool(is_in_front and overlap(motion, shape).mean() >= LEAST_OVERLAP)


def _cosines(warped: np.ndarray, units: np.ndarray) -> np.ndarray:
    return (warped * units).sum(2) / np.sqrt(np.einsum("...k,...k->...", warped, warped) + 1e-18)


def register(before: Keypoints, after: Keypoints, patches: Sequence[np.ndarray]) -> np.ndarray:
    """From shares of the before image to shares of the after image. No motion, unless one fits better.

    `patches` are each image's features (rows, columns, channels). They say which motions fit most of the picture,
    whatever its contrast, and the pixels choose among those.
    """
    old, new = patches
    found = (*_from_keypoints(before, after), *_from_patches(old, new))
    motions = [np.eye(3), *(motion for motion in found if _is_plausible(motion, new.shape))]
    fits = [np.median(_cosines(warp(old, one, new.shape), new)[overlap(one, new.shape)]) for one in motions]
    best, *others = (motion for motion, fit in zip(motions, fits, strict=True) if fit >= max(fits) - AS_GOOD)
    for motion in others:
        shared = overlap(motion, after.grey.shape)
        if _mismatch(before.grey, after.grey, motion, shared) < GAIN * _mismatch(before.grey, after.grey, best, shared):
            best = motion
    return best
