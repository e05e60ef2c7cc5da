"""`scipy.spatial.transform`."""

from wengert.library.scipy.spatial.transform import rigid_transform, rotation  # noqa: F401 (they register their classes)
