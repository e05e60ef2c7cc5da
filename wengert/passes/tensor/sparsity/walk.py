"""Branches, loops and checks in a dependence function.

A branch on an unknown condition takes both arms, and a loop with an unknown end runs until its masks stop growing. An
array that such code only writes to is handed from one arm or iteration to the next, and the writes add to what is
there. So a write costs as much as it does in the function, however large the array is.

Speculated code may fail a check, or an op's requirements, where the function itself never goes. The path is then no
longer *alive*: it adds nothing, and the rest of it is skipped.
"""

from collections.abc import Callable, Sequence
from functools import reduce as fold_left

from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.control import UNBOUNDED, For, If, Loop, Map, While, branch, loop, trip_count
from wengert.dialects.effects import Check, check
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Slice
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import bitwise_and, bitwise_or, not_equal
from wengert.dialects.shapes import Dim, assume_shape, full, sizes
from wengert.dialects.types import BOOL, U64
from wengert.errors import CompileError
from wengert.passes.base import rebuilt
from wengert.passes.common.simplify import inline_all
from wengert.passes.tensor.sparsity.knowledge import Knowledge, predecessor
from wengert.passes.tensor.sparsity.masks import Masks, merged, union
from wengert.passes.tensor.sparsity.requirements import requirements

Emit = Callable[[], Sequence[Value]]

_NO_PATH = "the function raises whichever way this branch goes, so it has no sparsity pattern: call it to see why"
_NO_PATH_ERROR = Host(f"ValueError: {_NO_PATH}", lambda: ValueError(_NO_PATH))


def dependence(source: FuncOp) -> FuncOp:
    """`source` has no transforms. Its float arguments become masks, of which only the first one's bits are read."""
    body = inline_all(source).body
    knowledge = Knowledge(body)
    if any(map(knowledge.is_opaque, body.yielded)):
        places = [sites_of(op.location) for op in body if any(map(knowledge.is_opaque, op.outputs))]
        raise CompileError(
            "the length of this function's result depends on floats, so no one sparsity pattern fits it",
            "keep the length fixed, with np.where in place of a mask as an index",
            next(filter(None, reversed(places)), ()),
        )

    def build(arguments: Sequence[Value]) -> list[Value]:
        walk = _Walk(knowledge)
        walk.inline(body, arguments)
        return list(map(walk.mask, body.yielded))

    types = [value.ty if knowledge.is_known(value) else value.ty.of(U64) for value in body.arguments]
    return rebuilt(source, build, types)


def _flag(holds: bool) -> Value:
    return constant(holds, BOOL)


