"""Each transform with its options, as a value. A compiled function is a callable and a chain of these.

They are hashable, because they key the compiled code. The frontend knows how to stage them.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from wengert.compiler.sparse.matrices import GivenPattern


@dataclass(frozen=True, kw_only=True)
class Transform:
    skips_receiver: bool = False
    """Whether the first argument is a method's `self`, which the transform leaves alone."""

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    @property
    def counts_positions(self) -> bool:
        """Whether the user numbered the arguments. On a method those numbers count `self`, as in JAX."""
        return False

    def on_method(self) -> Self:
        return self if self.counts_positions else replace(self, skips_receiver=True)


@dataclass(frozen=True)
class Jit(Transform):
    static_argnums: tuple[int, ...] = ()
    static_argnames: tuple[str, ...] = ()
    device: str | None = None

    counts_positions = True


class Replay(Jit):
    """The function with no effects, and with checks that hand over its writes so far. See `replay`."""


class NextTier(Jit):
    """The function as it is compiled for a call that has met a singular point, or needs deferred code."""


@dataclass(frozen=True)
class Guesses(Jit):
    """The function as it is compiled on the guess that these conditions are false. See `guessing`."""

    false: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class Derivative(Transform):
    argnums: int | tuple[int, ...] | None = None
    has_aux: bool = False
    primal: bool = False
    holomorphic: bool = field(default=False, kw_only=True)

    @property
    def counts_positions(self) -> bool:
        return self.argnums is not None


class Grad(Derivative):
    @property
    def label(self) -> str:
        return "value_and_grad" if self.primal else "grad"


class Hessian(Derivative):
    pass


@dataclass(frozen=True)
class Jacobian(Derivative):
    mode: str = "auto"
    chunk: int | None = None


@dataclass(frozen=True)
class Sparse(Derivative):
    pattern: GivenPattern | None = None


class Sparsity(Sparse):
    pass


class SparseJacobian(Sparse):
    label = "sparse_jacobian"


class SparseHessian(Sparse):
    label = "sparse_hessian"


class Hvp(Transform):
    pass


@dataclass(frozen=True)
class Jvp(Transform):
    has_aux: bool = False


@dataclass(frozen=True)
class Linearize(Transform):
    transposed: bool = False
    has_aux: bool = False


@dataclass(frozen=True)
class Driven(Transform):
    """`driver(f, *args)`, for a function of the library that calls the user's."""

    driver: Callable[..., Any]

    @property
    def label(self) -> str:
        return self.driver.__name__


class Axes:
    """A pytree of axes, compared by its text because lists and dicts cannot be hashed. Pickles name its attributes."""

    def __init__(self, nest: Any) -> None:
        self.nest = nest
        self._text = repr(nest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axes) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


@dataclass(frozen=True)
class Vmap(Transform):
    in_axes: Axes
    out_axes: Axes

    @property
    def counts_positions(self) -> bool:
        return isinstance(self.in_axes.nest, tuple | list)


@dataclass(frozen=True)
class BatchedJacobian(Transform):
    jacobian: Jacobian
    batch_axis: int
    in_axes: Axes
    vectorized: bool = False
    sparse: bool = False

    label = "batched_jacobian"
