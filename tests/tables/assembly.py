"""Putting arrays together from blocks, diagonals and grids, and taking them apart."""

from tables.core import SAMPLES

__all__ = ["SAMPLES"]

SMOOTH = {
    "blocks": """
        np.block([[sq, m], [v[:3], x, w[:3]]])
        np.kron(m, sq[:2]) + np.kron(point, point)
        np.r_[v, x, 0:2, w[w > 1]]
        np.c_[v, w]
        np.dstack([m, m * m])
        np.diagflat(sq[:2], 1)
        r = sq.copy(); r[np.diag_indices_from(r)] += v[:3]; r[np.ix_(flags[:3], [2, 0])]
        r = m.copy(); np.fill_diagonal(r, v[:2]); r
        np.geomspace(w[0], w[1:3], 4) + np.logspace(v[0], v[1:3], 4, base=w[2])
    """,
}

OTHERS = {
    "blocks": """
        np.block([v[v > 0], x]), np.block([[t], [t]]), np.block(point), np.block([[[n]], [[x]]]), np.block([small, 1])
        np.kron(v[v > 0], m), np.kron(x, single), np.kron(flags, flags), np.kron(t, ints[:2]), np.kron(empty, v)
        np.vstack([v, w], dtype=np.float32), np.hstack([ints, n], dtype=float), np.dstack([v, w]), np.resize(v, (3, 4))
        np.column_stack([v[flags], w[flags]]), np.atleast_3d(x, v, m, t), np.atleast_1d(x, v), np.resize(empty, 2)
        np.array_split(v, 3), np.array_split(v[v > 0], n), np.hsplit(m, 2), np.vsplit(m, [1]), np.dsplit(t, n)
        np.split(v[v < 0], 2), np.unstack(m, axis=1), np.hsplit(v, ints[3:]), np.count_nonzero(v[v > 0] > 1)
    """,
    "diagonals": """
        np.diag_indices(np.sum(flags)), np.diag_indices(n, 3), np.diag(v[v > 0], -1), np.tril(m[flags[:3]])
        np.tril_indices(np.sum(flags), -1), np.triu_indices(n, 1, 4), np.tril_indices_from(m), np.triu_indices_from(m)
        r = np.outer(v[flags], w[flags]); r[np.diag_indices_from(r)] = x; r
        np.fill_diagonal(m, x); np.fill_diagonal(t[:, :2, :2], v); np.fill_diagonal(sq, v[:0]); m
        r = np.zeros((7, 2), int); np.fill_diagonal(r, v, wrap=True); r
    """,
    "grids": """
        np.r_[single, x], np.r_[small, n], np.r_[x], np.r_[:n, 1:x:3j], np.r_["1,2", v, w], np.r_["0,2,0", v, w]
        np.c_[m, v[:3]], np.c_[x, n], np.c_[0:n, v[:2]], np.r_[m, m], np.r_["-1", m, sq], np.r_[[x, 1], flags]
        np.mgrid[:n, 0:x:3j], np.mgrid[0:x:0.25], np.ogrid[:n, 1 : ints[0]], np.mgrid[0:x:0.25, -1:n]
        np.ix_(flags, ints), np.ix_([n], []), np.indices((n, 3)), np.indices((np.sum(flags), 2), float, True)
        np.meshgrid(v, w[:2], sparse=True), np.meshgrid(v[v > 0], w, copy=False), np.meshgrid(v[v > 9], w)
        np.fromfunction(lambda i, j: i * x + j, (2, n)), np.linspace(v, 2, 3, True, True, None, 1)
        np.geomspace(-x, -9, n, False), np.geomspace(single[:1] ** 2, 4, 1), np.logspace(0, x, 3, base=w, axis=1)
        np.linspace(0, x, np.sum(flags), retstep=True), np.geomspace(x, 9, np.sum(flags)), np.logspace(0, n, 3)
    """,
}

ERRORS = {
    "np.block([[m], sq])": "depths",
    "np.block([m, (x,)])": "tuple",
    "np.vsplit(v, 1)": "2 or more",
    "np.diag_indices_from(m)": "equal length",
    "np.ix_(m)": "1 dimensional",
    "np.geomspace(0, x)": "zero",
}

REFUSALS = {"np.r_['r', v]": "matrix"}
