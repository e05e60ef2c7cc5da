"""Reverse mode by some of the numbers in a call's arguments, for a caller with a tape of its own."""

from typing import Any

import numpy as np

from wengert.compiler.api import vjp
from wengert.library.support.pytrees import leaves, with_leaves

NUMBERS = (np.ndarray, np.number, np.bool_, int, float, complex)
"""What `leaves` finds."""


def is_unchanged(array: Any, copy: Any) -> bool:
    """Whether no path has written to `array` since `copy` was made. It is staged, and known at compile time."""
    raise NotImplementedError


def with_pullback(f: Any, given: Any, moving: tuple[bool, ...]) -> tuple[Any, Any]:
    """The outcome of `f(*args, **kwargs)`, and the pullback from a list for its floats to one for the leaves that move.

    The outcome is the result, and the new values of the arguments that were written to, by their positions.
    """
    numbers = leaves(given)

    def restricted(chosen: list[Any]) -> Any:
        rest = iter(chosen)
        inputs = [next(rest) if flag else x for x, flag in zip(numbers, moving, strict=True)]
        copies = {k: x.copy() for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
        args, kwargs = with_leaves(given, inputs)
        outcome = f(*args, **kwargs), {k: inputs[k] for k in copies if not is_unchanged(inputs[k], copies[k])}
        return [y for y in leaves(outcome) if np.asarray(y).dtype.kind in "fc"], outcome

    _, pullback, outcome = vjp(restricted, [x for x, flag in zip(numbers, moving, strict=True) if flag], has_aux=True)
    return outcome, pullback


def pulled_back(f: Any, given: Any, moving: tuple[bool, ...], cotangents: list[Any]) -> Any:
    return with_pullback(f, given, moving)[1](cotangents)[0]
