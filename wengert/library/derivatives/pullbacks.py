"""Reverse mode by some of the numbers in a call's arguments, for a caller with its own autograd, such as PyTorch."""

from collections.abc import Callable

import numpy as np

from wengert.compiler.api import vjp
from wengert.library.support.pytrees import parts, with_parts
from wengert.library.support.stand_ins import Structure
from wengert.library.support.types import Array, Pytree

NUMBERS = (np.ndarray, np.number, np.bool_, int, float, complex)
"""What `leaves` finds, outside any structure."""


def is_unchanged(array: Array, copy: Array) -> bool:
    """Whether no path has written to `array` since `copy` was made. It is staged, and known at compile time."""
    raise NotImplementedError


def _numbers(tree: Pytree) -> list[Array]:
    """As the caller finds them, to whom a rotation is one opaque object."""
    return [part for part in parts(tree) if not isinstance(part, Structure)]


def with_pullback(
    f: Callable[..., Pytree], given: Pytree, active: tuple[bool, ...]
) -> tuple[Pytree, Callable[[list[Array]], tuple[list[Array]]]]:
    """The outcome of `f(*args, **kwargs)`, where `given` is `(args, kwargs)`, and its pullback.

    The outcome is the result, and the new values of the arguments that were written to, by their positions. The
    pullback takes a cotangent for each float leaf of the outcome, and gives one for each `active` leaf of `given`.
    """
    numbers = _numbers(given)

    def restricted(chosen: list[Array]) -> tuple[list[Array], Pytree]:
        rest = iter(chosen)
        inputs = [next(rest) if flag else x for x, flag in zip(numbers, active, strict=True)]
        copies = {k: x.copy() for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
        new = iter(inputs)
        args, kwargs = with_parts(given, [x if isinstance(x, Structure) else next(new) for x in parts(given)])
        outcome = f(*args, **kwargs), {k: inputs[k] for k in copies if not is_unchanged(inputs[k], copies[k])}
        return [y for y in _numbers(outcome) if np.asarray(y).dtype.kind in "fc"], outcome

    _, pullback, outcome = vjp(restricted, [x for x, flag in zip(numbers, active, strict=True) if flag], has_aux=True)
    return outcome, pullback


def pulled_back(
    f: Callable[..., Pytree], given: Pytree, active: tuple[bool, ...], cotangents: list[Array]
) -> list[Array]:
    return with_pullback(f, given, active)[1](cotangents)[0]
