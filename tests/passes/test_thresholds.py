"""Each threshold that the fuzzer lowers sends a small program down the path that it is meant to."""

import dataclasses
import re

import numpy as np
import pytest
from fuzzing.machines import LOWERED, compiling_for, machine_with

import wengert as wg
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


def twins(x, y):
    x *= x
    y *= y


def twins_among_others(x, y, z):
    twins(x, y)
    for k in tuple(range(30)):
        z = z * z + k
    return z


def converges(c):
    while c > 1:
        c *= 0.5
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


MAPPED = wg.vmap(layers, (0, None))
LONG, SQUARE, LARGE = np.ones(100), np.ones((8, 8)), np.ones((16, 16))
EFFECTS = {  # a function, its arguments, a stage, and what its text has more of
    "inlined_ops": (lambda c: series(series(series(c))), [0.5], "optimized", "wg.call"),
    "recomputed_work": (wg.grad(product_of_sums), [ROWS], "differentiated", r"tensor<64xf64>"),
    "shared_matrix": (MAPPED, [np.ones((64, 8)), SQUARE], "optimized", "ak,kj->aj"),
    "chunk_lengths": (MAPPED, [np.ones((64, 16)), LARGE], "optimized", r"tensor<2x16xf64>"),
    "chunked_samples": (layers, [np.ones((64, 16)), LARGE], "optimized", "wg.map"),
    "scalar_sizes": (lambda x: x * x, [np.ones(12)], "loops", "vector<"),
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
    "unshared_loops": (twins, [LONG, LONG.copy()], "loops", "wg.call"),
    "sharing_gain": (twins_among_others, [LONG, LONG.copy(), 0.5], "loops", "wg.call"),
    "staged_iterations": (recurrence, [0.5], "parsed", "wg.for"),
    "outlined_ops": (lambda c: short(short(c)), [0.5], "parsed", "wg.call"),
    "inlined_expansions": (lambda c: np.exp(np.exp(c)), [0.5], "llvm", "define "),
    "register_life": (across_branches, [V, 0.5], "llvm", "alloca"),
    "unpolled_work": (counts, [0.5], "llvm", "load (atomic|volatile)"),
    "strip_iterations": (converges, [0.5], "llvm", r"i64 .*, 4\b"),
}
PREREQUISITES = {
    "chunked_samples": ["chunk_lengths"],
    "unrolled_iterations": ["scalar_sizes"],
    "unrolled_ops": ["scalar_sizes"],
    "stored_terms": ["stored_term_work"],
    "sharing_gain": ["unshared_loops"],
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
