"""Each threshold that the fuzzer lowers sends a small program down the path that it is meant to."""

import dataclasses
import re

import numpy as np
import pytest
import scipy.linalg
from fuzzing.machines import LOWERED, compiling_for, machine_with

import wengert as wg
from wengert.library.support.hints import subroutine
from wengert.passes.thresholds import Thresholds

V, ROWS = np.ones(8), np.ones((64, 4))


def series(c):
    for k in (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0):
        c = c * c / k + k - c
    return c


def short(c):
    return c * c + c / 3


def recurrence(c):
    for _ in range(4):
        c = c * c + 1
    return c


def iterated(x):
    for _ in range(20):
        x = np.sin(x)
    return x


def squares(x):
    for i in range(len(x)):
        x[i] *= x[i]


def squares_up_to(x, n):
    for i in range(n % 12):
        x[i] *= x[i]


def running_sum(x):
    total = 0.0
    for each in x:
        total += each * each
    return total


def alike_loops(x, y):
    x *= x
    y *= y


def alike_among_others(x, y, z):
    alike_loops(x, y)
    for k in tuple(range(30)):
        z = z * z + k
    return z


def converges(c):
    while c > 1:
        c *= 0.5
    return c


def squared_until(c):
    while c < 9:
        c = c * c + 1
    return c


def across_branches(x, c):
    early = c * c
    for k in (0, 1, 2, 3):
        while x[k] > 1:
            x[k] *= c
    return early * x[7]


def counts(c):
    for _ in range(100):
        c = c * c + 1
    return c


def layers(rows, m):
    return (rows @ m) ** 2 @ m


def product_of_sums(rows):
    total = rows[0, 0]
    for row in rows:
        total = total * np.sum(row[:2])
    return total


def repeated_series(x):
    return series(series(series(x)))


def product(a, b):
    return a @ b


def three_products(a):
    return a @ a @ a @ a


def once_then_often(operation):
    def f(a, x):
        return operation(a), np.sum(np.sin(x))

    return f


def two_totals(totals, x):
    for each in x:
        totals[0] += each
        totals[1] *= each


def zigzag(x, out):
    for i in range(len(x)):
        out[i] = x[i] * 3 + 1 if x[i] > 0 else x[i] * x[i] - 2


def squares_of_sums(x):
    return np.cumsum(x) ** 2


def tally(bins):
    counts = np.zeros(4)
    np.add.at(counts, bins, 1)
    return counts


def many_loops(x):
    return [x[:n] * x[:n] for n in (*range(5, 12), 40, 41, 42)]


