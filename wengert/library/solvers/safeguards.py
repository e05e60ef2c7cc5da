"""What the methods share in telling progress from rounding."""

from typing import Any

import numpy as np

SUFFICIENT = 1e-4
"""The share of its predicted gain that a step must achieve."""


def is_settling(step: Any, sizes: Any, eps: float) -> Any:
    """Whether the step is as short as can be hoped for where the Jacobian vanishes with the function."""
    return np.all(np.abs(step) <= eps ** (1 / 3) * sizes)


def is_minute(step: Any, x: Any, eps: float) -> Any:
    """Whether rounding could hide the step, were `x` added to far larger numbers, or to numbers near 1."""
    return np.all(np.abs(step) <= np.maximum(eps**0.5 * np.abs(x), eps**0.75))
