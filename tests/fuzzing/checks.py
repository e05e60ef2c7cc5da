"""Compiles a case, calls it at each of its points, and gives a verdict."""

import numpy as np
from oracles import define, last_function

import wengert as wg
from fuzzing import nestings
from fuzzing.comparison import Point, outcome
from fuzzing.machines import compiling_for, machine_with
from fuzzing.reference import copied

COMPARED = "compared"


def outermost(case):
    program = define(f"{case.module()}\n\nprogram = f{len(case.layers)}")
    program.__globals__.update(nestings.SCOPE, **case.lengths)
    return program


class _Runner:
    def __init__(self, case):
        self.program, self.uses_source, self.generated = outermost(case), case.oracle == "source", None

    def __call__(self, args):
        if self.uses_source and not self.generated:
            self.generated = last_function(wg.jit(self.program).source(*args.values()))
        return (self.generated or self.program)(*args.values())


def check(case, place=np.copy):
    """Raises at a fault. Otherwise it gives `COMPARED`, or why not. `place` copies an array that is to be passed."""
    with compiling_for(machine_with(case.lanes, case.fuses), case.lowered) as has_built, np.errstate(all="ignore"):
        run, verdict = _Runner(case), "inconclusive"
        twin = _Runner(case.twin()) if case.oracle == "twin" and case.order and case.twin() != case else None
        for regime, args in case.points():
            point, given = Point(case, regime, args), {key: place(x) if np.ndim(x) else x for key, x in args.items()}
            try:
                got = outcome(run, given)
                if twin and regime != "extreme":
                    point.compare_twins(got, outcome(twin, copied(args)))
            except wg.CompileError as error:
                return f"refused: {error.cause}"
            if isinstance(point.expected, Exception) and not (has_built() or run.generated):
                return "raises when compiled"  # a mistake that every call would meet comes before the others
            if point.compare(got) and verdict != COMPARED:
                verdict = "only exceptions compared" if isinstance(got, Exception) else COMPARED
            for name in args.keys() - {"y"}:
                assert np.array_equal(given[name], args[name], equal_nan=True), f"{name} has been changed"
    return verdict
