"""Calling anything: the evaluator's own callables, a function with an entry in the registry, or else its source."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, NoneType
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.custom import Annotated
from wengert.compiler.frontend import overloads, resolution
from wengert.compiler.frontend.control.regions import for_each_option
from wengert.compiler.frontend.core import floating_point
from wengert.compiler.frontend.core.choices import Choice
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value, try_call
from wengert.compiler.frontend.core.inputs import MEMOISED, Foreign, refuse_foreign
from wengert.compiler.frontend.core.journal import JoinError
from wengert.compiler.frontend.core.refusals import in_source_of, public_name, unsupported_function
from wengert.compiler.frontend.core.scopes import Closure, unsupported_arguments
from wengert.compiler.frontend.core.session import RetryMode, changed, session
from wengert.compiler.frontend.core.source import has_source, is_generated, yields_in
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Keywords,
    Numeric,
    Staged,
    dtype_of,
    is_number,
    is_weak,
    unwrapped,
)
from wengert.compiler.frontend.datamodel import array_protocols, construction, objects
from wengert.compiler.frontend.interpreter import outlining
from wengert.compiler.frontend.interpreter.generators import GeneratorInterpreter
from wengert.compiler.frontend.interpreter.loops import UnboundedRecursionError
from wengert.compiler.frontend.interpreter.statements import StatementInterpreter
from wengert.compiler.frontend.interpreter.tracer import run_without_source
from wengert.compiler.frontend.intrinsics.c_functions import FUNCTION_POINTER, call_c_function
from wengert.compiler.frontend.intrinsics.callbacks import call_back
from wengert.compiler.frontend.transforms import apply_transforms
from wengert.compiler.frontend.transforms.custom import call_annotated
from wengert.compiler.function import Function
from wengert.compiler.interop import Callback
from wengert.compiler.pickling import restore_file
from wengert.errors import CompileError, locate
from wengert.library.registry import REGISTRY, Entry, Folding
from wengert.origins import is_compiled

DEEPEST_CALL = 200

_Callee = Callable[[Arguments, Keywords], object]


def call_anything(function: object, /, *args: object, **kwargs: object) -> Any:
    if (overloaded := overloads.target_of(function := unwrapped(function))) is not None:
        with overloads.standing_in(overloaded[0]):
            return call_anything(overloaded[1], *args, **kwargs)
    match function:
        case Callback():
            return call_back(function, args, kwargs)
        case Closure():
            return outlining.call_helper(function, args, kwargs, _run)
        case Function():
            return apply_transforms(function.target, function.transforms, args, kwargs)
        case Annotated():
            return call_annotated(function, args, kwargs)
        case partial():
            return call_anything(function.func, *function.args, *args, **(function.keywords | kwargs))
        case MethodType() if isinstance(function.__func__, Closure) or is_compiled(function.__func__):
            return call_anything(function.__func__, function.__self__, *args, **kwargs)
        case Choice():
            return for_each_option(lambda option: call_anything(option, *args, **kwargs))(function)
        case Foreign() if issubclass(function.cls, FUNCTION_POINTER) and (origin := session().inputs.origin(function)):
            return call_c_function(*origin, args, kwargs)
        case Foreign():
            return _refuse(function.error, args)
    return _resolve(function)(args, kwargs)


def _resolve(function: Any) -> _Callee:
    if (entry := resolution.registered(function)) is not None:
        return partial(_call_entry, function, entry)
    if isinstance(function, MEMOISED):
        return partial(_call_memoised, function)
    if (method := objects.special(function, "__call__")) is not None:
        return lambda args, kwargs: call_anything(method, function, *args, **kwargs)
    if isinstance(function, type) and issubclass(function, BaseException):
        return partial(objects.make_exception, function)
    if isinstance(function, type) and (objects.is_user_class(function) or _is_named_tuple(function)):
        return partial(construction.instantiate, function)
    if isinstance(function, FunctionType) and is_compiled(function):
        return partial(_call_source, function)
    if not callable(function):
        raise TypeError(f"{call_anything(type, function).__name__!r} object is not callable")
    return partial(_call_entry, function, resolution.inherited(function))


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _call_entry(function: Callable[..., object], entry: Entry, args: Arguments, kwargs: Keywords) -> object:
    if (overridden := array_protocols.dispatch(function, args, kwargs)) is not NotImplemented:
        return overridden
    try:
        if (result := _folded(function, entry.folding, args, kwargs)) is UNKNOWN:
            if entry.implementation is None:
                return _call_unlisted(function, entry, args, kwargs)
            if entry.is_intrinsic:
                result = _fitted(function, for_each_option(entry.implementation), args, kwargs)
            else:
                result = _call_composite(function, entry.implementation, args, kwargs)
    except (AttributeError, TypeError):
        refuse_foreign(args)
        raise
    floating_point.check_function(function, (args, kwargs), result)
    return session().journal.noted(result)


def _call_composite(function: Callable[..., object], composite: object, args: Arguments, kwargs: Keywords) -> object:
    """What a composite does not cover, the original's own source may."""
    state = session()
    start, earlier, sites = state.journal.tick(), len(state.journal.written), state.sites
    try:
        return _fitted(function, partial(call_anything, composite), args, kwargs)
    except CompileError as error:
        has_begun = any(born < start for born in state.journal.written[earlier:]) or _takes_a_function(args, kwargs)
        if type(error) is not CompileError or has_begun or state.in_library or not resolution.python_behind(function):
            raise
        locate(error, state.sites)
        state.move_to(sites)
        try:
            with changed(dependency=state.dependency or function):
                return _call_unlisted(function, Entry(None, Folding.AS_LAST_RESORT), args, kwargs)
        except CompileError as other:
            raise other if isinstance(other, JoinError) else error from None


