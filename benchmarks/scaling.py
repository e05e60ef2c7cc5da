"""How time and memory grow with the size of a problem. None of this needs JAX.

A check prints its table and says whether it met its target. Each row is measured in a process of its own, by a
function that also checks the answer.
"""

import runpy
import tempfile
import time
from pathlib import Path

import numpy as np

import wengert as wg
from benchmarks import models
from benchmarks.measure import best_times, in_fresh_process, peak_bytes
from benchmarks.report import conclude, duration, megabytes, print_header, print_row
from wengert.compiler.sparse.blocks import block_matrix

SLACK = 2
"""How far a cost that should be constant may grow, across a table, through caches and noise."""

MEMORY_NOISE = 4_000_000
"""The bytes that thread stacks, huge pages and the allocator can add to any measurement."""


def _check_gradient(f, gradient, x, *rest):
    """Compare with a central difference along one direction."""
    direction, step = models.normal(0, *x.shape), 1e-6
    difference = (f(x + step * direction, *rest) - f(x - step * direction, *rest)) / (2 * step)
    np.testing.assert_allclose(gradient @ direction, difference, atol=1e-5 * np.linalg.norm(gradient))


def _recurrence(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] += 0.5 * np.tanh(y[i - 1])
    return np.sum(y)


def _measure_recurrence(n):
    x = models.normal(1, n)
    function, gradient = wg.jit(_recurrence).compile(x), wg.grad(_recurrence).compile(x)
    result, memory = peak_bytes(lambda: gradient(x))
    _check_gradient(function, result, x)
    return *best_times(lambda: function(x), lambda: gradient(x)), memory


def recurrence():
    columns = ["n", "function, per element", "gradient, per element", "ratio", "gradient's memory, per element"]
    print_header("The gradient of `y[i] += 0.5 * tanh(y[i - 1])`", columns)
    rows = []
    for n in (10**4, 10**5, 10**6):
        function, gradient, memory = (total / n for total in in_fresh_process(_measure_recurrence, n))
        print_row(f"{n:,}", duration(function), duration(gradient), f"{gradient / function:.2f}x", f"{memory:.0f} B")
        rows.append((gradient / function, gradient, memory))
    ratios, times, memories = zip(*rows, strict=True)
    # A small run fits in memory that compilation left behind, so the largest is held to a count of arrays instead.
    linear = times[-1] <= SLACK * times[0] and memories[-1] <= 8 * 8
    return conclude("linear time, at most 8 floats an element, at most 4x the function", linear and max(ratios) <= 4)


def _measure_compilation(source):
    """The time to compile the gradient of the function `f` in this source."""
    x = np.array([0.3, -0.7])
    wg.grad(_recurrence)(x)  # pays for the imports and for the runtime, which every process needs once
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generated.py"
        path.write_text(f"import numpy as np\n\n{source}")
        f = runpy.run_path(str(path))["f"]
        start = time.perf_counter()
        gradient = wg.grad(f).compile(x)
        elapsed = time.perf_counter() - start
        _check_gradient(wg.jit(f), gradient(x), x)
    return elapsed


_LOOP = """def f(x):
    y = x[0]
    for _ in range({iterations}):
        y = 0.5 * np.sin(y) + x[1]
    return y
"""

_BRANCH = """    if y > {threshold}:
        y = 0.9 * y * x[1]
    else:
        y = 0.5 * y + x[0]
"""


def compile_iterations():
    print_header("Compiling the gradient of a loop", ["iterations", "compile time"])
    times = []
    for iterations in (10**2, 10**4, 10**6):
        times.append(in_fresh_process(_measure_compilation, _LOOP.format(iterations=iterations)))
        print_row(f"{iterations:,}", duration(times[-1]))
    return conclude("no growth with the trip count", max(times) <= SLACK * times[0])


def compile_branches():
    print_header("Compiling the gradient of sequential branches", ["branches", "compile time", "per branch"])
    each = []
    for count in (50, 100, 200, 400, 800):
        branches = "".join(_BRANCH.format(threshold=threshold) for threshold in np.linspace(-0.4, 0.4, count))
        elapsed = in_fresh_process(_measure_compilation, f"def f(x):\n    y = x[0]\n{branches}    return y\n")
        each.append(elapsed / count)
        print_row(f"{count}", duration(elapsed), duration(each[-1]))
    return conclude("linear growth", max(each) <= SLACK * each[0])


def _measure_batch(count):
    track, z = models.beamline(np), models.particles(count)
    jacobians = wg.batched_jacobian(track, primal=True)
    jacobians(z[:2])  # compiles for every batch size
    (ends, matrices), memory = peak_bytes(lambda: jacobians(z))
    np.testing.assert_allclose(matrices[-1], track(z[-1][:, None] + 1e-30j * np.eye(6)).imag / 1e-30, atol=1e-12)
    return ends.nbytes + matrices.nbytes, memory


def batch_memory():
    print_header("The memory of a batched Jacobian", ["samples", "outputs", "peak beyond the outputs"])
    extras = []
    for count in (10**4, 10**5, 10**6):
        outputs, memory = in_fresh_process(_measure_batch, count)
        extras.append(max(memory - outputs, 0))
        print_row(f"{count:,}", megabytes(outputs), megabytes(extras[-1]))
    return conclude("no growth with the batch", max(extras) <= extras[0] + MEMORY_NOISE)


