"""Complex numbers: values on cuts and at extremes, derivatives at awkward points, transforms, and the boundary."""

import cmath
import math
import sys
from typing import NamedTuple

import numpy as np
import pytest
from differential import agrees
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same, quietly, slope

import wengert as wg
from wengert.dialects.elementwise import PRIMITIVES
from wengert.passes.tensor.split_complex.functions import FORMULAS

Z = np.array([0.3 + 1.5j, -1.2 + 0.4j, 2.5 - 0.9j])
X = np.array([0.7, -0.2, 1.3])
UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}, key=str)
UNARY = [f for f in UFUNCS if any(loop.startswith("D->") for loop in f.types)]
BINARY = [f for f in UFUNCS if any(loop.startswith("DD->") for loop in f.types)]

IS_MICROSOFTS = sys.platform == "win32"
"""Of the C library behind NumPy's complex functions. It overflows early, and its powers have other zeros."""


def plane(sizes, dtype=np.complex128):
    """Every pair of these sizes and their negatives."""
    line = np.array([*sizes, *np.negative(sizes, dtype=float)], np.finfo(dtype).dtype)
    return np.stack(np.meshgrid(line, line), -1).view(dtype).ravel()


def assert_close(got, expected, name, signs=True):
    """Within rounding of the larger part, and with the same infinities and the same signs of zero."""
    assert got.dtype == expected.dtype, name
    if expected.dtype == bool:
        return assert_array_equal(got, expected, name)
    ours, theirs, info = np.stack([got.real, got.imag]), np.stack([expected.real, expected.imag]), np.finfo(got.dtype)
    size = np.max(abs(theirs), 0, where=np.isfinite(theirs), initial=info.tiny)
    with np.errstate(all="ignore"):
        right = (ours == theirs) | (abs(ours - theirs) <= 32 * info.eps * size) | (np.isnan(ours) & np.isnan(theirs))
    right &= ~((ours == 0) & (theirs == 0) & (np.signbit(ours) != np.signbit(theirs)) & signs)
    wrong = np.flatnonzero(~right.all(0))[:3]
    assert not wrong.size, f"{name}: got {got[wrong]}, expected {expected[wrong]}"


def test_every_primitive_that_takes_complex_numbers_has_a_formula():
    names = {name for name, row in PRIMITIVES.items() if "c" in row.kinds and not row.converts}
    assert names == FORMULAS.keys() - {"complex"}


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_ufuncs_on_cuts_and_at_extremes(dtype):
    info = np.finfo(dtype)
    modest = [0, 1e-9, 0.3, 0.5, 1 - info.eps, 1, 1 + info.eps, np.pi / 2, 2, 30]
    extreme = [3 * info.smallest_subnormal, info.tiny, np.log(info.max) + 0.3, 4 * np.sqrt(info.max), 0.9 * info.max]
    z = plane(modest + extreme, dtype)
    is_modest = (abs(z) > 0.2) & (abs(z) < 50)
    found = wg.jit(lambda z: [f(z) for f in UNARY])(z)
    for f, got in zip(UNARY, found, strict=True):
        # At the extremes NumPy's own versions of these overflow early, lose their digits, or depend on the processor.
        kept = is_modest if IS_MICROSOFTS or f in (np.expm1, np.log1p, np.sign, np.reciprocal, np.square) else ...
        assert_close(got[kept], quietly(f, z)[kept], f.__name__)


def test_binary_ufuncs_and_real_operands_have_numpys_zeros():
    def program(a, b):
        return [f(a, b) for f in BINARY] + [a * b.real, a / b.real, 1j * b.real, -1 * a, a + 1, a**2, a**3, a**0.5]

    a, b = map(np.ravel, np.meshgrid(*[plane([0, 0.5, 1, 2])] * 2))
    for k, (got, expected) in enumerate(zip(wg.jit(program)(a, b), quietly(program, a, b), strict=True)):
        is_tie_open = k < len(BINARY) and BINARY[k] in (np.maximum, np.minimum, np.fmax, np.fmin)
        is_power = k < len(BINARY) and BINARY[k] in (np.power, np.float_power)
        assert_close(got, expected, f"result {k}", signs=not is_tie_open and not (IS_MICROSOFTS and is_power))


