"""The matrix of an implicit step: the identity, less `weights[i, j]` times the Jacobian at node `j` in each block."""

from typing import Any, Protocol, TypeVar

import numpy as np

from wengert.compiler.api import jacfwd, stop_gradient, vmap
from wengert.library.derivatives.sparse import coloured_pattern, nonzeros
from wengert.library.linalg.factors import lu
from wengert.library.linalg.primitives import as_square, longest
from wengert.library.scipy.integrate.system import Field
from wengert.library.solvers import banded, dense, sparse
from wengert.library.support.host import on_host
from wengert.library.support.types import Array

LARGEST_DENSE = 40
"""With more unknowns than this, the Jacobian's pattern is used."""
WIDEST_BAND = 64
"""SuperLU takes a matrix whose entries cannot be brought this near to its diagonal."""


Factors = TypeVar("Factors")


class NewtonMatrix(Protocol[Factors]):
    def jacobians(self, times: Array, states: Array) -> Array:
        """The entries that may not be zero, for each node."""

    def factorize(self, weights: Array, jacobians: Array) -> Factors: ...

    def solve(self, factors: Factors, sides: Array) -> Array:
        """The axes of `sides` are the node, the element, and perhaps one more."""


class _Dense:
    def __init__(self, field: Field) -> None:
        self.field = field

    def jacobians(self, times: Array, states: Array) -> Array:
        return vmap(jacfwd(self.field, argnums=1))(times, states)

    def factorize(self, weights: Array, jacobians: Array) -> dense.Inverse:
        size, blocks = jacobians[..., 0].size, weights[:, None, :, None] * jacobians.transpose(1, 0, 2)
        factors, pivots, _ = lu(as_square(np.eye(size) - blocks.reshape(size, size)))
        return dense.Inverse(factors, pivots)

    def solve(self, factors: dense.Inverse, sides: Array) -> Array:
        if sides.ndim == 2 or sides.shape[2] == 1:
            return factors.solve(sides.ravel()).reshape(sides.shape)
        columns, number = sides.reshape(-1, sides.shape[2]).T.copy(), 0
        while number < len(columns):  # in SIMD lanes a solve is written out, and a `for` would have a copy for each
            columns[number], number = factors.solve(columns[number]), number + 1
        return columns.T.reshape(sides.shape)


def _layout(indptr: Array, indices: Array, nodes: int) -> tuple[Array, ...]:
    """Python runs this. It orders the elements for a narrow band, with the nodes of each side by side.

    Gives that order and its inverse, the rows and columns of the diagonal and then the blocks, and the band's width.
    """
    from scipy.sparse import csgraph, csr_array

    n, node = len(indptr) - 1, np.arange(nodes)[:, None]
    order = csgraph.reverse_cuthill_mckee(csr_array((np.ones(len(indices)), indices, indptr), (n, n))).astype(np.int64)
    places = np.argsort(order)
    entries = np.broadcast_arrays(
        nodes * np.repeat(places, np.diff(indptr)) + node[:, None], nodes * places[indices] + node
    )
    rows, columns = (np.append(np.arange(nodes * n), each) for each in entries)
    return order, places, rows, columns, np.max(np.abs(rows - columns))


class _Sparse:
    def __init__(self, field: Field, t: float, y: Array, nodes: int) -> None:
        self.field, self.size = field, nodes * len(y)
        indptr, indices, self.colours = coloured_pattern(self._of_point, np.append(y, t))
        shapes = [y.shape] * 2 + [(self.size + nodes**2 * len(self.colours.entries),)] * 2 + [()]
        layout = on_host(_layout, [(shape, np.int64) for shape in shapes], indptr, indices, nodes)
        (self.order, self.places, self.rows, self.columns), self.width = layout[:4], int(layout[4])

    def _of_point(self, point: Array) -> Array:
        """The time is among the arguments, so that the pattern holds at all times."""
        return self.field(stop_gradient(point[-1]), point[:-1])

    def jacobians(self, times: Array, states: Array) -> Array:
        return vmap(lambda t, y: nonzeros(self._of_point, np.append(y, t), self.colours)[1])(times, states)

    def factorize(self, weights: Array, jacobians: Array) -> tuple[banded.Factors, Array]:
        values = np.append(np.ones(self.size), -weights[:, :, None] * jacobians)
        size, count = (self.size, len(values)) if self.width <= WIDEST_BAND else (0, 0)
        width = self.width if size else 0
        return banded.factorize(self.rows[:count], self.columns[:count], values[:count], size, width), values

    def solve(self, factors: tuple[banded.Factors, Array], sides: Array) -> Array:
        (band, values), b = factors, sides.swapaxes(0, 1)[self.order].reshape(self.size, *sides.shape[2:])
        if self.width <= WIDEST_BAND:
            x = band.solve(b).reshape(b.shape)
        else:
            x = sparse.Inverse(self.rows, self.columns, values).solve(b)
        return x.reshape(sides.swapaxes(0, 1).shape)[self.places].swapaxes(0, 1)


def newton_matrix(field: Field, t: float, y: Array, nodes: int) -> NewtonMatrix[Any]:
    return _Dense(field) if longest(y) <= LARGEST_DENSE else _Sparse(field, t, y, nodes)
