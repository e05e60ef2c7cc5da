"""Reverse mode by some of the numbers in a call's arguments, for a caller with a tape of its own."""

from typing import Any

import numpy as np

from wengert.compiler.api import vjp
from wengert.library.nests import leaves, with_leaves

NUMBERS = (np.ndarray, np.number, np.bool_, int, float, complex)
"""What `leaves` finds."""


def with_pullback(f: Any, given: Any, moving: tuple[bool, ...]) -> tuple[Any, Any]:
    """`f(*args, **kwargs)`, and the pullback from a list for its inexact arrays to one for the leaves that move."""
    numbers = leaves(given)

    def restricted(chosen: list[Any]) -> Any:
        rest = iter(chosen)
        args, kwargs = with_leaves(given, [next(rest) if flag else x for x, flag in zip(numbers, moving, strict=True)])
        result = f(*args, **kwargs)
        return [y for y in leaves(result) if isinstance(y, np.ndarray | np.generic) and y.dtype.kind in "fc"], result

    _, pullback, result = vjp(restricted, [x for x, flag in zip(numbers, moving, strict=True) if flag], has_aux=True)
    return result, pullback


def pulled_back(f: Any, given: Any, moving: tuple[bool, ...], cotangents: list[Any]) -> Any:
    return with_pullback(f, given, moving)[1](cotangents)[0]
