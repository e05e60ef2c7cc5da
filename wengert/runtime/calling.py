"""The agreement between generated code and Python: statuses, and where things are kept.

An entry is a `METH_FASTCALL` function whose `self` is a tuple. If its guards reject a call, it passes the call to
the next callable in the tuple, so the specialisations of a function form a chain that ends in the compiler.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.errors import SingularPointError, Site, locate, point_at_user
from wengert.runtime import linker
from wengert.runtime.cpython import WORD, Builtin

ROOT, NEXT, HANDLER, LIBRARY, FIRST_OBJECT = range(5)
"""Positions in an entry's tuple."""

DETAILS, OBJECTS, QUIET, EFFECTS = 8, 80, 112, 664
"""Offsets in a context of `context.ll`."""
CAPACITY = -64
"""The offset of a buffer's capacity from its data."""

PYTHON_ERROR, OUT_OF_MEMORY, TOO_LARGE_FOR_BLAS, FIRST_CALLBACK = -1, -2, -3, -4
"""Events that are not a failed check. Callbacks count down from the first."""

_WORD = np.dtype(np.int64)
_NO_MEMORY = "compiled code could not allocate an array"
_performed = ContextVar("performed", default=0)
"""How many effects of the running call an earlier tier has performed, before it passed the call on."""


class Hook(NamedTuple):
    """Python code that native code asks for: it makes a failed check's exception, or serves a host call."""

    function: Callable[..., Any]
    operands: Sequence[tuple[np.dtype[Any], int]]
    """The dtype and rank of each."""
    sites: Sequence[Site]
    results: Sequence[tuple[np.dtype[Any], tuple[int | None, ...]]] = ()
    """The dtype and shape of each. `None` is a length that the function chooses."""

    def run(self, address: int) -> Any:
        values = []
        for dtype, rank in self.operands:
            if rank:
                pointer, *shape = _read(address, _WORD, 1 + rank).tolist()
                values.append(_read(pointer, dtype, math.prod(shape)).reshape(shape))
            else:
                values.append(_read(address, dtype, 1)[0])
            address += WORD * (1 + rank)
        return self.function(*values)

    def serve(self, address: int) -> None:
        """Run a host call. Its words are the context, then the operands, and then room for the results."""
        context = ctypes.c_void_p.from_address(address)
        if not self.results:
            (reached := _effects_reached(context.value or 0)).value += 1
            if reached.value <= _performed.get():
                return
        given = _after(0, self.run, address + WORD)
        address += WORD * (1 + sum(1 + rank for _, rank in self.operands))
        for array in self.checked(given) if self.results else ():
            if array.ndim:
                if not (pointer := _allocator()(context, array.nbytes)):
                    raise MemoryError(_NO_MEMORY)
                _write(pointer, array)
            _write(address, np.array([pointer, *array.shape], _WORD) if array.ndim else array)
            address += WORD * (1 + array.ndim)

    def checked(self, given: Any) -> list[NDArray[Any]]:
        if not isinstance(given, tuple | list) or len(given) != len(self.results):
            raise locate(TypeError(f"a host call must give a tuple of {len(self.results)} results"), self.sites)
        arrays = []
        for position, (found, (dtype, shape)) in enumerate(zip(map(np.asarray, given), self.results, strict=True)):
            fits = found.ndim == len(shape) and all(n in (None, own) for n, own in zip(shape, found.shape, strict=True))
            if not fits or not np.can_cast(found.dtype, dtype):
                wanted = f"{dtype} of shape {str(shape).replace('None', '?')}"
                message = f"result {position} of a host call must be {wanted}, not {found.dtype} of shape {found.shape}"
                raise locate(TypeError(message), self.sites)
            arrays.append(np.asarray(found, dtype, order="C"))
        return arrays


def _effects_reached(context: int) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(context + EFFECTS)


def _after(performed: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a call that leaves out its first effects."""
    token = _performed.set(performed)
    try:
        return function(*args, **kwargs)
    finally:
        _performed.reset(token)


def _read(address: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    array = np.empty(count, dtype)
    ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array


def _write(address: int, array: NDArray[Any]) -> None:
    ctypes.memmove(address, array.ctypes.data, array.nbytes)


@cache
def _allocator() -> Callable[[ctypes.c_void_p, int], int]:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(linker.address_of("wg_alloc") or 0)


class Program(NamedTuple):
    """Compiled code that is not loaded yet."""

    code: Sequence[bytes]
    """Object files, which may refer to one another."""
    symbol: str
    imports: Sequence[str]
    objects: Sequence[object]
    checks: Sequence[Hook]
    callbacks: Sequence[Hook]
    key: str | None = None
    """Under which the disk cache has it."""

    def handle(self, next_tier: Any, event: int, address: int) -> object:
        """It raises for every failure but a singular point. The entry passes that call to what it gives."""
        if event > 0:
            if (hook := self.checks[event - 1]).function is SingularPointError:
                performed = max(_effects_reached(address - DETAILS).value, _performed.get())
                return partial(_after, performed, next_tier) if performed else next_tier
            try:
                raise locate(hook.run(address), hook.sites)
            except BaseException as error:
                point_at_user(error)
                raise
        if event == OUT_OF_MEMORY:
            raise MemoryError(_NO_MEMORY)
        if event == TOO_LARGE_FOR_BLAS:
            raise ValueError("a matrix with a side of 2**31 or more is too large for BLAS")
        self.callbacks[FIRST_CALLBACK - event].serve(address)
        return None


def _reject(*_: Any, **__: Any) -> bool:
    return False


class Executable:
    """A loaded program. Its code stays in memory as long as this, or any callable made from it, does.

    `with_limits(root)` takes the calls that meet a singular point.
    """

    def __init__(self, program: Program, with_limits: Callable[[Any], Callable[..., Any]]) -> None:
        is_watched = any(hook.function is SingularPointError for hook in program.checks)
        self._with_limits = with_limits if is_watched else None
        self._program = program._replace(code=())
        self._library = linker.load(program.code, [program.symbol], program.imports)
        self._builtin = Builtin(self._library[program.symbol])
        self._borrowed: dict[int, Callable[[Any], object]] = {}

    def borrow(self, thing: object, find: Callable[[Any], object]) -> None:
        """Let go of one of the program's objects. `find` gives what stands in its place, from the root."""
        objects = self._program.objects
        self._borrowed |= {position: find for position, each in enumerate(objects) if each is thing}
        self._program = self._program._replace(objects=[None if each is thing else each for each in objects])

    def probe(self, root: object) -> Callable[..., bool]:
        """A callable that only says whether this program takes a call. An entry with no handler stops at its guards."""
        return self._entry(root, _reject, None)

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        """A callable that runs this program as the function `root`, or else calls `otherwise`."""
        return self._entry(root, otherwise, self.handler(root))

    def handler(self, root: object) -> Callable[[int, int], object]:
        return partial(self._program.handle, self._with_limits and self._with_limits(root))

    def _entry(self, root: object, otherwise: object, handler: object) -> Callable[..., Any]:
        objects = list(self._program.objects)
        for position, find in self._borrowed.items():
            objects[position] = find(root)
        return self._builtin.bound_to((root, otherwise, handler, self._library, *objects))