class _Walk(Masks):
    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        self.alive = _flag(True)

    def conveyed(self, old: Value, model: Value) -> Value:
        """`old` in the form that it needs to cross a region's boundary, and become `model`."""
        if self.knowledge.is_known(model):
            return self[old]
        return self.summary([old]) if self.knowledge.is_opaque(model) else self.mask(old)

    def visit(self, op: Op) -> None:
        outputs = list(filter(self.knowledge.matters, op.outputs))
        if isinstance(op, Check) and op in self.knowledge.abandoning:
            self.alive &= self[op.condition]
        elif op.speculatable and not isinstance(op, Slice) and not any(None in value.shape for value in op.inputs):
            self.bind(outputs, self.results(op, outputs))
        elif outputs or op in self.knowledge.checking:
            if op in self.knowledge.speculated:
                self.alive = fold_left(bitwise_and, requirements(op, self), self.alive)
            results = self.if_alive(lambda: self.results(op, outputs), lambda: list(map(self.filler, outputs)))
            self.bind(outputs, results)

    def if_alive(self, run: Emit, otherwise: Emit) -> list[Value]:
        def living() -> list[Value]:
            self.alive = _flag(True)
            return [*run(), self.alive]

        *results, self.alive = branch(self.alive, living, lambda: [*otherwise(), _flag(False)])
        return results

    def filler(self, old: Value) -> Value:
        """Stands for the result of an op that is skipped. An array that is being handed on must not be lost."""
        knowledge, before = self.knowledge, predecessor(old)
        if before and knowledge.is_opaque(before.root) == knowledge.is_opaque(old):
            return self.conveyed(before.root, old)
        lengths = [] if knowledge.is_opaque(old) else [index(0) if n is None else n for n in old.shape]
        return full(lengths, 0, old.dtype if knowledge.is_known(old) else U64)

    def results(self, op: Op, outputs: Sequence[Value]) -> Sequence[Value]:
        speculates = self.knowledge.speculates(op)
        match op:
            case If():
                return self.both_arms(op, outputs) if speculates else self.branch(op, outputs)
            case Loop():
                return self.any_iterations(op) if speculates else self.loop(op)
            case Dim() if outputs:
                return [index(sizes(self[op.source])[op.axis])]
        if isinstance(op, Check) or any(map(self.knowledge.is_known, outputs)):
            return self.copy(op)
        return [self.result(op, old) for old in outputs]

    def arm(self, op: If, body: Body, outputs: Sequence[Value]) -> list[Value]:
        self.alive = _flag(True)
        self.walk(body)
        return [self.conveyed(body.yielded[op.outputs.index(old)], old) for old in outputs]

    def branch(self, op: If, outputs: Sequence[Value]) -> Sequence[Value]:
        def arm(body: Body) -> list[Value]:
            return [*self.arm(op, body, outputs), self.alive]

        *results, self.alive = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        return results

    def joined(self, total: Value, mask: Value) -> Value:
        return branch(self.alive, lambda: [union(total, mask)], lambda: [total])[0]

    def both_arms(self, op: If, outputs: Sequence[Value]) -> Sequence[Value]:
        totals: dict[Value, Value] = {}
        roots: dict[Value, Value] = {}  # for each result that is handed on, the array that it was before
        for old in outputs:
            before = None if self.knowledge.is_opaque(old) else predecessor(old)
            if before is None:
                model = op.bodies[0].yielded[op.outputs.index(old)]
                totals[old] = full([] if self.knowledge.is_opaque(old) else self.resolved(model.extents), 0, U64)
                continue
            totals[old] = self.mask(before.root)
            if before.root in self.knowledge.active and before.root not in roots.values():
                roots[old] = before.root
                self.cumulative.update(before.writes)
        originals, survives = self.each(roots.values()), _flag(False)
        for body in op.bodies:
            for old, mask in zip(outputs, self.arm(op, body, outputs), strict=True):
                totals[old] = mask if old in roots else self.joined(totals[old], mask)
            self.bind(roots.values(), [totals[old] for old in roots])
            survives |= self.alive
        if op not in self.knowledge.speculated:
            check(survives, _NO_PATH_ERROR)
        self.bind(roots.values(), originals)
        self.alive = _flag(True)
        return list(totals.values())

    def loop(self, op: Loop) -> Sequence[Value]:
        knowledge = self.knowledge
        carries = [carry for carry in op.carries if knowledge.matters(carry.argument)]
        rows = [row for row in op.rows if knowledge.matters(row.argument)]
        stacks = [stack for stack in op.stacks if knowledge.matters(stack.result)]
        lengths = [[] if knowledge.is_opaque(stack) else self.resolved(stack.extents[1:]) for _, stack in stacks]
        blurred = {row.argument: self.any_row(*row) for row in rows if knowledge.is_opaque(row.tensor)}
        rows = [row for row in rows if row.argument not in blurred]
        flags = [self.alive] * (op in knowledge.abandoning or op in knowledge.speculated)

        def piece(old: Value, stack: Value, own: Sequence[Size]) -> Value:
            new = self.conveyed(old, stack)
            if None in new.shape:  # an abandoned iteration must still give a row of the right lengths
                (new,) = branch(self.alive, lambda: [new], lambda: [full(own, 0, new.dtype)])
            return assume_shape(new, own)

        def iteration(position: Value, carried: list[Value], taken: list[Value]) -> list[Value]:
            self.bind([op.index, *blurred, *(row.argument for row in rows)], [position, *blurred.values(), *taken])
            self.bind([carry.argument for carry in carries], carried[: len(carries)])
            self.alive = carried[-1] if flags else _flag(True)
            self.walk(op.body)
            following = [self.conveyed(carry.yielded, carry.argument) for carry in carries]
            if isinstance(op, While):
                following[0] &= self.alive
            pieces = [piece(*stack, own) for stack, own in zip(stacks, lengths, strict=True)]
            return [*following, *[self.alive] * len(flags), *pieces]

        starts = [self.conveyed(carry.start, carry.argument) for carry in carries] + flags
        tensors = [self.conveyed(*row) for row in rows]
        # A map with carries runs in order, since its iterations read the masks that they add to.
        kind = For if isinstance(op, Map) and starts else type(op)
        parameters = {"reverse": op.reverse} if isinstance(op, For) else {}
        results = loop(kind, trip_count(op, self), starts, tensors, iteration, resizes=True, **parameters)
        self.alive = results[len(carries)] if flags else _flag(True)
        stacked = zip(stacks, results[len(starts) :], strict=True)
        return results[: len(carries)] + [merged(new) if knowledge.is_opaque(old) else new for (_, old), new in stacked]

    def any_row(self, tensor: Value, argument: Value) -> Value:
        if self.knowledge.is_opaque(tensor):
            return self.filled(argument, self.summary([tensor]))
        return merged(self.mask(tensor), [0])

    def any_iterations(self, op: Loop) -> Sequence[Value]:
        """With a known index it takes every iteration that it might.

        Otherwise all iterations are alike, and few are needed.
        """
        knowledge, enumerates = self.knowledge, self.knowledge.is_known(op.index)
        carries = [carry for carry in op.carries if knowledge.matters(carry.argument)]
        stacks = [stack for stack in op.stacks if knowledge.matters(stack.result)]
        rows = [row for row in op.rows if knowledge.matters(row.argument)]
        self.bind([row.argument for row in rows], [self.any_row(*row) for row in rows])
        handed_on = set()
        for carry in carries if enumerates else ():
            if not knowledge.is_opaque(carry.result) and (before := predecessor(carry.result)):
                handed_on.add(carry.result)
                self.cumulative.update(before.writes)

        def iteration(position: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            totals = carried[1:]
            self.bind([op.index, *(carry.argument for carry in carries)], [position, *totals[: len(carries)]])
            self.walk(op.body)
            pairs = [(carry.yielded, carry.result) for carry in carries] + [*stacks]
            following = [
                self.conveyed(*pair) if pair[1] in handed_on else self.joined(total, self.conveyed(*pair))
                for total, pair in zip(totals, pairs, strict=True)
            ]
            if enumerates:
                return [self.alive, *following]
            grew = [reduce(not_equal(*pair), combiner="bitwise_or") for pair in zip(totals, following, strict=True)]
            return [fold_left(bitwise_or, grew, _flag(False)), *following]

        starts = [self.conveyed(carry.start, carry.argument) for carry in carries] + [constant(0, U64)] * len(stacks)
        results = loop(While, self[op.count] if enumerates else UNBOUNDED, [_flag(True), *starts], (), iteration)
        self.alive = _flag(True)
        return results[1:]
