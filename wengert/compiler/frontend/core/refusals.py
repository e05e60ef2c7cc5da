"""What to tell a user who reaches a function or an object of a library that cannot be compiled."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from wengert.errors import CompileError

_WAY_OUT = (
    "do any input or output outside the function. Give a pure function a stand-in with @wg.overload, "
    "or call it through wg.callback"
)
_PLAIN = "use np.array, with `@` for products and np.linalg.inv for `.I`"
_REMEDIES = {
    "numpy.matrix": _PLAIN,
    "numpy.asmatrix": _PLAIN,
    "numpy.random": "use the methods of np.random.default_rng(), or draw outside and pass the numbers in",
    "random": "use np.random.default_rng(), or draw outside and pass the numbers in",
    "numpy.ma": "keep the mask in an array of bools, for np.where or the `where` argument of a reduction",
}
"""For whatever has a public name that starts so."""
_FORMATS = "convert it to the CSR, CSC, COO or DIA format first"


def public_name(thing: Any) -> str:
    """The name that a user would write, without the private modules in which a library defines things."""
    owner = getattr(thing, "__self__", None)
    module = getattr(thing, "__module__", None) or type(owner).__module__
    package = module.partition("._")[0]
    if isinstance(thing, np.ufunc) and package == "builtins":  # SciPy's do not say where they are from
        package = "scipy.special" if _key_in("scipy.special", thing) else package
    if (key := _key_in(package, thing)) is not None:
        name = key
    elif (key := _key_in(package, owner)) is not None:
        name = f"{key}.{thing.__name__}"
    else:
        name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", repr(thing))
    return name if package == "builtins" else f"{package}.{name}"


def _key_in(package: str, thing: object) -> str | None:
    """Of a thing's names in a package, its own is best."""
    members = getattr(sys.modules.get(package), "__dict__", {})
    keys = (getattr(thing, "__name__", ""), *members)
    return None if thing is None else next((k for k in keys if members.get(k) is thing and k[:1] != "_"), None)


def _remedy(name: str, otherwise: str) -> str:
    return next((remedy for start, remedy in _REMEDIES.items() if f"{name}.".startswith(f"{start}.")), otherwise)


def unsupported_function(function: object) -> CompileError:
    name = public_name(function)
    if isinstance(function, np.ufunc) and name.endswith("(vectorized)"):
        return CompileError("a ufunc that np.frompyfunc made is not supported in compiled code", "use np.vectorize")
    return CompileError(f"{name} is not supported in compiled code", _remedy(name, _WAY_OUT))


def in_source_of(dependency: object, cause: str) -> str:
    """The user knows only the function that they called, if there is one."""
    return cause if dependency is None else f"{unsupported_function(dependency).cause}: in its source, {cause}"


def unsupported_object(cls: type) -> CompileError:
    name = public_name(cls)
    general = "pass NumPy arrays, numbers, and containers or plain objects of them"
    remedy = _FORMATS if hasattr(cls, "tocsr") else _remedy(name, general)
    return CompileError(f"a {name} cannot be used in compiled code", remedy)


def with_others(error: CompileError, unsupported: Iterable[CompileError]) -> CompileError:
    """The error for the user. The frontend's own frames and kinds of error would mean nothing there."""
    others = [
        f"\n  {other.cause.partition(': ')[0]} ({other.sites[-1].file}, line {other.sites[-1].line})"
        for other in unsupported
        if other.sites and other.cause != error.cause
    ]
    return CompileError(error.cause + ("\nAlso:" + "".join(others) if others else ""), error.remedy, error.sites)
