"""The special functions against mpmath: values over their range, and derivatives where formulas lose their digits."""

import math
import subprocess
import sys

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_rows, define, quietly, table
from scipy import special, stats
from test_elementary import Points, ulps

import wengert as wg

pytestmark = pytest.mark.usefixtures("rules_alone")

INF = math.inf


def ndtri(p):
    if p > 0.5:
        return -ndtri(1 - p)
    return p - 0.5 if p == 0.5 else mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), special.ndtri(float(p)))


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 1e3 else mp.exp(x * x) * mp.erfc(x)


def log_ndtr(x):
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2 if x < 0 else mp.log1p(-mp.ncdf(-x))


def gammaln(x):
    return mp.loggamma(x).real


def betaln(a, b):
    with mp.extraprec(int(abs(mp.log(abs(a / b), 2)))):
        return gammaln(a) + gammaln(b) - gammaln(a + b)


def polygamma(n, x):
    """mpmath would take a step for each unit left of 0."""
    if x > 0:
        return mp.psi(n, x)
    return (-1) ** n * mp.psi(n, 1 - x) - mp.pi * mp.diff(mp.cot, mp.pi * (x - mp.nint(x)), n, relative=True) * mp.pi**n


def softplus(x):
    return mp.log1p(mp.exp(x)) if x < 0 else x + mp.log1p(mp.exp(-x))


EXACT = {
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": erfcx,
    "erfinv": mp.erfinv,
    "erfcinv": lambda x: -ndtri(x / 2) / mp.sqrt(2),
    "ndtr": mp.ncdf,
    "log_ndtr": log_ndtr,
    "ndtri": ndtri,
    "gamma": mp.gamma,
    "gammaln": gammaln,
    "digamma": mp.digamma,
    "betaln": betaln,
    "beta": lambda a, b: mp.exp(betaln(a, b)) * mp.sign(mp.gamma(a) * mp.gamma(b) * mp.gamma(a + b)),
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "log_expit": lambda x: -softplus(-x),
    "softplus": softplus,
    "exprel": lambda x: mp.expm1(x) / x if x else mp.one,
    "entr": lambda x: -x * mp.log(x),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "rel_entr": lambda x, y: x * mp.log(x / y),
    "kl_div": lambda x, y: x * mp.log(x / y) - x + y,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
}

# For each function: the error in ulp that it may have where SciPy's is less, and its seams, roots and limits.
ACCURACY = {
    "erf": (2, [1, 4, 6]),
    "erfc": (3, [3, 10, 27]),
    "erfcx": (3, [3, 9, 26.6]),
    "erfinv": (4, [0.9987, 1]),
    "erfcinv": (4, [0.00124, 2e-15, 1, 2]),
    "ndtr": (3, [1, 8, 38]),
    "log_ndtr": (4, [1, 8, 38]),
    "ndtri": (4, [0.00062, 0.5, 1]),
    "gamma": (6, [0.5, 1, 1.5, 2, 8, 35, 171.6, 180]),
    "gammaln": (6, [0.5, 1, 1.5, 2, 2.5, 8]),
    "digamma": (4, [1, 1.4616321449683622, 2, 8]),
    "expit": (3, [37, 100, 745]),
    "logit": (3, [0.25, 0.5, 1]),
    "log_expit": (2, [37, 100, 745]),
    "exprel": (3, [1, 88, 709]),
    "entr": (2, [1]),
    "i0": (10, [20, 90, 709]),
    "i1": (10, [20, 90, 709]),
    "i0e": (10, [20]),
    "i1e": (10, [20]),
}


def assert_accurate(function, exact, bound, *operands, floor=lambda *point: 0):
    """No worse than `bound`, or than SciPy at its worst nearby. SciPy says where the poles and the limits are.

    Where terms cancel, `floor` is the size below which errors are absolute.
    """
    got, rough = wg.jit(lambda *xs: function(*xs))(*operands), quietly(function, *operands)
    assert got.dtype == rough.dtype
    assert_array_equal(np.isnan(got), np.isnan(rough))
    info, errors = np.finfo(operands[0].dtype), []
    with mp.workprec(120):
        for ours, theirs, *point in zip(*(x.tolist() for x in (got, rough, *operands)), strict=True):
            if not all(0 < abs(x) < INF for x in point) or (ours == theirs and not 0 < abs(ours) < INF):
                assert_allclose(ours, theirs, rtol=2 * info.eps, err_msg=f"at {point}")
            elif not math.isnan(theirs):
                true = exact(*map(mp.mpf, point))
                shift = mp.sign(true) * floor(*point)
                errors.append((point, *(ulps(y + shift, true + shift, info) for y in (ours, theirs))))
    errors.sort()
    for k, (point, error, _) in enumerate(errors):
        nearby = max(theirs for _, _, theirs in errors[max(k - 5, 0) : k + 6])
        excused = min(2 * nearby, 2000)  # an early underflow of SciPy's excuses nothing
        assert error <= max(bound, excused), f"{error:.1f} ulp at {point}, and SciPy has {nearby:.1f}"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name, dtype):
    points, (bound, seams) = Points(dtype), ACCURACY[name]
    spread = points.join(points.general(), points.near(seams), points.uniform(-1.1, 1.1) * max(seams))
    x = points.join(points.special(), spread[::9])
    reflects = name in ("gammaln", "digamma")
    assert_accurate(getattr(special, name), EXACT[name], bound, x, floor=lambda x: 2 * (reflects and x < 0))


