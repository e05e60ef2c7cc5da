"""Subscripts of anything, and the methods of Python's containers."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend import objects
from wengert.compiler.frontend.arrays import indexing
from wengert.compiler.frontend.arrays.operands import converted, integer, matched, operand
from wengert.compiler.frontend.control import branch
from wengert.compiler.frontend.deferred import text
from wengert.compiler.frontend.host import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.registry import intrinsic
from wengert.compiler.frontend.scopes import usable
from wengert.compiler.frontend.sequences import Indexed, Rows, indexed, rows_of
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import (
    Array,
    Layout,
    NotConstantError,
    Numeric,
    Scalar,
    Staged,
    dtype_of,
    is_number,
    is_numeric,
    is_weak,
    python_int,
    unwrapped,
    value_of,
    wrap,
)
from wengert.dialects.builder import known
from wengert.dialects.indexing import append
from wengert.dialects.primitives import cast, equal
from wengert.errors import CompileError

MOST_CHOICES = 64
"""The longest list of objects that a run-time index may choose from."""

_MUTATORS = frozenset(
    [
        "append",
        "extend",
        "insert",
        "pop",
        "remove",
        "clear",
        "reverse",
        "sort",
        "update",
        "setdefault",
        "popitem",
        "add",
        "discard",
    ]
)
_KEYED = frozenset(("get", "pop", "setdefault", "add", "discard"))


def hashable(key: Any) -> Any:
    """A key of a dict or a set. The code is specialised on the numbers in it."""
    if not any(isinstance(leaf, Staged) for leaf in trees.flatten(key)[0]):
        return key
    if (found := known_value(key, pins="biuf")) is UNKNOWN:
        raise NotConstantError("a key must be known at compile time", "use an array, or a static argument")
    return found


def items_of(thing: Any) -> Iterable[Any]:
    """The items of an iterable whose length is known at compile time."""
    thing = unwrapped(thing)
    if (function := objects.special(thing, "__iter__")) is not None:
        return items_of(call(function, thing))
    if objects.special(thing, "__getitem__") and objects.special(thing, "__len__"):
        return (get_item(thing, k) for k in range(call(len, thing)))
    require_fresh(thing)
    if isinstance(thing, Scalar):
        raise TypeError(f"a scalar of {thing.dtype} is not iterable")
    return map(usable, _iterable(thing))


def require_fresh(thing: Any) -> None:
    """The journal cannot take back an iterator's progress."""
    if hasattr(thing, "__next__") and session().journal.birth(thing) < session().journal.region_start:
        raise NotConstantError("a run-time branch or loop cannot advance an iterator made outside it", "use an index")


def _iterable(thing: Any) -> Any:
    sequence = indexed(thing) if rows_of(thing) or isinstance(thing, indexing.Flat) else None
    return thing if sequence is None else sequence


@intrinsic(operator.getitem)
def get_item(thing: Any, key: Any) -> Any:
    thing = unwrapped(thing)
    if isinstance(thing, Numeric | indexing.Flat | np.generic) and not is_weak(thing):
        return indexing.get_item(thing if isinstance(thing, Array) else call(np.asarray, thing), key)
    if (function := objects.special(thing, "__getitem__")) is not None:
        return call(function, thing, key)
    if isinstance(thing, Mapping):
        return usable(thing[hashable(key)], "this item")
    if isinstance(thing, Indexed | range) or rows_of(thing):
        sequence = indexed(thing)
        if sequence is not None and not sequence.once and not isinstance(key, slice):
            return sequence.item(known(indexing.position_in(integer(key), sequence.count, 0)))
        if not isinstance(thing, range):
            raise CompileError("this sequence can only be indexed by one integer", "convert it with np.array")
    if isinstance(thing, list | tuple) and isinstance(key, Scalar) and known_value(key, pins="biu") is UNKNOWN:
        return _choose(thing, key)
    if isinstance(thing, list | tuple | str | range):
        return adopt(thing[key]) if isinstance(key, slice) else usable(thing[key], "this item")
    if thing is np.s_ or isinstance(thing, type):
        return key if thing is np.s_ else thing
    if (found := known_value(key, pins="biu")) is UNKNOWN:
        raise CompileError(
            f"a {type(thing).__name__} cannot be indexed with run-time values", "use np.concatenate or np.stack"
        )
    return adopt(thing[found])


