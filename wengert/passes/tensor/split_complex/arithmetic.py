"""A complex value as two real ones, its arithmetic, and how a function of it is given its derivative.

Arithmetic is NumPy's, term for term, so zeros have NumPy's signs, which choose the side of a branch cut.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import reduce as fold_left

import numpy as np

from wengert.dialects.builder import constant, emit, once, region
from wengert.dialects.derivatives import Custom
from wengert.dialects.ir import Value, types_of
from wengert.dialects.primitives import accumulate, chain, copysign, equal, singular_where, stop_gradient, where
from wengert.dialects.shapes import assume_shape, broadcast_like, is_zero, sizes

_order: ContextVar[int] = ContextVar("order", default=0)
order = _order.get
"""How many times what is being built may yet be differentiated."""


@contextmanager
def at_order(count: int) -> Iterator[None]:
    token = _order.set(max(count, 0))
    try:
        yield
    finally:
        _order.reset(token)


@dataclass(frozen=True)
class Complex:
    """A Python number beside one is real, and leaves its imaginary part alone."""

    re: Value
    im: Value
    is_real: bool = False
    """Whether `im` is a zero of either sign wherever the program's values are finite, so that it has no derivative."""
    is_imaginary: bool = False

    @classmethod
    def of(cls, re: Value, im: Value) -> "Complex":
        return cls(re, im, _is_nothing(im), _is_nothing(re))

    def __iter__(self) -> Iterator[Value]:
        return iter((self.re, self.im))

    def number(self, value: float) -> "Complex":
        """A real constant of the same precision."""
        return Complex.of(constant(value, self.re.dtype), constant(0, self.re.dtype))

    def spread(self, models: Sequence[Value]) -> "Complex":
        """With both parts of the shape that an elementwise function of `models` has."""
        model = max(models, key=lambda value: value.ndim)
        return replace(self, re=broadcast_like(self.re, model), im=broadcast_like(self.im, model))

    def turned(self) -> "Complex":
        """Times `i`, exactly."""
        return Complex(-self.im, self.re, self.is_imaginary, self.is_real)

    def turned_back(self) -> "Complex":
        return -self.turned()

    def __neg__(self) -> "Complex":
        return replace(self, re=-self.re, im=-self.im)

    def __add__(self, other: "Complex | float") -> "Complex":
        if isinstance(other, Complex):
            return partwise(lambda a, b: a + b, self, other)
        return Complex(self.re + other, self.im, self.is_real)

    def __sub__(self, other: "Complex | float") -> "Complex":
        return partwise(lambda a, b: a - b, self, other) if isinstance(other, Complex) else self + -other

    def __rsub__(self, other: float) -> "Complex":
        return -self + other

    def __mul__(self, other: "Complex | float") -> "Complex":
        if not isinstance(other, Complex):
            return partwise(lambda part: part * other, self)
        (a, b), (c, d) = self, other
        is_real = (self.is_real and other.is_real) or (self.is_imaginary and other.is_imaginary)
        is_imaginary = (self.is_real and other.is_imaginary) or (self.is_imaginary and other.is_real)
        return Complex(a * c - b * d, a * d + b * c, is_real, is_imaginary)

    def __truediv__(self, other: "Complex") -> "Complex":
        return _over_real(self, other) if other.is_real else _divide(self, other)

    def __rtruediv__(self, other: float) -> "Complex":
        return self.number(other) / self

    __radd__, __rmul__ = __add__, __mul__


def _is_nothing(part: Value) -> bool:
    return is_zero(part) or (part.constant is not None and not np.any(part.constant))


def partwise(linear: Callable[..., Value], *operands: Complex) -> Complex:
    """A real linear function, of the real parts and of the imaginary ones."""
    re, im = linear(*(z.re for z in operands)), linear(*(z.im for z in operands))
    return Complex(re, im, all(z.is_real for z in operands), all(z.is_imaginary for z in operands))


def choose(condition: Value, a: Complex, b: Complex) -> Complex:
    return partwise(lambda x, y: where(condition, x, y), a, b)


def summed_product(multiply: Callable[[Value, Value], Value], a: Complex, b: Complex) -> Complex:
    """A product in which the sign of a zero does not matter, so that the parts that are zero can be left out."""

    def terms(z: Complex) -> list[tuple[int, Value]]:
        """Each part, with its power of `i`."""
        return [(0, z.re)] if z.is_real else [(1, z.im)] if z.is_imaginary else [(0, z.re), (1, z.im)]

    products = [(j + k, multiply(x, y)) for j, x in terms(a) for k, y in terms(b)]
    zero = broadcast_like(constant(0, a.re.dtype), products[0][1])
    re = [-term if power else term for power, term in products if power != 1]
    im = [term for power, term in products if power == 1]
    return Complex.of(*(fold_left(accumulate, part) if part else zero for part in (re, im)))


