"""Making an instance of one of the program's classes, as `type.__call__` does."""

import dataclasses
import inspect
from types import (
    SimpleNamespace,
)
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.core.refusals import unsupported_function
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import (
    PYTHON_NUMBERS,
    Arguments,
    Keywords,
)
from wengert.compiler.frontend.datamodel.objects import (
    class_member,
    get_attribute,
    is_generated_method,
    set_attribute,
    special,
    store_attribute,
)
from wengert.errors import CompileError
from wengert.library.numpy import subclasses


def blank(cls: type) -> object:
    if inspect.isabstract(cls):
        raise TypeError(f"Can't instantiate abstract class {cls.__name__}")
    return session().made(trees.blank(cls))


def instantiate(cls: Any, args: Arguments, kwargs: Keywords) -> object:
    if cls is SimpleNamespace:
        return session().made(cls(*args, **kwargs))
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and is_generated_method(cls.__new__):
        omitted = set(cls._fields[len(args) :]) - set(kwargs)
        defaults = {name: _default(value) for name, value in cls._field_defaults.items() if name in omitted}
        return cls(*args, **kwargs, **defaults)
    if isinstance(make := class_member(cls, "__new__"), staticmethod) and not is_generated_method(make.__func__):
        if call(isinstance, instance := call(make.__func__, cls, *args, **kwargs), cls) is not True:
            return instance
        if isinstance(instance, tuple) or class_member(cls, "__init__") is object.__init__:
            return instance
    elif trees.is_plain_dict(cls):
        instance = session().made(dict.__new__(cls))
        if class_member(cls, "__init__") is dict.__init__:
            call(instance.update, *args, **kwargs)
            return instance
    elif make is np.ndarray.__new__:
        instance = call(subclasses.new, cls, *args, **kwargs)
        args, kwargs = ((), {}) if class_member(cls, "__init__") is object.__init__ else (args, kwargs)
    elif make is object.__new__:
        instance = blank(cls)
    else:
        base = next(base for base in cls.__mro__ if "__new__" in vars(base))
        raise CompileError(
            f"making a {cls.__name__}, which is a subclass of {base.__name__}, is not supported",
            "make the object outside, or use a plain class",
        )
    if (initialise := special(instance, "__init__")) is not None:
        call(initialise, instance, *args, **kwargs)
    elif dataclasses.is_dataclass(cls):
        initialise_dataclass(cls, instance, *args, **kwargs)
    elif args or kwargs:
        if cls.__init__ is not object.__init__:
            raise unsupported_function(cls.__init__)
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def _default(value: object) -> object:
    return value if type(value) in PYTHON_NUMBERS else session().inputs.load(sig.Object(value), value)


def initialise_dataclass(cls: Any, instance: object, /, *args: object, **kwargs: object) -> None:
    given = inspect.signature(cls.__init__).bind(instance, *args, **kwargs).arguments
    fields = dataclasses.fields(cls)
    store = store_attribute if cls.__dataclass_params__.frozen else set_attribute
    for field in fields:
        if field.name in given:
            store(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store(instance, field.name, call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            store(instance, field.name, _default(field.default))
    if (finish := special(instance, "__post_init__")) is not None:
        names = [name for name in inspect.signature(cls).parameters if name not in {field.name for field in fields}]
        call(finish, instance, *(given[name] if name in given else get_attribute(cls, name) for name in names))
