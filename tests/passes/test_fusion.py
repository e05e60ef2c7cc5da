"""The rewrites that fuse large arrays, at sizes that reach them. Each is held against NumPy, or against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope, thorough

import wengert as wg


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def assert_gradient(f, x, *others):
    way = np.cos(np.arange(x.size)).reshape(x.shape)
    assert_allclose(np.vdot(wg.grad(f)(x, *others), way), slope(lambda t: f(x + t * way, *others)), rtol=1e-6)


def shifted_writes(seed, shape):
    """Writes and additions that leave random margins, and reads of what they made."""
    random = np.random.default_rng(seed)

    def windows():
        widths = random.integers(0, 4, len(shape))
        return [
            tuple(slice(a := int(random.integers(w + 1)), n - int(w) + a) for n, w in zip(shape, widths, strict=True))
            for _ in range(3)
        ]

    steps = tuple((*windows(), int(random.integers(4))) for _ in range(4))

    def program(u):
        v = np.zeros_like(u)
        for into, first, second, kind in steps:
            if kind % 2:
                v[into] += u[first] * u[second]
            else:
                v[into] = u[first] - v[second] / 3
            if kind > 1:
                u, v = v / 2 + u, u.copy()
        return u - v

    return program


SHAPES = [(600,), (30, 41), (13, 12, 20)]


@pytest.mark.parametrize("seed", [0, 1, 2, *map(thorough, range(3, 45))])
def test_shifted_windows(seed):
    x = normal(*SHAPES[seed % 3])
    program = shifted_writes(seed, x.shape)
    assert_array_equal(wg.jit(program)(x), program(x))
    assert_gradient(lambda x: np.sum(np.sin(program(x))), x)


def test_the_adjoint_of_a_stencil_is_one_pass():
    pullback = wg.jit(lambda u, ct: wg.vjp(lambda u: u[:-2] / 3 + u[1:-1] / 5 + u[2:] / 7, u)[1](ct))
    assert pullback.ir(np.ones(1026), np.ones(1024), stage="loops").count("wg.for") == 1


def test_a_piece_that_is_read_again_after_its_array_is_overwritten():
    def program(u, v):
        v[1:-1] = piece = u[:-2] * u[2:]
        v[2:] = 2 * v[:-2]
        return piece + v[1:-1]

    u = normal(600)
    assert_array_equal(wg.jit(program)(u, -u), program(u, -u))


def inertia(centres, points):
    return np.sum((points[:, None] - centres) ** 2, axis=2).min(axis=1).sum()


def test_only_the_nearest_gets_a_gradient():
    centres, points = normal(40, 5), normal(70, 5)
    assert_gradient(inertia, centres, points)
    assert_gradient(lambda points: inertia(centres, points), points)
    gradient = wg.grad(inertia)
    assert_allclose(gradient(np.zeros((40, 5)), points), np.tile(-2 * points.sum(0) / 40, (40, 1)))
    points[3, 1] = np.nan
    assert np.isnan(gradient(centres, points)).all()


@pytest.mark.parametrize("count", [9001, thorough(8192), thorough(12_000)])
def test_a_loop_over_rows_that_stay_apart(count):
    def orbits(q, mass, steps):
        p, t = np.zeros_like(q), 0.0
        for k in range(steps):
            p = p - q / (mass * np.sum(q * q, 0) + k + 1)
            q, t = q + t * p, t + 0.125
        return q, p, t

    def coupled(q, mass, steps):
        for _ in range(steps):
            q = q / 2 + mass * q[:, :1]
        return q

    args = normal(2, count), np.linspace(1, 2, count)
    assert "wg.map" in wg.jit(orbits).ir(*args, 5, stage="optimized")
    for program in (orbits, coupled):
        for steps in (0, 7):
            for found, expected in zip(wg.jit(program)(*args, steps), program(*args, steps), strict=True):
                assert_array_equal(found, expected)


def test_a_jacobian_of_points_in_space():
    points, corners = normal(300, 3), np.random.default_rng(0).integers(0, 300, (200, 2))

    def lengths(p):
        moved = points
        for k in range(len(p) // 4):
            moved = moved + np.sin(moved[:, ::-1] * p[k]) * p[k + 3 : k + 6]
        moved[corners[:50, 0]] = np.concatenate([moved[:50, :1], p[-2:] * moved[50:100, 1:]], 1)
        ends = moved[corners].reshape(200, 6)
        return (ends[:, :3] - ends[:, 3:]) ** 2 @ p[:3]

    p = normal(40) / 4
    assert "3x40xf64" in wg.jacfwd(lengths).ir(p, stage="optimized")
    assert_allclose(wg.jacfwd(lengths)(p) @ p, slope(lambda t: lengths(p + t * p)), rtol=1e-6, atol=1e-8)


def test_a_stack_of_products():
    def fit(factors, x):
        z = np.einsum("kij,nkj->nki", np.exp(factors / 9), x[:, None] - factors[:, 0])
        return np.sum(np.log(np.sum(z**2, axis=2).max(axis=1))) + np.sum(factors**3)

    assert_gradient(fit, normal(16, 8, 8), normal(2100, 8))


@pytest.mark.parametrize("shape", [(600,), (30, 41), thorough((13, 12, 20))])
def test_rolls_and_pads(shape):
    def program(u):
        flux = u * (1 - u)
        padded = np.pad(u, 1, "edge")[(slice(2, None),) * u.ndim]
        return np.roll(flux, 1, 0) - np.roll(np.roll(u, -2, -1) * flux, 3, -1) + padded + np.roll(u, 9, 0)

    x = normal(*shape)
    assert_array_equal(wg.jit(program)(x), program(x))
    assert_gradient(lambda x: np.sum(np.sin(program(x))), x)


@pytest.mark.parametrize("steps", [0, 9])
def test_a_matrix_that_each_step_multiplies_by(steps):
    def recurrence(w, h, steps):
        for _ in range(steps):
            h = np.tanh(w @ h) + h @ w / 9 + w[0]
        return np.sum(h**2)

    def plain(w, h, steps):
        for _ in range(steps):
            h = np.tanh(w @ h) + h @ w / 9
        return np.sum(h**2)

    args = normal(10, 10) / 3, normal(10), steps
    assert "ai,ak->ik" in wg.grad(plain).ir(*args, stage="optimized")
    for f in (plain, recurrence):
        assert_gradient(f, *args)


def triangular(ahead, reach):
    """Each step reads up to `reach` places past its own, and writes `ahead` places past it."""

    written, read = np.empty(1 + ahead), np.empty(reach)  # lengths are known at compile time

    def program(w):
        x = np.cos(w)
        for i in range(1, 20):
            x[i + len(written) - 1] = np.sin(w[: i + len(read)] @ x[: i + len(read)])
        return np.sum(x * x)

    return program


@pytest.mark.parametrize(("ahead", "reach"), [(0, 0), (0, 1), thorough(-1, 0), thorough(2, 2), thorough(2, 1)])
def test_a_tape_keeps_only_what_is_overwritten(ahead, reach):
    program, w = triangular(ahead, reach), normal(24)
    assert_gradient(program, w)
    assert_gradient(lambda w: np.sum(np.sin(wg.grad(program)(w))), w)
    assert ("wg.concatenate" in wg.grad(program).ir(w, stage="differentiated")) == (reach > ahead)


def test_a_stack_is_decomposed_once():
    gradient = wg.grad(lambda stack: np.sum(np.linalg.eigh(stack)[1] ** 4))
    assert gradient.ir(normal(100, 4, 4), stage="optimized").count("wg.eigh") == 1


def test_transposed_views_and_their_products_with_themselves():
    def program(a, cube):
        centred = a.T - a.T.mean(1, keepdims=True)
        moved = np.exp(cube.transpose(2, 0, 1))
        return centred @ centred.T, a @ a.T, moved.sum(1), moved.max(0), moved * cube[:, 0].T[..., None]

    args = normal(140, 130), normal(30, 20, 40)
    for found, expected in zip(wg.jit(program)(*args), program(*args), strict=True):
        assert_allclose(found, expected, atol=1e-11)
