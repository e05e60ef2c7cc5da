"""Attributes, and the objects of the user's classes."""

import dataclasses
import enum
import functools
import gc
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeGuard

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import methods
from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.exceptions import RaisedError, Shown, Thrown, is_the_programs
from wengert.compiler.frontend.core.inputs import IN_C, Foreign, is_own_constant
from wengert.compiler.frontend.core.journal import STALE, UNBOUND
from wengert.compiler.frontend.core.refusals import unsupported_function
from wengert.compiler.frontend.core.scopes import Closure, usable
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.source import is_generated
from wengert.compiler.frontend.core.values import (
    NUMBERS,
    PYTHON_NUMBERS,
    Arguments,
    Array,
    Keywords,
    Numeric,
    Staged,
    lift,
    unwrapped,
)
from wengert.compiler.function import Function
from wengert.dialects.builder import Scope
from wengert.dialects.effects import HostCall, can_fail
from wengert.dialects.rewriter import Rewriter
from wengert.errors import CompileError
from wengert.library.registry import REGISTRY
from wengert.origins import is_compiled, is_fixed, is_trusted

_MISSING = object()
_STORED = (MemberDescriptorType, GetSetDescriptorType)


def is_user_class(cls: type) -> bool:
    return is_compiled(cls) and not issubclass(cls, enum.Enum)


def _class_member(cls: type, name: str, after: type | None = None) -> object:
    """What the class defines under `name`, unbound. Each class of the user's on the way is guarded like a module."""
    inputs = session().inputs
    inputs.guard_bases(cls)
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        member = vars(base).get(name, _MISSING)
        if not is_fixed(base):
            (namespace,) = gc.get_referents(vars(base))  # the dict behind the read-only view
            if member is not _MISSING and (callable(member) or not _is_descriptor(member)):
                return _loaded_member(sig.DictEntry(sig.Object(namespace), name), member, name)
            inputs.guard_entry(namespace, name)
        if member is not _MISSING:
            return member
    return _MISSING


def _loaded_member(source: sig.Source, member: object, name: str) -> object:
    inputs = session().inputs
    if not isinstance(member, staticmethod):
        return inputs.load(source, member, name=name)
    inputs.guard(sig.HasType(source, type(member)))
    function: Any = inputs.load(sig.Attribute(source, "__func__"), member.__func__)
    return staticmethod(function)


def has_member(cls: type, name: str) -> bool:
    """Whether the instances of a class inherit such an attribute. `hasattr(cls, name)` would see its metaclass too."""
    return _class_member(cls, name) is not _MISSING


def _is_descriptor(member: object) -> bool:
    return hasattr(type(member), "__get__")


def special(thing: object, name: str) -> Callable[..., object] | None:
    """The special method that the user's class gives `thing`, if any."""
    if isinstance(thing, Foreign) and name not in vars(object) and has_member(thing.cls, name):
        raise thing.error
    if (
        isinstance(thing, Thrown)
        and is_compiled(thing.cls)
        and isinstance(_class_member(thing.cls, name), FunctionType)
    ):
        raise CompileError(f"`{name}` of an exception is not supported", "use its attributes")
    found = _class_member(type(thing), name) if is_compiled(type(thing)) else None
    if _is_mixin_method(found, thing):
        return Closure.of(found)
    if isinstance(found, FunctionType | Function):
        return None if _is_generated(found) else found
    if not (found is None or found is _MISSING or isinstance(found, IN_C)):
        raise CompileError(f"`{name}` of {type(thing).__name__} is not a plain method", "define it with `def`")
    return None


def _is_mixin_method(member: object, instance: object) -> TypeGuard[FunctionType]:
    """Whether the user's class has it from the likes of `UserDict` or `total_ordering`.

    Such a method calls the user's own, so it is compiled too.
    """
    is_theirs = isinstance(member, FunctionType) and not is_compiled(member) and not is_generated(member.__code__)
    is_plain = instance is not None and not isinstance(instance, tuple | enum.Enum)
    return is_theirs and is_plain and member.__module__.startswith(("collections", "functools"))


def _is_generated(function: object) -> bool:
    """Whether `dataclass` or `NamedTuple` wrote it."""
    return isinstance(function, FunctionType) and (is_generated(function.__code__) or not is_compiled(function))


