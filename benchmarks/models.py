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


def decay(xp):
    t = np.linspace(0.0, 4.0, 32)

    def residual(p, y):
        return p[0] * xp.exp(-p[1] * t) + p[2] - y

    return residual


DECAY_START = np.array([1.5, 0.8, 0.3])


def decay_data(count):
    truth = np.array([2.0, 1.0, 0.5]) + 0.1 * normal(14, count, 3)
    return decay(np)(truth.T[..., None], 0.02 * normal(15, count, 32))


def pair_energy(xp):
    """Softened Lennard-Jones, over all pairs."""

    def total(positions):
        offsets = positions[:, None] - positions[None]
        sixth = 1 / (xp.sum(offsets**2, axis=-1) + 0.5) ** 3
        return xp.sum(sixth * (sixth - 1))

    return total


def reprojection(xp):
    """Bundle adjustment. A camera is a rotation vector, a translation, a focal length and a radial distortion."""

    def misfit(params, camera_of, point_of, seen):
        cameras, points = params[0][camera_of], params[1][point_of]
        angle = xp.sqrt(xp.sum(cameras[:, :3] ** 2, axis=1, keepdims=True))
        axis, cosine = cameras[:, :3] / angle, xp.cos(angle)
        along = xp.sum(axis * points, axis=1, keepdims=True) * axis
        moved = along + cosine * (points - along) + xp.sin(angle) * xp.cross(axis, points) + cameras[:, 3:6]
        flat = moved[:, :2] / (10 + moved[:, 2:])
        image = flat * (1 + cameras[:, 6:7]) * (1 + cameras[:, 7:] * xp.sum(flat**2, axis=1, keepdims=True))
        return xp.sum((image - seen) ** 2)

    return misfit


def reprojection_inputs(cameras, points, sightings):
    random = np.random.default_rng(16)
    indices = random.integers(cameras, size=sightings), random.integers(points, size=sightings)
    return (0.3 * normal(17, cameras, 8), normal(18, points, 3)), *indices, 0.1 * normal(19, sightings, 2)


def logistic(xp):
    def loss(w, x, labels):
        return xp.mean(xp.logaddexp(0, -labels * (x @ w))) + 1e-3 * (w @ w)

    return loss


def lstm_step(xp):
    def step(params, h, c, x):
        from_input, from_hidden, bias = params
        i, f, o, g = xp.split(x @ from_input + h @ from_hidden + bias, 4, axis=1)
        c = c / (1 + xp.exp(-f)) + xp.tanh(g) / (1 + xp.exp(-i))
        return xp.tanh(c) / (1 + xp.exp(-o)), c

    return step


def lstm_inputs(steps, batch, width, hidden):
    params = 0.2 * normal(20, width, 4 * hidden), 0.1 * normal(21, hidden, 4 * hidden), normal(22, 4 * hidden)
    return params, normal(23, steps, batch, width)


def phase_retrieval(xp):
    def misfit(image, seen):
        spectrum = xp.fft.fft2(image)
        return xp.sum((spectrum.real**2 + spectrum.imag**2 - seen) ** 2)

    return misfit


def convolution(xp):
    """A 3x3 layer, as nine products of shifted images."""

    def loss(kernel, images):
        side = images.shape[1] - 2
        out = sum([images[:, i : i + side, j : j + side] @ kernel[i, j] for i in (0, 1, 2) for j in (0, 1, 2)])
        return xp.sum(xp.tanh(out) ** 2)

    return loss
