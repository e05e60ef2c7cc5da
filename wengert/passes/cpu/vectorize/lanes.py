"""Widening: one iteration of a loop is rewritten as an iteration in each lane.

A value is *uniform* and stays a scalar, or *affine* (an index that moves by a uniform stride from lane to lane) and
stays a scalar too, or it is a vector. Where lanes diverge, a mask says which are active. Masked code runs only if
some lane is active, so a lane never starts a loop or a uniform access that no sample would have reached.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from wengert.dialects.builder import constant, emit, emit_one, index, known
from wengert.dialects.control import For, If, Loop, Unordered, While, branch, loop
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call, function
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.loop import (
    Access,
    Alloc,
    ForeignCall,
    Grow,
    LaneIndex,
    Load,
    Store,
    across_lanes,
    alloc,
    any_lane,
    free,
    load,
    splat,
    store,
)
from wengert.dialects.primitives import equal, minimum, where
from wengert.dialects.ranges import LONGEST, may_overflow
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import BOOL, I64, vector
from wengert.passes.analysis.cost import work
from wengert.passes.cpu.vectorize.variance import diverges, is_flag, varying_values
from wengert.passes.thresholds import thresholds


def lane_index(width: int) -> Value:
    return emit_one(LaneIndex, (), vector(I64, width))


class Widener(Rewriter):
    """For an affine value, `self[old]` is lane 0's, and `self.strides[old]` is its stride."""

    def __init__(self, values: dict[Value, Value], width: int, varying: set[Value], last: Size) -> None:
        super().__init__(values)
        self.width = width
        self.varying = varying
        self.last = last
        self.strides: dict[Value, Size] = {}
        self.mask: Value | None = None

    def count_from(self, old: Value, first: Value) -> None:
        self.bind([old], [first])
        self.strides[old] = 1

    def data(self, old: Value) -> Value:
        """`old` as a vector, or as a scalar if it is uniform."""
        if old not in self.strides:
            return self[old]
        lanes = lane_index(self.width)
        return self[old] + (lanes if self.last == self.width - 1 else minimum(lanes, self.last)) * self.strides[old]

    def wide(self, old: Value) -> Value:
        return splat(self.data(old), self.width)

    def like(self, old: Value, model: Value) -> Value:
        """`old` in the form that it needs to flow into `model`."""
        return self.wide(old) if model in self.varying and not model.ty.is_buffer else self[old]

    def restricted(self, condition: Value) -> Value:
        return splat(condition if self.mask is None else self.mask & condition, self.width)

    @contextmanager
    def under(self, mask: Value) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case If():
                return self.divergent_branch(op) if diverges(op, self.varying) else self.branch(op)
            case Loop():
                return self.divergent_loop(op) if diverges(op, self.varying) else self.loop(op)
            case Call():
                callee = op.callee.variant((Widener, self.width), lambda: _function(op.callee, self.width))
                return call(callee, [self.restricted(constant(True, BOOL)), *map(self.wide, op.inputs)])
            case Alloc() | Grow():
                operands = [self[v] if v.ty.is_buffer else self.for_all_lanes(self[v]) for v in op.inputs]
                return emit(type(op), operands, [op.result.ty])
            case ForeignCall():
                return loop(For, self.width, (), (), lambda lane, *_: self.in_one_lane(op, lane))
            case _ if self.varying.isdisjoint(op.inputs):
                return self.copy(op)
            case Elementwise():
                return [self.affine(op) or op.primitive(*map(self.data, op.inputs), dtype=op.result.dtype)]
            case Access():
                return self.access(op)
            case Check():
                holds = ~self.restricted(~self.data(op.condition))
                return emit(Check, [holds, *map(self.data, op.details)], (), op.parameters)
        return self.copy(op)

    def in_one_lane(self, op: ForeignCall, lane: Value) -> Sequence[Value]:
        """The call, if this lane is active, on contiguous copies of the lane's private buffers."""
        is_lane = equal(lane_index(self.width), lane)
        lengths = {old: self[old.producer.length] for old in op.inputs if isinstance(old.producer, Alloc)}

        def scalar(old: Value) -> Value:
            return across_lanes(where(is_lane, self.wide(old), 0), "add") if old in self.varying else self[old]

        def move(old: Value, own: Value, back: bool) -> None:
            def iteration(i: Value, *_: object) -> list[Value]:
                places = [(self[old], i * self.width + lane), (own, i)]
                store(*places[not back], load(*places[back]))
                return []

            loop(For, lengths[old], (), (), iteration)

        def run() -> list[Value]:
            copies = {old: alloc(length, old.dtype) for old, length in lengths.items()}
            for old, own in copies.items():
                move(old, own, back=False)
            emit(type(op), [copies[old] if old in copies else scalar(old) for old in op.inputs], (), op.parameters)
            for old, own in copies.items():
                move(old, own, back=True)
                free(own)
            return []

        return branch(any_lane(self.restricted(is_lane)), run, list)

    def for_all_lanes(self, length: Value) -> Value:
        """The length of their interleaved buffers. One that would wrap around becomes one that is refused."""
        return (minimum(length, LONGEST) if may_overflow([length, self.width]) else length) * self.width

    def affine(self, op: Elementwise) -> Value | None:
        name, operands = op.primitive.name, self.each(op.inputs)
        if self.strides.keys().isdisjoint(op.inputs) or any(operand.ty.lanes for operand in operands):
            return None
        strides = [self.strides.get(operand, 0) for operand in op.inputs]
        if name in ("add", "subtract"):
            self.strides[op.result] = known(strides[0] + strides[1] if name == "add" else strides[0] - strides[1])
        elif name == "negative":
            self.strides[op.result] = -strides[0]
        elif name == "multiply" and 0 in strides:
            uniform = strides.index(0)
            self.strides[op.result] = known(strides[1 - uniform] * known(operands[uniform]))
        else:
            return None
        return op.primitive(*operands)

    def access(self, op: Access) -> Sequence[Value]:
        memory, offset, private = self[op.memory], self[op.offset], op.memory in self.varying
        stored = [self.wide(op.stored)] if isinstance(op, Store) else []
        loaded = [] if stored else [vector(memory.dtype, self.width)]
        if private and op.offset not in self.varying:
            place = [memory, offset * self.width, index(1), index(self.width - 1)]
            if stored and self.mask is not None:
                stored = [where(self.mask, stored[0], emit_one(Load, place, stored[0].ty, strided=True))]
        elif op.offset in self.strides and not private and self.mask is None:
            stride, last = self.strides[op.offset], self.last
            if not stored and is_flag(stride):  # lanes past the last one repeat it, so this loads neighbours either way
                stride, last = 1, last * stride
            place = [memory, offset, index(stride), index(last)]
        elif self.strides.get(op.offset) == 1 and not private and self.mask is not None:
            place = [memory, offset, index(1), index(self.last), self.mask]
            return emit(type(op), [*place, *stored], loaded, {"strided": True, "masked": True})
        else:
            offsets = self.wide(op.offset) * self.width + lane_index(self.width) if private else self.wide(op.offset)
            mask = [] if self.mask is None else [self.mask]
            return emit(type(op), [memory, offsets, *mask, *stored], loaded, {"masked": bool(mask)})
        return emit(type(op), [*place, *stored], loaded, {"strided": True})

    def results(self, body: Body, models: Sequence[Value]) -> list[Value]:
        self.walk(body)
        return list(map(self.like, body.yielded, models))

    def branch(self, op: If) -> Sequence[Value]:
        then, otherwise = op.bodies
        return branch(
            self[op.condition],
            lambda: self.results(then, op.outputs),
            lambda: self.results(otherwise, op.outputs),
            op.rare,
        )

    def divergent_branch(self, op: If) -> Sequence[Value]:
        condition = self.wide(op.condition)

        def arm(
            body: Body, taken: Value, merge: Callable[[Value, Value], Value], rest: Sequence[Value]
        ) -> Sequence[Value]:
            mask = self.restricted(taken)

            def run() -> list[Value]:
                with self.under(mask):
                    return list(map(merge, self.results(body, op.outputs), rest))

            rare = op.rare and body is op.bodies[0]
            if not rare and work(body) <= thresholds().branchless_work and all(inner.speculatable for inner in body):
                return run()
            return branch(any_lane(mask), run, lambda: rest, rare)

        nothing = [splat(constant(0, result.dtype), self.width) for result in op.outputs]
        otherwise = arm(op.bodies[1], ~condition, lambda value, _: value, nothing)
        return arm(op.bodies[0], condition, lambda value, other: where(condition, value, other), otherwise)

    def loop(self, op: Loop) -> Sequence[Value]:
        def iteration(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            self.bind(op.body.arguments, [i, *carried])
            return self.results(op.body, op.body.arguments[1:])

        starts = [self.like(carry.start, carry.argument) for carry in op.carries]
        if isinstance(op, Unordered):
            return loop(For, self[op.count], starts, (), iteration)
        return loop(type(op), self[op.count], starts, (), iteration, **op.parameters)

    def divergent_loop(self, op: Loop) -> Sequence[Value]:
        """Runs while any lane has an iteration left. A lane that has finished keeps its carries."""
        count = self.data(op.count)
        longest = across_lanes(
            count if self.mask is None or not count.ty.lanes else where(self.mask, count, 0), "maximum"
        )

        def active(i: Size, carried: Sequence[Value]) -> Value:
            return self.restricted((count > i) & carried[0] if isinstance(op, While) else count > i)

        def step(i: Value, carried: Sequence[Value]) -> list[Value]:
            mask = active(i, carried)
            self.bind(op.body.arguments, [i, *carried])
            with self.under(mask):
                following = self.results(op.body, op.body.arguments[1:])
            return [where(mask, new, old) for new, old in zip(following, carried, strict=True)]

        def while_iteration(i: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            following = step(i, carried[1:])
            return [any_lane(active(i + 1, following)), *following]

        starts = [self.wide(carry.start) for carry in op.carries]
        if isinstance(op, While):
            return loop(While, longest, [any_lane(active(0, starts)), *starts], (), while_iteration)[1:]
        reverse = isinstance(op, For) and op.reverse
        return loop(For, longest, starts, (), lambda i, carried, _: step(i, carried), reverse=reverse)


def _function(callee: FuncOp, width: int) -> FuncOp:
    """`callee` on vectors, with the mask as a first argument."""
    body = callee.body

    def build(arguments: Sequence[Value]) -> list[Value]:
        widener = Widener({}, width, varying_values(body, body.arguments), width - 1)
        widener.mask = arguments[0]
        widener.inline(body, arguments[1:])
        return [widener.wide(value) for value in body.yielded]

    types = [vector(dtype, width) for dtype in (BOOL, *(argument.dtype for argument in body.arguments))]
    return function(f"{callee.symbol}_lanes", types, build, callee.location)