MAPPED = wg.vmap(layers, (0, None))
LONG, SQUARE, LARGE = np.ones(100), np.ones((8, 8)), np.ones((16, 16))
EYE, TALL = np.eye(5), np.ones((64, 8))
CHOLESKY, SOLVE = np.linalg.cholesky, scipy.linalg.solve_triangular
EFFECTS = {  # a function, its arguments, a stage, and what its text has more of
    "inlined_ops": (repeated_series, [0.5], "optimized", "wg.call"),
    "recomputed_work": (wg.grad(product_of_sums), [ROWS], "differentiated", r"tensor<64xf64>"),
    "shared_matrix": (MAPPED, [np.ones((64, 8)), SQUARE], "optimized", "ak,kj->aj"),
    "chunk_lengths": (MAPPED, [np.ones((64, 16)), LARGE], "optimized", r"tensor<2x16xf64>"),
    "chunked_samples": (layers, [np.ones((64, 16)), LARGE], "optimized", "wg.map"),
    "scalar_sizes": (lambda x: x * x[0] + x[1], [np.ones(12)], "loops", "vector<"),
    "sample_sizes": (wg.vmap(lambda row: np.sum(row * row)), [np.ones((64, 12))], "loops", r"loop\.lanes|wg\.for"),
    "unrolled_iterations": (short, [V[:4]], "loops", "vector<"),
    "unrolled_ops": (short, [V[:4]], "loops", "vector<"),
    "matrix_work": (lambda a: a @ a, [SQUARE], "loops", r"loop.parallel\(%c1\)"),  # one tile
    "narrow_sum": (lambda x: x.sum(), [LONG.astype(np.float32)], "loops", "f64"),
    "task_work": (lambda x: x * x, [LONG], "loops", "loop.tasks"),
    "parallel_iterations": (squares_up_to, [LONG, np.int64(9)], "loops", "vector<"),
    "parallel_work": (squares, [LONG], "loops", "vector<"),
    "stored_term_work": (running_sum, [np.ones(5000)], "loops", "vector<"),
    "stored_terms": (running_sum, [np.ones(5000)], "loops", r"value=1000\b"),  # the count of blocks
    "unmerged_loops": (alike_loops, [LONG, LONG.copy()], "loops", "wg.call"),
    "merging_gain": (alike_among_others, [LONG, LONG.copy(), 0.5], "loops", "wg.call"),
    "staged_iterations": (recurrence, [0.5], "parsed", "wg.for"),
    "looped_items": (lambda items: [-x for x in items], [[0.5] * 50], "parsed", "wg.for"),
    "outlined_ops": (lambda c: short(short(c)), [0.5], "parsed", "wg.call"),
    "inlined_expansions": (lambda c: np.exp(np.exp(c)), [0.5], "llvm", "define "),
    "part_ops": (squares_of_sums, [np.ones(5000)], "llvm", "@part"),
    "part_work": (squares_of_sums, [LONG], "llvm", "@part"),
    "register_life": (across_branches, [V, 0.5], "llvm", "alloca"),
    "unpolled_work": (counts, [0.5], "llvm", "load (atomic|volatile)"),
    "strip_iterations": (converges, [0.5], "llvm", r"i64 .*, 4\b"),
    "call_elements": (repeated_series, [V[:4]], "optimized", "wg.multiply"),
    "subroutine_work": (lambda x: subroutine(short)(x), [V], "optimized", "wg.call"),
    "tape_bytes": (wg.grad(counts), [0.5], "differentiated", "wg.while"),
    "taped_iteration_bytes": (wg.grad(squared_until), [0.5], "differentiated", "wg.convert"),
    "unmasked_work": (lambda x: np.sum(x[x > 0] ** 2), [LONG], "differentiated", "wg.gather"),
    "cached_elements": (MAPPED, [np.ones((512, 16)), LARGE], "optimized", "tensor<32x16xf64>"),
    "windowed_elements": (wg.grad(lambda x: np.sum(np.diff(x) ** 3)), [LONG[:100]], "loops", r"loop.load\(.*: f64"),
    "skipped_elements": (
        wg.grad(lambda x: np.square(x[:, None] - x.T[:3, :3]).sum(2).min(1).sum()),
        [np.ones((64, 3))],
        "loops",
        "wg.if",
    ),
    "looped_elements": (iterated, [np.ones(1000)], "optimized", "wg.map"),
    "batch_last_ratio": (MAPPED, [np.ones((64, 16)), LARGE], "optimized", r"tensor<16x2xf64>"),
    "unrolled_side": (CHOLESKY, [EYE], "loops", "wg.for"),
    "unrolled_sample_side": (wg.vmap(CHOLESKY), [np.ones((20, 3, 3))], "loops", "wg.for"),
    "looped_side": (SOLVE, [SQUARE, V], "loops", "loop.fortran"),
    "looped_side_in_lanes": (SOLVE, [SQUARE, SQUARE], "loops", "loop.fortran"),
    "incidental_code": (once_then_often(lambda a: a @ a), [np.eye(3), LONG], "loops", "wg.call"),
    "incidental_ratio": (once_then_often(lambda a: a @ a), [SQUARE, LONG], "loops", "wg.call"),
    "incidental_matrix": (once_then_often(CHOLESKY), [np.eye(3), LONG], "loops", "wg.for"),
    "shared_product_work": (once_then_often(lambda a: a @ a), [np.eye(2), LONG], "loops", "wg.call"),
    "scalarized_ops": (series, [V], "loops", "vector<"),
    "vector_evaluations": (lambda x: np.exp(x), [V[:4]], "loops", "vector<"),
    "unrolled_loop_ops": (series, [V[:4]], "loops", "vector<"),
    "many_samples": (lambda x: x * x, [np.ones((20, 3))], "loops", "vector<8x"),
    "promoted_elements": (
        two_totals,
        [LONG, LONG.copy()],
        "loops",
        r"wg.for.*\n(.*loop.(load|store).*\n|.*wg.add.*\n){4}",
    ),
    "selected_work": (zigzag, [LONG, LONG.copy()], "loops", "wg.if"),
    "unrolled_copy": (lambda x: x.copy(), [V[:6]], "loops", r"loop\.(lanes|parallel)"),
    "matrix_side": (product, [np.ones((64, 64)), np.ones((64, 3))], "loops", "loop.alloc"),
    "tiled_side": (product, [LARGE, LARGE], "loops", "loop.alloc"),
    "tiled_elements": (product, [LARGE, LARGE], "loops", "loop.alloc"),
    "thin_side": (product, [LARGE, LARGE], "loops", "loop.gemm"),
    "streamed_rows": (product, [np.ones((16, 33)), np.ones((33, 16))], "loops", r"value=11\b"),  # the count of blocks
    "panelled_depth": (product, [LARGE, LARGE], "loops", "loop.gemm"),
    "panelled_elements": (product, [LARGE, LARGE], "loops", "loop.gemm"),
    "tiled_products": (three_products, [LARGE], "loops", "loop.gemm"),
    "long_axis": (once_then_often(lambda a: a @ a), [SQUARE, np.ones(5000)], "loops", "vector<"),
    "short_sum": (product, [np.ones((20, 3)), np.ones((3, 20))], "loops", "loop.store"),
    "flattened_row": (lambda x: x * x, [TALL], "loops", "loop.load"),
    "unfused_rows": (lambda x: np.exp(x.sum(1)), [np.ones((64, 32))], "loops", "loop.store"),
    "threaded_iterations": (lambda x: x.sum(1), [np.ones((3, 100))], "loops", r"\n {4}loop.tasks"),  # outermost
    "most_tasks": (lambda x: x * x, [np.ones(3000)], "loops", r"value=1008\b"),  # a third, in whole vectors
    "most_array_tasks": (lambda x: x.sum(0), [np.ones((3200, 20))], "loops", r"value=1600\b"),
    "shared_scatter": (tally, [np.zeros(1000, int)], "loops", "loop.tasks"),
    "crowded_scatter": (tally, [np.zeros(100, int)], "loops", "loop.tasks"),
    "short_body": (short, [LONG], "loops", "vector<8x"),
    "medium_body": (series, [LONG], "loops", "vector<4x"),
    "branchless_work": (wg.vmap(lambda c: short(short(short(c))) if c > 9 else c), [LONG], "loops", "wg.if"),
    "many_loops": (many_loops, [LONG], "loops", "loop.parallel"),
    "short_loop": (many_loops, [LONG], "loops", "vector<8x"),
    "scalar_loop": (many_loops, [LONG], "loops", "vector<"),
    "launch_work": (lambda x: x * x, [np.ones(20)], "kernels", "threads="),
    "most_blocks": (lambda x: x * x, [np.ones(1000)], "kernels", r"value=3\b"),
    "most_stateful_blocks": (lambda x: x.sum(), [np.ones(1000)], "kernels", r"value=2\b"),
    "frame_bytes": (wg.vmap(lambda x: np.cumsum(x)[::-1] @ x), [np.ones((64, 200))], "kernels", "loop.free"),
    "scan_iterations": (lambda x: np.cumsum(x), [LONG], "kernels", r"value=128\b"),
    "split_rows": (lambda x: x.sum(0), [np.ones((100, 40))], "kernels", "loop.alloc"),
    "library_elements": (lambda x: np.sort(x), [np.ones(100)], "kernels", "cupy.sort"),
    "thread_matrix_work": (wg.vmap(product), [np.ones((64, 16, 16))] * 2, "kernels", "wg.for"),
    "batched_matrix_work": (product, [np.ones((4, 16, 16))] * 2, "kernels", "loop.gemm"),
}
PREREQUISITES = {
    "chunked_samples": ["chunk_lengths"],
    "unrolled_iterations": ["scalar_sizes"],
    "unrolled_ops": ["scalar_sizes"],
    "stored_terms": ["stored_term_work"],
    "merging_gain": ["unmerged_loops"],
    "call_elements": ["inlined_ops"],
    "taped_iteration_bytes": ["tape_bytes"],
    "batch_last_ratio": ["chunk_lengths"],
    "incidental_code": ["incidental_ratio"],
    "incidental_matrix": ["incidental_code"],
    "shared_product_work": ["incidental_code"],
    "unrolled_loop_ops": ["scalar_sizes"],
    "thin_side": ["tiled_side", "panelled_depth"],
    "streamed_rows": ["tiled_side"],
    "panelled_depth": ["tiled_side", "thin_side"],
    "panelled_elements": ["tiled_side", "thin_side"],
    "shared_scatter": ["task_work"],
    "crowded_scatter": ["task_work", "shared_scatter"],
    "threaded_iterations": ["task_work", "scalar_sizes", "unrolled_iterations"],
    "part_work": ["part_ops"],
    "most_tasks": ["task_work"],
    "most_array_tasks": ["task_work"],
    "many_loops": ["scalar_sizes", "unrolled_iterations"],
    "short_loop": ["scalar_sizes", "unrolled_iterations", "many_loops"],
    "scalar_loop": ["scalar_sizes", "unrolled_iterations", "many_loops"],
}


def test_the_fuzzer_lowers_every_threshold():
    assert {field.name for field in dataclasses.fields(Thresholds)} == LOWERED.keys()


@pytest.mark.parametrize("name", LOWERED)
def test_a_lowered_threshold_takes_effect(name):
    function, args, stage, sign = EFFECTS[name]

    def signs(*lowered):
        with compiling_for(machine_with(4, True), [*PREREQUISITES.get(name, ()), *lowered]):
            return len(re.findall(sign, wg.jit(function).ir(*args, stage=stage)))

    assert signs(name) > signs()
