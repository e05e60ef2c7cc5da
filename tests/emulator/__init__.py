"""A stand-in for CuPy and a GPU, so that tests can run the real kernels through the real driver. It is no backend."""

import contextlib
import ctypes
import functools
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg
import scipy.sparse

from emulator import arrays, kernels, signatures
from emulator.arrays import ndarray, on_device, upload


class CUDARuntimeError(RuntimeError):
    pass


class csr_matrix:
    def __init__(self, parts, shape):
        signatures.check("cupyx.scipy.sparse.csr_matrix", parts, shape)
        assert all(isinstance(part, ndarray) and part.ndim == 1 for part in parts)
        assert parts[0].dtype.char in "?fdFD"
        (self.data, self.indices, self.indptr), self.shape = parts, shape
        arrays.state.waits += 1  # CuPy looks at the ends of `indptr`

    def __setattr__(self, name, value):
        if name not in ("data", "indices", "indptr", "shape"):
            real = signatures.find(f"cupyx.scipy.sparse.csr_matrix.{name}")
            assert real is None or real.fset is not None
        super().__setattr__(name, value)

    def get(self):
        return scipy.sparse.csr_matrix((self.data.get(), self.indices.get(), self.indptr.get()), self.shape)


def _asarray(a, dtype=None, *, blocking=False):
    if isinstance(a, ndarray):
        return a.astype(dtype or a.dtype, copy=False)
    host = np.asarray(a, dtype)
    return upload(np.zeros_like(host) if not host.ndim and host == 0 else host)  # CuPy loses that zero's sign


def _in_its_precision(name):
    """NumPy's routines work in double precision whatever they are given, and CuPy's do not. Nor do SciPy's."""

    def call(a, *args, **kwargs):
        if a.dtype.char not in "fF" or not a.size:
            return getattr(np.linalg, name)(a, *args, **kwargs)
        if name in ("eigh", "eigvalsh"):
            args, kwargs = (), {"lower": args != ("U",)}
        return getattr(scipy.linalg, name)(a, *args, **kwargs)

    return on_device(call)


@on_device
def _solve_triangular(a, b, *, lower, unit_diagonal, check_finite):
    """CuPy's is the bare routine of BLAS, which does not look for a singular matrix."""
    return scipy.linalg.get_blas_funcs("trsm", (a, b))(1, a, b, lower=lower, diag=unit_diagonal)


def _gemm(dtype, handle, flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    def matrix(address, rows, columns, leading, is_flipped=False):
        rows, columns = (columns, rows) if is_flipped else (rows, columns)
        assert leading >= max(rows, 1)
        first = np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))), (1,))
        found = np.lib.stride_tricks.as_strided(first, (rows, columns), (first.itemsize, leading * first.itemsize))
        return found.T if is_flipped else found

    assert (handle, matrix(alpha, 1, 1, 1), matrix(beta, 1, 1, 1)) == (arrays.state.device, 1, 0)
    with np.errstate(all="ignore"):
        matrix(c, m, n, ldc)[...] = matrix(a, m, k, lda, flip_a) @ matrix(b, k, n, ldb, flip_b)


def _waiting(function):
    def call(*args, **kwargs):
        arrays.state.waits += 1
        return on_device(function)(*args, **kwargs)

    return call


def _module(name, like=None, **members):
    """Its functions are the `members`, and then those of the module that it is `like`."""

    def find(member):
        if member.startswith("_"):
            raise AttributeError(member)
        found = members[member] if member in members else on_device(getattr(like, member))
        if isinstance(found, SimpleNamespace):  # CuPy's cannot be imported without its library
            return found
        signatures.find(f"{name}.{member}")
        return found if isinstance(found, type | ModuleType) else signatures.checked(f"{name}.{member}", found)

    module = ModuleType(name)
    module.__getattr__ = find
    return module


@functools.cache
def _modules():
    runtime = _module(
        "cupy.cuda.runtime",
        getDeviceCount=lambda: 2,
        getDevice=lambda: arrays.state.device,
        deviceSynchronize=_waiting(lambda: None),
        CUDARuntimeError=CUDARuntimeError,
    )
    cuda = _module(
        "cupy.cuda",
        Device=arrays.Device,
        Module=kernels.Module,
        Stream=arrays.Stream,
        compiler=_module("cupy.cuda.compiler", compile_using_nvrtc=kernels.compile_using_nvrtc),
        cublas=SimpleNamespace(sgemm=functools.partial(_gemm, np.float32), dgemm=functools.partial(_gemm, np.float64)),
        get_cublas_handle=lambda: arrays.state.device,
        nvrtc=_module("cupy.cuda.nvrtc", getVersion=lambda: (0, 0)),
        runtime=runtime,
    )
    spectra = "svd", "eigh", "eigvalsh", "eig", "eigvals"
    cupy = _module(
        "cupy",
        np,
        ndarray=ndarray,
        asarray=_asarray,
        empty=lambda shape, dtype=float: ndarray(shape, dtype),
        from_dlpack=arrays.from_dlpack,
        shares_memory=_waiting(np.shares_memory),
        cuda=cuda,
        linalg=_module("cupy.linalg", np.linalg, **{name: _in_its_precision(name) for name in spectra}),
    )
    linalg = _module("cupyx.scipy.linalg", scipy.linalg, solve_triangular=_solve_triangular)
    sparse = _module("cupyx.scipy.sparse", csr_matrix=csr_matrix)
    both = _module("cupyx.scipy", linalg=linalg, sparse=sparse)
    cupyx = _module("cupyx", scipy=both, errstate=lambda linalg: contextlib.nullcontext())
    return {module.__name__: module for module in (cupy, cupyx, both, linalg, sparse)}


@contextlib.contextmanager
def installed():
    """`import cupy` gives the emulator while this lasts."""
    before = {name: sys.modules[name] for name in _modules() if name in sys.modules}
    sys.modules.update(_modules())
    try:
        yield sys.modules["cupy"]
    finally:
        for name in _modules():
            sys.modules.pop(name, None)
        sys.modules.update(before)
