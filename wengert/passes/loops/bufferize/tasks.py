"""How a parallel loop is cut into tasks for the thread pool.

The cut depends on the trip count and the code, never on the number of threads. Each task has accumulators of its
own, and they are combined in order. So a result has the same bits however many threads computed it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from wengert.dialects.builder import index, known
from wengert.dialects.contraction import identity
from wengert.dialects.control import For, Loop, loop
from wengert.dialects.effects import HostCall
from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.functions import contains
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.linalg import CRoutine, Routine
from wengert.dialects.loop import Tasks, free
from wengert.dialects.primitives import maximum, minimum, where
from wengert.dialects.shapes import ceil_divide, estimate, estimated_size
from wengert.passes.analysis.cost import work
from wengert.passes.loops.bufferize.views import View, copy, scalar_view
from wengert.passes.loops.fusion.products import is_gemm
from wengert.passes.thresholds import thresholds

THREADED_MATRIX = 1000
"""On fewer elements than this, BLAS and LAPACK keep to the thread that calls them."""


def _is_serial_routine(op: Op) -> bool:
    """LAPACK is if it may start threads. Scratch space has one axis, and says nothing of the problem's size."""
    if isinstance(op, CRoutine):
        return op.serial
    return isinstance(op, Routine) and any(v.ndim > 1 and estimated_size(v) >= THREADED_MATRIX for v in op.inputs)


def _needs_one_thread(body: Body) -> bool:
    """Host calls must keep their order, and BLAS has threads of its own."""
    return contains(body, lambda op: isinstance(op, HostCall) or is_gemm(op) or _is_serial_routine(op))


def _fewest_iterations(op: Loop) -> int:
    """The shortest task that pays for its start, and for its share of combining the accumulators."""
    overhead = max(thresholds().task_work, 16 * sum(estimated_size(carry.start) for carry in op.carries))
    return -(-overhead // (1 + len(op.body.yielded) + work(op.body)))


def is_threaded(op: Loop, guess: int | None = None) -> bool:
    """With no `guess` at it, a count that is not known may be as large as its bounds allow."""
    most = estimate(op.count, guess or 2**40)
    return most >= max(2 * _fewest_iterations(op), thresholds().threaded_iterations) and not _needs_one_thread(op.body)


Run = Callable[[Size, Size, Sequence[View]], Sequence[View]]
"""Emits iterations, given the first index, the count and the accumulators. The caller owns the new accumulators."""


def in_tasks(op: Loop, combiners: Sequence[str], count: Size, totals: Sequence[View], run: Run) -> list[View]:
    """Run the iterations of `op` in tasks. The arrays among `totals` are updated in place."""
    most = thresholds().most_array_tasks if any(total.lengths for total in totals) else thresholds().most_tasks
    whole_vectors = known(where(index(count) >= 256, 16, where(index(count) >= 16, index(4), 1)))
    grain = maximum(index(ceil_divide(count, most)), _fewest_iterations(op))
    grain_size = known(ceil_divide(grain, whole_vectors) * whole_vectors)
    tasks = known(ceil_divide(count, grain_size))
    dtypes = [total.storage.pointer.dtype for total in totals]
    partials = [View.allocated([tasks, *total.lengths], dtype) for total, dtype in zip(totals, dtypes, strict=True)]

    def task(number: Value, *_: object) -> list[Value]:
        starts = [scalar_view(identity(combiners[k], dtypes[k])).broadcast(t.lengths, ()) for k, t in enumerate(totals)]
        first = number * grain_size
        for result, partial in zip(run(first, minimum(count - first, grain_size), starts), partials, strict=True):
            copy(result, partial.row(number))
            if result.lengths:
                free(result.storage.pointer)
        return []

    def gather(number: Value, carried: list[Value], _: list[Value]) -> list[Value]:
        for k in arrays:
            copy(partials[k].row(number), replace(totals[k], combiner=combiners[k]))
        return [PRIMITIVES[combiners[k]](t, partials[k].load([number])) for k, t in zip(scalars, carried, strict=True)]

    loop(Tasks, tasks, (), (), task)
    arrays = [k for k, total in enumerate(totals) if total.lengths]
    scalars = [k for k, total in enumerate(totals) if not total.lengths]
    sums = iter(loop(For, tasks, [totals[k].load(()) for k in scalars], (), gather))
    for partial in partials:
        free(partial.storage.pointer)
    return [total if total.lengths else scalar_view(next(sums)) for total in totals]
