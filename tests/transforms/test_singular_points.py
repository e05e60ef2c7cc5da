"""A smooth function gets its true derivative where its parts have none, and a true kink keeps its convention."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import last_function, thorough
from scipy import stats
from singular_functions import CROSS, EYE, POINT, ZERO, rotated, symlog

import wengert as wg

SYMMETRIC = np.array([[1.0, 2.0, 0.0], [2.0, 3.0, 1.0], [0.0, 1.0, -1.0]])


def by_sign(x):
    if x > 0:
        return np.exp(x) - 1
    return np.sin(x) if x < 0 else 0.0


def validated(x):
    if x < 0:
        raise ValueError("x must not be negative")
    return math.cos(math.sqrt(x))


def kepler(e):
    anomaly = 1.1
    while abs(anomaly - e * np.sin(anomaly) - 1.1) > 1e-14:
        anomaly = 1.1 + e * np.sin(anomaly)
    return anomaly


def dottie(a):
    """It starts at the solution for `a = 1`."""
    x = 0.7390851332151607
    for _ in range(500):
        new = np.cos((1 + a) * x)
        if abs(new - x) < 1e-14:
            break
        x = new
    return x


def cycles_on_one_side(a):
    x = 0.0
    while abs(x - a) > 1e-13:
        x = (x + a) / 2 if a > 0 else 1 - x
    return x


def finer_near_zero(x):
    total = symlog(x)
    for k in range(int(1 / x) if x else 0):
        total += 0 * np.sin(k * x)
    return total


SMOOTH = [
    (symlog, 1),
    (by_sign, 1),
    (validated, -0.5),
    (kepler, np.sin(1.1)),
    (dottie, -0.29747436),
    (cycles_on_one_side, 1),
    (lambda r: (1 - (1 + r) ** -10) / r if r else 10.0, -55),
    (lambda x: np.where(x == 0, 0, (x - np.sin(x)) / x**2), 1 / 6),
    (lambda x: 1.0 if x == 0 else np.expm1(x) / x, 0.5),
    (lambda x: np.sqrt(x) * np.sqrt(x), 1),
    (lambda x: np.minimum(x, abs(x)), 1),
    (lambda x: 1e-9 * x / (abs(x) + 1e-9), 1),
    (lambda x: symlog(x) + wg.stop_gradient(x), 1),
]


KINKED = [
    (lambda x: np.where(x > 0, x, 0), 0),
    (lambda x: np.where(x == 0, 5, x), 0),
    (lambda x: 1e6 * x + np.sqrt(x), np.inf),
    (lambda x: np.where(x > 0, np.sqrt(x), 0), 0),
    (lambda x: x * np.log(x) if x > 0 else 0.0, 0),
    (lambda x: symlog(x) + 0.01 * abs(x), 0),
    (lambda x: 0.0 if abs(x) < 1e-5 else x - 1e-5 * np.sign(x), 0),
]


def side_by_side(cases):
    """One function with a result for each case."""
    functions = [function for function, _ in cases]
    return lambda x: np.array([function(x) for function in functions]), [expected for _, expected in cases]


@pytest.mark.parametrize(
    "cases", [SMOOTH[:2] + SMOOTH[6:], SMOOTH[2:5], SMOOTH[5:6]], ids=["formulas", "loops", "cycle"]
)
def test_smooth_at_zero(cases, hurried):
    function, expected = side_by_side(cases)
    assert_allclose(wg.jacfwd(function)(0.0), expected, rtol=1e-6)


@pytest.mark.parametrize(("function", "expected"), [thorough(*case) for case in SMOOTH])
def test_each_alone_in_reverse(function, expected):
    assert_allclose(wg.grad(function)(0.0), expected, rtol=1e-6)


def clipped_twice(x, count):
    y = x
    for i in range(count):
        y = np.maximum(y, 0) if i == 0 else np.minimum(y, x)
    return y


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda v, _: np.maximum(np.linalg.norm(v), v[0]) - np.linalg.norm(v), 0),
        thorough(lambda v, _: np.linalg.norm(np.maximum(v[:1], 0)) - np.linalg.norm(np.minimum(v[:1], 0)), EYE[0]),
        thorough(lambda v, _: np.maximum(np.max(v), v[0]) - np.max(v), 0),
        thorough(lambda v, count: clipped_twice(v[0], count), EYE[0]),
        thorough(lambda v, count: np.minimum(np.maximum(v[0], 0) if count else 1.0, v[0]), EYE[0]),
        thorough(lambda v, _: (np.sqrt(v[0] + 1j * v[1]) ** 2).real, EYE[0]),
    ],
)
def test_kinks_that_cancel_through_a_norm_a_loop_or_a_branch(function, expected, hurried):
    assert_allclose(wg.grad(function)(ZERO, 2), expected, atol=1e-9)


@pytest.mark.thorough
def test_float32_is_probed_in_double_precision():
    curvature = wg.hessian(lambda x: np.where(x == 0, 1, np.sin(x) / x))(np.float32(0))
    assert curvature.dtype == np.float32
    assert_allclose(curvature, -1 / 3, rtol=1e-5)


@pytest.mark.thorough
def test_a_function_that_raises_everywhere_nearby_has_nan():
    def balanced(x):
        if x[0] + x[1] != 0:
            raise ValueError("they must cancel")
        return symlog(x[0])

    assert np.isnan(wg.grad(balanced)(np.zeros(2))).all()


@pytest.mark.thorough
def test_a_probe_takes_no_endless_number_of_trips():
    assert_allclose(wg.grad(finer_near_zero)(0.0), 1, rtol=1e-9)


def test_a_true_kink_keeps_its_convention(hurried):
    function, expected = side_by_side(KINKED)
    assert_array_equal(wg.jacfwd(function)(0.0), expected)


@pytest.mark.thorough
def test_ties_of_several_keep_their_conventions(hurried):
    """The two sides of a median agree with each other, and only a third direction shows the kink."""
    jacobian = wg.jacrev(lambda x: np.array([np.median(x), max(x[0], x[1], x[2])]))
    assert_array_equal(jacobian(ZERO), [[0, 1, 0], [1, 0, 0]])
    medians = wg.jacrev(lambda x: np.median(x.reshape(20, 3), 1))
    assert_array_equal(medians(np.zeros(60)), np.eye(60)[1::3])


@pytest.mark.parametrize(
    "axis_of",
    [
        lambda w, angle: w / angle if angle > 1e-8 else ZERO,
        thorough(lambda w, angle: np.nan_to_num(w / angle)),
        thorough(lambda w, angle: w / (angle + 1e-12)),
        thorough(lambda w, angle: w / max(angle, 1e-9)),
    ],
)
def test_each_sample_of_a_batch_of_rotations(axis_of, hurried):
    jacobians, w = wg.vmap(wg.jacrev(lambda w: rotated(w, axis_of))), np.full((19, 3), 0.1)
    regular = jacobians(w)
    w[::3] = 0
    mixed = jacobians(w)
    assert_allclose(mixed[::3], np.broadcast_to(CROSS, (7, 3, 3)), atol=1e-6)
    assert_allclose(mixed[1::3], regular[1::3], rtol=1e-14)


@pytest.mark.thorough
def test_a_threshold_that_is_no_guard_is_part_of_the_function():
    assert not wg.jacfwd(lambda w: w * (np.linalg.norm(w) > 0.01))(ZERO).any()
    assert wg.grad(lambda x: np.sign(x) * np.maximum(abs(x) - 1e-9, 0))(0.0) == 0


@pytest.mark.thorough
def test_a_padded_direction_keeps_its_own_derivative(hurried):
    """Unlike a rotation, it has no limit from outside its guard."""
    assert_array_equal(wg.jacfwd(lambda w: w / (np.linalg.norm(w) + 2.0**-40))(ZERO), 2.0**40 * EYE)


@pytest.mark.thorough
def test_a_result_that_cancels_to_zero_everywhere(hurried):
    """Its derivatives nearby are all noise, but no more than at any other point."""
    assert_allclose(wg.jacrev(lambda w: rotated(w) @ rotated(w))(ZERO), 0, atol=1e-12)


@pytest.mark.thorough
def test_a_guard_on_a_dead_unit_is_not_left(hurried):
    def function(x):
        above, below = max(x[0] - 1.001, 0.0), max(0.999 - x[0], 0.0)
        return (0.0 if above < 1e-9 else above) + (0.0 if below < 1e-9 else 2 * below) + symlog(x[1])

    assert_allclose(wg.grad(function)(np.array([1.0, 0.0])), [0, 1], atol=1e-10)


@pytest.mark.thorough
def test_an_index_made_from_the_argument_survives_jitter(hurried):
    def looked_up(x):
        table, place = np.linspace(0, 2, 21) ** 2, 10 * (x + 0.03)
        left = np.floor(place)
        return table[int(left)] * (1 - place + left) + table[int(left + 1)] * (place - left) + symlog(x - 1)

    assert_allclose(wg.grad(looked_up)(1.0), 3.1, rtol=1e-10)


def test_a_function_of_a_matrix_at_equal_values(hurried):
    def logarithm(s, start, unit):
        w, v = np.linalg.eigh(EYE + (s - start) / unit * SYMMETRIC)
        return (v * np.log(w)) @ v.T * unit

    for start, unit in [(0.0, 1.0), (1e-3, 1.0), (0.0, 1e3)]:
        assert_allclose(wg.jacfwd(logarithm)(start, start, unit), SYMMETRIC, atol=1e-7)


@pytest.mark.thorough
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-7), (np.float32, 1e-4)])
def test_the_polar_factor_of_a_rotation(hurried, dtype, tolerance):
    def twist(f):
        u, _, vt = np.linalg.svd(f)
        return (u @ vt)[1, 0]

    rotations = scipy.linalg.expm(np.cross(EYE, np.random.default_rng(0).normal(size=(20, 1, 3))))
    # The polar factor of `R + dR` changes by `R @ skew(R.T @ dR)`.
    expected = [(np.outer(EYE[1], EYE[0]) - np.outer(r[:, 0], r[1])) / 2 for r in rotations]
    for stretch in (1, 1 + 4 * np.finfo(dtype).eps * np.arange(3)):
        assert_allclose(wg.vmap(wg.grad(twist))((rotations * stretch).astype(dtype)), expected, atol=tolerance)


@pytest.mark.thorough
def test_the_library_at_its_edges(hurried):
    def densities(x):
        return np.array([stats.poisson.pmf(1, x), stats.gamma.pdf(x, 2), stats.weibull_min.pdf(x, 2)])

    def shortcuts(c):
        sparse = scipy.sparse.csr_array(np.array([[2.0, c], [c, 3.0]])) @ np.array([1.0, 2.0])
        return np.append(sparse, np.polyval(np.polymul(np.array([c, 1.0, 2.0]), [1.0, 2.0]), 2.0))

    assert_allclose(wg.jacfwd(densities)(0.0), [1, 1, 2], rtol=1e-13)
    assert_allclose(wg.jacfwd(shortcuts)(0.0), [2, 1, 16], rtol=1e-9)


@pytest.mark.thorough
def test_the_beta_family_at_its_edges():
    def densities(x):
        return np.array([stats.binom.pmf(1, 3, x), stats.binom.pmf(0, 1, 1 - x), stats.beta.pdf(x, 2, 2)])

    assert_allclose(wg.jacfwd(densities)(0.0), [3, 1, 6], rtol=1e-13)


def test_a_rule_that_is_not_linear_keeps_the_conventions():
    clipped = wg.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (np.clip(cotangent, -0.25, 0.25),))
    assert wg.grad(lambda x: clipped(x) + np.where(x > 0, x, 0))(0.0) == 0.25


@pytest.mark.thorough
def test_a_pullback_and_the_source(hurried):
    assert_allclose(wg.vjp(symlog, ZERO)[1](POINT)[0], POINT, rtol=1e-9)
    source = wg.grad(symlog).source(1.0)
    assert len(source.rpartition("def ")[2].splitlines()) < 20
    assert_allclose([last_function(source)(x) for x in (0.0, 1.0)], [1, 0.5], rtol=1e-9)


@pytest.mark.thorough
def test_a_call_goes_on_printing_from_where_it_met_a_singular_point(capsys, hurried):
    def report(x):
        print("at", x)
        print("slope", round(wg.grad(symlog)(x), 6))
        return x

    for _ in range(2):
        wg.vmap(report)(np.array([1.0, 0.0, 3.0]))
        assert capsys.readouterr().out == "at 1.0\nslope 0.5\nat 0.0\nslope 1.0\nat 3.0\nslope 0.25\n"


def test_effects_and_writes_happen_once(capsys, hurried):
    def noisy(x):
        print("evaluated")
        return symlog(x)

    def step(state):
        state += 1
        state[0] = wg.grad(symlog)(state[1] - 1)

    assert_allclose(wg.grad(noisy)(0.0), 1)
    assert capsys.readouterr().out == "evaluated\n"
    wg.jit(step)(state := np.zeros(2))
    assert_allclose(state, 1)


def test_a_convention_never_reaches_a_check_or_a_loop(hurried):
    def climb(x):
        assert wg.grad(symlog)(x) > 0.5
        while x < 0.5:
            x += wg.grad(by_sign)(x)
        return x

    assert_allclose(wg.jit(climb)(0.0), 1, rtol=1e-9)


@pytest.mark.thorough
def test_a_norm_of_a_run_time_length():
    def unit_sum(x):
        kept = abs(x)[: np.count_nonzero(x > 1.5)]
        return np.sum(kept / np.linalg.norm(kept))

    assert_allclose(wg.grad(unit_sum)(POINT), np.array([2, -1, 0]) / 5**1.5)


def test_a_kink_in_a_narrow_cone_keeps_its_convention(hurried):
    def gates(x):
        return np.array([np.minimum(abs(x[1]), 3 * x[0]), np.minimum(np.maximum(-x[0], 0), np.maximum(x[1], 0))])

    assert_array_equal(wg.jacfwd(gates)(np.zeros(2)), [[1.5, 0], [-0.25, 0.25]])


@pytest.mark.thorough
def test_a_guard_that_no_step_leaves_is_part_of_the_function(hurried):
    slope = wg.grad(lambda x: x / 2 if abs(x) < 1e-8 else np.sin(x))
    assert_allclose([slope(0.0), slope(1e-12), slope(5e-9)], [1, 0.5, 0.5], rtol=1e-9)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (2 * (x // 1) + 1) * abs(x), 1),
        thorough(lambda x: (2 * (x - x % 1) + 1) * abs(x), 1),
        thorough(lambda x: (2 * (x - np.fmod(x + 1, 1)) + 1) * abs(x), 1),
        thorough(lambda x: np.array([-1.0, 1.0])[int(x + 1)] * abs(x), 1),
        thorough(lambda x: (2 * np.trunc(x + 1) - 1) * abs(x), 1),
        thorough(lambda x: (2 * np.round(x + 0.5) - 1) * abs(x), 1),
        thorough(lambda x: np.arctan2(x, -1) * abs(x), np.pi),
        thorough(lambda x: np.sqrt(-1 + 1j * x).imag * abs(x), 1),
        thorough(lambda x: np.linalg.eigvalsh(np.diag([x, 0]))[1] + np.minimum(x, 0), 1),
        thorough(lambda x: np.linalg.svdvals(np.diag([x, 1]))[1] - abs(x), 0),
        thorough(lambda x: (2 * (x // 1) + 1) * np.sqrt(x * x), 1),
        thorough(lambda x: np.diff((u := np.array([x, -x]) % 1) * (1 - u))[0], 0),
        thorough(lambda x: math.remainder(5 + x, 10) ** 2 - math.remainder(5 - x, 10) ** 2, 0),
        thorough(lambda x: np.cos(np.sqrt(np.maximum(x, 0))) + np.cosh(np.sqrt(np.maximum(-x, 0))), -0.5),
        thorough(lambda x: np.arcsin(2 + 1j * x).imag * abs(x), np.arccosh(2)),
        thorough(lambda x: np.arccos(-2 + 1j * x).imag * abs(x), -np.arccosh(2)),
        thorough(lambda x: np.arccosh(0.5 + 1j * x).imag * abs(x), np.pi / 3),
        thorough(lambda x: np.arctan(2j + x).real * abs(x), np.pi / 2),
        thorough(lambda x: np.log1p(-2 + 1j * x).imag * abs(x), np.pi),
        thorough(lambda x: np.linalg.eigvalsh(np.diag([x, 0]))[1] - np.linalg.eigvalsh(np.diag([-x, 0]))[1], 1),
        thorough(lambda x: (parts := np.linalg.slogdet(np.diag([x, 2])))[0] * np.exp(parts[1]), 2),
    ],
)
def test_a_step_a_cut_or_a_crossing_that_another_kink_cancels(hurried, function, expected):
    assert_allclose(wg.grad(function)(0.0), expected, atol=1e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.arccos(1 - x + 0j) ** 2,
        thorough(lambda x: np.arccosh(1 + x + 0j) ** 2),
        thorough(lambda x: np.cos(np.arcsin(1 - x + 0j)) ** 2),
    ],
)
def test_the_branch_point_of_a_complex_inverse_function(hurried, function):
    assert_allclose(wg.grad(lambda x: function(x).real)(0.0), 2, rtol=1e-9)


@pytest.mark.parametrize("spectrum", [np.linalg.eigvalsh, thorough(np.linalg.svdvals)])
def test_the_middle_principal_stretch_under_a_proportional_load(hurried, spectrum):
    slope = wg.grad(lambda t, load: spectrum(np.eye(3) + t * load)[1])
    for half in np.random.default_rng(0).normal(size=(50, 3, 3)):
        assert_allclose(slope(0.0, half + half.T), np.linalg.eigvalsh(half + half.T)[1], rtol=1e-9)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda v: np.max(v) + np.min(v), 4),
        thorough(lambda v: np.max(v[:3]) - np.max(v[1:]), 0),
        thorough(lambda v: np.diff(np.max(np.stack([-v, v]), axis=1))[0], 4),
    ],
)
def test_extrema_of_a_uniform_state_under_a_proportional_load(hurried, function, expected):
    load = np.array([0.0, 5, -1, 0.5])
    assert_allclose(wg.grad(lambda t: function(2 + t * load))(0.0), expected, atol=1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize("coefficients", [(1.0, 2.0), (4.0, 4.0)])
def test_the_poles_of_a_critically_damped_oscillator(hurried, coefficients):
    def stiffness(p):
        return np.linalg.eigvals(np.array([[0, 1], [-p[0], -p[1]]])).prod().real

    assert_allclose(wg.grad(stiffness)(np.array(coefficients)), [1, 0], atol=1e-7)


def _trace_of_a_double_pole(k, random):
    pole = 20 + random[0, 0] + random[0, 1] / 16
    return k + np.linalg.eigvals(np.array([[0, 1], [-(k + pole**2), -2 * pole]])).sum().real


def _identity_by_eigenvectors(k, random):
    vectors = np.linalg.eigh(np.outer(random[0], random[0]) + np.eye(3) + k * (random + random.T))[1]
    return k + np.sum(vectors @ vectors.T * random)


def _identity_by_singular_vectors(k, random):
    vectors = np.linalg.svd(np.outer(random[0], random[1]) + k * random.T)[0]
    return k + np.sum(vectors @ vectors.T * random)


@pytest.mark.parametrize(
    "f", [_trace_of_a_double_pole, thorough(_identity_by_eigenvectors), thorough(_identity_by_singular_vectors)]
)
def test_a_convention_that_is_only_rounding_is_not_trusted_where_a_probe_finds_it_right(hurried, f):
    """Huge terms cancel, at times exactly in forward mode and not in reverse."""
    slope = wg.grad(f)
    found = np.array([slope(0.0, each) for each in np.random.default_rng(0).integers(-12, 13, (600, 3, 3)) * 1.0])
    assert np.isnan(found).sum() < 6
    assert_allclose(found[~np.isnan(found)], 1, rtol=1e-6)


@pytest.mark.thorough
def test_a_propagator_by_eigenvectors_at_critical_damping(hurried):
    """Its value has half its digits or none, and that is no jump."""

    def matrix(p):
        return np.array([[0, 1], [-p[0], -p[1]]])

    def propagator(p):
        w, v = np.linalg.eig(matrix(p))
        return ((v * np.exp(w)) @ np.linalg.inv(v)).real

    slopes, exact = wg.jacrev(propagator), wg.jacfwd(lambda p: scipy.linalg.expm(matrix(p)))
    for rate in np.arange(1, 16) / 8:
        point = np.array([rate**2, 2 * rate])
        assert_allclose(slopes(point), exact(point), atol=1e-7)


@pytest.mark.thorough
def test_a_complex_root_of_a_real_discriminant(hurried):
    assert_allclose(wg.grad(lambda p: np.cos(np.sqrt(p[0] ** 2 - p[1] ** 2 + 0j)).real)(np.ones(2)), [-1, 1], rtol=1e-9)


def test_the_rounding_of_a_right_angle_is_no_kink(hurried):
    def along(c):
        return np.hypot(c[0] - c[1], c[2]) * np.cos(np.arctan2(c[2], c[0] - c[1]))

    assert_allclose(wg.grad(along)(np.array([1.0, 1, 0])), [1, -1, 0], atol=1e-12)
