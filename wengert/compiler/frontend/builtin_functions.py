"""Python's builtins, and the parts of its standard library that programs lean on."""

import collections
import copy
import dataclasses
import functools
import itertools
import operator
import typing
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType, GeneratorType, NoneType
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend import objects, scalars
from wengert.compiler.frontend.arrays import creation
from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.containers import get_item, hashable, items_of
from wengert.compiler.frontend.control import Flag, branch
from wengert.compiler.frontend.deferred import Deferred, has_staged, perform, text
from wengert.compiler.frontend.exceptions import RaisedError, Shown, Thrown
from wengert.compiler.frontend.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.forms import opened
from wengert.compiler.frontend.inputs import Foreign
from wengert.compiler.frontend.operators import negate, operate, truth
from wengert.compiler.frontend.registry import INTRINSICS, intrinsic
from wengert.compiler.frontend.scopes import Closure
from wengert.compiler.frontend.sequences import Generated, Indexed, Range, rows_of
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import (
    Array,
    Maybe,
    NotConstantError,
    Scalar,
    Staged,
    is_number,
    is_weak,
    python_int,
    python_type,
    wrap,
)
from wengert.errors import CompileError
from wengert.library import COMPOSITES, iteration, standard
from wengert.library.stand_ins import StandIn

TRANSPARENT = frozenset(
    {slice, callable, issubclass, dict, functools.partial, functools.wraps, functools.update_wrapper}
    | {itertools.chain, itertools.combinations, itertools.permutations, itertools.pairwise}
    | {itertools.islice, itertools.repeat, itertools.zip_longest, itertools.cycle}
    | {itertools.combinations_with_replacement, dataclasses.fields, dataclasses.is_dataclass}
    | {collections.OrderedDict, collections.defaultdict}
)
"""These only move their arguments around, so Python itself can run them on staged values."""


@intrinsic(tuple)
def _tuple(iterable: Any = ()) -> tuple[Any, ...]:
    return tuple(items_of(iterable))


@intrinsic(set)
def _set(iterable: Any = ()) -> Any:
    return adopt(set(map(hashable, items_of(iterable))))


@intrinsic(frozenset)
def _frozenset(iterable: Any = ()) -> Any:
    return frozenset(map(hashable, items_of(iterable)))


@intrinsic(collections.Counter)
def _counter(iterable: Any = None, /, **counts: Any) -> Any:
    counter = adopt(collections.Counter())
    call(standard.update, counter, iterable, **counts)
    return counter


_STANDS_FOR: dict[type, type] = {
    Array: np.ndarray,
    Range: range,
    Deferred: str,
    Closure: FunctionType,
    Generated: GeneratorType,
    Indexed: GeneratorType,
}


@intrinsic(type)
def _python_type(thing: Any) -> type:
    match thing:
        case Scalar():
            return python_type(thing.dtype) if thing.weak else thing.dtype.type
        case Foreign() | Thrown():
            return thing.cls
        case Shown():
            raise CompileError("this part of an exception can only be printed", "raise it with numbers, arrays or text")
        case Maybe():
            raise CompileError("whether this is None is known only at run time", "test `is None` first")
        case StandIn():
            originals = (cls for cls, ours in COMPOSITES.table().items() if ours is type(thing))
            return next((cls for cls in originals if isinstance(cls, type)), type(thing))
    return _STANDS_FOR.get(type(thing), type(thing))


@intrinsic(isinstance)
def _isinstance(thing: Any, classes: Any) -> Flag:
    if isinstance(thing, Maybe):
        present = wrap(thing.present, weak=True)
        return branch(present, lambda: _isinstance(thing.payload, classes), lambda: isinstance(None, classes))
    return issubclass(_python_type(thing), classes)


@intrinsic(np.isscalar)
def _isscalar(element: Any) -> bool:
    return isinstance(element, Scalar) or np.isscalar(element)


@intrinsic(np.iterable)
def _iterable(y: Any) -> bool:
    return y.ndim > 0 if isinstance(y, Array) else _hasattr(y, "__iter__")


@intrinsic(getattr)
def _getattr(thing: Any, name: str, *default: Any) -> Any:
    sites = session().sites
    try:
        return objects.get_attribute(thing, hashable(name))
    except (AttributeError, RaisedError) as error:  # the second comes from a property, or from `__getattr__`
        if default and (thrown := Thrown.of(error)) is not None and issubclass(thrown.cls, AttributeError):
            session().move_to(sites)
            return default[0]
        raise


@intrinsic(hasattr)
def _hasattr(thing: Any, name: str) -> bool:
    if isinstance(thing, Staged) and not isinstance(thing, Foreign):
        return hasattr(_python_type(thing), name)
    return _getattr(thing, name, _hasattr) is not _hasattr


