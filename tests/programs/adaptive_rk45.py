"""Predator-prey fit through an adaptive Runge-Kutta-Fehlberg 4(5) integrator."""

import numpy as np

C = [0, 1 / 4, 3 / 8, 12 / 13, 1, 1 / 2]
A = [
    [],
    [1 / 4],
    [3 / 32, 9 / 32],
    [1932 / 2197, -7200 / 2197, 7296 / 2197],
    [439 / 216, -8, 3680 / 513, -845 / 4104],
    [-8 / 27, 2, -3544 / 2565, 1859 / 4104, -11 / 40],
]
B5 = np.array([16 / 135, 0, 6656 / 12825, 28561 / 56430, -9 / 50, 2 / 55])
B4 = np.array([25 / 216, 0, 1408 / 2565, 2197 / 4104, -1 / 5, 0])


def integrate(f, y0, t_eval, *, args=(), rtol=1e-8, atol=1e-10, h=1.0):
    t, y = 0.0, np.asarray(y0, dtype=float)
    out = []
    for t_next in t_eval:
        while t < t_next - 1e-12:
            dt = min(h, t_next - t)
            k = []
            for c, row in zip(C, A):
                slope = sum(a * ki for a, ki in zip(row, k))
                k.append(f(t + c * dt, y + dt * slope, *args))
            y_new = y + dt * np.dot(B5, k)
            scale = atol + rtol * np.maximum(np.abs(y), np.abs(y_new))
            err = np.sqrt(np.mean((dt * np.dot(B5 - B4, k) / scale) ** 2))
            h = dt * min(5.0, max(0.2, 0.9 * (err + 1e-16) ** -0.2))
            if err > 1.0:
                continue  # rejected: try again with the smaller step
            t, y = t + dt, y_new
        out.append(y)
    return np.array(out)


def predator_prey(t, y, alpha, beta, gamma, delta):
    prey, predator = y
    growth = alpha * (1 + 0.1 * np.sin(t))
    return np.array([prey * (growth - beta * predator), predator * (delta * prey - gamma)])


def objective(x, t_obs, counts):
    rates, y0 = np.exp(x[:4]), np.exp(x[4:])
    y = integrate(predator_prey, y0, t_obs, args=tuple(rates))
    return np.sum((np.log(y) - np.log(counts)) ** 2)


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    x = np.log([1.1, 0.5, 0.8, 0.3, 4.0, 1.0]) + 0.1 * rng.normal(size=6)
    return x, np.linspace(1, 6, 6), rng.lognormal(0.8, 0.4, (6, 2))
