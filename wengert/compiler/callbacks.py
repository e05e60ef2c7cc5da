"""The Python side of a compiled `callback`: it rebuilds the arguments, checks the results, and takes differences.

Each callable here takes the operands of a host call, and gives a list of arrays. Any of the operands may have one axis
more than it was staged with, which is the batch of a vectorized callback.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.compiler import trees
from wengert.compiler.differences import Steps
from wengert.errors import Site, locate

Array = NDArray[Any]


class Parameter(NamedTuple):
    """A leaf of the arguments that is an operand."""

    position: int
    rank: int
    convert: Callable[[Any], object]
    """From the array or NumPy scalar that compiled code gives, to what the program passed."""


class Result(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | int
    """Or the position of an operand that has the same shape."""


@dataclass(eq=False)
class Invocation:
    function: Callable[..., object]
    name: str
    arguments: object
    """The positional and the keyword ones, with a placeholder for each operand."""
    parameters: Sequence[Parameter]
    tree: trees.Tree
    results: Sequence[Result]
    vectorized: bool
    sites: Sequence[Site]

    def batch_of(self, operands: Sequence[Any]) -> tuple[int, ...]:
        return next((x.shape[:1] for x, each in zip(operands, self.parameters, strict=True) if x.ndim > each.rank), ())

    def __call__(self, *operands: Any) -> list[Array]:
        pairs = list(zip(operands, self.parameters, strict=True))
        leaves = {each.position: x if x.ndim > each.rank else each.convert(x) for x, each in pairs}
        shapes, batch = [x.shape[x.ndim - each.rank :] for x, each in pairs], self.batch_of(operands)
        args, kwargs = trees.replaced(self.arguments, leaves, trees.as_real)
        given = self.function(*args, **kwargs)
        title = f"the result of the callback `{self.name}`"
        try:
            return [
                _checked(found, dtype, batch + (shapes[shape] if isinstance(shape, int) else shape), path)
                for found, (dtype, shape), path in zip(
                    self.tree.pick(given, title), self.results, self.tree.paths(title), strict=True
                )
            ]
        except (TypeError, ValueError) as error:
            raise locate(error, self.sites) from None


def _checked(found: object, dtype: np.dtype[Any], shape: tuple[int, ...], path: str) -> Array:
    """A Python number has no precision of its own, so it serves for any dtype that can hold it."""
    is_weak = type(found) in (int, float, complex) and np.result_type(found, dtype) == dtype  # type: ignore[arg-type]
    array = np.array(found, dtype if is_weak else None)  # a copy, since the function may use its memory again
    advice = "describe it with a wg.Spec, as the callback's `result`"
    if array.dtype != dtype:
        what = type(found).__name__ if array.dtype == object else array.dtype
        raise TypeError(f"{path} should be {dtype}, but is {what}: {advice}")
    if array.shape != shape:
        raise ValueError(f"{path} should have shape {shape}, but has shape {array.shape}: {advice}")
    return array


@dataclass(eq=False)
class Derivative:
    """The derivatives of the float results of `inner` by one operand. The operand's elements are their last axis."""

    inner: "Invocation | Derivative"
    operand: int
    invocation: Invocation

    def __call__(self, *operands: Any) -> list[Array]:
        """It takes no batch."""
        x = np.asarray(operands[self.operand])
        size, elements = np.abs(x).ravel(), np.arange(x.size)
        rule = Steps("central_diff", [x.dtype, *(y.dtype for y in self.invocation.results if y.dtype.kind in "fc")], np)
        small = np.flatnonzero(rule.is_small(size))
        with np.errstate(invalid="ignore" if small.size else None):  # a wide step may leave the domain
            found = [slope for slope, _ in self._quotients(operands, elements, rule.wide(size))]
        if small.size:
            step = rule.narrow(size[small])
            for wide, (narrow, y) in zip(found, self._quotients(operands, small, step), strict=True):
                level = abs(y) + np.nansum(abs(wide) * np.maximum(size, 1), -1, keepdims=True)
                wide[..., small] = rule.better(wide[..., small], narrow, step, level)
        return found

    def _quotients(self, operands: Sequence[Any], elements: Array, steps: Array) -> list[tuple[Array, Array]]:
        """For each float result, its slopes by these elements, and its values a step up."""
        x, count = np.asarray(operands[self.operand]), len(elements)
        points = np.tile(x.ravel(), (max(2 * count, 1), 1))
        points[np.arange(2 * count), np.tile(elements, 2)] += np.concatenate([steps, -steps])
        values = [np.moveaxis(y, 0, -1) for y in self._at(operands, points.reshape(len(points), *x.shape))]
        pairs = [(y[..., :count], y[..., count : 2 * count]) for y in values if y.dtype.kind in "fc"]
        return [(((up - down) / (2 * steps)).astype(up.dtype), up) for up, down in pairs]

    def _at(self, operands: Sequence[Any], points: Array) -> list[Array]:
        def evaluate(x: Any) -> list[Array]:
            return self.inner(*(x if k == self.operand else other.copy() for k, other in enumerate(operands)))

        if self.inner is self.invocation and self.invocation.vectorized:
            return evaluate(points)
        return list(map(np.stack, zip(*map(evaluate, points), strict=True)))
