"""Subscripts of anything, and the methods of Python's containers."""

import dataclasses
import enum
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeGuard, TypeVar

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import indexing
from wengert.compiler.frontend.arrays.methods import Flags
from wengert.compiler.frontend.arrays.operands import array_of, converted, integer, matched, promotes_as
from wengert.compiler.frontend.control.regions import branch, for_each_option
from wengert.compiler.frontend.core.choices import Choice, as_choice, labels_of
from wengert.compiler.frontend.core.deferred import has_staged, text
from wengert.compiler.frontend.core.entries import entry_at, long_list_in, require_no_loop_over
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.core.journal import STALE
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import usable
from wengert.compiler.frontend.core.sequences import Indexed, Kind, Rows, hold, indexed, rows_of
from wengert.compiler.frontend.core.session import call, counted, ensure, kind_of, session
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Integer,
    Keywords,
    Layout,
    NotConstantError,
    Numeric,
    Scalar,
    Staged,
    as_flag,
    dtype_of,
    is_number,
    is_numeric,
    is_weak,
    promoting,
    python_int,
    unwrapped,
    value_of,
    wrap,
)
from wengert.compiler.frontend.datamodel import objects
from wengert.dialects.builder import index, known
from wengert.dialects.indexing import append
from wengert.dialects.ir import Value
from wengert.dialects.primitives import cast, equal
from wengert.dialects.shapes import Dim
from wengert.errors import CompileError
from wengert.library.registry import REGISTRY
from wengert.library.stdlib import builtins, collections
from wengert.library.stdlib.objects import until_stopped
from wengert.origins import is_trusted
from wengert.passes.thresholds import thresholds

T = TypeVar("T")

MOST_CHOICES = 64
"""The longest list of objects that a run-time index may choose from."""

_READERS = frozenset(
    {"copy", "count", "index", "get", "items", "keys", "values", "__contains__", "__len__"}
    | {"difference", "intersection", "isdisjoint", "issubset", "issuperset", "symmetric_difference", "union"}
    | {"elements"}
)
"""The methods of lists, dicts and sets that change nothing."""
_UNKNOWN_KEY = "which object this key is depends on a run-time branch or loop", "use an index"
_SIZED = list, tuple, dict, set, frozenset, str, KeysView, ValuesView, ItemsView
_KEYED = frozenset(("get", "pop", "setdefault", "add", "discard"))


def hashable(key: object) -> Any:
    """A key of a dict or a set. The code is specialised on the numbers in it."""
    if type(key) is tuple:
        return tuple(map(hashable, key))
    if dataclasses.is_dataclass(key) and not isinstance(key, type) and _hashes_by_identity(key):
        return _one_copy_of(key)
    leaves = trees.flatten(key)[0]
    for part, name in itertools.product((key, *leaves), ("__hash__", "__eq__")):
        session().inputs.pin_identity(objects.special(part, name))  # Python calls these itself
    for leaf in leaves:
        session().inputs.pin_identity(leaf)
        if session().journal.aliases(leaf):
            raise NotConstantError(*_UNKNOWN_KEY)
    if not any(isinstance(leaf, Staged) for leaf in leaves):
        return key
    if (found := known_value(key, pins="biufc")) is UNKNOWN:
        raise NotConstantError("a key must be known at compile time", "use an array, or a static argument")
    return found


def _hashes_by_identity(instance: object) -> bool:
    return objects.has_member(type(instance), "__hash__") and trees.inherits(instance, "__hash__")


def _one_copy_of(instance: object) -> object:
    """A dataclass from outside is copied for each path that leads to it."""
    state = session()
    if state.journal.aliases(instance):
        raise NotConstantError(*_UNKNOWN_KEY)
    original = state.inputs.pin_identity(instance)
    return instance if original is instance else state.inputs.load(sig.Object(original), original)


