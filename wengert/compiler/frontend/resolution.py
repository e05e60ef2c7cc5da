"""Finding the entry that says what becomes of a call. Functions are recognised by identity, never by name."""

import enum
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import MethodType, ModuleType

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.core.folding import on_staged_values
from wengert.compiler.frontend.core.registry import BoundMethod
from wengert.compiler.frontend.core.values import Staged
from wengert.compiler.frontend.datamodel import objects
from wengert.library.registry import REGISTRY, Entry, Folding, MethodOf
from wengert.origins import Origin, is_trusted, origin_of


def registered(function: object) -> Entry | None:
    """The entry that the function has of its own."""
    entry = REGISTRY.table().get(function) if _is_key(function) else None
    if entry is not None and ufuncs.is_composite(function):  # the composite is only its inner loop
        return Entry(partial(ufuncs.apply, function), Folding.IF_REFUSED, is_intrinsic=True)
    return entry


def inherited(function: Callable[..., object]) -> Entry:
    """The entry of a function that has neither one of its own nor source to compile.

    It comes from the object that the function is a method of, from its class, or from its origin.
    """
    owner, table = _owner(function), REGISTRY.table()
    for key in _method_keys(owner, function.__name__) if owner is not None else ():
        if (entry := table.get(key)) is not None and entry.implementation is not None:
            return entry._replace(implementation=partial(entry.implementation, owner if key.name else function))
    if not isinstance(owner, type) and _is_key(owner) and (stand_in := REGISTRY.composite(owner)) is not None:
        return Entry(objects.get_attribute(stand_in, function.__name__))
    if isinstance(stand_in := REGISTRY.composite(type(function)), type) and "__call__" in vars(stand_in):
        return Entry(partial(stand_in.__call__, function), Folding.AS_LAST_RESORT)
    if origin_of(function) is Origin.COMPILER:
        return Entry(on_staged_values(function), is_intrinsic=True)
    return Entry(None, Folding.AS_LAST_RESORT)


def is_pure(function: Callable[..., object]) -> bool:
    """Whether it computes from its arguments alone, so that it may run at compile time."""
    owner = _owner(function)
    if isinstance(function, np.ufunc):  # one that `frompyfunc` made calls the user's code
        return not all("O" in loop for loop in function.types)
    if isinstance(function, enum.EnumType) or isinstance(owner, int | float | complex | np.generic | np.dtype):
        return True
    subject = owner if isinstance(function, MethodType) else function
    candidates = (subject, *(subject if isinstance(subject, type) else type(subject)).__mro__)
    is_declared = REGISTRY.is_declared_pure(function) or any(map(REGISTRY.is_in_pure_module, candidates))
    return is_declared and is_trusted(function)


def _owner(function: object) -> object:
    owner = function.__self__ if isinstance(function, BoundMethod) else None
    return None if isinstance(owner, ModuleType) else owner


def _method_keys(owner: object, name: str) -> Iterator[MethodOf]:
    """A class method is registered under `type[cls]`."""
    classes = [type[cls] for cls in owner.__mro__] if isinstance(owner, type) else type(owner).__mro__
    return (key for cls in classes for key in (MethodOf(cls, name), MethodOf(cls)))


def _is_key(thing: object) -> bool:
    """Whether it can be looked up without running the program's `__hash__` or `__eq__`."""
    is_safe = trees.inherits(thing, "__hash__") or is_trusted(type(thing))
    return is_safe and isinstance(thing, Hashable) and not isinstance(thing, Staged)
