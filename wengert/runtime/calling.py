"""The agreement between generated code and Python: statuses, and where things are kept.

An entry is a `METH_FASTCALL` function whose `self` is a tuple. If its guards reject a call, it passes the call to
the next callable in the tuple, so the specialisations of a function form a chain that ends in the compiler.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.errors import Site, locate
from wengert.runtime import linker
from wengert.runtime.cpython import WORD, Builtin

ROOT, NEXT, HANDLER, LIBRARY, FIRST_OBJECT = range(5)
"""Positions in an entry's tuple."""

DETAILS, OBJECTS = 8, 80
"""Offsets in a context of `memory.ll`."""
CAPACITY = -64
"""The offset of a buffer's capacity from its data."""

PYTHON_ERROR, OUT_OF_MEMORY, TOO_LARGE_FOR_BLAS, FIRST_CALLBACK = -1, -2, -3, -4
"""Events that are not a failed check. Callbacks count down from the first."""


class Hook(NamedTuple):
    """Python code that native code asks for: it makes a failed check's exception, or serves a host call."""

    function: Callable[..., Any]
    operands: Sequence[tuple[np.dtype[Any], int]]
    """The dtype and rank of each."""
    sites: Sequence[Site]

    def run(self, address: int) -> Any:
        values = []
        for dtype, rank in self.operands:
            if rank:
                pointer, *shape = map(int, _read(address, np.dtype(np.int64), 1 + rank))
                values.append(_read(pointer, dtype, math.prod(shape)).reshape(shape))
            else:
                values.append(_read(address, dtype, 1)[0])
            address += WORD * (1 + rank)
        return self.function(*values)


def _read(address: int, dtype: np.dtype[Any], count: int) -> Any:
    return np.frombuffer(ctypes.string_at(address, count * dtype.itemsize), dtype).copy()


class Program(NamedTuple):
    """Compiled code that is not loaded yet."""

    code: bytes
    symbol: str
    imports: Sequence[str]
    objects: Sequence[object]
    checks: Sequence[Hook]
    callbacks: Sequence[Hook]

    def handle(self, event: int, address: int) -> None:
        if event > 0:
            hook = self.checks[event - 1]
            raise locate(hook.run(address), hook.sites)
        if event == OUT_OF_MEMORY:
            raise MemoryError("compiled code could not allocate an array")
        if event == TOO_LARGE_FOR_BLAS:
            raise ValueError("a matrix with a side of 2**31 or more is too large for BLAS")
        self.callbacks[FIRST_CALLBACK - event].run(address)


def _reject(*_: Any, **__: Any) -> bool:
    return False


class Executable:
    """A loaded program. Its code stays in memory as long as this, or any callable made from it, does."""

    def __init__(self, program: Program) -> None:
        self._program = program._replace(code=b"")
        self._library = linker.load(program.code, [program.symbol], program.imports)
        self._builtin = Builtin(self._library[program.symbol])

    def probe(self, root: object) -> Callable[..., bool]:
        """A callable that only says whether this program takes a call. An entry with no handler stops at its guards."""
        return self._builtin.bound_to((root, _reject, None, self._library, *self._program.objects))

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        """A callable that runs this program as the function `root`, or else calls `otherwise`."""
        return self._builtin.bound_to((root, otherwise, self._program.handle, self._library, *self._program.objects))
