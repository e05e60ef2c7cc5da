"""Telling a guard around a singular point from one that holds for all arguments nearby.

The tail of a Gaussian is under its cutoff, an integrator's error under its tolerance, and a Newton loop in a steady
state starts converged. How many such guards hold changes with every step, so no count shows that they are *inert*.
The slope of the guarded quantity does. At a singular point that quantity is *steep*: a short step makes it many times
as large, and a long one takes it past the threshold.

Counts are made before a function is differentiated. So this one is the derivative of a zero, by a rule of its own.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import emit, region
from wengert.dialects.contraction import Dot, Reduce, reduce
from wengert.dialects.derivatives import Custom
from wengert.dialects.ir import Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import zeros_like
from wengert.dialects.types import F64
from wengert.passes.tensor.autodiff.singular.points import elements_of, is_root
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE

STEEP = 256
"""The least slope, as a multiple of the quantity. A decay to 1e-16 has about 40."""
FAINT = 2.0**-64
"""What a guard counts for if it moves, but too little for any step. That depends on the size that is guessed for a zero."""


def steepness(inside: Value, quantity: Value, threshold: Value, source: Value, ends: bool, is_lone: bool) -> Value:
    """Zero. At the small step of doubles, its derivative is the number of elements `inside` a guard that are steep.

    `quantity` is a size of `source`. The guard may be the test that `ends` a loop. One that `is_lone` is a scalar
    outside any other loop, so that it is no part of a tail or of a steady state.
    """

    def rule(operands: Sequence[Value]) -> list[Value]:
        size, limit = abs(operands[0]), abs(p.stop_gradient(threshold))
        inner = abs(operands[3]) if source.shape == quantity.shape else reduce(abs(operands[3]), combiner="maximum")
        is_zero = p.equal(size, 0)  # rounding may have absorbed the step, and a size has no slope there
        slope = p.where(is_zero, p.cast(inner, size.dtype), abs(operands[2]))
        is_steep = (slope > STEEP * size) & (DOUBLE.long * slope > 4 * limit)
        # What is zero at the point may grow as any power of the step.
        is_steep |= ~is_zero & (size <= 2 * DOUBLE.small * slope)
        if not ends:
            is_steep |= is_zero & (DOUBLE.long**2 / DOUBLE.small * slope > limit)
        elif is_lone:
            is_steep |= 16 * slope > limit
        is_faint = (slope > 0) & (is_zero | is_lone)
        weights = p.where(inside & is_steep, 1, p.where(inside & is_faint, FAINT, 0, dtype=F64), dtype=F64)
        return [*zero(operands), reduce(weights)]

    def zero(operands: Sequence[Value]) -> list[Value]:
        return [zeros_like(p.cast(reduce(operands[0]), F64))]

    types = types_of([quantity, source])
    value = region(types, zero)
    return emit(Custom, [quantity, source], types_of(value.yielded), bodies=[value, region(types * 2, rule)])[0]


def source_of(size: Value, new: Rewriter) -> Value:
    """What it is an absolute value, a norm or a sum of squares of."""
    while (op := elements_of(size).producer) is not None and len(set(op.inputs)) == 1:
        is_total = not size.shape and (isinstance(op, Reduce | Dot) or is_root(op))
        if not (is_total or (isinstance(op, p.absolute.op | p.sqrt.op | p.square.op | p.multiply.op) and op.result is size)):
            break
        size = op.inputs[0]
    return new[size]
