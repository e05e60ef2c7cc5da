"""An equation with its probes and tolerances, and what a method must do with it.

The *extended* state is a matrix. Its first row is the state, and the others are the probes. Each order of derivative
appends the derivatives of all the rows so far.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.support.differentiation import Converted
from wengert.library.support.formulas import series
from wengert.library.support.types import Array, Flag

Parameters: TypeAlias = Sequence[Array]
Field: TypeAlias = Callable[[float, Array], Array]
"""A function of the time and the state."""
Memory: TypeAlias = tuple[Array, ...]
"""What a step needs of the one before. The first item is the rate at the end of that."""
Extendable: TypeAlias = Callable[[Parameters, Array], Array]
"""A vector function of the parameters and the state."""


class Tolerance(NamedTuple):
    relative: Array
    absolute: Array
    is_complex: bool
    """Whether the state is the real parts and then the imaginary parts of the user's."""

    def scale(self, before: Array, after: Array) -> Array:
        """The error allowed in each element of the extended state.

        A probe has no units that would suit `atol`, so it also gets room for the rounding of its largest element.
        """
        sizes = np.maximum(self._sizes(before), self._sizes(after))
        scale = self.absolute + self.relative * sizes
        if len(scale) > 1:
            scale[1:] += 2.0**-44 * np.max(sizes[1:], axis=1, keepdims=True)
        return scale

    def _sizes(self, z: Array) -> Array:
        return np.tile(np.hypot(*np.split(z, 2, axis=1)), 2) if self.is_complex else np.abs(z)

    def norms(self, errors: Array, scale: Array) -> Array:
        """The root mean square for each row, over any axes before the rows too."""
        squares = np.square(errors / scale)
        return np.sqrt((1 + self.is_complex) * np.mean(squares, axis=(*range(errors.ndim - 2), -1)))


def worst(norms: Array) -> float:
    """A probe that is not finite has no say."""
    return np.maximum(norms[0], np.max(np.where(norms < np.inf, norms, 0))) if len(norms) > 1 else norms[0]


class System(NamedTuple):
    function: Converted
    parameters: Parameters
    order: int
    """Of the derivatives that are wanted."""
    directions: Sequence[Sequence[Parameters]] = ()
    """For each order, how each of its probes moves the parameters."""
    is_complete: bool = False
    """Whether the probes are all the first derivatives, so that the second phase is not needed."""

    def field(self, t: float, y: Array) -> Array:
        return self.function.value(self.parameters, t, y)

    def rate(self, t: float, z: Array) -> Array:
        """Of the extended state."""
        own = self.function.value(self.parameters, t, z[0], effects=True)[None]
        if not self.order:
            return own
        return np.concatenate([own, self.extended(lambda parameters, y: self.function.value(parameters, t, y), z)[1:]])

    def has_switches(self) -> bool:
        """A second derivative has a term at a kink too."""
        return self.function.has_switches(kinks=self.order > 1)

    def switches(self, t: float, y: Array) -> tuple[Array, Array]:
        return self.function.switches(self.parameters, t, y, kinks=self.order > 1)

    def extended(self, function: Extendable, z: Array) -> Array:
        """`function` of the state, and under it its derivatives along the probes."""
        return _extended(function, self.directions, self.parameters, z)


def _extended(function: Extendable, levels: Sequence[Sequence[Parameters]], parameters: Parameters, z: Array) -> Array:
    if not levels:
        return function(parameters, z[0])[None]

    def lower(parameters: Parameters, rows: Array) -> Array:
        return _extended(function, levels[:-1], parameters, rows)

    count = len(z) // (1 + len(levels[-1]))
    rows, *probes = [z[count * k : count * (k + 1)] for k, _ in enumerate([None, *levels[-1]])]
    pairs = [jvp(lower, (parameters, rows), tangents) for tangents in zip(levels[-1], probes, strict=True)]
    return np.concatenate([pairs[0][0], *[tangent for _, tangent in pairs]])


def along(field: Field, function: Field) -> Field:
    """The derivative by time of `function` on the solutions of `field`."""
    return lambda t, y: jvp(function, (t, y), (np.float64(1), field(t, y)))[1]


def taylor(field: Field, t: float, y: Array, order: int) -> list[Array]:
    """The coefficients of the solution through a point, from `y` up."""
    coefficients, derivative, factorial = [y], field, 1
    for power in range(1, order + 1):
        factorial *= power
        coefficients.append(derivative(t, y) / factorial)
        derivative = along(field, derivative)
    return coefficients


def drift(field: Field, t: float, y: Array, delay: float, order: int) -> Array:
    """The solution at `t + delay`, where `delay` is zero and only its derivatives, up to this order, are not."""
    return series(delay, taylor(field, t, y, order))


def combined(weights: Sequence[float], terms: Sequence[Array] | Array) -> Array:
    return reduce(operator.add, [weight * term for weight, term in zip(weights, terms, strict=False) if weight])


class Attempt(NamedTuple):
    """A step that may yet be rejected."""

    after: Array
    error: float
    """Below 1 if it meets the tolerances."""
    memory: Memory
    times: Sequence[float]
    states: Sequence[Array]
    """Where it has evaluated the right-hand side. The last is its end."""
    stages: Sequence[Array]
    evaluations: int


class Method(Protocol):
    """A step's *polynomial* has a row for each power of the part of the step that has passed, from the first."""

    degree: int
    error_order: int
    """The power of the step's length in its error estimate."""

    def start(self, t: float, z: Array) -> Memory:
        """The memory for a step that has none before it."""

    def attempt(self, t: float, z: Array, h: float, memory: Memory) -> Attempt: ...

    def polynomial(self, t: float, z: Array, h: float, attempt: Attempt) -> Array: ...

    def is_stiff(self, z: Array, h: float, attempt: Attempt) -> Flag:
        """Whether stability, and not accuracy, has limited this step."""

    def redo(self, t: float, y: Array, h: float, polynomial: Array) -> Array:
        """The polynomial of the state alone again, so that it can be differentiated."""
