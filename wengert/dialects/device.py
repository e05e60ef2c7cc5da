"""The device dialect: what the loop dialect lacks to say that code runs on a GPU.

A function with launches in it runs on the host, and its buffers are the device's. There a load waits for the device.
"""

from dataclasses import dataclass

from wengert.dialects.contraction import COMBINERS
from wengert.dialects.functions import Call
from wengert.dialects.ir import Effect, Input, Op, Parameter, Value, expect, require, types_of
from wengert.dialects.parameters import Host
from wengert.dialects.types import INDEX, buffer, scalar

WARP = 32


class Launch(Call):
    """Calls the kernel `callee(index, *totals, *arguments)` on the device, for each index below `count`.

    The kernel gives its totals back, with something combined into each. Every one of the `blocks` then writes its
    threads' totals to the buffers of `partials`. Totals that share one take `blocks` elements of it each, in order.

    With a `team` of a warp, that many threads make each call together, and share out the iterations of its outermost
    parallel loops. What it allocates outside those is common to them.
    """

    name = "device.launch"
    own_effect = effect = Effect.ORDERED
    count, blocks = Input(0), Input(1)
    threads = Parameter[int](1)
    """In each block."""
    team = Parameter[int](1)
    combiners = Parameter[tuple[str, ...]](())

    @property
    def partials(self) -> tuple[Value, ...]:
        return self.inputs[2 : 2 + len(self.combiners)]

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self.inputs[2 + len(self.combiners) :]

    def check(self) -> None:
        require(set(self.combiners) <= set(COMBINERS), f"combiners among {COMBINERS}", self.combiners)
        require(self.team in (1, WARP) and self.threads % self.team == 0, "whole teams of 1 or a warp", self.team)
        totals, kernel = [scalar(partial.dtype) for partial in self.partials], self.callee.body
        expect("a count and blocks of type", [INDEX, INDEX], types_of(self.inputs[:2]))
        expect("a kernel that takes", [INDEX, *totals, *types_of(self.arguments)], types_of(kernel.arguments))
        expect("a kernel that gives", totals, types_of(kernel.yielded))

    def flows(self) -> list[tuple[Value, Value]]:
        return []


class Combine(Op):
    """Combines a scalar into an element of a buffer, which other threads may be doing at the same time."""

    name = "device.combine"
    own_effect = Effect.ORDERED
    memory, offset, term = Input(0), Input(1), Input(2)
    combiner = Parameter[str]("accumulate")

    def check(self) -> None:
        combiners = ("accumulate", "maximum", "minimum") if self.term.ty is INDEX else ("accumulate",)
        require(self.combiner in combiners, f"a combiner among {combiners}", self.combiner)
        expect("operands of type", [buffer(self.term.dtype), INDEX, scalar(self.term.dtype)], types_of(self.inputs))


class Local(Op):
    """A buffer in the thread's frame, until its function returns. `loop.alloc` in a kernel uses the heap."""

    name = "device.local"
    own_effect = Effect.READS
    length = Parameter[int]()

    def check(self) -> None:
        require(self.length > 0, "a positive length", self.length)
        expect("types", [buffer(self.result.dtype)], types_of([*self.inputs, self.result]))


class Address(Op):
    """Where a buffer is. A kernel stores it to hand the buffer to the host."""

    name = "device.address"

    def check(self) -> None:
        expect("types", [buffer(self.inputs[0].dtype), INDEX], types_of([*self.inputs, self.result]))


class Adopt(Op):
    """The buffer at an address that the last launch stored: one that it made, or one of the other operands."""

    name = "device.adopt"
    own_effect = Effect.READS

    def check(self) -> None:
        expect("an address of type", INDEX, self.inputs[0].ty)
        require(all(value.ty.is_buffer for value in (*self.inputs[1:], self.result)), "buffers", self.result.ty)


@dataclass(frozen=True)
class Library(Host):
    """The function of a host call that takes and gives arrays on the device, so that nothing is copied."""
