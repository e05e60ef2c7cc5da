"""Attributes, and the objects of the user's classes."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import methods
from wengert.compiler.frontend.deferred import Deferred
from wengert.compiler.frontend.exceptions import Shown, Thrown
from wengert.compiler.frontend.inputs import Foreign, is_compiled, is_trusted
from wengert.compiler.frontend.scopes import usable
from wengert.compiler.frontend.session import call, session
from wengert.compiler.frontend.source import is_generated
from wengert.compiler.frontend.state import STALE, UNBOUND
from wengert.compiler.frontend.values import NUMBERS, PYTHON_NUMBERS, Array, Numeric, lift, unwrapped
from wengert.compiler.function import Function
from wengert.errors import CompileError
from wengert.library import COMPOSITES

_MISSING: Any = object()
_STORED = (MemberDescriptorType, GetSetDescriptorType)


def is_user_class(cls: type) -> bool:
    return is_compiled(cls) and not issubclass(cls, enum.Enum)


def _class_member(cls: type, name: str, after: type | None = None) -> Any:
    """What the class defines under `name`, unbound. If that is the user's, it is guarded like a global."""
    classes = cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]
    owner = next((base for base in classes if name in vars(base)), None)
    if owner is None:
        return _MISSING
    member = vars(owner)[name]
    if is_trusted(owner) or isinstance(member, _STORED):
        return member
    # The guards see the member as `getattr(cls, name)` gives it, which is bound if it is a class or static method.
    inputs, source = session().inputs, sig.Attribute(sig.Object(owner if after else cls), name)
    if isinstance(member, staticmethod):
        return staticmethod(inputs.load(source, member.__func__))
    if isinstance(member, classmethod):
        return classmethod(inputs.load(sig.Attribute(source, "__func__"), member.__func__))
    if _is_descriptor(member) and not callable(member):
        if getattr(owner, name, None) is member:
            inputs.guard(sig.Same(source, sig.Object(member)))
        return member
    return inputs.load(source, member, name=name)


def _is_descriptor(member: Any) -> bool:
    return hasattr(type(member), "__get__")


def special(thing: Any, name: str) -> Any:
    """The special method that the user's class gives `thing`, if any."""
    found = _class_member(type(thing), name) if is_user_class(type(thing)) else None
    return found if isinstance(found, FunctionType | Function) and not _is_generated(found) else None


def _is_generated(function: Any) -> bool:
    """Whether `dataclass` or `NamedTuple` wrote it."""
    return isinstance(function, FunctionType) and (is_generated(function.__code__) or not is_compiled(function))


def compared_fields(cls: type) -> list[str] | None:
    """The attributes that `==` compares, if `dataclass` wrote it."""
    if not (dataclasses.is_dataclass(cls) and _is_generated(cls.__eq__)):
        return None
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def _bound(member: Any, instance: Any, cls: type) -> Any:
    if not _is_descriptor(member):
        return member
    if isinstance(member, property) and instance is not None:
        return call(member.fget, instance)
    if isinstance(member, functools.cached_property) and instance is not None:
        value = call(member.func, instance)
        if id(instance) in session().instances and member.attrname is not None:
            store_attribute(instance, member.attrname, value)
        return value
    if isinstance(member, functools.partialmethod | functools.singledispatchmethod) or not is_trusted(type(member)):
        raise CompileError(
            f"a descriptor of type {type(member).__name__} is not supported", "use a property or a method"
        )
    return member.__get__(instance, cls)


class Super:
    def __init__(self, cls: type, instance: Any) -> None:
        self.cls = cls
        self.instance = instance


def get_attribute(thing: Any, name: str) -> Any:
    thing = unwrapped(thing, AttributeError)
    if isinstance(thing, Thrown):
        return _exception_attribute(thing, name)
    if isinstance(thing, Numeric) or (isinstance(thing, np.generic) and name in methods.NAMES):
        return methods.attribute(thing, name)
    if isinstance(thing, Foreign):
        raise thing.error
    if isinstance(thing, ModuleType) and not is_trusted(thing):
        return _module_attribute(thing, name)
    if isinstance(thing, Super):
        return _inherited(thing, name)
    if isinstance(thing, type):
        return _class_attribute(thing, name)
    if is_user_class(type(thing)) or _is_stand_in(thing) or id(thing) in session().instances:
        return usable(_instance_attribute(thing, name), f"the attribute `{name}`")
    if isinstance(thing, Deferred):
        raise CompileError(*thing.refusal)
    if isinstance(thing, enum.Enum) and isinstance(inspect.getattr_static(thing, name, None), property):
        return _bound(_class_member(type(thing), name), thing, type(thing))
    found = getattr(thing, name)
    if isinstance(thing, enum.Enum) and not isinstance(found, (MethodType, *NUMBERS)):
        return session().inputs.load(sig.Attribute(sig.Object(thing), name), found, name=name)
    return lift(found) if isinstance(found, np.ndarray) else found


