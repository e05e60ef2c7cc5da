"""A smooth function gets its true derivative where its parts have none, and a true kink keeps its convention."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import last_function, thorough
from scipy import stats
from scipy.spatial.distance import cdist

import wengert as wg

POINT, ZERO, EYE = np.array([1.0, 2.0, 3.0]), np.zeros(3), np.eye(3)
CROSS = np.cross(EYE, POINT).T
SYMMETRIC = np.array([[1.0, 2.0, 0.0], [2.0, 3.0, 1.0], [0.0, 1.0, -1.0]])


def symlog(x):
    return np.sign(x) * np.log1p(abs(x))


def rotated(w, axis_of=lambda w, angle: w / angle if angle > 1e-8 else ZERO):
    angle = np.linalg.norm(w)
    axis = axis_of(w, angle)
    return np.cos(angle) * POINT + np.sin(angle) * np.cross(axis, POINT) + (axis @ POINT) * (1 - np.cos(angle)) * axis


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


@thorough
def test_a_loop_whose_error_rounds_to_zero_keeps_its_digits():
    def anomaly(e, mean):
        x = mean
        while abs(x - e * np.sin(x) - mean) > 1e-14:
            x = mean + e * np.sin(x)
        return x

    means = np.linspace(0.1, 3, 9)
    assert_allclose(wg.vmap(lambda mean: wg.grad(anomaly)(0.0, mean))(means), np.sin(means), rtol=1e-10)


@pytest.mark.thorough
def test_the_second_derivative_of_a_loop_that_starts_converged():
    """Close to the start, one step of Newton's method ends the loop, and has no curvature."""

    def root(a, tolerance):
        y = 1.0
        while abs(y * y - a) > tolerance:
            y = (y + a / y) / 2
        return y

    assert_allclose(wg.hessian(root)(1.0, 1e-12), -0.25, rtol=1e-4)
    assert np.isnan(wg.hessian(root)(1.0, 1e-6))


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


def test_the_step_follows_the_scale(hurried):
    def matern(x, y, length):
        s = np.sqrt(5.0) * np.linalg.norm(x - y) / length
        return (1 + s + s**2 / 3) * np.exp(-s)

    hessian = wg.hessian(matern)
    for place, length in [(0, 1.0), (0, 1e-9), (0, 1e-20), (0, 1e6), (1e-9, 1e-9), (1e6, 1e6), (1e6, 0.01), (2e9, 1.0)]:
        x = np.full(2, place, float)
        assert_allclose(hessian(x, x.copy(), length) * length**2, -5 / 3 * np.eye(2), atol=1e-5)


@pytest.mark.thorough
def test_one_zero_among_many_and_beside_a_large_term(hurried):
    gradient = wg.grad(lambda x: np.sum(symlog(x)) + 1e6 * x[1])(np.arange(10_000.0))
    assert_allclose(gradient[:3], [1, 1e6 + 0.5, 1 / 3], rtol=1e-9)


@pytest.mark.parametrize("transform", [wg.grad, thorough(wg.jacfwd)])
def test_a_large_effect_hides_no_slight_one(hurried, transform):
    slopes = transform(lambda x, large: large * np.sin(x[0]) + symlog(30 * x[1]) + 1e-20 * np.cos(x[2]))
    for large in [1.0, 1e10, 1e16, 1e30]:
        expected = [large * np.cos(1), 30, -1e-20 * np.sin(1)]
        assert_allclose(slopes(np.array([1.0, 0.0, 1.0]), large), expected, rtol=1e-9)


@pytest.mark.thorough
def test_zeros_whose_unit_is_far_too_small(hurried):
    def potential(radius, masses):
        return (1 + np.sum(np.where(masses == 0, 0, np.expm1(masses / 2e30)))) / radius

    by_radius, by_masses = wg.grad(potential, argnums=(0, 1))(1.5e11, np.zeros(20))
    assert_allclose(by_radius, -1 / 1.5e11**2, rtol=1e-12)
    assert_allclose(by_masses, 1 / 3e41, rtol=1e-9)


