"""Finer control of derivatives than a custom rule gives: none of these needs to be told what its function captures.

Those that only raise `NotImplementedError` are intrinsics: the frontend builds their IR itself.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, cast

import numpy as np

from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, ArrayFunction, Pytree, Real

T = TypeVar("T")
Point = TypeVar("Point", float, Array)


def derivative_order() -> int:
    """How many differentiating transforms are around the caller."""
    raise NotImplementedError


def is_active(x: Real) -> bool:
    """Whether one of them may move `x`. That is known at compile time."""
    raise NotImplementedError


def upstream(values: Sequence[Array]) -> tuple[list[Array], Callable[[Sequence[Array]], list[Array]]]:
    """Active values from which these are cheap to compute again, and a function that does so from others like them."""
    raise NotImplementedError


class Converted(Protocol):
    """A function whose *parameters*, the active values that it captured, are passed to it."""

    def parameters(self) -> list[Array]:
        """As it captured them."""

    def value(self, parameters: Sequence[Array], *arguments: Pytree, effects: bool = False) -> Pytree:
        """It prints or logs only with `effects`."""

    def has_switches(self, kinks: bool) -> bool:
        """It does not run the function."""

    def is_smooth(self) -> bool:
        """Whether it provably has no jump, and no singular point that could hide its first derivative."""

    def switches(self, parameters: Sequence[Array], *arguments: Real, kinks: bool) -> tuple[Array, Array]:
        """The labels and margins of the places where it may jump: see `passes.tensor.autodiff.switches`."""


def closure_convert(function: Callable[..., Pytree], examples: Sequence[Pytree], order: int) -> Converted:
    """`function` takes arguments like `examples`, and may be differentiated to this `order`. It must keep no state."""
    raise NotImplementedError


def frozen(compute: Callable[[], T]) -> T:
    """What `compute()` gives, as a constant. Nothing inside is differentiated, so nothing inside needs a rule."""
    raise NotImplementedError


def undifferentiable(x: Array, cause: str, remedy: str) -> Array:
    """`x`. If it depends on what is being differentiated, that is a `CompileError`."""
    raise NotImplementedError


def by_conventions(compute: Callable[[], T]) -> T:
    """As `frozen`, and the derivatives that `compute` itself takes seek no limits at singular points."""
    raise NotImplementedError


def tentatively(compute: Callable[[], Array]) -> Array:
    """As `by_conventions`, at a point that nobody asked for. It prints nothing, and is NaN where it would raise."""
    raise NotImplementedError


def may_kink(function: Callable[[Array], Pytree], example: Array) -> bool:
    """Whether it has a switch or a kink that moves with its argument. That is known at compile time."""
    raise NotImplementedError


def unwatched(compute: Callable[[], T]) -> T:
    """`compute()` as a checkpoint, in which the conventions stand at singular points."""
    raise NotImplementedError


def with_gradient(value: Array, objective: Callable[[Array], Real]) -> Array:
    """The constant array `value`, with a first derivative for reverse mode.

    Whatever `objective` captures gets the gradient of the scalar `objective(cotangent)`.
    """
    raise NotImplementedError


def self_adjoint(apply: ArrayFunction, x: Array, arbitrary: bool = False) -> Array:
    """`apply(x)`, for a constant linear map that is symmetric. Its derivatives call it again, so it may be any code.

    An `arbitrary` map stands for any multiple of itself. It gives zero, and a derivative that it would change is NaN.
    """
    raise NotImplementedError


def straight_through(value: T, surrogate: Real) -> T:
    """`value`, with the derivatives of `surrogate` to every order. The two have one dtype."""
    return cast(T, primitive("straight_through", value, surrogate))


def implicit(root: Point, equation: Callable[[Point], Array], solve: ArrayFunction, order: int) -> Point:
    """The constant `root` of `equation`, with derivatives up to this order by the implicit function theorem.

    `solve` applies the inverse of the equation's Jacobian at the root, and is a constant too. We differentiate a Newton
    step from the root with that Jacobian, and keep the root's own value. Each repetition makes one more order of
    derivative exact, so no factorisation is ever differentiated. The value of the step is of no use, so it is zero.
    """
    x = root
    for _ in range(order):
        miss = equation(x)
        x = straight_through(root, x - solve(straight_through(np.zeros_like(miss), miss)))
    return x
