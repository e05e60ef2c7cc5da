"""Matrix products on each of their routes: plain loops, register tiles and BLAS."""

import itertools
import re

import batch_programs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slope

import wengert as wg
from wengert.passes.thresholds import Thresholds, using


def layouts(a, b, a_flipped, b_flipped):
    return a @ b, a_flipped.T @ b, a @ b_flipped.T, (b_flipped @ a_flipped).T


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "by_blas"),
    [
        (30, 3, 9, np.float64, False),
        (37, 11, 13, np.float64, False),
        (64, 8, 64, np.float64, False),
        (5, 300, 6, np.float32, False),
        (70, 81, 67, np.float64, False),
        (70, 81, 67, np.float32, False),
        (7, 301, 1003, np.float64, False),
        (32, 2050, 131, np.float32, False),
        (70, 2050, 67, np.float64, True),
        (70, 2050, 67, np.float32, True),
    ],
)
def test_every_layout_matches_numpy(rows, depth, columns, dtype, by_blas):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(rows, depth)).astype(dtype), random.normal(size=(depth, columns)).astype(dtype)
    arguments = a, b, a.T.copy(), b.T.copy()
    compiled = wg.jit(layouts)
    assert ("loop.gemm" in compiled.ir(*arguments, stage="loops")) == by_blas
    for product in compiled(*arguments):
        assert_allclose(product, a @ b, atol=(1000 + depth) * np.finfo(dtype).eps, strict=True)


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


def mixture(roots, means, x):
    white = np.einsum("kij,nkj->nki", roots, x[:, None, :] - means)
    scores = -0.5 * np.sum(white**2, axis=-1)
    top = np.max(scores, axis=1, keepdims=True)
    return np.sum(top[:, 0] + np.log(np.sum(np.exp(scores - top), axis=1)))


def two_phases(w, b, x):
    """The mean mixes the samples, so a second map has to follow the first."""
    hidden = np.tanh(x @ w.reshape(-1, 9).T + b.ravel())
    centred = hidden - hidden.mean(axis=0)
    return np.sqrt(np.sum((centred[:, ::2].T ** 2) * x[:, 0])) ** 2 + hidden[3, 4]


def pairwise(w, b, x):
    """Both axes of the product are the batch."""
    features = np.sin(x @ w.reshape(-1, 9).T)
    return np.sum(np.cos(features @ features.T)) / len(x) + np.sum(b)


def penalised(w, b, x):
    def model(sample):
        return np.tanh(w.reshape(-1, 9) @ sample + b.ravel()) @ w.reshape(-1, 9)

    y, jacobian = wg.batched_jacobian(model, primal=True)(x)
    return np.sum((y - x) ** 2) + np.sum(jacobian**2)


@pytest.mark.parametrize(
    ("loss", "count"), [(mixture, 1000), (mixture, 1031), (two_phases, 2048), (pairwise, 600), (penalised, 520)]
)
def test_code_on_whole_batches_is_done_in_chunks(loss, count):
    random = np.random.default_rng(5)
    primals = 0.3 * random.normal(size=(7, 9, 9)), random.normal(size=(7, 9)), random.uniform(0.1, 1, (count, 9))
    plain = loss if loss is not penalised else wg.jit(loss)
    value, gradients = wg.value_and_grad(loss, (0, 1, 2))(*primals)
    assert_allclose(value, plain(*primals), rtol=1e-12)
    for k, gradient in enumerate(gradients):
        direction = random.normal(size=gradient.shape)
        moved = slope(lambda t: plain(*primals[:k], primals[k] + t * direction, *primals[k + 1 :]))  # noqa: B023
        assert_allclose(np.vdot(gradient, direction), moved, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1024, 8, 64), (33, 40, 9)])
def test_tiles_keep_a_zero_cotangent_zero_through_an_infinity(shape):
    count, depth, width = shape
    random = np.random.default_rng(6)
    x, w = random.normal(size=(count, depth)), random.normal(size=(depth, width))
    x[5], keep = np.inf, np.arange(count) != 5
    gradient = wg.grad(lambda w: np.sum(np.where(keep[:, None], np.sin(x @ w), 0)))(w)
    assert_allclose(gradient, x[keep].T @ np.cos(x[keep] @ w), atol=1e-11)


@pytest.mark.parametrize("seed", range(21, 25))
def test_a_generated_program_on_whole_batches(seed):
    batch_programs.check(seed)


def test_very_many_products_are_left_to_blas():
    def power(a, count):
        for _ in tuple(range(count)):
            a = np.tanh(a @ a)
        return a

    a, compiled = np.random.default_rng(0).normal(size=(16, 16)) / 8 + np.eye(16), wg.jit(power)
    assert [("loop.gemm" in compiled.ir(a, count, stage="loops")) for count in (2, 49)] == [False, True]
    np.testing.assert_allclose(compiled(a, 49), power(a, 49), atol=1e-9)


def test_unrolling_stops_at_a_budget():
    def size(budget):
        with using(Thresholds(unrolled_ops=budget)):
            compiled = wg.jit(lambda x, a: np.tanh(x @ a) @ a)
            np.testing.assert_allclose(compiled(x, a), np.tanh(x @ a) @ a)
            return len(compiled.ir(x, a, stage="loops").splitlines())

    x, a = np.ones((20, 4)), np.arange(16.0).reshape(4, 4) / 50
    assert size(0) < size(1000)


@pytest.mark.parametrize("mode", [wg.jacfwd, wg.jacrev])
@pytest.mark.parametrize("side", [20, 100])
def test_a_jacobians_seeds_are_not_multiplied(mode, side):
    matrix = np.random.default_rng(0).normal(size=(side, side))
    matrix[1, 2], matrix[3, 0] = np.inf, np.nan
    jacobian, x = mode(lambda x, a: a @ x), np.ones(side)
    assert_allclose(jacobian(x, matrix), matrix, rtol=0)
    assert "chain=true" not in jacobian.ir(x, matrix)
