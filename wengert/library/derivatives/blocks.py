"""The Jacobian of a function that gathers a few blocks of its argument for each row, as a pose graph's residual does.

Colouring alone must keep apart any two blocks that share a row, so it takes several times as many sweeps as a row has
entries. But if each gather reads from a copy of the argument of its own, one sweep can move the same element of every
block in that copy. The Jacobian is then a batch of small dense ones, with a sweep for each of their columns.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.derivatives.sparse import coloured_pattern, entries_by_sweeps, nonzeros
from wengert.library.support.differentiation import frozen
from wengert.library.support.hints import deferred, in_bounds, subroutine
from wengert.library.support.host import on_host
from wengert.library.support.types import Array, ArrayFunction


def copies_needed(f: ArrayFunction, x: Array) -> int:
    """One for each set of indices by which `f` gathers, and one for its other uses of `x`. The frontend stages this."""
    raise NotImplementedError


def from_copies(f: ArrayFunction, copies: Array) -> Array:
    """`f(x)`, where each row of `copies` is `x`. The frontend stages this."""
    raise NotImplementedError


class Blockwise(NamedTuple):
    function: ArrayFunction
    """The same function, in a form that shares its compiled code with `entries`."""
    indptr: Array
    indices: Array
    entries: ArrayFunction
    """Those of the Jacobian at a point, in CSR order. They have no derivatives."""


def blockwise(f: ArrayFunction, x0: Array) -> Blockwise:
    """For a function between vectors, at points like `x0`."""
    count = copies_needed(f, x0)
    whole = subroutine(lambda z: from_copies(f, z.reshape(count, len(x0))))
    starts, columns, colours = frozen(lambda: coloured_pattern(whole, np.tile(x0, count)))
    results = [((len(starts),), int), ((None,), int), ((len(columns),), int)]
    indptr, indices, places = on_host(_merged, results, starts, columns, len(x0))

    def entries(x: Array) -> Array:
        z = np.tile(x, count)
        if deferred(len(colours.starts) - 1 > colours.forward):
            found = nonzeros(whole, z, colours)[1]
        else:
            found = entries_by_sweeps(lambda v: jvp(whole, (z,), (v,))[1], z, x, colours._replace(rows=None))
        values = np.zeros(len(indices), found.dtype)
        in_bounds(lambda: np.add.at(values, places, found))
        return values

    return Blockwise(lambda x: whole(np.tile(x, count)), indptr, indices, subroutine(entries))


def _merged(starts: Array, columns: Array, width: int) -> tuple[Array, Array, Array]:
    """The pattern by the argument itself, and the place in it of each entry by a copy."""
    return _remembered(starts.tobytes(), columns.tobytes(), int(width))


@lru_cache(4)
def _remembered(starts: bytes, columns: bytes, width: int) -> tuple[Array, Array, Array]:
    lengths, width = np.diff(np.frombuffer(starts, int)), max(width, 1)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    keys, places = np.unique(rows * width + np.frombuffer(columns, int) % width, return_inverse=True)
    return np.searchsorted(keys, np.arange(len(lengths) + 1) * width), keys % width, places
