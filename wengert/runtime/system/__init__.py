"""All that differs between operating systems. Importing it on a platform that is not supported raises.

`posix.py` and `windows.py` have the same names, and so have the `.ll` files beside them, which native code calls.
"""

import os
import sys
import sysconfig

SUPPORTED = {"linux": ("x86_64", "aarch64"), "darwin": ("arm64",), "win32": ("amd64",)}


def _require_support() -> None:
    # On Windows `platform.machine()` is slow, and names the processor even where it only emulates this Python's.
    processor = os.uname().machine if hasattr(os, "uname") else sysconfig.get_platform().rpartition("-")[2]
    python, bits = sys.implementation.name, sys.maxsize.bit_length() + 1
    if (python, bits) != ("cpython", 64) or processor not in SUPPORTED.get(sys.platform, ()):
        raise ImportError(
            f"Wengert does not support this platform, which is {bits}-bit {python} for {sys.platform} on {processor}. "
            "It needs 64-bit CPython, for Linux on x86-64 or aarch64, macOS on Apple silicon, or Windows on x86-64"
        )


_require_support()

if sys.platform == "win32":
    from wengert.runtime.system import windows as _own
else:
    from wengert.runtime.system import posix as _own

NATIVE_SOURCE = _own.NATIVE_SOURCE
"""Threads, locks and sleep, as LLVM IR."""
NATIVE_CONSTANTS = _own.NATIVE_CONSTANTS
"""The value of each `$name` in that."""
HAS_JITLINK = _own.HAS_JITLINK
"""Without it, LLVM's older linker is used."""

at_fork = _own.at_fork
c_library = _own.c_library
cores = _own.cores
imports = _own.imports
is_private = _own.is_private
physical_memory = _own.physical_memory
