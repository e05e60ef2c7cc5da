"""The walk that gives each op its loads and stores, and passes buffers in and out of regions."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from wengert.dialects import loop as memory
from wengert.dialects.builder import Constant, emit, emit_one, index, known
from wengert.dialects.contraction import Dot
from wengert.dialects.control import For, If, Loop, Map, branch, combining, loop
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.linalg import CRoutine, Routine
from wengert.dialects.locations import sites_of
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Empty,
    Pack,
    Reshape,
    Transpose,
    product,
    static_shape,
)
from wengert.dialects.types import INDEX, Type, buffer, tensor
from wengert.errors import CompileError
from wengert.passes.analysis.aliasing import appends, base, consumed
from wengert.passes.base import rebuilt
from wengert.passes.loops.bufferize.ownership import Ownership
from wengert.passes.loops.bufferize.placement import BufferPlacement
from wengert.passes.loops.bufferize.products import gemm, has_rows, shared_product
from wengert.passes.loops.bufferize.tasks import in_tasks, is_threaded
from wengert.passes.loops.bufferize.views import Storage, View
from wengert.passes.loops.fusion.products import is_gemm


def bufferize(source: FuncOp) -> FuncOp:
    return Lowering.function(source, threads=True)


def lowered(ty: Type) -> list[Type]:
    """The values that stand for one of type `ty` at a region's boundary."""
    return [buffer(ty.dtype), *[INDEX] * ty.shape.count(None)] if ty.shape else [ty]


def _needs_lowering(op: Op) -> bool:
    return bool(op.regions) or isinstance(op, (Call, HostCall)) or op.has_tensors


def _received(old: Iterable[Value], new: Iterable[Value]) -> list[View]:
    rest = iter(new)
    return [View.over(next(rest), [next(rest) if n is None else n for n in value.shape]) for value in old]


def _run_time_lengths(old: Value, view: View) -> list[Value]:
    return [index(length) for n, length in zip(old.shape, view.lengths, strict=True) if n is None]


