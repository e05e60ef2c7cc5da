"""What a solver gives, and why it stopped."""

from enum import IntEnum
from typing import Any, NamedTuple


class Status(IntEnum):
    """Why a solver stopped. It is judged at the final point."""

    CONVERGED = 0
    """It is a root or a minimum, to the tolerance or as nearly as rounding allows."""
    MAX_ITER = 1
    """It is out of iterations."""
    SINGULAR = 2
    """The Jacobian is singular to working precision or the function is flat, so this is no isolated solution."""
    NOT_FINITE = 3
    """The function or its Jacobian is infinite or NaN."""
    STALLED = 4
    """No step makes progress, and yet this is no solution."""


RUNNING = -1
"""The status of an iteration that has not stopped."""


class Solution(NamedTuple):
    """What `root` and `least_squares` give. Under `vmap` each field has the batch axis."""

    x: Any
    """The final point, with the structure of `x0`."""
    fun: Any
    """The function's value there."""
    cost: Any
    """Half the sum of its squares, or of the robust loss."""
    nit: Any
    """The number of steps taken. A trial that was rejected is not one."""
    success: Any
    status: Any
    """A `Status`, or from compiled code, an integer that equals one."""
