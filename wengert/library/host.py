"""The way out of compiled code, for what only Python offers, such as SciPy's sparse factorisations."""

from collections.abc import Callable, Sequence
from typing import Any


def on_host(function: Callable[..., Any], results: Sequence[tuple[Any, Any]], *operands: Any) -> tuple[Any, ...]:
    """`function(*operands)`, run by Python each time that the program gets here. It gives a tuple.

    `results` has the `(shape, dtype)` of each item, with `None` for a length that `function` chooses. The operands
    are arrays and numbers, which it gets as copies. It must be pure, since a call may be dropped, merged with an equal
    one, or repeated. It has no derivative, and under `vmap` it is called for each sample.
    """
    return tuple(function(*operands))
