"""Linearization: split forward-mode code into what is known before the tangents are, and what is linear in them.

An op with no regions is one or the other. A branch, a loop or a call that does both becomes two: a known one,
which also gives residuals, and a linear one, which takes them. Effects stay in the known half, so they run once.

The residuals are a minimum cut between what cannot be recomputed and what the linear half needs. The linear half
replays the known ops on its side of the cut. Each region is first copied into a *draft*, in which inner regions are
already split, so the work on an op grows with the number of regions around it.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from wengert.dialects.builder import Builder, Nesting, Scope, current, emit, region
from wengert.dialects.control import For, If, Loop, Map, While, branch, loop, trip_count
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.derivatives import Checkpoint, Custom, Frozen, Linear, SelfAdjoint
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call, function
from wengert.dialects.indexing import Gather, Scatter, Slice, Update
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.linalg import Spectral
from wengert.dialects.locations import sites_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import barrier, estimate, estimated_size
from wengert.dialects.types import LINEAR_MAP
from wengert.errors import CompileError
from wengert.passes.analysis import min_cut
from wengert.passes.analysis.cost import op_work
from wengert.passes.base import placeholder
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.lengths import with_known_lengths
from wengert.passes.tensor.autodiff.tapes import Tape, is_ragged, settled_reads
from wengert.passes.thresholds import thresholds


def split(body: Body, known_results: int) -> tuple[list[Value], Value]:
    """Emit the known part of a region whose arguments are tangents.

    Gives its first `known_results` results, and a linear map from the arguments to the rest.
    """
    unzip = _Unzip(body, body.arguments)
    if (measured := with_known_lengths(body, unzip.dependents)) is not body:
        body, unzip = measured, _Unzip(measured, measured.arguments)
    draft = unzip.draft(body, Nesting.ONCE)
    halves = _Halves(unzip, draft, [k >= known_results for k in range(len(body.yielded))])
    rewriter = Rewriter()
    rewriter.walk(halves.known_ops)

    def linear_part(tangents: Sequence[Value]) -> list[Value]:
        rewriter.bind(draft.arguments, tangents)
        rewriter.walk(halves.linear_ops)
        return rewriter.each(halves.linear_results)

    (linear_map,) = emit(Linear, (), [LINEAR_MAP], bodies=[region(types_of(body.arguments), linear_part)])
    return rewriter.each(halves.known_results), linear_map


def not_linear(op: Op) -> CompileError:
    """The error for an op that is not linear in a tangent. Only a custom rule can cause it."""
    return CompileError(
        f"this transform needs a rule that is linear in its tangents, and this {op.name} of a tangent is not",
        "let the rule only scale, add and rearrange its tangents",
        sites_of(op.location),
    )


def _partition(values: Iterable[Value], linear: Sequence[bool]) -> tuple[list[Value], list[Value]]:
    pairs = list(zip(values, linear, strict=True))
    return [value for value, flag in pairs if not flag], [value for value, flag in pairs if flag]


def _interleave(known: Iterable[Value], linear: Iterable[Value], flags: Sequence[bool]) -> list[Value]:
    halves = iter(known), iter(linear)
    return [next(halves[flag]) for flag in flags]


class _Recompute(Rewriter):
    """Runs known code a second time, without its output. Its checks guard its reads, and they stay."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call) and op.effect:
            return self.inline(op.callee.body, self.each(op.inputs))
        return () if isinstance(op, HostCall) and op.is_effect else self.copy(op)


