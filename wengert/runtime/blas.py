"""SciPy's BLAS and LAPACK, by address. SciPy is imported only when a program needs it."""

import ctypes
from functools import cache
from importlib import import_module

from wengert.runtime.cpython import capsule_pointer

PREFIXES = ("blas_", "lapack_")


def address(symbol: str) -> int:
    """The Fortran-style routine for a symbol such as `blas_dgemm` or `lapack_dgetrf`."""
    _require_32_bit_integers()
    return _exported(symbol)


def _exported(symbol: str) -> int:
    library, _, routine = symbol.partition("_")
    return capsule_pointer(import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[routine])


@cache
def _require_32_bit_integers() -> None:
    """A count that is 1 in 32 bits and negative in 64 tells them apart, and is safe to pass to either."""
    total = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)(_exported("blas_dasum"))
    count, vector, stride = ctypes.c_int64(1 - 2**32), ctypes.c_double(1), ctypes.c_int64(1)
    if total(ctypes.byref(count), ctypes.byref(vector), ctypes.byref(stride)) != 1:
        raise RuntimeError(
            "this SciPy's `cython_blas` takes 64-bit integers, and compiled code passes it 32-bit ones: "
            "install a build with the usual LP64 interface, such as SciPy's own wheels"
        )
