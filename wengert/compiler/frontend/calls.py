"""Calling anything. Functions are recognised by identity, never by name, and what is not known is refused."""

import abc
import enum
import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.custom import Annotated
from wengert.compiler.frontend.arrays import creation, reductions, ufuncs
from wengert.compiler.frontend.arrays.scalars import with_run_time_bits
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.frontend.core.deferred import has_staged
from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value, try_call
from wengert.compiler.frontend.core.inputs import MEMOISED, Foreign, is_compiled, is_trusted, refusing_foreign
from wengert.compiler.frontend.core.refusals import public_name, unsupported_function
from wengert.compiler.frontend.core.registry import INTRINSICS
from wengert.compiler.frontend.core.scopes import Closure, unsupported_arguments
from wengert.compiler.frontend.core.sequences import rows_of
from wengert.compiler.frontend.core.session import RetryMode, session
from wengert.compiler.frontend.core.source import has_source, is_generated, yields_in
from wengert.compiler.frontend.core.values import Array, Staged, is_number, unwrapped
from wengert.compiler.frontend.datamodel import containers, objects
from wengert.compiler.frontend.interpreter import outlining
from wengert.compiler.frontend.interpreter.generators import Generator
from wengert.compiler.frontend.interpreter.loops import UnboundedRecursionError
from wengert.compiler.frontend.interpreter.statements import Statements
from wengert.compiler.frontend.interpreter.tracer import run_without_source
from wengert.compiler.frontend.intrinsics import random
from wengert.compiler.frontend.intrinsics.builtins import ITERATING, TRANSPARENT
from wengert.compiler.frontend.transforms import apply_transforms
from wengert.compiler.frontend.transforms.custom import call_annotated
from wengert.compiler.function import Function
from wengert.compiler.pickling import restore_file
from wengert.errors import CompileError, locate
from wengert.library import COMPOSITES

DEEPEST_CALL = 200

_IMPURE = frozenset(
    {"open", "input", "exec", "eval", "compile", "breakpoint", "exit", "quit"}
    | {"globals", "locals", "vars", "id", "hash", "shares_memory", "may_share_memory"}
    | {"load", "loadtxt", "genfromtxt", "fromfile", "memmap", "save", "savez", "savez_compressed", "savetxt"}
    | {"seterr", "set_printoptions", "empty", "empty_like"}
)
"""What Python and NumPy have that must not run at compile time, even when all of its arguments are known."""
_PURE_SCIPY = frozenset({"constants", "linalg", "ndimage", "signal", "special"})
_SPECIAL_METHODS = {
    function: f"__{function.__name__}__"
    for function in (int, complex, round, divmod, operator.index, math.floor, math.ceil, math.trunc)
}
"""The functions that an object may answer itself."""
_RETURNS = {int: int, complex: complex, operator.index: int}


