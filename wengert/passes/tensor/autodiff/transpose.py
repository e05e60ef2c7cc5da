"""Transposition: run linear code backwards, from the cotangents of its results to those of its arguments.

Each linear value has one running cotangent. The transpose of a read adds into it in place, and branches and
loops take it in and hand it back, so reading one element costs one addition however large the array is.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from wengert.dialects.builder import emit
from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import For, If, Loop, Map, branch, loop, trip_count
from wengert.dialects.derivatives import Adjoint, Checkpoint
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call, function
from wengert.dialects.indexing import (
    Gather,
    Scatter,
    Slice,
    Span,
    Update,
    Window,
    along,
    gather,
    read,
    row,
    same_window,
    scatter,
    write,
)
from wengert.dialects.ir import Body, Extent, Op, Size, Value, types_of
from wengert.dialects.linalg import SolveTriangular, SwapRows, flipped, solve_triangular, swap_rows
from wengert.dialects.primitives import accumulate, cast, chain, equal, where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Pack,
    Reshape,
    Transpose,
    assume_shape,
    barrier,
    broadcast,
    concatenate,
    conform,
    empty,
    full,
    inverse_order,
    iota,
    is_zero,
    product,
    reshape,
    shape_assumption,
    sizes,
    transpose,
    zeros_like,
)
from wengert.dialects.types import I64
from wengert.passes.tensor.autodiff.split import not_linear


def transposed(body: Body, cotangents: Sequence[Value]) -> list[Value]:
    """Emit the transpose of a region that is linear in its arguments."""
    sweep = _Sweep(Rewriter(), set(body.arguments))
    sweep.run(body, cotangents)
    return sweep.totals(body.arguments)


class _Sweep:
    """One region, transposed. Its known ops are copied first, in order, and `known` maps their results."""

    def __init__(self, known: Rewriter, linear: set[Value], running: dict[Value, Value] | None = None) -> None:
        self.known = known
        self.linear = linear
        self.running = running or {}
        self.local: set[Op] = set()

    def run(self, body: Body, cotangents: Iterable[Value | None]) -> None:
        ops = []
        for op in body:
            if self.linear.isdisjoint(op.needs()):
                self.known.walk([op])
            else:
                self.linear.update(op.outputs)
                ops.append(op)
        self.local.update(ops)
        for value, cotangent in zip(body.yielded, cotangents, strict=True):
            if cotangent is not None and value in self.linear:
                self.add(value, self.tied(cotangent, value))
        for op in reversed(ops):
            arriving = [self.running.pop(value, None) for value in op.outputs]
            if any(arriving):
                with self.known.at(op):
                    self.transpose(op, arriving)

    def lengths(self, value: Value) -> list[Size]:
        """The lengths of a linear value, in known terms."""
        return [self._length(extent) for extent in value.extents]

    def _length(self, extent: Size | Extent) -> Size:
        if not isinstance(extent, Extent):
            return self.known.size(extent)
        if extent.tensor not in self.linear:
            return sizes(self.known[extent.tensor])[extent.axis]
        named = shape_assumption(extent.tensor)
        assert named is not None, "forward mode ties each tangent that crosses a region's boundary"
        return self.known.size(named.sizes[extent.axis])

    def zeros(self, value: Value) -> Value:
        return conform(full(self.lengths(value), 0, value.dtype), value.shape)

    def dense(self, values: Iterable[Value], cotangents: Iterable[Value | None]) -> list[Value]:
        return [cotangent or self.zeros(value) for value, cotangent in zip(values, cotangents, strict=True)]

    def totals(self, values: Sequence[Value]) -> list[Value]:
        return self.dense(values, map(self.running.get, values))

    def change(self, value: Value, edit: Callable[[Value], Value]) -> None:
        """Replace the running cotangent of `value` by `edit` of it. A view edits that of its source."""
        op = value.producer if value.producer in self.local else None
        match op:
            case AssumeShape():
                self.change(op.source, edit)
            case Reshape():
                self.change(op.source, lambda ct: reshape(edit(reshape(ct, self.lengths(value))), sizes(ct)))
            case Transpose():
                self.change(op.source, lambda ct: _edited_as(op.order, ct, edit))
            case _:
                total = self.running[value] = edit(self.totals([value])[0])
                if value.name_hint and not total.name_hint and total.producer and total.producer.cost:
                    total.name_hint = value.name_hint

    def add(self, value: Value, cotangent: Value | None) -> None:
        if cotangent is not None and value in self.linear and not is_zero(cotangent):
            term = reduce(cotangent) if not value.shape else cotangent  # undoes an implicit broadcast
            self.change(value, lambda total: term if is_zero(total) else accumulate(total, term))

    def transpose(self, op: Op, arriving: Sequence[Value | None]) -> None:
        match op:
            case If():
                self.branch(op, arriving)
            case Loop():
                self.loop(op, arriving)
            case Call():
                self.call(op, self.dense(op.outputs, arriving))
            case Checkpoint():
                self.checkpoint(op, arriving)
            case Adjoint():
                cotangents = self.known.inline(op.body, self.dense(op.outputs, arriving))
                for operand, cotangent in zip(op.inputs, cotangents, strict=True):
                    self.add(operand, cotangent)
            case Slice() | Gather():
                self.read(op, *self.dense(op.outputs, arriving))
            case _:
                (cotangent,) = self.dense(op.outputs, arriving)
                for position, operand in reversed(list(enumerate(op.inputs))):
                    if operand in self.linear:
                        self.add(operand, self.share(op, position, cotangent))

    def window(self, op: Slice | Update) -> list[Span]:
        return self.known.window(op.window if isinstance(op, Slice) else op.window_for(self.lengths(op.piece)))

    def read(self, op: Slice | Gather, cotangent: Value) -> None:
        if isinstance(op, Slice):
            self.change(op.source, lambda total: _added(total, self.window(op), cotangent))
        else:
            self.change(op.source, lambda total: scatter(total, self.known.each(op.indices), cotangent, add=True))

    def share(self, op: Op, position: int, ct: Value) -> Value:
        """The cotangent of one operand, given that of the result."""
        operands = self.known.each(op.inputs)
        match op:
            case Elementwise():
                return self.elementwise(op, position, operands, ct)
            case Barrier():
                return ct
            case Broadcast():
                return reduce(ct, [axis for axis in range(ct.ndim) if axis not in op.axes])
            case Reduce(combiner="accumulate"):
                return broadcast(ct, self.lengths(op.source), op.kept)
            case Dot() if op.inputs[1 - position] not in self.linear:
                labels = op.labels
                return dot(ct, operands[1 - position], [labels[2], labels[1 - position], labels[position]], chain=True)
            case SolveTriangular() if op.matrix not in self.linear:
                return solve_triangular(flipped(operands[0]), ct, not op.lower, op.unit, chain=True)
            case SwapRows():
                return swap_rows(operands[0], ct, not op.reverse)
            case HostCall() if self.linear.isdisjoint(op.inputs[:-1]):
                swapped = {**op.parameters, "function": op.transposed, "transposed": op.function}
                return emit(HostCall, [*operands[:-1], ct], [ct.ty], swapped)[0]
            case Pack():
                return row(reshape(ct, [len(operands)]), position)
            case Concatenate():
                *before, length = [self.lengths(piece)[op.axis] for piece in op.inputs[: position + 1]]
                return read(ct, along(ct, op.axis, Span(sum(before), 1, length)))
            case Update() if position:
                return read(ct, self.window(op))
            case Update():
                return ct if op.add else write(ct, self.window(op), self.zeros(op.piece))
            case Scatter() if position:
                return gather(ct, operands[2:]) if op.add else _gather_last_writes(ct, operands[2:])
            case Scatter():
                return ct if op.add else scatter(ct, operands[2:], self.zeros(op.pieces))
        raise not_linear(op)

    def elementwise(self, op: Elementwise, position: int, operands: Sequence[Value], ct: Value) -> Value:
        match op.primitive.name:
            case "add" | "subtract" if np.any(op.inputs[1 - position].constant):
                raise not_linear(op)
            case "add" | "accumulate":
                return ct
            case "subtract":
                return -ct if position else ct
            case "negative":
                return -ct
            case "multiply" | "fusible_multiply" | "chain" if op.inputs[1 - position] not in self.linear:
                return chain(ct, operands[1 - position])
            case "divide" if not position and op.inputs[1] not in self.linear:
                return chain(ct, 1 / operands[1])
            case "where" if position:
                return where(operands[0], ct, 0) if position == 1 else where(operands[0], 0, ct)
            case "convert" if op.result.dtype.kind == "f":
                return cast(ct, op.inputs[0].dtype)
        raise not_linear(op)

    def captured(self, op: Op) -> list[Value]:
        """The linear values that `op`'s regions use from outside."""
        return [v for v in dict.fromkeys(v for body in op.bodies for v in body.captures()) if v in self.linear]

    def lend(self, values: Sequence[Value]) -> list[Value]:
        """Take the running cotangents of `values`, for a region to go on with. `add` brings them back."""
        taken: list[Value] = []

        def take(total: Value) -> Value:
            taken.append(total)
            return zeros_like(total)

        for value in values:
            self.change(value, take)
        return taken

    def branch(self, op: If, arriving: Sequence[Value | None]) -> None:
        captured = self.captured(op)
        totals = self.lend(captured)

        def arm(body: Body) -> list[Value]:
            inner = _Sweep(self.known, self.linear, dict(zip(captured, totals, strict=True)))
            inner.run(body, arriving)
            return inner.totals(captured)

        results = branch(self.known[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        for value, total in zip(captured, results, strict=True):
            self.add(value, self.tied(total, value))

    def checkpoint(self, op: Checkpoint, arriving: Sequence[Value | None]) -> None:
        """Its known ops run again here, and not at the start of the sweep, so their results are short-lived."""
        captured = self.captured(op)
        inner = _Sweep(self.known, self.linear, dict(zip(captured, self.lend(captured), strict=True)))
        inner.run(op.body, arriving)
        for value, total in zip(captured, inner.totals(captured), strict=True):
            self.add(value, total)

    def loop(self, op: Loop, arriving: Sequence[Value | None]) -> None:
        if not isinstance(op, For | Map):
            raise not_linear(op)
        carries, captured = op.carries, self.captured(op)
        finals = self.dense(op.outputs[: op.carried], arriving[: op.carried])
        # Every sample of a map sees the same cotangent of an accumulator. In a `for` it changes on each iteration.
        threaded = 0 if isinstance(op, Map) else op.carried
        known_rows = [rows for rows in op.rows if rows.tensor not in self.linear]
        linear_rows = [rows for rows in op.rows if rows.tensor in self.linear]
        stacks = arriving[op.carried :]
        self.linear.update([carry.argument for carry in carries] + [rows.argument for rows in linear_rows])

        def iteration(position: Value, carried: list[Value], taken: list[Value]) -> list[Value]:
            self.known.bind([op.index, *(rows.argument for rows in known_rows)], [position, *taken[: len(known_rows)]])
            totals = [self.tied(total, value) for total, value in zip(carried[threaded:], captured, strict=True)]
            inner = _Sweep(self.known, self.linear, dict(zip(captured, totals, strict=True)))
            rest = iter(taken[len(known_rows) :])
            inner.run(op.body, [*carried[:threaded], *finals[threaded:], *(ct and next(rest) for ct in stacks)])
            arguments = [carry.argument for carry in carries[:threaded]]
            pieces = inner.totals([rows.argument for rows in linear_rows])
            return inner.totals([*arguments, *captured]) + list(map(assume_shape, pieces, row_lengths))

        row_lengths = [self.lengths(rows.tensor)[1:] for rows in linear_rows]
        starts = finals[:threaded] + self.lend(captured)
        tensors = self.known.each(rows.tensor for rows in known_rows) + [ct for ct in stacks if ct is not None]
        parameters = {"reverse": not op.reverse} if isinstance(op, For) else {"directions": op.directions}
        results = loop(type(op), trip_count(op, self.known), starts, tensors, iteration, resizes=True, **parameters)
        targets = [carry.start for carry in carries] + captured + [rows.tensor for rows in linear_rows]
        for value, cotangent in zip(targets, finals[threaded:] + results, strict=True):
            if value in self.linear:
                self.add(value, self.tied(conform(cotangent, value.shape), value))

    def tied(self, cotangent: Value, value: Value) -> Value:
        """A cotangent that has crossed a region's boundary, with its lengths named again."""
        return assume_shape(cotangent, self.lengths(value))

    def call(self, op: Call, cotangents: Sequence[Value]) -> None:
        flags = tuple(operand in self.linear for operand in op.inputs)
        callee = op.callee.variant((transposed, flags), lambda: _function(op.callee, flags))
        known = self.known.each(operand for operand in op.inputs if operand not in self.linear)
        linear = [operand for operand in op.inputs if operand in self.linear]
        for operand, cotangent in zip(linear, call(callee, [*known, *cotangents]), strict=True):
            self.add(operand, cotangent)


def _function(callee: FuncOp, flags: Sequence[bool]) -> FuncOp:
    body = callee.body
    known = [argument for argument, flag in zip(body.arguments, flags, strict=True) if not flag]
    linear = [argument for argument, flag in zip(body.arguments, flags, strict=True) if flag]

    def build(arguments: Sequence[Value]) -> list[Value]:
        sweep = _Sweep(Rewriter(dict(zip(known, arguments, strict=False))), set(linear))
        sweep.run(body, arguments[len(known) :])
        return sweep.totals(linear)

    return function(f"{callee.symbol}_transposed", types_of([*known, *body.yielded]), build, callee.location)


def _edited_as(order: Sequence[int], total: Value, edit: Callable[[Value], Value]) -> Value:
    """Edit a transposed view of `total`. A scatter into zeros must not set the layout for all that follows it."""
    edited = edit(transpose(total, order))
    result = transpose(edited, inverse_order(order))
    return barrier(result) if is_zero(total) and isinstance(edited.producer, Scatter) else result


def _added(total: Value, window: Window, piece: Value) -> Value:
    """Where an array was shortened, its cotangent is lengthened. That happens in place, as the shortening did.

    Where a window was read and then overwritten, its cotangent is replaced, rather than cleared and added to.
    """
    last = total.producer
    is_cleared = isinstance(last, Update) and not last.add and is_zero(last.piece) and not any(total.users)
    if isinstance(last, Update) and is_cleared and same_window(last.window, window):
        return write(last.target, window, piece)
    if is_zero(total) and total.shape[:1] == piece.shape[:1] == (None,):
        (length, *others), kept = sizes(total), sizes(piece)[0]
        if piece.ty is total.ty and same_window(window, along(total, 0, Span(0, 1, kept))):
            return assume_shape(concatenate([piece, full([length - kept, *others], 0, total.dtype)]), sizes(total))
    return write(total, window, piece, add=True)


def _gather_last_writes(cotangent: Value, indices: Sequence[Value]) -> Value:
    """Of several writes to one place only the last one counts, so only it gets the cotangent."""
    lengths = sizes(indices[0])
    order = reshape(iota(product(lengths)), lengths)
    winners = scatter(empty(sizes(cotangent)[: len(indices)], I64), indices, order)
    taken = gather(cotangent, indices)
    return where(broadcast(equal(gather(winners, indices), order), sizes(taken), range(len(lengths))), taken, 0)
