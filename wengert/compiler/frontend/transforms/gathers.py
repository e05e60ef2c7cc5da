"""Staging `library.derivatives.blocks`: each gather of a function reads from a copy of the argument of its own."""

from collections.abc import Sequence

from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import Array, value_of
from wengert.dialects.builder import Scope, region
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.functions import Call, contains
from wengert.dialects.indexing import Gather, Scatter, row
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, sizes
from wengert.library.derivatives import blocks
from wengert.passes.dce import eliminate_dead_code

MOST_COPIES = 8
MOST_REPEATED = 200
"""The most ops that may lead up to a gather, since they are repeated for its copy."""


@intrinsic(blocks.copies_needed)
def _copies_needed(f: object, x: Array) -> int:
    body = _staged(f, x.value)
    return 1 if body is None else 1 + len({gather.inputs[1:] for gather in _first_gathers(body)})


@intrinsic(blocks.from_copies)
def _from_copies(f: object, copies: Array) -> object:
    rows = [row(copies.value, k) for k in range(copies.value.shape[0] or 0)]
    if len(rows) == 1 or (body := _staged(f, rows[0])) is None:
        return call(f, Array.of(rows[0]))
    return Array.of(_Unsharing(_first_gathers(body), rows[1:]).inline(body, rows[:1])[0])


def _staged(f: object, x: Value) -> Body | None:
    """`None` if it changes something, or may raise what a `try` catches."""
    if session().handler_context is not None:
        return None
    with Scope([x.ty]) as scope, session().journal.trial() as changes:
        body = scope.close([value_of(call(f, Array.of(assume_shape(scope.arguments[0], sizes(x)))))])
    opened = region([x.ty], lambda arguments: _Opening().inline(body, arguments))
    body.drop_all_references()
    eliminate_dead_code(opened)
    return None if changes else opened


class _Opening(Rewriter):
    """Inlines the helpers that gather."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, Call) and contains(op.callee.body, lambda inner: isinstance(inner, Gather)):
            return self.inline(op.callee.body, self.each(op.inputs))
        return self.copy(op)


def _first_gathers(body: Body) -> dict[Op, list[Op]]:
    """Those that no other comes before, each with the ops that lead from the argument to it.

    There are none if the function scatters, since a row then adds up many blocks, and copies would only lengthen it.
    """
    active = content_dependents(body, body.arguments)
    if contains(body, lambda op: isinstance(op, Scatter) and op.result in active):
        return {}
    places, found = {op: place for place, op in enumerate(body)}, dict[Op, list[Op]]()
    for op in body:
        if isinstance(op, Gather) and op.source in active and active.isdisjoint(op.indices):
            before = _leading_to(op, active)
            is_simple = len(before) <= MOST_REPEATED and not any(x.effect or isinstance(x, Gather) for x in before)
            if is_simple and len({each.inputs[1:] for each in (*found, op)}) < MOST_COPIES:
                found[op] = sorted(before, key=places.__getitem__)
    return found


def _leading_to(op: Op, active: set[Value]) -> set[Op]:
    found, pending = set[Op](), [op]
    while pending and len(found) <= MOST_REPEATED:
        earlier = {x.producer for x in pending.pop().needs() if x in active and x.producer} - found
        found |= earlier
        pending += earlier
    return found


class _Unsharing(Rewriter):
    """Gathers by the same indices share a copy."""

    def __init__(self, gathers: dict[Op, list[Op]], copies: Sequence[Value]) -> None:
        super().__init__()
        self.gathers = gathers
        self.copies = dict(zip(dict.fromkeys(op.inputs[1:] for op in gathers), copies, strict=False))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.gathers or op.inputs[1:] not in self.copies or not isinstance(body := op.parent, Body):
            return self.copy(op)
        own = Rewriter(self.values | {body.arguments[0]: self.copies[op.inputs[1:]]})
        own.walk(self.gathers[op])
        return own.copy(op)