class _Halves:
    """The two parts of a draft: a region in which every op is wholly known or wholly linear."""

    def __init__(self, unzip: "_Unzip", draft: Body, linear_results: Sequence[bool]) -> None:
        self.draft = draft
        self.known_ops = [op for op in draft if not unzip.is_linear_op(op)]
        self.linear_ops = [op for op in draft if unzip.is_linear_op(op)]
        self.known_results, self.linear_results = _partition(draft.yielded, linear_results)
        self.saved: list[Value] = []
        self.replayed: set[Op] = set()

    def choose_residuals(self, transient: Iterable[Value], recomputable: Callable[[Op], bool], **policy: Any) -> None:
        """`transient` are the known arguments that the linear half is not given."""
        local = {*transient, *(value for op in self.known_ops for value in op.outputs)}
        needed = [*(value for op in self.linear_ops for value in op.needs()), *self.linear_results]
        self.saved, self.replayed = min_cut.choose(needed, local, recomputable, **policy)

    def known(self, arguments: dict[Value, Value]) -> tuple[list[Value], list[Value]]:
        """Emit the known half. Gives its results, and the residuals."""
        rewriter = Rewriter(arguments)
        rewriter.walk(self.known_ops)
        return rewriter.each(self.known_results), rewriter.each(self.saved)

    def linear(self, arguments: dict[Value, Value], saved: Iterable[Value]) -> list[Value]:
        rewriter = _Recompute(arguments)
        rewriter.bind(self.saved, saved)
        rewriter.walk([op for op in self.known_ops if op in self.replayed] + self.linear_ops)
        return rewriter.each(self.linear_results)


