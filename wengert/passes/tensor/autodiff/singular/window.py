"""Which rungs of the ladder are of use: those outside the guards. One round of scouts finds where they begin."""

from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import row
from wengert.dialects.ir import Value
from wengert.dialects.shapes import stack
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.findings import Problem
from wengert.passes.tensor.autodiff.singular.flags import any_of
from wengert.passes.tensor.autodiff.singular.probe import Reading, Request, request
from wengert.passes.tensor.autodiff.singular.rays import RAYS
from wengert.passes.tensor.autodiff.singular.triage import Triage

_SCOUTS = 0, 2, 4, 6, 8, 11, 14, 22, 34
"""Their rungs. Those past the bottom go there."""
LAST_RESORT = 5
"""The rung from which that climb starts."""
_TOO_MANY = 2**62


def _guards_met(problem: Problem, reading: Reading) -> Value:
    """Other guards may hold at every step, and be harmless. A loop that has not begun to iterate never is.

    An inner point moves only while it is singular. Steps that must move it are on another line than longer ones.
    """
    is_idle = (problem.counts.tolerances > 0) & (reading.tolerances > 0)
    return p.where(reading.is_void, 0, p.where(is_idle, _TOO_MANY, reading.within + reading.displaced))


def _scouted_rungs(problem: Problem, triage: Triage) -> list[Value]:
    """If only rounding has made the singular point, it may be as far off as the shortest step."""
    steps, is_deep = problem.steps, problem.has_zero & (triage.knows_point | problem.is_overruled)
    bottom = p.where(is_deep, index(steps.rung_of(steps.deepest)), steps.rung_of(steps.shortest))
    return [p.minimum(bottom, rung) for rung in _SCOUTS]


class Window(NamedTuple):
    rung: Value
    """The next to be read."""
    fewest: Value
    """The guards that hold at every step, or -1 if no rung is of use."""
    width: Value
    """A step that leaves the other guards, and is at most a rung too long. It is 0 if there are none."""
    entry: Value
    """A step at which the loops iterate more than at the point."""
    has_begun: Value
    """Whether a rung that moves every element has been outside the guards."""
    is_uneven: Value
    """Whether the loops have run for longer on one ray than on another, at such a rung."""
    is_off_centre: Value
    """Whether the point is within a guard, but not exactly where the guarded quantity vanishes."""

    @classmethod
    def start(cls) -> Self:
        no = constant(False, BOOL)
        return cls(index(0), index(0), constant(0, F64), constant(0, F64), no, no, no)

    @staticmethod
    def scouts(problem: Problem, triage: Triage) -> list[Request]:
        """The first is at the point. The rest are jittered, so that no guarded quantity is 0 by rounding alone."""
        ray = p.cast(triage.open_side < 0, I64)
        steps = map(problem.steps.rung, _scouted_rungs(problem, triage))
        return [request(2, 0), *(request(ray, step, is_jittered=True) for step in steps)]

    def scouted(self, problem: Problem, triage: Triage, readings: Reading) -> Self:
        point, scouts, rungs = readings.row(0), readings.rows(1, len(_SCOUTS)), stack(_scouted_rungs(problem, triage))
        guards = p.where(scouts.is_void, _TOO_MANY, _guards_met(problem, scouts))
        fewest = reduce(guards, combiner="minimum")
        highest_free = reduce(p.where(p.equal(guards, fewest), rungs, _TOO_MANY), combiner="minimum")
        is_guarded = ~scouts.is_void & (guards > fewest) & (rungs > highest_free)
        rung = reduce(p.where(is_guarded, rungs - 1, row(rungs, len(_SCOUTS) - 1)), combiner="minimum")
        # A deep step may leave the error of a loop at exactly 0, which is no way out of its tolerance.
        is_trapped = (problem.counts.tolerances > 0) & ~any_of(~problem.steps.is_deep(rungs) & (guards < _TOO_MANY))
        entry = reduce(p.where(~scouts.is_void & (scouts.iterations > point.iterations), rungs, 0), combiner="maximum")
        return self._replace(
            rung=p.where(problem.is_last_resort, LAST_RESORT, rung),
            fewest=p.where(is_trapped | triage.is_out_of_reach, -1, p.where(fewest < _TOO_MANY, fewest, 0)),
            width=p.where(any_of(is_guarded) | (problem.counts.guards > 0), problem.steps.rung(rung), 0),
            entry=problem.steps.rung(entry),
            is_off_centre=point.within > 0,
        )

    def requests(self, problem: Problem) -> list[Request]:
        step = problem.steps.rung(self.rung)
        return [request(ray, step, is_jittered) for is_jittered in (False, True) for ray in range(RAYS)]

    def is_guarded(self, problem: Problem, readings: Reading) -> Value:
        """Of one reading, or of a rung's."""
        return any_of(_guards_met(problem, readings) > self.fewest)

    def is_stuck(self, problem: Problem, triage: Triage, readings: Reading) -> Value:
        """Whether rounding has swallowed the step, so that it leaves a tie or a guard which longer steps break.

        Those may also have passed a kink. So unless the step is deep, jitter must break it too. A tie that is
        left even on the three top rungs is one of two formulas that are equal, such as `(x + y) - y` and `x`.
        """
        plain, jittered = readings.rows(0, RAYS), readings.rows(RAYS, RAYS)
        met = plain.ties + plain.guards
        is_fragile = ~jittered.is_void & (met > jittered.ties + jittered.guards) & (self.rung > 2)
        return any_of(~plain.is_void & (met > triage.met) & (problem.steps.is_deep(self.rung) | is_fragile))

    def with_trips(self, readings: Reading, is_excluded: Value) -> Self:
        plain = readings.rows(0, RAYS)
        differs = any_of(p.not_equal(plain.iterations, row(plain.iterations, 0)) & ~plain.is_void)
        return self._replace(is_uneven=self.is_uneven | (differs & ~is_excluded))

    def after(self, problem: Problem, is_guarded: Value, is_excluded: Value) -> Self:
        width = p.where(is_guarded, problem.steps.rung(self.rung - 1), self.width)
        return self._replace(
            rung=self.rung - 1,
            width=width,
            has_begun=self.has_begun | ~(is_excluded | problem.steps.is_deep(self.rung)),
        )
