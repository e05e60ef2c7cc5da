"""Sine, cosine and tangent.

All write their argument as `n pi/2 + r`, with `n` whole and `|r| <= pi/4`, by Cody and Waite's method with
`pi/2` in three parts. Polynomials give the sine and the cosine of `r`, and the quadrant `n mod 4` swaps and
negates them, so `sin(x)` and `cos(x)` together cost little more than one. Huge arguments go to the C library.
"""

import math
from collections.abc import Sequence

from wengert.dialects.builder import once
from wengert.dialects.control import branch
from wengert.dialects.ir import Value
from wengert.dialects.loop import any_lane, fma, libm
from wengert.dialects.primitives import equal, where
from wengert.dialects.types import F32, F64
from wengert.passes.elementary.coefficients import COS, HALF_PI, SIN
from wengert.passes.elementary.floats import format_of, from_bits, polynomial, to_bits, top_bit
from wengert.passes.elementary.pairs import choose, exact_product, ordered_sum

_REDUCIBLE = {F32: 2.0**16, F64: 2.0**40}
"""Up to here, three parts of `pi/2` leave `r` all its digits, even at the floats nearest to a multiple.
Beyond, results are the C library's, as NumPy's are; glibc's lose digits at the very nearest of those floats."""


def _quadrant(x: Value) -> tuple[Value, Value, Value]:
    """`n`, and its lowest and second lowest bit, each alone in the place of a float's sign."""
    form = format_of(x)
    shifted = fma(x, 2 / math.pi, form.shifter)
    bits, sign = to_bits(shifted), form.width - 1
    return shifted - form.shifter, bits << sign, (bits << (sign - 1)) & (1 << sign)


def _flip_sign(x: Value, sign_bit: Value) -> Value:
    return from_bits(to_bits(x) ^ sign_bit)


def _unless_huge(x: Value, **results: Value) -> Sequence[Value]:
    """The results, each replaced by the C function of its name in the lanes that cannot be reduced."""
    huge = abs(x) > _REDUCIBLE[x.dtype]
    return branch(
        any_lane(huge),
        lambda: [where(huge, libm(name, x), result) for name, result in results.items()],
        lambda: list(results.values()),
        rare=True,
    )


def _sin_and_cos(x: Value) -> Sequence[Value]:
    n, odd, opposite = _quadrant(x)
    r = x
    for part in HALF_PI[x.dtype]:
        r = fma(n, -part, r)
    z = r * r
    cube = fma(r, z, 0.0)  # never -0, which times the negative polynomial would make sin(-0) positive
    sine = fma(cube, polynomial(z, SIN[x.dtype]), r)
    cosine = fma(z, polynomial(z, COS[x.dtype]), 1)
    return _unless_huge(
        x,
        sin=_flip_sign(where(top_bit(odd), cosine, sine), opposite),
        cos=_flip_sign(where(top_bit(odd), sine, cosine), opposite ^ odd),
    )


def sin(x: Value) -> Value:
    return once((_sin_and_cos, x), lambda: _sin_and_cos(x))[0]


def cos(x: Value) -> Value:
    return once((_sin_and_cos, x), lambda: _sin_and_cos(x))[1]


def tan(x: Value) -> Value:
    """A quotient adds up the errors of a sine and a cosine, so here they and `r` are pairs."""
    n, odd, _ = _quadrant(x)
    first, second, third = HALF_PI[x.dtype]
    reduced = exact_product(n, -second) + fma(n, -first, x)
    r = ordered_sum(reduced.high, fma(n, -third, reduced.low))
    z = r.high * r.high
    cosine = ordered_sum(1, fma(z, polynomial(z, COS[x.dtype]), -r.high * r.low))
    sine = ordered_sum(r.high, fma(r.high * z, polynomial(z, SIN[x.dtype]), r.low * cosine.high))
    ratio = choose(top_bit(odd), cosine, sine) / choose(top_bit(odd), sine, cosine)
    return _unless_huge(x, tan=where(equal(x, 0), x, _flip_sign(ratio.rounded(), odd)))[0]
