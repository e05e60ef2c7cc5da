"""Knowing an object again in another process, where a guard knows it by its address.

A guard on an object's identity vouches for all that the frontend has taken from it without further guards: the code of
a function, the fields of a dataclass, the value of an enum's member. A *description* spells that out. It may say too
much, which only costs a miss. What it cannot spell out in full, it refuses.
"""

import enum
import hashlib
import marshal
import sys
from collections.abc import Iterable
from functools import cached_property, reduce
from types import (
    BuiltinFunctionType,
    CodeType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    MappingProxyType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.library.registry import REGISTRY
from wengert.origins import is_fixed, is_immutable, is_trusted

MOST_OBJECTS = 10_000

_LITERALS = {NoneType, EllipsisType, bool, int, float, complex, str, bytes}
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func", "attrname"),
    GenericAlias: ("__origin__", "__args__"),
    UnionType: ("__args__",),
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
}
"""For these classes, the attributes that hold all of an instance's state."""


class NoDescriptionError(Exception):
    """Another process could not tell this object from one that differs."""


class Identities:
    """Numbers the objects that it describes, and their parts. Equal descriptions number like objects alike.

    An object that comes again is described by its number, so they also show which objects are one.
    """

    def __init__(self, given: Iterable[object] = ()) -> None:
        self.objects: list[object] = []
        self.numbers: dict[int, int] = {}
        for thing in given:
            self._add(thing)

    def digest(self, thing: object) -> bytes:
        description = self._describe(thing)
        self._add(thing, again=is_literal(thing))
        return hashlib.sha256(repr(description).encode()).digest()

    def _add(self, thing: object, again: bool = False) -> None:
        """Whether two equal literals are one object is chance, so each gets a number of its own."""
        if again or id(thing) not in self.numbers:
            self.numbers.setdefault(id(thing), len(self.objects))
            self.objects.append(thing)
        if len(self.objects) > MOST_OBJECTS:
            raise NoDescriptionError

    def _describe(self, thing: Any) -> object:
        cls = type(thing)
        if cls in _LITERALS:
            return marshal.dumps(thing, 2)  # later versions record which strings are shared
        if is_literal(thing):
            return list(map(self._describe, thing)) if cls is tuple else (repr(cls), _bytes_of(thing))
        if id(thing) in self.numbers:
            return self.numbers[id(thing)]
        self._add(thing)
        return self._describe(cls) if cls is not type else None, self._contents(thing)

    def _each(self, things: Iterable[object]) -> list[object]:
        return list(map(self._describe, things))

    def _contents(self, thing: Any) -> object:
        cls = type(thing)
        if cls in (dict, MappingProxyType):
            is_namespace = cls is dict and "__builtins__" in thing  # of which each entry that is read has a guard
            return self._each([thing.get("__name__")] if is_namespace else [*thing, *thing.values()])
        if cls in (tuple, list):
            return self._each(thing)
        if cls in (set, frozenset) and all(map(is_literal, thing)):
            return sorted(map(repr, self._each(thing)))
        if cls in _PARTS:
            return self._each(getattr(thing, name) for name in _PARTS[cls])
        if cls is CodeType:
            return marshal.dumps(thing, 2)
        if cls is ModuleType:
            self._add(vars(thing))
            return thing.__name__
        if isinstance(thing, type):
            return self._class(thing)
        if is_trusted(thing) and _is_under_its_name(thing):
            return thing.__module__, thing.__qualname__, cls is FunctionType and thing.__code__.co_filename
        return self._function(thing) if cls is FunctionType else self._instance(thing)

    def _class(self, cls: type) -> object:
        self._add(cls.__mro__)
        self._add(trees.namespace_of(cls))
        is_known = is_immutable(cls) or (is_trusted(cls) and _is_under_its_name(cls))
        members = {} if is_known else {name: member for name, member in vars(cls).items() if name != "_abc_impl"}
        return cls.__module__, cls.__qualname__, list(members), self._each([*cls.__mro__[1:], *members.values()])

    def _function(self, function: FunctionType) -> object:
        """The closure of one of the program's is read under guards."""
        cells = (function.__closure__ or ()) if is_trusted(function) else ()
        names = function.__module__, function.__name__, function.__qualname__
        parts = function.__code__, function.__globals__, function.__defaults__, function.__kwdefaults__
        return self._each([*names, *parts, *(cell.cell_contents for cell in cells)])

    def _instance(self, thing: Any) -> object:
        cls = type(thing)
        if cls is np.ufunc and not all("O" in loop for loop in thing.types):
            return thing.__name__, thing.types
        if cls is np.ndarray and thing.dtype.isbuiltin == 1 and not thing.dtype.hasobject:
            return thing.shape, thing.dtype.char, hashlib.sha256(thing.tobytes()).digest()
        if cls is BuiltinFunctionType:
            return thing.__name__, self._describe(thing.__self__)
        if is_fixed(cls) and hasattr(cls, "__objclass__"):  # a method or a field of a class, written in C
            return thing.__name__, self._describe(thing.__objclass__)
        if cls.__name__ == "_tuplegetter" and is_fixed(cls):
            return thing.__reduce__()[1]
        if is_trusted(cls) and trees.inherits(thing, "__hash__") and (stand_in := REGISTRY.composite(thing)):
            return self._describe(type(stand_in))  # as for `scipy.stats.norm`, whose own state is never read
        if not isinstance(thing, enum.Enum) and not _is_written_in_python(cls):
            raise NoDescriptionError
        state = trees.attributes_of(thing)
        return list(state), self._each(state.values())


def is_literal(thing: object) -> bool:
    """Whether it never changes, and an equal object of its class would serve as well."""
    if type(thing) is tuple:
        return all(map(is_literal, thing))
    is_numpys = isinstance(thing, (np.number, np.bool_)) or (isinstance(thing, np.dtype) and thing.isbuiltin == 1)
    return type(thing) in _LITERALS or (is_numpys and is_fixed(type(thing)))


def _bytes_of(thing: Any) -> bytes:
    return b"" if isinstance(thing, np.dtype) else thing.tobytes()


def _is_under_its_name(thing: Any) -> bool:
    module, name = sys.modules.get(getattr(thing, "__module__", "")), getattr(thing, "__qualname__", "")
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module) is thing


def _is_written_in_python(cls: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    try:
        trees.blank(cls)
    except TypeError:
        return False
    return True
