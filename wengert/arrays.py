"""NumPy's arrays and CuPy's, told apart without importing CuPy: a program that has none cannot have passed one."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

_FEW_WRITTEN = 4
"""Up to this many arrays are compared with each of the others. For more, it pays to sort them all by address."""

on_write: ContextVar[Callable[[Any], None] | None] = ContextVar("on_write", default=None)
"""Is told of each array from outside that compiled code has written to."""


class Mirror(np.ndarray[Any, Any]):
    """A copy of a state that `owner` keeps in a form of its own. `assign` passes new contents to `write_back`."""

    owner: object
    write_back: Callable[[Any], None]


def is_on_device(thing: object) -> bool:
    return type(thing) is getattr(sys.modules.get("cupy"), "ndarray", None)


def is_array(thing: object) -> bool:
    return isinstance(thing, np.ndarray) or is_on_device(thing)


def namespace_of(thing: object) -> ModuleType:
    return sys.modules["cupy"] if is_on_device(thing) else np


def as_array(thing: Any) -> Any:
    return thing if is_on_device(thing) else np.asarray(thing)


def read_only(array: Any) -> Any:
    """CuPy's arrays have no such flag."""
    if not is_on_device(array):
        array.flags.writeable = False
    return array


def on_host(thing: Any) -> Any:
    return thing.get() if is_on_device(thing) else thing


def uploaded(thing: Any) -> Any:
    """CuPy copies an array of rank 0 by filling one, and fills with a zero by clearing every bit, its sign too."""
    return thing if is_on_device(thing) else sys.modules["cupy"].asarray(np.reshape(thing, -1)).reshape(np.shape(thing))


def assign(target: Any, source: Any) -> None:
    """`target[...] = source`, wherever each of them is."""
    if isinstance(target, Mirror):
        target.write_back(on_host(source))
    elif is_on_device(target):
        namespace_of(target).copyto(target, uploaded(source))
    else:
        np.copyto(target, on_host(source))
    if (observer := on_write.get()) is not None:
        observer(target)


def share_memory(a: object, b: object) -> bool:
    """The bounds come first, because CuPy's exact test sorts every address and waits for the device."""
    if isinstance(a, Mirror) and isinstance(b, Mirror):
        return a.owner is b.owner
    space = namespace_of(a)
    are_alike = is_array(a) and is_array(b) and space is namespace_of(b)
    return are_alike and bool(space.may_share_memory(a, b) and space.shares_memory(a, b))


def are_apart(written: int, *arrays: Any) -> bool:
    """Whether none of the first `written` arrays shares memory with another of them all."""
    if written <= _FEW_WRITTEN or not all(type(array) in (np.ndarray, np.memmap) for array in arrays):
        return not any(share_memory(arrays[k], other) for k in range(written) for other in arrays[k + 1 :])
    reaching: list[tuple[int, int]] = []
    for (start, end), k in sorted(zip(map(byte_bounds, arrays), range(len(arrays)), strict=True)):
        reaching = [(stop, j) for stop, j in reaching if stop > start]
        if any(min(j, k) < written and share_memory(arrays[j], arrays[k]) for _, j in reaching):
            return False
        reaching.append((end, k))
    return True


def csr_class(data: object) -> Any:
    """The sparse matrix that holds such arrays."""
    if is_on_device(data):
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix
    from scipy.sparse import csr_array

    return csr_array
