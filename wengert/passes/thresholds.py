"""The sizes at which the compiler changes its strategy. They decide speed, and change a result by rounding at most.

A pass asks `thresholds()` each time, so `using` reaches every one. With lower ones, a small program is compiled as a
large one would be. They are part of the disk cache's key. Work is counted in additions.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    staged_iterations: int = 8
    """The longest loop that the frontend unrolls."""
    outlined_ops: int = 40
    """The fewest ops of a helper that is staged as a function."""
    inlined_ops: int = 400
    """How many ops the inlined copies of one function may add."""
    recomputed_work: int = 64
    """Up to this many elements, or additions, reverse mode does not try to avoid."""

    shared_matrix: int = 64
    """The fewest elements of a shared operand for which products over a chunk beat one sample in each SIMD lane."""
    chunk_lengths: tuple[int, int] = (32, 1024)
    """The fewest and the most samples in a chunk."""
    chunked_samples: int = 512
    """The shortest axis along which code on whole arrays is cut into chunks."""

    scalar_sizes: tuple[int, ...] = (16, 8, 4, 1)
    """The sizes of tensor to take apart into scalars, in falling order. The largest that fits the budget is used."""
    sample_sizes: tuple[int, ...] = (144, 64, 36, 16, 8, 4, 1)
    """The same inside a map, where scalars fill SIMD lanes."""
    unrolled_iterations: int = 8
    """The longest loop that scalarization unrolls."""
    unrolled_ops: int = 1500
    """The ops that unrolling may add to one function."""

    matrix_work: int = 2048
    """The fewest multiplications of a product that is tiled, or left to BLAS."""
    narrow_sum: int = 512
    """A float32 sum of more terms is accumulated in float64, to be as accurate as NumPy's pairwise one."""

    task_work: int = 200_000
    """What makes a task worth waking a thread for: some tens of microseconds."""
    parallel_iterations: int = 16
    """A shorter loop of the user's is not made parallel, since that takes longer to compile."""
    parallel_work: int = 2000
    """Nor is one with less work, which counts as often as the loops around it run."""
    stored_term_work: int = 16
    """The least work of an iteration for which it pays to store the term of the user's sum, and add it afterwards."""
    stored_terms: int = 65_536
    """How many such terms are stored at a time."""

    unshared_loops: int = 60
    """In a function with more parallel loops, those that are alike become calls to one function."""
    sharing_gain: float = 0.1
    """The share of the function's ops that this must remove, to pay for rebuilding the rest."""

    inlined_expansions: int = 16
    """How many elementary functions one function expands in line. Later ones are called."""
    register_life: int = 12
    """A value that lives across more branches, loops and calls is parked in the frame."""
    unpolled_work: int = 2**24
    """The most work of a loop that does not look for Ctrl-C: some milliseconds, or tenths if each misses the cache."""
    strip_iterations: int = 4096
    """The iterations of a tight loop from one look to the next."""


_DEFAULT = Thresholds()
_current = ContextVar("thresholds", default=_DEFAULT)


def thresholds() -> Thresholds:
    return _current.get()


@contextmanager
def using(chosen: Thresholds) -> Iterator[None]:
    """For what this thread compiles meanwhile. Code that has been compiled already stays in use."""
    token = _current.set(chosen)
    try:
        yield
    finally:
        _current.reset(token)