def _takes_a_function(args: Arguments, kwargs: Keywords) -> bool:
    given = (x for x in (*args, *kwargs.values()) if not isinstance(x, Staged | type))
    return any(call_anything(callable, x) is True for x in given)


def _call_unlisted(function: Callable[..., object], entry: Entry, args: Arguments, kwargs: Keywords) -> object:
    """A function with no implementation is compiled from its own source, unless its entry says that it has effects."""
    state, sites = session(), session().sites
    if entry.folding is Folding.NEVER or (code := resolution.python_behind(function)) is None:
        return _refuse(unsupported_function(function), args)
    if state.derivatives and REGISTRY.is_search(function) and _takes_a_function(args, kwargs):
        refusal = unsupported_function(function)
        cause = f"{refusal.cause} under a derivative: that of its iterations would not be that of its solution"
        return _refuse(
            CompileError(cause, "use a solver that has a derivative, such as wg.root or wg.least_squares"), args
        )
    if state.dependency:
        return code(*args, **kwargs)
    try:
        with changed(dependency=function):
            return code(*map(_specialised, args), **{name: _specialised(value) for name, value in kwargs.items()})
    except CompileError as error:
        locate(error, state.sites)
        error.cause = in_source_of(function, error.cause)
        state.move_to(sites)
        return _refuse(error, args)


def _specialised(argument: object) -> object:
    """An int from outside is an axis, an order or a size, and SciPy works such things out with arrays."""
    found = known_value(argument, pins="biu") if is_weak(argument) and dtype_of(argument).kind == "i" else UNKNOWN
    return argument if found is UNKNOWN else found


def _refuse(error: CompileError, args: Arguments) -> object:
    """A survey goes on as if the result were like the first numerical argument, as it most often is."""
    state = session()
    if not state.dependency:
        state.unsupported.setdefault(error.cause, CompileError(error.cause, error.remedy, state.sites))
    if state.dependency or RetryMode.SURVEY not in state.retry_modes:
        raise error
    state.guess = next((x for x in args if isinstance(x, Numeric)), state.guess)
    return state.guess


def _folded(function: Callable[..., object], folding: Folding, args: Arguments, kwargs: Keywords) -> object:
    """What the function itself gives now, or `UNKNOWN`."""
    if folding is Folding.IF_REFUSED and RetryMode.FOLD_IN_SCIPY not in session().retry_modes:
        session().left_constant_call |= known_value(args) is not UNKNOWN
        return UNKNOWN
    if folding is Folding.NEVER or (folding is Folding.OF_NUMBERS and not all(map(is_number, args))):
        return UNKNOWN
    return try_call(function, args, kwargs, folding) if resolution.is_pure(function) else UNKNOWN


