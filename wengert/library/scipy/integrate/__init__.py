"""`scipy.integrate`'s solvers of initial value problems, and in `quadrature`, its integrals.

A solve has two phases. The first is never differentiated: it chooses the steps, and finds the events and the switches
of the right-hand side. Under a derivative it also carries *probes*, derivatives in fixed directions, whose errors
limit the steps as those of the state do. The second phase takes the same steps again, with no decisions, and only its
derivatives are used. They amount to the same method on the sensitivity equations, in any mode and to any order.
A first derivative by a few numbers needs no second phase, since each can have a probe of its own.

    ivp                     the arguments of `solve_ivp` and `odeint`
    solving                 the two phases put together
    stepping, replay        the first, and the second
    recording               what the first keeps
    events, switches        what ends a step early
    runge_kutta, radau      the methods
    newton_matrix           the linear algebra of the second
    probes                  their directions
    system, results         the equation with its probes and tolerances; what a solve gives
"""

from wengert.library.scipy.integrate import ivp, quadrature  # noqa: F401 (they register their functions)
