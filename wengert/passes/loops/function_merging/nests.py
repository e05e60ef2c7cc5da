"""In a crowded function, parallel nests that differ only in what they capture become calls to one function.

Such twins come from the loops that are unrolled at compile time: over layers, sites or the elements of a lattice.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from wengert.dialects.effects import Check
from wengert.dialects.functions import FuncOp, call, contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Callback, Parallel, Tasks
from wengert.dialects.rewriter import Rewriter
from wengert.passes.analysis.cost import op_count, parallel_loops
from wengert.passes.base import rebuilt
from wengert.passes.common.outline import Outline
from wengert.passes.thresholds import thresholds


def share_nests(source: FuncOp) -> FuncOp:
    return share_twin_nests(source) if parallel_loops(source.body) > thresholds().unshared_loops else source


def share_twin_nests(source: FuncOp) -> FuncOp:
    excerpts = {op: Outline([op], op.outputs) for op in _nests(source.body)}
    copies = Counter(excerpt.form for excerpt in excerpts.values())
    twins = {op: excerpt for op, excerpt in excerpts.items() if copies[excerpt.form] > 1}
    saving = sum(op_count(op.body) * (1 - 1 / copies[excerpt.form]) for op, excerpt in twins.items())
    if saving < thresholds().sharing_gain * op_count(source.body):
        return source
    return rebuilt(source, lambda arguments: _Share(twins).inline(source.body, arguments))


def _nests(body: Body) -> Iterator[Op]:
    """The outermost parallel loops. A check or a callback stands for one line of the user's, so it is never shared."""
    for op in body:
        if not isinstance(op, Parallel | Tasks):
            for inner in op.bodies:
                yield from _nests(inner)
        elif not contains(op.body, lambda inner: isinstance(inner, Check | Callback)):
            yield op


class _Share(Rewriter):
    def __init__(self, twins: dict[Op, Outline]) -> None:
        super().__init__()
        self.twins = twins
        self.functions: dict[Hashable, FuncOp] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (excerpt := self.twins.get(op)) is None:
            return self.copy(op)
        return call(excerpt.as_function("nest", self.functions), self.each(excerpt.passed))
