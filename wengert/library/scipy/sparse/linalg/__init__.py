"""`scipy.sparse.linalg`. SciPy's routines find each solution, and the implicit function theorem differentiates it."""

from wengert.library.scipy.sparse.linalg import direct, eigen, iterative, norms  # noqa: F401 (they register functions)
