"""A function of float32 in double precision. Near a singular point, formulas cancel more digits than float32 has."""

from collections.abc import Sequence

from wengert.dialects.builder import Constant, Nesting, constant, emit, region
from wengert.dialects.derivatives import Frozen
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.primitives import cast, singular_where, singular_within
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import F32, F64, Type
from wengert.passes.base import rebuilt


def widened(body: Body, keeps_tolerances: bool) -> Body:
    """Its arguments and results are doubles too. It captures what `body` does.

    Unless it `keeps_tolerances`, steps need not leave those of the library's rules. They are for the digits that
    float32 would lose, as at nearly equal eigenvalues.
    """

    def build(arguments: Sequence[Value]) -> list[Value]:
        return _Widening(keeps_tolerances, {x: wide(x) for x in body.captures()}).inline(body, arguments)

    return region(_wide_types(body.arguments), build)


def wide(value: Value) -> Value:
    return cast(value, F64) if value.dtype == F32 else value


def _wide_types(values: Sequence[Value]) -> list[Type]:
    return [ty.of(F64) if ty.dtype == F32 else ty for ty in types_of(values)]


class _Widening(Rewriter):
    def __init__(self, keeps_tolerances: bool, values: dict[Value, Value]) -> None:
        super().__init__(values)
        self.keeps_tolerances = keeps_tolerances

    def function(self, callee: FuncOp) -> FuncOp:
        def build(arguments: Sequence[Value]) -> list[Value]:
            return _Widening(self.keeps_tolerances, {}).inline(callee.body, arguments)

        types = _wide_types(callee.body.arguments)
        return callee.variant((widened, self.keeps_tolerances), lambda: rebuilt(callee, build, types))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, singular_within.op) and not self.keeps_tolerances:
            return [singular_where(*self.each(op.inputs))]
        if isinstance(op, Constant) and op.result.dtype == F32:
            return [constant(op.result.constant, F64)]
        if isinstance(op, Call):
            return call(self.function(op.callee), self.each(op.inputs))
        if isinstance(op, Frozen | HostCall | Check):  # these were made for their dtypes
            return list(map(wide, Rewriter({x: cast(self[x], x.dtype) for x in op.needs()}).copy(op)))
        inputs = self.each(op.inputs)

        def copied(body: Body) -> Body:
            def build(arguments: Sequence[Value]) -> Sequence[Value]:
                op.describe_arguments(inputs, arguments)
                return self.inline(body, arguments)

            return region(_wide_types(body.arguments), build, Nesting.LOOP if op.repeats else Nesting.ONCE)

        return emit(type(op), inputs, _wide_types(op.outputs), op.parameters, list(map(copied, op.bodies)))
