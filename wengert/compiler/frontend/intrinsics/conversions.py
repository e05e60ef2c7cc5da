"""Python's conversions and roundings of numbers, which an object of the program's may answer itself."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays import scalars
from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.core.deferred import has_staged
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call
from wengert.compiler.frontend.core.values import Staged, is_weak, python_int
from wengert.compiler.frontend.datamodel import objects
from wengert.compiler.frontend.datamodel.operators import operate
from wengert.errors import CompileError

Stage = Callable[..., object]


def overridable(name: str, stage: Stage, returns: type = object) -> Stage:
    """`stage`, unless the first argument has this special method."""

    @functools.wraps(stage)
    def dispatch(*args: object, **kwargs: object) -> object:
        method = objects.special(args[0], name) if args else None
        return stage(*args, **kwargs) if method is None else _returned(method, returns, *args, **kwargs)

    return dispatch


def of_numbers(stage: Stage) -> Stage:
    """`stage`, on arguments that `__float__` or `__index__` has converted."""
    return functools.wraps(stage)(lambda *args, **kwargs: stage(*map(_as_number, args), **kwargs))


def mathematical(original: Stage, stage: Stage) -> Stage:
    """A function of `math` or `cmath`. On constants Python raises its own errors, and the bits are the run time's."""

    @functools.wraps(stage)
    def apply(*args: object, **kwargs: object) -> object:
        if has_staged(args):
            return stage(*args, **kwargs)
        return scalars.with_run_time_bits(original(*args, **kwargs), stage, args)

    return overridable(f"__{original.__name__}__", of_numbers(apply))


def _as_number(thing: object) -> object:
    for name, cls in (("__float__", float), ("__index__", int)):
        if (method := objects.special(thing, name)) is not None:
            return _returned(method, cls, thing)
    return thing


def _returned(method: Stage, cls: type, /, *args: object, **kwargs: object) -> object:
    """What a special method gives, which Python insists is of this class."""
    if call(isinstance, result := call(method, *args, **kwargs), cls) is False:
        raise TypeError(f"{method.__name__} returned non-{cls.__name__} (type {call(type, result).__name__})")
    return result


def _round(number: Any, ndigits: Any = None) -> object:
    if not isinstance(number, Staged):
        return round(number, ndigits)
    if ndigits is None:
        return scalars.nearest_int(number)
    if is_weak(number):
        raise CompileError("round() of a Python float to some digits is not supported", "use np.round")
    return call(np.round, number, ndigits)


intrinsic(int)(overridable("__int__", of_numbers(scalars.convert_to_int), int))
intrinsic(float)(of_numbers(scalars.convert_to_float))
intrinsic(complex)(overridable("__complex__", of_numbers(scalars.convert_to_complex), complex))
intrinsic(operator.index)(overridable("__index__", lambda x: python_int(integer(x)), int))
intrinsic(round)(overridable("__round__", _round))
intrinsic(divmod)(overridable("__divmod__", lambda a, b: (operate("floordiv", a, b), operate("mod", a, b))))
