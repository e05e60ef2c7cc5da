"""Find the map over samples in code that works on whole batches.

The search starts from the long axis of a product with a shared matrix, or from a stack of products, and follows that
axis from op to op by `axis_rules`. An op belongs to the map if it works position by position along the axis, or sums
over it. So does a map over the axis, which lets the forward and the backward map of a gradient become one, and share
their work.

This is an optimisation, so any op may be left out, and one with a run-time length always is. It is `unbatching` that
must follow the axis through every op.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from wengert.dialects.builder import Nesting, region
from wengert.dialects.contraction import Dot
from wengert.dialects.control import Map, loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Effect, Op, Value
from wengert.dialects.primitives import accumulate
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Broadcast, Transpose, estimated_size, full, move_axis, static_shape
from wengert.dialects.types import INDEX, Type, tensor
from wengert.passes.analysis.aliasing import ViewOp
from wengert.passes.analysis.cost import elements
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.axis_rules import AXIS_RULES, axis_labels, without_axis
from wengert.passes.tensor.batching import chunks
from wengert.passes.thresholds import thresholds

Link = dict[Value, int]
"""Axes of an op's operands and results that have the same label."""


def _links(op: Op) -> list[Link]:
    """Those along which `op` can be computed one position at a time."""
    values = (*op.inputs, *op.outputs)
    if any(None in value.shape for value in values):
        return []
    if isinstance(op, Map):
        takes_all_rows = all(rows.tensor.shape[0] == op.count.constant for rows in op.rows)
        rows_and_stacks = [*op.inputs[1 + op.carried :], *op.outputs[op.carried :]]
        return [dict.fromkeys(rows_and_stacks, 0)] if takes_all_rows and chunks.is_products(op) else []
    rule = AXIS_RULES.rule_for(op)
    if rule is None or rule.without_axis is None or not op.speculatable:
        return []
    labels, links = axis_labels(op), []
    for label in dict.fromkeys(label for term in (*labels.operands, labels.result) for label in term):
        axes = labels.operand_axes(label)
        link = {op.inputs[position]: axis for position, axis in axes.items()}
        # An operand that is given twice, as in `x @ x`, must be cut along the same axis both times.
        if label is not None and all(link.get(value) == axes.get(k) for k, value in enumerate(op.inputs)):
            axis = labels.result_axis(label)
            links.append(link if axis is None else link | {op.result: axis})
    return links


def _is_cut_across(cut: tuple[Value, int]) -> bool:
    """Whether a chunk would take a short piece from each of many long rows, and so miss the cache on every one."""
    value, axis = cut
    if isinstance(op := value.producer, Transpose):
        value, axis = op.source, op.order[axis]
    return math.prod(static_shape(value)[:axis]) >= thresholds().chunked_samples


def _is_stack_of_products(op: Op, link: Link) -> bool:
    """Whether each position along the axis has a product of its own, which fits in cache where all of them do not."""
    if not isinstance(op, Dot) or not all(value in link for value in (*op.inputs, op.result)):
        return False
    count, largest = static_shape(op.result)[link[op.result]], max(map(estimated_size, link))
    is_deep = elements(op) >= thresholds().matrix_side * largest and elements(op) >= count * thresholds().matrix_work
    return is_deep and count >= thresholds().threaded_iterations and largest >= 16 * thresholds().cached_elements


def _seeds(ops: Sequence[Op]) -> Iterator[tuple[Op, Link]]:
    for op in ops:
        for link in _links(op) if isinstance(op, Dot | Map) else ():
            shared = [value for value in op.inputs if value not in link]
            if _is_stack_of_products(op, link):
                yield op, link
            is_long = any((value.shape[axis] or 0) >= thresholds().chunked_samples for value, axis in link.items())
            fits = len(shared) == 1 and chunks.is_worth_sharing(shared[0])
            if (
                is_long
                and not any(map(_is_cut_across, link.items()))
                and (isinstance(op, Map) or (fits and estimated_size(shared[0]) <= thresholds().cached_elements))
            ):
                yield op, link


def find(ops: Sequence[Op]) -> "SampleMap | None":
    """The first group of two or more ops that is better done sample by sample."""
    for seed, link in _seeds(ops):
        found = SampleMap(ops, seed, _reachable(ops, seed, follow(ops, link, seed)))
        if seed in found.links and sum(bool(op.cost) and not isinstance(op, ViewOp) for op in found.links) > 1:
            return found
    return None


