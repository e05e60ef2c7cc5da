"""The tests that end `while` loops. They can mislead only before a loop has begun to iterate."""

from collections.abc import Mapping, Sequence

from wengert.dialects import primitives as p
from wengert.dialects.control import If, While
from wengert.dialects.ir import Body, Value
from wengert.dialects.types import BOOL
from wengert.passes.tensor.autodiff.singular.points import is_comparison


class Exits:
    """`sources` has what each value depends on directly. `nesting` is the order of the derivatives in `body`."""

    def __init__(self, body: Body, sources: Mapping[Value, Sequence[Value]], active: set[Value], nesting: int) -> None:
        self._sources, self._active = sources, active
        self.loops: dict[Value, While | None] = {}
        """The keys are the tests. One that can end a loop after its first iteration has that loop."""
        self.harmless: set[Value] = set()
        """Those that come only after an iteration, if another comes before it."""
        for loop in (op for op in body.nested() if isinstance(op, While)):
            before, after = self._tests(loop.carries[0].start), self._tests(loop.carries[0].yielded)
            self.loops |= dict.fromkeys([*after, *_twins(loop, after)], loop) | dict.fromkeys(before)
            if before and not nesting:
                self.harmless |= after - before

    def _tests(self, flag: Value) -> set[Value]:
        found, pending = {flag}, [flag]
        while pending:
            earlier = [v for v in self._sources.get(pending.pop(), ()) if v.dtype == BOOL and v not in found]
            earlier = [v for v in earlier if v.producer is not None and v.depth >= flag.depth]
            found.update(earlier)
            pending += earlier
        return {v for v in found if is_comparison(op := v.producer) and not self._active.isdisjoint(op.inputs)}


def _twins(loop: While, tests: set[Value]) -> list[Value]:
    """Where the loop ends at `error == 0`, a test of `error < 0` ties just when that one does."""
    exact = [op.inputs for v in tests if isinstance(op := v.producer, p.equal.op)]
    return [
        op.result
        for op in loop.body.nested()
        if is_comparison(op) and any(b is op.inputs[1] and _may_be(op.inputs[0], a) for a, b in exact)
    ]


def _may_be(value: Value, other: Value) -> bool:
    """Whether it is the other, or a branch's choice between that and something else."""
    if value is other or not isinstance(op := value.producer, If):
        return value is other
    return any(_may_be(body.yielded[op.outputs.index(value)], other) for body in op.bodies)
