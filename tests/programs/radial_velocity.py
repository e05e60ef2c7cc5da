"""Two planets on Kepler orbits, fitted to the radial velocities of their star."""

from collections import namedtuple

import numpy as np
from numpy.polynomial import polynomial as poly

Planet = namedtuple("Planet", "period K ecc omega t0")


@np.vectorize
def eccentric_anomaly(M, e):
    E = M if e < 0.8 else np.pi
    while abs(step := (E - e * np.sin(E) - M) / (1 - e * np.cos(E))) > 1e-13:
        E -= step
    return E


def unpack(theta):
    for log_p, log_k, h, k, t0 in theta.reshape(-1, 5):
        yield Planet(10**log_p, np.exp(log_k), h**2 + k**2, np.arctan2(h, k), t0)


def velocity(t, p):
    M = np.mod(2 * np.pi * (t - p.t0) / p.period, 2 * np.pi)
    E = eccentric_anomaly(M, p.ecc)
    nu = 2 * np.arctan(np.sqrt((1 + p.ecc) / (1 - p.ecc)) * np.tan(E / 2))
    return p.K * (np.cos(nu + p.omega) + p.ecc * np.cos(p.omega))


def objective(x, t, rv, error, instrument):
    planets = list(unpack(x[:-2]))
    if any(p.ecc >= 1 for p in planets):
        return np.inf
    residual = rv - sum(velocity(t, p) for p in planets)
    variance = error**2 + np.exp(x[-2:]).take(instrument) ** 2
    for i in range(2):
        mine = instrument == i
        residual[mine] -= np.average(residual[mine], weights=1 / variance[mine])
    residual -= np.poly1d(np.polyfit(t, residual, 1))(t)
    drift = poly.polyval(t / np.ptp(t), [0, 0.1, 0.01])
    return 0.5 * np.sum((residual - drift) ** 2 / variance + np.log(2 * np.pi * variance))


def inputs(seed):
    rng = np.random.default_rng(seed)
    x = np.array([1.1, 1.5, 0.3, 0.2, 3.0, 1.6, 1.0, -0.4, 0.3, 10.0, 0.0, 0.2])
    t = np.sort(rng.uniform(0, 100, 120))
    data = t, rng.normal(0, 5, 120), rng.uniform(1, 2, 120), rng.integers(0, 2, 120)
    return x + 0.02 * rng.normal(size=12), *data
