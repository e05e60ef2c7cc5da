"""Small programs for the faults that generated programs have shown."""

import time

import numpy as np
import pytest
from oracles import close, last_function

import wengert as wg

X = np.array([0.3, -0.4, 0.5])


def close_to_slope(actual, f, x, direction):
    """Central differences may step over a branch's boundary, so it is enough that one step size agrees."""
    slopes = [(f(x + h * direction) - f(x - h * direction)) / (2 * h) for h in (1e-5, 1e-6, 1e-8)]
    close(actual, min(slopes, key=lambda slope: np.max(np.abs(slope - actual))), 1e-5)


def carried_array_that_no_iteration_reads(x):
    v = x[:2] * 1.5
    for i in range(int(x[0] > 0) + 1):
        v = 0.9 * x[: i + 1]
    return np.sum(np.sin(v))


def checks_inside_a_replayed_branch(x):
    total = 0.0
    for row in wg.vmap(lambda e: np.sum(np.sin(e * x[x > e])))(x):
        total += row
    return total


def rows_whose_length_an_outer_loop_sets(x):
    v, total = x[x > 0], 0.0
    while len(v):
        for i in range(int(x[0] > 0) + 1):
            v = v * np.cos(x[i])
        total, v = total + np.sum(v * v), v[1:]
    return total


def checkpoint_that_only_picks_an_index(x):
    k, total = 0, 0.0
    while total < 0.5:
        if x[k] > 0:
            k = int(np.argmax(wg.checkpoint(np.sin)(x * total)))
        total += x[k] ** 2
    return total


def worth_a_call(p, c):
    for k in (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0):
        p = p * c + k * p[::-1] / 11 - p / (k + c * c)
    iterations = 0
    while iterations < 2 and p.sum() > 0.1:
        p, iterations = p * p[0], iterations + 1
    return 0.5 * p, len(p[p > 0])


def calls_with_unused_tangents_and_lengths(x):
    for c in (x[0], x[1], x[2]) * 3:
        x, count = worth_a_call(x, c)
    return x.sum() * count


@pytest.mark.parametrize(
    "f",
    [
        carried_array_that_no_iteration_reads,
        checks_inside_a_replayed_branch,
        rows_whose_length_an_outer_loop_sets,
        checkpoint_that_only_picks_an_index,
    ],
)
@pytest.mark.thorough
def test_reverse_mode_twice(f):
    direction, gradient = np.array([0.2, 1.0, -0.7]), wg.grad(f)
    close_to_slope(gradient(X) @ direction, f, X, direction)
    close_to_slope(wg.jacrev(gradient)(X) @ direction, gradient, X, direction)


def test_an_array_that_only_shrinks_keeps_its_bound():
    def f(x, n):
        for _ in range(n):
            x[1] += np.sin(x[0])
            x = x[:, x[1] < 0.9]
        return np.sum(x * x)

    x, direction = np.random.default_rng(0).uniform(-1, 1, (2, 2, 37))
    gradient = wg.grad(f)
    assert "loop.tasks" not in gradient.ir(x, 3, stage="loops")
    close_to_slope(np.vdot(gradient(x, 3), direction), lambda at: f(at.copy(), 3), x, direction)


def test_calls_that_are_not_inlined():
    f, direction = calls_with_unused_tangents_and_lengths, np.array([0.2, 1.0, -0.7])
    x = -3 * X  # from nearer to zero, the result dwindles to rounding
    assert "wg.call" in wg.jit(f).ir(x)
    close_to_slope(wg.grad(f)(x) @ direction, f, x, direction)


def test_threads_share_no_ragged_tape():
    def f(x):
        return np.sum(np.sin(x[: 1 + int(x[0] > 0)] + np.sum(x > 0.1) + np.sum(x > 0.2) + np.sum(x > 0.3)))

    xs = np.random.default_rng(0).standard_normal((5000, 200))
    close(wg.value_and_grad(lambda xs: wg.vmap(f)(xs).sum())(xs)[1], wg.vmap(wg.grad(f))(xs))


def unbounded(x, n):
    y, i = x, 0
    while i < n:
        y, i = y + 1e-6 * np.sin(y * x[::-1]), i + 1
    return y.sum()


def growing(x, n):
    items = [x[0]]
    for _ in range(int(n)):
        items.append(np.sin(items[-1] * x[1]))
    return np.array(items).sum()


def shrinking(x, n):
    v, total = np.full(int(n), x[0]), 0.0
    while len(v):
        total, v = total + np.sin(v[-1] * x[1]), v[:-1]
    return total


def scattering(x, n):
    y = np.full(int(n), x[0])
    for i in range(2, len(y)):
        y[np.array([i, i - 1])] = np.sin(y[np.array([i - 1, i - 2])] * x[1])
    return y.sum()


@pytest.mark.parametrize("outer", [wg.jacfwd, wg.jacrev])
@pytest.mark.parametrize("f", [unbounded, growing, shrinking, scattering])
def test_derivatives_of_a_loop_take_linear_time(f, outer):
    gradient, direction = wg.grad(f), np.array([0.2, 1.0, -0.7])
    hessian = outer(gradient)
    close_to_slope(hessian(X, 9.0) @ direction, lambda x: gradient(x, 9.0), X, direction)
    start = time.process_time()
    hessian(X, 100_000.0)
    assert time.process_time() - start < 1  # a copy on each iteration would take about twenty times as long


def raises_either_way(x, k):
    if x[k] > 0:
        raise ValueError(x[0])
    raise OverflowError


def raises_at_last(x, k):
    raise ValueError(x[k])


def with_a_rule(f):
    annotated = wg.custom_jvp(f)
    annotated.defjvp(lambda primals, tangents: (f(*primals), tangents[0]))
    return annotated


@pytest.mark.parametrize("f", [raises_either_way, raises_at_last])
@pytest.mark.parametrize(
    "transform",
    [
        wg.grad,
        lambda f: wg.hessian(with_a_rule(f)),
        lambda f: lambda x, k: wg.vmap(wg.grad(f), (0, None))(x[None], k),
    ],
)
def test_a_transformed_function_that_always_raises_raises_the_right_thing(f, transform):
    transformed = transform(f)
    for k in (0, 1, 3):
        with pytest.raises((ValueError, OverflowError, IndexError)) as expected:
            f(X, k)
        with pytest.raises(expected.type, match="0.3" if k == 0 else None):
            transformed(X, k)


@pytest.mark.parametrize("n", [0, 3, 100_000])
def test_a_loop_made_parallel_keeps_the_sign_of_a_zero_sum(n):
    def f(x, n):
        negative, positive = x[0], 0.0
        for i in range(n):
            negative, positive = negative + x[i], positive + x[i]
        return negative, positive

    assert np.signbit(wg.jit(f)(np.full(100_000, -0.0), n)).tolist() == [True, False]


def test_source_raises_a_mistake_that_only_one_branch_makes():
    generated = last_function(wg.jit(lambda x: x + x[:2] if x[0] > 0 else x).source(X))
    close(generated(-X), -X)
    with pytest.raises(ValueError, match="broadcast"):
        generated(X)
