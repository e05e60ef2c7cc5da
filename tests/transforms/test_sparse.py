"""Sparsity patterns, and the sparse Jacobians and Hessians made from them."""

import time

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from oracles import close
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import wengert as wg
from wengert.compiler.frontend.transforms import patterns
from wengert.compiler.sparsity import detection
from wengert.compiler.sparsity.colouring import Pattern, colour
from wengert.library.derivatives.sparse import coloured_pattern, nonzeros
from wengert.library.registry import REGISTRY
from wengert.library.support.host import on_host

pytestmark = pytest.mark.usefixtures("hurried")

N = 20
XS = np.random.default_rng(0).uniform(-1, 1, (6, N))
X = XS[0]
EYE, NEXT, LAST, FULL = np.eye(N), np.eye(N, k=1), np.eye(N, k=-1), np.ones((N, N))
ORDER = np.random.default_rng(1).permutation(N)


def assert_matrix(found, expected):
    assert isinstance(found, scipy.sparse.csr_array)
    found.check_format()
    close(found.toarray(), np.reshape(expected, found.shape), 1e-6 if found.dtype == np.float32 else 1e-11)


def with_entries(matrix, *entries):
    matrix = matrix.copy()
    for place, value in entries:
        matrix[place] = value
    return matrix


# Patterns.


def stencil(u):
    return np.concatenate([u[:1], u[2:] - 2 * u[1:-1] + u[:-2] + np.exp(u[1:-1]), u[-1:]])


def upwind(u):
    """The second arm would read past the end, if the last element were negative."""
    r = np.zeros_like(u)
    for i in range(len(u)):
        if u[i] > 0 or (i == len(u) - 1 and u[i] > -2):
            r[i] = u[i] * (u[i] - u[max(i - 1, 0)])
        else:
            r[i] = u[i] * (u[i + 1] - u[i])
    return r