def _fitted(function: object, stage: Callable[..., object], args: Arguments, kwargs: Keywords) -> object:
    """Arguments that `stage` does not take may be right for the original, so they are no mistake of the program's."""
    try:
        return stage(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(stage).bind(*args, **kwargs)
        except TypeError as mismatch:
            raise unsupported_arguments(public_name(function), mismatch) from None
        raise


def _call_source(function: FunctionType, args: Arguments, kwargs: Keywords) -> object:
    if function.__name__ == "__init__" and is_generated(function.__code__):
        construction.initialise_dataclass(_dataclass_of(function, args[0]), *args, **kwargs)
        return None
    restore_file(function)
    if not has_source(function):
        return run_without_source(function, args, kwargs)
    return outlining.call_helper(Closure.of(function), args, kwargs, _run)


def _call_memoised(function: Any, args: Arguments, kwargs: Keywords) -> object:
    """Where the key is known, the cache itself answers, so that its result is the one that Python shares."""
    inputs = session().inputs
    for cls in (np.ndarray if isinstance(x, Array) else type(x) for x in (*args, *kwargs.values())):
        if objects.has_member(cls, "__hash__") and cls.__hash__ is None:
            raise TypeError(f"unhashable type: {cls.__name__!r}")
    if (key := known_value((tuple(args), dict(kwargs)), pins="biu")) is not UNKNOWN:
        positional, keywords = key
        typed = function, positional, *keywords.items(), *map(type, (*positional, *keywords.values()))
        with suppress(Exception):  # then nothing is kept, and the program may handle it
            return inputs.answer(typed, partial(function, *positional, **keywords))
    source = sig.Attribute(sig.Object(function), "__wrapped__")
    return call_anything(inputs.load(source, function.__wrapped__), *args, **kwargs)


def _dataclass_of(initialiser: FunctionType, instance: object) -> type:
    return next(cls for cls in type(instance).__mro__ if vars(cls).get("__init__") is initialiser)


def _run(closure: Closure, args: Arguments, kwargs: Keywords) -> object:
    state = session()
    recursion = state.recursions[closure.node]
    if state.depth >= DEEPEST_CALL or (recursion and recursion.is_endless):
        remedy = "let the depth depend only on compile-time values, such as a static argument, or write a loop"
        raise UnboundedRecursionError(
            f"calls nest more than {DEEPEST_CALL} deep: this recursion has no compile-time bound",
            remedy,
            state.sites[-1:],
        )
    state.take_step()
    callers, in_library = state.sites, state.in_library
    recursion.enter(_knowledge(closure, args, kwargs) if recursion else None, state.steps)
    state.depth += 1
    try:
        evaluator = GeneratorInterpreter if yields_in(closure.node) else StatementInterpreter
        result = evaluator(closure.frame(args, kwargs), callers).run(closure.node)
    except Exception as error:
        if isinstance(error, CompileError) or not state.catches(type(error)):  # a handler sees Python's own message
            locate(error, state.sites)
        raise
    finally:
        state.depth, state.in_library, to_come = state.depth - 1, in_library, recursion.leave(state.steps)
    state.move_to(callers)
    if to_come:
        state.take_step(to_come)
    return result


def _knowledge(closure: Closure, args: Arguments, kwargs: Keywords) -> Hashable:
    """All that staging a call could depend on, if it is given only run-time floats, constants and outside functions."""
    state, parts = session(), list[object]()
    has_changes = state.world or any(argument.array.cell.was_written for argument in state.inputs.arrays)
    if closure.parent is not None or closure.outside.is_library or has_changes:
        return None
    for thing in (*args, *kwargs.values()):
        if isinstance(thing, Numeric) and thing.dtype.kind in "fc" and known_value(thing) is UNKNOWN:
            parts.append((thing.dtype, thing.lengths))
        elif type(thing) in (bool, int, float, str, NoneType, FunctionType):
            parts.append((type(thing), thing))
        else:
            return None
    return closure.outside.function, state.derivatives, tuple(kwargs), *parts
