"""The only things that a program does besides computing values: it fails, or it calls back into Python."""

from collections.abc import Sequence

from wengert.dialects.builder import current, emit
from wengert.dialects.functions import Call, contains
from wengert.dialects.ir import (
    Effect,
    Extent,
    Input,
    Op,
    Parameter,
    Size,
    Value,
    VariadicInput,
    expect,
    require,
    types_of,
)
from wengert.dialects.parameters import Host
from wengert.dialects.types import BOOL, Type

MAX_DETAILS = 8


class Check(Op):
    """Ends the call with the exception `error(*details)` unless the condition holds."""

    name = "wg.check"
    own_effect = Effect.ORDERED
    condition, details = Input(0), VariadicInput(1)
    error = Parameter[Host]()

    def check(self) -> None:
        expect("a condition of dtype", BOOL, self.condition.dtype)
        require(not any(value.shape for value in self.inputs), "scalars", [value.ty for value in self.inputs])
        require(len(self.details) <= MAX_DETAILS, f"at most {MAX_DETAILS} details", len(self.details))

    def fold(self) -> Sequence[Value] | None:
        if self.condition.constant or current().recall((Check, self.condition)):
            return []
        current().remember((Check, self.condition), True)
        return None


def check(condition: Value, error: Host, details: Sequence[Value] = ()) -> None:
    emit(Check, [condition, *details], (), {"error": error})


def can_fail(op: Op) -> bool:
    """Whether it is a check, or has one inside, or calls a function that has."""
    bodies = [op.callee.body] if isinstance(op, Call) else op.bodies
    return isinstance(op, Check) or any(contains(body, lambda inner: isinstance(inner, Check)) for body in bodies)


class HostCall(Op):
    """Calls a Python function with copies of its operands, holding the GIL, on the thread that called the program.

    A `pure` one is made for its results, which Python gives as a sequence. It may be removed, merged or replayed,
    and it has no derivative. Any other keeps its place in the order. With no results it is made for its effect,
    exactly once. With results it reads something that changes, as a clock does, and may be made again.

    With `transposed`, it is a linear map of its last operand onto a value like that, and so has a derivative by it.
    If it is `vectorized`, it takes a batch as a first axis of any of its operands, and gives each result that axis.
    An `elementwise` one has one result, and operands that have its shape or are scalars.
    With `native`, the CPU calls a C function in its place: see `passes/tensor/native_calls.py`.
    """

    name = "wg.host_call"
    function = Parameter[Host]()
    pure = Parameter[bool](False)
    transposed = Parameter[Host | None](None)
    vectorized = Parameter[bool](False)
    elementwise = Parameter[bool](False)
    native = Parameter[tuple[str, ...]](())
    cost = 1000

    @property
    def effect(self) -> Effect:
        return Effect.NONE if self.pure else Effect.ORDERED

    @property
    def is_effect(self) -> bool:
        return not (self.pure or self.outputs)

    def check(self) -> None:
        is_reading = not self.inputs and not any(value.shape for value in self.outputs)
        require(self.pure or is_reading or not self.outputs, "no results from an effect", types_of(self.outputs))
        if self.transposed is not None:
            expect("the results", types_of(self.inputs[-1:]), types_of(self.outputs))

    def extents_of(self, result: Value) -> Sequence[Size | Extent] | None:
        return None if self.transposed is None else self.inputs[-1].extents


def host_call(function: Host, operands: Sequence[Value]) -> None:
    emit(HostCall, operands, (), {"function": function})


def pure_host_call(function: Host, operands: Sequence[Value], types: Sequence[Type]) -> Sequence[Value]:
    return emit(HostCall, operands, types, {"function": function, "pure": True})