def items_of(thing: Any) -> Iterable[object]:
    """The items of an iterable whose length is known at compile time."""
    thing = unwrapped(thing)
    if objects.special(thing, "__iter__"):
        return items_of(iterator_of(thing))
    if objects.special(thing, "__getitem__") and not objects.has_member(type(thing), "__iter__"):
        if not objects.special(thing, "__len__"):
            raise CompileError("iterating by `__getitem__` alone is not supported", "add `__iter__` or `__len__`")
        return _by_index(thing)
    require_fresh(thing)
    if isinstance(thing, Scalar):
        raise TypeError(f"a scalar of {thing.dtype} is not iterable")
    if (rows_of(thing) or isinstance(thing, indexing.Flat)) and (sequence := indexed(thing)) is not None:
        return sequence
    if isinstance(thing, Iterator | range):  # it may have no end
        return map(usable, counted(thing))
    return map(usable, _list_items(thing) if isinstance(thing, list) else thing)


def known_count(iterable: Any) -> int:
    """How many items it has, or had when it was made. It is 0 if only going through them would tell."""
    if isinstance(iterable, range):
        return len(iterable[: sig.LARGEST_INT])
    if isinstance(iterable, _SIZED) and type(iterable).__module__ == "builtins":  # any other may ask the user's code
        return len(iterable)
    return session().item_counts.get(id(iterable), (None, 0))[1]


def of_count(iterator: Iterator[T], count: int) -> Iterator[T]:
    session().item_counts[id(iterator)] = iterator, count
    return adopt(iterator)


def iterator_of(thing: object) -> object:
    """What the program's own `__iter__` gives, as an iterator of the evaluator's."""
    iterator = call(objects.special(thing, "__iter__"), thing)
    if not objects.has_member(cls := call(type, iterator), "__next__"):
        raise TypeError(f"iter() returned non-iterator of type {cls.__name__!r}")
    return call(until_stopped, iterator) if objects.special(iterator, "__next__") else iterator


def _by_index(thing: object) -> Iterator[object]:
    """Python goes on until an `IndexError`. That must come just where the length says."""
    count = operator.index(call(builtins.promised_length, thing))
    for position in range(count):
        yield call(builtins.promised_item, thing, position)
    call(builtins.require_end, thing, count)


def entries_of(mapping: object) -> dict[Any, object]:
    """What `**mapping` gives."""
    if isinstance(mapping := unwrapped(mapping), dict):
        return mapping
    if not call(hasattr, mapping, "keys"):
        raise TypeError(f"{call(type, mapping).__name__!r} object is not a mapping")
    return {hashable(key): get_item(mapping, key) for key in items_of(call(objects.get_attribute(mapping, "keys")))}


def _list_items(items: list[object]) -> Iterator[object]:
    for item in items:
        yield item
        if rows_of(items):
            raise grows_in_its_loop()


def grows_in_its_loop() -> CompileError:
    return CompileError(
        "a loop changes the list that it goes through, in a way known only at run time",
        "write a `while` loop with an index",
    )


def _grew(what: str) -> CompileError:
    return NotConstantError(f"a list that grew at run time does not support {what}", "convert it with np.array")


def require_fresh(thing: object) -> None:
    """The journal cannot take back an iterator's progress."""
    if not hasattr(type(thing), "__next__"):
        return
    journal = session().journal
    if journal.birth(thing) < journal.region_start:
        raise NotConstantError("a run-time branch or loop cannot advance an iterator made outside it", "use an index")
    if (why := journal.why_frozen(thing)) is not None:
        raise why.error()


def _ask(items: object, method: str, *arguments: int) -> Any:
    """What a list from outside says when the call starts."""
    inputs = session().inputs
    source, original = inputs.origin(items) or (sig.Object(items), items)
    try:
        found = getattr(original, method)(*arguments)
    except IndexError:
        raise NotConstantError("this list may be too short for this index", "test its length first") from None
    return inputs.load(sig.returned(source, method, *arguments), found)


@intrinsic(operator.getitem)
def get_item(thing: Any, key: Any) -> object:
    if long_list_in(thing) is not None:
        if isinstance(thing, list | tuple) and _is_run_time(key):
            return usable(entry_at(thing, indexing.position_in(integer(key), len(thing), 0)))
        if isinstance(thing, dict) and isinstance(key, Choice):
            keys = [label for _, label in sorted(labels_of(key.options).items())]
            if all(type(each) is str and each in thing for each in keys):
                return usable(entry_at([thing[each] for each in keys], key.rank()))
    return _item(thing, key)