def compared_fields(cls: type) -> list[str] | None:
    """The attributes that `==` compares, if `dataclass` wrote it."""
    if not (dataclasses.is_dataclass(cls) and _is_generated(cls.__eq__)):
        return None
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def _bound(member: Any, instance: object, cls: type) -> object:
    if not _is_descriptor(member):
        return member
    if isinstance(member, property) and instance is not None:
        return call(member.fget, instance)
    if isinstance(member, functools.cached_property) and instance is not None:
        return _cached(member, instance)
    if _is_mixin_method(member, instance):
        return MethodType(Closure.of(member), instance)
    if isinstance(member, functools.partialmethod | functools.singledispatchmethod) or not is_trusted(type(member)):
        raise CompileError(
            f"a descriptor of type {type(member).__name__} is not supported", "use a property or a method"
        )
    return member.__get__(instance, cls)


def _cached(member: "functools.cached_property[object]", instance: object) -> object:
    """An object from outside must keep the value for later calls, so there the property itself answers."""
    inputs, name = session().inputs, str(member.attrname)
    source, original = inputs.origin(instance) or (sig.Object(instance), instance)
    if _class_member(type(instance), name) is not member:
        raise CompileError(f"the cached property `{name}` is overridden", "make it a plain property")
    if not type(original).__dictoffset__:
        raise TypeError(f"No '__dict__' attribute on {type(original).__name__!r} instance to cache {name!r} property.")
    if original is instance and not is_own_constant(instance):
        value = call(member.func, instance)
        if id(instance) in session().instances:
            store_attribute(instance, name, value)
        return value
    if name not in vars(original) and any(argument.array.cell.was_written for argument in inputs.arrays):
        raise CompileError(
            f"the cached property `{name}` is first read after a write to an array from outside",
            "read it before the write, or make it a plain property",
        )
    try:
        value = getattr(original, name)
    except Exception:  # nothing is kept, and the program may handle it
        return call(member.func, instance)
    return inputs.load(sig.Attribute(source, name), value, name=name)


class Super:
    def __init__(self, cls: type, instance: object) -> None:
        if cls not in type(instance).__mro__ and not (isinstance(instance, type) and cls in instance.__mro__):
            raise TypeError("super(type, obj): obj must be an instance or subtype of type")
        self.cls = cls
        self.instance = instance


def get_attribute(thing: object, name: str) -> Any:
    thing = unwrapped(thing, AttributeError)
    if isinstance(thing, Thrown):
        return _exception_attribute(thing, name)
    if is_own_constant(thing):
        return _constant_attribute(thing, name)
    if isinstance(thing, Numeric) or (isinstance(thing, np.generic) and name in methods.NAMES):
        return methods.attribute(thing, name)
    if isinstance(thing, Foreign):
        raise thing.error
    if isinstance(thing, ModuleType):
        return _module_attribute(thing, name)
    if isinstance(thing, Super):
        return _inherited(thing, name)
    if isinstance(thing, type):
        return _class_attribute(thing, name)
    if is_user_class(type(thing)) or _is_stand_in(thing) or id(thing) in session().instances:
        return usable(_instance_attribute(thing, name), f"the attribute `{name}`")
    if isinstance(thing, Deferred):
        raise CompileError(*thing.refusal)
    if isinstance(thing, Staged | Closure):
        return _inner_attribute(thing, name)
    return _lifted(getattr(thing, name))


def _lifted(found: object) -> object:
    return lift(found) if isinstance(found, np.ndarray) else found


def _inner_attribute(thing: Staged | Closure, name: str) -> object:
    """Of a function or an iterable that the program made, whose real attributes are the evaluator's business."""
    cls = call(type, thing)
    if isinstance(thing, Closure) and name in vars(thing):
        return vars(thing)[name]
    if isinstance(thing, Closure) and name in ("__name__", "__qualname__", "__doc__", "__module__", "__call__"):
        return getattr(thing, name)
    if has_member(cls, name):
        raise CompileError(f"`{name}` of this {cls.__name__} is not supported", "keep that in a variable")
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def _read(thing: object, name: str) -> object:
    """An attribute that Python finds now, and the guards find again on every call."""
    inputs, source = session().inputs, sig.Attribute(sig.Object(thing), name)
    if (found := getattr(thing, name, _MISSING)) is _MISSING:
        inputs.guard(sig.Absent(source))
        raise AttributeError(f"{thing!r} has no attribute {name!r}")
    return inputs.load(source, found, name=name)


