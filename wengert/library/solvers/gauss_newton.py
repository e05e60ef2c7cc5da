"""Gauss-Newton, and Levenberg-Marquardt as Gauss-Newton inside a trust region.

Both judge a point by its undamped step, and never by the size of the cost, which may be tiny far from the minimum.
"""

from typing import Any, NamedTuple

import numpy as np

from wengert.library.solvers import trust_region
from wengert.library.solvers.objective import Model, Objective
from wengert.library.solvers.results import RUNNING, Status

SUFFICIENT = 1e-4
"""The share of the predicted gain that a step must achieve."""


class State(NamedTuple):
    x: Any
    floor: Any
    """A size, in the units of the residual, that counts as zero."""
    region: trust_region.Region
    setting: Any
    """The damping of the step that led here."""
    nit: Any
    status: Any


class Verdict(NamedTuple):
    """What the undamped step says of a point."""

    step: Any
    is_singular: Any
    is_short: Any
    """Whether it meets the tolerance, or is lost in rounding."""
    gain: Any
    blur: Any
    """The rounding error of the cost."""


class GaussNewton(NamedTuple):
    objective: Objective
    tol: Any
    max_iter: Any
    is_damped: bool
    detach: str
    eps: float

    def start(self, x: Any) -> State:
        zeros = np.zeros_like(x)
        return State(x, x.dtype.type(0), trust_region.unset(x), zeros, 0, RUNNING)

    def advance(self, state: State) -> State:
        model = self.objective.model(state.x)
        if not model.is_finite():
            return state._replace(status=Status.NOT_FINITE)
        state = state._replace(floor=self.eps * np.minimum(model.length, 1) if state.nit == 0 else state.floor)
        verdict = self.judge(state, model)
        if state.nit >= self.max_iter or (verdict.is_singular and not self.is_damped):
            return state._replace(status=_final_status(verdict, 1, Status.MAX_ITER))
        return self.damped_step(state, model, verdict) if self.is_damped else self.full_step(state, verdict)

    def judge(self, state: State, model: Model) -> Verdict:
        step = model.step()
        gain, size = model.gain(step), np.abs(model.norms * state.x)
        noise = 4 * self.eps * (np.sum(size) + model.length + state.floor)  # the rounding error of the residual
        meets = np.all(np.abs(model.norms * step) <= self.tol * (np.max(size, initial=0) + state.floor))
        return Verdict(step, ~np.all(np.isfinite(step)), meets | (2 * gain < noise**2), gain, noise * model.length)

    def full_step(self, state: State, verdict: Verdict) -> State:
        x, status = state.x + verdict.step, RUNNING
        if verdict.is_short and self.tol > 0:
            status = Status.CONVERGED if np.isfinite(self.objective.cost(x)) else Status.NOT_FINITE
        return state._replace(x=x, nit=state.nit + 1, status=status)

    def damped_step(self, state: State, model: Model, verdict: Verdict) -> State:
        region = state.region.rescaled(model, state.x)
        while True:
            step, damping, region = region.step(model, verdict.step, verdict.is_short, self.eps)
            predicted, x = model.gain(step, damping), state.x + step
            actual = model.cost - self.objective.cost(x)
            is_blurred = (predicted <= 4 * verdict.blur) & (np.abs(actual) <= 4 * verdict.blur)
            is_last = verdict.is_short & (actual >= -4 * verdict.blur)
            if is_blurred and not is_last:  # the costs agree to rounding, but the slopes can still tell
                actual = -0.5 * (model.gradient + self.objective.gradient(x)) @ step
            region = region.resized(step, actual / predicted)
            is_spent = verdict.is_singular & is_blurred
            if is_last or (actual > SUFFICIENT * predicted and not is_spent):
                status = Status.CONVERGED if verdict.is_short else RUNNING
                return state._replace(x=x, region=region, setting=damping, nit=state.nit + 1, status=status)
            if is_spent or verdict.is_short or not predicted > self.eps**0.5 * verdict.blur:
                # A cost that nothing lowers may well be noisier than its Jacobian suggests.
                return state._replace(status=_final_status(verdict, self.eps**-0.25, Status.STALLED))

    def retake(self, x: Any, damping: Any) -> Any:
        """The step from `x` again, for its derivatives."""
        return x + self.objective.moving_step(x, damping, self.detach)


def _final_status(verdict: Verdict, leeway: float, otherwise: Status) -> Any:
    if verdict.is_singular:
        return Status.SINGULAR
    return Status.CONVERGED if verdict.is_short or verdict.gain < leeway * verdict.blur else otherwise
