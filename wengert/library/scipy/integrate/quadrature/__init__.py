"""`quad`, `dblquad` and `tplquad`: adaptive Gauss-Kronrod quadrature, with QUADPACK's rules and error estimates.

An integral has two phases. The first is never differentiated. It cuts the range into pieces at the integrand's
switches, and subdivides them until the integral meets the tolerances, and so do its derivatives along two probe
directions. That gives a rule, a weighted sum over nodes that move with the ends of their piece. The second phase
evaluates the rule, and only its derivatives are used.

    functions       SciPy's functions, and the two phases
    pieces          where the range is cut
    subdivision     choosing the intervals of the pieces, and extrapolating at singularities
    kronrod         the rule on one interval
"""

from wengert.library.scipy.integrate.quadrature import functions  # noqa: F401 (it registers its functions)
