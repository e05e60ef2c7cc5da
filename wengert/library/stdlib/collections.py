"""Python's `collections`, `bisect`, `heapq` and `dataclasses`."""

import bisect
import collections
import copy
import dataclasses
import heapq
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wengert.library.registry import implements
from wengert.library.support.stand_ins import StandIn


@implements(collections.deque)
class deque(StandIn):
    """Implemented as a list, with only the operations that a list of run-time length supports."""

    maxlen: Any = None

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self._items, self.maxlen = [], maxlen  # type: list[Any], Any
        self.extend(iterable)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Any:
        return iter(self._items)

    def __getitem__(self, position: int) -> Any:
        return self._items[operator.index(position)]

    def __setitem__(self, position: int, item: Any) -> None:
        self._items[operator.index(position)] = item

    def __array__(self) -> Any:
        return np.array(self._items)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, collections.deque) and self._items == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __iadd__(self, iterable: Iterable[Any]) -> Any:
        self.extend(iterable)
        return self

    def append(self, item: Any) -> None:
        self._items.append(item)
        if self.maxlen is not None and len(self._items) > self.maxlen:
            self._items.pop(0)

    def appendleft(self, item: Any) -> None:
        self.reverse()
        self.append(item)
        self.reverse()

    def extend(self, iterable: Iterable[Any]) -> None:
        for item in list(iterable):
            self.append(item)

    def pop(self) -> Any:
        return self._items.pop()

    def popleft(self) -> Any:
        return self._items.pop(0)

    def reverse(self) -> None:
        self._items.reverse()

    def rotate(self, n: int = 1) -> None:
        cut = -n % max(len(self._items), 1)
        self._items[:] = self._items[cut:] + self._items[:cut]

    def clear(self) -> None:
        self._items.clear()


def _tally(counter: Any, combine: Callable[[Any, Any], Any], iterable: Iterable[Any], counts: Any) -> None:
    given = () if iterable is None else iterable
    for key, count in [*(given.items() if isinstance(given, dict) else [(key, 1) for key in given]), *counts.items()]:
        counter[key] = combine(counter[key], count)


def update(counter: Any, iterable: Any = None, /, **counts: Any) -> None:
    _tally(counter, operator.add, iterable, counts)


def subtract(counter: Any, iterable: Any = None, /, **counts: Any) -> None:
    _tally(counter, operator.sub, iterable, counts)


def total(counter: Any) -> Any:
    return sum(counter.values())


def most_common(counter: Any, n: Any = None) -> Any:
    return nlargest(len(counter) if n is None else n, counter.items(), lambda item: item[1])


@implements(heapq.nlargest)
def nlargest(n: int, iterable: Iterable[Any], key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


@implements(heapq.nsmallest)
def nsmallest(n: int, iterable: Iterable[Any], key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


def _bisect(a: Sequence[Any], x: Any, lo: int, hi: int | None, key: Any, is_before: Any) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    items = np.asarray(a) if key is None and isinstance(x, int | float | np.number) else a
    low, high = int(lo), len(a) if hi is None else int(hi)
    while low < high:
        middle = (low + high) // 2
        if is_before(items[middle] if key is None else key(items[middle])):
            low = middle + 1
        else:
            high = middle
    return low


@implements(bisect.bisect_left)
def bisect_left(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, lambda item: item < x)


@implements(bisect.bisect_right)
def bisect_right(a: Sequence[Any], x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> Any:
    return _bisect(a, x, lo, hi, key, lambda item: not x < item)


def _plain(thing: Any, record: Any) -> Any:
    """A deep copy, with `record` of the named fields in place of each dataclass."""
    if dataclasses.is_dataclass(type(thing)):
        return record([(field.name, _plain(getattr(thing, field.name), record)) for field in dataclasses.fields(thing)])
    if isinstance(thing, dict):
        return type(thing)({key: _plain(item, record) for key, item in thing.items()})
    if isinstance(thing, list | tuple):
        items = [_plain(item, record) for item in thing]
        return type(thing)(*items) if hasattr(thing, "_fields") else type(thing)(items)
    return copy.deepcopy(thing)


def _instance(obj: Any) -> Any:
    if not dataclasses.is_dataclass(type(obj)):
        raise TypeError("expected an instance of a dataclass")
    return obj


@implements(dataclasses.asdict)
def asdict(obj: Any) -> Any:
    return _plain(_instance(obj), dict)


@implements(dataclasses.astuple)
def astuple(obj: Any) -> Any:
    return _plain(_instance(obj), lambda fields: tuple([item for _, item in fields]))
