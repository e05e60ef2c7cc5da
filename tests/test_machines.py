"""The same programs for other processors: run where this one can run the code, and generated for the rest."""

import collections
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg
from wengert.compiler import function, pipeline
from wengert.runtime.machine import Machine, host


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


@dataclasses.dataclass(frozen=True)
class Pretending(Machine):
    """The host, with the lanes of another. LLVM splits or pads vectors that do not match the registers."""

    width: int
    fuses: bool

    vector_bytes = property(lambda self: self.width)
    has_fma = property(lambda self: self.fuses)


@pytest.mark.parametrize(("width", "fuses"), [(16, False), (32, True), (64, True)])
def test_every_vector_width_gives_the_same_answers(monkeypatch, width, fuses):
    monkeypatch.setattr(pipeline, "host", lambda: Pretending(*dataclasses.astuple(host()), width, fuses))
    monkeypatch.setattr(function, "_shared", collections.OrderedDict())  # so that no other width is reused
    jacobian = wg.batched_jacobian(sample)
    total = wg.vmap(lambda x: np.sum(np.cos(x)))
    assert f"vector<{width // 8}xf64>" in jacobian.ir(np.ones((9, 2)), stage="loops")
    for n in (1, 3, 7, 8, 9, 17, 33):
        z = np.random.default_rng(n).uniform(-0.4, 2, (n, 2))
        assert_allclose(jacobian(z), [sample_jacobian(row) for row in z], rtol=1e-12, atol=1e-300)
        x = np.random.default_rng(n).normal(size=(n, 37))
        assert_allclose(total(x), np.cos(x).sum(axis=1), rtol=1e-13)


@pytest.mark.parametrize(
    ("machine", "register"),
    [
        (Machine("x86_64-unknown-linux-gnu", "x86-64", ""), "%xmm"),
        (Machine("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"), "%ymm"),
        (Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+fma,+avx512f"), "%zmm"),
        (Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ".2d"),
    ],
    ids=["sse2", "avx2", "avx512", "neon"],
)
def test_code_generation_uses_the_widest_registers(monkeypatch, machine, register):
    monkeypatch.setattr(pipeline, "host", lambda: machine)
    assert register in wg.batched_jacobian(sample).ir(np.ones((9, 2)), stage="asm")
