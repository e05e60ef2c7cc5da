"""What a generated driver calls. Memory comes from CuPy's pool, and all work goes to the current stream.

A kernel that fails leaves a record on the device, and the later ones do nothing. The host reads the record whenever it
has to wait anyway, and at the end of the call. A program whose kernels cannot fail never waits for that.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.arrays import is_on_device, on_host, uploaded
from wengert.errors import locate
from wengert.runtime.calling import Hook
from wengert.runtime.cuda import devices, modules

FIRST_HEAP = 1 << 24
"""Bytes. A call that runs out is made again with more, which later calls keep."""
LONGEST = 1 << 56

_ONE_AND_ZERO = {size: np.array([1, 0], f"f{size}") for size in (4, 8)}
_STATUS_WORDS, _UNSET = 29, 2**64 - 1
_HEADER = 16
"""The bytes before a block of a heap, which start with the logarithm of its size. See `prelude.cuh`."""


class Kernel(NamedTuple):
    name: str
    threads: int
    takes_status: bool
    may_fail: bool
    uses_heap: bool


class Program(NamedTuple):
    source: str
    driver: Callable[..., list[Any]]
    checks: Sequence[Hook]


class _HeapFullError(Exception):
    pass


class Loaded:
    """A program, and what its calls have in common."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.heap_bytes = FIRST_HEAP
        self.tables: dict[tuple[int, int], Any] = {}
        self._modules: dict[int, Any] = {}
        self._kernels: dict[tuple[str, int], Any] = {}

    def kernel(self, name: str, device: int) -> Any:
        """`device` is the current one."""
        if (name, device) not in self._kernels:
            if device not in self._modules:
                self._modules.setdefault(device, modules.load(self.program.source))
            self._kernels[name, device] = self._modules[device].get_function(name)
        return self._kernels[name, device]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The driver's results. It changes no argument, so it can start again if its heap proves too small."""
        performed = 0
        while True:
            call = Call(self, performed)
            try:
                with np.errstate(all="ignore"):
                    results = self.program.driver(call, *arguments)
                call.settle()
                return results
            except _HeapFullError:
                performed, size = max(performed, call.performed), 4 * call.heap_bytes
                del call
                devices.cupy().empty(size, np.uint8)  # a size that cannot be had raises now, and is not remembered
                self.heap_bytes = max(self.heap_bytes, size)


def buffer_of(thing: Any, dtype: np.dtype[Any]) -> Any:
    """An array or a number, as a flat array of reals on the device."""
    array = thing if is_on_device(thing) else uploaded(np.asarray(thing, dtype))
    flat = devices.cupy().ascontiguousarray(array, dtype).ravel()
    return flat.view(dtype.type(0).real.dtype) if dtype.kind == "c" else flat


