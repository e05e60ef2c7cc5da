"""Python's own numbers and `math`, which raise where NumPy would give infinity or NaN."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from oracles import assert_raises_alike, assert_rows, assert_same, define, table

import wengert as wg
from wengert.compiler.frontend.intrinsics import math as math_functions

_SIZES = [0.0, 5e-324, 0.3, 1.0, 2.0, 2.5, 3.0, 800.0, 2.0**53, 2.0**63, 1.7e308, math.inf]
FLOATS = [*_SIZES, *(-x for x in _SIZES), math.nan]
INTS = [0, 1, -1, 2, -2, 3, -7, 62, 63, 64, 2**31, -(2**32), 3037000500, 2**53 + 1, 2**63 - 1, -(2**63)]
ARITHMETIC = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "a < b", "a >= b", "a == b", "a != b"]
BINARY_MATH = ["atan2", "copysign", "fmod", "hypot", "log", "pow"]
EXACT = {"math.lgamma(a)": mpmath.workdps(30)(lambda a: float(mpmath.loggamma(a).real))}
"""Where Python's own value is too far out to judge by. Near a zero of these, the error is absolute."""


def _outcome(function, row, operands):
    """The value or the type of exception. Compiled code raises where Python goes on to a long or a complex number."""
    try:
        value = function(row, np.array(operands[:1]), np.array(operands[-1:]))[row]
    except (ArithmeticError, ValueError) as error:
        return type(error)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return OverflowError
    return ValueError if isinstance(value, complex) else value


def _blank(row, domains):
    """A zero of the row's type."""
    ordinary = {float: 1.5 if "acosh" in row else 0.5, int: 2}
    return type(eval(row, {"math": math, "a": ordinary[type(domains[0][0])], "b": ordinary[type(domains[-1][0])]}))()


def assert_agree(rows, *domains):
    """On every combination of operands, each row has Python's result or exception.

    One compilation serves all: the row is chosen at run time, and the operands come in arrays, so that even the
    largest ints are run-time values.
    """
    function = define(
        "def program(row, first, last):\n"
        "    a, b = first.item(), last.item()\n"
        f"    results = {[_blank(row, domains) for row in rows]}\n"
        + "".join(f"    if row == {k}:\n        results[{k}] = {row}\n" for k, row in enumerate(rows))
        + "    return results\n"
    )
    compiled, wrong = wg.jit(function), []
    for (k, row), operands in itertools.product(enumerate(rows), itertools.product(*domains)):
        got, expected = _outcome(compiled, k, operands), _outcome(function, k, operands)
        if row in EXACT and isinstance(expected, float) and math.isfinite(expected):
            expected = EXACT[row](*operands)
        try:
            if repr(got) != repr(expected):
                reflects = row == "math.lgamma(a)" and operands[0] < 0
                assert_same(got, expected, ulps=4, scaled=row in EXACT, terms=float(reflects))
        except AssertionError:
            wrong.append(f"{row} of {operands}: got {got}, expected {expected}")
    assert not wrong, "\n".join(wrong[:20])


def test_floats():
    assert_agree([*ARITHMETIC, "-a", "abs(a)"], FLOATS, FLOATS)


def test_ints():
    assert_agree([*ARITHMETIC, "a & b", "a | b", "a ^ b", "a >> b", "-a", "~a", "abs(a)", "a // -1", "+a"], INTS, INTS)


def test_ints_beside_floats():
    assert_agree([*ARITHMETIC, "b <= a"], INTS, FLOATS)


def test_powers_and_shifts():
    assert_agree(["a ** b", "a << b", "a ** -2", "(a & 7) >> (b - 1)"], INTS, [0, 1, 2, 3, 31, 62, 63, 64, 2000])
    assert_agree(["abs(a) ** b", "a ** 2", "a ** -3", "abs(a) ** 0.5"], FLOATS, FLOATS)
    assert_agree(["a ** b"], [-0.0, -0.3, -1.0, -math.inf], [x for x in FLOATS if abs(x) != 800])


def test_math_of_one_operand():
    names = [name for name in math_functions.MATH if name not in BINARY_MATH]
    assert_agree([*(f"math.{name}(a)" for name in [*names, "log", "hypot"]), "int(a)", "round(a)", "bool(a)"], FLOATS)


def test_math_of_two_operands():
    assert_agree([f"math.{name}(a, b)" for name in BINARY_MATH], FLOATS, FLOATS)


def test_conversions_of_ints():
    assert_agree(["float(a)", "int(a)", "round(a)", "math.floor(a)", "math.sqrt(a)", "math.isnan(a)"], INTS)


SAMPLES = {"x": 2.5, "n": 7, "v": np.array([1.5, -2.0], np.float32), "huge": np.array([2**63], np.uint64)}


def test_types():
    rows = table("""
        (x > 0) + (n > 0), (x > 0) & (n < 0), (x > 0) ^ n, -(x > 0), (x > 0) / 2, (x > 0) * x, (x > 0).real
        math.sin(v[0]), math.floor(v[1]), float(v[0]), int(v[1]), math.exp(x) * v, v[0].item(), math.hypot(x, n, 1)
        divmod(x, n), divmod(-n, 2), pow(x, n), n**2, 2**n, n < 10**30, n == -(10**30), x < 10**30, 2**63 > n
        float("inf") * x, int("7") + n, int(np.array(x)), float(huge[0])
    """)
    assert_rows(rows, SAMPLES, ulps=4, scaled=False)


@pytest.mark.parametrize("row", ["x << n", "~x", "x & 1", "math.sin(v)", "float(v)", "n // 0", "x.shape"])
def test_errors(row):
    assert_raises_alike(row, SAMPLES)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda n, huge: n**40, OverflowError, "64 bits"),
        (lambda n, huge: int(huge[0]), OverflowError, "64 bits"),
        (lambda n, huge: 2**-n, ValueError, "make the base a float"),
        (lambda n, huge: (-n) ** 0.5, ValueError, "complex"),
    ],
)
def test_what_python_can_do_and_compiled_code_cannot(function, error, message):
    with pytest.raises(error, match=message):
        wg.jit(function)(SAMPLES["n"], SAMPLES["huge"])


def test_derivatives_pass_through_math():
    def function(x):
        return math.log(x, 3) + math.hypot(x, 2) * float(x) + x**2.5 + x % 2 + math.floor(x)

    x = 2.5
    expected = 1 / (x * math.log(3)) + math.hypot(x, 2) + x * x / math.hypot(x, 2) + 2.5 * x**1.5 + 1
    assert wg.grad(function)(x) == pytest.approx(expected, rel=1e-14)


def test_inequality_of_known_numpy_scalars():
    def function():
        return np.int64(0) != -1, np.float32(2) != np.float64(2), np.int64(1) != (1, 2), np.int64(1) != "one"

    assert_same(wg.jit(function)(), function())


@pytest.mark.filterwarnings("error")
def test_arithmetic_on_constants_never_warns():
    assert wg.jit(lambda x: x + np.float64(1) / 0 + np.int8(100) * np.int8(2))(1.0) == np.inf
