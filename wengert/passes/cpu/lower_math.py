"""Lower arithmetic to what an instruction set has.

A `fusible_multiply` that feeds an `accumulate` becomes a fused multiply-add. That is decided here and not in LLVM,
because the user's arithmetic must round as NumPy's does: `r * r - x * x` is exactly 0 at `x = r`. The elementary
functions are expanded in line, or called once a function has many of them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects.builder import constant
from wengert.dialects.control import For, loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import FuncOp, call, function
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.loop import bitcast, fma, libm, splat
from wengert.dialects.primitives import (
    cast,
    copysign,
    equal,
    floor,
    fusible_multiply,
    is_nan,
    less,
    less_equal,
    negative,
    not_equal,
    trunc,
    where,
)
from wengert.dialects.ranges import interval
from wengert.dialects.types import F64, I64, U64, DType
from wengert.passes.analysis.cost import ELEMENTARY
from wengert.passes.base import FunctionPass
from wengert.passes.cpu.libm import EXPANSIONS
from wengert.passes.cpu.libm.floats import with_slow_path
from wengert.passes.thresholds import thresholds


def lower_math(source: FuncOp, fuses: bool = True, converts: bool = True) -> FuncOp:
    """The options say whether the target has a fused multiply-add, and converts vectors of 64-bit integers."""
    return _Lower.run(source, fuses, converts)


def _fmod(a: Value, b: Value) -> Value:
    """Exact by one fused multiply-add, when the rounded quotient has the right integer part. Else by libm."""
    quotient = trunc(a / b)
    rest = fma(-quotient, b, a)
    right = (abs(rest) < abs(b)) & (equal(rest, 0) | equal(rest < 0, a < 0)) & (abs(quotient) < 2**22)
    return with_slow_path(copysign(rest, a), ~right, lambda: libm("fmod", a, b))


def _is_short(rest: Value, b: Value) -> Value:
    """Whether a truncated division overshot the floor."""
    return not_equal(rest, 0) & not_equal(rest < 0, b < 0)


def _float_remainder(a: Value, b: Value) -> Value:
    rest = _fmod(a, b)
    return where(equal(rest, 0), copysign(0, b), where(_is_short(rest, b), rest + b, rest))


def _float_floor_divide(a: Value, b: Value) -> Value:
    """The floor of the exact quotient, which `floor(a / b)` is not."""
    rest = _fmod(a, b)
    near = (a - rest) / b - cast(_is_short(rest, b), a.dtype)
    whole = floor(near) + cast(near - floor(near) > 0.5, a.dtype)
    return where(equal(b, 0), a / b, where(equal(near, 0), copysign(0, a / b), whole))


def _integer_power(base: Value, exponent: Value) -> Value:
    lanes = max(base.ty.lanes, exponent.ty.lanes)
    bits = 8 * base.dtype.itemsize if exponent.constant is None else int(exponent.constant).bit_length()

    def iteration(_: Value, carried: list[Value], __: list[Value]) -> list[Value]:
        result, factor, rest = carried
        return [where(equal(rest & 1, 1), result * factor, result), factor * factor, rest >> 1]

    return loop(For, bits, [splat(value, lanes) for value in (constant(1, base.dtype), base, exponent)], (), iteration)[
        0
    ]


def _to_integer(x: Value, dtype: DType) -> Value:
    """Out of range, NumPy gives whatever its processor does, so it is asked. On x86 a NaN is then no valid index."""
    with np.errstate(all="ignore"):
        at_nan, above, below, at_minus_one = np.array([np.nan, np.inf, -np.inf, -1.0]).astype(dtype).tolist()
    limit = 2.0**63 if dtype in (I64, U64, np.uint32) else 2.0**31  # a narrower integer wraps from one of these
    whole = cast(x, dtype)
    if dtype == U64 and at_minus_one:
        whole = where(x < 0, cast(cast(x, I64), U64), whole)
    beyond = constant(at_nan, dtype)
    if {above, below} != {at_nan}:
        beyond = where(x > 0, above, where(x < 0, below, beyond))
    is_unsigned = dtype == U64 or (dtype.kind == "u" and above != at_nan)  # ARM has unsigned conversions of each width
    return where((x >= -limit) & (x < 2 * limit) if is_unsigned else abs(x) < limit, whole, beyond)


def _lanes_to_integer(x: Value, dtype: DType) -> Value:
    """A whole number that is added to `1.5 * 2**52` is then the low bits of the sum."""
    offset = constant(1.5 * 2.0**52, F64)
    whole = bitcast(trunc(cast(x, F64)) + offset, dtype=I64) - bitcast(offset, dtype=I64)
    is_small = abs(x) < (2.0**51 if dtype == I64 else 2.0**31)
    return with_slow_path(cast(whole, dtype), ~is_small, lambda: _to_integer(x, dtype))


def _lanes_to_double(x: Value) -> Value:
    """Each half of the word becomes the low bits of a double, and only their sum rounds."""
    bits = cast(x, U64)
    low = bitcast((bits & 0xFFFFFFFF) | 0x43300000_00000000, dtype=F64)
    high = bitcast((bits >> 32) ^ 0x45300000_80000000, dtype=F64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


_FLOAT: dict[str, Callable[..., Value]] = {
    "chain": lambda a, b: where(equal(a, 0) | equal(b, 0), 0, a * b),
    "fusible_multiply": lambda a, b: a * b,
    "maximum": lambda a, b: where(is_nan(a), a, where(a > b, a, b)),
    "minimum": lambda a, b: where(is_nan(a), a, where(a < b, a, b)),
    "sign": lambda x: where(equal(x, 0), 0, where(is_nan(x), x, copysign(1, x))),
    "square": lambda x: x * x,
    "stop_gradient": lambda x: x,
    "fmod": _fmod,
    "remainder": _float_remainder,
    "floor_divide": _float_floor_divide,
}
_INTEGER: dict[str, Callable[..., Value]] = {
    "sign": lambda x: cast(x > 0, x.dtype) - cast(x < 0, x.dtype),
    "square": lambda x: x * x,
    "power": _integer_power,
}


class _Lower(FunctionPass):
    def __init__(self, source: FuncOp, fuses: bool, converts: bool) -> None:
        super().__init__(source, fuses, converts)
        self.fuses, self.converts = fuses, converts
        self.expanded = self.guards = 0
        self.outlined: dict[tuple[object, ...], FuncOp] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Elementwise):
            return self.copy(op)
        name, operands = op.primitive.name, self.each(op.inputs)
        if name == "bitwise_and" and (within := self.range_test(op)) is not None:
            return [within]
        if name == "convert" and op.result.ty.lanes and not self.converts:
            if op.inputs[0].dtype.kind == "f" and op.result.dtype.kind == "i":
                return [_lanes_to_integer(operands[0], op.result.dtype)]
            if (op.inputs[0].dtype, op.result.dtype) == (I64, F64):
                return [_lanes_to_double(operands[0])]
        if op.inputs[-1].dtype.kind != "f":
            return [_INTEGER[name](*operands)] if name in _INTEGER else self.copy(op)
        if name == "convert" and op.result.dtype.kind in "iu":
            return [_to_integer(operands[0], op.result.dtype)]
        if name == "chain" and not op.result.depth and not op.result.ty.lanes:
            self.guards += 1  # each is a branch, and many of them outside loops are the rare path of `guard-chains`
            if self.guards > thresholds().inlined_expansions:
                return [self.called(name, _FLOAT[name], operands)]
        if name in _FLOAT:
            return [_FLOAT[name](*operands)]
        if name in EXPANSIONS:
            return [self.expand(op, operands)]
        fused = self.fuse(op) if self.fuses and name == "accumulate" else None
        return self.copy(op) if fused is None else [fused]

    def expand(self, op: Elementwise, operands: Sequence[Value]) -> Value:
        expansion = EXPANSIONS[op.primitive.name]
        self.expanded += op.cost >= ELEMENTARY
        is_early = self.expanded <= thresholds().inlined_expansions
        if op.cost < ELEMENTARY or is_early or any(v.constant is not None for v in operands):
            return splat(expansion(*operands), op.result.ty.lanes)
        return self.called(op.primitive.name, expansion, operands)

    def called(self, name: str, expansion: Callable[..., Value], operands: Sequence[Value]) -> Value:
        types = types_of(operands)
        key = (name, *types)
        if key not in self.outlined:
            self.outlined[key] = function(f"inline_{name}", types, lambda arguments: [expansion(*arguments)])
        return call(self.outlined[key], operands)[0]

    def range_test(self, op: Elementwise) -> Value | None:
        """`low <= x < high`, as in every bounds check, takes one unsigned comparison."""
        first, second = less_equal.operands_of(op.inputs[0]), less.operands_of(op.inputs[1])
        if not (first and second and first[1] is second[0] and first[1].dtype == I64):
            return None
        if interval(first[0])[1] > interval(second[1])[0]:
            return None
        low, x, high = (cast(value, U64) for value in self.each([*first, second[1]]))
        return x - low < high - low

    def fuse(self, op: Elementwise) -> Value | None:
        for other, term in (op.inputs, reversed(op.inputs)):
            (product,) = negative.operands_of(term) or (term,)
            factors, source = fusible_multiply.operands_of(product), product.producer
            if factors and term.has_one_use() and product.has_one_use() and source and source.parent is op.parent:
                a, b = self.each(factors)
                return fma(a if product is term else -a, b, self[other])
        return None
