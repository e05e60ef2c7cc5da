"""The builtins that are loops."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import REGISTRY, Folding, implements
from wengert.library.support.arguments import as_real

_ABSENT: Any = object()

REGISTRY.add_pure(ascii, bin, bytes, chr, hex, max, min, object, oct, ord)


def list_(iterable: Iterable[Any] = (), /) -> Any:
    return [item for item in iterable]  # noqa: C416 (this is what `list` means)


@implements(functools.reduce)
def reduce(function: Any, iterable: Iterable[Any], initial: Any = _ABSENT, /) -> Any:
    """The first step is outside the loop, since it may change the type of the total, as in `0 + array`."""
    items = iterable if isinstance(iterable, (np.ndarray, range, list)) else list(iterable)
    if len(items) == 0:
        if initial is _ABSENT:
            raise TypeError("reduce() of empty iterable with no initial value")
        return initial
    total = items[0] if initial is _ABSENT else function(initial, items[0])
    for item in _after_first(items):
        total = function(total, item)
    return total


def _after_first(items: Any) -> Any:
    return map(lambda k: items[k], range(1, len(items)))  # noqa: C417 (`map` stays lazy over a run-time range)


@implements(sum)
def sum_(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    return reduce(operator.add, iterable, start)


@implements(math.prod)
def prod(iterable: Iterable[Any], /, *, start: Any = 1) -> Any:
    return reduce(operator.mul, iterable, start)


@implements(all)
def all_(iterable: Iterable[Any], /) -> Any:
    for item in iterable:  # noqa: SIM110 (this is what `all` means)
        if not item:
            return False
    return True


@implements(any)
def any_(iterable: Iterable[Any], /) -> Any:
    for item in iterable:  # noqa: SIM110 (this is what `any` means)
        if item:
            return True
    return False


def extend(items: Any, iterable: Iterable[Any]) -> None:
    for item in iterable.copy() if isinstance(iterable, list) else iterable:
        items.append(item)


def first(iterator: Any, default: Any = _ABSENT) -> Any:
    """`next`, for a generator whose conditions are tested at run time."""
    for item in iterator:
        return item
    if default is _ABSENT:
        raise StopIteration
    return default


def count(items: Any, number: Any) -> Any:
    return sum([int(_is_same(item, number)) for item in items])


def index(items: Any, number: Any) -> Any:
    for position, item in enumerate(items):
        if _is_same(item, number):
            return position
    raise ValueError(f"{number} is not in list")


def _is_same(item: Any, number: Any) -> Any:
    if number != number and item != item:
        raise CompileError(
            "Python finds a NaN in a list by its identity, and compiled numbers have none", "use np.isnan, or np.argmax"
        )
    return bool(item == number)


def in_order(items: Any, keys: Any, reverse: bool) -> Any:
    """`sorted`, for keys that are known only at run time. Equal ones keep their order in either direction."""
    columns = np.atleast_2d(as_real(keys).T)[::-1]
    if columns.ndim != 2:
        raise CompileError("only numbers, or tuples of them, can be sorted by at run time", "use np.lexsort")
    if len(keys) > 1 and np.any(np.isnan(columns)):
        raise CompileError(
            "a NaN is among the keys, so Python's order would be an accident of its algorithm",
            "use np.sort or np.argsort, which put NaN last",
        )
    order = len(keys) - 1 - np.lexsort(columns[:, ::-1])[::-1] if reverse else np.lexsort(columns)
    return [items[k] for k in order]


@implements(filter)
def filter_(function: Any, iterable: Iterable[Any], /) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))


def _extreme(name: str, beats: Callable[[Any, Any], bool], arguments: Any, key: Any, default: Any) -> Any:
    """Python keeps the first of equal items, so that one alone gets the derivative."""
    best = None
    for item in arguments[0] if len(arguments) == 1 else arguments:
        ranked = (item,) if key is None else (item, key(item))
        if best is None or beats(ranked[-1], best[-1]):
            best = ranked
    if best is None:
        if default is _ABSENT:
            raise ValueError(f"{name}() arg is an empty sequence")
        return default
    return best[0]


@implements(max, folding=Folding.OF_NUMBERS)
def max_(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme("max", lambda a, b: a > b, arguments, key, default)


@implements(min, folding=Folding.OF_NUMBERS)
def min_(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme("min", lambda a, b: a < b, arguments, key, default)


@implements(itertools.accumulate)
def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Any:
    total = initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


@implements(itertools.starmap)
def starmap(function: Any, iterable: Iterable[Any], /) -> Any:
    return (function(*arguments) for arguments in iterable)


@implements(itertools.chain.from_iterable)
def from_iterable(iterables: Iterable[Iterable[Any]], /) -> Any:
    return (item for iterable in iterables for item in iterable)


@implements(np.ndenumerate)
def ndenumerate(arr: ArrayLike) -> Any:
    array = np.asarray(arr)
    return ((place, array[place]) for place in np.ndindex(array.shape))


@implements(itertools.takewhile)
def takewhile(predicate: Callable[[Any], object], iterable: Iterable[Any], /) -> Any:
    for item in iterable:
        if not predicate(item):
            break
        yield item


@implements(itertools.compress)
def compress(data: Iterable[Any], selectors: Iterable[object]) -> Any:
    return (item for item, is_selected in zip(data, selectors, strict=False) if is_selected)


@implements(itertools.dropwhile)
def dropwhile(predicate: Callable[[Any], object], iterable: Iterable[Any], /) -> Any:
    is_dropping = True
    for item in iterable:
        is_dropping = is_dropping and bool(predicate(item))
        if not is_dropping:
            yield item


_UNLIKE_ITS_LENGTH = "this object's `__getitem__` does not end where its `__len__` says", "give it an `__iter__`"


def promised_length(sequence: Any) -> int:
    try:
        return len(sequence)
    except ValueError:
        raise CompileError(*_UNLIKE_ITS_LENGTH) from None


def promised_item(sequence: Any, position: int) -> object:
    try:
        return sequence[position]
    except IndexError:
        raise CompileError(*_UNLIKE_ITS_LENGTH) from None


def require_end(sequence: Any, position: int) -> None:
    try:
        sequence[position]
    except IndexError:
        return
    raise CompileError(*_UNLIKE_ITS_LENGTH)
