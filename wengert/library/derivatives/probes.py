"""Trying out the derivatives around the caller, for an adaptive method that must resolve them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.compiler.api import jvp, stop_gradient
from wengert.library.derivatives.sparse import quasirandom
from wengert.library.support.differentiation import straight_through, upstream
from wengert.library.support.pytrees import leaves, with_leaves
from wengert.library.support.types import Array, Flag, Pytree, Real


def curve_through(values: Pytree) -> Callable[[Real, Flag], Pytree]:
    """A function that gives `values` at `t = 0`, and moves them as a typical change of what is differentiated would.

    Values that are computed from one source move together, as the limit of an integral may with a singularity there.
    With `is_relative` each source moves in proportion to its size.
    """
    sources, recompute = upstream(leaves(values))

    def curve(t: Real, is_relative: Flag) -> Pytree:
        moved = []
        for number, source in enumerate(sources):
            speeds = quasirandom(np.ones(np.size(source) + 1), number + 1)[1:].reshape(np.shape(source)) + 0.5
            speeds = speeds * np.where(is_relative & np.isfinite(source), np.abs(source), 1)
            heading = 0.6 + 0.8j if np.iscomplexobj(source) else 1
            moved.append((source + t * heading * speeds).astype(np.result_type(source)))
        return with_leaves(values, recompute(moved))

    return curve


def lifted(f: Callable[[Pytree], Pytree], order: int) -> Callable[[Pytree], Pytree]:
    """`f` on pairs of a value and its tangent, nested this deep."""
    return (lambda pair: jvp(lifted(f, order - 1), (pair[0],), (pair[1],))) if order else f


def with_nan_slopes(x: Real, inputs: Sequence[Real], is_regular: Flag | Array) -> Any:
    """`x`. Unless it `is_regular`, its derivatives of all orders by `inputs` are NaN.

    Each element on either side has a product with NaN of its own, so that neither tangents nor cotangents cancel first.
    """
    surrogate = x
    if not np.all(is_regular):
        total = np.zeros(())
        for each in map(np.asarray, inputs):
            total = total + np.sum(np.nan * (each.real + each.imag if np.iscomplexobj(each) else each))
        zero = np.expm1(straight_through(np.zeros(()), total))
        surrogate = x + np.where(is_regular, 0, np.nan * stop_gradient(x) * zero).astype(np.result_type(x))
    return straight_through(x, surrogate)
