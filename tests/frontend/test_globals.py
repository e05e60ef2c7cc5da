"""What a function reads from outside never goes stale, and new numbers in it never recompile."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from differential import X, assert_alike

import wengert as wg

RATE = 2.0
TABLE = np.arange(6.0)
OPTIONS = {"mode": "add", "weights": [1.0, 2.0]}


def helper(x):
    return x + 1


@pytest.fixture
def rebind(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


def follows(program, *changes):
    """After each change, the compiled program still agrees with Python. Gives how often it was compiled."""
    compiled = wg.jit(program)
    for change in (lambda: None, *changes):
        change()
        assert_alike(compiled(X), program(X))
    return compiled.cache_info().compiles


def test_new_numbers_do_not_recompile(rebind):
    rebind("TABLE", TABLE.copy())
    rebind("OPTIONS", {"mode": "add", "weights": [1.0, 2.0]})
    compiles = follows(
        lambda x: x * RATE + TABLE * OPTIONS["weights"][1],
        lambda: rebind("RATE", 3.0),
        lambda: TABLE.fill(7),
        lambda: rebind("TABLE", np.ones(6)),
        lambda: OPTIONS["weights"].reverse(),
    )
    assert compiles == 1


def test_new_structure_recompiles(rebind):
    rebind("OPTIONS", {"mode": "add", "weights": [1.0]})
    follows(
        lambda x: (x + RATE if OPTIONS["mode"] == "add" else x * RATE) * sum(OPTIONS["weights"]) + OPTIONS.get("k", 0),
        lambda: OPTIONS.update(mode="multiply"),
        lambda: OPTIONS["weights"].append(4.0),
        lambda: OPTIONS.update(k=5),
        lambda: rebind("RATE", X),
    )


def test_helpers_and_builtins_are_rebound(rebind, monkeypatch):
    follows(
        lambda x: helper(abs(x)),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x: x * 5).__code__),
        lambda: rebind("helper", np.sin),
        lambda: rebind("abs", np.negative),
    )


def test_closure_variables_and_defaults():
    scale, size = 1.0, 2

    def program(x, shift=0.5, *, power=2.0):
        return (x[:size] * scale + shift) * power + np.ones(size)

    def change(new_scale, new_size):
        nonlocal scale, size
        scale, size = new_scale, new_size

    def change_defaults():
        program.__defaults__ = (4.0,)
        program.__kwdefaults__["power"] = 3.0

    assert follows(program, lambda: change(3.0, 2), change_defaults) == 1
    follows(program, lambda: change(3.0, 4))


def test_closures_of_one_function_share_code_but_not_values():
    def scaled(scale):
        return lambda x: x * scale

    assert [wg.jit(scaled(scale))(1.0) for scale in (2.0, 3.0)] == [2.0, 3.0]


def test_attributes_of_objects_and_classes():
    class Model:
        shift = 1.0

        def __init__(self):
            self.weights = X.copy()

        def apply(self, x):
            return x * self.weights + self.shift

    model = Model()
    compiles = follows(
        lambda x: model.apply(x),
        lambda: model.weights.fill(2),
        lambda: setattr(model, "weights", -X),
        lambda: setattr(Model, "shift", 2.0),
        lambda: setattr(model, "shift", 3.0),
    )
    assert compiles == 1


def test_members_of_every_kind_are_replaced():
    class Model:
        method = lambda self: 1.0  # noqa: E731
        getter = property(lambda self: 10.0)
        static = staticmethod(lambda: 100.0)
        shared = classmethod(lambda cls: 1000.0)

    model = Model()
    follows(
        lambda x: model.method() + model.getter + model.static() + Model.shared() + getattr(Model, "extra", 0.0),
        lambda: setattr(Model, "method", lambda self: 2.0),
        lambda: setattr(model, "method", lambda: 3.0),
        lambda: setattr(Model, "getter", property(lambda self: 20.0)),
        lambda: setattr(Model, "static", staticmethod(lambda: 200.0)),
        lambda: setattr(Model, "shared", classmethod(lambda cls: 2000.0)),
        lambda: setattr(Model, "extra", 0.5),
    )


def test_bound_method_of_a_container():
    table = {"rate": 1.0}
    get = table.get
    follows(lambda x: x * get("rate"), lambda: table.update(rate=2.0))


def test_objects_as_keys():
    def first():
        pass

    def second():
        pass

    weights, chosen = {first: 1.0, second: 2.0}, SimpleNamespace(key=first)
    follows(lambda x: (x * weights[chosen.key], chosen.key == first), lambda: setattr(chosen, "key", second))


def test_text_shows_an_object_as_it_is_now():
    options = SimpleNamespace(rate=1.0)
    follows(lambda x: f"{options}", lambda: setattr(options, "rate", 2.0))


def test_writes_reach_an_array_that_two_closures_share():
    counts = np.zeros(1)

    def count():
        counts[0] += 1

    def program():
        count()
        return counts[0]

    compiled = wg.jit(program)
    assert [compiled(), compiled(), counts[0]] == [1, 2, 2]


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "physics.py").write_text("G = 9.8\n\n\ndef weight(mass):\n    return mass * G\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("physics")
    del sys.modules["physics"]


def test_another_module(module):
    follows(
        lambda x: module.weight(x) + module.G + getattr(module, "DRAG", 0.0),
        lambda: setattr(module, "G", 1.6),
        lambda: setattr(module, "DRAG", 0.1),
    )


def test_edited_file_is_refused_until_it_is_reloaded(module, tmp_path):
    (tmp_path / "physics.py").write_text("G = 9.8\n\n\ndef weight(mass):\n    return mass * G * 2\n")
    with pytest.raises(wg.CompileError, match="reload the module"):
        wg.jit(module.weight)(1.0)
    assert wg.jit(importlib.reload(module).weight)(1.0) == 19.6
