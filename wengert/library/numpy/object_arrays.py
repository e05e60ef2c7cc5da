"""Arrays whose dtype is `object`. They hold and hand back what they are given, and do no arithmetic."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array


class ObjectArray(StandIn):
    """`places` has the array's shape, and says where each element is among the `items`, which views share."""

    stands_for = np.ndarray

    def __init__(self, items: list[object], places: Array) -> None:
        self._items, self._places = items, places

    def _title(self) -> str:
        return "an array of objects"

    def __getattr__(self, name: str) -> object:
        if name in ("shape", "ndim", "size"):
            return getattr(self._places, name)
        if name in ("reshape", "transpose", "squeeze"):
            return lambda *args: self._view(getattr(self._places, name)(*args))
        if name == "T":
            return self._view(self._places.T)
        if name == "dtype":
            return np.dtype(object)
        if not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        return super().__getattr__(name)

    def _view(self, places: Array) -> "ObjectArray":
        return ObjectArray(self._items, places)

    def _elements(self) -> list[object]:
        return [self._items[place] for place in tuple(self._places.ravel().tolist())]

    def copy(self) -> "ObjectArray":
        return of_items(self._elements(), self._places.shape)

    __copy__ = copy

    def item(self) -> object:
        return self._items[self._places.item()]

    def tolist(self) -> object:
        if self._places.ndim == 0:
            return self.item()
        return [self._view(np.asarray(row)).tolist() for row in tuple(self._places)]

    def __len__(self) -> int:
        return len(self._places)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __iter__(self) -> Iterator[object]:
        return iter([self[k] for k in tuple(range(len(self)))])

    def __getitem__(self, key: Any) -> object:
        places = self._places[key]
        if not isinstance(places, np.ndarray):
            return self._items[places]
        parts = key if isinstance(key, tuple) else (key,)
        is_copy = any([isinstance(part, np.ndarray | list | tuple) for part in parts])  # noqa: C419
        return self._view(places).copy() if is_copy else self._view(places)

    def __setitem__(self, key: Any, value: object) -> None:
        places = self._places[key]
        if not isinstance(places, np.ndarray):
            self._items[places] = value
            return
        given = of_nested(value)
        items = given._view(np.broadcast_to(given._places, places.shape))._elements()
        for place, item in zip(places.ravel().tolist(), items, strict=True):
            self._items[place] = item

    def __eq__(self, other: object) -> Array:  # type: ignore[override]
        if other is not None and not isinstance(other, str):
            raise CompileError("an array of objects can be compared only with None or a string", "compare its elements")
        return np.array([item == other for item in self._elements()], bool).reshape(self._places.shape)

    def __ne__(self, other: object) -> Array:  # type: ignore[override]
        return ~(self == other)

    __hash__ = None  # type: ignore[assignment]


def of_items(items: list[object], shape: Sequence[int]) -> ObjectArray:
    return ObjectArray(items, np.arange(len(items)).reshape(shape))


def of_nested(thing: object) -> ObjectArray:
    """As `np.array(thing, object)`, which goes as deep as the parts are alike in length."""
    return _opened([thing], ())


def _opened(items: list[Any], shape: tuple[int, ...]) -> ObjectArray:
    lengths = {len(item) if _has_length(item) else None for item in items}
    if len(lengths) != 1 or None in lengths:
        return of_items(items, shape)
    return _opened([part for item in items for part in _parts(item)], (*shape, len(items[0])))


def _has_length(thing: object) -> bool:
    return isinstance(thing, list | tuple) or (isinstance(thing, np.ndarray) and thing.ndim > 0)


def _parts(sequence: Any) -> tuple[object, ...]:
    return tuple(sequence.tolist() if isinstance(sequence, np.ndarray) and sequence.ndim == 1 else sequence)


def filled(shape: Sequence[int], value: object) -> ObjectArray:
    made = of_items([None] * int(np.prod(shape)), shape)
    made[...] = value
    return made


@implements(np.nditer)
def nditer(op: ArrayLike, flags: Sequence[str] | None = None) -> Iterator[Array]:
    """Only for reading one array. It goes through memory in order, so the layout must be known."""
    array: Any = op if isinstance(op, np.ndarray) else np.asarray(op)
    places = array._places if array.dtype == object else array
    if set(flags or ()) - {"refs_ok", "zerosize_ok"} or isinstance(op, list | tuple) or not places.flags.c_contiguous:
        raise CompileError("this use of np.nditer is not supported", "loop over np.ndindex(a.shape)")
    return (array[(*place, ...)] for place in np.ndindex(array.shape))
