"""Which arrays the generated code may write to in place. The IR's updates make new values, and NumPy's do not."""

from collections import defaultdict
from collections.abc import Iterator

from wengert.dialects.control import If, Loop
from wengert.dialects.dataflow import reach
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.shapes import AssumeShape, Barrier, Broadcast, Reshape, Transpose


def viewed(value: Value) -> Value | None:
    """The array that NumPy may make `value` a view of."""
    op = value.producer
    is_view = isinstance(op, Barrier | Broadcast | Reshape | Slice | AssumeShape | Transpose)
    is_row = isinstance(op, Gather) and not op.indices[0].shape
    return op.inputs[0] if op and (is_view or is_row) and value.shape and op.inputs[0].shape else None


def _shared(op: Op) -> Iterator[tuple[Value, Value]]:
    """Pairs of values that may be the same memory."""
    if isinstance(op, Update | Scatter):
        yield op.target, op.result
    elif isinstance(op, If):
        yield from (pair for body in op.bodies for pair in zip(body.yielded, op.outputs, strict=True))
    elif isinstance(op, Loop):
        yield from ((carry.argument, value) for carry in op.carries for value in carry)
        yield from op.rows
    elif isinstance(op, Call):
        yield from ((a, b) for a in (*op.inputs, *op.outputs) for b in op.outputs)
    elif op.outputs and (source := viewed(op.outputs[0])) is not None:
        yield source, op.result


def changeable(body: Body) -> set[Value]:
    """The arrays that may share memory with one that is written to. Only these need a single owner."""
    edges: defaultdict[Value, list[Value]] = defaultdict(list)
    for a, b in (pair for op in body.nested() for pair in _shared(op) if pair[0].shape and pair[1].shape):
        edges[a].append(b)
        edges[b].append(a)
    return reach((op.target for op in body.nested() if isinstance(op, Update | Scatter)), edges)


class Region:
    """What one region owns, and until when it needs it. Times are positions of its ops, and the yield comes last."""

    def __init__(self, body: Body, rows: dict[Value, Value]) -> None:
        self.now = -1
        self.ops = [*body, body.terminator]
        self.owned: set[Value] = set()
        self._rows = rows
        self._last_use = {self.base(value): time for time, op in enumerate(self.ops) for value in op.needs()}

    def base(self, value: Value) -> Value:
        while (source := viewed(value) or self._rows.get(value)) is not None:
            value = source
        return value

    def is_spare(self, value: Value) -> bool:
        """Whether the region owns this array, and no later op needs any view of it."""
        base = self.base(value)
        while value is not base:
            if isinstance(value.producer, Broadcast) and value.producer.repeats_elements:
                return False
            value = viewed(value) or base
        return base in self.owned and self._last_use.get(base, -1) <= self.now
