"""What a subclass of `ndarray` that is written in Python inherits.

An instance is staged as an object of that class, which holds a plain array among its attributes. As in NumPy, what is
computed from it is an instance too, and is passed to `__array_finalize__`.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.support.objects import own_attribute, store_own

CONTENTS = "the array"
"""The attribute that holds it. No program can spell this name."""
_OWN_HOOKS = ("__array_ufunc__", "__array_function__", "__array_wrap__")
_GIVE_PLAIN_ARRAYS = ("concatenate", "stack", "vstack", "hstack", "where", "cross", "outer", "interp", "norm", "copy")
_CONVERSIONS: dict[str, Callable[..., object]] = {
    "__len__": len,
    "__bool__": bool,
    "__float__": float,
    "__int__": int,
    "__complex__": complex,
    "__index__": operator.index,
    "__contains__": operator.contains,
    "__array__": np.asarray,
}


def blank(cls: type) -> Any:
    """An instance with no attributes, and so with no contents."""
    return np.ndarray.__new__(cls, 0)


def viewed(array: ArrayLike, cls: Any, parent: object) -> object:
    """`array.view(cls)`."""
    if any([getattr(cls, hook) is not getattr(np.ndarray, hook) for hook in _OWN_HOOKS]):  # noqa: C419
        raise CompileError(
            f"{cls.__name__} answers NumPy's functions itself, which is not supported", "use a plain array"
        )
    made = blank(cls)
    store_own(made, CONTENTS, np.asarray(array))
    if cls.__array_finalize__ is not np.ndarray.__array_finalize__:
        made.__array_finalize__(parent)
    return made


def new(cls: type, shape: Any, dtype: Any = float, buffer: Any = None) -> object:
    """`ndarray.__new__`."""
    if buffer is None:
        return viewed(np.empty(shape, dtype), cls, None)
    if plain(buffer).dtype != np.dtype(dtype) or not plain(buffer).flags.c_contiguous:
        raise CompileError("an array over a buffer of another dtype is not supported", "convert the buffer first")
    return viewed(plain(buffer).reshape(shape), cls, None)


def plain(thing: Any) -> Any:
    if isinstance(thing, list | tuple) and type(thing) in (list, tuple):
        return type(thing)([plain(item) for item in thing])
    is_instance = isinstance(thing, np.ndarray) and type(thing) is not np.ndarray
    return own_attribute(thing, CONTENTS, None) if is_instance else thing


def _like(model: object, result: Any) -> object:
    return viewed(result, type(model), model) if isinstance(result, np.ndarray | np.generic) else result


def _item(model: object, result: object) -> object:
    return _like(model, result) if isinstance(result, np.ndarray) else result


def attribute(instance: Any, name: str) -> object:
    """A member of `ndarray`, bound to an instance."""
    if callable(getattr(np.ndarray, name)):
        return lambda *args, **kwargs: method(name, instance, *args, **kwargs)
    return _item(instance, getattr(plain(instance), name))


def method(name: str, instance: Any, /, *args: Any, **kwargs: Any) -> object:
    array = plain(instance)
    if name in _CONVERSIONS:
        return _CONVERSIONS[name](array, *plain(args))
    if name == "__getitem__":
        return _item(instance, array[plain(args[0])])
    if name == "__setitem__":
        array[plain(args[0])] = plain(args[1])
        return None
    if name == "__iter__":
        return map(lambda k: instance[k], range(len(array)))  # noqa: C417 (`map` stays lazy over a range)
    if name in ("__copy__", "__deepcopy__"):
        return _like(instance, array.copy())
    if name == "__array_finalize__":
        return None
    if name == "__array_ufunc__":
        return _ufunc(instance, args[0], args[2:], kwargs)
    if name == "__array_function__":
        return _function(instance, args[0], args[2], args[3])
    if name == "view" and (args or kwargs):
        return array.view(*args, **kwargs)
    if name.startswith("__"):
        return _operator(name.strip("_"), instance, plain(args))
    return _like(instance, getattr(array, name)(*plain(args), **{key: plain(x) for key, x in kwargs.items()}))


def _operator(name: str, instance: object, others: Sequence[object]) -> object:
    if name[0] == "i" and hasattr(operator, f"__{name[1:]}__"):
        plain(instance)[...] = getattr(operator, f"__{name[1:]}__")(plain(instance), *others)
        return instance
    if hasattr(operator, f"__{name}__"):
        return _like(instance, getattr(operator, f"__{name}__")(plain(instance), *others))
    if name[0] == "r" and hasattr(operator, f"__{name[1:]}__"):
        return _like(instance, getattr(operator, f"__{name[1:]}__")(*others, plain(instance)))
    raise CompileError(f"`__{name}__` of a {type(instance).__name__} is not supported", "convert it with np.asarray")


def _ufunc(instance: object, ufunc: np.ufunc, inputs: Sequence[object], options: Mapping[str, Any]) -> object:
    result = ufunc(*plain(inputs), **{name: plain(value) for name, value in options.items()})
    return options["out"][0] if "out" in options else _like(instance, result)


def _function(instance: Any, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """NumPy has an instance answer for the functions that are methods too. Of the others, only some keep its class."""
    name, cls = function.__name__, type(instance)
    result = function(*plain(args), **{key: plain(value) for key, value in kwargs.items()})
    if name in _GIVE_PLAIN_ARRAYS or name in ("shape", "ndim", "size"):
        return result
    if hasattr(np.ndarray, name) and getattr(cls, name) is getattr(np.ndarray, name):
        return _item(instance, result) if name == "dot" else _like(instance, result)
    if hasattr(np.ndarray, name) or isinstance(result, np.ndarray | tuple | list):
        raise CompileError(f"np.{name} of a {cls.__name__} is not supported", "convert it with np.asarray")
    return result
