"""The user's own loops run in lanes and on threads where their iterations are independent, and only there."""

import itertools
import random

import numpy as np
import pytest
from oracles import assert_same, define, thorough

import wengert as wg
from wengert.compiler.pass_table import PASSES
from wengert.passes.cpu.parallelize import parallelize
from wengert.passes.cpu.parallelize.overlap import Offset

N = 3001
PROGRAM = """
def program(x, m, k):
    y, a, total, other = x.copy(), m.copy(), 0.0, 1.0
    for i in range({}):
        {}
    return y, a, total, other
"""
RANDOM = np.random.default_rng(0)
ARGUMENTS = RANDOM.normal(size=N), RANDOM.normal(size=(60, 70)), RANDOM.integers(N, size=N)

INDEPENDENT = [
    ("len(x)", "y[i] += np.sin(x[k[i]])"),
    ("len(x) - 1, 0, -1", "y[i] = x[i - 1] * y[i]"),
    ("1, len(x) - 1, 2", "y[i] = y[i - 1] + y[i + 1]"),
    ("len(x) // 2", "y[i] = 2 * y[i + len(x) // 2]"),
    ("len(x)", "if x[i] > 0: y[i] = np.log(x[i]); total -= y[i]"),
    ("len(x)", "total += np.exp(x[i]); other = np.maximum(other, x[i])"),
    ("len(x)", "while y[i] < 1: y[i] += 0.3"),
    ("len(x)", "y[0] += x[i]; y[2] -= y[1] * np.sin(x[i])"),
    ("60", "for j in range(i): y[i] += m[i, j] * x[k[j]]"),
    ("60", "for j in range(1, 70): a[i, j] += a[i, j - 1]"),
    ("70", "for j in range(1, 60): a[j, i] += a[j - 1, i]"),
    ("60", "a[i] = a[i, ::-1] / np.sum(a[i] ** 2)"),
]
DEPENDENT = [
    ("1, len(x)", "y[i] += 0.5 * y[i - 1]"),
    ("len(x) - 1", "y[i] = y[i + 1]"),
    ("len(x)", "y[i] = y[len(x) - 1 - i] + 1"),
    ("len(x) // 2 + 1", "y[i] = 2 * y[i + len(x) // 2]"),
    ("len(x)", "y[k[i]] += x[i]"),
    ("len(x)", "y[0] += x[i] * y[1]; y[1] = y[0] / 9"),
    ("60", "for j in range(i): a[i, 0] += a[j, 0] / 9; a[j, 0] -= 1"),
    ("len(x)", "total += x[i]; y[i] = total"),
    ("len(x)", "total = x[i] - total"),
    ("len(x)", "total += x[i] ** 2"),  # adding the terms in order is most of the work
    ("len(x)", "total += np.exp(x[i]); total -= x[i]"),
    ("len(x)", "while y[i] < 1: y[i] += 0.3; total += 1"),
    ("len(x)", "total += total * 1e-4 + x[i]"),
    ("len(x)", "total = total + x[i] if x[i] > -3 else 0.0"),
    ("len(x)", "total += x[i] if total < 3 else -1.0"),
    ("len(x)", "total, other = other + x[i], total + 1"),
    ("len(x)", "total = np.maximum(total + x[i], 0.0)"),
    ("len(x)", "other = x[i]"),
    ("60", "for j in range(60): a[i, j] = a[j, i] + 1"),
]


@pytest.mark.parametrize(("iterations", "body"), INDEPENDENT + DEPENDENT)
def test_a_loop(iterations, body, monkeypatch):
    changes = []
    monkeypatch.setitem(PASSES, "parallelize", lambda f: changes.extend([f, parallelize(f)]) or changes[-1])
    function = define(PROGRAM.format(iterations, body))
    got, expected = (list(map(np.asarray, f(*ARGUMENTS))) for f in (wg.jit(function), function))
    assert_same(got, expected, ulps=1e3)
    assert (changes[0] is not changes[1]) == ((iterations, body) in INDEPENDENT)


