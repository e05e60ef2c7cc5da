"""Which values differ from lane to lane, by how much, and whether a body can run in lanes at all.

A buffer counts as varying when the body allocates it. Each lane then has a private copy, and the copies are
interleaved so that one access of all lanes is one vector.
"""

from collections.abc import Iterable

from wengert.dialects.control import If, Loop, deciders
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.loop import Alloc, Callback, ForeignCall, Free, Gemm, Grow, Tasks
from wengert.dialects.ranges import interval
from wengert.passes.analysis.cost import calls_fortran

_AFFINE = ("add", "subtract", "negative", "multiply")


def varying_values(body: Body, seeds: Iterable[Value]) -> set[Value]:
    private = [op.result for op in body.nested() if isinstance(op, Alloc)]
    called = [value for op in body.nested() if isinstance(op, Call) for value in op.outputs]
    return Dataflow(body).dependents([*seeds, *private, *called])


def diverges(op: Op, varying: set[Value]) -> bool:
    """Whether lanes may take different paths through `op`."""
    return not varying.isdisjoint(deciders(op))


def stride_of(value: Value, index: Value, varying: set[Value]) -> int | None:
    """How far `value` moves when `index` moves by one, if that is a constant. A flag is taken to be 1."""
    if value is index or value not in varying:
        return int(value is index)
    op = value.producer
    if not isinstance(op, Elementwise) or op.primitive.name not in _AFFINE:
        return None
    strides = [stride_of(operand, index, varying) for operand in op.inputs]
    match op.primitive.name, strides:
        case "negative", [int(a)]:
            return -a
        case "add", [int(a), int(b)]:
            return a + b
        case "subtract", [int(a), int(b)]:
            return a - b
        case "multiply", [int(a), int(b)] if not varying.issuperset(op.inputs):
            factor = next(operand for operand in op.inputs if operand not in varying)
            if factor.constant is not None or is_flag(factor):
                return (a + b) * (1 if factor.constant is None else int(factor.constant))
    return None


def is_flag(stride: Size) -> bool:
    """Whether a stride is 0 or 1 at run time, as along an axis that is broadcast if its length turns out to be 1."""
    return isinstance(stride, Value) and interval(stride) == (0, 1)


def is_affine(value: Value, index: Value, varying: set[Value]) -> bool:
    """Whether `value` moves by equal steps with `index`, though perhaps only the run will tell how far."""
    if value is index or value not in varying:
        return True
    op = value.producer
    if not isinstance(op, Elementwise) or op.primitive.name not in _AFFINE:
        return False
    is_linear = op.primitive.name != "multiply" or not varying.issuperset(op.inputs)
    return is_linear and all(is_affine(operand, index, varying) for operand in op.inputs)


def fits_lanes(body: Body, varying: set[Value]) -> bool:
    """Lanes share their pointers and lengths, so those must not depend on the lane's data or path."""
    return not calls_fortran(body) and all(_fits(op, varying) for op in body.nested())


def _fits(op: Op, varying: set[Value]) -> bool:
    match op:
        case Callback() | Gemm() | Tasks():
            return False
        case ForeignCall():
            buffers = [value for value in op.inputs if value.ty.is_buffer]
            return all(value in varying and isinstance(value.producer, Alloc) for value in buffers)
        case Alloc() | Grow():
            return varying.isdisjoint(value for value in op.inputs if not value.ty.is_buffer)
        case Call():
            callee = op.callee.body
            scalars = not any(value.ty.is_buffer for value in (*op.inputs, *op.outputs))
            return scalars and fits_lanes(callee, varying_values(callee, callee.arguments))
        case If() | Loop() if diverges(op, varying):
            outside = set(op.needs())
            ended = [inner.inputs[0] for b in op.bodies for inner in b.nested() if isinstance(inner, Free | Grow)]
            return outside.isdisjoint(ended) and not any(value.ty.is_buffer for value in op.outputs)
    return True
