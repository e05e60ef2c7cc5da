"""The functions of `scipy.sparse` that make matrices."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import implements
from wengert.library.scipy.sparse import entries
from wengert.library.scipy.sparse.entries import Entries
from wengert.library.scipy.sparse.formats import (
    CLASSES,
    Operand,
    Sparse,
    entries_of,
    is_sparse,
    made,
    require_distinct_offsets,
)
from wengert.library.support.arguments import as_tuple
from wengert.library.support.types import Array

Blocks = Sequence[Sequence[Operand | None]]
Size = Sequence[int] | None


@implements("scipy.sparse.issparse")
def issparse(x: object) -> bool:
    return is_sparse(x)


@implements("scipy.sparse.isspmatrix")
def isspmatrix(x: object) -> bool:
    return is_sparse(x) and not x._is_array


@implements("scipy.sparse.isspmatrix_csr")
def isspmatrix_csr(x: object) -> bool:
    return isinstance(x, CLASSES["csr", False])


@implements("scipy.sparse.isspmatrix_csc")
def isspmatrix_csc(x: object) -> bool:
    return isinstance(x, CLASSES["csc", False])


def of_pattern(values: Array | None, indices: Array, indptr: Array, width: int) -> Sparse:
    """The `csr_array` of a sparsity pattern, which has no duplicates. With no values, its entries are `True`."""
    data = np.ones(len(indices), bool) if values is None else values
    held = entries.of_compressed(data, indices.reshape(len(data)), indptr, (len(indptr) - 1, width), by_columns=False)
    held.is_distinct = True
    return made(held, "csr", True)


def _has_array(operands: Sequence[Operand]) -> bool:
    return any(is_sparse(x) and x._is_array for x in operands)


def _diagonals(diagonals: Operand, offsets: ArrayLike, shape: Size, dtype: DTypeLike | None) -> Entries:
    diagonals = [np.atleast_1d(each) for each in (diagonals if np.ndim(offsets) else [diagonals])]
    offsets = as_tuple(offsets)
    if len(diagonals) != len(offsets) or any(each.ndim != 1 for each in diagonals):
        raise ValueError("Different number of diagonals and offsets.")
    require_distinct_offsets(np.array(offsets))
    m, n = (len(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    rows, columns, values = [], [], []
    for diagonal, offset in zip(diagonals, offsets, strict=True):
        if (length := min(m + offset, n - offset, m, n)) < 0:
            raise ValueError(f"Offset {offset} out of bounds")
        places = np.arange(length)
        rows.append(places + max(-offset, 0))
        columns.append(places + max(offset, 0))
        values.append(np.broadcast_to(diagonal[:length], places.shape))
    joined = np.concatenate(values).astype(np.result_type(*values, 1.0) if dtype is None else dtype)
    return Entries(np.concatenate(rows), np.concatenate(columns), joined, (m, n), hides_zeros=True, is_distinct=True)


@implements("scipy.sparse.diags")
def diags(
    diagonals: Operand,
    offsets: ArrayLike = 0,
    shape: Size = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    return made(_diagonals(diagonals, offsets, shape, dtype), format or "dia", False)


@implements("scipy.sparse.diags_array")
def diags_array(
    diagonals: Operand,
    *,
    offsets: ArrayLike = 0,
    shape: Size = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    return made(_diagonals(diagonals, offsets, shape, dtype), format or "dia", True)


@implements("scipy.sparse.spdiags")
def spdiags(
    data: ArrayLike, diags: ArrayLike, m: int | Size = None, n: int | None = None, format: str | None = None
) -> Sparse:
    shape = (np.shape(data)[-1],) * 2 if m is None else as_tuple(m if n is None else (m, n))
    return CLASSES["dia", False]((data, diags), shape).asformat(format)


def _unit(m: int, n: int | None, k: int, dtype: DTypeLike) -> Entries:
    n = m if n is None else n
    places = np.arange(min(m + k, n - k, m, n))
    return Entries(places + max(-k, 0), places + max(k, 0), np.ones(len(places), dtype), (m, n), is_distinct=True)


@implements("scipy.sparse.eye")
def eye(m: int, n: int | None = None, k: int = 0, dtype: DTypeLike = float, format: str | None = None) -> Sparse:
    return made(_unit(m, n, k, dtype), format or "dia", False)


@implements("scipy.sparse.eye_array")
def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> Sparse:
    return made(_unit(m, n, k, dtype), format or "dia", True)


@implements("scipy.sparse.identity")
def identity(n: int, dtype: DTypeLike = float, format: str | None = None) -> Sparse:
    return eye(n, dtype=dtype, format=format)


@implements("scipy.sparse.kron")
def kron(A: Operand, B: Operand, format: str | None = None) -> Sparse:
    a, b = entries_of(A), entries_of(B)
    rows, columns = a.rows[:, None] * b.height + b.rows, a.columns[:, None] * b.width + b.columns
    values, shape = a.values[:, None] * b.values, (a.height * b.height, a.width * b.width)
    flags = a.hides_zeros or b.hides_zeros, a.is_distinct and b.is_distinct
    return made(
        Entries(rows.ravel(), columns.ravel(), values.ravel(), shape, *flags), format or "coo", _has_array([A, B])
    )


@implements("scipy.sparse.kronsum")
def kronsum(A: Operand, B: Operand, format: str | None = None) -> Sparse:
    (m, p), (n, q) = np.shape(A), np.shape(B)
    if m != p or n != q:
        raise ValueError("A and B must be square")
    unit = eye_array if _has_array([A, B]) else eye
    dtype = np.result_type(entries_of(A).values, entries_of(B).values)
    return (kron(unit(n, dtype=dtype), A) + kron(B, unit(m, dtype=dtype))).asformat(format)


def _assembled(
    parts: Sequence[Entries], corners: Sequence[tuple[int, int]], shape: tuple[int, int], dtype: DTypeLike | None
) -> Entries:
    """The parts do not overlap."""
    whole = entries.joined(parts, corners, shape)
    whole.is_distinct = all(part.is_distinct for part in parts)
    return whole if dtype is None else whole.cast(np.dtype(dtype))


def _grid(blocks: Blocks, format: str | None, dtype: DTypeLike | None, is_array: bool) -> Sparse:
    if not len(blocks) or any(len(row) != len(blocks[0]) for row in blocks):
        raise ValueError("blocks must be 2-D")
    heights: list[int | None] = [None] * len(blocks)
    widths: list[int | None] = [None] * len(blocks[0])
    given = [(i, j, x) for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None]
    parts = [entries_of(x) for _, _, x in given]
    for (i, j, _), part in zip(given, parts, strict=True):
        heights[i] = part.height if heights[i] is None else heights[i]
        widths[j] = part.width if widths[j] is None else widths[j]
        if part.shape != (heights[i], widths[j]):
            raise ValueError(f"blocks[{i},{j}] has incompatible dimensions: {part.shape}, not {heights[i], widths[j]}")
    tops, lefts = [[0, *accumulate([0 if n is None else n for n in lengths])] for lengths in (heights, widths)]
    whole = _assembled(parts, [(tops[i], lefts[j]) for i, j, _ in given], (tops[-1], lefts[-1]), dtype)
    formats = {x.format if is_sparse(x) else None for row in blocks for x in row}
    default = "csr" if formats == {"csr"} else "csc" if formats == {"csc"} else "coo"
    return made(whole, format or default, is_array or _has_array([x for _, _, x in given]))


@implements("scipy.sparse.bmat")
def bmat(blocks: Blocks, format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    return _grid(blocks, format, dtype, False)


@implements("scipy.sparse.block_array")
def block_array(blocks: Blocks, *, format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    return _grid(blocks, format, dtype, True)


@implements("scipy.sparse.hstack")
def hstack(blocks: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    return _grid([blocks], format, dtype, False)


@implements("scipy.sparse.vstack")
def vstack(blocks: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    return _grid([[block] for block in blocks], format, dtype, False)


@implements("scipy.sparse.block_diag")
def block_diag(mats: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None) -> Sparse:
    """Dense blocks of one shape are placed all at once, so there may be any number of them."""
    if isinstance(first := mats[0], np.ndarray) and all(np.shape(x) == first.shape and not is_sparse(x) for x in mats):
        stack = np.array(mats, dtype).reshape(len(mats), *np.atleast_2d(first).shape)
        block, rows, columns = np.indices(stack.shape).reshape(3, stack.size)
        count, height, width = stack.shape
        places, shape = (block * height + rows, block * width + columns), (count * height, count * width)
        return made(Entries(*places, stack.ravel(), shape, is_distinct=True), format or "coo", False)
    parts = [entries_of(x) for x in mats]
    tops, lefts = [[0, *accumulate([part.shape[axis] for part in parts])] for axis in (0, 1)]
    whole = _assembled(parts, list(zip(tops[:-1], lefts[:-1], strict=True)), (tops[-1], lefts[-1]), dtype)
    return made(whole, format or "coo", _has_array(mats))


@implements("scipy.sparse.tril")
def tril(A: Operand, k: int = 0, format: str | None = None) -> Sparse:
    held = entries_of(A)
    return made(held.where(held.columns - held.rows <= k), format or "coo", _has_array([A]))


@implements("scipy.sparse.triu")
def triu(A: Operand, k: int = 0, format: str | None = None) -> Sparse:
    held = entries_of(A)
    return made(held.where(held.columns - held.rows >= k), format or "coo", _has_array([A]))


@implements("scipy.sparse.find")
def find(A: Operand) -> tuple[Array, Array, Array]:
    listed = made(entries_of(A).ordered(by_columns=False), "coo", True)
    listed.eliminate_zeros()
    return listed.row.copy(), listed.col.copy(), listed.data
