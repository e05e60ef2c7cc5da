"""`__array_ufunc__` and `__array_function__`, by which an object answers NumPy's functions itself."""

from collections.abc import Iterable

import numpy as np

from wengert.compiler.frontend.core.session import call
from wengert.compiler.frontend.core.values import Arguments, Keywords, Staged, is_number
from wengert.compiler.frontend.datamodel import objects

_DISPATCHER = type(np.sum)


def dispatch(function: object, args: Arguments, kwargs: Keywords) -> object:
    """What the first argument that overrides a function of NumPy's makes of the call, or `NotImplemented`."""
    if isinstance(function, np.ufunc):
        out = kwargs.get("out", ())
        outputs = (*args[function.nin :], *(out if isinstance(out, tuple) else [out]))
        hook, candidates = "__array_ufunc__", [*args[: function.nin], *outputs]
        given, keywords = (
            (function, "__call__", *args[: function.nin]),
            {**kwargs, **({"out": outputs} if outputs else {})},
        )
    elif isinstance(function, _DISPATCHER):
        hook, candidates = "__array_function__", [*args, *kwargs.values()]
        candidates += [item for each in candidates if type(each) in (list, tuple) for item in each]  # type: ignore[attr-defined]
    else:
        return NotImplemented
    if not (overriding := _overriding(candidates, hook)):
        return NotImplemented
    if isinstance(function, _DISPATCHER):
        given, keywords = (function, tuple(call(type, x) for x in overriding), tuple(args), call(dict, kwargs)), {}
    for thing in overriding:
        if (result := call(objects.special(thing, hook), thing, *given, **keywords)) is not NotImplemented:
            return result
    raise TypeError(f"no implementation found for {function.__name__!r} on the types that implement {hook}")


def _overriding(candidates: Iterable[object], hook: str) -> list[object]:
    """The first object of each class that has the hook, with subclasses before their bases."""
    found: list[object] = []
    for thing in candidates:
        is_new = not (isinstance(thing, Staged) or is_number(thing)) and all(type(thing) is not type(x) for x in found)
        if is_new and objects.is_staged_object(thing) and objects.special(thing, hook):
            found.insert(next((k for k, x in enumerate(found) if isinstance(thing, type(x))), len(found)), thing)
    return found