def test_infinities_and_scales():
    def program(z, huge):
        return np.sqrt(z), np.log(z), np.abs(z), np.arctanh(z), huge / huge[::-1], np.tanh(huge), np.exp(-abs(z) + 1j)

    z, huge = plane([0, 1, np.inf]), np.array([1e300 + 2e300j, -3e300 + 1e300j])
    for got, expected in zip(wg.jit(program)(z, huge), quietly(program, z, huge), strict=True):
        assert_close(got, expected, "a function of infinity")
    tiny = np.array([1e-20 + 2e-20j])
    assert_allclose(wg.jit(lambda z: (np.log1p(z), np.expm1(z)))(tiny), [tiny, tiny], rtol=1e-15)


def test_an_infinite_part_does_not_hide_a_nan():
    z = np.array([complex(np.nan, np.inf), complex(np.nan, -np.inf)])
    arccos, arccosh = wg.jit(lambda z: (np.arccos(z), np.arccosh(z)))(z)
    assert_close(arccos, np.arccos(z), "arccos")
    assert_close(arccosh, np.arccosh(z), "arccosh")


SLOPES = [
    (np.sqrt, lambda z: 0.5 / np.sqrt(z), lambda z: -0.25 / np.sqrt(z) / z),
    (np.log, lambda z: 1 / z, lambda z: -1 / z**2),
    (np.log10, lambda z: 1 / z / math.log(10), lambda z: -1 / z**2 / math.log(10)),
    (np.log1p, lambda z: 1 / (1 + z), lambda z: -1 / (1 + z) ** 2),
    (np.exp2, lambda z: np.exp2(z) * math.log(2), lambda z: np.exp2(z) * math.log(2) ** 2),
    (np.expm1, np.exp, np.exp),
    (np.reciprocal, lambda z: -1 / z**2, lambda z: 2 / z**3),
    (np.sin, np.cos, lambda z: -np.sin(z)),
    (np.cosh, np.sinh, np.cosh),
    (np.tan, lambda z: np.cos(z) ** -2, lambda z: 2 * np.tan(z) / np.cos(z) ** 2),
    (np.tanh, lambda z: np.cosh(z) ** -2, lambda z: -2 * np.tanh(z) / np.cosh(z) ** 2),
    (np.arcsin, lambda z: 1 / np.cos(np.arcsin(z)), lambda z: z / np.cos(np.arcsin(z)) ** 3),
    (np.arccos, lambda z: -1 / np.sin(np.arccos(z)), lambda z: -z / np.sin(np.arccos(z)) ** 3),
    (np.arctan, lambda z: 1 / (1 + z * z), lambda z: -2 * z / (1 + z * z) ** 2),
    (np.arcsinh, lambda z: 1 / np.cosh(np.arcsinh(z)), lambda z: -z / np.cosh(np.arcsinh(z)) ** 3),
    (np.arccosh, lambda z: 1 / np.sinh(np.arccosh(z)), lambda z: -z / np.sinh(np.arccosh(z)) ** 3),
    (np.arctanh, lambda z: 1 / (1 - z * z), lambda z: 2 * z / (1 - z * z) ** 2),
]


def test_derivatives_on_the_axes_on_both_sides_of_the_cuts_and_in_the_tails(rules_alone):
    def derivatives(f, z, step):
        def first(z):
            return wg.jvp(f, (z,), (step,))[1]

        return wg.jvp(first, (z,), (step,))

    z = plane([0, 1e-9, 0.5, 2, 40])
    z = z[z != 0]
    step = np.full(z.shape, 0.6 + 0.8j)
    found = wg.jit(lambda z, step: [derivatives(row[0], z, step) for row in SLOPES])(z, step)
    for (f, first, second), got in zip(SLOPES, found, strict=True):
        assert_allclose(got, [first(z) * step, second(z) * step**2], rtol=1e-12, err_msg=f.__name__)


def test_derivatives_at_zero(rules_alone):
    def program(z, n):
        powers = [wg.hessian(lambda z: z**k, holomorphic=True)(z) for k in (2, 3, n)]  # noqa: B023
        by_exponent = wg.grad(lambda p: z**p, holomorphic=True)(n + 0j)
        untaken = wg.grad(lambda z: np.where(z == 0, z, np.log(z) / z).imag)(z)
        return *powers, by_exponent, untaken, wg.grad(np.abs)(z), wg.hvp(lambda z: np.abs(z) ** 2)(z, 1 + 2j)

    assert wg.jit(program)(np.complex128(0), 2) == (2, 0, 2, 0, 1j, 0, 2 + 4j)


