"""A gradient, 100,000 Jacobians and a look at the IR, all from ordinary NumPy functions. Every answer is checked."""

import time
import timeit

import numpy as np

import wengert as wg

PARTICLES = 100_000
MAGNETS = ((0.36, 0.5), (-0.33, -0.4), (0.31, 0.2), (-0.35, 0.3))


def energy(x):
    return np.sum(np.sin(x) * x**2)


def track(z):
    """One pass of a particle through a beamline: a nonlinear map of six coordinates."""
    x, px, y, py, t, d = z
    for k1, k2 in MAGNETS:
        step = 1.5 / np.sqrt((1.0 + d) ** 2 - px**2 - py**2)
        x, y, t = x + px * step, y + py * step, t + (1.0 + d) * step - 1.5 + 0.1 * d
        px, py = px - k1 * x - k2 * (x * x - y * y), py + k1 * y + 2.0 * k2 * x * y
    return np.stack([x, px, y, py, t, d - 0.2 * np.sin(3.0 * t)])


def show_gradient():
    x = np.linspace(-2.0, 3.0, 5)
    gradient = wg.grad(energy)(x)
    np.testing.assert_allclose(gradient, np.cos(x) * x**2 + 2 * x * np.sin(x), rtol=1e-13)
    print("The gradient of sum(sin(x) * x**2), which matches its closed form:\n")
    print(f"  x        = {x}")
    print(f"  gradient = {gradient}\n")


def show_jacobians():
    particles = 0.002 * np.random.default_rng(0).standard_normal((PARTICLES, 6))
    jacobians = wg.batched_jacobian(track, primal=True)

    start = time.perf_counter()
    ends, matrices = jacobians(particles)
    first_call = time.perf_counter() - start
    best = min(timeit.repeat(lambda: jacobians(particles), number=1, repeat=10))

    # Uncompiled, `track` takes complex numbers, and a tiny imaginary step gives a column that is exact to rounding.
    step = 1e-30
    columns = [track(particles.T + 1j * step * unit[:, None]).imag.T / step for unit in np.eye(6)]
    np.testing.assert_allclose(matrices, np.stack(columns, axis=-1), atol=1e-12)
    np.testing.assert_allclose(ends, track(particles.T).T, atol=1e-12)

    print(f"{PARTICLES:,} Jacobians of a beamline, which match NumPy's complex-step derivatives:\n")
    print(f"  shape       {matrices.shape}")
    print(f"  first call  {first_call:.2f} s, with compilation")
    print(f"  later calls {1e3 * best:.1f} ms, or {1e9 * best / PARTICLES:.0f} ns for each Jacobian\n")


def show_ir():
    print("The gradient's optimized IR, with one sine, one cosine and nothing left of the sum:\n")
    print(wg.grad(energy).ir(wg.Spec((1000,), np.float64), stage="optimized"))


if __name__ == "__main__":
    show_gradient()
    show_jacobians()
    show_ir()
