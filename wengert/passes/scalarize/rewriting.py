"""The walk that gives each small tensor its elements, and passes them in and out of regions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce as fold_left
from typing import Any

import numpy as np

from wengert.dialects.builder import emit_one, index, known
from wengert.dialects.contraction import Dot, Reduce, identity
from wengert.dialects.control import For, If, Loop, Map, branch, loop, trip_count
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import Call, Function, call, function
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, Window, compose, element, row, write
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.primitives import accumulate, chain, multiply, where
from wengert.dialects.shapes import Barrier, Broadcast, Concatenate, Pack, Reshape, Transpose, empty, static_shape
from wengert.dialects.types import Type, scalar
from wengert.passes.aliasing import consumed
from wengert.passes.base import FunctionPass
from wengert.passes.prune import prune
from wengert.passes.scalarize.budget import LIMITS, SAMPLE_LIMITS, is_unrollable, over_budget, size_limit, wants_lanes
from wengert.passes.scalarize.registers import Place, fixed_places, place_of
from wengert.passes.scalarize.selects import selections
from wengert.passes.simplify import SMALL_SIGNATURE
from wengert.passes.work import elements, trips

Elements = Any
"""A NumPy object array of scalar values."""


def scalarize(source: Function) -> Function:
    return _Scalarize.run(source)


def _array(shape: Sequence[int], make: Callable[[tuple[int, ...]], Value]) -> Elements:
    result = np.empty(shape, object)
    for position in np.ndindex(*shape):
        result[position] = make(position)
    return result


def _place(window: Window, position: Sequence[int]) -> tuple[Size, ...]:
    return tuple(known(span.start) for span in compose(window, [Span(k) for k in position]))


def _is_fixed(place: Sequence[Size], value: Value) -> bool:
    """Whether a place is known and inside `value`. Behind a check that fails, a known one may be outside."""
    return all(isinstance(k, int) and 0 <= k < n for k, n in zip(place, static_shape(value), strict=True))


def _is_indexed(value: Value) -> bool:
    """Whether an element of `value` is chosen at run time. Such a tensor is better off in memory."""
    for user in value.users:
        if isinstance(user, Slice | Gather | Update | Scatter) and user.inputs[0] is value:
            if any(operand.dtype.kind == "i" and operand.constant is None for operand in user.inputs[1:]):
                return True
        elif isinstance(user, Loop):
            has_rows = trips(user) > LIMITS[0] and any(rows.tensor is value for rows in user.rows)
            if has_rows or any(carry.start is value and _is_indexed(carry.argument) for carry in user.carries):
                return True
    return False


def _is_overwritten(op: Op) -> bool:
    """Whether the operand's memory is later reused. Its elements must then be read now, and not when needed."""
    return any(op.inputs[0] in consumed(user) for user in op.inputs[0].users if user is not op)


