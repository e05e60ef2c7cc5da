"""The lengths that one staging leaves open, and the conditions on them that it has decided. See `compiler.lengths`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler.lengths import SHORTEST, Condition, History, LengthGuard
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Value
from wengert.dialects.primitives import maximum
from wengert.dialects.shapes import assume_shape, length_like, sizes
from wengert.dialects.types import DType

_Step = tuple[Callable[..., Any], Sequence[int]]
"""A function, and the positions of its operands among the symbols and the results of earlier steps."""


class Symbols:
    """With no `history`, every length is fixed."""

    def __init__(self, history: History | None) -> None:
        self._history = history
        self.needs_fixed_lengths = False
        """Whether the code might do otherwise than code for fixed lengths would."""
        self._symbols: dict[int, Value] = {}
        """By their lengths in this call, so equal lengths share one."""
        self._arrays: dict[sig.Source, dict[int, int]] = {}
        self._conditions: list[Condition] = []
        self._decided: dict[Value, bool | None] = {}

    def __bool__(self) -> bool:
        return bool(self._symbols)

    def open_axes(self, source: sig.Source, dtype: DType, shape: Sequence[int]) -> set[int]:
        history = self._history
        return {axis for axis in range(len(shape)) if history and history.is_open(source, dtype, shape, axis)}

    def named(self, source: sig.Source, argument: Value, shape: Sequence[int], axes: set[int]) -> Value:
        """The argument, with a symbol as the length of each of these axes."""
        lengths = sizes(argument)
        for axis in sorted(axes):
            if shape[axis] not in self._symbols:  # the maximum changes nothing, but tells every pass the bound
                self._symbols[shape[axis]] = maximum(length_like(argument, axis, shape[axis]), SHORTEST)
            lengths[axis] = self._symbols[shape[axis]]
            self._arrays.setdefault(source, {})[axis] = list(self._symbols).index(shape[axis])
        return assume_shape(argument, lengths)

    def decide(self, condition: Value) -> bool | None:
        """Its value in this call, if it depends on open lengths alone. The code is then specialised on that."""
        if not self or condition.constant is not None:
            return None
        if condition not in self._decided:
            self._decided[condition] = None
            if (steps := self._steps(condition)) is not None:
                count = len(self._symbols)
                self._decided[condition] = found = _run(steps, list(self._symbols))
                self._conditions.append(lambda lengths: _run(steps, lengths[:count]) == found)
        return self._decided[condition]

    def ensures(self, condition: Value) -> bool:
        """Whether the guard makes a check needless. One that fails may be of an int that Python would let grow."""
        holds = self.decide(condition)
        self.needs_fixed_lengths |= holds is False
        return bool(holds)

    def _steps(self, condition: Value) -> list[_Step] | None:
        """They refer to no op, which would keep the whole function in memory."""
        positions = {symbol: k for k, symbol in enumerate(self._symbols.values())}
        steps: list[_Step] = []
        pending = [condition]
        while pending:
            top, op = pending[-1], pending[-1].producer
            if top in positions:
                pending.pop()
                continue
            if top.shape:
                return None
            if top.constant is not None:
                steps.append((partial(np.asarray, top.constant), ()))
            elif not isinstance(op, Elementwise) or op.computation is None:
                return None
            elif missing := [operand for operand in op.inputs if operand not in positions]:
                pending += missing
                continue
            else:
                steps.append((partial(_apply, op.computation, top.dtype), [positions[v] for v in op.inputs]))
            positions[top] = len(positions)
        return steps

    def guard(self) -> sig.Holds:
        assert self._history is not None
        return sig.Holds(LengthGuard(self._history, list(self._arrays.values()), self._conditions), tuple(self._arrays))


def _apply(function: Callable[..., Any], dtype: DType, *operands: object) -> object:
    return np.asarray(function(*operands)).astype(dtype)


def _run(steps: Sequence[_Step], lengths: Sequence[int]) -> bool:
    found: list[object] = list(map(np.int64, lengths))
    with np.errstate(all="ignore"):
        for function, operands in steps:
            found.append(function(*(found[k] for k in operands)))
    return bool(found[-1])
