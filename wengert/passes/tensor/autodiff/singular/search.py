"""Deciding, for each result of a function, whether its derivatives near a point have a limit that the conventions miss.

The search is one loop, so that it has only one copy of the function. Each round asks for a few probes. Two rounds of
`triage` settle the common cases, and a `sweep` the kinks that few directions show. Then scouts find the `window` of
useful steps, and each later round is a rung of the `ladder`. Where few rungs are of use, they may agree by chance, or a
ray may happen to run along a guard. So a finding with few digits stands only if a climb on other rays confirms it.
Where a crowd of guards leaves none, a last climb ignores them.

All is judged by the derivatives along a few rays, in which a large effect hides the errors of a slight one. So the
search can be repeated for a *part* of the point: on the same rays, with the derivative by that part alone.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.control import UNBOUNDED, For, branch, loop
from wengert.dialects.ir import Value
from wengert.dialects.shapes import assume_shape, full, sizes, stack
from wengert.dialects.types import BOOL, F64
from wengert.passes.tensor.autodiff.singular.findings import UNKNOWN, Limit, Problem
from wengert.passes.tensor.autodiff.singular.flags import any_of
from wengert.passes.tensor.autodiff.singular.ladder import Ladder
from wengert.passes.tensor.autodiff.singular.probe import ROUND, Probe, Reading, Request, request
from wengert.passes.tensor.autodiff.singular.rays import RAYS, ZEROS
from wengert.passes.tensor.autodiff.singular.records import choose, repeat, switch, where
from wengert.passes.tensor.autodiff.singular.steepness import no_steepness
from wengert.passes.tensor.autodiff.singular.sweep import Sweep
from wengert.passes.tensor.autodiff.singular.triage import Triage, ends_first_round
from wengert.passes.tensor.autodiff.singular.window import Window

FIRST, SECOND, SWEEPING, CHECKING, JITTERING, SCOUTING, CLIMBING = range(7)
"""The stages."""


class _State(NamedTuple):
    stage: Value
    triage: Triage
    sweep: Sweep
    ladder: Ladder | None


def search(probe: Probe, problem: Problem, climbs: bool) -> tuple[Limit, Value]:
    """Unless it `climbs` the ladder, what triage does not settle is unknown. Also says if the guards are inert."""
    if not climbs:
        triage = _rounds(probe, problem, Triage.start(problem), None).triage
        return where(triage.is_open, Limit.all(problem.length, UNKNOWN), triage.limit), triage.is_inert

    def one_climb(number: Value, state: tuple[Value, Triage]) -> tuple[Value, tuple[Value, Triage]]:
        is_last_resort, triage = state
        task = problem._replace(confirms=number > 0, is_last_resort=is_last_resort)
        _, triage, _, ladder = _rounds(probe, task, triage, Ladder.start(problem))
        assert ladder is not None
        found, first = ladder.limit, triage.limit
        found = where((number > 0) & ~is_last_resort, first.checked_by(found), found)
        found = where(triage.is_open, found, first)
        is_lost = p.equal(found.outcome, UNKNOWN)
        is_doubtful = triage.is_open & p.where(is_lost, ladder.has_gap, ~found.is_sharp) & p.equal(number, 0)
        # Where other guards hold at every step, their number may never show that a step has left one.
        has_crowd = (triage.within > 0) & ~(problem.is_overruled | is_last_resort)
        has_crowd &= ~triage.is_out_of_reach
        is_open = p.where(any_of(is_doubtful), is_doubtful, is_lost & has_crowd)
        return any_of(is_open), (~any_of(is_doubtful), triage._replace(is_open=is_open, limit=found))

    _, triage = repeat(3, (constant(False, BOOL), Triage.start(problem)), one_climb)
    return triage.limit, triage.is_inert


def _rounds(probe: Probe, given: Problem, triage: Triage, ladder: Ladder | None) -> _State:
    """A climb that confirms another needs no triage, and takes the second set of rays."""
    first_ray = p.where(given.confirms, index(RAYS), 0)

    def one_round(number: Value, state: _State) -> tuple[Value, _State]:
        stage, triage, sweep, ladder = state
        problem = given._replace(is_inert=triage.is_inert | given.is_last_resort)
        plans = [triage.first_requests(problem), triage.second_requests(problem), *sweep.requests(problem)]
        if ladder:
            plans += [ladder.at_the_point(problem), Window.scouts(problem, triage), ladder.window.requests(problem)]
        plan = choose(stage, _padded(plans))

        def is_futile(slot: Value, reading: Reading) -> Value:
            is_guarded = p.equal(stage, CLIMBING) & (ladder.window.is_guarded(problem, reading) if ladder else False)
            return is_guarded | (p.equal(stage, FIRST) & p.equal(slot, 0) & ends_first_round(problem, reading))

        readings = _read(probe, problem, number, plan._replace(ray=first_ray + plan.ray), triage.open_side, is_futile)
        return switch(stage, _stages(problem, state, readings), (problem.confirms, state))

    stage = p.where(given.confirms, index(JITTERING), FIRST)
    return repeat(UNBOUNDED, _State(stage, triage, Sweep.start(given, probe.rays), ladder), one_round)


def _stages(problem: Problem, state: _State, readings: Reading) -> list[Callable[[], tuple[Value, _State]]]:
    """What each makes of its readings, and whether another round is needed."""
    stage, triage, sweep, ladder = state

    def triaged(sweep: Sweep, triage: Triage) -> tuple[Value, _State]:
        following = p.where(sweep.goes_on(triage), p.where(sweep.is_suspect, index(CHECKING), SWEEPING), JITTERING)
        following = p.where(p.equal(stage, FIRST), SECOND, following)
        goes_on = any_of(triage.is_open) & ((following < JITTERING) | bool(ladder))
        return goes_on, _State(following, triage, sweep, ladder)

    def climbed(ladder: Ladder, following: int = CLIMBING) -> tuple[Value, _State]:
        return any_of(ladder.is_pending), _State(index(following), triage, sweep, ladder)

    stages = [
        lambda: triaged(sweep, triage.after_first(problem, readings)),
        lambda: triaged(sweep, triage.after_second(problem, readings)),
        lambda: triaged(sweep.screened(problem, triage, readings), triage),
        lambda: triaged(*sweep.checked(problem, triage, readings)),
    ]
    if ladder:
        stages.append(lambda: climbed(ladder.jittered(triage, readings), SCOUTING))
        stages.append(lambda: climbed(ladder.scouted(problem, triage, readings)))
        stages.append(lambda: climbed(ladder.climbed(problem, triage, readings)))
    return stages


def _padded(plans: Sequence[Sequence[Request]]) -> list[Request]:
    """Each plan as one request, with a row in each field for each of its own."""
    padded = [[*plan, *[request(0, 0, is_wanted=False)] * (ROUND - len(plan))] for plan in plans]
    return [Request(*map(stack, zip(*plan, strict=True))) for plan in padded]


def _read(
    probe: Probe,
    problem: Problem,
    number: Value,
    plan: Request,
    side: Value,
    is_futile: Callable[[Value, Reading], Value],
) -> Reading:
    """Each field has a row for each request in the `plan` of round `number`. All after a futile one are void."""
    unknown = full([problem.length], math.nan, F64)
    counts = dict.fromkeys(Reading._fields[3:-1], index(0))
    void = Reading(unknown, unknown, constant(True, BOOL), **counts, steep=no_steepness())

    def reading(slot: Value, carried: Sequence[Value], fields: Sequence[Value]) -> list[Value]:
        (ray, step, is_jittered, is_wanted, by_zeros), (goes_on,) = fields, carried
        part = p.where(by_zeros, ZEROS, problem.part)
        # The hash is linear in its seed, so evenly spaced seeds could all give the same jitter.
        seed = p.where(is_jittered, p.sqrt(math.pi + p.cast(number * ROUND + slot, F64)), 0)
        values = branch(is_wanted & goes_on, lambda: probe.read(ray, step, side, part, seed), lambda: void)
        found = Reading(*(assume_shape(each, sizes(model)) for each, model in zip(values, void, strict=True)))
        found = found.without_guards(problem.is_inert)
        return [goes_on & ~is_futile(slot, found), *found]

    return Reading(*loop(For, ROUND, [constant(True, BOOL)], plan, reading)[1:])
