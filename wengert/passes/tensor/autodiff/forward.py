"""Forward mode: beside each value, its tangent.

A tangent that is zero by construction is `None`, and costs nothing. Tangents meet derivatives only in `wg.chain`, so
a zero tangent stays zero through an infinite or undefined derivative.
"""

from collections.abc import Iterable, Sequence

from wengert.dialects.builder import emit, region
from wengert.dialects.control import If, Loop, branch, loop, trip_count
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.derivatives import Checkpoint, Custom, Frozen, SelfAdjoint
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, FuncOp, call, function
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.locations import sites_of
from wengert.dialects.primitives import chain, divide, multiply
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, broadcast_like, shape_assumption, sizes
from wengert.errors import CompileError
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.jvp_rules import JVP_RULES, Tangent, instantiate, no_rule


def forward(body: Body, primals: Sequence[Value], tangents: Sequence[Tangent]) -> tuple[list[Value], list[Tangent]]:
    """Emit `body` at `primals`. Gives what it yields, and the tangents of that."""
    seeds = [argument for argument, tangent in zip(body.arguments, tangents, strict=True) if tangent is not None]
    rewriter = _Forward(Dataflow(body, is_differentiable).dependents(seeds))
    rewriter.bind(body.arguments, primals)
    rewriter.bind_tangents(seeds, [tangent for tangent in tangents if tangent is not None])
    rewriter.walk(body)
    return rewriter.each(body.yielded), [rewriter.tangents.get(value) for value in body.yielded]


def applied(op: SelfAdjoint, rewriter: Rewriter, operand: Value) -> Value:
    """A copy of `op` with another operand. `rewriter` has what it captures."""
    body = Rewriter(rewriter.values).copy_region(op, [operand], op.body)
    return emit(SelfAdjoint, [operand], [op.result.ty], op.parameters, [body])[0]


def _name(tangent: Value, primal: Value) -> None:
    if primal.name_hint and not tangent.name_hint and tangent.constant is None:
        tangent.name_hint = f"d{primal.name_hint}"


def is_differentiable(op: Op, source: Value, target: Value) -> bool:
    if isinstance(op, Elementwise) and op.primitive.partials:
        derivatives = zip(op.inputs, op.primitive.partials, strict=True)
        return target.dtype.kind == "f" and any(operand is source and derivative for operand, derivative in derivatives)
    if isinstance(op, SelfAdjoint):
        return source is op.inputs[0] and target is op.result
    return target.dtype.kind == "f" and not isinstance(op, Frozen)


class _Chained(Rewriter):
    """Copies a custom rule, with the chain rule's products wherever a factor is one of its tangents."""

    def __init__(self, values: dict[Value, Value], active: set[Value]) -> None:
        super().__init__(values)
        self.active = active

    def rewrite(self, op: Op) -> Sequence[Value]:
        operands = self.each(op.inputs)
        if not self.active.isdisjoint(op.inputs):
            if isinstance(op, multiply.op):
                return [chain(*operands)]
            if isinstance(op, divide.op) and op.inputs[1] not in self.active:
                return [chain(operands[0], 1 / operands[1])]
            if "chain" in op.defaults:
                return emit(type(op), operands, types_of(op.outputs), {**op.parameters, "chain": True})
        return self.copy(op)


