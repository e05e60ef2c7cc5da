"""Linux and macOS."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterable
from pathlib import Path

assert sys.platform != "win32"

NATIVE_SOURCE = "system/posix.ll"
NATIVE_CONSTANTS = {"page": mmap.PAGESIZE, "huge_pages": getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)}
HAS_JITLINK = True

at_fork = os.register_at_fork


def c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def imports(declared: Iterable[str]) -> dict[str, int]:
    """The system's and Python's functions that the linker must be told of. Here it finds them all by itself."""
    return {}


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def is_private(file: Path | int) -> bool:
    """Whether a path or an open file is this user's, and nobody else but an administrator can write to it."""
    found = os.stat(file)
    return found.st_uid == os.getuid() and not found.st_mode & 0o022
