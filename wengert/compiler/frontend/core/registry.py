"""The functions that the frontend stages itself, found by the identity of the function that the user called."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

INTRINSICS: dict[Any, Callable[..., Any]] = {}


def intrinsic(*originals: Any) -> Callable[[F], F]:
    def register(stage: F) -> F:
        INTRINSICS.update(dict.fromkeys(originals, stage))
        return stage

    return register
