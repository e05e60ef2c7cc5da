"""The proof that samples do not mix: the state of every value, by forward dataflow from the batched arguments.

This follows the states through regions, and `rules.py` through single ops. Where paths join, a shared value gives way
to a batch, and two different batches to `Mixed`, which nothing undoes. A loop's body is walked until the states of its
carries reach a fixpoint. Whatever cannot be proved is `Mixed`, which is an error only if it reaches a result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce

from wengert.dialects.batches import Nonzero, Vectorized
from wengert.dialects.control import Carry, If, Loop, While, deciders
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.derivatives import Adjoint, Annotation, Custom
from wengert.dialects.effects import Check
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Body, Effect, Op, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.primitives import where
from wengert.dialects.shapes import AssumeShape
from wengert.errors import BatchAxisError, CompileError
from wengert.passes.tensor.unbatching.axes import BatchAxis, Count, Kind, Mixed, State
from wengert.passes.tensor.unbatching.idioms import shortcut, writes_only_under
from wengert.passes.tensor.unbatching.rules import COUNTS, PAIRS, OpAnalysis, are_plain, axis_at

_REMEDY = (
    "keep each sample to itself: check batch_axis, and compute what needs the whole batch outside and pass it in; "
    "or write the function for one sample, without vectorized=True; or use wg.jacobian, for the full Jacobian"
)


def live_arm(op: If) -> Body | None:
    """The branch that a call must have taken if it goes on, since the other always fails."""
    for body, other in zip(op.bodies, reversed(op.bodies), strict=True):
        if any(isinstance(inner, Check) and inner.condition.constant is not None for inner in other):
            return body
    return None


class MixingAnalysis(OpAnalysis):
    def __init__(self, owner: Vectorized, body: Body, results: Sequence[Value]) -> None:
        """`body` is the region of `owner`, with its calls inlined. `results` are the batches that it must give."""
        count, *batches = body.arguments
        super().__init__(count)
        self.undecided: set[Op] = set()
        """The branches and loops whose path depends on several samples."""
        self.shortcuts: set[Op] = set()
        """The branches on `mask.any()` that each sample can decide for itself."""
        self._assumed: dict[Value, BatchAxis] = {}
        """Shared values that are taken for batches from the start: masks of the batch, and carries combined with it."""
        self._set(batches, map(BatchAxis, owner.in_axes))
        self._to_fixpoint(body, self._masks)
        masks = dict(self._assumed)
        self._to_fixpoint(body, self._carries)
        if self._assumed != masks and any(isinstance(self[value], Mixed) for value in body.yielded):
            self._assumed = masks  # some carry is needed whole too
            self._walk(body)
        self.results = [(value, self._result(value, body.terminator, owner)) for value in results]

    def _to_fixpoint(self, body: Body, find: Callable[[Body], Iterable[tuple[Value, BatchAxis]]]) -> None:
        self._walk(body)
        while found := {value: batch for value, batch in find(body) if value not in self._assumed}:
            self._assumed |= found
            self._walk(body)

    def _masks(self, body: Body) -> Iterator[tuple[Value, BatchAxis]]:
        """The shared vectors of flags that select from the batch axis."""
        for op in body.nested():
            if isinstance(op, Gather | Scatter) and isinstance(own := self[op.inputs[0]], BatchAxis):
                source = op.indices[own.axis].producer if own.axis < len(op.indices) else None
                while isinstance(source, AssumeShape | where.op):
                    source = source.inputs[0 if isinstance(source, AssumeShape) else -1].producer
                if isinstance(source, Nonzero) and self[source.flags] is Kind.SHARED:
                    yield source.result, own.at(0)

    def _carries(self, body: Body) -> Iterator[tuple[Value, BatchAxis]]:
        """The shared carries that a sample needs only its part of. Left whole, each sample would compute them all."""
        carried = {carry.argument for op in body.nested() if isinstance(op, Loop) for carry in op.carries}
        pending = [(op.inputs[k], part) for op, parts in self.parts.items() for k, part in parts.items()]
        seen = set()
        while pending:
            value, batch = wanted = pending.pop()
            if self[value] is Kind.SHARED and wanted not in seen:
                seen.add(wanted)
                if value in carried:
                    yield wanted
                elif (op := value.producer) is not None and body.is_ancestor(op):
                    pending += [(op.inputs[k], part) for k, part in (self.sources(op, batch) or {}).items()]

    def _result(self, value: Value, end: Op, owner: Vectorized) -> BatchAxis:
        state, wanted = self[value], BatchAxis(owner.out_axis % max(value.ndim, 1))
        if state is Kind.SHARED and value.shape:
            self._require_length(end, value, wanted)
        elif state != wanted:
            if not isinstance(state, Mixed):
                place = "first" if owner.out_axis == 0 else "last"
                state = Mixed(
                    _located(value) or owner, f"this result's {place} axis is not the batch's samples in order"
                )
            cause = f"with vectorized=True the samples must not mix, but {state.cause}"
            if owner.misfit:
                raise BatchAxisError(f"{owner.misfit}; {cause}", _REMEDY, sites_of(state.op.location))
            raise CompileError(cause, _REMEDY, sites_of(state.op.location))
        return wanted

    def _set(self, values: Iterable[Value], states: Iterable[State]) -> None:
        self.states.update(zip(values, states, strict=True))

    def _walk(self, body: Body) -> None:
        for op in body:
            self._drop(op)
            self._set(op.outputs, self._visit(op))
        self._drop(body.terminator)

    def _drop(self, op: Op) -> None:
        """Discard what an earlier walk found for `op`."""
        self.undecided.discard(op)
        self.shortcuts.discard(op)
        for found in (self.parts, self.length_checks, self.sample_loops):
            found.pop(op, None)

    def _forget(self, body: Body) -> None:
        self._set(body.arguments, [Kind.SHARED] * len(body.arguments))
        for op in (*body, body.terminator):
            self._drop(op)
            self._set(op.outputs, [Kind.SHARED] * len(op.outputs))
            for inner in op.bodies:
                self._forget(inner)

    def _visit(self, op: Op) -> Sequence[State]:
        match op:
            case If():
                return self._branch(op)
            case Loop():
                return self._loop(op)
            case Nonzero() if self._sample_loop_around is None and self._is_mask(op):
                return [BatchAxis(0, selection=op.result)]
            case Annotation():
                return self._annotation(op)
            case Adjoint():
                return self._adjoint(op)
        states = [self[value] for value in op.needs()]
        if op.effect is Effect.ORDERED and self._sample_loop_around is None and not self._linear.isdisjoint(op.inputs):
            cause = (
                "with vectorized=True a custom rule runs for each sample, and cannot show or check a batch's tangents"
            )
            raise CompileError(cause, "remove this, or write the function for one sample", sites_of(op.location))
        if op.effect is Effect.ORDERED and not (
            self._sample_loop_around and isinstance(op, Check) and are_plain(states)
        ):
            self.needs_all_checks |= self._sample_loop_around is not None or any(
                state is not Kind.SHARED for state in states
            )
        if are_plain(states):
            return [Kind.LOCAL if Kind.LOCAL in states else Kind.SHARED] * len(op.outputs)
        if set(states) <= {Kind.SHARED, Kind.TERM}:
            return [Kind.TERM] * len(op.outputs)
        mixed = next((state for state in states if isinstance(state, Mixed)), None)
        return [mixed or self._rule(op) for _ in op.outputs]

    def _is_mask(self, op: Nonzero) -> bool:
        flags = self._assumed.get(op.result, Kind.SHARED) if self[op.flags] is Kind.SHARED else self[op.flags]
        if not isinstance(flags, BatchAxis) or flags.selection:
            return False
        self.parts[op] = {0: flags}
        self._require_length(op, op.flags, flags)
        return True

    def _join(self, op: Op, states: Iterable[State], gate: State = Kind.SHARED) -> State:
        """The state of a value that arrives by several paths, which a value in the state `gate` chooses between."""

        def both(a: State, b: State) -> State:
            if isinstance(b, Count) or (isinstance(b, BatchAxis) and b.selection and _is_inside(b.selection, op)):
                b = Mixed(op, "what a mask selects from the batch differs from path to path here")
            if isinstance(a, Mixed) or a == b:
                return a
            if isinstance(b, Mixed):
                return b
            if Kind.SHARED in (a, b):
                return b if a is Kind.SHARED else a
            return Mixed(op, "the batch lies differently on the paths that meet here")

        given = list(states)
        joined = reduce(both, [Kind.SHARED, *given])
        if isinstance(joined, BatchAxis) and joined.selection and Kind.SHARED in given:
            return Mixed(op, "what a mask selects from the batch differs from path to path here")
        return gate if joined is Kind.SHARED else joined

    def _gate(self, op: Op, what: str) -> State:
        """What the values that decide the path through `op` make of its results."""
        states = [self[value] for value in deciders(op)]
        if are_plain(states):
            return Kind.LOCAL if Kind.LOCAL in states else Kind.SHARED
        self.undecided.add(op)
        for body in op.bodies:
            self._forget(body)
        self.needs_all_checks |= op.effect is Effect.ORDERED
        origin = next(
            (state for state in states if isinstance(state, Mixed)), Mixed(op, "this depends on all the samples")
        )
        return Mixed(origin.op, f"{origin.cause}, which decides {what}")

    def _join_results(self, op: Op, bodies: Sequence[Body], gate: State) -> list[State]:
        """The results of an op whose regions each yield them, once or several times over."""
        count, states = len(op.outputs), []
        for body in bodies:
            self._walk(body)
        for k in range(count):
            arriving = [(body, value) for body in bodies for value in body.yielded[k::count]]
            states.append(self._join(op, [self[value] for _, value in arriving], gate))
            for body, value in arriving:
                self._require_length(body.terminator, value, states[-1])
        return states

    def _branch(self, op: If) -> Sequence[State]:
        if (states := self._shortcut(op)) is not None:
            return states
        gate = self._gate(op, "a branch")
        if not isinstance(gate, Mixed):
            return self._join_results(op, op.bodies, gate)
        arm = live_arm(op)
        return [gate] * len(op.outputs) if arm is None else self._join_results(op, [arm], Kind.SHARED)

    def _shortcut(self, op: If) -> Sequence[State] | None:
        """A branch that only skips the work on an empty selection, which each sample can decide for itself."""
        if (
            self._sample_loop_around is not None
            or (found := shortcut(op)) is None
            or not isinstance(self[found[0]], BatchAxis)
        ):
            return None
        states = self._join_results(op, op.bodies, Kind.SHARED)
        if not (writes_only_under(*found, self) and all(isinstance(state, BatchAxis) for state in states)):
            return None
        self.shortcuts.add(op)
        self.needs_all_checks |= op.effect is Effect.ORDERED
        return states

    def _annotation(self, op: Annotation) -> Sequence[State]:
        for body in op.bodies:
            self._set(body.arguments, [self[op.inputs[k % len(op.inputs)]] for k in range(len(body.arguments))])
        if isinstance(op, Custom):
            self._follow(op.bodies[1], op.bodies[1].arguments[len(op.inputs) :])
        return self._join_results(op, op.bodies, Kind.SHARED)

    def _follow(self, rule: Body, tangents: Sequence[Value]) -> None:
        self._linear |= content_dependents(rule, tangents)

    def _adjoint(self, op: Adjoint) -> Sequence[State]:
        """Its results lie as those of its function do, and it must give each operand a cotangent that lies alike."""
        owner = op.parent_op()
        assert isinstance(owner, Custom), "a backward rule is applied as soon as it leaves its function"
        states = [self[value] for value in owner.body.yielded]
        self._set(op.body.arguments, states)
        self._follow(op.body, op.body.arguments)
        self._walk(op.body)
        for operand, cotangent in zip(op.inputs, op.body.yielded, strict=True):
            wanted, given = self[operand], self[cotangent]
            if given not in (wanted, Kind.SHARED) and not (isinstance(given, Kind) and isinstance(wanted, Kind)):
                cause = "this backward rule gives a cotangent in which the batch lies differently"
                return [given if isinstance(given, Mixed) else Mixed(op, cause)] * len(states)
        return states

    def _loop(self, op: Loop) -> Sequence[State]:
        if self._sample_loop_around is None and (batch := self._samples_of(op)):
            return self._sample_loop(op, batch)
        self._set([op.index], [self[op.count]])
        for tensor, argument in op.rows:
            own = self[tensor]
            if isinstance(own, BatchAxis):
                own = own.at(own.axis - 1) if own.axis else Mixed(op, "this loops over the batch inside such a loop")
            self._set([argument], [own])
        states: list[State] | None = None
        following = [self._join(op, [self[c.start]], self._assumed.get(c.argument, Kind.SHARED)) for c in op.carries]
        while states != following:
            states = following
            self._set((carry.argument for carry in op.carries), states)
            gate = self._gate(op, "how long a loop runs")
            if isinstance(gate, Mixed):
                return [gate] * len(op.outputs)
            self._walk(op.body)
            following = [self._join(op, [self[c.argument], self[c.yielded]], gate) for c in op.carries]
        for carry, state in zip(op.carries, following, strict=True):
            self._require_length(op, carry.start, state)
            self._require_length(op.body.terminator, carry.yielded, state)
        stacks = [self._join(op, [self[stack.yielded]], gate) for stack in op.stacks]
        return [*following, *(own.at(own.axis + 1) if isinstance(own, BatchAxis) else own for own in stacks)]

    def _samples_of(self, op: Loop) -> BatchAxis | None:
        """The batch that a loop takes its rows from, or reads at its index."""
        if isinstance(op, While):
            return None
        for tensor, _ in op.rows:
            if isinstance(own := self[tensor], BatchAxis) and not own.axis:
                return own
        reads = (user for user in op.index.users if isinstance(user, Slice))
        is_read = any(isinstance(own := self[r.source], BatchAxis) and own.axis == axis_at(r, op.index) for r in reads)
        return BatchAxis(0) if is_read and self.multiple(op.count) == 1 else None

    def _sample_loop(self, op: Loop, batch: BatchAxis) -> Sequence[State]:
        carried = Mixed(op, "this loop carries a value from one sample to the next")
        ranked = Mixed(op, COUNTS)
        self._set([op.index], [ranked if batch.selection else Kind.LOCAL])
        for carry in op.carries:
            axis, start = _filled_axis(carry, op.index) if batch == BatchAxis(0) else None, self[carry.start]
            fits = axis is not None and start in (Kind.SHARED, BatchAxis(axis))
            self._set(
                [carry.argument], [BatchAxis(axis or 0) if fits else start if isinstance(start, Mixed) else carried]
            )
            self._require_length(op, carry.start, self[carry.argument])
        for tensor, argument in op.rows:
            own = self[tensor]
            fits = own == batch or (own is Kind.SHARED and not batch.selection)
            self._set([argument], [Kind.LOCAL if fits else own if isinstance(own, Mixed) else Mixed(op, PAIRS)])
        self._sample_loop_around, self.sample_loops[op] = op, batch
        self._walk(op.body)
        self._sample_loop_around = None
        stacks = [self[stack.yielded] for stack in op.stacks]
        return [self._join(op, [self[carry.argument], self[carry.yielded]]) for carry in op.carries] + [
            batch if are_plain([own]) else own if isinstance(own, Mixed) else Mixed(op, PAIRS) for own in stacks
        ]


def _located(value: Value) -> Op | None:
    """The last op on the way to `value` that has a line. A view that is returned is read after the function ends."""
    op = value.producer
    return op if op is None or sites_of(op.location) or not op.inputs else _located(op.inputs[0])


def _filled_axis(carry: Carry, index: Value) -> int | None:
    """If an iteration changes a carry only at its own index, on one axis: that axis."""
    axes, seen, pending = set(), {carry.argument}, [carry.yielded]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        op = value.producer
        if isinstance(op, AssumeShape | Update):
            pending.append(op.inputs[0])
            axes.update([axis_at(op, index)] if isinstance(op, Update) else [])
        elif isinstance(op, If):
            pending += [body.yielded[op.outputs.index(value)] for body in op.bodies]
        elif isinstance(op, Loop) and value in op.outputs[: op.carried]:
            inner = op.carries[op.outputs.index(value)]
            seen.add(inner.argument)
            pending += [inner.start, inner.yielded]
        else:
            return None
    return axes.pop() if len(axes) == 1 else None


def _is_inside(value: Value, op: Op) -> bool:
    return value.producer is not None and op.is_ancestor(value.producer)
