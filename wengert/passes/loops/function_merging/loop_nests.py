"""In a function with many loops, parallel loop nests that differ only in their captures become calls to one function.

Such duplicates come from loops that the frontend unrolls: over layers, sites or the elements of a lattice.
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
from wengert.passes.common.outline import OutlinedOps
from wengert.passes.thresholds import thresholds


def share_nests(source: FuncOp) -> FuncOp:
    return share_twin_nests(source) if parallel_loops(source.body) > thresholds().unmerged_loops else source


def share_twin_nests(source: FuncOp) -> FuncOp:
    outlines = {op: OutlinedOps([op], op.outputs) for op in _loop_nests(source.body)}
    copies = Counter(outlined.structure for outlined in outlines.values())
    duplicates = {op: outlined for op, outlined in outlines.items() if copies[outlined.structure] > 1}
    saving = sum(op_count(op.body) * (1 - 1 / copies[outlined.structure]) for op, outlined in duplicates.items())
    if saving < thresholds().merging_gain * op_count(source.body):
        return source
    return rebuilt(source, lambda arguments: _CallOutlined(duplicates).inline(source.body, arguments))


def _loop_nests(body: Body) -> Iterator[Op]:
    """The outermost parallel loops. One with a check or a callback is not merged, since those name a source line."""
    for op in body:
        if not isinstance(op, Parallel | Tasks):
            for inner in op.bodies:
                yield from _loop_nests(inner)
        elif not contains(op.body, lambda inner: isinstance(inner, Check | Callback)):
            yield op


class _CallOutlined(Rewriter):
    def __init__(self, duplicates: dict[Op, OutlinedOps]) -> None:
        super().__init__()
        self.duplicates = duplicates
        self.functions: dict[Hashable, FuncOp] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (outlined := self.duplicates.get(op)) is None:
            return self.copy(op)
        return call(outlined.as_function("nest", self.functions), self.each(outlined.passed))
