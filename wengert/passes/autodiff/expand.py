"""Expand the transform ops, innermost first. A rule therefore never meets another transform."""

from collections.abc import Sequence

from wengert.dialects.builder import emit, region
from wengert.dialects.derivatives import Application, Derivative, Jvp, Linear, Linearize, Pull, Push, Transform
from wengert.dialects.functions import Call, Function
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import conform
from wengert.passes.autodiff.forward import forward, instantiate
from wengert.passes.autodiff.split import split
from wengert.passes.autodiff.transpose import transposed
from wengert.passes.base import FunctionPass
from wengert.passes.prune import prune


def differentiate(source: Function) -> Function:
    return _Expand.run(source, Jvp, Linearize, Push, Pull)


def forward_mode(source: Function) -> Function:
    return _Expand.run(source, Jvp)


def linearization(source: Function) -> Function:
    return _Expand.run(source, Linearize, Push)


def transposition(source: Function) -> Function:
    return _Expand.run(source, Pull)


def _has_transforms(body: Body) -> bool:
    return any(
        isinstance(op, Transform | Application) or (isinstance(op, Call) and _has_transforms(op.callee.body))
        for op in body.nested()
    )


class _Expand(FunctionPass):
    """Its options are the kinds of op to expand."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Derivative) and type(op) in self.options:
            return self.derivative(op)
        if isinstance(op, Application) and type(op) in self.options:
            linear, arguments = self[op.linear_map].producer, self.each(op.arguments)
            if isinstance(linear, Linear):
                body = linear.body
                results = Rewriter().inline(body, arguments) if isinstance(op, Push) else transposed(body, arguments)
                return [conform(value, result.shape) for value, result in zip(results, op.outputs, strict=True)]
        return self.copy(op)

    def derivative(self, op: Derivative) -> Sequence[Value]:
        types, operands = types_of(op.body.arguments), self.each(op.inputs)
        body = region(types, lambda arguments: self.inline(op.body, arguments))
        prune(body)
        if _has_transforms(body):
            return emit(type(op), operands, types_of(op.outputs), op.parameters, [body])

        def both(tangents: Sequence[Value]) -> list[Value]:
            results, moved = forward(body, operands[: len(types)], tangents)
            return results + list(map(instantiate, moved[: len(op.differentiated)], results))

        if isinstance(op, Jvp):
            return both(operands[len(types) :])
        joint = region(types, both)
        prune(joint, keep_ties=True)
        results, linear_map = split(joint, len(body.yielded))
        return [*results, linear_map]
