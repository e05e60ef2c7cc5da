"""Finding SciPy's BLAS."""

import ctypes

import numpy as np
import pytest

import wengert as wg
from wengert.runtime import blas


def test_a_blas_with_64_bit_integers_is_refused(monkeypatch):
    integer = ctypes.POINTER(ctypes.c_int64)

    @ctypes.CFUNCTYPE(ctypes.c_double, integer, ctypes.POINTER(ctypes.c_double), integer)
    def dasum(count, vector, stride):
        return float(sum(abs(vector[k * stride[0]]) for k in range(count[0])))

    blas._require_32_bit_integers.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(blas, "_exported", lambda _: ctypes.cast(dasum, ctypes.c_void_p).value)
        with pytest.raises(RuntimeError, match="takes 64-bit integers"):
            wg.jit(lambda a: np.linalg.eigvalsh(a))(np.eye(50))
    np.testing.assert_array_equal(wg.jit(lambda a: np.linalg.eigvalsh(a))(np.eye(50)), np.ones(50))
