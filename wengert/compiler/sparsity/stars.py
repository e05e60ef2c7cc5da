"""Star colouring of a symmetric pattern (Gebremedhin, Manne and Pothen, 2005)."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.api import jit
from wengert.compiler.function import Spec
from wengert.library.derivatives.stars import greedy_stars

Indices = NDArray[np.int64]


@cache
def _greedy() -> Callable[..., tuple[Indices, NDArray[np.bool_], bool]]:
    vector = Spec((None,), np.int64)
    return jit(greedy_stars).compile(vector, vector, vector, Spec((), np.int64))


def star_colours(indptr: Indices, indices: Indices, most: int) -> tuple[Indices, NDArray[np.bool_]] | None:
    """The colours, and which entries must be read from their mirror images. `None` if it needs more than `most`."""
    # Hubs go first. Rows of like lengths keep their order, which is a good one for a mesh.
    lengths = np.diff(indptr)
    doublings = np.log2(np.maximum(lengths / lengths.mean(), 1)).astype(np.int8)
    order = np.argsort(-doublings, kind="stable")
    colours, is_mirrored, fits = _greedy()(indptr, indices, order, np.array(most))
    return (colours, is_mirrored) if fits else None
