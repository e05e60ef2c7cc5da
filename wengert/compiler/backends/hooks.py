"""The Python side of a check or a host call, as the runtime wants it described."""

from collections.abc import Sequence

from wengert.dialects.effects import Check
from wengert.dialects.ir import Value
from wengert.dialects.locations import sites_of
from wengert.dialects.loop import Callback
from wengert.runtime.calling import Hook


def check_hook(op: Check) -> Hook:
    return Hook(op.error.function, [(value.dtype, 0) for value in op.details], sites_of(op.location))


def callback_hook(op: Callback) -> Hook:
    operands = [(value.dtype, rank) for value, rank in zip(_leaders(op.inputs, op.ranks), op.ranks, strict=True)]
    results = zip(_leaders(op.outputs, [len(shape) for shape in op.shapes]), op.shapes, strict=True)
    return Hook(
        op.function.function, operands, sites_of(op.location), [(value.dtype, shape) for value, shape in results]
    )


def _leaders(values: Sequence[Value], ranks: Sequence[int]) -> list[Value]:
    """The scalars and buffers among values where each is followed by its lengths."""
    return [values[position + sum(ranks[:position])] for position in range(len(ranks))]
