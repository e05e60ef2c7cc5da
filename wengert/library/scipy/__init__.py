"""SciPy's functions. A module has the name of the one that it stands for."""

from wengert.library.scipy import (  # noqa: F401 (they register their functions)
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