@for_each_option
def _item(thing: Any, key: Any) -> object:
    thing = unwrapped(thing)
    if type(key) is int and key < 0 and (tail := session().world.tail(thing)) is not None and not rows_of(tail):
        return usable(tail[key]) if -key <= len(tail) else _ask(thing, "__getitem__", key + len(tail))
    if isinstance(thing, Numeric | indexing.Flat | np.generic) and not is_weak(thing):
        return indexing.get_item(thing if isinstance(thing, Array) else call(np.asarray, thing), key)
    if isinstance(thing, Flags):
        return thing.get({"A": "aligned", "C": "contiguous", "W": "writeable"}.get(key, key.lower()))
    if (function := objects.special(thing, "__getitem__")) is not None:
        return call(function, thing, key)
    if isinstance(thing, defaultdict) and thing.default_factory is not None and hashable(key) not in thing:
        set_item(thing, key, call(thing.default_factory))
    if isinstance(thing, Mapping):
        return usable(thing[hashable(key)], "this item")
    if isinstance(key, slice) and (rows := rows_of(thing)) is not None:
        return adopt([_sliced(rows, key)])
    if isinstance(thing, Indexed | range) or rows_of(thing):
        sequence = indexed(thing)
        if sequence is not None and not sequence.once and not isinstance(key, slice):
            return sequence.item(known(indexing.position_in(integer(key), sequence.count, 0)))
        if not isinstance(thing, range):
            raise CompileError("this sequence can only be indexed by one integer", "convert it with np.array")
    if isinstance(thing, list | tuple) and _is_run_time(key):
        return _choose(thing, key)
    if isinstance(thing, list | tuple | str | range):
        return _part(thing[key]) if isinstance(key, slice) else usable(thing[key], "this item")
    if thing is np.s_:
        return key
    if isinstance(thing, type) and not isinstance(thing, enum.EnumType):
        if thing is not type and not objects.has_member(thing, "__class_getitem__"):
            raise TypeError(f"type {thing.__name__!r} is not subscriptable")
        subscript = call(getattr, thing, "__class_getitem__", None)
        is_own = isinstance(function := getattr(subscript, "__func__", None), FunctionType) and not is_trusted(function)
        if isinstance(subscript, BuiltinFunctionType) or (subscript and is_trusted(thing)):
            subscript(key)  # for its errors
        return call(subscript, key) if is_own else thing  # a generic class with its type arguments
    if REGISTRY.composite(method := getattr(type(thing), "__getitem__", None)) and known_value(key) is UNKNOWN:
        return call(method, thing, key)
    if (found := known_value(key, pins="biu")) is UNKNOWN:
        raise CompileError(
            f"a {kind_of(thing)} cannot be indexed with run-time values", "use np.concatenate or np.stack"
        )
    return adopt(thing[found])


def _part(items: Any) -> object:
    """A short slice of a long list is an ordinary one."""
    if long_list_in(items) is None:
        return adopt(items)
    return session().made(items if len(items) >= thresholds().looped_items else type(items)(map(usable, items)))


def _is_run_time(key: object) -> TypeGuard[Scalar]:
    return isinstance(key, Scalar) and known_value(key, pins="biu") is UNKNOWN


def _choose(items: Sequence[object], key: Scalar) -> object:
    """A run-time index into a list."""
    if items and all(map(is_number, items)) and len({(dtype_of(x), is_weak(x)) for x in items}) == 1:
        return wrap(value_of(indexing.get_item(array_of(items), key)), is_weak(items[0]))
    return _choose_position(items, key, items.__getitem__)


def _reads_an_input(value: Value) -> bool:
    """Whether `value` depends on the contents of an input array. Unrolling a loop would then not make it known."""
    seen, pending = set(), [value]
    while pending:
        if (top := pending.pop()) not in seen:
            seen.add(top)
            pending += () if top.producer is None or isinstance(top.producer, Dim) else top.producer.inputs
    return any(top.producer is None and top.shape and not top.depth for top in seen)


