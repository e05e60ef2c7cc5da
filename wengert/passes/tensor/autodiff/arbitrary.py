"""Derivatives that hang on an arbitrary choice, such as a solver's gauge, are NaN.

A linear map with an arbitrary part is applied twice, without that part and with it. An element of the result counts
only if the two agree. So a difference of two arbitrary numbers may well have a derivative, in any mode.
"""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import region
from wengert.dialects.contraction import reduce
from wengert.dialects.derivatives import SelfAdjoint
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.shapes import assume_shape, sizes, zeros_like
from wengert.passes.base import FunctionPass

FLOOR = 2.0**-7
"""An element is judged by its own size, or by this share of the largest in its array."""


def is_arbitrary(op: Op) -> bool:
    return isinstance(op, SelfAdjoint) and op.arbitrary


def unless_arbitrary(source: FuncOp, linear: Body, apply: Callable[[Body], Sequence[Value]]) -> Sequence[Value]:
    """What `apply` makes of a linear region of `source`."""
    if not contains(linear, is_arbitrary):
        return apply(linear)

    def chosen(keeps: bool) -> Body:
        return region(types_of(linear.arguments), lambda tangents: _Choose(source, keeps).inline(linear, tangents))

    return list(map(_agreed, apply(chosen(False)), apply(chosen(True))))


def _agreed(value: Value, other: Value) -> Value:
    """As a product, so that higher derivatives are NaN too."""
    first, second = p.stop_gradient(value), p.stop_gradient(assume_shape(other, sizes(value)))
    size = p.maximum(abs(first), FLOOR * reduce(p.where(abs(first) < np.inf, abs(first), 0), combiner="maximum"))
    differs = abs(first - second) > float(np.finfo(value.dtype).eps) ** 0.4 * size
    return value * p.where(differs, np.nan, 1, dtype=value.dtype)


class _Choose(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return is_arbitrary(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not is_arbitrary(op):
            return self.copy(op)
        operands, (keeps,) = self.each(op.inputs), self.options
        return self.inline(op.body, operands) if keeps else list(map(zeros_like, operands))
