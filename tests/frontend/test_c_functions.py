"""A ctypes function pointer is called natively."""

import ctypes
import math

import numpy as np
import pytest

import wengert as wg
from wengert.runtime.system import c_library


def declared(name, restype, *argtypes):
    function = c_library()[name]
    function.restype, function.argtypes = restype, argtypes
    return function


def test_numbers_of_each_kind_are_passed_and_python_is_not_called():
    ldexp = declared("ldexp", ctypes.c_double, ctypes.c_double, ctypes.c_int)
    lroundf = declared("lroundf", ctypes.c_long, ctypes.c_float)

    def both(x, n):
        return ldexp(x, n), lroundf(x), ldexp(n, True)

    found = wg.jit(both)(2.6, -3)
    assert found == both(2.6, -3) and list(map(type, found)) == [float, int, float]
    assert "loop.c_call" in (loops := wg.jit(both).ir(2.6, -3, stage="loops")) and "callback" not in loops
    with pytest.raises(ctypes.ArgumentError):
        wg.jit(both)(2.6, 1.5)


def test_narrow_integers_are_passed_in_registers_and_on_the_stack():
    kinds = [ctypes.c_int8, ctypes.c_uint8, ctypes.c_int16, ctypes.c_bool, ctypes.c_uint16] * 3
    digest = ctypes.CFUNCTYPE(ctypes.c_double, *kinds)(lambda *given: sum(x * 3**k for k, x in enumerate(given)))
    given = [-3, 200, -300, True, 60_000] * 3
    assert wg.jit(lambda *given: digest(*given))(*given) == digest(*given)


def test_another_function_or_declaration_is_noticed_whatever_is_on_disk(monkeypatch, tmp_path):
    monkeypatch.setenv("WENGERT_CACHE_DIR", str(tmp_path))
    apply, prototype = wg.jit(lambda f, x: f(x)), ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    floor, ceil = prototype(math.floor), prototype(math.ceil)
    assert [apply(f, 0.5) for f in (floor, ceil, floor)] == [0, 1, 0]
    floor.errcheck = lambda result, *_: result + 7
    with pytest.raises(wg.CompileError, match=r"wg\.callback"):
        apply(floor, 0.5)


def test_a_derivative_needs_a_rule():
    cbrt = declared("cbrt", ctypes.c_double, ctypes.c_double)
    with pytest.raises(wg.CompileError, match="the C function `cbrt` is not compiled"):
        wg.grad(lambda x: cbrt(x))(8.0)
    ruled = wg.custom_jvp(lambda x: cbrt(x))
    ruled.defjvp(lambda primals, tangents: (ruled(*primals), tangents[0] / 3 / ruled(*primals) ** 2))
    x = np.linspace(1, 9, 10_000)
    np.testing.assert_allclose(wg.vmap(wg.grad(ruled))(x), x ** (-2 / 3) / 3)


def test_what_is_not_a_function_of_numbers_is_refused():
    frexp = declared("frexp", ctypes.c_double, ctypes.c_double, ctypes.POINTER(ctypes.c_int))
    for function in (frexp, declared("fegetround", ctypes.c_int), c_library()["cbrt"]):
        with pytest.raises(wg.CompileError, match="argtypes"):
            wg.jit(lambda f, x: f(x))(function, 1.0)


@pytest.mark.thorough
def test_a_numba_cfunc():
    cube = pytest.importorskip("numba").cfunc("float64(float64)")(lambda x: x**3)
    assert wg.jit(lambda x: cube.ctypes(x) + cube(x))(2.0) == 16
