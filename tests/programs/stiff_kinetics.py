"""Rate-constant fit for a stiff mass-action mechanism with implicit Euler."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

SPECIES = ["A", "B", "C", "D"]
INDEX = {name: i for i, name in enumerate(SPECIES)}
REACTIONS = [
    ({"A": 1}, {"B": 1}),
    ({"B": 2}, {"B": 1, "C": 1}),
    ({"B": 1, "C": 1}, {"A": 1, "C": 1}),
    ({"C": 1}, {"D": 1}),
]


def stoichiometry(reactions):
    order = np.zeros((len(reactions), len(SPECIES)), dtype=int)
    net = np.zeros((len(SPECIES), len(reactions)))
    for r, (reactants, products) in enumerate(reactions):
        for name, i in INDEX.items():
            order[r, i] = reactants.get(name, 0)
            net[i, r] = products.get(name, 0) - order[r, i]
    return order, net


def implicit_euler_step(rhs, jac, c_old, dt, tol=1e-12):
    c = c_old.copy()
    for _ in range(30):
        lu = lu_factor(np.identity(c.size) - dt * jac(c))
        delta = lu_solve(lu, c_old + dt * rhs(c) - c)
        c += delta
        if np.all(np.abs(delta) <= tol * np.abs(c)):
            break
    else:
        raise RuntimeError("Newton iteration failed")
    return c


def objective(x, c0, times, measured):
    k = 10.0**x
    order, net = stoichiometry(REACTIONS)

    def rates(c):
        return k * np.prod(c**order, axis=1)

    def jac(c):
        return net @ (rates(c)[:, np.newaxis] * order / c)

    history = np.empty((len(times), len(c0)))
    history[0] = c0
    for n in range(1, len(times)):
        dt = times[n] - times[n - 1]
        history[n] = implicit_euler_step(lambda c: net @ rates(c), jac, history[n - 1], dt)
    observed = history[:, [INDEX["A"], INDEX["D"]]]
    return float(np.square(observed - measured).sum())


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    x = np.log10([0.04, 3e7, 1e4, 0.01]) + 0.1 * rng.normal(size=4)
    times = np.geomspace(1e-4, 100, 16)
    decay = np.exp(-0.02 * times)
    measured = np.c_[decay, 1 - decay] + 0.01 * rng.normal(size=(16, 2))
    return x, np.array([1.0, 1e-8, 1e-8, 1e-8]), times, measured
