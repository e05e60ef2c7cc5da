"""The two phases of a solve put together, for a real state."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.derivatives.crossings import has_switch_at_limit
from wengert.library.derivatives.probes import with_nan_slopes
from wengert.library.scipy.integrate.events import Events, Occurrences, ends_twice, moving_time
from wengert.library.scipy.integrate.probes import are_few, from_separate, nudges, with_probes
from wengert.library.scipy.integrate.radau import Radau
from wengert.library.scipy.integrate.recording import Outputs
from wengert.library.scipy.integrate.replay import replay
from wengert.library.scipy.integrate.results import OdeResult, OdeSolution
from wengert.library.scipy.integrate.runge_kutta import STABILITY_LIMITS, RungeKutta
from wengert.library.scipy.integrate.stepping import Control, Path, Status, integrate
from wengert.library.scipy.integrate.switches import WIDEST, Trouble
from wengert.library.scipy.integrate.system import Field, Method, Parameters, System, drift
from wengert.library.support.differentiation import (
    Converted,
    by_conventions,
    closure_convert,
    derivative_order,
    is_active,
    straight_through,
    unwatched,
)
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import deferred, staged_once
from wengert.library.support.types import Array, Flag, Real

PATIENCE = 2000
"""How many explicit steps LSODA spends on a stiff equation."""
KEPT_ELEMENTS = 2**18
"""How many elements of states an explicit method may keep for the derivatives of a stiff equation."""


class _Direct(NamedTuple):
    """A right-hand side that is called as it is, and so may change things around it."""

    field: Field

    def value(self, parameters: Parameters, t: float, y: Array, effects: bool = False) -> Array:
        return self.field(t, y)


class _Problem(NamedTuple):
    system: System
    start: float
    end: float
    y: Array
    control: Control
    outputs: Outputs
    is_dense: bool
    active: Sequence[Real]
    """All that the derivatives around the solve move."""


def solve(name: str, field: Field, start: float, end: float, y: Array, control: Control, outputs: Outputs) -> OdeResult:
    """By the method that has this name in SciPy. The result is dense if the polynomials are to be kept."""
    order, example = derivative_order(), (stop_gradient(start), stop_gradient(y))
    is_converted = order > 0 or name not in STABILITY_LIMITS
    function = closure_convert(field, example, order + 2) if is_converted else cast(Converted, _Direct(field))
    parameters = function.parameters() if order else []
    times = [x for x in (start, end, outputs.times) if x is not None and is_active(x)]
    active: list[Real] = [*parameters, *times, *[y] * is_active(y)]
    if order and outputs.events is not None:
        active += closure_convert(outputs.events.values, example, order).parameters()
    order = order if active else 0
    if order > 2 and (times or outputs.events is not None):
        raise CompileError(
            "a solution has only first and second derivatives by its times and through its events",
            "make the span a factor of the right-hand side, and solve from 0 to 1",
        )
    control = control._replace(watches=order > 0 or name not in STABILITY_LIMITS)
    is_complete = order == 1 and are_few([*parameters, *[y] * (is_active(y) or is_active(start))])
    system = System(function, parameters, order)
    if is_complete and function.is_smooth() and not system.has_switches():
        system = system._replace(is_complete=True)
    is_dense = outputs.keeps_polynomials
    if order and not (system.is_complete and not times and outputs.events is None):
        outputs = outputs._replace(keeps_polynomials=True)
    problem = _Problem(system, start, end, y, control, outputs, is_dense, active)
    if name in ("Radau", "BDF"):
        return _result("Radau", problem)
    if not control.watches:
        return _result(name, problem)
    patience = PATIENCE if name == "LSODA" else max(PATIENCE, KEPT_ELEMENTS // max(len(y), 1))
    result = _result("RK45" if name == "LSODA" else name, problem._replace(control=control._replace(patience=patience)))
    if deferred(result.status == Status.TOO_STIFF):
        explicit, result = result.sol, _result("Radau", problem)
        if explicit is not None and result.sol is not None:
            missing = explicit.polynomials.shape[1] - result.sol.polynomials.shape[1]
            result.sol.polynomials = np.pad(result.sol.polynomials, ((0, 0), (0, missing), (0, 0)))
    return result


def _method(name: str, system: System, problem: _Problem) -> Method:
    if name == "Radau":
        return Radau(system, problem.control.tolerance, stop_gradient(problem.start), stop_gradient(problem.y))
    return RungeKutta(name, system, problem.control.tolerance)


def _nudged(system: System, amounts: Sequence[Array]) -> System:
    pairs = zip(system.parameters, amounts, strict=True)
    return system._replace(parameters=[x + amount for x, amount in pairs])


def _first_phase(name: str, problem: _Problem, y: Array, moves: bool, may_nudge: bool) -> tuple[Path, Sequence[Array]]:
    """Switches that are met together are parted by nudging the active values within the tolerance, each way in turn.

    If the two ways give different slopes, that is a kink. Also gives what has been added to the parameters.
    """

    def run(system: System, y: Array) -> Path:
        system, z = with_probes(system, y, moves)
        method = _method(name, system, problem)
        return integrate(system, method, problem.start, problem.end, z, problem.control, problem.outputs)

    def run_nudged(share: float) -> tuple[Path, Sequence[Array]]:
        first, *amounts = nudges([y, *problem.system.parameters], share)
        return run(_nudged(problem.system, amounts), y + first if moves else y), amounts

    if not may_nudge:
        return run(problem.system, y), []
    attempt, relative = staged_once(run_nudged), np.min(problem.control.tolerance.relative)
    share: float = np.float64(0)
    behind = np.zeros(0)
    while True:
        path, amounts = attempt(share)
        if share > 0:
            allowed = max(2.0**-13, 16 * relative) * np.max(np.abs(path.slopes), axis=1, keepdims=True, initial=0)
            has_kink = not np.all(np.abs(path.slopes - behind.reshape(path.slopes.shape)) <= allowed)
            return path._replace(trouble=max(path.trouble, int(Trouble.PARTING) * has_kink)), amounts
        if share == 0 and path.trouble != Trouble.TOGETHER:
            return path, amounts
        behind, share = path.slopes.ravel(), -share if share else -np.clip(relative, 2.0**-36, 2.0**-26)


def _both_phases(name: str, problem: _Problem) -> tuple[Path, OdeSolution]:
    """The steps start at a constant time, so a start that moves becomes a change of the state there."""
    system, y, t = problem.system, problem.y, stop_gradient(problem.start)
    if is_active(problem.start):
        y = unwatched(lambda: drift(system.field, problem.start, problem.y, t - problem.start, system.order))
    moves, may_jump = is_active(y), system.order > 0 and system.has_switches()
    path, amounts = by_conventions(lambda: _first_phase(name, problem, y, moves, may_jump))
    values = [*system.parameters, *[y] * moves]

    def states(z: Array) -> Array:
        return from_separate(values, z) if system.is_complete else z[..., 0, :]

    steps = path.record.steps._replace(polynomials=states(path.record.steps.polynomials))
    path = path._replace(y=states(path.y), record=path.record._replace(states=states(path.record.states)))
    polynomials = steps.polynomials
    if system.order and not system.is_complete:
        system = _nudged(system, amounts) if may_jump else system
        has_moving_span = is_active(problem.start) or is_active(problem.end)
        polynomials = replay(system, _method(name, system, problem), y, steps, may_jump, has_moving_span)
    return path, OdeSolution(np.append(steps.starts, path.t), steps.lengths, polynomials)


def _result(name: str, problem: _Problem) -> OdeResult:
    (path, solution), events = _both_phases(name, problem), problem.outputs.events
    has_failed = path.status == Status.FAILED
    is_lost = has_failed or path.trouble > Trouble.PARTING
    last = straight_through(path.t, problem.end) if is_active(problem.end) else path.t
    if problem.system.order and problem.system.has_switches():
        solution = _marked_at_switches(problem, path, solution)
    t_events = y_events = None
    if events is not None and (found := path.record.occurrences) is not None:
        if problem.system.order:
            found = _moving_occurrences(problem, events, found, solution, is_lost)
            if events.may_end:
                is_tied = ends_twice(events, solution, stop_gradient(np.array([problem.start, path.t, problem.end])))
                found = found._replace(times=primitive("singular_within", is_tied, found.times))
                found = found._replace(states=primitive("singular_within", is_tied, found.states))
            if path.status == Status.ENDED_BY_EVENT:
                last = found.times[np.argmax(found.ends)]
        t_events, y_events = (
            [x[found.numbers == k] for k in range(len(events.limits))] for x in (found.times, found.states)
        )
    ts, ys = (
        _at_steps(problem, path, solution, last)
        if problem.outputs.times is None
        else _at_times(problem, problem.outputs.times, path, solution)
    )
    dense = (
        OdeSolution(solution.ts, solution.lengths, _guarded(problem, solution.polynomials, is_lost))
        if problem.is_dense
        else None
    )
    factorizations = path.attempts if name == "Radau" else 0
    counts = path.evaluations, 3 * factorizations, factorizations
    return OdeResult(
        ts, _guarded(problem, ys, is_lost), dense, t_events, y_events, *counts, path.status, not has_failed
    )


def _marked_at_switches(problem: _Problem, path: Path, solution: OdeSolution) -> OdeSolution:
    """One at an end of the span has no term, though on one side of the point it would have."""
    system, states = problem.system, stop_gradient(np.stack([problem.y, path.y]))
    span = np.array([problem.start, straight_through(path.t, problem.end)])
    is_met = has_switch_at_limit(system.function, span, WIDEST, system.order > 1, states)
    is_met |= path.trouble == Trouble.PARTING
    return OdeSolution(solution.ts, solution.lengths, primitive("singular_within", is_met, solution.polynomials))


def _moving_occurrences(
    problem: _Problem, events: Events, found: Occurrences, solution: OdeSolution, is_lost: Flag
) -> Occurrences:
    times, states = found.times.copy(), found.states.copy()
    for k in range(len(times)):
        time, has_slope = moving_time(events, solution, found.numbers[k], found.times[k], problem.system.order)
        times[k] = time = _guarded(problem, time, is_lost or not (found.is_trusted[k] and has_slope))
        states[k] = _guarded(problem, straight_through(found.states[k], solution(time)), is_lost)
    return found._replace(times=times, states=states)


def _at_steps(problem: _Problem, path: Path, solution: OdeSolution, last: float) -> tuple[Array, Array]:
    """The times between the first and the last are constants."""
    ts = np.concatenate([[problem.start], solution.ts[1:-1], [last]])
    y = straight_through(path.y, solution(last)) if problem.outputs.keeps_polynomials else path.y
    y = np.where(path.trouble == Trouble.SLIDING and path.status == Status.FAILED, np.nan, y)
    return ts, np.concatenate([problem.y[None], solution.polynomials[1:, 0], y[None]]).T


def _at_times(problem: _Problem, ts: Array, path: Path, solution: OdeSolution) -> tuple[Array, Array]:
    """A solve that fails still has all its columns, so that their number is known at compile time."""
    outputs, reached, ys = problem.outputs, path.record.reached, path.record.states.T
    if outputs.keeps_polynomials:
        ys = solution(ts) + np.where(np.arange(len(ts)) < reached, 0, np.nan)
    if outputs.events is None or not outputs.events.may_end:
        return ts, ys
    count = reached if path.status == Status.ENDED_BY_EVENT else len(ts)
    return ts[:count], ys[:, :count]


def _guarded(problem: _Problem, x: Array, is_lost: Flag) -> Array:
    """`x`. If it `is_lost`, its derivatives of all orders by all that is active are NaN."""
    return with_nan_slopes(x, problem.active, np.logical_not(is_lost)) if problem.system.order else x
