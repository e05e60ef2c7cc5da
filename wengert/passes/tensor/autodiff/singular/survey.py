"""The searches that a singular point needs: for all of it, a little aside for an outer derivative, and for its parts.

A convention may be right only at this very place, as that of `a * f(x)` is at `a = 0`. An outer derivative needs it to
be right nearby too. So it is also tried with the parameters a little aside, and then with each group of elements aside,
which may leave the rest singular. An outer derivative that moves all the elements freely finds that out by itself.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.control import For, branch, loop
from wengert.dialects.indexing import Span, read, whole
from wengert.dialects.ir import Value
from wengert.dialects.shapes import assume_shape
from wengert.dialects.types import BOOL
from wengert.passes.tensor.autodiff.singular.findings import (
    AS_THE_WHOLE,
    CONVENTION,
    Limit,
    Problem,
    Subject,
)
from wengert.passes.tensor.autodiff.singular.probe import Probe
from wengert.passes.tensor.autodiff.singular.rays import PARTS, Rays, is_proper
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.search import search
from wengert.passes.tensor.autodiff.singular.sites import any_of
from wengert.passes.tensor.autodiff.singular.trend import repeated


def survey(subject: Subject, climbs: bool) -> list[Value]:
    """The outcomes and shares, with a row for each part. A result with no derivative has `CONVENTION` in all.

    The searches are one loop, so that there is one copy of the function.
    """
    rays, length = Rays(subject.point), subject.length
    has_groups = subject.moves and not subject.moves_freely
    first_group = 1 + bool(subject.parameters)
    first_part = first_group + (rays.group_count if has_groups else 0)

    def one_search(number: Value, carried: Sequence[Value], _: object) -> list[Value]:
        so_far, is_part = Limit(*carried), number >= first_part
        is_aside = (number > 0) & ~is_part
        is_group = is_aside & (number >= first_group)
        part, group = p.maximum(number - first_part, -1), rays.group(number - first_group)

        def run() -> Limit:
            step = p.where(is_aside, subject.steps.rung(index(2)), 0)
            there = rays.moved(group, p.where(is_group, step, 0)) if has_groups else rays
            problem = Problem(subject, *rays.zeros(), part, so_far, constant(False, BOOL))
            return search(Probe(subject, there, step), problem, climbs)

        is_needed = any_of(so_far.is_convention) & (~is_group | is_proper(group) if has_groups else True)
        is_needed = p.where(is_part, any_of(so_far.slight > 0) & is_proper(rays.members(part)), is_needed)
        found = branch(is_needed, run, lambda: Limit.all(length, AS_THE_WHOLE))
        limit = Limit(*(assume_shape(x, [length]) for x in found))
        overrules = so_far.is_convention & ~limit.is_convention & p.not_equal(limit.outcome, AS_THE_WHOLE)
        is_new = p.where(is_part, ~limit.is_derivative, ~is_aside | overrules)
        return [*where(is_new, limit, so_far), limit.outcome, limit.share]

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
