"""Wengert against JAX on one job at a time, in one process. A race counts only if the answers agree."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

import wengert as wg
from benchmarks import models
from benchmarks.measure import best_times
from benchmarks.report import duration, print_header, print_row, verdict

TOLERANCE = 1e-9
"""The largest relative difference between two answers that agree."""


@dataclass(frozen=True)
class Race:
    target: float
    """JAX's time over ours."""
    arguments: Callable[[], tuple]
    ours: Callable
    theirs: Callable[[ModuleType], Callable]
    """Takes the module `peer`, which is imported only when a race is run."""


def _gradient(model, arguments, target):
    return Race(target, arguments, wg.grad(model(np)), lambda peer: peer.gradient(model))


def _elementwise(n, target):
    return _gradient(models.energy, lambda: (np.linspace(-2.0, 3.0, n),), target)


def _jacobians(axis, target):
    return Race(
        target,
        lambda: (np.ascontiguousarray(np.moveaxis(models.particles(100_000), 0, axis)),),
        wg.batched_jacobian(models.beamline(np), batch_axis=axis, primal=True),
        lambda peer: peer.beamline_jacobians(axis),
    )


def _nested(width, hidden, batch, by_columns, target):
    """The gradient of a loss that penalises each sample's Jacobian."""
    apply = models.mlp(np)

    def loss(params, x, y):
        fit, jacobian = wg.batched_jacobian(apply, primal=True)(x, params)
        return np.sum((fit - y) ** 2) + np.sum((0.01 * jacobian) ** 2)

    return Race(
        target,
        lambda: models.mlp_inputs(width, hidden, batch),
        wg.grad(loss),
        lambda peer: peer.penalised_gradient(by_columns),
    )


def _ode(target):
    """A gradient through 10,000 RK4 steps, written as a plain loop."""
    h, slopes = 1e-3, models.predator_prey

    def misfit(p, seen):
        u, total = np.ones(2), 0.0
        for row in seen:
            k1 = np.array(slopes(u, p))
            k2 = np.array(slopes(u + 0.5 * h * k1, p))
            k3 = np.array(slopes(u + 0.5 * h * k2, p))
            k4 = np.array(slopes(u + h * k3, p))
            u = u + h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
            total += np.sum((u - row) ** 2)
        return total

    return Race(
        target,
        lambda: (np.array([1.5, 1.0, 1.0, 3.0]), 1.0 + 0.1 * models.normal(9, 10_000, 2)),
        wg.grad(misfit),
        lambda peer: peer.ode_gradient(h),
    )


RACES = {
    "call_overhead": _elementwise(4, target=15),
    "grad_1k": _elementwise(1000, target=8),
    "grad_1m": _elementwise(1_000_000, target=5),
    "jacobian_aos": _jacobians(0, target=8),
    "jacobian_soa": _jacobians(-1, target=4),
    "nested_small": _nested(2, 4, 10, by_columns=False, target=12),
    "nested_wide": _nested(8, 64, 1024, by_columns=True, target=2),
    "dense_mlp": _gradient(models.mlp_loss, lambda: models.mlp_inputs(256, 512, 512), target=1),
    "ode_loop": _ode(target=1.3),
    "mixture": _gradient(models.mixture, lambda: models.mixture_inputs(1000, 25, 10), target=2),
}


def difference_of(ours: Iterable, theirs: Iterable) -> float:
    """The largest relative difference between two lists of arrays. It is NaN if either holds one."""
    pairs = zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True)
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf for a, b in pairs])


def _run(name: str, peer: ModuleType) -> bool:
    race = RACES[name]
    function, arguments, target = race.ours, race.arguments(), f"{race.target:g}x"
    ours, theirs = lambda: function(*arguments), peer.bind(race.theirs(peer), arguments)
    difference = difference_of(peer.leaves(ours()), peer.leaves(theirs()))
    if not difference <= TOLERANCE:
        print_row(f"`{name}`", "", "", "", target, f"{difference:.0e}", "**disagrees**")
        return False
    our_time, their_time = best_times(ours, theirs)
    ratio = their_time / our_time
    figures = duration(our_time), duration(their_time), f"{ratio:.2f}x", target, f"{difference:.0e}"
    print_row(f"`{name}`", *figures, verdict(ratio >= race.target))
    return ratio >= race.target


def run_races(names: Iterable[str]) -> list[str]:
    """Prints the table, and gives the names of the races that missed their targets."""
    from benchmarks import peer

    print_header("Against JAX", ["workload", "Wengert", "JAX", "speed-up", "target", "answers differ by", "result"])
    return [name for name in names if not _run(name, peer)]