class _Scalarize(FunctionPass):
    """A tensor may have its elements in `self.parts`, its tensor in `self.values`, or both. Each gives the other."""

    def __init__(self, source: Function) -> None:
        super().__init__(source)
        self.parts: dict[Value, Elements] = {}
        self.limit = size_limit(source.body, LIMITS)
        self.rolled = over_budget(source.body)
        self.has_lanes = True
        """Whether a loop here could have the SIMD lanes. Inside a map they are for its samples."""
        self.selections: set[Op] = set()
        self.registers: dict[Value, dict[Place, Value]] = {}
        """For a carried tensor that is touched at only a few places, what is there."""

    def __getitem__(self, old: Value) -> Value:
        if old not in self.parts:
            return super().__getitem__(old)
        parts = self.parts[old]
        return emit_one(Pack, list(parts.flat), old.ty) if parts.size else empty(parts.shape, old.dtype)

    def each(self, old: Iterable[Value]) -> list[Value]:
        return [self[value] for value in old]

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.parts.pop(before, None)
            super().bind([before], [after])

    def keep(self, old: Value, parts: Elements) -> None:
        if old.shape:
            self.parts[old] = parts
        else:
            self.bind([old], [parts.item()])

    def is_small(self, *values: Value, limit: int | None = None) -> bool:
        return all(value.ty.size is not None and value.ty.size <= (limit or self.limit) for value in values)

    def at_place(self, old: Value, place: Sequence[Size]) -> Value:
        if old in self.parts and _is_fixed(place, old):
            return self.parts[old][tuple(place)]
        return element(self[old], place) if old.shape else self[old]

    def elements(self, old: Value) -> Elements:
        return self.parts[old] if old in self.parts else _array(static_shape(old), lambda at: self.at_place(old, at))

    def window(self, spans: Window) -> list[Span]:
        return [Span(known(self.size(span.start)), span.step, span.length) for span in spans]

    def visit(self, op: Op) -> None:
        match op:
            case If() if op in self.selections:
                arms = [self.inline(body, ()) for body in op.bodies]
                self.bind(op.outputs, [where(self[op.condition], *pair) for pair in zip(*arms, strict=True)])
            case If():
                self.branch(op)
            case For() | Map() if self.is_short(op):
                self.unroll(op)
            case Loop():
                self.loop(op)
            case Call():
                self.call(op)
            case Slice() if op.source in self.registers:
                self.bind(op.outputs, [self.registers[op.source][place_of(op)]])
            case Update() if op.target in self.registers:
                held, place, piece = self.registers[op.target], place_of(op), self[op.piece]
                self.registers[op.result] = held | {place: accumulate(held[place], piece) if op.add else piece}
            case _ if self.only_moves_memory(op) or (self.has_lanes and wants_lanes(op)):
                self.bind(op.outputs, self.copy(op))
            case Update() | Scatter() if self.is_small(op.inputs[1]):
                self.write(op)
            case _:
                tensors = any(value.shape for value in (*op.inputs, *op.outputs))
                parts = self.rule(op) if tensors and len(op.outputs) == 1 and self.is_small(op.result) else None
                if parts is None:
                    self.bind(op.outputs, self.copy(op))
                else:
                    self.keep(op.result, parts)

    def only_moves_memory(self, op: Op) -> bool:
        """Whether `op` rearranges many elements, none of them in a register. Taking them apart would gain nothing."""
        if isinstance(op, Broadcast):  # one that only adds axes of length 1, as `stack` does, is a view at any size
            return bool(op.axes) and not op.repeats_elements and op.source not in self.parts and not _is_overwritten(op)
        moves = isinstance(op, Concatenate | Reshape | Slice | Transpose)
        return (
            moves and elements(op) > LIMITS[0] and self.parts.keys().isdisjoint(op.inputs) and not _is_overwritten(op)
        )

    def rule(self, op: Op) -> Elements | None:
        """The elements of a small result, unless it is made from large operands."""
        shape = static_shape(op.result)
        match op:
            case Slice():
                window = self.window(op.window)
                return _array(shape, lambda at: self.at_place(op.source, _place(window, at)))
            case Gather():
                return _array(shape, lambda at: self.at_place(op.source, self.indexed(op.indices, at)))
            case Reduce() | Dot(shared=False) if (
                self.is_small(*op.inputs, limit=4 * self.limit) and elements(op) <= 8 * self.limit
            ):
                return self.reduce(op) if isinstance(op, Reduce) else self.dot(op)
        if not self.is_small(*op.inputs):
            return None
        match op:
            case Elementwise():
                operands = [np.broadcast_to(self.elements(operand), shape) for operand in op.inputs]
                return _array(shape, lambda at: op.primitive(*(x[at] for x in operands), dtype=op.result.dtype))
            case Broadcast():
                new = [axis for axis in range(len(shape)) if axis not in op.axes]
                return np.broadcast_to(np.expand_dims(self.elements(op.source), new), shape)
            case Reshape() | Barrier():
                return self.elements(op.source).reshape(shape)
            case Transpose():
                return self.elements(op.source).transpose(op.order)
            case Concatenate():
                return np.concatenate([self.elements(piece) for piece in op.arguments], op.axis)
            case Pack():
                return _array([len(op.inputs)], lambda at: self[op.inputs[at[0]]]).reshape(shape)
        return None

    def indexed(self, indices: Sequence[Value], position: Sequence[int]) -> tuple[Size, ...]:
        rank = indices[0].ndim
        return (*(known(self.at_place(i, position[:rank])) for i in indices), *position[rank:])

    def reduce(self, op: Reduce) -> Elements:
        source = self.elements(op.source).transpose([*op.kept, *op.axes])
        combine, start = PRIMITIVES[op.combiner], identity(op.combiner, op.result.dtype)

        def total(position: tuple[int, ...]) -> Value:
            return fold_left(combine, list(source[position].flat) or [start])

        return _array(static_shape(op.result), total)

    def dot(self, op: Dot) -> Elements:
        (left, right, out), lengths = op.labels, dict(zip(op.labels[0], static_shape(op.left), strict=True))
        summed = [label for label in left if label not in out]
        a, b, times = self.elements(op.left), self.elements(op.right), chain if op.chain else multiply

        def total(position: tuple[int, ...]) -> Value:
            result = identity("accumulate", op.result.dtype)
            for rest in np.ndindex(*(lengths[label] for label in summed)):
                at = dict(zip([*out, *summed], position + rest, strict=True))
                result = accumulate(result, times(a[tuple(at[k] for k in left)], b[tuple(at[k] for k in right)]))
            return result

        return _array(static_shape(op.result), total)

    def write(self, op: Update | Scatter) -> None:
        pieces = self.elements(op.inputs[1])
        if isinstance(op, Update):
            window = self.window(op.window_for(pieces.shape))
            places = [_place(window, position) for position in np.ndindex(*pieces.shape)]
        else:
            places = [self.indexed(op.indices, position) for position in np.ndindex(*pieces.shape)]
        if self.is_small(op.target) and all(_is_fixed(place, op.target) for place in places):
            parts = self.elements(op.target).copy()
            for place, piece in zip(places, pieces.flat, strict=True):
                parts[place] = accumulate(parts[place], piece) if op.add else piece
            self.keep(op.result, parts)
        else:
            target = self[op.target]
            for place, piece in zip(places, pieces.flat, strict=True):
                target = write(target, [Span(k) for k in place], piece, op.add)
            self.bind([op.result], [target])

    # Regions take and give the elements of small tensors.

    def flatten(self, values: Iterable[Value], split: Iterable[bool]) -> list[Value]:
        pairs = zip(values, split, strict=True)
        return [part for value, flag in pairs for part in (self.elements(value).flat if flag else [self[value]])]

    def unflatten(self, old: Iterable[Value], split: Iterable[bool], new: Iterable[Value]) -> None:
        rest = iter(new)
        for value, flag in zip(old, split, strict=True):
            if flag:
                self.keep(value, _array(static_shape(value), lambda _: next(rest)))
            else:
                self.bind([value], [next(rest)])

    def branch(self, op: If) -> None:
        split = [self.is_small(result) and not _is_indexed(result) for result in op.outputs]

        def arm(body: Body) -> list[Value]:
            self.walk(body)
            return self.flatten(body.yielded, split)

        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        self.unflatten(op.outputs, split, results)

    @contextmanager
    def inside(self, op: Loop) -> Iterator[None]:
        outer = self.limit, self.has_lanes
        if isinstance(op, Map):
            self.limit, self.has_lanes = size_limit(op.body, SAMPLE_LIMITS), False
        yield
        self.limit, self.has_lanes = outer

    def loop(self, op: Loop) -> None:
        carries = op.carries
        self.selections |= selections(op)
        with self.inside(op):
            split = [self.is_small(carry.start) and not _is_indexed(carry.argument) for carry in carries]
        held = {} if isinstance(op, Map) else {k: fixed_places(op, c) for k, c in enumerate(carries) if not split[k]}
        held = {k: places for k, places in held.items() if places}
        kept = [k for k in range(op.carried) if k not in held]
        positions = [k for k in kept for _ in range((carries[k].start.ty.size or 0) if split[k] else 1)]
        layout, count = [split[k] for k in kept], len(positions)
        slots = [(carries[k], place) for k, places in held.items() for place in places]

        def trip(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            self.bind([op.index, *(each.argument for each in op.rows)], [position, *rows])
            self.unflatten((carries[k].argument for k in kept), layout, carried)
            for (carry, place), value in zip(slots, carried[count:], strict=True):
                self.registers.setdefault(carry.argument, {})[place] = value
            with self.inside(op):
                self.walk(op.body)
            following = self.flatten((carries[k].yielded for k in kept), layout)
            following += [self.registers[carry.yielded][place] for carry, place in slots]
            return following + self.each(stack.yielded for stack in op.stacks)

        starts = self.flatten((carries[k].start for k in kept), layout)
        starts += [element(self[carry.start], list(map(self.size, place))) for carry, place in slots]
        tensors = self.each(rows.tensor for rows in op.rows)
        parameters = op.parameters_for(positions)
        results = loop(type(op), trip_count(op, self), starts, tensors, trip, resizes=True, **parameters)
        self.unflatten((carries[k].result for k in kept), layout, results)
        self.bind([carries[k].result for k in held], self.each(carries[k].start for k in held))
        for (carry, place), value in zip(slots, results[count:], strict=False):
            self.bind([carry.result], [write(self[carry.result], [Span(self.size(k)) for k in place], value)])
        self.bind(op.outputs[op.carried :], results[len(starts) :])

    def is_short(self, op: Loop) -> bool:
        if not is_unrollable(op) or op in self.rolled or (self.has_lanes and wants_lanes(op)):
            return False
        count = trips(op)
        inner_loops = [inner for inner in op.body.nested() if isinstance(inner, Loop)]
        nested = any(
            count * trips(inner) > max(self.limit, LIMITS[0]) or not self.is_short(inner) for inner in inner_loops
        )
        return not nested and self.is_small(*(stack.result for stack in op.stacks), limit=SAMPLE_LIMITS[0])

    def unroll(self, op: For | Map) -> None:
        order = range(int(op.count.constant))[:: -1 if isinstance(op, For) and op.reverse else 1]
        split = [self.is_small(carry.start) for carry in op.carries]
        state = self.flatten((carry.start for carry in op.carries), split)
        pieces: dict[int, list[Elements]] = {}
        for k in order:
            self.bind([op.index], [index(k)])
            self.unflatten((carry.argument for carry in op.carries), split, state)
            for source, argument in op.rows:
                if source in self.parts:
                    self.keep(argument, self.parts[source][k, ...])
                else:
                    self.bind([argument], [row(self[source], k)])
            self.walk(op.body)
            state = self.flatten((carry.yielded for carry in op.carries), split)
            pieces[k] = [self.elements(stack.yielded) for stack in op.stacks]
        self.unflatten(op.outputs[: op.carried], split, state)
        for position, (_, result) in enumerate(op.stacks):
            self.keep(result, np.stack([pieces[k][position] for k in sorted(order)]))

    def call(self, op: Call) -> None:
        callee = op.callee.variant(scalarize, lambda: _function(op.callee))
        results = call(callee, self.flatten(op.inputs, _passed_apart(op.inputs)))
        self.unflatten(op.outputs, _passed_apart(op.outputs), results)


def _passed_apart(values: Iterable[Value]) -> list[bool]:
    return [value.ty.size is not None and value.ty.size <= SMALL_SIGNATURE for value in values]


def _function(callee: Function) -> Function:
    body = callee.body
    split = _passed_apart(body.arguments)

    def build(arguments: Sequence[Value]) -> list[Value]:
        rewriter = _Scalarize(callee)
        rewriter.has_lanes = False  # a map may call it
        rewriter.unflatten(body.arguments, split, arguments)
        rewriter.walk(body)
        return rewriter.flatten(body.yielded, _passed_apart(body.yielded))

    types: list[Type] = []
    for argument, flag in zip(body.arguments, split, strict=True):
        types += [scalar(argument.dtype)] * (argument.ty.size or 0) if flag else [argument.ty]
    result = function(callee.symbol, types, build, callee.location)
    prune(result.body)
    return result
