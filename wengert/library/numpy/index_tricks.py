"""Evenly spaced points, grids of them, and the objects that NumPy indexes to make them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_operand
from wengert.library.support.types import Array


@implements(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array | tuple[Array, Array]:
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    num = operator.index(num) if np.result_type(num).kind == "f" else int(num)
    working = np.result_type(as_operand(start), as_operand(stop), 1.0)
    start, stop = np.asarray(start, working), np.asarray(stop, working)
    gaps = num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    counts = np.arange(num).reshape((-1,) + (1,) * step.ndim)
    points = counts.astype(working) * step + start
    if endpoint:
        points = np.where((counts == num - 1) & (counts > 0), stop, points)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    points = np.moveaxis(points, 0, axis)
    return (points, step if gaps > 0 else step * np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    exponents = np.linspace(start, stop, num, endpoint, axis=-1)
    points = np.moveaxis(np.power(np.expand_dims(base, -1) if np.ndim(base) else base, exponents), -1, axis)
    return points if dtype is None else points.astype(dtype)


@implements(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    start, stop = np.asarray(start), np.asarray(stop)
    if np.any(start == 0) or np.any(stop == 0):
        raise ValueError("Geometric sequence cannot include zero")
    working = np.result_type(start, stop, 1.0, np.zeros((), dtype))
    start, stop = start.astype(working), stop.astype(working)
    sign = np.sign(start)
    points = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    points[:1] = start
    if endpoint:
        points[1:][-1:] = stop
    return np.moveaxis(points if dtype is None else points.astype(dtype), 0, axis)


def _spread_over(lines: Sequence[Array], axes: Sequence[int]) -> list[Array]:
    """Each line along its own axis, with length 1 on the others."""
    return [np.reshape(x, [-1 if k == j else 1 for k, _ in enumerate(lines)]) for x, j in zip(lines, axes, strict=True)]


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    grids = _spread_over(xi, axes)
    if not sparse:
        shape = np.broadcast_shapes(*[line.shape for line in grids])
        grids = [np.broadcast_to(line, shape) for line in grids]
    return tuple([grid.copy() if copy else grid for grid in grids])


def _grid(lines: Sequence[Array], sparse: bool) -> Array | tuple[Array, ...]:
    grids = np.meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


@implements(np.indices)
def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Array | tuple[Array, ...]:
    if np.any(np.less(dimensions, 0)):
        raise ValueError("negative dimensions are not allowed")
    return _grid([np.arange(n, dtype=dtype) for n in tuple(dimensions)], sparse)


@implements(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


@implements(np.ix_)
def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    return tuple(_spread_over([_cross_index(each) for each in args], tuple(range(len(args)))))


def _cross_index(given: ArrayLike) -> Array:
    line = np.asarray(given)
    if line.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    if isinstance(given, list | tuple) and not given:
        return line.astype(int)
    return np.flatnonzero(line) if line.dtype == bool else line


def _is_counted(part: slice) -> bool:
    """Whether a slice has an imaginary step, which is the number of its points."""
    return part.step is not None and np.result_type(part.step).kind == "c"


def _points(part: slice) -> Array:
    start = 0 if part.start is None else part.start
    if _is_counted(part):
        return np.linspace(start, part.stop, int(abs(part.step)))
    return np.arange(start, part.stop, part.step)


@implements(type(np.mgrid).__getitem__)
def grid(self: Any, key: Any) -> Array | tuple[Array, ...]:
    if isinstance(key, slice):
        return _points(key)
    bounds = [x for part in key for x in (part.start, part.stop, 1.0 if _is_counted(part) else part.step)]
    dtype = np.result_type(0, *[x for x in bounds if x is not None])
    return _grid([_points(part).astype(dtype) for part in key], self is np.ogrid)


@implements(type(np.r_).__getitem__)
def concatenation(self: Any, key: Any) -> Array:
    """A leading string gives the axis, the minimum rank, and where a piece of lower rank puts its own axes."""
    pieces = key if isinstance(key, tuple) else (key,)
    settings: tuple[int, ...] = (-1, 2, 0) if self is np.c_ else (0, 1, -1)
    if isinstance(pieces[0], str):
        if pieces[0] in ("r", "c"):
            raise CompileError("np.matrix is not supported", "leave the string out, and reshape the result")
        given = tuple([int(number) for number in pieces[0].split(",")])
        settings, pieces = given + settings[len(given) :], pieces[1:]
    axis, rank, place = settings
    values = [_points(piece) if isinstance(piece, slice) else as_operand(piece) for piece in pieces]
    dtype = np.result_type(*values)
    return np.concatenate([_raised(np.asarray(value, dtype), rank, place) for value in values], axis)


def _raised(a: Array, rank: int, place: int) -> Array:
    missing = max(rank - a.ndim, 0)
    before = min(place if place >= 0 else place + missing + 1, missing)
    return a.reshape((1,) * before + a.shape + (1,) * (missing - before))
