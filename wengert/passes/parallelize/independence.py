"""Whether the trips of a sequential loop could run in any order, or at once."""

from collections import defaultdict
from collections.abc import Sequence

from wengert.dialects.contraction import COMBINERS
from wengert.dialects.control import For, If, Loop, While
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.effects import Check
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call, contains
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Access, Callback, Fortran, Gemm, Load, Store, Tasks
from wengert.dialects.ranges import interval
from wengert.passes.parallelize.overlap import Offset

MOST_OFFSETS = 64
"""In one buffer. Each pair of them is compared."""


_COMBINES = {"subtract": "add"} | {name: name for name in COMBINERS if name != "multiply"}
"""A product in another order could overflow where the user's does not."""


def combiners_of(op: For) -> list[str] | None:
    """If the trips are independent, what each carry accumulates by."""
    if any(carry.start.ty.is_buffer for carry in op.carries) or not _keeps_apart(op):
        return None
    flow = Dataflow(op.body)
    found = [_combiner(op.body, k, flow.dependents([carry.argument])) for k, carry in enumerate(op.carries)]
    return None if None in found else list(filter(None, found))


def _combiner(body: Body, position: int, chain: set[Value]) -> str | None:
    """The primitive, if all that depends on a carry is the carry with other things combined into it."""
    if [value in chain for value in body.yielded] != [k == position for k in range(len(body.yielded))]:
        return None
    combiners = set()
    for op in body.nested():
        uses = [value in chain for value in op.inputs]
        name = op.primitive.name if isinstance(op, Elementwise) else op.name
        if isinstance(op, If | Loop):
            pinned = op.carries[0].argument if isinstance(op, While) else op.inputs[0]
            if uses[0] or pinned in chain or any(b in chain and a not in chain for a, b in _handovers(op)):
                return None
        elif name in _COMBINES and sum(uses) == 1 and (uses[0] or name != "subtract"):
            combiners.add(_COMBINES[name])
        elif any(uses) and (name, uses) != ("where", [False, True, True]):
            return None
    if "accumulate" in combiners:  # the sign of a zero has been given up anyway
        combiners.discard("add")
    return combiners.pop() if len(combiners) == 1 else None


def _handovers(op: If | Loop) -> list[tuple[Value, Value]]:
    if isinstance(op, If):
        return [pair for body in op.bodies for pair in zip(body.yielded, op.outputs, strict=True)]
    return [(value, carry.argument) for carry in op.carries for value in (carry.start, carry.yielded)]


def _can_fail(op: Op) -> bool:
    bodies = [op.callee.body] if isinstance(op, Call) else op.bodies
    return isinstance(op, Check) or any(contains(body, lambda inner: isinstance(inner, Check)) for body in bodies)


def _keeps_apart(op: For) -> bool:
    """Whether no trip touches what another writes, and the first failure is still the first."""
    if contains(op.body, lambda inner: isinstance(inner, Callback | Fortran | Gemm | Tasks)):
        return False
    ops = list(op.body.nested())
    inside = {value for inner in ops for value in inner.outputs}
    inside.update(value for inner in ops for body in inner.bodies for value in body.arguments)
    accesses: defaultdict[Value, list[Access]] = defaultdict(list)
    yields = [body.terminator for inner in ops for body in inner.bodies]
    for inner in ops + yields:
        if isinstance(inner, Access):
            accesses[inner.memory].append(inner)
        elif any(value.ty.is_buffer and value not in inside for value in inner.inputs):
            return False
    written = [found for memory, found in accesses.items() if memory not in inside and _has(found, Store)]
    if not all(_are_apart(found, op, inside | set(op.body.arguments)) for found in written):
        return False
    if not _can_fail(op):
        return True
    # Lanes that fail are run again one by one, so the failure must not depend on what they have changed.
    changed = [inner.result for found in accesses.values() if _has(found, Store) for inner in found if inner.outputs]
    return not op.reverse and not (any(_has(found, Load) for found in written) and _may_decide(op.body, changed))


def _has(accesses: Sequence[Access], kind: type[Access]) -> bool:
    return any(isinstance(access, kind) for access in accesses)


def _are_apart(accesses: Sequence[Access], op: For, inside: set[Value]) -> bool:
    if len(offsets := dict.fromkeys(access.offset for access in accesses)) > MOST_OFFSETS:
        return False
    forms = {offset: Offset.of(offset, op, inside) for offset in offsets}
    stored = {forms[access.offset] for access in accesses if isinstance(access, Store)}
    return not any(a.may_meet(b, interval(op.count)[1]) for a in stored for b in forms.values())


def _may_decide(body: Body, values: Sequence[Value]) -> bool:
    """Whether a failure may depend on these."""
    affected = Dataflow(body).dependents(values)

    def deciders(op: Op) -> Sequence[Value]:
        if isinstance(op, While):
            return [op.count, op.carries[0].argument]
        return op.inputs[:1] if op.regions else op.inputs

    return any(not affected.isdisjoint(deciders(op)) and _can_fail(op) for op in body.nested())
