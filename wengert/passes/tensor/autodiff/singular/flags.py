"""What an op says, as it runs, of the singular points that it has met.

- A *tie*: an operand is exactly at a jump, a pole or a branch point, or the sides of a comparison are equal.
- A *guard*: a quantity has vanished against a tolerance, as in `if angle < 1e-8` or a loop that starts converged.

A lone *kink* of `abs`, `maximum`, `minimum` or a norm is neither. Its convention is the mean of the two sides, so if
several such kinks cancel, their conventions cancel too. That fails where one kink feeds another, and where
three values tie for an extremum.
"""

from collections.abc import Iterable
from functools import reduce as fold_left
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Value


class Flags(NamedTuple):
    """Each is `None` if it cannot be set. All but the last are scalars or tensors of booleans."""

    tie: Value | None = None
    guard: Value | None = None
    kink: Value | None = None
    """No reason to seek a limit by itself."""
    within: Value | None = None
    """For a probe: a quantity is under its tolerance, so that a longer step may take it out. Zero does not count."""
    steep: Value | None = None
    """For a probe: zeros, whose derivative says whether a guard is around a singular point. See `steepness`."""

    def where(self, mask: Value) -> "Flags":
        tie, guard, kink, within = (None if each is None else each & mask for each in self[:4])
        return Flags(
            tie, guard, kink, within, self.steep if self.steep is None or mask.shape else p.where(mask, self.steep, 0)
        )


def any_of(flags: Value) -> Value:
    return reduce(flags, combiner="bitwise_or") if flags.shape else flags


def every(flags: Value) -> Value:
    return reduce(flags, combiner="bitwise_and") if flags.shape else flags


def union(flags: Iterable[Value | None]) -> Value | None:
    present = [each for each in flags if each is not None]
    return fold_left(p.bitwise_or, present) if present else None


def merged(several: Iterable[Flags]) -> Flags:
    *masks, numbers = zip(*several, strict=True)
    steep = [each for each in numbers if each is not None]
    return Flags(*map(union, masks))._replace(steep=fold_left(p.add, steep) if steep else None)


def both(first: Value, second: Value) -> Value | None:
    return None if first.constant is not None and not first.constant.any() else first & second
