"""A slice of the search over singular points, and the wrong numbers that it is there to find."""

from collections import Counter

import pytest
from fuzzing.singular import PARTS, Program, program_of, survey
from oracles import thorough

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

SMOOTH = Program(("divided difference",), 2, "reverse", "float64", False)
KINKED = Program(("entropy", "step"), 0, "forward", "float64", False)
SEEDS = [*range(len(PARTS)), 4018, 4020, 4023]


def verdicts(program, count, transform=None):
    return Counter(verdict for verdict, *_ in survey(program, 0, count, transform))


@pytest.mark.parametrize("program", [SMOOTH, KINKED, *(thorough(program_of(k)) for k in SEEDS)], ids=str)
def test_no_finite_number_is_wrong(program):
    found = verdicts(program, 60)
    assert not any(map(str.isupper, found))
    assert found["NaN"] < found.total() / 3


def test_a_planted_fault_is_found(monkeypatch):
    """With no check, the conventions stand. A derivative that is a little off also changes the regular points."""
    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.watched", lambda body, _: body)
    found = verdicts(SMOOTH, 16, lambda f: wg.grad(lambda x, case: (1 + 1e-9) * f(x, case)))
    assert found["WRONG"] and found["CHANGED"]
