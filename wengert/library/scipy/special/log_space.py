"""Sums of exponentials: `logsumexp`, `softmax` and `log_softmax`.

All three shift their argument by its maximum, and are differentiated through each term's share of the sum. Equal
infinities have equal shares, so a sum of nothing but `exp(-inf)` has finite derivatives.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import CustomJvp
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_operand
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Axes

_with_rule = partial(CustomJvp, nondiff_argnums=(0,))


def _total(axis: Axes, terms: Array) -> Array:
    return np.sum(terms, axis, keepdims=True)


def _largest(axis: Axes, a: Array, b: Array) -> Array:
    return np.max(np.where(b == 0, -np.inf, a), axis, keepdims=True, initial=-np.inf)


def _shifted_sum(axis: Axes, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """`a` less its maximum, the sum of `b * exp` of that, and the logarithm of the size of the sum.

    The largest terms are summed apart, so that the logarithm keeps the digits of the others when they are tiny.
    """
    if a.dtype.kind == "c":
        raise CompileError("sums of exponentials are not supported for complex numbers", "write them with np.exp")
    largest = _largest(axis, a, b)
    shifted = np.where(a == largest, 0, a - largest)
    terms = np.where(b == 0, 0, b * np.exp(shifted))
    top, rest = _total(axis, np.where(a == largest, terms, 0)), _total(axis, np.where(a == largest, 0, terms))
    total = top + rest
    if np.ndim(b) == 0:
        return shifted, total, np.log1p(rest + (top - 1))
    return shifted, total, np.where(abs(total - 1) < 0.5, np.log1p(rest + (top - 1)), np.log(abs(total)))


@_with_rule
def _shares(axis: Axes, a: Array, b: Array) -> Array:
    """`exp(a) / sum(b * exp(a))`."""
    shifted, total, _ = _shifted_sum(axis, a, b)
    return np.exp(shifted) / total


def _log_share_tangents(axis: Axes, a: Array, b: Array, da: Array, db: Array) -> Array:
    """The tangents are taken relative to that of a term that dominates the sum, whose own would otherwise cancel."""
    shares = _shares(axis, a, b)
    weights = primitive("chain", b, shares)
    sizes = abs(stop_gradient(weights))
    dominates = sizes > 0.75 * (_total(axis, sizes) if np.ndim(b) else 1)
    da = np.where(dominates, 0, da - _total(axis, np.where(dominates, da, 0)))
    return da - _total(axis, weights * da + shares * db)


@_shares.defjvp
def _shares_rule(axis: Axes, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    shares = _shares(axis, *primals)
    return shares, shares * _log_share_tangents(axis, *primals, *tangents)


@_with_rule
def _log_shares(axis: Axes, a: Array, b: Array) -> Array:
    shifted, _, logarithm = _shifted_sum(axis, a, b)
    return shifted - logarithm


@_log_shares.defjvp
def _log_shares_rule(axis: Axes, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    return _log_shares(axis, *primals), _log_share_tangents(axis, *primals, *tangents)


@_with_rule
def _log_sum(axis: Axes, a: Array, b: Array) -> Array:
    """`log(abs(sum(b * exp(a))))`."""
    return _largest(axis, a, b) + _shifted_sum(axis, a, b)[2]


@_log_sum.defjvp
def _log_sum_rule(axis: Axes, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    shares = _shares(axis, a, b)
    return _log_sum(axis, a, b), _total(axis, primitive("chain", b, shares) * da + shares * db)


def _undefined_unless(defined: Array, y: Array) -> Array:
    """By a product, so that the derivatives are NaN where the value is."""
    return y * np.where(defined, 1, np.nan).astype(y.dtype)


@implements("scipy.special.logsumexp")
def logsumexp(
    a: ArrayLike, axis: Axes = None, b: ArrayLike | None = None, keepdims: bool = False, return_sign: bool = False
) -> Array | tuple[Array, ...]:
    weighted = b is not None
    a, b = as_operand(a), as_operand(b) if weighted else 1
    dtype = np.result_type(a, b, 1.0)
    a, b = np.atleast_1d(np.asarray(a, dtype)), np.asarray(b, dtype)[()]
    if weighted:
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = np.broadcast_to(a, shape), np.broadcast_to(b, shape)
    y = _log_sum(axis, a, b)
    sign = np.where(y == -np.inf, 0, np.sign(_shifted_sum(axis, *stop_gradient((a, b)))[1]))
    results = [y, sign] if return_sign else [_undefined_unless(sign >= 0, y) if weighted else y]
    results = [x if keepdims else np.squeeze(x, axis)[()] for x in results]
    return tuple(results) if return_sign else results[0]


@implements("scipy.special.softmax")
def softmax(x: ArrayLike, axis: Axes = None) -> Array:
    x = as_inexact(x)
    largest = np.max(stop_gradient(x), axis, keepdims=True)
    return _undefined_unless(np.isfinite(largest), _shares(axis, x, x.dtype.type(1)))


@implements("scipy.special.log_softmax")
def log_softmax(x: ArrayLike, axis: Axes = None) -> Array:
    x = as_inexact(x)
    constant = stop_gradient(x)
    largest = np.max(constant, axis, keepdims=True)
    return _undefined_unless(np.isfinite(largest) | (constant < largest), _log_shares(axis, x, x.dtype.type(1)))
