"""Where rays from one eye meet a solid. Vectors are (3, …), so each coordinate is contiguous."""

import math

import numpy as np
from numpy.typing import NDArray

from r3net.rendering.demo.scene import Array, Solid

BEVEL = 0.12  # share of the radius over which an edge is rounded, for its highlight


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt((vectors * vectors).sum(0) + 1e-12)


def turn(angle: float) -> Array:
    """World → a frame turned about the vertical."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32)


def _round_span(origin: Array, rays: Array) -> tuple[Array, Array]:
    """Entry into and exit from the unit ball of as many axes as given; NaN for a miss."""
    a, b = (rays * rays).sum(0), (origin * rays).sum(0)
    half = np.sqrt(b * b - a * ((origin * origin).sum() - 1))
    return (-b - half) / a, (-b + half) / a


def _flat_span(origin: Array, rays: Array) -> tuple[Array, Array]:
    """Entry into and exit from the unit box of as many axes as given."""
    low, high = (-1 - origin) / rays, (1 - origin) / rays
    return np.minimum(low, high).max(0), np.maximum(low, high).min(0)


def intersect(solid: Solid, eye: Array, rays: Array) -> tuple[NDArray[np.bool_], Array, Array]:
    """Tells, for rays (3, n): which hit, and the hits' points and normals (3, hits)."""
    frame = turn(solid.angle)
    origin, local = (frame @ (eye - solid.center) / solid.radius)[:, None], frame @ rays
    with np.errstate(invalid="ignore", divide="ignore"):
        if solid.shape == "sphere":
            enter, leave = _round_span(origin, local)
        elif solid.shape == "cube":
            enter, leave = _flat_span(origin, local)
        else:
            side, caps = _round_span(origin[:2], local[:2]), _flat_span(origin[2:], local[2:])
            enter, leave = np.maximum(side[0], caps[0]), np.minimum(side[1], caps[1])
    hit = enter < leave
    points = origin + local.compress(hit, axis=1) * enter[hit]

    # A rounded solid's normal points away from the nearest point of a smaller, sharp one.
    core = np.clip(points, BEVEL - 1, 1 - BEVEL)
    if solid.shape == "sphere":
        core[:] = 0
    elif solid.shape == "cylinder":
        core[:2] = points[:2] * ((1 - BEVEL) / np.maximum(np.hypot(points[0], points[1]), 1 - BEVEL))
    return hit, frame.T @ points * solid.radius + solid.center[:, None], frame.T @ unit(points - core)


def ground_distance(solid: Solid, x: Array, y: Array) -> Array:
    """Distance from the solid's outline, seen from above, to offsets from its centre. Negative inside."""
    if solid.shape != "cube":
        return np.sqrt(x * x + y * y) - solid.radius
    cos, sin = math.cos(solid.angle), math.sin(solid.angle)
    return np.maximum(np.abs(cos * x + sin * y), np.abs(cos * y - sin * x)) - solid.radius