def _choose(items: Sequence[Any], key: Scalar) -> Any:
    """A run-time index into a list."""
    if items and all(map(is_number, items)) and len({(dtype_of(x), is_weak(x)) for x in items}) == 1:
        return wrap(value_of(indexing.get_item(operand(items), key)), is_weak(items[0]))
    if session().can_unroll or not 0 < len(items) <= MOST_CHOICES:
        raise NotConstantError("this index into a list must be known at compile time", "keep the items in an array")
    position = indexing.position_in(integer(key), len(items), 0)

    def from_here(k: int) -> Any:
        return branch(
            k == len(items) - 1 or wrap(equal(position, k), weak=True),
            lambda: items[k],
            lambda: from_here(k + 1),
        )

    return from_here(0)


def _changing(container: Any) -> None:
    journal = session().journal
    journal.touch(journal.slot_of(container))


def set_item(thing: Any, key: Any, value: Any) -> None:
    thing = unwrapped(thing)
    if isinstance(thing, Array):
        indexing.set_item(thing, key, value)
    elif isinstance(thing, indexing.Flat):
        thing.assign(key, value)
    elif (function := objects.special(thing, "__setitem__")) is not None:
        call(function, thing, key, value)
    elif isinstance(thing, list | dict) and not rows_of(thing):
        _changing(thing)
        thing[hashable(key) if isinstance(thing, dict) else key] = value
    elif rows_of(thing):
        raise CompileError("a list that grew at run time can only be appended to", "convert it with np.array")
    else:
        raise TypeError(
            f"{'scalar' if is_number(thing) else type(thing).__name__!r} object does not support item assignment"
        )


def delete_item(thing: Any, key: Any) -> None:
    if rows_of(thing):
        raise CompileError("a list that grew at run time can only be appended to", "convert it with np.array")
    _changing(thing)
    del thing[hashable(key)]


def call_method(method: Callable[..., Any], owner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A method of a list, tuple, dict, set or string."""
    name = method.__name__
    if isinstance(owner, str):
        return adopt(text(method, *([list(items_of(args[0]))] if name == "join" else args), **kwargs))
    if name in _MUTATORS:
        _changing(owner)
    if name == "extend":
        for item in list(items_of(*args)):
            call_method(owner.append, owner, [item], {})
        return None
    if (rows := rows_of(owner)) is not None:
        if name != "append":
            raise CompileError("a list that grew at run time can only be appended to", "convert it with np.array")
        owner[0] = _appended(rows, *args)
        return None
    if name in _KEYED and args and not isinstance(owner, list):
        args = [hashable(args[0]), *args[1:]]
    result = method(*args, **kwargs)
    return usable(result) if name in _KEYED else adopt(result)


def _appended(rows: Rows, item: Any) -> Rows:
    columns, weak = [], []
    for column, was_weak, leaf in zip(rows.columns, rows.weak, rows.tree.pick(item, "the new item"), strict=True):
        example = column.dtype.type(0).item() if was_weak else column.dtype
        fits = is_numeric(leaf) and (is_weak(leaf) or was_weak or dtype_of(leaf) == column.dtype)
        if not fits or getattr(leaf, "ndim", 0) != column.ndim - 1:
            raise CompileError(
                "the items of a list that grows at run time must be alike", "give them one dtype and shape"
            )
        dtype = np.result_type(example, dtype_of(leaf).type(0).item() if is_weak(leaf) else dtype_of(leaf))
        piece = matched(
            converted(leaf, dtype), column.lengths[1:], "a list that grows at run time holds shape {}, not {}"
        )
        longer = Array.of(append(cast(column.value, dtype), piece), Layout.UNKNOWN)
        longer.cell.may_be(column.cell.aliases | (leaf.cell.candidates if isinstance(leaf, Array) else set()))
        columns.append(longer)
        weak.append(was_weak and is_weak(leaf))
    return Rows(rows.tree, columns, weak)


@intrinsic(len)
def _len(thing: Any) -> Any:
    thing = unwrapped(thing)
    if (function := objects.special(thing, "__len__")) is not None:
        return call(function, thing)
    if isinstance(thing, Array) and not thing.ndim:
        raise TypeError("len() of unsized object")
    sequence = indexed(thing)
    return len(thing) if sequence is None else python_int(sequence.count)
