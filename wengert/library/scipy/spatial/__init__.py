"""`scipy.spatial`."""

from wengert.library.scipy.spatial import distance, transform  # noqa: F401 (they register their functions)
