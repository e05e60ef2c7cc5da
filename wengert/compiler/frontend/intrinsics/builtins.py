"""Python's builtins, and the parts of its standard library that programs lean on."""

import abc
import dataclasses
import functools
import numbers
import operator
import typing
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from types import FunctionType, GeneratorType, UnionType
from typing import Any, TypeVar

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import promotion
from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.deferred import Deferred, has_staged, text
from wengert.compiler.frontend.core.exceptions import RaisedError, Shown, Thrown
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.core.inputs import Foreign
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.sequences import Indexed, Range, StagedGenerator, rows_of
from wengert.compiler.frontend.core.session import Settings, call, session
from wengert.compiler.frontend.core.values import (
    Array,
    Flag,
    Maybe,
    NotConstantError,
    Scalar,
    Staged,
    as_flag,
    is_number,
    python_type,
)
from wengert.compiler.frontend.datamodel import objects
from wengert.compiler.frontend.datamodel.containers import get_item, hashable
from wengert.compiler.frontend.datamodel.operators import negate, operate, truth
from wengert.errors import CompileError
from wengert.library.registry import REGISTRY
from wengert.library.stdlib.builtins import in_order
from wengert.library.support.stand_ins import StandIn
from wengert.origins import is_trusted

K = TypeVar("K")

_ABC_TOKEN = sig.Build(abc.get_cache_token, ())

_STANDS_FOR: dict[type, type] = {
    Array: np.ndarray,
    Range: range,
    Deferred: str,
    Closure: FunctionType,
    Settings: AbstractContextManager,
    StagedGenerator: GeneratorType,
    Indexed: GeneratorType,
}


@intrinsic(type)
def _type(thing: object) -> type:
    if isinstance(thing, Scalar) and thing.traits and not session().in_library:
        raise CompileError("the type of this number depends on a run-time branch or loop", "test it with isinstance")
    return _python_type(thing)


def _python_type(thing: object) -> type:
    if (origin := session().inputs.origin(thing)) is not None and not isinstance(thing, Array):
        return type(origin[1])
    match thing:
        case Scalar():
            return python_type(thing.dtype) if thing.weak else thing.dtype.type
        case Foreign() | Thrown():
            return thing.cls
        case Shown():
            raise CompileError("this part of an exception can only be printed", "raise it with numbers, arrays or text")
        case Choice():
            raise NotConstantError(
                "the type of this value depends on a run-time branch or loop", "use it in the branch"
            )
        case Maybe():
            raise CompileError("whether this is None is known only at run time", "test `is None` first")
        case _ if is_trusted(type(thing)) and "stands_for" in vars(type(thing)):
            return vars(type(thing))["stands_for"]
        case StandIn() if "typed_like" in vars(thing):
            return _python_type(vars(thing)["typed_like"])
        case StandIn():
            originals = (cls for cls, entry in REGISTRY.table().items() if entry.implementation is type(thing))
            return next((cls for cls in originals if isinstance(cls, type)), type(thing))
    return _STANDS_FOR.get(type(thing), type(thing))


@intrinsic(isinstance)
def _isinstance(thing: object, classes: Any) -> Flag:
    if isinstance(thing, Maybe):
        present = as_flag(thing.present)
        return branch(present, lambda: _isinstance(thing.payload, classes), lambda: isinstance(None, classes))
    if isinstance(classes, tuple | UnionType):
        members = classes if isinstance(classes, tuple) else classes.__args__
        if not all(type(cls) is type for cls in members):
            return functools.reduce(functools.partial(operate, "or"), [_isinstance(thing, c) for c in members], False)
    if (check := objects.special(classes, "__instancecheck__")) is not None:
        return truth(call(check, classes, thing))
    if isinstance(thing, Scalar) and not session().in_library:
        return as_flag(promotion.test_type(thing, lambda cls: _guarded_issubclass(cls, classes)))
    if getattr(classes, "_is_runtime_protocol", False) and getattr(classes, "_is_protocol", False):
        return classes in _python_type(thing).__mro__ or all(_hasattr(thing, n) for n in _protocol_members(classes))
    return (isinstance(thing, StandIn) and isinstance(thing, classes)) or _issubclass(_python_type(thing), classes)


@intrinsic(issubclass)
def _issubclass(cls: Any, classes: Any) -> Flag:
    if (check := objects.special(classes, "__subclasscheck__")) is not None:
        return truth(call(check, classes, cls))
    return _guarded_issubclass(_class_of(cls) if isinstance(cls, type) else cls, classes)


def _guarded_issubclass(cls: type, classes: Any) -> bool:
    """An abstract class may register another at any time. The token counts such changes."""
    answer = issubclass(cls, classes)
    for abstract in trees.flatten(classes)[0] if not session().in_library else ():
        if isinstance(abstract, abc.ABCMeta) and abstract not in cls.__mro__:
            predicate = issubclass if issubclass(cls, abstract) else _is_no_subclass
            shortcut = sig.Same(_ABC_TOKEN, sig.Object(abc.get_cache_token()))
            session().inputs.guard(sig.Holds(predicate, (sig.Object(cls), sig.Object(abstract)), (shortcut,)))
    return answer


def _is_no_subclass(cls: type, abstract: type) -> bool:
    return not issubclass(cls, abstract)


