"""Each way that code is mapped to threads gives what the CPU does. No size here fills its last block."""

import ctypes
import math
import re

import numpy as np
import pytest
import scipy.linalg
from against_the_cpu import assert_agrees, assert_close, normal, uploaded
from scipy import sparse, special
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

import wengert as wg
from benchmarks import models
from benchmarks.races import RACES
from wengert.compiler.backends.cuda import PRELUDE
from wengert.passes.thresholds import Thresholds, using

TIMES = np.linspace(0.0, 4.0, 32)


def decay(p, y):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - y


def rate(y):
    return wg.least_squares(decay, np.array([1.5, 0.8, 0.3]), args=(y,), method="lm", tol=1e-10).x[1]


def _batches(make):
    """One that needs several blocks, and an empty one."""
    return [(make(131),), (make(0),)]


WORKLOADS = {
    "call_overhead": [(normal(4),)],
    "grad_1k": [(normal(1000),)],
    "jacobian_aos": _batches(models.particles),
    "jacobian_soa": _batches(lambda count: models.particles(count).T.copy()),
    "nested_small": [models.mlp_inputs(2, 4, 10)],
    "nested_wide": [models.mlp_inputs(8, 64, 70)],
    "dense_mlp": [models.mlp_inputs(40, 70, 50)],
    "ode_loop": [(np.array([1.5, 1.0, 1.0, 3.0]), 1 + 0.1 * normal(100, 2))],
    "mixture": [models.mixture_inputs(70, 5, 4)],
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_benchmark(cp, name):
    assert_agrees(cp, RACES[name].ours, *WORKLOADS[name])


@pytest.mark.thorough
def test_batched_newton(cp):
    assert_agrees(cp, wg.vmap(models.start_for), *_batches(models.particles))


@pytest.mark.thorough
def test_batched_fits_and_their_derivatives(cp):
    data = 2 * np.exp(-TIMES) + 0.5 + 0.02 * normal(70, 32)
    assert_agrees(cp, wg.vmap(wg.value_and_grad(rate)), (data,), rtol=1e-7)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "solve",
    [
        lambda a: wg.minimize(lambda x: np.sum(np.cosh(x - a)), np.zeros(2), bounds=(0, 3)).x[0],
        lambda a: quad(lambda x: x**-0.5 * np.exp(a * x) * (x < a + 4), 0, 5)[0],
        lambda a: brentq(lambda x: x**3 + x - a, -9, 9),
    ],
    ids=["minimize", "quad", "brentq"],
)
def test_batched_minima_integrals_and_roots(cp, solve):
    assert_agrees(cp, wg.vmap(wg.value_and_grad(solve)), (normal(5),), rtol=1e-7)


@pytest.mark.thorough
@pytest.mark.parametrize(("method", "stop"), [("RK45", None), ("Radau", None), ("RK45", 1.5)])
def test_batched_differential_equations_and_their_derivatives(cp, method, stop):
    def last(k):
        def change(t, y):
            return [(1 if stop is None or t < stop * k[0] else 0) - k[0] * y[0], y[0] - k[1] * y[1] ** 2]

        return solve_ivp(change, (0, 4), [1, 0], method, TIMES, rtol=1e-8, atol=1e-10).y[1].sum()

    assert_agrees(cp, wg.vmap(wg.value_and_grad(last)), (np.exp(0.2 * normal(5, 2)),), rtol=1e-6)


def test_reductions(cp):
    def f(x):
        return np.sum(x * x), x / np.max(x), x.sum(0), x.min(1), np.argmax(x), np.any(x > 3, axis=1), x[:0].sum()

    assert_agrees(cp, f, (normal(70, 131),), (np.where(normal(70, 131) > 3.5, np.nan, 1.0),))


@pytest.mark.thorough
def test_sums_over_a_long_first_axis_are_split(cp):
    def f(x, y):
        some = x[x[:, 0] > 0]
        narrow = x.astype(np.float32).sum(0)
        return x.sum(0), x.max(0), np.argmin(x, 0), np.any(x > 3, 0), x[:, :3].T @ y, some.sum(0), y.sum(0), narrow

    x = normal(9001, 5)
    assert_agrees(cp, f, (x, normal(9001, 2)), (-abs(x), np.where(x[:, :2] > 3, np.nan, 1.0)))
    assert_agrees(cp, lambda x: (x.sum((0, 1)), x.prod(1), wg.vmap(lambda m: m.sum(0))(x)), (normal(3, 301, 4),))


