"""How an axis passes through an op, for the passes that take a batch apart into its samples.

An op's axes are labelled as in an einsum. Axes with the same label correspond position by position, and a label that
the result lacks is summed over. An axis along which the op does anything else, such as shifting or gathering, has the
label `None`. So an op can be computed one position at a time along any label.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from wengert.dialects.builder import Constant, known
from wengert.dialects.contraction import Dot, Reduce, dot_or_scale, reduce
from wengert.dialects.control import If, Loop
from wengert.dialects.derivatives import Adjoint, Annotation
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Gather, Scatter, Slice, Update, Window, read
from wengert.dialects.ir import Extent, Op, Size, Value
from wengert.dialects.linalg import Factorization, Routine, RowOperation
from wengert.dialects.lines import LineOperation
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Empty,
    Iota,
    Pack,
    Reshape,
    Transpose,
    broadcast,
    static_shape,
    transpose,
)
from wengert.passes.tensor.rule_table import RuleTable

Label: TypeAlias = int | str | None
Length: TypeAlias = Size | Extent
SameLength: TypeAlias = Callable[[Length, Length], bool]


class AxisLabels(NamedTuple):
    operands: Sequence[Sequence[Label]]
    """Those of the first operands. The rest are scalars, or have no axis with a label."""
    result: Sequence[Label]

    def of(self, position: int, axis: int) -> Label:
        return self.operands[position][axis] if position < len(self.operands) else None

    def result_axis(self, label: Label) -> int | None:
        return None if label is None else _axis(self.result, label)

    def operand_axes(self, label: Label) -> dict[int, int]:
        """The axis with this label, by the position of each operand that has one."""
        axes = {} if label is None else {position: _axis(term, label) for position, term in enumerate(self.operands)}
        return {position: axis for position, axis in axes.items() if axis is not None}


class AxisRule(NamedTuple):
    labels: Callable[[Any, SameLength], AxisLabels]
    without_axis: Callable[[Any, Sequence[Value], Any], Value] | None = None
    """Emits the op at one position along a label, from operands that lack that axis."""


def _axis(term: Sequence[Label], label: Label) -> int | None:
    return next((axis for axis, own in enumerate(term) if own == label), None)


def canonical(length: Length) -> Length:
    """The same length, traced back to where it is defined. Two that are evidently equal are then `==`."""
    if isinstance(length, Value) and isinstance(op := length.producer, Dim):
        length = Extent(op.source, op.axis)
    if isinstance(length, Extent):
        extent = length.tensor.extents[length.axis]
        return length if extent == length else canonical(extent)
    return known(length)


def evidently_same(a: Length, b: Length) -> bool:
    return canonical(a) == canonical(b)


def axis_labels(op: Op, same: SameLength = evidently_same) -> AxisLabels:
    """Empty for an op with no rule. `same` decides whether a window takes the whole of an axis."""
    rule = AXIS_RULES.rule_for(op)
    return rule.labels(op, same) if rule else AxisLabels((), ())


def without_axis(op: Op, operands: Sequence[Value], label: Label) -> Value:
    rule = AXIS_RULES.rule_for(op)
    assert rule is not None and rule.without_axis is not None, f"{op.name} cannot lose an axis"
    return rule.without_axis(op, operands, label)


def _elementwise(op: Op, same: SameLength) -> AxisLabels:
    return AxisLabels([range(operand.ndim) for operand in op.inputs], range(op.result.ndim))


def _host_call(op: HostCall, same: SameLength) -> AxisLabels:
    return _elementwise(op, same) if op.elementwise else AxisLabels((), ())


def _line_operation(op: LineOperation, same: SameLength) -> AxisLabels:
    source, result = ([axis if axis < op.axis else None for axis in range(x.ndim)] for x in (op.source, op.result))
    return AxisLabels([source], result)


def _broadcast(op: Broadcast, same: SameLength) -> AxisLabels:
    return AxisLabels([op.axes], range(op.result.ndim))


def _transpose(op: Transpose, same: SameLength) -> AxisLabels:
    return AxisLabels([range(op.source.ndim)], op.order)


def _reduce(op: Reduce, same: SameLength) -> AxisLabels:
    is_sum = op.combiner == "accumulate"
    return AxisLabels([[axis if is_sum or axis not in op.axes else None for axis in range(op.source.ndim)]], op.kept)


def _dot(op: Dot, same: SameLength) -> AxisLabels:
    return AxisLabels(op.labels[:2], op.labels[2])


def _concatenate(op: Concatenate, same: SameLength) -> AxisLabels:
    labels = [None if axis == op.axis else axis for axis in range(op.result.ndim)]
    return AxisLabels([labels] * len(op.arguments), labels)


def _windowed(
    tensor: Value, window: Window, lengths: Sequence[Length], same: SameLength
) -> tuple[list[Label], list[Label]]:
    """The labels of a tensor and of a window on it with these lengths. Only an axis that is taken whole has one."""
    kept = [axis for axis, span in enumerate(window) if span.step]
    of_window: list[Label] = [
        axis if (window[axis].start, window[axis].step) == (0, 1) and same(length, Extent(tensor, axis)) else None
        for axis, length in zip(kept, lengths, strict=True)
    ]
    return [axis if axis in of_window else None for axis in range(tensor.ndim)], of_window


def _slice(op: Slice, same: SameLength) -> AxisLabels:
    source, result = _windowed(op.source, op.window, op.sizes, same)
    return AxisLabels([source], result)


def _update(op: Update, same: SameLength) -> AxisLabels:
    lengths = [Extent(op.piece, axis) for axis in range(op.piece.ndim)]
    target, piece = _windowed(op.target, op.window_for([0] * op.piece.ndim), lengths, same)
    return AxisLabels([target, piece], target)


def _gather(op: Gather, same: SameLength) -> AxisLabels:
    rank, count = op.indices[0].ndim, len(op.indices)
    source = [*[None] * count, *range(rank, op.result.ndim)]
    return AxisLabels([source, *[range(rank)] * count], range(op.result.ndim))


def _scatter(op: Scatter, same: SameLength) -> AxisLabels:
    rest = range(len(op.indices), op.target.ndim)
    target = [*[None] * len(op.indices), *rest]
    return AxisLabels([target, [*[None] * op.indices[0].ndim, *rest]], target)


def _renumbered(axes: Iterable[int], removed: int) -> list[int]:
    return [axis - (axis > removed) for axis in axes if axis != removed]


def _elementwise_without(op: Elementwise, operands: Sequence[Value], label: int) -> Value:
    return op.primitive(*operands, dtype=op.result.dtype)


def _broadcast_without(op: Broadcast, operands: Sequence[Value], label: int) -> Value:
    lengths = [length for axis, length in enumerate(static_shape(op.result)) if axis != label]
    return broadcast(operands[0], lengths, _renumbered(op.axes, label))


def _transpose_without(op: Transpose, operands: Sequence[Value], label: int) -> Value:
    return transpose(operands[0], _renumbered(op.order, label))


def _reduce_without(op: Reduce, operands: Sequence[Value], label: int) -> Value:
    return reduce(operands[0], _renumbered(op.axes, label), op.combiner)


def _dot_without(op: Dot, operands: Sequence[Value], label: str) -> Value:
    return dot_or_scale(operands[0], operands[1], [term.replace(label, "") for term in op.labels], op.chain)


def _slice_without(op: Slice, operands: Sequence[Value], label: int) -> Value:
    window = [span._replace(start=known(start)) for span, start in zip(op.window, operands[1:], strict=True)]
    return read(operands[0], window[:label] + window[label + 1 :])


AXIS_RULES = RuleTable[AxisRule](
    "axis",
    {
        Elementwise: AxisRule(_elementwise, _elementwise_without),
        Broadcast: AxisRule(_broadcast, _broadcast_without),
        Transpose: AxisRule(_transpose, _transpose_without),
        Reduce: AxisRule(_reduce, _reduce_without),
        Dot: AxisRule(_dot, _dot_without),
        Slice: AxisRule(_slice, _slice_without),
        AssumeShape: AxisRule(_elementwise),
        Barrier: AxisRule(_elementwise),
        HostCall: AxisRule(_host_call),
        LineOperation: AxisRule(_line_operation),
        Concatenate: AxisRule(_concatenate),
        Update: AxisRule(_update),
        Gather: AxisRule(_gather),
        Scatter: AxisRule(_scatter),
    },
    without_rule={
        "it has no tensor operand, or no tensor result": (Constant, Empty, Iota, Pack, Dim, Check),
        "it merges and splits axes, which `unbatching.axes.reshaped` follows by their lengths": (Reshape,),
        "it is taken to mix the positions of every axis": (Factorization, RowOperation, Routine),
        "it depends on its body": (If, Loop, Call, Annotation, Adjoint),
    },
)
