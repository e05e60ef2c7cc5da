"""What could keep the compiler busy for ever gets an error instead."""

import itertools
import random
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import wengert as wg
from wengert.compiler import opt
from wengert.compiler.frontend.core import session

NAMES = "a" * 1000


def forever():
    while True:
        yield 1


def nested_loops(x):
    for a in NAMES:
        for b in NAMES:
            for c in NAMES:
                x += len(a + b + c)
    return x


def nested_clauses(x):
    return [x for _ in NAMES for _ in NAMES for _ in NAMES]


@pytest.mark.parametrize("function", [nested_loops, nested_clauses])
def test_a_huge_loop_nest_is_refused_long_before_the_limit(function, monkeypatch):
    steps, take = itertools.count(), session.Session.take_step
    monkeypatch.setattr(session.Session, "take_step", lambda *args, **kw: (next(steps), take(*args, **kw)))
    with pytest.raises(wg.CompileError, match=r"(?s)more than 131,072 iterations and calls.*test_limits.py"):
        wg.jit(function)(1.0)
    assert next(steps) < 10_000


def tree(x, depth=60):
    return tree(x, depth - 1) + tree(-x, depth - 1) if depth else x


def silent():
    while True:
        if False:
            yield


def unpacked(x):
    _, *rest = forever()
    return rest


@pytest.mark.parametrize(
    "function",
    [
        tree,
        unpacked,
        lambda x: next(silent()),
        lambda x: (x, *itertools.cycle("ab")),
        lambda x: tuple(range(10**8)),
        lambda x: tuple(x for _ in NAMES for _ in NAMES for _ in NAMES),
    ],
)
def test_every_way_to_unroll_is_counted(function, monkeypatch):
    monkeypatch.setattr(session, "MOST_STEPS", 200)
    with pytest.raises(wg.CompileError, match="more than 200 iterations and calls"):
        wg.jit(function)(1.0)


def test_compiling_does_not_compute_the_known_part_of_an_unknown_array():
    assert "wg.iota" in wg.jit(np.argmax).ir(wg.Spec(2**50, np.int8))


def outcome(monkeypatch, path, text, *options):
    path.write_text(text)
    monkeypatch.setattr(sys, "argv", ["wengert-opt", str(path), *options])
    try:
        opt.main()
    except SystemExit as stop:
        return stop.code
    return None


@pytest.mark.parametrize(
    ("line", "diagnostic"),
    [
        (f"%y = wg.constant(value={'[' * 5000}{']' * 5000}) : f64", "cannot handle this IR (RecursionError"),
        (f'%y = wg.reduce(%x, combiner="{"never closed " * 20}', "before closing string literal"),
        (f"%y = wg.empty() : tensor<{2**40}x{2**40}xf64>", "is too big"),
    ],
    ids=["deep", "open string", "huge"],
)
def test_hostile_ir_gets_a_diagnostic(monkeypatch, tmp_path, line, diagnostic):
    assert diagnostic in outcome(monkeypatch, tmp_path / "f.mlir", f"wg.func @f(%x: f64) {{\n{line}\nwg.yield()\n}}")


def test_mutated_ir_gets_a_diagnostic_or_a_result(monkeypatch, tmp_path):
    rng, outcomes = random.Random(0), []
    for file in sorted((Path(__file__).parents[2] / "lit_tests" / "passes").glob("*.mlir")):
        passes = re.search(r"-p '?([\w,-]+)", text := file.read_text())[1]
        function = min(re.findall(r"(?ms)^wg\.func.*?^}", re.sub("//.*", "", text)), key=len)
        for _ in range(3):
            words = re.split(r"([\w%.]+)", function)
            words[rng.randrange(1, len(words), 2)] = rng.choice([*words[1::2], "-1", "9" * 30, "[]", '"', "nan"])
            outcomes.append(outcome(monkeypatch, tmp_path / "f.mlir", "".join(words), "-p", passes))
    refusals = list(filter(None, outcomes))
    assert refusals and all(text.startswith("wengert-opt: ") for text in refusals)
