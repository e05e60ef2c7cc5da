"""Where each tensor lives. A new one is built in the memory that it would otherwise be copied to, when that is safe."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from wengert.dialects.builder import known
from wengert.dialects.control import Loop, Map, Stack
from wengert.dialects.indexing import Span, Update, Window, whole
from wengert.dialects.ir import Body, Extent, Op, Size, Value, Yield
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import AssumeShape, Broadcast, Concatenate, Reshape, Transpose, inverse_order
from wengert.passes.analysis.aliasing import appends
from wengert.passes.loops.bufferize.overwriting import replaces_row, replaces_window
from wengert.passes.loops.bufferize.ownership import Ownership
from wengert.passes.loops.bufferize.views import Storage, View, copy, scalar_view
from wengert.passes.loops.fusion.windows import covers_most

LOOKAHEAD = 8
"""How many ops may lie between a piece and the update that it is built into."""


class BufferPlacement(Rewriter):
    """`self.views` has the view of each tensor, as `self.values` has each scalar."""

    def __init__(self, body: Body) -> None:
        super().__init__()
        self.views: dict[Value, View] = {}
        self.owner = Ownership(body)
        self.prepared: set[Update] = set()
        """Updates whose piece may have been built straight into their window."""

    def view(self, old: Value) -> View:
        return self.views[old] if old.shape else scalar_view(self[old])

    def assign(self, old: Iterable[Value], views: Iterable[View], owned: bool = False) -> None:
        for value, view in zip(old, views, strict=True):
            if value.shape:
                self.views[value] = view
                if value.name_hint and view.is_whole and not view.storage.pointer.name_hint:
                    view.storage.pointer.name_hint = value.name_hint
                self.owner.note(value, view)
                if owned:
                    self.owner.own(view.storage)
            else:
                self.bind([value], [view.load(())])

    def size(self, old: Size) -> Size:
        return known(super().size(old))

    def length(self, extent: Size | Extent) -> Size:
        return self.views[extent.tensor].lengths[extent.axis] if isinstance(extent, Extent) else self.size(extent)

    def lengths(self, old: Value) -> list[Size]:
        return [self.length(extent) for extent in old.extents]

    def storages(self, old: Iterable[Value]) -> set[Storage]:
        return {self.views[value].storage for value in old if value in self.views}

    def is_ready(self, extents: Iterable[Size | Extent]) -> bool:
        """Whether these values, or the tensors that these lengths are read off, have been lowered by now."""
        sources = [extent.tensor if isinstance(extent, Extent) else extent for extent in extents]
        producers = [source.producer for source in sources if isinstance(source, Value) and source.producer]
        return all(self.owner.times.get(op, -1) < self.owner.now for op in producers)

    def destination(self, old: Value) -> View | None:
        """The memory that `old` would otherwise be copied to."""
        if old in self.owner.destinations:
            return self.owner.destinations[old]
        user = old.users[0] if old.has_one_use() else next((op for op in old.users if _can_lend(op, old)), None)
        if user is None or user not in self.owner.times or not user.outputs:
            return None
        if isinstance(user, Update):
            return self.window_of(user) if old is user.piece else None
        if not self.is_ready(user.outputs[0].extents):
            return None
        match user:
            case AssumeShape():
                return self.destination(user.result)
            case Reshape() | Broadcast() if not (isinstance(user, Broadcast) and user.repeats_elements):
                outer = self.destination(user.result)
                return outer and outer.reshaped(self.lengths(old))
            case Transpose() if _needs_order(user.result) or self.destination(user.result):
                return self.place(user.result).transposed(inverse_order(user.order))
            case Concatenate() if not appends(user):
                leading = user.arguments[: user.inputs.index(old) + 1]
                if self.is_ready(piece.extents[user.axis] for piece in leading):
                    return self.pieces(leading, user.axis, self.place(user.result))[-1]
        return None

    def window_of(self, op: Update) -> View | None:
        """The window of a later update, if nothing between now and then would see that its target has changed."""
        owner = self.owner
        if not self.is_ready([op.target, *op.starts, *op.piece.extents]):
            return None
        target, between = self.views[op.target], range(owner.now, owner.times[op])
        if not target.is_whole or not owner.is_spare(target.storage, owner.times[op]) or len(between) > LOOKAHEAD:
            return None
        lengths = self.lengths(op.piece)
        readers = [owner.ops[time] for time in between if target.storage in self.storages(owner.ops[time].needs())]
        if readers and not (
            readers == [op.piece.producer] and self.can_overwrite(op.piece, op.target, op.window_for(lengths))
        ):
            return None
        self.prepared.add(op)
        return self.written_part(op, target, lengths)

    def can_overwrite(self, piece: Value, target: Value, window: Window) -> bool:
        """Whether the op that makes `piece` sees that memory only as `target`, and in a way that allows it."""
        storage, needs = self.views[target].storage, piece.producer.needs() if piece.producer else []
        is_only_view = all(value is target for value in needs if storage in self.storages([value]))
        return is_only_view and replaces_window(piece, target, window)

    def written_part(self, op: Update, target: View, lengths: Sequence[Size]) -> View:
        return replace(target.window(self.window(op.window_for(lengths))), combiner="accumulate" if op.add else None)

    def place(self, old: Value) -> View:
        view = self.destination(old) or self.owner.allocate(self.lengths(old), old.dtype)
        self.owner.destinations[old] = view
        self.owner.note(old, view)
        return view

    def pieces(self, old: Sequence[Value], axis: int, out: View) -> list[View]:
        """Where these tensors lie in `out`, when they are joined along an axis."""
        start: Size = 0
        views = []
        for piece in old:
            length = self.length(piece.extents[axis])
            views.append(out.along(axis, Span(start, 1, length)))
            start = start + length
        return views

    def fill(self, target: View, old: Value) -> None:
        """Write `old` to `target`, unless it was built there."""
        source = self.view(old)
        same = source.storage is target.storage and known(source.offset) == known(target.offset)
        if not (same and source.has_strides(target.strides) and source.combiner == target.combiner):
            copy(source, target)

    def stack_place(self, op: Loop, stack: Stack, captures: Sequence[Value]) -> View:
        """It overwrites a spare tensor that the loop reads, where each part of that is read before it is written."""
        result = stack.result

        def is_spare(old: Value) -> bool:
            return old.ty is result.ty and self.views[old].is_whole and self.owner.is_spare(self.views[old].storage)

        def goes_by_rows(old: Value, row: Value) -> bool:
            others = [*captures, *(value for value in op.inputs if value is not old)]
            return replaces_row(stack.yielded, row) and self.views[old].storage not in self.storages(others)

        def goes_by_index(old: Value) -> bool:
            window = list(map(whole, self.views[old].lengths))
            return None not in old.shape and self.can_overwrite(result, old, window) and not self.destination(result)

        by_rows = (old for old, row in op.rows if is_spare(old) and goes_by_rows(old, row))
        by_index = (old for old in captures if isinstance(op, Map) and is_spare(old) and goes_by_index(old))
        if (old := next(chain(by_rows, by_index), None)) is None:
            return self.place(result)
        self.owner.note(result, self.views[old])
        return self.views[old]


def _can_lend(op: Op, piece: Value) -> bool:
    """Whether others may read `piece` where `op` writes it. At worst that costs a copy of about its size."""
    return isinstance(op, Update) and op.piece is piece and not op.add and covers_most(op)


def _needs_order(value: Value) -> bool:
    """Whether `value` will have to be in row-major order, and no other order would suit anything."""

    def needs(op: Op) -> bool:
        if isinstance(op, Reshape):
            return sum(n != 1 for n in op.result.shape) < sum(n != 1 for n in value.shape)
        return isinstance(op, Yield) or (isinstance(op, AssumeShape) and _needs_order(op.result))

    return all(map(needs, value.users))
