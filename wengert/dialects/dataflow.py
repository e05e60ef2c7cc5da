"""Which values depend on which. Activity, linearity, batchedness and liveness are all questions about this."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.shapes import Dim


def reach(
    seeds: Iterable[Value], edges: Mapping[Value, Sequence[Value]], found: set[Value] | None = None
) -> set[Value]:
    """It adds to what was `found` before, if that is given."""
    found = set() if found is None else found
    pending = [seed for seed in seeds if seed not in found]
    found.update(pending)
    while pending:
        for neighbour in edges.get(pending.pop(), ()):
            if neighbour not in found:
                found.add(neighbour)
                pending.append(neighbour)
    return found


class Dataflow:
    """The dependences inside a region, at every depth. `follows(op, a, b)` may leave some out."""

    def __init__(self, body: Body, follows: Callable[[Op, Value, Value], bool] | None = None) -> None:
        self._successors: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in body.nested():
            for source, target in op.flows():
                if follows is None or follows(op, source, target):
                    self._successors[source].append(target)

    def dependents(self, seeds: Iterable[Value]) -> set[Value]:
        """The seeds, and every value that depends on one."""
        return reach(seeds, self._successors)

    @cached_property
    def sources(self) -> Mapping[Value, Sequence[Value]]:
        """What each value depends on directly."""
        found: defaultdict[Value, list[Value]] = defaultdict(list)
        for source, targets in self._successors.items():
            for target in targets:
                found[target].append(source)
        return dict(found)


def content_dependents(body: Body, seeds: Iterable[Value]) -> set[Value]:
    """The seeds, and every value that depends on the elements of one. Its lengths do not."""
    return Dataflow(body, lambda op, *_: not isinstance(op, Dim)).dependents(seeds)