def _constant_attribute(thing: object, name: str) -> object:
    """Of an enum's member, or an instance of a subclass of a number or a string."""
    if isinstance(thing, enum.Enum) and name in ("name", "value") and isinstance(getattr(thing, name), (str, *NUMBERS)):
        return getattr(thing, name)
    member = _class_member(type(thing), name)
    is_code = isinstance(member, property | functools.cached_property) or callable(member)
    if not is_code or name in getattr(thing, "__dict__", ()):
        return _read(thing, name)
    if hasattr(thing, "__dict__") and not isinstance(member, functools.cached_property):
        session().inputs.guard_entry(vars(thing), name)
    return _bound(member, thing, type(thing))


def make_exception(cls: type[BaseException], args: Arguments, kwargs: Keywords) -> Thrown:
    """Its `__init__` runs when, and each time that, something looks at it. So that must do nothing else."""
    exception, state = Thrown(cls, args, kwargs), session()
    if isinstance(initialise := _class_member(cls, "__init__"), FunctionType) and not is_trusted(initialise):
        # Python will run it for an exception that is raised at once and never caught, so there it need not compile.
        sites, forgiven = state.sites, (CompileError,) if state.is_raising and not state.catches(cls) else ()
        with Scope(()) as scope, state.journal.trial() as changes, changed(handler_context=None), suppress(*forgiven):
            call(initialise, state.made(BaseException.__new__(cls)), *args, **kwargs)
        state.move_to(sites)
        may_raise = any(map(can_fail, scope.close([])))
        is_caught = may_raise and state.handler_context is not None
        if changes or is_caught or any(isinstance(op, HostCall) for op in scope.body.nested()):
            raise CompileError(
                f"{cls.__name__}.__init__ has an effect outside the exception", "do that before the `raise`"
            )
        if may_raise:
            Rewriter().inline(scope.body, ())
    return exception


def _exception_attribute(exception: Thrown, name: str) -> object:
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


def _module_attribute(module: ModuleType, name: str) -> object:
    """What a trusted package holds is a constant, as `np.pi` is, until someone patches it."""
    state, namespace = session(), vars(module)
    if is_trusted(module):
        try:
            return _lifted(getattr(module, name))
        finally:
            if not state.in_library:
                state.inputs.guard_entry(namespace, name)
    if name in namespace:
        return state.inputs.load(sig.DictEntry(sig.Object(namespace), name), namespace[name], name=name)
    return _read(module, name)


def _class_attribute(cls: type, name: str) -> object:
    if not is_compiled(cls) or name in getattr(cls, "_member_map_", ()):
        stand_in = REGISTRY.composite(cls)
        is_ours = isinstance(stand_in, type) and isinstance(vars(stand_in).get(name), staticmethod)
        return getattr(stand_in if is_ours else cls, name)
    inherited = _class_member(type(cls), name)  # from the metaclass, whose properties come first
    if not hasattr(type(inherited), "__set__") and (member := _class_member(cls, name)) is not _MISSING:
        return _bound(member, None, cls)
    if inherited is _MISSING:
        return _read(cls, name)
    return _bound(inherited, cls, type(cls)) if is_compiled(type(cls)) else getattr(cls, name)


def _inherited(view: Super, name: str) -> object:
    instance, cls = (None, view.instance) if isinstance(view.instance, type) else (view.instance, type(view.instance))
    if (member := _class_member(cls, name, after=view.cls)) is _MISSING:
        raise AttributeError(f"'super' object has no attribute {name!r}")
    return _bound(member, instance, cls)


def _is_stand_in(thing: object) -> bool:
    """Whether `thing` stands for an object from outside, whose attributes are read only as they are asked for."""
    is_rebuilt = isinstance(thing, MethodType | Function | functools.partial | frozenset) or trees.opened(thing)
    return session().inputs.origin(thing) is not None and not is_rebuilt


def _instance_attribute(thing: object, name: str) -> object:
    cls, inputs = type(thing), session().inputs
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
    if name == "__class__":
        return cls
    if name == "__dict__":
        raise CompileError("an object's `__dict__` is not supported in compiled code", "use getattr and setattr")
    if special(thing, "__getattribute__"):
        raise CompileError("a class with `__getattribute__` is not supported", "use `__getattr__` or properties")
    is_kept_outside = isinstance(member, functools.cached_property) and inputs.origin(thing)
    is_shadowed = isinstance(member, property) or is_kept_outside
    if not is_shadowed and (own := _own_attribute(thing, name, member)) is not _MISSING:
        return own
    if (member := _class_member(cls, name)) is not _MISSING:
        try:
            return _bound(member, thing, cls)
        except (AttributeError, RaisedError) as error:
            if not (is_missing_attribute(error) and special(thing, "__getattr__")):
                raise
    if (fallback := special(thing, "__getattr__")) is not None:
        return call(fallback, thing, name)
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def is_missing_attribute(error: Exception) -> bool:
    """Whether the program has met an `AttributeError`, which may be one that its own property raises."""
    thrown = Thrown.of(error) if is_the_programs(error) else None
    return thrown is not None and issubclass(thrown.cls, AttributeError)


