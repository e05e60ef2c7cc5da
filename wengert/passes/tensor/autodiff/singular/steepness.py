"""Telling a guard around a singular point from one that holds for all arguments nearby.

The tail of a Gaussian is under its cutoff, an integrator's error under its tolerance, and a Newton loop in a steady
state starts converged. How many such guards hold changes with every step, so no count shows that they are *inert*.
The slope of the guarded quantity does. At a singular point that quantity is *steep*: a small step makes it many times
as large, and a long one takes it past the threshold.

Counts are made before a function is differentiated. So these are the derivative of zeros, by a rule of their own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import emit, region
from wengert.dialects.contraction import Dot, Reduce, reduce
from wengert.dialects.derivatives import Custom
from wengert.dialects.indexing import row
from wengert.dialects.ir import Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import full, stack
from wengert.dialects.types import F64
from wengert.passes.tensor.autodiff.singular.points import elements_of, is_root
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE

STEEP = 256
"""The least slope, as a multiple of the quantity. A decay to 1e-16 has about 40."""


class Steepness(NamedTuple):
    """How many guarded quantities are of each kind, at the small step of doubles."""

    steep: Value
    faint: Value
    """These start from about zero too, however slowly. A longer step than any that is tried may take them out."""
    rising: Value
    """Those of them that clearly go as a power of the step, and are not just rounding."""
    moving: Value
    """These have any slope."""

    @classmethod
    def any_in(cls, counts: Value) -> Self:
        return cls._make(row(counts, k) > 0 for k in range(len(cls._fields)))


def no_steepness() -> Value:
    return full([len(Steepness._fields)], 0, F64)


def steepness(inside: Value, quantity: Value, threshold: Value, source: Value, ends: bool, is_lone: bool) -> Value:
    """Zeros, whose derivative is a `Steepness`. `quantity` is a size of `source`.

    The guard may be the test that `ends` a loop. One that `is_lone` is a scalar outside any other loop, so that it is
    no part of a tail or of a steady state.
    """

    def rule(operands: Sequence[Value]) -> list[Value]:
        size, _, slope, inner, limit = (abs(p.cast(x, F64)) for x in (*operands, threshold))
        is_zero = p.equal(size, 0)  # rounding may have absorbed the step, and a size has no slope there
        slope = p.where(is_zero, inner if inner.ndim == size.ndim else reduce(inner, combiner="maximum"), slope)
        is_from_zero = size <= 4 * DOUBLE.small * slope
        is_steep = (slope > STEEP * size if ends or is_lone else is_from_zero) & (DOUBLE.long * slope > 4 * limit)
        if ends or is_lone:
            is_steep |= is_from_zero & ~is_zero
        if not ends:
            is_steep |= _is_power(size, slope, limit)
        exponent = DOUBLE.small * slope / size
        is_rising = (abs(exponent - p.rint(exponent)) < 1 / 64) & (exponent > 0.5) & (exponent < 8.5)
        masks = [inside & mask for mask in Steepness(is_steep, is_from_zero & (slope > 0), is_rising, slope > 0)]
        return [no_steepness(), stack([reduce(p.cast(mask, F64)) for mask in masks])]

    types = types_of([quantity, source])
    zeros = region(types, lambda _: [no_steepness()])
    return emit(Custom, [quantity, source], types_of(zeros.yielded), bodies=[zeros, region(types * 2, rule)])[0]


def _is_power(size: Value, slope: Value, limit: Value) -> Value:
    """Whether it goes as the square of the step or a higher power, up to the rounding of 1, and so passes the limit."""
    rise = DOUBLE.small * slope
    exponent = p.where(size > 0, p.maximum(p.rint(rise / size), 2), 2)
    is_cancelled = p.equal(p.floor(size * 2.0**54), size * 2.0**54) & (slope > 2.0**-43)
    fits = (abs(rise - exponent * size) <= rise / 64 + p.where(is_cancelled, 2.0**-49, 0, dtype=F64)) & (exponent <= 8)
    return fits & (rise * p.exp2(math.log2(DOUBLE.long / DOUBLE.small) * exponent) > limit)


def source_of(size: Value, new: Rewriter) -> Value:
    """What it is an absolute value, a norm or a sum of squares of."""
    while (op := elements_of(size).producer) is not None and len(set(op.inputs)) == 1:
        is_total = not size.shape and (isinstance(op, Reduce | Dot) or is_root(op))
        is_size = isinstance(op, p.absolute.op | p.sqrt.op | p.square.op | p.multiply.op) and op.result is size
        if not (is_total or is_size):
            break
        size = op.inputs[0]
    return new[size]
