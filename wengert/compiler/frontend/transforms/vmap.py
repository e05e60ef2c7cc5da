"""`vmap`: a function staged as the region of a map over samples."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from wengert.arrays import is_array
from wengert.compiler import signature as sig
from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.frontend.arrays.operands import same, with_lengths
from wengert.compiler.frontend.core.exceptions import RaisedError
from wengert.compiler.frontend.core.inputs import leaf_sources
from wengert.compiler.frontend.core.journal import Changes, Unusable
from wengert.compiler.frontend.core.session import ensure, session
from wengert.compiler.frontend.core.values import Arguments, Array, Cell, Keywords, Layout, Numeric, value_of, wrap
from wengert.compiler.frontend.transforms.regions import (
    Callee,
    end_region,
    forbid_outer_changes,
    results_of,
    taken_random_states,
)
from wengert.compiler.function import Spec
from wengert.compiler.mapping import Batching, axes_by_leaf, in_axes_of, lengths_differ, mapped_leaves
from wengert.dialects.builder import Scope
from wengert.dialects.control import For, Map, RaggedError, is_invariant, loop
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import move_axis
from wengert.errors import CompileError

_SEEN_BY_OTHERS = Unusable(
    "a function under vmap writes to a mapped array whose memory other samples may read",
    "let them read a copy of it",
)


class _SharedGeneratorError(Exception):
    """The samples must be staged again, as a loop that carries the generator's state."""


def batch_axes(
    chain: Sequence[kinds.Transform], args: Arguments, keywords: Sequence[Any]
) -> dict[sig.Source, set[int]]:
    """The axes of a call's arrays that its outermost transforms map over. Their lengths are not specialised on."""
    outermost = [transform for transform in reversed(chain) if not isinstance(transform, kinds.Jit)]
    if not (outermost and isinstance(outermost[0], Batching)):
        return {}
    paths = [path for k, thing in enumerate((*args, *keywords)) for path in leaf_sources(sig.CallArgument(k), thing)]
    leaves, tree = trees.flatten((tuple(args), tuple(keywords)))
    remaining = [list(range(len(leaf.shape))) if is_array(leaf) or isinstance(leaf, Spec) else [] for leaf in leaves]
    mapped: dict[sig.Source, set[int]] = {path: set() for path in paths}
    for options in outermost:
        if not isinstance(options, Batching):
            break
        by_leaf = axes_by_leaf(tree, in_axes_of(options, len(args), options.skips_receiver), "in_axes")
        for path, left, axis in zip(paths, remaining, by_leaf, strict=True):
            if axis is not None and -len(left) <= axis < len(left):
                mapped[path].add(left.pop(axis))
        if isinstance(options, kinds.BatchedJacobian):
            break
    return mapped


