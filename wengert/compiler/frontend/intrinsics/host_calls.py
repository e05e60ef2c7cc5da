"""Staging `on_host`: a pure call of a Python function, whose results the program goes on with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wengert.compiler.frontend.arrays.operands import integer, operand
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import Closure
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.core.values import Operand, checked_dtype, value_of, wrap
from wengert.dialects.builder import emit_one
from wengert.dialects.effects import HostCall, pure_host_call
from wengert.dialects.ir import Value
from wengert.dialects.parameters import Host
from wengert.dialects.shapes import assume_shape, sizes
from wengert.dialects.types import tensor
from wengert.errors import CompileError
from wengert.library.support.host import linear_on_host, on_host


@dataclass(frozen=True)
class _WithLengths:
    """`function`, held to run-time lengths that come before its operands. `places` has a result and an axis of each."""

    function: Callable[..., Any]
    places: tuple[tuple[int, int], ...]

    def __call__(self, *values: object) -> object:
        results = self.function(*values[len(self.places) :])
        for (position, axis), length in zip(self.places, values, strict=False):
            if (shape := np.shape(results[position]))[axis : axis + 1] != (length,):
                raise TypeError(f"result {position} of a host call must have {length} along axis {axis}, not {shape}")
        return results


@intrinsic(on_host)
def _on_host(
    function: Callable[..., object], results: Sequence[tuple[Iterable[object], object]], *operands: object
) -> tuple[Operand, ...]:
    function = session().inputs.pin_identity(function)
    if isinstance(function, Closure):
        raise CompileError("Python cannot call a function that compiled code made", "define it at the top of a module")
    shapes = [[n if n is None else integer(n) for n in shape] for shape, _ in results]
    given = {(k, axis): n for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if isinstance(n, Value)}
    types = [
        tensor(checked_dtype(dtype), tuple(n if isinstance(n, int) else None for n in shape))
        for shape, (_, dtype) in zip(shapes, results, strict=True)
    ]
    host = Host(getattr(function, "__name__", "call"), _WithLengths(function, tuple(given)) if given else function)
    values = pure_host_call(host, [*given.values(), *(value_of(operand(thing)) for thing in operands)], types)
    return tuple(
        wrap(assume_shape(value, [given.get((k, axis), own) for axis, own in enumerate(sizes(value))]))
        for k, value in enumerate(values)
    )


@intrinsic(linear_on_host)
def _linear_on_host(function: Callable[..., object], transposed: Callable[..., object], *operands: object) -> Operand:
    values = [value_of(operand(thing)) for thing in operands]
    hosts = {"function": Host(function.__name__, function), "transposed": Host(transposed.__name__, transposed)}
    return wrap(emit_one(HostCall, values, values[-1].ty, pure=True, **hosts))
