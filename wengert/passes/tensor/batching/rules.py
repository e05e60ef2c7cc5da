"""The batching rules: each op of a map's body on the whole batch at once, with the batch as a new first axis."""

import string
from collections.abc import Iterable, Sequence

from wengert.dialects.builder import emit
from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import If, Loop, Map, branch, deciders, loop, trip_count
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, call, function
from wengert.dialects.indexing import (
    Gather,
    Scatter,
    Slice,
    Span,
    Update,
    gather,
    read,
    scatter,
    whole,
    write,
)
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.linalg import Factorization, RowOperation
from wengert.dialects.primitives import accumulate, negative
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Pack,
    Reshape,
    Sized,
    Transpose,
    assume_shape,
    barrier,
    broadcast,
    concatenate,
    conform,
    full,
    iota,
    is_zero,
    move_axis,
    reshape,
    shape_of,
    sizes,
    static_shape,
    transpose,
)
from wengert.passes.analysis.aliasing import appends


def _callee_varying(op: Call, varying: set[Value]) -> set[Value]:
    pairs = zip(op.callee.body.arguments, op.inputs, strict=True)
    return content_dependents(op.callee.body, [argument for argument, operand in pairs if operand in varying])


def _must_be_shared(op: Op) -> Sequence[Value]:
    """The operands that decide a path, a length or a window."""
    match op:
        case Loop() | If():
            return deciders(op)
        case Slice() | Factorization():
            return op.inputs[1:]
        case Update():
            return op.starts
        case Sized():
            return op.inputs[len(op.arguments) :]
    return op.inputs if op.own_effect or isinstance(op, HostCall) else ()


def can_batch(body: Body, varying: set[Value]) -> bool:
    return all(
        can_batch(op.callee.body, _callee_varying(op, varying))
        if isinstance(op, Call)
        else varying.isdisjoint(_must_be_shared(op))
        for op in body.nested()
    )


def _total(value: Value, axis: int = 0) -> Value:
    """The sum over the batch. A batch of outer products, the usual term of a gradient, becomes one product."""
    op = value.producer
    if is_zero(value):
        return full([length for k, length in enumerate(sizes(value)) if k != axis], 0, value.dtype)
    if isinstance(op, accumulate.op | negative.op) and all(term.shape for term in op.inputs):
        return op.primitive(*(_total(term, axis) for term in op.inputs))
    if isinstance(op, Transpose):
        own = op.order[axis]
        return transpose(_total(op.source, own), [k - (k > own) for k in op.order if k != own])
    if isinstance(op, Dot):
        label = op.labels[2][axis]
        if all(label in term for term in op.labels):
            return dot(op.left, op.right, [*op.labels[:2], op.labels[2].replace(label, "")], op.chain)
        if op.chain and min(map(len, op.labels[:2])) > 1:  # a shared factor multiplies the sum, and not each term
            pairs = zip(op.inputs, op.labels, strict=False)
            left, right = (_total(operand, term.index(label)) if label in term else operand for operand, term in pairs)
            return dot(left, right, [term.replace(label, "") for term in op.labels], chain=True)
    return reduce(value, [axis])


def unused_label(op: Dot) -> str:
    return next(letter for letter in string.ascii_letters if letter not in op.spec)


def _shifted(axes: Iterable[int]) -> list[int]:
    return [axis + 1 for axis in axes]


def _swapped(value: Value) -> Value:
    return move_axis(value, 0, 1)


