"""`scipy.sparse` in compiled code: the matrices that it gives, assembly in loops, and the solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_same, close, program, quietly, slope, table, together
from scipy.sparse import linalg
from sparse_programs import PROGRAMS
from tables.sparse_matrices import SAMPLES

import wengert as wg
from wengert.library.registry import REGISTRY
from wengert.library.scipy.sparse import structure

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
    "sharing": """
        a = csr.copy(); b, c, d, e = a.T, a.tocoo(), a.tocsc(), a[:, :]; a *= 2; b, c, d, e
        a = csr.tolil(); b, c, d = a.T, a.tocsr(), scipy.sparse.lil_matrix(a); a[0, 0] = 1; b, c, d
    """,
    "storage": """
        csr.getnnz(1), dok.getnnz(), len(dok), csc.size, csr[..., 1], np.linalg.inv((csr.T @ csr).todense()[:2, :2])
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


def chain(k):
    """Springs in a row, between two walls."""
    return sp.diags([-k[1:-1], k[:-1] + k[1:], -k[1:-1]], [-1, 0, 1], format="csc")


STIFFNESS = np.linspace(1, 2, 13)
LOAD = np.cos(np.arange(12.0))


def assembled(k, matrix, steps):
    for e in range(steps):
        i = e % 11
        matrix[i, i] += k[i]
        matrix[i + 1, i] = matrix[i + 1, i] - k[i] * matrix[i, i]
        matrix[i : i + 2, i : i + 2] += np.eye(2) * k[i + 1]
    return np.sum(np.sin(matrix @ LOAD))


@pytest.mark.parametrize("cls", [sp.lil_matrix, sp.dok_array, sp.csr_matrix, sp.csc_array])
def test_assembly_stays_a_loop(cls, hurried):
    def f(k):
        return assembled(k, cls((12, 12)), 40) / 100

    direction = np.sin(np.arange(13.0))
    assert wg.jit(f).ir(STIFFNESS, stage="parsed").count("\n") < 1000
    close(wg.grad(f)(STIFFNESS) @ direction, slope(lambda t: f(STIFFNESS + t * direction), 1e-5), 1e-6)


@pytest.mark.parametrize("start", [lambda: sp.lil_matrix((12, 12)), lambda: sp.coo_matrix((12, 12)), lambda: 0])
def test_a_sum_that_changes_format_stays_a_loop(start, hurried):
    def f(k):
        total = start()
        for e in range(200):
            total = total + sp.coo_matrix(([k[e % 12]], ([e % 12], [e % 7])), (12, 12))
        return total @ LOAD

    assert "wg.for(%c19" in wg.jit(f).ir(STIFFNESS, stage="parsed")
    close(wg.jit(f)(STIFFNESS), f(STIFFNESS))


def test_repeated_sums_do_not_grow(hurried):
    def f(k):
        matrix = sp.triu(chain(k)).tocsr()
        for _ in range(300):
            matrix = 0.9 * matrix + 0.1 * matrix.T
        return LOAD @ (matrix @ LOAD)

    close(wg.grad(f)(STIFFNESS), wg.grad(lambda k: LOAD @ np.triu(chain(k).toarray()) @ LOAD)(STIFFNESS))


@pytest.mark.parametrize(
    "through",
    [
        lambda a: sp.csr_array(a),
        lambda a: sp.lil_array(a)[:, :],
        lambda a: sp.csr_array(a + 1) - sp.csr_array(np.ones((2, 2))),
        lambda a: sp.csr_array(a) @ sp.eye_array(2),
        lambda a: sp.coo_array(((b := sp.csr_array(a).tocoo()).data, (b.row, b.col)), (2, 2)),
    ],
)
def test_an_entry_that_is_zero_keeps_its_slope(through):
    def f(c):
        return through(np.array([[2.0, c], [c, 3.0]])) @ np.array([1.0, 2.0])

    close(wg.jacobian(f)(0.0), [2, 1])


@pytest.fixture
def factorisations(monkeypatch):
    REGISTRY.table()  # it must find the real one first
    calls, real = [], linalg.splu
    monkeypatch.setattr(linalg, "splu", lambda *args, **options: calls.append(1) or real(*args, **options))
    return calls


