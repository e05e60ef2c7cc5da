"""The tests that end `while` loops. One of convergence can mislead only before the loop has begun to iterate."""

from collections.abc import Mapping, Sequence

from wengert.dialects import primitives as p
from wengert.dialects.control import If, While
from wengert.dialects.dataflow import reach
from wengert.dialects.functions import Call
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.types import BOOL
from wengert.passes.tensor.autodiff.singular.guards import is_tolerance
from wengert.passes.tensor.autodiff.singular.landings import clips, has_slack
from wengert.passes.tensor.autodiff.singular.points import is_comparison, is_ordering, may_kink


class Exits:
    """`sources` has what each value depends on directly. `nesting` is the order of the derivatives in `body`."""

    def __init__(self, body: Body, sources: Mapping[Value, Sequence[Value]], active: set[Value], nesting: int) -> None:
        self._sources, self._active = sources, active
        self.loops: dict[Value, While | None] = {}
        """The keys are the tests. One that can end a loop after its first iteration has that loop."""
        self.late: set[Value] = set()
        """Those that come only after an iteration, if another comes before it."""
        self.thresholds: set[Value] = set()
        """Those that are no test of convergence, as in a search through a table. A tie counts in any iteration."""
        self.clips: dict[Op, Value] = {}
        """The ops that shorten a step to land on a bound of which the loop may end short, each with that bound."""
        for loop in (op for op in body.nested() if isinstance(op, While)):
            before, after = self._tests(loop.carries[0].start), self._tests(loop.carries[0].yielded)
            self.loops |= dict.fromkeys([*after, *_twins(loop, after)], loop) | dict.fromkeys(before)
            self.thresholds.update(test for test in after - before if self._is_threshold(test, loop))
            if before and not nesting:
                self.late |= after - before
            for test in (op for test in after if is_ordering(op := test.producer)):
                landings = clips(loop, test).items()
                self.clips |= {op: x for op, x in landings if op.result not in after and has_slack(loop, test, x)}
        self.harmless = self.late - self.thresholds

    def _tests(self, flag: Value) -> set[Value]:
        found, pending = {flag}, [flag]
        while pending:
            earlier = [v for v in self._sources.get(pending.pop(), ()) if v.dtype == BOOL and v not in found]
            earlier = [v for v in earlier if v.producer is not None and v.depth >= flag.depth]
            found.update(earlier)
            pending += earlier
        return {v for v in found if is_comparison(op := v.producer) and not self._active.isdisjoint(op.inputs)}

    def _is_threshold(self, test: Value, loop: While) -> bool:
        """It may tie for every argument if it measures an error, or if a last step is chosen to land on it."""
        if not is_ordering(op := test.producer):
            return False
        if any(map(is_tolerance, op.inputs)):
            return False
        inside = {x: self._sources.get(x, ()) for x in loop.body.defined() & self._active}
        sides = [reach([x], inside) & self._active for x in op.inputs]
        makers = [x.producer for side in sides for x in side if x in inside and x.producer is not None]
        if any(may_kink(maker) or maker.regions or isinstance(maker, p.where.op | Call) for maker in makers):
            return False
        return any(side.isdisjoint(loop.body.arguments) for side in sides)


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
