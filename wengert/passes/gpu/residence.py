"""Where a scalar lives: on the host or on the device. Index arithmetic is rematerialised on whichever needs it."""

from collections.abc import Collection, Iterable, Sequence

from wengert.dialects.builder import Constant
from wengert.dialects.control import If, Loop, While
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Alloc, Free, Grow, Table
from wengert.passes.gpu import grids

HOST_COST = 6
"""The host does arithmetic on its own scalars up to this cost, which is that of a division."""


def is_rematerialised(op: Op | None) -> bool:
    """Whether it is arithmetic on integers and booleans."""
    return isinstance(op, Elementwise) and all(value.dtype.kind != "f" for value in (*op.inputs, op.result))


def host_can_compute(op: Op) -> bool:
    is_cheap = isinstance(op, Elementwise) and op.primitive.compute is not None and op.primitive.cost <= HOST_COST
    return is_cheap or is_rematerialised(op)


def stays_on_host(op: Op) -> bool:
    return isinstance(op, Alloc | Constant | Free | Grow | Table) or grids.needs_the_host(op)


def device_values(body: Body, given: Iterable[Value]) -> set[Value]:
    """The scalars that kernels compute, and those that follow from them other than by deciding a path."""
    seeds = list(given)

    def visit(inside: Body) -> None:
        for op in inside:
            if stays_on_host(op) and not grids.fills_a_grid(op):
                for inner in op.bodies:
                    visit(inner)
            elif not host_can_compute(op):
                seeds.extend(op.outputs)

    def follows(op: Op, source: Value, target: Value) -> bool:
        if isinstance(op, If | Loop):
            return (source, target) in _passed_on(op)
        return isinstance(op, Elementwise)

    visit(body)
    return {value for value in Dataflow(body, follows).dependents(seeds) if not value.ty.is_buffer}


def _passed_on(op: If | Loop) -> set[tuple[Value, Value]]:
    if isinstance(op, If):
        return {pair for body in op.bodies for pair in zip(body.yielded, op.outputs, strict=True)}
    carries = op.carries[isinstance(op, While) :]  # the host must know whether to go on
    return {pair for c in carries for pair in ((c.start, c.argument), (c.yielded, c.argument), (c.argument, c.result))}


def escaping(ops: Sequence[Op]) -> list[Value]:
    """Their results that some other op uses. A rematerialised op counts only if its own result is so used."""
    inside = {*ops, *(inner for op in ops for body in op.bodies for inner in body.nested_with_yields())}
    return [value for op in ops for value in op.outputs if _is_used_outside(value, inside)]


def _is_used_outside(value: Value, inside: Collection[Op]) -> bool:
    pending, seen = [value], set()
    while pending:
        for user in pending.pop().users:
            if user not in inside and user not in seen:
                if not is_rematerialised(user):
                    return True
                seen.add(user)
                pending.append(user.result)
    return False


def with_rematerialised(ops: Sequence[Op], wanted: Iterable[Value]) -> tuple[list[Op], list[Value]]:
    """`ops` and the rematerialised ops between them and `wanted`, in order. Also the earlier values that they need."""
    ordered: dict[Op, None] = {}
    is_new: dict[Value, bool] = {}
    needed: dict[Value, None] = {}

    def follows(value: Value) -> bool:
        if value not in is_new:
            op = value.producer
            new_operands = list(filter(follows, op.inputs)) if op is not None and is_rematerialised(op) else []
            is_new[value] = bool(new_operands)
            if op is not None and new_operands:
                add(op)
        return is_new[value]

    def add(op: Op) -> None:
        needed.update(dict.fromkeys(value for value in op.needs() if not follows(value)))
        ordered[op] = None
        is_new.update(dict.fromkeys(op.outputs, True))

    for op in ops:
        add(op)
    needed.update(dict.fromkeys(value for value in wanted if not follows(value)))
    return list(ordered), list(needed)
