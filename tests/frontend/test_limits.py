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
from wengert.dialects.ir import Op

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


def never_settles(x):
    for _ in range(100):
        if x > 0:
            x = never_settles(np.sin(x))
    return x


def fibonacci(x, n=40):
    return x if n < 2 else fibonacci(2 * x, n - 1) + fibonacci(x, n - 2)


def keyed_for_ever(x):
    seen = {}
    for k in itertools.count():
        seen[k] = x


@pytest.mark.parametrize(
    ("function", "cause", "most"),
    [
        (never_settles, "more than 200 deep", 200),
        (tree, "more than 131,072", 4000),
        (fibonacci, "more than 131,072", 4000),
        (keyed_for_ever, "unrolled over 4096", 100),
        (lambda x: [x for _ in enumerate(zip(NAMES * 5, [x] * 5000, strict=True))], "unrolled over 4096", 200),
        (lambda x: [x for _ in itertools.product("abc", repeat=9)], "unrolled over 4096", 100),
    ],
)
def test_what_is_bound_to_pass_a_limit_is_refused_early(function, cause, most, monkeypatch):
    steps, take = itertools.count(), session.Session.take_step
    monkeypatch.setattr(session.Session, "take_step", lambda *args, **kw: (next(steps), take(*args, **kw)))
    with pytest.raises(wg.CompileError, match=f"(?s){cause}.*test_limits.py"):
        wg.jit(function)(1.0)
    assert next(steps) < most


def stops_in_time(x):
    for k, letter in enumerate(NAMES * 5):
        if k == 40:
            return x + len(letter)


def shrinks(x):
    return x[0] if len(x) == 1 else x[0] + shrinks(x[1:])


def test_what_only_looks_endless_compiles():
    assert wg.jit(stops_in_time)(1.0) == 2
    assert wg.jit(shrinks)(np.ones(20)) == 20
    assert wg.jit(lambda x: fibonacci(x, 15))(1.0) == fibonacci(1.0, 15)


def deep_nest(x):
    total = 0
    for a in (-1, 0, 1):
        for b, weight in [(0, 0.5), (2, 1.5), (1, 2.5)]:
            for c in range(3):
                for d in (x[0], x[1]):
                    for e in range(2):
                        for f in (0, 1, 2):
                            total += weight * np.sin(d * x[a + b + c + e + f])
    return total


def test_a_deep_nest_of_short_loops_is_not_unrolled():
    compiled, x = wg.jit(deep_nest), np.linspace(1, 2, 9)
    assert compiled(x) == pytest.approx(deep_nest(x))
    assert compiled.ir(x, stage="parsed").count("wg.sin") == 3


def test_a_long_chain_is_not_walked_again_at_each_step(monkeypatch):
    def chain(x):
        for _ in NAMES[:300]:
            x = np.sin(x)
        return x

    walked, inputs = itertools.count(), Op.inputs
    monkeypatch.setattr(Op, "inputs", property(lambda op: (next(walked), inputs.__get__(op))[1], inputs.__set__))
    wg.jit(chain).ir(1.0, stage="parsed")
    assert next(walked) < 300 * 30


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
