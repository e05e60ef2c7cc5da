"""A copy of a function that also counts its ties and guards."""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import index
from wengert.dialects.control import Loop, While
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import rebuilt
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.sites import Sites
from wengert.passes.tensor.autodiff.singular.steepness import no_steepness
from wengert.passes.tensor.autodiff.singular.tally import Tally, number_set


class Counts(NamedTuple):
    ties: Value
    guards: Value
    kinks: Value
    within: Value
    """See `Flags`."""
    iterations: Value
    """Of `while` loops."""
    limits: Value
    """Positive if an inner derivative has taken one."""
    tolerances: Value
    """Those of the guards that end a loop at once. A probe counts those that it is `within`."""
    paddings: Value
    """Those that pad a divisor."""
    marks: Value
    """Those `within` that the library has marked, and so are no guards."""
    displaced: Value
    """The inner points that are singular, so that a probe moves them."""
    steep: Value
    """See `Flags`."""

    def without_guards(self, condition: Value) -> "Counts":
        none = self._replace(guards=index(0), within=self.marks, tolerances=index(0), paddings=index(0))
        return where(condition, none, self)


def counted(
    body: Body, arguments: Sequence[Value], count: int, is_probed: bool = False, nesting: int = 0
) -> tuple[list[Value], Counts]:
    """Emit `body`, whose first `count` results are differentiated."""
    counting = _Counting(Sites(body, body.arguments, body.yielded[:count], is_probed, nesting=nesting))
    return counting.inline(body, arguments), Counts(*counting.counts)


class _Counting(Tally):
    def __init__(self, sites: Sites) -> None:
        super().__init__()
        self.sites = sites

    def zeros(self) -> list[Value]:
        return [no_steepness() if name == "steep" else index(0) for name in Counts._fields]

    def count(self, **found: Size) -> None:
        self.add([found.get(name, 0) for name in Counts._fields])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.sites.enters(op):
            return self.through(op)
        *masks, steep = self.sites.flags(op, self)
        ties, guards, kinks, within = (0 if each is None else number_set(each) for each in masks)
        self.count(marks=within if isinstance(op, p.singular_within.op) else 0, steep=0 if steep is None else steep)
        self.count(ties=ties, guards=guards, kinks=kinks, within=within, limits=int(isinstance(op, p.nearby.op)))
        self.count(tolerances=(within if self.sites.is_probed else guards) if self.sites.ends_loop(op) else 0)
        self.count(paddings=guards if isinstance(op, p.divide.op) else 0)
        if self.sites.is_probed and isinstance(op, p.inner_point.op):
            self.count(displaced=number_set(p.not_equal(self[op.inputs[1]], 0)))
        return Rewriter(self.values).copy(op)

    def iteration(self, op: Loop, arguments: Sequence[Value], so_far: Sequence[Value]) -> list[Value]:
        self.count(iterations=int(isinstance(op, While)))
        return super().iteration(op, arguments, so_far)

    def callee(self, op: Call) -> FuncOp:
        callee, options = op.callee, (self.sites.is_probed, self.sites.nesting)
        moving = tuple(operand in self.sites.active for operand in op.inputs)

        def build(arguments: Sequence[Value]) -> list[Value]:
            counting = _Counting(Sites.of_callee(callee, moving, *options))
            return counting.counted(lambda: counting.inline(callee.body, arguments))

        return callee.variant((_Counting, moving, options), lambda: rebuilt(callee, build))
