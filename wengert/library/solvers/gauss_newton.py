"""Gauss-Newton, and Levenberg-Marquardt as Gauss-Newton inside a trust region.

Both judge a point by its undamped step, and never by the size of the cost, which may be tiny far from the minimum.
"""

from typing import Any, NamedTuple

import numpy as np

from wengert.library.solvers import trust_region
from wengert.library.solvers.objective import Model, Objective
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import FAR, SUFFICIENT, is_minute, is_settling


class State(NamedTuple):
    x: Any
    floor: Any
    """A size, in the units of the residual, that counts as zero."""
    region: trust_region.Region
    setting: Any
    """The damping of the step that led here."""
    was_settling: Any
    """What the verdict said of the point before."""
    nit: Any
    status: Any


class Verdict(NamedTuple):
    """What the undamped step says of a point."""

    step: Any
    is_singular: Any
    is_short: Any
    """Whether it meets the tolerance, or is lost in rounding."""
    is_settling: Any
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
        region = trust_region.unbounded(x) if self.objective.is_tilted() else trust_region.unset(x)
        return State(x, x.dtype.type(0), region, zeros, False, 0, RUNNING)

    def advance(self, state: State) -> State:
        model = self.objective.model(state.x)
        if not model.is_finite():
            return state._replace(status=Status.NOT_FINITE)
        state = state._replace(floor=self.eps * np.minimum(model.length, 1) if state.nit == 0 else state.floor)
        verdict = self.judge(state, model)
        if (state.nit >= self.max_iter) | (verdict.is_singular & (not self.is_damped)):
            state = state._replace(status=Status.MAX_ITER)
        else:
            state = self.damped_step(state, model, verdict) if self.is_damped else self.full_step(state, verdict)
        if (state.status == Status.MAX_ITER) | (state.status == Status.STALLED):
            state = state._replace(status=self.final_status(state, model, verdict))
        return state._replace(was_settling=verdict.is_settling)

    def judge(self, state: State, model: Model) -> Verdict:
        step = model.step()
        gain, size = model.gain(step), np.abs(model.norms * state.x)
        # A residual that fades away as `x` runs off is no zero, so the floor counts only while `x` is settling.
        settles = is_settling(step, np.maximum(np.abs(state.x), 1), self.eps)
        floor = state.floor * settles
        noise = 4 * self.eps * (np.sum(size) + model.length + floor)  # the rounding error of the residual
        meets = np.all(np.abs(model.norms * step) <= self.tol * (np.max(size, initial=0) + floor))
        is_regular = np.all(np.isfinite(step) & (model.norms**2 >= np.finfo(step.dtype).tiny))
        is_short = is_regular & (meets | (2 * gain < noise**2))
        return Verdict(step, ~is_regular, is_short, is_regular & settles, gain, noise * model.length)

    def full_step(self, state: State, verdict: Verdict) -> State:
        x, status = state.x + verdict.step, RUNNING
        if verdict.is_short and self.tol > 0:
            status = Status.CONVERGED if np.isfinite(self.objective.cost(x)) else Status.NOT_FINITE
        return state._replace(x=x, nit=state.nit + 1, status=status)

    def damped_step(self, state: State, model: Model, verdict: Verdict) -> State:
        region = state.region.rescaled(model, state.x)
        is_close = verdict.gain < self.eps**0.5 * model.length**2
        while True:
            step, damping, region = region.step(model, verdict.step, verdict.is_short, self.eps)
            predicted, x = model.gain(step, damping), state.x + step
            actual = model.cost - self.objective.cost(x)
            is_blurred = (predicted <= 4 * verdict.blur) & (np.abs(actual) <= 4 * verdict.blur)
            is_last = verdict.is_short & (actual >= -4 * verdict.blur)
            if (is_blurred | self.objective.is_tilted()) & is_close & ~is_last:  # slopes can tell where costs cannot
                actual = -0.5 * (model.gradient + self.objective.gradient(x)) @ step
            region = region.resized(step, actual / predicted)
            is_spent = verdict.is_singular & is_blurred
            if is_last or (actual > SUFFICIENT * predicted and not is_spent):
                status = Status.CONVERGED if verdict.is_short else RUNNING
                return state._replace(x=x, region=region, setting=damping, nit=state.nit + 1, status=status)
            if is_spent or verdict.is_short or not predicted > self.eps**0.5 * verdict.blur:
                return state._replace(status=Status.STALLED)

    def final_status(self, state: State, model: Model, verdict: Verdict) -> Any:
        """That of a point from which no step is taken, because none helps or none is left."""
        if verdict.is_singular:
            # At a multiple zero, the steps settle until the Jacobian vanishes with the residual.
            return Status.CONVERGED if state.was_settling & (model.length <= state.floor) else Status.SINGULAR
        is_stalled = state.status == Status.STALLED
        # A cost that nothing lowers may well be noisier than its Jacobian suggests.
        blur = (self.eps**-0.25 if is_stalled else 1) * verdict.blur
        is_minimum = verdict.is_short | (verdict.gain < blur)
        if self.objective.is_tilted():  # it is enough that what is left is little beside what the tilt has moved
            is_minimum |= verdict.gain < self.eps**0.6 * np.abs(self.objective.lift(state.x))
        else:
            # Where the residual's own curvature holds the minimum, `G` is nearly singular and promises too much.
            # It is enough then that no single unknown has anything to gain.
            is_minimum |= is_stalled & (np.sum((model.gradient / model.norms) ** 2) < blur)
        return Status.CONVERGED if is_minimum or self.is_noise(state, model, verdict) else state.status

    def is_noise(self, state: State, model: Model, verdict: Verdict) -> Any:
        """Whether the step fails through the rounding of terms, such as constants, that no slope reveals."""
        steps, is_noise = 1, is_minute(verdict.step, state.x, self.eps)
        while is_noise & (steps <= FAR):
            actual = model.cost - self.objective.cost(state.x + steps * verdict.step)
            is_predicted = np.abs(actual / (steps * (2 - steps) * verdict.gain) - 1) < 0.2
            steps, is_noise = steps * FAR, is_predicted == (steps == FAR)
        return is_noise

    def retake(self, x: Any, damping: Any) -> Any:
        """The step from `x` again, for its derivatives."""
        return x + self.objective.moving_step(x, damping, self.detach)
