"""Work on the elements that a mask picks becomes work on all of them and a selection, where that is cheap.

So `x[m] = f(x[m])` is `where(m, f(x), x)`, and `x[m].sum()` is a masked sum. Nothing is compacted, and it all fuses.
This runs after differentiation, so that no derivative sees `f` at the elements that the mask keeps from it.
"""

from collections.abc import Sequence

from wengert.dialects.batches import Nonzero
from wengert.dialects.contraction import Reduce, identity, reduce
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.indexing import Gather, Scatter
from wengert.dialects.ir import Op, Value
from wengert.dialects.primitives import accumulate, where
from wengert.dialects.shapes import Broadcast, assume_shape, conform, sizes, without_assumptions
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds


def select_masked(source: FuncOp) -> FuncOp:
    return _Selections.run(source) if contains(source.body, lambda op: isinstance(op, Nonzero)) else source


def _search_of(op: Op) -> Nonzero | None:
    """For a gather or a scatter of single elements of a vector, at the positions of a mask."""
    if not isinstance(op, Gather | Scatter) or op.inputs[0].ndim != 1:
        return None
    search = without_assumptions(op.indices[0]).producer
    return search if isinstance(search, Nonzero) and search.flags.extents == op.inputs[0].extents else None


def _gathers_behind(value: Value) -> list[Op] | None:
    """`None` unless it is a cheap elementwise function of scalars, and of elements that masks pick."""
    pending, seen, gathers, work = [value], {value}, list[Op](), 0
    while pending:
        op = without_assumptions(pending.pop()).producer
        if isinstance(op, Gather) and _search_of(op):
            gathers.append(op)
        elif isinstance(op, Elementwise) and (work := work + op.cost) <= thresholds().unmasked_work:
            operands = {operand for operand in op.inputs if operand.shape} - seen
            seen |= operands
            pending += operands
        elif not (isinstance(op, Broadcast) and not op.source.shape):
            return None
    return gathers


class _Selections(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Nonzero)

    def rewrite(self, op: Op) -> Sequence[Value]:
        picked = op.pieces if isinstance(op, Scatter) else op.source if isinstance(op, Reduce) else None
        if picked is None or picked.ndim != 1 or (gathers := _gathers_behind(picked)) is None:
            return self.copy(op)
        users = [op, *gathers] if isinstance(op, Scatter) else gathers
        if len(searches := set(map(_search_of, users))) != 1 or (search := searches.pop()) is None:
            return self.copy(op)
        model = self[users[0].inputs[0]]

        def like(vector: Value) -> Value:
            return assume_shape(conform(vector, model.shape), sizes(model))

        def unmasked(value: Value) -> Value:
            if not value.shape:
                return self[value]
            if value not in made and (source := without_assumptions(value).producer):
                if isinstance(source, Elementwise):
                    made[value] = source.primitive(*map(unmasked, source.inputs), dtype=value.dtype)
                else:
                    made[value] = like(self[source.inputs[0]]) if isinstance(source, Gather) else self[source.inputs[0]]
            return made[value]

        made: dict[Value, Value] = {}
        flags, everywhere = like(self[search.flags]), unmasked(picked)
        if isinstance(op, Reduce):
            return [reduce(where(flags, everywhere, identity(op.combiner, picked.dtype)), combiner=op.combiner)]
        return [
            where(flags, accumulate(model, everywhere) if isinstance(op, Scatter) and op.add else everywhere, model)
        ]
