"""What elementwise composites are written with.

A composite that implements a ufunc is only its inner loop. It gets operands that NumPy's rules have converted and
broadcast, except that a scalar stays one. The frontend handles `out`, `where`, `dtype` and the ufunc's methods.

A tie in a comparison, or a pole, makes a derivative seek a limit, which is slow. So a choice between formulas of one
smooth function is made on `stop_gradient(x)`, and the formula that is not chosen is kept away from its poles.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from wengert.compiler.custom import CustomJvp
from wengert.library.support.types import Array

Formula = Callable[..., Any]


def primitive(name: str, *operands: Any) -> Array:
    """The IR's elementwise primitive of this name, on operands of one dtype."""
    raise NotImplementedError("only compiled code can call a primitive")


def has_another_dtype(number: object) -> bool:
    """Whether Python, on the path that ran, would have another dtype than the one that was promoted at a join."""
    raise NotImplementedError("only compiled code promotes")


def numpy_may_give_reals() -> None:
    """Say that a complex result would be real in NumPy if its values were, so that its dtype must not be relied on."""
    raise NotImplementedError("only compiled code has this to say")


def with_derivatives(derivatives: Callable[..., Sequence[Any]]) -> Callable[[Formula], Any]:
    """A decorator, for a formula whose own derivative would lose digits.

    `derivatives` takes the operands and then the result, and gives the derivative by each operand.
    """

    def decorate(formula: Formula) -> Any:
        function = CustomJvp(formula)

        @function.defjvp
        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Array, Array]:
            y = function(*primals)
            terms = [
                derivative * tangent for derivative, tangent in zip(derivatives(*primals, y), tangents, strict=True)
            ]
            return y, sum(terms[1:], terms[0])

        return function

    return decorate


def in_double(formula: Formula) -> Formula:
    """A decorator, for a formula that would lose digits in float32: it is computed in float64."""
    return lambda *operands: formula(*[x.astype(np.float64) for x in operands]).astype(operands[0].dtype)


def series(x: Any, coefficients: Sequence[float | Array] | Array) -> Any:
    """The polynomial with these coefficients, lowest order first, as straight-line code."""
    return reduce(lambda total, coefficient: total * x + coefficient, coefficients[::-1])
