"""Which tensors will share memory, and which ops would like to write into their operand's.

Fusion moves reads later. If it moved one past an update of the same array, the update could no longer happen in
place, and changing one element would cost a copy of them all.
"""

from wengert.dialects.control import If, Loop
from wengert.dialects.indexing import Scatter, Slice, Update
from wengert.dialects.ir import Op, Value
from wengert.dialects.linalg import Routine
from wengert.dialects.shapes import AssumeShape, Broadcast, Concatenate, Reshape, Transpose

ViewOp = Broadcast | Reshape | Slice | AssumeShape | Transpose


def base(value: Value) -> Value:
    """The tensor that `value` is a view of."""
    while isinstance(value.producer, ViewOp) and value.shape and value.producer.source.shape:
        value = value.producer.source
    return value


def appends(op: Op) -> bool:
    """Whether `op` lengthens its first operand, whose memory can grow to hold the result."""
    if not isinstance(op, Concatenate) or op.axis != 0 or op.inputs[0].shape[0] is not None:
        return False
    first = base(op.inputs[0])
    is_stack = isinstance(first.producer, Loop) and first not in first.producer.outputs[: first.producer.carried]
    return not is_stack  # which is better built in the result's memory from the start


def consumed(op: Op) -> set[Value]:
    """The bases whose memory `op` takes over, if nothing uses them later."""
    match op:
        case Update() | Scatter():
            taken = [op.target]
        case Routine():
            taken = op.targets
        case Loop():
            taken = [carry.start for carry in op.carries]
        case If():
            taken = [value for body in op.bodies for value in body.yielded]
            taken += [value for body in op.bodies for inner in body for value in consumed(inner)]
        case _:
            taken = [op.inputs[0]] if appends(op) else []
    return {base(value) for value in taken if value.shape}
