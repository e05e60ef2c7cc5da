"""The copy of a vectorized function that runs on one sample.

A sample's part of a tensor keeps the batch axis, at the length of that sample's share of it. Most ops therefore keep
their parameters, and only their lengths change.
"""

from collections.abc import Sequence

from wengert.dialects.batches import Nonzero
from wengert.dialects.builder import emit, emit_one, index, once, region
from wengert.dialects.contraction import Dot, Reduce, reduce
from wengert.dialects.control import If, Loop, Map, branch, loop, trip_count
from wengert.dialects.derivatives import Adjoint, Annotation
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, along, read, row
from wengert.dialects.ir import Body, Effect, Op, Size, Value
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Iota,
    Sized,
    assume_shape,
    broadcast,
    conform,
    emit_sized,
    full,
    iota,
    reshape,
    sizes,
)
from wengert.dialects.types import INDEX, Type, tensor
from wengert.passes.base import placeholder
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.axis_rules import axis_labels, without_axis
from wengert.passes.tensor.unbatching.analysis import MixingAnalysis, live_arm
from wengert.passes.tensor.unbatching.axes import BatchAxis, Kind, Mixed, State, is_dynamic_broadcast
from wengert.passes.tensor.unbatching.idioms import shortcut
from wengert.passes.tensor.unbatching.rules import are_plain
from wengert.passes.tensor.unbatching.terms import nonlinear_steps, refused
from wengert.passes.tensor.unbatching.whole import WholeCopy


def one_sample(body: Body, whole: WholeCopy) -> Body:
    """The region as a function of a sample's index and rows. It captures the shared values of `whole`."""
    analysis, batches = whole.analysis, body.arguments[1:]
    axes = [state.axis for value in batches if isinstance(state := analysis[value], BatchAxis)]

    def build(arguments: Sequence[Value]) -> list[Value]:
        sample = _SampleCopy(analysis, body, whole, arguments[0])
        for batch, axis, given in zip(batches, axes, arguments[1:], strict=True):
            lengths = sizes(whole[batch])
            sample.values[batch] = _expanded(assume_shape(given, lengths[:axis] + lengths[axis + 1 :]), axis)
        sample.walk(body)
        return [_squeezed(sample.part(value, batch), batch.axis) for value, batch in analysis.results]

    rows = [tensor(v.dtype, v.shape[:axis] + v.shape[axis + 1 :]) for v, axis in zip(batches, axes, strict=True)]
    result = region([INDEX, *rows], build)
    eliminate_dead_code(result)
    return result


def _expanded(value: Value, axis: int) -> Value:
    lengths = sizes(value)
    return reshape(value, [*lengths[:axis], 1, *lengths[axis:]])


def _squeezed(value: Value, axis: int) -> Value:
    return read(value, along(value, axis, Span(0)))


def _type(value: Value, state: State) -> Type:
    if not isinstance(state, BatchAxis) or state.selection:
        return value.ty
    return tensor(value.dtype, (*value.shape[: state.axis], state.share, *value.shape[state.axis + 1 :]))


