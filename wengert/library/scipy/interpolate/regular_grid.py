"""Linear interpolation on grids of any rank."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact
from wengert.library.support.stand_ins import StandIn, require_among
from wengert.library.support.types import Array


def blended(values: Array, cells: Sequence[Array], parts: Sequence[Array]) -> Any:
    """Interpolate between the corners of each point's cell. `parts` is how far into it the point is on each axis."""
    terms = []
    for corner in itertools.product((0, 1), repeat=len(cells)):
        places = [np.minimum(cell + up, n - 1) for cell, up, n in zip(cells, corner, values.shape, strict=False)]
        term = values[tuple(places)]
        for part, up in zip(parts, corner, strict=True):
            term = term * (part if up else 1 - part)[(..., *[None] * (values.ndim - len(cells)))]
        terms.append(term)
    return sum(terms)


@implements("scipy.interpolate.RegularGridInterpolator")
class RegularGridInterpolator(StandIn):
    grid: Any = None
    values: Any = None

    def __init__(
        self,
        points: Sequence[ArrayLike],
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
    ) -> None:
        self.grid, self.values = tuple([np.asarray(axis, float) for axis in points]), as_inexact(values)
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        if [axis.shape for axis in self.grid] != [(n,) for n in self.values.shape[: len(points)]]:
            raise ValueError(f"the points do not go with values of shape {self.values.shape}")
        if not all([np.all(np.diff(axis) > 0) | np.all(np.diff(axis) < 0) for axis in self.grid]):  # noqa: C419
            raise ValueError("The points in each dimension must be strictly ascending or descending")

    def __call__(self, xi: ArrayLike) -> Array:
        require_among("method", self.method, ("linear",))
        rank, values = len(self.grid), self.values
        points = np.stack(np.broadcast_arrays(*xi), -1) if isinstance(xi, tuple) else np.asarray(xi)
        points = points.reshape(-1, rank) if points.ndim == 1 and not isinstance(xi, tuple) else points
        if points.shape[-1] != rank:
            raise ValueError(f"the points have dimension {points.shape[-1]}, but the grid has dimension {rank}")
        cells, parts, outside = [], [], np.zeros(points.shape[:-1], bool)
        for k, axis in enumerate(self.grid):
            sign = -1.0 if axis[-1] < axis[0] else 1.0
            knots, x = sign * axis, sign * points[..., k]
            outside |= (x < knots[0]) | (x > knots[-1])
            cells.append(np.clip(np.searchsorted(knots, x, side="right") - 1, 0, max(len(knots) - 2, 0)))
            parts.append(np.asarray((x - knots[cells[-1]]) / np.diff(knots)[cells[-1]] if len(knots) > 1 else 0 * x))
        if self.bounds_error and (np.any(outside) or np.any(np.isnan(points))):
            raise ValueError("One of the requested xi is out of bounds")
        found = np.asarray(blended(values, cells, parts))
        if self.bounds_error or self.fill_value is None:
            return found
        return np.where(outside[(..., *[None] * (values.ndim - rank))], self.fill_value, found)
