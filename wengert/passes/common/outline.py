"""Outlining: ops are moved into a function, whose arguments are the values that they capture.

Constants are copied into the function. Ops that differ only in their other captures share one function.
"""

from collections.abc import Hashable, Sequence

from wengert.dialects.control import Loop
from wengert.dialects.functions import FuncOp, function
from wengert.dialects.ir import Op, Value, types_of
from wengert.dialects.loop import Alloc
from wengert.dialects.primitives import maximum, minimum
from wengert.dialects.ranges import Interval
from wengert.dialects.rewriter import Rewriter


class OutlinedOps:
    """Some ops, in order, and the results wanted of them. Two with an equal `structure` can call one function."""

    def __init__(self, ops: Sequence[Op], results: Sequence[Value]) -> None:
        produced = {value for op in ops for value in op.outputs}
        captured = dict.fromkeys(value for op in ops for value in op.needs() if value not in produced)
        self.passed = [value for value in captured if value.constant is None]
        self._ops = [*(value.producer for value in captured if value.constant is not None and value.producer), *ops]
        self._results = results
        everything = [
            each for op in self._ops for each in (op, *(x for b in op.bodies for x in b.nested_with_yields()))
        ]
        lengths = {op.inputs[0] for op in everything if isinstance(op, Loop | Alloc)}
        self._bounds = [value.bounds if value in lengths else None for value in self.passed]
        self.structure: Hashable = (*types_of(self.passed), *self._bounds, *self._steps(everything))

    def _steps(self, ops: Sequence[Op]) -> list[Hashable]:
        """Each op, with numbers for its operands."""
        numbers = {value: number for number, value in enumerate(self.passed)}
        steps: list[Hashable] = []
        for op in ops:
            defined = (*op.outputs, *(value for body in op.bodies for value in body.arguments))
            numbers.update({value: number for number, value in enumerate(defined, len(numbers))})
            operands, sizes = tuple(map(numbers.get, op.inputs)), tuple(len(list(body)) for body in op.bodies)
            steps.append((type(op), operands, sizes, *types_of(defined), *op.parameters.items()))
        return [*steps, tuple(map(numbers.get, self._results))]

    def as_function(self, symbol: str, made: dict[Hashable, FuncOp]) -> FuncOp:
        """It takes what is `passed`. `made` remembers the function for each structure."""

        def build(arguments: Sequence[Value]) -> list[Value]:
            rewriter = Rewriter(dict(zip(self.passed, map(_with_bounds, arguments, self._bounds), strict=True)))
            rewriter.walk(self._ops)
            return rewriter.each(self._results)

        if self.structure not in made:
            made[self.structure] = function(symbol, types_of(self.passed), build, self._ops[-1].location)
        return made[self.structure]


def _with_bounds(length: Value, bounds: Interval | None) -> Value:
    """The same length, in a form that tells later passes what the callers knew of it."""
    return length if bounds is None else minimum(maximum(length, bounds[0]), bounds[1])
