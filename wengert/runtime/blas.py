"""SciPy's BLAS, by address. SciPy is imported only when a program needs it."""

from wengert.runtime.cpython import capsule_pointer


def address(symbol: str) -> int:
    """The Fortran-style routine for a symbol such as `blas_dgemm`."""
    from scipy.linalg import cython_blas

    return capsule_pointer(cython_blas.__pyx_capi__[symbol.removeprefix("blas_")])
