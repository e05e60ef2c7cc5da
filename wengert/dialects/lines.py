"""Ops that act alike on each line of a tensor, and that a library's routine does best: sorts and Fourier transforms."""

from collections.abc import Sequence

from wengert.dialects.builder import emit_one
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, expect, require
from wengert.dialects.shapes import full, is_zero, sizes
from wengert.dialects.types import I64, Type, complex_dtype, real_dtype, tensor


class LineOperation(Op):
    """The lines lie along `axis`. The axes before it are the result's too."""

    source = Input(0)
    cost = 20

    @property
    def axis(self) -> int:
        return self.source.ndim - 1

    def line_axes(self, value: Value) -> list[int]:
        """Those of the operand or of the result that one line takes up."""
        return list(range(self.axis, value.ndim))

    def type_for(self, source: Value) -> Type:
        """Of the result, for an operand that differs from its own only before `axis`."""
        leading = source.ndim - (self.source.ndim - self.axis)
        return tensor(self.result.dtype, source.shape[:leading] + self.result.shape[self.axis :])

    @property
    def speculatable(self) -> bool:
        return None not in self.source.shape


class Sort(LineOperation):
    """The real numbers of each line in ascending order, with NaN last. It is stable.

    With `order`, it gives the places that they come from, of at most 2**32. The library gives it a derivative.
    """

    name = "wg.sort"
    order = Parameter[bool](False)

    def check(self) -> None:
        require(self.source.ndim > 0 and self.source.dtype.kind != "c", "lines of real numbers", self.source.ty)
        expect("the result type", self.source.ty.of(I64) if self.order else self.source.ty, self.result.ty)

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.source.extents


def sort(lines: Value, order: bool = False) -> Value:
    return emit_one(Sort, [lines], lines.ty.of(I64) if order else lines.ty, order=order)


class Fourier(LineOperation):
    """The discrete Fourier transform of so many `points`, unscaled. The exponent is negative unless it is `backward`.

    A `real` one goes from real numbers to the first `points // 2 + 1` terms, or back. Once complex numbers have been
    split, their parts lie along one more axis. With `columns`, an axis of fixed length follows that of the lines.
    """

    name = "wg.fourier"
    points = Parameter[int]()
    backward = Parameter[bool](False)
    real = Parameter[bool](False)
    columns = Parameter[bool](False)

    @property
    def takes_pairs(self) -> bool:
        return self.source.dtype.kind == "f" and (self.backward or not self.real)

    @property
    def axis(self) -> int:
        return self.source.ndim - 1 - self.columns - self.takes_pairs

    def line_axes(self, value: Value) -> list[int]:
        return [self.axis, *range(self.axis + 1 + self.columns, value.ndim)]

    def check(self) -> None:
        require(self.source.dtype.kind in "fc" and self.axis >= 0, "lines of floats", self.source.ty)
        require(None not in self.source.shape[self.axis :], "lines and columns of fixed lengths", self.source.ty)
        is_split = "c" not in (self.source.dtype.kind, self.result.dtype.kind)
        for value, is_spectrum in ((self.source, self.backward), (self.result, not self.backward)):
            wanted = _side(self.source, self.axis, self.columns, self.points, self.real, is_spectrum, is_split)
            expect("a tensor of type", wanted, value.ty)

    def fold(self) -> Sequence[Value] | None:
        return [full(sizes(self.result), 0, self.result.dtype)] if is_zero(self.source) else None

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return [*self.source.extents[: self.axis], *(length or 0 for length in result.shape[self.axis :])]


def _side(model: Value, axis: int, columns: bool, points: int, real: bool, is_spectrum: bool, is_split: bool) -> Type:
    """The type of a transform's signal or spectrum."""
    length, dtype = points // 2 + 1 if real and is_spectrum else points, real_dtype(model.dtype)
    shape = (*model.shape[:axis], length, *model.shape[axis + 1 : axis + 1 + columns])
    if real and not is_spectrum:
        return tensor(dtype, shape)
    return tensor(dtype, (*shape, 2)) if is_split else tensor(complex_dtype(dtype), shape)


def fourier(lines: Value, points: int, backward: bool, real: bool, columns: bool, is_split: bool = True) -> Value:
    axis = lines.ndim - 1 - columns - (is_split and (backward or not real))
    result = _side(lines, axis, columns, points, real, not backward, is_split)
    return emit_one(Fourier, [lines], result, points=points, backward=backward, real=real, columns=columns)
