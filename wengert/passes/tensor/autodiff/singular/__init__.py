"""Derivatives at points where a function is smooth though its parts are not.

The rules of the parts follow conventions there, such as a derivative of 0 for `abs` at 0, and those can add up to a
wrong number. So each function under a derivative is treated in one of two ways, before it is differentiated.

- `watched` adds checks, which end the call where a convention may mislead. This is all that most programs ever run.
- `with_limits` gives it the limit of its derivatives nearby, where that exists and the conventions miss it. A call
  that a check has ended is run again in this form: first with only the start of the search, which is far less code.

    squares                     the one case that is rewritten exactly
    sites, flags                where a convention may mislead
    points, guards, exits       its kinds: the singular points of ops, small constants, and the tests that end loops
    steepness                   which guards are around a singular point, and which hold for all arguments
    signs, diagonals            where it provably cannot
    thresholds                  the comparisons that provably cannot
    landings                    the loops that land on a bound, and so do not converge
    leaps                       the loops whose derivatives have not converged with their values
    watching, deferring         the checks
    rays, probe                 leaving the point, and evaluating the function near it
    nesting                     leaving the points of the derivatives inside it too
    counting, failures          what a probe meets on its way
    widening, jitter            doing so in double precision, and measuring the noise
    search, findings, steps     the loop that asks for such probes, what it is given and finds, and its lengths
    triage, sweep               its first rounds, which settle the common cases and the plain kinks
    window, ladder              the rest: which steps are of use, and the verdict on them
    trend, estimates, choice    extrapolating to the point, with bounds on the errors, and choosing a step
    symptoms                    divergence, decay and jumps
    survey, limits              the searches that a point needs, and putting their limits in place
    tally, records              counting through regions, and loops over tuples, for the others
"""

from wengert.passes.tensor.autodiff.singular.deferring import defer_checks
from wengert.passes.tensor.autodiff.singular.leaps import with_leaps_marked
from wengert.passes.tensor.autodiff.singular.limits import with_limits
from wengert.passes.tensor.autodiff.singular.nesting import with_inner_points_marked
from wengert.passes.tensor.autodiff.singular.squares import without_squared_roots
from wengert.passes.tensor.autodiff.singular.watching import watched

__all__ = [
    "defer_checks",
    "watched",
    "with_inner_points_marked",
    "with_leaps_marked",
    "with_limits",
    "without_squared_roots",
]
