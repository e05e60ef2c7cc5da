"""Payne and Hanek's reduction of any finite angle to `n pi/2 + r`, for those too large for Cody and Waite's.

It multiplies the angle by `2/pi` one digit at a time. Leading digits that would add only whole turns are
skipped, and the whole part is taken out after each step, so a pair holds the sum exactly for as long as it can
still cancel. The work is in float64 whatever the dtype. It is a loop in a function of its own, which is built
once for each type, since every program with a sine has to compile it and few ever run it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from wengert.dialects.builder import constant, emit_one
from wengert.dialects.control import For, loop
from wengert.dialects.functions import FuncOp, call, function
from wengert.dialects.ir import Value
from wengert.dialects.loop import Load, Table, bitcast, fma, splat
from wengert.dialects.parameters import Literal
from wengert.dialects.primitives import cast, floor, rint
from wengert.dialects.types import F64, I64, Type, buffer
from wengert.passes.cpu.libm.coefficients import DIGIT_BITS, HALF_PI, TWO_OVER_PI
from wengert.passes.cpu.libm.floats import at_least, format_of, from_bits, power_of_two, to_bits
from wengert.passes.cpu.libm.pairs import Pair, exact_product, ordered_sum

_STEPS = 5
"""The digits after these add under `2**-138` of a quadrant, and no float is within `2**-62` of a whole one."""


def reduce_huge(x: Value) -> Sequence[Value]:
    """A small whole number that is `n` modulo 4, and the two parts of `r`. An infinity gives NaN."""
    return call(_reduction(x.ty), [x])


@cache
def _reduction(ty: Type) -> FuncOp:
    return function(f"reduce_huge_{ty.dtype}x{ty.lanes or 1}", [ty], lambda arguments: _reduce(*arguments))


def _reduce(x: Value) -> list[Value]:
    n, fraction = _quadrants(cast(x, F64))
    r = (fraction * Pair(*(constant(part, F64) for part in HALF_PI[F64][:2]))).normalized()
    high = cast(r.high, x.dtype)
    low = r.low if x.dtype == F64 else cast(r.high - cast(high, F64), x.dtype)
    return [cast(n, x.dtype), high, low]


def _skipped_digits(x: Value) -> Value:
    """How many digits of `2/pi` give multiples of 4 with the last place of `x`.

    It is read off the exponent's bits, so that even a tiny or a NaN lane stays within the table.
    """
    form = format_of(x)
    biased = from_bits((to_bits(abs(x)) >> form.fraction_bits) | form.encode(form.shifter))
    last_place = biased - (form.shifter + form.bias + form.fraction_bits)
    return floor(at_least(last_place - 2, 0) / DIGIT_BITS)


def _quadrants(x: Value) -> tuple[Value, Pair]:
    """`x * 2/pi` modulo 4, as a whole number and a fraction of at most a half."""
    form, skipped = format_of(x), _skipped_digits(x)
    first = bitcast(skipped + form.shifter, dtype=I64) - form.encode(form.shifter)
    digits = emit_one(Table, (), buffer(F64), contents=Literal(np.array(TWO_OVER_PI, F64)))

    def step(position: Value, carried: list[Value], _: list[Value]) -> list[Value]:
        scaled, n, high, low = carried
        scaled = scaled * 2.0**-DIGIT_BITS
        digit = emit_one(Load, [digits, first + position], x.ty)
        total = (Pair(high, low) + exact_product(scaled, digit)).normalized()
        whole = rint(total.high)
        rest = ordered_sum(total.high - whole, total.low)  # a large low part would swallow the next one's digits
        return [scaled, n + fma(rint(whole / 4), -4, whole), rest.high, rest.low]

    zero = splat(constant(0, F64), x.ty.lanes)
    _, n, high, low = loop(For, _STEPS, [x * power_of_two(skipped * -DIGIT_BITS), zero, zero, zero], (), step)
    return n, Pair(high, low)
