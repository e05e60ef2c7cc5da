"""Radau IIA of order 5, which serves for all the stiff methods.

The unknowns of a step are the *increments* of the state at its three nodes. Newton's matrix has the exact Jacobian at
each node, so it also gives the derivatives of a step by the implicit function theorem, and the probes converge with
the state.

The error is estimated from the defect of the collocation polynomial, filtered by that matrix. At the start of the step
this is Hairer and Wanner's estimate. Between two nodes it also sees the interpolant's error in the stiff components,
which theirs does not.
"""

from collections.abc import Callable

import numpy as np

from wengert.compiler.api import jacfwd, stop_gradient, vmap
from wengert.library.derivatives.sparse import coloured_pattern, nonzeros
from wengert.library.linalg.factors import lu
from wengert.library.linalg.primitives import as_square, longest
from wengert.library.scipy.integrate.system import Attempt, Memory, System, Tolerance, combined, worst
from wengert.library.solvers import dense, sparse
from wengert.library.solvers.interfaces import Inverse
from wengert.library.support.differentiation import by_conventions, implicit
from wengert.library.support.types import Array, Flag

LARGEST_DENSE = 40
"""With more unknowns than this, Newton's matrix is sparse."""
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

Factorize = Callable[[Array, Array, float, bool], Inverse]
"""Newton's matrix, from the times and states of the nodes and the step's length. With the flag it is only for
iterating, and the Jacobian's entries that are not finite are left out."""


def _mixed(matrix: Array, rows: Array) -> Array:
    return np.stack([combined(weights, rows) for weights in matrix.tolist()])


def _finite(x: Array, is_forced: bool) -> Array:
    return np.where(np.abs(x) < np.inf, x, 0) if is_forced else x


def _dense(system: System) -> Factorize:
    def factorize(times: Array, states: Array, h: float, is_rough: bool) -> Inverse:
        jacobians, size = _finite(vmap(jacfwd(system.field, argnums=1))(times, states), is_rough), states.size
        blocks = (h * _WEIGHTS)[:, None, :, None] * jacobians.transpose(1, 0, 2)
        factors, pivots, _ = lu(as_square(np.eye(size) - blocks.reshape(size, size)))
        return dense.Inverse(factors, pivots)

    return factorize


def _sparse(system: System, t: float, y: Array) -> Factorize:
    def field(point: Array) -> Array:
        """The time is among the arguments, so that the pattern holds at all times."""
        return system.field(stop_gradient(point[-1]), point[:-1])

    n, (indptr, indices, colours) = len(y), coloured_pattern(field, np.append(y, t))
    diagonal, blocks, shape = np.arange(3 * n), n * np.arange(3), (3, 3, len(indices))
    rows = np.broadcast_to(np.repeat(np.arange(n), np.diff(indptr)) + blocks[:, None, None], shape)
    columns = np.broadcast_to(indices + blocks[:, None], shape)
    places = np.append(diagonal, rows), np.append(diagonal, columns)

    def factorize(times: Array, states: Array, h: float, is_rough: bool) -> Inverse:
        entries = np.zeros(shape[1:])
        for node in range(len(entries)):
            entries[node] = _finite(nonzeros(field, np.append(states[node], times[node]), colours)[1], is_rough)
        values = np.append(np.ones(3 * n), (-h * _WEIGHTS)[:, :, None] * entries)
        return sparse.Jacobian(*places, values, 3 * n, 3 * n).inverse()

    return factorize


class Radau:
    degree, error_order = 3, 4

    def __init__(self, system: System, tolerance: Tolerance, t: float, y: Array) -> None:
        self.system, self.tolerance = system, tolerance
        self.factorize = _dense(system) if longest(y) <= LARGEST_DENSE else _sparse(system, t, y)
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
        inverse = self.factorize(times, z[0] + increments[:, 0], h, True)

        def solve(sides: Array) -> Array:
            """Each has the axes node, row and element."""
            nodes, rows, n = sides.shape
            return (
                inverse.solve(sides.transpose(0, 2, 1).reshape(nodes * n, rows))
                .reshape(nodes, n, rows)
                .transpose(0, 2, 1)
            )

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

    def polynomial(self, t: float, y: Array, h: float, attempt: Attempt) -> Array:
        return attempt.stages[0][:, 0]

    def is_stiff(self, z: Array, h: float, attempt: Attempt) -> Flag:
        return False

    def redo(self, t: float, y: Array, h: float, polynomial: Array) -> Array:
        times, known = t + h * _NODES, _mixed(_AT_NODES, polynomial)
        inverse = by_conventions(lambda: self.factorize(times, y + known, h, False))

        def equation(increments: Array) -> Array:
            return increments - h * _mixed(_WEIGHTS, vmap(self.system.field)(times, y + increments))

        def solve(sides: Array) -> Array:
            return inverse.solve(sides.ravel()).reshape(sides.shape)

        return _mixed(_FROM_NODES, implicit(known, equation, solve, self.system.order))
