"""`cupy.ndarray` on the host. Like CuPy's, it never mixes with NumPy's arrays or turns into one unasked."""

import contextlib
import ctypes
import itertools
import operator
from functools import partial
from types import SimpleNamespace

import numpy as np

from emulator import signatures

FILLERS = itertools.cycle([0xFF, 0x7F])
"""New memory is full of NaN and -1, or else of huge numbers."""

state = SimpleNamespace(device=0, waits=0, stream=0)
"""The current device, how often the host has waited for one, and the last stream that was taken from outside."""


class Memory:
    def __init__(self, size):
        if size > 1 << 32:
            raise MemoryError(f"out of memory allocating {size} bytes")
        self.size, self.device = size, state.device
        self.bytes = np.full(size + 1, next(FILLERS), np.uint8)


class MemoryPointer:
    def __init__(self, mem, ptr):
        self.mem, self.ptr = mem, ptr

    def __add__(self, offset):
        assert type(offset) is int
        return MemoryPointer(self.mem, self.ptr + offset)

    def memset_async(self, value, size):
        signatures.check("cupy.cuda.MemoryPointer.memset_async", self, value, size)
        start = self.ptr - self.mem.bytes.ctypes.data
        assert start + size <= self.mem.size
        self.mem.bytes[start : start + size] = value


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        if memptr is None:
            assert strides is None
            memory = Memory(int(np.prod(shape)) * np.dtype(dtype).itemsize)
            memptr = MemoryPointer(memory, memory.bytes.ctypes.data)
        self._memory = memptr.mem
        self._array = np.ndarray(shape, dtype, memptr.mem.bytes, memptr.ptr - memptr.mem.bytes.ctypes.data, strides)

    data = property(lambda self: MemoryPointer(self._memory, self._array.ctypes.data))
    device = property(lambda self: SimpleNamespace(id=self._memory.device))
    flags = property(lambda self: SimpleNamespace(c_contiguous=self._array.flags.c_contiguous))

    def get(self):
        state.waits += 1
        return self._array.copy()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __array_function__(self, function, _, args, kwargs):
        return on_device(function)(*args, **kwargs)

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(getattr(ufunc, method))(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        signatures.find(f"cupy.ndarray.{name}")
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        if callable(getattr(self._array, name)):
            return partial(signatures.checked(f"cupy.ndarray.{name}", on_device(getattr(np.ndarray, name))), self)
        return on_device(getattr)(self, name)

    def __getitem__(self, key):
        is_basic = not any(isinstance(part, ndarray) or part is ... for part in _parts(key))
        return on_device(operator.getitem)(self, (*_parts(key), ...) if is_basic else key)  # an element is a view too

    def __repr__(self):
        return repr(self.get())

    def __len__(self):
        return len(self._array)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    __hash__ = None


def _parts(key):
    return key if isinstance(key, tuple) else (key,)


def upload(host):
    host = np.asarray(host)
    array = ndarray(host.shape, host.dtype.newbyteorder("="))
    array._array[...] = host
    return array


def from_dlpack(exporter):
    """Its memory is on the host, as all of ours is."""
    host = np.from_dlpack(exporter)
    assert host.flags.c_contiguous
    memory = Memory(0)
    memory.size, memory.owner = host.nbytes, host
    memory.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * host.nbytes).from_address(host.ctypes.data))
    return ndarray(host.shape, host.dtype, MemoryPointer(memory, host.ctypes.data))


class Stream(contextlib.nullcontext):
    @classmethod
    def from_external(cls, stream):
        signatures.check("cupy.cuda.Stream.from_external", stream)
        _, state.stream = stream.__cuda_stream__()
        return cls()


def on_device(function):
    """A function of NumPy's arrays as one of ours. A result that is a view stays one."""

    def call(*args, **kwargs):
        seen = []

        def lowered(thing):
            if isinstance(thing, np.ndarray):
                raise TypeError("Unsupported type <class 'numpy.ndarray'>")
            if isinstance(thing, ndarray):
                seen.append(thing)
                return thing._array
            return type(thing)(map(lowered, thing)) if type(thing) in (tuple, list) else thing

        def lifted(thing):
            if isinstance(thing, tuple | list) and any(isinstance(part, np.ndarray) for part in thing):
                return tuple(map(lifted, thing))
            if not isinstance(thing, np.ndarray | np.generic):
                return thing
            for array in seen:
                if isinstance(thing, np.ndarray) and thing.size and np.may_share_memory(thing, array._memory.bytes):
                    return ndarray(
                        thing.shape, thing.dtype, MemoryPointer(array._memory, thing.ctypes.data), thing.strides
                    )
            return upload(thing)

        with np.errstate(all="ignore"):
            return lifted(function(*lowered(args), **{name: lowered(value) for name, value in kwargs.items()}))

    return call


class Device:
    compute_capability = "emulated"

    def __init__(self, number=None):
        self.id = state.device if number is None else number

    def __enter__(self):
        self._before, state.device = state.device, self.id

    def __exit__(self, *_):
        state.device = self._before


def _forward(name):
    return lambda *operands: on_device(getattr(np.ndarray, name))(*operands)


for _name in ("add", "sub", "mul", "truediv", "pow", "matmul", "and", "or"):
    for _form in ("", "r", "i"):
        setattr(ndarray, f"__{_form}{_name}__", _forward(f"__{_form}{_name}__"))
for _name in ("neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "setitem"):
    setattr(ndarray, f"__{_name}__", _forward(f"__{_name}__"))
for _type in (bool, int, float):
    setattr(ndarray, f"__{_type.__name__}__", lambda self, convert=_type: convert(self.get()))
