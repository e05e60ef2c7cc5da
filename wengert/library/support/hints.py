"""What the library knows of its own code and the compiler cannot see. A hint decides speed, and never a result."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Flag

P = ParamSpec("P")
T = TypeVar("T")


def deferred(condition: Flag) -> Flag:
    """`condition`, for an `if` whose body is compiled only once some call needs it. That call is then run again."""
    return primitive("deferred", condition)


def staged_once(f: Callable[P, T]) -> Callable[P, T]:
    """`f`, for a loop or many places to call. It is staged once for each signature, and then only copied.

    It takes and gives pytrees of numbers and arrays. While it is in use, nothing else changes what it captures.
    """
    return f


def subroutine(f: Callable[P, T]) -> Callable[P, T]:
    """As `staged_once`. If `f` does much work, it and each of its derivatives are also compiled just once."""
    return f


def in_bounds(compute: Callable[[], T]) -> T:
    """`compute()`, whose indices are all in range and not negative, and whose ints do not overflow. None is checked."""
    return compute()


def rarely(condition: Flag, compute: Callable[[], T], otherwise: T) -> T:
    """A branch that is seldom taken. Its size does not affect how the code around it is unrolled or vectorized."""
    return compute() if condition else otherwise


def guess(condition: Flag) -> bool:
    """For a branch whose sides give different types. The code is compiled again when the condition changes."""
    return bool(condition)


def in_loop() -> bool:
    """Whether the caller is inside a run-time loop."""
    return False


def hoisted(f: Callable[..., tuple[Array, ...]], *args: Array | int) -> tuple[Array, ...]:
    """`f(*args)`, once and ahead of all loops and branches if the arguments are known there. It may raise early.

    It is a function of the library's that changes nothing, and captures nothing.
    """
    return f(*args)
