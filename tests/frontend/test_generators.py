"""Generator functions, driven by a loop and stepped item by item."""

import itertools

import numpy as np
import pytest
from differential import ITERATIONS, LONG, SIGNS, X, agrees, agrees_in_every_mode, refused

import wengert as wg


def iterates(x):
    while True:
        x = np.cos(x)
        yield x


def peaks(x):
    for k in range(1, len(x) - 1):
        if x[k] < x[k - 1]:
            continue
        if x[k] > 0.999:
            return
        if x[k] > x[k + 1]:
            yield k, x[k]


def leaves(tree):
    if isinstance(tree, tuple):
        for child in tree:
            yield from leaves(child)
    else:
        yield tree


def in_place(u, n):
    for _ in range(n):
        u *= 0.5
        print("halved")
        yield u
    print("done")


@agrees_in_every_mode((X,))
def test_an_endless_generator_left_at_run_time(x):
    for count, y in enumerate(iterates(x)):
        if np.ptp(y) < 1e-2:
            return y * count
    return x


@agrees_in_every_mode((LONG,))
def test_yields_under_run_time_conditions(x):
    total = 0.0
    for k, height in peaks(x):
        if k % 3 == 0:
            continue
        if total > 4:
            break
        total += height
    else:
        total = -total
    return total + sum(height for _, height in peaks(-x))


@agrees(*SIGNS)
def test_recursion(x):
    tree = (x[0], (x[1], (x[2], x[3])), x[4])
    first, *rest = leaves(tree)
    for leaf in leaves(tree):
        if leaf > 1:
            break
    return first, rest, leaf, max(leaves(tree))


@agrees(*ITERATIONS)
def test_the_body_runs_no_sooner_than_it_is_asked_to(x, n):
    states = in_place(x, n)
    x += 1
    total = np.zeros(6)
    for u in states:
        print("used")
        total += u
        u[0] = 3
        if total[0] > 2:
            break
    return total


@agrees((X,))
def test_stepping(x):
    states = in_place(x, 3)
    first = next(states).copy()
    x += 1
    rest = [u * k for k, u in zip((1, 2, 3), states, strict=False)]
    return first, rest, next(states, None), list(itertools.islice(iterates(x), 2, 4))


class Chain:
    def __init__(self, x):
        self.x = x

    def __iter__(self):
        yield self.x[0]
        yield from self.x[::-1]


@agrees((LONG,))
def test_a_class_that_iterates_by_a_generator(x):
    return np.array(list(Chain(x)))


@agrees(*SIGNS)
def test_an_exception_passes_through_the_loop(x):
    def checked():
        for item in x:
            if item > 2:
                raise ValueError("too large")
            yield item

    total = 0.0
    try:
        for item in checked():
            total += item
    except ValueError:
        total = -total
    return total


@refused("which `yield` comes next", LONG)
def test_stepping_under_run_time_conditions(x):
    return list(zip("ab", peaks(x), strict=False))


@refused("`yield` inside `try`", X)
def test_yield_inside_try(x):
    def guarded():
        try:
            yield x
        except ValueError:
            return

    return list(guarded())


@refused("the value of a `yield`", X)
def test_the_value_of_a_yield(x):
    def echo():
        print((yield x))

    return list(echo())


def test_endless_recursion():
    def deeper(x):
        yield from deeper(x)

    for consume in (lambda x: sum(deeper(x)), lambda x: next(deeper(x))):
        with pytest.raises(wg.CompileError, match="calls nest more than"):
            wg.jit(consume)(X)


@agrees((X,), (LONG,))
def test_itertools(x):
    peaks = np.array(list(itertools.accumulate(x, max))), list(itertools.accumulate(x[:2], initial=1.0))
    squares = sum(itertools.starmap(lambda a, b: a * b, zip(x, x, strict=True)))
    return peaks, squares, sum(itertools.chain.from_iterable([x, x[:2]]))
