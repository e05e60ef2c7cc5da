"""Solving with the Hessian of a least-squares cost at its minimum, without forming it.

`J'J` is close to the Hessian, or the solver would not have converged. So it preconditions conjugate gradients, which
then take a few products with the Hessian. With a gauge, the pins choose one inverse among many, and a derivative that
hangs on that choice is NaN.
"""

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.solvers.adjoints import Inverter
from wengert.library.solvers.conjugate_gradients import conjugate_gradients
from wengert.library.solvers.gauge import Gauge, symmetric_product
from wengert.library.solvers.interfaces import PinnedInverse
from wengert.library.solvers.objective import Model, Objective
from wengert.library.support.differentiation import frozen, self_adjoint
from wengert.library.support.hints import deferred, subroutine
from wengert.library.support.types import Array, ArrayFunction, Flag


def by_normal_matrix(objective: Objective, has_gauge: Flag, is_exact: bool) -> Inverter:
    """If it need not be exact, `J'J` stands for the Hessian."""

    def invert(x: Array, factor: Array, is_held: Array | None) -> ArrayFunction:
        def factorised() -> tuple[Model, PinnedInverse]:
            model = objective.model(x) if is_held is None else objective.model(x).holding(is_held)
            return model, model.normal.pinned_inverse(None)

        def times(v: Array) -> Array:
            return jvp(objective.gradient, (x,), (v,))[1]

        def solved(b: Array) -> Array:
            found = conjugate_gradients(times, inverse.solve, b) if is_exact else inverse.solve(b)
            is_sound = has_gauge | ~np.any(inverse.is_pinned)
            found = found if is_held is None else np.where(is_held, b, found)
            return np.where(np.any(b), found * np.where(is_sound, factor, np.nan), 0)

        def solve(b: Array) -> Array:
            found = self_adjoint(once, b)
            if deferred(has_gauge):
                vectors = frozen(lambda: Gauge(objective, x, model, inverse).ambiguity())
                found = found + self_adjoint(symmetric_product(*vectors), b, arbitrary=True)
            return found

        model, inverse = frozen(factorised)
        once = subroutine(solved)
        return solve

    return invert
