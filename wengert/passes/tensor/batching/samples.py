"""Find the map over samples in code that works on whole batches.

It starts from the long axis of a product with a shared matrix, and follows that axis from op to op. The ops that
treat its positions alike, or only sum over them, are one sample's. So are maps over it, which lets the forward and
the backward map of a gradient become one, and share their work.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wengert.dialects.builder import Nesting, region
from wengert.dialects.contraction import Dot, Reduce, dot_or_scale, reduce
from wengert.dialects.control import Map
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Slice, read, whole
from wengert.dialects.ir import Effect, Op, Size, Value
from wengert.dialects.primitives import accumulate
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Broadcast, Transpose, broadcast, estimated_size, full, move_axis, transpose
from wengert.dialects.types import INDEX, Type, tensor
from wengert.passes.analysis.aliasing import ViewOp
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.batching import chunks
from wengert.passes.thresholds import thresholds

Link = dict[Value, int]
"""Axes of an op's operands and results that are one and the same."""


def _links(op: Op) -> list[Link]:
    """Those along which `op` can be taken apart."""
    if any(None in value.shape for value in (*op.inputs, *op.outputs)):
        return []
    match op:
        case Elementwise():
            return [{v: axis for v in (*op.inputs, op.result) if v.shape} for axis in range(op.result.ndim)]
        case Broadcast():
            shared = [{op.result: axis} for axis in range(op.result.ndim) if axis not in op.axes]
            return shared + [{op.source: own, op.result: axis} for own, axis in enumerate(op.axes)]
        case Transpose():
            return [{op.source: own, op.result: axis} for axis, own in enumerate(op.order)]
        case Slice() if op.speculatable:
            kept = [(own, span) for own, span in enumerate(op.window) if span.step]
            pairs = [(own, axis) for axis, (own, span) in enumerate(kept) if span == whole(op.source.shape[own] or 0)]
            return [{op.source: own, op.result: axis} for own, axis in pairs]
        case Reduce():
            summed = [{op.source: axis} for axis in op.axes if op.combiner == "accumulate"]
            return summed + [{op.source: own, op.result: axis} for axis, own in enumerate(op.kept)]
        case Dot():
            terms = list(zip((*op.inputs, op.result), op.labels, strict=True))
            labels = dict.fromkeys("".join(op.labels))
            if op.left is op.right:
                labels = {k: None for k in labels if op.labels[0].find(k) == op.labels[1].find(k)}
            return [{value: term.index(label) for value, term in terms if label in term} for label in labels]
        case Map() if all(rows.tensor.shape[0] == op.count.constant for rows in op.rows) and chunks.is_products(op):
            return [dict.fromkeys([*op.inputs[1 + op.carried :], *op.outputs[op.carried :]], 0)]
    return []


def _seeds(ops: Sequence[Op]) -> Iterator[tuple[Op, Link]]:
    for op in ops:
        for link in _links(op) if isinstance(op, Dot | Map) else ():
            shared = [value for value in op.inputs if value not in link]
            is_long = any((value.shape[axis] or 0) >= thresholds().chunked_samples for value, axis in link.items())
            fits = len(shared) == 1 and chunks.is_worth_sharing(shared[0])
            if is_long and (isinstance(op, Map) or (fits and estimated_size(shared[0]) <= chunks.CACHED_MATRIX)):
                yield op, link


def find(ops: Sequence[Op]) -> "Samples | None":
    """The first run of several ops that is better done sample by sample."""
    for seed, link in _seeds(ops):
        found = Samples(ops, seed, _follow(ops, seed, link))
        if seed in found.links and sum(bool(op.cost) and not isinstance(op, ViewOp) for op in found.links) > 1:
            return found
    return None


def _follow(ops: Sequence[Op], seed: Op, first: Link) -> dict[Op, Link]:
    """The ops that this axis leads to. One that would give a value a second such axis is left out."""
    touching: defaultdict[Value, list[Op]] = defaultdict(list)
    for op in ops:
        for value in (*op.inputs, *op.outputs):
            touching[value].append(op)
    links, axes, pending = {seed: first}, dict(first), list(first)
    while pending:
        value = pending.pop()
        for op in touching[value]:
            link = None if op in links else next((k for k in _links(op) if k.get(value) == axes[value]), None)
            if link is not None and all(axes.get(other, axis) == axis for other, axis in link.items()):
                links[op] = link
                pending += [other for other in link if other not in axes]
                axes.update(link)
    return links


def _without(items: Sequence[Size | None], axis: int) -> list[int]:
    return [item for k, item in enumerate(items) if k != axis and isinstance(item, int)]


def _renumbered(axes: Sequence[int], removed: int) -> list[int]:
    return [axis - (axis > removed) for axis in axes if axis != removed]


