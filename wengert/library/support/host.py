"""The way out of compiled code, for what only Python offers, such as SciPy's sparse factorisations."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from wengert.library.support.types import Array


def on_host(function: Callable[..., Any], results: Sequence[tuple[Any, Any]], *operands: Any) -> tuple[Any, ...]:
    """`function(*operands)`, run by Python each time that the program gets here. It gives a tuple.

    `results` has the `(shape, dtype)` of each item, with `None` for a length that `function` chooses. The operands
    are arrays and numbers, which it gets as copies. It must be pure, since a call may be dropped, merged with an equal
    one, or repeated. It has no derivative, and under `vmap` it is called for each sample.
    """
    return tuple(function(*operands))


def linear_on_host(function: Callable[..., Any], transposed: Callable[..., Any], *operands: Any) -> Array:
    """As `on_host`, for a function that is linear in its last operand, and gives one array like it.

    It has a derivative by that operand. `transposed` takes the same operands, and applies the adjoint map.
    """
    return function(*operands)[0]


def perform(function: Callable[..., object], *args: object) -> None:
    """`function(*args)`, run by Python for its effect, once each time that the program gets here."""
    function(*args)


def new_handle() -> object:
    """Somewhere for the functions that are performed to keep an object. Each thread sees its own attributes."""
    return threading.local()
