"""The small constants that keep a formula away from its singular point: thresholds, tolerances and paddings."""

import math
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.passes.tensor.autodiff.singular.flags import Flags, any_of, both, every, merged, union
from wengert.passes.tensor.autodiff.singular.points import elements_of

GUARD = 2.0**-13
"""The largest threshold that is taken for a guard around a singular point, and not for a part of the model."""
TOLERANCE = 2.0**-9
"""The same, for the test that ends a loop."""
OFFSET = 2.0**-16
"""The same, for the distance of a threshold from a round number, as in `cosine > 1 - 1e-9`."""
VANISHED = 2.0**-6
"""A quantity has vanished if it is at most this share of its threshold."""


class Guards(NamedTuple):
    active: set[Value]
    is_probed: bool

    def padded_quotient(self, op: Op, numerator: Value, divisor: Value, new: Rewriter) -> Flags:
        """`0 / 0`, kept at bay as in `w / (norm(w) + 1e-12)` or `w / max(norm(w), 1e-12)`."""
        padded = elements_of(op.inputs[1]).producer
        if op.inputs[0] not in self.active or not isinstance(padded, p.add.op | p.maximum.op):
            return Flags()
        if self.active.issuperset(padded.inputs):
            return Flags()
        is_small, is_zero = abs(divisor) <= GUARD, p.equal(numerator, 0)
        if not self.is_probed:
            return Flags(guard=is_small & is_zero)
        (pad,) = (x for x in padded.inputs if x not in self.active)
        is_felt = VANISHED * abs(divisor) <= reduce(abs(new[pad]), combiner="maximum")
        return Flags(guard=is_small & is_zero, within=is_small & is_felt & ~is_zero)

    def inside(self, quantity: Value, threshold: Value, old: Value, new: Rewriter, ends: bool) -> Flags:
        """Around zero, or around a round number that the threshold is close to."""
        flags = self._around(quantity, threshold, self._is_small(old, new, TOLERANCE if ends else GUARD), ends)
        if old in self.active or (centre := _centre(new[old])) is None:
            return flags
        offset = threshold - centre
        return merged([flags, self._around(quantity - centre, offset, _is_within(offset, OFFSET), ends)])

    def _around(self, quantity: Value, threshold: Value, is_small: Value | None, ends: bool) -> Flags:
        """A loop ends only if all the elements are inside."""
        if is_small is None:
            return Flags()
        if (guard := both(is_small, abs(quantity) < (1 if ends else VANISHED) * abs(threshold))) is None:
            return Flags()
        guard = every(guard) if ends else guard
        if not self.is_probed:
            return Flags(guard=guard)
        moves = p.not_equal(quantity, 0)
        within = guard & any_of(moves) if ends else is_small & (abs(quantity) < abs(threshold)) & moves
        return Flags(guard=guard, within=within)

    def _is_small(self, threshold: Value, new: Rewriter, limit: float, depth: int = 3) -> Value | None:
        """Whether it is a tolerance: a small constant, or made of such, as `atol + rtol * abs(x)` is."""
        if threshold not in self.active:
            return _is_within(p.stop_gradient(new[threshold]), limit)
        op = threshold.producer
        if not depth or not isinstance(op, p.add.op | p.maximum.op | p.where.op | p.multiply.op):
            return None
        if isinstance(op, p.multiply.op):
            return union(self._is_small(x, new, limit) for x in op.inputs if x not in self.active)
        first, second = (
            self._is_small(x, new, limit, depth - 1) if x in self.active else abs(p.stop_gradient(new[x])) <= limit
            for x in op.inputs[-2:]
        )
        return None if first is None or second is None else both(first, second)


def _is_within(threshold: Value, limit: float) -> Value:
    return (abs(threshold) > 0) & (abs(threshold) <= limit)


def _centre(threshold: Value) -> Value | None:
    """The whole number or right angle, other than zero, from which a scalar may be a small offset."""
    threshold = elements_of(threshold)
    (term, *_) = p.add.operands_of(threshold) or p.subtract.operands_of(threshold) or [threshold]
    if term.constant is not None and not term.shape and math.isfinite(number := float(term.constant)):
        for unit in (1, math.pi / 2):
            if (nearest := unit * round(number / unit)) and abs(number - nearest) <= OFFSET:
                return constant(nearest, threshold.dtype)
    return None
