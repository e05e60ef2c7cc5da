"""Other people's C functions, by name. Code refers to them only so, which lets it be cached from process to process."""

import ctypes
import re
from functools import cache
from importlib import import_module

import numpy as np

SAMPLER_PREFIX = "random_"

_addresses: dict[str, int] = {}


def name_of(hint: str, address: int) -> str:
    """A symbol for this address. A program that asks in the same order gets the same symbols each time that it runs."""
    stem, number = "c." + re.sub(r"\W", "_", hint, flags=re.ASCII), 0
    while _addresses.setdefault(f"{stem}.{number}", address) != address:
        number += 1
    return f"{stem}.{number}"


def address(symbol: str) -> int | None:
    """Of a symbol from `name_of`, or of a sampler in NumPy's `distributions.h` if this build of NumPy exports it."""
    if not symbol.startswith(SAMPLER_PREFIX):
        return _addresses.get(symbol)
    return ctypes.cast(getattr(_samplers(), symbol, None), ctypes.c_void_p).value  # type: ignore[arg-type]


@cache
def _samplers() -> ctypes.CDLL:
    """NumPy's manual loads them from here, in its example for CFFI."""
    return ctypes.CDLL(import_module("numpy.random._generator").__file__)


class _Ufunc(ctypes.Structure):
    """What follows the header in the `PyUFuncObject` of NumPy's C API."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: np.ufunc, types: str) -> tuple[str, str] | None:
    """The symbols of the loop for an item of `ufunc.types`, and of its last argument, which is `""` if it is null."""
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    if types not in ufunc.types or (fields.nin, fields.nout, fields.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes):
        return None
    position, hint = ufunc.types.index(types), f"{ufunc.__name__}_{types.partition('-')[0]}"
    function, data = fields.functions and fields.functions[position], fields.data and fields.data[position]
    return (name_of(hint, function), name_of(f"{hint}_data", data) if data else "") if function else None
