"""What the three parts of a solver ask of each other."""

from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar

from wengert.library.support.types import Array


class Inverse(Protocol):
    """A factorised matrix. If that is singular to working precision, its solutions are NaN."""

    def solve(self, b: Array) -> Array: ...


class PinnedInverse(Inverse, Protocol):
    """Of a normal matrix without the unknowns whose columns depend on others. Its solutions are zero at those."""

    @property
    def is_pinned(self) -> Array: ...


class NormalMatrix(Protocol):
    """`J'J`, the matrix of the normal equations."""

    def column_norms(self) -> Array:
        """The norms of the columns of `J`."""

    def inverse(self, damping: Array | None) -> Inverse:
        """Factorise it, with `damping` added to the diagonal."""

    def pinned_inverse(self, damping: Array | None) -> PinnedInverse:
        """The same, even if it is singular."""


class Jacobian(Protocol):
    """A dense or a sparse matrix `J`."""

    def times(self, v: Array) -> Array: ...

    def transposed_times(self, v: Array) -> Array: ...

    def magnitudes(self) -> "Jacobian":
        """The absolute value of each entry."""

    def scaled_rows(self, factors: Array) -> "Jacobian": ...

    def inverse(self) -> Inverse: ...

    def normal(self) -> NormalMatrix: ...


Linearizer: TypeAlias = Callable[[Array], Jacobian]
"""Gives a function's Jacobian at a point."""


Move: TypeAlias = Callable[[Array, Array], Array]
"""Gives the point that a step leads to. To first order it is their sum."""


class Iterate(Protocol):
    """A method's state after `nit` steps."""

    @property
    def x(self) -> Array: ...

    @property
    def nit(self) -> int: ...

    @property
    def status(self) -> int:
        """`RUNNING`, or a `Status`."""


class Step(Iterate, Protocol):
    @property
    def step_parameter(self) -> Array:
        """What the method chose for the step that led here, such as its damping."""


State = TypeVar("State", bound=Iterate)
StepState = TypeVar("StepState", bound=Step)


class Method(Protocol[State]):
    """An iteration. `start` and `advance` are never differentiated."""

    def start(self, x: Array) -> State: ...

    def advance(self, state: State) -> State: ...


class Unrollable(Method[StepState], Protocol):
    def redo_step(self, x: Array, step_parameter: Array, /) -> Array:
        """The point after `x`, computed again so that it can be differentiated."""
