"""Each tensor op that must be stored becomes a loop nest of maps, one for each axis, around scalar code."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from wengert.dialects.builder import index
from wengert.dialects.contraction import Dot, Reduce, identity
from wengert.dialects.control import For, If, Loop, Map, Position, branch, combining, generate, laid_out, loop
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, element, place_in, whole, write
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.linalg import flipped
from wengert.dialects.primitives import (
    cast,
    chain,
    convert,
    equal,
    fusible_multiply,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
)
from wengert.dialects.shapes import (
    AssumeShape,
    Broadcast,
    Concatenate,
    Iota,
    Pack,
    Transpose,
    assume_shape,
    broadcast,
    estimate,
    estimated_size,
    full,
    inverse_order,
    product,
    sizes,
    static_shape,
    transpose,
)
from wengert.dialects.types import F32, F64, DType
from wengert.passes.analysis.aliasing import ViewOp
from wengert.passes.base import FunctionPass
from wengert.passes.loops.fusion.plan import FusionPlan
from wengert.passes.loops.fusion.products import is_called
from wengert.passes.loops.fusion.windows import by_parts, chosen, covers_most
from wengert.passes.thresholds import thresholds


class Loopify(FunctionPass):
    is_for_cpu = True
    """Whether to fuse windows, and to skip the terms of a sum that are zero."""

    def __init__(self, source: FuncOp) -> None:
        super().__init__(source)
        self.plan = FusionPlan(source.body, self.is_for_cpu)
        self._known: dict[tuple[Value, Position], Value] = {}

    @staticmethod
    def concerns(op: Op) -> bool:
        return (
            isinstance(op, Reduce | Dot)
            or covers_most(op)
            or (any(v.shape for v in op.outputs) and not isinstance(op, Pack | Update | Loop | If))
        )

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        outer = self.plan
        self.plan = outer if body is self.source.body else FusionPlan(body, self.is_for_cpu)
        results = super().inline(body, arguments)
        self.plan = outer
        return results

    def visit(self, op: Op) -> None:
        if op not in self.plan.inlined or (isinstance(op, ViewOp) and self.plan.is_stored(op)):
            self._known.clear()
            super().visit(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case _ if op in self.plan.generated:
                return [by_parts(op, self.plan.inlined, self.resolved(op.result.extents), partial(self.compute, op))]
            case Slice() if not op.result.shape:
                return [self.compute(op, ())]
            case Reduce() if self.is_for_cpu and (factor := _sparse_factor(op)):
                return [self.sparse_sum(op, factor)]
            case Reduce():
                lengths = self.resolved(op.source.extents)
                reduced = [axis in op.axes for axis in range(len(lengths))]
                term = partial(self.element, op.source)
                with self.by_columns(self.shared_matrices(op)):
                    total = self.combine(lengths, reduced, op.combiner, op.result.dtype, term)
                bounds = None if total.shape else op.result.bounds  # which a loop's result would not have
                return [minimum(maximum(total, bounds[0]), bounds[1]) if bounds else total]
            case Dot() if not is_called(op):
                return [self.dot(op)]
            case Scatter():
                return [self.scatter(op, self[op.target], ())]
        return self.copy(op)

    def element(self, old: Value, position: Position) -> Value:
        if not old.shape:
            return self[old]
        if old.producer is None or old.producer not in self.plan.inlined:
            return element(self[old], position)
        if (old, position) not in self._known:
            with self.at(old.producer):
                self._known[old, position] = self.compute(old.producer, position)
        return self._known[old, position]

    def compute(self, op: Op, position: Position) -> Value:
        match op:
            case Elementwise():
                return op.primitive(*(self.element(operand, position) for operand in op.inputs), dtype=op.result.dtype)
            case Update() | Concatenate():
                return chosen(op, position, self.element)
            case Dot():
                return self.term(op, dict(zip(op.labels[2], position, strict=True)))
            case Iota():
                return index(position[0])
            case AssumeShape():
                return self.element(op.source, position)
            case Broadcast():
                return self.element(op.source, tuple(position[axis] for axis in op.axes))
            case Transpose():
                return self.element(op.source, tuple(position[axis] for axis in inverse_order(op.order)))
            case Gather():
                rank = op.indices[0].ndim
                leading = [self.element(indices, position[:rank]) for indices in op.indices]
                return element(self[op.source], [*leading, *position[rank:]])
        assert isinstance(op, Slice)
        return self.element(op.source, place_in(self.window(op.window), position))

    def combine(
        self,
        lengths: Sequence[Size],
        reduced: Sequence[bool],
        combiner: str,
        dtype: DType,
        term: Callable[[Position], Value],
    ) -> Value:
        """A reduction over some axes. The loops run in the order of the axes, so it walks memory in order too."""
        first = reduced.index(True) if True in reduced else len(reduced)
        inner = [length for length, flag in zip(lengths[first:], reduced[first:], strict=True) if not flag]
        most = thresholds().narrow_sum
        terms = product([estimate(length, most + 1) for length, flag in zip(lengths, reduced, strict=True) if flag])
        wide = F64 if dtype == F32 and combiner == "accumulate" and not inner and estimate(terms) > most else dtype

        def nest(total: Value, position: Position) -> Value:
            axis = len(position)
            if axis == len(lengths):
                return PRIMITIVES[combiner](total, cast(term(position), wide))
            count, parameters = lengths[axis], combining([combiner])
            if reduced[axis]:
                return loop(Map, count, [total], (), lambda i, t, _: [nest(t[0], (*position, i))], **parameters)[0]
            return loop(Map, count, (), [total], lambda i, _, rows: [nest(rows[0], (*position, i))])[0]

        def whole_total(position: Position) -> Value:
            return cast(nest(broadcast(identity(combiner, wide), inner), position), dtype)

        return generate(lengths[:first], whole_total)

    def shared_matrices(self, op: Reduce) -> list[Value]:
        """For a short sum over all pairs, as of distances: the matrices that it reads by rows, again and again.

        If those are read by columns, the lanes can go along the pairs. That is no use if anything else moves there.
        """
        *outer, pairs, terms = [1, *map(estimate, op.source.extents)]
        axes, most = (op.source.ndim - 2, op.source.ndim - 1), thresholds().flattened_row + 1
        if op.axes != axes[1:] or not self.is_for_cpu or terms > most or min(math.prod(outer), pairs) < most:
            return []
        found, pending = dict[Value, None](), {op.source: None}
        while pending:
            inner = pending.popitem()[0].producer
            if isinstance(inner, Elementwise) and inner in self.plan.inlined:
                pending |= dict.fromkeys(value for value in inner.inputs if value.shape)
            elif isinstance(inner, Broadcast) and inner.axes == axes and inner.source in self.values:
                found[inner.source] = None
            elif not isinstance(inner, Broadcast) or inner.axes[-2:] == axes:
                return []
        return list(found)

    @contextmanager
    def by_columns(self, matrices: Sequence[Value]) -> Iterator[None]:
        usual = self.each(matrices)
        self.bind(matrices, [flipped(laid_out(flipped(matrix))) for matrix in usual])
        yield
        self.bind(matrices, usual)

    def sparse_sum(self, op: Reduce, factor: Broadcast) -> Value:
        """The loops inside those of the factor run only where it is not zero."""
        lengths, depth, dtype = self.resolved(op.source.extents), factor.axes[-1] + 1, op.result.dtype
        reduced, first = [axis in op.axes for axis in range(len(lengths))], min(op.axes[0], depth)
        kept = [axis for axis in op.kept if axis >= first]

        def nest(total: Value, position: Position) -> Value:
            if len(position) < depth:
                kind = Map if len(position) == first else For
                return loop(kind, lengths[len(position)], [total], (), lambda i, t, _: [nest(t[0], (*position, i))])[0]

            def term(at: Position) -> Value:
                return self.element(op.source, (*position, *at))

            def added() -> list[Value]:
                terms = self.combine(lengths[depth:], reduced[depth:], op.combiner, dtype, term)
                window = [Span(position[axis]) if axis < depth else whole(lengths[axis]) for axis in kept]
                return [write(total, window, terms, add=True)]

            weight = self.element(factor.source, tuple(position[axis] for axis in factor.axes))
            return branch(not_equal(weight, 0), added, lambda: [total])[0]

        return generate(lengths[:first], lambda at: nest(full([lengths[axis] for axis in kept], 0, dtype), at))

    def dot(self, op: Dot) -> Value:
        """The loops follow the largest tensor's layout, with its last axis innermost."""
        left, right, out = op.labels
        _, largest = max(
            zip((op.result, op.left, op.right), (out, left, right), strict=True),
            key=lambda t: estimated_size(t[0]),
        )
        others = [label for label in dict.fromkeys(out + left) if label not in largest]
        order = [*largest[:-1], *others, *largest[-1:]]
        summed = [op.lengths[label] for label in order if label not in out]
        if (
            all(isinstance(length, int) for length in summed)
            and math.prod(map(estimate, summed)) <= thresholds().short_sum
        ):
            order.sort(key=lambda label: label not in out)

        def term(position: Position) -> Value:
            return self.term(op, dict(zip(order, position, strict=True)))

        lengths = self.resolved(op.lengths[label] for label in order)
        result = self.combine(lengths, [label not in out for label in order], "accumulate", op.result.dtype, term)
        kept = [label for label in order if label in out]
        return transpose(result, [kept.index(label) for label in out])

    def term(self, op: Dot, at: Mapping[str, Size]) -> Value:
        factors = (self.element(x, tuple(at[k] for k in term)) for x, term in zip(op.inputs, op.labels, strict=False))
        return (chain if op.chain else fusible_multiply)(*factors)

    def scatter(self, op: Scatter, target: Value, position: Position) -> Value:
        """Indices may repeat, so the loops over them are sequential. Sums into few places are shared among threads."""
        lengths = self.resolved(op.pieces.extents)
        if len(position) < op.indices[0].ndim:
            count = lengths[len(position)]

            def over(kind: type[Loop]) -> list[Value]:
                return loop(kind, count, [target], (), lambda i, t, _: [self.scatter(op, t[0], (*position, i))])

            if position or not op.add or estimated_size(op.pieces) < thresholds().shared_scatter:
                return over(For)[0]
            is_crowded = index(product(sizes(target))) * thresholds().crowded_scatter <= index(product(lengths))
            return assume_shape(branch(is_crowded, lambda: over(Map), lambda: over(For))[0], sizes(target))
        window = [Span(self.element(i, position)) for i in op.indices] + list(map(whole, lengths[len(position) :]))
        piece = generate(lengths[len(position) :], lambda at: self.element(op.pieces, at), position)
        return write(target, window, piece, op.add)


