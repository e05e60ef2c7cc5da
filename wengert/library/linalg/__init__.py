"""Linear algebra, in three layers.

`primitives` are the IR's ops. `factors`, `systems`, `determinants`, `spectra` and `least_squares` are the building
blocks: each takes one matrix of floats, checks nothing, never raises, and has a derivative of every order. The
`numpy_` and `scipy_` modules check their arguments, map over stacks, and raise what NumPy and SciPy raise.
"""

from wengert.library.linalg import numpy_functions, numpy_norms, scipy_functions

__all__ = ["numpy_functions", "numpy_norms", "scipy_functions"]
