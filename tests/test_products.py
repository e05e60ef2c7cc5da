"""Matrix products on each of their routes: plain loops, register tiles and BLAS."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg


def layouts(a, b, a_flipped, b_flipped):
    return a @ b, a_flipped.T @ b, a @ b_flipped.T, (b_flipped @ a_flipped).T


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "by_blas"),
    [
        (30, 3, 9, np.float64, False),
        (37, 11, 13, np.float64, False),
        (64, 8, 64, np.float64, False),
        (5, 300, 6, np.float32, False),
        (70, 81, 67, np.float64, True),
        (70, 81, 67, np.float32, True),
    ],
)
def test_every_layout_matches_numpy(rows, depth, columns, dtype, by_blas):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(rows, depth)).astype(dtype), random.normal(size=(depth, columns)).astype(dtype)
    arguments = a, b, a.T.copy(), b.T.copy()
    compiled = wg.jit(layouts)
    assert ("loop.gemm" in compiled.ir(*arguments, stage="loops")) == by_blas
    for product in compiled(*arguments):
        assert_allclose(product, a @ b, atol=1000 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("side", [12, 80])
def test_run_time_lengths_on_every_side(side):
    def selected(a, b, keep):
        return a[keep] @ b, a[:, keep] @ b[keep], a @ b[:, keep]

    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, side, side))
    compiled = wg.jit(selected)
    for count in (0, 1, 7, side):
        keep = random.permutation(side) < count
        for ours, expected in zip(compiled(a, b, keep), selected(a, b, keep), strict=True):
            assert_allclose(ours, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("hidden", [48, 300])
def test_a_wide_model_in_whole_and_partial_chunks(hidden):
    random = np.random.default_rng(2)
    w, v = random.normal(size=(hidden, 6)), random.normal(size=(5, hidden))
    jacobian = wg.batched_jacobian(lambda x: v @ np.tanh(w @ x))
    for count in (0, 3, 128, 1031):
        x = random.normal(size=(count, 6))
        assert_allclose(jacobian(x), np.einsum("oh,bh,hi->boi", v, np.cosh(x @ w.T) ** -2, w), atol=1e-11)
    assert jacobian.cache_info().compiles == 1


@pytest.mark.parametrize("axis", [0, -1])
def test_a_wide_model_writes_its_chunks_straight_into_the_results(axis):
    w = np.random.default_rng(3).normal(size=(48, 6))
    jacobian = wg.batched_jacobian(lambda x: w.T @ np.tanh(w @ x), batch_axis=axis, primal=True)
    x = np.random.default_rng(4).normal(size=(200, 6))
    y, matrices = (np.moveaxis(part, axis, 0) for part in jacobian(np.moveaxis(x, 0, axis)))
    assert_allclose(y, np.tanh(x @ w.T) @ w, atol=1e-12)
    assert_allclose(matrices, np.einsum("ho,bh,hi->boi", w, np.cosh(x @ w.T) ** -2, w), atol=1e-11)
    lines = jacobian.ir(np.moveaxis(x, 0, axis), stage="loops").splitlines()
    results = re.findall(r"%\w+", lines[-3])
    before_the_chunks = itertools.takewhile(lambda line: "loop.tasks" not in line, lines)
    last_allocated = [line.split()[0] for line in before_the_chunks if "loop.alloc" in line][-2:]
    assert set(last_allocated) <= set(results)
