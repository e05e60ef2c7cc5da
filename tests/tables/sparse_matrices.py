"""SciPy's sparse matrices, from outside and made inside. `library/test_sparse_matrices.py` has their solvers."""

import numpy as np
import scipy.sparse

from tables.core import SAMPLES as CORE

_DENSE = np.array([[0, 0, 0, 0], [1.0, 0, 2, 0], [0, 3, 0, 4]])
SAMPLES = CORE | {
    "csr": scipy.sparse.csr_matrix(_DENSE),
    "csc": scipy.sparse.csc_array(_DENSE),
    "coo": scipy.sparse.coo_array(([1, 2, 3], ([0, 0, 2], [1, 1, 3]))),
    "dia": scipy.sparse.dia_array(_DENSE),
    "lil": scipy.sparse.lil_array(_DENSE),
    "dok": scipy.sparse.dok_matrix(_DENSE),
    "bsr": scipy.sparse.bsr_matrix(_DENSE),
}


def _rows(text):
    return text.replace("sp.", "scipy.sparse.").replace("BAND", "scipy.sparse.diags([v[1:], w + 9, v[1:]], [-1, 0, 1])")


SMOOTH = {
    "solve": "scipy.sparse.linalg.spsolve(scipy.sparse.diags([w + 3, v[1:]], [0, 1]).tocsr(), v)",
    "assembly": _rows("""
        a = sp.lil_matrix((5, 5)); a[ints[0] % 5, 1] += v[0]; a[np.ix_([0, 1, 1], [2, 1])] -= m[:, :2]; a[0] = 0; a @ w
        a = sp.dok_array((5, 5)); a[1, 2] = v[0]; a[1, 2] = a[1, 2] * a[1, -3] + a[0, 0]; a[:, 0] = w; a.tocsr() @ w
        a = BAND.tocsr(); a[0, 4] += v[0]; a[:2, 2:] = sp.csr_matrix(m[:2, :3]); a.setdiag(v, 1); a.toarray()
    """),
    "algebra": _rows("""
        (BAND @ sp.csc_matrix(m).T[[0, 1, 2, 3, 3]]).toarray()
        BAND.multiply(BAND + sp.eye(5, k=1)).power(3).sum()
        sp.kron(BAND, m).T.dot(np.outer(v, w[:3]).ravel())
        sp.bmat([[BAND, None], [v, sp.eye(1)]]).sum(0).A1
    """),
    "factors": _rows("""
        sp.linalg.splu((BAND @ sp.diags(w)).tocsc()).solve(m.T[[0, 1, 2, 3, 3]])
        sp.linalg.inv(sp.block_diag([BAND, sq], "csc")).toarray()
        sp.linalg.factorized(sp.triu(BAND, format="csc"))(w)
        sp.linalg.splu((sp.triu(BAND) + 1j * sp.diags(v)).tocsc()).solve(w, "T").imag
        sp.linalg.spsolve((sp.triu(BAND) + 1j * sp.diags(v)).tocsr(), np.c_[v * 1j, w]).real
    """),
    "iterations": _rows("""
        sp.linalg.cg(BAND, v, rtol=1e-14)[0]
        sp.linalg.gmres(sp.triu(BAND) + 1j * sp.diags(v), v, rtol=1e-14)[0].imag
        sp.linalg.gmres(sp.linalg.LinearOperator((5, 5), lambda u: 9 * u + w * np.cumsum(u)), v, rtol=1e-14)[0]
    """),
    "eigenpairs": _rows("""
        sp.linalg.eigsh(BAND, 2)[0]
        sp.linalg.eigsh(BAND, 2, M=sp.diags(np.exp(v)), sigma=0)[1] ** 2
    """),
}

OTHERS = {
    "products": """
        csr @ v[:4], csr * m.T, v[:3] @ csc, (coo * x - dia / 2).T.dot(m), scipy.sparse.issparse(csr)
        csr[ints[2::2]][:, 1:].toarray(), csc.diagonal(), (scipy.sparse.eye(3, 4, 1) + csr).toarray()
        scipy.sparse.csc_matrix((v, (abs(ints), ints % 2))) @ w[:2], scipy.sparse.identity(2) @ v[:2]
        scipy.sparse.coo_matrix(csr) * v[:4], scipy.sparse.coo_array(m) @ v[:4], scipy.sparse.csr_matrix(coo).shape
        scipy.sparse.csr_array(csr).shape, scipy.sparse.csc_array(csr, dtype=int).toarray()
        scipy.sparse.dia_matrix(csr).shape, scipy.sparse.dia_array(csr).shape
    """,
    "repeats": """
        links = scipy.sparse.csr_array(sq > 0); (links + links.T) @ v[:3]
        scipy.sparse.csr_array((octets, (ints * 0, ints * 0))) @ v[:1], (scipy.sparse.diags(single) / 3).toarray()
        scipy.sparse.csr_array(csc * 0.3 + csc * 0.3, dtype=int).toarray()
    """,
    "views": """
        a = scipy.sparse.coo_array((v, (ints % 2, ints % 3))); b, c = a.T, a.T.tocsr(); v[0] = 7; b @ w[:2], c @ w[:2]
    """,
    "constructors": _rows("""
        sp.lil_array(m) @ v[:4], sp.dok_matrix(lil) @ v[:4], sp.bsr_matrix(dok) @ v[:4], sp.bsr_array(bsr) @ v[:4]
        sp.diags_array(v, offsets=1) @ sp.eye_array(6, 5) @ w, sp.spdiags(m, [1, 0, -2], 5, 4).toarray()
        sp.hstack([csr, m]).toarray(), sp.vstack([csc, dia]).toarray(), sp.block_array([[coo, sq]]).toarray()
        sp.block_diag([csr, sq]).toarray(), sp.block_diag([sq, 2 * sq]).toarray(), sp.kronsum(sq, BAND).toarray()
        sp.tril(csr, -1).toarray(), sp.find(csr)[2], sp.isspmatrix(csc), sp.isspmatrix_csr(csr), sp.isspmatrix_csc(csc)
        sp.linalg.norm(2 * coo), sp.linalg.norm(csr, 1)
        sp.csgraph.laplacian(sp.csr_array(sq**2)).toarray(), sp.csgraph.laplacian(abs(BAND), normed=True).toarray()
    """),
    "operators": _rows("""
        sp.linalg.bicgstab(BAND, v, M=sp.linalg.LinearOperator((5, 5), sp.linalg.spilu(BAND.tocsc()).solve))
        sp.linalg.minres(sp.linalg.aslinearoperator(BAND), v, rtol=1e-14)
    """),
}

THOROUGH = ("assembly", "algebra", "factors", "iterations", "eigenpairs", "constructors", "operators")
ON_HOST = ("solve", "factors", "iterations", "eigenpairs", "operators")
"""The groups that call Python, and so have no NumPy source."""

ERRORS = {
    "csr @ v": "dimension mismatch",
    "csr[3, ints[0] * 0]": "out of range",
    "scipy.sparse.hstack([csr, csr.T])": "incompatible dimensions",
    "scipy.sparse.linalg.splu(scipy.sparse.csc_array(sq * 0)).shape": "exactly singular",
}

REFUSALS = {
    "csr.argmax()": "`argmax` of csr_matrix",
    "a = csr.tolil(); a.rows": "`rows` of lil_matrix",
    "lil[0, 0] = 0; 1": "change a .copy",
    "a = csr * 2; b = a.T; a[1, 0] = 5; b @ v[:3]": "copy",
}