@pytest.mark.parametrize("n", [1, 2, 7, 40])
def test_polygamma(n):
    points = Points(np.float64)
    x = points.join([0, -3, INF, np.nan], points.uniform(-9, 30)[:25], abs(points.magnitudes(-20, 1000 / n))[:15])
    assert_accurate(lambda x: special.polygamma(n, x), lambda x: polygamma(n, x), 8 + n, x)


@pytest.mark.parametrize("name", ["betaln", "beta", "rel_entr", "xlogy", "xlog1py"])
def test_accuracy_of_two_arguments(name):
    points = Points(np.float64)
    sizes = [abs(points.magnitudes(-900, 900)), abs(points.magnitudes(-3, 12)), points.uniform(-20, 20)]
    a, b = points.join(*sizes, sizes[1])[::8], points.join(sizes[1], sizes[1][::-1], sizes[1], sizes[1] * 1.001)[::8]
    assert_accurate(getattr(special, name), EXACT[name], 16, a, b, floor=lambda a, b: 4 * (name == "betaln"))


def test_beta_far_left_of_zero():
    a, b = np.array([[-167.8, 1e-44], [-6e20, 1234.5], [-6e20, 3], [-200.5, 0.25]]).T
    assert_allclose(
        wg.jit(lambda a, b: special.beta(a, b))(a, b), [1e44, INF, -2 / 6e20**3, special.beta(a, b)[3]], 1e-12
    )


def test_small_tails_at_tiny_and_huge_parameters():
    def beta_tail(a, b, x):
        """The lower, as an integral in which nothing cancels."""
        a, b, x = map(mp.mpf, (a, b, x))
        integral = mp.quad(lambda s: mp.exp(-s) * ((1 - x * mp.exp(-s / a)) / (1 - x)) ** (b - 1), [0, 1, 10, 300])
        return float(x**a * (1 - x) ** (b - 1) / a / mp.beta(a, b) * integral)

    gammas = [(1e-30, 0.9), (1e-9, 1e-200), (0.3, 1.2)]
    betas = [
        (70, 1e-20, 0.99),
        (0.06, 1e-15, 0.97),
        (1e15, 1.5, 1 - 3e-15),
        (1e14, 30, 1 - 3e-13),
        (1e9, 1e-4, 1 - 1e-10),
    ]
    with mp.workdps(50):
        expected = (
            [float(mp.gammainc(a, x, regularized=True)) for a, x in gammas],
            [beta_tail(*point) for point in betas],
        )
    got = wg.jit(lambda g, b: (special.gammaincc(*g), special.betainc(*b)))(np.transpose(gammas), np.transpose(betas))
    assert_allclose(np.concatenate(got), np.concatenate(expected), rtol=2e-13)


def test_masses_keep_their_digits_at_huge_counts():
    def masses(n):
        return (
            stats.binom.pmf(n / 2, n, 0.5),
            stats.binom.pmf(3, n, 1 / n),
            stats.nbinom.pmf(n, n, 0.5),
            stats.beta.pdf(0.5, n, n),
        )

    n = np.array([10, 1e3, 1e9, 1e15])
    assert_allclose(wg.jit(masses)(n), masses(n), rtol=1e-12)


@pytest.mark.thorough
def test_results_are_exact_where_the_originals_are():
    rows = table("""
        math.dist((x, x, x, x), (0, 0, 0, 0)), scipy.linalg.norm(np.array([15, 36]) * x)
        scipy.spatial.distance.euclidean(n[:2].astype(np.uint8), np.uint8([251, 245]))
        [scipy.spatial.distance.cosine(n + k, n + k) for k in (1, 2, 3)], np.quantile(n, n / 23, method="weibull")
        special.eval_legendre(n, 1.0), special.eval_laguerre(n, 0.0), np.polynomial.legendre.legvander(x / 3, 20)
        scipy.stats.uniform.pdf(1, 0, n + 1), scipy.stats.bernoulli.pmf(1, n / 30), scipy.stats.binom.pmf(n, 7, x / 3)
        scipy.ndimage.uniform_filter1d(n * x, 7), np.fft.rfft(np.sin(n), 202).imag[::101], np.fft.fft(n[:4] * x)
        np.roots(np.array([1, -3, 2, 0, 0]) * x).real, math.fsum([1e16, x / 3, 1e-16])
    """)
    assert_rows(rows, {"x": 3.0, "n": np.arange(24)}, ulps=0)


