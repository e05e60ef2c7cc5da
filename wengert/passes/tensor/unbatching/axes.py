"""The states of the analysis: where a batch lies in a tensor, and what follows from that about lengths and indices.

Nothing here asks whether two lengths happen to be equal: an axis is the batch only if the batch flowed into it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from wengert.dialects.batches import Nonzero
from wengert.dialects.builder import known
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather
from wengert.dialects.ir import Extent, Op, Value
from wengert.dialects.primitives import convert, less, multiply, not_equal
from wengert.dialects.shapes import AssumeShape, Broadcast, Dim, Iota, Reshape, Transpose
from wengert.passes.tensor.axis_rules import AxisLabels, Length, axis_labels, canonical, evidently_same


class BatchAxis(NamedTuple):
    """The samples lie along `axis`, which a reshape may have merged from three: `outer`, the batch, and `inner`."""

    axis: int
    outer: int = 1
    inner: int = 1
    selection: Value | None = None
    """If the axis holds only what a mask selected: the positions that it selected."""

    @property
    def share(self) -> int:
        """How much of the axis one sample has."""
        return self.outer * self.inner

    def at(self, axis: int) -> "BatchAxis":
        return self._replace(axis=axis)


class Count(NamedTuple):
    """How many elements a mask selected. As a length it stands for each sample's own count."""

    selection: Value


class Mixed(NamedTuple):
    """It may depend on several samples, because of `op`. That is an error only if it reaches a result."""

    op: Op
    cause: str


class Kind(Enum):
    SHARED = auto()
    """It depends on no sample."""
    LOCAL = auto()
    """All of it belongs to one sample, as in a map over the batch."""
    TERM = auto()
    """A backward rule's sum of cotangents over the batch, of which each sample gives its own term. See `terms.py`."""


State: TypeAlias = BatchAxis | Count | Mixed | Kind