class _Forward(Rewriter):
    def __init__(self, active: set[Value]) -> None:
        super().__init__()
        self.active = active
        self.tangents: dict[Value, Value] = {}

    def among(self, values: Iterable[Value]) -> list[Value]:
        return [value for value in values if value in self.active]

    def dense(self, values: Iterable[Value]) -> list[Value]:
        return [instantiate(self.tangents.get(value), self[value]) for value in values]

    def bind_tangents(self, old: Iterable[Value], tangents: Iterable[Value]) -> None:
        """For values that cross a region's boundary, where a tangent would lose track of its lengths."""
        for value, tangent in zip(old, tangents, strict=True):
            self.tangents[value] = (
                tangent
                if shape_assumption(value) and value.has_one_use()
                else assume_shape(tangent, sizes(self[value]))
            )
            _name(tangent, value)

    def visit(self, op: Op) -> None:
        active = self.among(op.outputs)
        if active and (op.regions or isinstance(op, Call)):
            results = self.control(op)
            self.bind(op.outputs, results[: len(op.outputs)])
            self.bind_tangents(active, results[len(op.outputs) :])
            return
        self.bind(op.outputs, Rewriter(self.values).copy(op))  # nothing inside needs a tangent
        if active and any(operand in self.tangents for operand in op.inputs):
            self.tangents[op.result] = broadcast_like(self.tangent_of(op), self[op.result])
            _name(self.tangents[op.result], op.result)

    def tangent_of(self, op: Op) -> Value:
        if (rule := JVP_RULES.rule_for(op)) is None or len(op.outputs) > 1:
            raise no_rule(op)
        return rule(op, self.each(op.inputs), [self.tangents.get(operand) for operand in op.inputs], self[op.result])

    def control(self, op: Op) -> Sequence[Value]:
        """The results of an op with a body, and then the tangents of the active ones."""
        if isinstance(op, Loop):
            return self.loop(op)
        if isinstance(op, Call):
            given = tuple(operand in self.tangents for operand in op.inputs)
            wanted = tuple(result in self.active for result in op.outputs)
            callee = op.callee.variant((forward, given, wanted), lambda: _function(op.callee, given, wanted))
            tangents = [self.tangents[operand] for operand in op.inputs if operand in self.tangents]
            return call(callee, [*self.each(op.inputs), *tangents])
        if isinstance(op, Custom):
            return self.custom(op)
        if isinstance(op, SelfAdjoint):
            return [applied(op, self, x) for x in (self[op.inputs[0]], *self.dense(op.inputs))]
        if not isinstance(op, If | Checkpoint):
            raise no_rule(op)

        def arm(body: Body) -> list[Value]:
            pairs = zip(body.yielded, op.outputs, strict=True)
            return self.inline(body, ()) + self.dense(value for value, result in pairs if result in self.active)

        if isinstance(op, Checkpoint):
            both = region((), lambda _: arm(op.body))
            return emit(Checkpoint, (), types_of(both.yielded), op.parameters, [both])
        return branch(self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare)

    def custom(self, op: Custom) -> Sequence[Value]:
        if not self.tangents.keys().isdisjoint(op.body.captures()):
            raise CompileError(
                "a function with a custom rule captures a value that is being differentiated",
                "pass that value as an argument that is not in nondiff_argnums",
                sites_of(op.location),
            )
        rule = op.bodies[1]
        active = Dataflow(rule, is_differentiable).dependents(rule.arguments[len(op.inputs) :])
        both = _Chained(self.values, active).inline(rule, [*self.each(op.inputs), *self.dense(op.inputs)])
        pairs = zip(both[len(op.outputs) :], op.outputs, strict=True)
        return both[: len(op.outputs)] + [tangent for tangent, result in pairs if result in self.active]

    def loop(self, op: Loop) -> Sequence[Value]:
        carries, stacks, body = op.carries, op.stacks, op.body
        active = [k for k, carry in enumerate(carries) if carry.argument in self.active]
        rows = [row for row in op.rows if row.tensor in self.tangents]
        first, total = op.carried, op.carried + len(active)

        def iteration(index: Value, carried: list[Value], taken: list[Value]) -> list[Value]:
            self.bind(body.arguments, [index, *carried[:first], *taken[: len(op.rows)]])
            self.bind_tangents((carries[k].argument for k in active), carried[first:])
            self.bind_tangents((row.argument for row in rows), taken[len(op.rows) :])
            self.walk(body)
            return [
                *self.each(body.yielded[:first]),
                *self.dense(carries[k].yielded for k in active),
                *self.each(body.yielded[first:]),
                *self.dense(stack.yielded for stack in stacks if stack.result in self.active),
            ]

        starts = self.each(carry.start for carry in carries) + self.dense(carries[k].start for k in active)
        tensors = self.each(row.tensor for row in op.rows) + self.dense(row.tensor for row in rows)
        parameters = op.parameters_for([*range(first), *active])
        results = loop(type(op), trip_count(op, self), starts, tensors, iteration, resizes=True, **parameters)
        end = total + len(stacks)
        return [*results[:first], *results[total:end], *results[first:total], *results[end:]]


def _function(callee: FuncOp, given: Sequence[bool], wanted: Sequence[bool]) -> FuncOp:
    arguments = callee.body.arguments

    def build(values: Sequence[Value]) -> list[Value]:
        rest = iter(values[len(arguments) :])
        primals, tangents = forward(callee.body, values[: len(arguments)], [next(rest) if g else None for g in given])
        return primals + [instantiate(t, y) for y, t, want in zip(primals, tangents, wanted, strict=True) if want]

    seeds = [argument for argument, has_tangent in zip(arguments, given, strict=True) if has_tangent]
    result = function(f"{callee.symbol}_jvp", types_of([*arguments, *seeds]), build, callee.location)
    # An unused tangent inside a known region would make that region look linear.
    eliminate_dead_code(result.body, keep_shapes=True)
    return result