def test_a_long_sum_keeps_the_device_busy():
    driver = wg.jit(lambda x: x.sum(0)).ir(wg.Spec((10**6, 50)), stage="driver")
    assert [int(count) for count in re.findall(r"launch\(\w+, c(\d+)_", driver)] == [131050, 4050, 50]


@pytest.mark.thorough
def test_large_sorts_are_left_to_cupy(cp):
    def f(x, rows):
        slope = wg.grad(lambda x: np.sort(x) @ np.arange(len(x)))(rows.ravel())
        each = wg.vmap(wg.vmap(np.argsort))(np.stack([x, -x, x, x]).reshape(2, 2, -1))
        return np.sort(x), np.argsort(x > 0), np.sort(x[x > 1]), np.median(rows, 0), slope, each

    x, rows = np.where(normal(1100) > 2, np.nan, np.round(normal(1100), 1)), normal(60, 20)
    driver = wg.jit(f).ir(x, rows, stage="driver")
    assert "cupy_sort" in driver and "for " not in driver
    assert_agrees(cp, f, (x, rows), (0 * x, rows))


@pytest.mark.thorough
def test_large_fourier_transforms_are_left_to_cupy(cp):
    def power(x):
        return np.sum(np.fft.rfft(x).imag ** 3)

    def f(x):
        curvature = wg.jvp(wg.grad(power), (x[0],), (x[1],))
        narrow = np.fft.ifft((x[0] + 1j * x[1]).astype(np.complex64), norm="ortho")
        return np.fft.irfft(x), narrow, wg.vmap(wg.grad(power))(x), curvature

    x = normal(2, 1031)
    driver = wg.jit(f).ir(x, stage="driver")
    assert "cupy_fourier" in driver and "for " not in driver
    assert_agrees(cp, f, (x,), (0 * x,))


@pytest.mark.thorough
def test_what_is_left_to_cupy_has_a_source_in_numpy():
    def f(x):
        return np.sort(np.fft.ifft(x).imag)

    names = {}
    exec(wg.jit(f, device="cuda").source(normal(1100)), names)
    np.testing.assert_allclose(names["f"](normal(1100)), f(normal(1100)), atol=1e-14)


def test_a_thread_takes_several_iterations_when_blocks_run_out(cp):
    f = wg.vmap(lambda z: np.stack([z[1] * z[2], z[0] - z[1]]))
    with using(Thresholds(most_blocks=3, most_stateful_blocks=2)):
        assert_agrees(cp, lambda z, a: (f(z), np.sum(z), a.sum(1)), (normal(701, 3), normal(45, 50)))


def climb(x):
    while x < 50:
        x = x * 1.1 + (0.01 * np.sin(x) if x > 9 else 0.2)
    return x


def test_divergent_loops_and_their_tapes(cp):
    assert_agrees(cp, wg.vmap(wg.value_and_grad(climb)), *_batches(lambda count: 30 * abs(normal(count))))


def diffuse(u):
    return u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1) - u**3)


@pytest.mark.thorough
def test_a_warp_takes_a_large_sample_with_its_tape_and_its_errors(cp):
    def f(u):
        if u[0] > 9:
            raise ValueError(f"{u[0]} is too hot")
        while np.sum(u * u) > 60:
            u = diffuse(u)
        return np.sum(diffuse(u) ** 2)

    batched, u = wg.vmap(wg.value_and_grad(f)), normal(35, 250)
    assert "for_the_warp(" in batched.ir(u, stage="cuda").removeprefix(PRELUDE)
    assert_agrees(cp, batched, (u,), (0 * u,))
    u[[20, 30], 0] = 10, 11
    with pytest.raises(ValueError, match=r"10\.0 is too hot"):
        batched(cp.asarray(u))


@pytest.mark.thorough
@pytest.mark.parametrize("length", [300, 700])
def test_a_frame_reuses_its_slots_and_leaves_the_rest_to_the_heap(cp, length):
    def f(u):
        for _ in range(8):
            u = np.cumsum(u)[::-1] / length + u
        return u @ u

    source = wg.vmap(f).ir(normal(35, length), stage="cuda")
    assert 0 < source.count(f"[{length}];") * length * 8 <= Thresholds().frame_bytes
    assert ("wg::allocate" in source) == (length > 512)
    assert_agrees(cp, wg.vmap(wg.value_and_grad(f)), (normal(35, length),))


