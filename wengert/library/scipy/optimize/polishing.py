"""From a point that SciPy calls a solution to the exact one nearby, and the inverse of its conditions' Jacobian.

Python runs this, on compiled derivatives. It is Newton's method on the conditions of optimality, with a primal-dual
choice of the active constraints at each step. It serves as the test of the solution too: it converges, and the Jacobian
settles, only at a regular one. At a jump, a kink or a multiple root it does not.

Bounds are constraints like any other. A system of equations has none, and its values stand in for the gradient.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from wengert.errors import CompileError
from wengert.library.solvers.regularity import is_nonlinear
from wengert.library.support.types import Array, Flag

Push: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From `x`, a direction and the multipliers to the Lagrangian's gradient and the constraints, as one vector, and its
derivative. One direction takes far less time to compile than a whole Jacobian."""

EPS = float(np.finfo(float).eps)
MOST_STEPS = 12
REACH, REACH_AFTER_FAILURE = 0.05, 1e-5
"""How far the exact solution may be from SciPy's, relative to its size. SciPy often reports a failure at a solution,
when rounding stops it short of its tolerance."""
NEARNESS = (1e-7, 1e-4, 2e-2)
"""The distances within which a constraint is first taken to be active. An interior-point method stays far off."""
TIE = 1e-12
"""A constraint is met exactly, or its multiplier is zero, to within this share of its terms."""
WORST_CONDITION = 1e14


class Polished(NamedTuple):
    unknowns: Array
    """`x`, and then the multipliers."""
    sides: Array
    """For each constraint, -1 at its lower limit, 1 at its upper one, and 0 between."""
    inverse: Array
    """What Newton's step multiplies the conditions by. A column is NaN if that condition moves a weakly active
    constraint, since the solution then has a kink."""
    is_regular: bool
    is_linear: bool
    """Whether the conditions are linear around it too. By luck, the steps may settle on a kink or a multiple root."""


class _IrregularError(Exception):
    pass


class _Problem(NamedTuple):
    push: Push
    start: Array
    lower: Array
    upper: Array
    is_minimum: bool

    def pushed(self, x: Array, direction: Array, multipliers: Array) -> tuple[Array, Array]:
        try:
            return self.push(x, direction, multipliers)
        except CompileError:
            raise
        except Exception as error:  # at a point that the program never asked for
            raise _IrregularError from error

    def model(self, x: Array, multipliers: Array) -> "_Model":
        (values, *_), columns = zip(*[self.pushed(x, v, multipliers) for v in np.eye(len(x))], strict=True)
        jacobian = np.transpose(columns)
        if not (np.isfinite(values).all() and np.isfinite(jacobian).all()):
            raise _IrregularError
        n = len(x)
        return _Model(self, x, values[:n] - multipliers @ jacobian[n:], jacobian[:n], values[n:], jacobian[n:])


class _Step(NamedTuple):
    change: Array
    multipliers: Array
    sides: Array
    touching: Array
    """The sides of the constraints that are met exactly after the step, though they are not active."""
    matrix: "_Inverted"


class _Model(NamedTuple):
    """A quadratic programme that matches the problem at `x`."""

    problem: _Problem
    x: Array
    gradient: Array
    hessian: Array
    values: Array
    normals: Array

    def guess(self, nearness: float) -> tuple[Array, Array]:
        """The sides and the multipliers of independent constraints near `x` that balance the gradient."""
        from scipy.linalg import qr
        from scipy.optimize import nnls

        lower, upper = self.problem.lower, self.problem.upper
        lengths = np.linalg.norm(self.normals, axis=1)
        margin = nearness * (np.abs(self.normals) @ np.maximum(np.abs(self.x), 1))
        below, above = self.values - lower, upper - self.values
        sides = np.where(below < above, -1, 1) * ((np.minimum(below, above) <= margin) & (lengths > 0))
        equalities, others = np.flatnonzero((lower == upper) & (lengths > 0)), np.flatnonzero(sides * (lower != upper))
        units, basis = self.normals / np.where(lengths > 0, lengths, 1)[:, None], np.zeros((len(self.x), 0))
        if len(equalities):
            basis, triangle, order = qr(units[equalities].T, mode="economic", pivoting=True)
            rank = np.count_nonzero(np.abs(np.diagonal(triangle)) > 1e-10)
            basis, equalities = basis[:, :rank], equalities[order[:rank]]
        if len(others):
            columns = np.column_stack([(sides[others, None] * units[others]).T, -self.gradient])
            columns -= basis @ (basis.T @ columns)
            others = others[nnls(columns[:, :-1], columns[:, -1], maxiter=10 * len(others))[0] > 0]
        active, chosen, multipliers = np.r_[equalities, others], np.zeros_like(sides), np.zeros(len(sides))
        chosen[equalities], chosen[others] = -1, sides[others]
        multipliers[active] = np.linalg.lstsq(units[active].T, -self.gradient)[0] / lengths[active]
        return chosen, multipliers

    def step(self, sides: Array) -> _Step:
        """Its solution. Constraints that would be broken join the active ones, and those that pull leave."""
        lower, upper, n = self.problem.lower, self.problem.upper, len(self.x)
        tie = TIE * (np.abs(self.normals) @ np.maximum(np.abs(self.x), np.abs(self.problem.start)))
        for _ in range(MOST_STEPS):
            active = np.flatnonzero(sides)
            normals, excess = self.normals[active], (self.values - np.where(sides < 0, lower, upper))[active]
            matrix = _Inverted(np.block([[self.hessian, normals.T], [normals, np.zeros((len(active),) * 2)]]))
            solution = -matrix.inverse @ np.r_[self.gradient, excess]
            multipliers, least, responses = np.zeros(len(sides)), np.zeros(len(sides)), np.abs(matrix.inverse[n:])
            multipliers[active] = solution[n:]
            least[active] = tie[active] * np.diagonal(responses, n) + TIE * responses[:, :n] @ np.abs(self.gradient)
            values = self.values + self.normals @ solution[:n]
            kept = sides * ((sides * multipliers > least) | (lower == upper))
            chosen = np.where(sides, kept, 1 * (values > upper + tie) - (values < lower - tie))
            if np.array_equal(chosen, sides):
                touching = np.where(values <= lower + tie, -1, 1 * (values >= upper - tie)) * (sides == 0)
                return _Step(solution[:n], multipliers, sides, touching, matrix)
            sides = chosen
        raise _IrregularError


