"""`scipy.special`. Values are as accurate as SciPy's, and derivatives keep their digits, to second order at least.

The commonest functions have native forms, which run in SIMD lanes and on a GPU. The other ufuncs call SciPy's own C
code, and `slopes.py` says how they get their derivatives.
"""

from wengert.library.scipy.special import (  # noqa: F401 (they register their functions)
    bessel,
    combinations,
    cylinder,
    elliptic,
    gamma,
    hypergeometric,
    incomplete,
    information,
    integrals,
    log_space,
    normal,
)
