"""Memory in which a step outside an array is a segmentation fault.

`install` replaces the runtime's allocator for good, so it is for a process of its own. Every buffer, however small,
then has exactly its size, starts as rubbish, touches an unreadable page on one side, and is unreadable once freed.
"""

import ctypes
import mmap
import os

import numpy as np

from wengert.compiler.backends.llvm import kernel
from wengert.runtime import calling, linker
from wengert.runtime.system import c_library

PAGE = mmap.PAGESIZE
RESERVED = 1 << 34
RUBBISH = 0x7F
"""A huge float, and an index far out of bounds."""

_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_int64


def _protect(start, size, access):
    return c_library().mprotect(_POINTER(start), _SIZE(size), access)


class Arena:
    """A block is two pages of zeros, a guard, the data and a guard. The zeros are its capacity, so it always grows."""

    def __init__(self):
        self.blocks = {}
        self.reset(at_end=True)

    def reset(self, at_end):
        """Drop every block. Later ones end at their guard, or else begin at it."""
        self.at_end, self.is_exhausted = at_end, False
        self.memory = mmap.mmap(-1, RESERVED, mmap.MAP_PRIVATE, prot=0)
        self.next = np.frombuffer(self.memory, np.uint8).ctypes.data
        self.end = self.next + RESERVED
        self.blocks.clear()

    def allocate(self, size):
        if not 0 <= size <= 1 << 30:
            return None
        start, room = self.next, -(-size // PAGE) * PAGE
        self.next += room + 4 * PAGE
        parts = (start, 2 * PAGE, mmap.PROT_READ), (start + 3 * PAGE, room, mmap.PROT_READ | mmap.PROT_WRITE)
        if self.next > self.end or any(_protect(*part) for part in parts):  # a process has only so many mappings
            self.is_exhausted = True
            return None
        ctypes.memset(start + 3 * PAGE, RUBBISH, room)
        data = start + 3 * PAGE + (room - size) * self.at_end
        self.blocks[data] = start, room
        return data

    def free(self, data):
        if data not in self.blocks:
            os.abort()  # an exception would be lost in the callback
        start, room = self.blocks.pop(data)
        _protect(start, room + 3 * PAGE, 0)

    def grow(self, data, used, size):
        if larger := self.allocate(size):
            ctypes.memmove(larger, data, used)
            self.free(data)
        return larger

    def place(self, array):
        placed = _array_at(self.allocate(array.nbytes), array.dtype, array.shape)
        placed[...] = array
        return placed


def _array_at(address, dtype, shape):
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


def _result(_, dtype, rank, shape, data, size):
    return _array_at(data, dtype, shape[:rank]).copy()


def _callback(function, result, *parameters):
    return ctypes.CFUNCTYPE(result, *parameters)(function)


def install():
    """Gives the arena that compiled code uses from now on."""
    arena, original = Arena(), linker.address_of
    shape, python = ctypes.POINTER(_SIZE), ctypes.py_object
    ours = {
        "wg_alloc": _callback(lambda _, size: arena.allocate(size), _POINTER, _POINTER, _SIZE),
        "wg_free": _callback(lambda _, data: arena.free(data), None, _POINTER, _POINTER),
        "wg_grow": _callback(lambda _, *rest: arena.grow(*rest), _POINTER, _POINTER, _POINTER, _SIZE, _SIZE),
        "wg_array_result": _callback(_result, python, _POINTER, python, ctypes.c_int32, shape, _POINTER, _SIZE),
    }
    linker.address_of = lambda name: ctypes.cast(ours[name], _POINTER).value if name in ours else original(name)
    kernel.STACK_BUFFER, calling.CAPACITY = 0, -3 * PAGE
    os.environ["WENGERT_NUM_THREADS"] = "1"  # a worker could not take the GIL for a callback
    return arena
