"""`solve_ivp` and `odeint` give what SciPy's do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.integrate import odeint, solve_ivp

import wengert as wg

thorough = pytest.mark.thorough
TIMES = np.linspace(0, 6, 13)


def predators(t, y, k):
    return [k[0] * y[0] - y[0] * y[1], y[0] * y[1] - k[1] * y[1] + 0.1 * np.cos(t)]


def robertson(t, y, k):
    a, b, c = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return np.array([c - a, a - b - c, b])


RATES, KINETICS = np.array([1.5, 3.0]), np.array([0.04, 3e7, 1e4])


def both(function, *args):
    return wg.jit(function)(*args), function(*args)


@pytest.mark.parametrize(
    "method", [pytest.param("RK23", marks=thorough), "RK45", pytest.param("DOP853", marks=thorough)]
)
def test_an_explicit_method_takes_scipys_steps(method):
    def solved(k, end):
        s = solve_ivp(predators, (0, end), [1, 1], method, dense_output=True, args=(k,), rtol=1e-5, atol=[1e-7, 1e-6])
        return s.t, s.y, s.sol(np.sign(end) * TIMES / 6), s.sol(0.3), s.sol.t_max, s.status, s.success, s["njev"]

    for end in (6.0, -1.0, 0.0):
        for ours, theirs in zip(*both(solved, RATES, end), strict=True):
            assert np.shape(ours) == np.shape(theirs)
            assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.thorough
def test_the_first_and_the_longest_step():
    def solved(first, longest):
        s = solve_ivp(predators, (0, 6), [1, 1], integrate.RK45, args=(RATES,), first_step=first, max_step=longest)
        return s.t, s.nfev

    for ours, theirs in zip(*both(solved, 0.01, 0.2), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize(
    "method", ["Radau", pytest.param("BDF", marks=thorough), pytest.param("LSODA", marks=thorough)]
)
def test_a_stiff_method_meets_its_tolerance(method):
    def solved(k, rtol):
        times = np.geomspace(1e-4, 1e6, 30)
        s = solve_ivp(robertson, (0, 1e6), [1, 0, 0], method, times, args=(k,), rtol=rtol, atol=1e-6 * rtol, jac=None)
        return s.y, s.nlu

    exact, _ = solved(KINETICS, 1e-12)
    for rtol in (1e-3, 1e-6, 1e-9):
        y, factorizations = wg.jit(solved)(KINETICS, rtol)
        assert_allclose(y, exact, rtol=3 * rtol, atol=3e-6 * rtol)
        assert 0 < factorizations < 1500


@pytest.mark.thorough
def test_the_interpolant_of_a_stiff_component_meets_the_tolerance_too():
    def solved(rate):
        s = solve_ivp(lambda t, y: rate * (np.sin(t) - y) + np.cos(t), (0, 6), [0], "BDF", TIMES, rtol=1e-8, atol=1e-8)
        return s.y[0]

    assert_allclose(wg.jit(solved)(1e8), np.sin(TIMES), atol=3e-8)


@pytest.mark.thorough
def test_a_large_stiff_equation_is_sparse():
    """A dense matrix for these would take 29 GB. The coupling to the left starts only after a while."""
    n = 20_000

    def rate(t, u):
        change = -1e4 * u
        if t > 0.5:
            change[1:] += 1e4 * u[:-1]
        change[-1] += 1e4
        return change

    y = wg.jit(lambda u: solve_ivp(rate, (0, 0.501), u, "BDF", [0.501], rtol=1e-4).y[:, 0])(np.zeros(n))
    assert_allclose(y, np.arange(n) == n - 1, atol=1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_complex_state(method):
    def solved(w):
        def crossing(t, y):
            return y[0].real

        s = solve_ivp(lambda t, y: 1j * w * y[::-1], (0, 6), [1 + 0j, 0.5j], method, TIMES, True, crossing, rtol=1e-8)
        return s.y, s.sol(1.0), s.y_events[0]

    for ours, theirs in zip(*both(solved, 0.7), strict=True):
        assert_allclose(ours, theirs, atol=1e-12 if method == "RK45" else 1e-4)


def event(function, terminal=False, direction=0):
    function.terminal, function.direction = terminal, direction
    return function


@pytest.mark.parametrize("times", [None, pytest.param(TIMES, marks=thorough)])
def test_events(times):
    def solved(k, level, end):
        def rising(t, y, k):
            return y[0] - level

        def falling(t, y, k):
            return y[1] - 1

        rising.direction, rising.terminal, falling.direction = 1, 2, -1
        s = solve_ivp(predators, (0, end), [1, 1], t_eval=times, events=[rising, falling], args=(k,))
        return s.t, s.y, *s.t_events, s.y_events[0].ravel(), s.y_events[1].ravel(), s.status

    for level in (2.0, 1.0, 100.0):
        for ours, theirs in zip(*both(solved, RATES, level, 6.0), strict=True):
            assert np.shape(ours) == np.shape(theirs)
            assert_allclose(ours, theirs, rtol=1e-8, atol=1e-14)


@pytest.mark.thorough
def test_an_endless_span():
    def solved(level):
        reached = event(lambda t, y: y[0] - level, terminal=True)
        s = solve_ivp(lambda t, y: [t < 1], (0, np.inf), [0], events=reached, rtol=1e-9)
        return s.t[-1], s.status

    assert_allclose(wg.jit(solved)(0.5), (0.5, 1))
    assert wg.jit(solved)(2.0)[1] == -1


@pytest.mark.thorough
def test_a_result_leaves_compiled_code_whole():
    def solved(k):
        return solve_ivp(predators, (0, 6), [1, 1], dense_output=True, args=(k,))

    ours, theirs = both(solved, RATES)
    assert ours.message == ours["message"] == theirs.message
    assert ours.t_events is None
    assert_allclose(ours.sol(TIMES), theirs.sol(TIMES))


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_a_solve_that_fails_leaves_its_batch_alone(method):
    def solved(y):
        s = solve_ivp(lambda t, y: y**2, (0, 2), [y], method, [0.5, 2], rtol=1e-8)
        return s.y[0], s.status

    y, status = wg.vmap(solved)(np.array([0.25, 1.0]))
    assert_allclose(y, [[2 / 7, 0.5], [2, np.nan]], rtol=1e-5)
    assert status.tolist() == [0, -1]


@pytest.mark.thorough
def test_odeint():
    def solved(k, times):
        y = odeint(lambda y, t, k: predators(t, y, k), [1, 1], times, (k,), full_output=True)[0]
        return y, odeint(lambda t, y: -k[0] * y, 2.0, times, tfirst=True, hmax=0.5)

    for times in (TIMES, np.repeat(TIMES, 2)[::-1][-13:].copy(), np.zeros(13)):
        for ours, theirs in zip(*both(solved, RATES, times), strict=True):
            assert ours.shape == theirs.shape
            assert_allclose(ours, theirs, rtol=3e-6, atol=1e-7)


@pytest.mark.thorough
def test_odeint_turns_to_the_stiff_method_and_does_not_pass_over_a_pulse():
    def solved(k):
        return odeint(lambda y, t: (1e3 if 50 < t < 50.001 else 0) - k * (y - y[::-1]), [0, 0], [0, 100])[-1]

    for k in (0.0, 1e9):
        assert_allclose(wg.jit(solved)(k), [1, 1], rtol=1e-7)


@pytest.mark.thorough
def test_a_right_hand_side_may_fill_a_work_array():
    def solved(k):
        work = np.zeros(3)

        def rate(y, t):
            for i in range(2):
                work[i] = -k * y[i]
            return work

        return odeint(rate, np.ones(3), [0, 1])[-1]

    assert_allclose(wg.jacobian(solved)(2.0), [-np.exp(-2), -np.exp(-2), 0], rtol=1e-6)


def test_a_right_hand_side_that_remembers_is_refused():
    def solved(k):
        latch = np.zeros(1)

        def rate(y, t):
            if y[0] > 1:
                latch[0] = 1
            return k * (1 - latch)

        return odeint(rate, [0.0], [0, 1])[-1]

    with pytest.raises(wg.CompileError, match="keeps something from one call to the next"):
        wg.jit(solved)(2.0)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"method": "Euler"},
        {"t_eval": [2.0]},
        {"t_eval": [0.5, 0.2]},
        {"t_eval": [[0.5]]},
        {"atol": [1, 2, 3]},
        {"atol": -1},
        {"first_step": 2},
        {"max_step": 0},
        {"y0": [[1.0]]},
        {"y0": [np.inf]},
        {"y0": [1j], "method": "Radau"},
        {"events": event(lambda t, y: y[0], terminal=-1)},
    ],
    ids=lambda options: "-".join(options),
)
def test_bad_input_raises_as_in_scipy(options):
    def solved(k):
        return solve_ivp(**{"fun": lambda t, y: -k * y, "t_span": (0, 1), "y0": [1.0], **options}).y

    for function in (solved, wg.jit(solved)):
        with pytest.raises(ValueError, match=r"`"):
            function(1.0)
