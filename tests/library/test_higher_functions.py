"""The slopes of special functions and of matrix functions, where the usual formulas have none."""

import ast
import math

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from oracles import table, thorough
from scipy import special
from tables import higher_functions

import wengert as wg
from wengert.library.scipy.special.slopes import ROWS


def test_every_row_of_slopes_is_in_the_tables():
    rows = [row for group in higher_functions.SMOOTH.values() for row in table(group)]
    names = {node.attr for row in rows for node in ast.walk(ast.parse(row)) if isinstance(node, ast.Attribute)}
    assert {name for name in ROWS if name[0] != "_"} <= names


def _voigt(x, sigma, gamma):
    z = (x + 1j * gamma) / (sigma * mpmath.sqrt(2))
    return (mpmath.exp(-z * z) * mpmath.erfc(-1j * z)).real / (sigma * mpmath.sqrt(2 * mpmath.pi))


@pytest.mark.parametrize(
    ("ours", "exact", "points"),
    [
        (lambda x: special.jv(2, x), lambda x: mpmath.besselj(2, x), [0, 1e-9, 50]),
        (special.ellipk, mpmath.ellipk, [0, 1e-9, 1 - 1e-9, -1e6]),
        thorough(special.ellipe, mpmath.ellipe, [0, 1e-9, 1 - 1e-9, -1e6]),
        thorough(lambda m: special.ellipkinc(5.0, m), lambda m: mpmath.ellipf(5, m), [0, 0.99]),
        thorough(lambda m: special.ellipj(0.8, m)[0], lambda m: mpmath.ellipfun("sn", 0.8, m).real, [0, 1]),
        thorough(lambda x: special.spherical_jn(1, x), lambda x: x / 3 * mpmath.hyp0f1(2.5, -x * x / 4), [0, -1e-9]),
        thorough(lambda x: special.lambertw(x).real, mpmath.lambertw, [0, -0.36, 1e100]),
        thorough(lambda x: special.sici(x)[0], mpmath.si, [0, 1e-9, 1]),
        thorough(special.spence, lambda x: mpmath.polylog(2, 1 - x), [1, 1 + 1e-9, 1e-9]),
        thorough(special.dawsn, lambda x: x * mpmath.hyp1f1(1, 1.5, -x * x), [0, 20, 30, 1e8]),
        thorough(lambda x: special.voigt_profile(x, 1.0, 0.5), lambda x: _voigt(x, 1, 0.5), [0, 30, 1e6]),
        thorough(special.zeta, mpmath.zeta, [0, -0.5, -2, 1.001, 60]),
        thorough(lambda a: special.hyp1f1(a, 1.5, -20.0), lambda a: mpmath.hyp1f1(a, 1.5, -20), [0, -2, 1.5]),
        thorough(lambda n: special.binom(n, 3), lambda n: n * (n - 1) * (n - 2) / 6, [0, 1, 200]),
        thorough(lambda z: special.poch(z, 2), lambda z: z * (z + 1), [0, -1, -3, 300]),
    ],
)
def test_two_orders_keep_their_digits_at_zero_and_far_out(ours, exact, points, rules_alone):
    first, second = wg.vmap(wg.value_and_grad(wg.grad(ours)))(np.array(points, float))
    with mpmath.workdps(150):
        expected = np.array([[float(mpmath.diff(exact, x, n).real) for x in points] for n in (1, 2)])
    assert_allclose(first, expected[0], rtol=1e-9, atol=1e-100)
    assert_allclose(second, expected[1], rtol=1e-7, atol=1e-15)


def test_a_missing_slope_is_refused_only_if_it_is_needed():
    for f in (lambda v: special.jv(v, 2.0), special.kolmogorov):
        with pytest.raises(wg.CompileError, match="no derivative by its argument 1"):
            wg.grad(f)(0.5)
    assert_allclose(wg.grad(lambda x, v: special.jv(v, x) * special.kolmogorov(v))(2.0, 0.0), -special.j1(2))


def test_there_is_no_slope_outside_the_domain():
    assert np.isnan(wg.grad(special.exp1)(-1.0)) and np.isnan(special.exp1(-1.0))


@pytest.mark.thorough
def test_they_are_elementwise_to_threads_batches_and_patterns():
    x = np.linspace(0, 5, 20_000).reshape(-1, 2)
    jacobians = wg.batched_jacobian(lambda x: special.jv(0, x), vectorized=True)(x)
    assert_allclose(jacobians, -special.j1(x)[:, None] * np.eye(2), atol=1e-15)
    assert wg.sparse_jacobian(lambda x: special.airy(x)[0])(x[:9, 1]).nnz == 9


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (scipy.linalg.logm, lambda e: e, lambda e: -e @ e),
        (lambda a: scipy.linalg.fractional_matrix_power(a, 0.25), lambda e: e / 4, lambda e: e @ e * (-3 / 16)),
        (lambda a: scipy.linalg.polar(a)[1], lambda e: (e + e.T) / 2, lambda e: e.T @ e - (e + e.T) @ (e + e.T) / 4),
    ],
)
def test_matrix_functions_follow_their_series_at_the_identity(f, first, second, rules_alone):
    e = np.arange(9.0).reshape(3, 3) ** 2 / 50

    def slope(t):
        return wg.jvp(lambda t: f(np.eye(3) + t * e), (t,), (1.0,))[1]

    assert_allclose(wg.jvp(slope, (0.0,), (1.0,)), [first(e), second(e)], atol=1e-13)


@pytest.mark.thorough
def test_a_logarithm_that_would_not_be_real_raises():
    logm = wg.jit(scipy.linalg.logm)
    assert_allclose(logm(np.array([[0.0, -1], [1, 0]])), [[0, -math.pi / 2], [math.pi / 2, 0]], atol=1e-14)
    for diagonal in ([1.0, -1.0], [1.0, 0.0], [1.0, np.nan]):
        with pytest.raises(np.linalg.LinAlgError, match="zero or negative"):
            logm(np.diag(diagonal))
