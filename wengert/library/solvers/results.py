"""What a solver gives, and why it stopped."""

from enum import IntEnum
from typing import NamedTuple

from wengert.library.support.types import Array, Flag, Pytree, Real


class Status(IntEnum):
    """Why a solver stopped. It is judged at the final point."""

    CONVERGED = 0
    """The point is a root or a minimum, to the tolerance or as nearly as rounding allows."""
    MAX_ITER = 1
    """The solver took `max_iter` steps, and has not reached a solution."""
    SINGULAR = 2
    """The Jacobian is singular to working precision or the function is flat, so this is no isolated solution."""
    NOT_FINITE = 3
    """The function or its Jacobian is infinite or NaN."""
    STALLED = 4
    """No step makes progress, and yet this is no solution."""


RUNNING = -1
"""The status of an iteration that has not stopped."""


class Solution(NamedTuple):
    """The named tuple that the solvers return. Under `vmap` each field has the batch axis."""

    x: Pytree
    """The final point, with the structure of `x0`."""
    fun: Pytree
    """The function's value there."""
    cost: Real
    """Half the sum of its squares, or of the robust loss. For `minimize` it is `fun`."""
    nit: int | Array
    """The number of steps taken. A trial that was rejected is not one."""
    success: Flag
    """Whether `status` is `CONVERGED`."""
    status: int | Array
    """Why the solver stopped: a `Status`. Compiled code returns an integer, which compares equal to its member."""
    jac: Pytree = None
    """The Jacobian of `fun` by `x`, both taken as real vectors, or `None` if `sparse`. For `minimize`, the gradient."""
