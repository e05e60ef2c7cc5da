"""Parallel scans: a long loop that carries only running totals, as in `cumsum` and `nonzero`, is made parallel.

Its iterations are cut into chunks. Each chunk finds its own totals, one thread finds from those where each chunk
starts, and then each runs again from there. Floats are thus added in another order, as they are in a reduction.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wengert.dialects.builder import constant, emit_one, index
from wengert.dialects.contraction import identity
from wengert.dialects.control import Carry, For, Map, branch, generate, loop, trip_count
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Scatter, Update, element, row
from wengert.dialects.ir import Effect, Op, Size, Value
from wengert.dialects.primitives import maximum, where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import AssumeShape, ceil_divide, estimate, without_assumptions
from wengert.dialects.types import BOOL
from wengert.passes.base import FunctionPass
from wengert.passes.gpu.grids import UNBOUNDED_LENGTH
from wengert.passes.thresholds import thresholds

CHUNK = 128
"""The iterations that one thread takes."""

_COMBINERS = {"add": "add", "accumulate": "add", "maximum": "maximum", "minimum": "minimum"}


def parallel_scans(source: FuncOp) -> FuncOp:
    """The loop over the chunks is a scan too."""
    return _Scans.run(_Scans.run(source))


class _Total(NamedTuple):
    """A carry that each iteration combines something into, or else sets to a value that depends on no carry."""

    carry: Carry
    combiner: str | None

    def neutral(self) -> Value:
        return identity(self.combiner or "add", self.carry.start.dtype)

    def combined(self, start: Value, own: Value) -> Value:
        return PRIMITIVES[self.combiner](start, own) if self.combiner else start


class _Scan(NamedTuple):
    totals: list[_Total]
    writes: dict[Carry, Update]
    """The vectors that each iteration writes one element of, and never reads. Each becomes a scatter after the loop."""
    dependents: set[Value]
    """Of the carries."""


def _combiners(op: For, carry: Carry, dependents: set[Value]) -> set[str] | None:
    """Those on the way from a carry's argument to its next value, or `None` if it is not a running total."""
    found: dict[Value, set[str]] = {carry.argument: set()}
    for inner in op.body:
        used = [operand for operand in inner.inputs if operand in dependents]
        if not (isinstance(inner, Elementwise) and used and all(operand in found for operand in used)):
            continue
        if inner.primitive is where and inner.inputs[0] not in dependents:
            found[inner.result] = {name for arm in used for name in found[arm]}
        elif len(used) == 1 and inner.primitive.name in _COMBINERS and inner.result.dtype.kind != "b":
            found[inner.result] = {_COMBINERS[inner.primitive.name], *found[used[0]]}
    return found.get(carry.yielded) if carry.yielded in dependents else set()


def _as_scan(op: Op) -> _Scan | None:
    if not isinstance(op, For) or estimate(op.count, UNBOUNDED_LENGTH) < thresholds().scan_iterations:
        return None
    if any(inner.regions or inner.effect is not Effect.NONE for inner in op.body):
        return None
    flow = Dataflow(op.body)
    scan = _Scan([], {}, flow.dependents(carry.argument for carry in op.carries))
    for carry in op.carries:
        if not carry.argument.shape:
            combiners = _combiners(op, carry, scan.dependents)
            if combiners is None or len(combiners) > 1:
                return None
            scan.totals.append(_Total(carry, next(iter(combiners), None)))
            continue
        write, states = without_assumptions(carry.yielded).producer, flow.dependents([carry.argument])
        if op.reverse or not isinstance(write, Update) or write.add or write.piece.shape or write.target.ndim > 1:
            return None
        is_unread = all(
            v is carry.argument or v.producer is write or isinstance(v.producer, AssumeShape) for v in states
        )
        if not is_unread or without_assumptions(write.target) is not carry.argument:
            return None
        scan.writes[carry] = write
    return None if any(stack.yielded.shape for stack in op.stacks) else scan


