"""What stands in for a device: that the emulator finds faults, and what NVIDIA's compiler makes of the kernels."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from against_the_cpu import normal
from emulator import nvrtc, signatures
from emulator.kernels import Function, KernelFaultError
from processes import run

import wengert as wg
from benchmarks import __main__ as benchmarks
from benchmarks import gpu, models
from benchmarks.races import RACES
from wengert.compiler.backends import cuda


@pytest.mark.parametrize(
    ("f", "shape", "most_bytes"),
    [
        (RACES["jacobian_aos"].ours, (131, 6), 0),
        (RACES["jacobian_soa"].ours, (6, 131), 0),
        (wg.vmap(models.start_for), (131, 6), 768),
    ],
    ids=["jacobian_aos", "jacobian_soa", "newton"],
)
@pytest.mark.thorough
def test_a_sample_stays_in_registers(f, shape, most_bytes):
    """Newton's method in six unknowns fills all 255 of them, and the check of its solution spills a little."""
    assert nvrtc.largest_frame(f.ir(wg.Spec(shape), stage="cuda")) <= most_bytes


@pytest.mark.skipif(not nvrtc.IS_INSTALLED, reason="CuPy is not installed")
def test_the_emulator_refuses_a_large_frame(emulated):
    body = "long long own[4000]; for (int k = 0; k < *x; k++) own[k] = x[k]; *x = own[x[1]];"
    kernel = Function(f'extern "C" __global__ void __launch_bounds__(1) k(long long* x) {{ {body} }}', "k")
    with pytest.raises(KernelFaultError, match="a frame of 32000 bytes"):
        kernel((1,), (1,), (emulated.ones(2, int),))


def test_the_emulator_finds_each_missing_barrier(emulated, monkeypatch):
    def f(z):
        return wg.vmap(lambda row: np.stack([row[2], row[0] * row[1], row[1], -row[0]]))(z), np.sum(z)

    parts = cuda.PRELUDE.split("  __syncthreads();\n")
    for missing in (0, 2, 3, 4):  # the rest matter only if a block has more to do
        broken = "  __syncthreads();\n".join(
            [*parts[:missing], parts[missing] + parts[missing + 1], *parts[missing + 2 :]]
        )
        monkeypatch.setattr(cuda, "PRELUDE", broken)
        monkeypatch.setattr(nvrtc, "IS_INSTALLED", False)
        with pytest.raises(KernelFaultError, match="a race in shared memory"):
            wg.jit(f, static_argnames=str(missing), device="cuda")(normal(300, 3))


FAULTS = {
    "x[threadIdx.x / 2] = 1;": "a race in global memory",
    "x[threadIdx.x] = x[(threadIdx.x + 1) % 64];": "a race in global memory",
    "x[threadIdx.x] = x[64];": "an access outside every array",
    "*(i64*)((u8*)x + 1) = 0;": "a misaligned access",
    "i64 own[1] = {}; atomicAdd(own, count);": "an atomic on local memory",
    "i64 own[2]; own[count] = 0;": "undefined behaviour: out_of_bounds",
    "x[threadIdx.x] = count * 0x4000000000000000;": "undefined behaviour: mul_overflow",
    "if (threadIdx.x < 40) __syncthreads();": "some threads never reach",
    "if (threadIdx.x % 2) __shfl_xor_sync(~0u, count, 1);": "some threads never reach",
}


def test_the_emulator_finds_faults_that_threads_in_turn_would_hide(emulated, monkeypatch):
    monkeypatch.setattr(nvrtc, "IS_INSTALLED", False)
    kernel = 'extern "C" __global__ void __launch_bounds__(64) k{}(i64 count, i64* x) {{ {} }}'
    code = "\n".join([cuda.PRELUDE, *(kernel.format(*pair) for pair in enumerate(FAULTS))])
    for number, fault in enumerate(FAULTS.values()):
        with pytest.raises(KernelFaultError, match=fault):
            Function(code, f"k{number}")((1,), (64,), (np.int64(5), emulated.zeros(64, int)))
    with pytest.raises(AssertionError, match="the arguments of k0"):
        Function(code, "k0")((1,), (64,), (np.int32(5), emulated.zeros(64, int)))


@pytest.mark.skipif(not nvrtc.IS_INSTALLED, reason="CuPy is not installed")
def test_the_emulator_takes_only_what_the_real_cupy_would(emulated):
    a = emulated.asarray(np.eye(2))
    with pytest.raises(TypeError, match="hermitian"):
        emulated.linalg.svd(a, hermitian=False)
    with pytest.raises(AttributeError, match="nested_iters"):
        emulated.nested_iters  # noqa: B018
    with pytest.raises(TypeError, match="Unsupported type"):
        a + np.eye(2)
    assert "cupy.asarray" in signatures.bound


def test_the_emulator_is_gone_after_its_test():
    assert sys.modules.get("cupy") is signatures.REAL.get("cupy")


def test_the_benchmark_says_all_that_it_lacks(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--gpu"])
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    for module in ("cupy", gpu.JAX):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SystemExit, match="2"):
        benchmarks.main()
    assert re.search(r"(?s)needs CuPy.*JAX is not installed: pip", capsys.readouterr().err)


@pytest.mark.thorough
def test_the_device_tests_need_only_pytest_and_jax():
    absent = ["dask", "hatchling", "hypothesis", "IPython", "matplotlib", "mpmath", "pandas", "torch", "tqdm"]
    script = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({absent})); "
        "sys.exit(pytest.main(['-m', 'gpu', '--collect-only', '-q']))"
    )
    listed = run("-c", script, folder=gpu.ROOT, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert "test_batched_newton[device]" in listed


@pytest.mark.thorough
@pytest.mark.parametrize(("second", "counts"), [("pass", "2 | 0 | 0"), ("1 / 0", "1 | 1 | 0"), ("skip()", "1 | 0 | 1")])
def test_the_benchmark_counts_the_device_tests(tmp_path, monkeypatch, capsys, second, counts):
    tests = f"from pytest import *\npytestmark = mark.gpu\ndef test_a(): pass\ndef test_b(): {second}"
    (tmp_path / "test_some.py").write_text(tests)
    monkeypatch.setattr(gpu, "ROOT", tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert gpu.run_tests() == (second == "pass")
    assert f"| `test_some` | {counts} |" in capsys.readouterr().out


@pytest.mark.thorough
def test_a_race_needs_only_jax(emulated, monkeypatch, capsys):
    race = replace(RACES["jacobian_aos"], arguments=lambda: (models.particles(70),))
    monkeypatch.setitem(RACES, "jacobian_aos", race)
    monkeypatch.setitem(sys.modules, "benchmarks.torch_peer", None)
    monkeypatch.setattr(gpu, "best_times", lambda ours, jax: [1.0, 4.0])
    with jax.enable_x64():
        monkeypatch.setattr(jax.config, "update", lambda *_: None)  # other tests need JAX's defaults
        assert gpu.run_races(["jacobian_aos"]) == []
    assert "| `jacobian_aos` | 1.00 s | 4.00 s | 4.00x | 3x |" in capsys.readouterr().out


def test_the_wheel_holds_every_file_of_the_package():
    from hatchling.builders.wheel import WheelBuilder

    root = Path(wg.__file__).parent.parent
    included = {file.relative_path for file in WheelBuilder(str(root)).recurse_included_files()}
    assert "wengert/compiler/backends/cuda/prelude.cuh" in included
    assert {str(path.relative_to(root)) for path in root.glob("wengert/**/*.ll")} < included
