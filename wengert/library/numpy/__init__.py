"""NumPy's functions. A module is named after the one that it stands for, or after a part of NumPy's reference."""

from wengert.library.numpy import (  # noqa: F401 (they register their functions)
    arraypad,
    arraysetops,
    creation,
    effects,
    elementwise,
    fft,
    function_base,
    histograms,
    index_tricks,
    indexing,
    linalg,
    manipulation,
    nanfunctions,
    object_arrays,
    poly1d,
    polynomial,
    products,
    quantiles,
    random,
    reductions,
    shape_base,
    sorting,
    statistics,
    subclasses,
    twodim_base,
    type_check,
    ufunc_methods,
    ufuncs,
    vectorize,
)
from wengert.library.registry import REGISTRY
from wengert.origins import Origin, declare

declare(Origin.DEPENDENCY, "numpy")
declare(Origin.EXTERNAL, "numpy.ma", "numpy.matrixlib", "numpy.random")  # their objects keep their state in C
_SERIES = ("polynomial", "chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polyutils")
REGISTRY.add_pure_modules(
    *("numpy", "numpy.linalg", "numpy.fft", "numpy.dtypes", "numpy.char", "numpy.strings"),
    *("numpy.lib.array_utils", "numpy.lib.scimath", "numpy.lib.stride_tricks"),
    *(f"numpy.polynomial.{name}" for name in _SERIES),
)