class Lowering(BufferPlacement):
    def __init__(self, body: Body, threads: bool) -> None:
        super().__init__(body)
        self.threads = threads
        """Whether a loop here may use the thread pool."""
        self.shared: dict[Hashable, FuncOp] = {}

    @classmethod
    def function(cls, source: FuncOp, threads: bool) -> FuncOp:
        body = source.body
        if not any(map(_needs_lowering, body)) and not any(value.shape for value in body.arguments):
            return source

        def build(arguments: Sequence[Value]) -> list[Value]:
            lowering = cls(body, threads)
            lowering.assign(body.arguments, _received(body.arguments, arguments))
            lowering.run()
            return lowering.finish(body.yielded)

        types = [ty for value in body.arguments for ty in lowered(value.ty)]
        return rebuilt(source, build, types)

    # Regions.

    @contextmanager
    def entering(self, body: Body) -> Iterator[Ownership]:
        outer, self.owner = self.owner, Ownership(body)
        for value in body.captures():
            if value.shape:
                self.owner.note(value, self.views[value])
        yield self.owner
        self.owner = outer

    def run(self) -> None:
        self.walk(self.owner.body)
        self.owner.now += 1

    def visit(self, op: Op) -> None:
        self.owner.now = self.owner.times[op]
        if _needs_lowering(op):
            self.lower(op)
            self.owner.release()
        else:
            super().visit(op)

    def pass_on(self, old: Iterable[Value], views: Iterable[View], busy: Iterable[Storage] = ()) -> list[Value]:
        values: list[Value] = []
        for value, view in zip(old, views, strict=True):
            values += [self.owner.give(view, busy), *_run_time_lengths(value, view)] if value.shape else [view.load(())]
        return values

    def finish(self, old: Sequence[Value]) -> list[Value]:
        """End the current region: give these values away, and free the rest."""
        values = self.pass_on(old, map(self.view, old))
        self.owner.release()
        return values

    # Ops.

    def lower(self, op: Op) -> None:
        match op:
            case If():
                self.branch(op)
            case Loop():
                self.loop(op)
            case Call():
                self.call(op)
            case HostCall():
                self.host_call(op)
            case Routine():
                self.routine(op)
            case Dim():
                self.bind(op.outputs, [index(self.views[op.source].lengths[op.axis])])
            case _:
                self.assign(op.outputs, [self.result(op)])

    def lend(self, old: Value) -> View:
        """`old` in a form that a callee can borrow."""
        view = self.view(old)
        return view if not old.shape or view.is_whole else self.owner.writable(view)

    def call(self, op: Call) -> None:
        threads = self.threads and op.callee.is_subroutine
        callee = op.callee.variant((self.function, threads), lambda: self.function(op.callee, threads))
        pairs = zip(op.inputs, map(self.lend, op.inputs), strict=True)
        operands = [value for old, view in pairs for value in (view.storage.pointer, *_run_time_lengths(old, view))]
        self.assign(op.outputs, _received(op.outputs, call(callee, operands)), owned=True)

    def host_call(self, op: HostCall) -> None:
        views = map(self.lend, op.inputs)
        operands = [value for view in views for value in (view.storage.pointer, *map(index, view.lengths))]
        types = [ty for old in op.outputs for ty in lowered(tensor(old.dtype, (None,) * old.ndim))]
        ranks, shapes = tuple(old.ndim for old in op.inputs), tuple(old.shape for old in op.outputs)
        rest = iter(emit(memory.Callback, operands, types, {"function": op.function, "ranks": ranks, "shapes": shapes}))
        for old in op.outputs:
            pointer, lengths = next(rest), [(next(rest), n) for n in old.shape]
            self.assign([old], [View.over(pointer, [found if n is None else n for found, n in lengths])], owned=True)

    def routine(self, op: Routine) -> None:
        views = {k: self.lend(old) for k, old in enumerate(op.inputs) if k not in op.written}
        for k in op.written:
            others = self.storages(op.inputs[k + 1 :]) | {view.storage for view in views.values()}
            views[k] = self.owner.writable(self.views[op.inputs[k]], others)
        operands = [views[k].storage.pointer for k in sorted(views)]
        parameters = {name: value for name, value in op.parameters.items() if name not in ("written", "serial")}
        emit(memory.CCall if isinstance(op, CRoutine) else memory.Fortran, operands, (), parameters)
        self.assign(op.outputs, [views[k] for k in op.written])

    def result(self, op: Op) -> View:
        match op:
            case Constant():
                table = emit_one(memory.Table, (), buffer(op.result.dtype), contents=op.value)
                return View.over(table, self.lengths(op.result))
            case Empty():
                return self.owner.allocate(self.lengths(op.result), op.result.dtype)
            case AssumeShape():
                return self.views[op.source].renamed(self.lengths(op.result))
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
                return self.product(op)
            case Dot(shared=True):
                out = self.owner.allocate(self.lengths(op.result), op.result.dtype)
                shared_product(op, [self.views[op.left], self.views[op.right], out], self.owner, self.shared)
                return out
        raise CompileError(
            f"{op.name} on tensors cannot be bufferized", "run the fuse pass first", sites_of(op.location)
        )

    def product(self, op: Dot) -> View:
        out = self.destination(op.result)
        if out is None or out.combiner or not has_rows(out):
            out = self.owner.allocate(self.lengths(op.result), op.result.dtype)
        gemm(op, self.views[op.left], self.views[op.right], out, self.owner)
        return out

    def reshape(self, source: View, lengths: Sequence[Size]) -> View:
        view = source.reshaped(lengths) or self.owner.writable(source).reshaped(lengths)
        assert view is not None
        return view

    def concatenate(self, op: Concatenate) -> View:
        pieces, first = list(op.arguments), self.views[op.inputs[0]]
        grows = appends(op) and op.result not in self.owner.destinations and first.is_whole
        if grows and self.owner.is_spare(first.storage) and first.storage not in self.storages(pieces[1:]):
            lengths = self.lengths(op.result)
            operands = [self.owner.give(first), index(product(first.lengths)), index(product(lengths))]
            out = View.over(emit_one(memory.Grow, operands, buffer(op.result.dtype)), lengths)
            self.owner.own(out.storage)
        else:
            out, grows = self.place(op.result), False
        for piece, target in list(zip(pieces, self.pieces(pieces, op.axis, out), strict=True))[grows:]:
            if not isinstance(piece.producer, Empty):
                self.fill(target, piece)
        return out

    def update(self, op: Update) -> View:
        target = self.views[op.target]
        target = target if op in self.prepared else self.owner.writable(target, self.storages([op.piece]))
        self.fill(self.written_part(op, target, self.view(op.piece).lengths), op.piece)
        return target

    def branch(self, op: If) -> None:
        """A spare buffer that either branch would take over is given to both. The other frees it."""
        taken = consumed(op)
        wanted = self.storages(value for value in op.needs() if base(value) in taken)
        moved = [storage for storage in self.owner.owned if storage in wanted and self.owner.is_spare(storage)]

        def arm(body: Body) -> list[Value]:
            with self.entering(body) as owner:
                for storage in moved:
                    owner.own(storage)
                self.run()
                return self.finish(body.yielded)

        for storage in moved:
            self.owner.disown(storage)
        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        self.assign(op.outputs, _received(op.outputs, results), owned=True)

    def loop(self, op: Loop) -> None:
        count, starts = known(self[op.count]), [self.view(carry.start) for carry in op.carries]
        captures = op.body.captures()
        stacks = [self.stack_place(op, stack, captures) for stack in op.stacks]
        busy = self.storages([*captures, *(rows.tensor for rows in op.rows)])
        if isinstance(op, Map) and self.threads and is_threaded(op):
            totals: list[View] = []
            for start in starts:
                totals.append(
                    self.owner.writable(start, busy | {t.storage for t in totals}) if start.lengths else start
                )
            self.threads = False
            combiners = list(map(op.combiner, range(op.carried)))
            finals = in_tasks(op, combiners, count, totals, partial(self.iterations, op, stacks=stacks, busy=busy))
            self.threads = True
        else:
            finals = self.iterations(op, 0, count, starts, stacks, busy)
        self.assign(op.outputs[: op.carried], finals, owned=True)
        self.assign(op.outputs[op.carried :], stacks)

    def is_parallel(self, op: Map) -> bool:
        return not any(carry.start.shape for carry in op.carries)

    def keep_bounds(self, op: Loop) -> None:
        """A load would forget the bounds of a length on a tape, and they are what keeps buffers on the stack."""
        for source, argument in op.rows if isinstance(op, For) else ():
            if isinstance(source.producer, Loop) and argument.ty is INDEX and argument.bounds:
                least, greatest = argument.bounds
                self.bind([argument], [minimum(maximum(self[argument], least), greatest)])

    def iterations(
        self,
        op: Loop,
        first: Size,
        count: Size,
        starts: Sequence[View],
        stacks: Sequence[View],
        busy: set[Storage],
    ) -> list[View]:
        """Emit the loop for some of the iterations. Gives the last carries, whose buffers the caller owns."""
        arguments, yielded = [carry.argument for carry in op.carries], [carry.yielded for carry in op.carries]

        def iteration(i: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            position = i + first
            with self.entering(op.body) as owner:
                self.bind([op.index], [position])
                self.assign(arguments, _received(arguments, carried), owned=True)
                self.assign([r.argument for r in op.rows], [self.views[r.tensor].row(position) for r in op.rows])
                self.keep_bounds(op)
                targets = [stack.row(position) for stack in stacks]
                for (piece, _), target in zip(op.stacks, targets, strict=True):
                    if not target.combiner or piece.has_one_use():  # what is combined in cannot be read back
                        owner.destinations[piece] = target
                self.run()
                for stack, target in zip(op.stacks, targets, strict=True):
                    self.fill(target, stack.yielded)
                return self.finish(yielded)

        kind, parameters = type(op), op.parameters
        if isinstance(op, Map):
            independent = self.is_parallel(op)
            kind = memory.Parallel if independent else For
            parameters = combining([op.combiner(k) for k in range(op.carried)]) if independent else {}
        return _received(
            arguments, loop(kind, count, self.pass_on(arguments, starts, busy), (), iteration, **parameters)
        )
