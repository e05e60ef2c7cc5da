"""Radau IIA of order 5, which serves for all the stiff methods.

The unknowns of a step are the *increments* of the state at its three nodes. Newton's matrix has the exact Jacobian at
each node, so it also gives the derivatives of a step by the implicit function theorem, and the probes converge with
the state.

The error is estimated from the defect of the collocation polynomial, filtered by that matrix. At the start of the step
this is Hairer and Wanner's estimate. Between two nodes it also sees the interpolant's error in the stiff components,
which theirs does not.
"""

import numpy as np

from wengert.compiler.api import vmap
from wengert.library.scipy.integrate.newton_matrix import newton_matrix
from wengert.library.scipy.integrate.system import Attempt, Memory, System, Tolerance, combined, worst
from wengert.library.support.differentiation import by_conventions, implicit
from wengert.library.support.types import Array, Flag

MOST_ITERATIONS = 6

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.arange(1, 4)
_AT_NODES = _NODES[:, None] ** _POWERS
"""From a polynomial to its increments."""
_FROM_NODES = np.linalg.inv(_AT_NODES)
_WEIGHTS = np.linalg.inv(_POWERS * _NODES[:, None] ** (_POWERS - 1) @ _FROM_NODES)
_EIGENVALUE = 1 / (3 + 3 ** (2 / 3) - 3 ** (1 / 3))
_EIGENVECTOR = np.append(np.linalg.solve(_EIGENVALUE * np.eye(2) - _WEIGHTS[:2, :2], _WEIGHTS[:2, 2]), 1)
"""The real ones of `_WEIGHTS`. Along this vector, Newton's matrix is `1 - h * _EIGENVALUE * J`."""
_BETWEEN = 0.4
_GAIN = float(np.prod(_NODES) / np.prod(_BETWEEN - _NODES))
"""By how much the defect of a smooth solution is larger at the start than at `_BETWEEN`."""


def _mixed(matrix: Array, rows: Array) -> Array:
    return np.stack([combined(weights, rows) for weights in matrix.tolist()])


class Radau:
    degree, error_order = 3, 4

    def __init__(self, system: System, tolerance: Tolerance, t: float, y: Array) -> None:
        self.system, self.tolerance = system, tolerance
        self.matrix = newton_matrix(system.field, t, y, len(_NODES))
        tightest = np.min(tolerance.relative)
        self.accuracy = max(10 * np.finfo(float).eps / tightest, min(0.03, tightest**0.5))
        """What Newton's method must reach, as a share of the tolerance."""

    def start(self, t: float, z: Array) -> Memory:
        """After the rate come the last step's polynomial and length, from which the next increments are guessed."""
        return self.system.rate(t, z), np.zeros((3, *z.shape)), np.array(np.inf)

    def attempt(self, t: float, z: Array, h: float, memory: Memory) -> Attempt:
        (rate, last, last_h), times = memory, t + h * _NODES
        ahead = (1 + _NODES * (h / last_h))[:, None, None]
        increments = (ahead - 1) * (last[0] + (ahead + 1) * last[1] + (ahead**2 + ahead + 1) * last[2])
        jacobians = self.matrix.jacobians(times, z[0] + increments[:, 0])
        factors = self.matrix.factorize(h * _WEIGHTS, np.where(np.abs(jacobians) < np.inf, jacobians, 0))

        def solve(sides: Array) -> Array:
            return self.matrix.solve(factors, sides.swapaxes(1, 2)).swapaxes(1, 2)

        count, size, has_converged = 0, np.inf, False
        while count < MOST_ITERATIONS + self.system.order and not has_converged:
            change = solve(h * _mixed(_WEIGHTS, self._rates(times, z + increments)) - increments)
            increments = increments + change
            size, before = worst(self.tolerance.norms(change, self.tolerance.scale(z, z + increments[2]))), size
            has_converged = size <= self.accuracy or (count > 0 and size**2 < self.accuracy * (before - size))
            count += 1
            if not size < before and count > 1 + self.system.order:
                break
        polynomial, after = _mixed(_FROM_NODES, increments), z + increments[2]
        between = z + combined((_BETWEEN**_POWERS).tolist(), polynomial)
        inside, end = self._rates(t + h * np.array([_BETWEEN, 1]), np.stack([between, after]))
        slope = combined((_POWERS * _BETWEEN ** (_POWERS - 1)).tolist(), polynomial)
        defects = np.concatenate([h * rate - polynomial[0], _GAIN * (h * inside - slope)])
        errors = solve((_EIGENVALUE * _EIGENVECTOR)[:, None, None] * defects)[2].reshape(2, *z.shape)
        scale = self.tolerance.scale(z, after)
        error = worst(np.maximum(self.tolerance.norms(errors[0], scale), self.tolerance.norms(errors[1], scale)))
        return Attempt(
            after,
            error if has_converged else np.inf,
            (end, polynomial, np.array(h)),
            [times[0], t + h * _BETWEEN, times[1], times[2]],
            [z + increments[0], between, z + increments[1], after],
            [polynomial],
            3 * count + 2,
        )

    def _rates(self, times: Array, states: Array) -> Array:
        return vmap(self.system.rate)(times, states)

    def polynomial(self, t: float, z: Array, h: float, attempt: Attempt) -> Array:
        return attempt.stages[0]

    def is_stiff(self, z: Array, h: float, attempt: Attempt) -> Flag:
        return False

    def redo(self, t: float, y: Array, h: float, polynomial: Array) -> Array:
        times, known = t + h * _NODES, _mixed(_AT_NODES, polynomial)
        factors = by_conventions(lambda: self.matrix.factorize(h * _WEIGHTS, self.matrix.jacobians(times, y + known)))

        def equation(increments: Array) -> Array:
            return increments - h * _mixed(_WEIGHTS, vmap(self.system.field)(times, y + increments))

        increments = implicit(known, equation, lambda sides: self.matrix.solve(factors, sides), self.system.order)
        return _mixed(_FROM_NODES, increments)
