"""NumPy's and Python's functions, written in the Python that Wengert compiles.

The frontend stages one of these in place of the function that it implements, so a composite needs no derivative
rule and no backend code. An argument that it does not declare is refused by name.

The modules imported here hold the composites. They are written with `arguments`, `formulas` and `stand_ins`. `draws`
serves the methods of generators. The rest is compiled code that users reach through Wengert's own names: `solvers`,
`sparse` and `pullbacks`, which rest on `differentiation`, `nests` and `host`.
"""

from wengert.library import (  # noqa: F401 (they register their functions)
    bases,
    binning,
    brackets,
    complex_numbers,
    construction,
    diagonals,
    distances,
    distributions,
    elementwise,
    filters,
    fourier,
    grids,
    images,
    initial_values,
    interpolation,
    iteration,
    joining,
    linalg,
    mathematics,
    missing,
    padding,
    polynomials,
    products,
    quantiles,
    rearrangement,
    reductions,
    resampling,
    rotations,
    selection,
    sequences,
    sets,
    sorting,
    sparse_matrices,
    special,
    standard,
    statistics,
    ufuncs,
    vectorize,
)
from wengert.library.registry import COMPOSITES

__all__ = ["COMPOSITES"]
