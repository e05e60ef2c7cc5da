"""Holds each use of the emulator to the real CuPy's names and signatures, where that is installed."""

import ast
import functools
import inspect
from pathlib import Path
from types import SimpleNamespace

try:
    import cupy
    import cupyx.scipy.sparse

    REAL = {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy.sparse": cupyx.scipy.sparse}
except ImportError:
    REAL = {}

bound = set()
"""The functions whose signatures have been checked. Python cannot see those of ufuncs and some compiled ones."""


@functools.cache
def _linalg():
    """`cupyx.scipy.linalg` cannot be imported without cuBLAS, so its functions are read, and given empty bodies."""
    functions = {}
    for file in (Path(cupyx.__file__).parent / "scipy" / "linalg").glob("_*.py"):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                exec(f"from __future__ import annotations\ndef {node.name}({ast.unparse(node.args)}): pass", functions)
    return SimpleNamespace(**functions)


def find(path):
    if not REAL or path in REAL:
        return REAL.get(path)
    owner, _, name = path.rpartition(".")
    return _linalg() if path == "cupyx.scipy.linalg" else getattr(find(owner), name)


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
