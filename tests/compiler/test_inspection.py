"""Looking inside: `ir`, `compile`, `Spec`, `cache_info`, `WENGERT_DUMP` and `WENGERT_VERIFY`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from xdsl.utils.exceptions import VerifyException

import wengert as wg
from wengert.compiler.pass_table import PASSES
from wengert.dialects.ir import Body
from wengert.passes.base import FunctionPass


def energy(x):
    """A docstring."""
    return np.sum(np.tanh(x) * x)


@pytest.mark.parametrize(
    ("stage", "present", "absent"),
    [
        ("parsed", "wg.linearize", "wg.chain"),
        ("differentiated", "wg.sech_squared", "wg.linearize"),
        ("optimized", "wg.tanh", "wg.reduce"),
        ("loops", "loop.store", "tensor<"),
        ("llvm", "define ptr @entry", "wg.tanh"),
        ("asm", "entry:", "define"),
    ],
)
def test_each_stage_shows_its_own_level(stage, present, absent):
    gradient = wg.grad(energy)
    text = gradient.ir(wg.Spec((100,), np.float32), stage=stage)
    assert present in text
    assert absent not in text
    assert gradient.cache_info().compiles == 0


def test_an_unknown_stage_lists_the_known_ones():
    with pytest.raises(ValueError, match="unknown stage 'mlir': choose from parsed, differentiated"):
        wg.jit(energy).ir(np.ones(3), stage="mlir")


def test_compile_prepares_the_first_call():
    gradient = wg.grad(energy)
    ready = gradient.compile(wg.Spec(7, float))
    assert gradient.cache_info().compiles == 1
    x = np.linspace(-1, 1, 7)
    assert_allclose(ready(x), np.tanh(x) + x / np.cosh(x) ** 2, rtol=1e-14)
    gradient(x)
    gradient.compile(x)
    assert gradient.cache_info().compiles == 1


def test_compile_does_not_run_the_function():
    def bump(x):
        x += 1

    x = np.zeros(3)
    wg.jit(bump).compile(x)
    assert not x.any()


def test_a_spec_cannot_be_computed_with():
    with pytest.raises(TypeError, match=r"wg\.Spec"):
        wg.jit(energy)(wg.Spec(3))


def test_a_compiled_function_looks_like_the_original():
    gradient = wg.grad(energy)
    assert (gradient.__name__, gradient.__doc__, gradient.__wrapped__) == ("energy", "A docstring.", energy)
    assert repr(wg.vmap(gradient)) == "<wengert function vmap(grad(energy))>"


def test_dump_writes_the_ir_and_the_time_of_every_pass(monkeypatch, tmp_path):
    monkeypatch.setenv("WENGERT_DUMP", str(tmp_path / "dumps"))
    wg.grad(lambda x: np.sum(np.exp(x)))(np.ones(100))
    (folder,) = (tmp_path / "dumps").iterdir()
    steps = [line.split()[0] for line in (folder / "times.txt").read_text().splitlines()]
    assert {"parse", "differentiate", "fuse", "bufferize", "vectorize", "emit-llvm", "codegen"} <= set(steps)
    assert [path.stem for path in sorted(folder.glob("[0-9]*"))] == [
        f"{k:02}-{step}" for k, step in enumerate(steps, 1)
    ]
    assert "wg.exp" in (folder / "01-parse.mlir").read_text()


def test_verify_catches_a_faulty_pass(monkeypatch):
    def faulty(source):
        function = FunctionPass.run(source)
        body: Body = function.body
        product = next(op for op in body if op.name == "wg.multiply")
        product.operands = [product.inputs[0], body.arguments[1]]
        return function

    def scaled(x, n):
        return x * x, n + 1

    monkeypatch.setitem(PASSES, "batch", faulty)
    monkeypatch.setenv("WENGERT_VERIFY", "1")
    with pytest.raises(VerifyException, match="expected operands of one dtype"):
        wg.jit(scaled).ir(np.ones(3), np.int64(1))
    monkeypatch.setenv("WENGERT_VERIFY", "")
    assert "wg.multiply" in wg.jit(scaled).ir(np.ones(3), np.int64(1))