@pytest.mark.thorough
def test_what_noise_hides_is_nan(hurried):
    """The loop's own error, over any step, is too large for a derivative."""

    def loose(a, tolerance):
        x = 0.7390851332151607
        while abs(np.cos(a * x) - x) > tolerance:
            x = np.cos(a * x)
        return x

    slope = wg.grad(loose)
    for one in (1.0, np.float32(1)):
        found = np.array([slope(one, tolerance) for tolerance in np.geomspace(1e-12, 1e-3, 19)])
        assert np.all(np.isnan(found) | (abs(found + 0.29747) < 1e-3))
        assert np.isfinite(found[:8]).all()


@pytest.mark.thorough
def test_a_loop_whose_start_has_the_right_slope_keeps_it(hurried):
    def anomaly(e, tolerance):
        x = 1.1 + e * np.sin(1.1)
        while abs(x - e * np.sin(x) - 1.1) > tolerance:
            x = 1.1 + e * np.sin(x)
        return x

    slope = wg.grad(anomaly)
    assert_allclose([slope(0.0, tolerance) for tolerance in np.geomspace(1e-14, 1e-6, 9)], np.sin(1.1), rtol=1e-4)


@pytest.mark.thorough
def test_an_exponential_that_dwarfs_the_noise_hides_no_limit(hurried):
    def divided(x, unit):
        s, t = x / unit
        return unit * (np.exp(s) if s == t else np.exp(t) * np.expm1(s - t) / (s - t))

    slope = wg.grad(divided)
    assert_allclose([slope(np.zeros(2), unit) for unit in np.geomspace(1e-9, 1e-6, 40)], 0.5, rtol=1e-5)


@pytest.mark.thorough
def test_noise_in_a_second_derivative_passes_for_no_kink(hurried):
    def shortcut(x, start):
        s = (x - start) / 0.14
        return 0.14**2 * (1.0 if s == 0 else np.expm1(s) / s)

    curvature = wg.hessian(shortcut)
    assert_allclose([curvature(x, x) for x in np.geomspace(3e-3, 1, 200)], 1 / 3, rtol=1e-3)


@pytest.mark.thorough
def test_a_tie_on_one_side_only_hides_no_limit(hurried):
    def nested(x, unit):
        s, t = x[1] / unit - 0.4 * (x[1] / unit) ** 2, x[0] / unit
        return unit * np.minimum(np.maximum(s, t), s) * np.exp(-(t**2))

    slope = wg.grad(lambda x, unit: nested(x[::-1], unit))
    assert_allclose([slope(np.zeros(2), unit) for unit in np.geomspace(1e-8, 1, 17)], [[1, 0]] * 17, atol=1e-9)


@pytest.mark.thorough
def test_an_overflow_on_one_side_is_no_edge_of_the_domain(hurried):
    def nested(x, unit):
        t = x[1] / unit
        s = x[0] / unit - t * t
        y = np.minimum(np.maximum(s, t), s) * np.exp(t)
        return unit**2 * (y * y + y)

    hessian = wg.hessian(nested)
    found = np.array([hessian(np.zeros(2), unit) for unit in np.geomspace(1e-9, 1, 28)])
    assert np.all(np.isnan(found) | (abs(found - [[2, 1], [1, -2]]) < 1e-4))
    assert np.isfinite(found[-3:]).all()


@pytest.mark.thorough
def test_a_jump_finer_than_the_first_steps_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, unit: np.sign(x) + np.where(x == 0, 0, x / unit) + np.tanh(x / unit) / 2)
    for unit in 2.0 ** -np.arange(0, 40, 4):
        assert slope(0.0, unit) == 0.5 / unit


@pytest.mark.thorough
def test_a_slight_kink_beside_equal_values_in_float32_keeps_its_convention(hurried):
    def function(x, weight):
        w, v = np.linalg.eigh(np.array([[1, x], [x, 1]], np.float32))
        return ((v * np.exp(w)) @ v.T)[0, 1] + 9 * np.sin(5 * x) + weight * np.where(x > 0, x, 0)

    slope, zero = wg.grad(function), np.float32(0)
    assert_allclose(slope(zero, zero), 45 + np.e, rtol=1e-4)
    assert [slope(zero, np.float32(weight)) for weight in (0.1, 0.5, 2)] == [slope(zero, np.float32(50))] * 3


