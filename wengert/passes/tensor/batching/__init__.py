"""Batching: replace a map by ops on whole batches.

That pays in three cases. A map over the directions of a Jacobian then computes its primal once. A vectorized host call
is made once. A map whose work is mostly products with shared matrices becomes a few large products, taken in `chunks`
that stay in cache. Every other map stays a loop over samples, as does one whose samples take different paths.

Code that was written on whole batches gains from chunks just as much, so `samples` first finds the map in it.
`trips` does the like for a loop over whole arrays, and `outer_products` batches what a loop adds to a matrix.
"""

from collections.abc import Iterable, Sequence

from wengert.dialects.builder import emit
from wengert.dialects.control import Map, trip_count
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Body, Op, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import FunctionPass
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.batching import chunks, samples
from wengert.passes.tensor.batching.batcher import Batcher, can_batch
from wengert.passes.tensor.batching.checks import hoist_checks
from wengert.passes.tensor.batching.last import BatchLast, has_short_rows
from wengert.passes.tensor.batching.outer_products import SumOuterProducts
from wengert.passes.tensor.batching.trips import LoopsInChunks


def batch(source: FuncOp) -> FuncOp:
    batched = _DirectionsInLanes.run(SumOuterProducts.run(hoist_checks(source)))
    return _Chunks.run(LoopsInChunks.run(batched))


def batch_directions(source: FuncOp) -> FuncOp:
    return _Directions.run(source)


def batch_whole(source: FuncOp) -> FuncOp:
    """For a GPU, where the larger a product the better."""
    return _WholeProducts.run(_Directions.run(source))


def _is_vectorized(op: Op) -> bool:
    return isinstance(op, HostCall) and op.vectorized


class _Directions(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Map) and (op.directions or contains(op.body, _is_vectorized))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Map) and self.concerns(op)):
            return self.copy(op)
        inputs = self.each(op.inputs)
        body = self.copy_region(op, inputs, op.body)
        eliminate_dead_code(body)
        varying = content_dependents(body, body.arguments)
        if op.combiners or not can_batch(body, varying):
            return emit(Map, inputs, types_of(op.outputs), op.parameters, [body])
        batcher = self.batcher(body, varying, trip_count(op, self))
        return batcher.run(body, 0, inputs[1 : 1 + op.carried], inputs[1 + op.carried :])

    def batcher(self, body: Body, varying: set[Value], count: Size) -> Batcher:
        return Batcher(count, varying)


class _DirectionsInLanes(_Directions):
    def batcher(self, body: Body, varying: set[Value], count: Size) -> Batcher:
        return (BatchLast if has_short_rows(body, varying, count) else Batcher)(count, varying)


class _Chunks(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, chunks.Product) and any(map(chunks.is_worth_sharing, op.inputs))

    def walk(self, ops: Iterable[Op]) -> None:
        pending = list(ops)
        while (found := samples.find(pending)) is not None:
            self.walk(found.before)
            with self.at(found.seed):
                self.bind(found.results, found.in_chunks(self))
            pending = found.after
        super().walk(pending)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Map) and chunks.is_products(op)):
            return self.copy(op)
        inputs = self.each(op.inputs)
        body = Rewriter(self.values).copy_region(op, inputs, op.body)
        return chunks.in_chunks(body, trip_count(op, self), inputs[1 : 1 + op.carried], inputs[1 + op.carried :])


class _WholeProducts(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Map) and chunks.is_products(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Map) and self.concerns(op)):
            return self.copy(op)
        inputs = self.each(op.inputs)
        body = Rewriter(self.values).copy_region(op, inputs, op.body)
        batcher = Batcher(trip_count(op, self), content_dependents(body, body.arguments))
        return batcher.run(body, 0, inputs[1 : 1 + op.carried], inputs[1 + op.carried :])
