"""What an op takes for granted: that its indices are in range, and that its lengths agree.

In a program, checks see to that. But the check may be far from the op, as in the reverse half of a gradient, which
takes a branch only if the forward half got through it. So speculated code tests the requirements themselves.
"""

from collections.abc import Iterable, Iterator, Sequence

from wengert.dialects.builder import index
from wengert.dialects.contraction import Dot, reduce
from wengert.dialects.control import Loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import equal
from wengert.dialects.shapes import AssumeShape, Broadcast, Concatenate, Reshape, product, sizes
from wengert.passes.tensor.sparsity.masks import Masks


def requirements(op: Op, masks: Masks) -> Iterator[Value]:
    """Conditions under which the rule for `op` stays inside its arrays. They are safe to compute in any state."""
    knowledge = masks.knowledge

    def shape(old: Value) -> list[Size]:
        return sizes(masks.mask(old))

    for result in op.outputs:
        if not knowledge.is_opaque(result):
            yield from (masks[length] >= 0 for length in result.extents if isinstance(length, Value))
    if isinstance(op, Loop) and knowledge.is_known(op.count):
        yield from (masks[op.count] <= shape(source)[0] for source, _ in op.rows if not knowledge.is_opaque(source))
    if any(map(knowledge.is_opaque, op.inputs + op.outputs)):
        return
    match op:
        case Slice() | Update():
            spans = op.window if isinstance(op, Slice) else op.window_for(shape(op.piece))
            window, _, _ = masks.widened(spans, masks.mask(op.inputs[0]))
            yield from map(_is_inside, window, shape(op.inputs[0]))
        case Gather() | Scatter():
            for old, length in zip(op.indices, shape(op.inputs[0]), strict=False):
                if knowledge.is_known(old):
                    yield reduce((masks[old] >= 0) & (masks[old] < length), combiner="bitwise_and")
    if not op.regions and any(None in value.shape for value in op.inputs + op.outputs):
        for first, *others in _alike(op, list(map(shape, op.inputs)), masks):
            yield from (equal(index(a), index(b)) for other in others for a, b in zip(first, other, strict=True))


def _is_inside(span: Span, length: Size) -> Value:
    low, high = [index(span.start), index(span.at(span.length - 1))][:: -1 if (span.step or 0) < 0 else 1]
    return equal(index(span.length), 0) | ((low >= 0) & (low <= high) & (high < length))


def _alike(op: Op, shapes: Sequence[list[Size]], masks: Masks) -> Iterable[Sequence[Sequence[Size]]]:
    """Groups of lengths that must be equal. `shapes` are those of the operands."""
    own = masks.resolved(op.result.extents) if isinstance(op, Broadcast | Concatenate | Reshape | AssumeShape) else []
    match op:
        case Elementwise():
            return [[shape for shape in shapes if shape]]
        case AssumeShape():
            return [[shapes[0], own]]
        case Broadcast():
            return [[shapes[0], [own[axis] for axis in op.axes]]]
        case Reshape():
            return [[[product(shapes[0])], [product(own)]]]
        case Concatenate():
            pieces = shapes[: len(op.arguments)]
            total = sum(piece[op.axis] for piece in pieces)
            return [[own, *([*piece[: op.axis], total, *piece[op.axis + 1 :]] for piece in pieces)]]
        case Dot():
            left, right = (dict(zip(*pair, strict=True)) for pair in zip(op.labels, shapes, strict=False))
            return [[[left[label]], [right[label]]] for label in left if label in right]
        case Gather():
            return [shapes[1:]]
        case Scatter():
            return [shapes[2:], [shapes[1], shapes[2] + shapes[0][len(op.indices) :]]]
    return []