@pytest.mark.parametrize("solver", [linalg.factorized, lambda a: lambda b: linalg.spsolve(a, b)])
def test_a_factorisation_is_made_once(solver, factorisations, hurried):
    def f(k):
        first, second, u = solver(chain(k) + sp.eye(12)), solver(chain(k**2) + sp.eye(12)), LOAD
        for _ in range(50):
            u = np.sin(second(first(u) + 1))
        return u @ u

    k = STIFFNESS + np.random.default_rng().random()  # so that no earlier factors serve
    gradient = wg.grad(f)(k)
    assert len(factorisations) == 2
    close(gradient @ k, slope(lambda t: f(k + t * k)), 1e-6)


@pytest.mark.parametrize("solver", [linalg.factorized, lambda a: linalg.splu(a).solve, lambda a: linalg.spilu(a).solve])
def test_factors_from_outside(solver, hurried):
    slopes = wg.jacobian(lambda b, solve: solve(b))
    for matrix in (sp.triu(chain(STIFFNESS)).tocsc()[::-1], chain(STIFFNESS**2)):
        close(slopes(LOAD, solver(matrix)), solver(matrix)(np.eye(12)))


def test_a_matrix_from_outside_is_read_ahead_of_the_loop():
    def f(u, matrix):
        for _ in range(100):
            u = np.sin(matrix @ u)
        return u

    for format in ("csr", "dia", "lil"):
        matrix = chain(STIFFNESS / 9).asformat(format)
        assert "wg.check" not in wg.jit(f).ir(LOAD, matrix, stage="parsed").partition("wg.for(%c100")[2]
        close(wg.jit(f)(LOAD, matrix), f(LOAD, matrix))


def test_the_structure_is_found_once(monkeypatch, hurried):
    square, searches, real = wg.jit(lambda k: (chain(k) @ chain(k)).sum()), [], np.unique
    square(STIFFNESS)
    monkeypatch.setattr(structure, "merging", lambda *args: searches.append(1) or real(*args))
    close(square(2 * STIFFNESS), (chain(2 * STIFFNESS) ** 2).sum())
    assert not searches


