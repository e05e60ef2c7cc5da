"""Plain `jit` of loop code, against Numba's `njit` of the same functions. Numba checks no bounds, and Wengert does."""

import math

import numpy as np

import wengert as wg
from benchmarks.measure import best_times
from benchmarks.models import normal
from benchmarks.report import conclude, duration, print_header, print_row

LEVEL = 0.9


def escape_times(xs, ys):
    counts = np.zeros((len(ys), len(xs)), np.int64)
    for i in range(len(ys)):
        for j in range(len(xs)):
            a, b, count = 0.0, 0.0, 0
            while count < 20 and a * a + b * b < 4:
                a, b = a * a - b * b + xs[j], 2 * a * b + ys[i]
                count += 1
            counts[i, j] = count
    return counts


def tridiagonal(diagonal, right):
    n, pivots, u = len(right), diagonal.copy(), right.copy()
    for i in range(1, n):
        factor = 1 / pivots[i - 1]
        pivots[i] -= factor
        u[i] += factor * u[i - 1]
    u[-1] /= pivots[-1]
    for i in range(n - 2, -1, -1):
        u[i] = (u[i] + u[i + 1]) / pivots[i]
    return u


def gravity(positions):
    forces = np.zeros_like(positions)
    for i in range(len(positions)):
        for j in range(i):
            square = 0.01
            for k in range(3):
                square += (positions[i, k] - positions[j, k]) ** 2
            pull = 1 / (square * math.sqrt(square))
            for k in range(3):
                force = pull * (positions[j, k] - positions[i, k])
                forces[i, k] += force
                forces[j, k] -= force
    return forces


def edit_distance(a, b):
    row = np.arange(len(b) + 1)
    for i in range(len(a)):
        corner, row[0] = row[0], i + 1
        for j in range(len(b)):
            best = min(row[j] + 1, row[j + 1] + 1, corner + (a[i] != b[j]))
            corner, row[j + 1] = row[j + 1], best
    return row


def jacobi(start):
    u, v = start.copy(), start.copy()
    for _ in range(20):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, v = v, u
    return u


def sparse_product(data, columns, starts, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += data[k] * x[columns[k]]
    return y


def _jobs():
    random = np.random.default_rng(0)
    starts = np.cumsum(random.integers(0, 20, 20_001))
    return {
        escape_times: (np.linspace(-2, 1, 300), np.linspace(-1, 1, 200)),
        tridiagonal: (3 + random.random(100_000), normal(1, 100_000)),
        gravity: (normal(2, 500, 3),),
        edit_distance: tuple(random.integers(4, size=(2, 800))),
        jacobi: (normal(3, 200, 200),),
        sparse_product: (normal(4, starts[-1]), random.integers(20_000, size=starts[-1]), starts, normal(5, 20_000)),
    }


def race_jit(name, f, rival, *arguments):
    """Prints a row for `jit(f)` against a rival that must agree with it, and gives the speed-up."""
    calls = [lambda g=g: g(*arguments) for g in (wg.jit(f), rival)]
    np.testing.assert_allclose(*(call() for call in calls), rtol=1e-7, atol=1e-9)
    ours, theirs = best_times(*calls)
    print_row(f"`{name}`", duration(ours), duration(theirs), f"{theirs / ours:.2f}x")
    return theirs / ours


def numba():
    from numba import njit

    print_header("Loops, against Numba", ["function", "Wengert", "Numba", "speed-up"])
    ratios = [race_jit(f.__name__, f, njit(f), *arguments) for f, arguments in _jobs().items()]
    return conclude(f"none below {LEVEL}x", min(ratios) >= LEVEL)