def test_a_gradient_descends_and_has_its_arguments_dtype():
    gradients = wg.grad(lambda z, c, x: np.sum(np.abs(z * x - c) ** 2), (0, 1, 2))(Z.astype(np.complex64), 1j, X)
    error = Z * X - 1j
    assert [g.dtype for g in gradients] == [np.complex64, np.complex128, np.float64]
    for got, expected in zip(gradients, (2 * error * X, -2 * error.sum(), 2 * (error * Z.conj()).real), strict=True):
        assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("jacobian", [wg.jacfwd, wg.jacrev])
def test_jacobians(jacobian):
    def program(z, x):
        return (
            jacobian(lambda x: (np.exp(1j * x), x * x))(x),
            jacobian(lambda z, x: (z * z).imag * x, (0, 1))(z, x),
            jacobian(lambda z: z * z[0], holomorphic=True)(z),
        )

    (wave, square), (by_z, by_x), product = wg.jit(program)(Z, X)
    assert_same([wave, square], [np.diag(1j * np.exp(1j * X)), np.diag(2 * X)])
    assert_same([by_z, by_x], [np.diag(2j * Z.conj() * X), np.diag((Z * Z).imag)])
    assert_same(product, Z[0] * np.eye(3) + np.outer(Z, [1, 0, 0]))


def test_hessians_and_batches():
    assert_same(wg.hessian(lambda x: np.sum(np.exp(1j * x)))(X), np.diag(-np.exp(1j * X)))
    batch = np.outer([1, 2j, -1, 0.5], Z)
    assert_same(wg.batched_jacobian(np.log, holomorphic=True)(batch), np.eye(3) / batch[:, None])
    assert_same(wg.vmap(lambda z: z.sum() if z[0].real > 0 else 1.0)(batch), np.array([Z.sum(), 1, 1, Z.sum() / 2]))


