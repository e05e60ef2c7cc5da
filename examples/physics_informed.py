"""A network learns the solution of `u'' = -pi**2 sin(pi x)` with `u(0) = u(1) = 0` from the equation alone.

The loss holds second derivatives by the input, and its gradient by the weights is a third.
"""

import numpy as np
from scipy.optimize import minimize

import wengert as wg


def u(x, weights):
    slopes, shifts, heights = weights.reshape(3, -1)
    return heights @ np.tanh(slopes * x + shifts)


def loss(weights, xs):
    curvature = wg.batched_jacobian(wg.grad(u))(xs, weights)
    residual = curvature + np.pi**2 * np.sin(np.pi * xs)
    return np.mean(residual**2) + u(0.0, weights) ** 2 + u(1.0, weights) ** 2


start, xs = np.random.default_rng(0).normal(size=3 * 8), np.linspace(0, 1, 32)
fit = minimize(wg.value_and_grad(loss), start, args=(xs,), jac=True, method="BFGS")

grid = np.linspace(0, 1, 101)
error = np.max(np.abs(wg.vmap(u, (0, None))(grid, fit.x) - np.sin(np.pi * grid)))
print(f"loss {fit.fun:.1e} after {fit.nit} steps; the largest error against sin(pi x) is {error:.1e}")
assert error < 1e-3