def vmap(options: kinds.Vmap, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    return Batch(args, kwargs, in_axes_of(options, len(args)), callee.names).run(callee.run, options.out_axes.nest)


class Batch:
    """The arguments of a call, and a map over their samples."""

    index: Value
    """Of the sample that is being staged."""

    def __init__(self, args: Arguments, kwargs: Keywords, in_axes: Any, names: Sequence[str]) -> None:
        self.given = tuple(args), dict(kwargs)
        self.mapped = mapped_leaves(args, kwargs, in_axes, names, Array)
        first, *others = self.mapped.values()
        self.count: Size = first.array.lengths[first.axis]
        for other in others:
            length = other.array.lengths[other.axis]
            ensure(same(self.count, length), ValueError, lengths_differ(first, other), self.count, length)

    def rows(self, array: Array, axis: int) -> Value:
        lengths = [self.count, *array.lengths[:axis], *array.lengths[axis + 1 :]]
        return with_lengths(move_axis(array.value, axis, 0), lengths)

    def run(self, function: Callable[..., Any], out_axes: Any) -> Any:
        """If samples draw from a generator that they share, they run in order, and hand its state on."""
        self.function = function
        self.random_states: list[Cell] = []
        while True:
            with suppress(_SharedGeneratorError):
                return self.over_samples(out_axes)

    def over_samples(self, out_axes: Any) -> Any:
        tensors = [self.rows(array, axis) for array, axis, _ in self.mapped.values()]
        failures: list[RaisedError] = []

        def iteration(index: Value, states: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
            try:
                return self.sample(index, states, rows, out_axes)
            except RaisedError as raised:
                end_region(raised)
                failures.append(raised)
                return list(states)

        starts = [cell.read() for cell in self.random_states]
        try:
            stacks = iter(loop(For if starts else Map, self.count, starts, tensors, iteration))
        except RaggedError:
            raise CompileError(
                "the length of a result differs from sample to sample", "pad it to a fixed length"
            ) from None
        if failures:
            raise failures[0]
        for cell in self.random_states:
            cell.write(next(stacks))
        results = [
            shared if axis is None else _placed(next(stacks), axis)
            for shared, axis in zip(self.shared, self.axes, strict=True)
        ]
        for (array, axis, _), stack in zip(self.written, stacks, strict=True):
            array.assign(with_lengths(move_axis(stack, 0, axis), array.lengths))
        return self.results.holding(results)

    def sample(self, index: Value, states: Sequence[Value], rows: Sequence[Value], out_axes: Any) -> list[Value]:
        self.index = index
        with session().journal.trial(dict(zip(self.random_states, states, strict=True))) as changes:
            samples = self.samples(rows)
            before = {k: sample.cell.value for k, sample in samples.items() if isinstance(sample, Array)}
            args, kwargs = self.arguments(samples)
            self.results = results_of(self.function(*args, **kwargs))
            axes = axes_by_leaf(self.results.tree, out_axes, "out_axes")
            self.axes = [axis for axis, flag in zip(axes, self.results.flags, strict=True) if flag]
            self.shared = [
                _shared(leaf) if axis is None else None
                for leaf, axis in zip(self.results.leaves, self.axes, strict=True)
            ]
            written = [k for k, value in before.items() if samples[k].cell.value is not value]
            self.forbid_overlap(written)
            stacked = [leaf for leaf, axis in zip(self.results.leaves, self.axes, strict=True) if axis is not None]
            yielded = [value_of(leaf) for leaf in (*stacked, *(samples[k] for k in written))]
        advanced = taken_random_states(changes)
        if len(advanced) > len(self.random_states):
            self.random_states = list(advanced)
            raise _SharedGeneratorError
        forbid_outer_changes(changes, "vmap")
        if any(isinstance(value, Value) for value in changes.values()):
            raise CompileError(
                "a function under vmap writes to an array that all samples share",
                "map over it too, or write to a copy",
            )
        self.written = [self.mapped[k] for k in written]
        if written:
            self.forbid_shared_reads(rows)
        return [*(advanced[cell] for cell in self.random_states), *yielded]

    def forbid_overlap(self, written: Sequence[int]) -> None:
        for k in written:
            cells = self.mapped[k].array.cell.candidates
            if any(array.cell in cells for other, (array, *_) in self.mapped.items() if other != k):
                raise _SEEN_BY_OTHERS.error()

    def forbid_shared_reads(self, rows: Sequence[Value]) -> None:
        """A Python loop would show each sample the writes of those before it, in whatever else reads that memory.

        So the sample is staged once more, and thrown away, with that memory out of its reach.
        """
        hidden: Changes = {cell: _SEEN_BY_OTHERS for array, *_ in self.written for cell in array.cell.candidates}
        with Scope(()) as scope, session().journal.trial(hidden):
            args, kwargs = self.arguments(self.samples(rows))
            self.function(*args, **kwargs)
        scope.body.drop_all_references()

    def samples(self, rows: Sequence[Value]) -> dict[int, Any]:
        return {k: _sample_of(*self.mapped[k][:2], row) for k, row in zip(self.mapped, rows, strict=True)}

    def arguments(self, samples: Mapping[int, Any]) -> Any:
        """The arguments of one sample. A pytree with nothing mapped in it is passed as it is."""
        return trees.replaced(self.given, samples, session().made)


def _sample_of(array: Array, axis: int, row: Value) -> Any:
    if not row.shape:
        return wrap(row)
    return array.lookalike(row, array.layout if axis == 0 else min(array.layout, Layout.ORDERED))


def _shared(leaf: object) -> Any:
    if isinstance(leaf, Numeric) and not is_invariant(leaf.value):
        raise ValueError("out_axes is None for a result that may differ from sample to sample: compute it outside")
    return wrap(leaf.value) if isinstance(leaf, Numeric) else leaf


def _placed(stack: Value, axis: int) -> Array:
    return Array.of(move_axis(stack, 0, normalize_axis_index(axis, stack.ndim)))
