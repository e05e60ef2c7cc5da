"""The library's derivatives at zeros, ties and singular matrices. `python -m fuzzing.edges` searches all the tables."""

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.spatial
import scipy.stats
from fuzzing import edges
from oracles import close, thorough
from scipy import special
from scipy.spatial.transform import Rotation, Slerp

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

KNOTS, PADDING = np.arange(-1.0, 3), np.arange(9.0, 60)


@pytest.fixture
def no_limits(monkeypatch):
    """A call that seeks a limit fails."""
    monkeypatch.setattr("wengert.compiler.pipeline.next_tier", lambda *_: lambda *_: pytest.fail("sought a limit"))


def _gram(a):
    r = np.linalg.qr(a, "r")
    return (r.T @ r)[0, 1]


def _product(a):
    lower, upper = scipy.linalg.lu(a, permute_l=True)
    return (lower @ upper)[1, 0]


@pytest.mark.parametrize(
    ("function", "point", "gradient"),
    [
        (lambda x: x[np.argsort(x)[0]] + np.max(x), [1, 1], [1, 1]),
        (_gram, [[0, 2], [0, 3]], [[2, 0], [3, 0]]),
        thorough(_product, [[0, 0], [0, 0]], [[0, 0], [1, 0]]),
        thorough(lambda x: np.sort(np.append(x, PADDING))[0] + np.max(x), [1, 1], [1, 1]),
    ],
    ids=["argsort", "qr", "lu", "merge sort"],
)
def test_a_rule_does_not_hide_its_singular_points(function, point, gradient):
    close(wg.grad(function)(np.array(point, float)), gradient, 1e-6)


def test_the_scaling_of_a_length_keeps_the_second_derivative_of_its_square():
    hessian = wg.hessian(lambda x: scipy.linalg.norm(x) ** 2)
    for size in (0.0, 1e-200):
        close(hessian(np.array([size, 2 * size])), 2 * np.eye(2), 1e-6)


@pytest.mark.usefixtures("no_limits")
def test_special_functions_seek_no_limit_at_zero():
    def values(x):
        smooth = special.log_ndtr(x), special.exprel(x), special.j1(x), special.i1(x), special.rgamma(x), np.sinc(x)
        return np.tanh([*smooth, special.xlogy(x, 2.0), special.huber(1.0, x + 1)])

    slopes = np.array([np.sqrt(2 / np.pi), 0.5, 0.5, 0.5, 1, 0, np.log(2), 1])
    close(wg.jacfwd(values)(0.0), slopes * (1 - values(0.0) ** 2))


@pytest.mark.usefixtures("no_limits")
def test_a_classifier_seeks_no_limit_at_zero_weights():
    def loss(x):
        return np.logaddexp(x[0], x[1]) - special.log_softmax(x)[0] + special.logsumexp(x, b=np.ones(2))

    close(wg.hessian(loss)(np.zeros(2)), [[0.75, -0.75], [-0.75, 0.75]])


@pytest.mark.usefixtures("no_limits")
@pytest.mark.parametrize(
    ("function", "point", "gradient"),
    [
        thorough(lambda x: Rotation.from_rotvec(x).as_rotvec()[1], [0, 0, 0], [0, 1, 0]),
        (
            lambda x: np.interp(0.25, [0, 1], x) + np.gradient(KNOTS, np.append(x, x + 2) + KNOTS)[0],
            [0, 0],
            [1.75, -0.75],
        ),
        thorough(lambda x: scipy.linalg.expm(x)[0, 1], [[0, 0], [0, 0]], [[0, 1], [0, 0]]),
        thorough(lambda x: scipy.interpolate.CubicSpline(KNOTS, KNOTS**3)(x)[0], [1], [3]),
        thorough(lambda x: scipy.stats.gamma.logpdf(1.0, x[0]), [1], [np.euler_gamma]),
        thorough(lambda x: scipy.stats.poisson.cdf(0, x[0]), [2], [-np.exp(-2)]),
        thorough(lambda x: scipy.stats.t.cdf(x[0], 1), [0], [1 / np.pi]),
    ],
    ids=["rotation", "samples", "expm", "spline", "gamma", "poisson", "t"],
)
def test_a_choice_between_formulas_seeks_no_limit(function, point, gradient):
    close(wg.grad(function)(np.array(point, float)), gradient)


_VECTORS = np.random.default_rng(0).normal(size=(2, 4, 3))
_PATH = Slerp([0, 1, 3], Rotation.from_rotvec(_VECTORS[0, :3]))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "kinked",
    [
        lambda t: scipy.linalg.polar(np.array([[1 + t, 2], [2 - t, 4]]))[1],
        lambda t: _PATH(1 + t).as_rotvec(),
        lambda t: Rotation.align_vectors(_VECTORS[0], t * _VECTORS[1])[1],
        lambda t: Rotation.align_vectors(_VECTORS[0], 1 + t * _VECTORS[1], [1, np.inf, 2, 3])[1],
    ],
    ids=["singular polar", "knot of slerp", "free rotation", "free twist"],
)
def test_the_odd_part_of_a_kink_has_the_mean_of_its_slopes(hurried, kinked):
    close(wg.jacfwd(lambda t: kinked(t) - kinked(-t))(0.0), (kinked(1e-7) - kinked(-1e-7)) / 1e-7, 1e-5, terms=1)


def test_the_search_finds_a_wrong_derivative():
    found = edges.Term("x + wg.stop_gradient(x) * (wg.stop_gradient(x) < 0.25)", {"x": 0.75}, order=1).search()
    assert [fault.split(",")[0] for fault in found.faults] == ["at 0", "at -1"]


def test_the_search_finds_a_slope_that_goes_with_one_side_unmarked():
    found = edges.OddPart("x * (wg.stop_gradient(x) > 0)", {"x": 0.75}, order=1).search()
    assert [fault.split(":")[0] for fault in found.faults] == ["at 0"]


@pytest.mark.thorough
@pytest.mark.parametrize("family", edges.FAMILIES)
def test_every_table_at_its_edges(family):
    assert edges.main([family]) == 0
