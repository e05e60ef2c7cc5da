"""Attributes, and the objects of the user's classes."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import methods
from wengert.compiler.frontend.inputs import Foreign, is_trusted
from wengert.compiler.frontend.scopes import usable
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.values import Numeric, lift, unwrapped
from wengert.compiler.function import Function
from wengert.errors import CompileError

_MISSING: Any = object()


def is_user_class(cls: type) -> bool:
    return not is_trusted(cls) and not issubclass(cls, enum.Enum)


def _class_member(cls: type, name: str, after: type | None = None) -> Any:
    """What the class defines under `name`, unbound. If that is the user's, it is guarded like a global."""
    classes = cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]
    owner = next((base for base in classes if name in vars(base)), None)
    if owner is None:
        return _MISSING
    member = vars(owner)[name]
    if is_trusted(owner) or isinstance(member, staticmethod | classmethod) or inspect.isdatadescriptor(member):
        return member
    return (
        session().inputs.load(sig.Attribute(sig.Object(owner if after else cls), name), member, name=name)
        if not isinstance(member, functools.cached_property)
        else member
    )


def special(thing: Any, name: str) -> Any:
    """The special method that the user's class gives `thing`, if any."""
    found = _class_member(type(thing), name) if is_user_class(type(thing)) else None
    return found if isinstance(found, FunctionType | Function) and not _is_generated(found) else None


def _is_generated(function: Any) -> bool:
    """Whether `dataclass` or `NamedTuple` wrote it."""
    return isinstance(function, FunctionType) and (function.__code__.co_filename == "<string>" or is_trusted(function))


def _bound(member: Any, instance: Any, cls: type) -> Any:
    if isinstance(member, property | functools.cached_property):
        return (
            member if instance is None else call(member.fget if isinstance(member, property) else member.func, instance)
        )
    if isinstance(member, FunctionType | Function | staticmethod | classmethod) or (
        is_trusted(type(member)) and hasattr(type(member), "__get__")
    ):
        return member.__get__(instance, cls)
    if hasattr(type(member), "__get__"):
        raise CompileError(f"a descriptor of type {type(member).__name__} is not supported", "use a property")
    return member


class Super:
    def __init__(self, cls: type, instance: Any) -> None:
        self.cls = cls
        self.instance = instance


def get_attribute(thing: Any, name: str) -> Any:
    thing = unwrapped(thing)
    if isinstance(thing, Numeric) or (isinstance(thing, np.generic) and name in methods.NAMES):
        return methods.attribute(thing, name)
    if isinstance(thing, ModuleType) and not is_trusted(thing) and name in vars(thing):
        return session().inputs.load(sig.Entry(sig.Object(vars(thing)), name), vars(thing)[name], name=name)
    if isinstance(thing, Foreign):
        raise thing.error
    if isinstance(thing, Super):
        member = _class_member(type(thing.instance), name, after=thing.cls)
        return (
            _bound(member, thing.instance, type(thing.instance)) if member is not _MISSING else getattr(object(), name)
        )
    if isinstance(thing, type) and is_user_class(thing) and (member := _class_member(thing, name)) is not _MISSING:
        return _bound(member, None, thing)
    if isinstance(thing, type | ModuleType) or not (is_user_class(type(thing)) or _is_stand_in(thing)):
        found = getattr(thing, name)
        return lift(found) if isinstance(found, np.ndarray) else found
    return usable(_instance_attribute(thing, name), f"the attribute `{name}`")


def _is_stand_in(thing: Any) -> bool:
    origin = session().inputs.origin(thing)
    return (
        origin is not None
        and trees.opened(thing) is None
        and not isinstance(thing, MethodType | Function | functools.partial | frozenset)
    )


def _instance_attribute(thing: Any, name: str) -> Any:
    cls = type(thing)
    raw = inspect.getattr_static(cls, name, _MISSING)
    if _is_stand_in(thing) and not isinstance(raw, property):
        source, original = session().inputs.origin(thing) or (sig.Object(thing), thing)
        if (
            name in getattr(original, "__dict__", ())
            or inspect.ismemberdescriptor(raw)
            or isinstance(thing, FunctionType)
            or not (
                callable(raw)
                or isinstance(raw, staticmethod | classmethod | functools.cached_property)
                or raw is _MISSING
            )
        ):
            return session().inputs.load(sig.Attribute(source, name), getattr(original, name), name=name)
    elif name in getattr(thing, "__dict__", ()) and not isinstance(raw, property):
        return vars(thing)[name]
    if raw is not _MISSING:
        return _bound(_class_member(cls, name), thing, cls)
    if (fallback := special(thing, "__getattr__")) is not None:
        return call(fallback, thing, name)
    if (origin := session().inputs.origin(thing)) is not None:
        session().inputs.guard(sig.Absent(sig.Attribute(origin[0], name)))
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def set_attribute(thing: Any, name: str, value: Any) -> None:
    cls = type(thing)
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, property) and member.fset is not None:
        call(member.fset, thing, value)
    elif (setter := special(thing, "__setattr__")) is not None:
        call(setter, thing, name, value)
    elif (
        isinstance(member, property)
        or isinstance(thing, tuple)
        or (dataclasses.is_dataclass(cls) and vars(cls).get("__setattr__"))
    ):
        setattr(thing, name, value)  # raises Python's own error
    else:
        store_attribute(thing, name, value)


def store_attribute(thing: Any, name: str, value: Any) -> None:
    if (id(thing) not in session().instances and not session().inputs.origin(thing)) or isinstance(thing, Numeric):
        raise CompileError(
            f"the attribute `{name}` of a {type(thing).__name__} cannot be set", "use a variable instead"
        )
    journal = session().journal
    journal.assign(journal.slot_of(thing, name), value)


def blank(cls: type) -> Any:
    return session().made(object.__new__(cls))


def instantiate(cls: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return cls(*args, **kwargs)
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:  # type: ignore[comparison-overlap]
        raise CompileError(
            f"{cls.__name__} has its own way of making instances",
            "make the object outside, or use a plain class",
        )
    instance = blank(cls)
    if (initialise := special(instance, "__init__")) is not None:
        call(initialise, instance, *args, **kwargs)
    elif dataclasses.is_dataclass(cls):
        initialise_dataclass(cls, instance, *args, **kwargs)
    elif args or kwargs:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def initialise_dataclass(cls: Any, instance: Any, /, *args: Any, **kwargs: Any) -> None:
    given = inspect.signature(cls.__init__).bind(instance, *args, **kwargs).arguments
    fields = dataclasses.fields(cls)
    for field in fields:
        if field.name in given:
            store_attribute(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store_attribute(instance, field.name, call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            store_attribute(instance, field.name, session().inputs.load(sig.Object(field.default), field.default))
    if (finish := special(instance, "__post_init__")) is not None:
        names = [name for name in inspect.signature(cls).parameters if name not in {field.name for field in fields}]
        call(finish, instance, *(given[name] if name in given else get_attribute(cls, name) for name in names))
