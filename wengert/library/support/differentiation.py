"""Finer control of derivatives than a custom rule gives: none of these needs to be told what its function captures.

The frontend stages those that have no body of their own.
"""

from collections.abc import Callable
from typing import Any

from wengert.compiler.custom import custom_jvp


def derivative_order() -> int:
    """How many differentiating transforms are around the caller."""
    raise NotImplementedError


def frozen(compute: Callable[[], Any]) -> Any:
    """What `compute()` gives, as a constant. Nothing inside is differentiated, so nothing inside needs a rule."""
    raise NotImplementedError


def with_gradient(value: Any, objective: Callable[[Any], Any]) -> Any:
    """The constant array `value`, with a first derivative for reverse mode.

    Whatever `objective` captures gets the gradient of the scalar `objective(cotangent)`.
    """
    raise NotImplementedError


@custom_jvp
def moving_as(value: Any, model: Any) -> Any:
    """`value`, with the derivatives of `model` to every order."""
    return value


@moving_as.defjvp
def _(primals: Any, tangents: Any) -> Any:
    return moving_as(*primals), tangents[1]


def implicit(root: Any, equation: Callable[[Any], Any], solve: Callable[[Any], Any], order: int) -> Any:
    """The constant `root`, with derivatives up to this order that keep `equation` at its value there.

    `solve` applies the inverse of the equation's Jacobian at the root, and is a constant too. Each chord step with it
    leaves the value alone and makes one more order exact, so no factorisation is ever differentiated.
    """
    x = root
    for _ in range(order):
        x = moving_as(root, x - solve(equation(x)))
    return x
