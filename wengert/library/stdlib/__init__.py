"""The functions of Python's standard library that are loops or formulas."""

import typing

from wengert.library.registry import REGISTRY
from wengert.library.stdlib import builtins, collections, contextlib, math, objects  # noqa: F401 (they register their functions)
from wengert.origins import Origin, declare

declare(Origin.EXTERNAL, "abc", "builtins", "cmath", "copy", "dataclasses", "enum", "itertools", "math", "re", "typing")
declare(Origin.EXTERNAL, "collections", "_collections", "functools", "_functools", "operator", "_operator")
declare(Origin.LIBRARY, "collections.abc")  # its mixins call the program's methods
REGISTRY.add_pure_modules("math", "cmath", "re")
REGISTRY.add_pure(typing.get_args, typing.get_origin)
