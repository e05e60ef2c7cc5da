"""Which function of this library stands in for which of NumPy's or Python's."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

COMPOSITES: dict[Any, Callable[..., Any]] = {}


def implements(*originals: Any) -> Callable[[F], F]:
    def register(composite: F) -> F:
        COMPOSITES.update(dict.fromkeys(originals, composite))
        return composite

    return register
