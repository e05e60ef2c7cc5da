"""Staging `pullbacks.is_unchanged`, by which a caller with a tape of its own learns of a function's writes."""

from wengert.compiler.frontend.registry import intrinsic
from wengert.compiler.frontend.values import Array
from wengert.library import pullbacks


@intrinsic(pullbacks.is_unchanged)
def _is_unchanged(array: Array, copy: Array) -> bool:
    return array.value is copy.value
