"""Loads and stores, of scalars and of vectors."""

from collections.abc import Callable, Sequence

from wengert.compiler.backends.llvm.writer import (
    LIKELY,
    Term,
    Writer,
    i32,
    i64,
    lane_positions,
    stored_type,
    suffix,
    widened,
)
from wengert.dialects.loop import Access
from wengert.dialects.ranges import interval
from wengert.dialects.types import Type

SHORT_LOOP = 256


class Place:
    """Where an access goes. `terms` are the op's place operands."""

    def __init__(self, writer: Writer, op: Access, terms: Sequence[Term], data: Type) -> None:
        self.writer = writer
        self.op = op
        self.terms = terms
        self.lanes = data.lanes
        self.is_flag = data.dtype.kind == "b"
        self.element = stored_type(data.dtype)
        self.type = widened(self.element, data.lanes)
        self.align = data.dtype.itemsize
        self.pointer = writer.offset(terms[0], terms[1], self.element)

    def load(self) -> Term:
        value = self._load()
        return self.writer.compare("ne", value, Term(value.type, "zeroinitializer")) if self.is_flag else value

    def _load(self) -> Term:
        writer = self.writer
        zeros = Term(self.type, "zeroinitializer")

        def plain() -> list[Term]:
            if self.op.masked:
                return [self._masked("load", self.type, self.pointer, self._mask(), zeros)]
            return [writer.load(self.type, self.pointer, align=self.align)]

        def partial() -> list[Term]:
            if self.op.masked:  # the last lane may not be there to load
                taken = self._masked("load", self.type, self.pointer, self._active(), zeros)
                final = writer.let(self.element, f"extractelement {taken}, {self.terms[3]}")
                return [writer.select(self._present(), taken, writer.splat(final, self.lanes))]
            final = writer.load(
                self.element, writer.offset(self.pointer, self.terms[3], self.element), align=self.align
            )
            return [self._masked("load", self.type, self.pointer, self._present(), writer.splat(final, self.lanes))]

        def backwards() -> list[Term]:
            return [self._reversed(writer.load(self.type, self._last_lane(), align=self.align))]

        def singly() -> list[Term]:
            return [writer.vector([writer.load(self.element, at, align=self.align) for at in self._pointers()])]

        if not self.lanes:
            return plain()[0]
        if self.op.masked and not self.op.strided:
            return self._masked("gather", self.type, self.pointer, self._mask(), zeros)
        if self._has_stride(-1):
            return self._plain_or(backwards, singly)[0]
        if not self._has_stride(1):
            return singly()[0]
        # A masked load costs less than a masked store, and in a short loop, less than a branch around it.
        is_short = not self._is_full() and interval(self.op.place[3])[1] < SHORT_LOOP and self.align >= 4
        return (partial() if is_short else self._plain_or(plain, partial))[0]

    def store(self, value: Term) -> None:
        writer = self.writer
        value = writer.cast("zext", value, self.type)

        def plain() -> list[Term]:
            if self.op.masked:
                self._masked("store", "void", self.pointer, self._mask(), value)
            else:
                writer.store(value, self.pointer, align=self.align)
            return []

        def partial() -> list[Term]:
            self._masked("store", "void", self.pointer, self._active(), value)
            return []

        def backwards() -> list[Term]:
            writer.store(self._reversed(value), self._last_lane(), align=self.align)
            return []

        def singly() -> list[Term]:
            for position, pointer in enumerate(self._pointers()):
                writer.store(writer.lane(value, position), pointer, align=self.align)
            return []

        if not self.lanes:
            plain()
        elif not self.op.strided:
            self._masked("scatter", "void", self.pointer, self._mask(), value)
        elif self._has_stride(1):
            self._plain_or(plain, partial)
        elif self._has_stride(-1):
            self._plain_or(backwards, singly)
        else:
            singly()

    def _has_stride(self, stride: int) -> bool:
        return self.op.strided and self.terms[2] == i64(stride)

    def _last_lane(self) -> Term:
        """Where a full vector starts in memory, if the stride is -1."""
        return self.writer.offset(self.pointer, i64(1 - self.lanes), self.element)

    def _reversed(self, value: Term) -> Term:
        return self.writer.shuffle(value, value, range(self.lanes)[::-1])

    def _plain_or(self, plain: Callable[[], list[Term]], partial: Callable[[], list[Term]]) -> list[Term]:
        """A partial access is slow, so it serves only where some lanes have no iteration."""
        if self._is_full():
            return plain()
        if interval(self.op.place[3])[1] < self.lanes - 1:
            return partial()
        return self.writer.either(self.writer.compare("eq", self.terms[3], self.lanes - 1), plain, partial, LIKELY)

    def _is_full(self) -> bool:
        return self.terms[3] == i64(self.lanes - 1)

    def _present(self) -> Term:
        return self.writer.compare("sle", lane_positions(self.lanes), self.writer.splat(self.terms[3], self.lanes))

    def _active(self) -> Term:
        return self.writer.binary("and", self._present(), self._mask()) if self.op.masked else self._present()

    def _mask(self) -> Term:
        return self.terms[-1] if self.op.masked else self.writer.splat(Term("i1", "true"), self.lanes)

    def _pointers(self) -> list[Term]:
        """Each lane's address. The lane's part is added first, so that accesses a constant apart share it."""
        if not self.op.strided:  # single loads beat a gather instruction, by far on some processors
            memory, offsets = self.terms
            return [self.writer.offset(memory, self.writer.lane(offsets, k), self.element) for k in range(self.lanes)]
        writer, (memory, offset, stride, last) = self.writer, self.terms
        pointers = [self.pointer]
        for position in range(1, self.lanes):
            lane = i64(position) if self._is_full() else writer.intrinsic("smin", last, i64(position))
            pointers.append(
                writer.offset(
                    writer.offset(memory, writer.binary("mul", lane, stride), self.element),
                    offset,
                    self.element,
                )
            )
        return pointers

    def _masked(self, kind: str, result: str, pointer: Term, mask: Term, value: Term) -> Term:
        """`value` is what to store, or what masked lanes load."""
        operands = [pointer, i32(self.align), mask]
        operands = [value, *operands] if result == "void" else [*operands, value]
        return self.writer.call(result, f"llvm.masked.{kind}.{suffix(self.type)}.{suffix(pointer.type)}", *operands)