def test_a_tape_that_the_host_keeps_between_launches(cp):
    def f(x):
        total = climb(x[0] ** 2)
        while np.sum(x * x) > 100:
            x = 0.7 * x + 0.1 * x[::-1] * np.tanh(total / 50)
        return np.sum(x**3)

    assert_agrees(cp, wg.value_and_grad(f), (normal(601),))


def test_gradients_of_shared_parameters(cp):
    def loss(table, scale, x, rows):
        def sample(x, row):
            return climb(1 + (x * table[row]) ** 2) * scale + np.sum(np.sin(table * x))

        return np.sum(wg.vmap(sample)(x, rows))

    assert_agrees(cp, wg.grad(loss, (0, 1)), (normal(200), np.array(0.3), normal(150), np.arange(150) % 7))


def test_scatters_that_collide(cp):
    def f(x, places, values):
        last, sums, counts = x.copy(), x.copy(), np.zeros(len(x), np.int8)
        last[places] = values
        np.add.at(sums, places, values)
        np.add.at(counts, places, 1)
        return last, sums, counts, wg.grad(lambda x: np.sum(x[places] ** 2))(x)

    assert_agrees(cp, f, (normal(300), np.random.default_rng(0).integers(-300, 300, 2001), normal(2001)))


def test_run_time_lengths(cp):
    assert_agrees(cp, lambda x: (x[x > 0] ** 2, np.sort(x)[:9]), (normal(701),), (-abs(normal(701)),))


