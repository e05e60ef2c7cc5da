"""The walk that gives each tensor a view, and each op its loads and stores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import numpy as np

from wengert.dialects import loop as memory
from wengert.dialects.builder import Constant, emit, emit_one, index, known
from wengert.dialects.contraction import Dot
from wengert.dialects.control import For, If, Loop, Map, Stack, branch, combining, loop
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call, Function, call, function
from wengert.dialects.indexing import Slice, Span, Update, Window
from wengert.dialects.ir import Body, Extent, Op, Size, Value, Yield
from wengert.dialects.locations import sites_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Empty,
    Pack,
    Reshape,
    Tie,
    Transpose,
    inverse_order,
    product,
    static_shape,
)
from wengert.dialects.types import INDEX, Type, buffer
from wengert.errors import CompileError
from wengert.passes.aliasing import appends, base, consumed
from wengert.passes.bufferize.ownership import Frame
from wengert.passes.bufferize.products import gemm, has_rows
from wengert.passes.bufferize.tasks import in_tasks, is_threaded
from wengert.passes.bufferize.views import Storage, View, copy, row_major, scalar_view
from wengert.passes.fusion.products import is_gemm
from wengert.passes.prune import prune


def bufferize(source: Function, threads: bool = True) -> Function:
    body = source.body

    def build(arguments: Sequence[Value]) -> list[Value]:
        lowering = _Lowering(body, threads)
        lowering.assign(body.arguments, _received(body.arguments, arguments))
        lowering.run()
        return lowering.finish(body.yielded)

    result = function(
        source.symbol, [ty for value in body.arguments for ty in lowered(value.ty)], build, source.location
    )
    prune(result.body)
    return result


def lowered(ty: Type) -> list[Type]:
    """The values that stand for one of type `ty` at a region's boundary."""
    return [buffer(ty.dtype), *[INDEX] * ty.shape.count(None)] if ty.shape else [ty]


def _received(old: Iterable[Value], new: Iterable[Value]) -> list[View]:
    rest = iter(new)
    return [View.over(next(rest), [next(rest) if n is None else n for n in value.shape]) for value in old]


def _run_time_lengths(old: Value, view: View) -> list[Value]:
    return [index(length) for n, length in zip(old.shape, view.lengths, strict=True) if n is None]


