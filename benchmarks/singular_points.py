"""What a call costs when its derivative meets singular points, against the same function at ordinary ones."""

import numpy as np

import wengert as wg
from benchmarks.measure import best_times
from benchmarks.models import normal
from benchmarks.report import duration, print_header, print_row


def _rotated(w):
    point, angle = np.array([1.0, 2.0, 3.0]), np.linalg.norm(w)
    if angle < 1e-8:
        return point
    axis = w / angle
    return np.cos(angle) * point + np.sin(angle) * np.cross(axis, point) + (1 - np.cos(angle)) * (axis @ point) * axis


def _network(weights, x):
    return np.sum((np.maximum(np.maximum(x @ weights[0], 0) @ weights[1], 0) @ weights[2] - 1) ** 2)


def _settling(source, steps):
    """Implicit Euler. After about 50 steps, Newton's method starts converged."""
    y = 0.0
    for _ in range(steps):
        z = y
        while abs(residual := z - y - (source - z**3 - z) / 2) > 1e-10:
            z -= residual / (1.5 + 1.5 * z * z)
        y = z
    return y


def _zeroed(array, every):
    array = array.copy()
    array[::every] = 0
    return array


def _jobs():
    """Each has a function, its arguments, and after how many rows of the last one is zero."""
    rotations, long = (wg.vmap(wg.jacfwd(_rotated)), [normal(1, 100_000, 3)]), [normal(2, 1_000_000)]
    weights = [normal(3, 64, 128) / 8, normal(4, 128, 128) / 11, normal(5, 128, 10) / 11]
    return {
        "`maximum(x, 0)` of 1,000,000 elements, half of them 0": (wg.grad(lambda x: np.maximum(x, 0) @ x), long, 2),
        "the same, written with `where`": (wg.grad(lambda x: np.where(x > 0, x, 0) @ x), long, 2),
        "two ReLU layers with no bias, half the rows 0": (
            wg.grad(_network),
            [weights, normal(6, 2000, 64)],
            2,
        ),
        "100,000 Jacobians of a rotation, one at the identity": (*rotations, 100_000),
        "the same, all at the identity": (*rotations, 1),
    }


def singular_points() -> None:
    print_header("Singular points", ["job", "at ordinary points", "at those that may be singular", "ratio"])
    for name, (f, (*others, last), every) in _jobs().items():
        calls = [lambda f=f, args=(*others, x): f(*args) for x in (last, _zeroed(last, every))]
        for call in calls:
            call()
        ordinary, singular = best_times(*calls)
        print_row(name, duration(ordinary), duration(singular), f"{singular / ordinary:.1f}x")
    slope = wg.grad(_settling)
    calls = [lambda steps=steps: slope(0.7, steps) for steps in (30, 60)]
    for call in calls:
        call()
    ordinary, settled = best_times(*calls)
    name = "30 implicit steps, and 60 that reach a steady state"
    print_row(name, duration(ordinary), duration(settled), f"{settled / ordinary:.1f}x")
