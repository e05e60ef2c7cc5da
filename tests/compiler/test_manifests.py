"""A call may find its code on disk with no frontend, and then gives what it would have with one."""

import dataclasses
import enum
import itertools
import numbers
from unittest import mock

import numpy as np
import pytest
from fuzzing.object_model import oracle
from fuzzing.object_model.modules import case
from numpy.testing import assert_allclose, assert_array_equal
from oracles import define
from processes import run

import wengert as wg
from wengert.compiler import pipeline, specialisations
from wengert.compiler.identities import Identities, NoDescriptionError
from wengert.library.registry import REGISTRY

X = np.linspace(0, 1, 9)
PROGRAM = """
import dataclasses, enum
class Kind(enum.Enum):
    SOFT = {member}
@dataclasses.dataclass
class Spring:
    rest: float
    stiffness: float = {default}
    def force(self, x):
        return self.stiffness * (x {sign} self.rest)
shape = np.{name}
POWER, OFFSETS = {power}, np.array([1.0, {entry}])
def program(x, k=0):
    return np.sum(shape(Spring(0.5).force(x))[:POWER]) * Kind.SOFT.value + OFFSETS[1] + x[k]
"""
FIRST = {"member": 2, "default": 3.0, "sign": "-", "name": "sin", "power": 3, "entry": 2.0}


