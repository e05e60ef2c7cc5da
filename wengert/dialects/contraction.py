"""Ops that sum over axes: reductions, and products of two tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.dialects import primitives
from wengert.dialects.builder import constant, emit_one
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, expect, require
from wengert.dialects.ranges import LONGEST, Interval
from wengert.dialects.shapes import (
    Broadcast,
    Iota,
    Transpose,
    estimate,
    full,
    inverse_order,
    is_zero,
    reshape,
    sizes,
    transpose,
)
from wengert.dialects.types import I64, DType, tensor

COMBINERS = ("accumulate", "add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or")
"""The primitives that can be applied in any order."""


def identity(combiner: str, dtype: DType) -> Value:
    """The value that `combiner` leaves its other operand unchanged by."""
    if combiner in ("maximum", "minimum"):
        extremes = (-math.inf, math.inf) if dtype.kind in "fc" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        extreme = extremes[combiner == "minimum"]
        return constant(complex(extreme, extreme) if dtype.kind == "c" else extreme, dtype)
    if combiner == "bitwise_and":
        return constant(~np.zeros((), dtype), dtype)
    if combiner == "add" and dtype.kind == "f":
        return constant(-0.0, dtype)
    return constant(int(combiner == "multiply"), dtype)


class Reduce(Op):
    """Combines the elements along `axes`, in an unspecified but repeatable order."""

    name = "wg.reduce"
    source = Input(0)
    combiner = Parameter[str]("accumulate")
    axes = Parameter[tuple[int, ...]]()

    @property
    def kept(self) -> list[int]:
        return [axis for axis in range(self.source.ndim) if axis not in self.axes]

    def check(self) -> None:
        require(self.combiner in COMBINERS, f"a combiner among {COMBINERS}", self.combiner)
        expect("the axes", tuple(axis for axis in range(self.source.ndim) if axis in self.axes), self.axes)
        shape = tuple(self.source.shape[axis] for axis in self.kept)
        expect("the result type", tensor(self.source.dtype, shape), self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        self.result.bounds = self._bounds_of_count()
        single = all(self.source.shape[axis] == 1 for axis in self.axes)
        return [reshape(self.source, [sizes(self.source)[axis] for axis in self.kept])] if single else None

    def _bounds_of_count(self) -> Interval | None:
        """A sum of zeros and ones often becomes a length."""
        if self.combiner != "accumulate" or self.source.dtype != I64 or self.source.bounds != (0, 1):
            return None
        return 0, min(math.prod(estimate(self.source.extents[axis], LONGEST) for axis in self.axes), LONGEST)

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        ufunc: Any = PRIMITIVES[self.combiner].compute
        start = identity(self.combiner, self.source.dtype).constant
        return ufunc.reduce(operands[0], self.axes, self.source.dtype, initial=start)

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return [self.source.extents[axis] for axis in self.kept]

    @property
    def speculatable(self) -> bool:
        return None not in self.source.shape


def reduce(value: Value, axes: Sequence[int] | None = None, combiner: str = "accumulate") -> Value:
    """A reduction, by default the sum of everything."""
    axes = range(value.ndim) if axes is None else sorted(axes)
    shape = tuple(length for axis, length in enumerate(value.shape) if axis not in axes)
    return emit_one(Reduce, [value], tensor(value.dtype, shape), combiner=combiner, axes=tuple(axes))


def any_nan(value: Value) -> Value:
    return reduce(primitives.is_nan(value), combiner="bitwise_or")


class Dot(Op):
    """An einsum of two operands. Each label is in two of the three terms or in all, and in none twice.

    With `chain` the products are the chain rule's, where zero times anything is zero. A `shared` one gets no code
    of its own: it calls loops that serve every product of its form.
    """

    name = "wg.dot"
    left, right = Input(0), Input(1)
    spec = Parameter[str]()
    chain = Parameter[bool](False)
    shared = Parameter[bool](False)

    @property
    def labels(self) -> list[str]:
        """Those of the left operand, the right operand and the result."""
        return self.spec.replace("->", ",").split(",")

    @property
    def lengths(self) -> dict[str, Size | Extent]:
        left, right, _ = self.labels
        return dict(zip(right + left, self.right.extents + self.left.extents, strict=True))

    def check(self) -> None:
        terms, values = self.labels, (self.left, self.right, self.result)
        expect("ranks of", [len(set(term)) for term in terms], [value.ndim for value in values])
        require(len({value.dtype for value in values}) == 1, "one dtype", [value.ty for value in values])
        for label in set("".join(terms)):
            found = [v.shape[term.index(label)] for term, v in zip(terms, values, strict=True) if label in term]
            require(len(found) > 1 and len(set(found)) == 1, f"matching lengths for {label!r}", found)

    def fold(self) -> Sequence[Value] | None:
        operands, terms = [self.left, self.right], self.labels
        if self.chain and any(map(is_zero, operands)):
            return [full(sizes(self.result), 0, self.result.dtype)]
        for k, operand in enumerate(operands):
            if isinstance(inner := operand.producer, Transpose):
                operands[k], terms[k] = inner.source, "".join(terms[k][j] for j in inverse_order(inner.order))
                return [dot(operands[0], operands[1], terms, self.chain)]
            summed, new = (set(terms[k]).difference(term) for term in (terms[2], terms[1 - k]))
            if self.chain and len(summed) == len(new) == 1 and _is_identity(operand):
                renamed = terms[1 - k].replace(summed.pop(), new.pop())
                return [transpose(operands[1 - k], [renamed.index(label) for label in terms[2]])]
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        finite = all(np.isfinite(operand).all() for operand in operands)
        return np.einsum(self.spec, *operands) if finite else None

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return [self.lengths[label] for label in self.labels[2]]

    @property
    def speculatable(self) -> bool:
        return None not in self.left.shape + self.right.shape


def _is_identity(matrix: Value) -> bool:
    """As the seeds of a Jacobian are: a constant, or else the same distinct positions compared both ways."""
    if matrix.ndim != 2:
        return False
    if matrix.constant is not None:
        return np.array_equal(matrix.constant, np.eye(len(matrix.constant)))
    flags = primitives.convert.operands_of(matrix)
    sides = [side.producer for side in (flags and primitives.equal.operands_of(flags[0])) or ()]
    spread = {side.axes: side.source for side in sides if isinstance(side, Broadcast)}
    if (positions := spread.get((0,))) is None or positions is not spread.get((1,)):
        return False
    known = positions.constant
    return isinstance(positions.producer, Iota) if known is None else np.array_equal(known, np.arange(len(known)))


def dot(left: Value, right: Value, labels: Sequence[str], chain: bool = False) -> Value:
    first, second, out = labels
    lengths = dict(zip(first + second, left.shape + right.shape, strict=True))
    ty = tensor(left.dtype, tuple(lengths[label] for label in out))
    return emit_one(Dot, [left, right], ty, spec=f"{first},{second}->{out}", chain=chain)


def dot_or_scale(left: Value, right: Value, labels: Sequence[str], chain: bool = False) -> Value:
    """As `dot`, but a product with a scalar is an elementwise one."""
    first, second, out = labels
    if first and second:
        return dot(left, right, labels, chain)
    scaled = (primitives.chain if chain else primitives.multiply)(left, right)
    return transpose(scaled, [(first + second).index(label) for label in out])
