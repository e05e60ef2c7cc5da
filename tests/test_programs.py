"""Whole programs from several fields, written as their users would write them. Each maps 20 numbers to one."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same, last_function
from scipy.special import log_softmax, logsumexp

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")


def tridiagonal_solve(x):
    n = len(x)
    a = -np.ones(n)
    b = 2 + np.exp(x)
    c = -np.ones(n)
    d = np.sin(x)
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    u = np.empty(n)
    u[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        u[i] = (d[i] - c[i] * u[i + 1]) / b[i]
    return u @ u


def time_warping(x):
    y = np.linspace(0, 1, 15)
    n, m = len(x), len(y)
    D = np.full((n + 1, m + 1), np.inf)
    D[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            D[i, j] = (x[i - 1] - y[j - 1]) ** 2 + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])
    return math.sqrt(D[n, m])


def pivoted_elimination(x):
    n = 4
    A = x[:16].reshape(n, n) + 0.1 * np.eye(n)
    b = x[16:20].copy()
    for k in range(n):
        p = k + np.argmax(np.abs(A[k:, k]))
        if p != k:
            A[[k, p]] = A[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            f = A[i, k] / A[k, k]
            A[i, k:] -= f * A[k, k:]
            b[i] -= f * b[k]
    s = np.zeros(n)
    for i in reversed(range(n)):
        s[i] = (b[i] - A[i, i + 1 :] @ s[i + 1 :]) / A[i, i]
    return np.sum(s**2)


@dataclass
class PID:
    kp: float
    ki: float
    total: float = 0.0
    history: list = field(default_factory=list)

    def step(self, e, dt):
        self.total += e * dt
        u = self.kp * e + self.ki * self.total
        self.history.append(u)
        return np.clip(u, -2, 2)


def control_loop(x):
    c = PID(1 + x[0] ** 2, x[1] ** 2)
    y = 0.0
    cost = 0
    for k in range(200):
        e = (1.0 if k < 100 else 0.5) - y
        y += 0.05 * (c.step(e, 0.05) - y)
        cost += e * e
    return cost + 1e-3 * np.var(c.history)


class Vec:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, k):
        return Vec(k * self.x, k * self.y)

    @property
    def norm(self):
        return math.hypot(self.x, self.y)


def bouncing_ball(x):
    p, v, t, bounces = Vec(0.0, 1 + x[0] ** 2), Vec(1 + x[1], x[2]), 0.0, 0
    while bounces < 3 and t < 20:
        v = v + 0.01 * (Vec(0, -9.8) + (-0.1 * v.norm) * v)
        p = p + 0.01 * v
        t += 0.01
        if p.y < 0:
            p.y = -p.y
            v.y *= -0.8
            bounces += 1
    return p.x + p.y


def particle_in_cell(x):
    pos = (x * 3) % 8
    rho = np.zeros(8)
    i = np.floor(pos).astype(int)
    w = pos - i
    np.add.at(rho, i, 1 - w)
    np.add.at(rho, (i + 1) % 8, w)
    E = np.cumsum(rho - rho.mean())
    return 0.5 * np.sum(E[i] ** 2 * w)


def insertion_sort(x):
    a = x.copy()
    for i in range(1, len(a)):
        k = a[i]
        j = i - 1
        while j >= 0 and a[j] > k:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = k
    return sum(w * v for w, v in enumerate(a))


def kepler(x):
    def solve(M, e):
        E = M
        for _ in range(50):
            d = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
            E -= d
            if abs(d) < 1e-14:
                return E
        raise RuntimeError("Kepler's equation did not converge")

    return sum(solve(m, 0.3) for m in x[x > -0.5])


def k_means(x):
    P = x.reshape(-1, 2)
    C = P[:3].copy()
    for _ in range(10):
        lab = ((P[:, None] - C[None]) ** 2).sum(-1).argmin(1)
        for k in range(3):
            if (lab == k).any():
                C[k] = P[lab == k].mean(axis=0)
    return ((P - C[lab]) ** 2).sum()


def logistic(z):
    return 1 / (1 + np.exp(-z))


def lstm(x):
    W = np.outer(np.sin(np.arange(12)), x[:4])
    h = c = np.zeros(3)
    out = []
    for v in x:
        i, f, o, g = np.split(W @ np.append(h, v), 4)
        c = logistic(f) * c + logistic(i) * np.tanh(g)
        h = logistic(o) * np.tanh(c)
        out.append(h)
    return np.mean(np.stack(out) ** 2)


def burgers(x):
    u = 1 + 0.1 * x
    t = 0.0
    while t < 1:
        dt = min(0.4 / np.abs(u).max() / 5, 1 - t)
        up = np.concatenate(([u[-1]], u, [u[0]]))
        F = np.where(up[:-1] + up[1:] > 0, 0.5 * up[:-1] ** 2, 0.5 * up[1:] ** 2)
        u -= dt * 5 * np.diff(F)
        t += dt
    return np.sum(u**3)


def adaptive_quadrature(x):
    def f(t):
        return math.exp(-(x[0] ** 2) * t) * math.cos(x[1] * t)

    stack = [(0.0, 2.0)]
    tot = 0.0
    while stack:
        a, b = stack.pop()
        m = (a + b) / 2
        s1 = (b - a) / 6 * (f(a) + 4 * f(m) + f(b))
        s2 = (b - a) / 12 * (f(a) + 4 * f((a + m) / 2) + 2 * f(m) + 4 * f((m + b) / 2) + f(b))
        if abs(s1 - s2) < 1e-7:
            tot += s2
        else:
            stack += [(a, m), (m, b)]
    return tot


def hidden_markov_model(x):
    """Three states that are visited in order, each emitting a mixture of two Gaussians."""
    onward = np.triu(np.ones((3, 3), bool))
    moves = log_softmax(np.where(onward, x[:9].reshape(3, 3), -np.inf), axis=1)
    means, weights = x[9:15].reshape(3, 2), log_softmax(x[15:17])
    total = 0.0
    for observed in (np.sin(np.arange(30.0)), np.linspace(-1, 1, 11)):
        emitted = logsumexp(weights - ((observed[:, None, None] - means) * np.exp(x[17:, None])) ** 2, axis=-1)
        belief = np.array([0, -np.inf, -np.inf]) + emitted[0]
        for row in emitted[1:]:
            belief = np.logaddexp.reduce(belief[:, None] + moves) + row
        total += logsumexp(belief)
    return total


PROGRAMS = [
    hidden_markov_model,
    tridiagonal_solve,
    time_warping,
    pivoted_elimination,
    control_loop,
    bouncing_ball,
    particle_in_cell,
    insertion_sort,
    kepler,
    k_means,
    lstm,
    burgers,
    adaptive_quadrature,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_value_gradient_and_batch(program):
    x, direction = np.random.default_rng(1).normal(size=(2, 20))
    compiled = wg.value_and_grad(program)
    value, gradient = compiled(x)
    assert_same(last_function(compiled.source(x))(x), (value, gradient), ulps=1e5)
    assert_allclose(value, program(x), rtol=1e-10)
    slope = (program(x + 1e-7 * direction) - program(x - 1e-7 * direction)) / 2e-7
    assert_allclose(gradient @ direction, slope, rtol=1e-5)
    batch = np.outer([1.0, 0.9, 1.1], x)
    assert_allclose(wg.vmap(program)(batch), [program(sample) for sample in batch], rtol=1e-9)
