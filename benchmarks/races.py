"""Wengert against JAX on one job at a time, in one process. A race counts only if the answers agree."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

import wengert as wg
from benchmarks import models
from benchmarks.measure import best_times
from benchmarks.report import duration, print_header, print_row, verdict


@dataclass(frozen=True)
class Race:
    target: float
    """JAX's time over ours."""
    arguments: Callable[[], tuple]
    ours: Callable
    theirs: Callable[[ModuleType], Callable]
    """Takes the module `peer`, which is imported only when a race is run."""
    tolerance: float = 1e-9
    """The largest relative difference between two answers that agree. Solvers stop at different steps."""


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


def _fits(target):
    """Three-parameter fits, and the implicit derivative of each rate by its data."""
    residual = models.decay(np)

    def rate(y):
        return wg.least_squares(residual, models.DECAY_START, args=(y,), tol=1e-10).x[1]

    ours = wg.vmap(wg.value_and_grad(rate))
    return Race(target, lambda: (models.decay_data(10_000),), ours, lambda peer: peer.decay_rates(), 1e-6)


def _stencil(steps, side):
    def energy(kappa, u):
        for _ in range(steps):
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            u[1:-1, 1:-1] += kappa * laplacian
        return np.sum(u**2)

    def arguments():
        return 0.1 + 0.01 * models.normal(24, side - 2, side - 2), models.normal(25, side, side)

    return Race(1, arguments, wg.grad(energy), lambda peer: peer.stencil_gradient(steps))


def _lstm():
    step = models.lstm_step(np)

    def loss(params, xs):
        h = c = np.zeros((xs.shape[1], len(params[1])))
        total = 0.0
        for x in xs:
            h, c = step(params, h, c, x)
            total += np.sum(h**2)
        return total

    return Race(1, lambda: models.lstm_inputs(50, 16, 32, 64), wg.grad(loss), lambda peer: peer.lstm_gradient())


def _volatility(count):
    """The likelihood of a GARCH model in which falls count for more than rises."""

    def likelihood(p, returns):
        variance, total = 1.0, 0.0
        for r in returns:
            total += np.log(variance) + r * r / variance
            variance = p[0] + (p[1] if r < 0 else p[2]) * r * r + p[3] * variance
        return total

    def arguments():
        return np.array([0.1, 0.15, 0.05, 0.8]), models.normal(26, count)

    return Race(1, arguments, wg.grad(likelihood), lambda peer: peer.volatility_gradient())


def _logistic_inputs(samples, width):
    return 0.1 * models.normal(27, width), models.normal(28, samples, width), np.sign(models.normal(29, samples))


RACES = {
    "call_overhead": _elementwise(4, target=15),
    "grad_1k": _elementwise(1000, target=8),
    "grad_1m": _elementwise(1_000_000, target=5),
    "jacobian_aos": _jacobians(0, target=8),
    "jacobian_soa": _jacobians(-1, target=4),
    "newton_100k": Race(
        20,
        lambda: (models.beamline(np)(models.particles(100_000).T).T.copy(),),
        wg.vmap(models.start_for),
        lambda peer: peer.beamline_starts(),
        1e-8,
    ),
    "nested_small": _nested(2, 4, 10, by_columns=False, target=12),
    "nested_wide": _nested(8, 64, 1024, by_columns=True, target=2),
    "dense_mlp": _gradient(models.mlp_loss, lambda: models.mlp_inputs(256, 512, 512), target=1),
    "ode_loop": _ode(target=1.3),
    "mixture": _gradient(models.mixture, lambda: models.mixture_inputs(1000, 25, 10), target=2),
    "fits_10k": _fits(target=20),
    "stencil": _stencil(steps=50, side=256),
    "pair_forces": _gradient(models.pair_energy, lambda: (3 * models.normal(30, 1000, 3),), target=1),
    "reprojection": _gradient(models.reprojection, lambda: models.reprojection_inputs(50, 5000, 50_000), target=1),
    "logistic": _gradient(models.logistic, lambda: _logistic_inputs(20_000, 50), target=1),
    "lstm": _lstm(),
    "scalar_loop": _volatility(100_000),
    "convolution": _gradient(
        models.convolution, lambda: (0.1 * models.normal(32, 3, 3, 16, 32), models.normal(33, 16, 34, 34, 16)), target=1
    ),
    "dense_hessian": Race(
        1,
        lambda: _logistic_inputs(1000, 300),
        wg.hessian(models.logistic(np)),
        lambda peer: peer.hessian(models.logistic),
    ),
    "fft": _gradient(models.phase_retrieval, lambda: tuple(models.normal(31, 2, 128, 128)), target=1),
}


def difference_of(ours: Iterable, theirs: Iterable) -> float:
    """The largest relative difference between two lists of arrays. It is NaN if either holds one."""
    pairs = zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True)
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf for a, b in pairs])


def _run(name: str, peer: ModuleType) -> float:
    race = RACES[name]
    function, arguments, target = race.ours, race.arguments(), f"{race.target:g}x"
    ours, theirs = lambda: function(*arguments), peer.bind(race.theirs(peer), arguments)
    difference = difference_of(peer.leaves(ours()), peer.leaves(theirs()))
    if not difference <= race.tolerance:
        print_row(f"`{name}`", "", "", "", target, f"{difference:.0e}", "**disagrees**")
        return 0
    our_time, their_time = best_times(ours, theirs)
    ratio = their_time / our_time
    figures = duration(our_time), duration(their_time), f"{ratio:.2f}x", target, f"{difference:.0e}"
    print_row(f"`{name}`", *figures, verdict(ratio >= race.target))
    return ratio


def run_races(names: Iterable[str]) -> dict[str, float]:
    """Prints the table, and gives each speed-up, which is 0 if the answers disagree."""
    from benchmarks import peer

    print_header("Against JAX", ["workload", "Wengert", "JAX", "speed-up", "target", "answers differ by", "result"])
    return {name: _run(name, peer) for name in names}
