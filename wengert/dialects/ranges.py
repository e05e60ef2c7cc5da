"""What is known about integers: an interval for each, and which loop's trip count it stays below.

This proves bounds checks away, and it is where the upper bound of a run-time length comes from: `a[:i]` has a
length of `minimum(maximum(i, 0), len(a))`. Intervals are found once, as values are built.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from wengert.dialects.ir import Size, Value
from wengert.dialects.types import DType

Interval = tuple[int, int]

LONGEST = 2**56
"""More elements than any array has."""


@cache
def _whole(dtype: DType) -> Interval:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def interval(value: Size) -> Interval:
    return (value.bounds or _whole(value.dtype)) if isinstance(value, Value) else (value, value)


def may_overflow(lengths: Sequence[Size]) -> bool:
    """Whether their product might wrap around."""
    return math.prod(interval(length)[1] for length in lengths) >= 2**63


def below(value: Size, bound: Size) -> bool:
    """Whether `value < bound` is certain."""
    return interval(value)[1] < interval(bound)[0] or (isinstance(value, Value) and value.limit is bound)


def confine(value: Value, start: Size, stop: Size, step: int) -> None:
    """Record that `value` is in `range(start, stop, step)`, which its arithmetic alone may not show."""
    own, first, last = interval(value), interval(start), interval(stop)
    least, greatest = (first[0], last[1] - 1) if step > 0 else (last[0] + 1, first[1])
    if max(own[0], least) <= min(own[1], greatest):
        value.bounds = max(own[0], least), min(own[1], greatest)
    if step > 0 and isinstance(stop, Value) and value.limit is None:
        value.limit = stop


def _corners(operation: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    def rule(a: Interval, b: Interval) -> Interval:
        results = operation(a[0], b[0]), operation(a[0], b[1]), operation(a[1], b[0]), operation(a[1], b[1])
        return min(results), max(results)

    return rule


_RULES: dict[str, Callable[..., Interval | None]] = {
    "add": _corners(int.__add__),
    "accumulate": _corners(int.__add__),
    "subtract": _corners(int.__sub__),
    "multiply": _corners(int.__mul__),
    "maximum": _corners(max),
    "minimum": _corners(min),
    "negative": lambda a: (-a[1], -a[0]),
    "floor_divide": lambda a, b: _corners(int.__floordiv__)(a, b) if b[0] > 0 else None,
    "remainder": lambda a, b: (0, b[1] - 1) if b[0] > 0 else None,
    "where": lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    "convert": lambda a: a,
}


def result_bounds(primitive: str, operands: Sequence[Value], dtype: DType) -> Interval | None:
    """The interval of an elementwise result, unless it is unknown or might wrap around."""
    if primitive not in _RULES or operands[-1].dtype.kind in "fc":
        return None
    found, whole = _RULES[primitive](*map(interval, operands)), _whole(dtype)
    return found if found and whole[0] <= found[0] and found[1] <= whole[1] else None
