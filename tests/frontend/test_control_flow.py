"""Branches and loops on run-time values."""

import itertools

import numpy as np
from differential import ITERATIONS, LONG, MATRIX, SIGNS, X, agrees, agrees_in_every_mode, assert_agrees, refused

import wengert as wg
from wengert.compiler.frontend import calls


@agrees_in_every_mode(*SIGNS)
def test_early_returns(x):
    if x[0] > 0:
        if x[1] > 0:
            return x[0] * x[1]
        x = x * 2
    elif x[2] < 0:
        return np.sin(x[2])
    return x @ x


@agrees_in_every_mode((LONG * 0.3,), (LONG,))
def test_break_continue_and_else(x):
    total = 0.0
    for v in x:
        if v < 0:
            continue
        if v > 0.99:
            break
        total += v * v
    else:
        total = -total
    return total


@agrees_in_every_mode(*SIGNS)
def test_while_without_a_bound(x):
    y, steps = x[0] ** 2 + 0.1, 0
    while y < 50:
        y = y * 1.7 + np.sin(x[steps % 6]) ** 2
        steps += 1
    return y / (1 + steps)


@agrees_in_every_mode(*ITERATIONS)
def test_return_from_nested_loops(x, n):
    total = x[0]
    for i in range(n):
        j = 0
        while j < i:
            total = total + x[i] * x[j]
            if total < -2:
                return total * x[j]
            j += 1
    return total


@agrees(*ITERATIONS, (-X, 6), (X * 0.1, 6))
def test_else_of_an_inner_loop_continues_the_outer(x, n):
    found = -1
    for i in range(n):
        for j in range(i):
            if x[i] * x[j] < -1:
                found = 10 * i + j
                break
        else:
            continue
        break
    k = 0
    while k < n:
        if x[k] > 2:
            break
        k += 1
    else:
        k = -k
    return found, k


@agrees(*SIGNS)
def test_endless_loops(x):
    for i in itertools.count(1):
        if abs(x[0]) * i > 3:
            break
    while True:
        x = x * 2
        if x[0] > 100:
            return i, x
        if x[0] < -10:
            return -i, x


@agrees((X, 2), (X, 9), (-X, 0), (X, -7))
def test_short_circuits(x, i):
    inside = 0 <= i < len(x)
    return inside and x[i] > 0, not inside or x[i] < 0, x[i] if -6 <= i < 6 else 0.0, i or 7, x[0] and x[1]


@agrees((X, 5, 0, -2), (X, 0, 6, 4), (X, 3, 3, 1), (X, 0, 3, 0), may_raise=True)
def test_run_time_ranges(x, start, stop, step):
    total = 0.0
    for i in range(start, stop, step):
        total = total * 2 + x[i]
    for i in reversed(range(start)):
        total = total * 2 + x[i]
    return total


@agrees((X, 0), (X, 2), (X, 8))
def test_match_on_numbers(x, k):
    match k, x[0]:
        case (0 | 1, v):
            return v
        case (2, v) if v < 0:
            return -v
        case (n, _) if n > 5:
            return x[1] * n
    return x[2]


@agrees((X, "sum"), (X, ("scale", 2.0)), (X, {"shift": 1.0, "other": 0}), (X, [1, 2, 3]), (X, None))
def test_match_on_structure(x, how):
    first = "untouched"
    match how:
        case "sum":
            return x.sum()
        case ("scale", float(factor)):
            return x * factor
        case {"shift": by, **rest}:
            return x + by, len(rest)
        case [first, "never", _]:
            return first
        case [_, *others]:
            return first, others
    return None


@agrees(*SIGNS)
def test_match_on_an_optional(x):
    match (x[0], x[1]) if x[0] > 0 else None:
        case (a, b):
            return a * b
        case None:
            return x[2]


@agrees(*SIGNS, (X * 9,), may_raise=True)
def test_raise_assert_and_print(x):
    print("start", x[0])
    if x[0] < 0:
        raise ValueError(f"{x[0]:.2f} is negative")
    for i in range(20):
        print(f"iteration {i}", x[:2], sep="|")
        assert x[0] * i < 10, "too large"
    return x


@agrees(*SIGNS, may_raise=True)
def test_what_comes_before_a_certain_raise_still_happens(x):
    print("before")
    if x[0] > 0:
        raise KeyError("first")
    raise ValueError("second")


@agrees(*SIGNS, may_raise=True)
def test_a_mistake_fails_only_on_its_path(x):
    return x[0] if x[0] > 0 else x[10]


@agrees(*SIGNS, (abs(X),), (-abs(X),))
def test_optional_results(x):
    best = None
    for v in x:
        if v > 0 and (best is None or v < best):
            best = v
    return best, best == None, isinstance(best, float), (x * best if best is not None else None)  # noqa: E711


