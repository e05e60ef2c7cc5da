"""If-conversion: which branches are better computed both ways. A branch on data is often mispredicted."""

from collections.abc import Iterator

from wengert.dialects.control import If, Loop
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Body, Op, Value
from wengert.passes.analysis.cost import work
from wengert.passes.thresholds import thresholds


def selections(op: Loop) -> set[Op]:
    """The cheap branches of a loop that data decides. One on a carry stays: a selection would delay each iteration."""
    found = [inner for inner in _branches(op.body) if _is_cheap(inner) and _follows_data(inner.condition, op)]
    late = Dataflow(op.body).dependents(c.argument for c in op.carries if not c.start.shape) if found else ()
    return {inner for inner in found if inner.condition not in late}


def _branches(body: Body) -> Iterator[If]:
    for op in body:
        if isinstance(op, If) and not op.rare:
            yield op
            for arm in op.bodies:
                yield from _branches(arm)


def _is_cheap(op: If) -> bool:
    is_scalar = not any(value.shape for value in op.outputs)
    is_safe = all(inner.speculatable for arm in op.bodies for inner in arm)
    return is_scalar and is_safe and len(op.outputs) + sum(map(work, op.bodies)) <= thresholds().selected_work


def _follows_data(condition: Value, op: Loop) -> bool:
    """It compares floats or is read from an array, and may differ from iteration to iteration."""
    source = condition.producer
    is_data = not isinstance(source, Elementwise) or source.inputs[0].dtype.kind == "f"
    return is_data and condition.depth >= op.index.depth
