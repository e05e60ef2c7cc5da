"""What `Rotation` and `RigidTransform` share: each is one element of a group, or a stack of them of any shape."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.support.arguments import as_double
from wengert.library.support.manifolds import Manifold
from wengert.library.support.quaternions import Components, unstacked
from wengert.library.support.types import Array, Pytree, Shape


class Stack(Manifold):
    """No array that it holds is ever written to, so it may share them."""

    _pytree_fields = ("_parts",)
    _parts: Components

    @classmethod
    def _of(cls, parts: Components) -> Self:
        made = object.__new__(cls)
        made._parts = tuple(parts)
        return made

    def _map(self, change: Callable[[Array], Array]) -> Self:
        return self._of([change(part) for part in self._parts])

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self._parts[0])

    @property
    def single(self) -> bool:
        return len(self.shape) == 0

    def _require_stack(self, otherwise: str) -> None:
        if self.single:
            raise TypeError(f"Single {self._title()} {otherwise}.")

    def __len__(self) -> int:
        self._require_stack("has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        self._require_stack("is not iterable")
        for k in range(len(self)):
            yield self[k]

    def __getitem__(self, indexer: Pytree) -> Self:
        self._require_stack("is not subscriptable")
        return self._map(lambda part: part[indexer])

    def __setitem__(self, indexer: Pytree, value: Self) -> None:
        self._require_stack("is not subscriptable")
        if type(value) is not type(self):
            raise TypeError(f"value must be a {self._title()} object")
        parts = [np.array(part) for part in self._parts]
        for part, new in zip(parts, value._parts, strict=True):
            part[indexer] = new
        self._parts = tuple(parts)

    @classmethod
    def _concatenated(cls, stacks: Self | Sequence[Self]) -> Self:
        if isinstance(stacks, cls):
            return cls._of(stacks._parts)
        if not all(isinstance(each, cls) for each in stacks):
            raise TypeError(f"input must contain {cls.__name__} objects only")
        if stacks[0].single and all(each.single for each in stacks):  # so the list may have grown in a loop
            return cls._of([np.array([each._parts[k] for each in stacks]) for k in range(len(stacks[0]._parts))])
        columns = zip(*[each._parts for each in stacks], strict=True)
        return cls._of([np.concatenate([np.atleast_1d(part) for part in column]) for column in columns])


def components(a: ArrayLike, length: int, name: str) -> Components:
    """Those of the vectors along the last axis of a copy of `a`."""
    a = np.array(as_double(a))
    if a.ndim == 0 or a.shape[-1] != length:
        raise ValueError(f"Expected `{name}` to have shape (..., {length}), got {a.shape}.")
    return unstacked(a)


def filled(shape: Shape, values: Sequence[float]) -> Components:
    return [np.full(shape, value, float)[()] for value in values]


def shape_from(num: int | None, shape: Shape | None) -> tuple[int, ...]:
    if num is not None and shape is not None:
        raise ValueError("Only one of `num` or `shape` can be specified.")
    given = num if shape is None else shape
    return () if given is None else tuple(given) if isinstance(given, Sequence) else (given,)


def exponent(n: ArrayLike) -> Array:
    n = as_double(n)
    if n.shape not in ((), (1,)):
        raise ValueError("Array exponent must be a scalar")
    return n.reshape(())[()]
