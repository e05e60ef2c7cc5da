"""A batch's Jacobians as one sparse matrix. Its pattern follows from the sizes, so only the indices are made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.arrays import csr_class, namespace_of

ONE_ARRAY_EACH = "sparse=True needs a function from one array to one array: join the parts with np.concatenate"


def block_matrix(data: NDArray[Any], batch_axis: int) -> Any:
    """The `csr_array` of `y.ravel()` by `x.ravel()`, which takes over `data`.

    That is in the order of the matrix's rows: by sample, output and input for axis 0, which is block-diagonal, and by
    output, sample and input for axis -1, which is banded.
    """
    xp = namespace_of(data)
    count, outputs, inputs = data.shape if batch_axis == 0 else data.swapaxes(0, 1).shape
    shape = count * outputs, count * inputs
    dtype = np.int32 if max(data.size, *shape) <= np.iinfo(np.int32).max else np.int64
    if batch_axis == 0:
        indices = xp.repeat(xp.arange(shape[1], dtype=dtype).reshape(count, inputs), outputs, axis=0)
    else:
        indices = xp.empty(data.shape, dtype)
        for column in range(inputs):  # NumPy is several times slower along a short last axis
            indices[:1, :, column] = xp.arange(column * count, (column + 1) * count, dtype=dtype)
        indices[1:] = indices[:1]
    starts = xp.arange(0, data.size + 1, inputs, dtype=dtype) if inputs else xp.zeros(shape[0] + 1, dtype)
    matrix = csr_class(data)((data.reshape(-1), indices.reshape(-1), starts), shape)
    matrix.has_canonical_format = True
    return matrix
