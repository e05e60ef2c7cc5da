"""`callback` and `overload`: the ways round a function that cannot be compiled."""

import array
import functools
import pickle
import statistics
import zlib

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose

import wengert as wg

X = np.array([0.0, 1e-9, 0.7])


def sines(x):
    return np.sin(x)


def test_a_callback_takes_pytrees_and_objects_and_gives_a_pytree():
    seen = []

    def describe(point, spline, *, label):
        seen.append((type(point["n"]), type(point["x"]), label))
        return {"value": spline(point["x"]), "code": zlib.crc32(label.encode()) + point["n"]}

    described = wg.callback(describe, {"code": wg.Spec((), int), "value": wg.Spec(3)})
    spline = scipy.interpolate.UnivariateSpline(np.arange(5.0), np.arange(5.0) ** 2)
    found = wg.jit(lambda x, n: described({"x": 2 * x, "n": n}, spline, label="a"))(X, 4)
    assert found["code"] == zlib.crc32(b"a") + 4 and seen == [(int, np.ndarray, "a")]
    assert_allclose(found["value"], spline(2 * X))


def test_a_callback_may_be_made_inside_and_take_run_time_lengths():
    assert_allclose(wg.jit(lambda x: wg.callback(sines)(x[x > 0]))(X), np.sin(X[1:]))
    spec = wg.Spec(())
    assert wg.jit(lambda x: wg.callback(functools.partial(np.sum, axis=0), spec)(x))(X) == X.sum()
    with pytest.raises(wg.CompileError, match="make it outside"):
        wg.jit(lambda x: wg.callback(lambda y: y)(x))(X)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: x[:2], ValueError, r"should have shape \(3,\), but has shape \(2,\)"),
        (lambda x: x.astype(np.float32), TypeError, "should be float64, but is float32"),
        (lambda x: None, TypeError, "should be float64, but is NoneType"),
        (lambda x: {"x": x}, TypeError, "should be float64, but is dict"),
        (lambda x: 1 // 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_wrong_result_raises(function, error, text):
    with pytest.raises(error, match=text):
        wg.jit(wg.callback(function))(X)


SCALE = 1.0


def test_a_callback_that_would_miss_a_change_is_refused():
    class Tank:
        def __init__(self):
            self.level, self.history = 1.0, np.zeros(2)

        def outflow(self, x):
            return self.level * x

    tank, other = Tank(), Tank()
    total, scaled = wg.callback(lambda x: x + tank.history.sum()), wg.callback(lambda x: SCALE * x)

    def by_attribute(x, reader):
        tank.level = x
        return wg.callback(reader.outflow)(x)

    def by_array(x):
        tank.history[0] = x
        return total(x)

    def by_global(x):
        global SCALE
        SCALE = x
        return scaled(x)

    assert wg.jit(by_attribute)(2.0, other) == 2
    for f, args in ((by_attribute, [tank]), (by_array, []), (by_global, [])):
        with pytest.raises(wg.CompileError, match="has changed"):
            wg.grad(f)(2.0, *args)


def test_a_derivative_needs_a_rule_or_differences():
    pair = wg.callback(np.modf, (wg.Spec(3), wg.Spec(3)))
    with pytest.raises(wg.CompileError, match=r"(?s)`numpy.modf` is not compiled.*differences=True"):
        wg.grad(lambda x: pair(x)[0].sum())(X)
    assert_allclose(wg.grad(lambda x: x @ pair(wg.stop_gradient(x))[0])(X), X)

    ruled = wg.custom_vjp(wg.callback(sines))
    ruled.defvjp(lambda x: (ruled(x), x), lambda x, dy: (dy * wg.callback(np.cos)(x),))
    assert_allclose(wg.grad(lambda x: ruled(x).sum())(X), np.cos(X))


@pytest.mark.parametrize("vectorized", [False, True])
def test_differences_move_only_what_is_differentiated(vectorized):
    calls = []

    def waves(x, rate):
        calls.append(x.shape)
        return np.exp(rate * x)

    opaque = wg.callback(waves, vectorized=vectorized, differences=True)
    x = np.array([0.0, 0.3, 0.7])
    assert_allclose(wg.grad(lambda x, rate: opaque(x, rate).sum())(x, 2.0), 2 * np.exp(2 * x), rtol=1e-9)
    assert calls == ([(6, 3)] if vectorized else [(3,)] * 6)


def test_differences_give_two_orders_at_small_arguments_and_refuse_a_third():
    def formula(x, y):
        return np.sin(x).sum() * y**2 + np.sqrt(x[1])

    opaque = wg.callback(formula, wg.Spec(()), differences=True)
    assert_allclose(wg.grad(opaque)(X, 2.0), wg.grad(formula)(X, 2.0), rtol=1e-5)
    mixed = wg.jacfwd(wg.grad(opaque), argnums=1)(X + 1, 2.0)
    assert_allclose(mixed, 4 * np.cos(X + 1), rtol=1e-4)
    with pytest.raises(wg.CompileError, match="has no derivative"):
        wg.grad(wg.grad(wg.grad(wg.callback(sines, differences=True))))(1.0)


@pytest.mark.parametrize(("vectorized", "count"), [(False, 4), (True, 1)])
def test_vmap_calls_for_each_sample_or_once(vectorized, count):
    calls = []

    def rotated(x, matrix):
        calls.append(x)
        return 1j * (x @ matrix.T)

    opaque = wg.callback(rotated, wg.Spec(3, complex), vectorized=vectorized)
    xs, matrix = np.arange(12.0).reshape(4, 3), np.arange(9.0).reshape(3, 3)
    assert_allclose(wg.vmap(lambda x: opaque(2 * x, matrix).imag)(xs), 2 * xs @ matrix.T)
    assert len(calls) == count


@pytest.mark.thorough
def test_nested_maps_give_a_vectorized_callback_one_batch_axis():
    product = wg.callback(np.multiply, vectorized=True)
    assert_allclose(wg.vmap(lambda a: wg.vmap(lambda b: product(a, b))(X))(X + 1), np.outer(X + 1, X))


def test_a_callback_is_pickled():
    assert_allclose(wg.grad(pickle.loads(pickle.dumps(wg.callback(sines, differences=True))))(0.0), 1)


@pytest.fixture
def overloads(monkeypatch, tmp_path):
    monkeypatch.setattr("wengert.compiler.interop.OVERLOADS", ())
    monkeypatch.setenv("WENGERT_CACHE_DIR", str(tmp_path))


def test_an_overload_reaches_code_that_is_compiled_already(overloads):
    compiled = wg.jit(lambda x: sines(x) + 1)
    assert compiled(0.0) == 1
    wg.overload(sines)(np.cos)
    assert compiled(0.0) == 2 and sines(0.0) == 0
    wg.overload(sines)(lambda x: sines(x) + 5)
    assert compiled(0.0) == 6


def test_an_overload_is_of_one_closure_and_not_of_its_code(overloads):
    def scaling(factor):
        return lambda x: factor * x

    double, triple, apply = scaling(2.0), scaling(3.0), wg.jit(lambda f, x: f(x))
    wg.overload(triple)(lambda x: -x)
    assert [apply(f, 1.0) for f in (double, triple, double)] == [2, -1, 2]


def test_methods_and_functions_in_c_are_overloaded(overloads):
    class Table:
        def look_up(self, x):
            return statistics.NormalDist().inv_cdf(x)

    wg.overload(Table.look_up)(lambda self, x: 2 * x)
    wg.overload(zlib.crc32)(lambda x: x * x)
    table = Table()
    assert wg.grad(lambda x: table.look_up(x) + zlib.crc32(x))(3.0) == 8


def test_a_method_of_an_object_that_is_written_in_c_is_overloaded(overloads):
    wg.overload(array.array.count)(wg.callback(array.array.count, wg.Spec((), int)))
    seen = array.array("d", [1, 2, 2])
    assert wg.grad(lambda x: x * seen.count(x))(2.0) == 2


def test_an_overload_of_a_supported_function_leaves_the_library_alone(overloads):
    wg.overload(np.sum)(lambda x: np.sum(x) + 100)
    assert_allclose(wg.jit(lambda x: (np.sum(x), np.trapezoid(x)))(X), (X.sum() + 100, np.trapezoid(X)))
