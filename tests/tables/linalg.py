"""`np.linalg` and `scipy.linalg`. `test_linalg.py` has the other sizes, and the awkward points."""

import numpy as np

_random = np.random.default_rng(3)
_root = _random.normal(size=(3, 3))
SAMPLES = {
    "a": _random.normal(size=(3, 3)) + np.eye(3)[::-1],
    "four": _random.normal(size=(4, 4)),
    "two": _random.normal(size=(2, 2)),
    "spd": _root @ _root.T + 2 * np.eye(3) + 0.1 * _random.normal(size=(3, 3)),
    "tall": _random.normal(size=(3, 2)),
    "wide": _random.normal(size=(2, 3)),
    "stack": _random.normal(size=(2, 2, 2)) + 2 * np.eye(2),
    "v": _random.normal(size=3),
    "single": (_random.normal(size=(2, 2)) + 2 * np.eye(2)).astype(np.float32),
    "ints": np.array([[2, 1], [1, 3]]),
    "turn": np.array([[0.0, -2.0, 0.5], [1.0, 0.3, 0.0], [0.2, 0.0, 1.0]]),
    "singular": np.array([[1.0, 2.0], [2.0, 4.0]]),
    "odd": np.array([[1.0, 0, 0], [np.nan, 1, 0], [0, 0, 1]]),
    "empty": np.zeros((0, 0)),
    "flags": np.array([True, False, True]),
}

SMOOTH = {
    "systems": """
        np.linalg.solve(a, v)
        np.linalg.inv(two)
        np.linalg.solve(stack, wide)
        np.linalg.matrix_power(two, -3)
        np.linalg.multi_dot([v, a, tall, two])
    """,
    "determinants": """
        np.linalg.det(a) + np.linalg.det(stack)
        np.linalg.slogdet(two).logabsdet
    """,
    "triangular factors": """
        np.linalg.cholesky(spd)
        np.vstack(np.linalg.qr(tall))
        np.hstack(np.linalg.qr(tall, "complete"))
        np.linalg.qr(wide, "r")
    """,
    "spectra": """
        np.concatenate(np.linalg.svd(tall, full_matrices=False), None)
        np.concatenate(np.linalg.svd(wide), None)
        np.linalg.svdvals(stack)
        np.vstack(np.linalg.eigh(a))
        np.linalg.eigvalsh(a, "U")
    """,
    "least squares": """
        np.linalg.lstsq(tall, v)[0]
        np.linalg.pinv(wide)
    """,
    "scipy's systems": """
        scipy.linalg.solve_triangular(spd, tall, "T", lower=True)
        scipy.linalg.cho_solve(scipy.linalg.cho_factor(spd[:2, :2]), v[:2])
        scipy.linalg.lu_solve(scipy.linalg.lu_factor(two), v[:2], trans=1)
    """,
    "exponential": "scipy.linalg.expm(4 * two) / 100",
    "norms": """
        np.linalg.norm(tall, 2) + np.linalg.norm(tall, "nuc") + np.linalg.matrix_norm(tall, ord=-2)
        np.linalg.vector_norm(stack, axis=(0, 2), ord=3) + np.linalg.cond(two) + np.linalg.cond(two, 1)
    """,
}

EDGES = {
    "free of signs": """
        q, r = np.linalg.qr(tall); q @ q.T, q @ r, r.T @ r
        p, l, u = scipy.linalg.lu(a); p @ l @ u
        u, s, vh = np.linalg.svd(tall, False); u @ vh
        w, u = np.linalg.eigh(two); (u * np.exp(w)) @ u.T
        np.sum(np.linalg.eigvalsh(a) ** 2), np.sum(np.linalg.svdvals(tall) ** 2)
        np.sum(np.linalg.eigvals(two) ** 2).real
    """,
    "others": "np.linalg.det(four), np.linalg.lstsq(tall, v)[1], scipy.linalg.lu(two)[2], scipy.linalg.norm(v) ** 2",
}

