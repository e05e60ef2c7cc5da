"""Every ufunc against NumPy, and every elementwise primitive's derivatives against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest
import scipy.special
import test_special
from oracles import (
    assert_raises_alike,
    assert_refused,
    assert_rows,
    assert_same,
    define,
    last_function,
    quietly,
    table,
    together,
)

import wengert as wg
from wengert.compiler.frontend.arrays import ufuncs
from wengert.dialects.elementwise import PRIMITIVES
from wengert.library.numpy.type_check import from_parts
from wengert.library.support.formulas import primitive

SCALARISED, VECTORISED = 3, 37
DTYPES = [np.dtype(name) for name in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]
ELEMENTWISE = {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat}
UFUNCS = sorted([f for f in ELEMENTWISE if f.nout == 1], key=lambda f: f.__name__)


def awkward(dtype):
    """The values of a dtype at which implementations part ways."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 2, 2.5, 3, 77.7, 1e9, limits.max, np.inf]
        return np.array([*sizes, *(-np.array(sizes, float)), np.nan], dtype)
    limits = np.iinfo(dtype)
    values = [limits.min, -7, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.max - 1, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


def pairs(first, second):
    a, b = np.meshgrid(awkward(first), awkward(second))
    return a.ravel(), b.ravel()


def _has_loop(ufunc, dtype):
    try:
        return np.float16 not in ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
    except TypeError:
        return False


def _row(ufunc, dtype):
    """A call on `a` and `b`, away from the operands for which NumPy's own result depends on the machine."""
    name = ufunc.__name__
    if name in ("maximum", "minimum", "fmax", "fmin") and dtype.kind == "f":
        return f"np.{name}(a, b) + 0.0"  # the sign of a tie between zeros
    if name == "reciprocal" and dtype.kind != "f":
        return "np.reciprocal(np.where(a, a, True))"
    if name == "power" and dtype.kind == "i":
        return "np.power(a, np.maximum(b, 0))"
    return f"np.{name}({'a, b' if ufunc.nin == 2 else 'a'})"


@pytest.mark.parametrize("size", [SCALARISED, VECTORISED])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc_on_every_pair_of_awkward_values(dtype, size):
    # Elementary functions of integers are those of floats after a conversion, which has a test of its own.
    exact = [f for f in UFUNCS if any(loop[0] not in "efdgFDGO" for loop in f.types)]
    rows = [_row(f, dtype) for f in (UFUNCS if dtype.kind == "f" else [*exact, np.hypot]) if _has_loop(f, dtype)]
    a, b = pairs(dtype, dtype)

    def check(group):
        function = define(f"def program(a, b):\n    return [{', '.join(group)}]\n")
        compiled, starts = wg.jit(function), range(0, len(a), size)
        chunks = [[x.take(range(start, start + size), mode="wrap") for x in (a, b)] for start in starts]
        got = zip(*(compiled(*chunk) for chunk in chunks), strict=True)
        expected = quietly(function, *map(np.concatenate, zip(*chunks, strict=True)))
        assert_same([np.concatenate(column) for column in got], expected, ulps=4, scaled=False)

    together(check, rows)


def test_every_binary_ufunc_has_reduce_and_outer():
    samples = {"d": np.array([[1.5, 0.4], [2.0, 0.7], [0.3, 1.1]]), "l": np.array([[12, 2], [3, 6], [2, 1]])}
    samples["flags"] = samples["l"] > 2
    rows = []
    for ufunc in (f for f in UFUNCS if f.nin == 2 and f is not np.ldexp):
        x = next((code for code in "dl" if f"{code}{code}->{code}" in ufunc.types), "flags")
        rows.append(f"np.{ufunc.__name__}.reduce({x}), np.{ufunc.__name__}.outer({x}[0], {x}[1])")
    assert_rows(rows, samples)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_taking_floats_apart_is_exact(dtype):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    span = limits.maxexp - limits.minexp + limits.nmant
    anywhere = np.ldexp(random.uniform(-1, 1, 999), random.integers(limits.maxexp - span, limits.maxexp, 999))
    x = np.concatenate([awkward(limits.dtype), anywhere.astype(dtype)])
    samples = {"x": x, "n": random.integers(-span - 9, span + 9, len(x)), "far": np.array([[-(2**40)], [2**40]])}
    rows = ["np.frexp(x)", "np.modf(x)", "np.ldexp(x, n), np.ldexp(x, far)", "np.spacing(x)", "np.nextafter(x, n > 0)"]
    assert_rows(rows, samples, ulps=0, scaled=False)


def test_conversions():
    """NumPy promises nothing of a float beyond the range of the integer that it is converted to."""
    samples = {f"x_{dtype}": np.resize(awkward(dtype), VECTORISED) for dtype in DTYPES}
    samples["modest"] = np.linspace(-0.9, 127.9, VECTORISED)
    rows = [
        f"{'modest' if source.kind == 'f' and target.kind in 'iu' else f'x_{source}'}.astype(np.{target})"
        for source, target in itertools.product(DTYPES, DTYPES)
    ]
    assert_rows(dict.fromkeys(rows), samples, ulps=0, scaled=False)


def test_parts():
    a, b = pairs(np.dtype("f8"), np.dtype("f8"))
    z = wg.jit(from_parts)(a, b)
    assert z.tobytes() == np.stack([a, b], -1).tobytes()
    assert np.stack(wg.jit(lambda z: (z.real, z.imag))(z), -1).tobytes() == z.tobytes()


@pytest.mark.parametrize("kinds", ["i8 u8", "u8 i1", "i1 u1", "i8 f4", "u2 f4", "? i2", "f4 f8"])
def test_mixed_dtypes(kinds):
    a, b = pairs(*map(np.dtype, kinds.split()))
    rows = ["a + b", "a // b", "a / b", "a < b", "a >= b", "a == b", "np.logical_and(a, b)", "np.where(a, a, b)"]
    assert_rows(rows, {"a": a, "b": b}, ulps=1, scaled=False)


SAMPLES = {
    **{f"{dtype.kind}{8 * dtype.itemsize}": np.resize(awkward(dtype), VECTORISED) for dtype in DTYPES},
    "v": np.linspace(-2, 3, VECTORISED),
    "mask": np.arange(VECTORISED) % 3 == 0,
    "column": np.array([[0.5], [2.0]]),
    "point": np.array(2.0),
    "x": 0.1,
    "half": 0.5,
    "n": 3,
    "big": 1000,
    "yes": True,
}
ROWS = {
    "python scalars": """
        i8 + n, i8 * 2, u8 - n, i8 + x, f32 * x, f32 + n, b8 + n, b8 + yes, b8 * x, i8 / big, u64 + n, n - u64
        i8 < big, u8 == -n, u8 > -1, u64 > -n, big >= i8, b8 < big, u64 == 2**64 - 1, i64 < 2**63, i8 > -(10**30)
        f32 == x, f32 < 0.1, i64 < 2.0**63, f32 * 1e300, f64 + 10**30, np.logical_or(i8, big), np.logical_and(x, n)
        f32[2] * x, i8[5] + n, f32 * v[0], f32 * point, i8 + np.int64(1), i8 + [n], u8[3] // n, b8[1] + b8[1]
        np.add(n, x), np.add(n, n), np.sqrt(n), np.less(n, big), np.isnan(n), np.floor(n), np.negative(point)
        np.int8(3) != 0, np.float32(0.5) == 0.5, v == None, column != "text", x == None
    """,
    "constant operands": """
        f64 + 0, f64 - 0, 0 - f64, f64 * 0, f64 * -1, f64 / 2, f64 / 3, f64 / -0.0, f64 // 1, f64 % 1, f64 - f64
        f64**0, f64**1, f64**2, f64**3, f64**-1, f64**-2, f64**1.5, 2**f64, 1**f64, f32**3, i8**2, i64**5, u8**n
        f64**0.5, f32**0.5, np.power(f64, 0.5), abs(f64) ** half
        i64 // 1, i64 // -1, i64 // 4, i64 % 4, i64 % -3, i64 // 0, i64 % 0, u8 // 7, i64 << 3, i8 >> 9, u8 << 8
        i64 + 1 > i64, abs(i8) >= 0, u8 - 1 < u8, -u8 <= 0, (u8 % 16) * 17 + 1 > 0, (i8 & 127) + 1 > 0
        np.logaddexp2(0, -1000 * v), np.logaddexp2(v * 1e-300, -np.inf)
    """,
    "keywords": """
        np.add(i8, i8, dtype=int), np.sqrt(i8, dtype=np.float32), np.multiply(v, x, dtype=np.float32)
        np.add(v, v, dtype=int, casting="unsafe"), np.less(v, x, dtype=bool), np.add(column, v, out=None)
        np.add(v, 1, v) is v, np.negative(v, out=(v,)); v
        np.multiply(v[::-1], 2, out=v); v
        np.add(v[:-1], v[1:], out=v[1:]); v
        np.exp(x, out=v); np.add(point, 1, out=point); v
        np.add(f32, f32, out=v, where=mask); v
        np.less(v, 0, out=i64, where=mask); i64
        np.power(n, i8, out=i64, where=(i8 >= 0)); i64
        np.multiply(v, 2.5, out=i8, casting="unsafe"); i8
        f32 += v; i8 *= n; b8 |= mask; u8 >>= 1; v **= 2; v
    """,
}


@pytest.mark.parametrize("group", ROWS)
def test_rows(group):
    assert_rows(table(ROWS[group]), SAMPLES, ulps=4, scaled=False)


ERRORS = table("""
    i8 + big
    u8 + -n
    i8 + 1000
    v + 10**400
    i64[0] = np.nan; i64
    i64 ** -n
    i64 ** i8
    b8 - b8
    -b8
    v & v
    i64 += x; i64
    np.add(v, f32, casting="no")
    np.add(v, v, dtype=int)
    np.add(v, v, out=x)
    np.add(v, v, out=v, where=v)
    np.sin(v, v, v)
""")


@pytest.mark.parametrize("row", ERRORS)
def test_errors(row):
    assert_raises_alike(row, SAMPLES)


@pytest.mark.parametrize("row", ["np.sqrt(i8)", "np.add(v, 1, where=mask)"])
def test_refusals(row):
    assert_refused(row, SAMPLES)


def _flat(*_):
    return mpmath.mpf(0)


ANYWHERE, POSITIVE, INSIDE = (-2.7, 0.3, 1.9), (0.2, 1.3, 40.0), (-0.999, 1e-9, 0.6)
OTHER = (0.8, -1.1, 0.7)

# For each ufunc on floats: what it is in mpmath, and three values for each operand.
SLOPES = {
    "add": (lambda a, b: a + b, ANYWHERE, OTHER),
    "subtract": (lambda a, b: a - b, ANYWHERE, OTHER),
    "multiply": (lambda a, b: a * b, ANYWHERE, OTHER),
    "divide": (lambda a, b: a / b, ANYWHERE, OTHER),
    "negative": (lambda x: -x, ANYWHERE),
    "square": (lambda x: x * x, ANYWHERE),
    "sqrt": (mpmath.sqrt, POSITIVE),
    "reciprocal": (lambda x: 1 / x, ANYWHERE),
    "floor_divide": (_flat, ANYWHERE, OTHER),
    "remainder": (lambda a, b: a - b * mpmath.floor(a / b), ANYWHERE, OTHER),
    "fmod": (lambda a, b: a - b * int(a / b), ANYWHERE, OTHER),
    "power": (mpmath.power, POSITIVE, ANYWHERE),
    "absolute": (abs, ANYWHERE),
    "maximum": (max, ANYWHERE, OTHER),
    "minimum": (min, ANYWHERE, OTHER),
    "fmax": (max, ANYWHERE, OTHER),
    "copysign": (lambda a, b: abs(a) * mpmath.sign(b), ANYWHERE, OTHER),
    **dict.fromkeys(("sign", "floor", "ceil", "trunc", "rint"), (_flat, ANYWHERE)),
    "exp": (mpmath.exp, ANYWHERE),
    "exp2": (lambda x: 2**x, ANYWHERE),
    "expm1": (mpmath.expm1, (-50.0, 1e-9, 2.0)),
    "log": (mpmath.log, POSITIVE),
    "log2": (lambda x: mpmath.log(x, 2), POSITIVE),
    "log10": (mpmath.log10, POSITIVE),
    "log1p": (mpmath.log1p, INSIDE),
    "cbrt": (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), ANYWHERE),
    "sin": (mpmath.sin, ANYWHERE),
    "cos": (mpmath.cos, ANYWHERE),
    "tan": (mpmath.tan, ANYWHERE),
    "arcsin": (mpmath.asin, INSIDE),
    "arccos": (mpmath.acos, INSIDE),
    "arctan": (mpmath.atan, (-2.7, 1e-9, 1e30)),
    "sinh": (mpmath.sinh, ANYWHERE),
    "cosh": (mpmath.cosh, ANYWHERE),
    "tanh": (mpmath.tanh, (-30.0, 1e-9, 1.9)),
    "arcsinh": (mpmath.asinh, (-2.7, 1e-9, 1e30)),
    "arccosh": (mpmath.acosh, (1.000001, 2.0, 1e30)),
    "arctanh": (mpmath.atanh, INSIDE),
    "nextafter": (lambda a, b: a, ANYWHERE, OTHER),
    "erf": (mpmath.erf, (-6.0, 0.3, 1.9)),
    "erfc": (mpmath.erfc, (-6.0, 0.3, 1.9)),
    "hypot": (mpmath.hypot, ANYWHERE, OTHER),
    "arctan2": (mpmath.atan2, ANYWHERE, OTHER),
    "logaddexp": (lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)), (-30.0, 0.5, 2.0), (1.0, 0.5, -40.0)),
    "logaddexp2": (lambda a, b: mpmath.log(2**a + 2**b, 2), (-30.0, 0.5, 2.0), (1.0, 0.5, -40.0)),
    "deg2rad": (mpmath.radians, ANYWHERE),
}
# Primitives that no ufunc is named after, and the test that reaches each.
REACHED_BY = {
    "sech_squared": "test_derivatives_to_second_order",
    "accumulate": "test_derivatives_to_second_order",
    "chain": "test_conventions",
    "fusible_multiply": "test_derivatives_to_second_order",
    "stop_gradient": "test_conventions",
    "where": "test_conventions",
    **dict.fromkeys(("straight_through", "singular_where", "nearby", "deferred"), "test_the_marks_for_derivatives"),
    **dict.fromkeys(("singular_within", "inner_point", "leap"), "test_the_marks_for_derivatives"),
    "jitter": "test_jitter",
    "convert": "test_conversions",
    **dict.fromkeys(("complex", "real", "imag"), "test_parts"),
    **dict.fromkeys(
        ("erfcx", "erfinv", "erfcinv", "gamma", "gammaln", "digamma"), "test_derivatives_keep_their_digits"
    ),
    "zeta": "test_polygamma",
}


