"""Registering intrinsics: the functions that the frontend stages itself."""

from collections.abc import Callable
from types import BuiltinMethodType, MethodType, MethodWrapperType
from typing import TypeVar

from wengert.library.registry import REGISTRY, Entry, Folding

F = TypeVar("F", bound=Callable[..., object])
BoundMethod = BuiltinMethodType | MethodWrapperType | MethodType


def intrinsic(*originals: object, folding: Folding = Folding.NEVER) -> Callable[[F], F]:
    """The intrinsic of one `Method` takes the instance first, and that of all methods takes the bound method."""

    def register(stage: F) -> F:
        REGISTRY.add(Entry(stage, folding, is_intrinsic=True), *originals)
        return stage

    return register
