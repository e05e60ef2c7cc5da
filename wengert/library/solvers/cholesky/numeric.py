"""The arithmetic of the factorisation, in double precision. It calls no BLAS, so a batch can use every thread."""

from typing import NamedTuple

import numpy as np

from wengert.library.solvers.cholesky.layout import PROBES, WIDEST, Layout
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import in_bounds
from wengert.library.support.types import Array, Flag

TILE = 6
"""How many columns are updated at once. With two vectors of rows, their sums fill a small machine's registers."""

VECTORS = 8
"""Rows are taken this many at a time, so that no load is masked. What is read past the last is not used."""
STRIP = 64
"""How many rows of a tile are computed before they are put in their places."""


class Factor(NamedTuple):
    elements: Array
    """Of all the panels. A diagonal element is kept as its reciprocal."""
    is_pinned: Array
    """Which unknowns have had their pivots lost in rounding. They are left out, so a solution is zero there."""


class _Panel(NamedTuple):
    start: int
    first_row: int
    height: int
    width: int


def _panel(layout: Layout, number: int) -> _Panel:
    return _Panel(
        layout.panels[number, 0], layout.panels[number, 1], layout.panels[number, 2], layout.panels[number, 3]
    )


def factorize(layout: Layout, values: Array, damping: Array, diagonal: Array) -> Factor:
    """Of `J'J + diag(damping)`, which has this `diagonal`. `values` are the non-zeros of `J`."""
    return in_bounds(lambda: _Elimination(layout, values).run(damping, diagonal))


class _Elimination:
    """Left-looking: a panel takes all its updates, and is then finished a tile at a time."""

    def __init__(self, layout: Layout, values: Array) -> None:
        self.layout, count = layout, len(layout.order)
        self.elements = np.zeros(layout.panels[-1, 0] + VECTORS)
        for k in range(len(layout.entries)):
            self.elements[k] = values[layout.entries[k]]
        self.places = np.empty(count + PROBES, int)
        """Where the panel at hand has each unknown among its rows."""
        self.relative, self.products = np.empty(count + PROBES, int), np.empty((TILE, STRIP))
        self.noise = 64 * np.finfo(float).eps + (8 * float(np.finfo(values.dtype).eps)) ** 2

    def run(self, damping: Array, diagonal: Array) -> Factor:
        layout, elements, is_pinned = self.layout, self.elements, np.zeros(len(damping), bool)
        for number in range(layout.inputs, len(layout.panels) - 1):
            panel = _, first_row, height, width = _panel(layout, number)
            for i in range(height):
                self.places[layout.rows[first_row + i]] = i
            for update in range(layout.panels[number, 4], layout.panels[number + 1, 4]):
                source, first, last = layout.updates[update, 0], layout.updates[update, 1], layout.updates[update, 2]
                self.update(panel, _panel(layout, source), first, last, 1.0 if source < layout.inputs else -1.0)
            for j in range(width):
                if j % TILE == 0 and j > 0:
                    self.update(panel, panel._replace(width=j), j, min(j + TILE, width), -1.0)
                unknown = layout.order[layout.rows[first_row + j]]
                is_pinned[unknown] = self.finish(panel, j, damping[unknown], diagonal[unknown])
        return Factor(elements, is_pinned)

    def update(self, target: _Panel, source: _Panel, first: int, last: int, sign: float) -> None:
        """Add `sign * source[first:] @ source[first:last].T`, but for most of what is above the diagonal."""
        elements, relative, products, height = self.elements, self.relative, self.products, source.height
        for i in range(first, height):
            relative[i] = self.places[self.layout.rows[source.first_row + i]]
        for tile in range(first, last, TILE):
            for strip in range(tile, height, STRIP):
                count = min(height - strip, STRIP)
                for i in range(min(-(-count // VECTORS) * VECTORS, STRIP)):
                    sums = [np.float64(0)] * TILE
                    for k in range(min(source.width, WIDEST)):
                        column = source.start + k * height
                        own = elements[column + strip + i]
                        sums = [_added(sums[j], own, elements[column + tile + j]) for j in range(TILE)]
                    for j in range(TILE):
                        products[j, i] = sign * sums[j]
                for j in range(min(TILE, last - tile)):
                    column = target.start + relative[tile + j] * target.height
                    for i in range(count):
                        elements[column + relative[strip + i]] += products[j, i]

    def finish(self, panel: _Panel, j: int, damping: float, diagonal: float) -> Flag:
        """Column `j`, which lacks only the updates from its own tile. Gives whether its pivot is lost.

        A pivot is the curvature along some combination of this and earlier unknowns, and errs by the rounding of all
        their diagonal elements. The probes, which are eliminated like any row, estimate that sum.
        """
        elements, height = self.elements, panel.height
        column, unknown = panel.start + j * height, self.layout.rows[panel.first_row + j]
        for k in range(j - j % TILE, j):
            earlier = panel.start + k * height
            multiplier = elements[earlier + j]
            for i in range(j, height):
                elements[column + i] -= multiplier * elements[earlier + i]
        pivot, size = elements[column + j] + damping, np.float64(diagonal)
        for k in range(PROBES):
            size += elements[column + height - PROBES + k] ** 2 / PROBES
            elements[column + height - PROBES + k] += self.layout.probes[unknown, k] * np.sqrt(diagonal)
        is_lost = pivot <= self.noise * size + np.finfo(float).tiny
        reciprocal = 0.0 if is_lost else 1 / np.sqrt(pivot)
        for i in range(j + 1, height):
            elements[column + i] *= reciprocal
        elements[column + j] = reciprocal
        return is_lost


def _added(total: float, a: float, b: float) -> np.float64:
    return np.float64(primitive("accumulate", total, primitive("fusible_multiply", a, b)))


def solve(layout: Layout, elements: Array, b: Array) -> Array:
    return in_bounds(lambda: _substitute(layout, elements, b))


def _substitute(layout: Layout, elements: Array, b: Array) -> Array:
    x, near, rows = b[layout.order].astype(float), np.empty(len(b)), layout.rows
    for number in range(layout.inputs, len(layout.panels) - 1):
        start, first_row, stride, width = _panel(layout, number)
        height = stride - PROBES
        for i in range(height):
            near[i] = x[rows[first_row + i]]
        for j in range(width):
            column = start + j * stride
            near[j] = found = near[j] * elements[column + j]
            for i in range(j + 1, height):
                near[i] -= found * elements[column + i]
        for i in range(height):
            x[rows[first_row + i]] = near[i]
    solution = np.empty_like(b)
    for number in range(len(layout.panels) - 2, layout.inputs - 1, -1):
        start, first_row, stride, width = _panel(layout, number)
        height = stride - PROBES
        for i in range(height):
            near[i] = x[rows[first_row + i]]
        for j in range(width - 1, -1, -1):
            column, total = start + j * stride, np.float64(0)
            for i in range(j + 1, height):
                total = _added(total, near[i], elements[column + i])
            near[j] = (near[j] - total) * elements[column + j]
            x[rows[first_row + j]] = solution[layout.order[rows[first_row + j]]] = near[j]
    return solution