def _ufunc(name):
    return getattr(np, name, None) or getattr(scipy.special, name)


def _exact_slopes(function, point):
    """The gradient and the Hessian."""
    units = np.eye(len(point), dtype=int)
    with mpmath.workdps(120):
        first = [mpmath.diff(function, point, u.tolist()) for u in units]
        second = [[mpmath.diff(function, point, (u + v).tolist()) for v in units] for u in units]
    return np.array(first, float), np.array(second, float)


@pytest.mark.parametrize("name", SLOPES)
def test_derivatives_to_second_order(name, rules_alone):
    reference, *operands = SLOPES[name]
    ufunc, points = _ufunc(name), np.transpose(operands).copy()

    def function(point):
        return ufunc(*point)

    def slopes(point):
        firsts = wg.jacfwd(function), wg.grad(function)
        seconds = wg.jacfwd(firsts[1]), wg.jacrev(firsts[0]), wg.jacrev(firsts[1])
        return np.array([first(point) for first in firsts]), np.array([second(point) for second in seconds])

    @wg.jit
    def alone_and_batched(points):
        return slopes(points[0]), wg.vmap(slopes)(points)

    alone, batched = alone_and_batched(points)
    for point, found in [(points[0], alone), *zip(points, zip(*batched, strict=True), strict=True)]:
        for modes, exact in zip(found, _exact_slopes(reference, point.tolist()), strict=True):
            np.testing.assert_allclose(modes, np.broadcast_to(exact, modes.shape), rtol=1e-13, atol=1e-100)


