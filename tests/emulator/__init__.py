"""A stand-in for CuPy and a GPU, so that tests can run the real kernels through the real driver. It is no backend."""

import contextlib
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from emulator import arrays, kernels
from emulator.arrays import ndarray, on_device, upload


class CUDARuntimeError(RuntimeError):
    pass


class csr_matrix:
    def __init__(self, parts, shape):
        assert all(isinstance(part, ndarray) for part in parts)
        (self.data, self.indices, self.indptr), self.shape = parts, shape

    def get(self):
        return scipy.sparse.csr_matrix((self.data.get(), self.indices.get(), self.indptr.get()), self.shape)


def asarray(a, dtype=None, *, blocking=False):
    return a if isinstance(a, ndarray) else upload(np.asarray(a, dtype))


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def _module(name, like=None, **members):
    module = ModuleType(name)
    vars(module).update(members)
    if like is not None:
        module.__getattr__ = lambda member: on_device(
            getattr(like, member) if member[0] != "_" else getattr(None, member)
        )
    return module


def modules():
    """What to put in `sys.modules`."""
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 2, getDevice=lambda: arrays.state.device, CUDARuntimeError=CUDARuntimeError
    )
    cupy = _module(
        "cupy",
        np,
        ndarray=ndarray,
        asarray=asarray,
        empty=empty,
        RawKernel=kernels.RawKernel,
        cuda=SimpleNamespace(Device=arrays.Device, runtime=runtime),
        linalg=_module("cupy.linalg", np.linalg),
    )
    linalg, sparse = _module("cupyx.scipy.linalg", scipy.linalg), _module("cupyx.scipy.sparse", csr_matrix=csr_matrix)
    both = _module("cupyx.scipy", linalg=linalg, sparse=sparse)
    cupyx = _module("cupyx", scipy=both, errstate=lambda linalg: contextlib.nullcontext())
    return {module.__name__: module for module in (cupy, cupyx, both, linalg, sparse)}
