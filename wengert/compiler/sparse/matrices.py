"""The sparse matrices that users give and get."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wengert.arrays import csr_class, is_on_device, namespace_of


class GivenPattern(NamedTuple):
    """A hashable copy of a user's sparsity pattern, so that it can be part of the key of compiled code."""

    shape: tuple[int, int]
    indptr: bytes
    indices: bytes

    @classmethod
    def of(cls, pattern: Any) -> Self:
        """The stored entries of a sparse matrix, zero or not, or the non-zeros of a dense one."""
        from scipy.sparse import csr_array, issparse

        if is_on_device(pattern) or is_on_device(getattr(pattern, "data", None)):
            pattern = pattern.get()
        matrix = pattern if issparse(pattern) else np.asarray(pattern)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
            raise ValueError(f"pattern must be a matrix of numbers, not {matrix.dtype} of shape {matrix.shape}")
        matrix = csr_array(matrix if issparse(matrix) else matrix != 0, copy=True)
        matrix.check_format()
        matrix.sum_duplicates()
        return cls(matrix.shape, matrix.indptr.astype(np.int64).tobytes(), matrix.indices.astype(np.int64).tobytes())


def csr(values: NDArray[Any] | None, indices: NDArray[Any], indptr: NDArray[Any], columns: int) -> Any:
    """A `csr_array` with sorted indices, which takes over these arrays. With no values, its entries are `True`."""
    dtype = np.int32 if max(len(indices), len(indptr), columns) <= np.iinfo(np.int32).max else np.int64
    data = namespace_of(indices).ones(len(indices), bool) if values is None else values
    matrix = csr_class(data)((data, indices.astype(dtype), indptr.astype(dtype)), (len(indptr) - 1, columns))
    matrix.has_canonical_format = True
    return matrix
