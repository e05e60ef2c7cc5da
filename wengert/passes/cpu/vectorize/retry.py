"""Whether lanes that have failed can be run again one at a time, which is how the first failure is found.

By then they may have overwritten what they read. That is harmless unless it could change which check fails, or how.
"""

from wengert.dialects.control import deciders
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.effects import can_fail
from wengert.dialects.ir import Body, Op
from wengert.dialects.loop import Load, Store


def fails_alike_again(body: Body) -> bool:
    ops = _until_last_check(body)
    if not ops:
        return True
    shared, loads = set(body.captures()), [op for op in ops if isinstance(op, Load)]
    overwritten = shared.intersection(op.memory for op in ops if isinstance(op, Store))
    if overwritten.isdisjoint(op.memory for op in loads):
        return True
    # A buffer of the iteration's own may hold a copy of what was overwritten.
    changed = Dataflow(body).dependents(
        op.result for op in loads if op.memory in overwritten or op.memory not in shared
    )
    return not any(can_fail(op) for op in ops if not changed.isdisjoint(deciders(op) or op.inputs))


def _until_last_check(body: Body) -> list[Op]:
    """The ops, at any depth, that may have run when an iteration fails."""
    ops = list(body)
    while ops and not can_fail(ops[-1]):
        ops.pop()
    return [*ops, *(inner for op in ops for region in op.bodies for inner in region.nested())]
