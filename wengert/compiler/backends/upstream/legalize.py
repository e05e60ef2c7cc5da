"""Rewrite the loop stage until each op means what one of MLIR's does.

Afterwards no division traps, no shift is too wide, and every loop counts up by one. An access with a stride takes
whole, contiguous vectors.
"""

from collections.abc import Sequence

from wengert.compiler.backends.upstream.arithmetic import MATH
from wengert.dialects import loop as low
from wengert.dialects.builder import Constant, constant, emit, emit_one, index
from wengert.dialects.control import For, If, Loop, While, loop
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, reachable
from wengert.dialects.ir import Op, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.primitives import equal, floor_divide, fmod, minimum, not_equal, remainder, where
from wengert.dialects.ranges import interval
from wengert.dialects.shapes import ceil_divide
from wengert.dialects.types import BOOL, I64, Type, vector
from wengert.errors import CompileError
from wengert.passes.base import FunctionPass
from wengert.passes.cpu.lower_math import lower_math


def legalize(source: FuncOp) -> FuncOp:
    for function in reachable([source]):
        for op in (function, *function.body.nested()):
            if (refusal := _refusal(op)) is not None:
                cause, remedy = refusal
                raise CompileError(
                    f"{op.name} cannot be written in MLIR's dialects: {cause}", remedy, sites_of(op.location)
                )
    return _Legalize.run(lower_math(_KeepMath.run(source)))


def _refusal(op: Op) -> tuple[str, str] | None:
    match op:
        case low.Callback():
            return f"it calls {op.function} in Python", "take the host call out of the function"
        case low.ForeignCall():
            return f"it calls {op.symbol} in a Fortran library", "take the factorisation out of the function"
        case low.Libm() if op.function not in MATH:
            return f"they have no {op.function}", "use one of Wengert's elementwise ops"
    is_shared = isinstance(op, Elementwise | Constant | If | For | While | Check | FuncOp) or type(op) is Call
    values = [*op.outputs, *(argument for body in op.bodies for argument in body.arguments)]
    if (is_shared or op.dialect_name() == "loop") and not any(v.shape or v.dtype.kind in "cO" for v in values):
        return None
    return "it is not of the loop stage", 'start from the text of f.ir(..., stage="loops")'


