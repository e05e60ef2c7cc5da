"""The parts of a generated module around its functions: imports, helpers, classes and constants."""

import ast
import builtins
import math
import sys
import textwrap
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.backends.python.naming import Names

_WRAPPER = textwrap.TextWrapper(100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
_USED_BUILTINS = ("abs", "bool", "complex", "float", "int", "len", "min", "print", "range", "reversed", "slice")


_HELPER_MODULES = (
    "wengert.library.support.lines",
    "wengert.library.scipy.sparse.structure",
    f"{__package__}.helpers",
    "wengert.library.numpy.random.states",
    "wengert.library.scipy.special.loops",
)
"""Those whose functions need nothing of Wengert's, so that a generated module can have copies."""
_IMPORTS = ("scipy.linalg", "scipy.special", "functools", "struct", "threading")


def is_helper(function: object) -> bool:
    return getattr(function, "__module__", None) in _HELPER_MODULES


@cache
def _helpers() -> dict[str, ast.FunctionDef]:
    paths = (name.rpartition(".") for name in _HELPER_MODULES)
    tree = ast.parse("\n".join((files(package) / f"{name}.py").read_text("utf-8") for package, _, name in paths))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns, node.decorator_list = None, []
        elif isinstance(node, ast.arg):
            node.annotation = None
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def reserved_names() -> list[str]:
    """Those that generated code relies on, and that no variable may hide."""
    return ["np", "scipy", *_IMPORTS, "collections", "types", "warnings", *_USED_BUILTINS, *_helpers()]


class Module:
    def __init__(self) -> None:
        self.names = Names(reserved_names())
        self.imports = {"import numpy as np"}
        self.constants: list[str] = []
        self.definitions: list[str] = []
        self._known: dict[Any, str] = {}

    def __str__(self) -> str:
        standard = sorted(line for line in self.imports if line.split()[1] in sys.stdlib_module_names)
        imports = "\n\n".join(filter(None, map("\n".join, [standard, sorted(self.imports - set(standard))])))
        opening = "\n\n".join(filter(None, [imports, "\n".join(self.constants)]))
        return "\n\n\n".join([opening, *self.definitions]) + "\n"

    def helper(self, name: str) -> str:
        if name not in self._known:
            self._known[name] = name
            used = {node.id for node in ast.walk(_helpers()[name]) if isinstance(node, ast.Name)}
            text = ast.unparse(_helpers()[name])
            self.imports.update(f"import {module}" for module in _IMPORTS if f"{module}." in text)
            for other in sorted(used & _helpers().keys()):
                self.helper(other)
            self.definitions.append(text)
        return name

    def constant(self, wanted: str, value: Any) -> str:
        name = self.names.fresh(wanted)
        if places := _few_nonzeros(value):
            lines = [f"{name} = {literal(np.zeros_like(value))}"]
            lines += (f"{name}{place} = {literal(value[*place].item())}" for place in places)
        else:
            lines = [f"{name} = {literal(value)}"]
        for line in lines:
            self.constants += _WRAPPER.wrap(line)
        return name

    def exception(self, cls: type) -> str:
        """One of the user's own is defined anew, under its name."""
        if getattr(builtins, cls.__name__, None) is cls or cls is np.linalg.LinAlgError:
            return "np.linalg." * (cls is np.linalg.LinAlgError) + cls.__name__
        if cls not in self._known:
            base = self.exception(next(each for each in cls.__mro__[1:] if issubclass(each, BaseException)))
            self._known[cls] = self.names.fresh(cls.__name__)
            self.definitions.append(f"class {self._known[cls]}({base}):\n    pass")
        return self._known[cls]

    def record(self, cls: type, fields: Iterable[str]) -> str:
        """What stands for a class of the user's that the module cannot import."""
        if not issubclass(cls, tuple):
            self.imports.add("import types")
            return "types.SimpleNamespace"
        if cls not in self._known:
            self.imports.add("import collections")
            self._known[cls] = self.names.fresh(cls.__name__)
            self.constants.append(f"{self._known[cls]} = collections.namedtuple({cls.__name__!r}, {list(fields)})")
        return self._known[cls]


def has_literal(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(has_literal, value))
    return (
        value is None
        or type(value) in (bool, int, float, complex, str, bytes)
        or isinstance(value, np.number | np.bool_)
    )


def _few_nonzeros(array: NDArray[Any]) -> list[list[int]]:
    """Their places, if a line for each is shorter than the whole array. A negative zero counts as one."""
    places = np.argwhere((array != 0) | np.signbit(array.real) | np.signbit(array.imag))
    return places.tolist() if 20 * len(places) <= array.size else []


def _is_count(array: NDArray[Any]) -> bool:
    return array.tobytes() == np.arange(len(array), dtype=array.dtype).tobytes() and array.ndim == 1


def literal(value: Any) -> str:
    """Exact, and of the same type."""
    if isinstance(value, np.ndarray):
        if not value.size:
            return f"np.empty({value.shape}, np.{value.dtype.name})"
        implied = value.dtype in (np.float64, np.int64, np.bool_, np.complex128)
        if value.size > 3 and not value.tobytes().strip(b"\0"):
            return f"np.zeros({value.shape}{f', np.{value.dtype.name}' * (value.dtype != np.float64)})"
        if value.shape[:1] > (3,) and value.dtype in (np.float64, np.int64) and _is_count(value):
            return f"np.arange({literal(value.dtype.type(value.size).item())})"
        return f"np.array({literal(value.tolist())}{'' if implied else f', np.{value.dtype.name}'})"
    if isinstance(value, np.generic):
        return f"np.{value.dtype.name}({literal(value.item())})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return repr(value)
