"""A linear map that leaves compiled code, as `pullback` does from `vjp`.

The function that made it returns its residuals, and its region becomes a function of them. What the user gets is
that function with the residuals bound, which compiles on its first call like any other.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from wengert.compiler.frontend.arrays.operands import integer
from wengert.compiler.frontend.core.placement import Placement, continue_on
from wengert.compiler.frontend.core.values import value_of
from wengert.compiler.frontend.transforms.derivatives import LinearMap, Side
from wengert.compiler.frontend.transforms.regions import TangentShape
from wengert.compiler.function import Function
from wengert.dialects.builder import emit, index, region
from wengert.dialects.derivatives import Linear
from wengert.dialects.functions import FuncOp, function
from wengert.dialects.ir import Op, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import conform
from wengert.dialects.types import LINEAR_MAP

_SAVED = -1
"""Stands for a run-time length, which is saved with the residuals."""


class ExportedMap:
    def __init__(self, linear_map: LinearMap) -> None:
        self.__name__ = "pullback" if linear_map.transposed else "push"
        self.transposed = linear_map.transposed
        self.placement = Placement.CPU
        self.inputs, self.outputs = _detached(linear_map.inputs), _detached(linear_map.outputs)

    def close_over(self, linear: Op) -> list[Value]:
        """Take the region of the map's op. Gives the residuals."""
        residuals: dict[Value, None] = {}
        remade: dict[Op, None] = {}

        def need(value: Value) -> None:
            if value.producer is None or value.producer.cost:
                residuals[value] = None
            else:  # a constant or a broadcast is cheaper to make than to keep
                for operand in value.producer.inputs:
                    need(operand)
                remade[value.producer] = None

        for value in linear.body.captures():
            need(value)

        def build(arguments: Sequence[Value]) -> list[Value]:
            rewriter = Rewriter(dict(zip(residuals, arguments, strict=False)))
            rewriter.walk(remade)
            return rewriter.inline(linear.body, arguments[len(residuals) :])

        self.function: FuncOp = function("linear", types_of([*residuals, *linear.body.arguments]), build)
        return list(residuals)

    def bind(self, *saved: Any) -> Function:
        """`saved` are the map's run-time lengths, and then its residuals."""
        return Function(partial(self, saved))

    def __call__(self, saved: Sequence[Any], *given: object) -> Any:
        continue_on(self.placement)
        rest, body = iter(saved), self.function.body
        inputs, outputs = _attached(self.inputs, rest), _attached(self.outputs, rest)
        residuals = [conform(value_of(thing), model.shape) for thing, model in zip(rest, body.arguments, strict=False)]
        types = types_of(body.arguments[len(residuals) :])  # complex ones are in parts, as the operands will be
        linear = region(types, lambda tangents: Rewriter().inline(body, [*residuals, *tangents]))
        (value,) = emit(Linear, (), [LINEAR_MAP], bodies=[linear])
        return LinearMap(value, inputs, outputs, self.transposed)(*given)


def run_time_lengths(linear_map: LinearMap) -> list[Value]:
    models = [*linear_map.inputs.models, *linear_map.outputs.models]
    return [length for model in models for length in model.lengths if isinstance(length, Value)]


def _detached(side: Side) -> Side:
    """The structure, dtypes and static lengths alone, which keep no IR alive."""
    pytree = copy.copy(side.pytree)
    pytree.all_leaves = [None if flag else leaf for leaf, flag in zip(pytree.all_leaves, pytree.flags, strict=True)]
    pytree.leaves = []
    return Side(pytree, _with_lengths(side.models, lambda n: _SAVED if isinstance(n, Value) else n))


def _attached(side: Side, saved: Iterator[Any]) -> Side:
    return Side(side.pytree, _with_lengths(side.models, lambda n: index(integer(next(saved))) if n == _SAVED else n))


def _with_lengths(models: Sequence[TangentShape], change: Callable[[Size], Size]) -> list[TangentShape]:
    return [TangentShape(model.dtype, list(map(change, model.lengths))) for model in models]
