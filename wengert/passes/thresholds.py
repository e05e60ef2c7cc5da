"""The sizes at which the compiler changes its strategy. They decide speed, and change a result by rounding at most.

A pass asks `thresholds()` each time, so `using` reaches every one. With lower ones, a small program is compiled as a
large one would be. They are part of the disk cache's key. Work is counted in additions.

A constant stays in its pass if it chooses no strategy: the weights of a cost model, the shape of a tile, or a bound on
how far an analysis searches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    staged_iterations: int = 8
    """The longest loop that the frontend unrolls."""
    looped_items: int = 128
    """The fewest items of a list, a tuple or a dict from outside that are read as columns, so that a loop stays one."""
    outlined_ops: int = 40
    """The fewest ops of a helper that is staged as a function."""
    inlined_ops: int = 400
    """How many ops the inlined copies of one function may add."""
    call_elements: int = 16
    """The most elements in an argument or a result of a call that is not inlined. They are passed as scalars."""
    subroutine_work: int = 20_000
    """The least work of a function of whole arrays that the library has compiled once, and calls from many places."""
    recomputed_work: int = 64
    """Up to this many elements, or additions, reverse mode recomputes without weighing the cost."""
    tape_bytes: int = 1 << 28
    """A loop whose tape may be larger runs in checkpointed blocks."""
    taped_iteration_bytes: int = 4096
    """If its count is not known, that is done only where an iteration may keep this much."""

    shared_matrix: int = 64
    """The fewest elements of a shared operand for which products over a chunk beat one sample in each SIMD lane."""
    chunk_lengths: tuple[int, int] = (32, 1024)
    """The fewest and the most samples in a chunk."""
    chunked_samples: int = 512
    """The shortest axis along which code on whole arrays is cut into chunks."""
    cached_elements: int = 1 << 14
    """The most elements of a shared operand, and of a chunk's largest temporary, that are taken to stay in cache."""
    looped_elements: int = 2048
    """About how many elements take all the iterations of a loop together, where it treats an array's rows apart."""
    batch_last_ratio: int = 8
    """A chunk has the batch as its last axis if it computes this many elements for each that it reads or writes."""

    unrolled_side: int = 6
    """The longest side of a matrix that is factorised by straight-line code."""
    unrolled_sample_side: int = 12
    """The same inside a map, where scalars fill SIMD lanes."""
    looped_side: int = 24
    """Up to the size of a square with this side, loops beat a call to LAPACK."""
    looped_side_in_lanes: int = 64
    """The same for a solve whose right-hand sides fill the lanes. BLAS would wake its threads for microseconds."""

    incidental_code: int = 128
    """Products and factorisations that run once get compact code, if unrolled they would be this many scalar ops."""
    incidental_ratio: int = 20
    """That is done only if their function has this many times as much work as they have."""
    incidental_matrix: int = 9
    """A matrix of no more elements is still factorised by straight-line code."""
    shared_product_work: tuple[int, int] = (16, 512)
    """The multiplications of a product that may call shared loops: a smaller is little code, a larger repays it."""

    scalar_sizes: tuple[int, ...] = (16, 8, 4, 1)
    """The sizes of tensor to take apart into scalars, in falling order. The largest that fits the budget is used."""
    sample_sizes: tuple[int, ...] = (144, 64, 36, 16, 8, 4, 1)
    """The same inside a map, where scalars fill SIMD lanes."""
    scalarized_ops: int = 6000
    """That budget: the scalar ops that taking tensors apart may make of one function or map."""
    vector_evaluations: int = 6
    """An elementary function of this many elements is not taken apart, since one vector of them is less code."""
    unrolled_iterations: int = 8
    """The longest loop that scalarization unrolls."""
    unrolled_loop_ops: int = 256
    """The most ops of one loop when it is unrolled."""
    unrolled_ops: int = 1500
    """The ops that unrolling may add to one function."""
    many_samples: int = 64
    """A map this long is worth any code that fills the lanes: it is flattened, and unrolling in it has no budget."""
    promoted_elements: int = 8
    """The most elements of one tensor that a loop carries in registers."""
    selected_work: int = 8
    """The most work, in both arms, of a branch that becomes a selection. A misprediction costs about twice that."""
    unrolled_copy: int = 8
    """The most elements that are copied without a loop."""

    unmasked_work: int = 64
    """The most work on each element that a mask picks, for it to be done on all of them and not compacted."""

    matrix_work: int = 2048
    """The fewest multiplications of a product that is tiled, or left to BLAS."""
    matrix_side: int = 4
    """The least height, depth and width of such a product."""
    tiled_side: int = 64
    """A product is tiled in place only if its height, depth or width is no more than this."""
    tiled_elements: int = 1 << 16
    """The most elements of the matrix that each of those tiles reads."""
    thin_side: int = 32
    """Any other product with a height or width of no more than this reads its large operand once, where it lies."""
    streamed_rows: int = 16
    """How many rows of it are read side by side. The processor can follow about so many streams."""
    panelled_depth: int = 2048
    """The greatest depth of any other product that is tiled, a panel at a time. Deeper ones are left to BLAS."""
    panelled_elements: int = 1 << 21
    """The most elements in an operand of such a product."""
    tiled_products: int = 48
    """A function with more large products leaves them all to BLAS, since each tile is much code."""
    long_axis: int = 16
    """The shortest axis that is worth spreading over lanes by itself."""
    short_sum: int = 4
    """A product's sum of up to this many terms is its innermost loop, so that each element is stored once."""
    narrow_sum: int = 512
    """A float32 sum of more terms is accumulated in float64, to be as accurate as NumPy's pairwise one."""
    windowed_elements: int = 512
    """The fewest elements of a tensor for which an update of nearly all of it is fused with its neighbours."""
    skipped_elements: int = 4
    """The fewest terms of a sum that are skipped together, where their common factor is zero."""
    flattened_row: int = 31
    """The longest rows whose loop nest is flattened into one loop. Longer ones fill the lanes as they are."""
    unfused_rows: int = 1000
    """Over this many rows, an elementary function of one number for each row keeps its own loop and lanes."""

    task_work: int = 200_000
    """What makes a task worth waking a thread for: some tens of microseconds."""
    threaded_iterations: int = 8
    """A shorter loop leaves the threads to the loops inside it."""
    most_tasks: int = 256
    """How many tasks one loop is cut into at most."""
    most_array_tasks: int = 16
    """The same for a loop that accumulates into an array, of which each task needs a copy."""
    shared_scatter: int = 1 << 16
    """The fewest terms of a scatter that threads add into arrays of their own."""
    crowded_scatter: int = 64
    """The fewest of those terms for each element of the array."""
    parallel_iterations: int = 16
    """A shorter loop of the user's is not made parallel, since that takes longer to compile."""
    parallel_work: int = 2000
    """Nor is one with less work, which counts as often as the loops around it run."""
    stored_term_work: int = 16
    """The least work of an iteration for which it pays to store the term of the user's sum, and add it afterwards."""
    stored_terms: int = 65_536
    """How many such terms are stored at a time."""

    unmerged_loops: int = 60
    """In a function with more parallel loops, those that are alike become calls to one function."""
    merging_gain: float = 0.1
    """The share of the function's ops that this must remove, to pay for rebuilding the rest."""

    short_body: int = 16
    """A vectorized body of up to this much work takes four registers' worth of iterations, to hide latency."""
    medium_body: int = 160
    """One with up to this much takes two."""
    branchless_work: int = 24
    """An arm with no more work, and nothing unsafe, is computed for all lanes without testing their mask."""
    many_loops: int = 60
    """A function with more parallel loops would take seconds to compile, so its short loops get less code."""
    short_loop: int = 256
    """There, a loop of up to this many iterations takes one register's worth at a time."""
    scalar_loop: int = 8
    """There, a loop of up to this many iterations and a medium body is not vectorized."""

    inlined_expansions: int = 16
    """How many elementary functions one function expands in line. Later ones are called."""
    part_ops: int = 200
    """The fewest ops of a loop that LLVM gets as a function of its own."""
    part_work: int = 2000
    """The least work of such a loop."""
    register_life: int = 12
    """A value that lives across more branches, loops and calls is spilled to the stack."""
    unpolled_work: int = 2**24
    """The most work of a loop that does not look for Ctrl-C: some milliseconds, or tenths if each misses the cache."""
    strip_iterations: int = 4096
    """The iterations of a tight loop from one look to the next."""

    launch_work: int = 512
    """The least work of a loop nest that gets a grid on a GPU. One thread does as much while a launch starts."""
    most_blocks: int = 1 << 20
    """With more blocks than this in a grid, a thread takes several iterations."""
    most_stateful_blocks: int = 2048
    """The same for a kernel that reduces or allocates, whose partial totals and heap grow with the blocks."""
    frame_bytes: int = 8192
    """The most that the arrays in a thread's frame take together. Any more go to the heap."""
    scan_iterations: int = 2048
    """A shorter loop of running totals is quicker on one thread than as a parallel scan."""
    split_rows: int = 256
    """A sum over this many rows is split among threads, if its result is too small to keep the device busy."""
    library_elements: int = 1024
    """The fewest elements of an array that CuPy sorts."""
    thread_matrix_work: int = 1 << 15
    """The most multiplications of a matrix product that a thread does itself, among many like it."""
    batched_matrix_work: int = 1 << 24
    """The fewest multiplications for which each matrix of a batch is worth a call to cuBLAS."""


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
