"""Two ways of writing that look as if they mixed the samples, and do not."""

from collections.abc import Sequence

from wengert.dialects.batches import Nonzero
from wengert.dialects.builder import known
from wengert.dialects.contraction import Reduce
from wengert.dialects.control import Carry, For, If, loop, trip_count
from wengert.dialects.indexing import Scatter, row
from wengert.dialects.ir import Body, Value
from wengert.dialects.primitives import invert, where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Broadcast,
    Concatenate,
    Dim,
    Reshape,
    Transpose,
    conform,
    full,
    sizes,
    without_assumptions,
)
from wengert.passes.tensor.unbatching.axes import BatchAxis, States


def _viewed(value: Value) -> Value:
    """The tensor that `value` only rearranges."""
    while isinstance(op := value.producer, AssumeShape | Reshape | Broadcast | Transpose):
        value = op.source
    return value


def _appended_row(carry: Carry) -> Value | None:
    """If a carry is a list that starts empty, gains one row on each iteration, and is not read meanwhile: that row."""
    join = without_assumptions(carry.yielded).producer
    if not (isinstance(join, Concatenate) and join.axis == 0 and len(join.arguments) == 2):
        return None
    earlier, piece = join.arguments
    if without_assumptions(earlier) is not carry.argument or piece.shape[0] != 1 or None in piece.shape:
        return None
    lists, readers = [carry.argument], []
    for value in lists:
        lists += [user.result for user in value.users if user is join or isinstance(user, AssumeShape)]
        readers += [user for user in value.users if not (user is join or isinstance(user, AssumeShape | Dim))]
    if len(readers) != 1:  # the yield
        return None
    length = carry.start.extents[0]
    return piece if isinstance(length, Value | int) and known(length) == 0 else None


def with_stacks(op: For, rewriter: Rewriter) -> Sequence[Value] | None:
    """The loop with a stack for each such list, if it has any."""
    lists = {carry: piece for carry in op.carries if (piece := _appended_row(carry)) is not None}
    if op.reverse or not lists:
        return None
    kept = [carry for carry in op.carries if carry not in lists]

    def iteration(position: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
        given = dict(zip(kept, carried, strict=True))
        given |= {carry: full([position, *sizes(piece)[1:]], 0, piece.dtype) for carry, piece in lists.items()}
        rewriter.inline(op.body, [position, *(given[carry] for carry in op.carries), *rows])
        yielded = rewriter.each([*(carry.yielded for carry in kept), *(stack.yielded for stack in op.stacks)])
        return yielded + [row(rewriter[piece], 0) for piece in lists.values()]

    starts, tensors = rewriter.each(each.start for each in kept), rewriter.each(each.tensor for each in op.rows)
    results = loop(For, trip_count(op, rewriter), starts, tensors, iteration, resizes=True)
    outputs = [*(carry.result for carry in kept), *op.outputs[op.carried :], *(carry.result for carry in lists)]
    found = dict(zip(outputs, results, strict=True))
    return [conform(found[value], value.shape) for value in op.outputs]


def shortcut(op: If) -> tuple[Value, Body, Body] | None:
    """For `if mask.any()`: the mask, the arm that it leads to, and the other arm."""
    negated = invert.operands_of(op.condition)
    test, (taken, skipped) = (negated[0] if negated else op.condition).producer, op.bodies[:: -1 if negated else 1]
    if not (isinstance(test, Reduce) and test.combiner == "bitwise_or"):
        return None
    return test.source, taken, skipped


def writes_only_under(mask: Value, taken: Body, skipped: Body, states: States) -> bool:
    """Whether a sample of which `mask` selects nothing gets the same from both arms."""
    original = _viewed(mask)

    def is_mask(flags: Value) -> bool:
        return _viewed(flags) is original and isinstance(states[original], BatchAxis)

    def is_selected(indices: Value) -> bool:
        search = own.selection.producer if isinstance(own := states[indices], BatchAxis) and own.selection else None
        return isinstance(search, Nonzero) and is_mask(search.flags)

    def before(value: Value) -> Value:
        op = (value := without_assumptions(value)).producer
        if op is not None and op.parent is taken:
            if isinstance(op, Scatter) and any(map(is_selected, op.indices)):
                return before(op.target)
            if isinstance(op, where.op) and is_mask(op.inputs[0]) and isinstance(states[op.inputs[0]], BatchAxis):
                return before(op.inputs[2])
        return value

    return all(before(a) is without_assumptions(b) for a, b in zip(taken.yielded, skipped.yielded, strict=True))