def array_of(memory: Any, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    """The array at the start of a buffer. It is copied out of one that it would keep alive for little."""
    length = math.prod(shape) * dtype.itemsize // memory.itemsize
    flat = memory if memory.size == length else memory[:length]
    flat = flat.copy() if memory.data.mem.size > 2 * flat.nbytes + 4096 else flat
    return (flat.view(dtype) if dtype.kind == "c" else flat).reshape(shape)


def scalar_of(results: Iterator[Any]) -> Any:
    """The next of a driver's results. One that is on the device comes as a buffer and an offset."""
    value = next(results)
    return value[int(next(results))] if is_on_device(value) else value


class Call:
    """One run of a driver. An earlier one has already `performed` so many of its host calls with effects."""

    def __init__(self, loaded: Loaded, performed: int) -> None:
        self.cupy = devices.cupy()
        self.loaded = loaded
        self.heap_bytes = loaded.heap_bytes
        self.performed, self._performed_before = 0, performed
        self._device = self.cupy.cuda.runtime.getDevice()
        self._launches = 0
        self._status: Any = None
        self._heap: Any = None
        self._is_unsettled = False

    # Memory.

    def alloc(self, length: Any, dtype: Any) -> Any:
        """Never empty, so that each buffer has an address of its own."""
        if not 0 <= length <= LONGEST:
            raise MemoryError("compiled code could not allocate an array")
        return self.cupy.ndarray((int(length) or 1,), dtype)

    def grow(self, memory: Any, used: Any, length: Any) -> Any:
        if length <= memory.size:
            return memory
        grown = self.alloc(max(length, 2 * memory.size), memory.dtype)
        grown[: int(used)] = memory[: int(used)]
        return grown

    def table(self, contents: Any) -> Any:
        key = id(contents), self._device
        if key not in self.loaded.tables:  # it waits, since a later call may be on another stream
            self.loaded.tables[key] = self.cupy.asarray(contents.reshape(-1), blocking=True)
        return self.loaded.tables[key]

    def fetch(self, memory: Any, offset: Any) -> Any:
        self.settle()
        return memory[int(offset)].get()[()]

    def adopt(self, dtype: Any, address: Any, *given: Any) -> Any:
        for memory in given:
            if memory.data.ptr == address:
                return memory
        start = int(address) - self._heap.data.ptr - _HEADER
        order = int(self._heap[start : start + 8].view(np.uint64)[0].get())
        return self._heap[start + _HEADER : start + 2**order].view(dtype).copy()

    # Kernels.

    def launch(self, kernel: Kernel, count: Any, blocks: Any, *arguments: Any) -> None:
        self._launches += 1
        if kernel.takes_status:
            if self._status is None:
                self._status = self.cupy.empty(_STATUS_WORDS, np.uint64)
                self._status.data.memset_async(0xFF, self._status.nbytes)
            arguments += self._status, np.uint64(self._launches)
        if kernel.uses_heap:
            if self._heap is None:
                self._heap = self.cupy.empty(self.heap_bytes, np.uint8)
            self._heap.data.memset_async(0, _HEADER)
            arguments += self._heap, np.uint64(self.heap_bytes)
        self.loaded.kernel(kernel.name, self._device)((int(blocks),), (kernel.threads,), (count, *arguments))
        self._is_unsettled |= kernel.may_fail

    def settle(self) -> None:
        """Raise the error of any kernel so far."""
        if not self._is_unsettled:
            return
        self._is_unsettled = False
        launch, has_room, *pieces = self._status.get().tolist()
        if not has_room:
            raise _HeapFullError
        if launch != _UNSET:
            triples = (pieces[start : start + 3] for start in range(0, len(pieces), 3))
            number, *words = (sum(p % 2**24 << 24 * k for k, p in enumerate(each)) % 2**64 for each in triples)
            hook = self.loaded.program.checks[number]
            pairs = zip(words, hook.operands, strict=False)
            self.fail(hook, *(np.array([word], np.uint64).view(dtype)[0] for word, (dtype, _) in pairs))

    def fail(self, hook: Hook, *details: Any) -> None:
        self.settle()  # an earlier error comes first
        raise locate(hook.function(*details), hook.sites)

    # Libraries and Python.

    def gemm(self, transposed: Sequence[bool], m: Any, n: Any, k: Any, *matrices: Any) -> None:
        """cuBLAS is column-major, so it finds the transpose of the product. `cupy.matmul` is slower to start."""
        if not (m and n):
            return
        cuda, size, is_double = self.cupy.cuda, matrices[0].itemsize, matrices[0].itemsize == 8
        a, b, c = ((matrices[at].data.ptr + int(matrices[at + 1]) * size, int(matrices[at + 2])) for at in (0, 3, 6))
        routine, one = cuda.cublas.dgemm if is_double else cuda.cublas.sgemm, _ONE_AND_ZERO[size].ctypes.data
        routine(cuda.get_cublas_handle(), *transposed[::-1], int(n), int(m), int(k), one, *b, *a, one + size, *c)

    def library(self, hook: Hook, *operands: Any) -> list[Any]:
        """Call a function of arrays on the device."""
        self.settle()
        return self._results(hook, hook.function(*_operands(hook, operands)))

    def host(self, hook: Hook, *operands: Any) -> list[Any]:
        """Call a function of NumPy's arrays."""
        self.settle()
        self.performed += not hook.results
        if not hook.results and self.performed <= self._performed_before:
            return []
        given = hook.function(*map(on_host, _operands(hook, operands)))
        return self._results(hook, hook.checked(given)) if hook.results else []

    def _results(self, hook: Hook, arrays: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        for array, (dtype, shape) in zip(arrays, hook.results, strict=True):
            if shape:
                memory = buffer_of(array, dtype) if array.size else self.alloc(0, dtype)
                results += [memory, *map(np.int64, array.shape)]
            else:
                results.append(dtype.type(on_host(array)))
        return results


def _operands(hook: Hook, given: Sequence[Any]) -> list[Any]:
    rest, operands = iter(given), []
    for _, rank in hook.operands:
        value = next(rest)
        shape = [int(next(rest)) for _ in range(rank)]
        operands.append(value[: math.prod(shape)].reshape(shape) if rank else value)
    return operands