OTHERS = {
    "results": """
        np.linalg.slogdet(stack), np.linalg.slogdet(singular), np.linalg.det(singular), np.linalg.det(four)
        np.linalg.qr(stack), np.linalg.svd(tall), np.linalg.eigh(stack, "u"), np.linalg.svd(a, compute_uv=False)
        np.linalg.lstsq(tall, v), np.linalg.lstsq(wide, two), np.linalg.lstsq(singular, two), np.linalg.lstsq(a, v, 0.5)
        np.linalg.pinv(singular), np.linalg.pinv(stack, 0.6), np.linalg.pinv(a, hermitian=True, rtol=None)
        np.linalg.cholesky(spd, upper=True), np.linalg.cholesky(odd), np.linalg.solve(two, stack)
        np.linalg.matrix_rank(singular), np.linalg.matrix_rank(stack, 1.5), np.linalg.matrix_rank(v)
        np.linalg.cond(singular, "fro"), np.linalg.norm(stack, 2, (2, 0), True)
    """,
    "eigenvalues": """
        np.linalg.eigvals(a) + 0j, np.linalg.eig(turn), np.linalg.svd(a, hermitian=True), scipy.linalg.eigvals(stack)
        scipy.linalg.eigh(a), scipy.linalg.eigh(a, spd, lower=False), scipy.linalg.eigvalsh(a, spd)
    """,
    "scipy": """
        scipy.linalg.solve(a, v, transposed=True), scipy.linalg.solve(spd, v, assume_a="pos")
        scipy.linalg.solve(two, wide, assume_a="sym"), scipy.linalg.solve(two, wide, True, assume_a="lower triangular")
        scipy.linalg.inv(two), scipy.linalg.det(ints), scipy.linalg.cholesky(spd)
        np.tril(scipy.linalg.cho_factor(spd, True)[0]), bool(scipy.linalg.cho_factor(spd)[1])
        scipy.linalg.lu_factor(a), scipy.linalg.lu(a), scipy.linalg.solve_triangular(a, v, unit_diagonal=True)
        scipy.linalg.qr(tall), scipy.linalg.qr(tall, mode="r"), scipy.linalg.svd(wide), scipy.linalg.svdvals(a)
        scipy.linalg.pinv(singular, return_rank=True), scipy.linalg.norm(v * 1e200) / 1e200, scipy.linalg.norm(a, 2)
        scipy.linalg.block_diag(a, v, 1), scipy.linalg.block_diag(stack, ints)
    """,
    "tensors": """
        np.linalg.matmul(a, v), np.linalg.tensordot(a, tall, axes=1), np.linalg.vecdot(a, spd, axis=0)
        np.linalg.outer(v, v), np.linalg.cross(a, v), np.linalg.matrix_transpose(stack), np.linalg.trace(stack)
        np.linalg.diagonal(stack, offset=1), np.linalg.tensorinv(four.reshape(4, 2, 2), 1)
        np.linalg.tensorsolve(four.reshape(4, 2, 2), two, (0,))
    """,
    "dtypes": """
        np.linalg.inv(single), np.linalg.solve(single, ints), np.linalg.det(ints), np.linalg.slogdet(single)
        np.linalg.svd(single), np.linalg.eigh(single), np.linalg.qr(single), np.linalg.cholesky(ints)
        np.linalg.pinv(single), np.linalg.lstsq(single, single), np.linalg.det(single)
        np.linalg.matrix_power(ints, 5), np.linalg.matrix_power(stack, 0)
    """,
    "empty": """
        np.linalg.inv(empty), np.linalg.det(empty), np.linalg.slogdet(empty), np.linalg.solve(a, tall[:, :0])
        np.linalg.cholesky(empty), np.linalg.qr(tall[:, :0], "complete"), np.linalg.eigh(empty)
        np.linalg.svd(tall[:, :0]), np.linalg.pinv(wide[:0]), np.linalg.inv(stack[:0])
    """,
    "run-time sizes": """
        np.linalg.solve(a[flags][:, flags], v[flags]), np.linalg.det(a[flags][:, flags])
        np.linalg.qr(a[flags]), np.linalg.svd(a[:, flags]), np.linalg.cholesky(spd[flags][:, flags])
        np.linalg.eigh(a[flags, :2]), np.linalg.inv(a[v > 9][:, v > 9])
    """,
}

ERRORS = {
    "np.linalg.solve(singular, two)": "Singular matrix",
    "np.linalg.inv(stack * 0)": "Singular matrix",
    "np.linalg.solve(a, two)": "not aligned",
    "np.linalg.inv(tall)": "must be square",
    "np.linalg.det(a[flags])": "must be square",
    "np.linalg.qr(v)": "at least two-dimensional",
    "np.linalg.cholesky(-spd)": "not positive definite",
    "np.linalg.svd(odd)": "did not converge",
    "np.linalg.eigh(odd + odd[1, 0])": "did not converge",
    "np.linalg.lstsq(wide, v)": "Incompatible dimensions",
    "np.linalg.eigvals(odd)": "infs or NaNs",
    "scipy.linalg.lu_factor(odd)": "infs or NaNs",
    "scipy.linalg.solve_triangular(singular - 1, two)": "singular",
    "scipy.linalg.cho_factor(-spd)": "not positive definite",
}

REFUSALS = {
    "np.linalg.qr(a, 'raw')": "mode 'raw'",
    "scipy.linalg.lu_factor(tall)": "not square",
    "scipy.linalg.qr(a, pivoting=True)": "pivoting",
}
