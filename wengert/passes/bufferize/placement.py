"""Where each tensor lives. A new one is built in the memory that it would otherwise be copied to, when that is safe."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from wengert.dialects.builder import known
from wengert.dialects.control import Loop, Map, Stack
from wengert.dialects.indexing import Span, Update
from wengert.dialects.ir import Body, Extent, Op, Size, Value, Yield
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Broadcast, Concatenate, Reshape, Tie, Transpose, inverse_order
from wengert.passes.aliasing import appends
from wengert.passes.bufferize.ownership import Frame
from wengert.passes.bufferize.views import Storage, View, copy, scalar_view

LOOKAHEAD = 8
"""How many ops may lie between a piece and the update that it is built into."""


class Placement(Rewriter):
    """`self.views` has the view of each tensor, as `self.values` has each scalar."""

    def __init__(self, body: Body) -> None:
        super().__init__()
        self.views: dict[Value, View] = {}
        self.frame = Frame(body)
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
                self.frame.note(value, view)
                if owned:
                    self.frame.own(view.storage)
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
        return all(self.frame.times.get(op, -1) < self.frame.now for op in producers)

    def destination(self, old: Value) -> View | None:
        """The memory that `old` would otherwise be copied to."""
        if old in self.frame.destinations:
            return self.frame.destinations[old]
        user = old.users[0] if old.has_one_use() else None
        if user is None or user not in self.frame.times or not user.outputs:
            return None
        if isinstance(user, Update):
            return self.window_of(user) if old is user.piece else None
        if not self.is_ready(user.outputs[0].extents):
            return None
        match user:
            case Tie():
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
        """The window of a later update, if nothing reads or writes its target between now and then."""
        frame = self.frame
        if not self.is_ready([op.target, *op.starts, *op.piece.extents]):
            return None
        target, between = self.views[op.target], range(frame.now, frame.times[op])
        if not target.is_whole or not frame.is_spare(target.storage, frame.times[op]) or len(between) > LOOKAHEAD:
            return None
        if any(target.storage in self.storages(frame.ops[time].needs()) for time in between):
            return None
        self.prepared.add(op)
        return self.written_part(op, target, self.lengths(op.piece))

    def written_part(self, op: Update, target: View, lengths: Sequence[Size]) -> View:
        return replace(target.window(self.window(op.window_for(lengths))), combiner="accumulate" if op.add else None)

    def place(self, old: Value) -> View:
        view = self.destination(old) or self.frame.allocate(self.lengths(old), old.dtype)
        self.frame.destinations[old] = view
        self.frame.note(old, view)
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

    def reusable_rows(self, op: Loop, stack: Stack) -> View | None:
        """A spare tensor whose rows `stack` can overwrite, each after it has been read."""
        for rows in op.rows:
            view = self.views[rows.tensor]
            others = self.storages([*op.body.captures(), *(v for v in op.inputs if v is not rows.tensor)])
            spare = view.is_whole and self.frame.is_spare(view.storage) and view.storage not in others
            if spare and rows.tensor.ty is stack.result.ty and _replaces(rows.argument, stack.yielded):
                self.frame.note(stack.result, view)
                return view
        return None


def _needs_order(value: Value) -> bool:
    """Whether `value` will have to be in row-major order, and no other order would suit anything."""

    def needs(op: Op) -> bool:
        if isinstance(op, Reshape):
            return sum(n != 1 for n in op.result.shape) < sum(n != 1 for n in value.shape)
        return isinstance(op, Yield) or (isinstance(op, Tie) and _needs_order(op.result))

    return all(map(needs, value.users))


def _replaces(row: Value, piece: Value) -> bool:
    """Whether `piece` can be built over `row`: it is a scalar, or made from `row` one element at a time."""
    if not row.shape:
        return True
    op = piece.producer
    if not isinstance(op, Map) or row.users != [op] or piece.users != [cast(Body, op.parent).terminator]:
        return False
    pairs = [(r.argument, s.yielded) for r in op.rows for s in op.stacks if r.tensor is row and s.result is piece]
    return any(_replaces(*pair) for pair in pairs)
