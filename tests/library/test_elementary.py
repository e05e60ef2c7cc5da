"""The elementary functions, compiled, against mpmath: their errors over the whole range, and their limits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import pytest
from mpmath import mp  # type: ignore[import-untyped]
from numpy.typing import NDArray
from scipy import special

import wengert as wg

Array: TypeAlias = NDArray[Any]

COUNT = 400
"""How many points each way of sampling gives."""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, for overflows and invalid operands
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


class Points:
    """Seeded samples of one dtype."""

    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self.dtype = dtype
        self.info = np.finfo(dtype)
        self.random = np.random.default_rng(0)

    def join(self, *parts: Any) -> Array:
        return np.concatenate(parts).astype(self.dtype)

    def uniform(self, low: float, high: float) -> Array:
        return self.random.uniform(low, high, COUNT)

    def magnitudes(self, low: float, high: float) -> Array:
        """Of either sign, with a binary exponent that is uniform between these."""
        return self.random.choice([-1, 1], COUNT) * np.exp2(self.uniform(low, high))

    def anywhere(self) -> Array:
        return self.magnitudes(self.info.minexp - self.info.nmant, self.info.maxexp)

    def neighbours(self, centres: Any) -> Array:
        """The nearest floats to each centre."""
        centres = self.join(centres)
        return self.join(*(centres + steps * np.spacing(centres) for steps in range(-3, 4)))

    def near(self, centres: Sequence[float]) -> Array:
        """At every distance from the centres and their negatives."""
        signed = [*centres, *(-centre for centre in centres)]
        around = self.random.choice(signed, COUNT) * (1 + self.magnitudes(-self.info.nmant, -1))
        return self.join(self.neighbours(signed), around)

    def special(self) -> Array:
        info = self.info
        extremes = [info.smallest_subnormal, info.smallest_normal, 0.75 * info.max, info.max]
        positive = self.join([0, 0.5, 1, 2, 3, 2**info.nmant + 1, math.inf, math.nan], extremes)
        return self.join(positive, -positive)

    def general(self) -> Array:
        subnormal = self.uniform(-1, 1) * self.info.smallest_normal
        moderate = [self.uniform(-1, 1), self.uniform(-4, 4), self.magnitudes(-self.info.nmant - 4, 8)]
        return self.join(self.special(), self.anywhere(), subnormal, *moderate)

    def range_limits(self) -> Array:
        """The binary exponents at which results overflow, turn subnormal and vanish."""
        return np.array([self.info.maxexp, self.info.minexp, self.info.minexp - self.info.nmant - 1], float)


# Where each family of functions is hard to get right.


def exponential(unit: float) -> Callable[[Points], Array]:
    """For a function that doubles with each `unit`: the ends of the range, and the seams of the reduction."""

    def sample(points: Points) -> Array:
        limits = points.range_limits()
        ends = points.near([*limits, limits[0] + 1, limits[2] - 2])
        seams = points.near([0.5, 1.5, 2.5, points.info.nmant + 1.5])
        exponents = [ends, seams, points.uniform(-70, 70), points.uniform(-1.1, 1.1) * limits[0]]
        return points.join(*exponents) * unit

    return sample


def logarithmic(points: Points) -> Array:
    seams = [1, math.sqrt(0.5), math.sqrt(2), math.sqrt(2) - 1, 1 - math.sqrt(0.5), math.e]
    return points.join(points.near([1]), points.near(seams), abs(points.anywhere()), points.uniform(0.5, 3))


def closest_to_right_angles(points: Points) -> Array:
    """For each spacing of floats, the multiple of it that continued fractions put closest to one of pi/2."""
    bits = points.info.nmant + 1
    with mp.workprec(1300):
        two_over_pi = Fraction(int(mp.ldexp(2 / mp.pi, 1280)), 2**1280)
    spacings = [Fraction(2) ** (e - bits) for e in range(1, points.info.maxexp + 1)]
    return points.join([float(s * (s * two_over_pi).limit_denominator(2**bits).denominator) for s in spacings])


def periodic(points: Points) -> Array:
    """Multiples of pi/4 and pi/2 over the whole range, and the seams between the two reductions."""
    closest = closest_to_right_angles(points)
    quarters = points.join(range(1, 17), np.rint(points.magnitudes(4, points.info.nmant)[:50])) * (math.pi / 4)
    notorious = [820390514845793.6, 6381956970095103 * 2.0**797]
    multiples = [closest, -closest, closest / 2, points.neighbours([*closest[:64], *quarters, *notorious])]
    sizes = [points.magnitudes(0, 64), points.magnitudes(16, points.info.maxexp)]
    return points.join(*multiples, *sizes, points.near([2**16, 2**40]))


def inverse(points: Points) -> Array:
    seams = [0.5, 9 / 16, 16 / 9, 2**-28, 2**-13, 2**13, 2**28]
    return points.join(points.near([1]), points.near(seams), points.magnitudes(0, 40))


def plane(points: Points) -> tuple[Array, Array]:
    """Every pair of special values, unrelated operands, and operands of one size, up to the largest."""
    first, second = (grid.ravel() for grid in np.meshgrid(points.special(), points.special()))
    x, top = points.general(), points.uniform(0.5, 1) * points.info.max
    similar = x * points.random.uniform(-3, 3, len(x))
    return points.join(first, x, x, top), points.join(second, points.random.permutation(x), similar, top[::-1])


@dataclass(frozen=True)
class Case:
    function: Callable[..., Array]
    exact: Callable[..., Any]
    hard: Callable[[Points], Array]


CASES = [
    Case(np.exp, mp.exp, exponential(math.log(2))),
    Case(np.exp2, lambda x: 2**x, exponential(1)),
    Case(np.expm1, mp.expm1, exponential(math.log(2))),
    Case(np.sinh, mp.sinh, exponential(math.log(2))),
    Case(np.cosh, mp.cosh, exponential(math.log(2))),
    Case(np.tanh, mp.tanh, exponential(math.log(2) / 2)),
    Case(np.log, mp.log, logarithmic),
    Case(np.log2, lambda x: mp.log(x, 2), logarithmic),
    Case(np.log10, mp.log10, logarithmic),
    Case(np.log1p, mp.log1p, logarithmic),
    Case(np.sin, mp.sin, periodic),
    Case(np.cos, mp.cos, periodic),
    Case(np.tan, mp.tan, periodic),
    Case(np.arcsin, mp.asin, inverse),
    Case(np.arccos, mp.acos, inverse),
    Case(np.arctan, mp.atan, inverse),
    Case(np.arcsinh, mp.asinh, inverse),
    Case(np.arccosh, mp.acosh, inverse),
    Case(np.arctanh, mp.atanh, inverse),
    Case(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), logarithmic),
]

CONSTANT_POWERS: dict[float, Callable[[Any], Any]] = {
    2: lambda x: x**2,
    3: lambda x: x**3,
    4: lambda x: x**4,
    5: lambda x: x**5,
    8: lambda x: x**8,
    31: lambda x: x**31,
    33: lambda x: x**33,
    -1: lambda x: x**-1,
    -2: lambda x: x**-2,
    -3: lambda x: x**-3,
    -12: lambda x: x**-12,
    0.5: lambda x: x**0.5,
    1.5: lambda x: x**1.5,
    2.5: lambda x: x**2.5,
    -0.5: lambda x: x**-0.5,
    -1.5: lambda x: x**-1.5,
    0.375: lambda x: x**0.375,
}


def compiled(function: Callable[..., Array], *operands: Array) -> Array:
    if len(operands) == 1:
        return wg.jit(lambda x: function(x))(*operands)
    return wg.jit(lambda x, y: function(x, y))(*operands)


def ulps(got: float, exact: Any, info: np.finfo) -> float:
    """The error in units of the last place. Infinity counts as the number that follows the largest float."""
    overflow = mp.ldexp(1, info.maxexp)
    got, exact = (max(-overflow, min(value, overflow)) for value in (got, exact))
    exponent = mp.frexp(exact)[1] - 1 if exact else info.minexp
    return float(abs(got - exact) / mp.ldexp(1, min(max(exponent, info.minexp), info.maxexp - 1) - info.nmant))


def check(
    got: Array, function: Callable[..., Array], exact: Callable[..., Any], *operands: Array, bound: float = 2
) -> None:
    """NumPy's `function` says where the result is NaN, what sign it has, and what the limits are."""
    dtype = operands[0].dtype
    expected = function(*(operand.astype(np.float64) for operand in operands))
    assert got.dtype == dtype
    for result, rough, *point in zip(*(array.tolist() for array in (got, expected, *operands)), strict=True):
        report = f"at {point}: got {result}, and NumPy has {rough}"
        assert math.isnan(result) == math.isnan(rough), report
        if math.isnan(rough):
            continue
        assert math.copysign(1, result) == math.copysign(1, rough), report
        if not all(0 < abs(x) < math.inf for x in point):
            assert result == float(dtype.type(rough)), report
            continue
        with mp.workprec(120):
            # NumPy also decides poles, and results far out of range, which are slow in mpmath.
            true = exact(*map(mp.mpf, point)) if 0 < abs(rough) < math.inf else mp.mpf(rough)
            error = ulps(result, true, np.finfo(dtype))
        assert error <= bound, f"{error:.2f} ulp {report}"


