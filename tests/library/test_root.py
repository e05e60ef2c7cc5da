"""`root`: its solutions, its statuses and its derivatives."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope, thorough

import wengert as wg
from wengert import Status

pytestmark = pytest.mark.usefixtures("hurried")


def cubic(x, a):
    return x**3 + x - a


def chain(x, load):
    """A discretised boundary value problem, whose Jacobian is tridiagonal."""
    padded = np.concatenate([[0.0], x, [0.0]])
    return 2 * x - padded[:-2] - 0.8 * padded[2:] + 0.1 * np.sinh(x) - load


def test_a_scalar_root_from_python():
    result = wg.root(cubic, 5, args=(10.0,))
    assert (result.status, result.success, type(result.x)) == (Status.CONVERGED, True, np.float64)
    assert result.status is Status.CONVERGED
    assert_allclose([result.x, result.fun, result.cost], [2, 0, 0], atol=1e-14)
    assert 3 < result.nit < 10
    rough = wg.root(cubic, 5, args=(10.0,), tol=0.1)
    assert 1e-8 < rough.fun <= 0.1
    assert rough.nit < result.nit


def test_pytrees_keep_their_structure_and_the_start_is_not_changed():
    @dataclass
    class Point:
        radius: float
        direction: np.ndarray

    def equations(point):
        point.direction -= [0.6, 0.8]  # in place
        return {"off": point.direction, "area": point.radius**2 - 9}

    start = Point(1.0, np.zeros(2))
    result = wg.root(equations, start)
    assert_allclose([result.x.radius, *result.x.direction], [3, 0.6, 0.8])
    assert list(result.fun) == ["off", "area"]
    assert_array_equal(start.direction, 0)


def test_complex_and_single_precision():
    assert_allclose(wg.root(lambda z: z**3 - 1, -1 + 1j).x, np.exp(2j * np.pi / 3))
    result = wg.root(cubic, np.ones(2, np.float32), args=(np.float32([2, 30]),))
    assert result.success
    assert_allclose(result.x, np.float32([1, 3]), rtol=1e-6, strict=True)


def test_the_line_search_rescues_a_start_from_which_newton_diverges():
    assert abs(wg.root(np.arctan, 3.0).x) < 1e-15
    assert not wg.root(np.arctan, 3.0, line_search=False).success
    assert_allclose(wg.root(lambda x: np.log(x) - 1, 50.0).x, np.e)  # the first full step is outside the domain


def awkward(x, kind, a, unit):
    """Many functions in one, so that they are compiled once."""
    x = x / unit
    match kind:
        case 0:
            return a * (x**3 - 1)
        case 1:
            return np.exp(x) - 1 - a
        case 2:
            return x * x - a
        case 3:
            return x * x - 0.6 * x + 0.09
        case 4:
            return np.arctan(x)
        case 5:
            return np.exp(x)
    return np.sqrt(np.abs(x)) + 1


@pytest.mark.parametrize(
    ("start", "args", "expected", "error"),
    [
        pytest.param(1e6, (0, 1e-30, 1.0), 1, 1e-15, id="tiny values, far off"),
        pytest.param(3.0, (0, 1e100, 1.0), 1, 1e-15, id="huge values"),
        pytest.param(1.0, (0, 1.0, 1.0), 1, 0, id="a start at the root"),
        pytest.param(0.0, (1, 1e-10, 1.0), 1e-10, 3e-16, id="rounding that no slope reveals"),
        pytest.param(1.0, (1, 0.0, 1.0), 0, 3e-16, id="a root at zero"),
        pytest.param(1.0, (2, 0.0, 1.0), 0, 1e-14, id="a double root at zero"),
        pytest.param(2.0, (3, 0.0, 1.0), 0.3, 1e-7, id="a double root in rounding"),
        pytest.param(1.4e-20, (4, 0.0, 1e-20), 0, 1e-40, id="a tiny step that overshoots"),
        pytest.param(0.0, (5, 0.0, 1.0), None, 0, id="an asymptote"),
        pytest.param(0.3, (6, 0.0, 1.0), None, 0, id="a cusp"),
        pytest.param(np.nan, (0, 1.0, 1.0), None, 0, id="a start of NaN"),
    ],
)
@pytest.mark.parametrize("solver", [wg.root, wg.least_squares])
def test_success_is_true_exactly_at_a_zero(solver, start, args, expected, error):
    result = solver(awkward, start, args)
    assert result.success == (expected is not None)
    assert expected is None or abs(result.x - expected) <= error
    assert result.success or not solver(awkward, start, args, max_iter=600).success


def test_a_root_far_smaller_than_the_start_has_all_its_digits():
    assert_allclose(wg.root(awkward, 1.0, (2, 1e-40, 1.0)).x, 1e-20, rtol=1e-15)


def test_scale_does_not_matter():
    def scaled(x, rows, columns):
        u = x / columns
        return rows * np.array([u[0] ** 2 + u[1] - 3, u[0] - u[1] ** 3 + 7])

    for rows, columns in [([1e-30, 1e-30], [1, 1]), ([1e12, 1e-9], [1, 1]), ([1, 1], [1e14, 1e-11])]:
        rows, columns = np.array([rows, columns], float)
        result = wg.root(scaled, 1.5 * columns, args=(rows, columns))
        assert result.success
        assert_allclose(result.x / columns, [1, 2], rtol=1e-13)


def test_each_problem_has_its_own_status_and_derivative():
    def solve(a, start):
        return wg.root(lambda x: a * x**2 - 1, start, max_iter=30)

    a, starts = np.array([[4, 1], [4, 0], [np.nan, 1], [-1, 0.3], [4, 1e30], [9, 0.1]]).T
    result = wg.vmap(solve)(a, starts)
    expected = [Status.CONVERGED, Status.SINGULAR, Status.NOT_FINITE, Status.STALLED, Status.MAX_ITER, Status.CONVERGED]
    assert_array_equal(result.status, expected)
    assert_array_equal(result.nit[[1, 2, 4]], [0, 0, 30])
    slopes = np.where(result.success, -0.5 * abs(a) ** -1.5, np.nan)
    assert_allclose(wg.grad(lambda a: np.sum(wg.vmap(solve)(a, starts).x))(a), slopes)
    assert_allclose(wg.jvp(lambda a: wg.vmap(solve)(a, starts).x, (a,), (np.ones(6),))[1], slopes)

    def masked(shared):
        result = wg.vmap(solve)(shared * a, starts)
        return np.sum(np.where(result.success, result.x, 0))

    assert_allclose(wg.grad(masked)(1.0), -0.5 * (1 / 2 + 1 / 3))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_system_that_is_singular_but_for_rounding_is_not_solved(sparse):
    matrix = np.array([[0.1, 0.3], [0.7, 2.1]])
    assert wg.root(lambda x: matrix @ x - 1, np.zeros(2), sparse=sparse).status is Status.SINGULAR


def test_the_status_is_judged_at_the_final_point():
    assert wg.root(lambda x: 3 * x - 1, 0.0, max_iter=1).success
    assert wg.root(lambda x: 1e9 * (x * x - 2), 1.0, tol=0).success
    assert wg.root(cubic, 5.0, args=(10.0,), max_iter=0).status is Status.MAX_ITER


def test_a_start_at_the_root_has_a_derivative_through_the_steps():
    assert_allclose(wg.grad(lambda a: wg.root(cubic, 2.0, (a,), backward="unroll").x)(10.0), 1 / 13)


def test_the_start_matters_only_to_a_failure():
    by_start = wg.grad(lambda start, steps: wg.root(cubic, start, (10.0,), max_iter=steps).x)
    assert_array_equal([by_start(5.0, 100), by_start(5.0, 1)], [0, np.nan])


def square_root(y):
    return wg.root(lambda x: x * x - y, 1.0).x


@pytest.mark.thorough
def test_a_solver_in_a_solver():
    assert_allclose(wg.grad(lambda a: wg.root(lambda y: square_root(y) - a, 3.0).x)(1.5), 3)


def test_a_solver_in_a_loop_under_a_checkpoint():
    def repeated(a, times):
        for _ in range(times):
            a = wg.checkpoint(square_root)(a)
        return a

    assert_allclose(wg.grad(repeated)(16.0, 2), 1 / 32)


def test_a_sparse_pattern_follows_its_indices_from_sample_to_sample():
    def first(b, links):
        return wg.root(lambda x: 3 * x - x[links] - b, np.zeros(3), sparse=True).x[0]

    links = np.array([[1, 2, 0], [0, 0, 0], [2, 2, 1]])
    expected = np.linalg.inv(3 * np.eye(3) - np.eye(3)[links])[:, 0]
    assert_allclose(wg.vmap(wg.grad(first), (None, 0))(np.ones(3), links), expected, atol=1e-15)


def test_implicit_derivatives_are_exact_to_third_order():
    def solution(a):
        return wg.root(lambda x: np.exp(x) - a, 0.0).x

    assert_allclose(wg.jacfwd(wg.grad(wg.grad(solution)))(3.0), 2 / 27, rtol=1e-13)


@pytest.mark.parametrize(
    ("sparse", "backward", "max_iter"), [(False, "implicit", 100), thorough(True, "implicit", 100), (True, "unroll", 2)]
)
def test_derivatives_match_differences(sparse, backward, max_iter):
    random = np.random.default_rng(0)
    load, start, direction, weights = random.uniform(0.5, 2, (4, 30))

    def loss(t):
        options = {"sparse": sparse, "backward": backward, "max_iter": max_iter}
        return weights @ wg.root(chain, start * (1 + t), args=(load + t * direction,), **options).x

    def both(t):
        return wg.jvp(wg.value_and_grad(loss), (t,), (1.0,))

    compiled = wg.jit(both)
    (_, reverse), (forward, second) = compiled(0.0)
    assert_allclose([forward, reverse], slope(lambda t: compiled(t)[0][0]), rtol=1e-8)
    assert_allclose(second, slope(lambda t: compiled(t)[0][1]), rtol=1e-7)


def test_a_batch_of_small_systems_runs_in_lanes_with_no_tape():
    def last(load):
        return wg.root(chain, np.zeros(3), args=(load,)).x[-1]

    text = wg.vmap(wg.grad(last)).ir(np.ones((100, 3)), stage="loops")
    assert "loop.lanes" in text
    assert "loop.grow" not in text
    assert "loop.callback" not in text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wg.root(lambda x: x[:2], np.ones(3)), ValueError, "gives 2 for 3: use least_squares"),
        (lambda: wg.root(np.sin, 1.0, backward="dlm"), ValueError, "'implicit' or 'unroll', not 'dlm'"),
        (lambda: wg.root(np.sin, 1.0, tol=-1.0), ValueError, "tol must be"),
        (lambda: wg.root(np.sin, 1.0, max_iter=-1), ValueError, "max_iter must be"),
        (lambda: wg.root(np.sin, ()), ValueError, "x0 must hold"),
        (lambda: wg.root(lambda x: None, 1.0), TypeError, "must return numbers or arrays"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
