"""A loop whose tape would pass a budget runs in checkpointed blocks, at the price of one more forward pass.

Only the state at the start of each block is then kept, and the tape of one block. Each block is longer than the last
by as many iterations as would fill one state, so the two stay in balance, and memory grows with the square root of the
iterations, however many those turn out to be.

Where the count is not known, the loop runs as it is until the budget is spent. The blocks that follow are `deferred`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, current, emit, index, known, region
from wengert.dialects.contraction import Dot
from wengert.dialects.control import UNBOUNDED, For, Loop, Map, While, branch, loop
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.derivatives import Annotation, Checkpoint, LinearizeOp
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Extent, Op, Size, Value, types_of
from wengert.dialects.ranges import LONGEST, interval
from wengert.dialects.shapes import assume_shape, estimate, estimated_size, product, shape_assumption, sizes
from wengert.dialects.types import BOOL
from wengert.passes.analysis.aliasing import base
from wengert.passes.base import FunctionPass
from wengert.passes.tensor.autodiff.forward import is_differentiable
from wengert.passes.thresholds import thresholds

MOST_TIMES = 1 << 24
"""Inner loops are counted up to here, so that no size overflows."""
_LINEAR = p.add, p.subtract, p.negative, p.accumulate, p.convert, p.real, p.imag, p.straight_through


class _Taped(NamedTuple):
    """A value that an iteration may put on its tape."""

    value: Value
    counts: tuple[Value, ...] = ()
    """Of the inner loops around it."""


def checkpoint_loops(source: FuncOp) -> FuncOp:
    """`source` itself, unless a loop needs it."""
    found: dict[Op, list[_Taped]] = {}
    _search(source.body, set(), found)
    return _InBlocks.run(source, _Plan(found)) if found else source


class _Plan(dict[Op, list[_Taped]]):
    """The loops to run in blocks. It is a pass's option, so it needs a hash."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def _moved(body: Body, seeds: Sequence[Value]) -> set[Value]:
    return Dataflow(body, lambda op, a, b: b.dtype.kind == "c" or is_differentiable(op, a, b)).dependents(seeds)


def _in_callee(op: Call, active: set[Value]) -> set[Value]:
    body = op.callee.body
    return _moved(body, [own for own, given in zip(body.arguments, op.inputs, strict=True) if given in active])


def _search(body: Body, active: set[Value], found: dict[Op, list[_Taped]]) -> None:
    for op in body:
        if isinstance(op, Call) and (not active.isdisjoint(op.inputs) or contains(op.callee.body, _is_linearize)):
            _search(op.callee.body, _in_callee(op, active), found)
        if isinstance(op, For | While) and _can_block(op) and _may_overflow(op, taped := _taped(op.body, active)):
            found[op] = taped
        for inner in op.bodies if not isinstance(op, Annotation) or isinstance(op, Checkpoint) else ():
            _search(inner, active | _moved(inner, inner.arguments) if _is_linearize(op) else active, found)


def _is_linearize(op: Op) -> bool:
    return isinstance(op, LinearizeOp)


def _taped(body: Body, active: set[Value]) -> list[_Taped]:
    """A generous guess: one operand of each op that is not linear, unless it is a view of what lies further out.

    What the user has checkpointed keeps little.
    """
    found = []
    for op in body:
        moving = [value for value in op.inputs if value in active]
        if isinstance(op, Dot | p.multiply.op):
            own = [value for value in moving if base(value).depth >= op.result.depth] if len(moving) > 1 else []
            found += [_Taped(max(own, key=lambda value: value.ndim))] if own else []
        elif isinstance(op, Elementwise) and op.result in active and op.primitive not in _LINEAR:
            is_scaling = op.primitive is p.divide and op.inputs[1] not in active
            found += [] if is_scaling else [_Taped(op.result)]
        elif isinstance(op, Call) and moving:
            found += _taped(op.callee.body, _in_callee(op, active))
        elif not isinstance(op, Checkpoint | Map):
            count = (op.count,) if isinstance(op, For) else ()
            found += [_Taped(value, counts + count) for inner in op.bodies for value, counts in _taped(inner, active)]
    return found


