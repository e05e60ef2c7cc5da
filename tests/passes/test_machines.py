"""The same programs for other processors: run where this one can run the code, and generated for the rest."""

import numpy as np
import pytest
from fuzzing.cases import cases
from fuzzing.checks import COMPARED, check, outermost
from fuzzing.comparison import Point
from fuzzing.machines import compiling_for, machine_with
from fuzzing.search import search
from numpy.testing import assert_allclose, assert_array_equal
from oracles import thorough

import wengert as wg
from wengert.runtime.machine import Machine


def sample(z):
    while z[0] < 1.0:
        z = z * 1.5 + 0.25
    return np.stack([np.sin(z[0]) * z[1], np.exp(-z[1] * z[1]) if z[1] > 0 else z[0]])


def sample_jacobian(z):
    scale = 1.0
    while z[0] < 1.0:
        z, scale = z * 1.5 + 0.25, scale * 1.5
    second = [0, -2 * z[1] * np.exp(-z[1] * z[1])] if z[1] > 0 else [1, 0]
    return scale * np.array([[np.cos(z[0]) * z[1], np.sin(z[0])], second])


WIDTHS = pytest.mark.parametrize(("lanes", "fuses"), [(2, False), (4, True), (8, True)])
ARM = Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")


@WIDTHS
def test_every_vector_width_gives_the_same_answers(lanes, fuses):
    with compiling_for(machine_with(lanes, fuses)):
        jacobian = wg.batched_jacobian(sample)
        total = wg.vmap(lambda x: np.sum(np.cos(x)))
        assert f"vector<{lanes}xf64>" in jacobian.ir(np.ones((9, 2)), stage="loops")
        assert wg.jit(lambda a, b: a * b - 1)(0.1, 10.0) == 0
        assert ("llvm.fma" in wg.jit(np.dot).ir(np.ones(2), np.ones(2), stage="llvm")) == fuses
        for n in (1, 3, 7, 8, 9, 17, 33):
            z = np.random.default_rng(n).uniform(-0.4, 2, (n, 2))
            assert_allclose(jacobian(z), [sample_jacobian(row) for row in z], rtol=1e-12, atol=1e-300)
            x = np.random.default_rng(n).normal(size=(n, 37))
            assert_allclose(total(x), np.cos(x).sum(axis=1), rtol=1e-13)


@WIDTHS
@pytest.mark.parametrize("dtype", [float, np.int8])
def test_reversed_and_perhaps_broadcast_slices(lanes, fuses, dtype):
    def f(x, ends):
        y = x + 1
        y[::-1][: ends[0]] -= x[: ends[1]] * x[ends[0] : 0 : -1]
        return y, (x > 2)[::-1].copy()

    x = np.random.default_rng(0).integers(9, size=150).astype(dtype)
    with compiling_for(machine_with(lanes, fuses)):
        compiled = wg.jit(f)
        for ends in np.array([(n, m) for n in (*range(35), 64, 149) for m in (n, 1)]):
            np.testing.assert_array_equal(compiled(x, ends), f(x, ends))


@WIDTHS
def test_a_vector_outlives_a_look_for_ctrl_c(lanes, fuses):
    def f(x, c):
        y = x.copy()
        y[0] = c[0]
        return y

    with compiling_for(machine_with(lanes, fuses)):
        assert wg.vmap(f, (0, None))(np.ones((9, 3)), np.full(30, 2.0)).tolist() == [[2, 1, 1]] * 9


@WIDTHS
def test_generated_programs_run_at_every_vector_width(monkeypatch, lanes, fuses):
    built, parse = [], Machine.parse

    def watched(machine, text):
        built.append((machine.vector_bytes // 8, machine.has_fma, f"<{lanes} x double>" in text))
        return parse(machine, text)

    def check_there(case):
        return check(case._replace(lanes=lanes, fuses=fuses))

    monkeypatch.setattr(Machine, "parse", watched)
    strategy = cases(("vmap",), oracles=("numpy",), themes=("arrays", "elements"))
    assert search(strategy, 10, check_there, seed=lanes)[COMPARED] >= 6
    assert (lanes, fuses, True) in built


def test_generated_programs_compile_for_aarch64():
    def uses_neon(case):
        regime, args = next(case.points())
        if isinstance(Point(case, regime, args).expected, Exception):
            return False
        with compiling_for(ARM, case.lowered):
            return ".2d" in wg.jit(outermost(case)).ir(*args.values(), stage="asm")

    assert search(cases(("jit", "grad", "vmap"), themes=("arrays", "elements", "dtypes")), 10, uses_neon)[True] >= 3


@pytest.mark.parametrize(
    ("machine", "register"),
    [
        (Machine("x86_64-unknown-linux-gnu", "x86-64", ""), "%xmm"),
        (Machine("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"), "%ymm"),
        (Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+fma,+avx512f"), "%zmm"),
        (ARM, ".2d"),
    ],
    ids=["sse2", "avx2", "avx512", "neon"],
)
def test_code_generation_uses_the_widest_registers(machine, register):
    with compiling_for(machine):
        assert register in wg.batched_jacobian(sample).ir(np.ones((9, 2)), stage="asm")


@pytest.mark.parametrize("lanes", [thorough(2), 4])
def test_vectors_convert_as_numpy_does_without_an_instruction_for_it(lanes):
    def converted(x, words):
        return x.astype(np.int64), x.astype(np.int32), x.astype(np.float32).astype(np.int64), words.astype(float)

    edges = np.array([0.5, 1.5, 2.0**31 - 0.5, 2.0**31, 2.0**51 - 0.5, 2.0**51, 2.0**52 + 1, 2.0**63, np.inf, np.nan])
    x = np.repeat(np.concatenate([edges, -edges]), 16)  # so that no neighbour takes one down the slow path
    words = np.random.default_rng(0).integers(-(2**63), 2**63, 320) >> np.arange(320) % 64
    words[:4] = -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3
    with compiling_for(machine_with(lanes, True)), np.errstate(invalid="ignore"):
        for found, expected in zip(wg.jit(converted)(x, words), converted(x, words), strict=True):
            assert_array_equal(found, expected, strict=True)
