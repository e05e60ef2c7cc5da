"""Finer control of derivatives than a custom rule gives: none of these needs to be told what its function captures.

Those that only raise `NotImplementedError` are intrinsics: the frontend builds their IR itself.
"""

from collections.abc import Callable
from typing import TypeVar

from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, ArrayFunction, Real

T = TypeVar("T")


def derivative_order() -> int:
    """How many differentiating transforms are around the caller."""
    raise NotImplementedError


def frozen(compute: Callable[[], T]) -> T:
    """What `compute()` gives, as a constant. Nothing inside is differentiated, so nothing inside needs a rule."""
    raise NotImplementedError


def undifferentiable(x: Array, cause: str, remedy: str) -> Array:
    """`x`. If it depends on what is being differentiated, that is a `CompileError`."""
    raise NotImplementedError


def with_gradient(value: Array, objective: Callable[[Array], Real]) -> Array:
    """The constant array `value`, with a first derivative for reverse mode.

    Whatever `objective` captures gets the gradient of the scalar `objective(cotangent)`.
    """
    raise NotImplementedError


def straight_through(value: Array, surrogate: Array) -> Array:
    """`value`, with the derivatives of `surrogate` to every order. The two have one dtype."""
    return primitive("straight_through", value, surrogate)


def implicit(root: Array, equation: ArrayFunction, solve: ArrayFunction, order: int) -> Array:
    """The constant `root` of `equation`, with derivatives up to this order by the implicit function theorem.

    `solve` applies the inverse of the equation's Jacobian at the root, and is a constant too. We differentiate a Newton
    step from the root with that Jacobian, and keep the root's own value. Each repetition makes one more order of
    derivative exact, so no factorisation is ever differentiated.
    """
    x = root
    for _ in range(order):
        x = straight_through(root, x - solve(equation(x)))
    return x