# A function of `x`, a point, and the derivative there.
CONVENTIONS = [
    ("np.abs(x)", 0.0, 0),
    ("np.hypot(x, 0)", 0.0, 0),
    ("np.linalg.norm(np.array([x, x]))", 0.0, 0),
    ("np.maximum(x, 1)", 1.0, 0.5),
    ("np.minimum(x, x)", 1.0, 1),
    ("np.max(np.array([x, 1, 1, 1]))", 1.0, 0.25),
    ("np.maximum(x, 1)", np.nan, np.nan),
    ("np.fmax(x, np.nan)", 1.0, 1),
    ("x**0", 0.0, 0),
    ("x**2", 0.0, 0),
    ("x**3.0", -2.0, 12),
    ("np.power(0.0, x)", 2.0, 0),
    ("np.sqrt(x)", 0.0, np.inf),
    ("np.log(x)", -1.0, np.nan),
    ("0 * np.sqrt(x)", 0.0, 0),
    ("np.where(x > 0, np.log(x), x)", -1.0, 1),
    ("x * wg.stop_gradient(x)", 3.0, 3),
    ("np.logaddexp(x, -np.inf)", 1.0, 1),
    ("np.logaddexp(x, -np.inf)", -np.inf, 0.5),
    ("np.logaddexp(x, 0)", -30.3, 1 / (1 + np.exp(30.3))),
    ("np.arctan2(x, 1e200)", 1e200, 5e-201),
    ("np.arcsinh(x)", 1e200, 1e-200),
    ("np.arctan(x)", np.inf, 0),
    ("np.tanh(x)", np.inf, 0),
    ("1e300 / x", 1e200, -1e-100),
    ("np.prod(np.array([x, 2, 3]))", 0.0, 6),
    ("np.float64(np.float32(x))", 0.1, 1),
]


