"""Linear algebra in each kind of code that it becomes, and at the points where the textbook's rules fail."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_rows, assert_slopes, quietly, slope, table, thorough

import wengert as wg
from wengert.dialects.text import from_text, functions_of
from wengert.passes.analysis.cost import calls_fortran, usual_ops

pytestmark = pytest.mark.usefixtures("rules_alone")


def _samples(n, dtype=np.float64):
    random = np.random.default_rng(n)

    def normal(*shape):
        parts = random.normal(size=(2, *shape))
        return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)

    shift = (3 * np.sqrt(n) * np.eye(n)).astype(dtype)
    matrices = {"a": normal(n, n) + shift[::-1], "spd": normal(n, n) + 2 * shift, "tall": normal(n + 1, n)}
    return {**matrices, "b": normal(n, 2)}


def _assert_gradient(function, x):
    direction = np.random.default_rng(0).normal(size=x.shape)
    expected = slope(lambda t: function(x + t * direction))
    assert_allclose(np.vdot(wg.grad(function)(x), direction), expected, rtol=1e-7)


def _loops(function, *args):
    return list(functions_of(from_text(function.ir(*args, stage="loops"))))[-1].body


FACTORS = table("""
    scipy.linalg.lu_factor(a), np.linalg.solve(a, b), np.linalg.solve(a.T, b[:, 0]), np.linalg.slogdet(a)
    np.linalg.cholesky(spd), np.linalg.qr(tall, "complete"), np.linalg.qr(tall.T)
""")
SPECTRA = table("""
    np.linalg.svd(tall), np.linalg.eigh(spd, "U"), scipy.linalg.eigh(spd), np.linalg.eig(a)
