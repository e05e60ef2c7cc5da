"""What NumPy has no name for. A generated module gets a copy of each function that it uses, without the annotations."""

from typing import Any

import numpy as np
import scipy.linalg


def chain(a: Any, b: Any) -> Any:
    """A product in the chain rule, where zero times infinity or NaN is zero."""
    return np.where((a == 0) | (b == 0), 0, a * b)[()]


def chain_einsum(subscripts: str, a: Any, b: Any) -> Any:
    """`np.einsum` with the chain rule's products."""
    result = np.einsum(subscripts, a, b, optimize=True)
    if not np.isnan(result).any():
        return result
    inputs, out = subscripts.split("->")
    labels = "".join(dict.fromkeys(inputs.replace(",", "")))
    left, right = (np.einsum(f"{inputs}->{labels}", *pair) for pair in ((a, np.ones_like(b)), (np.ones_like(a), b)))
    return np.einsum(f"{labels}->{out}", chain(left, right))


def jitter(x: Any, key: Any, seed: Any) -> Any:
    """`x`, moved by a few ulp. How far is a hash of the low half of the key's fraction, and of the seed."""
    info = np.finfo(np.result_type(x))
    key, seed, one = (np.asarray(each, info.dtype).view(f"int{info.bits}") for each in (key, seed, 1))
    return x * (one + (np.multiply(key & (2 ** (info.nmant // 2) - 1), seed) >> (info.bits - 4))).view(info.dtype)


def backwards(start: Any, count: Any, step: Any) -> slice:
    stop = start + count * step
    return slice(start, stop if stop >= 0 else None, step) if count else slice(0)


def to_pairs(z: Any) -> Any:
    """Complex numbers as real ones, with a last axis for their two parts."""
    return np.stack([np.real(z), np.imag(z)], -1)


def from_pairs(pairs: Any) -> Any:
    return np.array(pairs, order="C").view(np.result_type(pairs, np.complex64))[..., 0][()]


def swap_rows(pivots: Any, rows: Any, reverse: bool = False) -> Any:
    rows = rows.copy()
    for k in range(len(pivots))[:: -1 if reverse else 1]:
        rows[[k, pivots[k]]] = rows[[pivots[k], k]]
    return rows


def solve_triangular(a: Any, b: Any, lower: bool = False, unit: bool = False, chained: bool = False) -> Any:
    """A singular matrix gives infinities, and no error."""
    times, x = chain if chained else np.multiply, np.zeros_like(b)
    for k in range(len(a))[:: 1 if lower else -1]:
        known = slice(k) if lower else slice(k + 1, None)
        x[k] = times(b[k] - times(a[k, known, None], x[known]).sum(0), 1 if unit else 1 / a[k, k])
    return x


def factorize(factors_of: Any, matrix: Any) -> Any:
    """The factors, with complex numbers as pairs, and whether it failed."""
    a, failed = from_pairs(matrix) if matrix.ndim == 3 else matrix, False
    try:
        factors = factors_of(a)
    except ValueError:  # of which `LinAlgError` is one
        factors, failed = [part * np.nan for part in factors_of(np.eye(*a.shape, dtype=a.dtype))], True
    return *(to_pairs(part) if np.iscomplexobj(part) else part for part in factors), np.bool_(failed)


def lu(matrix: Any, steps: Any, verdict: str = "") -> Any:
    def factors_of(a: Any) -> Any:
        factors, pivots, info = scipy.linalg.get_lapack_funcs("getrf", [a])(a) if a.size else (a, [], 0)
        return factors, np.clip(pivots, np.arange(steps), len(a) - 1).astype(np.int64), np.bool_(info)

    return factorize(factors_of, matrix)[:-1]


def cholesky(matrix: Any, _: Any, upper: bool = False) -> Any:
    return factorize(lambda a: [np.linalg.cholesky(a.T, upper=True).T if upper else np.linalg.cholesky(a)], matrix)


def qr(matrix: Any, inner: Any) -> Any:
    return factorize(lambda a: np.linalg.qr(a, "reduced" if inner == min(a.shape) else "complete"), matrix)[:-1]


def svd(matrix: Any, _: Any, vectors: bool = False, full: bool = False) -> Any:
    def factors_of(a: Any) -> Any:
        u, s, vh = np.linalg.svd(np.asarray_chkfinite(a), full)
        return (s, u, vh) if vectors or full else (s,)

    return factorize(factors_of, matrix)


def eigh(matrix: Any, _: Any, vectors: bool = False, lower: bool = False, robust: bool = False) -> Any:
    def factors_of(a: Any) -> Any:
        triangle = np.tril(a) if lower else np.triu(a)
        return scipy.linalg.eigh(triangle, lower=lower, driver="evr" if robust else "evd")[: 1 + vectors]

    return factorize(factors_of, matrix)


def eig(matrix: Any, _: Any, vectors: bool = False) -> Any:
    return factorize(lambda a: [part + 0j for part in np.linalg.eig(a)[: 1 + vectors]], matrix)


def falls_back(error: Any, other: Any) -> Any:
    """A decorator. A call that raises `error` is made of `other` instead."""

    def decorate(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except error:
                return other(*args, **kwargs)

        return call

    return decorate
