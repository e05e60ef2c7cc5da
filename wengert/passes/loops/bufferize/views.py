"""A tensor in memory: a buffer, an offset, and a length and a stride for each axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product as positions

from wengert.dialects import loop as memory
from wengert.dialects import ranges
from wengert.dialects.builder import emit, index, known
from wengert.dialects.control import For, loop
from wengert.dialects.device import Combine
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.indexing import Span, Window, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import cast, where
from wengert.dialects.shapes import estimate, product
from wengert.dialects.types import F64, DType
from wengert.passes.thresholds import thresholds


@dataclass(eq=False)
class Storage:
    """What all the views of a tensor share: a buffer, or for a broadcast scalar, the scalar."""

    pointer: Value


def row_major(lengths: Sequence[Size]) -> tuple[Size, ...]:
    return tuple(product(lengths[axis + 1 :]) for axis in range(len(lengths)))


@dataclass(frozen=True, eq=False)
class View:
    storage: Storage
    lengths: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size = 0
    combiner: str | None = None
    """If set, what is stored here is combined with what was here."""
    is_atomic: bool = False
    """Whether a GPU's other threads may be combining into it too."""

    @classmethod
    def over(cls, pointer: Value, lengths: Sequence[Size]) -> "View":
        return cls(Storage(pointer), tuple(lengths), row_major(lengths))

    @classmethod
    def allocated(cls, lengths: Sequence[Size], dtype: DType) -> "View":
        """In a new buffer. Where the number of elements would wrap around, it asks for one that is refused."""
        if not ranges.may_overflow(lengths):
            return cls.over(memory.alloc(product(lengths), dtype), lengths)
        factors = [index(length) for length in lengths]
        fits = product([cast(factor, F64) for factor in factors]) < float(ranges.LONGEST)
        return cls.over(memory.alloc(where(fits, product(factors), ranges.LONGEST), dtype), lengths)

    def has_strides(self, strides: Sequence[Size]) -> bool:
        return all(n == 1 or known(a) == known(b) for n, a, b in zip(self.lengths, self.strides, strides, strict=True))

    @property
    def is_contiguous(self) -> bool:
        return self.storage.pointer.ty.is_buffer and self.has_strides(row_major(self.lengths))

    @property
    def is_whole(self) -> bool:
        """Whether its buffer, with its lengths, says all there is to say about it."""
        return known(self.offset) == 0 and self.is_contiguous

    def address(self, position: Sequence[Size]) -> Size:
        offset = self.offset
        for k, stride in zip(position, self.strides, strict=True):
            offset = known(offset + known(k) * stride)
        return offset

    def load(self, position: Sequence[Size]) -> Value:
        pointer = self.storage.pointer
        return memory.load(pointer, self.address(position)) if pointer.ty.is_buffer else pointer

    def store(self, position: Sequence[Size], value: Value) -> None:
        if self.combiner is not None and self.is_atomic:
            emit(Combine, [self.storage.pointer, index(self.address(position)), value], (), {"combiner": self.combiner})
            return
        if self.combiner is not None:
            value = PRIMITIVES[self.combiner](self.load(position), value)
        memory.store(self.storage.pointer, self.address(position), value)

    def window(self, window: Window) -> "View":
        kept = [
            (span.length, stride * span.step) for span, stride in zip(window, self.strides, strict=True) if span.step
        ]
        offset = self.address([span.start for span in window])
        return replace(self, lengths=tuple(n for n, _ in kept), strides=tuple(s for _, s in kept), offset=offset)

    def along(self, axis: int, span: Span) -> "View":
        return self.window([span if k == axis else whole(length) for k, length in enumerate(self.lengths)])

    def row(self, position: Size) -> "View":
        return self.along(0, Span(position))

    def renamed(self, lengths: Sequence[Size]) -> "View":
        """The same view, with other values for the same lengths."""
        return replace(self, lengths=tuple(lengths), strides=row_major(lengths) if self.is_contiguous else self.strides)

    def transposed(self, order: Sequence[int]) -> "View":
        return replace(
            self, lengths=tuple(self.lengths[k] for k in order), strides=tuple(self.strides[k] for k in order)
        )

    def broadcast(self, lengths: Sequence[Size], axes: Sequence[int]) -> "View":
        strides = dict(zip(axes, self.strides, strict=True))
        return replace(self, lengths=tuple(lengths), strides=tuple(strides.get(k, 0) for k in range(len(lengths))))

    def reshaped(self, lengths: Sequence[Size]) -> "View | None":
        """The same memory with other lengths, if strides can describe that."""
        if self.is_contiguous:
            return replace(self, lengths=tuple(lengths), strides=row_major(lengths))
        new, old, strides = [known(n) for n in lengths], [known(n) for n in self.lengths], self.strides
        if old and len(new) == len(old) + 1 and new[2:] == old[1:]:  # the first axis is split in two
            return replace(self, lengths=tuple(lengths), strides=(new[1] * strides[0], *strides))
        if new and len(old) == len(new) + 1 and old[2:] == new[1:] and known(strides[0]) == known(old[1] * strides[1]):
            return replace(self, lengths=tuple(lengths), strides=strides[1:])
        long = [axis for axis, length in enumerate(lengths) if length != 1]
        own = [axis for axis, length in enumerate(self.lengths) if length != 1]
        if [known(lengths[axis]) for axis in long] != [known(self.lengths[axis]) for axis in own]:
            return None
        return replace(self, strides=tuple(self.strides[axis] for axis in own)).broadcast(lengths, long)


def scalar_view(value: Value) -> View:
    return View(Storage(value), (), ())


def for_each(
    lengths: Sequence[Size], visit: Callable[[Sequence[Size]], None], outer: Sequence[Size] = (), in_order: bool = False
) -> None:
    """Emit loops over every position, which are parallel unless it must be `in_order`."""
    static = [length for length in lengths if isinstance(length, int)]
    if len(static) == len(lengths) and estimate(product(static)) <= thresholds().unrolled_copy:
        for position in positions(*map(range, static)):
            visit([*outer, *position])
        return

    def iteration(i: Value, *_: object) -> list[Value]:
        for_each(lengths[1:], visit, [*outer, i], in_order)
        return []

    loop(For if in_order else memory.Parallel, lengths[0], (), (), iteration)


def copy(source: View, target: View) -> None:
    """Store `source` in `target`. They must not overlap. Last axes that are one run in both become one loop."""

    def is_one_run(view: View) -> bool:
        (outer, inner), (apart, within) = view.lengths[-2:], view.strides[-2:]
        return outer == 1 or inner == 1 or known(apart) == known(inner * within)

    def joined(view: View) -> View:
        lengths = (*view.lengths[:-2], product(view.lengths[-2:]))
        return replace(
            view, lengths=lengths, strides=(*view.strides[:-2], view.strides[-2 if view.lengths[-1] == 1 else -1])
        )

    source = replace(source, lengths=target.lengths)
    while len(target.lengths) > 1 and is_one_run(source) and is_one_run(target):
        source, target = joined(source), joined(target)
    for_each(target.lengths, lambda position: target.store(position, source.load(position)))
