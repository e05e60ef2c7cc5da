"""The state of one op's result, where an operand holds the batch."""

from collections.abc import Iterable

from xdsl.ir import Operation

from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import Loop
from wengert.dialects.derivatives import Adjoint
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update
from wengert.dialects.ir import Extent, Op, Value
from wengert.dialects.shapes import AssumeShape, Broadcast, Concatenate, Dim, Empty, Reshape, Sized
from wengert.passes.tensor.unbatching.axes import BatchAxis, Count, Kind, Mixed, State, States, is_dynamic_broadcast

_CAUSES: dict[type[Op], str] = {
    Reduce: "this reduces over the batch axis",
    Dot: "this product sums over the batch axis",
    Slice: "this picks, shifts or reverses samples along the batch axis",
    Update: "this writes to a part of the batch axis",
    Gather: "this indexes the batch axis with positions that may be other samples'",
    Scatter: "this writes along the batch axis, at positions that may be other samples'",
    Concatenate: "this joins something else to the batch axis",
    Reshape: "this reshape cuts across the batch axis",
}
PAIRS = "this pairs each sample with others, since the batch lies differently in its operands"
COUNTS = "this depends on how many samples a mask selected"


class OpAnalysis(States):
    def __init__(self, count: Value) -> None:
        super().__init__(count)
        self.length_checks: dict[Op, dict[Extent, int]] = {}
        """For each op, the lengths that must first be checked at run time to be these multiples of the batch's."""
        self._linear: set[Value] = set()
        """What depends on the tangents or cotangents of a custom rule."""
        self.sample_loops: dict[Op, BatchAxis] = {}
        """The loops whose iterations are the samples."""
        self.needs_all_checks = False
        """Whether the whole copy looks at the samples' values, so that it needs every check."""
        self._sample_loop_around: Loop | None = None
        """The loop over the samples that is around here."""

    def _require_length(self, op: Op, value: Value, batch: State) -> None:
        """`op` takes `value` for a batch, though it may be shared. Unless its length is evident, that is checked."""
        if (
            isinstance(batch, BatchAxis)
            and not batch.selection
            and self.multiple(Extent(value, batch.axis)) != batch.share
        ):
            self.length_checks.setdefault(op, {})[Extent(value, batch.axis)] = batch.share
            self.needs_all_checks |= self._sample_loop_around is not None

    def _rule(self, op: Op) -> State:
        """For an op that is given a batch or a count."""
        first = self[op.inputs[0]]
        if isinstance(op, Dim) and isinstance(first, BatchAxis):
            self.needs_all_checks |= self.measured(op) is None
            return Count(first.selection) if first.selection and first.axis == op.axis else Kind.SHARED
        if any(self[value] is Kind.TERM for value in op.inputs):
            return Mixed(op, "this spreads a sum over the batch back to the samples")
        if self._sample_loop_around is not None:
            return self._own_row(op, first, self._sample_loop_around)
        state, parts = self._indexed(op) or self._concatenated(op) or self._by_labels(op)
        if isinstance(state, Mixed):
            return state
        for position, value in enumerate(op.inputs):
            own, part = self[value], parts.get(position)
            if isinstance(own, BatchAxis) and own != part:
                return Mixed(op, PAIRS)
            if own is Kind.SHARED and part and part.selection:
                return Mixed(op, "this pairs what a mask selected with an array that it did not select from")
            if isinstance(own, Count) and not _is_length(op, position, state, own):
                return Mixed(op, COUNTS)
        self.parts[op] = parts
        return state

    def _by_labels(self, op: Op) -> tuple[State, dict[int, BatchAxis]]:
        """The rule of most ops: the batch goes where `axis_rules` takes its axis."""
        batches = {k: own for k, value in enumerate(op.inputs) if isinstance(own := self[value], BatchAxis)}
        found = {self.passed_through(op, position, batch) for position, batch in batches.items()}
        if isinstance(op, Broadcast | Empty):
            lengths = [self[n] if isinstance(n, Value) else None for n in op.sizes]
            found.update(BatchAxis(k, selection=n.selection) for k, n in enumerate(lengths) if isinstance(n, Count))
        if found == {None} and (terms := self._terms(op, batches)):
            return Kind.TERM, terms
        if None in found:
            return Mixed(op, _CAUSES.get(type(op), "this is given the whole batch")), {}
        if len(found) != 1:
            return Mixed(op, PAIRS if found else COUNTS), {}
        (batch,) = filter(None, found)
        if isinstance(op, Reshape) and isinstance(source := self[op.source], BatchAxis):
            return batch, {0: source}
        return batch, self.sources(op, batch) or {}

    def _terms(self, op: Op, batches: dict[int, BatchAxis]) -> dict[int, BatchAxis]:
        """The parts that give one sample's term, if `op` is a backward rule's sum over the batch."""
        if not _is_in_adjoint(op) or self._linear.isdisjoint(op.inputs[k] for k in batches):
            return {}
        labels, (position, batch) = self.labels(op), next(iter(batches.items()))
        return {k: batch.at(axis) for k, axis in labels.operand_axes(labels.of(position, batch.axis)).items()}

    def _concatenated(self, op: Op) -> tuple[State, dict[int, BatchAxis]] | None:
        """Batches that are joined along the batch axis give a merged axis, in which each sample has several parts."""
        if not isinstance(op, Concatenate):
            return None
        given = {k: self[piece] for k, piece in enumerate(op.arguments) if piece.shape[op.axis] != 0}
        parts = {k: own for k, own in given.items() if isinstance(own, BatchAxis) and own.axis == op.axis}
        kinds = {own._replace(outer=1) for own in parts.values()}
        if parts != given or len(kinds) != 1 or (kind := kinds.pop()).selection:
            return None
        return kind._replace(outer=sum(own.outer for own in parts.values())), parts

    def _indexed(self, op: Op) -> tuple[State, dict[int, BatchAxis]] | None:
        """A gather or a scatter in which each sample's indices point into that sample."""
        if not isinstance(op, Gather | Scatter):
            return None
        array, own = op.inputs[0], self[op.inputs[0]]
        if (
            isinstance(op, Gather)
            and is_dynamic_broadcast(op)
            and isinstance(own, BatchAxis)
            and not (own.axis or own.selection)
        ):
            self._require_length(op, op.indices[0], own)
            return own, {0: own}
        for axis, indices in enumerate(op.indices):
            if (found := self.numbering(indices)) is not None:
                batch, whole = found[0], BatchAxis(axis, *found[1])
                parts = dict.fromkeys(range(1, len(op.inputs)), batch) | {0: whole}
                if isinstance(op, Gather) and own == whole:
                    return batch, parts
                if isinstance(op, Scatter) and all(self[v] in (Kind.SHARED, parts[k]) for k, v in enumerate(op.inputs)):
                    self._require_length(op, array, whole)
                    return whole, parts
        return None

    def _own_row(self, op: Op, batch: State, loop: Loop) -> State:
        """An iteration of a loop over the samples may read and write a batch only at its own index."""
        if (
            isinstance(batch, BatchAxis)
            and batch == BatchAxis(batch.axis)
            and are_plain(self[v] for v in op.inputs[1:])
        ):
            is_own = self.sample_loops[loop] == BatchAxis(0) and batch.axis == axis_at(op, loop.index)
            if is_own or isinstance(op, AssumeShape):
                self.parts[op] = {0: batch}
                return Kind.LOCAL if isinstance(op, Slice) else batch
        return Mixed(op, "this uses other samples inside a loop over the batch")


def axis_at(op: Op, index: Value) -> int | None:
    """The first axis on which a read or a write takes the one element at `index`."""
    if not isinstance(op, Slice | Update):
        return None
    window = op.window if isinstance(op, Slice) else op.window_for([0] * op.piece.ndim)
    return window.index(Span(index)) if Span(index) in window else None


def are_plain(states: Iterable[State]) -> bool:
    return all(state in (Kind.SHARED, Kind.LOCAL) for state in states)


def _is_length(op: Op, position: int, state: State, count: Count) -> bool:
    """Whether an operand is the length of the axis that holds the selection which it counts."""
    if not (isinstance(op, Sized) and isinstance(state, BatchAxis) and state.selection is count.selection):
        return False
    return position == len(op.arguments) + op.result.shape[: state.axis].count(None)


def _is_in_adjoint(op: Operation | None) -> bool:
    return op is not None and (isinstance(op, Adjoint) or _is_in_adjoint(op.parent_op()))
