"""The types of the library's values. They are for readers and for mypy: the frontend ignores annotations."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""An array of any dtype, or one of NumPy's scalars where it serves as an array of rank 0."""

Real: TypeAlias = float | np.floating[Any] | Array
Flag: TypeAlias = bool | np.bool_ | Array
"""One number, and one truth value: Python's, NumPy's, or an array of rank 0."""

Axes: TypeAlias = int | Sequence[int] | None
"""One axis, several, or with `None`, all."""

Shape: TypeAlias = int | Sequence[int]

Pytree: TypeAlias = Any
"""Numbers and arrays in tuples, lists, dicts and dataclasses, to any depth. Python has no type for that."""

ArrayFunction: TypeAlias = Callable[[Array], Array]
