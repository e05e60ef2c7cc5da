"""Put a kernel's arrays in its frame as far as they fit, and leave the rest to the heap.

The driver reserves a frame for every thread that the device can hold, so a kernel and the calls that are inlined into
it have one budget. Arrays of one size that are never live at once share a slot, and the smallest slots go in first.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from wengert.dialects.builder import emit_one
from wengert.dialects.device import Combine, Local
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Access, Alloc, Free, Gemm
from wengert.dialects.ranges import interval
from wengert.dialects.types import DType, buffer
from wengert.passes.base import FunctionPass


def with_frame(kernel: FuncOp, budget: int) -> FuncOp:
    """`budget` is in bytes."""
    return _Frame.run(kernel, budget)


class _Slot(NamedTuple):
    dtype: DType
    length: int
    serial: int


def _stays_in_scope(memory: Value) -> bool:
    return all(isinstance(user, Access | Call | Combine | Free | Gemm) for user in memory.users)


def _slots(body: Body, taken: Sequence[_Slot] = ()) -> dict[Value, _Slot]:
    """One for each array that could be in a frame. Those that are `taken` hold arrays from outside `body`."""
    last_user = {value: op for op in body for value in op.needs()}
    slots: dict[Value, _Slot] = {}
    live: dict[Value, _Slot] = {}
    for op in body:
        busy = [*taken, *live.values()]
        if isinstance(op, Alloc) and _stays_in_scope(op.result):
            alike = (_Slot(op.result.dtype, max(interval(op.length)[1], 1), serial) for serial in count())
            slots[op.result] = live[op.result] = next(slot for slot in alike if slot not in busy)
        for inner in op.bodies:
            slots |= _slots(inner, busy)
        live = {memory: slot for memory, slot in live.items() if last_user.get(memory, op) is not op}
    return slots


def _frame_bytes(function: FuncOp) -> int:
    own = sum(op.length * op.result.dtype.itemsize for op in function.body if isinstance(op, Local))
    return own + sum(map(_frame_bytes, function.callees()))


class _Frame(FunctionPass):
    def __init__(self, source: FuncOp, budget: int) -> None:
        super().__init__(source, budget)
        self.slots = _slots(source.body)
        calls = [op for op in source.body.nested() if isinstance(op, Call)]
        sizes: dict[_Slot | Call, int] = {slot: slot.length * slot.dtype.itemsize for slot in self.slots.values()}
        sizes.update((op, _frame_bytes(self.rewritten(op.callee))) for op in calls)
        self.framed_calls: set[Call] = set()
        self.locals: dict[_Slot, Value] = {}
        for part in sorted(sizes, key=sizes.__getitem__):
            if (budget := budget - sizes[part]) < 0:
                break
            if isinstance(part, Call):
                self.framed_calls.add(part)
            else:
                self.locals[part] = emit_one(Local, (), buffer(part.dtype), length=part.length)

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Alloc)

    def is_local(self, memory: Value) -> bool:
        return self.slots.get(memory) in self.locals

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Alloc() if self.is_local(op.result):
                return [self.locals[self.slots[op.result]]]
            case Free() if self.is_local(op.source):
                return ()
            case Call() if op not in self.framed_calls:
                return call(op.callee, self.each(op.inputs))
        return self.copy(op)
