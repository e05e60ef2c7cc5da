"""The rotation that best fits a matrix, some other rotations, or pairs of vectors.

Each is the `R` that maximises `trace(R.T @ M)` for some `M`. It is found by a factorisation that is never
differentiated, since its singular values tie wherever `M` is itself a rotation.
"""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.scipy.spatial.transform.euler import angle
from wengert.library.support import quaternions
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import rarely
from wengert.library.support.quaternions import Components, cross, dot, scaled, stacked, unstacked
from wengert.library.support.types import Array, Axes, Real


def as_matrix(q: Components) -> Array:
    return np.stack([stacked(row) for row in quaternions.matrix_rows(q)], -2)


def _rows(matrix: Array) -> list[Components]:
    return [unstacked(row) for row in np.unstack(matrix, axis=-2)]


def by_largest(sizes: Components, options: Components) -> Array:
    """The option that goes with the first of the largest of four sizes."""
    a, b, c, d = stop_gradient(tuple(sizes))
    first, second = np.where(a >= b, options[0], options[1]), np.where(c >= d, options[2], options[3])
    return np.where(np.maximum(a, b) >= np.maximum(c, d), first, second)


def from_orthogonal(matrix: Array) -> Components:
    return from_rows(_rows(matrix))


def from_rows(rows: Iterable[Components]) -> Components:
    """By Shepperd's method. The largest component is positive."""
    (a, b, c), (d, e, f), (g, h, i) = rows
    trace = a + e + i
    outer = (
        (1 - trace + 2 * a, d + b, g + c, h - f),
        (d + b, 1 - trace + 2 * e, h + f, c - g),
        (g + c, h + f, 1 - trace + 2 * i, d - b),
        (h - f, c - g, d - b, 1 + trace),
    )
    return quaternions.normalised([by_largest((a, e, i, trace), row) for row in outer])


def from_matrix(matrix: Array) -> Components:
    """As in SciPy, a matrix that is not orthogonal gives the nearest rotation. So the derivative is that one's."""

    def nearest() -> Components:
        rows = _rows(matrix)
        if np.any(dot(rows[0], cross(rows[1], rows[2])) <= 0):
            raise ValueError("Non-positive determinant (left-handed or null coordinate frame) in rotation matrix.")
        is_off = np.zeros(matrix.shape[:-2], bool)
        for i, j in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)):
            is_off = is_off | (np.abs(dot(rows[i], rows[j]) - (i == j)) > 1e-12 + 1e-5 * (i == j))
        return from_orthogonal(
            rarely(np.any(is_off), lambda: np.where(is_off[..., None, None], _polar(matrix)[0], matrix), matrix)
        )

    return _following(frozen(nearest), matrix)


def _polar(matrix: Array) -> tuple[Array, Array]:
    """The nearest rotation, and the singular values, of which the last has the sign of the determinant."""
    u, s, vt = np.linalg.svd(matrix)
    signs = np.where(np.arange(3) == 2, np.sign(np.linalg.det(u @ vt))[..., None], 1)
    return (u * signs[..., None, :]) @ vt, s * signs


def _following(q: Components, matrix: Array) -> Components:
    """The constant `q`, with the derivatives that keep `R.T @ matrix` symmetric. They are NaN if it is not unique."""
    if not derivative_order():
        return q

    def turned(turn: Array) -> Components:
        return quaternions.product(q, quaternions.exp(unstacked(turn)))

    def asymmetry(turn: Array) -> Array:
        (_, b, c), (d, _, f), (g, h, _) = _rows(as_matrix(turned(turn)).mT @ matrix)
        return stacked([f - h, g - c, b - d])

    def inverse() -> Array:
        symmetric = as_matrix(q).mT @ matrix
        trace = np.trace(symmetric, 0, -2, -1)
        u, v, w = _rows(np.eye(3) - symmetric / trace[..., None, None])
        determinant = dot(u, cross(v, w))
        divisor = np.where(determinant > 1e-14, determinant * trace, np.nan)[..., None, None]
        return np.stack([stacked(cross(v, w)), stacked(cross(w, u)), stacked(cross(u, v))], -1) / divisor

    held, zero = frozen(inverse), np.zeros(matrix.shape[:-1])
    turn = implicit(zero, asymmetry, lambda b: np.sum(held * b[..., None, :], -1), derivative_order())
    return turned(primitive("singular_within", np.isnan(held[..., 0]), turn))