def _index_arrays(count, size, axis):
    """The pattern's two arrays, by their formulas."""
    samples, within = np.arange(count, dtype=np.int32), np.arange(size, dtype=np.int32)
    columns = samples[:, None, None] * size + within if axis == 0 else samples[:, None] + within * count
    indices = np.broadcast_to(columns, (count, size, size) if axis == 0 else (size, count, size)).flatten()
    return indices, np.arange(0, indices.size + 1, size, dtype=np.int32)


def _measure_sparse(count, axis):
    track, z = models.beamline(np), np.ascontiguousarray(np.moveaxis(models.particles(count), 0, axis))
    dense, sparse = (wg.batched_jacobian(track, batch_axis=axis, sparse=each) for each in (False, True))
    blocks, matrix, (indices, starts) = dense(z), sparse(z), _index_arrays(count, 6, axis)
    np.testing.assert_array_equal(matrix.indices, indices)
    np.testing.assert_array_equal(matrix.indptr, starts)
    np.testing.assert_allclose(matrix.data, (blocks if axis == 0 else blocks.swapaxes(1, 2)).ravel(), atol=1e-12)
    data = matrix.data.reshape((count, 6, 6) if axis == 0 else (6, count, 6))
    calls = lambda: dense(z), lambda: sparse(z), lambda: block_matrix(data, axis), lambda: _index_arrays(count, 6, axis)
    return best_times(*calls)


def sparse_batch():
    columns = ["batch axis", "dense", "sparse", "of which preparing", "the index arrays alone"]
    print_header("A sparse batched Jacobian of 100,000 samples", columns)
    met = True
    for axis in (0, -1):
        dense, sparse, preparing, indices = in_fresh_process(_measure_sparse, 100_000, axis)
        print_row(f"{axis}", *map(duration, (dense, sparse, preparing, indices)))
        met &= preparing <= indices
    return conclude("preparing the matrix costs no more than its index arrays do by their formulas", met)


_STATE, _STAGES, _STEPS = 20_000, 100, 100


def _advance(u):
    for _ in range(_STEPS):
        u = u + 1e-4 * u * (1.0 - u * u)
    return u


def _measure_simulation(checkpointed):
    advance = wg.checkpoint(_advance) if checkpointed else _advance

    def simulate(u):
        for _ in range(_STAGES):
            u = advance(u)
        return np.sum(u**2)

    u = models.normal(2, _STATE)
    gradient = wg.grad(simulate).compile(u)
    result, memory = peak_bytes(lambda: gradient(u))
    _check_gradient(wg.jit(simulate), result, u)
    return memory, *best_times(lambda: gradient(u), rounds=2)


def checkpoint():
    title = f"The gradient of {_STAGES} x {_STEPS} steps on {_STATE:,} floats"
    print_header(title, [f"the inner {_STEPS} steps", "peak memory", "in states", "time"])
    states = {}
    for checkpointed in (False, True):
        memory, elapsed = in_fresh_process(_measure_simulation, checkpointed)
        states[checkpointed] = memory / (8 * _STATE)
        label = "under `wg.checkpoint`" if checkpointed else "as written"
        print_row(label, megabytes(memory), f"{states[checkpointed]:,.0f}", duration(elapsed))
    return conclude(
        "a fifth of the states as written, and a fortieth with a checkpoint",
        states[False] <= 2000 and states[True] <= 250,
    )


def _stencil_of_slices(u):
    r = u.copy()
    r[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1] + np.exp(u[1:-1, 1:-1])
    return r


def _stencil_of_loops(u):
    r = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            if u[i, j] > 0:
                r[i, j] = u[i, j] * (2 * u[i, j] - u[i - 1, j] - u[i, j - 1])
            else:
                r[i, j] = u[i, j] * (u[i + 1, j] + u[i, j + 1] - 2 * u[i, j])
    return r


def _measure_stencil(f, side):
    u, direction = models.normal(3, side, side), models.normal(4, side, side)
    wg.grad(_recurrence)(u[0])  # pays for the imports and for the runtime, which every process needs once
    jacobian, start = wg.sparse_jacobian(f), time.perf_counter()
    matrix, memory = peak_bytes(lambda: jacobian(u))
    elapsed = time.perf_counter() - start
    np.testing.assert_allclose(matrix @ direction.ravel(), wg.jvp(f, (u,), (direction,))[1].ravel(), atol=1e-10)
    assert matrix.nnz == side**2 + 4 * (side - 2) ** 2
    return matrix.nnz, elapsed, memory, *best_times(lambda: jacobian(u))


def sparse_stencil():
    columns = ["written with", "unknowns", "first call", "its memory, per entry", "later calls"]
    print_header("The sparse Jacobian of a five-point stencil", columns)
    met = True
    for label, f in (("slices", _stencil_of_slices), ("loops and branches", _stencil_of_loops)):
        rows = {side: in_fresh_process(_measure_stencil, f, side) for side in (317, 1000)}
        for side, (entries, first, memory, later) in rows.items():
            print_row(label, f"{side**2:,}", duration(first), f"{memory / entries:.0f} B", duration(later))
        small, large = (memory / entries for entries, _, memory, _ in rows.values())
        met &= rows[317][1] < 5 and large <= SLACK * small
    return conclude("100,000 unknowns detected, coloured and compiled in under 5 s, in linear memory", met)


CHECKS = {
    check.__name__: check
    for check in (
        recurrence,
        compile_iterations,
        compile_branches,
        batch_memory,
        sparse_batch,
        sparse_stencil,
        checkpoint,
    )
}