@each_dtype
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.function.__name__)
def test_unary(case: Case, dtype: Any) -> None:
    points = Points(dtype)
    x = points.join(points.general(), case.hard(points))
    check(compiled(case.function, x), case.function, case.exact, x)


@each_dtype
@pytest.mark.parametrize(("name", "bound"), [("erf", 2), ("erfc", 3)])
def test_error_function(name: str, bound: float, dtype: Any) -> None:
    """SciPy's erfc vanishes early, so Python's says what the limits are."""
    points = Points(dtype)
    x = points.join(points.general(), points.uniform(0.8, 1.3), points.uniform(0, 28))
    got = compiled(getattr(special, name), x)
    check(got, np.vectorize(getattr(math, name)), getattr(mp, name), x, bound=bound)


@each_dtype
@pytest.mark.parametrize("function", [np.sin, np.cos, np.tan], ids=lambda f: f.__name__)
def test_a_scalar_angle_gives_what_a_lane_does(function: Callable[..., Array], dtype: Any) -> None:
    points = Points(dtype)
    x = points.join(points.special(), closest_to_right_angles(points))
    jitted = wg.jit(lambda x: function(x))
    np.testing.assert_array_equal([jitted(angle) for angle in x], jitted(x))


@each_dtype
def test_derivative_of_tanh_keeps_its_digits_in_the_tails(dtype: Any) -> None:
    points = Points(dtype)
    x = points.join(points.general(), exponential(math.log(2) / 2)(points))
    slope = wg.vmap(wg.grad(np.tanh))(x)
    check(slope, lambda x: np.cosh(x) ** -2, lambda x: mp.sech(x) ** 2, x, bound=4)


