"""Finding the entry that says what becomes of a call. Functions are recognised by identity, never by name."""

import enum
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.frontend.arrays import ufuncs
from wengert.compiler.frontend.arrays.scipy_ufuncs import is_scipys
from wengert.compiler.frontend.core.folding import on_staged_values
from wengert.compiler.frontend.core.inputs import CONSTANTS
from wengert.compiler.frontend.core.refusals import unsupported_function
from wengert.compiler.frontend.core.registry import BoundMethod
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.session import call
from wengert.compiler.frontend.core.source import has_source
from wengert.compiler.frontend.core.values import Staged
from wengert.compiler.frontend.datamodel import construction, objects
from wengert.library.registry import REGISTRY, Entry, Folding, MethodOf
from wengert.origins import Origin, is_dependency, is_fixed, is_trusted, origin_of


def registered(function: object) -> Entry | None:
    """The entry that the function has of its own."""
    entry = REGISTRY.table().get(function) if _is_key(function) else None
    if entry is None and isinstance(function, FunctionType) and function.__closure__:
        made = REGISTRY.table().get(function.__code__)  # of all the functions that one decorator makes
        return made and made.implementation and made._replace(implementation=partial(made.implementation, function))
    if entry is None and isinstance(function, FunctionType) and is_dependency(function):
        return _of_structure(function)
    if entry is not None and ufuncs.is_composite(function):  # the composite is only its inner loop
        return Entry(partial(ufuncs.apply, function), Folding.IF_REFUSED, is_intrinsic=True)
    if entry is None and is_scipys(function):
        stage = ufuncs.apply if function.nout == 1 else ufuncs.apply_for_several
        return Entry(partial(stage, function), Folding.IF_SMALL, is_intrinsic=True)
    return entry


def _of_structure(function: FunctionType) -> Entry | None:
    """For a function that was taken from a class, as `Rotation.as_matrix` is, if its stand-in is a structure."""
    owner = function.__globals__.get(function.__qualname__.partition(".")[0])
    stand_in = REGISTRY.composite(owner) if isinstance(owner, type) else None
    if not (isinstance(stand_in, type) and trees.is_structure(stand_in)):
        return None
    if not isinstance(ours := getattr(stand_in, function.__name__, None), FunctionType):
        return None

    def method(instance: object, /, *args: object, **kwargs: object) -> object:
        if not isinstance(instance, stand_in):  # one of a subclass
            raise unsupported_function(function)
        return call(ours, instance, *args, **kwargs)

    return (
        Entry(ours)
        if isinstance(vars(owner).get(function.__name__), staticmethod)
        else Entry(method, is_intrinsic=True)
    )


def inherited(function: Callable[..., object]) -> Entry:
    """The entry of a function that has neither one of its own nor source to compile.

    It comes from the object that the function is a method of, from its class, or from its origin.
    """
    owner, table = _owner(function), REGISTRY.table()
    for key in _method_keys(owner, function.__name__) if owner is not None else ():
        if key.cls is object and isinstance(function, MethodType):  # a class on the way has its own
            break
        if (entry := table.get(key)) is not None and entry.implementation is not None:
            return entry._replace(implementation=partial(entry.implementation, owner if key.name else function))
    is_public = owner is not None and not isinstance(owner, type) and not re.match("_[^_]", function.__name__)
    if is_public and _is_key(owner) and (stand_in := REGISTRY.composite(owner)) is not None:
        return Entry(partial(objects.call_method, stand_in, function.__name__))
    if isinstance(stand_in := REGISTRY.composite(type(function)), type) and "__call__" in vars(stand_in):
        return Entry(partial(stand_in.__call__, function), Folding.AS_LAST_RESORT)
    if MethodOf(getattr(function, "__objclass__", None)) in table and owner is None:  # as `str.lower`
        return Entry(partial(_call_unbound, function), is_intrinsic=True)
    if origin_of(function) is Origin.COMPILER:
        return Entry(on_staged_values(function), is_intrinsic=True)
    return Entry(None, Folding.AS_LAST_RESORT)


def _call_unbound(method: Any, instance: object, /, *args: object, **kwargs: object) -> object:
    if isinstance(instance, Staged):
        return objects.call_method(instance, method.__name__, *args, **kwargs)
    return call(method.__get__(instance), *args, **kwargs)


def python_behind(function: object) -> Callable[..., object] | None:
    """What to compile for a callable of NumPy's or SciPy's that has no entry, if it is written in Python."""
    if isinstance(function, MethodType):
        code, receiver = python_behind(function.__func__), function.__self__
        return code and partial(code, receiver)
    if not is_dependency(function):
        return None
    if isinstance(function, type):
        return None if is_fixed(function) else lambda *args, **kwargs: construction.instantiate(function, args, kwargs)
    if isinstance(method := type(function).__call__, FunctionType):
        return partial(Closure.of(method), function)
    inner = function if isinstance(function, FunctionType) else getattr(function, "__wrapped__", None)
    return Closure.of(inner) if isinstance(inner, FunctionType) and has_source(inner) else None


def is_pure(function: Callable[..., object]) -> bool:
    """Whether it computes from its arguments alone, so that it may run at compile time."""
    owner = _owner(function)
    if isinstance(function, np.ufunc):  # one that `frompyfunc` made calls the user's code
        return not all("O" in loop for loop in function.types)
    if isinstance(function, enum.EnumType) or isinstance(
        owner, (int, float, complex, np.generic, np.dtype, *CONSTANTS)
    ):
        return True
    if objects.is_staged_object(function if owner is None else owner):
        return False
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
    return is_safe and isinstance(thing, Hashable) and not isinstance(thing, Staged) and not is_dataclass(type(thing))