def _protocol_members(protocol: type) -> Iterable[str]:
    """Python keeps these in the class from 3.12 on."""
    return vars(protocol).get("__protocol_attrs__") or vars(typing)["_get_protocol_attrs"](protocol)


@intrinsic(callable)
def _callable(thing: object) -> Flag:
    return (
        _hasattr(thing, "__call__") if isinstance(thing, Maybe) else objects.has_member(_python_type(thing), "__call__")
    )


@intrinsic(np.isscalar)
def _isscalar(element: object) -> bool:
    if isinstance(element, Staged | Closure):
        return issubclass(_python_type(element), (*np.ScalarType, np.generic, numbers.Number))
    return np.isscalar(element)


@intrinsic(np.iterable)
def _iterable(y: object) -> bool:
    if isinstance(y, Array):
        return y.ndim > 0
    if isinstance(y, Foreign):
        raise y.error
    if is_number(y) or isinstance(y, np.dtype):
        return not isinstance(y, Scalar) and np.iterable(y)
    return any(objects.has_member(_python_type(y), name) for name in ("__iter__", "__getitem__"))


@intrinsic(getattr)
def _getattr(thing: object, name: Any, *default: object) -> object:
    sites = session().sites
    if default and isinstance(thing, Maybe | Scalar) and isinstance(_hasattr(thing, name), Scalar):
        raise CompileError(f"whether this has `{name}` depends on a run-time branch or loop", "test it with hasattr")
    try:
        return objects.get_attribute(thing, hashable(name))
    except (AttributeError, RaisedError) as error:
        if default and objects.is_missing_attribute(error):
            session().move_to(sites)
            return default[0]
        raise


@intrinsic(hasattr)
def _hasattr(thing: object, name: Any) -> Flag:
    if isinstance(thing, Maybe):
        return branch(as_flag(thing.present), lambda: _hasattr(thing.payload, name), lambda: hasattr(None, name))
    if isinstance(thing, Scalar) and not session().in_library:
        return as_flag(promotion.test_type(thing, lambda cls: objects.has_member(cls, name)))
    if isinstance(thing, Staged | Closure) and not isinstance(thing, Foreign | Thrown):
        return objects.has_member(_python_type(thing), name) or (isinstance(thing, Closure) and name in vars(thing))
    return _getattr(thing, name, _hasattr) is not _hasattr


def _are_sortable(keys: Iterable[object]) -> bool:
    """Whether they are numbers, or tuples of them that are all as long."""
    if (rows := rows_of(keys)) is not None:
        return rows.is_numeric and all(column.ndim == 1 for column in rows.columns)
    lengths = {len(key) if isinstance(key, tuple | list) else None for key in keys}
    return len(lengths) == 1 and all(map(is_number, trees.flatten(keys)[0]))


@intrinsic(sorted)
def _sorted(iterable: object, /, *, key: object = None, reverse: Any = False) -> object:
    items = call(list, iterable)
    keys = items if key is None else call(list, call(map, key, items))
    if not rows_of(keys) and any(objects.special(k, name) for k in keys for name in ("__lt__", "__gt__")):
        keys = list(map(functools.cmp_to_key(lambda a, b: -operator.index(truth(operate("lt", a, b)))), keys))
    if (found := known_value(keys, pins="biu") if has_staged(keys) else keys) is UNKNOWN:
        if not _are_sortable(keys):
            raise NotConstantError("only numbers, or tuples of them, can be sorted by at run time", "use a `key`")
        return call(in_order, items, keys, reverse)
    return adopt([items[k] for k in sorted(range(len(items)), key=found.__getitem__, reverse=reverse)])


@intrinsic(dataclasses.replace)
def _replace(thing: Any, /, **changes: object) -> object:
    names = [field.name for field in dataclasses.fields(thing) if field.init and field.name not in changes]
    kept = {name: objects.get_attribute(thing, name) for name in names}
    return call(type(thing), **(kept | changes))


@intrinsic(operator.itemgetter)
def _item_getter(*keys: object) -> object:
    return functools.partial(_get_each, get_item, keys)


@intrinsic(operator.attrgetter)
def _attribute_getter(*paths: Any) -> object:
    return functools.partial(_get_each, _follow, paths)


def _follow(thing: object, path: str) -> object:
    return functools.reduce(objects.get_attribute, path.split("."), thing)


def _get_each(get: Callable[[object, K], object], keys: Sequence[K], thing: object) -> object:
    found = tuple(get(thing, key) for key in keys)
    return found[0] if len(found) == 1 else found


def _class_of(thing: object) -> type:
    return session().inputs.guard_bases(thing if isinstance(thing, type) else _python_type(thing))


_ONE_LINERS: dict[object, Callable[..., object]] = {
    typing.cast: lambda typ, val: val,
    dataclasses.fields: lambda thing: dataclasses.fields(_class_of(thing)),
    dataclasses.is_dataclass: lambda thing: dataclasses.is_dataclass(_class_of(thing)),
    setattr: objects.set_attribute,
    delattr: objects.delete_attribute,
    operator.not_: lambda x: negate(truth(x)),
    pow: lambda base, exp: operate("pow", base, exp),
    **{function: functools.partial(text, function) for function in (str, repr, format)},
}
for _original, _stage in _ONE_LINERS.items():
    intrinsic(_original)(_stage)
