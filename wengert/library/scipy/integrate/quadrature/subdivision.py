"""Choosing the intervals on which several integrands all meet their tolerances.

As in QUADPACK's QAGS, the worst interval is halved, level by level, and the sums of successive levels are extrapolated,
which takes care of singularities at the ends. But the extrapolation is a weighted mean of those sums, by reduced rank
extrapolation and not by the epsilon algorithm. So one linear rule serves an integral and all of its derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.library.scipy.integrate.quadrature.kronrod import Interval
from wengert.library.support.hints import rarely, staged_once
from wengert.library.support.types import Array, Flag, Real

MOST_TERMS = 8
"""Of an extrapolation. With the same number of shifts of them, it looks at twice as many levels."""
LEVELS = 2 * MOST_TERMS + 1
RIDGE = 1e-7
"""It keeps the weights from growing to fit rounding errors. It is in units of the tolerance."""
ROUNDING = 200 * np.finfo(float).eps
LOOSEST = 1e-6
"""A later integrand that misses its tolerance stands if its error is at most this share of the integral of its size."""
ALIVE = 1 << 30


class Rule(NamedTuple):
    pieces: Array
    bounds: Array
    weights: Array
    """Of each interval that was ever made."""
    is_leaf: Array
    value: Array
    error: Array
    is_met: Flag
    """These three are of the first integrand."""
    serves_all: Flag

    def interval(self, number: int) -> Interval:
        return Interval(self.pieces[number], self.bounds[number, 0], self.bounds[number, 1])


class Extrapolation(NamedTuple):
    values: Array
    errors: Array
    level: int
    """The last of the levels whose sums it combines."""
    weights: Array


def subdivide(
    sample: Callable[[Interval], Array],
    width: int,
    ends: Array,
    is_wanted: Array,
    epsabs: Real,
    epsrel: Real,
    most: int,
) -> Rule:
    """`sample` gives `width` integrands at the nodes. It starts with the wanted pieces, and may halve `most` times."""
    capacity, count = len(is_wanted) + 2 * most, 0
    pieces, bounds, estimates = np.empty(capacity, int), np.empty((capacity, 2)), np.empty((capacity, 3, width))
    depths, born, died = np.empty(capacity, int), np.empty(capacity, int), np.empty(capacity, int)

    def add(piece: int, low: Real, high: Real, depth: int, level: int) -> None:
        nonlocal count
        pieces[count], bounds[count, 0], bounds[count, 1] = piece, low, high
        depths[count], born[count], died[count] = depth, level, ALIVE
        count += 1

    def interval(number: int) -> Interval:
        return Interval(pieces[number], bounds[number, 0], bounds[number, 1])

    estimate, weigh = staged_once(lambda part: np.stack(part.estimates(ends, sample(part)))), staged_once(_weights)
    # Only the first integrand matters if the others fail, so it then starts again without them.
    matters, sums, earlier = np.ones(width, bool), np.zeros((LEVELS, width)), np.full((3, width), np.inf)
    best = Extrapolation(np.zeros(width), np.full(width, np.inf), 0, np.zeros(MOST_TERMS + 1))
    totals, tolerances, done, level, goes_on = np.zeros((3, width)), np.ones(width), 0, 0, True
    while goes_on:
        for piece in range(0 if count else len(is_wanted)):
            if is_wanted[piece]:
                add(piece, 0.0, 1.0, 0, 0)
        while done < count:
            estimates[done] = np.where(matters, estimate(interval(done)), 0)
            done += 1
        totals = np.sum(np.where((died[:count] == ALIVE)[:, None, None], estimates[:count], 0), axis=0)
        tolerances = np.maximum(np.maximum(epsabs, epsrel * np.abs(totals[0])), ROUNDING * totals[2] + 1e-300)
        if np.all(totals[1] <= tolerances):
            break
        is_coarse = (died[:count] == ALIVE) & (depths[:count] < level)
        excess = np.where(is_coarse[:, None], estimates[:count, 1] - ROUNDING / 4 * estimates[:count, 2], 0)
        coarse, worst = np.sum(excess, axis=0), int(np.argmax(np.max(excess / tolerances, axis=1)))
        is_finite = np.all(np.isfinite(totals))
        if is_finite & np.all(coarse <= tolerances / 8) & (level < capacity):  # all that is left is in the finest
            sums[:-1], sums[-1] = sums[1:].copy(), totals[0]
            best = rarely(level > 1, lambda: _better(best, weigh, sums, earlier, level, coarse, tolerances), best)  # noqa: B023
            level, goes_on = level + 1, not np.all(best.errors <= tolerances)
        elif is_finite & is_coarse[worst] & (count + 2 <= capacity) & interval(worst).can_be_halved(ends):
            (piece, low, high), died[worst] = interval(worst), level
            add(piece, low, (low + high) / 2, depths[worst] + 1, level)
            add(piece, (low + high) / 2, high, depths[worst] + 1, level)
        else:
            errors = best.errors if _is_better(best, totals[1], tolerances) else totals[1]
            goes_on = width > 1 and not np.all((errors <= np.maximum(tolerances, LOOSEST * totals[2]))[1:])
            if goes_on:
                matters[1:], earlier[:], count, done, level = False, np.inf, 0, 0, 0
                best = best._replace(errors=np.full(width, np.inf))
    is_leaf = died[:count] == ALIVE
    serves_all = np.all(matters)
    if width > 1:
        serves_all &= ~np.any(
            is_leaf & _hold_jumps(bounds[:count], estimates[:count, :, 0], tolerances[0], totals[2, 0])
        )
    values, errors, weights = totals[0], totals[1], is_leaf.astype(float)
    if _is_better(best, errors, tolerances):
        levels = best.level - MOST_TERMS + np.arange(MOST_TERMS + 1)
        is_in_sum = (born[:count, None] <= levels) & (levels < died[:count, None])
        values, errors, weights = best.values, best.errors, np.sum(is_in_sum * best.weights, axis=1)
    return Rule(
        pieces[:count],
        bounds[:count],
        weights,
        is_leaf,
        values[0],
        errors[0],
        errors[0] <= tolerances[0],
        serves_all,
    )


def _hold_jumps(bounds: Array, estimates: Array, tolerance: Real, size: Real) -> Array:
    """Which intervals inside a piece meet the tolerance only by being short, as at a jump that no switch announced.

    Nothing tells how such a jump moves, so no derivative can be given.
    """
    (lows, highs), errors = bounds.T, estimates[:, 1]
    is_rough = (errors > 1e-4 * estimates[:, 2]) & (errors > 1e-3 * size * (highs - lows))
    return is_rough & (lows > 0) & (highs < 1) & ((errors > tolerance) | (highs - lows < 2.0**-16))


def _is_better(extrapolation: Extrapolation, errors: Array, tolerances: Array) -> Flag:
    return np.max(extrapolation.errors / tolerances) < np.max(errors / tolerances)


def _better(
    best: Extrapolation,
    weigh: Callable[[Array, int], Array],
    sums: Array,
    earlier: Array,
    level: int,
    coarse: Array,
    tolerances: Array,
) -> Extrapolation:
    """`best`, or the extrapolation of these sums. Its error is its distance from the `earlier` ones, which it joins."""
    changes = np.diff(sums, axis=0) / tolerances
    weights = weigh(changes, level)
    values = sums[-1] + np.sum(weights[:, None] * (sums[-MOST_TERMS - 1 :] - sums[-1]), axis=0)
    errors = np.sum(np.abs(earlier - values), axis=0) + np.abs(coarse)
    earlier[level % 3] = values
    # A series that diverges has an extrapolation too.
    converges: Flag = np.all(np.abs(changes[-1]) <= np.maximum(0.999 * np.max(np.abs(changes[-3:-1]), axis=0), 1))
    new = Extrapolation(values, errors, level, weights)
    return new if converges & _is_better(new, best.errors, tolerances) else best


def _weights(changes: Array, known: int) -> Array:
    """Weights with a sum of 1, whose mean of successive `changes` is least wherever it is taken in the last `known`.

    It is a least-squares problem, solved by modified Gram-Schmidt. The rows of the ridge also track the weights.
    """
    width, terms = changes.shape[1], min(known // 2, MOST_TERMS)
    shifts = min(known, LEVELS - 1) - terms
    columns = np.zeros((MOST_TERMS + 1, MOST_TERMS * width + MOST_TERMS + 1))
    for term in range(terms + 1):
        columns[term, -1 - term] = RIDGE
        for shift in range(min(shifts, MOST_TERMS)):
            columns[term, shift * width : (shift + 1) * width] = changes[-1 - term - shift]
    left = columns[0].copy()
    columns -= left
    for term in range(1, terms + 1):
        unit = columns[term] / np.sqrt(np.sum(columns[term] ** 2))
        left -= np.sum(unit * left) * unit
        for later in range(term + 1, terms + 1):
            columns[later] -= np.sum(unit * columns[later]) * unit
    weights = left[-MOST_TERMS - 1 :]
    return weights / np.sum(weights)
