"""Jacobians of a vectorized black box, by finite differences from one call of it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.arrays import namespace_of
from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.differences import SIGNS, Steps
from wengert.compiler.function import Function, staged_call
from wengert.compiler.mapping import batch_length, in_axes_of, mapped_leaves, positional_names
from wengert.compiler.sparse.blocks import ONE_ARRAY_EACH, block_matrix


class BlackBox(Function):
    """A batched Jacobian that compiles nothing. It calls its function once, on a copy of the batch for each point."""

    __slots__ = ()

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return Function(self.target, *self.transforms[:-1]) if self.transforms[:-1] else self.target

    def compile(self, /, *args: Any, **kwargs: Any) -> Function:
        return self

    def _specialise(self, /, *args: Any, **kwargs: Any) -> Any:
        if staged_call.get() is not None:
            return super()._specialise(*args, **kwargs)
        options, function = self.transforms[-1], self._function
        assert isinstance(options, kinds.BatchedJacobian)
        if options.skips_receiver:
            function, args = functools.partial(function, args[0]), args[1:]
        return _Points(options, function, args, kwargs).jacobian()


class _Points:
    """The batch widened: first as it is, if that is needed, and then with each element moved in each way."""

    def __init__(
        self, options: kinds.BatchedJacobian, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.options, self.function, self.given = options, function, (tuple(args), kwargs)
        self.xp = namespace_of(next(iter(trees.flatten(args)[0]), None))
        in_axes = in_axes_of(options, len(args))
        self.mapped = mapped_leaves(args, kwargs, in_axes, positional_names(function), self.xp.ndarray)
        self.count = batch_length(*self.mapped.values())
        self.leaves, self.tree = trees.flatten(args[0])
        self.inputs = {k: each for k, each in self.mapped.items() if k < len(self.leaves)}
        for array, _, place in self.inputs.values():
            if array.dtype.kind != "f":
                raise TypeError(f"cannot take differences along {place}: it is {array.dtype}; pass real floats")
        self.signs = SIGNS[options.jacobian.mode]
        self.unmoved = int(options.jacobian.primal or len(self.signs) == 1)
        with np.errstate(all="ignore"):
            self._append_small_samples()
        self.directions: dict[int, slice] = {}
        total = 0
        for k, steps in self.steps.items():
            self.directions[k] = slice(total, total + len(steps))
            total += len(steps)
        self.moves = len(self.signs), total
        self.total = self.unmoved + math.prod(self.moves)

    def _append_small_samples(self) -> None:
        """Those with a small element go at the end of the batch once more, to be moved by narrow steps."""
        xp = self.xp
        self.sizes = {k: xp.abs(_by_element(xp.moveaxis(x.array, x.axis, -1))) for k, x in self.inputs.items()}
        self.rules = {k: Steps(self.options.jacobian.mode, [size.dtype], xp) for k, size in self.sizes.items()}
        self.small = xp.flatnonzero(sum(self.rules[k].is_small(size).any(0) for k, size in self.sizes.items()))
        self.steps = {
            k: xp.concatenate([self.rules[k].wide(size), self.rules[k].narrow(size[:, self.small])], 1)
            for k, size in self.sizes.items()
        }
        for k, x in self.mapped.items():
            self.mapped[k] = x._replace(array=xp.concatenate([x.array, x.array.take(self.small, x.axis)], x.axis))
        self.length = self.count + len(self.small)

    def _widened(self, position: int) -> NDArray[Any]:
        array, axis, _ = self.mapped[position]
        copies = self.xp.repeat(self.xp.expand_dims(array, axis), self.total, axis)
        if position in self.inputs:
            points, steps = self.xp.moveaxis(copies, (axis, axis + 1), (0, -1)), self.steps[position]
            elements = self.xp.arange(len(steps))
            where = self.xp.unravel_index(elements, points.shape[1:-1]) if points.ndim > 2 else ()
            for way, sign in enumerate(self.signs):
                first = self.unmoved + way * self.moves[1] + self.directions[position].start
                points[(first + elements, *where)] += sign * steps
        return copies.reshape(*array.shape[:axis], self.total * self.length, *array.shape[axis + 1 :])

    def jacobian(self) -> Any:
        args, kwargs = trees.replaced(self.given, {k: self._widened(k) for k in self.mapped})
        with np.errstate(invalid="ignore" if len(self.small) else None):  # a wide step may leave the domain
            results, tree = trees.flatten(self.function(*args, **kwargs))
        values = [self._by_point(*pair) for pair in zip(results, tree.paths("the result"), strict=True)]
        if self.options.sparse and (tree.node or self.tree.node):
            raise ValueError(ONE_ARRAY_EACH)
        jacobian = tree.build(
            self.tree.build(self._block(y, k) if k in self.inputs else x for k, x in enumerate(self.leaves))
            for y in values
        )
        if not self.options.jacobian.primal:
            return jacobian
        unmoved = (self.xp.moveaxis(y[0, ..., : self.count], -1, self.options.batch_axis) for y in values)
        return tree.build(y.copy() for y in unmoved), jacobian

    def _by_point(self, result: Any, place: str) -> NDArray[Any]:
        """By point, output and sample."""
        y, axis, length = self.xp.asarray(result), self.options.batch_axis, self.total * self.length
        if y.dtype.kind not in "fc":
            raise TypeError(f"a Jacobian needs results that are floats, but {place} is {y.dtype}")
        if not y.ndim or y.shape[axis] != length:
            raise ValueError(
                f"{place} has shape {y.shape}, but its batch_axis={axis} should have the {length} samples that the "
                "function was given"
            )
        y = self.xp.moveaxis(y, axis, -1)
        return self.xp.moveaxis(y.reshape(*y.shape[:-1], self.total, self.length), -2, 0)

    def _block(self, y: NDArray[Any], position: int) -> Any:
        """The derivatives of one result by one input, computed straight into their final order."""
        x, steps = self.inputs[position], self.steps[position]
        outputs, inputs = y.shape[1:-1], self.xp.moveaxis(x.array, x.axis, -1).shape[:-1]
        flat = y.reshape(self.total, math.prod(outputs), self.length)
        moved = flat[self.unmoved :].reshape(*self.moves, *flat.shape[1:])[:, self.directions[position]]
        is_first, is_sparse = self.options.batch_axis == 0, self.options.sparse
        order = (2, 1, 0) if is_first else (1, 2, 0) if is_sparse else (1, 0, 2)
        data = self.xp.empty([(*moved.shape[1:3], self.count)[k] for k in order], y.dtype.type)
        slopes = data.transpose(*np.argsort(order).tolist())
        up, count = moved[0], self.count
        down = moved[1] if len(moved) == 2 else flat[0]
        with np.errstate(all="ignore"):
            self.xp.subtract(up[..., :count], down[..., :count], out=slopes)
            slopes /= len(moved) * steps[:, None, :count]
            wide, step = slopes[..., self.small], steps[:, None, count:]
            narrow = (up[..., count:] - down[..., count:]) / (len(moved) * step)
            terms = abs(wide) * self.xp.maximum(self.sizes[position][:, None, self.small], 1)
            level = abs(up[..., count:]) + terms.sum(0)
            slopes[..., self.small] = self.rules[position].better(wide, narrow, step, level)
        if is_sparse:
            return block_matrix(data, self.options.batch_axis)
        return data.reshape((self.count, *outputs, *inputs) if is_first else (*outputs, *inputs, self.count))


def _by_element(samples_last: NDArray[Any]) -> NDArray[Any]:
    return samples_last.reshape(math.prod(samples_last.shape[:-1]), samples_last.shape[-1])
