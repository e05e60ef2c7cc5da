"""A slice of the search over singular points, and the wrong numbers that it is there to find."""

from collections import Counter

import pytest
from fuzzing import piecewise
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
MISLEADING_SEEDS = [30016, 30025, 30083, 40036, 40141, 41155, 41247, 42029, 42149, 42206, 43107, 43115, 44053]
MISLEADING_SEEDS += [45000, 45118, 46123, 46227, 47025, 47089, 47163, 47209, 47577, 47612]
MISLEADING_SEEDS += [47505, 47525, 50007, 50079, 50106, 50128, 50184, 50246, 50382]
RARELY_MISLEADING_SEEDS = [60107, 60124, 60134, 60337, 60446, 61006, 61078, 61087, 61150, 62131, 62427, 63019, 63051]
RARELY_MISLEADING_SEEDS += [63263, 64199, 64383, 65076, 65360, 65372, 66132, 67084, 70180, 80126, 80191]
RARELY_MISLEADING_SEEDS += [90018, 100127, 100162, 100239, 100251, 100739, 100911, 100988, 120874, 140189, 200284]
RARELY_MISLEADING_SEEDS += [210067, 220049, 220109, 230141, 230169, 240109, 240299, 210215, 250935, 260257]
PROGRAMS = dict.fromkeys([*map(program_of, range(len(PARTS))), *DELICATE])


def verdicts(program, count, transform=None):
    return Counter(verdict for verdict, *_ in survey(program, 0, count, transform))


@pytest.mark.parametrize("program", [SMOOTH, KINKED, *map(thorough, PROGRAMS)], ids=str)
def test_no_finite_number_is_wrong(program):
    """The tolerance of `newton` is far wider than a loop that starts converged needs for its slope to be known."""
    found = verdicts(program, 60)
    assert not any(map(str.isupper, found))
    assert found["NaN"] < found.total() / (2 if "newton" in program.parts else 3)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("program", "seed"),
    [
        (Program(("eigh", "cancelling"), 1, "forward", "float64", False), 11009),
        (Program(("step", "cancelling"), 2, "reverse", "float64", False), 11060),
        (Program(("newton",), 1, "forward over reverse", "float64", False), 1),
        (Program(("matern",), 0, "reverse over reverse", "float64", False), 30086),
        (Program(("leap",), 1, "forward over reverse", "float64", False), 1),
        (Program(("copysign", "slow contraction"), 2, "reverse", "float64", False), 13013),
        (Program(("svd",), 0, "forward over reverse", "float32", True), 14025),
        (Program(("symlog", "both extremes"), 1, "forward", "float32", False), 14046),
        (Program(("log cosh",), 2, "forward over reverse", "float64", False), 14049),
        (Program(("svd",), 0, "forward over reverse", "float32", False), 14070),
        (Program(("svd",), 0, "forward over reverse", "float32", False), 15150),
        (Program(("matern",), 1, "reverse over reverse", "float64", False), 16067),
        (Program(("entropy", "cancelling"), 0, "forward", "float64", True), 15024),
        (Program(("floor", "svd"), 2, "reverse", "float32", False), 15118),
        (Program(("divided difference",), 0, "reverse over reverse", "float64", False), 17071),
        (Program(("by sign", "entropy"), 2, "reverse", "float64", False), 18011),
        (Program(("entropy", "threshold"), 2, "forward", "float32", False), 20019),
        (Program(("nested extremes", "wrapped"), 0, "reverse", "float64", True), 20049),
        (Program(("threshold",), 2, "forward over forward", "float64", False), 20129),
        (Program(("normalised",), 1, "forward", "float64", False), 20202),
        (Program(("nested extremes", "wrapped"), 0, "forward", "float32", False), 21129),
        (Program(("wrapped", "slow contraction"), 0, "forward", "float64", True), 21132),
        (Program(("rotation", "padded"), 1, "forward", "float64", False, has_giant=True), 20029),
        (Program(("cancelling",), 1, "reverse", "float64", False, has_giant=True), 20038),
        (Program(("polar form",), 2, "forward", "float32", False, has_giant=True), 20098),
        (Program(("rotation", "newton"), 2, "forward", "float64", False, has_giant=True), 20164),
        (Program(("padded",), 0, "reverse over reverse", "float64", False, has_giant=True), 20165),
        (Program(("slow contraction",), 0, "reverse", "float64", False, has_giant=True), 20204),
        (Program(("divided difference", "signed power"), 2, "forward", "float64", True, has_giant=True), 21076),
        (Program(("cubed root",), 2, "forward", "float64", False, has_giant=True), 21169),
        *((program_of(seed), seed) for seed in MISLEADING_SEEDS),
    ],
)
def test_rounding_and_tolerances_mislead_no_search(program, seed):
    assert not any(verdict.isupper() for verdict, *_ in survey(program, seed, 100))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", RARELY_MISLEADING_SEEDS)
def test_rare_coincidences_mislead_no_search(seed):
    assert not any(verdict.isupper() for verdict, *_ in survey(program_of(seed), seed, 400))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [110005, 110014, 110082, 110102, 110248, 112009, 112014, 112039, 270007, 270145])
def test_mixed_derivatives(seed):
    found = verdicts(program_of(seed)._replace(is_mixed=True), 60)
    assert not any(map(str.isupper, found))
    assert found["NaN"] < found.total() / 2


@pytest.mark.thorough
def test_a_saturation_misleads_no_mixed_derivative():
    program = program_of(280125)._replace(is_mixed=True)
    assert not any(verdict.isupper() for verdict, *_ in survey(program, 280125, 150))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
def test_nests_of_kinks(seed):
    assert {verdict for verdict, _ in piecewise.survey(seed, 40)} == {"right", "kept"}


@pytest.mark.thorough
def test_a_sweep_that_is_left_out_is_noticed(monkeypatch):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.singular.sweep.Sweep.goes_on", lambda self, _: self.is_suspect)
    monkeypatch.setattr("wengert.compiler.specialisations._shared", {})
    assert "CHANGED" in {verdict for verdict, _ in piecewise.survey(0, 40)}


def test_a_planted_fault_is_found(monkeypatch):
    """With no check, the conventions stand. A derivative that is a little off also changes the regular points."""
    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.watched", lambda body, _: body)
    found = verdicts(SMOOTH, 16, lambda f: wg.grad(lambda x, case: (1 + 1e-9) * f(x, case)))
    assert found["WRONG"] and found["CHANGED"]
