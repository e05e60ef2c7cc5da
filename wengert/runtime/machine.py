"""The processor that code is generated for, and LLVM's way from IR text to object code."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, string_at
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from wengert.runtime import system

LONG_TEXT = 100_000
"""Less is compiled in about a tenth of a second."""


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str
    effort: int = 2
    """The level of LLVM's code generator."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        """The width of a SIMD register: AVX-512, AVX2, or else SSE and NEON."""
        return 64 if self.has("avx512f") else 32 if self.has("avx2") else 16

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.triple.startswith("x86")

    @property
    def converts_vectors(self) -> bool:
        """Whether one instruction converts between floats and 64-bit integers. Without it LLVM goes lane by lane."""
        return self.has("avx512dq") or not self.triple.startswith("x86")

    @cached_property
    def target(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return self._new_target()

    def _new_target(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        if "windows" in self.triple:  # the older linker may put code and constants more than 2 GiB apart
            return target.create_target_machine(self.cpu, self.features, self.effort, "static", "large")
        return target.create_target_machine(self.cpu, self.features, self.effort, "pic", "small")

    def parse(self, text: str) -> Any:
        """A module in an LLVM context of its own, so that nothing of it outlives it."""
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple = self.triple
        module.data_layout = str(self.target.target_data)
        module.verify()
        return module

    def object_code(self, text: str) -> bytes:
        return self.target.emit_object(self.parse(text))

    def object_codes(self, texts: Sequence[str], meanwhile: Callable[[], object]) -> list[bytes]:
        """Each on a thread of its own. LLVM works without the GIL, so Python can do something else `meanwhile`."""
        if len(texts) == 1 and len(texts[0]) < LONG_TEXT:
            return [self.object_code(texts[0])]
        with ThreadPoolExecutor(len(texts)) as pool:
            codes = [pool.submit(_emitted, self.parse(text), self._new_target()) for text in texts]
            meanwhile()
            return [code.result() for code in codes]

    def assembly(self, text: str) -> str:
        return self.target.emit_assembly(self.parse(text))


def _emitted(module: Any, target: Any) -> bytes:
    """`emit_object`, without the lock that llvmlite holds around every call. LLVM needs none if nothing is shared."""
    message = c_char_p()
    if not (code := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(target, module, True, byref(message))):
        raise RuntimeError(message.value)
    try:
        return string_at(ffi.lib.LLVMPY_GetBufferStart(code), ffi.lib.LLVMPY_GetBufferSize(code))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(code)


@cache
def host() -> Machine:
    triple = llvm.get_process_triple() + ("" if system.HAS_JITLINK else "-elf")  # the older linker mishandles COFF
    return Machine(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