class _Lowering(Rewriter):
    def __init__(self, body: Body, threads: bool) -> None:
        super().__init__()
        self.views: dict[Value, View] = {}
        self.frame = Frame(body)
        self.threads = threads
        self.prepared: set[Update] = set()
        """Updates whose piece may have been built straight into their window."""

    def view(self, old: Value) -> View:
        return self.views[old] if old.shape else scalar_view(self[old])

    def assign(self, old: Iterable[Value], views: Iterable[View], owned: bool = False) -> None:
        for value, view in zip(old, views, strict=True):
            if value.shape:
                self.views[value] = view
                self.frame.note(value, view)
                if owned:
                    self.frame.own(view.storage)
            else:
                self.bind([value], [view.load(())])

    def length(self, extent: Size | Extent) -> Size:
        return (
            self.views[extent.tensor].lengths[extent.axis] if isinstance(extent, Extent) else known(self.size(extent))
        )

    def lengths(self, old: Value) -> list[Size]:
        return [self.length(extent) for extent in old.extents]

    def window(self, spans: Window) -> list[Span]:
        return [Span(self.length(span.start), span.step, self.length(span.length)) for span in spans]

    def storages(self, old: Iterable[Value]) -> set[Storage]:
        return {self.views[value].storage for value in old if value in self.views}

    # Regions.

    @contextmanager
    def entering(self, body: Body) -> Iterator[Frame]:
        outer, self.frame = self.frame, Frame(body)
        for value in body.captures():
            if value.shape:
                self.frame.note(value, self.views[value])
        yield self.frame
        self.frame = outer

    def run(self) -> None:
        self.walk(self.frame.body)
        self.frame.now += 1

    def visit(self, op: Op) -> None:
        self.frame.now = self.frame.times[op]
        if op.regions or isinstance(op, Call | HostCall) or any(value.shape for value in (*op.inputs, *op.outputs)):
            self.lower(op)
            self.frame.release()
        else:
            super().visit(op)

    def pass_on(self, old: Iterable[Value], views: Iterable[View], busy: Iterable[Storage] = ()) -> list[Value]:
        values: list[Value] = []
        for value, view in zip(old, views, strict=True):
            values += [self.frame.give(view, busy), *_run_time_lengths(value, view)] if value.shape else [view.load(())]
        return values

    def finish(self, old: Sequence[Value]) -> list[Value]:
        """End the current region: give these values away, and free the rest."""
        values = self.pass_on(old, map(self.view, old))
        self.frame.release()
        return values

    # Building values where they are going.

    def is_ready(self, extents: Iterable[Size | Extent]) -> bool:
        sources = [extent.tensor if isinstance(extent, Extent) else extent for extent in extents]
        return all(not isinstance(v, Value) or v in self.values or v in self.views for v in sources) and all(
            self.frame.times.get(v.producer, -1) < self.frame.now
            for v in sources
            if isinstance(v, Value) and v.producer
        )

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
            case Reshape():
                outer = self.destination(user.result)
                return outer and outer.reshaped(self.lengths(old))
            case Transpose() if _is_only_yielded(user.result) or self.destination(user.result):
                return self.place(user.result).transposed(inverse_order(user.order))
            case Concatenate() if not appends(user) and self.is_ready(e for v in user.arguments for e in v.extents):
                return self.pieces(user, self.place(user.result))[user.inputs.index(old)]
        return None

    def window_of(self, op: Update) -> View | None:
        """The window of a later update, if nothing reads or writes its target between now and then."""
        frame = self.frame
        if not self.is_ready([op.target, *op.starts, *op.piece.extents]):
            return None
        target, between = self.views[op.target], range(frame.now, frame.times[op])
        if not target.is_whole or not frame.is_spare(target.storage, frame.times[op]) or len(between) > 8:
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

    def pieces(self, op: Concatenate, out: View) -> list[View]:
        start: Size = 0
        views = []
        for piece in op.arguments:
            length = self.length(piece.extents[op.axis])
            views.append(out.along(op.axis, Span(start, 1, length)))
            start = start + length
        return views

    def fill(self, target: View, old: Value) -> None:
        """Write `old` to `target`, unless it was built there."""
        source = self.view(old)
        same = source.storage is target.storage and known(source.offset) == known(target.offset)
        if not (same and source.has_strides(target.strides) and source.combiner == target.combiner):
            copy(source, target)

    # Ops.

    def lower(self, op: Op) -> None:
        match op:
            case If():
                self.branch(op)
            case Loop():
                self.loop(op)
            case Call():
                callee = op.callee.variant(bufferize, lambda: bufferize(op.callee, threads=False))
                operands = [value for old in op.inputs for value in self.lend(old, _run_time_lengths)]
                self.assign(op.outputs, _received(op.outputs, call(callee, operands)), owned=True)
            case HostCall():
                operands = [
                    value for old in op.inputs for value in self.lend(old, lambda _, v: list(map(index, v.lengths)))
                ]
                emit(
                    memory.Callback,
                    operands,
                    (),
                    {**op.parameters, "ranks": tuple(old.ndim for old in op.inputs)},
                )
            case Dim():
                self.bind(op.outputs, [index(self.views[op.source].lengths[op.axis])])
            case _:
                self.assign(op.outputs, [self.result(op)])

    def lend(self, old: Value, lengths: Callable[[Value, View], list[Value]]) -> list[Value]:
        if not old.shape:
            return [self[old]]
        view = self.views[old] if self.views[old].is_whole else self.frame.writable(self.views[old])
        return [view.storage.pointer, *lengths(old, view)]

    def result(self, op: Op) -> View:
        match op:
            case Constant():
                return View.over(
                    emit_one(memory.Table, (), buffer(op.result.dtype), contents=op.value),
                    self.lengths(op.result),
                )
            case Empty():
                return self.frame.allocate(self.lengths(op.result), op.result.dtype)
            case Tie():
                source, lengths = self.views[op.source], tuple(self.lengths(op.result))
                return replace(
                    source,
                    lengths=lengths,
                    strides=row_major(lengths) if source.is_contiguous else source.strides,
                )
            case Barrier():
                return self.views[op.source]
            case Broadcast():
                return self.view(op.source).broadcast(self.lengths(op.result), op.axes)
            case Transpose():
                return self.views[op.source].transposed(op.order)
            case Slice():
                return self.views[op.source].window(self.window(op.window))
            case Reshape():
                return self.reshape(self.view(op.source), self.lengths(op.result))
            case Pack():
                out = self.place(op.result)
                for position, scalar in zip(np.ndindex(*static_shape(op.result)), op.inputs, strict=True):
                    out.store(position, self[scalar])
                return out
            case Concatenate():
                return self.concatenate(op)
            case Update():
                return self.update(op)
            case Dot() if is_gemm(op):
                hint = self.destination(op.result)
                out = (
                    hint
                    if hint and has_rows(hint) and not hint.combiner
                    else self.frame.allocate(self.lengths(op.result), op.result.dtype)
                )
                gemm(op, self.views[op.left], self.views[op.right], out, self.frame)
                return out
        raise CompileError(
            f"{op.name} on tensors cannot be bufferized", "run the fuse pass first", sites_of(op.location)
        )

    def reshape(self, source: View, lengths: Sequence[Size]) -> View:
        view = source.reshaped(lengths) or self.frame.writable(source).reshaped(lengths)
        assert view is not None
        return view

    def concatenate(self, op: Concatenate) -> View:
        pieces, first = list(op.arguments), self.views[op.inputs[0]]
        grows = appends(op) and op.result not in self.frame.destinations and first.is_whole
        if grows and self.frame.is_spare(first.storage) and first.storage not in self.storages(pieces[1:]):
            lengths = self.lengths(op.result)
            operands = [self.frame.give(first), index(product(first.lengths)), index(product(lengths))]
            out = View.over(emit_one(memory.Grow, operands, buffer(op.result.dtype)), lengths)
            self.frame.own(out.storage)
        else:
            out, grows = self.place(op.result), False
        for piece, target in list(zip(pieces, self.pieces(op, out), strict=True))[grows:]:
            self.fill(target, piece)
        return out

    def update(self, op: Update) -> View:
        built_there = op in self.prepared
        target = self.frame.writable(self.views[op.target], () if built_there else self.storages([op.piece]))
        self.fill(self.written_part(op, target, self.view(op.piece).lengths), op.piece)
        return target

    def branch(self, op: If) -> None:
        taken = consumed(op)
        moved = {self.views[v].storage for body in op.bodies for v in body.captures() if v.shape and base(v) in taken}
        moved = {storage for storage in moved if self.frame.is_spare(storage)}
        ordered = [storage for storage in self.frame.owned if storage in moved]

        def arm(body: Body) -> list[Value]:
            with self.entering(body) as frame:
                for storage in ordered:
                    frame.own(storage)
                self.run()
                return self.finish(body.yielded)

        for storage in ordered:
            self.frame.disown(storage)
        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        self.assign(op.outputs, _received(op.outputs, results), owned=True)

    def loop(self, op: Loop) -> None:
        count, starts = known(self[op.count]), [self.view(carry.start) for carry in op.carries]
        stacks = [self.reusable_rows(op, stack) or self.place(stack.result) for stack in op.stacks]
        busy = self.storages([*op.body.captures(), *(rows.tensor for rows in op.rows)])
        if isinstance(op, Map) and self.threads and is_threaded(op):
            totals: list[View] = []
            for start in starts:
                totals.append(
                    self.frame.writable(start, busy | {t.storage for t in totals}) if start.lengths else start
                )
            self.threads = False
            finals = in_tasks(op, count, totals, lambda first, n, zeros: self.trips(op, first, n, zeros, stacks, busy))
            self.threads = True
        else:
            finals = self.trips(op, 0, count, starts, stacks, busy)
        self.assign(op.outputs[: op.carried], finals, owned=True)
        self.assign(op.outputs[op.carried :], stacks)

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

    def trips(
        self,
        op: Loop,
        first: Size,
        count: Size,
        starts: Sequence[View],
        stacks: Sequence[View],
        busy: set[Storage],
    ) -> list[View]:
        """Emit the loop for some of the trips. Gives the last carries, whose buffers the caller owns."""
        arguments, yielded = [carry.argument for carry in op.carries], [carry.yielded for carry in op.carries]

        def trip(i: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            position = i + first
            with self.entering(op.body) as frame:
                self.bind([op.index], [position])
                self.assign(arguments, _received(arguments, carried), owned=True)
                self.assign([r.argument for r in op.rows], [self.views[r.tensor].row(position) for r in op.rows])
                targets = [stack.row(position) for stack in stacks]
                for (piece, _), target in zip(op.stacks, targets, strict=True):
                    if not target.combiner or piece.has_one_use():  # what is combined in cannot be read back
                        frame.destinations[piece] = target
                self.run()
                for stack, target in zip(op.stacks, targets, strict=True):
                    self.fill(target, stack.yielded)
                return self.finish(yielded)

        kind, parameters = type(op), op.parameters
        if isinstance(op, Map):
            independent = not any(argument.shape for argument in arguments)
            kind = memory.Parallel if independent else For
            parameters = combining([op.combiner(k) for k in range(op.carried)]) if independent else {}
        return _received(arguments, loop(kind, count, self.pass_on(arguments, starts, busy), (), trip, **parameters))


def _is_only_yielded(value: Value) -> bool:
    """Whether `value` will have to be in row-major order, and no other order would suit anything."""
    users = value.users
    return all(isinstance(op, Yield) or (isinstance(op, Tie) and _is_only_yielded(op.result)) for op in users)


def _replaces(row: Value, piece: Value) -> bool:
    """Whether `piece` can be built over `row`: it is a scalar, or made from `row` one element at a time."""
    if not row.shape:
        return True
    op = piece.producer
    if not isinstance(op, Map) or row.users != [op] or piece.users != [cast(Body, op.parent).terminator]:
        return False
    pairs = [(r.argument, s.yielded) for r in op.rows for s in op.stacks if r.tensor is row and s.result is piece]
    return any(_replaces(*pair) for pair in pairs)
