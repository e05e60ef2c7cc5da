"""NumPy's, SciPy's and Python's functions, and the solvers, written in the Python that Wengert compiles.

The frontend stages a *composite* in place of the function that it implements, so it needs no derivative rule and no
backend code. An argument that it does not declare is refused by name.
"""

from wengert.library import interop, numpy, scipy, stdlib  # noqa: F401 (they register their functions)
from wengert.origins import Origin, declare

declare(Origin.LIBRARY, __name__)