def follow(ops: Sequence[Op], first: Link, seed: Op | None = None) -> dict[Op, Link]:
    """The ops that this axis leads to. One that would give a value a second such axis is left out."""
    touching: defaultdict[Value, list[Op]] = defaultdict(list)
    for op in ops:
        for value in (*op.inputs, *op.outputs):
            touching[value].append(op)
    links, axes, pending = {seed: first} if seed else {}, dict(first), list(first)
    while pending:
        value = pending.pop()
        for op in touching[value]:
            link = None if op in links else next((k for k in _links(op) if k.get(value) == axes[value]), None)
            if link is not None and all(axes.get(other, axis) == axis for other, axis in link.items()):
                links[op] = link
                pending += [other for other in link if other not in axes]
                axes.update(link)
    return links


def _reachable(ops: Sequence[Op], seed: Op, links: dict[Op, Link]) -> dict[Op, Link]:
    """Without the ops whose whole results the seed waits for."""
    by_rows, whole = set(seed.outputs), set[Value]()
    for op in reversed(ops):
        if not whole.isdisjoint(op.outputs):
            links.pop(op, None)
        if not (whole.isdisjoint(op.outputs) and by_rows.isdisjoint(op.outputs)):
            whole.update(_needed_whole(op, links.get(op, {})))
            by_rows.update(op.inputs)
    return links


class SampleMap:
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
        """The values to store. A view is made again from its source instead, and so is what costs as little."""
        kept: dict[Value, None] = {}
        inside = set(self.links)
        for op in reversed(self.links):
            used = [value for value in op.outputs if value in self.axes and not inside.issuperset(value.users)]
            if used and (isinstance(op, ViewOp) or _is_trivial(op)):
                self.after.insert(0, op)
                inside.remove(op)
            else:
                kept.update(dict.fromkeys(used))
        return list(kept)

    def in_chunks(self, outer: Rewriter) -> list[Value]:
        """Emit the map. Gives what stands for its `results`."""
        types: list[Type] = [INDEX, *(value.ty for value in self.sums)]
        types += [
            tensor(value.dtype, value.shape[:axis] + value.shape[axis + 1 :]) for value, axis in self.rows.items()
        ]

        def build(arguments: Sequence[Value]) -> list[Value]:
            sample = _MapBody(dict(outer.values), self.links, arguments[0], zip(self.sums, arguments[1:], strict=False))
            sample.rows.update(zip(self.rows, arguments[1 + len(self.sums) :], strict=True))
            sample.walk(self.links)
            return [sample.totals[value] for value in self.sums] + [sample.rows[value] for value in self.stacks]

        body = region(types, build, Nesting.LOOP)
        eliminate_dead_code(body)
        starts = [_start(value, outer) for value in self.sums]
        tensors = [move_axis(outer[value], axis, 0) for value, axis in self.rows.items()]
        if _is_stack_of_products(self.seed, self.links[self.seed]):
            results = loop(
                Map, self.count, starts, tensors, lambda i, *rest: Rewriter().inline(body, [i, *chain(*rest)])
            )
        else:
            results = chunks.in_chunks(body, self.count, starts, tensors)
        stacks = zip(results[len(starts) :], self.stacks, strict=True)
        return results[: len(starts)] + [move_axis(stack, 0, self.axes[value]) for stack, value in stacks]


def _is_trivial(op: Op) -> bool:
    spread = [value.producer for value in op.inputs if value.shape]
    is_small = all(isinstance(each, Broadcast) and each.repeats_elements for each in spread)
    return isinstance(op, Elementwise) and op.cost <= 1 and (is_small or len(spread) == 1)


def _needed_whole(op: Op, link: Link) -> list[Value]:
    if isinstance(op, Map) and link:
        return [*op.body.captures(), *(carry.start for carry in op.carries)]
    return [value for value in op.needs() if value not in link]


def _start(total: Value, outer: Rewriter) -> Value:
    op = total.producer
    if isinstance(op, Map):
        return outer[op.carries[op.outputs.index(total)].start]
    return full(static_shape(total), 0, total.dtype)


class _MapBody(Rewriter):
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
            return
        labels = axis_labels(op)
        terms = zip([op.result, *op.inputs], [labels.result, *labels.operands], strict=False)
        part = without_axis(op, operands, next(term[link[value]] for value, term in terms if value in link))
        if op.result in link:
            self.rows[op.result] = part
        else:
            self.totals[op.result] = accumulate(self.totals[op.result], part)