class _Inverted:
    """A matrix and its inverse. Both are judged after equilibration, so that units do not matter."""

    def __init__(self, matrix: Array) -> None:
        rows, columns = np.ones(len(matrix)), np.ones(len(matrix))
        for _ in range(8):
            sizes = np.abs(rows[:, None] * matrix * columns)
            rows, columns = rows / np.sqrt(sizes.max(1)), columns / np.sqrt(sizes.max(0))
        self.balanced, self.scales = rows[:, None] * matrix * columns, np.outer(columns, rows)
        inverse = np.linalg.inv(self.balanced)
        self.size = np.abs(inverse).max()
        if not self.size < WORST_CONDITION:
            raise _IrregularError
        self.inverse = self.scales * np.where(np.abs(inverse) > 16 * EPS, inverse, 0)  # structural zeros stay zeros

    def differs_from(self, other: "_Inverted") -> bool:
        difference = np.abs((self.inverse - other.inverse) / self.scales).max() / self.size
        return bool(difference > max(1e-5, 16 * EPS * self.size))

    def negative_eigenvalues(self) -> int:
        return int(np.count_nonzero(np.linalg.eigvalsh(self.balanced) < 0))


def _size(x: Array, start: Array) -> float:
    return max(np.abs(x).max(initial=0), np.abs(x - start).max(initial=0))


def reach(x: Array, start: Array, success: Flag) -> float:
    return REACH * max(_size(x, start), 1) if success else REACH_AFTER_FAILURE * _size(x, start)


def polish(
    like: Polished, push: Push, x: Array, start: Array, success: bool, limits: tuple[Array, Array] | None
) -> Polished:
    """`x` is a minimum, with these `limits` on its constraints, or else a root. `like` is the answer for a failure."""
    lower, upper = limits or (np.zeros(0), np.zeros(0))
    problem = _Problem(push, start, lower, upper, is_minimum=limits is not None)
    with np.errstate(all="ignore"), suppress(_IrregularError):
        first, tried = problem.model(x, np.zeros(len(problem.lower))), []
        for nearness in NEARNESS:
            with suppress(_IrregularError, np.linalg.LinAlgError):
                sides, multipliers = first.guess(nearness) if len(problem.lower) else (like.sides, problem.lower)
                if sides.tolist() not in tried:
                    tried.append(sides.tolist())
                    return _converged(
                        problem.model(x, multipliers) if sides.any() else first,
                        sides,
                        _size(x, start),
                        reach(x, start, success),
                    )
    return like


def _converged(model: _Model, sides: Array, size: float, farthest: float) -> Polished:
    found, step = model.x, model.step(sides)
    for count in range(MOST_STEPS):
        x = model.x + step.change
        if not np.abs(x - found).max() <= farthest:
            break
        model = model.problem.model(x, step.multipliers)
        last, step = step, model.step(step.sides)
        # Steps that do not shrink any more are noise, as from an integrator inside the function.
        negligible = max(min(1e-11 * 8**count, 1e-7), EPS * step.matrix.size) * max(size, np.abs(x - found).max())
        is_settled = np.array_equal(step.sides, last.sides) and not step.matrix.differs_from(last.matrix)
        if is_settled and np.abs(step.change).max() <= negligible:
            if model.problem.is_minimum and step.matrix.negative_eigenvalues() != np.count_nonzero(step.sides):
                break  # a saddle or a maximum
            unknowns = np.r_[x + step.change, step.multipliers]
            is_linear = not is_nonlinear(partial(_newton_step, model.problem, step), x + step.change, EPS).any()
            return Polished(unknowns, step.sides + step.touching, _full_inverse(model, step), True, is_linear)
    raise _IrregularError


def _newton_step(problem: _Problem, step: _Step, x: Array) -> Array:
    """With the matrix and the multipliers of this `step`."""
    n, active = len(x), np.flatnonzero(step.sides)
    try:
        values, _ = problem.pushed(x, np.zeros(n), step.multipliers)
    except _IrregularError:
        return np.full(n, np.nan)
    excess = values[n:] - np.where(step.sides < 0, problem.lower, problem.upper)
    return step.matrix.inverse[:n] @ np.r_[values[:n], excess[active]]


def _full_inverse(model: _Model, step: _Step) -> Array:
    n, touching = len(model.x), np.flatnonzero(step.touching)
    inverse, places = np.zeros((n + len(step.sides),) * 2), np.r_[:n, n + np.flatnonzero(step.sides)]
    inverse[np.ix_(places, places)] = step.matrix.inverse
    normals = model.normals[touching]
    moves = np.any(np.abs(normals @ inverse[:n]) > 1e-9 * (np.abs(normals) @ np.abs(inverse[:n])), axis=0)
    moves[n + touching] = True
    inverse[:, moves] = np.nan
    return inverse
