"""Draws with run-time parameters, from standard ones that a seeded generator makes at compile time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.support.types import Array, Shape


def _rescaled(draw: Callable[..., Any], start: Array, width: Array, size: Shape | None) -> Array | float:
    shape = np.broadcast_shapes(np.shape(start), np.shape(width)) if size is None else size
    drawn = np.asarray(draw(shape))
    drawn[...] = start + width * drawn
    return drawn if drawn.ndim or size is not None else float(drawn)


def normal(generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Shape | None = None) -> Any:
    if np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    return _rescaled(generator.standard_normal, loc, scale, size)


def uniform(generator: Any, low: Any = 0.0, high: ArrayLike = 1.0, size: Shape | None = None) -> Any:
    return _rescaled(generator.random, low, np.subtract(high, low), size)