def test_the_first_failure_is_the_one_raised():
    def checked(x, k):
        y = x.copy()
        for i in range(len(x)):
            y[i] += np.sin(x[k[i]])
        return y

    def checked_after_writing(x):
        y = x.copy()
        for i in range(len(x)):
            y[i] -= 1
            assert y[i] > 0, f"at {i}"
        return y

    x, k = np.full(200_000, 1.5), np.arange(200_000)
    x[[20_003, 150_000]], k[[20_003, 20_005, 150_000]] = 0.5, [300_000, 400_000, 500_000]
    with pytest.raises(IndexError, match="index 300000 "):
        wg.jit(checked)(x, k)
    with pytest.raises(AssertionError, match="at 20003"):
        wg.jit(checked_after_writing)(x)


def test_a_check_never_sees_what_its_own_iteration_has_overwritten():
    @wg.jit
    def checked_through_a_copy(m):
        a = m.copy()
        for i in range(len(a)):
            row = 2 * a[i]
            for _ in range(20):
                row = row + 0.5 * row[::-1]
            a[i, 0], s = -1000.0, row[0]
            for _ in range(300):  # work enough for the outer loop to want the lanes
                s = np.sin(s) + 0.5 * s
            assert s > 0, f"at {i}"
        return a

    m = np.full((64, 20), 1e-3)
    m[1] *= -1
    with pytest.raises(AssertionError, match=r"at 1\b"):
        checked_through_a_copy(m)


def test_a_buffer_for_each_lane_cannot_overflow_its_length():
    @wg.jit
    def last_of_a_chain(x, lengths):
        y, n = x.copy(), lengths[0]
        for i in range(len(x)):
            chain = np.full(n, x[i])
            for j in range(1, 100):
                chain[j] = np.sin(chain[j - 1])
            y[i] = chain[99]
        return y

    assert not last_of_a_chain(np.zeros(64), np.array([100])).any()
    with pytest.raises(MemoryError):
        last_of_a_chain(np.zeros(64), np.array([2**62]))


def test_offsets_may_meet_whenever_two_iterations_do():
    choose = random.Random(0).randint
    for _ in range(3000):
        stride, iterations = choose(-6, 6), choose(2, 6)
        rests = [range(choose(-9, 9), 99, choose(1, 9))[: choose(1, 4)] for _ in "ab"]
        a, b = (Offset(stride, frozenset(), rest[0], rest[-1], rest.step * (len(rest) > 1)) for rest in rests)
        pairs = itertools.product(itertools.permutations(range(iterations), 2), *rests)
        meets = any(stride * i + r == stride * j + s for (i, j), r, s in pairs)
        is_exact = stride != 0 and len(rests[1]) == 1
        assert a.may_meet(b, iterations) == meets if is_exact else a.may_meet(b, iterations) >= meets


@pytest.mark.parametrize("length", [37, thorough(300_000)])
def test_the_loops_of_many_equal_layers_share_their_code(length):
    def layers(x, rates):
        for rate in rates:
            x = np.tanh(x) * rate - 0.1 * np.mean(x * x)
            x[0] = x[-1]
        return x

    x, rates = np.linspace(-1, 2, length), np.linspace(0.5, 0.6, 70)
    compiled = wg.jit(layers)
    np.testing.assert_allclose(compiled(x, tuple(rates)), layers(x, rates), atol=1e-12)
    assert compiled.ir(x, tuple(rates), stage="loops").count("wg.tanh") < 10


@pytest.mark.parametrize("bins", [7, 1_000_000])
def test_a_long_scatter_loses_no_term_whether_or_not_threads_share_it(bins):
    random = np.random.default_rng(0)
    places, weights = random.integers(bins, size=200_001), random.integers(100, size=200_001).astype(float)
    assert np.array_equal(wg.jit(np.bincount)(places, weights), np.bincount(places, weights))
