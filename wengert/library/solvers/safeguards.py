"""The tests by which both methods tell progress from rounding error."""

import numpy as np

from wengert.library.support.types import Array, Flag

SUFFICIENT_DECREASE = 1e-4
"""The share of its predicted reduction that a step must achieve: the constant of Armijo's condition."""


def is_small_step(step: Array, sizes: Array, eps: float) -> Flag:
    """Whether the step is as short, relative to `sizes`, as can be hoped for at a multiple root."""
    return np.all(np.abs(step) <= eps ** (1 / 3) * sizes)


def is_tiny_step(step: Array, x: Array, eps: float) -> Flag:
    """Whether rounding inside the function could hide the step, if it adds `x` to far larger numbers or to 1."""
    return np.all(np.abs(step) <= np.maximum(eps**0.5 * np.abs(x), eps**0.75))