def test_factorials_are_exact():
    factorials = [float(math.factorial(n)) for n in range(23)]
    assert wg.jit(lambda x: special.gamma(x))(np.arange(1.0, 24)).tolist() == factorials


def test_math_has_its_own_limits():
    rows = ["math.lgamma(-huge), math.lgamma(huge), math.gamma(huge), math.gamma(x), math.lgamma(x), math.erfc(x)"]
    assert_rows(rows, {"huge": INF, "x": -200.5}, ulps=4, scaled=False)


# Points at which the obvious formula for the first or second derivative cancels, overflows or underflows.
HARD_SLOPES = {
    "erfcx": [-20, 0, 7.9, 8.1, 1e3, 1e100],
    "erfinv": [-0.999999, 1e-9, 0.5],
    "erfcinv": [1e-100, 0.4, 0.9999999, 1.9],
    "ndtr": [-37, 1e-9, 30],
    "log_ndtr": [-1e100, -1e3, -11, -1e-9, 0, 2, 30],
    "ndtri": [1e-100, 0.3, 1 - 1e-12],
    "gamma": [-100.5, -0.3, 1e-90, 1, 150],
    "gammaln": [-7.3, 1e-100, 1, 2, 1e100, 1e300],
    "digamma": [-2.4, 1e-50, 9, 1e100],
    "betaln": [(0.5, 1e15), (1e150, 3), (2, 1e300), (1e-20, 1), (1e12, 2e12), (2, 3), (-1.5, 40), (-0.3, -1.4)],
    "expit": [-800, -700, -1e-9, 0, 40, 700, 800],
    "logit": [1e-100, 0.5, 0.5 + 1e-9, 1 - 1e-12],
    "log_expit": [-800, -40, 0, 700],
    "softplus": [-700, 0, 40, 800],
    "exprel": [-1e5, -1e-9, 0, 0.99, 1.01, 700, 712],
    "entr": [1e-300, 1, 1e300],
    "xlogy": [(0, 2), (1e-100, 1e-100), (3, 1)],
    "xlog1py": [(0, 2), (3, 1e-100)],
    "rel_entr": [(1e-200, 1e200), (1e-100, 1), (2, 2)],
    "kl_div": [(1e-100, 1), (2, 2), (1, 1 + 1e-9)],
    "i1": [0, 1e-9, -19, 21, 700],
    "i0e": [1e-9, -19, 21, 1e9],
}
ELEMENTARY = {"expit", "logit", "log_expit", "softplus", "xlogy", "xlog1py", "rel_entr", "kl_div"}
"""mpmath is quick enough at these to show that a derivative is exactly 0."""