def _exception_attribute(exception: Thrown, name: str) -> Any:
    cls = exception.cls
    if name == "__class__":
        return cls
    if exception.original is not None:
        return getattr(exception.original, name)
    initialise = _class_member(cls, "__init__")
    is_own = isinstance(initialise, FunctionType) and not is_trusted(initialise)
    if name == "args" and not is_own:
        return exception.args
    if any(name in vars(base) for base in cls.__mro__ if is_trusted(base)):
        return Shown(getattr, [exception, name])
    instance = session().made(BaseException.__new__(cls))
    if is_own:
        call(initialise, instance, *exception.args, **exception.kwargs)
    return get_attribute(instance, name)


def _module_attribute(module: ModuleType, name: str) -> Any:
    inputs, entry = session().inputs, sig.Entry(sig.Object(vars(module)), name)
    if name in vars(module):
        return inputs.load(entry, vars(module)[name], name=name)
    inputs.guard(sig.Absent(entry))
    return inputs.load(sig.Attribute(sig.Object(module), name), getattr(module, name), name=name)


def _class_attribute(cls: type, name: str) -> Any:
    if not is_user_class(cls):
        stand_in = COMPOSITES.table().get(cls)
        is_ours = isinstance(stand_in, type) and isinstance(vars(stand_in).get(name), staticmethod)
        return getattr(stand_in if is_ours else cls, name)
    if (member := _class_member(cls, name)) is not _MISSING:
        return _bound(member, None, cls)
    if not hasattr(cls, name):
        session().inputs.guard(sig.Absent(sig.Attribute(sig.Object(cls), name)))
    return getattr(cls, name)


def _inherited(view: Super, name: str) -> Any:
    instance, cls = (None, view.instance) if isinstance(view.instance, type) else (view.instance, type(view.instance))
    if (member := _class_member(cls, name, after=view.cls)) is _MISSING:
        raise AttributeError(f"'super' object has no attribute {name!r}")
    return _bound(member, instance, cls)


def _is_stand_in(thing: Any) -> bool:
    """Whether `thing` stands for an object from outside, whose attributes are read only as they are asked for."""
    is_rebuilt = isinstance(thing, MethodType | Function | functools.partial | frozenset) or trees.opened(thing)
    return session().inputs.origin(thing) is not None and not is_rebuilt


def _instance_attribute(thing: Any, name: str) -> Any:
    cls, inputs = type(thing), session().inputs
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
    if name == "__class__":
        return cls
    if name == "__dict__":
        raise CompileError("an object's `__dict__` is not supported in compiled code", "use getattr and setattr")
    if special(thing, "__getattribute__"):
        raise CompileError("a class with `__getattribute__` is not supported", "use `__getattr__` or properties")
    if not isinstance(member, property) and (own := _own_attribute(thing, name, member)) is not _MISSING:
        return own
    if member is not _MISSING:
        return _bound(_class_member(cls, name), thing, cls)
    if not hasattr(cls, name):
        inputs.guard(sig.Absent(sig.Attribute(sig.Object(cls), name)))
    if (fallback := special(thing, "__getattr__")) is not None:
        return call(fallback, thing, name)
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def _own_attribute(thing: Any, name: str, member: Any) -> Any:
    """What the instance itself holds under a name, for which its class has `member`."""
    inputs = session().inputs
    if not _is_stand_in(thing) and name in (own := trees.attributes_of(thing)):
        return own[name]
    if (origin := inputs.origin(thing)) is None:
        return _MISSING
    source, original = origin
    # One guard serves for data, whether the instance or its class holds it on a later call.
    is_data = member is not _MISSING and (isinstance(member, _STORED) or not _is_descriptor(member))
    if is_data or name in getattr(original, "__dict__", ()):
        return inputs.load(sig.Attribute(source, name), getattr(original, name), name=name)
    if hasattr(original, "__dict__"):
        inputs.guard(sig.Absent(sig.Entry(sig.Attribute(source, "__dict__"), name)))
    return _MISSING


