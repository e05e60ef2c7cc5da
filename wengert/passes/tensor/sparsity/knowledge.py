"""What a dependence function can know of each value, when it is told the integers and booleans but not the floats.

| a value is | if | and becomes |
| --- | --- | --- |
| known | it follows from integers, booleans and constants | itself |
| active | it has a derivative by the first argument | a mask for each element |
| opaque | even its lengths are unknown | one mask for all its elements, if it is active |

Code is *speculated* where an unknown value decides whether it runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from wengert.dialects.builder import Constant
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import UNBOUNDED, If, Loop, While, deciders
from wengert.dialects.dataflow import Dataflow, reach
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Body, Extent, Op, Size, Value
from wengert.dialects.shapes import AssumeShape, Barrier, Dim, Pack, Reshape, Sized, Transpose
from wengert.passes.tensor.autodiff.forward import is_differentiable

_PRODUCTS = {"multiply", "fusible_multiply", "chain"}
_ARITHMETIC = _PRODUCTS | {"add", "accumulate", "subtract", "negative", "divide", "where", "convert"}
"""What keeps constant floats known. A discontinuous function could jump if a sum were done in another order."""

_UNDERSTOOD = (
    *(Constant, Sized, Dim, Barrier, Pack, Transpose, Elementwise, Reduce, Dot),
    *(Gather, Scatter, Update, If, Loop),
)


class _Lengths(NamedTuple):
    """Stands for the lengths of a tensor, as the tensor stands for its elements."""

    of: Value


class Lineage(NamedTuple):
    """A tensor is `root`, after some writes."""

    root: Value
    writes: tuple[Op, ...] = ()


class Knowledge:
    """For a function with no calls."""

    def __init__(self, body: Body) -> None:
        self.active = Dataflow(body, is_differentiable).dependents(body.arguments[:1])
        self._flow = Dataflow(body)
        self._indices = {value for op in body.nested() for value in _indices(op)}
        edges: defaultdict[Any, list[Any]] = defaultdict(list)
        places = list(_with_deciders(body))
        for op, around in places:
            for source, target in self._edges(op, around):
                edges[source].append(target)
        floats = [value for value in body.arguments if value.dtype.kind == "f"]
        self._unknown: set[Any] = reach([*floats, *(op.result for op in body.nested() if _is_rounded(op))], edges)
        self.speculated = {op for op, around in places if not all(map(self.is_known, around))}
        self.checking: set[Op] = set()
        """The checks whose conditions are known, and the ops around them."""
        self.abandoning: set[Op] = set()
        """Of those, the ones that must not raise: a failure only shows that the program does not get past them."""
        self._sort_checks(body)

    def is_known(self, value: Value) -> bool:
        return value not in self._unknown

    def is_opaque(self, value: Value) -> bool:
        return _Lengths(value) in self._unknown

    def matters(self, value: Value) -> bool:
        """Whether the dependence function has a use for the value, if only for its lengths."""
        return self.is_known(value) or value in self.active or (None in value.shape and not self.is_opaque(value))

    def speculates(self, op: Op) -> bool:
        return not all(map(self.is_known, deciders(op)))

    def _sort_checks(self, body: Body) -> None:
        for op in body:
            for inner in op.bodies:
                self._sort_checks(inner)
                for found in (self.checking, self.abandoning):
                    if not found.isdisjoint(inner):
                        found.add(op)
            if isinstance(op, Check) and self.is_known(op.condition):
                self.checking.add(op)
                if op in self.speculated or not all(map(self.is_known, op.details)):
                    self.abandoning.add(op)

    def _edges(self, op: Op, around: Sequence[Value]) -> Iterator[tuple[Any, Any]]:
        """Pairs where the second is unknown if the first is."""
        yield from [(_Lengths(op.source), op.result)] if isinstance(op, Dim) else op.flows()
        if not isinstance(op, _UNDERSTOOD):  # we cannot tell when it is safe to run
            yield from ((decider, result) for decider in around for result in op.outputs)
        for value in (*op.outputs, *(argument for body in op.bodies for argument in body.arguments)):
            if None in value.shape:
                yield _Lengths(value), value
                yield from ((source, _Lengths(value)) for source in _length_sources(op, value))
        if isinstance(op, Loop):
            yield from ((op.index, rows.argument) for rows in op.rows)
            yield from ((decider, op.index) for decider in ([op.count] if self._can_enumerate(op) else deciders(op)))

    def _can_enumerate(self, op: Loop) -> bool:
        """Whether a loop that may stop early is better followed through all its iterations, to keep its index known."""
        bounded = isinstance(op, While) and op.count.constant != UNBOUNDED
        return bounded and not self._indices.isdisjoint(self._flow.dependents([op.index]))


def _is_rounded(op: Op) -> bool:
    if not isinstance(op, Elementwise) or op.inputs[-1].dtype.kind != "f":
        return False
    return op.result.dtype.kind != "f" or op.primitive.name not in _ARITHMETIC


def _indices(op: Op) -> Sequence[Value]:
    return (
        op.inputs[1:] if isinstance(op, Slice | Gather) else op.inputs[2:] if isinstance(op, Update | Scatter) else ()
    )


def _with_deciders(body: Body, around: Sequence[Value] = ()) -> Iterator[tuple[Op, Sequence[Value]]]:
    """Every op inside, with the values that say whether it runs."""
    for op in body:
        yield op, around
        for inner in op.bodies:
            yield from _with_deciders(inner, [*around, *deciders(op)])


def _origin(extent: Size | Extent) -> Size | Extent:
    op = extent.producer if isinstance(extent, Value) else None
    return Extent(op.source, op.axis) if isinstance(op, Dim) else extent


def _length_sources(op: Op, value: Value) -> Iterator[Value | _Lengths]:
    """What the lengths of a result of `op`, or of an argument of its region, depend on."""
    for axis, extent in enumerate(value.extents):
        if extent == Extent(value, axis):
            yield from _arriving(op, value, axis)
        elif not isinstance(extent, int):
            yield _Lengths(extent.tensor) if isinstance(extent, Extent) else extent


def _arriving(op: Op, value: Value, axis: int) -> Iterable[Value | _Lengths]:
    """The same for a length that has no name. It depends on the path taken, unless all paths evidently agree."""

    def length(tensor: Value) -> Size | Extent:
        return _origin(tensor.extents[axis])

    if isinstance(op, If):
        first, second = (body.yielded[op.outputs.index(value)] for body in op.bodies)
        return [_Lengths(first), _Lengths(second), *([] if length(first) == length(second) else deciders(op))]
    if not isinstance(op, Loop):
        return [value]
    for start, argument, yielded, _ in op.carries:
        if value is argument:
            steady = length(yielded) in (length(start), length(argument))
            return [_Lengths(start), _Lengths(yielded), *([] if steady else deciders(op))]
    return [_Lengths(source) for source, target in op.flows() if target is value]


def predecessor(value: Value) -> Lineage | None:
    """The tensor that the op which made `value` changed in place, on every path."""
    op = value.producer
    match op:
        case Update() | Scatter():
            return Lineage(op.target, (op,))
        case AssumeShape():
            return Lineage(op.source)
        case Reshape() if op.speculatable:
            return Lineage(op.source)
        case If() if value.shape:
            first, second = (lineage(body.yielded[op.outputs.index(value)], body) for body in op.bodies)
            if first.root is second.root and first.root.ty is value.ty:
                return Lineage(first.root, first.writes + second.writes)
        case Loop() if value.shape:
            for start, argument, yielded, result in op.carries:
                if result is value and (inner := lineage(yielded, op.body)).root is argument:
                    return Lineage(start, inner.writes)
    return None


def lineage(value: Value, body: Body) -> Lineage:
    """How `value` came about, as far back as the ops of `body` only change it in place."""
    writes: tuple[Op, ...] = ()
    while value.producer is not None and value.producer.parent is body and (step := predecessor(value)):
        value, writes = step.root, writes + step.writes
    return Lineage(value, writes)