def mean(q: Components, weights: Array, axis: Axes) -> Components:
    """The chordal mean. `weights` has the shape of the stack."""
    if 0 in weights.shape[:1]:
        raise ValueError("Mean of an empty rotation set is undefined.")
    if np.any(stop_gradient(weights) < 0):
        raise ValueError("`weights` must be non-negative.")
    axes = tuple(range(weights.ndim)) if axis is None else normalize_axis_tuple(axis, weights.ndim)

    def dominant() -> Components:
        quat = stacked(q)
        moments = np.mean((weights[..., None] * quat)[..., :, None] * quat[..., None, :], axes)
        return unstacked(np.linalg.eigh(moments)[1][..., -1])

    return _following(frozen(dominant), np.sum(weights[..., None, None] * as_matrix(q), axes))


def align_vectors(
    a: ArrayLike, b: ArrayLike, weights: ArrayLike | None, has_sensitivity: bool
) -> tuple[Components, Real, Array | None]:
    """The rotation that takes `b` closest to `a`, the root of the weighted sum of squares, and the sensitivity."""
    a, b = np.atleast_2d(as_double(a), as_double(b))
    if a.ndim > 2 or a.shape[1] != 3 or a.shape != b.shape:
        raise ValueError(f"Expected inputs `a` and `b` to have one shape, (3,) or (N, 3), got {a.shape} and {b.shape}.")
    given = np.ones(len(a)) if weights is None else as_double(weights)
    if given.shape != (len(a),):
        raise ValueError(f"Expected `weights` to have one value for each of {len(a)} vectors, got shape {given.shape}.")
    if np.any(stop_gradient(given) < 0):
        raise ValueError("`weights` may not contain negative values")
    is_infinite = np.isinf(given)
    finite, count = np.where(is_infinite, 0, given), 0 if weights is None else np.sum(is_infinite)
    if count > 1:
        raise ValueError("Only one infinite weight is allowed")
    matrix, is_pinned = (finite[:, None] * a).T @ b, (len(a) == 1) | (count == 1)
    if is_pinned and has_sensitivity:
        raise ValueError("Cannot return sensitivity matrix with an infinite weight or one vector pair")
    q = (
        _pinned(a, b, finite, np.argmax(is_infinite))
        if is_pinned
        else _following(frozen(lambda: _kabsch(matrix)), matrix)
    )
    rotation = as_matrix(q)
    distance = np.sqrt(np.sum(finite[:, None] * (a - b @ rotation.T) ** 2))
    if not has_sensitivity:
        return q, distance, None
    stretch = matrix @ rotation.T
    trace = np.trace(stretch)
    kappa, zeta = (trace**2 - np.sum(stretch**2)) / 2, np.linalg.det(trace * np.eye(3) - stretch)
    return q, distance, np.mean(given) / zeta * (kappa * np.eye(3) + matrix @ matrix.T)


def _kabsch(matrix: Array) -> Components:
    rotation, s = _polar(matrix)
    if s[1] + s[2] < 1e-16 * s[0]:
        warnings.warn("Optimal rotation is not uniquely or poorly defined for the given sets of vectors.", stacklevel=2)
    return from_orthogonal(rotation)


def _pinned(a: Array, b: Array, weights: Array, k: np.intp) -> Components:
    """It aligns pair `k` exactly, by the shortest turn, and then turns about that direction to suit the others."""
    if not (np.any(stop_gradient(a[k])) & np.any(stop_gradient(b[k]))):
        raise ValueError("Cannot align zero length primary vectors")
    to, start = quaternions.normalised(unstacked(a[k])), quaternions.normalised(unstacked(b[k]))
    flip = frozen(lambda: _half_turn_if_opposite(to, start))
    start = quaternions.rotated(flip, start)
    between = quaternions.added(to, start)
    q = quaternions.product(quaternions.normalised([*cross(start, between), dot(between, between) / 2]), flip)
    if len(a) == 1:
        return q
    targets, others = unstacked(a), quaternions.rotated(q, unstacked(b))
    sine = weights @ dot(cross(others, targets), to)
    cosine = weights @ (dot(others, targets) - dot(others, to) * dot(targets, to))
    twist = angle(sine, cosine)
    if derivative_order():  # if the others leave it free, it is the angle of two rounding errors
        size, most = stop_gradient((np.abs(sine) + np.abs(cosine), weights @ (np.abs(a).sum(1) * np.abs(b).sum(1))))
        twist = primitive("singular_within", size <= 16 * np.finfo(float).eps * most, twist)
    return quaternions.product(quaternions.exp(scaled(twist, to)), q)


def _half_turn_if_opposite(to: Components, start: Components) -> Components:
    between = stacked(quaternions.added(to, start))
    axis = cross(unstacked(np.eye(3)[np.argmin(np.abs(stacked(to)))]), to)
    return unstacked(
        np.where(between @ between < 1e-24, stacked([*quaternions.normalised(axis), np.zeros(())]), [0, 0, 0, 1])
    )
