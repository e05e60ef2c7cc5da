"""Whether a loop nest can store its result over a tensor that it reads. An iteration stores after all its loads."""

from typing import cast

from wengert.dialects.control import Map
from wengert.dialects.indexing import Slice, Window
from wengert.dialects.ir import Body, Op, Value
from wengert.passes.analysis.affine import terms_of


def replaces_row(piece: Value, row: Value) -> bool:
    """Whether `piece` is a scalar, or is made from `row` one element at a time."""
    if not row.shape:
        return True
    op = piece.producer
    if not isinstance(op, Map) or row.users != [op] or piece.users != [cast(Body, op.parent).terminator]:
        return False
    pairs = [(s.yielded, r.argument) for r in op.rows for s in op.stacks if r.tensor is row and s.result is piece]
    return any(replaces_row(*pair) for pair in pairs)


def replaces_window(piece: Value, target: Value, window: Window) -> bool:
    """Whether no iteration that makes `piece` reads an element of `target` that another would write.

    Only the axes that the window keeps matter: `a[i, k:] -= f * a[j, k:]` is safe whether or not `i` is `j`.
    """
    maps = []
    while piece.shape:
        op = piece.producer
        if not isinstance(op, Map) or piece in op.outputs[: op.carried]:
            return False
        maps.append(op)
        piece = next(stack.yielded for stack in op.stacks if stack.result is piece)
    spans = [(axis, span) for axis, span in enumerate(window) if span.step is not None]
    innermost = set(maps[-1].body.nested())

    def is_own(read: Op) -> bool:
        return (
            read in innermost
            and isinstance(read, Slice)
            and not read.result.shape
            and all(
                terms_of(read.window[axis].start, span.start) == {op.index: span.step}
                for op, (axis, span) in zip(maps, spans, strict=True)
            )
        )

    return all(is_own(op) for op in (maps[0], *maps[0].body.nested_with_yields()) if target in op.inputs)