def set_attribute(thing: Any, name: str, value: Any) -> None:
    thing = unwrapped(thing)
    cls = type(thing)
    member = inspect.getattr_static(cls, name, None)
    is_frozen = dataclasses.is_dataclass(cls) and "__setattr__" in vars(cls)
    if (setter := special(thing, "__setattr__")) is not None:
        call(setter, thing, name, value)
    elif isinstance(thing, Array) and name in ("real", "imag"):
        methods.set_part(thing, name, value)
    elif isinstance(thing, Array) and name == "flat":
        methods.attribute(thing, name).assign(slice(None), value)
    elif isinstance(thing, Array) and name in ("shape", "dtype", "strides"):
        raise CompileError(f"setting an array's `{name}` is not supported", "use `a = a.reshape(...)` or `astype`")
    elif isinstance(thing, tuple) or is_frozen or (isinstance(member, property) and member.fset is None):
        setattr(thing, name, value)  # raises Python's own error
    else:
        store_attribute(thing, name, value)


def store_attribute(thing: Any, name: str, value: Any) -> None:
    """As `object.__setattr__` does."""
    state, cls = session(), type(thing)
    is_made = id(thing) in state.instances
    member = _class_member(cls, name) if is_user_class(cls) else _MISSING
    if isinstance(member, property):
        call(member.fset, thing, value)
        return
    # After `self.x += 1` on an array, nothing is left to do, and an object from outside must allow that.
    if not is_made and isinstance(value, Array) and call(getattr, thing, name, None) is value:
        return
    if isinstance(thing, Numeric) or not (is_made or state.inputs.origin(thing) or state.journal.why_frozen(thing)):
        raise CompileError(
            f"the attribute `{name}` of a {call(type, thing).__name__} cannot be set", "use a variable instead"
        )
    if hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType):
        raise CompileError(f"a descriptor of type {type(member).__name__} is not supported", "use a property")
    slot = state.journal.slot_of(thing, name)
    if slot.get() is UNBOUND and member is not _MISSING and not _is_descriptor(member):
        slot.put(member)  # so that a path that does not come here keeps the class's value
    state.journal.assign(slot, value)
    for twin in state.journal.live_twins(thing):
        state.journal.assign(state.journal.slot_of(twin, name), STALE)


def blank(cls: type) -> Any:
    return session().made(trees.blank(cls))


def instantiate(cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if cls is SimpleNamespace:
        return session().made(cls(*args, **kwargs))
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and _is_generated(cls.__new__):
        omitted = set(cls._fields[len(args) :]) - set(kwargs)
        defaults = {name: _default(value) for name, value in cls._field_defaults.items() if name in omitted}
        return cls(*args, **kwargs, **defaults)
    if cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__:
        raise CompileError(
            f"{cls.__name__} has its own way of making instances",
            "make the object outside, or use a plain class",
        )
    instance = blank(cls)
    if (initialise := special(instance, "__init__")) is not None:
        call(initialise, instance, *args, **kwargs)
    elif dataclasses.is_dataclass(cls):
        initialise_dataclass(cls, instance, *args, **kwargs)
    elif args or kwargs:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def _default(value: Any) -> Any:
    return value if type(value) in PYTHON_NUMBERS else session().inputs.load(sig.Object(value), value)


def initialise_dataclass(cls: Any, instance: Any, /, *args: Any, **kwargs: Any) -> None:
    given = inspect.signature(cls.__init__).bind(instance, *args, **kwargs).arguments
    fields = dataclasses.fields(cls)
    for field in fields:
        if field.name in given:
            store_attribute(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store_attribute(instance, field.name, call(field.default_factory))
        elif field.default is not dataclasses.MISSING:
            store_attribute(instance, field.name, _default(field.default))
    if (finish := special(instance, "__post_init__")) is not None:
        names = [name for name in inspect.signature(cls).parameters if name not in {field.name for field in fields}]
        call(finish, instance, *(given[name] if name in given else get_attribute(cls, name) for name in names))
