"""Loads object code into the process, and resolves what it calls."""

import ctypes
import itertools
import os
import re
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from string import Template
from typing import Any

import llvmlite.binding as llvm

from wengert.runtime import blas, cpython, store, symbols, system
from wengert.runtime.machine import host

LIBRARIES_PER_JIT = 32
"""An unloaded library leaves 10 KiB in its JIT, until that goes too. A JIT takes as long to make as ten libraries."""

_SOURCES = {"array": "arrays.ll", "random": "random.ll", "system": system.NATIVE_SOURCE}
"""By the word after `wg_` in a symbol."""

_serial = itertools.count()
_dropped: list[Any] = []


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    _ = host().target  # initialises LLVM
    return llvm.create_lljit_compiler(use_jit_link=system.HAS_JITLINK)


class Library:
    """Linked code. Once this object is dropped, the code is unloaded when the next is loaded.

    So only a compilation ever enters LLVM: no other thread waits for its lock, or holds it across a fork.
    """

    def __init__(self, code: Sequence[bytes], exports: Iterable[str], imports: Mapping[str, int]) -> None:
        while _dropped:
            _dropped.pop()[0].close()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for part in code:
            builder.add_object_img(part)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        serial = next(_serial)  # a name cannot be used twice
        jit = _jit(serial // LIBRARIES_PER_JIT)
        self._tracker = builder.link(jit, f"wengert_{serial}")
        weakref.finalize(self, _dropped.append, (self._tracker, jit)).atexit = False

    def __getitem__(self, name: str) -> int:
        return self._tracker[name]


def load(code: Sequence[bytes], exports: Iterable[str], needed: Sequence[str]) -> Library:
    """Link code that declares the `needed` symbols. Those that are not ours come from the process."""
    ours = {name: address for name in needed if (address := address_of(name))}
    return Library(code, exports, ours | system.imports(name for name in needed if name not in ours))


def address_of(symbol: str) -> int | None:
    if symbol == "wg_run_tasks":
        return _threads()[symbol]
    if symbol == "wg_poll":
        return _polling()[symbol]
    if symbol.startswith("wg_"):
        return _support(_SOURCES.get(symbol.split("_")[1], "memory.ll"))[symbol]
    if symbol.startswith(blas.PREFIXES):
        return blas.address(symbol)
    return cpython.numpy_function(symbol) if symbol.startswith("PyArray_") else symbols.address(symbol)


def text_of(source: str) -> str:
    """One of the run-time libraries beside this file. They are LLVM IR, so that users need no C compiler."""
    parts = [files("wengert.runtime").joinpath(name).read_text("utf-8") for name in ("context.ll", source)]
    build = {"long": f"i{8 * ctypes.sizeof(ctypes.c_long)}", "is_free_threaded": int(cpython.IS_FREE_THREADED)}
    return Template("".join(parts)).substitute(vars(cpython.layout()) | system.NATIVE_CONSTANTS | build)


@cache
def _support(source: str) -> Library:
    text = text_of(source)
    exports, needed = (
        re.findall(rf"^{word} .*?@(\w+)", text, re.MULTILINE) for word in (r"define(?! internal)", "declare")
    )
    code = store.remembered(repr((host(), llvm.llvm_version_info, text)), lambda: host().object_code(text))
    library = load([code], exports, needed)
    cpython.keep_forever(library)  # results and workers may outlive the interpreter's own clean-up
    return library


@cache
def _threads() -> Library:
    count, library = thread_count(), _support("threads.ll")
    reset = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library["wg_reset_pool"])
    reset(count)
    system.at_fork(after_in_child=lambda: reset(count))
    return library


@cache
def _polling() -> Library:
    library = _support("polling.ll")
    reset = ctypes.CFUNCTYPE(None, ctypes.c_ulong)(library["wg_poll_reset"])
    reset(threading.main_thread().ident)
    system.at_fork(after_in_child=lambda: reset(threading.get_ident()))
    return library


def thread_count() -> int:
    """`WENGERT_NUM_THREADS`, or else the number of cores that this process may use."""
    setting = os.environ.get("WENGERT_NUM_THREADS", "").strip()
    if not setting:
        return system.cores()
    if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
        raise ValueError(f"WENGERT_NUM_THREADS must be a whole number from 1 to 1024, not {setting!r}")
    return int(setting)
