"""Linear algebra, in three layers.

`primitives` are the IR's ops. `triangular`, `factors`, `systems`, `determinants`, `spectra`, `least_squares` and
`exponential` are the building blocks: each takes one matrix of floats, checks nothing, never raises, and has its
derivatives. The `numpy_` and `scipy_` modules check their arguments, map over stacks, and raise. So do
`equations`, `iterated` and `structured`, which hold more of SciPy's functions, each with its whole method.
"""

from wengert.library.linalg import (
    equations,
    iterated,
    numpy_functions,
    numpy_norms,
    numpy_tensors,
    scipy_functions,
    structured,
)

__all__ = ["equations", "iterated", "numpy_functions", "numpy_norms", "numpy_tensors", "scipy_functions", "structured"]
