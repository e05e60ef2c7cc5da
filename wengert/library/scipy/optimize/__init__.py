"""`scipy.optimize`. SciPy's own routines run on compiled callbacks, so every value is the one that SciPy finds.

No iteration is differentiated. Derivatives are those of the exact solution nearby, by the implicit function theorem.

    fitting, minimization, roots, scalar_roots     SciPy's functions
    elementwise                                    its searches on arrays of brackets, which are compiled instead
    constraints                                    its forms of bounds and constraints, as limits on one vector
    routines                                       running one of its routines, and taking its results and errors
    sensitivity                                    the derivatives of a solution
    polishing                                      what they need from Python: the exact solution and its active set
"""

from wengert.library.scipy.optimize import (  # noqa: F401 (they register their functions)
    elementwise,
    fitting,
    minimization,
    roots,
    scalar_roots,
)
