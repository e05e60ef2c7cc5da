"""Which values of a region to save for its linear part, and which to compute again.

The choice is a minimum cut, by bytes, between what cannot be recomputed and what the linear part needs. So a loop
saves the element that it read from an array and not the array, and saves one state instead of the dozen products
that follow from it.

The network has two nodes for each value that the linear part needs, directly or through ops that can be recomputed.
A search for an augmenting path starts at one needed value, and so seldom goes far.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache

from wengert.dialects.indexing import Slice
from wengert.dialects.ir import Op, Value
from wengert.dialects.shapes import estimated_size

_Node = tuple[Value | None, bool]
"""Each value is two nodes, joined by an edge that costs its size. `False` is the end nearer its users."""
_Network = defaultdict[_Node, dict[_Node, float]]
_Sources = dict[Value, list[Value] | None]
"""What each value could be computed again from, or `None` if it could not."""

_FIXED: _Node = (None, True)

_FEW = 16
"""The most elements of a value that counts as small."""
_COPIED = 1.25
"""A slice counts this much more, since it must be copied to the tape. Its source may be computed there."""
_BYTES_PER_OPERATION = 2
"""Storing and loading a float64 takes about as long as four operations on it."""


def choose(
    needed: Iterable[Value],
    local: Container[Value],
    recomputable: Callable[[Op], bool],
    for_speed: bool = False,
    unsavable: Container[Value] = (),
    settled: Container[Op] = (),
) -> tuple[list[Value], set[Op]]:
    """The values to save and the ops to run again. Values that are not `local` are at hand for free.

    `for_speed` also saves a small value when that spares more than a few operations. An `unsavable` value is
    computed again, whatever `recomputable` says of its op. A `settled` op finds its first operand at hand.
    """

    @cache
    def local_needs(op: Op) -> list[Value]:
        return [value for value in (op.inputs[1:] if op in settled else op.needs()) if value in local]

    def operands(value: Value) -> list[Value] | None:
        op = value.producer
        if op is None or not (value in unsavable or op in settled or recomputable(op)):
            return None
        return local_needs(op)

    wanted = [value for value in dict.fromkeys(needed) if value in local]
    sources = _behind(wanted, operands)
    capacity: _Network = defaultdict(dict)
    for value, found in sources.items():
        size = math.inf if value in unsavable else max(estimated_size(value), 1)
        size *= _COPIED if for_speed and value.shape and isinstance(value.producer, Slice) else 1
        capacity[value, False][value, True] = size * value.dtype.itemsize
        capacity[value, True] = {_FIXED: math.inf} if found is None else {(v, False): math.inf for v in found}
        if for_speed and found is not None and value.dtype.kind == "f" and estimated_size(value) <= _FEW:
            capacity[value, True][_FIXED] = _BYTES_PER_OPERATION * estimated_size(value)
    return _up_to_cut(wanted, sources, _minimum_cut(capacity, [(value, False) for value in wanted]))


def _behind(wanted: Sequence[Value], operands: Callable[[Value], list[Value] | None]) -> _Sources:
    sources: _Sources = {}
    pending = list(wanted)
    while pending:
        if (value := pending.pop()) not in sources:
            sources[value] = operands(value)
            pending.extend(sources[value] or ())
    return sources


def _up_to_cut(wanted: Sequence[Value], sources: _Sources, near: Container[_Node]) -> tuple[list[Value], set[Op]]:
    """The values on the cut, and the ops that lead from them to what is wanted."""
    saved: dict[Value, None] = {}
    replayed: set[Op] = set()
    pending = list(reversed(wanted))
    while pending:
        value = pending.pop()
        if (value, True) not in near:
            saved[value] = None
        elif value.producer is not None and value.producer not in replayed:
            replayed.add(value.producer)
            pending.extend(sources[value] or ())
    return list(saved), replayed


def _minimum_cut(capacity: _Network, starts: Iterable[_Node]) -> Container[_Node]:
    """The nodes on the side of `starts` of the minimum cut that lies closest to them.

    Each start sends flow along shortest paths until it has none. What it still reaches can never again reach the sink,
    so it is on the near side, and no later search enters it.
    """
    near: set[_Node] = set()
    for start in starts:
        while start not in near:
            parents = _search(capacity, start, near)
            if _FIXED not in parents:
                near.update(parents)
                break
            path, node = [], _FIXED
            while node != start:
                path.append((parents[node], node))
                node = parents[node]
            flow = min(capacity[a][b] for a, b in path)
            for a, b in path:
                capacity[a][b] -= flow
                capacity[b][a] = capacity[b].get(a, 0) + flow
    return near


def _search(capacity: _Network, start: _Node, avoided: Container[_Node]) -> dict[_Node, _Node]:
    """The parent of each node that a breadth-first search finds, up to the sink."""
    parents, frontier = {start: start}, deque([start])
    while frontier and _FIXED not in parents:
        node = frontier.popleft()
        for neighbour, room in capacity[node].items():
            if room > 0 and neighbour not in parents and neighbour not in avoided:
                parents[neighbour] = node
                frontier.append(neighbour)
    return parents
