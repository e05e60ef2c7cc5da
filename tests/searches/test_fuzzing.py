"""A slice of the generated programs, and proof that the search finds the faults that it is meant to."""

import re
import sys

import pytest
from fuzzing.cases import cases
from fuzzing.checks import COMPARED, check
from fuzzing.search import Isolated, search
from oracles import thorough

from wengert.compiler.backends.llvm import access
from wengert.dialects import primitives
from wengert.passes.cpu.parallelize.overlap import Offset
from wengert.runtime.machine import Machine, host


def assert_mostly_compared(verdicts):
    assert verdicts[COMPARED] >= 0.75 * verdicts.total(), verdicts


@pytest.mark.parametrize("seed", [0, *map(thorough, range(10, 20))])
def test_generated_programs(seed):
    assert_mostly_compared(search(cases(), 20, seed=seed))


@pytest.mark.thorough
def test_sparse_derivatives_of_generated_programs():
    """Reads and writes of single elements keep a pattern sparse, so that a lost entry shows."""
    assert_mostly_compared(search(cases(("sparse_jacobian", "sparse_hessian"), themes=("elements",)), 12))


@pytest.mark.thorough
def test_generated_programs_stay_inside_their_arrays():
    with Isolated(guarded=True) as guarded:
        assert_mostly_compared(search(cases(oracles=("numpy",)), 12, guarded, seed=4))


def failures_of(strategy, **options):
    """The cases that the search saw fail, from the first to the smallest."""
    failures = []

    def noting(case):
        failures.append(case)
        verdict = check(case)
        failures.pop()
        return verdict

    with pytest.raises(AssertionError, match="expected"):
        search(strategy, 300, noting, **options)
    return failures


@pytest.fixture
def wrong_slope(monkeypatch):
    monkeypatch.setattr(primitives.subtract, "partials", (lambda a, b, y: 1, lambda a, b, y: -1.00001))


def test_a_planted_wrong_derivative_is_found(wrong_slope):
    assert failures_of(cases(("grad",), themes=("arrays",)), shrinks=False)


@pytest.mark.thorough
def test_a_failure_shrinks(wrong_slope):
    first, *_, last = failures_of(cases(("grad",), themes=("arrays",)))
    assert len(last.layers) == 1
    assert last.text.count("\n") <= 5
    assert last.text.count("\n") <= first.text.count("\n") and last.digest != first.digest


@pytest.mark.thorough
def test_a_planted_blindness_to_dependences_is_found(monkeypatch):
    monkeypatch.setattr(Offset, "may_meet", lambda *_: False)
    assert "for i" in failures_of(cases(("jit",), themes=("elements",)), shrinks=False)[0].text


@pytest.mark.skipif(not host().has_fma, reason="there is nothing to plant")
def test_a_planted_fused_multiply_add_is_found(monkeypatch):
    parse = Machine.parse

    def contracted(machine, text):
        return parse(machine, re.sub(r"= f(mul|add|sub) ", r"\g<0>contract ", text))

    monkeypatch.setattr(Machine, "parse", contracted)
    assert failures_of(cases(("jit",), oracles=("numpy",), themes=("arrays",)), shrinks=False)


def load_whole_vectors():
    """The last, partial vector of a loop is then read past the end. No result changes."""
    load = access.Place._load

    def reckless(place):
        if place.lanes and place.op.strided and place.terms[2] == access.i64(1):
            place.writer.let(place.type, f"load volatile {place.type}, {place.pointer}, align 1")
        return load(place)

    access.Place._load = reckless


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_guard_pages_find_a_planted_read_past_the_end():
    with Isolated(guarded=True, prepare=load_whole_vectors) as guarded, pytest.raises(AssertionError, match="crashed"):
        search(cases(("jit",), oracles=("numpy",), themes=("arrays",)), 100, guarded, shrinks=False)
