"""The walk that chooses which ops to take apart, and passes elements in and out of regions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from wengert.dialects.builder import index
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import For, If, Loop, Map, branch, loop, trip_count
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, element, row, write
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.primitives import accumulate, where
from wengert.dialects.shapes import Broadcast, Concatenate, Reshape, Transpose
from wengert.dialects.types import Type, scalar
from wengert.passes.analysis.aliasing import appends, consumed
from wengert.passes.analysis.cost import elements, iterations
from wengert.passes.base import rebuilt
from wengert.passes.loops.scalarize.budget import has_whole_vectors, is_unrollable, over_budget, size_limit, wants_lanes
from wengert.passes.loops.scalarize.elements import ByElements, Elements
from wengert.passes.loops.scalarize.registers import Place, Register, place_of, registers_for
from wengert.passes.loops.scalarize.selects import selections
from wengert.passes.thresholds import thresholds


def scalarize(source: FuncOp) -> FuncOp:
    return _Scalarize.run(source)


def _few() -> int:
    """The most elements that are taken apart outside a map."""
    return thresholds().scalar_sizes[0]


def _is_indexed(value: Value) -> bool:
    """Whether an element of `value` is chosen at run time. Such a tensor is better off in memory."""
    for user in value.users:
        if isinstance(user, Slice | Gather | Update | Scatter) and user.inputs[0] is value:
            if any(operand.dtype.kind == "i" and operand.constant is None for operand in user.inputs[1:]):
                return True
        elif isinstance(user, Loop):
            has_rows = iterations(user) > _few() and any(rows.tensor is value for rows in user.rows)
            if has_rows or any(carry.start is value and _is_indexed(carry.argument) for carry in user.carries):
                return True
    return False


def _was_indexed(value: Value) -> bool:
    """Whether it is what a loop, perhaps in a branch, has made of such a tensor."""
    op = value.producer
    if isinstance(op, If):
        return any(_was_indexed(body.yielded[op.outputs.index(value)]) for body in op.bodies)
    return isinstance(op, Loop) and any(carry.result is value and _is_indexed(carry.argument) for carry in op.carries)


def _is_overwritten(op: Op) -> bool:
    """Whether the operand's memory is later reused. Its elements must then be read now, and not when needed."""
    return any(op.inputs[0] in consumed(user) for user in op.inputs[0].users if user is not op)


