"""Gradients through `solve_ivp`, against Diffrax at the same tolerances."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import wengert as wg
from benchmarks.measure import best_times
from benchmarks.models import normal
from benchmarks.report import conclude, duration, print_header, print_row, verdict

TOLERANCES = {"rtol": 1e-7, "atol": 1e-10}


def _predators(xp, y, k):
    return xp.array([k[0] * y[0] - k[1] * y[0] * y[1], k[2] * y[0] * y[1] - k[3] * y[1]])


def _robertson(xp, y, k):
    a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return xp.array([c - a, a - b - c, b])


def _rod(xp, u, k):
    padded = xp.concatenate([u[:1], u, u[-1:]])
    return 1e3 * k[0] * (padded[2:] - 2 * u + padded[:-2]) + k[1:] * u * (1 - u)


class Problem(NamedTuple):
    rate: object
    is_stiff: bool
    start: np.ndarray
    times: np.ndarray
    constants: np.ndarray


_CYCLE = Problem(_predators, False, np.ones(2), np.linspace(0.5, 10, 20), np.array([1.5, 1, 1, 3]))
_KINETICS = Problem(_robertson, True, np.array([1.0, 0, 0]), np.geomspace(1e-2, 1e4, 20), np.array([0.04, 3e7, 1e4]))
_ROD = Problem(_rod, True, np.exp(-np.arange(100) / 5), np.linspace(1, 5, 5), np.ones(101))
_JOBS = {
    "predators and prey, by 4 constants": (_CYCLE, 0, 30),
    "1,000 of those": (_CYCLE, 1000, 10),
    "Robertson's stiff kinetics, by 3 constants": (_KINETICS, 0, 30),
    "1,000 of these": (_KINETICS, 1000, 30),
    "a stiff rod of 100 cells, by 101 constants": (_ROD, 0, 5),
}
"""Each has a problem, the size of its batch, and the target."""


def _ours(problem):
    rate, is_stiff, start, times, _ = problem

    def loss(x):
        k, method = np.exp(x), "Radau" if is_stiff else "RK45"
        solution = solve_ivp(lambda t, y: rate(np, y, k), (0, times[-1]), start, method, times, **TOLERANCES)
        return np.sum(solution.y**2)

    return wg.grad(loss)


def odes():
    if find_spec("diffrax") is None:
        return conclude("a race needs Diffrax, which `make benchmark` installs", False)
    from benchmarks import peer

    print_header("Against Diffrax", ["the gradient through", "Wengert", "Diffrax", "speed-up", "target", ""])
    met = True
    for name, (problem, batch, target) in _JOBS.items():
        x = np.log(problem.constants) + (0.1 * normal(0, batch, len(problem.constants)) if batch else 0)
        gradient = wg.vmap(_ours(problem)) if batch else _ours(problem)
        calls = (
            (lambda gradient=gradient, x=x: gradient(x)),
            peer.bind(peer.diffrax_gradient(problem, TOLERANCES, batch), (x,)),
        )
        ours, theirs = (np.asarray(call()) for call in calls)
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs), f"the answers differ for {name}"
        ours, theirs = best_times(*calls)
        print_row(
            name,
            duration(ours),
            duration(theirs),
            f"{theirs / ours:.1f}x",
            f"{target}x",
            verdict(theirs / ours >= target),
        )
        met &= theirs / ours >= target
    return met
