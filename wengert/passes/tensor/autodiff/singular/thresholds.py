"""Showing that no comparison in a function can mislead by a tie, as `where(x > 0, x, 0)` cannot.

Say that the arguments can move so that every tie falls the way that it did. The path that ran then holds in a whole
cone around that direction. So the function has the derivative of that path, or else none, and the convention stands.

They can if each comparison has a *lever*: an argument that is only added to one of its sides, as a bias is, and on
which no earlier comparison depends. Each lever then moves far more than the one before it.
"""

from collections import Counter

from wengert.dialects import primitives as p
from wengert.dialects.control import If
from wengert.dialects.dataflow import Dataflow, reach
from wengert.dialects.derivatives import Annotation
from wengert.dialects.effects import HostCall
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Slice
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.linalg import Routine
from wengert.dialects.shapes import AssumeShape, Broadcast, Reshape, Transpose
from wengert.passes.tensor.autodiff.singular.points import is_ordering, may_kink


def have_levers(body: Body, active: set[Value]) -> bool:
    """Whether all the orderings of `active` values do. Those that only decide whether to raise bound the cone too."""
    sources = Dataflow(body).sources
    arguments, used = set(body.arguments), set[Value]()
    for op in body.nested():
        if active.isdisjoint(op.inputs):
            continue
        if _may_have_edge(op) or (is_ordering(op) and _may_repeat(op, body)):
            return False
        if is_ordering(op):
            terms = _terms(op, active)
            reach([term for term in terms if term not in arguments], sources, used)
            if not any(term in arguments and term not in used and count == 1 for term, count in terms.items()):
                return False
            used.update(terms)
    return True


def _may_have_edge(op: Op) -> bool:
    """A kink or an end of its domain that no check reports."""
    return may_kink(op) or isinstance(op, p.power.op | p.sign.op | Annotation | Call | HostCall | Routine)


def _may_repeat(op: Op, body: Body) -> bool:
    return op.parent is not body and (not isinstance(around := op.parent_op(), If) or _may_repeat(around, body))


def _terms(comparison: Op, active: set[Value]) -> Counter[Value]:
    """The values that are added up on its two sides. A sum that is met again counts as a term."""
    terms, opened, pending = Counter[Value](), set[Value](), list(comparison.inputs)
    while pending:
        if (value := pending.pop()) not in active:
            continue
        op = value.producer
        is_sum = isinstance(op, p.add.op | p.subtract.op | p.negative.op)
        is_view = isinstance(op, AssumeShape | Broadcast | Reshape | Slice | Transpose)
        if op is not None and (is_sum or is_view) and value not in opened:
            opened.add(value)
            pending += op.inputs
        else:
            terms[value] += 1
    return terms
