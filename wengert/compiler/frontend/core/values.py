"""The run-time values of a staged program: scalars, and arrays as views onto storage cells.

Whatever else a program handles (functions, containers, strings, literal numbers) is the ordinary Python object.
A write to an array gives its cell a new SSA value, so every alias sees it and the IR stays pure.

Throughout the frontend, `object` annotates what may be any value of the program's, and the unions below name what has
been checked. `Any` is for a value that goes unchecked to Python or NumPy, so that the error is their own, and for a
result whose type depends on the arguments' values.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from wengert.compiler.frontend.core.journal import Unusable, Variable
from wengert.compiler.frontend.core.refusals import unsupported_object
from wengert.compiler.frontend.core.session import ensure, fail_unless, session
from wengert.compiler.recipes import OWN, SOME_VIEW
from wengert.dialects import indexing, shapes
from wengert.dialects.builder import constant, index, known
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import Span
from wengert.dialects.ir import Size, Value
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import equal, from_parts, imag, real, trunc, where
from wengert.dialects.types import BOOL, C128, DTYPES, F64, I64, DType, real_dtype
from wengert.errors import CompileError

PYTHON_NUMBERS = (bool, int, float, complex)
NUMBERS = (*PYTHON_NUMBERS, np.number, np.bool_)


class NotConstantError(CompileError):
    """A value was needed at compile time. A loop that catches this may unroll, so that its index is known."""


class Staged:
    """A value that exists only when the program runs. Python's own code can use it only as an int."""

    def _needed(self, *_: Any, **__: Any) -> Any:
        raise NotConstantError(
            "this needs a value at compile time, but it is known only when the program runs",
            "use NumPy operations on arrays, or make the value a static argument",
        )

    __hash__ = __bool__ = __float__ = __array__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __repr__ = _needed


class Numeric(Staged):
    dtype: DType
    lengths: tuple[Size, ...]

    @property
    def value(self) -> Value:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def shape(self) -> tuple["Integer", ...]:
        return tuple(map(python_int, self.lengths))

    def __index__(self) -> int:
        if self.dtype.kind in "fc" or self.ndim:
            raise TypeError("only integer scalars can be interpreted as an integer")
        if self.dtype == BOOL and not (is_weak(self) or session().in_library or getattr(self, "traits", None)):
            raise TypeError("'numpy.bool' object cannot be interpreted as an integer")
        found = session().inputs.evaluate(self.value, pins="biufc")
        return self._needed() if found is None else int(found)


class Scalar(Numeric):
    """A NumPy scalar, or if `weak`, a Python number, whose precision yields to that of an array."""

    lengths = ()

    def __init__(self, value: Value, weak: bool = False, traits: Mapping[str, Value] = {}) -> None:
        self._value = value
        self.dtype = value.dtype
        self.weak = weak
        self.traits = traits
        """If it was promoted, flags for what it may be in Python: see `promotion`."""

    @property
    def value(self) -> Value:
        return self._value


KnownNumber = bool | int | float | complex | np.number | np.bool_
Number = KnownNumber | Scalar
Operand = KnownNumber | Numeric
"""A number or an array."""
Flag = bool | Scalar
Integer = int | Scalar
Arguments = Sequence[object]
Keywords = Mapping[str, object]


class Layout(IntEnum):
    """What is known of how NumPy would have laid an array out. It decides whether `reshape` gives a view."""

    UNKNOWN = 0
    ORDERED = 1
    """Its axes are in row-major order, perhaps with gaps. What is computed from it is contiguous."""
    CONTIGUOUS = 2


AMBIGUOUS = Unusable(
    "this array may or may not share memory with another, which has since been written to",
    "call .copy() on one of them before the write",
)


_TRUNCATES = Host(
    "CompileError",
    lambda: CompileError(
        "on the path that ran this array was made of integers, so NumPy would cut down what is written to it",
        "give the array a `dtype`",
    ),
)


class Cell(Variable):
    """The storage of an array. `aliases` are other cells that may turn out to be the same memory."""

    def __init__(self, value: Value) -> None:
        super().__init__(session().journal.now, value)
        self.aliases: set[Cell] = set()
        self.was_written = False
        self.is_random_state = False
        """Whether it is the state of a random generator, which advances under a transform as it does outside."""
        self.holds_integers: Value | None = None
        """If it was made of promoted numbers: whether NumPy's array has an integer dtype on the path that ran."""
        self.reshapes: tuple[Array, Callable[..., object]] | None = None
        """If it may be a view of an array from outside: that array, and NumPy's function that decides."""
        self.provenance: Size = OWN
        """Whose memory it is on the path that ran. The arrays from outside are numbered from 1."""

    def read(self) -> Value:
        if isinstance(self.value, Unusable):
            raise self.value.error()
        return self.value

    def write(self, value: Value) -> None:
        for cell in (*self.aliases, self):
            session().journal.assign(cell, value if cell is self else AMBIGUOUS)
            cell.was_written = True
        session().has_writes = True

    def may_be(self, others: set["Cell"]) -> None:
        self.aliases |= others - {self}
        for other in self.aliases:
            other.aliases.add(self)

    @property
    def candidates(self) -> set["Cell"]:
        return {self, *self.aliases}