@pytest.mark.thorough
def test_a_large_value_hides_no_fine_structure(hurried):
    slope = wg.grad(lambda x, k, large: np.where(x[0] == 0, 0, (1 - np.cos(k * x[0])) / (k * k * x[0])) + large * x[1])
    for size, k, large in [(1e11, 1.0, 1.0), (1e6, 1e6, 1.0), (1.0, 1e11, 1.0), (1.0, 1e15, 1e3)]:
        assert_allclose(slope(np.array([0, size]), k, large), [0.5, large], rtol=1e-4)


@pytest.mark.thorough
def test_what_cancellation_hides_is_nan(hurried):
    """From zero, the steps grow until the formula has digits. From elsewhere they stay short."""

    def cancelling(x, start, unit, large):
        return np.where(x == start, 0, (1 - np.cos((x - start) / unit)) / (x - start)) * unit**2 + large

    slope = wg.grad(cancelling)
    for large in np.geomspace(1, 1e10, 11):
        assert_allclose([slope(0.0, 0.0, unit, large) for unit in (1.0, 1e6, 1e8)], 0.5, rtol=1e-5)
        assert np.isnan([slope(0.0, 0.0, 1e20, large), slope(1.0, 1.0, 1e6, large), slope(1.0, 1.0, 1e8, large)]).all()


@pytest.mark.thorough
def test_a_cusp_under_a_steep_slope_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, weight: 1e12 * symlog(x) + weight * np.sign(x) * np.sqrt(abs(x)))
    assert [slope(0.0, weight) for weight in (1.0, 1e-4, 1e-12)] == [0] * 3


@pytest.mark.thorough
def test_a_slight_kink_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, weight: symlog(x) + weight * np.where(x > 0, x, 0))
    assert [slope(x, weight) for x in (0.0, -0.0) for weight in (1e-3, 1e-7, 1e-11)] == [0] * 6


@pytest.mark.thorough
def test_a_result_that_cancels_to_zero_everywhere(hurried):
    """Its derivatives nearby are all noise, but no more than at any other point."""
    assert_allclose(wg.jacrev(lambda w: rotated(w) @ rotated(w))(ZERO), 0, atol=1e-12)


@pytest.mark.thorough
def test_a_hessian_of_a_sum_over_a_batch():
    """The backward pass of the batch adds into an accumulator, which the jittered probes must leave alone."""
    rows = np.random.default_rng(0).uniform(1, 2, (5000, 3)) * [1, 4, 16]
    sincs = wg.vmap(lambda row, x: np.sin(row @ x) / (row @ x) if row @ x else 1.0, in_axes=(0, None))
    assert_allclose(wg.hessian(lambda x: np.sum(sincs(rows, x)))(ZERO), -rows.T @ rows / 3, rtol=1e-4)


@pytest.mark.thorough
def test_a_slope_that_vanishes_as_any_power(hurried):
    slope = wg.grad(lambda x, start, power: np.sign(x - start) * abs(x - start) ** power)
    assert [slope(x, x, power) for x in (0.0, 1.0) for power in (1.5, 2.0, 3.0, 5.0, 9.0)] == [0] * 10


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


@pytest.mark.thorough
def test_a_fast_contraction_that_starts_converged(hurried):
    """Over a wide range of steps it iterates once, and its slope is then steady but wrong."""

    def heated(power, feedback, tolerance):
        temperature = 300.0
        while abs((new := 300 + power + feedback * (temperature - 300)) - temperature) > tolerance:
            temperature = new
        return temperature

    slope, feedbacks = wg.grad(heated), np.geomspace(1e-4, 0.9, 30)
    for tolerance in (1e-8, 1e-10):
        assert_allclose([slope(0.0, k, tolerance) for k in feedbacks], 1 / (1 - feedbacks), rtol=2e-4)


@pytest.mark.thorough
def test_conjugate_gradients_with_nothing_to_solve_for(hurried):
    def solved(b):
        diagonal, x, r, way = np.arange(1.0, 6), np.zeros(5), b.copy(), b.copy()
        while r @ r > 1e-24:
            length = r @ r / (way @ (diagonal * way))
            x, rest = x + length * way, r - length * diagonal * way
            way, r = rest + rest @ rest / (r @ r) * way, rest
        return x

    assert_allclose(wg.jacfwd(solved)(np.zeros(5)), np.diag(1 / np.arange(1.0, 6)), atol=1e-6)


