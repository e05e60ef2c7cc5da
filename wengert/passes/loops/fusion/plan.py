"""Which tensors of a region are computed element by element where they are read, and never stored.

A tensor is *inlined* when one loop nest reads it, through one chain of views, and reads no element twice. So
fusion repeats no work, except for single operations on broadcasts or on one tensor, which cost less than storage.

No read is moved past a write to the same memory, which could then not be done in place. The plan is one backward walk
over the region.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import Loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.shapes import AssumeShape, Broadcast, Concatenate, Iota, Transpose
from wengert.passes.analysis.aliasing import base, consumed
from wengert.passes.loops.fusion.products import is_called
from wengert.passes.loops.fusion.windows import covers_most, placed, shifts_rows
from wengert.passes.thresholds import thresholds

DEEPEST = 64
"""The longest chain of inlined ops. `merge` joins the pieces of a longer one."""


@dataclass
class _Reads:
    """How a tensor is read, by all its users together."""

    routes: set[tuple[Op, ...]] = field(default_factory=set)
    """For each way: the op that becomes a loop nest, and the views between. A read of a few elements has none."""
    repeated: bool = False
    """Whether some element is read more than once."""
    stored: bool = False
    """Whether some op needs it in memory."""
    latest: int = 0
    """The position of the last op that reads it, when its users are inlined."""
    depth: int = 0
    """The longest chain of inlined ops after it."""

    @property
    def is_once(self) -> bool:
        return len(self.routes) <= 1 and not self.repeated and self.depth < DEEPEST

    def join(self, other: "_Reads") -> None:
        self.routes |= other.routes
        self.repeated |= other.repeated
        self.stored |= other.stored
        self.latest, self.depth = max(self.latest, other.latest), max(self.depth, other.depth)


class FusionPlan:
    def __init__(self, body: Body, fuses_windows: bool) -> None:
        self._fuses_windows = fuses_windows
        self.inlined: set[Op] = set()
        """Ops whose elements are computed where they are read."""
        self.generated: set[Op] = set()
        """Ops that give one element at a time, and get a loop nest of their own to store them."""
        self._reads: defaultdict[Value, _Reads] = defaultdict(_Reads)
        self._next_write: dict[Value, int] = {}
        ops = list(body)
        for value in body.yielded:
            self._reads[value].join(_Reads(stored=True, latest=len(ops)))
        for position, op in reversed(list(enumerate(ops))):
            self._decide(op, position)
            if op not in self.inlined and op not in self.generated:
                self._next_write.update(dict.fromkeys(consumed(op), position))

    def is_stored(self, op: Op) -> bool:
        return self._reads[op.result].stored

    def _decide(self, op: Op, position: int) -> None:
        operands = [value for value in op.needs() if value.shape]
        own = _Reads({(op,)}, latest=position)
        if _goes_by_elements(op) and op.result.shape:
            passed = self._place(op) or own
        elif self._fuses_windows and covers_most(op):
            return self._decide_window(op, position)
        elif _is_peek(op):
            passed = _Reads(latest=position)
        elif isinstance(op, Reduce | Scatter | Slice) or (isinstance(op, Dot) and not is_called(op)):
            passed = own
        else:
            passed = _Reads(stored=True, latest=position)
        for value in operands:
            self._reads[value].join(passed)
            if isinstance(op, Gather | Scatter) and value is op.inputs[0]:
                self._reads[value].stored = True
            self._reads[value].repeated |= _repeats(op, value)

    def _decide_window(self, op: Op, position: int) -> None:
        """It is built in place, unless that would store a tensor that need not be."""
        reads, (*others, (piece, _)) = self._reads[op.result], placed(op)
        is_in_rows = all(root in self.generated and all(map(shifts_rows, views)) for root, *views in reads.routes)
        is_free = isinstance(op, Concatenate) and not reads.repeated and isinstance(piece.producer, Slice)
        if (reads.is_once or is_free) and is_in_rows and not reads.stored and not self._is_overtaken(op):
            self.inlined.add(op)
            passed = replace(reads, depth=reads.depth + 1)
        elif isinstance(op, Update) and (_would_be_stored_for(op) or self._would_be_copied_for(op)):
            self.generated.add(op)
            passed = _Reads({(op,)}, latest=position)
        else:
            passed = _Reads(stored=True, latest=position)
        below = replace(passed, stored=True) if isinstance(op, Concatenate) else passed  # it is read for each row
        is_covered = isinstance(op, Update) and not op.add and piece.ndim == 1
        for other, _ in others:
            self._reads[other].join(replace(below, routes=set()) if is_covered else below)
        self._reads[piece].join(replace(passed, routes={(*route, op) for route in passed.routes}))

    def _would_be_copied_for(self, op: Update) -> bool:
        """Whether its target is needed afterwards, or in the next iteration."""
        is_shared = isinstance(loop := op.parent_op(), Loop) and op.target.depth < loop.index.depth
        return is_shared or op.target in self._reads

    def _place(self, op: Op) -> _Reads | None:
        """Decide for an op that can give one element at a time. If it is inlined, gives how its operands are read."""
        reads = self._reads[op.result]
        if isinstance(op, Broadcast) and _is_long_fill(op):
            self.generated.add(op)
            return None
        overtaken = self._is_overtaken(op)
        if isinstance(op, Slice) and self._reads.keys().isdisjoint([op.source, base(op.source)]):
            overtaken = False  # it is the last use of its source, so a later write is to the slice itself
        if isinstance(op, Broadcast | AssumeShape | Transpose) or (isinstance(op, Slice) and not overtaken):
            self.inlined.add(op)
            routes = reads.routes if isinstance(op, AssumeShape) else {(*route, op) for route in reads.routes}
            return _Reads(routes, reads.repeated, reads.stored, reads.latest, reads.depth)
        if not overtaken and not reads.stored and (reads.is_once or _is_trivial(op) or _is_cheap(op, reads)):
            self.inlined.add(op)
            return _Reads(reads.routes, reads.repeated, False, reads.latest, reads.depth + 1)
        self.generated.add(op)
        return None

    def _is_overtaken(self, op: Op) -> bool:
        """Whether an operand's memory is written before the result is last read."""
        latest = self._reads[op.result].latest
        return any(self._next_write.get(base(value), math.inf) <= latest for value in op.inputs if value.shape)


