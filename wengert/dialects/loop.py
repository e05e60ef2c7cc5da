"""The loop dialect: memory, parallel loops, SIMD lanes and library calls.

Tensors are gone at this level. Scalar arithmetic, `wg.if`, `wg.for`, `wg.while` and functions are shared with the
tensor dialect, and the arithmetic works on vectors too. Offsets and lengths count elements.
"""

from collections.abc import Sequence

from wengert.dialects.builder import emit, emit_one, index
from wengert.dialects.control import Loop, Unordered
from wengert.dialects.elementwise import Primitive
from wengert.dialects.ir import Effect, Input, Op, Parameter, Size, Value, VariadicInput, expect, require, types_of
from wengert.dialects.linalg import CArgument
from wengert.dialects.parameters import Host, Literal, ParameterAttr
from wengert.dialects.primitives import ANY, FLOAT
from wengert.dialects.types import BOOL, FLAG, I64, INDEX, DType, Shape, buffer, scalar, vector

fma = Primitive("fma", FLOAT, arity=3, dialect="loop")
"""`a * b + c`, rounded once."""
bitcast = Primitive("bitcast", ANY, arity=1, converts=True, dialect="loop")
"""The same bits, as another dtype of the same width."""


class Libm(Op):
    """The C library's `function` of each lane. It is exact enough everywhere, and slow."""

    name = "loop.libm"
    function = Parameter[str]()
    cost = 60

    def check(self) -> None:
        require(all(v.dtype == self.result.dtype for v in self.inputs), "one dtype", types_of(self.inputs))


def libm(function: str, *operands: Value) -> Value:
    """`function` is the double-precision name, such as `sin`."""
    return emit_one(Libm, operands, max(types_of(operands), key=lambda ty: ty.lanes), function=function)


# Memory.


class Alloc(Op):
    """A new buffer of uninitialised elements."""

    name = "loop.alloc"
    own_effect = Effect.READS
    length = Input(0)

    def check(self) -> None:
        expect(
            "a length and a result of type",
            [INDEX, buffer(self.result.dtype)],
            [self.length.ty, self.result.ty],
        )


def alloc(length: Size, dtype: DType) -> Value:
    return emit_one(Alloc, [index(length)], buffer(dtype))


class Grow(Op):
    """Consumes an allocated buffer, and gives one of `length` elements that starts with its first `used`."""

    name = "loop.grow"
    own_effect = Effect.ORDERED
    source, used, length = Input(0), Input(1), Input(2)

    def check(self) -> None:
        expect("operands of type", [buffer(self.result.dtype), INDEX, INDEX], types_of(self.inputs))


class Free(Op):
    name = "loop.free"
    own_effect = Effect.ORDERED
    source = Input(0)

    def check(self) -> None:
        expect("an operand of type", [buffer(self.source.dtype)], types_of(self.inputs))


def free(memory: Value) -> None:
    emit(Free, [memory], ())


class Table(Op):
    """A read-only buffer of constants."""

    name = "loop.table"
    contents = Parameter[Literal]()
    speculatable = True

    def check(self) -> None:
        expect("the result type", buffer(self.result.dtype), self.result.ty)

    def adopt(self) -> None:
        super().adopt()
        if len(self.results) == 1 and isinstance(contents := self.properties.get("contents"), ParameterAttr):
            self.properties["contents"] = ParameterAttr(Literal.of(contents.data, self.result.dtype))


class Access(Op):
    """A load or a store. Its place is a buffer, an offset, and for a vector, how the lanes spread from there.

    With a vector of offsets, each lane has its own. With `strided`, two more operands `stride` and `last` put
    lane `k` at `offset + stride * min(k, last)`. With `masked`, a final operand says which lanes take part. With both,
    the stride is 1.
    """

    memory, offset = Input(0), Input(1)
    strided = Parameter[bool](False)
    masked = Parameter[bool](False)

    @property
    def place(self) -> tuple[Value, ...]:
        return self.inputs[: 2 + 2 * self.strided + self.masked]

    @property
    def mask(self) -> Value | None:
        return self.place[-1] if self.masked else None

    def check_place(self, data: Value) -> None:
        lanes = data.ty.lanes
        offset = vector(I64, lanes) if lanes and not self.strided else INDEX
        mask = [vector(BOOL, lanes)] if self.masked else []
        place = [buffer(data.dtype), offset, *[INDEX] * (2 * self.strided), *mask]
        expect("a place of type", place, types_of(self.place))
        if self.strided and self.masked:
            expect("under a mask a stride of", 1, self.place[2].constant)


class Load(Access):
    name = "loop.load"
    own_effect = Effect.READS

    def check(self) -> None:
        self.check_place(self.result)


def load(memory: Value, offset: Size) -> Value:
    return emit_one(Load, [memory, index(offset)], scalar(memory.dtype))


class Store(Access):
    name = "loop.store"
    own_effect = Effect.ORDERED
    stored = Input(-1)

    def check(self) -> None:
        expect("an operand count of", len(self.place) + 1, len(self.inputs))
        self.check_place(self.stored)


