"""The Python that people write around their NumPy."""

import copy
import functools
import itertools
import math
import operator
import warnings

import numpy as np
import pytest
from differential import ITERATIONS, LONG, MATRIX, SIGNS, X, agrees, agrees_in_every_mode, refused

import wengert as wg


@agrees((X,))
def test_comprehensions(x):
    i = "outer"
    table = [[x[i] * x[j] for j in range(i)] for i in range(3)]
    named = {name: v for name, v in zip("abc", x, strict=False) if name != "b"}
    doubled = [last := v * 2 for v in x[:2]]
    return i, table, named, doubled, last, sorted({k % 2 for k in range(5)})


@agrees_in_every_mode(*ITERATIONS)
def test_builtins_over_generators(x, n):
    squares = sum(x[i] * x[j] for i in range(n) for j in range(i) if x[j] > 0)
    return squares + max((v * v for v in x[:n]), default=x[0]) + math.prod(1 + v for v in x) + min(x[0], x[1])


@agrees(*SIGNS)
def test_generators_stop_early(x):
    return any(x[i] > 0 for i in range(100)), all(x[i] > 0 for i in range(100))


@agrees(*SIGNS)
def test_generators_run_when_they_are_used(x):
    scale = 1.0
    scaled = (v * scale for v in x)
    scale = 3.0
    total = sum(scaled)
    for i, v in enumerate(x[k - 1] for k in range(1, 6)):
        x[i + 1] += v
    return total


@agrees((LONG,), (LONG * 0.1,))
def test_break_and_continue_in_a_loop_over_a_generator(x):
    total = 0.0
    for k, product in enumerate(a * b for a in x if a > 0 for b in x[:20]):
        if product < 0:
            continue
        if product > 0.9:
            break
        total += k * product
    else:
        return -total
    return total


@agrees(*SIGNS, (X * 0,), may_raise=True)
def test_next_searches(x):
    return next((i for i, v in enumerate(x) if v > 2), -1), next(v for v in x if v < 0)


@agrees(*SIGNS)
def test_iterators(x):
    items = iter(x)
    pairs = [a - b for a, b in zip(items, items, strict=True)]
    squares = (v * v for v in x)
    head = next(squares), next(squares)
    return pairs, head, list(squares), list(filter(lambda v: v > 0, x)), list(map(operator.mul, x, reversed(x)))


@agrees((np.array([1.0, -2.0, 3.0, 4.0, 5.0]),), (np.array([1.0, -2.0, -3.0, -4.0, -5.0]),))
def test_next_of_a_run_time_length(x):
    items = iter(x[x > 0])
    first, second = next(items), next(items, -1.0)
    return first, second, sum(items, 0.0)


@refused("iterator .* is used again", X)
def test_iterator_is_advanced_inside_its_loop(x):
    items, total = iter(x), 0.0
    for a in items:
        total += a * next(items)
    return total


@refused("iterator .* is used again", X)
def test_iterator_is_used_after_a_run_time_break(x):
    items = iter([x[0], x[1], x[2]])
    for v in items:
        if v < 0:
            break
    return next(items, 0.0)


@refused("iterator changes something", X)
def test_iterator_with_effects_under_a_run_time_break(x):
    seen = []
    for _ in map(seen.append, [1, 2, 3]):
        if x[0] > 0:
            break
    return seen


@agrees((MATRIX, 0), (MATRIX, 1))
def test_an_int_that_reaches_a_container_is_specialised(m, axis):
    return tuple(n for k, n in enumerate(m.shape) if k != axis), ("rows", "columns")[axis], [m[0]] * axis


@agrees((X, 4), (X, 5), (X, -1))
def test_membership_and_equality(x, k):
    ranges = k in range(0, 10**12, 2), k in range(9, 0, -2), k not in range(k)
    return ranges, k in (1, 4), k in {4: "a"}, x[1] in x, k == (4,), (k, 1) == (4, 1), {"a": k} != {"a": 5}, k == "4"


@agrees(*SIGNS, (X * 0,))
def test_tuples_are_ordered(x):
    pairs = [(abs(v), i) for i, v in enumerate(x)]
    return min(pairs), max(pairs, key=operator.itemgetter(0)), (x[0], 1) <= (x[1],), [x[0]] < [x[0], 1]


def weighted(first, /, *rest, scale=2.0, **named):
    return first * scale + sum(rest) + sum(named.values())


@agrees((X,))
def test_arguments_and_unpacking(x):
    a, *middle, (b, c) = [*x[:4], x[4:]]
    options = {"scale": b, "extra": c}
    return weighted(a, *middle, **options), functools.partial(weighted, scale=c)(a), {**options, "scale": 1}


@agrees(*ITERATIONS)
def test_nonlocal_and_late_binding(x, n):
    count, total = 0, 0.0

    def add(v):
        nonlocal count, total
        if v < 0:
            return
        count += 1
        total += v

    for i in range(n):
        add(x[i])
    late, early = [lambda: k for k in range(3)], [lambda k=k: k for k in range(3)]  # noqa: B023
    return count, total, [f() for f in late + early]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