def test_long_scans(cp):
    def f(x):
        runs, run, decayed, last = np.zeros(len(x), int), 3, 0.0, np.False_
        for i in range(len(x)):
            run = np.where(x[i] < 2.5, run + 1, 0)[()]
            runs[i // 2], last = run + last, x[i] > 0
        for value in x:  # this one must stay in order
            decayed = 0.5 * decayed + value
        slope = wg.grad(lambda x: np.sum(np.sin(np.cumsum(x))))(x)
        return runs, run, decayed, slope, np.maximum.accumulate(x), np.cumsum(x[x > 0])

    assert_agrees(cp, f, (normal(5001),), (-abs(normal(5001)),))


@pytest.mark.thorough
def test_the_chunks_of_a_very_long_scan_are_scanned_too(cp):
    def f(x):
        return np.cumsum(x), np.maximum.accumulate(x), np.flatnonzero(x > 0)

    with using(Thresholds(scan_iterations=130)):
        assert_agrees(cp, f, (normal(33_001),))


def test_a_loop_that_keeps_elements_apart_is_one_launch(cp):
    def paths(x, kicks, steps):
        for k, (kick, step) in enumerate(zip(kicks, steps, strict=True)):
            x = np.where(kick > -2, x + step * np.sin(x) * kick + steps[k - 1], 1)
        return x

    def f(a, x):
        slope = wg.grad(lambda a: np.sum(np.sin(np.cumsum(a, 1))))(a)
        return np.cumprod(a, 0), np.maximum.accumulate(a, 2), np.cumsum(a > 0, 0), slope, paths(x, a, a[:, 0, 0])

    a, x = normal(50, 41, 43), normal(41, 43)
    assert "for " not in wg.jit(f).ir(a, x, stage="driver")
    assert "wg::allocate" not in wg.jit(f).ir(a, x, stage="cuda")
    assert_agrees(cp, f, (a, x))


@pytest.mark.thorough
def test_a_few_long_rows_are_split_among_warps(cp):
    def f(x):
        return x.sum(1), np.argmax(x, 1), x.reshape(3, 3, -1).min((0, 2)), x[:, x[0] > -1].sum(1), x @ x[0]

    assert_agrees(cp, f, (normal(3, 30_003),), (np.full((3, 30_003), -2.0),))


def test_a_long_scan_over_rows(cp):
    def f(w, rows):
        total = 0.0
        for r in rows:
            total += np.sum(np.maximum(r * w, 0.1))
        return total

    assert_agrees(cp, wg.grad(f), (0.3, normal(2500, 3)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_integers_wrap_and_divide_as_in_numpy(cp, dtype):
    def f(a, b, k, flag):
        return (
            a * b + k,
            a // b,
            a % b,
            -a,
            abs(a),
            a << b,
            a >> b,
            np.where(flag, a, b),
            (a * 0.5).astype(int),
            a.max(),
        )

    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, -1, 1, 7, -7, 70], object).astype(int).astype(dtype)
    assert_agrees(cp, f, (np.repeat(ends, 80), np.tile(ends, 80), dtype(5), np.True_))


def test_float32_and_complex(cp):
    def f(x, z):
        slope = wg.grad(lambda z: np.sum(np.abs(z * z + x) ** 2))(z)
        return np.exp(x) % 0.3, np.log(x), np.sum(x * x), slope, np.sum(z), z[0]

    x = np.concatenate([[np.inf, np.nan, 0], normal(600)]).astype(np.float32)
    assert_agrees(cp, f, (x, normal(603) * (1 - 2j)), (np.ones_like(x), normal(603) + 1j))


@pytest.mark.thorough
def test_large_linear_algebra(cp):
    def f(a, b):
        square = a @ a.T + np.eye(len(a))
        sizes = np.linalg.slogdet(a)[1] + np.sum(np.linalg.cholesky(square)) + np.sum(np.linalg.svd(a)[1] ** 3)
        return sizes + np.sum(np.linalg.solve(a, b)) + np.sum(a[3:, 1:50] @ a[:49, 7:])

    assert_agrees(cp, wg.value_and_grad(f), (normal(70, 70), normal(70)), rtol=1e-8)


@pytest.mark.thorough
def test_vectors_match_up_to_sign(cp):
    def f(a, z):
        (w, v), (u, s, vh), (q, r) = np.linalg.eigh(z), np.linalg.svd(a), np.linalg.qr(z)
        values, vectors = np.linalg.eig(a[:4])
        error = np.abs(a[:4] @ vectors - vectors * values).max()
        return w, abs(v), abs(u[:, :4]), s, abs(vh), q @ r, np.linalg.inv(z), error < 1e-12

    assert_agrees(cp, f, (normal(6, 4), normal(5, 5) + 1j * normal(5, 5).T))


def test_a_batch_of_spectra_is_one_call_for_each(cp):
    def f(a):
        stretches = np.linalg.svd(a + 1, full_matrices=False)[1]
        w, v = np.linalg.eigh(a[:2] * stretches, "U")
        return np.sum(w**3) + v[0, 0] ** 2

    batched = wg.vmap(wg.value_and_grad(f))
    assert "for " not in batched.ir(normal(70, 3, 2), stage="driver")
    assert_agrees(cp, batched, *_batches(lambda count: normal(count, 3, 2)), rtol=1e-8)
    with pytest.raises(np.linalg.LinAlgError, match="SVD did not converge"):
        batched(cp.asarray(np.where(normal(70, 3, 2) > 2, np.nan, 1.0)))


@pytest.mark.thorough
def test_small_float32_eigenvalues_keep_their_digits(cp):
    def f(a):
        each = wg.vmap(lambda m: (scipy.linalg.svdvals(m), scipy.linalg.eigvalsh(m)))(np.stack([a, 2 * a]))
        return scipy.linalg.svdvals(a), scipy.linalg.eigvalsh(a), np.abs(scipy.linalg.eigvals(a)).min(), *each

    a = scipy.linalg.hilbert(5).astype(np.float32)
    for ours, theirs in zip(wg.jit(f)(cp.asarray(a)), wg.jit(f)(a), strict=True):
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-6, strict=True)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_views_and_of_no_terms(cp, dtype):
    def f(a, b):
        some = a[:, 0] > 0
        return a[3:, 1:60] @ b[:59, 7:], a.T @ b, a @ b.T, a[some].T @ b[some], a[some] @ b.T, a[:70].T @ b[:, :70].T

    a, b = normal(2, 90, 90).astype(dtype)
    assert "call.gemm" in wg.jit(f).ir(a, b, stage="driver")
    assert_agrees(cp, f, (a, b), (-abs(a), b))


def test_a_product_keeps_the_chain_rules_zeros(cp):
    def f(a, b):
        return np.sum(np.where(np.arange(60) > 0, a @ b, 0))

    b = normal(60, 60)
    b[5, 0] = np.inf
    slope = wg.grad(f)(*uploaded(cp, (normal(50, 60), b)))
    assert_close(cp, slope, np.tile(b[:, 1:].sum(1), (50, 1)))