def call_anything(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    function = unwrapped(function)
    match function:
        case Closure():
            return outlining.call_helper(function, args, kwargs, _run)
        case Function():
            return apply_transforms(function.target, function.transforms, args, kwargs)
        case Annotated():
            return call_annotated(function, args, kwargs)
        case functools.partial():
            return call_anything(function.func, *function.args, *args, **(function.keywords | kwargs))
        case MethodType() if isinstance(function.__func__, Closure) or is_compiled(function.__func__):
            return call_anything(function.__func__, function.__self__, *args, **kwargs)
        case Foreign():
            raise function.error
    if isinstance(function, MEMOISED):
        return _call_memoised(function, args, kwargs)
    if (stage := _lookup(INTRINSICS, function)) is not None:
        return _known_function(functools.partial(_intrinsic, function, stage), function, args, kwargs)
    if (method := objects.special(function, "__call__")) is not None:
        return call_anything(method, function, *args, **kwargs)
    if isinstance(function, type):
        if issubclass(function, BaseException):
            return objects.make_exception(function, args, kwargs)
        if objects.is_user_class(function) or (issubclass(function, tuple) and hasattr(function, "_fields")):
            return objects.instantiate(function, args, kwargs)
    if isinstance(function, FunctionType) and is_compiled(function) and function not in COMPOSITES.table():
        if function.__name__ == "__init__" and is_generated(function.__code__):
            return objects.initialise_dataclass(_dataclass_of(function, args[0]), *args, **kwargs)
        restore_file(function)
        if not has_source(function):
            return run_without_source(function, args, kwargs)
        return call_anything(Closure.of(function), *args, **kwargs)
    if not callable(function):
        raise TypeError(f"{call_anything(type, function).__name__!r} object is not callable")
    return _known_function(functools.partial(_call_library, function), function, args, kwargs)


def _known_function(run: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    with refusing_foreign(args):
        result = run(args, kwargs)
    floating_point.check_function(function, (args, kwargs), result)
    return result


def _call_memoised(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Where the key is known, the cache itself answers, so that its result is the one that Python shares."""
    inputs = session().inputs
    for cls in (np.ndarray if isinstance(x, Array) else type(x) for x in (*args, *kwargs.values())):
        if objects.has_member(cls, "__hash__") and cls.__hash__ is None:
            raise TypeError(f"unhashable type: {cls.__name__!r}")
    if (key := known_value((tuple(args), dict(kwargs)), pins="biu")) is not UNKNOWN:
        positional, keywords = key
        typed = function, positional, *keywords.items(), *map(type, (*positional, *keywords.values()))
        with suppress(Exception):  # then nothing is kept, and the program may handle it
            return inputs.answer(typed, functools.partial(function, *positional, **keywords))
    source = sig.Attribute(sig.Object(function), "__wrapped__")
    return call_anything(inputs.load(source, function.__wrapped__), *args, **kwargs)


def _dataclass_of(initialiser: FunctionType, instance: Any) -> type:
    return next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is initialiser)


def _is_key(function: Any) -> bool:
    is_safe = is_trusted(function if isinstance(function, abc.ABCMeta) else type(function))
    return is_safe and isinstance(function, Hashable) and not isinstance(function, Staged)


def _lookup(table: Mapping[Any, Any], function: Any) -> Any:
    return table.get(function) if _is_key(function) else None


def _run(closure: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state = session()
    if state.depth >= DEEPEST_CALL:
        remedy = "let the depth depend only on compile-time values, such as a static argument, or write a loop"
        raise UnboundedRecursionError(
            f"calls nest more than {DEEPEST_CALL} deep: this recursion has no compile-time bound",
            remedy,
            state.sites[-1:],
        )
    state.take_step()
    callers, in_library = state.sites, state.in_library
    state.depth += 1
    try:
        evaluator = Generator if yields_in(closure.node) else Statements
        result = evaluator(closure.frame(args, kwargs), callers).run(closure.node)
    except Exception as error:
        if isinstance(error, CompileError) or not state.catches(type(error)):  # a handler sees Python's own message
            locate(error, state.sites)
        raise
    finally:
        state.depth, state.in_library = state.depth - 1, in_library
    state.move_to(callers)
    return result


def _intrinsic(function: Any, stage: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    is_math = getattr(function, "__module__", None) in ("math", "cmath")
    if args and function in _SPECIAL_METHODS and (method := objects.special(args[0], _SPECIAL_METHODS[function])):
        return _returned(method, _RETURNS.get(function, object), *args, **kwargs)
    if is_math or function in (float, int, complex):
        args = [_as_number(x) for x in args]
    if is_math and not has_staged(args):
        return with_run_time_bits(function(*args, **kwargs), stage, args)
    try:
        return stage(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(stage).bind(*args, **kwargs)
        except TypeError as misfit:
            raise unsupported_arguments(public_name(function), misfit) from None
        raise


def _as_number(thing: Any) -> Any:
    for name, cls in (("__float__", float), ("__index__", int)):
        if (method := objects.special(thing, name)) is not None:
            return _returned(method, cls, thing)
    return thing


def _returned(method: Any, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    """What a special method gives, which Python insists is of this class."""
    if call_anything(isinstance, result := call_anything(method, *args, **kwargs), cls) is False:
        raise TypeError(f"{method.__name__} returned non-{cls.__name__} (type {call_anything(type, result).__name__})")
    return result


def _call_library(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A function that is not the user's."""
    owner = function.__self__ if isinstance(function, BuiltinMethodType | MethodWrapperType | MethodType) else None
    if isinstance(function, np.ufunc) and ufuncs.is_supported(function):
        return _intrinsic(function, functools.partial(ufuncs.apply, function), args, kwargs)
    if isinstance(owner, np.ufunc) and function.__name__ in reductions.METHODS:
        return _intrinsic(function, functools.partial(reductions.METHODS[function.__name__], owner), args, kwargs)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_) and has_staged(args):
        return creation.scalar_type(function, *args)
    if random.is_seeded(function, owner):
        return random.run(function, owner, args, kwargs)
    if isinstance(owner, list | tuple | dict | set | frozenset | str):
        return containers.call_method(function, owner, args, kwargs)
    if id(owner) in session().instances and function.__name__ in ("__init__", "__setattr__"):
        return objects.store_attribute(owner, *args) if function.__name__ == "__setattr__" else None
    stand_in = _lookup(COMPOSITES.table(), owner) if isinstance(function, MethodType) else None
    if stand_in is not None and not isinstance(owner, type):
        return call_anything(objects.get_attribute(stand_in, function.__name__), *args, **kwargs)
    module = getattr(function, "__module__", None) or ""
    if module.startswith("wengert.") and is_trusted(function):  # it works on staged values as they are
        return adopt(function(*args, **kwargs))
    if _is_transparent(function, owner):
        iterates = isinstance(owner, type) or function in ITERATING
        return adopt(function(*(_for_python(function, x) if iterates else x for x in args), **kwargs))
    composite = _lookup(COMPOSITES.table(), function)
    # Python's own functions hand back the very objects that they were given, and running them here would copy those.
    keeps_objects = composite is not None and module == "builtins" and not all(map(is_number, args))
    always_stands_in = isinstance(composite, type) and not getattr(composite, "_only_at_run_time", False)
    if ufuncs.is_composite(function) and RetryMode.FOLD_IN_SCIPY not in session().retry_modes:
        # SciPy's last bits are not the library's, and a function must give the same for a constant as at run time.
        session().left_constant_call |= known_value(args) is not UNKNOWN
    elif _is_pure(function, owner) and not keeps_objects and not always_stands_in:
        # However many they are, indices found now have a fixed length, which those found by a loop would lack.
        fixes_length = function is np.flatnonzero and known_value(args) is not UNKNOWN
        result = try_call(function, args, kwargs, last_resort=composite is None or fixes_length)
        if result is not UNKNOWN:
            return result
    if getattr(stand_in := _lookup(COMPOSITES.table(), type(function)), "_only_at_run_time", False):
        return call_anything(stand_in.__call__, function, *args, **kwargs)
    if composite is None:
        raise unsupported_function(function)
    if ufuncs.is_composite(function):
        return _intrinsic(function, functools.partial(ufuncs.apply, function), args, kwargs)
    return call_anything(composite, *args, **kwargs)


def _for_python(function: Any, argument: Any) -> Any:
    """An iterable that only the evaluator can go through, as one that Python can."""
    containers.require_fresh(argument)
    if not (rows_of(argument) or objects.special(argument, "__iter__") or objects.special(argument, "__getitem__")):
        return argument
    if isinstance(function, type) and issubclass(function, dict) and call_anything(hasattr, argument, "keys"):
        return containers.entries_of(argument)
    return list(containers.items_of(argument))


def _is_transparent(function: Any, owner: Any) -> bool:
    is_of_a_container = isinstance(owner, type) and issubclass(owner, tuple | dict)
    return is_of_a_container or (_is_key(function) and function in TRANSPARENT)


def _is_pure(function: Any, owner: Any) -> bool:
    is_of_a_value = isinstance(owner, int | float | complex | np.generic | np.dtype)
    if isinstance(function, np.ufunc):  # one that `frompyfunc` made calls the user's code
        return not all("O" in loop for loop in function.types)
    if is_of_a_value or isinstance(function, enum.EnumType):
        return True
    package, *rest = (getattr(function, "__module__", None) or "").split(".")
    is_pure_scipy = package == "scipy" and any(name in _PURE_SCIPY for name in rest[:1])
    is_pure_package = is_pure_scipy or package in ("builtins", "cmath", "math", "numpy")
    return (
        is_pure_package
        and is_trusted(function)
        and "random" not in rest
        and getattr(function, "__name__", "") not in _IMPURE
    )
