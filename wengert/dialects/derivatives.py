"""Transforms as ops. Each holds its function as a region, and passes expand them innermost first.

Only the region's arguments are differentiated. Whatever it captures is a constant.
"""

from collections.abc import Iterable, Sequence, Set

from xdsl.traits import EffectInstance

from wengert.dialects.builder import emit
from wengert.dialects.ir import Body, Effect, Extent, Input, Op, Parameter, Size, Value, VariadicInput, expect, types_of
from wengert.dialects.types import LINEAR_MAP, Type


class TransformOp(Op):
    region_count = 1

    def flows(self) -> Iterable[tuple[Value, Value]]:
        body = self.body
        yield from ((operand, argument) for operand in self.inputs for argument in body.arguments)
        yield from ((value, result) for value in (*self.inputs, *body.yielded) for result in self.outputs)


class DerivativeOp(TransformOp):
    auxiliary = Parameter[int](0)
    """How many of the region's last results are not differentiated."""

    @property
    def differentiated(self) -> tuple[Value, ...]:
        yielded = self.body.yielded
        return yielded[: len(yielded) - self.auxiliary]


class JvpOp(DerivativeOp):
    """Takes primals and then their tangents. Gives the region's results and then their tangents."""

    name = "wg.jvp"

    def check(self) -> None:
        expect("operands of type", types_of(self.body.arguments) * 2, types_of(self.inputs))
        expect("results of type", types_of(self.body.yielded + self.differentiated), types_of(self.outputs))


class LinearizeOp(DerivativeOp):
    """Gives the region's results at the operands, and then its derivative there, as a linear map."""

    name = "wg.linearize"

    def check(self) -> None:
        expect("operands of type", types_of(self.body.arguments), types_of(self.inputs))
        expect("results of type", [*types_of(self.body.yielded), LINEAR_MAP], types_of(self.outputs))


class Linear(TransformOp):
    """The region as a linear map. It is linear in its arguments, and what it captures are its residuals."""

    name = "wg.linear"
    effect = Effect.NONE  # the region runs only where the map is applied

    def check(self) -> None:
        expect("the result type", LINEAR_MAP, self.result.ty)

    def memory_effects(self) -> Set[EffectInstance]:
        return set()


class Application(Op):
    linear_map, arguments = Input(0), VariadicInput(1)

    def check(self) -> None:
        expect("a first operand of type", LINEAR_MAP, self.linear_map.ty)


class Push(Application):
    """Applies a linear map to tangents."""

    name = "wg.push"


class Pull(Application):
    """Applies the transpose of a linear map to cotangents."""

    name = "wg.pull"


class Annotation(Op):
    """Means its first region, and tells a derivative how to treat it. It is dropped once all are taken."""

    region_count = 1
    by_conventions = Parameter[bool](False)
    """Whether no derivative seeks a limit for a singular point inside."""

    def flows(self) -> Iterable[tuple[Value, Value]]:
        yield from super().flows()
        yield from zip(self.inputs, self.body.arguments, strict=True)
        yield from zip(self.body.yielded, self.outputs, strict=True)

    def check(self) -> None:
        expect("operands of type", types_of(self.body.arguments), types_of(self.inputs))
        expect("results of type", types_of(self.body.yielded), types_of(self.outputs))


class Checkpoint(Annotation):
    """Reverse mode saves what the region captures, and nothing that it computes."""

    name = "wg.checkpoint"

    def check(self) -> None:
        expect("operands of type", [], types_of(self.inputs))
        super().check()


class Frozen(Annotation):
    """Its results are constants to every derivative, so no rule is applied to what is inside."""

    name = "wg.frozen"
    is_tentative = Parameter[bool](False)
    """Whether it has no effect, and gives NaN where it would raise."""

    def check(self) -> None:
        expect("operands of type", [], types_of(self.inputs))
        super().check()


class SelfAdjoint(Annotation):
    """A symmetric linear map of its operand, and so its own derivative and its own transpose. No rule looks inside.

    An `arbitrary` one stands for any multiple of that map. It counts as zero, and a derivative that it would change is
    NaN.
    """

    name = "wg.self_adjoint"
    arbitrary = Parameter[bool](False)

    def check(self) -> None:
        super().check()
        expect("one result like its one operand", types_of(self.inputs[:1]), types_of(self.outputs))

    def flows(self) -> Iterable[tuple[Value, Value]]:
        return [*super().flows(), (self.inputs[0], self.result)]

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.inputs[0].extents


class Undifferentiable(Annotation):
    """A derivative that reaches its results is a `CompileError`, with this cause and remedy."""

    name = "wg.undifferentiable"
    cause, remedy = Parameter[str](), Parameter[str]()


class Custom(Annotation):
    """The second region is the forward rule. It takes primals and tangents, and gives results and their tangents."""

    name = "wg.custom"
    region_count = 2

    def check(self) -> None:
        super().check()
        rule = self.bodies[1]
        expect("a rule that takes", types_of(self.inputs) * 2, types_of(rule.arguments))
        expect("a rule that gives", types_of(self.outputs) * 2, types_of(rule.yielded))


class Adjoint(Op):
    """A linear function of its operands that is given by its transpose, the region."""

    name = "wg.adjoint"
    region_count = 1

    def check(self) -> None:
        expect("a region that takes", types_of(self.outputs), types_of(self.body.arguments))
        expect("a region that gives", types_of(self.inputs), types_of(self.body.yielded))


def jvp(body: Body, primals: Sequence[Value], tangents: Sequence[Value], auxiliary: int = 0) -> Sequence[Value]:
    types = types_of(body.yielded)
    types += types[: len(types) - auxiliary]
    return emit(JvpOp, [*primals, *tangents], types, {"auxiliary": auxiliary}, [body])


def linearize(body: Body, primals: Sequence[Value], auxiliary: int = 0) -> Sequence[Value]:
    types: list[Type] = [*types_of(body.yielded), LINEAR_MAP]
    return emit(LinearizeOp, primals, types, {"auxiliary": auxiliary}, [body])