@pytest.mark.thorough
def test_limits_at_singular_points(cp):
    def stiffness(p):
        return np.linalg.eigvals(np.array([[0, 1], [-p[0], -p[1]]])).prod().real

    def turned(w):
        angle = np.linalg.norm(w)
        return w + np.sin(angle) * np.cross(w / (angle + 1e-30), np.ones(3))

    np.testing.assert_allclose(wg.grad(stiffness)(cp.asarray(np.array([1.0, 2]))).get(), [1, 0], atol=1e-7)
    assert_agrees(cp, wg.vmap(wg.jacfwd(turned)), (normal(70, 3) * (np.arange(70) % 3)[:, None],), rtol=1e-8)


def test_a_small_matrix_that_is_singular_but_for_rounding_raises(cp):
    inverses = wg.vmap(np.linalg.inv)
    nearly = np.arange(1.0, 10.0).reshape(1, 3, 3) / 10 + np.diag([0, 0, 1e-9])
    np.testing.assert_allclose(inverses(cp.asarray(nearly)).get(), np.linalg.inv(nearly), rtol=1e-5)
    with pytest.raises(np.linalg.LinAlgError):
        inverses(cp.asarray(np.arange(1.0, 10.0).reshape(1, 3, 3) / 10))


@pytest.mark.thorough
def test_a_large_matrix_that_is_singular_raises_and_one_with_a_nan_does_not(cp):
    f, a = wg.jit(lambda a: (np.linalg.solve(a, a[1]), np.linalg.det(a))), normal(40, 40)
    graded = a * np.logspace(-6, 6, 40)
    assert_close(cp, f(cp.asarray(graded))[1], np.linalg.det(graded))
    for row in range(1, 9):
        with pytest.raises(np.linalg.LinAlgError):
            f(cp.asarray(np.vstack([a[row], a[1:]])))
    for spoilt in (np.where(a > 3, np.nan, a), np.nan * a):
        assert all(np.isnan(result.get()).all() for result in f(cp.asarray(spoilt)))


@pytest.mark.thorough
def test_random_numbers_are_drawn_on_the_host(cp):
    def noisy(x, rng):
        for _ in range(rng.integers(2, 5)):
            x = np.sin(x) * rng.normal(1, 0.1, x.shape)
        return x.sum()

    ours, theirs, x = np.random.default_rng(0), np.random.default_rng(0), normal(5)
    np.testing.assert_allclose(wg.grad(noisy)(cp.asarray(x), ours).get(), wg.grad(noisy)(x, theirs))
    assert ours.random() == theirs.random()


@pytest.mark.thorough
def test_callbacks_and_rare_special_functions_run_on_the_host(cp):
    opaque = wg.callback(np.arctan, vectorized=True, differences=True)
    assert_agrees(cp, wg.grad(lambda x: np.sum(special.jv(2, x) * special.wofz(x).imag * opaque(x))), [normal(5)])
    assert_agrees(cp, wg.vmap(lambda x: opaque(x) + special.airy(x)[1]), [normal(4, 3)])


@pytest.mark.thorough
def test_a_c_function_runs_on_the_host(cp):
    cube_root = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(math.cbrt)
    assert_agrees(cp, lambda x: x * cube_root(x[0]), [normal(5)])


def assembled(x):
    places = np.arange(len(x))
    return sparse.coo_array((np.tile(x, 2), (np.tile(places, 2), np.concatenate([places, places[::-1]])))).tocsr()


@pytest.mark.thorough
def test_sparse_matrices_and_rotations(cp):
    def f(x):
        turn = Rotation.from_rotvec(x[:3]) * Rotation.from_euler("xyz", x[3:])
        return np.sum((assembled(x) @ assembled(x) @ x) ** 2) + turn.apply(x[:3])[0]

    assert_agrees(cp, wg.value_and_grad(f), [normal(6)], [np.zeros(6)])


@pytest.mark.thorough
def test_scipys_objects_come_back_to_the_host_and_go_in_again(cp):
    x = normal(3) / 4
    matrix, turn = wg.jit(lambda x: (assembled(x), Rotation.from_rotvec(x)))(cp.asarray(x))
    np.testing.assert_allclose(matrix.toarray(), assembled(x).toarray())
    np.testing.assert_allclose(turn.as_rotvec(), x)
    both = wg.jit(lambda matrix, turn, x: matrix @ turn.apply(x), device="cuda")
    assert_close(cp, both(matrix, turn, cp.asarray(x)), matrix @ turn.apply(x))