def store(memory: Value, offset: Size, value: Value) -> None:
    emit(Store, [memory, index(offset), value], ())


# Calls out of the generated code.


class Gemm(Op):
    """BLAS's `c = a @ b`, for an `m` by `k` and a `k` by `n` matrix.

    The operands are `m, n, k`, and then for each of `a, b, c` a buffer, an offset and a leading dimension.
    Matrices are row-major, or column-major where `transposed` says so for `a` and `b`.
    """

    name = "loop.gemm"
    own_effect = Effect.ORDERED
    matrices = VariadicInput(3)
    transposed = Parameter[tuple[bool, bool]]((False, False))

    def check(self) -> None:
        matrix = [buffer(self.matrices[0].dtype), INDEX, INDEX]
        expect("operands of type", [INDEX] * 3 + matrix * 3, types_of(self.inputs))


class ForeignCall(Op):
    """A call of a function that another compiler made, on buffers."""

    own_effect = Effect.ORDERED
    symbol = Parameter[str]()
    steps = Parameter[int]()

    def check(self) -> None:
        require(not any(v.shape or v.ty.lanes for v in self.inputs), "scalars and buffers", types_of(self.inputs))


class Fortran(ForeignCall):
    """`wg.routine` on buffers. Scalars are passed by reference, and an index as a 32-bit integer."""

    name = "loop.fortran"


class CCall(ForeignCall):
    """`wg.c_routine` on buffers. Scalars are passed by value."""

    name = "loop.c_call"
    arguments = Parameter[tuple[CArgument, ...]]()
    returns = Parameter[bool](False)


class Callback(Op):
    """`wg.host_call` on buffers. An operand or a result of rank `r > 0` is a row-major buffer and then `r` lengths.

    `shapes` are those that the results must have. Their buffers are new, and the caller frees them.
    """

    name = "loop.callback"
    own_effect = Effect.ORDERED
    function = Parameter[Host]()
    ranks = Parameter[tuple[int, ...]](())
    shapes = Parameter[tuple[Shape, ...]](())

    def check(self) -> None:
        expect("an operand count of", sum(1 + rank for rank in self.ranks), len(self.inputs))
        expect("a result count of", sum(1 + len(shape) for shape in self.shapes), len(self.outputs))


# Parallelism.


class Parallel(Unordered):
    """Independent iterations on one thread: what the vectorizer may spread over lanes. Its carries are scalars."""

    name = "loop.parallel"


class Tasks(Loop):
    """Independent iterations for the thread pool. It has no carries. If several fail, the first one's error counts."""

    name = "loop.tasks"

    def check(self) -> None:
        super().check()
        expect("the results", (), self.outputs)


class Lanes(Loop):
    """Takes its iterations `width` at a time. The body's index is that of lane 0.

    The first carry is the loop's own: the position of the last lane that has an iteration. Lanes past it repeat that
    iteration, so they need no mask. If a check fails, the iterations are redone one at a time, to find the first
    failure.
    """

    name = "loop.lanes"
    width = Parameter[int]()

    @classmethod
    def describe_arguments(cls, inputs: Sequence[Value], arguments: Sequence[Value]) -> None:
        super().describe_arguments(inputs, arguments)
        arguments[1].bounds = arguments[0].bounds

    def is_pinned(self, position: int) -> bool:
        return position == 0

    def check(self) -> None:
        super().check()
        expect("a first carry of type", INDEX, self.carries[0].start.ty)


class Splat(Op):
    """A scalar in every lane."""

    name = "loop.splat"
    speculatable = True

    def check(self) -> None:
        expect("operands of type", [scalar(self.result.dtype)], types_of(self.inputs))
        require(self.result.ty.lanes > 0, "a vector", self.result.ty)


def splat(value: Value, lanes: int) -> Value:
    """`value` as a vector of this many lanes. With no lanes it stays a scalar."""
    return value if value.ty.lanes == lanes else emit_one(Splat, [value], vector(value.dtype, lanes))


class LaneIndex(Op):
    """Each lane's position."""

    name = "loop.lane_index"
    speculatable = True

    def check(self) -> None:
        expect("the result type", vector(I64, self.result.ty.lanes), self.result.ty)


class AcrossLanes(Op):
    """Combines the lanes of a vector into a scalar, in a fixed order."""

    name = "loop.across_lanes"
    source = Input(0)
    combiner = Parameter[str]()

    def check(self) -> None:
        require(self.source.ty.lanes > 0, "a vector", self.source.ty)
        expect("the result type", scalar(self.source.dtype), self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        inner = self.source.producer
        return inner.inputs if isinstance(inner, Splat) and self.result.ty is FLAG else None


def across_lanes(value: Value, combiner: str) -> Value:
    return emit_one(AcrossLanes, [value], scalar(value.dtype), combiner=combiner) if value.ty.lanes else value


def any_lane(mask: Value) -> Value:
    return across_lanes(mask, "bitwise_or")
