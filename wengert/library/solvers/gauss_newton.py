"""Gauss-Newton, and Levenberg-Marquardt as Gauss-Newton inside a trust region.

Both judge a point by its undamped step, and never by the size of the cost, which may be tiny far from the minimum.
"""

from typing import Any, NamedTuple

import numpy as np

from wengert.library.solvers import trust_region
from wengert.library.solvers.evidence import Candidate, Trail, status_at_zero, trail_from
from wengert.library.solvers.objective import Model, Objective
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import SUFFICIENT, is_minute, is_settling
from wengert.library.support.hints import rarely


class State(NamedTuple):
    x: Any
    trail: Trail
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
        return State(x, trail_from(x), x.dtype.type(0), region, zeros, False, 0, RUNNING)

    def advance(self, state: State) -> State:
        model = self.objective.model(state.x)
        if not model.is_finite():
            return state._replace(status=Status.NOT_FINITE)
        state = state._replace(floor=self.eps * np.minimum(model.length, 1) if state.nit == 0 else state.floor)
        verdict = self.judge(state, model)
        if (state.nit >= self.max_iter) | (verdict.is_singular & (not self.is_damped)):
            new = state._replace(status=Status.MAX_ITER)
        else:
            new = self.damped_step(state, model, verdict) if self.is_damped else self.full_step(state, verdict)
        status = new.status
        if (status == Status.MAX_ITER) | (status == Status.STALLED):
            status = self.final_status(new, model, verdict)
        if not self.objective.is_tilted():  # a tilted solve starts at a solution
            status = rarely(status == Status.CONVERGED, lambda: self.confirmed(state, new, model, verdict), status)
        return new._replace(trail=state.trail.after(state.x, new.x), was_settling=verdict.is_settling, status=status)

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
            radius = region.radius
            step, damping, region = region.step(model, verdict.step, verdict.is_short, self.eps)
            predicted, x = model.gain(step, damping), state.x + step
            actual = model.cost - self.objective.cost(x)
            is_blurred = (predicted <= 4 * verdict.blur) & (np.abs(actual) <= 4 * verdict.blur)
            is_last = verdict.is_short & (actual >= -4 * verdict.blur)
            if (
                (is_blurred | self.objective.is_tilted()) & is_close & ~is_last
            ):  # derivatives can tell where costs cannot
                actual = -0.5 * (model.gradient + self.objective.gradient(x)) @ step
            region = region.resized(step, actual / predicted)
            is_spent = verdict.is_singular & is_blurred
            if is_last or (actual > SUFFICIENT * predicted and not is_spent):
                status = Status.CONVERGED if verdict.is_short else RUNNING
                return state._replace(x=x, region=region, setting=damping, nit=state.nit + 1, status=status)
            if is_spent | verdict.is_short | ~((predicted > self.eps**0.5 * verdict.blur) & (region.radius < radius)):
                return state._replace(status=Status.STALLED)

    def final_status(self, state: State, model: Model, verdict: Verdict) -> Any:
        """That of a point from which no step is taken, because none helps or none is left."""
        if verdict.is_singular:
            # At a multiple zero, the steps settle until the Jacobian vanishes with the residual.
            is_zero = (state.was_settling & (model.length <= state.floor)) | (
                (state.nit == 0) & ~np.any(model.residual)
            )
            return Status.CONVERGED if is_zero else Status.SINGULAR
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
        return Status.CONVERGED if is_minimum | is_minute(verdict.step, state.x, self.eps) else state.status

    def confirmed(self, state: State, new: State, model: Model, verdict: Verdict) -> Any:
        """The status of a point that seems to be a minimum. If that is in doubt, and a step moved it, it goes on."""
        objective, x = self.objective, state.x
        if not np.any(model.residual):
            return status_at_zero(objective.residual, x, state.trail, self.eps)
        has_moved = np.any(new.x != x)
        if not self.is_stationary(state, model, verdict, has_moved):
            return (
                RUNNING if has_moved
                else Status.SINGULAR if verdict.is_singular
                else Status.MAX_ITER if new.status == Status.MAX_ITER
                else Status.STALLED
            )  # fmt: skip
        share = np.maximum(self.eps**0.25, 8 * np.sqrt((verdict.blur + verdict.gain) / model.cost))
        return Status.STALLED if share < 0.25 and objective.curves_down(x, model, share) else Status.CONVERGED

    def is_stationary(self, state: State, model: Model, verdict: Verdict, has_moved: Any) -> Any:
        """Whether the terms of each element of the gradient cancel, but for those of rows that count as zero.

        Unlike a norm, this lets no large row or unknown hide a small one. It asks for more while steps still help.
        """
        loss, r, jacobian, eps = self.objective.loss, model.residual, model.jacobian, self.eps
        tol, vanished = (eps**0.4, eps**1.75) if has_moved else (eps**0.25, 4 * eps)
        # Without this factor, the terms of a row that fades away would underflow.
        factor = np.finfo(r.dtype).max ** 0.25 / np.maximum(model.length, np.finfo(r.dtype).tiny ** 0.5)
        derivatives = factor * loss.derivatives(r)
        gradient, allowed = jacobian.transposed_times(derivatives), np.abs(np.maximum(self.tol, tol) * derivatives)

        def is_within() -> Any:
            return np.all(np.abs(gradient) <= jacobian.magnitudes().transposed_times(allowed))

        if verdict.is_singular | ~is_within():
            step = np.where(verdict.is_singular, state.trail.last, verdict.step)
            point = Candidate(self.objective.residual, state.x, r, jacobian, step, state.trail, eps)
            allowed += factor * loss.weights(r) * point.allowance(self.tol, vanished)
        return is_within()

    def retake(self, x: Any, damping: Any) -> Any:
        """The step from `x` again, for its derivatives."""
        return x + self.objective.moving_step(x, damping, self.detach)