def stops_early(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        if x[i] > 0.9:
            break
        y[i] = x[i] ** 2
    return y


def settles(x):
    y = x.copy()
    for i in range(len(x)):
        while abs(y[i]) > 0.3:
            y[i] = 0.5 * np.sin(y[i])
    return y


def drifts(x):
    while np.sum(x * x) > 1:
        x = 0.9 * np.append(x[1:], 0.0)
    return x


def overwritten(x):
    y = x * x.sum()
    for i in range(len(x)):
        y[i] = x[i]
    return y


def clipped(x):
    y = x * np.roll(x, -1)
    y[x < 0] = 0.0
    return y[:-1]


def raises_on_one_path(x):
    if x[0] > 5:
        raise ValueError(f"{x[0]} is too large")
    if x[1] > 5:
        return x[np.arange(N) + 10**9] + x[: int(ORDER[0])].sum()
    return x * x


def scattered(x):
    y = np.zeros(N)
    np.add.at(y, ORDER // 2, x)
    return y


def picks_a_row(x):
    rows = x.reshape(4, 5)
    return rows[np.argmax(rows[:, 0])]


def writes_a_row(x):
    rows = np.zeros((4, 5))
    rows[np.argmax(x[:4])] = x[5:10]
    return rows


def flips_the_largest(x):
    pairs = x.reshape(-1, 2).copy()
    for i in range(len(pairs)):
        pairs[i, int(pairs[i, 0] < pairs[i, 1])] *= -1
    return pairs


@wg.custom_jvp
def rounded(x):
    return np.rint(x)


@wg.custom_vjp
def centred(x):
    return x - x.mean()


rounded.defjvp(lambda xs, dxs: (rounded(xs[0]), dxs[0][::-1]))
centred.defvjp(lambda x: (centred(x), None), lambda _, dy: (np.append(0.0, dy[:-1]),))

PATTERNS = {
    "slices": (stencil, with_entries(EYE + NEXT + LAST, ((0, 1), 0), ((-1, -2), 0))),
    "both arms": (upwind, EYE + NEXT + LAST),
    "where on floats": (lambda x: np.where(x > 0, x, x[::-1]), EYE + EYE[::-1]),
    "where on ints": (lambda x: np.where(ORDER < 9, x, x[::-1]), np.where((ORDER < 9)[:, None], EYE, EYE[::-1])),
    "a loop that may break": (stops_early, EYE),
    "a while for each element": (settles, EYE),
    "a while that spreads": (drifts, np.triu(FULL)),
    "overwriting": (overwritten, EYE),
    "a mask that only erases": (clipped, (EYE + NEXT)[:-1]),
    "a mask that selects": (lambda x: np.sum(x[:3][x[:3] > 0]) + x, with_entries(EYE, (np.s_[:, :3], 1))),
    "paths that raise": (raises_on_one_path, EYE),
    "gather": (lambda x: x[ORDER] ** 2, EYE[ORDER]),
    "scatter": (scattered, EYE[:, ORDER // 2]),
    "an unknown index to read": (picks_a_row, np.tile(np.eye(5), 4)),
    "an unknown index to write": (writes_a_row, np.tile(EYE[5:10], (4, 1))),
    "an unknown index in a loop": (flips_the_largest, np.kron(np.eye(N // 2), np.ones((2, 2)))),
    "unknown index arrays": (lambda x: x.reshape(4, 5)[np.arange(4), (x[:4] > 0) * 2], np.kron(np.eye(4), np.ones(5))),
    "running sums": (np.cumsum, np.tril(FULL)),
    "sums along an axis": (lambda x: x.reshape(4, 5).max(1), np.kron(np.eye(4), np.ones(5))),
    "slopes of zero": (lambda x: x + np.floor(x.sum()) + wg.stop_gradient(x[::-1]) + 0.0 * x[0], EYE),
    "a constant matrix": (lambda x: (np.eye(N, k=1) - 2 * np.eye(N)) @ np.sin(x), EYE + NEXT),
    "a matrix of floats": (lambda x: EYE @ x, FULL),
    "products of unknowns": (
        lambda x: x[:4].reshape(2, 2) @ x[4:6],
        [[1, 1, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1]] @ EYE[:6],
    ),
    "a forward rule": (rounded, EYE[::-1]),
    "a backward rule": (centred, NEXT),
    "transforms": (lambda x: wg.vmap(wg.grad(np.prod))(x.reshape(-1, 2)), np.kron(np.eye(N // 2), [[0, 1], [1, 0]])),
    "complex numbers": (lambda x: np.abs(np.exp(x[::2] + 1j * x[1::2]) + 1), np.kron(np.eye(N // 2), [1, 1])),
    "nothing": (lambda x: np.ones(3), np.zeros((3, N))),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_the_pattern_and_its_entries(name):
    f, expected = PATTERNS[name]
    sparse, dense = wg.sparse_jacobian(f), wg.jacfwd(f)
    for x in XS:
        found = sparse(x)
        assert_matrix(found, dense(x))
    found.data[:] = 1
    np.testing.assert_array_equal(found.toarray(), np.asarray(expected) != 0)


def test_sparsity_holds_for_every_float_and_follows_every_integer():
    def f(x, scale, shift, flip=False):
        y = np.roll(x, 1) if scale > 0 else scale * x
        return (y[::-1] if flip else y) + x[(np.arange(N) + shift) % N]

    for shift, flip in ((2, False), (3, False), (3, True)):
        found = wg.sparsity(f, X, 0.0, shift, flip=flip)
        expected = (EYE + np.roll(EYE, 1, 0))[:: -1 if flip else 1] + np.roll(EYE, shift, 1)
        assert isinstance(found, scipy.sparse.csr_array)
        np.testing.assert_array_equal(found.toarray(), expected != 0, strict=True)


def test_an_op_with_no_rule_mixes_all_its_operands():
    @wg.custom_jvp
    def f(x):
        return np.sin(x)

    f.defjvp(lambda xs, dxs: (f(xs[0]), on_host(np.modf, [((3,), float)] * 2, dxs[0])[0]))
    found = wg.sparsity(lambda x: np.append(f(x[:3]), x[3:]), X)
    np.testing.assert_array_equal(found.toarray(), with_entries(EYE, (np.s_[:3, :3], 1)))


def test_a_pattern_is_found_again_only_when_what_it_read_changes(monkeypatch):
    runs = []
    monkeypatch.setattr(patterns, "detect", lambda *args: runs.append(1) or detection.detect(*args))
    order, jacobian = ORDER.copy(), wg.sparse_jacobian(lambda x, order, step: x[order] * np.sin(x * step))
    for step, x in enumerate(XS[:3], 1):
        found = jacobian(x, order.copy(), step)
        assert_matrix(found, EYE[order] * np.sin(x * step)[:, None] + np.diag(step * x[order] * np.cos(x * step)))
        found.indices[:], found.indptr[:] = 0, 0
    assert len(runs) == 1
    order[:2] = order[1::-1].copy()
    assert_matrix(jacobian(X, order, 1), EYE[order] * np.sin(X)[:, None] + np.diag(X[order] * np.cos(X)))
    assert (len(runs), jacobian.cache_info().compiles) == (2, 1)
    order[0] = N
    with pytest.raises(IndexError, match=f"index {N} is out of bounds"):
        jacobian(X, order, 1)


@pytest.mark.parametrize(
    ("rows", "columns", "density"), [(0, 5, 0), (5, 0, 0), (3, 1, 1), (70, 65, 1), (300, 4100, 0.01)]
)
def test_blocks_are_split_down_to_the_exact_pattern(rows, columns, density):
    expected = np.random.default_rng(0).random((rows, columns)) < density
    found = detection.detect(lambda masks: np.bitwise_or.reduce(masks * expected, axis=1), columns)
    np.testing.assert_array_equal(found.matrix().toarray(), expected)


def test_long_rows_are_found_in_the_transpose():
    n, runs = 100_000, []
    expected = scipy.sparse.lil_array(scipy.sparse.eye_array(n, dtype=bool))
    expected[5, :], expected[77, ::40], expected[:, 9] = True, True, True

    def spreading(matrix):
        return lambda masks: runs.append(1) or np.bitwise_or.reduceat(masks[matrix.indices], matrix.indptr[:-1])

    found = detection.detect(spreading(expected.tocsr()), n, lambda: spreading(expected.T.tocsr()))
    assert (found.matrix() != expected).nnz == 0
    assert found.matrix().has_sorted_indices
    assert len(runs) < 100  # and not one for every 64 columns


@pytest.mark.thorough
def test_long_rows_of_compiled_functions(monkeypatch):
    def halves(x):
        """In reverse, each sum would seem to depend on all of `x`."""
        y = stops_early(x)
        return np.append(y, y.reshape(2, -1).sum(1))

    monkeypatch.setattr(detection, "MOST_MASKS", 0)
    x = np.random.default_rng(0).uniform(0.1, 1, 10_000)
    assert wg.sparsity(halves, x).nnz == 2 * len(x)
    for matrix, f in [
        (wg.sparse_jacobian(bordered)(x), bordered),
        (wg.sparse_hessian(lambda x: np.sum(x[0] * x**3))(x), wg.grad(lambda x: np.sum(x[0] * x**3))),
    ]:
        assert matrix.nnz == 3 * len(x) - 2
        close(matrix @ np.cos(x), wg.jvp(f, (x,), (np.cos(x),))[1])


def test_a_pattern_too_large_for_memory(monkeypatch):
    monkeypatch.setattr(detection, "BYTES_PER_ENTRY", 2**50)
    with pytest.raises(MemoryError, match="give the pattern yourself"):
        wg.sparsity(lambda x: x * x.sum(), X)


def test_branches_in_a_loop_take_linear_time():
    x = np.random.default_rng(0).uniform(-1, 1, 200_000)
    for f, entries in ((upwind, 3 * len(x) - 2), (stops_early, len(x)), (flips_the_largest, 2 * len(x))):
        start = time.process_time()
        assert wg.sparsity(f, x).nnz == entries
        assert time.process_time() - start < 10  # a pass over the array on each iteration would take minutes


# Colours.

MESH = np.kron(EYE, EYE + NEXT + LAST) + np.kron(NEXT + LAST, EYE)


def arrowhead(n):
    return with_entries(np.eye(n), (0, 1), (np.s_[:, 0], 1))


@pytest.mark.parametrize(
    ("matrix", "symmetric", "forward", "reverse"),
    [
        (EYE + NEXT + LAST, False, 3, 0),
        (np.ones((150, 130)), False, 130, 0),
        (np.ones((2, 130)), False, 0, 2),
        (arrowhead(200), False, 2, 1),
        (arrowhead(200), True, 2, 0),
        (np.zeros((3, 3)), True, 0, 0),
        (np.hstack([np.kron(np.eye(30), np.ones(30)), np.ones((30, 1))]), False, 1, 1),
        (MESH, False, 7, 0),
        (MESH, True, 5, 0),
        (np.ones((70, 70)), True, 70, 0),
    ],
)
def test_few_sweeps_give_every_entry(matrix, symmetric, forward, reverse):
    matrix = matrix * np.random.default_rng(0).uniform(1, 2, matrix.shape)
    matrix = matrix + matrix.T if symmetric else matrix
    colours = colour(Pattern(*np.nonzero(matrix), matrix.shape), symmetric)
    assert (colours.forward, len(colours.starts) - 1) == (forward, forward + reverse)
    assert_recovered(matrix, colours)


@pytest.mark.parametrize("density", [0.01, 0.08])
def test_an_irregular_hessian_takes_far_fewer_sweeps_than_a_jacobian(density):
    matrix = scipy.sparse.random_array((600, 600), density=density, rng=np.random.default_rng(0)).toarray()
    matrix += matrix.T
    stars, plain = (colour(Pattern(*np.nonzero(matrix), matrix.shape), symmetric) for symmetric in (True, False))
    assert stars.forward < 0.8 * (len(plain.starts) - 1)
    assert_recovered(matrix, stars)


def assert_recovered(matrix, colours):
    values = np.zeros(np.count_nonzero(matrix))
    for k in range(len(colours.starts) - 1):
        result = matrix @ (colours.columns == k) if k < colours.forward else (colours.rows == k) @ matrix
        part = slice(*colours.starts[k : k + 2])
        values[colours.entries[part]] = result[colours.places[part]]
    np.testing.assert_array_equal(values, matrix[matrix != 0])


# The public functions.


def bordered(x):
    y = np.sqrt(np.abs(x)) * x[0]
    y[0] = np.sum(np.sin(x))
    return y


def chain_energy(x, weight=1.0):
    total = np.sum(x[0] * x**3)
    for i in range(1, len(x) - 1):
        if x[i] > 0:
            total += weight * (x[i + 1] - x[i] ** 2) ** 2
    return total


@pytest.mark.thorough
def test_a_given_pattern_is_checked_under_a_star_colouring():
    def energy(u):
        return np.sum(np.cosh(np.diff(u, axis=0))) + np.sum(np.diff(u, axis=1) ** 4)

    u = np.random.default_rng(0).normal(size=(N, N))
    assert_matrix(wg.sparse_hessian(energy, pattern=MESH)(u), wg.hessian(energy)(u))
    with pytest.raises(ValueError, match=r"leaves out a non-zero entry of row 4[34]"):
        wg.sparse_hessian(energy, pattern=with_entries(MESH, ((43, 44), 0), ((44, 43), 0)))(u)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_dense_row_and_column(dtype):
    y, found = wg.sparse_jacobian(primal=True)(bordered)(X.astype(dtype))
    assert (found.dtype, found.nnz) == (dtype, 3 * N - 2)
    close(y, bordered(X), 1e-5)
    assert_matrix(found, wg.jacobian(bordered)(X.astype(dtype)))


def test_an_infinite_derivative_stays_in_its_own_entry():
    found = wg.sparse_jacobian(lambda x: np.sqrt(x[1:]) + x[:-1])(np.array([1.0, 0.0, 4.0, np.nan]))
    np.testing.assert_array_equal(found.data, [1, np.inf, 1, 0.25, 1, np.nan])


def test_hessians():
    hessian = wg.sparse_hessian(chain_energy, primal=True)
    for x in XS:
        y, found = hessian(x, weight=2.0)
        close(y, chain_energy(x, 2.0))
        assert_matrix(found, wg.hessian(chain_energy)(x, 2.0))
        assert found.nnz == np.count_nonzero(arrowhead(N) + NEXT + LAST)


def test_the_reverse_half_of_an_arm_that_would_raise():
    def energy(x, far):
        total = np.sum(upwind(x) ** 2)
        if x[0] > 2:
            total += x[far] ** 3 + np.sum(x[ORDER + far] ** 3) + np.sum(x[: far % N] * x[:3])
        return total

    found = wg.sparse_hessian(energy)(X, 10**12 + 9)
    assert_matrix(found, wg.hessian(energy)(X, 10**12 + 9))
    assert found.nnz <= 7 * N


def test_shapes_and_pytrees_are_ravelled():
    def f(point):
        return {"grid": point[0].T * point[1], "corner": [point[0][0, 0], 2.0]}

    grid = X[:6].reshape(2, 3).astype(np.float32)
    y, found = wg.sparse_jacobian(f, primal=True)((grid, 3.0))
    close(y["grid"], 3 * grid.T, 1e-6)
    expected = np.block([[3 * np.eye(6)[[0, 3, 1, 4, 2, 5]], grid.T.reshape(6, 1)], [np.eye(1, 7)], [np.zeros((1, 7))]])
    assert_matrix(found, expected)
    assert_matrix(wg.sparse_hessian(lambda x: x**3)(2.0), 12.0)
    assert wg.sparse_jacobian(np.sin)(np.zeros((0, 3))).shape == (0, 0)


def test_a_given_pattern(monkeypatch):
    monkeypatch.setattr(patterns, "detect", None)
    band, dense = EYE + NEXT + LAST, wg.jacobian(stencil)(X)
    rows, columns = np.nonzero(band)
    stored = scipy.sparse.coo_matrix((np.zeros(2 * len(rows)), (np.tile(rows, 2), np.tile(columns, 2))))
    for pattern in (band.astype(bool).tolist(), stored, scipy.sparse.dia_array(band)):
        found = wg.sparse_jacobian(stencil, pattern=pattern)(X)
        assert_matrix(found, dense)
        assert found.nnz == len(rows)
    upper = np.triu(arrowhead(N) + NEXT)
    assert_matrix(wg.sparse_hessian(chain_energy, pattern=upper)(X), wg.hessian(chain_energy)(X))


@pytest.mark.parametrize(("dtype", "digits"), [(np.float64, 100), (np.float32, 4)])
@pytest.mark.parametrize("is_hessian", [False, True])
def test_a_given_pattern_is_checked_on_every_call(is_hessian, dtype, digits):
    def rows(x, a):
        return a @ np.sin(x)

    def energy(x, a):
        return np.sin(x) @ rows(x, a)

    pattern, random = (EYE + NEXT + NEXT.T) != 0, np.random.default_rng(0)
    pattern[0, :-1] = pattern[:-1, 0] = True
    find = wg.sparse_hessian(energy, pattern=pattern) if is_hessian else wg.sparse_jacobian(rows, pattern=pattern)
    for row, column in np.argwhere(~pattern):
        full = random.uniform(1, 2, (N, N)) * 10 ** random.uniform(-digits, digits, (1 if is_hessian else N, 1))
        a, x = (full * pattern).astype(dtype), random.uniform(0.1, 1, N).astype(dtype)
        find(x, a)
        a[row, column] = full[row, column]
        with pytest.raises(ValueError, match="pattern leaves out a non-zero entry of row"):
            find(x, a)


@pytest.mark.parametrize(
    "f",
    [
        np.sqrt,
        lambda x: np.diff(np.cumsum(x * x), prepend=0),
        lambda x: x * (np.sin(np.roll(x, 1)) ** 2 + np.cos(np.roll(x, 1)) ** 2),
    ],
)
@pytest.mark.thorough
def test_nan_and_terms_that_cancel_are_not_taken_for_missing_entries(f):
    x = np.append(np.random.default_rng(0).normal(size=19_999), 0).astype(np.float32)
    assert wg.sparse_jacobian(f, pattern=scipy.sparse.eye_array(len(x)))(x).nnz == len(x)


def spsolve(matrix, b):
    return scipy.sparse.linalg.spsolve(matrix, b)


@pytest.mark.filterwarnings("ignore:Matrix is exactly singular")
@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_spsolve_gives_nan_only_where_scipy_does(form):
    compiled, b = wg.jit(spsolve), np.array([1.0, 2.0])
    for last, is_singular in [(6, True), (np.nextafter(6, 7), False)]:
        matrix = form(np.array([[1, 2], [3, last]], float) * [[4], [1]])
        assert np.isnan(spsolve(matrix, b)).all() == is_singular
        np.testing.assert_allclose(compiled(matrix, b), spsolve(matrix, b))


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        (RuntimeError("SUPERLU_MALLOC fails for buf in intCalloc() at line 173 in file memory.c"), MemoryError),
        (SystemError("gstrf was called with invalid arguments"), MemoryError),
        (RuntimeError("COLAMD failed"), RuntimeError),
    ],
)
def test_only_a_singular_matrix_is_reported_as_one(monkeypatch, raised, expected):
    def failing(*args, **options):
        raise raised

    assert REGISTRY.composite(scipy.sparse.linalg.splu)  # it must find the real one first
    monkeypatch.setattr("scipy.sparse.linalg.splu", failing)
    with pytest.raises(expected):
        wg.jit(spsolve)(scipy.sparse.csr_array(np.diag([5.0, 7.0])), np.ones(2))
    with pytest.raises(expected):
        wg.jit(lambda a: scipy.sparse.linalg.factorized(a)(np.ones(2)))(scipy.sparse.csc_array(np.eye(2)))
    with pytest.raises(expected):
        wg.root(np.sin, np.ones(3), sparse=True)


def test_they_are_functions_like_the_other_transforms():
    class Model:
        scale = 2.0

        @wg.sparse_jacobian
        def slopes(self, x):
            return self.scale * x

    assert_matrix(Model().slopes(X), 2 * EYE)
    jacobian = wg.sparse_jacobian(wg.vmap(np.sin)).compile(wg.Spec(N))
    assert 'function="sparsity"' in jacobian.ir(X)
    assert_matrix(jacobian(X), np.diag(np.cos(X)))
    assert (jacobian.cache_info().compiles, repr(jacobian)) == (1, "<wengert function sparse_jacobian(vmap(sin))>")


def test_with_scipy():
    def residual(u, target):
        return stencil(u) - target

    fit = least_squares(residual, X + 0.01, wg.sparse_jacobian(residual), args=(stencil(X),))
    assert fit.cost < 1e-8

    def heat(t, u):
        return stencil(u) - np.exp(u) - t * u

    sparse, dense = (
        solve_ivp(heat, (0, 1), X, "BDF", jac=jac(heat, argnums=1)) for jac in (wg.sparse_jacobian, wg.jacobian)
    )
    assert sparse.njev > 0
    close(sparse.y[:, -1], dense.y[:, -1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wg.sparse_jacobian(stencil, pattern=EYE[1:])(X), ValueError, r"pattern .* \(19, 20\).* \(20, 20\)"),
        (lambda: wg.sparse_hessian(np.sum, pattern=EYE[:, 1:])(X), ValueError, r"pattern .* \(20, 19\).* \(20, 20\)"),
        (lambda: wg.sparse_jacobian(stencil, pattern=X), ValueError, r"pattern must be a matrix .* \(20,\)"),
        (lambda: wg.sparse_jacobian(stencil, argnums=(0, 1)), TypeError, "argnums must be an int"),
        (lambda: wg.sparse_jacobian(stencil)(ORDER), TypeError, "it is int64"),
        (lambda: wg.sparse_jacobian(stencil)(X * 1j), TypeError, "real floats, but got complex128"),
        (lambda: wg.sparse_jacobian(np.argmax)(X), TypeError, "results of real floats, but got int64"),
        (lambda: wg.sparse_hessian(stencil)(X), TypeError, "scalar result"),
        (
            lambda: wg.sparsity(lambda x: x[x > 0], X),
            wg.CompileError,
            "length .* depends on floats.*\n.*test_sparse.py",
        ),
        (lambda: wg.vmap(wg.sparse_jacobian(stencil))(XS), wg.CompileError, "cannot return a csr_array"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


# Inside compiled code.


def springs(x, edges, weights):
    return weights * np.sin(x[edges[:, 0]] - x[edges[:, 1]] ** 2)


def weighted_entries(x, edges, weights):
    def f(x):
        return np.append(springs(x, edges, weights), np.sum(weights) * np.sum(x * x))

    indptr, indices, colours = coloured_pattern(f, x)
    y, values = nonzeros(f, x, colours)
    return np.sum(np.sin(values) * x[indices]) + y[-1] + 0 * indptr[-1]


def weighted_dense(x, edges, weights):
    y, matrix = wg.jacobian(
        lambda x: np.append(springs(x, edges, weights), np.sum(weights) * np.sum(x * x)), primal=True
    )(x)
    return np.sum(np.sin(matrix) * x) + y[-1]


def test_entries_can_be_differentiated_and_batched():
    generator = np.random.default_rng(0)
    edges, weights = generator.integers(0, N, (len(XS), 30, 2)), generator.uniform(0, 0.1, 30)

    def transformed(f):
        batched = wg.grad(lambda xs, edges, w: wg.vmap(f, (0, 0, None))(xs, edges, w).sum(), (0, 2))
        return *batched(XS, edges, weights), wg.hessian(f, 2)(X, edges[0], weights)

    for found, expected in zip(transformed(weighted_entries), transformed(weighted_dense), strict=True):
        close(found, expected)


def test_run_time_lengths():
    @wg.jit
    def entries(x):
        x = x[x > 0]
        scale = np.cos(x)

        def f(u):
            r = scale.copy()
            for i in range(len(u)):
                if u[i] > 0.5:
                    r[i] *= u[i] * u[i - 1]
            return r

        indptr, indices, colours = coloured_pattern(f, x)
        return nonzeros(f, x, colours)[1], indices, indptr, wg.jacfwd(f)(x)

    for x in (*XS, -np.abs(X)):
        *parts, expected = entries(x)
        assert len(parts[0]) == 2 * len(expected)
        assert_matrix(scipy.sparse.csr_array(tuple(parts), expected.shape), expected)


def test_a_function_that_always_raises_has_no_pattern():
    def f(x, k):
        return x * x[k[0]] if x[0] > 0 else x + x[k[1]]

    assert wg.sparsity(f, np.ones(3), np.array([7, 0])).nnz == 5
    with pytest.raises(ValueError, match="raises whichever way"):
        wg.sparsity(f, np.ones(3), np.array([7, 7]))


@pytest.mark.thorough
def test_a_given_pattern_compiles_a_reverse_sweep_only_for_long_rows():
    def f(x):
        return np.append(np.sin(x), np.sum(x[:1]))

    short, long = (np.vstack([EYE, last]) for last in (EYE[0], np.ones(len(X))))
    jacobians = [wg.sparse_jacobian(f, pattern=pattern) for pattern in (short, long)]
    for jacobian in jacobians:
        np.testing.assert_allclose(jacobian(X).toarray(), np.vstack([np.diag(np.cos(X)), EYE[0]]))
    forward, both = (jacobian.ir(X).count("wg.for(") for jacobian in jacobians)
    assert both == forward + 2  # the loop over reverse sweeps, and the one that collects their entries