@pytest.fixture
def stagings(monkeypatch, tmp_path):
    """Grows by one for each run of the frontend."""
    monkeypatch.setenv("WENGERT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("wengert.compiler.interop.OVERLOADS", ())
    monkeypatch.setattr(REGISTRY, "is_extended", False)
    staged, stage = [], pipeline.stage
    monkeypatch.setattr(pipeline, "stage", lambda *args: staged.append(args) or stage(*args))
    return staged


def fresh(source=PROGRAM, **changes):
    """A new function with new classes, as another process would have."""
    return define(source.format(**FIRST | changes), "manifested.py")


def check(function):
    assert_allclose(wg.jit(function)(X), function(X), rtol=1e-14)


def test_an_equal_program_needs_no_frontend(stagings):
    check(fresh())
    check(fresh())
    check(fresh(entry=7.0))
    assert len(stagings) == 1


@pytest.mark.parametrize("change", [{"member": 5}, {"default": 4.0}, {"sign": "+"}, {"name": "cos"}, {"power": 4}])
def test_a_changed_program_gives_its_own_result_and_both_are_kept(stagings, change):
    for changes in ({}, change, {}, change):
        check(fresh(**changes))
    assert len(stagings) == 2


def test_the_guards_watch_this_processs_objects(stagings):
    check(fresh())
    compiled = wg.jit(function := fresh())
    compiled(X)
    function.__globals__["OFFSETS"][1] = 9
    assert_allclose(compiled(X), function(X))
    assert len(stagings) == 1
    function.__globals__["Spring"].force = define("def program(self, x): return x")
    assert_allclose(compiled(X), function(X))


def test_a_function_of_numpys_that_was_replaced_is_noticed(stagings, monkeypatch):
    source = "def program(x): return np.sinh(x)"
    check(fresh(source))
    monkeypatch.setattr(np, "sinh", np.cosh)
    check(fresh(source))


def test_a_failure_is_raised_from_its_line(stagings):
    wg.jit(fresh())(X, 1)
    compiled = wg.jit(function := fresh())
    assert_allclose(compiled(X, 2), function(X, 2))
    assert len(stagings) == 1
    for _ in range(2):
        with pytest.raises(IndexError, match=r'(?s)index 9 is out of bounds.*"manifested.py", line 14'):
            compiled(X, 9)
    assert len(stagings) == 2


def test_a_write_before_a_failure_is_made_once(stagings):
    source = "def program(x, k):\n    x += 1\n    return x[k]"
    wg.jit(fresh(source))(np.zeros(3), 0)
    with pytest.raises(IndexError):
        wg.jit(fresh(source))(x := np.zeros(3), 3)
    assert_array_equal(x, [1, 1, 1])


def test_a_singular_point_needs_no_frontend_either(stagings):
    for _ in range(2):
        assert_allclose(wg.grad(fresh("def program(x): return np.sign(x) * np.tanh(abs(x))"))(0.0), 1)
    assert len(stagings) == 3  # one for each tier


def test_a_result_is_of_this_processs_class(stagings):
    source = "import typing\nclass Pair(typing.NamedTuple):\n    a: float\ndef program(x): return Pair(x[1])"
    wg.jit(fresh(source))(X)
    assert type(wg.jit(function := fresh(source))(X)) is function.__globals__["Pair"]
    assert len(stagings) == 1


def test_other_modes_for_errors_are_obeyed(stagings):
    source = "def program(x): return 1 / x"
    with np.errstate(all="ignore"):
        wg.jit(fresh(source))(X)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        wg.jit(fresh(source))(X)


def test_an_overload_is_obeyed(stagings):
    source = "def program(x): return np.sinh(x)"
    check(fresh(source))
    wg.overload(np.sinh)(define("def program(x): return 2 * x"))
    assert_allclose(wg.jit(fresh(source))(X), 2 * X)


def test_a_registration_with_an_abstract_class_is_obeyed(stagings):
    source = "import numbers\nclass K: pass\nk = K()\ndef program(x): return x * isinstance(k, numbers.Real)"
    check(fresh(source))
    numbers.Real.register((function := fresh(source)).__globals__["K"])
    check(function)
    check(function := fresh(source))
    numbers.Real.register(function.__globals__["K"])
    check(function)


@pytest.mark.parametrize("names", ["NAMES", "FROZEN", "{{'a', 'b'}}", "frozenset('ab')", "{{'a': 1}}.keys() | ['b']"])
def test_the_order_of_a_set_is_never_stored(stagings, names):
    source = "NAMES = set('ab')\nFROZEN = frozenset('ab')\ndef program(x): return np.array([x[len(n)] for n in %s])"
    for _ in range(2):
        check(fresh(source % names))
    assert len(stagings) == 2


def test_a_test_of_membership_has_no_order(stagings):
    for _ in range(2):
        check(fresh("def program(x, mode='a'): return x if mode in {{'a', 'b'}} else -x"))
    assert len(stagings) == 1


def digests(*things):
    return list(map(Identities().digest, things))


def test_descriptions_tell_which_objects_are_one():
    first, second = (dataclasses.make_dataclass("Point", ["x"]) for _ in range(2))
    assert digests(first) == digests(second)
    assert digests(first, first) != digests(first, second)


@pytest.mark.parametrize(("a", "b"), [(0.0, -0.0), (1, True), (1.0, np.float64(1)), (np.zeros(2), np.zeros((2, 1)))])
def test_descriptions_tell_apart_what_compares_equal(a, b):
    assert digests(enum.Enum("Kind", {"A": (a,)})) != digests(enum.Enum("Kind", {"A": (b,)}))


def test_a_state_in_c_has_no_description():
    with pytest.raises(NoDescriptionError):
        digests(itertools.count())


@pytest.mark.parametrize("number", range(12))
def test_generated_modules_agree_with_python(stagings, number):
    """Each runs twice under one name, and each call must look to the disk."""

    def forgetful(function, jit=wg.jit):
        def call(*args):
            with mock.patch.object(specialisations, "_shared", {}):
                return jit(function)(*args)

        call.ir = jit(function).ir
        return call

    with mock.patch.object(wg, "jit", forgetful), mock.patch.object(oracle, "_serials", itertools.repeat(0)):
        assert "FAILED" not in [oracle.check(case(f"1/{number}")).verdict for _ in range(2)]


SCRIPT = """
import sys
import numpy as np
import wengert as wg
from wengert.compiler import pipeline
if sys.argv[1:]:
    pipeline.stage = None
print(wg.grad(lambda x: np.linalg.slogdet(np.diag(x))[1])(np.array([1.0, 2.0, 4.0])))
"""


def test_another_process_needs_no_frontend(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    printed = [run(script, *words, WENGERT_CACHE_DIR=tmp_path) for words in ([], ["with no frontend"])]
    assert printed == ["[1.   0.5  0.25]\n"] * 2
