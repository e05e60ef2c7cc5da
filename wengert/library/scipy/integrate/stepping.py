"""The first phase of a solve: choosing the steps. The rules are Hairer, Nørsett and Wanner's, as SciPy's are."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from wengert.library.scipy.integrate.probes import revived
from wengert.library.scipy.integrate.recording import Outputs, Record, Recorder
from wengert.library.scipy.integrate.switches import NOT_YET, ORDINARY, Trouble, Watcher
from wengert.library.scipy.integrate.system import Method, System, Tolerance
from wengert.library.support.hints import staged_once
from wengert.library.support.types import Array, Flag

STIFF_STEPS = 64
"""By how many the steps that stability has limited must outnumber the others, for the equation to count as stiff."""


class Status(IntEnum):
    """SciPy's, and two that no result has."""

    FAILED = -1
    FINISHED = 0
    ENDED_BY_EVENT = 1
    RUNNING = 2
    TOO_STIFF = 3


class Control(NamedTuple):
    tolerance: Tolerance
    first_step: float | None
    max_step: float
    stops: Array | None = None
    """Times that no step may pass over."""
    watches: bool = False
    """Whether no step may pass over a switch. The right-hand side must then be a converted one."""
    patience: int | None = None
    """A stiff equation is given up if it needs more steps than this."""


class Path(NamedTuple):
    t: float
    y: Array
    """Where it has ended."""
    slopes: Array
    """Of that state, along the probes."""
    record: Record
    status: int
    trouble: int
    evaluations: int
    attempts: int


def _first_step(
    system: System, method: Method, tolerance: Tolerance, t: float, end: float, y: Array, rate: Array
) -> float:
    """A length at which an Euler step would be about accurate enough. The arrays have only the state's row."""
    scale = tolerance.scale(y, y)
    of_y, of_rate = tolerance.norms(y, scale)[0], tolerance.norms(rate, scale)[0]
    trial = np.minimum(1e-6 if of_y < 1e-5 or of_rate < 1e-5 else 0.01 * of_y / of_rate, abs(end - t))
    h = np.copysign(trial, end - t)
    change = system.function.value(system.parameters, t + h, y[0] + h * rate[0], effects=True) - rate
    steepest = np.maximum(of_rate, tolerance.norms(change, scale)[0] / trial)
    length = max(1e-6, trial * 1e-3) if steepest <= 1e-15 else (0.01 / steepest) ** (1 / method.error_order)
    return np.minimum(100 * trial, length)


def _next_stop(stops: Array | None, t: float, end: float) -> float:
    if stops is None:
        return end
    ahead = np.append(np.where((stops - t) * (end - stops) > 0, stops, end), end)
    return ahead[np.argmin(np.abs(ahead - t))]


def integrate(
    system: System, method: Method, t: float, end: float, z: Array, control: Control, outputs: Outputs
) -> Path:
    direction, tolerance = -1.0 if end < t else 1.0, control.tolerance
    watcher = Watcher(system, tolerance, t, z, direction) if control.watches and system.has_switches() else None
    start = staged_once(method.start) if control.watches else method.start
    memory = start(t, z)
    rows = len(z) if system.is_complete else 1
    recorder = Recorder(
        outputs, method.degree, t, end, z[:rows], memory[0][:rows] if system.order else np.zeros_like(z)
    )
    try_step = staged_once(method.attempt) if control.watches else method.attempt
    length = control.first_step
    if length is None:
        length = _first_step(system, method, tolerance, t, end, z[:1], memory[0][:1])
    status = int(Status.FINISHED if t == end else Status.RUNNING)
    was_rejected: Flag = np.False_
    evaluations, attempts, stiff_steps = np.int64(1 + (control.first_step is None)), np.int64(0), np.int64(0)

    def powers() -> Array:
        if surface == ORDINARY:
            return method.polynomial(t, z, h, attempt)[:, :rows]
        return np.concatenate([h * rate[None, :rows], np.zeros((method.degree - 1, rows, z.shape[1]))])

    while status == Status.RUNNING:
        least = 10 * abs(np.nextafter(t, direction * np.inf) - t)
        if not was_rejected:
            length = np.minimum(np.maximum(length, least), control.max_step)
        if not (length >= least and abs(t) < 1e290):  # an endless span must not overflow
            status = int(Status.FAILED)
            break
        later, stop = t + direction * length, _next_stop(control.stops, t, end)
        later = stop if direction * (later - stop) >= 0 else later
        h, rate = later - t, memory[0]
        attempt = try_step(t, z, h, memory)
        after, surface = attempt.after, ORDINARY
        evaluations, attempts = evaluations + attempt.evaluations, attempts + 1
        if watcher is not None and watcher.is_met(attempt):
            length, surface, was_rejected = watcher.approach(t, z[0], h), NOT_YET, np.True_
            if length == 0:
                (after, surface), length = watcher.cross(t, z, rate, later, later == end), watcher.reach
        else:
            factor = np.fmax(0.9 * attempt.error ** (-1 / method.error_order), 0.2)
            length, was_rejected = abs(h) * np.minimum(factor, 1 if was_rejected else 10), ~np.less(attempt.error, 1)
        if surface == NOT_YET or (surface == ORDINARY and was_rejected):
            continue

        memory = attempt.memory
        if surface != ORDINARY or (rows < len(z) and not np.all(np.abs(after + memory[0]) < np.inf)):
            after = revived(z, after)
            memory = start(later, after)
        elif control.patience is not None and attempts > 4 * STIFF_STEPS and attempt.error > 0.01:
            is_stiff = method.is_stiff(z, h, attempt)
            stiff_steps = np.maximum(stiff_steps + (1 if is_stiff else -1), 0)
            if stiff_steps > STIFF_STEPS and attempts + abs((end - t) / h) > control.patience:
                status = int(Status.TOO_STIFF)
        if watcher is not None:
            watcher.move_on(later, after[0])
            status = int(Status.FAILED) if watcher.trouble == Trouble.SLIDING else status
        status = int(Status.FINISHED) if later == end else status
        t, y, is_final = recorder.add(t, z[:rows], later, after[:rows], surface, powers)
        z = np.concatenate([y, after[rows:]])
        status = int(Status.ENDED_BY_EVENT) if is_final else status
    trouble = int(Trouble.NONE) if watcher is None else watcher.trouble
    return Path(t, z[:rows], z[1:], recorder.record(), status, trouble, int(evaluations), int(attempts))
