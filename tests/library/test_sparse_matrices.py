"""`scipy.sparse` in compiled code: the matrices that it gives, assembly in loops, and the solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_same, close, program, quietly, slope, table, together
from sparse_programs import PROGRAMS
from tables.sparse_matrices import SAMPLES

import wengert as wg

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")]

MATRICES = {
    "arithmetic": """
        csr + csc, csc - csr, coo + dia, dok + csr, lil - lil, -dia, 2 * lil, csc / 4, coo.T, lil.T, 0 + csr
        csr @ csc.T, csc.T @ coo, csr * csr.T, csc * csc, csc * m, csc * v[:4], csr.multiply(v[:3, None])
        (csr.T @ csr) ** 2
        abs(coo - dia), (csc + csc) ** -1, csr.sqrt(), (csr * 1j).conj(), (csr * 1j).imag, csc > 2
        csr.astype(np.float32)
        csr.maximum(coo), (csr - coo).minimum(0), csc != coo, scipy.sparse.linalg.inv(csc @ csc.T + scipy.sparse.eye(3))
        csr + m, m - csc, csr.todense(), csc.todense(), sum([csr, csr]), csc / (1 + v[:4] ** 2)
    """,
    "reductions": """
        csr.sum(), csr.sum(0), csr.sum(axis=1), csc.sum(-1), coo.sum(0), csr.mean(1), np.sum(csc, axis=0), csc.max()
        csr.min(), csr.trace(1), csr.diagonal(-1), csr.nnz, (csr - csr).nnz, coo.nnz, coo.tocsr().nnz
        int(coo.copy().count_nonzero())
        m / (1 + csr.sum(1)), np.asarray(csr.sum(1)).ravel(), csr.sum(0).A1, np.ravel(csr.sum(1)), csr.sum(1).flatten()
        csr.todense() * csr.sum(0).T, csr.todense()[:, 1], csr.todense()[1], csr.T @ csr.sum(1)
        np.max(csr.sum(1))
    """,
    "reading": """
        csr[1, 2], csc[-1, 1], lil[2, 3], dok[0, 0], (csr + csr)[1, ints[0] * 0], csr[[1, 2], [0, 3]]
        csc[[1, 2], [0, 3]]
        csr[1], csr[:, 1], csr[1, 1:], csr[::-1, ::2], csc[np.ix_([2, 1], [0, 3])], csr.getrow(2), csr.getcol(0)
        csr[1, [2, 0]]
        csr[[1, 1, 2]], csc[:, v[:4] > 0], csr.tolil()[1:, [2, 0]], csr.tolil()[2], csc[:, 1].toarray(), csc[2] @ v[:4]
    """,
    "writing": """
        a = csr.tolil(); a[0] = v[:4]; a[:, 1] = 2; a[[0, 2], [0, 0]] = v[:2]; a[1:, 2:] += sq[:2, :2]; a
        a = lil.copy(); b = a; a += csc; a *= 2; a[1, :] = 0; a[:, [3]] = v[:3, None]; a[0, 0] -= 1; b
        a = csr.copy(); a[0, :] = a[1, :]; a[:, 0] *= 3; a[2, 3] = 7; a.setdiag(1); a /= 2; a
        a = scipy.sparse.dok_matrix((3, 4), dtype=int); a[1, 1] = 2.5; a[1, 1] += 1; a[v[:3] > 0, :] = 4; a
    """,
    "storage": """
        a = coo.tocsr(); a.data, a.indices, a.indptr, (csr.T + csr.T).indptr, csc.tocoo().data
        (2 * csr).tocoo().row
        a = csr + csr; a.data[a.indptr[1] : a.indptr[2]] = 0; b = a.nnz; a.eliminate_zeros(); a.data = a.data + 1; a, b
        a = scipy.sparse.csr_array((v, [3, 0, 0, 1, 2], [0, 1, 3, 5])); v[0] = 2; a.data *= 2; a @ w[:4]
        a = csr.tolil(); a[0, 3] = 1; a[1, 0] = 0; a.nnz, a.tocsc().data, a.tocsr().indices, a.nonzero()[1]
    """,
}


def assert_same_matrices(got, expected):
    assert type(got) is type(expected), f"got {got!r}, expected {expected!r}"
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(got, expected, strict=True):
            assert_same_matrices(ours, theirs)
    elif isinstance(expected, np.ndarray) and expected.dtype == np.int32:  # our indices are always int64
        np.testing.assert_array_equal(got, expected)
    else:
        assert_same(*(x.toarray() if sp.issparse(x) else x for x in (got, expected)))


@pytest.mark.parametrize("group", MATRICES)
def test_results_are_scipys(group, hurried):
    def check(rows):
        function, arguments = program(rows, SAMPLES)
        assert_same_matrices(wg.jit(function)(*arguments()), quietly(function, *arguments()))

    together(check, table(MATRICES[group]))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_practitioners_program(name, hurried):
    function, x = PROGRAMS[name]
    direction = np.random.default_rng(0).normal(size=x.shape) / len(x) ** 0.5
    value, gradient = wg.value_and_grad(function)(x)
    close(value, function(x), 1e-9)
    close(gradient @ direction, slope(lambda t: function(x + t * direction), 1e-3), 1e-5)