def test_a_function_of_a_matrix_at_equal_values(hurried):
    def logarithm(s, start, unit):
        w, v = np.linalg.eigh(EYE + (s - start) / unit * SYMMETRIC)
        return (v * np.log(w)) @ v.T * unit

    for start, unit in [(0.0, 1.0), (1e-3, 1.0), (0.0, 1e3)]:
        assert_allclose(wg.jacfwd(logarithm)(start, start, unit), SYMMETRIC, atol=1e-7)


@pytest.mark.thorough
def test_the_polar_factor_of_a_rotation(hurried):
    def twist(f):
        u, _, vt = np.linalg.svd(f)
        return (u @ vt)[1, 0]

    rotations = scipy.linalg.expm(np.cross(EYE, np.random.default_rng(0).normal(size=(20, 1, 3))))
    # The polar factor of `R + dR` changes by `R @ skew(R.T @ dR)`.
    expected = [(np.outer(EYE[1], EYE[0]) - np.outer(r[:, 0], r[1])) / 2 for r in rotations]
    assert_allclose(wg.vmap(wg.grad(twist))(rotations), expected, atol=1e-7)


def test_the_square_of_a_root_is_exact_and_needs_no_limit():
    def squares(x):
        lengths = np.linalg.norm(x[None], axis=1)[0] ** 2 + np.hypot(*x) ** 2 + np.sum(np.abs(x)[::-1] ** 2)
        return lengths + np.sum(np.exp(-((cdist(x[None], np.zeros((1, 2))) / 2) ** 2)))

    hessian = wg.hessian(squares)
    assert_array_equal(hessian(np.zeros(2)), 5.5 * np.eye(2))
    assert "SingularPoint" not in hessian.ir(np.zeros(2))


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


def test_an_inner_limit_has_derivatives(hurried):
    """At `k = 0` the inner convention is right, and its derivative is not."""
    slopes = wg.vmap(lambda k: wg.grad(lambda x: np.expm1(k) * symlog(x))(0.0))
    assert_allclose(wg.grad(lambda k: np.sum(slopes(k)))(np.array([3.0, 0.0])), np.exp([3, 0]), rtol=1e-9)


@pytest.mark.thorough
def test_a_mixed_derivative_where_the_inner_convention_is_right_by_chance(hurried):
    mixed = wg.grad(lambda t: wg.grad(lambda x: x[1] * symlog(x[0]))(np.array([0.0, t]))[0])
    assert_allclose([mixed(0.0), mixed(2.0)], 1, rtol=1e-8)


@pytest.mark.thorough
def test_a_fit_with_no_residual_at_a_shortcut():
    def residual(x, a):
        return np.where(x == 0, 1, np.expm1(x) / x) - 1 - a

    assert_allclose(wg.jacfwd(lambda a: wg.least_squares(residual, np.zeros(2), (a,)).x)(0.0), 2, rtol=1e-6)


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


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.maximum(x, 0) + np.abs(x)) + np.linalg.norm(x),
        lambda x: np.log(np.sum(np.exp(x - np.max(x)))) / np.sum(x),
        lambda x: np.sum(1 / (x**2 + 0.5) ** 3 + np.sqrt(np.maximum(x @ x - 1, 0))),
    ],
)
def test_common_code_has_no_check(function):
    assert "SingularPoint" not in wg.grad(function).ir(np.ones(40), stage="differentiated")


@pytest.mark.parametrize(
    "squares",
    [
        lambda x: np.sum((x[:, None] - x) ** 2, -1),
        lambda x: (x[:, :1].T - x[:, :1]) ** 2 + (x[:, 1:2].T - x[:, 1:2]) ** 2,
        lambda x: np.subtract.outer(x[:, 0], x[:, 0]) ** 2,
    ],
)
def test_the_diagonal_of_a_pairwise_model_is_no_singular_point(monkeypatch, squares):
    def energy(x):
        r = np.sqrt(squares(x))
        return np.sum(np.where(r > 0, np.exp(-r) / r, 0))

    forces = wg.grad(energy).compile(x := np.random.default_rng(0).normal(size=(7, 3)))
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    assert np.isfinite(forces(x)).all()


def test_a_tie_of_starting_values_is_no_singular_point(monkeypatch):
    def decay(rate):
        t, step, y = 0.0, 1.0, 1.0
        while t < 0.99:
            dt = min(step, 1 - t) / 2
            t, step, y = t + dt, rate * y, y - dt * rate * y
        return y

    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.with_limits", None)
    assert_allclose(wg.grad(decay)(0.3), (decay(0.3 + 1e-7) - decay(0.3 - 1e-7)) / 2e-7, rtol=1e-6)