def exact_slopes(function, point, digits):
    """The gradient and the Hessian, by central differences."""
    with mp.workdps(digits):
        x = np.array([mp.mpf(float(each)) for each in point])
        steps = np.diag([(abs(each) if 0 < abs(each) < INF else 1) * mp.mpf(10) ** -(digits // 6) for each in x])

        def slope(f, h):
            return lambda x: (f(x + h) - f(x - h)) / (2 * sum(h))

        firsts = [slope(lambda x: function(*x), h) for h in steps]
        return np.array([f(x) for f in firsts], float), np.array(
            [[slope(f, h)(x) for h in steps] for f in firsts], float
        )


def two_orders(function):
    """The gradient in each mode, with the Hessian by the other mode over it."""
    return lambda x: (wg.jacfwd(wg.grad(function), primal=True)(x), wg.jacrev(wg.jacfwd(function), primal=True)(x))


def assert_keeps_digits(function, exact, points, digits):
    points = np.array(points, float).reshape(len(points), -1)
    modes = wg.vmap(two_orders(function))(points)
    for k, point in enumerate(points):
        for order, expected in enumerate(exact_slopes(exact, point, digits)):
            for mode in modes:
                assert_allclose(mode[order][k], expected, 1e-12, 1e-307, err_msg=f"order {order + 1} at {point}")


@pytest.mark.parametrize("name", HARD_SLOPES)
def test_derivatives_keep_their_digits(name):
    function = getattr(special, name)
    digits = 1200 if name in ELEMENTARY else 350 if name == "ndtr" else 120
    assert_keeps_digits(lambda x: function(*x), EXACT[name], HARD_SLOPES[name], digits)


def log_sum(*terms):
    return mp.log(sum(map(mp.exp, terms)))


LOG_SPACE = {
    "special.logsumexp(x)": log_sum,
    "np.logaddexp.reduce(x)": log_sum,
    "special.logsumexp(x, b=[2, 0.5, 3])": lambda *x: log_sum(*(x + np.array([mp.ln2, -mp.ln2, mp.log(3)]))),
    "special.softmax(x)[1]": lambda *x: mp.exp(x[1] - log_sum(*x)),
    "special.log_softmax(x)[1]": lambda *x: x[1] - log_sum(*x),
}


@pytest.mark.parametrize("row", LOG_SPACE)
def test_derivatives_in_log_space_keep_their_digits(row):
    points = [(0, 50, -3), (-300, 1, -200), (60, 2, 1), (1000, 1000, 999), (-INF, 1, 2), (-INF, 3, -INF)]
    assert_keeps_digits(define(f"def program(x):\n    return {row}\n"), LOG_SPACE[row], points, 500)


@pytest.mark.parametrize("log_sum", [special.logsumexp, np.logaddexp.reduce], ids=["logsumexp", "logaddexp"])
def test_impossible_events_contribute_nothing(log_sum):
    def total(x):
        return log_sum(np.array([log_sum(x + -INF), 3 * x[0] ** 2, log_sum(np.log(0 * x))]))

    x = np.array([0.5, 2.0])
    for gradient, hessian in wg.jit(two_orders(total))(x):
        assert_array_equal(gradient, [3, 0])
        assert_array_equal(hessian, [[6, 0], [0, 0]])


def test_derivatives_at_the_edges():
    rows = {
        "special.xlogy(x[0], x[1])": ([0, 0], [-INF, 0]),
        "special.xlogy(0, x[1]) + special.xlog1py(0, x[0])": ([-1, 0], [0, 0]),
        "special.rel_entr(0, x[0]) + special.kl_div(0, x[1])": ([0, 0], [0, 1]),
        "special.expit(x[0]) + special.log_ndtr(x[1])": ([-INF, INF], [0, 0]),
        "special.logsumexp(x)": ([-INF, -INF], [0.5, 0.5]),
        "special.logsumexp([1, 0], b=x)": ([0, 2], [math.e / 2, 0.5]),
        "special.logsumexp(x, b=-1)": ([0, 2], [np.nan, np.nan]),
        "special.logit(x[0]) + special.gammaln(x[1])": ([2, -1], [np.nan, np.nan]),
        "np.modf(x[0])[0] + np.modf(x[1])[0]": ([2, -3], [1, 1]),
    }
    functions = [define(f"def program(x):\n    return {row}\n") for row in rows]
    slopes = wg.jit(lambda xs: [(wg.grad(f)(x), wg.jacfwd(f)(x)) for f, x in zip(functions, xs, strict=True)])
    found = slopes([np.array(x, float) for x, _ in rows.values()])
    for modes, (row, (_, expected)) in zip(found, rows.items(), strict=True):
        assert_allclose(modes, [expected] * 2, rtol=1e-15, err_msg=row)


@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [(np.sinc, mp.sincpi, [0, 1e-9, -0.1, 0.31, 0.33, 2.2]), (special.gammaln, gammaln, [-1.3, 0.2, 50])],
    ids=["sinc", "gammaln"],
)
def test_fourth_derivatives(function, exact, x):
    def slopes(x):
        first = wg.grad(lambda x: function(x))
        return first(x), wg.grad(first)(x), wg.grad(wg.grad(first))(x), wg.grad(wg.grad(wg.grad(first)))(x)

    with mp.workdps(40):
        expected = [[float(mp.diff(exact, point, order)) for point in x] for order in range(1, 5)]
    assert_allclose(wg.vmap(slopes)(np.array(x)), expected, rtol=1e-12, atol=1e-30)


def test_a_mask_chooses_what_is_written():
    x, mask, out = np.arange(5.0), np.array([True, False, True, True, False]), np.full(5, 7.0)
    wg.jit(lambda x, out, mask: special.expit(x, out=out, where=mask))(x, out, mask)
    assert_allclose(out, np.where(mask, special.expit(x), 7), rtol=1e-15)


def test_scipy_is_not_imported_for_pythons_special_functions(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import math, sys, wengert\nwengert.grad(lambda x: math.lgamma(x))(2.0)\nassert 'scipy' not in sys.modules\n"
    )
    subprocess.run([sys.executable, script], check=True)