@pytest.mark.parametrize("mode", ["auto", "central_diff"])
def test_a_vectorized_function_has_its_derivatives_on_the_real_axis(mode):
    batch = np.array([[0.0, 1.0], [-2.0, 0.0]])
    found = wg.batched_jacobian(lambda x: np.exp(1 + 1j * x), vectorized=True, mode=mode)(batch)
    assert_allclose(found, 1j * np.exp(1 + 1j * batch)[:, None] * np.eye(2), rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wg.jacobian(np.conj)(Z), "pass holomorphic=True if it is"),
        (lambda: wg.hessian(lambda z: np.abs(z).sum())(Z), "or use jvp, vjp or hvp"),
        (lambda: wg.grad(np.sum)(Z), "returns complex128: take its `.real`"),
        (lambda: wg.grad(np.abs, holomorphic=True)(1j), "needs complex results, but one is float64"),
        (lambda: wg.jacfwd(lambda x: 1j * x, holomorphic=True)(X), "needs complex arguments"),
        (lambda: wg.batched_jacobian(np.abs, vectorized=True, mode="central_diff")(Z), "pass real floats"),
        (lambda: wg.jvp(np.sin, (X,), (Z,)), "should be real"),
    ],
)
def test_derivatives_with_no_meaning(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_linear_maps_leave_compiled_code():
    y, pullback = wg.vjp(lambda z, x: (np.log(z[x > 0]) * x[0], x), Z, X)
    cotangent = np.array([1 + 2j, -1j])
    by_z, by_x = pullback((cotangent, X))
    assert_allclose(by_z[X > 0], cotangent * np.conj(X[0] / Z[X > 0]))
    assert_allclose(by_x, X + np.array([np.vdot(y[0] / X[0], cotangent).real, 0, 0]))
    assert_allclose(wg.linearize(lambda c: c**3, 1j)[1](2 + 1j), -3 * (2 + 1j))


@wg.custom_jvp
def cube(z):
    return z**3


@cube.defjvp
def _(primals, tangents):
    return cube(*primals), 3 * np.exp(2 * np.log(primals[0])) * tangents[0]


@wg.custom_vjp
def spin(z):
    return z * np.abs(z)


spin.defvjp(lambda z: (spin(z), z), lambda z, ct: (ct * np.abs(z) + np.sign(z) * (ct * np.conj(z)).real,))


def orbit(z, steps):
    total = 0
    for k in range(steps):
        z = wg.checkpoint(spin)(z) / 4 if z.real > 0 else cmath.sqrt(cube(z)) + 0.5
        total += z * k
    return total


def test_check_grads_through_loops_and_rules():
    wg.check_grads(orbit, (0.3 + 1.5j, 4), order=2, modes=["rev"])
    wg.check_grads(orbit, (np.complex64(0.3 + 1.5j), 4), modes=["fwd"])
    forgets_to_conjugate = wg.custom_vjp(lambda z: z * z)
    forgets_to_conjugate.defvjp(lambda z: (z * z, z), lambda z, ct: (2 * z * ct,))
    with pytest.raises(AssertionError, match="reverse mode disagrees"):
        wg.check_grads(forgets_to_conjugate, (Z,), modes=["rev"])


@agrees((0.1 + 0.2j, 50), (1 + 1j, 50), (-0.5 + 0j, 3))
def test_a_real_number_is_promoted_where_paths_meet(c, limit):
    z, trail = 0, []
    while abs(z) < 2 and len(trail) < limit:
        z = z * z + c
        trail.append(z)
    return len(trail), np.array(trail).round(9), np.complex128(z if z.imag > 0 else 1.0)


@agrees((Z, 1 - 2j))
def test_print(z, c):
    print(z, z[0], c, f"{c:.2f}", z.astype(np.complex64)[z.real > 0])


def test_an_exception_shows_a_complex_number():
    def program(c):
        if c.imag == 0:
            raise ValueError(f"{c} is real")

    with pytest.raises(ValueError, match=r"\(2\+0j\) is real"):
        wg.jit(program)(2 + 0j)


GAIN, TAPS = 2j, Z.copy()


def test_scalars_and_globals_are_run_time_values(monkeypatch):
    f = wg.jit(lambda c: c * GAIN + TAPS).compile(1j)
    monkeypatch.setitem(globals(), "GAIN", 1 - 1j)
    monkeypatch.setitem(globals(), "TAPS", Z[::-1])
    assert_same(f(3 + 1j), (3 + 1j) * (1 - 1j) + Z[::-1])
    assert f.cache_info().compiles == 1

    static = wg.jit(lambda c: {1j: 1, 2j: 2}[c], static_argnums=0)
    assert [static(1j), static(2j), static(1j), static.cache_info().compiles] == [1, 2, 1, 2]


def test_stages():
    f, spec = wg.jit(lambda z: np.tanh(z)), wg.Spec(3, np.complex64)
    assert "wg.tanh(%z) : tensor<3xcomplex<f32>>" in f.ir(spec, stage="parsed")
    assert "complex" not in f.ir(spec, stage="differentiated")
    assert_same(f.compile(spec)(Z.astype(np.complex64)), np.tanh(Z.astype(np.complex64)))


def test_dropping_an_imaginary_part_warns():
    with pytest.warns(np.exceptions.ComplexWarning) as caught:
        assert_same(wg.jit(lambda z: z.astype(float))(Z), Z.real)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("n", [67, 1000], ids=["prime", "factors"])
def test_long_fourier_transforms(n):
    z = np.exp(1j * np.arange(n) ** 1.5)
    assert_same(wg.jit(np.fft.fft)(z), np.fft.fft(z), ulps=16)


class Line(NamedTuple):
    start: int
    end: int
    impedance: complex
    has_tap: bool = False


def power_mismatch(x, is_load, lines):
    """The unknowns are the buses' angles, then the loads' voltages, then the taps."""
    count, (loads,) = len(is_load), np.nonzero(is_load)
    size = np.ones(count)
    size[loads] = x[count : count + loads.size]
    taps = iter(x[count + loads.size :])
    admittance = np.zeros((count, count), complex)
    for i, j, impedance, has_tap in lines:
        ratio = next(taps) if has_tap else 1.0
        admittance[i, i] += 1 / impedance / ratio**2
        admittance[j, j] += 1 / impedance
        admittance[[i, j], [j, i]] -= 1 / impedance / ratio
    voltage = size * np.exp(1j * x[:count])
    power = voltage * np.conj(admittance @ voltage)
    errors = np.r_[power.real, power[loads].imag, np.angle(voltage[1:] / voltage[0])]
    return errors @ errors


def test_power_flow():
    grid = np.array([False, True, True]), (Line(0, 1, 0.02 + 0.1j), Line(1, 2, 0.01 + 0.2j, True))
    x = np.array([0.0, -0.1, 0.05, 0.98, 1.03, 1.05])
    value, gradient = wg.value_and_grad(power_mismatch)(x, *grid)
    assert_allclose(value, power_mismatch(x, *grid), rtol=1e-12)
    expected = [slope(lambda t, step=step: power_mismatch(x + t * step, *grid)) for step in np.eye(6)]
    assert_allclose(gradient, expected, rtol=1e-8)
    with pytest.raises(StopIteration):
        wg.jit(power_mismatch)(x, np.ones(3, bool), grid[1])