def _is_long_fill(op: Broadcast) -> bool:
    """Whether a loop goes on to overwrite it, and there is enough to fill for threads to share."""
    is_long = (op.result.ty.size or 0) >= 4 * thresholds().task_work and op.result.has_one_use()
    return is_long and isinstance(user := op.result.users[0], Loop) and op.result in consumed(user)


def _is_peek(op: Op) -> bool:
    """Whether it is one of a few reads of a large tensor, and takes one element, which can be computed again."""
    is_large = isinstance(op, Slice) and (op.source.ty.size or 0) >= thresholds().windowed_elements
    return is_large and len(op.inputs[0].users) <= 3


def _goes_by_elements(op: Op) -> bool:
    is_outer_product = isinstance(op, Dot) and len(op.lengths) == op.result.ndim and not is_called(op)
    return is_outer_product or isinstance(op, Broadcast | Slice | AssumeShape | Transpose | Elementwise | Gather | Iota)


def _would_be_stored_for(op: Update) -> bool:
    """Whether its target could be computed element by element, and nothing else needs it."""
    before = op.target.producer
    is_fusible = isinstance(before, Broadcast | Elementwise) or (before is not None and covers_most(before))
    return is_fusible and op.target.depth == op.result.depth and op.target.has_one_use()


def _repeats(op: Op, operand: Value) -> bool:
    """Whether `op` reads each element of `operand` more than once."""
    match op:
        case Broadcast():
            return op.repeats_elements
        case Dot():
            own = op.labels[operand is not op.left]
            return any(label not in own and length != 1 for label, length in op.lengths.items())
        case Gather():
            return op.result.ndim > operand.ndim
    return False


def _is_trivial(op: Op) -> bool:
    if isinstance(op, Elementwise):
        return op.cost <= 1 and all(not v.shape or isinstance(v.producer, Broadcast | Iota) for v in op.inputs)
    return isinstance(op, Iota)


def _is_cheap(op: Op, reads: _Reads) -> bool:
    """Whether it is one operation on one tensor, which may as well be the one that is stored."""
    tensors = [value for value in op.inputs if value.shape and not isinstance(value.producer, Broadcast)]
    is_unary = isinstance(op, Elementwise) and op.cost <= 1 and len(tensors) == 1
    return is_unary and not reads.repeated and reads.depth < DEEPEST // 4