def _can_block(op: Loop) -> bool:
    """A state that grows would be kept again and again, and a clock would read otherwise the second time."""
    depth = op.index.depth

    def is_steady(value: Value) -> bool:
        named = shape_assumption(value)
        return None not in value.shape or bool(named and all(index_depth(n) < depth for n in named.sizes))

    def index_depth(length: Size) -> int:
        return length.depth if isinstance(length, Value) else 0

    def reads_outside(inner: Op) -> bool:
        return isinstance(inner, HostCall) and not inner.pure and bool(inner.outputs)

    is_plain = not (op.rows or op.stacks or (isinstance(op, For) and op.reverse))
    return is_plain and all(is_steady(carry.argument) for carry in op.carries) and not contains(op.body, reads_outside)


def _may_overflow(op: Loop, taped: Sequence[_Taped]) -> bool:
    def iteration_bytes(length: int, count: int) -> int:
        """With these guesses at what is known only at run time."""
        return sum(
            value.dtype.itemsize * estimated_size(value, length) * math.prod(estimate(n, count) for n in counts)
            for value, counts in taped
        )

    if iteration_bytes(LONGEST, LONGEST) * interval(op.count)[1] <= thresholds().tape_bytes:
        return False
    is_open = any(None in value.shape or any(count.constant is None for count in counts) for value, counts in taped)
    if isinstance(op, For) and op.count.constant is not None and not is_open:
        state = sum(carry.start.dtype.itemsize * (carry.start.ty.size or 0) for carry in op.carries)
        return iteration_bytes(1000, 1) * int(op.count.constant) > 16 * state
    return iteration_bytes(1000, 1) >= thresholds().taped_iteration_bytes


class _InBlocks(FunctionPass):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, Loop) or (taped := self.options[0].get(op)) is None:
            return self.copy(op)
        count, starts = self[op.count], self.each(carry.start for carry in op.carries)
        each = p.maximum(index(sum(map(self.bytes_of, taped))), 1)
        kept = index(sum(value.dtype.itemsize * product(sizes(value)) for value in starts))
        if isinstance(op, For) and count.constant is not None and each.constant is not None:
            return self.blocks(op, index(0), starts, each, kept)
        first = p.minimum(count, p.maximum(thresholds().tape_bytes // each, 4 * kept // each + 1))
        state = self.some(op, index(0), first, starts)
        goes_on = (first < count) & state[0] if isinstance(op, While) else first < count
        finals = branch(p.deferred(goes_on), lambda: self.blocks(op, first, state, each, kept), lambda: state)
        return _like(finals, starts)

    def bytes_of(self, taped: _Taped) -> Size:
        """A length or a count that is not known before the loop is guessed."""

        def before(length: Size | Extent, guess: int) -> Size:
            if isinstance(length, Value) and length in self.values and self.is_visible(self[length]):
                return self.size(length)
            return estimate(length, guess)

        times = index(1)
        for count in taped.counts:
            times = p.minimum(times * p.minimum(index(before(count, 1)), MOST_TIMES), MOST_TIMES)
        return times * taped.value.dtype.itemsize * product([before(length, 1000) for length in taped.value.extents])

    @staticmethod
    def is_visible(value: Value) -> bool:
        return any(
            scope.body is (value.producer.parent if value.producer else value.owner) for scope in current().scopes
        )

    def some(self, op: Loop, first: Value, count: Value, starts: Sequence[Value]) -> list[Value]:
        """Some of the iterations, as they are."""
        return loop(
            type(op), known(count), starts, (), lambda i, carried, _: self.inline(op.body, [first + i, *carried])
        )

    def blocks(self, op: Loop, first: Value, starts: Sequence[Value], each: Value, kept: Value) -> list[Value]:
        total, shortest = self[op.count], thresholds().tape_bytes // 16 // each + 1

        def block(number: Value, carried: list[Value], _: object) -> list[Value]:
            _, done, *state = carried
            count = p.minimum(total - done, shortest + kept * (number + 1) // each)
            body = region((), lambda _: self.some(op, done, count, state))
            after = _like(emit(Checkpoint, (), types_of(body.yielded), bodies=[body]), state)
            goes_on = done + count < total
            return [goes_on & after[0] if isinstance(op, While) else goes_on, done + count, *after]

        return loop(While, UNBOUNDED, [constant(True, BOOL), first, *starts], (), block)[2:]


def _like(values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
    return [assume_shape(value, sizes(model)) for value, model in zip(values, models, strict=True)]
