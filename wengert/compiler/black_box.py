"""Jacobians of a vectorized black box, by finite differences from one call of it on all the perturbed points."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.arrays import namespace_of
from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.differences import ROUNDINGS, SIGNS, Steps
from wengert.compiler.function import Function, staged_call
from wengert.compiler.mapping import batch_length, in_axes_of, mapped_leaves, positional_names
from wengert.compiler.sparse.blocks import ONE_ARRAY_EACH, block_matrix

_LEEWAY = 1e-3
"""How far the rest of the batch may change a result, as a share of its range. An adaptive solver's steps do that."""


class BlackBox(Function):
    """A batched Jacobian that compiles nothing. It calls its function on a copy of the batch for each point."""

    _keeps_samples_apart = False
    """Whether the function has passed the test that its samples do not affect each other."""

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
        points = _Points(options, function, args, kwargs)
        values = points.evaluate()
        if points.is_coarser(values):
            points = _Points(options, function, args, kwargs, [y.dtype for y in values])
            values = points.evaluate()
        if points.count and not self._keeps_samples_apart:
            points.check_samples_are_apart(values)
            self._keeps_samples_apart = True
        return points.jacobian(values)


class _Points:
    """Copies of the batch: one unchanged if that is needed, then one for each element and each sign of its step."""

    def __init__(
        self,
        options: kinds.BatchedJacobian,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        result_dtypes: Sequence[np.dtype[Any]] = (),
    ) -> None:
        self.result_dtypes = result_dtypes
        self.options, self.function, self.given = options, function, (tuple(args), kwargs)
        self.xp = namespace_of(next(iter(trees.flatten(args)[0]), None))
        in_axes = in_axes_of(options, len(args))
        self.mapped = mapped_leaves(args, kwargs, in_axes, positional_names(function), self.xp.ndarray)
        for array, _, place in self.mapped.values():
            _refuse_masked(array, place)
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
        """Samples that have a small element are appended to the batch a second time, to get the narrow step."""
        xp = self.xp
        self.sizes = {k: xp.abs(_by_element(xp.moveaxis(x.array, x.axis, -1))) for k, x in self.inputs.items()}
        self.rules = {
            k: Steps(self.options.jacobian.mode, [size.dtype, *self.result_dtypes], xp)
            for k, size in self.sizes.items()
        }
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

    def _call(self, batches: dict[int, NDArray[Any]], copies: int, length: int) -> list[NDArray[Any]]:
        args, kwargs = trees.replaced(self.given, batches)
        with np.errstate(invalid="ignore" if len(self.small) else None):  # a wide step may leave the domain
            results, self.result_tree = trees.flatten(self.function(*args, **kwargs))
        places = self.result_tree.paths("the result")
        return [self._by_point(y, place, copies, length) for y, place in zip(results, places, strict=True)]

    def evaluate(self) -> list[NDArray[Any]]:
        batches = {k: self._widened(k) for k in self.mapped}
        self.probed = [-1, 0, -1] + [-1] * (self.total * self.length == 3)  # a batch of another length
        self.probe = {k: batches[k].take(self.probed if self.count else [], x.axis) for k, x in self.mapped.items()}
        return self._call(batches, self.total, self.length)

    def is_coarser(self, values: Sequence[NDArray[Any]]) -> bool:
        """Whether a result has fewer digits than an input, so that its steps would be lost in rounding."""
        return any(np.finfo(y.dtype).nmant < np.finfo(x.dtype).nmant for y in values for x in self.sizes.values())

    def check_samples_are_apart(self, values: list[NDArray[Any]]) -> None:
        """A few of the points must give the same results when they are evaluated as a batch of their own."""
        values[:] = [y.copy() for y in values]  # the function may use its result's memory again
        again = self._call(self.probe, len(self.probed), 1)
        for y, alone, place in zip(values, again, self.result_tree.paths("the result"), strict=True):
            before, finite = y[self.probed, ..., self.probed], y[self.xp.isfinite(y)]
            with np.errstate(all="ignore"):
                spread = abs(finite - finite[0]).max() if finite.size else 0
                bound = _LEEWAY * spread + ROUNDINGS * np.finfo(y.dtype).eps * abs(before)
                if (abs(alone[..., 0] - before) > bound).any():
                    raise ValueError(
                        f"{place} for one sample changes with the rest of the batch, which finite differences with "
                        "vectorized=True cannot allow: compute what is shared outside, and pass it as an argument"
                    )

    def jacobian(self, values: Sequence[NDArray[Any]]) -> Any:
        tree = self.result_tree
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

    def _by_point(self, result: Any, place: str, copies: int, samples: int) -> NDArray[Any]:
        """One result, checked and reshaped to `(points, *outputs, samples)`."""
        _refuse_masked(result, place)
        y, axis, length = self.xp.asarray(result), self.options.batch_axis, copies * samples
        if y.dtype.kind not in "fc":
            raise TypeError(f"a Jacobian needs results that are floats, but {place} is {y.dtype}")
        if not y.ndim or y.shape[axis] != length:
            raise ValueError(
                f"{place} has shape {y.shape}, but its batch_axis={axis} should have the {length} samples that the "
                "function was given"
            )
        y = self.xp.moveaxis(y, axis, -1)
        return self.xp.moveaxis(y.reshape(*y.shape[:-1], copies, samples), -2, 0)

    def _block(self, y: NDArray[Any], position: int) -> Any:
        """The derivatives of one result by one input, computed straight into their final order."""
        x, steps = self.inputs[position], self.steps[position]
        outputs, inputs = y.shape[1:-1], self.xp.moveaxis(x.array, x.axis, -1).shape[:-1]
        flat = y.reshape(self.total, math.prod(outputs), self.length)
        moved = flat[self.unmoved :].reshape(*self.moves, *flat.shape[1:])[:, self.directions[position]]
        is_first, is_sparse = self.options.batch_axis == 0, self.options.sparse
        order = (2, 1, 0) if is_first else (1, 2, 0) if is_sparse else (1, 0, 2)
        data = self.xp.empty([(*moved.shape[1:3], self.count)[k] for k in order], y.dtype.type)
        derivatives = data.transpose(*np.argsort(order).tolist())
        up, count = moved[0], self.count
        down = moved[1] if len(moved) == 2 else flat[0]
        with np.errstate(all="ignore"):
            self.xp.subtract(up[..., :count], down[..., :count], out=derivatives)
            derivatives /= len(moved) * steps[:, None, :count]
            wide, step = derivatives[..., self.small], steps[:, None, count:]
            narrow = (up[..., count:] - down[..., count:]) / (len(moved) * step)
            terms = abs(wide) * self.xp.maximum(self.sizes[position][:, None, self.small], 1)
            level = abs(up[..., count:]) + terms.sum(0)
            derivatives[..., self.small] = self.rules[position].better(wide, narrow, step, level)
        if is_sparse:
            return block_matrix(data, self.options.batch_axis)
        return data.reshape((self.count, *outputs, *inputs) if is_first else (*outputs, *inputs, self.count))


def _by_element(samples_last: NDArray[Any]) -> NDArray[Any]:
    return samples_last.reshape(math.prod(samples_last.shape[:-1]), samples_last.shape[-1])


def _refuse_masked(array: object, place: str) -> None:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{place} is a masked array, and a Jacobian has no mask: use `.filled(np.nan)`")
