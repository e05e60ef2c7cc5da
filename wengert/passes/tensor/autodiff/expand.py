"""Expand the transform ops, innermost first. A rule therefore never meets another transform."""

from collections.abc import Sequence
from typing import Any

from wengert.dialects.batches import Vectorized
from wengert.dialects.builder import emit, index, region
from wengert.dialects.derivatives import (
    Adjoint,
    Annotation,
    Application,
    Custom,
    DerivativeOp,
    JvpOp,
    Linear,
    LinearizeOp,
    Pull,
    Push,
    TransformOp,
)
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import conform, full, shape_assumption
from wengert.passes.base import FunctionPass
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.forward import forward
from wengert.passes.tensor.autodiff.jvp_rules import instantiate
from wengert.passes.tensor.autodiff.split import split
from wengert.passes.tensor.autodiff.transpose import transposed
from wengert.passes.tensor.unbatching import Unbatching


def differentiate(source: FuncOp) -> FuncOp:
    return _DropAnnotations.run(_ExpandTransforms.run(source, JvpOp, LinearizeOp, Push, Pull))


def forward_mode(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, JvpOp)


def linearization(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, LinearizeOp, Push)


def transposition(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, Pull)


def _contains(body: Body, kind: Any) -> bool:
    return contains(body, lambda op: isinstance(op, kind))


class _DropAnnotations(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Annotation | Adjoint)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Annotation():
                return self.inline(op.body, self.each(op.inputs))
            case Linear():
                return Rewriter(self.values).copy(op)  # it leaves the function, to be applied later
            case Adjoint():  # only one whose tangents all folded to zero is still here
                return list(map(self.zeros, op.outputs))
        return self.copy(op)

    def zeros(self, result: Value) -> Value:
        named = shape_assumption(result)
        lengths = named.sizes if named else [index(0) if n is None else n for n in result.shape]
        return full(list(map(self.size, lengths)), 0, result.dtype)


class _Pushed(Rewriter):
    """Copies linear code, to run it forwards. A `wg.adjoint` has only its backward rule, which is transposed."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Custom):
            return Rewriter(self.values).copy(op)  # its rule is for a derivative that is yet to be taken
        if isinstance(op, Call) and _contains(op.callee.body, Adjoint):
            return self.inline(op.callee.body, self.each(op.inputs))
        if not isinstance(op, Adjoint):
            return self.copy(op)
        backward = region(types_of(op.body.arguments), lambda cotangents: self.inline(op.body, cotangents))
        eliminate_dead_code(backward, keep_shapes=True)
        linear = split(backward, 0)[1].producer
        assert linear is not None
        return transposed(linear.body, self.each(op.inputs))


class _ExpandTransforms(Unbatching):
    """Its options are the kinds of derivative to expand. Those and vectorized functions may nest in any order."""

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, DerivativeOp | Application | Vectorized)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, DerivativeOp) and type(op) in self.options:
            return self.derivative(op)
        if isinstance(op, Application) and type(op) in self.options:
            linear, arguments = self[op.linear_map].producer, self.each(op.arguments)
            if isinstance(linear, Linear):
                body = linear.body
                results = _Pushed().inline(body, arguments) if isinstance(op, Push) else transposed(body, arguments)
                return [conform(value, result.shape) for value, result in zip(results, op.outputs, strict=True)]
        return super().rewrite(op)

    def derivative(self, op: DerivativeOp) -> Sequence[Value]:
        types, operands = types_of(op.body.arguments), self.each(op.inputs)
        body = region(types, lambda arguments: self.inline(op.body, arguments))
        eliminate_dead_code(body)
        if _contains(body, TransformOp | Application):
            return emit(type(op), operands, types_of(op.outputs), op.parameters, [body])

        def both(tangents: Sequence[Value]) -> list[Value]:
            results, result_tangents = forward(body, operands[: len(types)], tangents)
            return results + list(map(instantiate, result_tangents[: len(op.differentiated)], results))

        if isinstance(op, JvpOp) and not _contains(body, Adjoint):
            return both(operands[len(types) :])
        joint = region(types, both)
        eliminate_dead_code(joint, keep_shapes=True)
        if isinstance(op, JvpOp):
            return _Pushed().inline(joint, operands[len(types) :])
        results, linear_map = split(joint, len(body.yielded))
        return [*results, linear_map]
