"""A slice of the search over singular points, and the wrong numbers that it is there to find."""

from collections import Counter

import pytest
from fuzzing.singular import PARTS, Program, program_of, survey
from oracles import thorough

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

SMOOTH = Program(("divided difference",), 2, "reverse", "float64", False)
KINKED = Program(("entropy", "step"), 0, "forward", "float64", False)
DELICATE = [
    Program(("threshold",), 1, "forward over reverse", "float32", False),
    Program(("divided difference",), 2, "forward over forward", "float32", False),
    Program(("cubed root", "normalised"), 2, "reverse", "float64", False),
    Program(("by sign", "step"), 2, "forward", "float64", True),
    Program(("svd", "ramp"), 1, "forward", "float32", False),
    Program(("rotation", "leaky"), 2, "forward", "float32", False),
    Program(("svd", "copysign"), 2, "reverse", "float32", False),
    Program(("shortcut",), 0, "reverse over reverse", "float64", False),
]
PROGRAMS = dict.fromkeys([*map(program_of, range(len(PARTS))), *DELICATE])


def verdicts(program, count, transform=None):
    return Counter(verdict for verdict, *_ in survey(program, 0, count, transform))


@pytest.mark.parametrize("program", [SMOOTH, KINKED, *map(thorough, PROGRAMS)], ids=str)
def test_no_finite_number_is_wrong(program):
    found = verdicts(program, 60)
    assert not any(map(str.isupper, found))
    assert found["NaN"] < found.total() / 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("program", "seed"),
    [
        (Program(("eigh", "cancelling"), 1, "forward", "float64", False), 11009),
        (Program(("step", "cancelling"), 2, "reverse", "float64", False), 11060),
        *((program_of(seed), seed) for seed in (13013, 14025, 14046, 14049, 14070, 15150, 16067)),
        *((program_of(seed), seed) for seed in (15024, 15118, 17071, 18011, 20019, 20049, 20129, 20202, 21129, 21132)),
        *(
            (program_of(seed), seed) for seed in (20029, 20038, 20098, 20164, 20165, 20204, 21076, 21169)
        ),  # each with a giant
    ],
)
def test_rounding_and_tolerances_mislead_no_search(program, seed):
    assert not any(verdict.isupper() for verdict, *_ in survey(program, seed, 100))


def test_a_planted_fault_is_found(monkeypatch):
    """With no check, the conventions stand. A derivative that is a little off also changes the regular points."""
    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.watched", lambda body, _: body)
    found = verdicts(SMOOTH, 16, lambda f: wg.grad(lambda x, case: (1 + 1e-9) * f(x, case)))
    assert found["WRONG"] and found["CHANGED"]
