"""Functions of NumPy and SciPy that have no composite, and are compiled from their own source."""

import numpy as np
import pytest
from differential import assert_agrees, assert_differentiates
from oracles import thorough
from scipy import integrate, interpolate, optimize, signal, special, stats
from scipy.optimize import elementwise

import wengert as wg

X = np.array([0.3, 1.2, 2.1, 0.7, 0.4, 1.5, 0.9, 1.9])
GRID = np.linspace(0, 2, 8)
FROZEN = stats.gumbel_r(0.5, 2.0)

PROGRAMS = {
    "rosen": lambda x: optimize.rosen(x),
    "skew": lambda x: stats.skew(x),
    "zscore": lambda x: stats.zscore(x),
    "genextreme": lambda x: stats.genextreme.logpdf(x, -x[0], loc=x[1], scale=x[2]),
    "frozen outside": lambda x: FROZEN.cdf(x),
    "a method that the composite lacks": lambda x: stats.laplace.cdf(x, 1.0, x[0]),
    "an argument that it lacks": lambda x: special.logsumexp(x + 1j * x[::-1]).imag,
    "butter": lambda x: np.concatenate(signal.butter(2, x[0])),
    "welch": lambda x: signal.welch(x, nperseg=4)[1],
    "pchip": lambda x: interpolate.PchipInterpolator(GRID, x)(x[:3] - 0.35),
    "descending pieces": lambda x: interpolate.PPoly(x[:6].reshape(3, 2), [2.0, 1.0, 0.0])(x, 1),
    "fixed_quad": lambda x: integrate.fixed_quad(lambda t: np.exp(x[0] * t), 0, x[1])[0],
    "chebyshev": lambda x: np.polynomial.Chebyshev(x[:3])(x),
}


@pytest.mark.parametrize("name", [name if name == "rosen" else thorough(name) for name in PROGRAMS])
def test_values_and_derivatives(name):
    assert_agrees(PROGRAMS[name], [(X,)])
    assert_differentiates(PROGRAMS[name], [(X,)])


def test_the_steps_of_a_search_are_not_differentiated():
    with pytest.raises(wg.CompileError, match=r"scipy\.optimize\.golden .* not be that of its solution"):
        wg.grad(lambda a: optimize.golden(lambda x: (x - a) ** 2))(1.0)


def test_a_refusal_names_the_function_that_was_called():
    with pytest.raises(
        wg.CompileError, match=r"^scipy\.signal\.find_peaks is not supported .* in its source"
    ) as raised:
        wg.jit(lambda x: signal.find_peaks(x)[0])(X)
    assert "wg.overload" in raised.value.remedy


@pytest.mark.thorough
def test_elementwise_searches_move_their_points_and_report_bad_brackets():
    def lowest(a):
        return elementwise.find_minimum(lambda z, a: np.exp(z) - a * z, (-3, 0, 3), args=(a,))

    a = np.array([1.0, 2.0])
    np.testing.assert_allclose(wg.jacobian(lambda a: lowest(a).x)(a), np.diag(1 / a), rtol=1e-9)
    assert list(wg.jit(lambda a: lowest(a).status)(a**9)) == list(lowest(a**9).status) == [0, -1]
    roots = wg.jit(lambda high: elementwise.find_root(lambda z: z * z - 4, (0, high)).x)(np.array([1.0, 2.0, 3.0]))
    np.testing.assert_array_equal(roots, [np.nan, 2, 2])
