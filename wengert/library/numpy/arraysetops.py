"""Arrays as sets. Of equal elements, the first is the one that is kept."""

import math

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.support.arguments import is_fixed
from wengert.library.support.types import Array

FEW = 16
"""Up to this many candidates, comparing with each is faster than sorting them."""


def _differ(a: Array, b: Array, equal_nan: bool) -> Array:
    return (a != b) & ~(np.isnan(a) & np.isnan(b)) if equal_nan else a != b


@implements(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Array | tuple[Array, ...]:
    items = np.ravel(ar) if axis is None else np.moveaxis(ar, axis, 0)
    rows = items.reshape(len(items), math.prod(items.shape[1:]))
    order = np.argsort(items) if items.ndim == 1 else np.lexsort(rows.T[::-1])
    is_new = np.ones(len(items), bool)
    is_new[1:] = np.any(_differ(rows[order[1:]], rows[order[:-1]], equal_nan and items.ndim == 1), 1)
    starts = np.flatnonzero(is_new)
    results = [np.moveaxis(items[order[starts]], 0, 0 if axis is None else axis)]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = np.zeros(len(items), int)
        inverse[order] = np.cumsum(is_new) - 1
        results.append(inverse.reshape(np.shape(ar)) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(starts, append=len(items)))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.isin)
def isin(element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Array:
    element, candidates = np.asarray(element), np.ravel(test_elements)
    if is_fixed(len(candidates)) and len(candidates) <= FEW:
        found = np.any(element[..., None] == candidates, -1)
    else:
        candidates = np.sort(candidates)
        found = np.searchsorted(candidates, element) < np.searchsorted(candidates, element, "right")
        found = found & ~np.isnan(element)
    return np.asarray(found != invert)


@implements(np.intersect1d)
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    members = np.unique(ar1)
    return members[np.isin(members, ar2)].astype(np.result_type(members, np.asarray(ar2)))


@implements(np.setdiff1d)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    members = np.ravel(ar1) if assume_unique else np.unique(ar1)
    return members[np.isin(members, ar2, invert=True)]
