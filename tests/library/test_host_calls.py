"""`on_host`: pure calls from compiled code back into Python."""

import logging
import threading

import numpy as np
import pytest

import wengert as wg
from wengert.library.support.host import on_host

X = np.array([0.5, -1.0, 2.0, 3.0])
CALLS = []


def describe(x, floor):
    CALLS.append(threading.get_ident())
    return np.flatnonzero(x > floor), x.sum(), x[0] > 0, np.outer(x, x).T[:, :2], x > floor


def described(x, floor):
    n = len(x)
    return on_host(describe, [((None,), int), ((), x.dtype), ((), bool), ((n, 2), x.dtype), ((n,), bool)], x, floor)


def cube(x):
    CALLS.append(threading.get_ident())
    return (x**3,)


def cubed(x):
    return on_host(cube, [(np.shape(x), float)], x)[0]


@wg.custom_jvp
def smooth_cube(x):
    return cubed(x)


smooth_cube.defjvp(lambda xs, dxs: (smooth_cube(xs[0]), 3 * xs[0] ** 2 * dxs[0]))


@pytest.fixture(autouse=True)
def no_calls_yet():
    CALLS.clear()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_of_every_kind(dtype):
    for floor in (0.0, 9.0):
        for found, expected in zip(
            wg.jit(described)(X.astype(dtype), floor), described(X.astype(dtype), floor), strict=True
        ):
            np.testing.assert_array_equal(found, expected, strict=True)


def test_run_time_lengths_in_a_loop():
    def f(x):
        total = np.zeros(4)
        for i in range(x.size * 10):
            total[: i % 5] += cubed(x[: i % 5])
        return total

    np.testing.assert_allclose(wg.jit(f)(X), f(X))


def test_unused_calls_go_and_equal_ones_merge():
    def f(x):
        cubed(2 * x)
        return cubed(x) + cubed(x)

    np.testing.assert_array_equal(wg.jit(f)(X), 2 * X**3)
    assert len(CALLS) == 1


def test_one_call_for_each_sample_on_the_calling_thread():
    xs = np.random.default_rng(0).normal(size=(3000, 4))
    np.testing.assert_allclose(wg.vmap(lambda x: np.sin(cubed(x)))(xs), np.sin(xs**3))
    assert [threading.get_ident()] * len(xs) == CALLS


def test_derivatives_need_a_rule():
    with pytest.raises(wg.CompileError, match="cube is not compiled, and so has no derivative"):
        wg.grad(lambda x: cubed(x).sum())(X)
    np.testing.assert_allclose(wg.grad(lambda x: x @ cubed(wg.stop_gradient(x)))(X), X**3)
    np.testing.assert_allclose(wg.hessian(lambda x: x @ smooth_cube(x))(X), np.diag(12 * X**2))


def test_derivatives_through_loops_and_batches():
    def f(x):
        for _ in range(20):
            x = np.sin(smooth_cube(x)) + x[described(wg.stop_gradient(x), -9.0)[0]].sum() / 10
        return x.sum()

    def plain(x):
        for _ in range(20):
            x = np.sin(x**3) + x.sum() / 10
        return x.sum()

    xs = np.stack([X / 4, X / 5])
    np.testing.assert_allclose(wg.grad(lambda xs: wg.vmap(f)(xs).sum())(xs), wg.vmap(wg.grad(plain))(xs))


def test_a_tangent_can_be_pushed_through_python_but_not_pulled():
    f = wg.custom_jvp(lambda x: x**3)
    f.defjvp(lambda xs, dxs: (f(xs[0]), cubed(dxs[0])))
    np.testing.assert_array_equal(wg.jacfwd(f)(X), np.eye(4))
    with pytest.raises(wg.CompileError, match="linear in its tangents"):
        wg.jacrev(f)(X)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (lambda x: [((3,), float)], r"must be float64 of shape \(3,\), not float64 of shape \(4,\)"),
        (lambda x: [((None,), int)], r"must be int64 of shape \(\?,\), not float64"),
        (lambda x: [((None, None), float)], r"of shape \(\?, \?\)"),
        (lambda x: [((4,), float)] * 2, "a tuple of 2 results"),
        (lambda x: [(x[x > 0].shape, float)], r"must have 3 along axis 0, not \(4,\)"),
    ],
)
def test_results_are_checked(results, message):
    with pytest.raises(TypeError, match=message):
        wg.jit(lambda x: on_host(cube, results(x), x))(X)


def test_exceptions_propagate():
    f = wg.jit(lambda a: on_host(np.linalg.slogdet, [((), float)] * 2, a))
    assert f(np.eye(2)) == (1, 0)
    with pytest.raises(np.linalg.LinAlgError):
        f(np.ones((2, 3)))


_LOG = logging.getLogger("simulation")


def test_logging_follows_its_level(caplog):
    @wg.grad
    def noisy(x):
        for k in range(2):
            _LOG.info("step %d at %.1f", k, x)
        logging.getLogger("simulation").warning("done")
        return x * x

    for level in (logging.WARNING, logging.INFO, logging.ERROR):
        with caplog.at_level(level, "simulation"):
            assert noisy(1.5) == 3
    assert caplog.messages == ["done", "step 0 at 1.5", "step 1 at 1.5", "done"]
