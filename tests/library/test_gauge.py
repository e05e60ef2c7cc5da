"""Least squares with a free gauge: it converges, and only what the gauge leaves alone has a derivative."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import wengert as wg
from wengert import Status

BOTH = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
MEASURED = np.array([1.0, 2.0, -2.7])
RISE = np.array([2, -1, -1]) / 3


def heights(measured, **options):
    return wg.least_squares(lambda h: np.roll(h, -1) - h - measured, np.zeros(3), **options).x


def rise_and_height(measured, **options):
    h = heights(measured, **options)
    return np.array([h[1] - h[0], h[1], h[2]])


@pytest.mark.thorough
@BOTH
@pytest.mark.parametrize("jacobian", [wg.jacfwd, wg.jacrev])
def test_a_difference_has_its_slopes_and_a_height_has_none(jacobian, sparse):
    slopes = jacobian(lambda measured: rise_and_height(measured, sparse=sparse))(MEASURED)
    assert_allclose(slopes[0], RISE, rtol=1e-10)
    assert np.isnan(slopes[1:]).all()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options", [{"backward": "dlm"}, {"detach": "hessian"}, {"method": "gn"}, {"bounds": (-50, 50)}], ids=str
)
def test_other_ways_to_solve_and_to_differentiate(options):
    slopes = wg.grad(lambda measured, weights: weights @ rise_and_height(measured, **options))
    assert_allclose(slopes(MEASURED, np.array([1.0, 0, 0])), RISE, rtol=1e-6)
    assert np.isnan(slopes(MEASURED, np.array([0, 1.0, 0]))).all()


@pytest.mark.thorough
def test_unrolled_steps_have_the_slopes_of_what_they_compute():
    assert_allclose(wg.grad(lambda m: rise_and_height(m, backward="unroll")[0])(MEASURED), RISE, rtol=1e-9)


PAIRS = np.array([(i, j) for i in range(6) for j in range(i)]).T
POINTS = np.random.default_rng(0).normal(size=(6, 2))
LENGTHS = np.linalg.norm(POINTS[PAIRS[0]] - POINTS[PAIRS[1]], axis=1) + 0.05 * np.sin(np.arange(15.0))


def area(lengths, is_anchored, sparse):
    """Of a triangle among points that are known only by their distances."""

    def misfit(p):
        errors = np.linalg.norm(p[PAIRS[0]] - p[PAIRS[1]], axis=1) - lengths
        return (errors, p[0] - POINTS[0], p[1, 1] - POINTS[1, 1]) if is_anchored else errors

    p = wg.least_squares(misfit, POINTS, sparse=sparse).x
    return np.linalg.det(p[3:5] - p[5]) / 2


@pytest.mark.thorough
@BOTH
def test_a_curved_gauge_gives_what_anchors_would_to_second_order(sparse):
    free, anchored = (lambda v, held=held: area(v, held, sparse and not held) for held in (False, True))
    assert_allclose(wg.grad(free)(LENGTHS), wg.grad(anchored)(LENGTHS), rtol=1e-8, atol=1e-11)
    along, step = np.cos(np.arange(15.0)), 1e-5
    ahead, behind = (wg.grad(anchored)(LENGTHS + sign * step * along) for sign in (1, -1))
    assert_allclose(wg.jvp(wg.grad(free), (LENGTHS,), (along,))[1], (ahead - behind) / (2 * step), atol=1e-7)


@pytest.mark.thorough
def test_a_quaternion_of_any_length_at_the_identity():
    points = np.random.default_rng(1).normal(size=(5, 3))

    def turn(seen):
        fit = wg.least_squares(lambda q: Rotation.from_quat(q).apply(points) - seen, np.array([0.0, 0, 0, 1]))
        return Rotation.from_quat(fit.x).as_rotvec()[0], fit.status

    slopes, status = wg.grad(turn, has_aux=True)(points)
    inertia = np.sum(points**2) * np.eye(3) - points.T @ points
    assert status == Status.CONVERGED
    assert_allclose(slopes, np.cross(np.linalg.inv(inertia)[0], points), atol=1e-10)


@pytest.mark.thorough
def test_each_sample_of_a_batch_has_its_own_gauge_or_none():
    def first(measured, prior):
        return wg.least_squares(lambda h: (np.roll(h, -1) - h - measured, prior * h[2]), np.zeros(3)).x[0]

    slopes = wg.vmap(lambda prior: wg.grad(first)(MEASURED, prior))(np.array([1.0, 0.0]))
    assert_allclose(slopes[0], np.array([-1, -1, 2]) / 3)
    assert np.isnan(slopes[1]).all()


@pytest.mark.thorough
def test_what_would_fix_the_gauge_has_no_derivative():
    """The columns are equal. With any change to one, the fit jumps."""
    t, y = np.linspace(0, 1, 5), np.array([0.0, 1, 0, 1, 0])

    def total(change):
        return np.sum(wg.least_squares(lambda p: p[0] * t + p[1] * (t + change * t**2) - y, np.ones(2)).x)

    assert np.isnan(wg.grad(total)(0.0))
    assert np.isnan(wg.jvp(total, (0.0,), (1.0,))[1])


T = np.linspace(1, 2, 6)
NO_GAUGE = {
    "a saddle at zero": (lambda p: np.array([p[0] * p[1] - 1, p[2]]), np.zeros(3)),
    "a rate that has run off": (lambda p: p[0] * np.exp(-p[1] * T) + p[2] - T, np.array([1.0, 1e4, 0])),
    "a peak between the samples": (lambda p: p[0] * np.exp(-p[1] * (T - p[2]) ** 2) - 1, np.array([1.0, 1e6, 1.001])),
    "a plateau in small units": (lambda p: np.array([np.tanh(1e9 * p[0]) - 2, p[1] - 1]), np.array([1e-3, 0])),
    "a constant": (lambda p: 0 * p + 1, np.zeros(2)),
    "a fold": (lambda p: np.array([p[0] + p[1], (p[0] - p[1]) ** 2 - 1]), np.zeros(2)),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", NO_GAUGE)
def test_a_singular_point_that_is_no_gauge_is_no_success(name):
    fit = wg.least_squares(*NO_GAUGE[name])
    assert not fit.success or fit.cost < 1e-20


@pytest.mark.thorough
@BOTH
def test_more_unknowns_than_residuals(sparse):
    fit = wg.least_squares(lambda p: p[0] ** 2 + p[1] ** 2 - 1, np.array([0.001, 2.0]), sparse=sparse)
    assert fit.success
    assert_allclose(np.hypot(*fit.x), 1, rtol=1e-14)