class _Unzip(Rewriter):
    """Rewrites a region into a draft."""

    def __init__(self, body: Body, seeds: Iterable[Value]) -> None:
        super().__init__()
        self.dependents = content_dependents(body, seeds)
        self._linear: dict[Value, bool] = {}
        self._loop_depth: int | None = None
        """The depth of the outermost loop around the op being rewritten."""

    def is_linear(self, new: Value) -> bool:
        if new not in self._linear:
            op = new.producer
            flag = op is not None and any(map(self.is_linear, op.needs()))
            self._linear.update(dict.fromkeys(op.outputs if op else [new], flag))
        return self._linear[new]

    def is_linear_op(self, op: Op) -> bool:
        return any(map(self.is_linear, op.outputs[:1] or op.needs()))

    def flags(self, old: Iterable[Value]) -> list[bool]:
        return [value in self.dependents for value in old]

    def draft(self, body: Body, nesting: Nesting, op: Op | None = None) -> Body:
        outer = self._loop_depth
        with Scope(types_of(body.arguments), nesting) as scope:
            if op is not None:
                op.describe_arguments(self.each(op.inputs), scope.arguments)
            if nesting is Nesting.LOOP and outer is None:
                self._loop_depth = scope.depth
            self._linear.update(zip(scope.arguments, self.flags(body.arguments), strict=True))
            draft = scope.close(self.inline(body, scope.arguments))
        self._loop_depth = outer
        eliminate_dead_code(draft, keep_shapes=True)
        return draft

    def visit(self, op: Op) -> None:
        super().visit(op)
        for value in op.outputs:
            self.is_linear(self[value])  # now, while it takes one step and not a deep recursion

    def rewrite(self, op: Op) -> Sequence[Value]:
        # A call or a checkpoint takes its tangents even when no result that is still used depends on them.
        touched = op.needs() if op.regions or isinstance(op, Call) else op.outputs
        if self.dependents.isdisjoint(touched):
            return self.copy(op)
        match op:
            case If():
                return self.branch(op)
            case Loop():
                return self.loop(op)
            case Call():
                return self.call(op)
            case Checkpoint():
                return self.checkpoint(op)
            case Custom():
                return self.inline(op.body, self.each(op.inputs))
            case SelfAdjoint():
                return Rewriter(self.values).copy(op)
            case HostCall() if op.transposed is None:
                raise not_linear(op)
            case Frozen():
                cause = "a solver is run on a tangent, as backward='dlm' does in any mode but first-order reverse"
                raise CompileError(cause, "use backward='implicit'", sites_of(op.location))
            case Elementwise() if op.result.dtype.kind != "f":
                raise not_linear(op)  # it could decide a path or an index, and those must be known
        return self.copy(op)

    def recomputable(self, iterations: int, everything: bool = False) -> Callable[[Op], bool]:
        """The policy for a region that is entered now, and runs about this many times."""
        depth, loop_depth = len(current().scopes), self._loop_depth

        def decide(op: Op) -> bool:
            if isinstance(op, Elementwise) and op.inputs[-1].dtype.kind == "f" != op.result.dtype.kind:
                return False  # a sum that is redone in another order could flip a comparison
            if isinstance(op, Frozen) or _is_spectral(op):
                return False  # it holds a whole iteration, and gives little
            if isinstance(op, Slice | Gather) and loop_depth is not None and loop_depth <= op.source.depth < depth:
                # Reading it again would make the loop around us save the whole array on each of its iterations.
                most = max(thresholds().recomputed_work, 4 * iterations * estimated_size(op.result))
                return estimated_size(op.source) <= most
            return everything or _is_cheap(op)

        return decide

    def branch(self, op: If) -> Sequence[Value]:
        flags = self.flags(op.outputs)
        arms = [_Halves(self, self.draft(body, Nesting.ONCE), flags) for body in op.bodies]
        for arm in arms:
            arm.choose_residuals((), self.recomputable(1))

        def known_arm(taken: _Halves) -> list[Value]:
            results, saved = taken.known({})
            for arm in arms:
                results += saved if arm is taken else map(placeholder, arm.saved)
            return results

        condition, first = self[op.condition], flags.count(False)
        known = branch(condition, lambda: known_arm(arms[0]), lambda: known_arm(arms[1]), op.rare)
        middle = first + len(arms[0].saved)
        linear = branch(
            condition,
            lambda: arms[0].linear({}, known[first:middle]),
            lambda: arms[1].linear({}, known[middle:]),
            op.rare,
        )
        return _interleave(known, linear, flags)

    def checkpoint(self, op: Checkpoint) -> Sequence[Value]:
        """The linear half replays all of the known ops, and so needs no residuals."""
        flags = self.flags(op.outputs)
        halves = _Halves(self, self.draft(op.body, Nesting.ONCE), flags)
        halves.replayed = set(halves.known_ops)
        known, _ = halves.known({})
        inputs = [v for v in halves.draft.captures() if v.shape and v.dtype.kind == "f" and not self.is_linear(v)]
        # Without barriers the builder would merge the second run with the first.
        body = region((), lambda _: halves.linear({value: barrier(value) for value in inputs}, ()))
        eliminate_dead_code(body, keep_shapes=True)
        return _interleave(known, emit(Checkpoint, (), types_of(body.yielded), bodies=[body]), flags)

    def loop(self, op: Loop) -> Sequence[Value]:
        carried, flags = op.carried, self.flags(op.outputs)
        row_flags = self.flags(row.argument for row in op.rows)
        draft = self.draft(op.body, Nesting.LOOP, op)
        position, *arguments = draft.arguments
        known_carries, linear_carries = _partition(arguments[:carried], flags[:carried])
        known_rows, linear_rows = _partition(arguments[carried:], row_flags)
        known_starts, linear_starts = _partition(self.each(op.inputs[1 : 1 + carried]), flags[:carried])
        known_tensors, linear_tensors = _partition(self.each(op.inputs[1 + carried :]), row_flags)
        halves = _Halves(self, draft, flags)
        is_outermost = self._loop_depth is None  # an outer loop would have to save each last state whole
        settled = settled_reads(op, draft, known_carries) if is_outermost else set()
        tape = self.tape_for(op, halves, known_carries, settled)
        recorders = tape.starts()
        first, total = len(known_starts), len(known_starts) + len(recorders)

        def known_iteration(i: Value, carries: list[Value], rows: list[Value]) -> list[Value]:
            given = zip([position, *known_carries, *known_rows], [i, *carries[:first], *rows], strict=True)
            results, saved = halves.known(dict(given))
            following, records = tape.record(i, saved, carries[first:])
            return [*results[:first], *following, *results[first:], *records]

        def linear_iteration(i: Value, carries: list[Value], rows: list[Value]) -> list[Value]:
            given = zip([position, *linear_carries, *known_rows, *linear_rows], [i, *carries, *rows], strict=False)
            finals = zip(known_carries, known, strict=False)
            return halves.linear(dict([*finals, *given]), tape.replay(rows[len(row_flags) :]))

        count = trip_count(op, self)
        parameters = op.parameters_for([k for k in range(carried) if not flags[k]] + [None] * len(recorders))
        known = loop(
            type(op), count, known_starts + recorders, known_tensors, known_iteration, resizes=True, **parameters
        )
        end = total + flags[carried:].count(False)
        iterations, kept = tape.finish(known[first:total], known[end:], count)
        kind = For if isinstance(op, While) else type(op)
        parameters = op.parameters_for(compress(range(carried), flags))
        tensors = known_tensors + linear_tensors + kept
        linear = loop(kind, iterations, linear_starts, tensors, linear_iteration, resizes=True, **parameters)
        return _interleave(known[:first] + known[total:end], linear, flags)

    def tape_for(self, op: Loop, halves: _Halves, known_carries: Sequence[Value], settled: set[Op]) -> Tape:
        """Choose what each iteration saves."""
        depth = halves.draft.arguments[0].depth
        is_batch = isinstance(op, Map)  # its memory must not grow with its samples
        recomputable = self.recomputable(estimate(op.count), everything=is_batch)
        if is_batch:  # a ragged tape is appended to in order, and samples have none
            ragged = {value for inner in halves.known_ops for value in inner.outputs if is_ragged(value, depth)}
            halves.choose_residuals(known_carries, recomputable, unsavable=ragged)
        else:
            halves.choose_residuals(known_carries, recomputable, for_speed=True, settled=settled)
        return Tape(halves.saved, depth, counted=not isinstance(op, While))

    def call(self, op: Call) -> Sequence[Value]:
        given, wanted = tuple(self.flags(op.inputs)), self.flags(op.outputs)
        known_half, linear_half = op.callee.variant((split, given), lambda: _function(op.callee, given, wanted))
        known_operands, linear_operands = _partition(self.each(op.inputs), given)
        known = call(known_half, known_operands)
        linear = call(linear_half, [*known_operands, *linear_operands, *known[wanted.count(False) :]])
        return _interleave(known, linear, wanted)


