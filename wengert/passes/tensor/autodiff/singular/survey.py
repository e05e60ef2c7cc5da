"""The searches that a singular point needs: one for all of it, and one for each of its parts."""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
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
from wengert.passes.tensor.autodiff.singular.flags import any_of
from wengert.passes.tensor.autodiff.singular.probe import Probe
from wengert.passes.tensor.autodiff.singular.rays import PARTS, Rays
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.search import search
from wengert.passes.tensor.autodiff.singular.trend import repeated


def survey(subject: Subject, climbs: bool) -> list[Value]:
    """The outcomes and shares, with a row for each part. A result with no derivative has `CONVENTION` in all.

    The searches are one loop, so that there is one copy of the function.
    """
    rays, length, no = Rays(subject.point), subject.length, constant(False, BOOL)
    zeros = (~no, no) if subject.has_inner_points else rays.zeros()

    def one_search(number: Value, carried: Sequence[Value], _: object) -> list[Value]:
        problem = Problem(
            subject,
            *zeros,
            number - 1,
            so_far := Limit(*carried[1:]),
            confirms=no,
            is_last_resort=no,
            is_inert=carried[0],
        )
        is_needed = ~problem.is_part | (any_of(so_far.slight > 0) & rays.is_proper(problem.part))

        def searched() -> list[Value]:
            limit, is_inert = search(Probe(subject, rays), problem, climbs)
            return [is_inert, *limit]

        is_inert, *found = branch(is_needed, searched, lambda: [problem.is_inert, *Limit.all(length, AS_THE_WHOLE)])
        limit = Limit(*(assume_shape(x, [length]) for x in found))
        return [is_inert, *where(problem.is_part & limit.is_derivative, so_far, limit), limit.outcome, limit.share]

    _, *fields, outcomes, shares = loop(For, 1 + PARTS, [no, *Limit.all(length, CONVENTION)], (), one_search)
    overall = Limit(*fields)
    outcomes, shares = (read(x, [Span(1, 1, PARTS), whole(length)]) for x in (outcomes, shares))
    is_own = p.not_equal(outcomes, AS_THE_WHOLE) & repeated(overall.slight > 0, PARTS)
    return [
        p.where(is_own, outcomes, repeated(p.where(overall.is_convention, CONVENTION, overall.outcome), PARTS)),
        p.where(is_own, shares, repeated(overall.share, PARTS)),
    ]
