"""`least_squares`: its minima against SciPy's, its statuses, and each backward mode against a formula."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope

import wengert as wg
from wengert import Status

_random = np.random.default_rng(0)
TIMES = np.linspace(0, 4, 20)
DECAY = 2 * np.exp(-TIMES) + 0.5 + 0.05 * _random.normal(size=20)
X = _random.uniform(0, 1, 10)
Y = X**2 + 0.5 + 0.01 * _random.normal(size=10)


def decay(p, y):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - y


def squared(p, x):
    """Gauss-Newton's matrix is two thirds of this one's Hessian, and the cost is tiny."""
    return (Y - p[0] * x**2 - p[1]) ** 2


def formulas():
    """The derivatives of the squared problem's first parameter by `x`, worked out by hand."""
    design = np.stack([X**2, np.ones(10)], 1)
    p = np.linalg.lstsq(design, Y)[0]
    for _ in range(60):
        e = Y - design @ p
        p = p + np.linalg.solve(3 * design.T * e**2 @ design, design.T @ e**3)
    gauss_newton = 4 * design.T * e**2 @ design
    through_residual = 4 * design.T * e**2 * 2 * p[0] * X
    mixed = 1.5 * through_residual - 2 * e**3 * np.stack([2 * X, np.zeros(10)])
    inverse = -np.linalg.inv(gauss_newton)[0]
    return {"none": inverse @ mixed / 1.5, "hessian": inverse @ mixed, "jacobian": inverse @ through_residual}


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"backward": "implicit"}, 1),
        ({"backward": "implicit", "sparse": True}, 1),
        ({"backward": "unroll"}, 1),
        ({"backward": "dlm"}, 1),
        ({"backward": "dlm", "sparse": True, "method": "gn"}, 1),
        ({"backward": "truncated", "method": "gn", "backward_steps": 3}, 1 - (-0.5) ** 3),
        ({"backward": "truncated", "method": "gn", "backward_steps": 1, "detach": "jacobian", "sparse": True}, 1),
        ({"detach": "hessian", "sparse": True}, 1),
        ({"detach": "jacobian"}, 1),
    ],
    ids=str,
)
def test_each_mode_gives_its_formula(options, factor):
    def first(x):
        return wg.least_squares(lambda p: squared(p, x), np.array([2.0, 1.0]), **options).x[0]

    assert_allclose(wg.grad(first)(X), factor * formulas()[options.get("detach", "none")], rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "soft_l1", "f_scale": 0.05},
        {"backward": "unroll", "max_iter": 3},  # its steps are damped, and it is far from the minimum
        {"backward": "unroll", "max_iter": 3, "loss": "cauchy", "sparse": True},
    ],
    ids=str,
)
def test_derivatives_match_differences_to_second_order(options):
    def loss(t):
        fit = wg.least_squares(decay, np.array([0.3, 0.2 + t, 0.1]), args=(DECAY + t * np.cos(TIMES),), **options)
        return fit.x[1] + fit.cost + fit.fun[3]

    compiled = wg.jit(lambda t: wg.jvp(wg.value_and_grad(loss), (t,), (1.0,)))
    (_, reverse), (forward, second) = compiled(0.0)
    assert_allclose([forward, reverse], slope(lambda t: compiled(t)[0][0], 1e-5), rtol=1e-5)
    assert_allclose(second, slope(lambda t: compiled(t)[0][1], 1e-5), rtol=1e-5)


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
def test_each_loss_has_scipys_minimum(loss):
    y = DECAY + 3 * (np.arange(20) % 7 == 3)
    start, tight = np.array([2.0, 1.2, 0.6]), {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    ours = wg.least_squares(decay, start, args=(y,), loss=loss, f_scale=0.1)
    theirs = scipy.optimize.least_squares(decay, start, "3-point", args=(y,), loss=loss, f_scale=0.1, **tight)
    assert ours.status is Status.CONVERGED
    assert_allclose(ours.x, theirs.x, rtol=1e-6)
    assert_allclose(ours.cost, theirs.cost, rtol=1e-11)
    assert_allclose(ours.fun, decay(ours.x, y), atol=1e-14)


def test_a_polynomial_whose_normal_equations_would_be_singular():
    design, truth = np.vander(np.linspace(10, 11, 40), 6), np.arange(1.0, 7.0)
    assert np.linalg.cond(design / np.linalg.norm(design, axis=0)) > 1e9
    fit = wg.least_squares(lambda p, y: design @ p - y, np.zeros(6), args=(design @ truth,))
    assert fit.success
    assert np.max(np.abs(fit.fun)) < 1e-8
    assert_allclose(fit.x[:2], truth[:2], rtol=1e-6)


def test_damping_converges_where_gauss_newton_does_not():
    def large_residual(x):
        return np.array([x + 1, -3 * x**2 + x - 1])

    assert not wg.least_squares(large_residual, 0.1, method="gn").success
    fit = wg.least_squares(large_residual, 0.1)
    assert fit.success
    assert abs(fit.x) < 1e-11


def test_gauss_newton_with_no_tolerance_takes_every_step():
    def linear(p):
        return Y - p[0] * X - p[1]

    for steps in (1, 7):
        fit = wg.least_squares(linear, np.zeros(2), method="gn", tol=0, max_iter=steps)
        assert (fit.nit, fit.status) == (steps, Status.CONVERGED)


def test_a_step_that_only_damping_made_small_proves_nothing():
    assert wg.least_squares(lambda x: np.abs(x) + 1, 0.7, tol=1e-3).status in (Status.STALLED, Status.SINGULAR)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_redundant_parameter_gives_a_minimum_that_is_called_singular(sparse):
    fit = wg.least_squares(lambda p: (p[0] + 3 * p[1]) * X - Y, np.ones(2), sparse=sparse)
    assert fit.status is Status.SINGULAR
    assert_allclose(fit.x @ [1, 3], X @ Y / (X @ X), rtol=1e-8)
    assert np.all(np.abs(fit.x) < 2)


@pytest.mark.parametrize("backward", ["implicit", "dlm"])
def test_a_failed_fit_leaves_the_others_alone(backward):
    def fit(y):
        result = wg.least_squares(decay, np.array([1.5, 0.8, 0.3]), args=(y,), backward=backward)
        return result.x[1], result.status

    data = DECAY + 0.01 * np.random.default_rng(1).normal(size=(11, 20))
    batched = wg.vmap(wg.grad(fit, has_aux=True))
    clean, _ = batched(data)
    data[4, 7] = np.nan
    slopes, statuses = batched(data)
    assert_array_equal(statuses, np.where(np.arange(11) == 4, Status.NOT_FINITE, Status.CONVERGED))
    assert np.isnan(slopes[4]).all()
    assert_array_equal(np.delete(slopes, 4, 0), np.delete(clean, 4, 0))


def test_the_implicit_derivative_keeps_no_tape():
    def rate(y):
        return wg.least_squares(decay, np.ones(3), args=(y,)).x[1]

    assert "loop.grow" not in wg.grad(rate).ir(DECAY, stage="loops")


@pytest.mark.parametrize("transform", [wg.jacfwd, wg.hessian])
def test_dlm_refuses_what_it_cannot_do(transform):
    with pytest.raises(wg.CompileError, match="use backward='implicit'"):
        transform(lambda a: wg.least_squares(lambda x: x * x - a, 1.0, backward="dlm").x)(2.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "trf"}, "method must be 'lm' or 'gn', not 'trf'"),
        ({"loss": "l2"}, "loss must be 'linear' or 'soft_l1' or"),
        ({"backward": "adjoint"}, "backward must be"),
        ({"detach": True}, "detach must be"),
        ({"backward": "dlm", "detach": "hessian"}, "detach must be 'none'"),
        ({"f_scale": 0.0}, "f_scale must be positive"),
        ({"backward_steps": 0}, "backward_steps must be positive"),
        ({"epsilon": np.nan}, "epsilon must be positive"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        wg.least_squares(np.sin, 1.0, **options)
