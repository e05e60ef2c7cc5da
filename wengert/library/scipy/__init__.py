"""SciPy's functions. A module has the name of the one that it stands for."""

from wengert.library.registry import REGISTRY
from wengert.library.scipy import (  # noqa: F401 (they register their functions)
    fft,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    sparse,
    spatial,
    special,
    stats,
)
from wengert.origins import Origin, declare

declare(Origin.DEPENDENCY, "scipy")
declare(Origin.EXTERNAL, "scipy.sparse", "uarray")  # the second has the class of the functions of `scipy.fft`
REGISTRY.add_pure_modules(
    "scipy.constants", "scipy.linalg", "scipy.ndimage", "scipy.signal", "scipy.signal.windows", "scipy.special"
)
REGISTRY.add_searching_packages("scipy.optimize")
