"""SciPy's sparse matrices, from outside and made inside."""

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
}

SMOOTH = {"solve": "scipy.sparse.linalg.spsolve(scipy.sparse.diags([w + 3, v[1:]], [0, 1]).tocsr(), v)"}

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
}

ERRORS = {"csr @ v": "dimension mismatch"}

REFUSALS = {
    "lil @ v[:4]": "CSR",
    "csc * m": "only by a scalar",
    "csr @ csr.T": "two sparse",
    "csr[ints[2:] * 0].toarray()": "repeated index",
    "csr.sum()": "`sum` of csr_matrix",
}