class _KeepMath(FunctionPass):
    """Hides from `lower-math` the functions that MLIR has ops for."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Elementwise) and op.result.dtype.kind == "f" and (name := op.primitive.libm or "") in MATH:
            return [low.libm(name, *self.each(op.inputs))]
        return self.copy(op)


class _Legalize(FunctionPass):
    def rewrite(self, op: Op) -> Sequence[Value]:
        operands = self.each(op.inputs)
        match op:
            case Elementwise() if op.primitive in (floor_divide, remainder, fmod):
                return [_divide(op, *operands)]
            case Elementwise() if op.primitive.name in ("left_shift", "right_shift"):
                return [_shift(op, *operands)]
            case Elementwise() if op.primitive.name == "convert" and op.result.dtype == BOOL:
                return [not_equal(operands[0], 0)]
            case Check():
                return emit(Check, [low.across_lanes(operands[0], "bitwise_and")], (), op.parameters)
            case low.Load() if op.strided:
                return [_strided_load(op.result.ty, *operands)]
            case low.Store() if op.strided:
                _strided_store(operands[-1], *operands[:-1])
                return ()
            case low.Gemm():
                _gemm(op.transposed, *operands)
                return ()
            case low.Lanes():
                return self.lanes(op, operands[0], operands[2:])
            case For() if op.reverse:
                return self.reversed(op, operands[0], operands[1:])
        return self.copy(op)

    def lanes(self, op: low.Lanes, count: Value, starts: Sequence[Value]) -> list[Value]:
        def iteration(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            first = i * op.width
            return self.inline(op.body, [first, minimum(count - first, op.width) - 1, *carried])[1:]

        return [index(0), *loop(For, ceil_divide(count, op.width), starts, (), iteration)]

    def reversed(self, op: Loop, count: Value, starts: Sequence[Value]) -> list[Value]:
        return loop(For, count, starts, (), lambda i, carried, _: self.inline(op.body, [count - 1 - i, *carried]))


def _divide(op: Elementwise, a: Value, b: Value) -> Value:
    """Of integers. By zero it gives zero, and the least integer over -1 wraps, as in NumPy."""
    by_zero = equal(b, 0)
    by_minus_one = equal(b, -1) if b.dtype.kind == "i" else constant(False, BOOL)
    safe = b if interval(b)[0] > 0 else where(by_zero | by_minus_one, 1, b)
    if op.primitive is floor_divide:
        return where(by_zero, 0, where(by_minus_one, -a, a // safe))
    rest = fmod(a, safe)
    return rest if op.primitive is fmod else where(not_equal(rest, 0) & not_equal(rest < 0, b < 0), rest + b, rest)


def _shift(op: Elementwise, value: Value, amount: Value) -> Value:
    """A shift by the whole width or more shifts everything out."""
    most = 8 * value.dtype.itemsize - 1
    is_within = (amount >= 0) & (amount <= most)
    shifted = op.primitive(value, where(is_within, amount, most))
    keeps_sign = op.primitive.name == "right_shift" and value.dtype.kind == "i"
    return shifted if keeps_sign else where(is_within, shifted, 0)


def _positions(lanes: int) -> Value:
    return emit_one(low.LaneIndex, (), vector(I64, lanes))


def _offsets(lanes: int, offset: Value, stride: Value, last: Value) -> Value:
    return low.splat(offset + stride * minimum(_positions(lanes), last), lanes)


def _strided_load(ty: Type, memory: Value, offset: Value, stride: Value, last: Value, *mask: Value) -> Value:
    is_whole, final = last.constant == ty.lanes - 1, index(ty.lanes - 1)
    if stride.constant != 1 or (mask and not is_whole):
        return emit_one(low.Load, [memory, _offsets(ty.lanes, offset, stride, last), *mask], ty, masked=bool(mask))
    if is_whole:
        return emit_one(low.Load, [memory, offset, stride, final, *mask], ty, strided=True, masked=bool(mask))
    present = _positions(ty.lanes) <= last
    loaded = emit_one(low.Load, [memory, offset, stride, final, present], ty, strided=True, masked=True)
    return where(present, loaded, low.load(memory, offset + last))


def _strided_store(value: Value, memory: Value, offset: Value, stride: Value, last: Value, *mask: Value) -> None:
    lanes = value.ty.lanes
    if stride.constant != 1:
        emit(low.Store, [memory, _offsets(lanes, offset, stride, last), value], ())
        return
    if last.constant != lanes - 1:
        present = _positions(lanes) <= last
        mask = (present & mask[0] if mask else present,)
    place = [memory, offset, stride, index(lanes - 1), *mask]
    emit(low.Store, [*place, value], (), {"strided": True, "masked": bool(mask)})


def _gemm(transposed: tuple[bool, bool], m: Value, n: Value, k: Value, *matrices: Value) -> None:
    """The plain three loops."""
    a, b, c = matrices[:3], matrices[3:6], matrices[6:]

    def place(matrix: Sequence[Value], row: Value, column: Value, is_transposed: bool = False) -> tuple[Value, Value]:
        memory, offset, leading = matrix
        return memory, offset + (column * leading + row if is_transposed else row * leading + column)

    def element(i: Value, j: Value) -> list[Value]:
        def add_term(p: Value, total: list[Value], _: list[Value]) -> list[Value]:
            return [total[0] + low.load(*place(a, i, p, transposed[0])) * low.load(*place(b, p, j, transposed[1]))]

        low.store(*place(c, i, j), loop(For, k, [constant(0, c[0].dtype)], (), add_term)[0])
        return []

    loop(For, m, (), (), lambda i, *_: loop(For, n, (), (), lambda j, *_: element(i, j)))
