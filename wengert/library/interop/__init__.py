"""The objects of other packages that surround numerical code: tables of data, and progress bars."""

from wengert.library.interop import progress, tables  # noqa: F401 (they register their classes)