def chained(a: Complex, b: Complex) -> Complex:
    """The chain rule's product, where zero times anything is zero."""
    return summed_product(chain, a, b)


class Holomorphic:
    """A function, with its derivative by each operand as a formula in the operands and then the result.

    `formula` scales and selects to keep its digits, so its own derivative would be wrong where it switches. Under a
    derivative it goes in a `wg.custom`, whose rule multiplies by the derivatives, to as many orders as will be taken.
    """

    def __init__(
        self,
        formula: Callable[..., Complex],
        *derivatives: Callable[..., Complex],
        uncut: tuple[float, float] | None = None,
    ) -> None:
        """If it has branch cuts, they cover the real axis of its first operand outside the open interval `uncut`."""
        self.formula, self.uncut = formula, uncut
        self.derivatives = derivatives

    def __call__(self, *operands: Complex) -> Complex:
        return once((self, order(), *operands), lambda: self._custom(operands) if order() else self._plain(operands))

    def _plain(self, operands: Sequence[Complex]) -> Complex:
        return Complex(*self.formula(*operands)).spread(_parts(operands))

    def _custom(self, operands: Sequence[Complex]) -> Complex:
        parts = _parts([_with_cuts(operands[0], *self.uncut), *operands[1:]] if self.uncut else operands)

        def inside(arguments: Sequence[Value]) -> list[Complex]:
            rest = (assume_shape(argument, sizes(part)) for argument, part in zip(arguments, parts, strict=True))
            return [replace(z, re=next(rest), im=next(rest)) for z in operands]

        def rule(arguments: Sequence[Value]) -> list[Value]:
            primals, tangents = inside(arguments[: len(parts)]), inside(arguments[len(parts) :])
            result = self(*primals)
            terms = [
                chained(dz, derivative(*primals, result))
                for dz, derivative in zip(tangents, self.derivatives, strict=True)
            ]
            total = fold_left(lambda a, b: partwise(accumulate, a, b), terms)
            return [*result, *total.spread([result.re])]

        with at_order(0):
            primal = region(types_of(parts), lambda arguments: [*self._plain(inside(arguments))])
        with at_order(order() - 1):
            bodies = [primal, region(types_of(parts) * 2, rule)]
        lengths = sizes(max(parts, key=lambda part: part.ndim))
        re, im = (assume_shape(part, lengths) for part in emit(Custom, parts, types_of(primal.yielded), bodies=bodies))
        return Complex(re, im)


def _with_cuts(z: Complex, low: float, high: float) -> Complex:
    """A branch point is singular however `z` moves, and the rest of a cut only if `z` can leave the axis."""
    x, is_on_axis = stop_gradient(z.re), equal(stop_gradient(z.im), 0)
    re = singular_where(is_on_axis & (equal(x, low) | equal(x, high)), z.re)
    return replace(z, re=re, im=z.im if z.is_real else singular_where(is_on_axis & ((x <= low) | (x >= high)), z.im))


def _parts(operands: Sequence[Complex]) -> list[Value]:
    return [part for z in operands for part in z]


def _smith(top: Complex, bottom: Complex) -> Complex:
    """Dividing through by the divisor's larger part keeps its squared size from overflowing."""
    (a, b), (c, d) = top, bottom
    is_flat = abs(c) >= abs(d)
    larger, smaller = where(is_flat, c, d), where(is_flat, d, c)
    ratio = smaller / where(equal(larger, 0), 1, larger)
    scale = (larger + 0.0) + smaller * ratio
    u, v = where(is_flat, 1, ratio), where(is_flat, ratio, 1)
    return Complex((a * u + b * v) / scale, (b * u - a * v) / scale)


def _over_real(top: Complex, bottom: Complex) -> Complex:
    """The same, where the ratio is a zero and only its sign is left to find."""
    (a, b), (c, d) = top, bottom
    ratio, scale = d * copysign(1, c), c + 0.0
    return replace(top, re=(a + b * ratio) / scale, im=(b - a * ratio) / scale)


_divide: Holomorphic = Holomorphic(_smith, lambda a, b, y: 1 / b, lambda a, b, y: -(y / b))
