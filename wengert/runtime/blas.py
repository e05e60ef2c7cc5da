"""SciPy's BLAS and LAPACK, by address. SciPy is imported only when a program needs it."""

from importlib import import_module

from wengert.runtime.cpython import capsule_pointer

PREFIXES = ("blas_", "lapack_")


def address(symbol: str) -> int:
    """The Fortran-style routine for a symbol such as `blas_dgemm` or `lapack_dgetrf`."""
    library, _, routine = symbol.partition("_")
    return capsule_pointer(import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[routine])
