"""How a ufunc that SciPy's own C code computes gets its derivatives. The modules beside this one have a row for each.

A row's slopes are formulas in the operands and then the results, and are themselves differentiated for higher orders.
So they are written to hold at 0, and at the other points where the usual formula is `0 / 0`. Everything is computed
in double precision. A ufunc with no row still compiles, and a derivative that reaches it is refused.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler.api import jvp, stop_gradient
from wengert.compiler.custom import CustomJvp
from wengert.library.support.differentiation import derivative_order, straight_through, undifferentiable
from wengert.library.support.formulas import Formula
from wengert.library.support.types import Array

ROWS: dict[str, Formula] = {}
"""By the ufunc's name. Each takes its operands and gives a tuple of its results."""

Slope = Formula | None
"""It gives a tuple if there are several results. Where a result is not holomorphic, a function of the tangent
stands for its slope. `None` refuses the derivative."""


def inner_loop(name: str, *operands: Array) -> tuple[Array, ...]:
    """SciPy's C function, which has no derivative. The frontend stages this."""
    raise NotImplementedError


def ufunc_named(name: str) -> Formula:
    """The frontend stages this."""
    raise NotImplementedError


class _Ufuncs:
    def __getattr__(self, name: str) -> Formula:
        return ufunc_named(name)


sf = _Ufuncs()
"""SciPy's ufuncs, private ones included. They are looked up only when used, so that SciPy is not imported here."""


def _refused(name: str, position: int, x: Array) -> Array:
    return undifferentiable(
        x,
        f"scipy.special.{name.lstrip('_')} has no derivative by its argument {position + 1} in compiled code",
        "apply wg.stop_gradient to that argument, or use wg.callback(f, differences=True), or a custom rule",
    )


def evaluate(name: str, *operands: Array) -> tuple[Array, ...]:
    if name in ROWS and derivative_order():
        return ROWS[name](*operands)
    return inner_loop(name, *[_refused(name, k, x) for k, x in enumerate(operands)])


def _term(slope: Any, tangent: Array, y: Array) -> Array:
    """Outside its domain a function has no slope, though the formula for that may have a value."""
    outside = np.where(np.isnan(stop_gradient(y)), np.nan, 1.0)
    if callable(slope):
        return outside * slope(tangent)
    return (np.where(outside == 1, slope, np.nan) if np.iscomplexobj(slope) else outside * slope) * tangent


def row(name: str, *slopes: Slope) -> None:
    function = CustomJvp(partial(inner_loop, name))

    @function.defjvp
    def rule(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        results = function(*primals)
        totals = [np.zeros_like(y) for y in results]
        for slope, tangent in zip(slopes, tangents, strict=True):
            if slope is not None and tangent.dtype.kind in "fc":
                found = slope(*primals, *results)
                found = found if len(results) > 1 else (found,)
                totals = [total + _term(s, tangent, y) for total, s, y in zip(totals, found, results, strict=True)]
        return results, tuple(totals)

    ROWS[name] = lambda *operands: function(*[x if slopes[k] else _refused(name, k, x) for k, x in enumerate(operands)])


def like(name: str, formula: Formula) -> None:
    """A row for a function whose derivatives are those of a formula, though SciPy's value may be the more accurate."""

    def function(*operands: Array) -> tuple[Array]:
        (y,) = inner_loop(name, *stop_gradient(operands))
        outside = np.where(np.isnan(y), np.nan, 1.0)
        return (straight_through(y, np.asarray(outside * formula(*operands)).astype(y.dtype)[()]),)

    ROWS[name] = function


def partial_of(formula: Formula, position: int, operands: Sequence[Array]) -> tuple[Array, Array]:
    """The value of an elementwise formula, and its slope by one operand."""
    x = operands[position]
    return jvp(lambda moved: formula(*operands[:position], moved, *operands[position + 1 :]), (x,), (np.ones_like(x),))


def by_formula(formula: Formula, position: int) -> Formula:
    """A slope from a formula that may cancel, or fail to converge. It is NaN wherever that misses SciPy's value."""

    def slope(*given: Array) -> Array:
        value, found = partial_of(formula, position, given[:-1])
        error, size = stop_gradient((abs(value - given[-1]), abs(given[-1]) + abs(found)))
        return found * np.where(error <= 1e-9 * size, 1.0, np.nan)

    return slope


def inverse(name: str, forward: Formula, count: int, position: int = -1) -> None:
    """A row for the `y` at which `forward` gives the operand at `position`, when `y` takes that operand's place."""
    position %= count

    def slope(k: int, *given: Array) -> Array:
        at = [*given[:position], given[-1], *given[position + 1 : -1]]
        p, density = given[position], partial_of(forward, position, at)[1]
        is_end = (stop_gradient(density) == 0) | np.isinf(stop_gradient(density))
        if k != position:  # the ends of a distribution stay where they are
            stays = is_end & ((stop_gradient(p) == 0) | (stop_gradient(p) == 1))
            return np.where(stays, 0, -partial_of(forward, k, at)[1] / density)
        # At an end the next derivative is `0 * inf`, which the chain rule would take for 0.
        return straight_through(1 / density, 1 / density + np.where(is_end, np.nan, 0) * p)

    row(name, *[partial(slope, k) for k in range(count)])


def choose(
    condition: Array, then: Callable[[Array], Any], otherwise: Callable[[Array], Any], x: Array, safe: Any
) -> Any:
    """`then(x)` or `otherwise(x)`. Each gets its item of `safe` where it is not chosen, to keep it from its poles."""
    return np.where(condition, then(np.where(condition, x, safe[0])), otherwise(np.where(condition, safe[1], x)))