class _Scalarize(ByElements):
    def __init__(self, source: FuncOp) -> None:
        candidates = thresholds().scalar_sizes[has_whole_vectors(source.body) :]
        super().__init__(source, size_limit(source.body, candidates))
        self.rolled = over_budget(source.body)
        self.has_lanes = True
        """Whether a loop here could have the SIMD lanes. Inside a map they are for its samples."""
        self.is_rare = False
        self.selections: set[Op] = set()
        self.held: dict[Value, dict[Place, Value]] = {}
        """For a carried tensor that is touched at only a few places, what is there."""

    def visit(self, op: Op) -> None:
        match op:
            case Elementwise() if not op.result.shape:
                self.bind_one(op.result, *self.copy(op))
            case If() if op in self.selections:
                arms = [self.inline(body, ()) for body in op.bodies]
                self.bind(op.outputs, [where(self[op.condition], *pair) for pair in zip(*arms, strict=True)])
            case If():
                self.branch(op)
            case For() | Map() if self.is_short(op):
                self.unroll(op)
            case Loop():
                self.loop(op)
            case Call():
                self.call(op)
            case Slice() if op.source in self.held:
                self.bind(op.outputs, [self.held[op.source][place_of(op)]])
            case Update() if op.target in self.held:
                held, place, piece = self.held[op.target], place_of(op), self[op.piece]
                self.held[op.result] = held | {place: accumulate(held[place], piece) if op.add else piece}
            case Concatenate() if appends(op) and all(piece in self.parts for piece in op.arguments[1:]):
                self.append(op)
            case _ if self.only_moves_memory(op) or (self.has_lanes and wants_lanes(op)):
                self.bind(op.outputs, self.copy(op))
            case Update() | Scatter() if self.is_small(op.inputs[1]):
                self.write(op)
            case _:
                parts = self.rule(op) if op.has_tensors and len(op.outputs) == 1 and self.is_small(op.result) else None
                if parts is None:
                    self.bind(op.outputs, self.copy(op))
                else:
                    self.keep(op.result, parts)

    def is_short_sum(self, op: Reduce | Dot) -> bool:
        """A sum of many terms is better vectorized, unless some are in registers already or may fold away."""
        is_in_memory = not any(value in self.parts or value.constant is not None for value in op.inputs)
        is_long = elements(op) > _few() * (op.result.ty.size or 0)
        return super().is_short_sum(op) and not (is_long and is_in_memory and self.has_lanes)

    def only_moves_memory(self, op: Op) -> bool:
        """Whether `op` rearranges many elements, none of them in a register. Taking them apart would gain nothing."""
        if isinstance(op, Broadcast):  # one that only adds axes of length 1, as `stack` does, is a view at any size
            return bool(op.axes) and not op.repeats_elements and op.source not in self.parts and not _is_overwritten(op)
        moves = isinstance(op, Concatenate | Reshape | Slice | Transpose)
        is_in_memory = moves and self.parts.keys().isdisjoint(op.inputs)
        return is_in_memory and elements(op) > _few() and not _is_overwritten(op)

    def branch(self, op: If) -> None:
        split = [self.is_small(result) and not (_is_indexed(result) or _was_indexed(result)) for result in op.outputs]

        def arm(body: Body) -> list[Value]:
            outer, self.is_rare = self.is_rare, self.is_rare or (op.rare and body is op.bodies[0])
            self.walk(body)
            self.is_rare = outer
            return self.flatten(body.yielded, split)

        results = branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)
        self.unflatten(op.outputs, split, results)

    @contextmanager
    def inside(self, op: Loop) -> Iterator[None]:
        outer = self.limit, self.has_lanes
        # Fewer samples would not fill the lanes. On a rare path, a mere guess at their number is not worth the code.
        if isinstance(op, Map) and iterations(op) > 4 and not (self.is_rare and op.count.constant is None):
            self.limit, self.has_lanes = size_limit(op.body, thresholds().sample_sizes), False
        yield
        self.limit, self.has_lanes = outer

    def loop(self, op: Loop) -> None:
        """The new loop carries each old carry whole or as its elements, and after those, the registers."""
        self.selections |= selections(op)
        with self.inside(op):
            apart = {carry for carry in op.carries if self.is_small(carry.start) and not _is_indexed(carry.argument)}
        registers = [register for carry in op.carries if carry not in apart for register in registers_for(op, carry)]
        replaced = {register.carry for register in registers}
        kept = {carry: position for position, carry in enumerate(op.carries) if carry not in replaced}
        split = [carry in apart for carry in kept]
        origins = [k for carry, k in kept.items() for _ in range((carry.start.ty.size or 0) if carry in apart else 1)]

        def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
            self.bind([op.index, *(each.argument for each in op.rows)], [position, *rows])
            self.unflatten((carry.argument for carry in kept), split, carried)
            self.hold(registers, carried[len(origins) :])
            with self.inside(op):
                self.walk(op.body)
            following = self.flatten((carry.yielded for carry in kept), split)
            following += [self.held[carry.yielded][place] for carry, place in registers]
            return following + self.each(stack.yielded for stack in op.stacks)

        starts = self.flatten((carry.start for carry in kept), split) + self.read_in(registers)
        tensors = self.each(rows.tensor for rows in op.rows)
        parameters = op.parameters_for(origins)
        results = loop(type(op), trip_count(op, self), starts, tensors, iteration, resizes=True, **parameters)
        self.unflatten((carry.result for carry in kept), split, results)
        self.write_back(registers, results[len(origins) : len(starts)])
        self.bind(op.outputs[op.carried :], results[len(starts) :])

    def read_in(self, registers: Sequence[Register]) -> list[Value]:
        return [element(self[carry.start], list(map(self.size, place))) for carry, place in registers]

    def hold(self, registers: Sequence[Register], values: Sequence[Value]) -> None:
        for (carry, place), value in zip(registers, values, strict=True):
            self.held.setdefault(carry.argument, {})[place] = value

    def write_back(self, registers: Sequence[Register], values: Sequence[Value]) -> None:
        for carry in dict.fromkeys(register.carry for register in registers):
            self.bind([carry.result], [self[carry.start]])
        for (carry, place), value in zip(registers, values, strict=True):
            self.bind([carry.result], [write(self[carry.result], self.window(map(Span, place)), value)])

    def is_short(self, op: Loop) -> bool:
        if not is_unrollable(op) or op in self.rolled or (self.has_lanes and wants_lanes(op)):
            return False
        count = iterations(op)
        inner_loops = [inner for inner in op.body.nested() if isinstance(inner, Loop)]
        nested = any(
            count * iterations(inner) > max(self.limit, _few()) or not self.is_short(inner) for inner in inner_loops
        )
        stacks = [stack.result for stack in op.stacks]
        return not nested and self.is_small(*stacks, limit=thresholds().sample_sizes[0])

    def unroll(self, op: For | Map) -> None:
        order = range(int(op.count.constant))[:: -1 if isinstance(op, For) and op.reverse else 1]
        split = [self.is_small(carry.start) for carry in op.carries]
        state = self.flatten((carry.start for carry in op.carries), split)
        pieces: dict[int, list[Elements]] = {}
        for k in order:
            self.bind([op.index], [index(k)])
            self.unflatten((carry.argument for carry in op.carries), split, state)
            for source, argument in op.rows:
                if source in self.parts:
                    self.keep(argument, self.parts[source][k, ...])
                else:
                    self.bind([argument], [row(self[source], k)])
            self.walk(op.body)
            state = self.flatten((carry.yielded for carry in op.carries), split)
            pieces[k] = [self.elements(stack.yielded) for stack in op.stacks]
        self.unflatten(op.outputs[: op.carried], split, state)
        for position, (_, result) in enumerate(op.stacks):
            self.keep(result, np.stack([pieces[k][position] for k in sorted(order)]))

    def call(self, op: Call) -> None:
        if op.callee.is_subroutine:
            return self.bind(op.outputs, self.copy(op))
        callee = op.callee.variant(scalarize, lambda: _function(op.callee))
        results = call(callee, self.flatten(op.inputs, _passed_apart(op.inputs)))
        self.unflatten(op.outputs, _passed_apart(op.outputs), results)


def _passed_apart(values: Iterable[Value]) -> list[bool]:
    return [value.ty.size is not None for value in values]


def _function(callee: FuncOp) -> FuncOp:
    body = callee.body
    split = _passed_apart(body.arguments)

    def build(arguments: Sequence[Value]) -> list[Value]:
        rewriter = _Scalarize(callee)
        rewriter.has_lanes = False  # a map may call it
        rewriter.unflatten(body.arguments, split, arguments)
        rewriter.walk(body)
        return rewriter.flatten(body.yielded, _passed_apart(body.yielded))

    types: list[Type] = []
    for argument, flag in zip(body.arguments, split, strict=True):
        types += [scalar(argument.dtype)] * (argument.ty.size or 0) if flag else [argument.ty]
    return rebuilt(callee, build, types)
