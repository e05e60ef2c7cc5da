"""Moving the checks for singular points as late as they may go.

A check is an effect, which loop fusion and batching do not cross. So it becomes a count, which is carried out of
branches and loops like any other sum. A derivative that is wrong until then may do no harm: the count is checked before
anything that could raise, or never end.
"""

from collections.abc import Sequence

from wengert.dialects.control import If, Loop, Unordered, While
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Effect, Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.passes.base import rebuilt
from wengert.passes.tensor.autodiff.singular.tally import Tally
from wengert.passes.tensor.autodiff.singular.watching import is_watch, require_none


def defer_checks(source: FuncOp) -> FuncOp:
    if not any(map(is_watch, source.body.nested())):
        return source

    def build(arguments: Sequence[Value]) -> list[Value]:
        deferring = _Deferring()
        results = deferring.inline(source.body, arguments)
        deferring.flush()
        return results

    return rebuilt(source, build)


def _may_suffer(op: Op) -> bool:
    """From a wrong operand, otherwise than by giving a wrong result."""

    def itself(inner: Op) -> bool:
        has_effect = not inner.regions and inner.effect is Effect.ORDERED
        return isinstance(inner, While) or (has_effect and not is_watch(inner))

    return itself(op) or any(contains(body, itself) for body in op.bodies)


class _Deferring(Tally):
    def flush(self) -> None:
        require_none(self.counts[0])
        self.counts = self.zeros()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if is_watch(op):
            self.add([self[op.inputs[1]]])
            return []
        if _may_suffer(op):
            self.flush()
        if isinstance(op, If | Loop) and any(is_watch(inner) for body in op.bodies for inner in body.nested()):
            return self.through(op)
        return Rewriter(self.values).copy(op)

    def iteration(self, op: Loop, arguments: Sequence[Value], so_far: Sequence[Value]) -> list[Value]:
        results = self.inline(op.body, arguments)
        if _may_suffer(op) and not isinstance(op, Unordered):
            self.flush()
        return results
