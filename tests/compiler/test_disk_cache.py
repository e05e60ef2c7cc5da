"""The disk cache saves a compilation where it may, and never changes a result."""

import ctypes
import dataclasses
import os
import stat
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import define
from processes import output, run, start

import wengert as wg
from wengert.compiler import disk_cache, pipeline
from wengert.passes.thresholds import Thresholds, using
from wengert.runtime import store
from wengert.runtime.machine import host

X = np.linspace(0, 1, 9)
PROGRAM = """
SCALE = {scale}
TABLE = np.array([1.0, {entry}])
def helper(x):
    return np.{name}(x) * np.array([1.0, {literal}]).sum()
def program(x, k):
    print("at", x[k])
    return np.sum(helper(x)[:SCALE]) * TABLE[1]
"""


@pytest.fixture
def folder(monkeypatch, tmp_path):
    wg.jit(lambda x: x + 1)(X)  # the run-time libraries are entries too, so they are loaded first
    monkeypatch.setenv("WENGERT_CACHE_DIR", str(tmp_path))
    return tmp_path / "objects"


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each compilation that gets past the cache."""
    built, build = [], pipeline.Compilation._program
    monkeypatch.setattr(pipeline.Compilation, "_program", lambda self: built.append(self) or build(self))
    return built


def fresh(**changes):
    """A new function, from the same file and lines as every other."""
    return define(PROGRAM.format(**{"scale": 3, "entry": 2.0, "name": "sin", "literal": 2.0} | changes), "cached.py")


def check(function):
    assert_allclose(wg.jit(function)(X, 2), function(X, 2), rtol=1e-14)


def test_a_hit_keeps_its_prints_and_errors(folder, builds, capsys):
    check(fresh())
    capsys.readouterr()
    compiled = wg.jit(fresh())
    compiled(X, 8)
    assert (len(builds), compiled.cache_info().compiles, capsys.readouterr().out) == (1, 1, "at 1.0\n")
    with pytest.raises(IndexError, match=r'(?s)index 9 is out of bounds.*"cached.py", line 7'):
        compiled(X, 9)


@pytest.mark.parametrize("change", [{"scale": 4}, {"entry": 5.0}, {"name": "cos"}, {"literal": 2.0000001}])
def test_a_changed_helper_or_global_gives_its_own_result(folder, change):
    check(fresh())
    check(fresh(**change))


def test_a_changed_custom_rule_is_another_entry(folder):
    text = "f = wg.custom_jvp(np.sin)\nf.defjvp(lambda p, t: (f(*p), {} * t[0]))\nprogram = wg.grad(f)"
    assert [define(text.format(slope), "cached.py")(1.0) for slope in (2.0, 3.0)] == [2, 3]


def test_another_compiler_processor_or_setting_is_another_entry(folder, builds, monkeypatch):
    check(fresh())
    monkeypatch.setattr(disk_cache, "_compiler_version", lambda: "the next")
    check(fresh())
    monkeypatch.setattr(pipeline, "host", lambda: dataclasses.replace(host(), features=host().features + ",-bmi2"))
    check(fresh())
    monkeypatch.setenv("WENGERT_DEBUG_NANS", "1")
    check(fresh())
    with using(Thresholds(task_work=1)):
        check(fresh())
    assert len(builds) == 5


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:900] + bytes(64) + b[964:][::-1]])
def test_a_corrupt_entry_is_rebuilt(folder, builds, damage):
    check(fresh())
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    check(fresh())
    check(fresh())
    assert len(builds) == 2


def test_an_entry_under_another_name_is_not_trusted(folder):
    check(fresh())
    (first,) = folder.iterdir()
    check(fresh(name="cos"))
    for entry in folder.iterdir():
        entry.write_bytes(first.read_bytes())
    check(fresh(name="cos"))


def test_a_compiler_whose_files_changed_under_it_does_not_use_the_cache(folder, monkeypatch):
    """It would store the old compiler's code as the new one's."""
    assert disk_cache._compiler_version() is not None
    monkeypatch.setattr(disk_cache, "_compiler_version", disk_cache._compiler_version.__wrapped__)
    monkeypatch.setattr(disk_cache, "IMPORTED_AT", os.stat(disk_cache.__file__).st_ctime - 1)
    check(fresh())
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_written_only_costs_time(folder, builds, monkeypatch):
    folder.write_text("a file is in the way")
    check(fresh())
    folder.unlink()
    folder.mkdir(0o500)
    monkeypatch.setattr(os, "replace", lambda *_: open(folder / "no" / "such"))  # noqa: SIM115 (root can write anywhere)
    check(fresh())
    check(fresh())
    assert len(builds) == 3


def share(path):
    """Let everyone write to it."""
    if sys.platform != "win32":
        return path.chmod(0o777)
    security, descriptor = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:(A;;FA;;;WD)", 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(path), 4, descriptor)


def test_it_is_private(folder, builds):
    check(fresh())
    check(fresh())
    if sys.platform != "win32":
        assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    for count, path in enumerate((*folder.iterdir(), folder), 2):
        share(path)
        check(fresh())
        assert len(builds) == count
    assert store.folder() is None


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 3500)
    for age, key in enumerate("abc"):
        store.save(key, bytes(1000))
        os.utime(max(folder.iterdir(), key=os.path.getmtime), (age, age))
    (folder / "notes.txt").write_bytes(bytes(5000))
    store.load("a")
    store.save("d", bytes(1000))
    assert [key for key in "abcd" if store.load(key)] == ["a", "c", "d"]
    assert (folder / "notes.txt").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep caches elsewhere")
def test_where_it_is(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("WENGERT_CACHE_DIR", "")
    check(fresh())
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("WENGERT_CACHE_DIR")
    check(fresh())
    assert len(list((tmp_path / "wengert" / "objects").iterdir())) == 1


SCRIPT = """
import sys, numpy as np, wengert as wg
from wengert.runtime.machine import Machine
if sys.argv[1:]:
    Machine.object_code = None
print(wg.grad(lambda x: np.sum(x[x > 1] ** 2))(np.arange(4.0)))
"""


@pytest.mark.thorough
def test_processes_share_it(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    racing = [start(script, WENGERT_CACHE_DIR=tmp_path) for _ in range(3)]
    printed = [*map(output, racing), run(script, "with no code generator", WENGERT_CACHE_DIR=tmp_path)]
    assert printed == ["[0. 0. 4. 6.]\n"] * 4
    assert {path.suffix for path in (tmp_path / "objects").iterdir()} == {".entry"}
