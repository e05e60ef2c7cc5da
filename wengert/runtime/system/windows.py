"""Windows. See `posix.py` for what each function promises."""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

NATIVE_SOURCE = "system/windows.ll"
NATIVE_CONSTANTS: dict[str, int] = {}
HAS_JITLINK = False

_kernel, _security, _c = ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32"), ctypes.CDLL("ucrtbase")

_UNDECLARED = (
    *("__chkstk", "memcpy", "memmove", "memset"),
    *(name + width for name in ("ceil", "floor", "fma", "rint", "trunc") for width in ("", "f")),
)
"""What LLVM's code generator calls of its own accord."""


def at_fork(**handlers: Callable[[], object]) -> None:
    """Windows has no fork."""


def c_library() -> ctypes.CDLL:
    return _c


def imports(declared: Iterable[str]) -> dict[str, int]:
    """A process may hold several C libraries, each with its own heap, and the linker would take any of them."""
    return {name: address for name in (*declared, *_UNDECLARED) if (address := _address(name))}


@cache
def _address(name: str) -> int | None:
    found = next((library[name] for library in (ctypes.pythonapi, _c, _kernel) if hasattr(library, name)), None)
    return None if found is None else ctypes.cast(found, c_void_p).value


def cores() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


def physical_memory() -> int:
    status = (c_uint64 * 8)(64)  # a `MEMORYSTATUSEX`, which starts with its size
    _require(_kernel.GlobalMemoryStatusEx(status))
    return status[1]


# Access control.

_FILE, _OWNER_AND_ACCESS_LIST = 1, 0x1 | 0x4
_OWN_TOKEN, _TOKEN_USER = c_void_p(-4), 1
_ALLOWS, _DENIES, _INHERIT_ONLY = 0, 1, 0x8
_READING = 0x80000000 | 0x20000000 | 0x1200A9
"""`GENERIC_READ`, `GENERIC_EXECUTE`, and the rights that they stand for. Any other right counts as writing."""
_ADMINISTRATORS = ("S-1-5-18", "S-1-5-32-544")
_WHOEVER_OWNS = "S-1-3-4"


class _Rule(ctypes.Structure):
    """An entry of an access list. The account follows it."""

    _fields_ = (("kind", c_uint8), ("flags", c_uint8), ("size", c_uint16), ("rights", c_uint32))


def is_private(file: Path | int) -> bool:
    owner, rules, descriptor = c_void_p(), c_void_p(), c_void_p()
    wanted = _FILE, _OWNER_AND_ACCESS_LIST, byref(owner), None, byref(rules), None, byref(descriptor)
    if isinstance(file, int):
        error = _security.GetSecurityInfo(c_void_p(msvcrt.get_osfhandle(file)), *wanted)
    else:
        error = _security.GetNamedSecurityInfoW(str(file), *wanted)
    if error:
        raise ctypes.WinError(error)
    try:
        if not (owner.value and rules.value):  # as on FAT, where anyone may do anything
            return False
        return {_account(owner.value), *_writers(rules)} <= {_user(), *_ADMINISTRATORS, _WHOEVER_OWNS}
    finally:
        _kernel.LocalFree(descriptor)


def _writers(rules: c_void_p) -> Iterator[str]:
    position, address = 0, c_void_p()
    while _security.GetAce(rules, position, byref(address)):
        position, rule = position + 1, _Rule.from_address(address.value or 0)
        if rule.kind != _DENIES and not rule.flags & _INHERIT_ONLY and rule.rights & ~_READING:
            yield _account(ctypes.addressof(rule) + ctypes.sizeof(rule)) if rule.kind == _ALLOWS else "unknown"


@cache
def _user() -> str:
    answer = (c_void_p * 32)()
    _require(_security.GetTokenInformation(_OWN_TOKEN, _TOKEN_USER, answer, ctypes.sizeof(answer), byref(c_uint32())))
    return _account(answer[0] or 0)


def _account(address: int) -> str:
    text = ctypes.c_wchar_p()
    _require(_security.ConvertSidToStringSidW(c_void_p(address), byref(text)))
    name = str(text.value)
    _kernel.LocalFree(text)
    return name


def _require(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError()
