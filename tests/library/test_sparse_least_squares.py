"""Sparse least squares against the dense solver, and its Cholesky factorisation against NumPy."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg
from wengert import Status
from wengert.library.derivatives.blocks import blockwise, copies_needed
from wengert.library.solvers.cholesky import layout, numeric


@wg.jit
def solve_normal(indptr, indices, values, damping, diagonal, b):
    """Slices keep the lengths open, so that one compilation serves every matrix."""
    indptr, indices, values, damping, diagonal, b = (
        x[1 : int(x[0]) + 1] for x in (indptr, indices, values, damping, diagonal, b)
    )
    found = layout.layout_of(indptr, indices, len(b))
    factor = numeric.factorize(found, values, damping, diagonal)
    return numeric.solve(found, factor.elements, b), factor.is_pinned


def solved(matrix, damping, b):
    matrix = scipy.sparse.csr_array(matrix).sorted_indices()
    diagonal = (matrix**2).sum(0) + damping
    arrays = matrix.indptr.astype(int), matrix.indices.astype(int), matrix.data, damping, diagonal, b
    return solve_normal(*(np.concatenate([[len(x)], x, np.zeros(40_000 - len(x), x.dtype)]) for x in arrays))


@pytest.mark.thorough
def test_the_factorisation_of_random_patterns():
    random = np.random.default_rng(0)
    for _ in range(150):
        nodes, groups = random.integers(1, 60, 2)
        blocks = random.random((groups, nodes)) < random.choice([0.02, 0.1, 0.5])
        pattern = blocks.repeat(random.integers(0, 4, groups), 0).repeat(random.integers(1, 6, nodes), 1)
        matrix = random.permutation(pattern * random.normal(size=pattern.shape))[
            :, random.permutation(pattern.shape[1])
        ]
        damping, b = random.uniform(0.1, 1, (2, matrix.shape[1]))
        x, is_pinned = solved(matrix, damping, b)
        assert_allclose(x, np.linalg.solve(matrix.T @ matrix + np.diag(damping), b), rtol=1e-9, atol=1e-12)
        assert not is_pinned.any()
        x, is_pinned = solved(matrix, 0 * damping, matrix.T @ matrix @ b)
        assert np.sum(~is_pinned) == (np.linalg.matrix_rank(matrix) if matrix.size else 0)
        assert_allclose(matrix @ x, matrix @ b, atol=1e-3)  # the columns that are kept may be nearly dependent


@pytest.mark.thorough
def test_many_rows_of_one_pattern_and_a_wide_supernode():
    matrix, b = np.random.default_rng(1).normal(size=(200, 190)), np.ones(190)
    assert_allclose(solved(matrix, b, b)[0], np.linalg.solve(matrix.T @ matrix + np.eye(190), b), rtol=1e-9)


def test_points_are_eliminated_before_their_cameras():
    """The factor then grows with the observations, and not with their square."""
    points = np.arange(2000).repeat(3)
    cameras = (points + np.tile([0, 1, 2], 2000)) % 10
    columns = np.stack([cameras, 10 + points], 1).ravel()
    found = layout.analyse(np.arange(0, len(columns) + 1, 2), columns, 2010)
    assert found.panels[-1, 0] < 10 * len(columns)


_random = np.random.default_rng(2)
COUNT = 150
TAILS = np.concatenate([np.arange(COUNT - 1), _random.integers(0, COUNT, 100), [7]])
HEADS = np.concatenate([np.arange(1, COUNT), _random.integers(0, COUNT, 100), [7]])
TRUTH = np.cumsum(_random.normal(size=(COUNT, 3)) * [1, 1, 0.2], 0)


def relative(tail, head):
    (dx, dy, turn), c, s = (head - tail).T, np.cos(tail[:, 2]), np.sin(tail[:, 2])
    return np.stack([c * dx + s * dy, c * dy - s * dx, turn], 1)


SEEN = relative(TRUTH[TAILS], TRUTH[HEADS]) + 0.05 * _random.normal(size=(len(TAILS), 3))
START = TRUTH + 0.3 * _random.normal(size=TRUTH.shape)


def graph(poses, seen):
    return relative(poses[TAILS], poses[HEADS]) - seen, poses[0] - TRUTH[0]


def spread(seen, residual=graph, **options):
    fit = wg.least_squares(residual, START, args=(seen,), **options)
    return np.sum(fit.x[:, :2] ** 2), fit


def agrees_with_dense(rtol=1e-8, **options):
    (slopes, fit), (expected, dense) = (
        wg.grad(lambda seen, sparse=sparse: spread(seen, sparse=sparse, **options), has_aux=True)(SEEN)
        for sparse in (True, False)
    )
    assert fit.success
    assert_allclose(fit.x, dense.x, atol=1e-8)
    assert_allclose(fit.fun[0], dense.fun[0], atol=1e-8)
    assert_allclose(slopes, expected, atol=rtol * np.abs(expected).max())


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"backward": "unroll"},
        {"backward": "truncated"},
        {"backward": "dlm", "rtol": 1e-5},
        {"detach": "jacobian"},
        {"method": "gn"},
        {"loss": "cauchy", "f_scale": 0.1, "blocks": True},
        {"bounds": (-np.inf, TRUTH.max() - 1)},
    ],
    ids=str,
)
def test_a_pose_graph(options):
    agrees_with_dense(**options)


@pytest.mark.thorough
def test_a_long_row_fixes_the_gauge_and_does_not_fill_the_factor():
    count = 50_000
    rises = np.sin(np.arange(count - 1.0))

    def last(rises):
        fit = wg.least_squares(lambda h: (np.diff(h) - rises, np.mean(h)), np.zeros(count), sparse=True)
        return fit.x[-1], fit

    slopes, fit = wg.grad(last, has_aux=True)(rises)
    heights = np.cumsum(np.append(0, rises))
    assert fit.success
    assert_allclose(fit.x, heights - heights.mean(), atol=1e-8)
    assert_allclose(slopes, np.arange(1, count) / count, atol=1e-6)


@pytest.mark.thorough
def test_a_batch_runs_in_threads_and_a_failure_stays_alone():
    batch = SEEN + 0.01 * np.random.default_rng(3).normal(size=(16, *SEEN.shape))
    batch[3, 0, 0] = np.nan
    one = wg.grad(lambda seen: spread(seen, sparse=True), has_aux=True)
    text = wg.vmap(one).ir(batch, stage="loops").rpartition("wg.func")[2]
    assert "loop.callback" not in text[text.index("loop.tasks") :]
    slopes, fits = wg.vmap(one)(batch)
    assert_array_equal(fits.status, np.where(np.arange(16) == 3, Status.NOT_FINITE, Status.CONVERGED))
    assert np.isnan(slopes[3]).any()
    assert_allclose(slopes[5], one(batch[5])[0], rtol=1e-7, atol=1e-7)


@pytest.mark.thorough
def test_a_second_derivative_and_single_precision():
    slopes, along = wg.grad(lambda seen: spread(seen, sparse=True)[0]), np.cos(SEEN)
    expected = (slopes(SEEN + 1e-6 * along) - slopes(SEEN - 1e-6 * along)) / 2e-6
    assert_allclose(wg.jvp(slopes, (SEEN,), (along,))[1], expected, atol=1e-6 * np.abs(expected).max())
    rises = np.float32([1, 2, 3])
    fit = wg.least_squares(lambda h: np.diff(h, prepend=np.float32(0)) - rises, np.zeros(3, np.float32), sparse=True)
    assert fit.success and fit.x.dtype == np.float32
    assert_allclose(fit.x, [1, 3, 6], rtol=1e-6)


@pytest.mark.thorough
def test_each_gather_reads_a_copy_and_the_entries_are_the_jacobians():
    def f(x):
        poses = np.tanh(x).reshape(-1, 3)
        return np.concatenate([relative(poses[TAILS], poses[HEADS]).ravel(), x[:3] * x[3:6]])

    @wg.jit
    def by_blocks(x):
        found = blockwise(f, x)
        return copies_needed(f, x), (found.entries(x), found.indices, found.indptr)

    count, parts = by_blocks(START.ravel())
    assert count == 3
    assert_allclose(scipy.sparse.csr_array(parts).toarray(), wg.jacobian(f)(START.ravel()), atol=1e-15)


@pytest.mark.thorough
def test_a_loss_of_blocks_is_that_of_their_norms():
    seen = np.vstack([np.random.default_rng(4).normal(size=(9, 2)), [[40, 0.5]]])

    def centre(seen):
        return wg.least_squares(lambda c: c - seen, np.zeros(2), loss="cauchy", f_scale=2, blocks=True)

    def by_scipy(seen):
        return scipy.optimize.root(
            lambda c: (c - seen).T @ (1 / (4 + np.sum((c - seen) ** 2, 1))), np.zeros(2), tol=1e-14
        ).x

    fit = centre(seen)
    assert_allclose(fit.x, by_scipy(seen), rtol=1e-9)
    assert_allclose(fit.cost, 2 * np.sum(np.log1p(np.sum((fit.x - seen) ** 2, 1) / 4)))
    step = 1e-5 * np.cos(seen)
    expected = (by_scipy(seen + step) - by_scipy(seen - step)) / 2
    assert_allclose(wg.jvp(lambda seen: centre(seen).x, (seen,), (step,))[1], expected, rtol=1e-6)
    as_complex = wg.least_squares(lambda c: (c - seen @ [1, 1j])[:, None], 0j, loss="cauchy", f_scale=2, blocks=True)
    assert_allclose(as_complex.x, fit.x @ [1, 1j], rtol=1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize("sparse", [False, True])
def test_blocks_of_the_covariance_and_their_slopes(sparse):
    def blocks(poses):
        return wg.covariance(graph, poses, (SEEN,), of=lambda p: p[[3, -1]], sparse=sparse)

    def by_numpy(poses):
        jacobian = np.vstack([part.reshape(-1, poses.size) for part in wg.jacobian(graph)(poses, SEEN)])
        return np.linalg.inv(jacobian.T @ jacobian).reshape(COUNT, 3, COUNT, 3)[[3, -1], :, [3, -1]]

    assert_allclose(blocks(START), by_numpy(START), rtol=1e-7)
    step = 1e-4 * np.cos(START)
    expected = np.sum(by_numpy(START + step) - by_numpy(START - step)) / 2
    assert_allclose(np.vdot(wg.grad(lambda poses: np.sum(blocks(poses)))(START), step), expected, rtol=1e-4)


@pytest.mark.thorough
def test_the_covariance_of_what_a_gauge_touches_is_nan():
    found = wg.covariance(lambda h: np.roll(h, 1) - h, np.zeros(3), of=lambda h: np.array([h[1] - h[0], h[2]]))
    assert_allclose(found, [[2 / 3, np.nan], [np.nan, np.nan]])