def _sparse_factor(op: Reduce) -> Broadcast | None:
    """A factor of a sum's terms that is mostly zero, and the same along the last axes, as from a `min` of sums."""
    if op.combiner != "accumulate" or op.result.dtype != F64 or None in op.source.shape:
        return None
    for factor in _factors(op.source, exact=True):
        spread = factor.producer
        if isinstance(spread, Broadcast) and spread.axes and op.axes[0] <= spread.axes[-1]:
            is_long = math.prod(static_shape(factor)[spread.axes[-1] + 1 :]) >= thresholds().skipped_elements
            if is_long and any(map(_is_equality, _factors(spread.source, exact=False))):
                return spread
    return None


def _factors(value: Value, exact: bool, depth: int = 6) -> Iterator[Value]:
    """Values that make this one zero where they are: for certain if `exact`, and otherwise as a rule."""
    yield value
    op = value.producer
    if isinstance(op, Elementwise) and depth:
        scales = op.primitive is fusible_multiply and all(map(_is_finite, op.inputs[1:]))
        if op.primitive in (chain, negative) or (not exact and op.primitive in (multiply, fusible_multiply, convert)):
            yield from (factor for x in op.inputs for factor in _factors(x, exact, depth - 1))
        elif scales:
            yield from _factors(op.inputs[0], exact, depth - 1)


def _is_finite(value: Value) -> bool:
    return value.constant is not None and bool(np.isfinite(value.constant).all())


def _is_equality(value: Value) -> bool:
    return isinstance(value.producer, equal.op)