class Batcher(Rewriter):
    """A value in `varying` becomes a batch. Every other value is shared, and computed once."""

    def __init__(self, count: Size, varying: set[Value]) -> None:
        super().__init__()
        self.count = count
        self.varying = varying

    def run(self, body: Body, first: Size, starts: Sequence[Value], tensors: Sequence[Value]) -> list[Value]:
        """The results of a map with this body, whose indices start at `first`."""
        zeros = [full([self.count, *sizes(start)], 0, start.dtype) for start in starts]
        rows = [self.taken(conform(rows, shape_of([self.count]) + rows.shape[1:])) for rows in tensors]
        self.inline(body, [iota(self.count) + first, *zeros, *rows])
        results = [self.full(value) for value in body.yielded]
        totals = [accumulate(start, _total(value)) for start, value in zip(starts, results, strict=False)]
        return totals + results[len(starts) :]

    def taken(self, rows: Value) -> Value:
        """An operand of the map, as the rules should see it."""
        return rows

    def full(self, old: Value) -> Value:
        """`old` as a batch, even if it is shared."""
        new = self[old]
        return new if old in self.varying else broadcast(new, [self.count, *sizes(new)], _shifted(range(new.ndim)))

    def lengths(self, op: Sized) -> list[Size]:
        return [self.count, *map(self.size, op.sizes)]

    def window_of_all(self, spans: Iterable[Span]) -> list[Span]:
        return [whole(self.count), *self.window(spans)]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Dim) and op.source in self.varying:
            return emit(Dim, [self[op.source]], [op.result.ty], {"axis": op.axis + 1})
        if self.varying.isdisjoint(op.needs()):
            return self.copy(op)
        match op:
            case If():
                return self.branch(op)
            case Loop():
                return self.loop(op)
            case Call():
                return self.call(op)
        batched = self.rule(op)
        return self.by_samples(op) if batched is None else [batched]

    def by_samples(self, op: Op) -> Sequence[Value]:
        """An op with no rule is run for each sample."""
        batches = [operand for operand in dict.fromkeys(op.inputs) if operand in self.varying]

        def sample(_: Value, __: list[Value], rows: list[Value]) -> Sequence[Value]:
            operands = zip([*op.inputs, *batches], [*self.each(op.inputs), *rows], strict=True)
            return Rewriter(dict(operands)).copy(op)

        return loop(Map, self.count, (), self.each(batches), sample)

    def call(self, op: Call) -> Sequence[Value]:
        """For a static count the callee is batched once for all its callers, and otherwise in line."""
        body, operands = op.callee.body, self.each(op.inputs)

        def build(arguments: Sequence[Value]) -> list[Value]:
            inner = Batcher(self.count, _callee_varying(op, self.varying))
            inner.inline(body, arguments)
            # A result that depends only on an argument's length varies for the caller, but not inside.
            pairs = zip(body.yielded, op.outputs, strict=True)
            return [inner.full(value) if result in self.varying else inner[value] for value, result in pairs]

        if isinstance(self.count, Value):
            return build(operands)
        types, symbol = types_of(operands), f"{op.callee.symbol}_batched"
        callee = op.callee.variant((Batcher, self.count, *types), lambda: function(symbol, types, build, op.location))
        return call(callee, operands)

    def rule(self, op: Op) -> Value | None:
        first = self[op.inputs[0]]
        match op:
            case Elementwise():
                return op.primitive(*self.spread(op), dtype=op.result.dtype)
            case Barrier():
                return barrier(first)
            case AssumeShape() if self.is_turned(op.result) and isinstance(first.producer, Transpose):
                count, length, *rest = self.lengths(op)
                return _swapped(assume_shape(_swapped(first), [length, count, *rest]))
            case AssumeShape():
                return assume_shape(first, self.lengths(op))
            case Broadcast():
                return broadcast(first, self.lengths(op), [0, *_shifted(op.axes)])
            case Reshape():
                return reshape(first, self.lengths(op))
            case Transpose():
                return transpose(first, [0, *_shifted(op.order)])
            case Concatenate() if appends(op):
                return _swapped(concatenate([_swapped(self.full(piece)) for piece in op.arguments]))
            case Concatenate():
                return concatenate([self.full(piece) for piece in op.arguments], op.axis + 1)
            case Pack():
                columns = [reshape(self.full(scalar), [self.count, 1]) for scalar in op.inputs]
                return reshape(concatenate(columns, 1), [self.count, *static_shape(op.result)])
            case Slice():
                return read(first, self.window_of_all(op.window))
            case Update():
                piece = self.full(op.piece)
                return write(self.full(op.target), self.window_of_all(op.window_for(sizes(piece)[1:])), piece, op.add)
            case Gather() if op.source not in self.varying:
                return gather(first, [self.full(i) for i in op.indices])
            case Gather():
                return gather(first, self.indices(op.indices))
            case Scatter() if self.is_turned(op.result):
                samples, leading, *others = self.indices(op.indices)
                target = _swapped(self.full(op.target))
                return _swapped(scatter(target, [leading, samples, *others], self.full(op.pieces), op.add))
            case Scatter():
                return scatter(self.full(op.target), self.indices(op.indices), self.full(op.pieces), op.add)
            case Reduce():
                return reduce(first, _shifted(op.axes), op.combiner)
            case RowOperation() if op.inputs[0] not in self.varying:
                return self.more_sides(op)
            case Dot():
                return dot(first, self[op.right], self.labels(op), op.chain)
        return None

    def more_sides(self, op: RowOperation) -> Value:
        """The samples' right-hand sides, side by side."""
        sides = _swapped(self[op.sides])
        rows, count, columns = sizes(sides)
        joined = reshape(sides, [rows, count * columns])
        (result,) = emit(type(op), [self[op.inputs[0]], joined], [joined.ty], op.parameters)
        return _swapped(reshape(result, [rows, count, columns]))

    def labels(self, op: Dot) -> list[str]:
        terms = zip(op.labels, (*op.inputs, op.result), strict=True)
        return [unused_label(op) + term if value in self.varying else term for term, value in terms]

    def spread(self, op: Elementwise) -> list[Value]:
        """The operands, as batches of one shape."""
        model = next((operand for operand in op.inputs if operand.shape), None)

        def widened(old: Value) -> Value:
            if old.shape or model is None:
                return self.full(old)
            return broadcast(self.full(old), sizes(self.full(model)), [0])

        return list(map(widened, op.inputs))

    def indices(self, old: Sequence[Value]) -> list[Value]:
        batches = [self.full(value) for value in old]
        return [broadcast(iota(self.count), sizes(batches[0]), [0]), *batches]

    def is_turned(self, old: Value) -> bool:
        """Whether the batch is stored as the second axis, so that the first can grow and shrink in place."""
        return old in self.varying and old.shape[:1] == (None,)

    def leaving(self, old: Value, model: Value) -> Value:
        """`old` in the form that it needs to cross a region's boundary, and become `model`."""
        new = self.full(old) if model in self.varying else self[old]
        return _swapped(new) if self.is_turned(model) else new

    def arrived(self, old: Value, new: Value) -> Value:
        """Restate the batch's length and its place, on a value that has crossed a region's boundary."""
        if old not in self.varying:
            return new
        lengths = sizes(new)
        lengths[self.is_turned(old)] = self.count
        return _swapped(assume_shape(new, lengths)) if self.is_turned(old) else assume_shape(new, lengths)

    def branch(self, op: If) -> Sequence[Value]:
        def arm(body: Body) -> list[Value]:
            self.walk(body)
            return list(map(self.leaving, body.yielded, op.outputs))

        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        return list(map(self.arrived, op.outputs, results))

    def loop(self, op: Loop) -> Sequence[Value]:
        def by_iteration(old: Value, new: Value) -> Value:
            return _swapped(new) if old in self.varying else new

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            arguments = map(self.arrived, op.body.arguments[1:], carried)
            self.inline(op.body, [position, *arguments, *rows])
            following = [self.leaving(carry.yielded, carry.argument) for carry in op.carries]
            return following + [self.full(y) if stack in self.varying else self[y] for y, stack in op.stacks]

        starts = [self.leaving(carry.start, carry.argument) for carry in op.carries]
        tensors = [by_iteration(rows.tensor, self[rows.tensor]) for rows in op.rows]
        results = loop(type(op), trip_count(op, self), starts, tensors, iteration, resizes=True, **op.parameters)
        stacks = map(by_iteration, op.outputs[op.carried :], results[op.carried :])
        return [*map(self.arrived, op.outputs[: op.carried], results), *stacks]
