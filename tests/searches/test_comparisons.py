"""The comparisons that other tests rest on see a planted difference, however small the numbers are."""

import numpy as np
import pytest
from differential import X, assert_alike, assert_differentiates
from fuzzing.cases import Case
from fuzzing.comparison import Point
from fuzzing.nestings import Layer
from oracles import assert_same, assert_slopes, close

import wengert as wg
from wengert.dialects import primitives

SCALES = pytest.mark.parametrize("scale", [1.0, 1e-30, 1e30])
COMPARISONS = pytest.mark.parametrize(
    "compare", [assert_same, assert_alike, close, lambda got, expected: assert_alike(got.tolist(), expected.tolist())]
)


@SCALES
@COMPARISONS
def test_a_relative_error_shows_at_every_scale(compare, scale):
    compare(X * scale * (1 + 2e-16), X * scale)
    with pytest.raises(AssertionError):
        compare(X * scale * (1 + 1e-6), X * scale)


@COMPARISONS
@pytest.mark.parametrize(
    ("got", "expected"), [(np.nan, 0.0), (np.nan, 1e-300), (0.0, np.nan), (1e300, np.inf), (1e-17, 0.0), (0.0, 1e-17)]
)
def test_nothing_passes_for_a_nan_an_infinity_or_a_zero(compare, got, expected):
    with pytest.raises(AssertionError):
        compare(np.array([got]), np.array([expected]))


def test_a_small_rows_wrong_derivative_shows_beside_a_large_row(monkeypatch):
    samples = {"v": X}
    assert_slopes(["1e-20 * np.sin(v)", "1e3 * v"], samples)
    monkeypatch.setattr(primitives.sin, "partials", (lambda x, y: 1.001 * primitives.cos(x),))
    with pytest.raises(AssertionError, match=r"rows fail:\n1e-20"):
        assert_slopes(["1e-20 * np.sin(v)", "1e3 * v"], samples)


def test_a_small_programs_wrong_derivative_shows():
    tiny = wg.custom_jvp(lambda x: 1e-20 * x)
    tiny.defjvp(lambda primals, tangents: (tiny(*primals), 1.001e-20 * tangents[0]))
    with pytest.raises(AssertionError):
        assert_differentiates(tiny, [(X,)])


def point(result, kind="jit"):
    """Of a generated program with this result."""
    text, layers = f"def f(x):\n    return {result},\n", (Layer(kind, ("x",)),)
    case = Case(text, ("x",), layers, {"n": len(X)}, (1,), "float64", "int64", 0, 4, True, (), "numpy")
    return Point(case, "generic", {"x": X})


@pytest.mark.parametrize(
    ("result", "planted"),
    [
        ("x * x + x", lambda y: np.nextafter(y, 9)),
        ("x * x - x * x", lambda y: y + 1e-18),
        ("np.sqrt(x * x - x * x)", lambda y: y + np.nan),
        ("np.maximum(x * 0, 0)", lambda y: y + 1e-300),
        ("np.maximum(np.tanh(x) * 0, 0)", lambda y: y + 0.5),
        ("np.sin(x) > np.sin(x)[0]", lambda y: ~y),
        ("np.floor(np.sin(x) - np.sin(x))", lambda y: y + np.nan),
        ("np.sum(x) * 1e-30", lambda y: y * (1 + 1e-10)),
    ],
)
def test_the_fuzzer_sees_a_wrong_value(result, planted):
    at = point(result)
    assert at.compare(at.expected)
    with pytest.raises(AssertionError, match="expected"):
        at.compare([np.asarray(planted(y)) for y in at.expected])


def test_the_fuzzer_allows_for_the_order_of_a_sum():
    assert not point("np.sum(x) - np.sum(x[::-1])").compare([np.array(4e-16)])


@pytest.mark.parametrize("scale", [1.0, 1e-30])
def test_the_fuzzer_sees_a_wrong_derivative(scale):
    at = point(f"x * x * {scale}", "jvp")
    slopes = at.expected[0].astype(float)
    assert at.compare([slopes])
    with pytest.raises(AssertionError, match="expected"):
        at.compare([slopes * (1 + 1e-6)])
