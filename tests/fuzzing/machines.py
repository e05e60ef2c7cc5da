"""Compiling for other processors than this one, and with other thresholds than the usual ones."""

import collections
import contextlib
import dataclasses
import functools
from unittest import mock

from wengert.compiler import function, pipeline
from wengert.runtime.machine import Machine, host

EAGER = {
    "wengert.compiler.backends.llvm.kernel.LONG_LIFE": 1,
    "wengert.compiler.backends.llvm.polling.SHORT": 10,
    "wengert.compiler.backends.llvm.polling.STRIP": 4,
    "wengert.compiler.frontend.loops.TINY_TRIPS": 1,
    "wengert.compiler.frontend.outlining.WORTH_A_CALL": 2,
    "wengert.passes.autodiff.split.SMALL": 1,
    "wengert.passes.batching.chunks.LONGEST_CHUNK": 2,
    "wengert.passes.batching.chunks.SHARED_MATRIX": 2,
    "wengert.passes.batching.chunks.SHORTEST_CHUNK": 2,
    "wengert.passes.batching.samples.FEWEST_SAMPLES": 9,
    "wengert.passes.bufferize.tasks.TASK_WORK": 20,
    "wengert.passes.fusion.loopify.LONG_SUM": 16,
    "wengert.passes.fusion.products.LEAST_WORK": 64,
    "wengert.passes.lower_math.INLINE_EXPANSIONS": 0,
    "wengert.passes.parallelize.FEWEST_TRIPS": 2,
    "wengert.passes.parallelize.LEAST_WORK": 0,
    "wengert.passes.scalarize.budget.LIMITS": (1,),
    "wengert.passes.scalarize.budget.SAMPLE_LIMITS": (4, 1),
    "wengert.passes.scalarize.budget.UNROLL_TRIPS": 1,
    "wengert.passes.sharing.nests.SMALLEST_SAVING": 0,
    "wengert.passes.sharing.nests.is_crowded": lambda _: True,
    "wengert.passes.simplify.COPY_BUDGET": 0,
}
"""Thresholds that decide only speed. Lowered, they send small programs the way of large ones."""

_X86 = {(2, False): (), (2, True): ("avx", "fma"), (4, False): ("avx2",), (4, True): ("avx2", "fma")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Pretending(Machine):
    """The host, with the lanes of another. LLVM splits or pads vectors that do not match the registers."""

    width: int
    fuses: bool

    vector_bytes = property(lambda self: self.width)
    has_fma = property(lambda self: self.fuses)


@functools.cache
def machine_with(lanes, fuses):
    """One whose code runs here, with that many doubles to a register: a real one if possible."""
    own, features = host(), _X86.get((lanes, fuses))
    if (own.vector_bytes, own.has_fma) == (lanes * 8, fuses):
        return own
    if own.triple.startswith("x86") and features is not None and all(map(own.has, features)):
        return Machine(own.triple, "x86-64", ",".join(f"+{feature}" for feature in features))
    return _Pretending(own.triple, own.cpu, own.features, width=lanes * 8, fuses=fuses)


@contextlib.contextmanager
def compiling_for(machine, eager=False):
    """Reuses no code from outside. It gives a function that says whether any has been built inside."""
    built = collections.OrderedDict()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(pipeline, "host", lambda: machine))
        stack.enter_context(mock.patch.object(function, "_shared", built))
        for name, value in EAGER.items() if eager else ():
            stack.enter_context(mock.patch(name, value))
        yield lambda: any(built.values())