class Window(NamedTuple):
    spans: tuple[Span, ...]

    def read(self, value: Value) -> Value:
        return indexing.read(value, self.spans)

    def write(self, before: Value, piece: Value) -> Value:
        return indexing.write(before, self.spans, piece)

    def sizes(self) -> list[Size]:
        return [size for span in self.spans for size in (span.start, span.length)]


class Permutation(NamedTuple):
    order: tuple[int, ...]

    def read(self, value: Value) -> Value:
        return shapes.transpose(value, self.order)

    def write(self, before: Value, piece: Value) -> Value:
        return shapes.transpose(piece, shapes.inverse_order(self.order))

    def sizes(self) -> list[Size]:
        return []


class Reshaping(NamedTuple):
    lengths: tuple[Size, ...]

    def read(self, value: Value) -> Value:
        return shapes.reshape(value, self.lengths)

    def write(self, before: Value, piece: Value) -> Value:
        return shapes.reshape(piece, shapes.sizes(before))

    def sizes(self) -> list[Size]:
        return list(self.lengths)


class ComplexPart(NamedTuple):
    """The real or the imaginary parts of complex numbers."""

    is_imaginary: bool

    def read(self, value: Value) -> Value:
        return imag(value) if self.is_imaginary else real(value)

    def write(self, before: Value, piece: Value) -> Value:
        return from_parts(real(before), piece) if self.is_imaginary else from_parts(piece, imag(before))

    def sizes(self) -> list[Size]:
        return []


Step = Window | Permutation | Reshaping | ComplexPart


class Array(Numeric):
    def __init__(
        self,
        cell: Cell,
        steps: tuple[Step, ...],
        lengths: Sequence[Size],
        dtype: DType,
        layout: Layout,
        writeable: bool = True,
    ) -> None:
        self.cell = cell
        self.steps = steps
        self.lengths = tuple(lengths)
        self.dtype = dtype
        self.layout = layout if len(lengths) > 1 else max(layout, Layout.ORDERED)
        self.writeable = writeable

    @classmethod
    def of(cls, value: Value, layout: Layout = Layout.CONTIGUOUS) -> "Array":
        """A new array with these contents."""
        lengths = [known(length) for length in shapes.sizes(value)]
        value = (
            shapes.assume_shape(shapes.conform(value, shapes.shape_of(lengths)), lengths)
            if None in value.shape
            else value
        )
        return cls(Cell(value), (), lengths, value.dtype, layout if value.ndim > 1 else Layout.CONTIGUOUS)

    @property
    def value(self) -> Value:
        value = self.cell.read()
        for step in self.steps:
            value = step.read(value)
        return value

    @property
    def provenance(self) -> Size:
        whole = self.cell.provenance
        return known(where(equal(index(whole), OWN), index(OWN), SOME_VIEW)) if self.steps else whole

    def view(self, step: Step, lengths: Sequence[Size], layout: Layout) -> "Array":
        steps = self.steps
        if steps and isinstance(step, Window) and isinstance(outer := steps[-1], Window):
            steps, step = steps[:-1], Window(tuple(indexing.compose(outer.spans, step.spans)))
        dtype = real_dtype(self.dtype) if isinstance(step, ComplexPart) else self.dtype
        return Array(self.cell, (*steps, step), lengths, dtype, layout, self.writeable)

    def reshaped(self, lengths: Sequence[Size]) -> "Array":
        """NumPy gives a view if the strides allow it, and that is certain only in some cases."""
        if tuple(lengths) == self.lengths:
            return copy.copy(self)
        own, new = ([n for n in shape if n != 1] for shape in (self.lengths, lengths))
        if own != new and len(own) > 1 and self.layout is not Layout.CONTIGUOUS:
            return self.perhaps_view(np.reshape, lengths, Layout.UNKNOWN)
        session().trusts_layout |= own != new and len(own) > 1
        return self.view(Reshaping(tuple(lengths)), lengths, self.layout)

    def lookalike(self, value: Value, layout: Layout, writeable: bool = True) -> "Array":
        """A new array that NumPy might have made a view of this one. After a write to either, the other is refused."""
        array = Array.of(value, layout)
        array.cell.may_be(self.cell.candidates)
        array.writeable = writeable and self.writeable
        return array

    def perhaps_view(self, function: Callable[..., object], lengths: Sequence[Size], layout: Layout) -> "Array":
        """The same elements in the same order, as a function gives them that copies only if the strides demand it."""
        array = self.lookalike(shapes.reshape(self.value, lengths), layout)
        if self.cell.provenance != OWN or self.cell.reshapes:
            array.cell.reshapes = self, function
        return array

    def assign(self, value: Value) -> None:
        """Overwrite every element. `value` has this array's dtype and lengths."""
        if not self.writeable:
            raise ValueError("assignment destination is read-only")
        if self.cell.holds_integers is not None and value.dtype.kind == "f":
            is_whole = reduce(equal(value, trunc(value)), combiner="bitwise_and")
            fail_unless(~self.cell.holds_integers | is_whole, _TRUNCATES, ())
        levels = [self.cell.read()]
        for step in self.steps[:-1]:
            levels.append(step.read(levels[-1]))
        value = shapes.conform(value, shapes.shape_of(self.lengths))
        for step, before in reversed(list(zip(self.steps, levels, strict=False))):
            value = step.write(before, value)
        self.cell.write(value)

    def __len__(self) -> int:
        if not self.lengths:
            raise TypeError("len() of unsized object")
        return python_int(self.lengths[0]).__index__()

    def __iter__(self) -> Iterator[Operand]:
        return (self.row(position) for position in range(len(self)))

    def row(self, position: Size) -> Operand:
        window = Window((Span(position), *map(indexing.whole, self.lengths[1:])))
        view = self.view(window, self.lengths[1:], self.layout)
        return view if view.ndim else wrap(view.value)


