"""Functions that Wengert and JAX run from the same source. `xp` is `numpy` or `jax.numpy`."""

import numpy as np

import wengert as wg


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def energy(xp):
    def total(x):
        return xp.sum(xp.sin(x) * x**2)

    return total


def beamline(xp):
    """One pass of a particle through a nonlinear 6D map."""

    def track(z):
        x, px, y, py, t, d = z[0], z[1], z[2], z[3], z[4], z[5]
        for k1, k2 in ((0.36, 0.5), (-0.33, -0.4), (0.31, 0.2), (-0.35, 0.3)):
            step = 1.5 / xp.sqrt((1.0 + d) ** 2 - px**2 - py**2)
            x, y, t = x + px * step, y + py * step, t + (1.0 + d) * step - 1.5 + 0.1 * d
            px, py = px - k1 * x - k2 * (x * x - y * y), py + k1 * y + 2.0 * k2 * x * y
        return xp.stack([x, px, y, py, t, d - 0.2 * xp.sin(3.0 * t)])

    return track


def particles(count):
    return 0.002 * normal(1, count, 6)


def _miss(z, goal):
    return beamline(np)(z) - goal


def start_for(goal):
    """Which particle ends at this point?"""
    return wg.root(_miss, np.zeros(6), args=(goal,), tol=1e-12).x


def mlp(xp):
    def apply(x, params):
        w1, b1, w2, b2 = params
        return xp.tanh(x @ w1 + b1) @ w2 + b2

    return apply


def mlp_loss(xp):
    apply = mlp(xp)

    def loss(params, x, y):
        return xp.mean((apply(x, params) - y) ** 2)

    return loss


def mlp_inputs(width, hidden, batch):
    params = (
        normal(3, width, hidden) / width**0.5,
        normal(4, hidden),
        normal(5, hidden, width) / hidden**0.5,
        normal(6, width),
    )
    return params, normal(7, batch, width), normal(8, batch, width)


def mixture(xp):
    """A Gaussian mixture's log-likelihood."""

    def likelihood(params, x):
        weights, means, roots = params
        white = xp.einsum("kij,nkj->nki", roots, x[:, None, :] - means)
        scores = weights - 0.5 * xp.sum(white**2, axis=-1)
        top = xp.max(scores, axis=1, keepdims=True)
        return xp.sum(top[:, 0] + xp.log(xp.sum(xp.exp(scores - top), axis=1)))

    return likelihood


def mixture_inputs(points, components, dimensions):
    roots = 0.3 * normal(12, components, dimensions, dimensions)
    return (normal(10, components), normal(11, components, dimensions), roots), normal(13, points, dimensions)


def predator_prey(u, p):
    return p[0] * u[0] - p[1] * u[0] * u[1], p[2] * u[0] * u[1] - p[3] * u[1]
