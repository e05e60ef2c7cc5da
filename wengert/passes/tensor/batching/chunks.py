"""A map of shared products, as a map over chunks of samples. Its temporaries then do not grow with the batch.

Where a sample's arrays are small, a chunk has the batch as its last axis.
"""

from collections.abc import Sequence

from wengert.dialects.contraction import Dot
from wengert.dialects.control import Map, loop
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Span, along, read
from wengert.dialects.ir import Body, Effect, Size, Value
from wengert.dialects.linalg import SolveTriangular
from wengert.dialects.shapes import concatenate, estimated_size, reshape, sizes
from wengert.passes.analysis.cost import op_work, work
from wengert.passes.tensor.batching.batcher import Batcher, can_batch
from wengert.passes.tensor.batching.last import BatchLast
from wengert.passes.thresholds import thresholds

Product = Dot | SolveTriangular


def is_worth_sharing(operand: Value) -> bool:
    return estimated_size(operand) >= thresholds().shared_matrix * (1 if operand.ndim == 1 else 4)


def _shared_operands(body: Body, varying: set[Value]) -> list[Value]:
    products = [op for op in body if isinstance(op, Product) and op.result in varying]
    return [v for op in products for v in op.inputs[: 2 if isinstance(op, Dot) else 1] if v not in varying]


def is_products(op: Map) -> bool:
    """Whether the samples' work is mostly products with shared matrices, and they all take one path."""
    body = op.body
    if op.combiners or op.effect is Effect.ORDERED or not any(isinstance(inner, Product) for inner in body):
        return False
    varying = content_dependents(body, body.arguments)
    in_products = sum(op_work(inner) for inner in body if isinstance(inner, Product))
    is_shared = any(map(is_worth_sharing, _shared_operands(body, varying)))
    return is_shared and 4 * in_products > work(body) and can_batch(body, varying)


def in_chunks(body: Body, count: Size, starts: Sequence[Value], tensors: Sequence[Value]) -> list[Value]:
    """The results of the map with this body: a map over the whole chunks, and then the samples that are left."""
    varying = content_dependents(body, body.arguments)
    chunk = _chunk_length(body, varying, count)
    if isinstance(count, int) and count <= 4 * chunk:
        return Batcher(count, varying).run(body, 0, starts, tensors)
    kind = BatchLast if _prefers_batch_last(body, varying, len(starts)) else Batcher

    def run(first: Size, length: Size, totals: Sequence[Value]) -> list[Value]:
        rows = [read(tensor, along(tensor, 0, Span(first, 1, length))) for tensor in tensors]
        return kind(length, varying).run(body, first, totals, rows)

    chunks, left, carried = count // chunk, count % chunk, len(starts)
    done = chunks * chunk
    results = loop(Map, chunks, starts, (), lambda number, totals, _: run(number * chunk, chunk, totals))
    stacks = [reshape(stack, [done, *sizes(stack)[2:]]) for stack in results[carried:]]
    if isinstance(left, int) and not left:
        return results[:carried] + stacks
    rest = run(done, left, results[:carried])
    return rest[:carried] + [concatenate(pair, length=count) for pair in zip(stacks, rest[carried:], strict=True)]


def _chunk_length(body: Body, varying: set[Value], count: Size) -> int:
    """Enough samples to fill the cache, and for a large shared matrix, enough to be worth reading it."""
    own = max([1, *(estimated_size(value) for op in body for value in op.outputs if value in varying)])
    shared = max(map(estimated_size, _shared_operands(body, varying)), default=0)
    shortest, longest = thresholds().chunk_lengths
    best = min(1 << (max(thresholds().cached_elements // own, shared // 64, shortest).bit_length() - 1), longest)
    # A length that divides the count needs no second copy of the body for the remainder.
    nearby = sorted(range(best // 2, 2 * best, 8), key=lambda length: abs(length - best))
    return next((length for length in nearby if isinstance(count, int) and count % length == 0), best)


def _prefers_batch_last(body: Body, varying: set[Value], carried: int) -> bool:
    shared = _shared_operands(body, varying)
    if any(op.regions for op in body) or not all(
        estimated_size(value) <= thresholds().cached_elements for value in shared
    ):
        return False
    made = [op.result for op in body if isinstance(op, Elementwise | Dot) and op.result in varying]
    moved = [*body.arguments[1 + carried :], *body.yielded[carried:]]
    return sum(map(estimated_size, made)) >= thresholds().batch_last_ratio * sum(map(estimated_size, moved))
