"""Keeping the results of host calls, which compiled code makes afresh each time, by the contents of their operands."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from wengert.library.support.types import Array

T = TypeVar("T")

MOST_RESULTS, MOST_BYTES = 64, 2**28
"""What a thread keeps, besides the latest result."""


class _Kept(NamedTuple):
    operands: tuple[Array, ...]
    result: object
    size: int


class _Memory(threading.local):
    def __init__(self) -> None:
        self.kept: dict[Hashable, _Kept] = {}
        """The most recently used come last."""

    def make_room(self) -> None:
        while len(self.kept) > MOST_RESULTS or sum(each.size for each in self.kept.values()) > MOST_BYTES:
            del self.kept[next(iter(self.kept))]


_memory = _Memory()


def total_bytes(arrays: tuple[Array, ...]) -> int:
    return sum(array.nbytes for array in arrays)


def remembered(bytes_of: Callable[[T], int]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """A decorator for a pure function of arrays and numbers. No one may write to its operands or its result."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(function)
        def recall(*given: Array | int) -> object:
            operands = tuple(map(np.asarray, given))
            key = function, *map(_fingerprint, operands)
            found = _memory.kept.pop(key, None)
            if found is None or not all(map(np.array_equal, operands, found.operands)):
                del found  # the new result may need that memory
                _memory.make_room()
                result = function(*given)
                found = _Kept(operands, result, total_bytes(operands) + bytes_of(result))
            _memory.kept[key] = found
            return found.result

        return recall  # type: ignore[return-value]

    return decorate


def _fingerprint(array: Array) -> Hashable:
    """Some of its elements, evenly spread."""
    return array.dtype, array.shape, array.ravel()[:: array.size // 61 + 1].tobytes()
