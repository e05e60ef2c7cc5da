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
from wengert.runtime.machine import Machine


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
