"""Euler's and Davenport's angles. They are found from a quaternion directly (Bernardes and Viollet, 2022)."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.support import quaternions
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order, straight_through
from wengert.library.support.formulas import primitive
from wengert.library.support.quaternions import Components, cross, dot, scaled, stacked, unstacked
from wengert.library.support.types import Array, Real

_LOCKED = 1e-7


def angle(y: Array, x: Array) -> Array:
    """`arctan2`, whose derivative at a half turn is the one that it has on both sides."""
    sign = np.where(stop_gradient(x) < 0, -1.0, 1.0)
    return straight_through(np.arctan2(stop_gradient(y), stop_gradient(x)), np.arctan2(sign * y, sign * x))


def axis_numbers(seq: str, fewest: int) -> list[int]:
    axes = ["xyz".find(letter) for letter in seq.lower()]
    repeats = [a == b for a, b in zip(axes, axes[1:], strict=False)]  # noqa: RUF007
    if not fewest <= len(axes) <= 3 or -1 in axes or any(repeats) or seq not in (seq.lower(), seq.upper()):
        count = "3" if fewest == 3 else "up to 3"
        raise ValueError(f"Expected {count} axes of 'xyz' or of 'XYZ', each unlike the last, got {seq}")
    return axes


def is_extrinsic(order: str) -> bool:
    if order not in ("e", "extrinsic", "i", "intrinsic"):
        raise ValueError(f"order should be 'e'/'extrinsic' or 'i'/'intrinsic', got {order}")
    return order[0] == "e"


def unit_axes(axes: ArrayLike, fewest: int) -> list[Components]:
    axes = np.atleast_2d(as_double(axes))
    if axes.shape[-1] != 3:
        raise ValueError("Axes must be vectors of length 3.")
    if not fewest <= axes.shape[-2] <= 3:
        raise ValueError(f"Expected {'3' if fewest == 3 else 'up to 3'} axes, got {axes.shape[-2]}")
    units = [quaternions.normalised(unstacked(axis)) for axis in np.unstack(axes, axis=-2)]
    for before, after in zip(units, units[1:], strict=False):  # noqa: RUF007
        if np.any(np.abs(stop_gradient(dot(before, after))) >= 1e-7):
            raise ValueError("Consecutive axes must be orthogonal.")
    return units


def from_euler(axes: Sequence[int], angles: Components, extrinsic: bool) -> Components:
    """Each turn about an axis mixes two pairs of components."""
    q = [np.zeros_like(angles[0])[()]] * 4
    q[axes[0]], q[3] = np.sin(angles[0] / 2), np.cos(angles[0] / 2)
    for i, turn in zip(axes[1:], angles[1:], strict=True):
        sine, cosine, j, k = np.sin(turn / 2), np.cos(turn / 2), (i + 1) % 3, (i + 2) % 3
        for a, b in ((3, i), (j, k) if extrinsic else (k, j)):
            q[a], q[b] = cosine * q[a] - sine * q[b], cosine * q[b] + sine * q[a]
    return q


def from_davenport(axes: Sequence[Components], angles: Components, extrinsic: bool) -> Components:
    q, *turns = [quaternions.exp(scaled(turn, axis)) for axis, turn in zip(axes, angles, strict=True)]
    for turn in turns:
        q = quaternions.product(turn, q) if extrinsic else quaternions.product(q, turn)
    return q


def as_euler(q: Components, axes: Sequence[int], extrinsic: bool, is_quiet: bool) -> Array:
    i, j, last = axes if extrinsic else axes[::-1]
    k = 3 - i - j
    sign = (i - j) * (j - k) * (k - i) // 2
    a, b, c, d = q[3], q[i], q[j], sign * q[k]
    if last == i:
        return _wrapped(_angles((a, b, c, d), 1, 0, extrinsic, is_quiet))
    return _wrapped(_angles((a - c, b + d, c + a, d - b), sign, np.pi / 2, extrinsic, is_quiet))


def as_davenport(q: Components, axes: Sequence[Components], extrinsic: bool, is_quiet: bool) -> Array:
    first, second, third = axes if extrinsic else axes[::-1]
    offset = angle(dot(third, cross(first, second)), dot(third, first))
    sign = np.where(stop_gradient(offset) < 0, -1.0, 1.0)
    q, second = quaternions.product(quaternions.exp(scaled(offset, second)), q), scaled(sign, second)
    along = q[3], dot(q, first), dot(q, second), dot(q, cross(first, second))
    a, b, c = unstacked(_wrapped(_angles(along, 1, sign * offset, extrinsic, is_quiet)))
    return stacked([a, sign * b, c])


def _angles(q: Components, sign: int, offset: Real, extrinsic: bool, is_quiet: bool) -> Components:
    """`q` is the scalar, and then the components along the first axis, the second, and their cross product."""
    a, b, c, d = q
    half_sum, half_difference, middle = angle(b, a), angle(d, c), 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    is_straight = stop_gradient(middle) <= _LOCKED
    is_locked = is_straight | (np.pi - stop_gradient(middle) <= _LOCKED)
    if not is_quiet and np.any(is_locked):
        warnings.warn(
            "Gimbal lock detected. Setting third angle to zero "
            "since it is not possible to uniquely determine all angles.",
            stacklevel=2,
        )
    whole = 2 * np.where(is_straight, half_sum, -half_difference if extrinsic else half_difference)
    whole = primitive("singular_within", is_locked, whole) if derivative_order() else whole
    first = np.where(is_locked, whole if extrinsic else 0, half_sum - half_difference)
    third = sign * np.where(is_locked, 0 if extrinsic else whole, half_sum + half_difference)
    return (first, middle - offset, third) if extrinsic else (third, middle - offset, first)


def _wrapped(angles: Components) -> Array:
    array = stacked(angles)
    at = stop_gradient(array)
    return array + np.where(at < -np.pi, 2 * np.pi, np.where(at > np.pi, -2 * np.pi, 0))
