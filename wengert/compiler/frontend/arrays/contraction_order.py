"""The order in which `einsum` multiplies its operands, two at a time.

A product costs a step for each combination of its operands' labels, and one for each element that it stores. A few
operands get the cheapest of all orders. More are first merged greedily, until few are left.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

MOST_SEARCHED = 8
"""The search takes `3 ** n` steps for `n` operands."""

ContractionTree = int | tuple["ContractionTree", "ContractionTree"]
"""The position of an operand, or the two factors of a product."""


class _Plan(NamedTuple):
    cost: int
    tree: ContractionTree
    operands: frozenset[int]
    labels: frozenset[str]


class _Planner:
    def __init__(self, terms: Sequence[str], out: str, lengths: Mapping[str, int]) -> None:
        self.lengths = lengths
        self.out = out
        self.holders = {label: {k for k, term in enumerate(terms) if label in term} for label in lengths}

    def size(self, labels: Iterable[str]) -> int:
        return math.prod(self.lengths[label] for label in labels)

    def plan(self, cost: int, tree: ContractionTree, operands: frozenset[int], labels: Iterable[str]) -> _Plan:
        """A label is summed over as soon as nothing else needs it."""
        kept = frozenset(label for label in labels if label in self.out or not self.holders[label] <= operands)
        return _Plan(cost + self.size(kept), tree, operands, kept)

    def product(self, a: _Plan, b: _Plan) -> _Plan:
        labels = a.labels | b.labels
        return self.plan(a.cost + b.cost + self.size(labels), (a.tree, b.tree), a.operands | b.operands, labels)

    def work(self, a: _Plan, b: _Plan) -> tuple[int, ...]:
        return (self.size(a.labels | b.labels),)

    def growth(self, a: _Plan, b: _Plan) -> tuple[int, ...]:
        return self.size(self.product(a, b).labels) - self.size(a.labels) - self.size(b.labels), *self.work(a, b)

    def greedy(self, plans: list[_Plan], score: Callable[[_Plan, _Plan], tuple[int, ...]]) -> list[_Plan]:
        """An outer product is the last resort."""
        while len(plans) > MOST_SEARCHED:
            pairs = list(itertools.combinations(plans, 2))
            a, b = min([(a, b) for a, b in pairs if a.labels & b.labels] or pairs, key=lambda pair: score(*pair))
            plans = [*(plan for plan in plans if plan not in (a, b)), self.product(a, b)]
        return plans

    def search(self, plans: Sequence[_Plan]) -> _Plan:
        @functools.cache
        def best(group: tuple[int, ...]) -> _Plan:
            if len(group) == 1:
                return plans[group[0]]
            return min((self.product(best(a), best(b)) for a, b in _halves(group)), key=lambda plan: plan.cost)

        return best(tuple(range(len(plans))))


def _halves(group: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Every way to cut a group in two."""
    for count in range(1, len(group)):
        for second in itertools.combinations(group[1:], count):
            yield tuple(k for k in group if k not in second), second


def contraction_order(terms: Sequence[str], out: str, lengths: Mapping[str, int]) -> ContractionTree:
    planner = _Planner(terms, out, lengths)
    operands = [planner.plan(0, k, frozenset([k]), term) for k, term in enumerate(terms)]
    starts = dict.fromkeys(tuple(planner.greedy(operands, score)) for score in (planner.growth, planner.work))
    return min(map(planner.search, starts), key=lambda plan: plan.cost).tree
