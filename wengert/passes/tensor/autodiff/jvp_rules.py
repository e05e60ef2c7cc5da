"""The forward-mode rule of each op that has no region. Differentiating an op that has none is an error.

A rule takes the op, its operands, their tangents and its result, and gives the result's tangent.
"""

from collections.abc import Callable, Sequence
from functools import reduce as fold_left
from typing import Any

from wengert.dialects.builder import Constant, constant, emit
from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import For, If, Loop, loop
from wengert.dialects.derivatives import Adjoint, Annotation, Undifferentiable
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Op, Value
from wengert.dialects.linalg import Factorization, Routine, SolveTriangular, SwapRows, solve_triangular, triangle
from wengert.dialects.lines import Fourier, Sort
from wengert.dialects.locations import sites_of
from wengert.dialects.primitives import accumulate, cast, chain, convert, equal, where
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
    full,
    product,
    reshape,
    sizes,
    transpose,
    zeros_like,
)
from wengert.errors import CompileError
from wengert.passes.tensor.rule_table import RuleTable

Tangent = Value | None
"""`None` is zero by construction."""

Rule = Callable[[Any, Sequence[Value], Sequence[Tangent], Value], Value]


def instantiate(tangent: Tangent, primal: Value) -> Value:
    return zeros_like(primal) if tangent is None else tangent


def no_rule(op: Op) -> CompileError:
    if isinstance(op, Undifferentiable):
        return CompileError(op.cause, op.remedy, sites_of(op.location))
    what, remedy = op.name, "give the function that calls it a custom rule, or apply stop_gradient to its arguments"
    if isinstance(op, HostCall):
        what, remedy = f"{op.function} is not compiled, and so", f"{remedy}, or use wg.callback(f, differences=True)"
    return CompileError(f"{what} has no derivative", remedy, sites_of(op.location))


def _linear(op: Op, primals: Sequence[Value], tangents: Sequence[Tangent], result: Value) -> Value:
    """For an op that is linear in its float operands together."""
    operands = [instantiate(t, x) if x.dtype.kind == "f" else x for x, t in zip(primals, tangents, strict=True)]
    return emit(type(op), operands, [op.result.ty], op.parameters)[0]


def _elementwise(op: Elementwise, primals: Sequence[Value], tangents: Sequence[Tangent], result: Value) -> Value:
    if not op.primitive.partials:
        raise no_rule(op)
    terms = [
        chain(tangent, derivative(*primals, result))
        for derivative, tangent in zip(op.primitive.partials, tangents, strict=True)
        if derivative is not None and tangent is not None
    ]
    return fold_left(accumulate, terms, constant(0, result.dtype))


def _dot(op: Dot, primals: Sequence[Value], tangents: Sequence[Tangent], result: Value) -> Value:
    pairs = ((tangents[0], primals[1]), (primals[0], tangents[1]))
    return fold_left(accumulate, [dot(a, b, op.labels, chain=True) for a, b in pairs if a and b])


def _solve_triangular(op: SolveTriangular, primals: Sequence[Value], tangents: Sequence[Tangent], x: Value) -> Value:
    change = instantiate(tangents[1], x)
    if tangents[0] is not None:
        read = triangle(tangents[0], op.lower, strict=op.unit)
        change = accumulate(change, dot(read, -x, ["ij", "jk", "ik"], chain=True))
    return solve_triangular(primals[0], change, op.lower, op.unit, chain=True)


def _reduce(op: Reduce, primals: Sequence[Value], tangents: Sequence[Tangent], result: Value) -> Value:
    match op.combiner:
        case "accumulate" | "add":
            return _linear(op, primals, tangents, result)
        case "maximum" | "minimum":
            return _extremum(op, primals[0], instantiate(tangents[0], primals[0]), result)
        case "multiply":
            return _product(op, primals[0], instantiate(tangents[0], primals[0]))
    raise no_rule(op)


def _extremum(op: Reduce, x: Value, dx: Value, y: Value) -> Value:
    """Ties share equally. A NaN equals nothing, so its shares are 0/0."""
    hits = cast(equal(x, broadcast(y, sizes(x), op.kept)), x.dtype)
    share = broadcast(1 / reduce(hits, op.axes), sizes(x), op.kept)
    return reduce(chain(dx, hits * share), op.axes)


def _product(op: Reduce, x: Value, dx: Value) -> Value:
    """The product rule, one factor at a time. It divides by nothing, so it holds at zeros, to every order."""
    lengths = sizes(x)
    count, kept = product([lengths[axis] for axis in op.axes]), [lengths[axis] for axis in op.kept]
    factors = [reshape(transpose(value, [*op.axes, *op.kept]), [count, *kept]) for value in (x, dx)]

    def iteration(_: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
        (y, dy), (factor, dfactor) = carried, rows
        return [y * factor, accumulate(chain(dy, factor), chain(dfactor, y))]

    return loop(For, count, [full(kept, 1, x.dtype), full(kept, 0, x.dtype)], factors, iteration)[1]


def _host_call(op: HostCall, primals: Sequence[Value], tangents: Sequence[Tangent], result: Value) -> Value:
    if op.transposed is None or any(tangents[:-1]):
        raise no_rule(op)
    return emit(HostCall, [*primals[:-1], instantiate(tangents[-1], primals[-1])], [op.result.ty], op.parameters)[0]


JVP_RULES = RuleTable[Rule](
    "forward-mode",
    {
        **dict.fromkeys((AssumeShape, Barrier, Broadcast, Concatenate, Pack, Reshape, Transpose), _linear),
        **dict.fromkeys((Fourier, Gather, Scatter, Slice, Update, SwapRows, where.op, convert.op), _linear),
        Elementwise: _elementwise,
        Dot: _dot,
        Reduce: _reduce,
        SolveTriangular: _solve_triangular,
        HostCall: _host_call,
    },
    without_rule={
        "the library wraps it in a custom rule": (Factorization, Routine, Sort),
        "it gives no float that depends on an operand": (Constant, Iota, Empty, Dim, Check),
        "`forward.py` walks its body": (If, Loop, Call, Annotation),
        "it is a rule for reverse mode, and is transposed before it is differentiated again": (Adjoint,),
    },
)
