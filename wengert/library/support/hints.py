"""What the library knows of its own code and the compiler cannot see. A hint decides speed, and never a result."""

from collections.abc import Callable
from typing import Any


def rarely(condition: Any, compute: Callable[[], Any], otherwise: Any) -> Any:
    """A branch that is seldom taken. Its code has no say in how the code around it is unrolled or spread over lanes."""
    return compute() if condition else otherwise