SOLVERS = {
    "spsolve": linalg.spsolve,
    "splu": lambda a, b: linalg.splu(a).solve(b, "H"),
    "cg": lambda a, b: linalg.cg(a, b, x0=b, rtol=1e-13, M=sp.diags(1 / a.diagonal()))[0],
    "minres": lambda a, b: linalg.minres(a, b, rtol=1e-13)[0],
    "bicgstab": lambda a, b: linalg.bicgstab(a, b, rtol=1e-13, M=linalg.LinearOperator(a.shape, linalg.spilu(a).solve))[
        0
    ],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_every_mode_agrees_with_a_dense_solve(name, hurried):
    def derivatives(solve):
        def f(p):
            return np.sum(np.sin(solve(chain(p[:13]), p[13:]) + 1))

        both = wg.jit(lambda p: (wg.jacfwd(f)(p), wg.jacrev(wg.grad(f))(p)))
        return [*both(np.r_[STIFFNESS, LOAD]), *both(np.r_[STIFFNESS, 0 * LOAD])]

    expected = derivatives(lambda a, b: np.linalg.solve(a.toarray(), b))
    for ours, theirs in zip(derivatives(SOLVERS[name]), expected, strict=True):
        close(ours, theirs, 1e-7)


def test_failures_are_scipys(hurried):
    floating = np.r_[0, np.ones(11), 0]

    @wg.jit
    def attempt(k):
        try:
            return linalg.splu(chain(k)).solve(LOAD)
        except RuntimeError:
            return np.zeros(12)

    assert not attempt(floating).any() and attempt(STIFFNESS).all()
    with pytest.warns(linalg.MatrixRankWarning):
        assert np.isnan(wg.jit(lambda k: linalg.spsolve(chain(k), 0 * LOAD))(floating)).all()

    def cut_short(k):
        x, info = linalg.cg(chain(k), LOAD, maxiter=2)
        return x @ x, info

    (value, info), gradient = wg.value_and_grad(cut_short, has_aux=True)(STIFFNESS)
    close([value, info], cut_short(STIFFNESS))
    assert info == 2 and np.isnan(gradient).all()
    with pytest.raises(wg.CompileError, match="incomplete factorisation has no derivative"):
        wg.grad(lambda k: linalg.spilu(chain(k)).solve(LOAD)[0])(STIFFNESS)


def membrane(p):
    """At `p = 0` its second and third eigenvalues are equal."""
    line = chain(np.ones(5))
    return (sp.kronsum(line, line) + sp.diags(p[0] * np.sin(np.arange(16.0)) + p[1] * np.arange(16) / 16)).tocsc()


@pytest.mark.parametrize("of", [lambda w, v: np.sum(w**2), lambda w, v: v[1] / w @ v[6]])
def test_equal_eigenvalues(of):
    def dense(p):
        w, v = np.linalg.eigh(membrane(p).toarray())
        return of(w[:3], v[:, :3])

    def sparse(p):
        return of(*linalg.eigsh(membrane(p), 3, sigma=0))

    direction = np.array([0.6, -0.8])
    gradient, product = wg.jvp(wg.grad(sparse), (np.zeros(2),), (direction,))
    close(gradient @ direction, slope(lambda t: dense(t * direction)), 1e-6)
    close(product @ direction, slope(lambda s: slope(lambda t: dense((s + t) * direction), 1e-3), 1e-3), 1e-4)


def test_a_vector_whose_twin_is_left_out_has_no_slope():
    assert np.isnan(wg.grad(lambda p: linalg.eigsh(membrane(p), 2, sigma=0)[1][3, 1] ** 2)(np.zeros(2))).all()


@pytest.mark.parametrize("which", ["LM", "SM", "SA", "BE"])
def test_eigenvalues_alone_keep_scipys_order(which, hurried):
    def f(k):
        return linalg.eigsh(chain(k) - 2 * sp.eye(12), 4, which=which, return_eigenvectors=False)

    close(
        wg.jvp(f, (STIFFNESS,), (STIFFNESS**2,)), [f(STIFFNESS), slope(lambda t: f(STIFFNESS + t * STIFFNESS**2))], 1e-7
    )


def test_eigenvectors_have_the_same_signs_under_a_derivative(hurried):
    def modes(k):
        return linalg.eigsh(chain(k), 3, M=sp.diags(k[1:]), sigma=0)[1]

    close(wg.vjp(modes, STIFFNESS)[0], wg.jit(modes)(STIFFNESS))


def test_a_hermitian_matrix(hurried):
    def f(k):
        hopping = sp.diags([1j * k[:11], k[3:]], [1, 2])
        w, v = linalg.eigsh(chain(k) + hopping + hopping.conj().T, 2, which="SA")
        return np.min(w) + np.abs(v[:, np.argmin(w)]) ** 2 @ LOAD

    close(wg.grad(f)(STIFFNESS) @ STIFFNESS**2, slope(lambda t: f(STIFFNESS + t * STIFFNESS**2)), 1e-6)


def bratu(u, load):
    return np.diff(np.r_[0, u, 0], 2) + load * np.exp(u)


def test_newtons_method_with_a_sparse_jacobian(hurried):
    def peak(load):
        u = np.zeros(30)
        for _ in range(20):
            r, jacobian = wg.sparse_jacobian(bratu, primal=True)(u, load)
            u = u - linalg.spsolve(jacobian, r)
        return u[15]

    loads = np.array([0, 2e-3])
    values, slopes = wg.vmap(wg.value_and_grad(peak))(loads)
    close(values, [peak(load) for load in loads])
    close(slopes, [slope(lambda t, load=load: peak(load + t), 1e-6) for load in loads], 1e-6)


def test_a_sparse_hessian_and_a_pattern_inside_compiled_code(hurried):
    def energy(u):
        return np.sum(bratu(u, 0.5) ** 2)

    def f(u):
        hessian = wg.sparse_hessian(energy)(u)
        return (hessian + sp.eye_array(12)).multiply(hessian).sum(), (hessian, wg.sparsity(bratu, u, 1.0))

    def dense(u):
        return np.sum((wg.hessian(energy)(u) + np.eye(12)) * wg.hessian(energy)(u))

    assert_same_matrices(wg.jit(f)(LOAD), f(LOAD))
    close(wg.grad(lambda u: f(u)[0])(LOAD), wg.grad(dense)(LOAD))


def test_a_given_pattern_inside_compiled_code(hurried):
    total = wg.jit(lambda u, pattern: wg.sparse_jacobian(bratu, pattern=pattern)(u, 0.5).sum())
    pattern = chain(STIFFNESS).toarray()
    close(total(LOAD, sp.csr_array(pattern)), wg.jacobian(bratu)(LOAD, 0.5).sum())
    close(total(LOAD, pattern), wg.jacobian(bratu)(LOAD, 0.5).sum())
    with pytest.raises(ValueError, match="leaves out"):
        total(LOAD, np.triu(pattern))
    with pytest.raises(wg.CompileError, match="make it outside"):
        wg.jit(lambda u: wg.sparse_jacobian(np.sin, pattern=sp.eye(12))(u))(LOAD)
