"""The small constants that keep a formula away from its singular point: thresholds, tolerances and paddings."""

import math
from typing import NamedTuple

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.passes.tensor.autodiff.singular.flags import Flags, any_of, both, every, merged, union
from wengert.passes.tensor.autodiff.singular.points import elements_of
from wengert.passes.tensor.autodiff.singular.steepness import source_of, steepness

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
        moving = new[op.inputs[0]]
        steep = steepness(is_small & is_felt, moving, divisor, moving, ends=False, is_lone=False)
        return Flags(guard=is_small & is_zero, within=is_small & is_felt & ~is_zero, steep=steep)

    def whole_steps(self, a: Value, b: Value, bound: Value) -> Flags:
        """A step and what remains are equal but for rounding. A bound a little further off would add no step."""
        rounding = float(np.finfo(a.dtype).eps) ** 0.6
        share = abs(a - b) / abs(p.cast(p.stop_gradient(bound), a.dtype))
        return Flags(guard=share < rounding, within=share < max(OFFSET, 8 * rounding) if self.is_probed else None)

    def leap(self, op: Op, new: Rewriter, is_lone: bool) -> Flags:
        has_leapt, error, tolerance, _ = new.each(op.inputs)
        if not self.is_probed:
            return Flags(guard=has_leapt)
        steep = steepness(has_leapt, error, tolerance, error, ends=True, is_lone=is_lone)
        return Flags(guard=has_leapt, within=has_leapt, steep=steep)

    def inside(self, test: Op, side: int, new: Rewriter, ends: bool, is_lone: bool) -> Flags:
        """Around zero, or around a round number that the threshold is close to. `side` is that of the quantity."""
        old, bound = test.inputs[side], test.inputs[1 - side]
        if _is_exponential(old):
            return Flags()
        quantity, threshold = new[old], p.stop_gradient(new[bound])

        def around(quantity: Value, threshold: Value, is_small: Value | None, source: Value) -> Flags:
            """A loop ends only if all the elements are inside."""
            size = abs(p.stop_gradient(quantity))
            if is_small is None or (guard := both(is_small, size < (1 if ends else VANISHED) * abs(threshold))) is None:
                return Flags()
            guard = every(guard) if ends else guard
            if not self.is_probed:
                return Flags(guard=guard)
            is_inside = guard if ends else is_small & (size < abs(threshold))
            within = is_inside & (any_of(size > 0) if ends else size > 0)
            steep = steepness(is_inside, quantity, threshold, source, ends, is_lone)
            return Flags(guard=guard, within=within, steep=steep)

        is_small = self._is_small(bound, new, TOLERANCE if ends else GUARD)
        flags = around(quantity, threshold, is_small, source_of(old, new))
        if bound in self.active or (centre := _centre(new[bound])) is None:
            return flags
        offset = threshold - centre
        return merged([flags, around(quantity - centre, offset, _is_within(offset, OFFSET), quantity)])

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


def is_tolerance(x: Value) -> bool:
    return x.constant is not None and bool((abs(x.constant) <= TOLERANCE).all())


def _is_exponential(x: Value) -> bool:
    """Whether it is a share or a multiple of one. That may be small, but it vanishes nowhere."""
    op = elements_of(x).producer
    if isinstance(op, p.multiply.op):
        return all(each.constant is not None or _is_exponential(each) for each in op.inputs)
    if isinstance(op, p.divide.op | p.absolute.op | p.square.op):
        return _is_exponential(op.inputs[0])
    return isinstance(op, p.exp.op | p.exp2.op)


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
