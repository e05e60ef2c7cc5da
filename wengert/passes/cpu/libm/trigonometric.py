"""Sine, cosine and tangent.

All write their argument as `n pi/2 + r`, with `n` whole and `|r| <= pi/4`, by Cody and Waite's method with
`pi/2` in three parts. Polynomials give the sine and the cosine of `r`, and the quadrant `n mod 4` swaps and
negates them, so `sin(x)` and `cos(x)` together cost little more than one. Huge arguments get their `n` and `r`
from `huge_angles`, in a rare branch.
"""

import math
from collections.abc import Sequence

from wengert.dialects.builder import once
from wengert.dialects.control import branch
from wengert.dialects.ir import Value
from wengert.dialects.loop import any_lane, fma
from wengert.dialects.primitives import equal, where
from wengert.dialects.types import F32, F64
from wengert.passes.cpu.libm.coefficients import COS, HALF_PI, SIN
from wengert.passes.cpu.libm.floats import format_of, from_bits, polynomial, to_bits, top_bit
from wengert.passes.cpu.libm.huge_angles import reduce_huge
from wengert.passes.cpu.libm.pairs import Pair, choose, exact_product, ordered_sum

_REDUCIBLE = {F32: 2.0**16, F64: 2.0**40}
"""Up to here, three parts of `pi/2` leave `r` all its digits, even at the floats nearest to a multiple."""


def _nearest_multiple(x: Value) -> tuple[Value, Value]:
    """`n`, and `n` plus the shifter, whose lowest bits are the quadrant."""
    shifter = format_of(x).shifter
    shifted = fma(x, 2 / math.pi, shifter)
    return shifted - shifter, shifted


def _mend_huge(x: Value, shifted: Value, *r: Value) -> Sequence[Value]:
    """The shifted `n` and one or both parts of `r`, replaced in the lanes that are not `_REDUCIBLE`."""
    huge = abs(x) > _REDUCIBLE[x.dtype]

    def slow_path() -> list[Value]:
        n, *parts = reduce_huge(x)
        pairs = zip([n + format_of(x).shifter, *parts], [shifted, *r], strict=False)
        return [where(huge, exact, quick) for exact, quick in pairs]

    return branch(any_lane(huge), slow_path, lambda: [shifted, *r], rare=True)


def _quadrant(shifted: Value) -> tuple[Value, Value]:
    """The lowest and the second lowest bit of `n`, each alone in the place of a float's sign."""
    bits, sign = to_bits(shifted), format_of(shifted).width - 1
    return bits << sign, (bits << (sign - 1)) & (1 << sign)


def _flip_sign(x: Value, sign_bit: Value) -> Value:
    return from_bits(to_bits(x) ^ sign_bit)


def _sin_and_cos(x: Value) -> tuple[Value, Value]:
    n, shifted = _nearest_multiple(x)
    r = x
    for part in HALF_PI[x.dtype]:
        r = fma(n, -part, r)
    shifted, r = _mend_huge(x, shifted, r)
    odd, opposite = _quadrant(shifted)
    z = r * r
    cube = fma(r, z, 0.0)  # never -0, which times the negative polynomial would make sin(-0) positive
    sine = fma(cube, polynomial(z, SIN[x.dtype]), r)
    cosine = fma(z, polynomial(z, COS[x.dtype]), 1)
    return (
        _flip_sign(where(top_bit(odd), cosine, sine), opposite),
        _flip_sign(where(top_bit(odd), sine, cosine), opposite ^ odd),
    )


def sin(x: Value) -> Value:
    return once((_sin_and_cos, x), lambda: _sin_and_cos(x))[0]


def cos(x: Value) -> Value:
    return once((_sin_and_cos, x), lambda: _sin_and_cos(x))[1]


def tan(x: Value) -> Value:
    """A quotient adds up the errors of a sine and a cosine, so here they and `r` are pairs."""
    n, shifted = _nearest_multiple(x)
    first, second, third = HALF_PI[x.dtype]
    reduced = exact_product(n, -second) + fma(n, -first, x)
    r = ordered_sum(reduced.high, fma(n, -third, reduced.low))
    shifted, *parts = _mend_huge(x, shifted, r.high, r.low)
    r, (odd, _) = Pair(*parts), _quadrant(shifted)
    z = r.high * r.high
    cosine = ordered_sum(1, fma(z, polynomial(z, COS[x.dtype]), -r.high * r.low))
    sine = ordered_sum(r.high, fma(r.high * z, polynomial(z, SIN[x.dtype]), r.low * cosine.high))
    ratio = choose(top_bit(odd), cosine, sine) / choose(top_bit(odd), sine, cosine)
    return where(equal(x, 0), x, _flip_sign(ratio.rounded(), odd))