def _choose_position(items: Sequence[object], key: Scalar, use: Callable[[int], object]) -> object:
    """A branch for each position in a list that `key` may be."""
    if (session().can_unroll and not _reads_an_input(key.value)) or not 0 < len(items) <= MOST_CHOICES:
        raise NotConstantError("this index into a list must be known at compile time", "keep the items in an array")
    position = indexing.position_in(integer(key), len(items), 0)

    def from_here(k: int) -> object:
        is_here = k == len(items) - 1 or as_flag(equal(position, k))
        return branch(is_here, lambda: use(k), lambda: from_here(k + 1))

    return from_here(0)


def changing(container: object, key: object = UNKNOWN) -> None:
    """Call before the program changes a list, a set, or a dict, whose `key` it may be about to set."""
    journal, world = session().journal, session().world
    require_no_loop_over(container)
    journal.touch(world.contents(container) if world.holds(container) else journal.slot_of(container))
    for alias in journal.live_aliases(container):
        slot = journal.slot_of(alias)
        journal.assign(slot, {**alias, key: STALE} if isinstance(alias, dict) and key in alias else STALE)


def set_item(thing: object, key: Any, value: object) -> None:
    thing = unwrapped(thing)
    if isinstance(thing, Choice) or isinstance(key, Choice):
        for_each_option(lambda owner, option: set_item(owner, option, value))(thing, key)
    elif isinstance(thing, Array):
        indexing.set_item(thing, key, value)
    elif isinstance(thing, indexing.Flat):
        thing.assign(key, value)
    elif (function := objects.special(thing, "__setitem__")) is not None:
        call(function, thing, key, value)
    elif rows_of(thing):
        raise _grew("assignment to an item")
    elif isinstance(thing, list) and isinstance(key, slice):
        items = list(items_of(value))
        changing(thing)
        thing[key] = items
    elif isinstance(thing, list) and _is_run_time(key):
        _choose_position(thing, key, lambda k: set_item(thing, k, value))
    elif isinstance(thing, list | dict):
        key = hashable(key) if isinstance(thing, dict) else operator.index(key)
        current = thing.get(key, UNKNOWN) if isinstance(thing, dict) else thing[key]
        if current is not value:  # as after `arrays[k] += 1`, which a container from outside must allow
            changing(thing, key)
            thing[key] = value
    else:
        raise TypeError(f"{call(type, thing).__name__!r} object does not support item assignment")


@for_each_option
def delete_item(thing: object, key: object) -> None:
    thing = unwrapped(thing)
    if (function := objects.special(thing, "__delitem__")) is not None:
        call(function, thing, key)
    elif rows_of(thing):
        raise _grew("`del`")
    elif isinstance(thing, list | dict):
        changing(thing)
        del thing[hashable(key)]
    else:
        raise TypeError(f"{call(type, thing).__name__!r} object does not support item deletion")


def call_method(method: Callable[..., object], owner: Any, args: Arguments, kwargs: Keywords) -> object:
    """A method of a list, tuple, dict, set or string."""
    name, state = method.__name__, session()
    if name in ("append", "extend") and (tail := state.world.tail(owner)) is not None:
        return call_method(getattr(tail, name), tail, args, kwargs)
    if name == "append" and (origin := state.inputs.origin(owner)) is not None:
        state.world.grown[origin[0]] = None
    if isinstance(owner, str):
        return adopt(text(method, *([list(items_of(args[0]))] if name == "join" else args), **kwargs))
    if isinstance(owner, Counter) and name in ("most_common", "subtract", "total", "update"):
        return call(getattr(collections, name), owner, *args, **kwargs)
    if name in ("count", "index") and len(args) == 1 and _is_run_time_search(owner, args[0]):
        return call(getattr(builtins, name), owner, *args)
    if name == "__getitem__":
        return get_item(owner, *args)
    if name == "__setitem__":
        set_item(owner, *args)
        return None
    if name == "sort" and not rows_of(owner):
        set_item(owner, slice(None), call(sorted, owner, *args, **kwargs))
        return None
    if name == "extend":
        (items,) = args
        if rows_of(items) or not isinstance(items, list | tuple):
            return call(builtins.extend, owner, items)
        for item in list(items):
            call_method(owner.append, owner, [item], {})
        return None
    if isinstance(owner, list | dict | set) and name not in _READERS:
        changing(owner)
    if (rows := rows_of(owner)) is not None and name not in ("clear", "copy"):
        return _call_on_rows(name, owner, rows, args)
    searches = name in ("count", "index", "remove") or (name in _KEYED and not isinstance(owner, list))
    if searches and args and id(args[0]) not in session().instances:
        args = [hashable(args[0]), *args[1:]]
    elif searches and any(map(session().journal.aliases, (*args[:1], *owner))):
        raise NotConstantError("which object this is depends on a run-time branch or loop", "keep its index instead")
    result = method(*args, **kwargs)
    return usable(result) if name in _KEYED else adopt(result)


