"""The numbers that belong to an installed package: its tables, settings and defaults.

They hardly ever change, and as constants they decide most of a package's branches. So each is compiled in, under a
guard, until it has once been seen to change. From then on it is an input like any other.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from types import FunctionType

from wengert.compiler import signature as sig
from wengert.errors import is_installed
from wengert.library.support.stand_ins import StandIn

_CHANGES = object()
_seen: dict[Hashable, object] = {}


def is_package_constant(source: sig.Source, number: object, found: Callable[[sig.Source], object]) -> bool:
    """`found` gives what an earlier step of the path led to."""
    if (path := _from_package(source, found)) is None:
        return False
    if _seen.setdefault(path, number) is not number:
        _seen[path] = _CHANGES
    return _seen[path] is number


def is_of_package(source: sig.Source, found: Callable[[sig.Source], object]) -> bool:
    return _from_package(source, found) is not None


def _from_package(source: sig.Source, found: Callable[[sig.Source], object]) -> sig.Source | None:
    """The same path, starting from the module, class or function of a package that it goes through."""
    match source:
        case sig.DictEntry(sig.Object(value=dict() as namespace)):
            if namespace is vars(sys):
                return source
            module = sys.modules.get(str(namespace.get("__module__")))
            return source if is_installed(str(getattr(module, "__file__", namespace.get("__file__")))) else None
        case sig.Field(of, "__defaults__" | "__kwdefaults__") if isinstance(function := found(of), FunctionType):
            return (
                replace(source, of=sig.Object(function.__code__))
                if is_installed(function.__code__.co_filename)
                else None
            )
        case sig.Field(sig.Object(value=FunctionType() as function), "__closure__"):
            return source if is_installed(function.__code__.co_filename) else None
        case sig.Computed():  # it may give a new object each time
            return None
        case sig.Attribute(of) if isinstance(found(of), StandIn):
            return None
    if isinstance(source, sig.Step) and (start := _from_package(source.of, found)) is not None:
        return replace(source, of=start)
    return None