def test_a_plain_kink_and_padding_compile_no_ladder(monkeypatch):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.singular.ladder.Ladder.climbed", None)
    ramp = wg.grad(lambda x, mask: np.sum(np.where(x * mask > 0, x, 0)))
    assert ramp(np.array([0.0, 2.0]), np.ones(2)).tolist() == [0, 1]
    assert ramp(np.array([1.0, 2.0]), np.arange(2.0)).tolist() == [0, 1]


@pytest.mark.thorough
def test_a_norm_of_a_run_time_length():
    def unit_sum(x):
        kept = abs(x)[: np.count_nonzero(x > 1.5)]
        return np.sum(kept / np.linalg.norm(kept))

    assert_allclose(wg.grad(unit_sum)(POINT), np.array([2, -1, 0]) / 5**1.5)


@pytest.mark.thorough
def test_a_second_derivative_at_nearly_equal_eigenvalues(hurried):
    """The rule divides by the square of their gap."""
    turn, along, weights = np.random.default_rng(0).normal(size=(3, 3, 3))
    turn, along, zero = np.linalg.qr(turn)[0], along + along.T, np.zeros((3, 3))

    def exponential(t, a):
        w, v = np.linalg.eigh(a + t * along)
        return np.sum((v * np.exp(w)) @ v.T * weights)

    for gap in (3e-8, 1e-6, 1e-4):
        a = turn * [1, 1 + gap, 2] @ turn.T
        corner = scipy.linalg.expm(np.block([[a, along, zero], [zero, a, along], [zero, zero, a]]))[:3, 6:]
        assert_allclose(wg.grad(wg.grad(exponential))(0.0, a), 2 * np.sum(corner * weights), rtol=1e-5)


def spring_by_while(k):
    x = 0.0
    while abs(x + k * x**3 - 2) > 1e-12:
        x -= (x + k * x**3 - 2) / (1 + 3 * k * x**2)
    return x


def spring_by_break(k):
    x = np.zeros(2)
    for _ in range(50):
        if np.all(abs(residual := x + k * x**3 - 2) < 1e-5):
            break
        x -= residual / (1 + 3 * k * x**2)
    return x[0]


def spring_by_substitution(k):
    x, trips = 1.0, 0
    while trips < 500 and np.linalg.norm(np.array([x + k * x**3 - 2])) >= 1e-13 * 2:
        x, trips = 2 - k * x**3, trips + 1
    return x


@pytest.mark.parametrize("spring", [spring_by_while, thorough(spring_by_break), thorough(spring_by_substitution)])
def test_an_iteration_that_leaps_to_its_solution(hurried, spring):
    """With no cubic term, one step solves it. The derivative of that step knows nothing of where it ends."""
    assert_allclose(wg.grad(spring)(0.0), -8, rtol=1e-5)


def test_an_iteration_that_converges_as_usual_is_no_singular_point(monkeypatch):
    def root(a, start, unit, tolerance):
        x = start
        while abs(unit * (x * x - a)) > tolerance:
            x = (x + a / x) / 2
        return x

    slope = wg.grad(root).compile(2.0, 1.0, 1.0, 1e-6)
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    for a in np.linspace(2, 50, 40):
        for start, unit in [(1.0, 1.0), (1.0, 1e7), (math.sqrt(a) + 1e-4, 1.0)]:
            assert_allclose(slope(float(a), start, unit, 1e-6), 0.5 / math.sqrt(a), rtol=1e-3)
    assert_allclose(slope(49.0, 7.02, 1.0, 1e-3), 1 / 14, rtol=1e-2)  # from 0.28 to 4e-4, in one ordinary step


@pytest.mark.thorough
def test_a_hessian_through_an_iteration_that_starts_converged(hurried):
    def anomaly(orbit):
        e, (mean, eccentricity) = orbit[0], orbit
        while abs(residual := e - eccentricity * np.sin(e) - mean) > 1e-12:
            e = e - residual / (1 - eccentricity * np.cos(e))
        return e

    assert_allclose(wg.hessian(anomaly)(np.array([0.0, 0.3])), (1 - np.eye(2)) / 0.7**2, atol=1e-4)