def _is_run_time_search(items: object, item: object) -> bool:
    return is_number(item) and (has_staged(items) or known_value(item, pins="biufc") is UNKNOWN)


def _call_on_rows(name: str, owner: list[object], rows: Rows, args: Arguments) -> object:
    if name == "append":
        owner[0] = _appended(rows, *args)
        return None
    if name == "reverse":
        owner[0] = _sliced(rows, slice(None, None, -1))
        return None
    if name == "pop" and (position := known_value(args[0], pins="biu") if args else -1) in (0, -1):
        ensure(index(rows.count) > 0, IndexError, "pop from empty list")
        item = get_item(owner, position)
        owner[0] = _sliced(rows, slice(None, -1) if position else slice(1, None))
        return item
    raise _grew(f"this call of `{name}`")


def _sliced(rows: Rows, key: slice) -> Rows:
    return Rows(rows.tree, [array_of(indexing.get_item(column, key)) for column in rows.columns], rows.kinds)


def _appended(rows: Rows, item: object) -> Rows:
    leaves, tree = hold(item)
    unlike = CompileError(
        "the items of a list that grows at run time must be alike", "give them one dtype, shape and structure"
    )
    if tree != rows.tree:
        raise unlike
    columns, kinds = [], list[Kind]()
    for column, was_weak, leaf in zip(rows.columns, rows.kinds, leaves, strict=True):
        if not isinstance(was_weak, bool):
            if (choice := as_choice(leaf)) is None:
                raise unlike
            columns.append(Array.of(append(column.value, choice.number), Layout.UNKNOWN))
            kinds.append(was_weak | choice.options)
            continue
        if not is_numeric(leaf) or getattr(leaf, "ndim", 0) != column.ndim - 1:
            raise unlike
        if not (is_weak(leaf) or was_weak or dtype_of(leaf) == column.dtype):
            raise unlike
        dtype = np.result_type(promoting(column.dtype, was_weak), promotes_as(leaf))
        piece = matched(
            converted(leaf, dtype), column.lengths[1:], "a list that grows at run time holds shape {}, not {}"
        )
        longer = Array.of(append(cast(column.value, dtype), piece), Layout.UNKNOWN)
        longer.cell.may_be(column.cell.aliases | (leaf.cell.candidates if isinstance(leaf, Array) else set()))
        columns.append(longer)
        kinds.append(was_weak and is_weak(leaf))
    return Rows(rows.tree, columns, kinds, is_filled=True)


@intrinsic(len)
def _len(thing: Any) -> Integer:
    thing = unwrapped(thing)
    if (tail := session().world.tail(thing)) is not None:
        return python_int(integer(_ask(thing, "__len__")) + integer(_len(tail)))
    if (function := objects.special(thing, "__len__")) is not None:
        length = integer(call(function, thing))
        ensure(length >= 0, ValueError, "__len__() should return >= 0")
        return python_int(length)
    if isinstance(thing, Array) and not thing.ndim:
        raise TypeError("len() of unsized object")
    sequence = None if long_list_in(thing) else indexed(thing)
    return len(thing) if sequence is None else python_int(sequence.count)
