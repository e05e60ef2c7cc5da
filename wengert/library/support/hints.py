"""What the library knows of its own code and the compiler cannot see. A hint decides speed, and never a result."""

from collections.abc import Callable
from typing import TypeVar

from wengert.library.support.types import Flag

T = TypeVar("T")


def rarely(condition: Flag, compute: Callable[[], T], otherwise: T) -> T:
    """A branch that is seldom taken. Its size does not affect how the code around it is unrolled or vectorized."""
    return compute() if condition else otherwise
