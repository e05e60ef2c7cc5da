"""The functions of `math` and `cmath` that are not one operation. They take and give Python's numbers."""

import cmath
import math
from collections.abc import Iterable, Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.numpy.linalg.norms import length
from wengert.library.registry import implements
from wengert.library.support.types import Array


@implements(cmath.isclose)
def complex_isclose(a: complex, b: complex, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = complex(a), complex(b)
    if a == b or cmath.isinf(a) or cmath.isinf(b):
        return a == b
    return bool(np.abs(a - b) <= max(rel_tol * np.abs(a), rel_tol * np.abs(b), abs_tol))


@implements(math.isclose)
def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return complex_isclose(float(a), float(b), rel_tol=rel_tol, abs_tol=abs_tol)


@implements(math.dist)
def dist(p: Sequence[float], q: Sequence[float], /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    gaps = np.array([float(a) - float(b) for a, b in zip(p, q, strict=False)])
    return math.inf if np.isinf(gaps).any() else float(length(gaps))


@implements(math.fsum)
def fsum(seq: Iterable[float], /) -> float:
    terms = np.array([float(term) for term in seq])
    if np.isfinite(terms).all():
        total = _exact_sum(terms)
        if not np.isfinite(total):
            raise OverflowError("intermediate overflow in fsum")
        return float(total)
    if (terms == np.inf).any() and (terms == -np.inf).any():
        raise ValueError("-inf + inf in fsum")
    return float(terms[~np.isfinite(terms)].sum())


@custom_jvp
def _exact_sum(terms: Array) -> Array:
    """The running sum is held with no error, as parts whose bits do not overlap, the smallest first."""
    parts, count = np.zeros(len(terms) + 1), 0
    for term in terms:
        kept = 0
        for k in range(count):
            total = term + parts[k]
            share = total - term
            lost = (term - (total - share)) + (parts[k] - share)
            if lost != 0:
                parts[kept] = lost
                kept += 1
            term = total
        parts[kept] = term
        count = kept + 1
    total, lost = np.float64(0), np.float64(0)
    while count > 0 and lost == 0:
        count -= 1
        before, total = total, total + parts[count]
        lost = parts[count] - (total - before)
    # If that rounding was a tie, the parts below it break the tie.
    is_tie = (total + 2 * lost) - total == 2 * lost
    return total + 2 * lost if count > 0 and is_tie and (lost < 0) == (parts[count - 1] < 0) else total


_exact_sum.defjvp(lambda primals, tangents: (_exact_sum(*primals), np.sum(tangents[0])))


@implements(math.remainder)
def remainder(x: float, y: float, /) -> float:
    """`x` less the nearest multiple of `y`, or the even one of two. Each step is exact."""
    x, size = float(x), abs(float(y))
    rest = math.fmod(x, 2 * size)
    if 2 * rest * math.copysign(1.0, stop_gradient(x)) > size:
        rest -= math.copysign(size, x)
        if 2 * rest * math.copysign(1.0, stop_gradient(x)) >= size:
            rest -= math.copysign(size, x)
    return -(0.0 - rest) if math.copysign(1.0, stop_gradient(x)) < 0 else rest  # a zero has the sign of `x`


@implements(math.modf)
def modf(x: float, /) -> tuple[float, float]:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0, x) if math.isinf(x) else math.fmod(x, 1.0), whole
