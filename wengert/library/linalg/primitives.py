"""The IR's linear algebra ops, as functions. They are intrinsics, so they exist only in compiled code."""

from wengert.library.support.types import Array

_COMPILED_ONLY = "this function can be called only from compiled code"


def solve_triangular(matrix: Array, sides: Array, lower: bool, unit: bool) -> Array:
    """`wg.solve_triangular`."""
    raise RuntimeError(_COMPILED_ONLY)


def swap_rows(pivots: Array, sides: Array, reverse: bool) -> Array:
    """`wg.swap_rows`."""
    raise RuntimeError(_COMPILED_ONLY)


def factorize(name: str, matrix: Array, complete: bool = False, **options: bool | str) -> tuple[Array, ...]:
    """The results of the op `wg.<name>`, which must not be differentiated. `complete` is QR's mode."""
    raise RuntimeError(_COMPILED_ONLY)


def as_square(matrix: Array) -> Array:
    """A copy of a square matrix, or a stack, whose last two lengths the compiler knows to be equal."""
    raise RuntimeError(_COMPILED_ONLY)


def longest(array: Array) -> int:
    """A bound on the lengths of `array` that is known at compile time."""
    raise RuntimeError(_COMPILED_ONLY)
