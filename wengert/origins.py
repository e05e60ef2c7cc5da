"""Whose code a function or a class is, which says how far the compiler looks into it.

Code is the program's unless its package has been declared otherwise. A declaration covers the subpackages too.
"""

from enum import Enum, auto
from functools import cache
from types import FunctionType, ModuleType


class Origin(Enum):
    PROGRAM = auto()
    """Compiled from its source. It may change between calls, so all that is read of it is guarded."""
    LIBRARY = auto()
    """Compiled from its source, and taken not to change."""
    DEPENDENCY = auto()
    """Known by identity, through the registry. What has no entry there is compiled from its source, if it has any."""
    EXTERNAL = auto()
    """Known only by identity, through the registry."""
    COMPILER = auto()
    """Run as it is, on staged values."""


_IMMUTABLE_TYPE = 1 << 8
_DECLARED = {__name__.rpartition(".")[0]: Origin.COMPILER}


def declare(origin: Origin, *packages: str) -> None:
    _DECLARED.update(dict.fromkeys(packages, origin))
    _of_module.cache_clear()


@cache
def _of_module(name: str) -> Origin:
    return (_DECLARED.get(name) or _of_module(name.rpartition(".")[0])) if name else Origin.PROGRAM


def origin_of(thing: object) -> Origin:
    """Of a module, a class or a callable.

    `functools.wraps` lends any callable the `__module__` of another, so the program's code is the program's under any
    name.
    """
    if not isinstance(thing, type):
        code = thing if isinstance(thing, FunctionType) else type(thing).__call__
        if isinstance(code, FunctionType) and _named(code.__globals__.get("__name__")) is Origin.PROGRAM:
            return Origin.PROGRAM
    return _named(thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None))


def _named(module: object) -> Origin:
    return _of_module(module) if isinstance(module, str) else Origin.PROGRAM


def is_trusted(thing: object) -> bool:
    """Whether it is taken not to change, and so needs no guards."""
    return origin_of(thing) is not Origin.PROGRAM


def is_fixed(cls: type) -> bool:
    """Whether its members are taken not to change, or cannot be set, as in most classes that are written in C."""
    return origin_of(cls) not in (Origin.PROGRAM, Origin.DEPENDENCY) or is_immutable(cls)


def is_immutable(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_dependency(thing: object) -> bool:
    return origin_of(thing) is Origin.DEPENDENCY


def is_compiled(thing: object) -> bool:
    """Whether the frontend stages it from its source."""
    return origin_of(thing) in (Origin.PROGRAM, Origin.LIBRARY)
