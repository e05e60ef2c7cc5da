"""The functions of Python's standard library that are loops or formulas."""

from wengert.library.stdlib import builtins, collections, math  # noqa: F401 (they register their functions)
