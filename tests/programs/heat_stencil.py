"""Recover a conductivity map from sensors on a plate: explicit 2D heat equation."""

import numpy as np

NX, NY = 24, 20
DX = 1.0 / NX
SENSORS = ((5, 4), (12, 10), (18, 15), (20, 3))


def apply_boundaries(u, t):
    u[0, :] = 1.0 - np.exp(-200 * t)
    u[-1, :] = 0.0
    u[:, 0] = u[:, 1]
    u[:, -1] = u[:, -2]


def objective(x, readings, n_steps, dt):
    coarse = x[:-2].reshape(6, 5)
    kappa = np.exp(coarse).repeat(NX // 6, axis=0).repeat(NY // 5, axis=1)
    kx = 0.5 * (kappa[1:, :] + kappa[:-1, :])
    ky = 0.5 * (kappa[:, 1:] + kappa[:, :-1])
    X, Y = np.meshgrid(np.arange(NX) * DX, np.arange(NY) * DX, indexing="ij")
    source = 50 * np.exp(-((X - x[-2]) ** 2 + (Y - x[-1]) ** 2) / 0.02)

    u = np.zeros((NX, NY))
    u_new = np.zeros_like(u)
    misfit = 0.0
    for step in range(1, n_steps + 1):
        fx = kx * (u[1:, :] - u[:-1, :])
        fy = ky * (u[:, 1:] - u[:, :-1])
        u_new[1:-1, 1:-1] = u[1:-1, 1:-1] + dt / DX**2 * (fx[1:, 1:-1] - fx[:-1, 1:-1] + fy[1:-1, 1:] - fy[1:-1, :-1])
        u_new += dt * source
        apply_boundaries(u_new, step * dt)
        u, u_new = u_new, u
        frame, remainder = divmod(step, 20)
        if remainder == 0:
            for s, ij in enumerate(SENSORS):
                misfit += (u[ij] - readings[frame - 1, s]) ** 2

    gx, gy = np.gradient(coarse)
    return misfit + 1e-3 * np.sqrt(gx**2 + gy**2 + 1e-2).sum()


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    x = np.append(rng.uniform(-0.4, 0.4, 30), rng.uniform(0.3, 0.6, 2))
    return x, rng.uniform(0, 0.4, (6, len(SENSORS))), 120, 0.1 * DX**2
