"""Leaving lengths open, for a function whose calls keep bringing new ones.

Open code must do what code for fixed lengths would. So whatever the frontend would have decided from the lengths, it
still decides, and a guard asks whether a call's lengths give the same answers. Where that is not enough, the function
keeps fixed lengths. Nothing here reads a clock, so a program gets the same code in each run.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from wengert.compiler import signature as sig
from wengert.compiler.replay import Runnable
from wengert.dialects.types import DType

SHORTEST = 4
"""Of open lengths. So none is empty or broadcasts, even with an element cut off each end."""
FIXED_FIRST = 3
"""How many lengths of one axis get code of their own before any is left open."""
MOST_OPEN = 16
"""How many specialisations with open lengths are built for one function."""
HOT = 1000
"""The calls after which a shape gets code of its own. It doubles each time, so few shapes do."""

_SHORT_AXIS, _LARGE_ARRAY = 16, 4096
_ELEMENTS_PER_CALL, _MOST_HEAT = 10_000, 100
_MOST_COUNTED = 4096

Condition = Callable[[Sequence[int]], bool]
"""A test of the symbols' values."""


class History:
    """The lengths that one function has been compiled for."""

    def __init__(self) -> None:
        self.tries_left = MOST_OPEN
        self.hot = HOT
        self.has_hot_call = False
        """Whether open code has passed a call on, to be compiled for its own lengths."""
        self._seen: defaultdict[Hashable, set[int]] = defaultdict(set)

    def record(self, signature: sig.Signature) -> None:
        for each in signature.inputs:
            if isinstance(each, sig.ArrayInput):
                for axis, length in enumerate(each.shape):
                    if length is not None:
                        self._seen[_place(each.source, each.dtype, len(each.shape), axis)].add(length)

    def opens_next(self) -> bool:
        is_hot, self.has_hot_call = self.has_hot_call, False
        return not is_hot and self.tries_left > 0 and any(len(seen) >= FIXED_FIRST for seen in self._seen.values())

    def is_open(self, source: sig.Source, dtype: DType, shape: Sequence[int], axis: int) -> bool:
        """A short axis of a large array stays fixed, since much is gained by unrolling it."""
        if shape[axis] < SHORTEST or (shape[axis] <= _SHORT_AXIS and math.prod(shape) >= shape[axis] * _LARGE_ARRAY):
            return False
        return bool(self._seen.get(_place(source, dtype, len(shape), axis), set()) - {shape[axis]})


def _place(source: sig.Source, dtype: DType, rank: int, axis: int) -> Hashable:
    """A source itself would keep the function's globals alive."""
    return hash(source), dtype, rank, axis


class LengthGuard:
    """Whether open code takes some arrays. It counts the calls with each shape, and declines those of a hot one."""

    def __init__(self, history: History, symbols: Sequence[dict[int, int]], conditions: Sequence[Condition]) -> None:
        """`symbols` has the number of the symbol of each open axis of each array."""
        self._history, self._symbols, self._conditions = history, symbols, conditions
        self._counts: dict[Hashable, list[int]] = {}
        """For the shapes that fit: their heat so far, and what a call adds to it."""
        self._declined: set[Hashable] = set()

    def __call__(self, *arrays: NDArray[Any]) -> bool:
        shapes = tuple([array.shape for array in arrays])
        if (count := self._counts.get(shapes)) is None:
            if not self._fit(shapes):
                return False
            if len(self._counts) >= _MOST_COUNTED:
                self._counts.clear()
            heat = min(1 + sum(map(math.prod, shapes)) // _ELEMENTS_PER_CALL, _MOST_HEAT)
            count = self._counts[shapes] = [0, heat]
        count[0] += count[1]
        if shapes not in self._declined:
            if count[0] <= self._history.hot:
                return True
            self._declined.add(shapes)
            self._history.hot *= 2
        self._history.has_hot_call = True
        return False

    def _fit(self, shapes: Sequence[Sequence[int]]) -> bool:
        values: dict[int, int] = {}
        for shape, symbols in zip(shapes, self._symbols, strict=True):
            for axis, symbol in symbols.items():
                if shape[axis] < SHORTEST or values.setdefault(symbol, shape[axis]) != shape[axis]:
                    return False
        lengths = [values[symbol] for symbol in range(len(values))]
        return all(holds(lengths) for holds in self._conditions)


class Open:
    """A specialisation with open lengths. It is tried after those with fixed ones."""

    def __init__(self, fast: Runnable) -> None:
        self.fast = fast

    def probe(self, root: object) -> Callable[..., bool]:
        return self.fast.probe(root)

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        return self.fast.bind(root, otherwise)


def open_first(specialisations: Iterable[Runnable]) -> list[Runnable]:
    """Otherwise in the same order. A call tries them from the last."""
    return sorted(specialisations, key=lambda each: not isinstance(each, Open))
