"""A slice of the search over Python's object model, and that it finds a guard which is missing."""

import collections
import runpy

import pytest
from fuzzing.object_model.modules import case
from fuzzing.object_model.oracle import check, reproducer
from fuzzing.object_model.shrinking import shrink

from wengert.compiler import signature
from wengert.compiler.frontend.core.inputs import Inputs

pytestmark = pytest.mark.usefixtures("hurried")


def cases(seed, count):
    return [case(f"{seed}/{number}") for number in range(count)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 9))])
def test_generated_modules(seed):
    verdicts = collections.Counter()
    for each in cases(seed, 250):
        outcome = check(each)
        assert outcome.verdict != "FAILED", reproducer(*shrink(each, outcome))
        verdicts[outcome.verdict] += 1
    assert verdicts["agreed"] > 0.4 * verdicts.total(), verdicts


def drop(monkeypatch, kind):
    guard = Inputs.guard
    monkeypatch.setattr(Inputs, "guard", lambda self, each: isinstance(each, kind) or guard(self, each))


def test_a_planted_missing_guard_is_found_and_shrunk(monkeypatch, tmp_path):
    def outcome_with_fault(each):
        with monkeypatch.context() as planted:
            drop(planted, signature.Same)
            return check(each)

    # A reproducer does not undo what it does to the process.
    contained = [each for each in cases(0, 250) if "patch(" not in repr(each) and "seterr" not in repr(each)]
    shortest = sorted(contained, key=lambda each: len(each.module))
    failure = next(
        each for each in shortest if outcome_with_fault(each).verdict == "FAILED" and check(each).verdict != "FAILED"
    )
    drop(monkeypatch, signature.Same)
    small, outcome = shrink(failure, check(failure))
    assert len(small.module) < len(failure.module) and small.changes
    (script := tmp_path / "reproducer.py").write_text(reproducer(small, outcome))
    with pytest.raises(AssertionError):
        runpy.run_path(script)
    monkeypatch.undo()
    runpy.run_path(script)
