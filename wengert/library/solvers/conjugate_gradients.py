"""Solving with a positive definite matrix that is known by its products, given the inverse of one close to it."""

import numpy as np

from wengert.library.support.types import Array, ArrayFunction

MOST_STEPS = 1000


def conjugate_gradients(times: ArrayFunction, precondition: ArrayFunction, b: Array) -> Array:
    """Unless `b` is zero, it is NaN if the matrix is indefinite, or singular to working precision."""
    scale, tolerance = np.max(np.abs(b), initial=0), np.finfo(b.dtype).eps ** 0.75
    x, left, direction = np.zeros_like(b), b / scale, np.zeros_like(b)
    first = norm = length = b.dtype.type(0)
    count, goes_on = 0, scale != 0
    while goes_on:
        solved = precondition(left)
        before, norm = norm, left @ solved
        first, share = (norm, 0 * norm) if count == 0 else (first, norm / before)
        if not norm <= tolerance**2 * first:
            direction, length = solved + share * direction, norm + share**2 * length  # by the preconditioner's norm
            product = times(direction)
            curvature = direction @ product
            step = norm / curvature if curvature > tolerance * length and count < MOST_STEPS else np.nan * norm
            x, left = x + step * scale * direction, left - step * product
            goes_on, count = np.isfinite(step), count + 1
        else:
            goes_on = False
    return x
