"""Making Python's containers, and the methods of theirs that Python itself has written."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable
from types import NoneType
from typing import Any, cast

from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.entries import item_getter, long_list_in
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value, on_staged_values
from wengert.compiler.frontend.core.registry import BoundMethod, intrinsic
from wengert.compiler.frontend.core.sequences import Indexed, rows_of
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.datamodel import containers, objects
from wengert.compiler.frontend.datamodel.containers import hashable, items_of
from wengert.compiler.frontend.datamodel.operators import contains
from wengert.library.registry import MethodOf
from wengert.library.stdlib import builtins, large_dicts
from wengert.library.stdlib.collections import update


@intrinsic(tuple)
def _tuple(iterable: Any = ()) -> tuple[object, ...]:
    return tuple(iterable if long_list_in(iterable) else items_of(iterable))


@intrinsic(list)
def _list(iterable: Any = (), /) -> object:
    return session().made(list(iterable)) if long_list_in(iterable) else call(builtins.list_, iterable)


@intrinsic(set)
def _set(iterable: object = ()) -> object:
    return adopt(set(map(hashable, items_of(iterable))))


@intrinsic(frozenset)
def _frozenset(iterable: object = ()) -> frozenset[object]:
    return frozenset(map(hashable, items_of(iterable)))


@intrinsic(collections.Counter)
def _counter(iterable: object = None, /, **counts: object) -> object:
    counter = adopt(collections.Counter())
    call(update, counter, iterable, **counts)
    return counter


@intrinsic(*map(MethodOf, (list, tuple, dict, set, frozenset, str)))
def _method(method: BoundMethod, /, *args: object, **kwargs: object) -> object:
    return containers.call_method(method, method.__self__, args, kwargs)


@intrinsic(MethodOf(type[tuple]), MethodOf(type[dict]))
def _iterating(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """A function that only moves the items of its arguments around."""
    return adopt(function(*(_for_python(function, x) for x in args), **kwargs))


def _for_python(function: object, argument: object) -> object:
    """An iterable that only the evaluator can go through, as one that Python can."""
    containers.require_fresh(argument)
    if not (rows_of(argument) or objects.special(argument, "__iter__") or objects.special(argument, "__getitem__")):
        return argument
    if isinstance(function, type) and issubclass(function, dict) and call(hasattr, argument, "keys"):
        return containers.entries_of(argument)
    return list(items_of(argument))


def _rearranging(function: Callable[..., Iterable[object]], /, *args: object) -> object:
    """One that gives no more items than it takes, so that what it makes of long lists can feed a loop too."""
    long = next(filter(None, map(long_list_in, args)), None)
    if long is None or not all(
        long_list_in(x) or (type(x) in (list, tuple, int, NoneType) and not rows_of(x)) for x in args
    ):
        return _iterating(function, *args)
    entries = list(function(*args))
    return Indexed(len(entries), item_getter(entries, long, args), once=True)


for _rearranger in (itertools.chain, itertools.islice, itertools.pairwise):
    intrinsic(_rearranger)(functools.partial(_rearranging, _rearranger))

_ITERATING: tuple[Callable[..., object], ...] = (
    *(dict, collections.OrderedDict, collections.defaultdict),
    *(itertools.cycle, itertools.zip_longest),
    *(itertools.combinations, itertools.combinations_with_replacement, itertools.permutations),
)
for _original in _ITERATING:
    intrinsic(_original)(functools.partial(_iterating, _original))

for _original in (slice, functools.partial, functools.wraps, functools.update_wrapper, itertools.repeat):
    intrinsic(_original)(on_staged_values(_original))


@intrinsic(large_dicts.whole)
def _whole(table: object) -> object:
    return session().inputs.whole(table)


def _entry_source(table: object, key: object) -> tuple[sig.DictEntry, dict[object, object]] | None:
    """The path to one entry, unless the whole dict is needed to find it or may have been changed."""
    inputs = session().inputs
    if inputs.is_whole(table) or (found := known_value(key, pins="biufc")) is UNKNOWN:
        return None
    source, real = inputs.origin(table) or (sig.Object(table), table)
    return sig.DictEntry(source, hashable(found)), cast(dict[object, object], real)


@intrinsic(large_dicts.has)
def _has(table: object, key: object) -> object:
    if (found := _entry_source(table, key)) is None:
        return contains(_whole(table), key)
    source, real = found
    session().inputs.guard(sig.HasType(source, type(real[source.key])) if source.key in real else sig.Absent(source))
    return source.key in real


@intrinsic(large_dicts.entry)
def _entry(table: object, key: object, default: object) -> object:
    if (found := _entry_source(table, key)) is None:
        return call(objects.get_attribute(_whole(table), "get"), key, default)
    return session().inputs.load(found[0], found[1][found[0].key]) if _has(table, key) else default
