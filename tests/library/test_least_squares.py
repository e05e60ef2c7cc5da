"""`least_squares`: its minima against SciPy's, its statuses, and each backward mode against a formula."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope, thorough

import wengert as wg
from wengert import Status

pytestmark = pytest.mark.usefixtures("hurried")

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
        thorough({"backward": "implicit", "sparse": True, "method": "gn"}, 1),
        ({"backward": "unroll", "sparse": True}, 1),
        thorough({"backward": "dlm"}, 1),
        thorough({"backward": "dlm", "sparse": True, "method": "gn"}, 1),
        ({"backward": "truncated", "method": "gn", "backward_steps": 3}, 1 - (-0.5) ** 3),
        thorough(
            {"backward": "truncated", "method": "gn", "backward_steps": 1, "detach": "jacobian", "sparse": True}, 1
        ),
        thorough({"detach": "hessian", "sparse": True, "method": "gn"}, 1),
        thorough({"detach": "jacobian", "method": "gn"}, 1),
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
        thorough({"backward": "unroll", "max_iter": 3, "loss": "cauchy"}),  # damped steps, far from the minimum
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


@pytest.mark.parametrize("loss", ["soft_l1", *map(thorough, ["linear", "huber", "cauchy", "arctan"])])
def test_each_loss_has_scipys_minimum(loss):
    y = DECAY + 3 * (np.arange(20) % 7 == 3)
    start, tight = np.array([2.0, 1.2, 0.6]), {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    ours = wg.least_squares(decay, start, args=(y,), loss=loss, f_scale=0.1)
    theirs = scipy.optimize.least_squares(decay, start, "3-point", args=(y,), loss=loss, f_scale=0.1, **tight)
    assert ours.status is Status.CONVERGED
    assert_allclose(ours.x, theirs.x, rtol=1e-6)
    assert_allclose(ours.cost, theirs.cost, rtol=1e-11)
    assert_allclose(ours.fun, decay(ours.x, y), atol=1e-14)
    if loss in ("soft_l1", "huber"):  # from afar, and nearly the least sum of absolute values
        assert wg.least_squares(decay, np.array([50, 0.1, -20]), args=(y,), loss=loss, f_scale=1e-3).success


@pytest.mark.thorough
def test_a_polynomial_whose_normal_equations_would_be_singular():
    design, truth = np.vander(np.linspace(10, 11, 40), 6), np.arange(1.0, 7.0)
    assert np.linalg.cond(design / np.linalg.norm(design, axis=0)) > 1e9
    fit = wg.least_squares(lambda p, y: design @ p - y, np.zeros(6), args=(design @ truth,))
    assert fit.success
    assert np.max(np.abs(fit.fun)) < 1e-8
    assert_allclose(fit.x[:2], truth[:2], rtol=1e-6)


@pytest.mark.thorough
def test_damping_converges_where_gauss_newton_does_not():
    def large_residual(x):
        return np.array([x + 1, -3 * x**2 + x - 1])

    assert not wg.least_squares(large_residual, 0.1, method="gn").success
    fit = wg.least_squares(large_residual, 0.1)
    assert fit.success
    assert abs(fit.x) < 1e-11


@pytest.mark.thorough
def test_a_minimum_that_the_residuals_own_curvature_holds():
    """Freudenstein and Roth's: two equations are not met, so the Jacobian is singular. The Hessian is not."""

    def residual(x, a):
        return np.array([x[0] - a + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]])

    def solve(a):
        fit = wg.least_squares(residual, np.array([0.5, -2.0]), (a,))
        return fit.x, fit.status

    (x, status), (slopes, _) = wg.jvp(solve, (13.0,), (1.0,))
    assert status == Status.CONVERGED
    assert_allclose([x[1], *slopes], [(2 - 22**0.5) / 3, 0.5, 0], atol=1e-6)


def test_a_zero_at_which_the_jacobian_becomes_singular():
    def powell(x):
        return np.array([x[0] + 10 * x[1], x[2] - x[3], (x[1] - 2 * x[2]) ** 2, (x[0] - x[3]) ** 2])

    fit = wg.least_squares(powell, np.array([3.0, -1, 0, 1]))
    assert fit.success
    assert_allclose(fit.x, 0, atol=1e-12)


def test_squares_that_underflow_or_overflow_are_no_success():
    def scaled(x, factor):
        return factor * (x * x - 4)

    fits = [wg.least_squares(scaled, np.float32(1), (np.float32(factor),)) for factor in (1e-15, 1e-25, 1e25)]
    assert [fit.status for fit in fits] == [Status.CONVERGED, Status.SINGULAR, Status.NOT_FINITE]
    assert_allclose(fits[0].x, np.float32(2), rtol=1e-6, strict=True)


@wg.custom_jvp
def exp_once(x):
    """It has no usable second derivative."""
    return np.exp(x)


@exp_once.defjvp
def _(primals, tangents):
    slope = np.exp(wg.stop_gradient(primals[0])) + np.sqrt(primals[0] - wg.stop_gradient(primals[0]))
    return np.exp(primals[0]), slope * tangents[0]


def shifted(a, start, centre, **options):
    return wg.least_squares(lambda x: exp_once(x - centre) - a, start, backward="dlm", **options).x


