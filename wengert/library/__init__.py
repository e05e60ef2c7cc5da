"""NumPy's and Python's functions, written in the Python that Wengert compiles.

The frontend stages one of these in place of the function that it implements, so a composite needs no derivative
rule and no backend code. An argument that it does not declare is refused by name.
"""

from wengert.library import (
    complex_numbers,
    construction,
    diagonals,
    elementwise,
    grids,
    iteration,
    joining,
    products,
    rearrangement,
    reductions,
    selection,
    sequences,
    sorting,
)
from wengert.library.registry import COMPOSITES

__all__ = [
    "COMPOSITES",
    "complex_numbers",
    "construction",
    "diagonals",
    "elementwise",
    "grids",
    "iteration",
    "joining",
    "products",
    "rearrangement",
    "reductions",
    "selection",
    "sequences",
    "sorting",
]
