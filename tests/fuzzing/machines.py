"""Compiling for other processors than this one, and with other thresholds than the usual ones."""

import contextlib
import dataclasses
import functools
from unittest import mock

from wengert.compiler import pipeline, specialisations
from wengert.passes.thresholds import Thresholds, using
from wengert.runtime.machine import Machine, host

LOWERED = {
    "inlined_ops": 0,
    "recomputed_work": 1,
    "shared_matrix": 2,
    "chunk_lengths": (2, 2),
    "chunked_samples": 9,
    "scalar_sizes": (1,),
    "sample_sizes": (4, 1),
    "unrolled_iterations": 1,
    "unrolled_ops": 0,
    "matrix_work": 64,
    "narrow_sum": 16,
    "task_work": 20,
    "parallel_iterations": 2,
    "parallel_work": 0,
    "stored_term_work": 0,
    "stored_terms": 5,
    "unmerged_loops": 0,
    "merging_gain": 0,
    "staged_iterations": 1,
    "looped_items": 2,
    "outlined_ops": 2,
    "inlined_expansions": 0,
    "part_ops": 3,
    "part_work": 0,
    "register_life": 1,
    "unpolled_work": 10,
    "strip_iterations": 4,
    "call_elements": 2,
    "subroutine_work": 0,
    "unmasked_work": 0,
    "tape_bytes": 16,
    "taped_iteration_bytes": 1,
    "cached_elements": 32,
    "batch_last_ratio": 1,
    "unrolled_side": 2,
    "unrolled_sample_side": 2,
    "looped_side": 3,
    "looped_side_in_lanes": 3,
    "incidental_code": 4,
    "incidental_ratio": 1,
    "incidental_matrix": 1,
    "shared_product_work": (1, 512),
    "scalarized_ops": 40,
    "vector_evaluations": 3,
    "unrolled_loop_ops": 24,
    "many_samples": 4,
    "promoted_elements": 1,
    "selected_work": 3,
    "unrolled_copy": 1,
    "matrix_side": 2,
    "tiled_side": 3,
    "tiled_elements": 24,
    "thin_side": 3,
    "streamed_rows": 3,
    "panelled_depth": 6,
    "panelled_elements": 48,
    "tiled_products": 2,
    "long_axis": 4,
    "short_sum": 2,
    "windowed_elements": 4,
    "skipped_elements": 2,
    "looped_elements": 1,
    "flattened_row": 4,
    "unfused_rows": 4,
    "threaded_iterations": 2,
    "most_tasks": 3,
    "most_array_tasks": 2,
    "shared_scatter": 4,
    "crowded_scatter": 1,
    "short_body": 4,
    "medium_body": 24,
    "branchless_work": 1,
    "many_loops": 8,
    "short_loop": 12,
    "scalar_loop": 2,
    "launch_work": 2,
    "most_blocks": 3,
    "most_stateful_blocks": 2,
    "frame_bytes": 64,
    "scan_iterations": 16,
    "split_rows": 8,
    "library_elements": 64,
    "thread_matrix_work": 64,
    "batched_matrix_work": 64,
}
"""Values of the `Thresholds` that send small programs the way of large ones."""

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
def compiling_for(machine, lowered=()):
    """Reuses no code from outside. It gives a function that says whether any has been built inside."""
    built, chosen = {}, Thresholds(**{name: LOWERED[name] for name in lowered})
    with (
        mock.patch.object(pipeline, "host", lambda: machine),
        mock.patch.object(specialisations, "_shared", built),
        using(chosen),
    ):
        yield lambda: any(built.values())


def hurried():
    """A context in which LLVM takes no pains."""
    machine = dataclasses.replace(host(), effort=0)
    return mock.patch.object(pipeline, "host", lambda: machine)
