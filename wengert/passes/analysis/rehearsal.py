"""Which arms of its branches a function takes for one call, found by interpreting its IR on NumPy's values.

What cannot be computed cheaply is unknown, and a branch on that counts as taking both arms. The answer only decides
what is compiled first, so it need not be exact.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from wengert.dialects.builder import Builder, Scope
from wengert.dialects.control import If, Loop, While
from wengert.dialects.derivatives import Annotation, DerivativeOp
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.shapes import AssumeShape, Barrier, Dim

MOST_STEPS = 40_000
MOST_ELEMENTS = 10_000


def arms_taken(function: FuncOp, arguments: Sequence[object]) -> set[Body]:
    """The regions that run, or may. An argument of `None` is unknown."""
    rehearsal = _Rehearsal()
    with np.errstate(all="ignore"), Builder(), Scope(()):  # some ops make constants as they evaluate
        rehearsal.run(function.body, arguments)
    return rehearsal.entered


class _Rehearsal:
    def __init__(self) -> None:
        self.entered: set[Body] = set()
        self.values: dict[Value, Any] = {}
        """`None` is unknown."""
        self.steps = 0

    def run(self, body: Body, arguments: Sequence[object] = ()) -> list[Any]:
        self.entered.add(body)
        self.values.update(_paired(body.arguments, arguments))
        for op in body:
            self.steps += 1
            self.values.update(_paired(op.outputs, self._results(op, [self.values.get(x) for x in op.inputs])))
        return [self.values.get(value) for value in body.yielded]

    def _results(self, op: Op, operands: list[Any]) -> Sequence[object]:
        """As many of the first results as are known."""
        match op:
            case If() if operands[0] is not None:
                return self.run(op.bodies[not operands[0]])
            case Loop():
                return self._loop(op, operands)
            case Call():
                return self.run(op.callee.body, operands)
            case DerivativeOp() | Annotation():
                results = self.run(op.bodies[0], operands)
                for rule in op.bodies[1:]:
                    self.run(rule, operands)
                return results
            case AssumeShape() | Barrier():
                return operands[:1]
        for body in op.bodies:
            self.run(body)
        is_small = all(np.size(x) <= MOST_ELEMENTS for x in operands) and all(
            (y.ty.size or 0) <= MOST_ELEMENTS for y in op.outputs if y.shape
        )
        if is_small and self.steps < MOST_STEPS and all(x is not None for x in operands):
            with suppress(ArithmeticError, IndexError, ValueError):  # a check before it would have failed
                return [np.int64(np.shape(operands[0])[op.axis]) if isinstance(op, Dim) else op.evaluate(*operands)]
        return []

    def _loop(self, op: Loop, operands: list[Any]) -> Sequence[object]:
        count, carries, tensors = operands[0], operands[1 : 1 + op.carried], operands[1 + op.carried :]
        stacked: list[list[Any]] = []
        while True:
            goes_on = carries[0] if isinstance(op, While) else True
            if count is None or goes_on is None or self.steps > MOST_STEPS:
                self.run(op.body)  # which stands for all the other iterations
                return []
            if not goes_on or len(stacked) >= count:
                return [*carries, *map(_stack, zip(*stacked, strict=True))]
            rows = [
                None if tensor is None or len(tensor) <= len(stacked) else tensor[len(stacked)] for tensor in tensors
            ]
            yielded = self.run(op.body, [np.int64(len(stacked)), *carries, *rows])
            carries = yielded[: op.carried]
            stacked.append(yielded[op.carried :])
            self.steps += 1


def _paired(values: Sequence[Value], known: Sequence[object]) -> dict[Value, object]:
    return dict.fromkeys(values) | dict(zip(values, known, strict=False))


def _stack(rows: Sequence[Any]) -> object:
    return None if any(row is None for row in rows) else np.stack(rows)
