"""Gauss-Newton, and Levenberg-Marquardt as Gauss-Newton inside a trust region.

Both judge a point by its undamped step, and never by the size of the cost, which may be tiny far from the minimum.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.solvers import trust_region
from wengert.library.solvers.bounds import Box
from wengert.library.solvers.convergence import Candidate, History, history_from, status_at_zero
from wengert.library.solvers.gauge import Gauge
from wengert.library.solvers.interfaces import Move, PinnedInverse
from wengert.library.solvers.objective import Model, Objective
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import SUFFICIENT_DECREASE, is_small_step, is_tiny_step
from wengert.library.solvers.thrift import Thrift
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, Flag, Real

SCALED, IN_A_BALL = 0, 1
"""The first two attempts of the damped method, by their trust regions."""
PATIENCE = 100
"""A lower `max_iter` is taken for a wish to stop early, so that reaching it is no reason to try again."""


class State(NamedTuple):
    x: Array
    history: History
    floor: Real
    """A size, in the units of the residual, that counts as zero."""
    region: trust_region.TrustRegion
    step_parameter: Array
    """The damping of the step that led here."""
    was_small_step: Flag
    """Whether the undamped step from the previous point was small."""
    nit: int
    status: int
    attempt: int
    first_cost: Real
    """Where the first attempt ended."""
    has_gauge: Flag
    """Whether it has converged to one of a smooth set of minima. A perturbed solve only says if it is singular."""


class Verdict(NamedTuple):
    """What the undamped step says of a point."""

    inverse: PinnedInverse
    step: Array
    is_singular: Flag
    is_short: Flag
    """Whether it meets the tolerance, or is lost in rounding."""
    is_small_step: Flag
    """A weaker test, which the steps towards a multiple root pass too."""
    reduction: Real
    """What the model predicts that it takes off the cost."""
    cost_noise: Real
    """The rounding error of the cost."""


class GaussNewton(NamedTuple):
    objective: Objective
    tol: Real
    max_iter: int
    is_damped: bool
    detach: str
    eps: float
    box: Box | None
    move: Move
    is_thrifty: bool
    """Whether it saves factorisations, by steps that `redo_step` cannot repeat."""

    def start(self, x: Array) -> State:
        zero, zeros = x.dtype.type(0), np.zeros_like(x)
        region = trust_region.unbounded(x) if self.objective.is_perturbed() else trust_region.unset(x)
        return State(x, history_from(x), zero, region, zeros, False, 0, RUNNING, SCALED, zero, False)

    def advance(self, state: State) -> State:
        model = self.objective.model(state.x)
        if not model.is_finite():
            state = state._replace(status=Status.NOT_FINITE)
            return self.retried(state, model.cost * np.nan) if state.attempt == IN_A_BALL else state
        model = model if self.box is None else _within(self.box, state.x, model)
        state = state._replace(floor=self.eps * np.minimum(model.residual_norm, 1) if state.nit == 0 else state.floor)
        verdict = self.judge(state, model)
        if (state.nit >= self.max_iter) | (~np.all(np.isfinite(verdict.step)) & (not self.is_damped)):
            new = state._replace(status=Status.MAX_ITER)
        else:
            new = self.damped_step(state, model, verdict) if self.is_damped else self.full_step(state, verdict)
        if self.is_thrifty and new.status == RUNNING and verdict.reduction < self.eps**0.25 * model.cost:
            new = new._replace(
                x=self.thrift(model).refined(new.x, verdict.step, verdict.inverse, np.maximum(self.tol, self.eps))
            )
        status, has_gauge = new.status, verdict.is_singular & self.objective.is_perturbed()
        if (status == Status.MAX_ITER) | (status == Status.STALLED):
            status = self.final_status(new, model, verdict)
        if not self.objective.is_perturbed():  # a perturbed solve starts at a solution
            status, has_gauge = rarely(
                status == Status.CONVERGED, lambda: self.examined(state, new, model, verdict), (status, has_gauge)
            )
        history = state.history.after(state.x, new.x)
        new = new._replace(history=history, was_small_step=verdict.is_small_step, status=status, has_gauge=has_gauge)
        return self.retried(new, model.cost) if self.is_damped and not self.objective.is_perturbed() else new

    def retried(self, state: State, cost: Real) -> State:
        """After a failure it starts again in a ball. If that ends higher, it repeats the first attempt.

        The scaled region does not depend on the units. But it lets an unknown that has little effect run far away, to
        where it has none, and after a start far off it remembers effects that are long gone.
        """
        is_cut_short = (state.status == Status.MAX_ITER) & (self.max_iter < PATIENCE)
        has_failed = (state.attempt == SCALED) & (state.status != Status.CONVERGED) & ~np.bool_(is_cut_short)
        is_worse = (state.attempt == IN_A_BALL) & ~(cost <= state.first_cost * (1 + self.eps**0.5))
        if (state.status != RUNNING) & (has_failed | is_worse):
            return self.start(state.history.start)._replace(attempt=state.attempt + 1, first_cost=cost)
        return state

    def judge(self, state: State, model: Model) -> Verdict:
        inverse = model.normal.pinned_inverse(None)
        step = -inverse.solve(model.gradient)
        reduction, size = model.reduction(step), np.abs(model.column_norms * state.x)
        # A residual that fades away as `x` runs off is no zero, so the floor counts only if the step is small.
        is_small = is_small_step(step, np.maximum(np.abs(state.x), 1), self.eps)
        floor = state.floor * is_small
        noise = 4 * self.eps * (np.sum(size) + model.residual_norm + floor)  # the rounding error of the residual
        meets = np.all(np.abs(model.column_norms * step) <= self.tol * (np.max(size, initial=0) + floor))
        is_finite = np.all(np.isfinite(step))
        is_regular, is_short = is_finite & ~np.any(inverse.is_pinned), is_finite & (meets | (2 * reduction < noise**2))
        is_small = is_small & is_regular
        return Verdict(inverse, step, ~is_regular, is_short, is_small, reduction, noise * model.residual_norm)

    def full_step(self, state: State, verdict: Verdict) -> State:
        x, status = self.move(state.x, verdict.step), RUNNING
        x = x if self.box is None else self.box.clip(x)
        if verdict.is_short and self.tol > 0:
            status = Status.CONVERGED if np.isfinite(self.objective.cost(x)) else Status.NOT_FINITE
        return state._replace(x=x, nit=state.nit + 1, status=status)

    def damped_step(self, state: State, model: Model, verdict: Verdict) -> State:
        region = state.region.rescaled(model, state.x, state.attempt != IN_A_BALL)
        is_close = verdict.reduction < self.eps**0.5 * model.residual_norm**2
        is_clear = ~verdict.is_short & (verdict.reduction > 1024 * verdict.cost_noise)
        if self.is_thrifty and is_clear and state.attempt != IN_A_BALL:
            longest = np.minimum(1, np.where(state.nit == 0, 1, region.radius / region.length(verdict.step)))
            x, region, is_taken = self.thrift(model).shortened(state.x, verdict.step, longest, region)
            if is_taken:
                return state._replace(x=x, region=region, nit=state.nit + 1)
        while True:
            radius = region.radius
            step, damping, region = region.step(
                model, verdict.step, verdict.is_short, verdict.is_singular, state.attempt != IN_A_BALL, self.eps
            )
            predicted, x = model.reduction(step, damping), self.move(state.x, step)
            promised = predicted
            if self.box is not None and np.any(self.box.clip(x) != x):
                x = self.box.clip(x)
                predicted = np.maximum(self.objective.reduction(model, x - state.x), 0)
            actual = model.cost - self.objective.cost(x)
            is_in_noise = (promised <= 4 * verdict.cost_noise) & (np.abs(actual) <= 4 * verdict.cost_noise)
            is_last = verdict.is_short & (actual >= -4 * verdict.cost_noise)
            if (is_in_noise | self.objective.is_perturbed()) & is_close & ~is_last:
                # The difference of the two costs is lost in rounding, but the integral of the gradient is not.
                actual = (
                    -0.5
                    * (model.gradient + self.objective.constant_gradient(x))
                    @ (step if self.box is None else x - state.x)
                )
            region = region.resized(step, actual / predicted if self.box is None or predicted > 0 else 0)
            is_futile = verdict.is_singular & is_in_noise & np.any(damping > 0)
            if is_last or (actual > SUFFICIENT_DECREASE * predicted and not is_futile):
                status = Status.CONVERGED if verdict.is_short else RUNNING
                return state._replace(x=x, region=region, step_parameter=damping, nit=state.nit + 1, status=status)
            if (
                is_futile
                | verdict.is_short
                | ~((promised > self.eps**0.5 * verdict.cost_noise) & (region.radius < radius))
            ):
                return state._replace(status=Status.STALLED)

    def thrift(self, model: Model) -> Thrift:
        return Thrift(self.objective, self.move, model)

    def final_status(self, state: State, model: Model, verdict: Verdict) -> int:
        """The status of a point from which no step is taken, because none helps or none is left."""
        is_stalled = state.status == Status.STALLED
        # A cost that nothing lowers may well be noisier than its Jacobian suggests.
        cost_noise = (self.eps**-0.25 if is_stalled else 1) * verdict.cost_noise
        is_minimum = verdict.is_short | (verdict.reduction < cost_noise)
        if self.objective.is_perturbed():
            # It is enough that the remaining reduction is small beside the change that the perturbation has made.
            is_minimum |= verdict.reduction < self.eps**0.6 * np.abs(self.objective.linear_term(state.x))
        else:
            # If the minimum is due to the residual's second derivative, `G` is nearly singular and predicts too much.
            # It is enough then that no single unknown can reduce the cost.
            is_minimum |= is_stalled & (np.sum((model.gradient / model.column_norms) ** 2) < cost_noise)
        is_minimum |= is_tiny_step(verdict.step, state.x, self.eps) | (verdict.is_singular & _is_zero(state, model))
        return Status.CONVERGED if is_minimum else Status.SINGULAR if verdict.is_singular & is_stalled else state.status

    def examined(self, state: State, new: State, model: Model, verdict: Verdict) -> tuple[int, Flag]:
        """As `confirmed`, and whether there is a gauge. The only other singular solution is a multiple zero."""
        gauge = Gauge(self.objective, state.x, model, verdict.inverse)
        has_gauge = verdict.is_singular and gauge.is_free(state.history.start, self.eps)
        verdict = verdict._replace(is_singular=verdict.is_singular and not has_gauge)
        if verdict.is_singular and not _is_zero(state, model):
            return Status.SINGULAR, np.False_
        return self.confirmed(state, new, model, verdict), has_gauge

    def confirmed(self, state: State, new: State, model: Model, verdict: Verdict) -> int:
        """The status of a point that seems to be a minimum. If in doubt, go on for as long as steps change `x`."""
        objective, x = self.objective, state.x
        if not np.any(model.residual):
            return status_at_zero(objective.residual, x, state.history, self.eps)
        has_moved = np.any(new.x != x) and not verdict.is_singular
        if not self.is_stationary(state, model, verdict, has_moved):
            return (
                RUNNING if has_moved
                else Status.SINGULAR if verdict.is_singular
                else Status.MAX_ITER if new.status == Status.MAX_ITER
                else Status.STALLED
            )  # fmt: skip
        share = np.maximum(self.eps**0.25, 8 * np.sqrt((verdict.cost_noise + verdict.reduction) / model.cost))
        is_saddle = share < 0.25 and objective.has_negative_curvature(x, model, verdict.inverse, share)
        return Status.STALLED if is_saddle else Status.CONVERGED

    def is_stationary(self, state: State, model: Model, verdict: Verdict, has_moved: Flag) -> Flag:
        """Whether the terms of each element of the gradient cancel, but for those of rows that count as zero.

        Unlike a norm, this lets no large row or unknown hide a small one. It is stricter while steps still help.
        """
        loss, r, jacobian, eps = self.objective.loss, model.residual, model.jacobian, self.eps
        tol, vanished = (eps**0.4, eps**1.75) if has_moved else (eps**0.25, 4 * eps)
        # Without this factor, the terms of a row that fades away would underflow.
        factor = np.finfo(r.dtype).max ** 0.25 / np.maximum(model.residual_norm, np.finfo(r.dtype).tiny ** 0.5)
        derivatives = factor * loss.derivatives(r)
        gradient, allowed = jacobian.transposed_times(derivatives), np.abs(np.maximum(self.tol, tol) * derivatives)

        def is_within() -> Flag:
            cancels = np.abs(gradient) <= jacobian.magnitudes().transposed_times(allowed)
            return np.all(cancels if model.is_held is None else cancels | model.is_held)

        # Where the model's gradient has underflowed, its step is short for no good reason.
        has_underflowed = np.any((gradient != 0) & (np.abs(gradient) < factor * np.finfo(r.dtype).tiny))
        if verdict.is_singular | ~(is_within() | has_underflowed):
            step = np.where(verdict.is_singular, state.history.last_step, verdict.step)
            point = Candidate(self.objective.residual, state.x, r, jacobian, step, state.history, eps)
            allowed += factor * loss.weights(r) * point.row_tolerances(self.tol, vanished)
        return is_within()

    def errors(self, x: Array) -> tuple[Array, Array]:
        """The rounding errors of a minimum and of the gradient there."""
        model = self.objective.model(x)
        noise = 64 * self.eps * (np.sum(np.abs(model.column_norms * x)) + model.residual_norm)
        return noise / model.column_norms, noise * model.column_norms

    def redo_step(self, x: Array, damping: Array) -> Array:
        return self.move(x, self.objective.differentiable_step(x, damping, self.detach))


def _is_zero(state: State, model: Model) -> Flag:
    """At a multiple zero, the steps shrink until the Jacobian vanishes with the residual."""
    return (state.was_small_step & (model.residual_norm <= state.floor)) | ((state.nit == 0) & ~np.any(model.residual))


def _within(box: Box, x: Array, model: Model) -> Model:
    """Hold the unknowns that the gradient, or else the undamped step, would take through their bounds."""
    is_held, blocked = np.zeros(len(x), bool), box.blocks(x, -model.gradient)
    goes_on = np.any((x <= box.lower) | (x >= box.upper))
    while goes_on:
        is_held = is_held | blocked
        held = model.holding(is_held)
        blocked = box.blocks(x, -held.normal.pinned_inverse(None).solve(held.gradient)) & ~is_held
        goes_on = np.any(blocked)
    return model.holding(is_held)