class Samples:
    """A region's ops in three parts: those that go `before` the map, its own, and those that go `after` it."""

    def __init__(self, ops: Sequence[Op], seed: Op, links: dict[Op, Link]) -> None:
        self.seed = seed
        self.count = next(value.shape[axis] for value, axis in links[seed].items()) or 0
        self.before: list[Op] = []
        self.after: list[Op] = []
        self.links: dict[Op, Link] = {}
        self.axes: Link = {}
        """The batch axis of each value that the samples compute."""
        self.sums: list[Value] = []
        self._partition(ops, links)
        self.rows = {v: k for link in self.links.values() for v, k in link.items() if v not in self.axes}
        self.stacks = self._needed_later()
        self.results = [*self.sums, *self.stacks]

    def _partition(self, ops: Sequence[Op], links: dict[Op, Link]) -> None:
        late: set[Value] = set()
        is_guarded = False  # a check that has had to wait may be what makes the ops after it safe
        for op in ops:
            link, needs = links.get(op, {}), op.needs()
            if is_guarded or not late.isdisjoint(needs) or not self.axes.keys().isdisjoint(_needed_whole(op, link)):
                self.after.append(op)
                late.update(op.outputs)
                is_guarded |= op.effect is Effect.ORDERED
            elif link:
                self.links[op] = link
                self.axes.update((value, link[value]) for value in op.outputs if value in link)
                self.sums += [value for value in op.outputs if value not in link]
                late.update(self.sums)
            else:
                self.before.append(op)

    def _needed_later(self) -> list[Value]:
        """The values to store. A view is made again from its source instead."""
        kept: dict[Value, None] = {}
        inside = set(self.links)
        for op in reversed(self.links):
            used = [value for value in op.outputs if value in self.axes and not inside.issuperset(value.users)]
            if used and isinstance(op, ViewOp):
                self.after.insert(0, op)
                inside.remove(op)
            else:
                kept.update(dict.fromkeys(used))
        return list(kept)

    def in_chunks(self, outer: Rewriter) -> list[Value]:
        """Emit the map. Gives what stands for its `results`."""
        types: list[Type] = [INDEX, *(value.ty for value in self.sums)]
        types += [tensor(value.dtype, tuple(_without(value.shape, axis))) for value, axis in self.rows.items()]

        def build(arguments: Sequence[Value]) -> list[Value]:
            sample = _Sample(dict(outer.values), self.links, arguments[0], zip(self.sums, arguments[1:], strict=False))
            sample.rows.update(zip(self.rows, arguments[1 + len(self.sums) :], strict=True))
            sample.walk(self.links)
            return [sample.totals[value] for value in self.sums] + [sample.rows[value] for value in self.stacks]

        body = region(types, build, Nesting.LOOP)
        eliminate_dead_code(body)
        starts = [_start(value, outer) for value in self.sums]
        tensors = [move_axis(outer[value], axis, 0) for value, axis in self.rows.items()]
        results = chunks.in_chunks(body, self.count, starts, tensors)
        stacks = zip(results[len(starts) :], self.stacks, strict=True)
        return results[: len(starts)] + [move_axis(stack, 0, self.axes[value]) for stack, value in stacks]


def _needed_whole(op: Op, link: Link) -> list[Value]:
    if isinstance(op, Map) and link:
        return [*op.body.captures(), *(carry.start for carry in op.carries)]
    return [value for value in op.needs() if value not in link]


def _start(total: Value, outer: Rewriter) -> Value:
    op = total.producer
    if isinstance(op, Map):
        return outer[op.carries[op.outputs.index(total)].start]
    return full(_without(total.shape, -1), 0, total.dtype)


class _Sample(Rewriter):
    """`rows` has one sample's part of each value with a batch axis, and `totals` each accumulator."""

    def __init__(
        self, values: dict[Value, Value], links: dict[Op, Link], position: Value, totals: Iterator[tuple[Value, Value]]
    ) -> None:
        super().__init__(values)
        self.links = links
        self.position = position
        self.totals = dict(totals)
        self.rows: dict[Value, Value] = {}

    def visit(self, op: Op) -> None:
        link = self.links[op]
        operands = [self.rows[value] if value in link else self[value] for value in op.inputs]
        if isinstance(op, Map):
            totals = [self.totals[carry.result] for carry in op.carries]
            results = Rewriter(self.values).inline(op.body, [self.position, *totals, *operands[1 + op.carried :]])
            self.totals.update(zip(op.outputs[: op.carried], results, strict=False))
            self.rows.update(zip(op.outputs[op.carried :], results[op.carried :], strict=True))
        elif op.result in link:
            self.rows[op.result] = self.part(op, link, operands)
        else:
            self.totals[op.result] = accumulate(self.totals[op.result], self.part(op, link, operands))

    def part(self, op: Op, link: Link, operands: Sequence[Value]) -> Value:
        first, axis = operands[0], link.get(op.result, -1)
        match op:
            case Elementwise():
                return op.primitive(*operands, dtype=op.result.dtype)
            case Broadcast():
                return broadcast(first, _without(op.result.shape, axis), _renumbered(op.axes, axis))
            case Transpose():
                return transpose(first, _renumbered(op.order, link[op.source]))
            case Slice():
                return read(first, [span for k, span in enumerate(self.window(op.window)) if k != link[op.source]])
            case Reduce():
                return reduce(first, _renumbered(op.axes, link[op.source]), op.combiner)
        assert isinstance(op, Dot)
        label = next(term[link[value]] for value, term in zip(op.inputs, op.labels, strict=False) if value in link)
        return dot_or_scale(first, operands[1], [term.replace(label, "") for term in op.labels], op.chain)
