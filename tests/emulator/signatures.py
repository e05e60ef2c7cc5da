"""Holds each use of the emulator to the real CuPy's names and signatures, where that is installed. It needs no device."""

import functools
import inspect

try:
    import cupy
    import cupyx.scipy.linalg
    import cupyx.scipy.sparse

    REAL = {"cupy": cupy, "cupyx": cupyx}
except ImportError:
    REAL = {}

bound = set()
"""The functions whose signatures have been checked. Python cannot see those of ufuncs and some compiled ones."""


def find(path):
    root, *names = path.split(".")
    return functools.reduce(getattr, names, REAL[root]) if REAL else None


@functools.cache
def _signature(path):
    real = find(path)
    try:
        return inspect.signature(real)
    except (TypeError, ValueError):
        return None


def check(path, /, *args, **kwargs):
    if (signature := _signature(path)) is not None:
        signature.bind(*args, **kwargs)
        bound.add(path)


def checked(path, function):
    def call(*args, **kwargs):
        check(path, *args, **kwargs)
        return function(*args, **kwargs)

    return call