def _function(callee: FuncOp, given: Sequence[bool], wanted: Sequence[bool]) -> tuple[FuncOp, FuncOp]:
    unzip = _Unzip(callee.body, compress(callee.body.arguments, given))
    with Builder(callee.location):
        halves = _Halves(unzip, unzip.draft(callee.body, Nesting.ONCE), wanted)
        halves.choose_residuals((), unzip.recomputable(1))
    known, linear = _partition(halves.draft.arguments, given)

    def known_part(arguments: Sequence[Value]) -> list[Value]:
        results, saved = halves.known(dict(zip(known, arguments, strict=True)))
        return results + saved

    def linear_part(arguments: Sequence[Value]) -> list[Value]:
        return halves.linear(dict(zip(known + linear, arguments, strict=False)), arguments[len(given) :])

    return (
        function(f"{callee.symbol}_known", types_of(known), known_part, callee.location),
        function(f"{callee.symbol}_linear", types_of(known + linear + halves.saved), linear_part, callee.location),
    )


def _is_spectral(op: Op) -> bool:
    return isinstance(op, Spectral) or (isinstance(op, Custom) and any(map(_is_spectral, op.body)))


def _is_cheap(op: Op) -> bool:
    if op.regions or isinstance(op, Call | HostCall) or len(op.outputs) > 1:
        return False
    small = thresholds().recomputed_work
    if isinstance(op, Update | Scatter):
        return estimated_size(op.result) <= small  # it would need a copy of the array
    return op.cost <= 2 if isinstance(op, Elementwise) else op_work(op) <= max(small, estimated_size(op.result))