def _own_attribute(thing: object, name: str, member: object) -> object:
    """What the instance itself holds under a name, for which its class has `member`."""
    inputs = session().inputs
    if not _is_stand_in(thing) and name in (own := trees.attributes_of(thing)):
        return own[name]
    if (origin := inputs.origin(thing)) is None:
        return _MISSING
    source, original = origin
    # One guard serves for data, whether the instance or its class holds it on a later call.
    is_data = member is not _MISSING and (isinstance(member, _STORED) or not _is_descriptor(member))
    if (
        isinstance(member, MemberDescriptorType)
        and name not in trees.attributes_of(original)
        and is_compiled(type(thing))
    ):
        inputs.guard(sig.Holds(functools.partial(_is_empty_slot, name), (source,)))
    elif is_data or name in getattr(original, "__dict__", ()):
        return inputs.load(sig.Attribute(source, name), getattr(original, name), name=name)
    elif hasattr(original, "__dict__"):
        inputs.guard(sig.Absent(sig.DictEntry(sig.Attribute(source, "__dict__"), name)))
    return _MISSING


def _is_empty_slot(name: str, instance: object) -> bool:
    return name not in trees.attributes_of(instance)


def set_attribute(thing: object, name: str, value: object) -> None:
    thing = unwrapped(thing)
    member = _class_member(type(thing), name)
    if (setter := special(thing, "__setattr__")) is not None:
        call(setter, thing, name, value)
    elif isinstance(thing, Array) and name in ("real", "imag"):
        methods.set_part(thing, name, value)
    elif isinstance(thing, Array) and name == "flat":
        methods.attribute(thing, name).assign(slice(None), value)
    elif isinstance(thing, Array) and name in ("shape", "dtype", "strides"):
        raise CompileError(f"setting an array's `{name}` is not supported", "use `a = a.reshape(...)` or `astype`")
    elif _is_frozen(thing, name) or (isinstance(member, property) and member.fset is None):
        setattr(thing, name, value)  # raises Python's own error
    else:
        store_attribute(thing, name, value)


def _is_frozen(thing: object, name: str) -> bool:
    """A subclass of a frozen dataclass inherits frozen fields, but may add other attributes."""
    cls = type(thing)
    if not (dataclasses.is_dataclass(cls) and _is_generated(cls.__setattr__)):
        return isinstance(thing, tuple) and not (hasattr(thing, "__dict__") and not has_member(cls, name))
    return "__setattr__" in vars(cls) or name in {field.name for field in dataclasses.fields(cls)}


def delete_attribute(thing: object, name: str) -> None:
    thing = unwrapped(thing)
    member = _class_member(type(thing), name)
    if (deleter := special(thing, "__delattr__")) is not None:
        call(deleter, thing, name)
    elif isinstance(member, property) and member.fdel is not None:
        call(member.fdel, thing)
    elif isinstance(member, property):
        delattr(thing, name)  # raises Python's own error
    elif id(thing) not in session().instances:
        store_attribute(thing, name, UNBOUND)  # which refuses
    elif _is_frozen(thing, name) or name not in trees.attributes_of(thing):
        delattr(thing, name)  # raises Python's own error
    else:
        store_attribute(thing, name, UNBOUND)


def store_attribute(thing: object, name: str, value: object) -> None:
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
    for alias in state.journal.live_aliases(thing):
        state.journal.assign(state.journal.slot_of(alias, name), STALE)


def blank(cls: type) -> object:
    return session().made(trees.blank(cls))


def instantiate(cls: Any, args: Arguments, kwargs: Keywords) -> object:
    if cls is SimpleNamespace:
        return session().made(cls(*args, **kwargs))
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and _is_generated(cls.__new__):
        omitted = set(cls._fields[len(args) :]) - set(kwargs)
        defaults = {name: _default(value) for name, value in cls._field_defaults.items() if name in omitted}
        return cls(*args, **kwargs, **defaults)
    if _class_member(cls, "__new__") is not object.__new__ or type(cls).__call__ is not type.__call__:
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