class _Scans(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return _as_scan(op) is not None

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Map):  # its samples keep the threads busy
            return Rewriter(self.values).copy(op)
        scan = _as_scan(op)
        return self.in_chunks(op, scan) if isinstance(op, For) and scan is not None else self.copy(op)

    def in_chunks(self, op: For, scan: _Scan) -> list[Value]:
        count = trip_count(op, self)
        chunks = ceil_divide(maximum(count, 0) if isinstance(count, Value) else max(count, 0), CHUNK)
        carries = [total.carry for total in scan.totals]
        parts = [part for write in scan.writes.values() for part in (write.piece, *write.starts)]
        pieces, n = [*(stack.yielded for stack in op.stacks), *parts], len(carries)

        def summarise(chunk: Value, *_: object) -> list[Value]:
            def step(iteration: Rewriter, states: Sequence[Value]) -> list[Value]:
                keeps = _keeps(op, iteration, scan.dependents)
                kept = [old & keeps[carry.yielded] for old, carry in zip(states[n:], carries, strict=True)]
                return [*iteration.each(carry.yielded for carry in carries), *kept]

            return self.chunk(
                op, carries, chunk, [*map(_Total.neutral, scan.totals), *[constant(True, BOOL)] * n], step
            )

        def advance(_: Value, starts: list[Value], rows: list[Value]) -> list[Value]:
            each = zip(scan.totals, starts, rows[:n], rows[n:], strict=True)
            return [where(kept, total.combined(start, own), own) for total, start, own, kept in each] + starts

        def repeat(chunk: Value, _: list[Value], starts: list[Value]) -> list[Value]:
            def step(iteration: Rewriter, _: Sequence[Value]) -> list[Value]:
                return iteration.each([*(carry.yielded for carry in carries), *pieces])

            return self.chunk(op, carries, chunk, starts, step, pieces)[n:]

        def joined(stack: Value) -> Value:
            return generate([count], lambda at: element(stack, _place(_position(op, count, at[0]))))

        summaries = loop(Map, chunks, (), (), summarise)
        totals = loop(For, chunks, self.each(carry.start for carry in carries), summaries, advance)
        stacks = map(joined, loop(Map, chunks, (), totals[n:], repeat))
        results = {carry.result: total for carry, total in zip(carries, totals, strict=False)}
        results.update((stack.result, next(stacks)) for stack in op.stacks)
        for carry in scan.writes:
            results[carry.result] = emit_one(Scatter, [self[carry.start], next(stacks), next(stacks)], carry.result.ty)
        return [results[result] for result in op.outputs]

    def chunk(
        self,
        op: For,
        carries: Sequence[Carry],
        chunk: Value,
        starts: Sequence[Value],
        step: Callable[[Rewriter, Sequence[Value]], list[Value]],
        pieces: Sequence[Value] = (),
    ) -> list[Value]:
        """One chunk's loop, whose states start with `carries`. `step` gives the next ones, and then the `pieces`."""

        def iteration(k: Value, states: list[Value], _: list[Value]) -> Sequence[Value]:
            def run() -> list[Value]:
                i, rewriter = index(_position(op, self[op.count], position)), Rewriter(dict(self.values))
                own = dict(zip(carries, states, strict=False))
                rows = [row(self[each.tensor], i) for each in op.rows]
                rewriter.inline(op.body, [i, *(own.get(carry, self[carry.start]) for carry in op.carries), *rows])
                return step(rewriter, states)

            position = chunk * CHUNK + k
            return branch(position < self[op.count], run, lambda: [*states, *(constant(0, p.dtype) for p in pieces)])

        return loop(For, CHUNK, starts, (), iteration)


def _position(op: For, count: Size, i: Size) -> Size:
    """How many iterations come before that of this index, and the other way round."""
    return count - 1 - i if op.reverse else i


def _place(position: Size) -> list[Size]:
    return [position // CHUNK, position % CHUNK]


def _keeps(op: For, iteration: Rewriter, dependents: set[Value]) -> defaultdict[Value, Value]:
    """For each value on the way to a running total, whether on this iteration it has the old total in it."""
    keeps: defaultdict[Value, Value] = defaultdict(lambda: constant(False, BOOL))
    keeps.update((carry.argument, constant(True, BOOL)) for carry in op.carries)
    for inner in op.body:
        if isinstance(inner, Elementwise) and inner.result in dependents and not inner.result.shape:
            if inner.primitive is where:
                keeps[inner.result] = where(iteration[inner.inputs[0]], *(keeps[arm] for arm in inner.inputs[1:]))
            else:
                keeps[inner.result] = keeps[next(operand for operand in inner.inputs if operand in dependents)]
    return keeps
