"""The ways into the IR. The frontend stages these functions itself, so they exist only in compiled code."""

from typing import Any

_COMPILED_ONLY = "this function can be called only from compiled code"


def solve_triangular(matrix: Any, sides: Any, lower: bool, unit: bool) -> Any:
    """`wg.solve_triangular`."""
    raise RuntimeError(_COMPILED_ONLY)


def swap_rows(pivots: Any, sides: Any, reverse: bool) -> Any:
    """`wg.swap_rows`."""
    raise RuntimeError(_COMPILED_ONLY)


def factorize(name: str, matrix: Any, complete: bool = False, **options: bool | str) -> Any:
    """The results of the op `wg.<name>`, which must not be differentiated. With `complete` its `k` is `m`."""
    raise RuntimeError(_COMPILED_ONLY)


def as_square(matrix: Any) -> Any:
    """A copy whose last two lengths, which are equal when the program runs, are so to the compiler too."""
    raise RuntimeError(_COMPILED_ONLY)


def longest(array: Any) -> int:
    """A bound on the lengths of `array` that is known at compile time."""
    raise RuntimeError(_COMPILED_ONLY)