""")


@pytest.mark.parametrize(("n", "dtype"), [(9, np.float64), (30, np.float32)], ids=["loops", "lapack"])
def test_larger_factors(n, dtype):
    assert_rows(FACTORS, _samples(n, dtype), ulps=512)


def test_complex_factors():
    assert_rows(FACTORS + SPECTRA, _samples(3, np.complex128), ulps=512)


def test_derivatives_through_lapack():
    def function(a):
        return np.sum(np.linalg.solve(a, a[:, :2] ** 2)) + np.sum(np.linalg.cholesky(a))

    _assert_gradient(function, _samples(26)["spd"])


def test_derivatives_at_run_time_sizes():
    def function(a):
        kept = np.diag(a) > 0
        u, s, vh = np.linalg.svd(a[kept], full_matrices=False)
        return np.sum(np.linalg.solve(a[kept][:, kept], s)) + np.sum(u @ vh)

    _assert_gradient(function, _samples(4)["spd"] * [1, -1, 1, 1])


@pytest.mark.thorough
def test_complex_derivatives():
    def function(parts):
        z = parts[0] + 1j * parts[1]
        u, s, vh = np.linalg.svd(z)
        w, v = np.linalg.eigh(z)
        results = [u @ vh, s, (v * w**2) @ v.conj().T, np.linalg.eig(z)[1], np.linalg.qr(z).Q, np.linalg.slogdet(z)[0]]
        return sum([np.sum((result * (1 + 2j)).real) for result in results])

    _assert_gradient(function, np.random.default_rng(1).normal(size=(2, 2, 2)))


def test_jacobians_share_the_factors():
    a, b = _samples(4)["a"], np.arange(4.0)
    for transform in (wg.jacfwd, wg.jacrev):
        jacobian = transform(np.linalg.solve, 1)
        assert_allclose(jacobian(a, b), np.linalg.inv(a), atol=1e-15)
        assert jacobian.ir(a, b).count("wg.lu(") == 1
        assert "wg.map" not in jacobian.ir(a, b)


def test_reverse_over_reverse_sees_through_the_factors():
    def function(a):
        return np.sum(np.linalg.solve(a, a[0]) ** 2) + np.linalg.slogdet(a)[1]

    a, gradient = _samples(2)["a"], wg.grad(function)
    direction = np.array([[0.3, -1.0], [0.5, 0.2]])
    product = wg.grad(lambda x: np.sum(gradient(x) * direction))(a)
    assert_allclose(product, slope(lambda t: gradient(a + t * direction)), rtol=1e-7)


def test_a_stack_of_sides_shares_a_large_matrix():
    a, sides = _samples(70)["a"], np.random.default_rng(0).normal(size=(700, 70, 1))
    solve = wg.jit(np.linalg.solve)
    assert_allclose(solve(a, sides), np.linalg.solve(a, sides), atol=1e-14)
    assert "dtrsm" in solve.ir(a, sides, stage="loops")


def test_sparsity_passes_through_a_factorisation():
    def function(x):
        return np.concatenate([np.linalg.solve(x[:4].reshape(2, 2), x[4:6]), np.linalg.eigvalsh(x[6:].reshape(2, 2))])

    x = np.random.default_rng(0).normal(size=10)
    assert_allclose(wg.sparse_jacobian(function)(x).toarray(), wg.jacfwd(function)(x), atol=1e-13)


def test_small_systems_run_in_lanes_with_pivoting():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(37, 6, 6)), random.normal(size=(37, 6))
    a[:, 0, 0] = 0
    solve = wg.vmap(np.linalg.solve)
    assert_allclose(solve(a, b), np.linalg.solve(a, b[..., None])[..., 0], rtol=1e-9)
    usual = [op.name for op in usual_ops(_loops(solve, a, b))]
    assert "loop.lanes" in usual
    assert usual.count("loop.alloc") == 1
    a[20, 3] = a[20, 1]
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        solve(a, b)


def _singular_matrices(n, dtype):
    """Singular in exact arithmetic, so that only rounding decides whether a pivot is zero. Every tenth is regular."""
    random = np.random.default_rng(n)

    def whole(*shape):
        return random.integers(-4, 5, shape) + (1j * random.integers(-4, 5, shape) if dtype in "FD" else 0.0)

    def scales(*shape):
        return 2.0 ** random.integers(-12, 12, shape)

    found, steps = [], np.diff(np.eye(n), axis=0)
    for _ in range(20):
        thin, repeated, low = whole(n, n - 1), random.normal(size=(n, n)), np.tril(random.normal(size=(n, n)))
        repeated[-1], low[n // 2, n // 2] = repeated[0], 0
        graded = thin * scales(n, 1) * scales(n - 1)
        found += [thin @ whole(n - 1, n), thin @ whole(n - 1, n) * scales(n, 1) * scales(n), repeated, low]
        found += [thin @ thin.conj().T, graded @ graded.conj().T, thin * whole(n - 1) @ thin.T]
        found += [steps.T @ steps * random.random(), thin * random.random() @ whole(n - 1, n), 9 * np.eye(n) + low]
    return np.array(found, dtype)


def _raises(function, *args, **options):
    try:
        function(*args, **options)
    except np.linalg.LinAlgError:
        return True
    return False


def _numpy_verdicts(a):
    failures = [_raises(np.linalg.solve, a, a[0]), _raises(np.linalg.matrix_power, a, -1)]
    failures += [_raises(np.linalg.cholesky, a), _raises(np.linalg.cholesky, a, upper=True)]
    return np.array([*failures, np.linalg.det(a) == 0, np.linalg.slogdet(a).sign == 0, np.linalg.cond(a, 1) == np.inf])


def _scipy_verdicts(a):
    zeros = np.any(np.diag(scipy.linalg.lu_factor(a)[0]) == 0), scipy.linalg.det(a) == 0
    return np.array([_raises(scipy.linalg.inv, a), _raises(scipy.linalg.cholesky, a), *zeros])


SIZES = [(3, "d"), thorough(3, "f"), (13, "d"), thorough(30, "d"), thorough(4, "D"), thorough(8, "F")]


@pytest.mark.parametrize(("n", "dtype"), SIZES)
def test_singular_matrices_get_numpys_verdict(n, dtype):
    stack = _singular_matrices(n, dtype)
    expected = np.array([quietly(_numpy_verdicts, a) for a in stack])
    assert 0 < expected[:, 0].sum() < 0.9 * len(stack)
    assert_array_equal(wg.vmap(_numpy_verdicts)(stack), expected)


@pytest.mark.parametrize(("n", "dtype"), [SIZES[0], thorough(13, "d"), thorough(3, "f"), *SIZES[3:]])
def test_singular_matrices_get_scipys_verdict(n, dtype):
    stack = _singular_matrices(n, dtype)
    got, expected = wg.vmap(_scipy_verdicts)(stack), np.array([quietly(_scipy_verdicts, a) for a in stack])
    alike = slice(1, None) if scipy.__version__.startswith("1.17") else [2]  # later ones round in another order
    assert_array_equal(got[:, alike], expected[:, alike])
    assert got[expected[:, 0], 0].all()
    assert (np.linalg.matrix_rank(stack[got[:, 0]]) < n).all()  # where SciPy only warns, an error will do


def test_a_verdict_at_run_time_sizes_and_under_a_derivative():
    def leading(a, k):
        return _raises(np.linalg.inv, a[:k, :k]), wg.value_and_grad(np.linalg.det)(a)[0] == 0

    compiled = wg.jit(leading)
    for k, a in enumerate(_singular_matrices(3, "d")):
        size = np.int64(2 + k % 2)
        assert compiled(a, size) == (_raises(np.linalg.inv, a[:size, :size]), np.linalg.det(a) == 0)


def test_the_rare_path_leaves_batches_in_lanes_and_threads():
    def in_a_loop(a, b):
        x = np.empty_like(b)
        for k in range(len(a)):
            x[k] = np.linalg.solve(a[k], b[k])
        return x

    a, b = np.ones((50_000, 2, 2)), np.ones((50_000, 2))
    for function in (wg.vmap(scipy.linalg.solve), wg.jit(in_a_loop)):
        assert {"loop.lanes", "loop.tasks"} <= {op.name for op in usual_ops(_loops(function, a, b))}


@pytest.mark.parametrize("dtype", [np.float32, thorough(np.complex64)])
def test_numpy_computes_single_precision_in_double(dtype):
    rows = table("""
        np.linalg.solve(a, a[0] ** 2), np.linalg.inv(a), np.linalg.det(a), np.linalg.slogdet(a), np.linalg.cond(a, 1)
        np.linalg.cholesky(a), np.linalg.qr(a).R[-1, -1]
    """)
    assert_rows(rows, {"a": scipy.linalg.hilbert(4).astype(dtype)}, ulps=4, scaled=dtype is np.complex64)


def _with_rows(a, *replacements):
    """The determinant is linear in each row, so each of its derivatives is a sum of determinants."""
    total = 0.0
    for rows in itertools.permutations(range(len(a)), len(replacements)):
        changed = a.copy()
        for row, direction in zip(rows, replacements, strict=True):
            changed[row] = direction[row]
        total += np.linalg.det(changed)
    return total


@pytest.mark.parametrize("n", [3, 4])
def test_det_to_second_order_at_every_rank(n):
    random = np.random.default_rng(n)
    u, v = random.normal(size=(2, n, n))
    both = wg.jit(lambda a: wg.jvp(wg.grad(np.linalg.det), (a,), (v,)))
    low_rank = [random.normal(size=(n, rank)) @ random.normal(size=(rank, n)) for rank in range(n + 1)]
    for a in (*low_rank, np.eye(n), np.eye(n, k=1), np.diag(np.arange(n) * 1.0), np.ones((n, n))):
        gradient, product = both(a)
        assert_allclose(np.vdot(gradient, u), _with_rows(a, u), atol=1e-11)
        assert_allclose(np.vdot(product, u), _with_rows(a, u, v), atol=1e-11)


def test_values_have_derivatives_where_their_vectors_have_none():
    def function(a):
        return np.sum(np.linalg.svd(a)[1]), np.sum(np.linalg.eigh(a)[0] ** 2) / 2

    forward, reverse = wg.jacfwd(function), wg.jacrev(function)
    for jacobian in (forward, reverse):
        assert_allclose(jacobian(np.array([[4.0, 1.0], [1.0, 3.0]]))[0], np.eye(2), atol=1e-15)
        assert_allclose(jacobian(2 * np.eye(2)), [np.eye(2), 2 * np.eye(2)], atol=1e-15)


def test_least_squares_at_equal_singular_values():
    samples = {"a": np.eye(3, 2), "b": np.array([1.0, 2.0, 3.0])}
    assert_slopes(["np.linalg.lstsq(a, b)[0]"], samples)


def test_a_truncated_pseudoinverse_has_the_derivative_of_the_truncation():
    a = np.array([[3.0, 0.2, 0.1], [0.3, 2.0, -0.4], [0.1, 0.2, 0.5]])
    _assert_gradient(lambda x: np.sum(np.linalg.pinv(x, 0.4) * a), a)


@pytest.mark.parametrize("n", [2, 26])
def test_a_zero_stays_zero_through_a_matrix_of_nans(n):
    def solve(b, a):
        return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a, check_finite=False), b)

    @wg.jit
    def derivatives(a, b, zero):
        return wg.jvp(lambda x: solve(x, a), (b,), (zero,)), wg.vjp(lambda x: solve(x, a), b)[1](zero)[0]

    (x, tangent), cotangent = derivatives(np.full((n, n), np.nan), np.ones(n), np.zeros(n))
    assert np.isnan(x).all()
    assert_array_equal([tangent, cotangent], 0)


def test_lapack_is_never_given_an_infinity(capfd):
    a = np.ones((30, 30))
    a[3, 2] = np.inf
    assert np.isnan(wg.jit(np.linalg.svd)(a).S).all()
    assert capfd.readouterr() == ("", "")


def test_extreme_scales():
    samples = {"a": np.array([[3.0, 1.0], [4.0, 2.0]]), "scales": np.array([1e200, 1e200, 1e-200])}
    rows = table("""
        np.linalg.qr(a * 1e200).R / 1e200, np.linalg.qr(a * 1e-200).Q, np.linalg.solve(a * 1e-300, a * 1e-300)
        np.linalg.det(np.diag(scales)) / 1e200, scipy.linalg.expm(np.array([[a[0, 1], 1e8], [0, -1]])) / 1e8
    """)
    assert_rows(rows, samples, ulps=1024)


def test_a_bound_on_a_count_keeps_a_system_out_of_lapack():
    def leading(a, most):
        k = min(most, np.count_nonzero(a[0] > -9))
        return np.linalg.inv(a[:k, :k].reshape(k, k))

    a = _samples(4)["spd"]
    assert_allclose(wg.jit(leading)(a, 3), leading(a, 3), atol=1e-15)
    assert not calls_fortran(_loops(wg.jit(leading), a, 3))


def test_a_list_indexed_from_an_array_does_not_unroll_its_loop():
    def energy(x, kinds):
        total = 0.0
        for k, kind in enumerate(kinds):
            scale, shift = ((1.0, None), (2.0, x[0]))[kind]
            total += scale * np.linalg.det(x[k] if shift is None else x[k] + shift)
        return total

    x, kinds = np.random.default_rng(0).normal(size=(20, 2, 2)), np.arange(20) % 2
    assert_allclose(wg.jit(energy)(x, kinds), energy(x, kinds))
    assert wg.jit(energy).ir(x, kinds).count("wg.lu(") == 1


def test_products_of_tiny_run_time_sizes_share_their_loops():
    def function(a):
        rows = a[np.diag(a) > 0]
        return np.sum(np.sin(np.einsum("ij,jk,lk->il", rows, a, rows)))

    a = _samples(4)["spd"] * [0.1, -0.1, 0.1, 0.1]
    _assert_gradient(function, a)
    assert "@product" in wg.jit(function).ir(a, stage="loops")


def test_a_batch_shares_a_large_matrix_and_checks_it_once():
    a, sides = _samples(30)["a"], np.random.default_rng(0).normal(size=(700, 30))
    solve = wg.vmap(np.linalg.solve, (None, 0))
    assert_allclose(solve(a, sides), np.linalg.solve(a, sides.T).T, atol=1e-14)
    assert "tensor<30x1xf64>" not in solve.ir(a, sides)
    assert solve(0 * a, sides[:0]).shape == (0, 30)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        solve(0 * a, sides)


@pytest.mark.parametrize("mode", [wg.grad, wg.jacfwd])
def test_derivatives_keep_their_digits_at_extreme_scales(mode):
    x, (a, b) = np.array([3.0, 4.0]), np.split(np.random.default_rng(0).normal(size=(4, 4)), [3], 1)
    norms = mode(lambda x: np.linalg.norm(x) + np.linalg.norm(x, 3))
    fit = mode(lambda a, b, scale: scale * (np.linalg.lstsq(a, b)[0].sum() + scale * np.linalg.pinv(a).sum()))
    for scale in (1e200, 1e-160, 1e-200):
        assert_allclose(norms(scale * x), x / 5 + x**2 / 91 ** (2 / 3), rtol=1e-14)
    for scale in (1e120, 1e-120):
        assert_allclose(fit(scale * a, scale * b, scale), fit(a, b, 1.0), rtol=1e-12)
    fit = mode(lambda a, b: np.linalg.lstsq(a, b)[0].sum())
    assert_allclose(fit(1e200 * a, 1e200 * b), 1e-200 * fit(a, b), rtol=1e-12)


def test_the_derivatives_of_std_keep_their_digits_at_extreme_scales():
    x, slopes = np.array([1.0, 2.0, 6.0]), wg.grad(lambda x: np.std(x) + np.nanstd(x, ddof=1))
    for scale in (1.0, 1e200, 1e-160, 1e-200):
        assert_allclose(slopes(scale * x), (x - 3) / 14**0.5 * (3**-0.5 + 2**-0.5), rtol=1e-14)


def test_the_exponential_of_a_stiff_triangle_keeps_its_slow_rates():
    rates = np.array([1e20, 1.0, 1e-3])
    chain = np.diag(-rates) + np.diag(rates[:2], -1)
    assert_allclose(wg.jit(lambda a: scipy.linalg.expm(a))(chain), scipy.linalg.expm(chain), rtol=1e-13)


@pytest.mark.parametrize("name", ["solve_discrete_are", thorough("solve_continuous_are")])
def test_riccati_equations_in_any_units(name):
    random, solve = np.random.default_rng(0), getattr(scipy.linalg, name)
    compiled = wg.jit(lambda *given: solve(*given))
    for _ in range(50):
        a, b, units = random.normal(size=(3, 3)), random.normal(size=(3, 1)), 10 ** random.uniform(-4, 4, 3)
        q, r, both = np.eye(3), 10 ** random.uniform(-3, 3, (1, 1)), np.outer(units, units)
        expected = solve(a, b, q, r)
        got = compiled(a * units / units[:, None], b / units[:, None], q * both, r) / both
        assert_allclose(got, expected, atol=1e-7 * np.abs(expected).max())
        a[-1], b[-1], basis = [0, 0, 2], 0, random.normal(size=(3, 3))
        with pytest.raises(np.linalg.LinAlgError):  # nothing steers the last mode, which is unstable
            compiled(basis @ a @ np.linalg.inv(basis), basis @ b, q, r)


def test_a_singular_banded_matrix_raises_and_a_badly_scaled_one_does_not():
    solve, random = wg.jit(lambda ab: scipy.linalg.solve_banded((2, 2), ab, np.ones(6))), np.random.default_rng(0)
    for _ in range(50):
        a = -np.triu(np.tril(random.integers(1, 10, (6, 6)), 2), -2) * (1 - np.eye(6))
        a -= np.diag(a.sum(1))
        regular = (a + np.eye(6)) * 10.0 ** random.integers(-20, 20, (6, 1))
        singular, scaled = (
            np.array([np.pad(np.diag(m, k), (max(k, 0), max(-k, 0))) for k in range(2, -3, -1)]) for m in (a, regular)
        )
        assert _raises(solve, singular)
        assert_allclose(solve(scaled), np.linalg.solve(regular, np.ones(6)), rtol=1e-9)


def test_every_norm_has_derivative_zero_at_zero():
    def norms(a):
        return sum(np.linalg.norm(a, p) for p in (None, 1, 2, "nuc")) + np.linalg.norm(a[0], 1.5)

    assert_array_equal(wg.grad(norms)(np.zeros((2, 2))), 0)


@pytest.mark.parametrize("mode", [wg.hessian, lambda f: wg.jacrev(wg.jacrev(f))])
def test_a_smooth_function_of_repeated_values_has_its_hessian(mode):
    def spectral(a):
        return np.sum(np.log(np.linalg.eigvalsh(a + a.T))) + np.sum(np.linalg.svd(a)[1] ** 2)

    expected = wg.hessian(lambda a: np.linalg.slogdet(a + a.T)[1] + np.sum(a**2))
    q, hessian = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0], mode(spectral)
    for a in (np.eye(3), q @ np.diag([1.0, 1.0, 3.0]) @ q.T):
        assert_allclose(hessian(a), expected(a), atol=1e-6)


def test_real_eigenvalues_are_complex_and_grad_says_so():
    a = np.array([[2.0, 1.0], [0.5, -3.0]])

    def usual(a):
        w = np.linalg.eigvals(a)
        return np.max(np.abs(w)) + np.max(w.real) ** 2 + (np.sort(w)[0] * np.max(w) + np.sum(w)).real

    assert_allclose(wg.jit(usual)(a), usual(a))
    assert_allclose(np.sum(wg.grad(usual)(a) * a.T), slope(lambda t: usual(a + t * a.T)), rtol=1e-7)
    with pytest.raises(TypeError, match=r"take its `\.real`.*eigvals give complex"):
        wg.grad(lambda a: np.max(np.linalg.eigvals(a)))(a)
