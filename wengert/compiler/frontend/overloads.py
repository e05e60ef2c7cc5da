"""Finding the stand-in that `overload` has registered for a function."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinMethodType, FunctionType, MethodType

from wengert.compiler import interop
from wengert.compiler import signature as sig
from wengert.compiler.frontend import resolution
from wengert.compiler.frontend.core.session import session

_replaced: ContextVar[tuple[object, ...]] = ContextVar("replaced", default=())
"""The targets whose stand-ins are being staged."""


def guard_overloads() -> None:
    session().inputs.guard_entry(vars(interop), "OVERLOADS")


def target_of(function: object) -> tuple[object, object] | None:
    """The target that `function` is, and its stand-in."""
    for target, stand_in in interop.OVERLOADS:
        if _is(function, target) and not any(target is each for each in _replaced.get()):
            if session().in_library and (entry := resolution.registered(target)) and entry.implementation:
                return None  # the library relies on all that its own version takes
            return target, session().inputs.load(sig.Object(stand_in), stand_in)
    return None


@contextmanager
def standing_in(target: object) -> Iterator[None]:
    token = _replaced.set((*_replaced.get(), target))
    try:
        yield
    finally:
        _replaced.reset(token)


def _is(staged: object, target: object) -> bool:
    """Whether `staged` stands for `target`. The answer is guarded where the other guards would let it change."""
    if isinstance(staged, MethodType) and isinstance(target, MethodType):
        return _is(staged.__func__, target.__func__) and _is(staged.__self__, target.__self__)
    inputs = session().inputs
    if (origin := inputs.origin(staged)) is None:
        return staged is target or (isinstance(staged, BuiltinMethodType) and staged == target)
    source, found = origin
    is_alike = type(found) is type(target) and not (
        isinstance(found, FunctionType) and found.__code__ is not getattr(target, "__code__", None)
    )
    if found is target:
        inputs.guard(sig.Same(source, sig.Object(target)))
    elif is_alike:
        inputs.guard(sig.Holds(_differ, (source, sig.Object(target))))
    return found is target


def _differ(one: object, other: object) -> bool:
    return one is not other
