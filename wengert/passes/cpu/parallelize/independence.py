"""Whether the iterations of a sequential loop could run in any order, or at once.

They can if every carry is a reduction, and no iteration stores to an element that another loads or stores. Where that
is not proved, the loop stays sequential. Offsets are compared in pairs, so their number is bounded by `MOST_OFFSETS`.
"""

from collections import defaultdict
from collections.abc import Sequence

from wengert.dialects.contraction import COMBINERS
from wengert.dialects.control import For, If, Loop, deciders
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.effects import can_fail
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Access, Callback, Gemm, Store, Tasks
from wengert.dialects.primitives import where
from wengert.dialects.ranges import interval
from wengert.passes.analysis.cost import calls_fortran
from wengert.passes.cpu.parallelize.overlap import Offset

MOST_OFFSETS = 64
"""In one buffer. Each pair of them is compared."""

_COMBINES = {"subtract": "add"} | {name: name for name in COMBINERS if name != "multiply"}
"""A product in another order could overflow where the user's does not."""


def combiners_of(op: For) -> list[str] | None:
    """If the iterations are independent, what each carry accumulates by."""
    if op.reverse and can_fail(op):  # parallel iterations report the failure with the lowest index
        return None
    if any(carry.start.ty.is_buffer for carry in op.carries) or not _keeps_apart(op):
        return None
    flow = Dataflow(op.body)
    found = [_combiner(op.body, k, flow.dependents([carry.argument])) for k, carry in enumerate(op.carries)]
    combiners = list(filter(None, found))
    if len(combiners) < len(found):
        return None
    chains = [flow.dependents([op.carries[k].argument]) for k in ordered_sums(op, combiners)]
    return None if any(op.reverse or _terms(op.body, chain) > 1 for chain in chains) else combiners


def ordered_sums(op: For, combiners: Sequence[str]) -> list[int]:
    """The positions of the carries that are the user's own sums of floats, and so must keep their order."""
    return [k for k, carry in enumerate(op.carries) if combiners[k] == "add" and carry.start.dtype.kind == "f"]


def _terms(body: Body, chain: set[Value]) -> int:
    """The most terms that one run of `body` adds to a sum. A loop counts as many."""

    def added_by(op: Op) -> int:
        if chain.isdisjoint(op.outputs):
            return 0
        if isinstance(op, If):
            return max(_terms(arm, chain) for arm in op.bodies)
        return 2 if isinstance(op, Loop) else not isinstance(op, where.op)

    return sum(map(added_by, body))


def _combiner(body: Body, position: int, chain: set[Value]) -> str | None:
    """The primitive, if all that depends on a carry is the carry with other things combined into it."""
    if [value in chain for value in body.yielded] != [k == position for k in range(len(body.yielded))]:
        return None
    combiners = set()
    for op in body.nested():
        uses = [value in chain for value in op.inputs]
        name = op.primitive.name if isinstance(op, Elementwise) else op.name
        if isinstance(op, If | Loop):
            is_reset = any(after in chain and before not in chain for before, after in _handovers(op))
            if is_reset or not chain.isdisjoint(deciders(op)):
                return None
        elif name in _COMBINES and sum(uses) == 1 and (uses[0] or name != "subtract"):
            combiners.add(_COMBINES[name])
        elif any(uses) and (name, uses) != ("where", [False, True, True]):
            return None
    if "accumulate" in combiners and body.yielded[position].dtype.kind != "f":  # integers add up in any order
        combiners.discard("add")
    return combiners.pop() if len(combiners) == 1 else None


def _handovers(op: If | Loop) -> list[tuple[Value, Value]]:
    if isinstance(op, If):
        return [pair for body in op.bodies for pair in zip(body.yielded, op.outputs, strict=True)]
    return [(value, carry.argument) for carry in op.carries for value in (carry.start, carry.yielded)]


def _keeps_apart(op: For) -> bool:
    """Whether no iteration touches what another writes."""
    if calls_fortran(op.body) or contains(op.body, lambda inner: isinstance(inner, Callback | Gemm | Tasks)):
        return False
    shared = {value for value in op.body.captures() if value.ty.is_buffer}
    accesses: defaultdict[Value, list[Access]] = defaultdict(list)
    for inner in op.body.nested_with_yields():
        if shared.isdisjoint(inner.inputs):
            continue
        if not isinstance(inner, Access):  # the buffer would be touched under another name
            return False
        accesses[inner.memory].append(inner)
    inside = op.body.defined()
    written = [found for found in accesses.values() if any(isinstance(access, Store) for access in found)]
    return all(_are_apart(found, op, inside) for found in written)


def _are_apart(accesses: Sequence[Access], op: For, inside: set[Value]) -> bool:
    if len(offsets := dict.fromkeys(access.offset for access in accesses)) > MOST_OFFSETS:
        return False
    forms = {offset: Offset.of(offset, op, inside) for offset in offsets}
    stored = {forms[access.offset] for access in accesses if isinstance(access, Store)}
    return not any(a.may_meet(b, interval(op.count)[1]) for a in stored for b in forms.values())
