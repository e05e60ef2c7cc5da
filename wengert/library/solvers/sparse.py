"""The solvers' linear algebra on sparse Jacobians, with the same interface as `dense`.

`cholesky` factorises the normal equations, and SuperLU a square Jacobian.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.derivatives.blocks import blockwise
from wengert.library.derivatives.sparse import quasirandom
from wengert.library.solvers import superlu
from wengert.library.solvers.cholesky import numeric
from wengert.library.solvers.cholesky.layout import layout_of
from wengert.library.solvers.conjugate_gradients import conjugate_gradients
from wengert.library.solvers.interfaces import Linearizer
from wengert.library.support.differentiation import self_adjoint
from wengert.library.support.hints import deferred, in_bounds, subroutine
from wengert.library.support.host import linear_on_host
from wengert.library.support.types import Array, ArrayFunction, Flag


def with_linearizer(f: ArrayFunction, x0: Array) -> tuple[ArrayFunction, Linearizer]:
    """`f`, compiled once, and a function that gives its Jacobian at points like `x0`. The pattern is found now."""
    function, indptr, columns, entries = blockwise(f, x0)
    pattern = Pattern(indptr, columns, len(x0))
    return function, lambda x: Jacobian(pattern, entries(x))


class Pattern:
    """In CSR form, with the routines for matrices that have it. Each is compiled once, if a solver calls it at all."""

    def __init__(self, indptr: Array, columns: Array, width: int) -> None:
        self.indptr, self.columns, self.height, self.width = indptr, columns, len(indptr) - 1, width
        self.layout = layout_of(indptr, columns, width)
        self.times = subroutine(lambda values, v: in_bounds(lambda: self._times(values, v)))
        self.transposed_times = subroutine(lambda values, v: in_bounds(lambda: self._transposed_times(values, v)))
        self.substitute = subroutine(lambda elements, b: numeric.solve(self.layout, elements, b))
        self.solve = subroutine(self._solve)
        self.factorize = subroutine(self._factorize)

    def by_entry(self, v: Array) -> Array:
        """For each entry, the element for its row."""

        def repeated() -> Array:
            result = np.empty(len(self.columns), v.dtype)
            for row in range(self.height):
                for k in range(self.indptr[row], self.indptr[row + 1]):
                    result[k] = v[row]
            return result

        return in_bounds(repeated)

    def _times(self, values: Array, v: Array) -> Array:
        result = np.zeros(self.height, values.dtype)
        for row in range(self.height):
            for k in range(self.indptr[row], self.indptr[row + 1]):
                result[row] += values[k] * v[self.columns[k]]
        return result

    def _transposed_times(self, values: Array, v: Array) -> Array:
        result = np.zeros(self.width, values.dtype)
        for row in range(self.height):
            for k in range(self.indptr[row], self.indptr[row + 1]):
                result[self.columns[k]] += values[k] * v[row]
        return result

    def _factorize(self, normal: "_Damped") -> "_Factor":
        """The long rows that are left out may well fix what the others leave free. If not, no solution is trusted."""
        elements, is_pinned = numeric.factorize(self.layout, *normal)
        factor = _Factor(elements, is_pinned, np.True_)
        if deferred(np.any(self.layout.is_left_out)) and np.any(is_pinned):
            known = (1 + quasirandom(normal.diagonal, 1)) / np.sqrt(normal.diagonal)
            error = np.abs(self.solve(normal, factor, self._normal_times(normal, known)) / known - 1)
            return _Factor(elements, is_pinned, np.all(error < np.finfo(known.dtype).eps ** 0.25))
        return factor

    def _solve(self, normal: "_Damped", factor: "_Factor", b: Array) -> Array:
        """Each long row costs a step or two of conjugate gradients."""

        def precondition(v: Array) -> Array:
            return self.substitute(factor.elements, v) + np.where(factor.is_pinned, v / normal.diagonal, 0)

        if not (np.any(b) and factor.is_sound):  # as in the chain rule, zero stays zero whatever the matrix
            return np.full_like(b, np.nan if np.any(b) else 0)
        if deferred(np.any(self.layout.is_left_out)):
            return conjugate_gradients(lambda v: self._normal_times(normal, v), precondition, b)
        return self.substitute(factor.elements, b)

    def _normal_times(self, normal: "_Damped", v: Array) -> Array:
        return self.transposed_times(normal.values, self.times(normal.values, v)) + normal.damping * v


class _Damped(NamedTuple):
    """`J'J + diag(damping)`."""

    values: Array
    damping: Array
    diagonal: Array


class _Factor(NamedTuple):
    elements: Array
    is_pinned: Array
    is_sound: Flag
    """If not, every solution is NaN."""


class Jacobian(NamedTuple):
    pattern: Pattern
    values: Array

    def times(self, v: Array) -> Array:
        return self.pattern.times(self.values, v)

    def transposed_times(self, v: Array) -> Array:
        return self.pattern.transposed_times(self.values, v)

    def magnitudes(self) -> "Jacobian":
        return self._replace(values=np.abs(self.values))

    def scaled_rows(self, factors: Array) -> "Jacobian":
        return self._replace(values=self.values * self.pattern.by_entry(factors))

    def inverse(self) -> "Inverse":
        return Inverse(self.pattern.by_entry(np.arange(self.pattern.height)), self.pattern.columns, self.values)

    def normal(self) -> "Normal":
        squares = self.pattern.transposed_times(self.values**2, np.ones(self.pattern.height, self.values.dtype))
        return Normal(self.pattern, self.values, squares)


class Inverse(NamedTuple):
    rows: Array
    columns: Array
    values: Array

    def solve(self, b: Array) -> Array:
        return linear_on_host(superlu.solve, superlu.solve_transposed, self.rows, self.columns, self.values, b)


class Normal(NamedTuple):
    pattern: Pattern
    values: Array
    diagonal: Array

    def column_norms(self) -> Array:
        return np.sqrt(self.diagonal)

    def inverse(self, damping: Array | None) -> "NormalInverse":
        pinned = self.pinned_inverse(damping)
        is_sound = pinned.factor.is_sound & ~np.any(pinned.is_pinned)
        return pinned._replace(factor=pinned.factor._replace(is_sound=is_sound))

    def pinned_inverse(self, damping: Array | None) -> "NormalInverse":
        damping = np.zeros_like(self.diagonal) if damping is None else damping
        normal = _Damped(self.values, damping, self.diagonal + damping)
        return NormalInverse(self.pattern, normal, self.pattern.factorize(normal))


class NormalInverse(NamedTuple):
    pattern: Pattern
    normal: _Damped
    factor: _Factor

    @property
    def is_pinned(self) -> Array:
        return self.factor.is_pinned & ~np.any(self.pattern.layout.is_left_out)

    def solve(self, b: Array) -> Array:
        return self_adjoint(lambda b: self.pattern.solve(self.normal, self.factor, b), b)