@pytest.mark.parametrize(
    ("a", "start", "centre"),
    [(2.0, 1.0, 0.0), (1.0, 0.0, 0.0), (1.0, 1.0, 0.0), (1 + 1e-9, 0.0, 0.0), (2.0, 1e6, 1e6), (-1.0, 0.0, 0.0)],
)
@pytest.mark.thorough
def test_dlm_finds_its_scale_wherever_the_solution_is(a, start, centre):
    assert_allclose(wg.grad(shifted)(a, start, centre), 1 / a if a > 0 else np.nan, rtol=1e-5)


@pytest.mark.thorough
def test_dlm_with_a_given_epsilon_is_its_formula_for_each_cotangent():
    _, pullback = wg.vjp(lambda a: shifted(a, 1.0, 0.0, method="gn", epsilon=0.25), 2.0)
    # The cost tilted by `t` is least where `exp(x)` is `1 + sqrt(1 - t)`.
    expected = [(np.sqrt(1 + 0.25 * v) - np.sqrt(1 - 0.25 * v)) / 0.5 for v in (1, -2, 0, np.nan)]
    assert_allclose([pullback(v)[0] for v in (1.0, -2.0, 0.0, np.nan)], expected, rtol=1e-10)


@pytest.mark.thorough
def test_a_run_time_length_a_loss_of_ones_own_and_its_scale():
    y = np.where(np.arange(20) == 3, np.nan, DECAY)

    def rate(scale):
        known, cauchy = ~np.isnan(y), lambda z: [np.log1p(z)]
        return wg.least_squares(lambda p: decay(p, y)[known], np.ones(3), loss=cauchy, f_scale=scale).x[1]

    both = wg.value_and_grad(rate)
    assert_allclose(both(0.05)[1], slope(lambda t: both(0.05 + t)[0], 1e-5), rtol=1e-5)


def test_gauss_newton_with_no_tolerance_takes_every_step():
    def linear(p):
        return Y - p[0] * X - p[1]

    for steps in (1, 7):
        fit = wg.least_squares(linear, np.zeros(2), method="gn", tol=0, max_iter=steps)
        assert (fit.nit, fit.status) == (steps, Status.CONVERGED)


def test_a_step_that_only_damping_made_small_proves_nothing():
    assert wg.least_squares(lambda x: np.abs(x) + 1, 0.7, tol=1e-3).status in (Status.STALLED, Status.SINGULAR)


@pytest.mark.parametrize(("method", "backward"), [("lm", "implicit"), thorough("gn", "dlm")])
def test_a_failed_fit_leaves_the_others_alone(method, backward):
    def fit(y):
        result = wg.least_squares(decay, np.array([1.5, 0.8, 0.3]), args=(y,), method=method, backward=backward)
        return result.x[1], result.status

    data = DECAY + 0.01 * np.random.default_rng(1).normal(size=(11, 20))
    batched = wg.vmap(wg.grad(fit, has_aux=True))
    clean, _ = batched(data)
    data[4, 7] = np.nan
    slopes, statuses = batched(data)
    assert_array_equal(statuses, np.where(np.arange(11) == 4, Status.NOT_FINITE, Status.CONVERGED))
    assert np.isnan(slopes[4]).all()
    assert_array_equal(np.delete(slopes, 4, 0), np.delete(clean, 4, 0))


@pytest.mark.thorough
def test_a_batch_of_long_fits_runs_in_lanes_with_no_tape():
    def rate(y):
        return wg.least_squares(lambda p: np.exp(-p * np.arange(100)) - y, 1.0).x

    text = wg.vmap(wg.grad(rate)).ir(np.ones((50, 100)), stage="loops")
    assert "loop.lanes" in text[text.index("loop.tasks") : text.index("wg.while")]
    assert "loop.grow" not in text


@pytest.mark.parametrize("transform", [wg.jacfwd, thorough(wg.hessian)])
@pytest.mark.thorough
def test_dlm_refuses_what_it_cannot_do(transform):
    with pytest.raises(wg.CompileError, match="use backward='implicit'"):
        transform(lambda a: wg.least_squares(lambda x: x * x - a, 1.0, method="gn", backward="dlm").x)(2.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "trf"}, "method must be 'lm' or 'gn', not 'trf'"),
        ({"loss": "l2"}, "loss must be 'linear' or 'soft_l1' or"),
        ({"backward": "adjoint"}, "backward must be"),
        ({"detach": True}, "detach must be"),
        ({"backward": "dlm", "detach": "hessian"}, "detach must be 'none'"),
        ({"backward_steps": 2.5}, "backward_steps must be an integer"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        wg.least_squares(np.sin, 1.0, **options)


@pytest.mark.parametrize(("name", "value"), [("f_scale", 0.0), ("backward_steps", 0), ("epsilon", np.nan)])
def test_numbers_are_checked_on_each_call(name, value):
    options = {"f_scale": 1.0, "backward_steps": 1, "epsilon": 1.0, name: value}
    with pytest.raises(ValueError, match=f"{name} must be positive"):
        wg.least_squares(np.sin, 1.0, method="gn", **options)
