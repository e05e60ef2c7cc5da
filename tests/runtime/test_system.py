"""The layer for what differs between systems."""

import importlib
import re
import sys
from importlib.resources import files

import numpy as np
import pytest
from fuzzing.machines import compiling_for

import wengert as wg
from wengert.runtime import linker, system
from wengert.runtime.machine import Machine, host


@pytest.mark.parametrize(
    ("name", "value"), [("sys.platform", "freebsd14"), ("sys.maxsize", 2**31 - 1), ("sys.implementation.name", "pypy")]
)
def test_another_platform_is_refused_at_import(monkeypatch, name, value):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match="does not support this platform, which is"):
        patch.setattr(name, value)
        importlib.reload(system)


def test_each_system_defines_the_same_native_functions():
    texts = [(files(system) / name).read_text("utf-8") for name in ("posix.ll", "windows.ll")]
    posix, windows = (re.findall(r"^define .*", text, re.MULTILINE) for text in texts)
    assert posix == windows


@pytest.mark.parametrize(
    ("machine", "magic"),
    [
        (Machine("arm64-apple-darwin23.0.0", "apple-m1", "", effort=0), b"\xcf\xfa\xed\xfe"),
        (Machine("x86_64-pc-windows-msvc-elf", "haswell", "+avx2,+fma", effort=0), b"\x7fELF"),
    ],
    ids=["macos", "windows"],
)
def test_code_is_generated_for_other_systems(machine, magic):
    with compiling_for(machine):
        program = wg.grad(lambda x: np.sum(np.sin(x))).ir(wg.Spec(10**6), stage="llvm")
    for text in (program, *map(linker.text_of, ("memory.ll", "threads.ll", "polling.ll", "system/windows.ll"))):
        assert machine.object_code(text).startswith(magic)
    assert not re.search(r"\b[wx]18\b", machine.assembly(program))  # Apple reserves it


def test_the_machine_is_measured():
    assert 2**28 < system.physical_memory() < 2**50 and 1 <= system.cores() <= 2**14


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has stacks that grow a page at a time")
def test_a_large_frame_is_probed():
    def smoothed(x):
        return np.sum(np.cumsum(np.cumsum(x)[::-1])[::-1] * x)

    x = np.ones(2000)
    assert "__chkstk" in wg.jit(smoothed).ir(x, stage="asm")
    assert wg.jit(smoothed)(x) == smoothed(x)


def test_a_program_in_several_object_files(monkeypatch, tmp_path):
    """Its parts share a table, call one another, raise through one another, and come back from the disk together."""
    table = np.arange(40.0) ** 2

    def f(x, places):
        weights = np.array(tuple(table))
        for place in places:
            x = np.cumsum(x * weights) / weights[place]
        return x * weights

    loaded, load = [], linker.load
    monkeypatch.setattr(linker, "load", lambda code, *names: loaded.append(len(code)) or load(code, *names))
    monkeypatch.setattr("wengert.compiler.backends.llvm.module.LINES_FOR_A_THREAD", 1)
    monkeypatch.setattr("wengert.compiler.pipeline.thread_count", lambda: 4)
    monkeypatch.setenv("WENGERT_CACHE_DIR", str(tmp_path))
    x = np.linspace(0, 1, 40)
    for _ in range(2):
        with compiling_for(host(), ["part_ops", "part_work"]):
            compiled = wg.jit(f)
            assert np.allclose(compiled(x, np.array([39, 20])), f(x, [39, 20]))
            with pytest.raises(IndexError, match="40"):
                compiled(x, np.array([39, 40]))
        monkeypatch.setattr(Machine, "object_codes", None)
    assert loaded.count(4) == 3  # a failure in the code that a manifest found loads it again
