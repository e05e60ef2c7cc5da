"""Deciding, for each result of a function, whether its derivatives near a point have a limit that the conventions miss.

The search is one loop, so that it has only one copy of the function. Each round asks for a few probes. Two rounds of
`triage` settle the common cases. Then scouts find the `window` of useful steps, and each later round is a rung of the
`ladder`.

All is judged by the derivatives along a few rays, in which a large effect hides the errors of a slight one. So the
search can be repeated for a *part* of the point: on the same rays, with the derivative by that part alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.control import UNBOUNDED, For, While, branch, loop
from wengert.dialects.ir import Value
from wengert.dialects.shapes import assume_shape, full, sizes, stack
from wengert.dialects.types import BOOL, F64
from wengert.passes.tensor.autodiff.singular.findings import UNKNOWN, Limit, Problem
from wengert.passes.tensor.autodiff.singular.ladder import Ladder
from wengert.passes.tensor.autodiff.singular.probe import Probe, Reading, Request, request
from wengert.passes.tensor.autodiff.singular.sites import any_of
from wengert.passes.tensor.autodiff.singular.triage import Triage
from wengert.passes.tensor.autodiff.singular.window import Window

Record = TypeVar("Record")
"""Values in nested tuples."""
SCOUTING = 2
"""The round after triage."""


def search(probe: Probe, problem: Problem, climbs: bool) -> Limit:
    """Unless it `climbs` the ladder, what triage does not settle is unknown."""
    start = constant(True, BOOL), Triage.start(problem), Ladder.start(problem) if climbs else None

    def one_round(number: Value, state: Sequence[Value], _: object) -> list[Value]:
        _, triage, ladder = _like(start, iter(state))
        plans = [triage.first_requests(problem), triage.second_requests(problem)]
        plans += [Window.scouts(problem, triage), ladder.window.requests(problem)] if ladder else []

        def is_futile(reading: Reading) -> Value:
            return (number > SCOUTING) & ladder.window.is_guarded(problem, reading) if ladder else constant(False, BOOL)

        readings = _read(probe, problem, number, plans, triage.open_side, is_futile)

        def triaged() -> list[Value]:
            found = _choose(number, [triage.after_first(problem, readings), triage.after_second(problem, readings)])
            return _flat((any_of(found.is_open), found, ladder))

        if ladder is None:
            return triaged()

        def after(stage: Callable[[Ladder, Problem, Triage, Reading], Ladder]) -> list[Value]:
            found = stage(ladder, problem, triage, readings)
            return _flat((any_of(found.is_pending), triage, found))

        def later() -> Sequence[Value]:
            return branch(number > SCOUTING, lambda: after(Ladder.climbed), lambda: after(Ladder.scouted))

        return list(branch(number < SCOUTING, triaged, later))

    _, triage, ladder = _like(start, iter(loop(While, UNBOUNDED if climbs else SCOUTING, _flat(start), (), one_round)))
    return (ladder.limit if ladder else Limit.all(problem.length, UNKNOWN)).where(triage.is_open, triage.limit)


def _read(
    probe: Probe,
    problem: Problem,
    number: Value,
    plans: Sequence[Sequence[Request]],
    side: Value,
    is_futile: Callable[[Reading], Value],
) -> Reading:
    """Each field has a row for each request in the plan of round `number`. All after a futile one are void."""
    unknown, count = full([problem.length], math.nan, F64), max(map(len, plans))
    void = Reading(unknown, unknown, constant(True, BOOL), *[index(0)] * 5)
    padded = [[*plan, *[request(0, 0, is_wanted=False)] * (count - len(plan))] for plan in plans]
    columns = _choose(number, [Request(*map(stack, zip(*plan, strict=True))) for plan in padded])

    def reading(slot: Value, carried: Sequence[Value], fields: Sequence[Value]) -> list[Value]:
        (ray, step, is_jittered, is_wanted), (goes_on,) = fields, carried
        # The hash is linear in its seed, so evenly spaced seeds could all give the same jitter.
        seed = p.where(is_jittered, p.sqrt(math.pi + p.cast(number * count + slot, F64)), 0)
        values = branch(is_wanted & goes_on, lambda: probe.read(ray, step, side, problem.part, seed), lambda: void)
        found = Reading(*(assume_shape(each, sizes(model)) for each, model in zip(values, void, strict=True)))
        return [goes_on & ~is_futile(found), *found]

    return Reading(*loop(For, count, [constant(True, BOOL)], columns, reading)[1:])


def _choose(number: Value, options: Sequence[Record]) -> Record:
    """The last serves for all higher numbers."""
    chosen = _flat(options[-1])
    for position, option in reversed(list(enumerate(options[:-1]))):
        chosen = [p.where(p.equal(number, position), a, b) for a, b in zip(_flat(option), chosen, strict=True)]
    return _like(options[0], iter(chosen))


def _flat(record: object) -> list[Value]:
    if isinstance(record, tuple):
        return [value for field in record for value in _flat(field)]
    return [record] if isinstance(record, Value) else []


def _like(model: Record, values: Iterator[Value]) -> Record:
    """The inverse of `_flat`."""
    found: Any = next(values) if isinstance(model, Value) else model
    if isinstance(model, tuple):
        found = tuple.__new__(type(model), [_like(field, values) for field in model])
    return found