class _SampleCopy(Rewriter):
    """A batched value stands for one sample's part of it, and a mixed one for a placeholder.

    Effects are left to the whole copy.
    """

    def __init__(self, analysis: MixingAnalysis, body: Body, whole: WholeCopy, sample: Value) -> None:
        super().__init__(dict(whole.values))
        self.analysis = analysis
        self.body = body
        self.sample = sample
        self.count = whole[analysis.count]
        self._is_inside_sample_loop = False

    def visit(self, op: Op) -> None:
        if op.parent is not self.body:
            return super().visit(op)
        own = [k for k, value in enumerate(op.outputs) if self.analysis[value] is not Kind.SHARED]
        if own or op.regions:  # a region may hold a sample's own checks
            results = self.rewrite(op)
            self.bind([op.outputs[k] for k in own], [results[k] for k in own])

    def rewrite(self, op: Op) -> Sequence[Value]:
        states = [self.analysis[value] for value in op.outputs]
        if op.regions:
            return self.structured(op, states)
        if any(isinstance(state, Mixed) for state in states):
            return list(map(placeholder, op.outputs))
        if op.effect is Effect.ORDERED and not op.outputs:
            is_own = self._is_inside_sample_loop and isinstance(op, Check)
            return self.copy(op) if is_own and are_plain(self.analysis[value] for value in op.inputs) else []
        if op in self.analysis.parts:
            return [self.narrowed(op, states[0], self.analysis.parts[op])]
        if share := self.analysis.measured(op):
            return [self.count * share]
        return self.copy(op)

    def part(self, old: Value, state: State) -> Value:
        """`old`, as a value in this state."""
        if isinstance(state, Mixed):
            return placeholder(old)
        if not isinstance(state, BatchAxis) or self.analysis[old] is not Kind.SHARED:
            return self[old]
        return once((self, old, self[old], state), lambda: self._shared_part(old, state))

    def _shared_part(self, old: Value, batch: BatchAxis) -> Value:
        """Only the part is computed where that is possible, since inside a loop each sample would compute the whole."""
        op = old.producer
        is_inner = op is not None and self.body.is_ancestor(op)
        if op is not None and is_inner and (parts := self.analysis.sources(op, batch)) is not None:
            return self.narrowed(op, batch, parts)
        axis, lengths = batch.axis, sizes(self[old])
        if batch.outer == 1:
            return read(self[old], along(self[old], axis, Span(self.sample * batch.inner, 1, batch.inner)))
        split = reshape(self[old], [*lengths[:axis], batch.outer, self.count, batch.inner, *lengths[axis + 1 :]])
        taken = read(split, along(split, axis + 1, Span(self.sample)))
        return reshape(taken, [*lengths[:axis], batch.share, *lengths[axis + 1 :]])

    def position(self, within: Value, batch: BatchAxis) -> Value:
        """Where the positions within this sample's share of an axis are in all of it."""
        if batch.share == 1:
            return broadcast(self.sample, sizes(within))
        return (within // batch.inner * self.count + self.sample) * batch.inner + within % batch.inner

    def narrowed(self, op: Op, state: State, parts: dict[int, BatchAxis]) -> Value:
        """`op`, on parts of these operands."""
        inputs = [self.part(value, parts.get(k, Kind.SHARED)) for k, value in enumerate(op.inputs)]
        if isinstance(op, Iota) and isinstance(state, BatchAxis):
            return self.position(iota(state.share), state)
        if isinstance(op, Gather) and is_dynamic_broadcast(op) and set(parts) == {0} and not parts[0].axis:
            return inputs[0]
        if isinstance(op, Gather | Scatter):
            inputs[-len(op.indices) :] = self._indices(op, inputs, parts.get(0))
        if isinstance(op, Slice | Update):  # either the whole batch axis, or this sample's place on it
            inputs[1 + isinstance(op, Update) + parts[0].axis] = index(0)
        if (
            isinstance(op, Elementwise | Dot | Reduce)
            and isinstance(state, BatchAxis)
            and state == BatchAxis(state.axis)
        ):
            # Arithmetic is done without the batch axis, in the form that later passes know from `vmap`.
            rows = [_squeezed(value, parts[k].axis) if k in parts else value for k, value in enumerate(inputs)]
            return _expanded(without_axis(op, rows, axis_labels(op).result[state.axis]), state.axis)
        if not isinstance(op, Sized):
            return emit_one(type(op), inputs, _type(op.result, state), **op.parameters)
        lengths = list(map(self.size, op.sizes))
        if isinstance(state, BatchAxis) and not state.selection:
            lengths[state.axis] = state.share
        if isinstance(op, AssumeShape):
            return assume_shape(inputs[0], lengths)
        return emit_sized(type(op), inputs[: len(op.arguments)], lengths, op.result.dtype, **op.parameters)

    def _indices(self, op: Gather | Scatter, inputs: Sequence[Value], batch: BatchAxis | None) -> list[Value]:
        indices = []
        for axis, (old, new) in enumerate(zip(op.indices, inputs[-len(op.indices) :], strict=True)):
            if batch and batch.axis == axis:
                within = new // (self.count * batch.inner) * batch.inner + new % batch.inner
                new = full(sizes(new), 0, new.dtype) if batch.share == 1 else within
            elif self.analysis[old] is not Kind.SHARED:
                # The whole copy has checked these, but a sum in another order there could move one.
                new = maximum(minimum(new, index(sizes(inputs[0])[axis]) - 1), 0)
            indices.append(new)
        return indices

    def structured(self, op: Op, states: Sequence[State]) -> Sequence[Value]:
        analysis = self.analysis
        if isinstance(op, Loop) and op in analysis.sample_loops:
            return self.sample_loop(op, analysis.sample_loops[op])
        if isinstance(op, Nonzero) and op in analysis.parts:
            flags = analysis.parts[op][0]
            found = Rewriter(self.values).inline(op.body, [conform(self.part(op.flags, flags), (None,))])
            return [self.position(found[0], flags)]
        if op in analysis.undecided:
            arm = live_arm(op) if isinstance(op, If) else None
            return list(map(placeholder, op.outputs)) if arm is None else self.run(arm, (), states)
        if isinstance(op, If):
            condition, (then, otherwise) = self[op.condition], op.bodies
            if op in analysis.shortcuts and (test := shortcut(op)) is not None:
                mask, then, otherwise = test
                condition = reduce(self[mask], combiner="bitwise_or")
            return branch(
                condition, lambda: self.run(then, (), states), lambda: self.run(otherwise, (), states), op.rare
            )
        if isinstance(op, Loop):
            return self.loop(op, states)
        assert isinstance(op, Annotation | Adjoint), f"{op.name} has no unbatching rule"

        def copied(body: Body) -> Body:
            types = [_type(value, analysis[value]) for value in body.arguments]
            if isinstance(op, Adjoint):
                return region(types, lambda arguments: self.cotangents(op, arguments))
            return region(types, lambda arguments: self.run(body, arguments, [*states, *states]))

        bodies = list(map(copied, op.bodies))
        return emit(type(op), self.each(op.inputs), list(map(_type, op.outputs, states)), op.parameters, bodies)

    def cotangents(self, op: Adjoint, arguments: Sequence[Value]) -> list[Value]:
        results = self.run(op.body, arguments, [self.analysis[value] for value in op.inputs])
        if not self._is_inside_sample_loop:  # there the function itself runs the rule for each sample
            for position, step in nonlinear_steps(op, self.analysis).items():
                results[position] = refused(results[position], step)
        return results

    def run(self, body: Body, arguments: Sequence[Value], states: Sequence[State]) -> list[Value]:
        """What `body` yields, in these states."""
        self.inline(body, arguments)
        return list(map(self.part, body.yielded, states))

    def loop(self, op: Loop, states: Sequence[State]) -> Sequence[Value]:
        starts = [self.part(carry.start, state) for carry, state in zip(op.carries, states, strict=False)]

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            following = self.run(op.body, [position, *carried, *rows], states[: op.carried])
            return following + [self[y] for y, stack in op.stacks if not isinstance(self.analysis[stack], Mixed)]

        count = trip_count(op, self)
        tensors = [self.rows(rows.tensor, count) for rows in op.rows]
        results = iter(loop(type(op), count, starts, tensors, iteration, resizes=True, **op.parameters))
        pairs = enumerate(zip(op.outputs, states, strict=True))
        return [placeholder(v) if k >= op.carried and isinstance(s, Mixed) else next(results) for k, (v, s) in pairs]

    def rows(self, old: Value, count: Size) -> Value:
        if not isinstance(self.analysis[old], Mixed):
            return self[old]
        return full([count, *sizes(self[old])[1:]], 0, old.dtype)

    def sample_loop(self, op: Loop, batch: BatchAxis) -> Sequence[Value]:
        """Only this sample's iterations."""
        own = [rows for rows in op.rows if self.analysis[rows.argument] is Kind.LOCAL]
        tensors = [self.part(rows.tensor, batch) for rows in own]
        kept = [stack for stack in op.stacks if self.analysis[stack.result] == batch]
        given = {carry.argument: self.part(carry.start, self.analysis[carry.argument]) for carry in op.carries}

        def iteration(within: Value, _: object, taken: Sequence[Value]) -> list[Value]:
            given.update(zip((rows.argument for rows in own), taken, strict=True))
            others = [given.get(value) or placeholder(value) for value in op.body.arguments[1:]]
            self.inline(op.body, [self.position(within, batch), *others])
            return [self[stack.yielded] for stack in kept]

        self._is_inside_sample_loop = True
        if batch == BatchAxis(0):
            stacks = [_expanded(value, 0) for value in iteration(index(0), (), [row(each, 0) for each in tensors])]
        else:
            stacks = loop(Map, sizes(tensors[0])[0], (), tensors, iteration)
        self._is_inside_sample_loop = False
        results = dict(zip((stack.result for stack in kept), stacks, strict=True))
        results |= {c.result: self[c.yielded] for c in op.carries if isinstance(self.analysis[c.result], BatchAxis)}
        return [results.get(value) or placeholder(value) for value in op.outputs]
