"""Transforms as ops. Each holds its function as a region, and passes expand them innermost first.

Only the region's arguments are differentiated. Whatever it captures is a constant.
"""

from collections.abc import Iterable, Sequence

from wengert.dialects.builder import emit
from wengert.dialects.ir import Body, Input, Inputs, Op, Parameter, Value, expect, types_of
from wengert.dialects.shapes import sizes, tie
from wengert.dialects.types import LINEAR_MAP, Type


class Transform(Op):
    region_count = 1

    def flows(self) -> Iterable[tuple[Value, Value]]:
        body = self.body
        yield from ((operand, argument) for operand in self.inputs for argument in body.arguments)
        yield from ((value, result) for value in (*self.inputs, *body.yielded) for result in self.outputs)


class Derivative(Transform):
    auxiliary = Parameter[int](0)
    """How many of the region's last results are not differentiated."""

    @property
    def differentiated(self) -> tuple[Value, ...]:
        yielded = self.body.yielded
        return yielded[: len(yielded) - self.auxiliary]


class Jvp(Derivative):
    """Takes primals and then their tangents. Gives the region's results and then their tangents."""

    name = "wg.jvp"

    def check(self) -> None:
        expect("operands of type", types_of(self.body.arguments) * 2, types_of(self.inputs))
        expect("results of type", types_of(self.body.yielded + self.differentiated), types_of(self.outputs))


class Linearize(Derivative):
    """Gives the region's results at the operands, and then its derivative there, as a linear map."""

    name = "wg.linearize"

    def check(self) -> None:
        expect("operands of type", types_of(self.body.arguments), types_of(self.inputs))
        expect("results of type", [*types_of(self.body.yielded), LINEAR_MAP], types_of(self.outputs))


class Linear(Transform):
    """The region as a linear map. It is linear in its arguments, and what it captures are its residuals."""

    name = "wg.linear"

    def check(self) -> None:
        expect("the result type", LINEAR_MAP, self.result.ty)


class Application(Op):
    linear_map, arguments = Input(0), Inputs(1)

    def check(self) -> None:
        expect("a first operand of type", LINEAR_MAP, self.linear_map.ty)


class Push(Application):
    """Applies a linear map to tangents."""

    name = "wg.push"


class Pull(Application):
    """Applies the transpose of a linear map to cotangents."""

    name = "wg.pull"


def jvp(body: Body, primals: Sequence[Value], tangents: Sequence[Value], auxiliary: int = 0) -> Sequence[Value]:
    types = types_of(body.yielded)
    types += types[: len(types) - auxiliary]
    return emit(Jvp, [*primals, *tangents], types, {"auxiliary": auxiliary}, [body])


def linearize(body: Body, primals: Sequence[Value], auxiliary: int = 0) -> Sequence[Value]:
    types: list[Type] = [*types_of(body.yielded), LINEAR_MAP]
    return emit(Linearize, primals, types, {"auxiliary": auxiliary}, [body])


def apply(kind: type[Application], linear_map: Value, arguments: Sequence[Value], like: Sequence[Value]) -> list[Value]:
    """Push or pull `arguments`, giving values with the types and lengths of those in `like`."""
    results = emit(kind, [linear_map, *arguments], types_of(like))
    return [tie(result, sizes(model)) for result, model in zip(results, like, strict=True)]