@each_dtype
@pytest.mark.parametrize(
    ("function", "exact"), [(np.arctan2, mp.atan2), (np.hypot, mp.hypot)], ids=["arctan2", "hypot"]
)
def test_binary(function: Callable[..., Array], exact: Callable[..., Any], dtype: Any) -> None:
    operands = plane(Points(dtype))
    check(compiled(function, *operands), function, exact, *operands)


@each_dtype
def test_power(dtype: Any) -> None:
    points = Points(dtype)
    bases = abs(points.join(points.general(), logarithmic(points)))
    # The logarithm's error counts most where the result is near an end of the range.
    exponents = points.random.uniform(-1.1, 1.1, len(bases)) * points.info.maxexp / np.log2(bases)
    x, y = plane(points)
    x = points.join(x, bases, points.uniform(-4, 0))
    y = points.join(y, exponents, np.rint(points.uniform(-60, 60)))
    check(compiled(np.power, x, y), np.power, mp.power, x, y)


@each_dtype
@pytest.mark.parametrize("exponent", CONSTANT_POWERS)
def test_constant_power(exponent: float, dtype: Any) -> None:
    points, function = Points(dtype), CONSTANT_POWERS[exponent]
    x = points.join(points.general(), points.near(list(np.exp2(points.range_limits() / exponent))))
    check(wg.jit(function)(x), function, function, x)


@each_dtype
@pytest.mark.parametrize("exponent", [3, 1.5])
def test_constant_power_overflows_only_when_it_must(exponent: float, dtype: Any) -> None:
    points, function = Points(dtype), CONSTANT_POWERS[exponent]
    with mp.workprec(120):
        overflow = mp.ldexp(1 - mp.ldexp(1, -points.info.nmant - 2), points.info.maxexp)
        x = points.neighbours([float(mp.root(overflow**2, int(2 * exponent)))])
        finite = [function(mp.mpf(base)) < overflow for base in x.tolist()]
    assert 0 < sum(finite) < len(x)
    np.testing.assert_array_equal(np.isfinite(wg.jit(function)(x)), finite)


@each_dtype
def test_logaddexp(dtype: Any) -> None:
    """Its terms cancel near its zero, so the error is measured against the larger of the result and 1."""
    x, y = plane(Points(dtype))
    tolerance = 2 * np.finfo(dtype).eps
    expected = np.logaddexp(x.astype(np.float64), y.astype(np.float64))
    np.testing.assert_allclose(compiled(np.logaddexp, x, y), expected, rtol=tolerance, atol=tolerance)


@each_dtype
def test_logaddexp_keeps_a_small_term(dtype: Any) -> None:
    points = Points(dtype)
    x = points.join(points.uniform(-1, 0) * points.info.maxexp)
    zero = np.zeros_like(x)
    check(compiled(np.logaddexp, x, zero), lambda x: np.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x)), x)


@each_dtype
def test_results_that_are_whole_numbers_are_exact(dtype: Any) -> None:
    n = np.arange(1, 11, dtype=dtype)
    twos, threes, tens = (np.array([base**k for k in range(1, 11)], dtype) for base in (2, 3, 10))
    np.testing.assert_array_equal(compiled(np.exp2, n), twos)
    np.testing.assert_array_equal(compiled(np.log2, twos), n)
    np.testing.assert_array_equal(compiled(np.log10, tens), n)
    np.testing.assert_array_equal(compiled(np.power, np.full_like(n, 3), n), threes)
    np.testing.assert_array_equal(compiled(np.power, np.full_like(n, 10), n), tens)
    np.testing.assert_array_equal(compiled(np.cbrt, n * n * n), n)
    np.testing.assert_array_equal(compiled(np.hypot, 3 * n, 4 * n), 5 * n)


@each_dtype
@pytest.mark.parametrize("function", [np.sin, np.cos, np.tan, np.log, np.log1p], ids=lambda f: f.__name__)
def test_a_slow_path_leaves_the_other_lanes_alone(function: Callable[..., Array], dtype: Any) -> None:
    points = Points(dtype)
    x = points.join(points.uniform(0, 100))
    mixed = x.copy()
    mixed[::2] = -1e30
    np.testing.assert_array_equal(compiled(function, mixed)[1::2], compiled(function, x)[1::2])
