"""The user's arithmetic rounds as NumPy's does, and a function has the same bits folded as at run time."""

import math

import numpy as np
import pytest
import scipy.special
from oracles import define, quietly

import wengert as wg
from wengert.dialects.elementwise import PRIMITIVES
from wengert.passes.cpu.libm import EXPANSIONS

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(), (3,), (1001,)])
def test_products_are_rounded_before_they_are_added(shape, dtype):
    def program(a, b, c):
        return a * b + c, c - a * b, a * a - b * b, a**2 + b**2, np.sum(np.stack([a * b, c * a]), axis=0), (a * 0.1) + c

    a, b, c = (RANDOM.normal(size=shape).astype(dtype)[()] for _ in range(3))
    np.testing.assert_array_equal(wg.jit(program)(a, b, c), program(a, b, c))


def test_a_semicircle_ends_at_zero_under_every_transform():
    def height(x, r):
        return np.sqrt(r**2 - x**2)

    radii = RANDOM.uniform(0.1, 10, 100)
    for function in (height, lambda x, r: wg.value_and_grad(height)(x, r)[0]):
        assert not wg.vmap(function)(radii, radii.copy()).any()


@pytest.mark.parametrize("count", [0, 1, 100, 65_536, 140_001])
def test_a_sum_in_a_loop_keeps_its_order(count):
    def program(x, n):
        plain = costly = some = 0.0
        for i in range(n):
            plain += x[i]
        for i in range(n):
            costly -= math.sqrt(abs(x[i])) / (1 + x[i] * x[i]) / 3
            if x[i] > 0:
                some += 1 / x[i]
        return plain, costly, some

    x = RANDOM.normal(size=140_001)
    assert "vector<" in wg.jit(program).ir(x, count, stage="loops")
    assert wg.jit(program)(x, count) == program(x, count)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_expansion_is_emulated_to_the_bit(dtype):
    from wengert.library.support.formulas import primitive

    special = [0, -0.0, 1, -1, 2, 0.5, 1e-40, 1e-310, 1e22, 1e38, np.inf, -np.inf, np.nan]
    x = quietly(np.concatenate([special, RANDOM.normal(size=50) * 3, RANDOM.random(30)]).astype, dtype)
    operands = {
        name: (np.full_like(x, 3), x) if name == "zeta" else (x, x[::-1], np.roll(x, 7))[: PRIMITIVES[name].arity]
        for name in EXPANSIONS
    }
    results = wg.jit(lambda operands: {name: primitive(name, *given) for name, given in operands.items()})(operands)
    for name, given in operands.items():
        np.testing.assert_array_equal(PRIMITIVES[name].emulate(*given), results[name], err_msg=name, strict=True)


CALLS = [
    *(f"np.{name}(@)" for name in ("sin", "cos", "tan", "exp", "log", "tanh", "arcsin", "log1p", "cbrt")),
    *(f"math.{name}(@)" for name in ("sin", "cos", "exp", "erf", "gamma", "lgamma", "sinh")),
    *(f"special.{name}(@)" for name in ("expit", "ndtr", "erfc", "i0", "logit")),
    *("@ ** 3", "@ ** -2", "@ ** 1.5", "@ ** 0.37", "2.5 ** @", "np.float64(@) ** 4", "np.float32(@) ** 3"),
    *("math.log(@, 7)", "math.hypot(@, 0.3)", "np.arctan2(@, 2.0)", "special.gammainc(2.5, @)"),
]


def test_a_literal_gives_what_an_argument_does():
    points = [round(float(x), 3) for x in RANDOM.uniform(0.05, 0.95, 6)]
    folded = ", ".join(f"[{', '.join(call.replace('@', repr(x)) for call in CALLS)}]" for x in points)
    got = wg.jit(define(f"def program():\n    return [{folded}]"))()
    function = wg.jit(define(f"def program(x):\n    return [{', '.join(CALLS).replace('@', 'x')}]"))
    for x, row in zip(points, got, strict=True):
        assert dict(zip(CALLS, row, strict=True)) == dict(zip(CALLS, function(x), strict=True))


def test_a_special_function_of_constants_can_still_give_a_shape():
    def program(x):
        return x.reshape(round(4 * scipy.special.gammainc(1.0, math.log(2))), -1)

    assert wg.jit(program)(np.zeros(6)).shape == (2, 3)


def test_logarithms_of_powers_are_pythons():
    powers = [(float(base**k), base) for base in range(2, 20) for k in range(1, 70) if base**k < 1e22]
    x, bases = np.array(powers).T
    np.testing.assert_array_equal(wg.vmap(lambda x, b: math.log(x, b))(x, bases), [math.log(*pair) for pair in powers])
    tens = np.array([float(f"1e{k}") for k in range(-300, 300)])
    assert wg.vmap(lambda x: int(math.log(x, 10)))(tens).tolist() == [int(math.log(x, 10)) for x in tens]
    assert wg.jit(lambda x: np.log(x))(math.e) == 1


def test_familiar_values_are_pythons():
    def program(ten, half, right):
        powers = ten**-1, ten**-2, ten**3, ten**-5, (100 * ten) ** (1 / 3), (12.5 * ten) ** (1 / 3), (half / 2) ** -0.5
        angles = math.asin(half), math.acos(half), math.acos(math.sqrt(half)), math.acos(-2 * half), math.atan(2 * half)
        return (
            powers,
            angles,
            math.sin(right),
            math.cos(2 * right),
            math.sin(right / 3),
            math.exp(2 * half),
            math.hypot(*[6 * half] * 4),
        )

    assert wg.jit(program)(10.0, 0.5, math.pi / 2) == program(10.0, 0.5, math.pi / 2)


@pytest.mark.parametrize("source", [np.float64, np.float32])
def test_a_float_out_of_range_is_cast_as_numpy_casts_it(source):
    def program(x):
        return [x.astype(kind) for kind in (np.int64, np.int32, np.int16, np.int8, np.uint8, np.uint16, np.uint64)]

    compiled = wg.jit(program)
    for value in (np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, -3e9, 1e19, 300.7, -1.5, -0.5, 2.0**63, -(2.0**63)):
        x = np.array([value], source)
        for got, alone, in_lanes in zip(compiled(x), *(quietly(program, x.repeat(n)) for n in (1, 64)), strict=True):
            assert got[0] in (alone[0], in_lanes[0]), (value, got.dtype)  # on ARM, NumPy's two loops differ
