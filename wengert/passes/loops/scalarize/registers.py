"""Scalar promotion: where a loop touches a carried tensor only at a few fixed places, it carries those elements.

The places must be the same on every iteration, provably distinct, and in bounds.
"""

from itertools import combinations
from typing import NamedTuple

from wengert.dialects import ranges
from wengert.dialects.control import Carry, Loop, Map
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Extent, Op, Size, Value
from wengert.passes.thresholds import thresholds

Place = tuple[Size, ...]


class Register(NamedTuple):
    """One element of a carried tensor."""

    carry: Carry
    place: Place


def place_of(op: Op) -> Place:
    assert isinstance(op, Slice | Update)
    return tuple(span.start for span in op.window)


def registers_for(op: Loop, carry: Carry) -> list[Register]:
    """Those that can replace the carry, or none.

    They must be safe to read before the loop, which may have no iterations.
    """
    accesses = _accesses(carry) if not isinstance(op, Map) else []
    if not accesses or any(each.steps or any(v.depth >= op.index.depth for v in _starts(each)) for each in accesses):
        return []
    places = list(dict.fromkeys(map(place_of, accesses)))
    are_apart = len(places) <= thresholds().promoted_elements and all(
        _differ(*pair) for pair in combinations(places, 2)
    )
    are_safe = are_apart and all(_is_inside(place, carry.start) for place in places)
    return [Register(carry, place) for place in places] if are_safe else []


def _accesses(carry: Carry) -> list[Slice | Update]:
    """The reads and updates that lead from a carry to the next, if nothing else sees the tensors between."""
    links, updates = [carry.yielded], list[Update]()
    while isinstance(op := links[-1].producer, Update) and op.parent is carry.argument.owner:
        updates.append(op)
        links.append(op.target)
    others = [user for link in links for user in link.users if user not in updates]
    reads = [user for user in others if isinstance(user, Slice)]
    return [*reads, *updates] if links[-1] is carry.argument and len(others) == len(reads) + 1 else []


def _starts(op: Slice | Update) -> list[Value]:
    return [start for start in place_of(op) if isinstance(start, Value)]


def _differ(a: Place, b: Place) -> bool:
    return any(ranges.below(i, j) or ranges.below(j, i) for i, j in zip(a, b, strict=True))


def _is_inside(place: Place, tensor: Value) -> bool:
    return all(
        not isinstance(length, Extent) and ranges.interval(k)[0] >= 0 and ranges.below(k, length)
        for k, length in zip(place, tensor.extents, strict=True)
    )