@doubled
def twice_the_sum(x):
    return x.sum()


@agrees((X,))
def test_decorators(x):
    @doubled
    def inner(v):
        return v + 1

    return inner(x), twice_the_sum(x)


def total_of(tree):
    return sum(map(total_of, tree)) if isinstance(tree, list | tuple) else np.sum(tree)


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


@agrees((X,))
def test_recursion_over_compile_time_values(x):
    series = 0.0
    for k in range(12):
        series += x[0] ** k / factorial(k)
    return total_of([x, (x[0], [x * 2])]), series


@agrees((3,), (5,))
def test_recursion_bounded_by_an_int_argument(n):
    return factorial(n)


def halve(v):
    while v > 1:
        v = halve(v / 2)
    return v


@refused("recursion has no compile-time bound", 9.0)
def test_recursion_on_a_run_time_value(v):
    return halve(v)


@agrees((X, 7))
def test_standard_library(x, k):
    from math import tau

    nest = [x, {"same": x}]
    deep = copy.deepcopy(nest)
    deep[0] += 1
    steps = [b - a for a, b in itertools.pairwise(x)]
    largest = functools.reduce(max, itertools.chain(x, [tau]))
    return deep, steps, largest, divmod(k, -2), round(x[2]), f"{k:03d} {x[0]:.1f}" + "!", "%d" % k  # noqa: UP031


def polynomial(x, scale):
    y = x
    for k in range(1, 8):
        y = np.sin(y) * scale + np.cos(x * k) / (k + y * y)
    return y


def large_and_writes(x):
    x[0] = polynomial(polynomial(x[1], 0.5), 0.25) + np.sin(x[0])


def large_and_returns_its_argument(pair):
    return pair, polynomial(polynomial(pair[0], 0.5), 0.25)


@agrees_in_every_mode((X,))
def test_large_helper_called_often(x):
    return polynomial(x[0], 0.5) + polynomial(x[1], x[2]) * polynomial(x[3], 2.0) + polynomial(x[4], 0.1)


@agrees((X,))
def test_large_helpers_keep_their_effects(x):
    pair = [x[0], x[1]]
    for _ in (1, 2, 3):
        large_and_writes(x)
        same, y = large_and_returns_its_argument(pair)
        same[0] = y
    return pair


def test_a_large_helper_is_staged_once():
    def program(x):
        return [polynomial(polynomial(v, 0.5), 2.0) for v in (x[0], x[1], x[2], x[3])]

    def once(x):
        return polynomial(x[0], 0.5)

    sines = [wg.jit(f).ir(X, stage="parsed").count("wg.sin") for f in (program, once)]
    assert sines[0] <= 3 * sines[1]


def test_stop_gradient_of_constants_and_variables():
    def program(x):
        return np.sum(wg.stop_gradient(x) * x * wg.stop_gradient(2.0) * wg.stop_gradient(np.ones(6)))

    np.testing.assert_allclose(wg.grad(program)(X), 2 * X)


def test_lambdas_on_one_line():
    functions = [lambda v: v + 1, lambda v: v * 3, lambda v: (lambda w: w - 5)(v), (lambda: lambda v: -v)()]
    assert [wg.jit(f)(2.0) for f in functions] == [3.0, 6.0, -3.0, -2.0]
    assert [wg.jit(f)(2.0) for f in (lambda v: 1, lambda v: 1.5, lambda w, v=lambda: 3: None)] == [1, 1.5, None]


@agrees((X,), (np.round(X),))
def test_sorted_by_run_time_keys(x):
    pairs = sorted([(k, x[k]) for k in (0, 1, 3, 4, 5)], key=lambda pair: abs(pair[1]), reverse=True)
    return sorted(x), sorted(x[x > 0], reverse=True), sorted([x[2], x[0]]), [k for k, _ in pairs], sorted("ba")


def test_warnings_are_given_when_the_program_runs():
    @wg.jit
    def program(x):
        if x < 0:
            warnings.warn(f"{x} is negative", RuntimeWarning, stacklevel=1)
        return x

    with warnings.catch_warnings(action="error"):
        assert program(1.0) == 1.0
    with pytest.warns(RuntimeWarning, match="-2.0 is negative") as caught:
        assert program(-2.0) == -2.0
    assert caught[0].filename == __file__


@agrees((X,))
def test_sums_with_constants_that_are_not_finite(x):
    return x[0] + np.inf + 1, x[0] + np.nan + x[1]


@functools.cache
def nodes(n):
    return np.linspace(0, 1, n)


@functools.lru_cache(maxsize=4)
def stiffness(length):
    return 1 / length**3


@agrees((X, 2), (X, 3))
def test_memoised_functions(x, n):
    ranked = [x[2], x[0], x[1]]
    ranked.sort(reverse=True)
    return nodes(n) @ x[:n] * stiffness(x[0]), nodes(2) is nodes(2), ranked