class States:
    """The state of each value of a region, and what follows from those about its lengths and its ops."""

    def __init__(self, count: Value) -> None:
        self.count = count
        self.states: dict[Value, State] = {}
        self.parts: dict[Op, dict[int, BatchAxis]] = {}
        """For each op that gives a sample's part of its result: the operands that it takes a part of, by position."""

    def __getitem__(self, value: Value) -> State:
        return self.states.get(value, Kind.SHARED)

    def multiple(self, length: Length) -> int | None:
        """How many times the batch's length this is, whatever that may be."""
        if isinstance(length, Extent):
            state, extent = self[length.tensor], length.tensor.extents[length.axis]
            if isinstance(state, BatchAxis) and state.axis == length.axis:
                return None if state.selection else state.share
            return None if extent == length else self.multiple(extent)
        length = known(length)
        if not isinstance(length, Value):
            return None if length else 0
        op = length.producer
        if isinstance(op, Dim):
            return self.multiple(Extent(op.source, op.axis))
        return 1 if length is self.count else self._arithmetic(op) if isinstance(op, Elementwise) else None

    def _arithmetic(self, op: Elementwise) -> int | None:
        if op.result.dtype != self.count.dtype:
            return None
        operands = op.inputs[op.primitive.conditions :]
        match op.primitive.name, *map(self.multiple, operands), *map(known, operands):
            case "negative", int(a), _:
                return -a
            case "add" | "subtract" as name, int(a), int(b), _, _:
                return a + b if name == "add" else a - b
            case ("multiply", int(a), _, _, int(factor)) | ("multiply", _, int(a), int(factor), _):
                return a * factor
            case "floor_divide", int(a), _, _, int(divisor) if divisor and a % divisor == 0:
                return a // divisor
            case "maximum" | "minimum" as name, int(a), int(b), _, _:
                return max(a, b) if name == "maximum" else min(a, b)
            case "where", int(a), int(b), _, _ if a == b:
                return a
        return None

    def measured(self, op: Op) -> int | None:
        """If `op` reads the length of a batch axis: how many times the batch's length that is."""
        return self.multiple(op.result) if isinstance(op, Dim) else None

    def same(self, a: Length, b: Length) -> bool:
        """Whether two lengths are equal for every batch."""
        return evidently_same(a, b) or (self.multiple(a) is not None and self.multiple(a) == self.multiple(b))

    def labels(self, op: Op) -> AxisLabels:
        if (
            isinstance(op, Gather)
            and is_dynamic_broadcast(op)
            and self.same(Extent(op.source, 0), Extent(op.indices[0], 0))
        ):
            return AxisLabels([range(op.source.ndim)], range(op.result.ndim))
        return axis_labels(op, self.same)

    def passed_through(self, op: Op, position: int, batch: BatchAxis) -> BatchAxis | None:
        """Where the result has the batch that the operand at `position` has, if `op` keeps the samples apart."""
        if isinstance(op, Reshape):
            return reshaped(batch, op.source.extents, op.sizes)
        labels = self.labels(op)
        axis = labels.result_axis(labels.of(position, batch.axis))
        return None if axis is None else batch.at(axis)

    def sources(self, op: Op, batch: BatchAxis) -> dict[int, BatchAxis] | None:
        """The operands that one sample's part of the result needs only a part of, by position, if that can be told."""
        if isinstance(op, Reshape):
            found = reshaped(batch, op.sizes, op.source.extents)
            return None if found is None else {0: found}
        labels = self.labels(op)
        axes = labels.operand_axes(labels.result[batch.axis]) if labels.operands else {}
        parts = {position: batch.at(axis) for position, axis in axes.items()}
        return parts if parts or isinstance(op, Broadcast | Iota) else None

    def numbering(self, value: Value) -> tuple[BatchAxis, tuple[int, int]] | None:
        """If each element of these indices points into its own sample: their batch, and the `outer` and `inner` of
        the axis that they point into.
        """
        op, state = value.producer, self[value]
        if isinstance(op, Iota):
            return (BatchAxis(0), (1, 1)) if self.multiple(op.sizes[0]) == 1 else None
        if isinstance(op, Nonzero):
            return (state, self.parts[op][0][1:3]) if isinstance(state, BatchAxis) and op in self.parts else None
        if isinstance(op, Elementwise):
            return self._renumbered(op)
        if not isinstance(op, AssumeShape | Broadcast | Transpose | Reshape | Gather):
            return None
        if (found := self.numbering(op.source)) is None:
            return None
        moved = self.passed_through(op, 0, found[0])
        return None if moved is None else (moved, found[1])

    def _renumbered(self, op: Elementwise) -> tuple[BatchAxis, tuple[int, int]] | None:
        """The arithmetic that indexing does to positions: it wraps negative ones, and unravels flat ones."""
        name, first, last = op.primitive.name, op.inputs[0], op.inputs[-1]
        if name == "where":
            tested = less.operands_of(first)
            return self.numbering(last) if tested and tested[0] is last and _scalar(tested[1]) == 0 else None
        if name not in ("floor_divide", "remainder") or last.shape or (found := self.numbering(first)) is None:
            return None
        batch, (outer, inner) = found
        if name == "remainder":
            return (batch, (1, inner)) if self.multiple(last) == inner else None
        divisor = _scalar(last) or 0
        return (batch, (outer, inner // divisor)) if divisor > 0 and inner % divisor == 0 else None


def _scalar(value: Value) -> int | None:
    return None if value.shape or value.constant is None else int(value.constant)


def is_dynamic_broadcast(op: Gather) -> bool:
    """Whether it is how a run-time length broadcasts: the positions in order, times a flag that the length is not 1."""
    factors = multiply.operands_of(op.indices[0])
    if len(op.indices) > 1 or not factors or not isinstance(factors[0].producer, Iota):
        return False
    flag = convert.operands_of(factors[1])
    compared = flag and not_equal.operands_of(flag[0])
    if not compared or _scalar(compared[1]) != 1:
        return False
    return evidently_same(compared[0], Extent(op.source, 0))


def reshaped(batch: BatchAxis, old: Sequence[Length], new: Sequence[Length]) -> BatchAxis | None:
    """Where a reshape takes the batch: to an axis whose neighbours hold a whole part of what lay on either side."""
    found = []
    for axis in range(len(new)):
        if 0 in old and not evidently_same(new[axis], old[batch.axis]):
            continue  # with no elements, any length would fit
        outer = _quotient([*old[: batch.axis], batch.outer], new[:axis])
        inner = _quotient([*old[batch.axis + 1 :], batch.inner], new[axis + 1 :])
        if outer and inner and (batch.selection is None or outer * inner == 1):
            found.append(BatchAxis(axis, outer, inner, batch.selection))
    return min(found, key=lambda each: (isinstance(new[each.axis], int), each.share), default=None)


def _quotient(above: Sequence[Length], below: Sequence[Length]) -> int | None:
    """The product of some lengths over that of others, if that is a whole number whatever the run-time ones are."""
    sides = [list(map(canonical, side)) for side in (above, below)]
    unknown = [Counter(n for n in side if not isinstance(n, int)) for side in sides]
    a, b = (math.prod(n for n in side if isinstance(n, int)) for side in sides)
    if unknown[0] != unknown[1]:
        return None
    return 1 if a == b else a // b if b and a % b == 0 else None