class Maybe(Staged):
    """`payload` if `present` holds when the program runs, and `None` if not."""

    def __init__(self, present: Value, payload: object) -> None:
        self.present = present
        self.payload = payload


def unwrapped(value: object, error: type[Exception] = TypeError) -> object:
    """`value`, for a use that `None` would make fail."""
    if not isinstance(value, Maybe):
        return value
    ensure(value.present, error, "this value is None")
    return value.payload


def checked_dtype(dtype: Any) -> DType:
    return _native(np.dtype(dtype))


@cache
def _native(found: DType) -> DType:
    if found.newbyteorder("=") not in DTYPES:
        raise CompileError(
            f"the dtype {found} is not supported",
            "use bool, an integer type, float32, float64, complex64 or complex128",
        )
    return np.dtype(found.newbyteorder("=").name)


def wrap(value: Value, weak: bool = False, layout: Layout = Layout.CONTIGUOUS) -> Operand:
    """The result of a NumPy operation: a new array, or at rank 0 a scalar, which is a plain one if it is known."""
    if value.shape:
        return Array.of(value, layout)
    if value.constant is None:
        return Scalar(value, weak)
    return value.constant.item() if weak else value.constant


def python_int(size: Size) -> Integer:
    if not isinstance(size, Value):
        return size
    return Scalar(size, weak=True) if size.constant is None else size.constant.item()


def as_flag(condition: Value) -> Flag:
    """A boolean scalar as Python's `bool`."""
    return Scalar(condition, weak=True) if condition.constant is None else condition.constant.item()


def is_array_instance(thing: object) -> bool:
    """Whether it stands for an instance of the program's own subclass of `ndarray`: see `library.numpy.subclasses`."""
    return isinstance(thing, np.ndarray) and id(thing) in session().instances


def is_weak(thing: object) -> bool:
    return type(thing) in PYTHON_NUMBERS or (isinstance(thing, Scalar) and thing.weak)


def is_number(thing: object) -> TypeGuard[Number]:
    return isinstance(thing, (Scalar, *NUMBERS))


def is_numeric(thing: object) -> TypeGuard[Operand]:
    return isinstance(thing, (Numeric, *NUMBERS))


def dtype_of(thing: object) -> DType:
    if isinstance(thing, Numeric):
        return thing.dtype
    if isinstance(thing, np.generic):
        return checked_dtype(thing.dtype)
    if isinstance(thing, complex):
        return C128
    return BOOL if isinstance(thing, bool) else I64 if isinstance(thing, int) else F64


def python_type(dtype: DType) -> type:
    """The class of the Python number that holds an element of this dtype."""
    return type(dtype.type(0).item())


def promoting(dtype: DType, weak: bool) -> DType | complex:
    """What stands for a number in `np.result_type`, where a Python number is weakly typed: only its kind counts."""
    return python_type(dtype)() if weak else dtype


def value_of(thing: Operand) -> Value:
    """The SSA value of a number or an array."""
    return thing.value if isinstance(thing, Numeric) else constant(thing, dtype_of(thing))


def like(model: Operand, value: Value) -> Operand:
    """`value` as the same sort of thing as `model`: an array, a NumPy scalar or a Python number."""
    return Array.of(value, model.layout) if isinstance(model, Array) else wrap(value, is_weak(model))


def lift(array: np.ndarray) -> Array:
    """An array that was computed at compile time."""
    if type(array) is not np.ndarray:  # its operators mean something else, as `*` does for a matrix
        raise unsupported_object(type(array))
    value = shapes.array_constant(array.astype(checked_dtype(array.dtype), copy=False))
    return Array.of(value, Layout.CONTIGUOUS if array.flags.c_contiguous else Layout.UNKNOWN)
