"""Open lengths: those that a `Spec` leaves open, and those of a function whose calls keep bringing new ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg
from wengert.compiler import lengths
from wengert.dialects.builder import Builder, Scope
from wengert.dialects.primitives import maximum
from wengert.dialects.shapes import estimate, length_like
from wengert.dialects.types import F64, tensor


@pytest.fixture
def soon(monkeypatch):
    """The second length is left open already."""
    monkeypatch.setattr(lengths, "FIXED_FIRST", 1)


def ramp(*shape):
    return np.linspace(0.5, 2, np.prod(shape, dtype=int)).reshape(shape)


def compiles_for(function, calls):
    """Each call gives what it does in NumPy, with the same type."""
    compiled = wg.jit(function)
    for args in calls:
        got, expected = compiled(*args), function(*args)
        assert type(got) is type(expected)
        assert_allclose(got, expected, rtol=1e-12, strict=True)
    return compiled.cache_info().compiles


def test_a_spec_leaves_a_length_open():
    def add(x, y):
        return x + y

    compiled = wg.jit(add).compile(wg.Spec((0, 3)), wg.Spec((0, 3))).compile(wg.Spec((None, 3)), wg.Spec([None, 3]))
    for n, m in [(7, 7), (1, 5), (5, 1), (0, 1), (1, 1)]:
        assert_array_equal(compiled(ramp(n, 3), ramp(m, 3)), ramp(n, 3) + ramp(m, 3), strict=True)
    with pytest.raises(ValueError, match=r"shapes \(2, 3\) \(5, 3\)"):
        compiled(ramp(2, 3), ramp(5, 3))
    assert compiled.compile(wg.Spec((None, 3)), wg.Spec((None, 3))).cache_info().compiles == 2


def test_a_spec_checks_its_shape():
    assert (wg.Spec(None).shape, wg.Spec(np.array([2, 3])).shape, wg.Spec(()).shape) == ((None,), (2, 3), ())
    with pytest.raises(ValueError, match="negative"):
        wg.Spec((None, -1))
    with pytest.raises(TypeError):
        wg.Spec((None, 2.5))
    with pytest.raises(TypeError, match="needs fixed lengths"):
        wg.callback(np.unique, wg.Spec(None))


def test_many_lengths_cost_few_compilations():
    gradient = wg.grad(lambda p, t, y: np.mean((p[0] * t + p[1] - y) ** 2))
    for n in range(1, 200):
        t = ramp(n)
        assert_allclose(gradient(np.array([2.0, 1.0]), t, t), [2 * np.mean((t + 1) * t), 2 * np.mean(t + 1)])
    assert gradient.cache_info().compiles == 4


@pytest.mark.thorough
def test_lengths_that_were_equal_may_differ_broadcast_or_be_empty(soon):
    def product(x, y):
        return x * y

    pairs = [(5, 5), (6, 6), (9, 9), (1, 7), (1, 8), (7, 1), (0, 0), (0, 1), (12, 12)]
    assert compiles_for(product, [(ramp(n), ramp(m)) for n, m in pairs]) == 6
    with pytest.raises(ValueError, match="could not be broadcast"):
        wg.jit(product)(ramp(6), ramp(7))
    sides = [(4, 4), (5, 5), (6, 7), (8, 8), (9, 4)]
    assert compiles_for(lambda x, y: np.outer(x, y), [(ramp(n), ramp(m)) for n, m in sides]) == 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x[1:] - x[:-1], 2),
        (lambda x: x[3:] * x[:, None][:2], 2),
        (lambda x: x[4:].sum(), 2),
        (lambda x: 1 if len(x) % 2 else x.astype(np.float32), 3),
        (lambda x: x / 2 ** len(x), 4),  # past 64 bits, only fixed lengths will do
        (lambda x: x[0] * len(str(x.shape)), 7),
    ],
)
def test_what_depends_on_a_length_is_as_with_fixed_ones(soon, function, expected):
    assert compiles_for(function, [(ramp(n),) for n in (5, 6, 4, 7, 10, 70, 71)]) == expected


@pytest.mark.thorough
def test_writes_closures_and_pullbacks_have_open_lengths(soon):
    def scale(x):
        x[1:] *= weights[1:]

    compiled = wg.jit(scale)
    for n in range(4, 12):
        x, weights = ramp(n), ramp(n) + 1
        compiled(x)
        assert_array_equal(x, ramp(n) * np.append(1, weights[1:]))
        assert_allclose(wg.vjp(np.sin, x)[1](weights)[0], np.cos(x) * weights)
    assert compiled.cache_info().compiles == 2


def test_a_hot_shape_gets_code_of_its_own(soon, monkeypatch):
    monkeypatch.setattr(lengths, "HOT", 10)
    total = wg.jit(lambda x: np.sum(x))
    counts = []
    for n, calls in [(4, 1), (5, 1), (4, 50), (6, 5), (6, 50), (7, 15)]:
        assert [total(np.ones(n)) for _ in range(calls)] == [n] * calls
        counts.append(total.cache_info().compiles)
    assert counts == [1, 2, 2, 2, 3, 3]
    assert total.compile(wg.Spec(8)).cache_info().compiles == 4


def test_a_length_that_was_seen_raises_an_estimate_but_no_bound():
    with Builder(), Scope([tensor(F64, (None, None))]) as scope:
        long, short = (maximum(length_like(scope.arguments[0], k, n), 4) for k, n in enumerate((5000, 5)))
        assert [estimate(long), estimate(long - 1), estimate(short)] == [4096, 4095, 1000]
        assert estimate(long, 2**40) == 2**40
