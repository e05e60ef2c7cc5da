"""Running one of SciPy's routines. `run` is compiled, and Python runs what it calls."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from wengert.errors import CompileError
from wengert.library.support.differentiation import frozen
from wengert.library.support.exports import call_on_host, exported, is_caught, parameter_names
from wengert.library.support.records import Text, Unsupported
from wengert.library.support.types import Pytree

Function: TypeAlias = Callable[..., Pytree]
Options: TypeAlias = Mapping[str, object] | None

_ERRORS = (
    np.linalg.LinAlgError,
    ValueError,
    RuntimeError,
    TypeError,
    FloatingPointError,
    OverflowError,
    ZeroDivisionError,
)
"""Those that a `try` around a routine can catch, with each class before its bases."""


def run(name: str, like: Pytree, /, *args: object, adapter: Function | None = None, **kwargs: object) -> Pytree:
    """What `scipy.optimize`'s function of this name gives, as a constant that is like `like`.

    A `Text` in `like` takes a string, and a dict takes the fields that it names. If there is an `adapter`, Python calls
    that, with the function before the other arguments.
    """
    errors = tuple([error for error in _ERRORS if is_caught(error)])
    outcome = like, -1, Text.blank() if errors else None
    result, raised, message = frozen(
        lambda: call_on_host(f"scipy.optimize.{name}", _run, outcome, name, errors, adapter, args, kwargs)
    )
    for number, error in enumerate(errors):
        if raised == number:
            raise error(message.read())
    return result


def _run(
    outcome: Pytree,
    name: str,
    errors: tuple[type[Exception], ...],
    adapter: Function | None,
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> Pytree:
    from scipy import optimize

    (like, *rest), routine = outcome, getattr(optimize, name)
    try:
        result = routine(*args, **kwargs) if adapter is None else adapter(routine, *args, **kwargs)
    except CompileError:
        raise
    except errors as error:
        return like, next(k for k, each in enumerate(errors) if isinstance(error, each)), Text.of(str(error))
    return _conformed(like, result), *rest


def _conformed(like: Pytree, found: Pytree) -> Pytree:
    """Where SciPy has left out a field, as it may after a failure, a float is NaN and anything else is blank."""
    if isinstance(like, Text):
        return Text.of(str(found or ""))
    if like is None or isinstance(like, str | Unsupported):
        return like
    if isinstance(like, dict):
        return {name: _conformed(each, found.get(name)) for name, each in like.items()}
    if isinstance(like, tuple):
        return tuple(map(_conformed, like, found or [None] * len(like)))
    like = np.asarray(like)
    if found is None or (like.dtype.kind == "i" and np.any(found != found)):
        return np.full_like(like, np.nan if like.dtype.kind in "fc" else 0)
    return np.asarray(found.todense() if hasattr(found, "todense") else found, like.dtype).reshape(like.shape)


def as_arguments(args: object) -> tuple[object, ...]:
    return args if isinstance(args, tuple) else (args,)


def bound(f: object, args: tuple[object, ...], *examples: Pytree) -> object:
    """`f` with its last arguments bound, for SciPy to call. An option such as `"2-point"` stays as it is."""
    if isinstance(f, str) and f == "cs":  # the compiled function takes real numbers
        return "3-point"
    return exported(lambda *given: f(*given, *args), *examples)[0] if callable(f) else f


def observer(f: Function | None, *examples: Pytree) -> object:
    """A `callback`, for SciPy to call. It can print, or raise `StopIteration`."""
    if f is not None and "intermediate_result" in parameter_names(f):
        raise CompileError(
            "a callback that takes `intermediate_result` is not supported", "let it take the point, `xk`"
        )
    return bound(f, (), *examples)
