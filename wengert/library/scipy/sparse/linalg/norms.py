"""`scipy.sparse.linalg.norm`."""

import numpy as np

from wengert.library.registry import implements
from wengert.library.scipy.sparse.formats import Operand, is_sparse
from wengert.library.support.arguments import as_inexact
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Real


@implements("scipy.sparse.linalg.norm")
def norm(x: Operand, ord: float | str | None = None) -> Real:
    if not is_sparse(x):
        raise TypeError("input is not sparse. use numpy.linalg.norm")
    require_among("ord", ord, (None, "fro", 1, np.inf))
    if ord in (None, "fro"):
        return np.linalg.norm(as_inexact(x._entries().distinct().values))
    return np.max(np.asarray(abs(x).sum(0 if ord == 1 else 1)))
