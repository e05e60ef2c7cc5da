"""The arithmetic of rotations, as unit quaternions with the scalar last.

A vector or a quaternion is a tuple of its components, which are numbers or arrays of one shape, so that a chain of
these formulas is one elementwise loop. Each has its true derivatives at the identity and at half turns: a series stands
in where a square root would have none, and what chooses a formula or a sign is a constant to every derivative.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.support.formulas import series
from wengert.library.support.types import Array, Real

Components: TypeAlias = Sequence[Array]

_SMALL = 1e-3
"""Below this square, the series are exact to rounding. Above it, the closed forms keep two accurate derivatives."""


def stacked(parts: Components) -> Array:
    return np.stack(parts, -1)


def unstacked(array: Array) -> Components:
    return np.unstack(array, axis=-1)


def dot(u: Components, v: Components) -> Array:
    total = u[0] * v[0] + u[1] * v[1] + u[2] * v[2]
    return total + u[3] * v[3] if len(u) == len(v) == 4 else total


def cross(u: Components, v: Components) -> Components:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def scaled(factor: Real, v: Components) -> Components:
    return tuple([factor * x for x in v])


def added(u: Components, v: Components) -> Components:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2]


def normalised(v: Components) -> Components:
    length = np.sqrt(dot(v, v))
    return tuple([x / length for x in v])


def conjugate(q: Components) -> Components:
    return -q[0], -q[1], -q[2], q[3]


def product(p: Components, q: Components) -> Components:
    (a, b, c, d), (x, y, z, w) = p, q
    return (
        d * x + a * w + (b * z - c * y),
        d * y + b * w + (c * x - a * z),
        d * z + c * w + (a * y - b * x),
        d * w - a * x - b * y - c * z,
    )


def composed(p: Components, q: Components) -> Components:
    """The product, and a Newton step towards length 1. Without that, `r * s * r.inv()` in a loop would blow up."""
    q = product(p, q)
    return scaled(1.5 - 0.5 * dot(q, q), q)


def rotated(q: Components, v: Components) -> Components:
    twice = scaled(2, cross(q, v))
    return added(v, added(scaled(q[3], twice), cross(q, twice)))


def matrix_rows(q: Components) -> Sequence[Components]:
    x, y, z, w = q
    return (
        (x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        (2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)),
        (2 * (x * z - y * w), 2 * (y * z + x * w), z * z - x * x - y * y + w * w),
    )


def canonical_sign(q: Components) -> Array:
    """That of the scalar, or at a half turn, of the first component that is not zero."""
    x, y, z, w = stop_gradient(tuple(q))
    return np.where(np.where(w != 0, w, np.where(x != 0, x, np.where(y != 0, y, z))) < 0, -1.0, 1.0)


def _root_unless_small(square: Array) -> tuple[Array, Array]:
    is_small = stop_gradient(square) < _SMALL
    return is_small, np.sqrt(np.where(is_small, 1, square))


def exp(v: Components) -> Components:
    """The rotation that has this rotation vector."""
    square = dot(v, v) * 0.25
    is_small, half = _root_unless_small(square)
    sinc = np.where(is_small, series(square, (1.0, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880)), np.sin(half) / half)
    cosine = np.where(is_small, series(square, (1.0, -1 / 2, 1 / 24, -1 / 720, 1 / 40320)), np.cos(half))
    return (*scaled(0.5 * sinc, v), cosine[()])


def log(q: Components, sign: Real) -> Components:
    """The rotation vector of `sign * q`, which must not be near -1. With the canonical sign it is at most pi long."""
    square = dot(q[:3], q[:3])
    is_small, sine = _root_unless_small(square)
    near = series(square, (1.0, 1 / 6, 3 / 40, 5 / 112, 35 / 1152, 63 / 2816))
    return scaled(2 * sign * np.where(is_small, near, np.arctan2(sine, sign * q[3]) / sine), q[:3])


def swept(turn: Components, v: Components) -> Components:
    """Where the velocity `v` leads while it turns by this rotation vector: the left Jacobian of `exp`, times `v`."""
    square = dot(turn, turn) * 0.25
    is_small, half = _root_unless_small(square)
    sinc = np.sin(half) / half
    first = np.where(is_small, series(square, (1 / 2, -1 / 6, 1 / 45, -1 / 630, 1 / 14175)), 0.5 * sinc * sinc)
    near = series(square, (1 / 6, -1 / 30, 1 / 315, -1 / 5670, 1 / 155925))
    second = np.where(is_small, near, (1 - sinc * np.cos(half)) / (4 * half * half))
    return _quadratic(turn, v, first, second)


def unswept(turn: Components, v: Components) -> Components:
    """The inverse of `swept`."""
    square = dot(turn, turn) * 0.25
    is_small, half = _root_unless_small(square)
    near = series(square, (1 / 12, 1 / 180, 1 / 1890, 1 / 18900, 1 / 187110))
    second = np.where(is_small, near, (1 - half * np.cos(half) / np.sin(half)) / (4 * half * half))
    return _quadratic(turn, v, -0.5, second)


def _quadratic(turn: Components, v: Components, first: Real, second: Real) -> Components:
    once = cross(turn, v)
    return added(v, added(scaled(first, once), scaled(second, cross(turn, once))))
