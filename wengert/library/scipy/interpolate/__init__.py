"""`scipy.interpolate`."""

from wengert.library.scipy.interpolate import regular_grid, splines  # noqa: F401 (they register their functions)
