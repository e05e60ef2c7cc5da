"""The explicit pairs RK23, RK45 and DOP853. Their coefficients, error estimates and interpolants are SciPy's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from wengert.library.registry import REGISTRY, Entry, Folding
from wengert.library.scipy.integrate.system import Attempt, Field, Memory, System, Tolerance, combined, worst
from wengert.library.support.types import Array, Flag

STABILITY_LIMITS = {"RK23": 2.5, "RK45": 3.3, "DOP853": 6.1}
"""How far each is stable along the negative real axis."""

Rows = tuple[tuple[float, ...], ...]


class Tableau(NamedTuple):
    nodes: tuple[float, ...]
    weights: Rows
    """For each stage after the first. Any after the end of the step serve only the interpolant."""
    stages: int
    """How many of those lead to the end of the step."""
    errors: Rows
    """The weights of the error estimate, and of a second of lower order if there is one."""
    error_order: int
    powers: Rows
    """The weights of each coefficient of the polynomial."""


def tableau(name: str) -> Tableau:
    """Python runs this, at compile time."""
    import scipy.integrate

    pair = getattr(scipy.integrate, name)
    nodes, weights = [*pair.C[1:], 1], [*pair.A[1:], pair.B]
    if name == "DOP853":
        nodes, weights, errors = [*nodes, *pair.C_EXTRA], [*weights, *pair.A_EXTRA], [pair.E5, pair.E3]
        change, first, last = np.pad(pair.B, (0, 4)), *np.eye(16)[[0, 12]]
        terms = [change, first - change, 2 * change - first - last, *pair.D]
        factors = [Polynomial([0, 1]) ** (k // 2 + 1) * Polynomial([1, -1]) ** ((k + 1) // 2) for k in range(7)]
        powers = np.array([np.pad(factor.coef, (0, 6 - k))[1:] for k, factor in enumerate(factors)]).T @ terms
    else:
        errors, powers = [pair.E], pair.P.T

    def rows(matrix: Sequence[Array]) -> Rows:
        return tuple(tuple(map(float, row)) for row in matrix)

    order = pair.error_estimator_order + 1
    return Tableau(tuple(map(float, nodes)), rows(weights), pair.n_stages, rows(errors), order, rows(powers))


REGISTRY.add(Entry(None, Folding.AT_ANY_SIZE), tableau)
REGISTRY.add_pure(tableau)


class RungeKutta:
    def __init__(self, name: str, system: System, tolerance: Tolerance) -> None:
        self.system, self.tolerance, self.tableau, self.limit = system, tolerance, tableau(name), STABILITY_LIMITS[name]
        self.degree, self.error_order = len(self.tableau.powers), self.tableau.error_order

    def start(self, t: float, z: Array) -> Memory:
        return (self.system.rate(t, z),)

    def _stages(self, field: Field, t: float, y: Array, h: float, rates: list[Array], count: int) -> list[Array]:
        """Append to `rates` until there are `count` after the first. Gives the states that they were taken at."""
        states = []
        for node, weights in list(zip(self.tableau.nodes, self.tableau.weights, strict=True))[len(rates) - 1 : count]:
            states.append(y + h * combined(weights, rates))
            rates.append(field(t + node * h, states[-1]))
        return states

    def attempt(self, t: float, z: Array, h: float, memory: Memory) -> Attempt:
        rates, count = list(memory), self.tableau.stages
        states = self._stages(self.system.rate, t, z, h, rates, count)
        scale = self.tolerance.scale(z, states[-1])
        errors, *rough = [self.tolerance.norms(h * combined(weights, rates), scale) for weights in self.tableau.errors]
        if rough:
            errors = np.where(errors == 0, 0, errors**2 / np.hypot(errors, 0.1 * rough[0]))
        times = [t + node * h for node in self.tableau.nodes[:count]]
        return Attempt(states[-1], worst(errors), (rates[-1],), times, states, rates, count)

    def _polynomial(self, field: Field, t: float, y: Array, h: float, rates: list[Array]) -> Array:
        self._stages(field, t, y, h, rates, len(self.tableau.nodes))
        return h * np.stack([combined(weights, rates) for weights in self.tableau.powers])

    def polynomial(self, t: float, z: Array, h: float, attempt: Attempt) -> Array:
        return self._polynomial(self.system.rate, t, z, h, list(attempt.stages))

    def redo(self, t: float, y: Array, h: float, polynomial: Array) -> Array:
        return self._polynomial(self.system.field, t, y, h, [self.system.field(t, y)])

    def is_stiff(self, z: Array, h: float, attempt: Attempt) -> Flag:
        """The error's weights cancel all that is smooth. What they leave of the rates and the states is the fastest
        mode, so the ratio of the two is its eigenvalue.
        """
        scale = self.tolerance.scale(z, attempt.after)

        def size(terms: Sequence[Array]) -> float:
            return worst(self.tolerance.norms(combined(self.tableau.errors[0], terms), scale))

        return abs(h) * size(attempt.stages) > 0.7 * self.limit * size([z, *attempt.states])
