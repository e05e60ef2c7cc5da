"""Derivatives through `solve_ivp` meet the tolerances, against closed forms and differences of SciPy's own solves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp

import wengert as wg

thorough = pytest.mark.thorough
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
BOTH_KINDS = pytest.mark.parametrize("method", ["RK45", "Radau"])


def differences(f, x, step=1e-5):
    x = np.asarray(x, float)
    return np.array([(f(x + e) - f(x - e)) / (2 * step) for e in step * np.eye(len(x))]).T


def final(rate, end, y0, method="RK45", **options):
    return solve_ivp(rate, (0.0, end), y0, method, **(TIGHT | options)).y[:, -1]


@pytest.mark.parametrize(
    ("method", "mode"),
    [
        ("RK45", wg.jacrev),
        pytest.param("RK45", wg.jacfwd, marks=thorough),
        pytest.param("RK23", wg.jacrev, marks=thorough),
        pytest.param("DOP853", wg.jacrev, marks=thorough),
        pytest.param("Radau", wg.jacrev, marks=thorough),
        pytest.param("Radau", wg.jacfwd, marks=thorough),
    ],
)
def test_from_an_equilibrium(method, mode):
    def angle(p):
        return final(lambda t, y: [y[1], -4 * np.sin(y[0]) + p[1] * np.cos(t)], 10.0, [p[0], 0], method)[0]

    assert_allclose(mode(angle)(np.zeros(2)), [np.cos(20), (np.cos(10) - np.cos(20)) / 3], rtol=3e-7)


@pytest.mark.thorough
@BOTH_KINDS
def test_a_second_derivative_where_the_first_is_zero_too(method):
    def level(p):
        return final(lambda t, y: p[0] * p[1] * np.cos(30 * t) - y, 2.0, [0], method)[0]

    mixed = (np.cos(60) + 30 * np.sin(60) - np.exp(-2)) / 901
    assert_allclose(wg.hessian(level)(np.zeros(2)), [[0, mixed], [mixed, 0]], rtol=1e-7)


@pytest.mark.thorough
def test_no_parameter_hides_another():
    def level(p, units):
        return final(lambda t, y: p[0] / units[0] + (p[1] / units[1] - 1) * np.cos(30 * t) - y, 2.0, [0], rtol=1e-8)[0]

    exact = np.array([1 - np.exp(-2), (np.cos(60) + 30 * np.sin(60) - np.exp(-2)) / 901])
    for units in np.array([[1e-9, 1], [1, 1e-9], [1e9, 1], [1, 1e9], [1e9, 1e-9]]):
        assert_allclose(wg.grad(level)(units, units) * units, exact, rtol=2e-6)


@pytest.mark.thorough
def test_at_the_stability_limit():
    def bound(k):
        return final(lambda t, y: k[0] * (1 - y) - k[1] * y, 50.0, [0], rtol=1e-6, atol=1e-9)[0]

    assert_allclose(wg.grad(bound)(np.array([300.0, 100.0])), np.array([100, -300]) / 400**2, rtol=2e-5)


def robertson(t, y, k):
    a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return np.array([c - a, a - b - c, b])


@pytest.mark.parametrize("method", ["Radau", pytest.param("RK45", marks=thorough)])
def test_a_stiff_equation_takes_few_steps_by_any_name(method):
    def solved(x, method, rtol):
        s = solve_ivp(robertson, (0, 1e4), [1, 0, 0], method, [1, 1e4], args=(np.exp(x),), rtol=rtol, atol=1e-6 * rtol)
        return s.y[0] @ s.y[2], s.nfev

    x = np.log([0.04, 3e7, 1e4])
    gradient, evaluations = wg.grad(solved, has_aux=True)(x, method, 1e-7)
    assert_allclose(gradient, differences(lambda x: solved(x, "LSODA", 1e-12)[0], x, 1e-4), rtol=1e-6)
    assert evaluations < 10_000


@pytest.mark.thorough
def test_a_sparse_stiff_equation():
    def heat(k):
        def rate(t, u):
            return 1e3 * k[0] * np.diff(u, 2, prepend=u[0], append=u[-1]) + k[1] * u * (1 - u)

        return final(rate, 1.0, np.exp(-np.arange(50) / 5), "BDF", rtol=1e-9)[::10]

    assert_allclose(wg.jacrev(heat)(np.ones(2)), differences(heat, np.ones(2), 1e-3), rtol=1e-4)


@pytest.mark.thorough
@BOTH_KINDS
def test_by_the_times(method):
    """The span may be empty, and then has the derivatives of the equation."""

    def population(times):
        return solve_ivp(lambda t, y: t * y * (1 - y), times, [0.2], method, **TIGHT).y[0, -1]

    def exact(times):
        return 1 / (1 + 4 * np.exp((times[0] ** 2 - times[1] ** 2) / 2))

    spans = np.array([[1.0, 2.0], [1.0, 1.0], [2.0, 0.5]])
    assert_allclose(wg.vmap(wg.grad(population))(spans), wg.vmap(wg.grad(exact))(spans), rtol=1e-6)
    assert_allclose(wg.vmap(wg.hessian(population))(spans), wg.vmap(wg.hessian(exact))(spans), rtol=1e-3)


@pytest.mark.thorough
def test_by_the_end_alone():
    def population(end):
        return solve_ivp(lambda t, y: y * (1 - y), (0.0, end), [0.2], **TIGHT).y[0, -1]

    ends = np.array([0.0, 0.5])
    y = 1 / (1 + 4 * np.exp(-ends))
    assert_allclose(wg.vmap(wg.grad(population))(ends), y * (1 - y), rtol=1e-6)


@pytest.mark.thorough
def test_by_the_times_of_odeint():
    times = np.array([0.5, 0.5, 1, 3])
    y = np.exp(0.5 - times)
    expected = np.outer(y, [1, 0, 0, 0]) - np.diag(y)
    assert_allclose(wg.jacfwd(lambda t: odeint(lambda y, t: -y, 1, t)[:, 0])(times), expected, atol=1e-6)


def test_a_third_derivative_by_a_time_is_refused():
    with pytest.raises(wg.CompileError, match="make the span a factor"):
        wg.grad(wg.grad(wg.grad(lambda end: final(lambda t, y: -y, end, [1])[0])))(1.0)


@pytest.mark.thorough
@BOTH_KINDS
def test_by_the_time_of_an_event(method):
    def cooled(p):
        def cool_enough(t, y):
            return y[0] - p[1]

        cool_enough.terminal = True
        s = solve_ivp(
            lambda t, y: [-p[0] * (y[0] - 20), 1], (0, 100), [90, 0], method, None, True, cool_enough, **TIGHT
        )
        return np.array([s.t_events[0][0], s.t[-1], s.y[1, -1], *s.y_events[0][0], s.sol(1.0)[0]])

    def exact(p):
        t = np.log(70 / (p[1] - 20)) / p[0]
        return np.array([t, t, t, p[1], t, 20 + 70 * np.exp(-p[0])])

    p = np.array([0.3, 40.0])
    assert_allclose(wg.jacrev(cooled)(p), wg.jacrev(exact)(p), rtol=1e-6, atol=1e-9)
    assert_allclose(wg.hessian(lambda p: cooled(p)[2])(p), wg.hessian(lambda p: exact(p)[2])(p), rtol=1e-4)


@pytest.mark.thorough
def test_an_event_that_jumps_has_no_derivative():
    def time(p):
        return solve_ivp(lambda t, y: [p], (0, 2), [0], events=lambda t, y: 1 if y[0] > 1 else -1).t_events[0][0]

    value, slope = wg.value_and_grad(time)(2.0)
    assert_allclose(value, 0.5)
    assert np.isnan(slope)


def infused(stop, end=4.0):
    return 6 * (1 - np.exp(-stop / 2)) * np.exp(-(end - stop) / 2)


INFUSIONS = {
    "a branch": lambda t, stop: 3.0 if t < stop else 0.0,
    "where": lambda t, stop: np.where(t >= stop, 0, 3),
    "heaviside": lambda t, stop: 3 * np.heaviside(stop - t, 0.5),
    "sign": lambda t, stop: 1.5 - 1.5 * np.sign(t - stop),
    "an index": lambda t, stop: np.array([3.0, 0, 0, 0])[int(t / stop)],
    "floor": lambda t, stop: 3.0 * (t // stop == 0),
    "a search": lambda t, stop: np.array([3.0, 3, 0, 0])[np.searchsorted(np.array([0.7, stop, 3.3]), t)],
    "a loop": lambda t, stop: sum([0.1 * (t < stop) for _ in range(30)]),
    "the derivative of a kink": lambda t, stop: wg.grad(lambda s: 3 * np.minimum(s, stop))(t),
    "a knot there too": lambda t, stop: (t < stop) * np.interp(t, [0, 1.5, 4], [3, 3, 3]),
}


@pytest.mark.parametrize(
    "name", [name if name == "a branch" else pytest.param(name, marks=thorough) for name in INFUSIONS]
)
def test_a_switch_in_time(name):
    infusion = INFUSIONS[name]
    gradient = wg.grad(lambda stop: final(lambda t, y: infusion(t, stop) - y / 2, 4.0, [0])[0])
    assert_allclose(gradient(1.5), wg.grad(infused)(1.5), rtol=1e-7)


@pytest.mark.thorough
@BOTH_KINDS
def test_a_switch_on_the_state(method):
    def level(p):
        return final(lambda t, y: [p[0] * y[0] if y[0] < p[1] else 0.5, y[0]], 3.0, [1, 0], method)[1]

    def exact(p):
        rest = 3 - np.log(p[1]) / p[0]
        return (p[1] - 1) / p[0] + p[1] * rest + rest**2 / 4

    p = np.array([0.9, 2.0])
    assert_allclose(wg.jacfwd(level)(p), wg.grad(exact)(p), rtol=1e-8)
    assert_allclose(wg.hessian(level)(p), wg.hessian(exact)(p), rtol=1e-7)


@pytest.mark.thorough
def test_a_kink_has_a_term_in_the_second_derivative():
    def level(p):
        return final(lambda t, y: [np.maximum(t - p, 0)], 3.0, [0])[0]

    assert_allclose(wg.hessian(level)(1.0), 1, rtol=1e-8)


@pytest.mark.thorough
def test_doses_of_no_strength_are_not_passed_over():
    def level(dose):
        return final(lambda t, y: [dose if 5 < t % 24 < 5.1 else 0.0], 240.0, [0], rtol=1e-3)[0]

    assert_allclose(wg.grad(level)(0.0), 1, rtol=1e-6)


@pytest.mark.thorough
def test_switches_that_are_met_together():
    def levels(p):
        return final(lambda t, y: np.where(y < 1 + p, 2.0, 0.5), 1.0, np.zeros(3))

    assert_allclose(wg.jacrev(levels)(np.zeros(3)), 0.75 * np.eye(3), atol=1e-7)


@pytest.mark.thorough
def test_a_level_that_stays_at_its_switch():
    assert_allclose(
        wg.grad(lambda p: final(lambda t, y: [p[0] if y[0] < p[1] else 0], 2.0, [0])[0])(np.ones(2)), [0, 1], atol=1e-12
    )


@pytest.mark.thorough
def test_a_clamp_that_only_rounding_trips():
    def total(k):
        def rate(t, y):
            flow = y[0] - y[1]
            flow = k * flow if flow > 0 else 2 * k * flow
            return [k - flow - y[0], k + flow - y[1]]

        return final(rate, 60.0, [k, 0], rtol=1e-6).sum()

    assert_allclose(wg.value_and_grad(total)(0.7), (1.4, 2), atol=1e-5)


@pytest.mark.thorough
@BOTH_KINDS
def test_sliding_and_failure_give_nan_and_leave_the_batch_alone(method):
    def level(p):
        return final(lambda t, y: [p[0] + p[1] * y[0] ** 2 if y[0] < 1 else p[2]], 2.0, [0], method)[0]

    values, gradients = wg.vmap(wg.value_and_grad(level))(np.array([[1, 0, 0.5], [1, 0, -1], [-1, -9, 0]]))
    assert_allclose(gradients[0], [0.5, 1 / 6, 1], rtol=1e-7)
    assert np.isnan(values[1])
    assert np.isnan(gradients[1:]).all()


@pytest.mark.thorough
def test_a_solution_that_rests_at_a_singular_point():
    def speed(force):
        def rate(t, v):
            size = np.linalg.norm(v)
            return force - (np.tanh(size) * v / size if size > 0 else 0 * v)

        return final(rate, 1.0, np.zeros(2))[0]

    gradient, expected = wg.grad(speed), [1 - np.exp(-1), 0]
    assert_allclose(gradient(np.array([6e-9, 8e-9])), expected, atol=1e-6)
    at_rest = gradient(np.zeros(2))
    if np.isnan(at_rest).all():
        pytest.xfail("no limit is found for a solution that never leaves the singular point")
    assert_allclose(at_rest, expected, atol=1e-6)


@pytest.mark.thorough
def test_grazing_gives_nan():
    def time_above(level):
        return final(lambda t, y: [np.cos(t), 1.0 * (y[0] > level)], np.pi, [0, 0], rtol=1e-6, max_step=1e-4)[1]

    assert_allclose(wg.grad(time_above)(0.5), -2 / 0.75**0.5, rtol=1e-6)
    assert np.isnan(wg.grad(time_above)(1 - 1e-7))


@pytest.mark.thorough
def test_a_span_that_is_cut_at_a_switch():
    def in_two_legs(cut):
        def rate(t, y):
            return (3.0 if t < 2 else 0.0) - 0.5 * y

        y = solve_ivp(rate, (0, cut), [0.0], rtol=1e-10, atol=1e-12).y[:, -1]
        return cut + solve_ivp(rate, (cut, 4), y, rtol=1e-10, atol=1e-12).y[0, -1]

    assert_allclose(wg.grad(in_two_legs)(2.0), 1, rtol=1e-4)
