"""The searches that a singular point needs: for all of it, a little aside for an outer derivative, and for its parts.

A convention may be right only at this very place, as that of `a * f(x)` is at `a = 0`. An outer derivative needs it to
be right nearby too. So it is also tried with the parameters a little aside, and then with each part of the point aside,
which may leave the rest singular.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import index, region
from wengert.dialects.control import For, branch, loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, read, whole
from wengert.dialects.ir import Body, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, product, sizes
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.findings import (
    AS_THE_WHOLE,
    CONVENTION,
    NO_DERIVATIVE,
    UNKNOWN,
    Limit,
    Problem,
)
from wengert.passes.tensor.autodiff.singular.probe import PARTS, Probe, Rays
from wengert.passes.tensor.autodiff.singular.search import search
from wengert.passes.tensor.autodiff.singular.sites import any_of
from wengert.passes.tensor.autodiff.singular.steps import Steps
from wengert.passes.tensor.autodiff.singular.trend import repeated
from wengert.passes.tensor.autodiff.singular.widening import wide


class Subject(NamedTuple):
    """A function of doubles with no effects, and no limits inside it, at a point that may be singular."""

    source: FuncOp
    body: Body
    differentiated: int
    """How many of its results are differentiated."""
    point: Sequence[Value]
    values: Sequence[Value]
    """The floats among those results, in the real call."""
    steps: Steps
    is_nested: bool
    """Whether it has a derivative inside it."""
    parameters: Sequence[Value]
    moves: bool
    """The values around it that an outer derivative moves, and whether that moves the point too."""

    @property
    def length(self) -> Size:
        return sum(product(sizes(value)) for value in self.values)

    @property
    def is_differentiated(self) -> bool:
        return self.moves or bool(self.parameters)


def survey(subject: Subject, counts: Counts, climbs: bool) -> list[Value]:
    """The outcomes and shares, with a row for each part. A result with no derivative has `CONVENTION` in all."""
    rays, length = Rays(subject.point), subject.length
    first_aside = 1 + bool(subject.parameters)
    first_part = first_aside + PARTS * subject.moves

    def one_search(number: Value, carried: Sequence[Value], _: object) -> list[Value]:
        so_far, is_part = Limit(*carried), number >= first_part
        is_aside = (number > 0) & ~is_part
        moved, part = p.maximum(number - first_aside, -1), p.maximum(number - first_part, -1)

        def run() -> Limit:
            step = p.where(is_aside, subject.steps.rung(index(2)), 0)
            there = rays.with_part_moved(moved, p.where(moved < 0, 0, step)) if subject.moves else rays
            recounts = subject.is_nested or subject.is_differentiated
            kind = subject.is_nested, recounts, subject.is_differentiated
            problem = Problem(length, subject.steps, counts, *kind, *rays.zeros(), part, so_far)
            return search(_probe(subject, there, step, counts), problem, climbs)

        is_needed = p.where(is_part, any_of(so_far.slight > 0), any_of(so_far.is_convention))
        is_needed &= (number < first_aside) | rays.is_proper(p.where(is_part, part, moved))
        found = branch(is_needed, run, lambda: Limit.all(length, AS_THE_WHOLE))
        limit = Limit(*(assume_shape(x, [length]) for x in found))
        overrules = so_far.is_convention & ~limit.is_convention & p.not_equal(limit.outcome, AS_THE_WHOLE)
        spoils = p.equal(limit.outcome, NO_DERIVATIVE) | p.equal(limit.outcome, UNKNOWN)
        is_new = p.where(is_part, spoils, ~is_aside | overrules)
        return [*limit.where(is_new, so_far), limit.outcome, limit.share]

    *fields, outcomes, shares = loop(For, first_part + PARTS, Limit.all(length, CONVENTION), (), one_search)
    overall = Limit(*fields)
    outcomes, shares = (read(x, [Span(first_part, 1, PARTS), whole(length)]) for x in (outcomes, shares))
    is_own = p.not_equal(outcomes, AS_THE_WHOLE) & repeated(overall.slight > 0, PARTS)
    if subject.is_differentiated:  # a part's convention was not tried aside
        is_own &= p.not_equal(outcomes, CONVENTION)
    return [
        p.where(is_own, outcomes, repeated(p.where(overall.is_convention, CONVENTION, overall.outcome), PARTS)),
        p.where(is_own, shares, repeated(overall.share, PARTS)),
    ]


def _probe(subject: Subject, rays: Rays, step: Value, counts: Counts) -> Probe:
    """With the parameters a `step` aside."""
    moved = Rays(list(map(wide, subject.parameters))).at(index(0), step)
    aside = {old: p.cast(new, old.dtype) for old, new in zip(subject.parameters, moved, strict=True)}
    body = region(types_of(subject.point), lambda point: Rewriter(dict(aside)).inline(subject.body, point))
    shifted, iterations = list(aside.values()), counts.iterations
    return Probe(
        subject.source, body, subject.differentiated, rays, shifted, subject.values, iterations, subject.is_nested
    )
