"""The only things that a program does besides computing values: it fails, or it calls back into Python."""

from collections.abc import Sequence

from wengert.dialects.builder import current, emit
from wengert.dialects.ir import Effect, Input, Inputs, Op, Parameter, Value, expect, require
from wengert.dialects.parameters import Host
from wengert.dialects.types import BOOL

MAX_DETAILS = 8


class Check(Op):
    """Ends the call with the exception `error(*details)` unless the condition holds."""

    name = "wg.check"
    own_effect = Effect.ORDERED
    condition, details = Input(0), Inputs(1)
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


class HostCall(Op):
    """Calls a Python function with copies of its operands, holding the GIL."""

    name = "wg.host_call"
    own_effect = Effect.ORDERED
    function = Parameter[Host]()

    def check(self) -> None:
        expect("the results", (), self.outputs)


def host_call(function: Host, operands: Sequence[Value]) -> None:
    emit(HostCall, operands, (), {"function": function})