@intrinsic(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not isinstance(number, Staged):
        return round(number, ndigits)
    if ndigits is None:
        return scalars.nearest_int(number)
    if is_weak(number):
        raise CompileError("round() of a Python float to some digits is not supported", "use np.round")
    return call(np.round, number, ndigits)


@intrinsic(print)
def _print(*args: Any, **kwargs: Any) -> None:
    perform(Deferred(print, args, kwargs))


@intrinsic(warnings.warn)
def _warn(message: Any, category: Any = None, stacklevel: Any = 1) -> None:
    """Python cannot see the compiled frames, so it is told the line."""
    sites = session().sites
    site = sites[-min(max(operator.index(stacklevel), 1), len(sites))]
    if isinstance(message, Thrown):
        message, category = Deferred(message.cls, message.args), message.cls
    warn = functools.partial(warnings.warn_explicit, filename=site.file, lineno=site.line, registry={})
    perform(Deferred(functools.update_wrapper(warn, warnings.warn), (message, category or UserWarning)))


def _are_sortable(keys: Any) -> bool:
    """Whether they are numbers, or tuples of them that are all as long."""
    if (rows := rows_of(keys)) is not None:
        return all(column.ndim == 1 for column in rows.columns)
    lengths = {len(key) if isinstance(key, tuple | list) else None for key in keys}
    return len(lengths) == 1 and all(map(is_number, trees.flatten(keys)[0]))


@intrinsic(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = call(list, iterable)
    keys = items if key is None else call(list, call(map, key, items))
    if (found := known_value(keys, pins="biu") if has_staged(keys) else keys) is UNKNOWN:
        if not _are_sortable(keys):
            raise NotConstantError("only numbers, or tuples of them, can be sorted by at run time", "use a `key`")
        return call(iteration.in_order, items, keys, reverse)
    return adopt([items[k] for k in sorted(range(len(items)), key=found.__getitem__, reverse=reverse)])


@intrinsic(copy.copy)
def _copy(thing: Any) -> Any:
    if isinstance(thing, Array):
        return creation.array(thing)
    if (function := objects.special(thing, "__copy__")) is not None:
        return call(function, thing)
    if (found := _opened_for_copy(thing)) is None:
        return thing
    return session().made(found[0].build(*found[1]))


@intrinsic(copy.deepcopy)
def _deep_copy(thing: Any) -> Any:
    copies: dict[int, Any] = {}

    def visit(part: Any) -> Any:
        if id(part) not in copies:
            if rows_of(part) or objects.special(part, "__deepcopy__"):
                raise CompileError(f"this {type(part).__name__} cannot be copied deeply", "build a new one")
            found = None if isinstance(part, Array) else _opened_for_copy(part)
            copies[id(part)] = _copy(part) if found is None else session().made(found[0].build(*map(visit, found[1])))
        return copies[id(part)]

    return visit(thing)


def _opened_for_copy(thing: Any) -> tuple[trees.Node, Sequence[Any]] | None:
    """`None` for a value that cannot change, and so is its own copy."""
    found = opened(thing)
    if found is None and not (is_number(thing) or isinstance(thing, str | NoneType | FunctionType | Closure)):
        raise CompileError(f"copying a {_python_type(thing).__name__} is not supported", "build a new one")
    return found


@intrinsic(dataclasses.replace)
def _replace(thing: Any, /, **changes: Any) -> Any:
    kept = {field.name: objects.get_attribute(thing, field.name) for field in dataclasses.fields(thing) if field.init}
    return call(type(thing), **(kept | changes))


@intrinsic(operator.itemgetter)
def _item_getter(*keys: Any) -> Any:
    return functools.partial(_get_each, get_item, keys)


@intrinsic(operator.attrgetter)
def _attribute_getter(*paths: str) -> Any:
    return functools.partial(_get_each, _follow, paths)


def _follow(thing: Any, path: str) -> Any:
    return functools.reduce(objects.get_attribute, path.split("."), thing)


def _get_each(get: Callable[[Any, Any], Any], keys: Sequence[Any], thing: Any) -> Any:
    found = tuple(get(thing, key) for key in keys)
    return found[0] if len(found) == 1 else found


_ONE_LINERS: dict[Any, Any] = {
    typing.cast: lambda typ, val: val,
    setattr: objects.set_attribute,
    object.__setattr__: objects.store_attribute,
    operator.not_: lambda x: negate(truth(x)),
    operator.index: lambda x: python_int(integer(x)),
    pow: lambda base, exp: operate("pow", base, exp),
    divmod: lambda a, b: (operate("floordiv", a, b), operate("mod", a, b)),
    **{function: functools.partial(text, function) for function in (str, repr, format)},
}
INTRINSICS.update(_ONE_LINERS)