def test_conventions():
    functions = [define(f"def program(x):\n    return {row}\n") for row, _, _ in CONVENTIONS]

    @wg.jit
    def slopes(points):
        return [(wg.grad(f)(x), wg.jacfwd(f)(x)) for f, x in zip(functions, points, strict=True)]

    found = slopes([np.float64(x) for _, x, _ in CONVENTIONS])
    for (row, x, expected), modes in zip(CONVENTIONS, found, strict=True):
        np.testing.assert_allclose(modes, expected, rtol=1e-15, err_msg=f"{row} at {x}")


def test_the_marks_for_derivatives():
    def marked(x):
        y = primitive("straight_through", x, x**3) + primitive("singular_where", x > 5, 10 * x)
        y = primitive("singular_within", x > 5, primitive("inner_point", y, x, x))
        y = primitive("leap", x > 5, x, x, y)
        return primitive("nearby", y) if primitive("deferred", x > 5) else y

    assert wg.value_and_grad(marked)(np.float64(2)) == (22, 22)
    assert wg.jit(marked)(np.float64(6)) == 66


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jitter(dtype):
    """It moves a number by a few ulp, unless the seed is 0 or the key is a round number."""
    jitter = wg.jit(lambda x, key, seed: primitive("jitter", x, key, seed))
    x, seed = np.random.default_rng(0).normal(size=1000).astype(dtype), dtype(np.pi)
    moved = jitter(x, x[::-1], seed)
    shares = (moved / x - 1) / np.finfo(dtype).eps
    assert 2 < shares.std() < 5 and abs(shares).max() <= 8
    np.testing.assert_array_equal(last_function(jitter.source(x, x, seed))(x, x[::-1], seed), moved)
    np.testing.assert_array_equal(jitter(x, x, dtype(0)), x)
    np.testing.assert_array_equal(jitter(x, np.arange(1000, dtype=dtype), seed), x)


def test_every_primitive_has_a_rule_a_backend_and_a_row():
    """To be among `UFUNCS` is to be compiled for every dtype above, and to be in `SLOPES` is to be differentiated."""
    for name, row in PRIMITIVES.items():
        if row.dialect != "wg" or name in REACHED_BY:
            continue
        assert _ufunc(name) in UFUNCS or ufuncs.is_composite(_ufunc(name)), f"nothing runs {name}"
        if "f" in row.kinds:
            assert len(row.partials) == _ufunc(name).nin, f"{name} needs a slope for each operand"
            assert row.compares or name in SLOPES, f"{name} needs a row in SLOPES"
    assert set(REACHED_BY.values()) <= globals().keys() | vars(test_special).keys()