@agrees(*SIGNS)
def test_an_optional_is_plain_once_it_is_filled_in(x):
    y = x if x[0] > 0 else None
    if y is None:
        y = np.ones(6)
    return type(y) is np.ndarray, y


@agrees((np.outer(np.arange(300.0), X),))
def test_first_iteration_changes_a_type(rows):
    total = 0
    for row in rows:
        total = total + row
    return total


@agrees(*SIGNS)
def test_first_iteration_of_a_while_changes_a_type(x):
    total = 0
    while np.sum(total * total) < 100:
        total = total + x
    return total


@agrees((MATRIX,))
def test_compile_time_while_gives_an_axis(m):
    axis = 0
    while m.shape[axis] != 4:
        axis += 1
    return m.sum(axis)


@agrees((LONG,))
def test_loop_index_reaches_a_list(x):
    functions = [np.sin, np.cos, abs] * 4
    total = 0.0
    for i in range(12):
        total += functions[i](x[i])
    return total


@agrees_in_every_mode(*SIGNS)
def test_run_time_shapes(x):
    positive = x[x > 0]
    padded = np.zeros(len(positive) + 2)
    padded[1:-1] = positive
    return np.sum(padded[1:] * padded[:-1]) + x[np.nonzero(x < 0)[0]].sum()


@agrees_in_every_mode(*ITERATIONS)
def test_an_array_changes_length_in_a_loop(x, n):
    grown = x[:1]
    for i in range(n):
        x = 0.4 * x[1:] + 0.6 * x[:-1] ** 2
        grown = np.concatenate([grown, x[:i]])
    return x.sum() + grown @ grown


@agrees((X, 0), (X, 70))
def test_product_of_ranges_stays_a_loop(x, n):
    total = 0.0
    for i, j in itertools.product(range(n), range(1, 200, 2)):
        total += x[i % 6] * j
    for i, j in np.ndindex(n, 2):
        total += i * x[j]
    return total


@agrees(*SIGNS, may_raise=True)
def test_unbound_on_one_path(x):
    if x[0] > 0:
        y = x
    return y


@agrees(*ITERATIONS, may_raise=True)
def test_unbound_unless_the_loop_runs(x, n):
    for _ in range(n):
        step = np.cos(x) - x
        x = x + step
    return x, step


@agrees_in_every_mode((X, 1), (X, 50))
def test_the_last_values_of_an_iteration(x, most):
    for count in range(most):  # noqa: B007
        step = np.cos(x) - x
        if np.abs(step).max() < 0.01:
            break
        x = x + step
    return x + step * count


@refused(r"`y` is a scalar of float64 on one path and an array of float64 with shape \(6,\)", X)
def test_ranks_differ(x):
    y = x * 2
    if x[0] < 0:
        y = x[0]
    return y


@refused("`y` is .* int64 .* float64", X, 3)
def test_dtype_changes_in_a_loop(x, n):
    y = np.arange(6)
    for _ in range(n):
        y = y + x
    return y


def test_a_short_loop_with_a_large_body_is_staged_once():
    def program(x):
        for scale in x[:3]:
            for k in tuple(range(60)):
                x = np.sin(x + k) * scale
        return x

    assert_agrees(program, [(X,)])
    assert wg.jit(program).ir(X, stage="parsed").count("wg.sin") == 60


def by_minors(a):
    if len(a) == 1:
        return a[0, 0]
    total = 0.0
    for j in range(len(a)):
        total += (-1) ** j * a[0, j] * by_minors(np.delete(a[1:], j, axis=1))
    return total


def test_a_loop_in_a_recursion_is_not_peeled_at_every_call(monkeypatch):
    staged, run = [], calls._run
    monkeypatch.setattr(calls, "_run", lambda closure, *rest: staged.append(closure.__name__) or run(closure, *rest))
    a = np.random.default_rng(0).random((9, 9))
    np.testing.assert_allclose(wg.jit(by_minors)(a), np.linalg.det(a))
    assert staged.count("by_minors") < 400


def test_a_length_keeps_its_bound_on_the_tape():
    def thinned(x, n):
        for _ in range(n):
            x = np.sin(2 * x[x > 0.1])
        return x.sum()

    x, gradient = np.linspace(0, 0.7, 37), wg.grad(thinned)
    expected = np.where(x > 0.1, 4 * np.cos(2 * x) * np.cos(2 * np.sin(2 * x)), 0)
    np.testing.assert_allclose(gradient(x, 2), expected)
    backward = gradient.ir(x, 2, stage="loops").split("reverse=true")[1]
    assert "wg.minimum" in backward.split("loop.alloc")[0]
