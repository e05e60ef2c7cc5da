"""Reading, setting and deleting attributes, by Python's rules for classes and descriptors."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from contextlib import suppress
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any, TypeGuard

import numpy as np

from wengert.compiler import interop, trees
from wengert.compiler import signature as sig
from wengert.compiler.frontend.arrays import methods
from wengert.compiler.frontend.control.regions import for_each_option
from wengert.compiler.frontend.core.choices import Choice, Family, labels_of
from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.exceptions import RaisedError, Shown, Thrown, is_the_programs
from wengert.compiler.frontend.core.folding import adopt
from wengert.compiler.frontend.core.inputs import IN_C, Foreign, is_own_constant
from wengert.compiler.frontend.core.journal import STALE, UNBOUND, Slot
from wengert.compiler.frontend.core.scopes import Closure, usable
from wengert.compiler.frontend.core.session import call, changed, kind_of, session
from wengert.compiler.frontend.core.source import is_generated
from wengert.compiler.frontend.core.values import (
    NUMBERS,
    PYTHON_NUMBERS,
    Arguments,
    Array,
    Keywords,
    Numeric,
    Scalar,
    Staged,
    is_array_instance,
    unwrapped,
)
from wengert.compiler.function import Function
from wengert.dialects.builder import Scope
from wengert.dialects.effects import HostCall, can_fail
from wengert.dialects.rewriter import Rewriter
from wengert.errors import CompileError
from wengert.library.numpy import subclasses
from wengert.library.registry import REGISTRY
from wengert.library.stdlib.objects import Attributes
from wengert.library.support.stand_ins import StandIn
from wengert.origins import is_compiled, is_dependency, is_fixed, is_trusted

_MISSING = object()
_COMMON = frozenset((*PYTHON_NUMBERS, str, tuple, list, dict, range, NoneType, FunctionType, Array, Scalar))
"""Classes that are quickly seen to be nobody's own."""
_STORED = (MemberDescriptorType, GetSetDescriptorType)


def is_user_class(cls: type) -> bool:
    return is_compiled(cls) and not issubclass(cls, enum.Enum)


def is_staged_object(thing: object) -> bool:
    """Whether it is one that the program has made, or that stands for one from outside."""
    return id(thing) in session().instances or session().inputs.origin(thing) is not None


def _has_compiled_class(thing: object) -> bool:
    """An object that NumPy or SciPy made at compile time is a real one, whose methods Python can run."""
    return is_compiled(type(thing)) or (is_dependency(type(thing)) and is_staged_object(thing))


def class_member(cls: type, name: str, after: type | None = None) -> object:
    """What the class defines under `name`, unbound. Each class of the user's on the way is guarded like a module."""
    inputs = session().inputs
    inputs.guard_bases(cls)
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        member = vars(base).get(name, _MISSING)
        if not is_fixed(base):
            namespace = trees.namespace_of(base)
            if (place := session().world.place(namespace, name)) is not None:
                if place.get() is UNBOUND:
                    continue
                return usable(place.get(), f"the attribute `{name}`")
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
    return class_member(cls, name) is not _MISSING


def _is_descriptor(member: object) -> bool:
    return hasattr(type(member), "__get__")


def special(thing: object, name: str) -> Callable[..., object] | None:
    """The special method that the user's class gives `thing`, if any."""
    if type(thing) in _COMMON:
        return None
    if isinstance(thing, Foreign) and name not in vars(object) and has_member(thing.cls, name):
        raise thing.error
    if isinstance(thing, Thrown) and is_compiled(thing.cls) and isinstance(class_member(thing.cls, name), FunctionType):
        raise CompileError(f"`{name}` of an exception is not supported", "use its attributes")
    found = class_member(type(thing), name) if _has_compiled_class(thing) else None
    if _is_mixin_method(found, thing):
        return Closure.of(found)
    if is_array_instance(thing) and _is_of_arrays(found) and not name.startswith(("__reduce", "__setstate")):
        return functools.partial(subclasses.method, name)
    if isinstance(found, FunctionType | Function):
        return None if is_generated_method(found) else found
    if isinstance(found, IN_C) and found.__name__ != name and name.endswith("attr__"):  # as `__getattr__ = dict.get`
        return found
    if not (found is None or found is _MISSING or isinstance(found, IN_C)):
        raise CompileError(f"`{name}` of {type(thing).__name__} is not a plain method", "define it with `def`")
    return None


def _is_of_arrays(member: object) -> bool:
    return getattr(member, "__objclass__", None) is np.ndarray


def _is_mixin_method(member: object, instance: object) -> TypeGuard[FunctionType]:
    """Whether the user's class has it from the likes of `UserDict` or `total_ordering`.

    Such a method calls the user's own, so it is compiled too.
    """
    is_theirs = isinstance(member, FunctionType) and not is_compiled(member) and not is_generated(member.__code__)
    is_plain = instance is not None and not isinstance(instance, tuple | enum.Enum)
    return is_theirs and is_plain and member.__module__.startswith(("collections", "functools"))


def is_generated_method(function: object) -> bool:
    """Whether `dataclass` or `NamedTuple` wrote it."""
    if not isinstance(function, FunctionType):
        return False
    return is_generated(function.__code__) or not (is_compiled(function) or is_dependency(function))


def compared_fields(cls: type) -> list[str] | None:
    """The attributes that `==` compares, if `dataclass` wrote it."""
    if not (dataclasses.is_dataclass(cls) and is_generated_method(cls.__eq__)):
        return None
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def _bound(member: Any, instance: object, cls: type) -> object:
    if not _is_descriptor(member):
        return member
    if is_array_instance(instance) and _is_of_arrays(member):
        return call(subclasses.attribute, instance, member.__name__)
    if isinstance(member, property) and instance is not None:
        return call(member.fget, instance)
    if isinstance(member, functools.cached_property) and instance is not None:
        return _cached(member, instance)
    if _is_mixin_method(member, instance):
        return MethodType(Closure.of(member), instance)
    if not is_fixed(type(member)):
        inputs = session().inputs
        descriptor = member if is_staged_object(member) else inputs.load(sig.Object(member), member)
        if (getter := special(descriptor, "__get__")) is not None:
            return call(getter, descriptor, instance, cls)
    is_foreign = not is_trusted(type(member))
    if isinstance(member, functools.partialmethod | functools.singledispatchmethod) or is_foreign:
        raise CompileError(
            f"a descriptor of type {type(member).__name__} is not supported", "use a property or a method"
        )
    return member.__get__(instance, cls)


def _cached(member: "functools.cached_property[object]", instance: object) -> object:
    """An object from outside must keep the value for later calls, so there the property itself answers."""
    inputs, name = session().inputs, str(member.attrname)
    source, original = inputs.origin(instance) or (sig.Object(instance), instance)
    if class_member(type(instance), name) is not member:
        raise CompileError(f"the cached property `{name}` is overridden", "make it a plain property")
    if not type(original).__dictoffset__:
        raise TypeError(f"No '__dict__' attribute on {type(original).__name__!r} instance to cache {name!r} property.")
    if original is not instance and session().world:  # the real object has none of the program's changes yet
        if (value := _own_attribute(instance, name, _MISSING)) is _MISSING:
            store_own(instance, name, value := call(member.func, instance))
        return value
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


@for_each_option
def call_method(thing: object, name: str, /, *args: object, **kwargs: object) -> object:
    return call(get_attribute(thing, name), *args, **kwargs)


def _attribute_of_choice(choice: Choice, name: str) -> object:
    """Bound methods do not join, so which one it is waits for the call."""
    labels = (label for label in labels_of(choice.options).values() if label is not None)
    classes = dict.fromkeys(label.cls if isinstance(label, Family) else type(label) for label in labels)
    if all(isinstance(class_member(cls, name), (FunctionType, *IN_C)) for cls in classes):
        return functools.partial(call_method, choice, name)
    return for_each_option(get_attribute)(choice, name)


def get_attribute(thing: object, name: str) -> Any:
    thing = unwrapped(thing, AttributeError)
    if isinstance(thing, Choice):
        return _attribute_of_choice(thing, name)
    if isinstance(thing, Thrown):
        return _exception_attribute(thing, name)
    if is_own_constant(thing):
        return _constant_attribute(thing, name)
    if isinstance(thing, Numeric) or (isinstance(thing, np.generic) and name in methods.NAMES):
        return methods.attribute(thing, name)
    if isinstance(thing, methods.Flags):
        return thing.get(name)
    if isinstance(thing, Foreign):
        if any(target is getattr(thing.cls, name, None) for target, _ in interop.OVERLOADS):
            return MethodType(getattr(thing.cls, name), thing)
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
    """What a real object holds. Python's containers and objects must not get staged values, so they are inputs."""
    state = session()
    if isinstance(found, np.ndarray) and not is_array_instance(found):
        return adopt(found)
    if type(found) is tuple:
        return tuple(map(_lifted, found))
    may_change = type(found) in (dict, list, set) or (is_dependency(type(found)) and not is_fixed(type(found)))
    is_real = may_change and not (state.in_library or state.journal.birth(found) or state.inputs.origin(found))
    return state.inputs.load(sig.Object(found), found) if is_real else found


def _inner_attribute(thing: Staged | Closure, name: str) -> object:
    """Of a function or an iterable that the program made, whose real attributes are the evaluator's business."""
    cls = call(type, thing)
    if isinstance(thing, Closure) and name in vars(thing):
        return usable(vars(thing)[name], f"the attribute `{name}`")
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
    member = class_member(type(thing), name)
    is_code = isinstance(member, property | functools.cached_property) or callable(member)
    if not is_code or name in getattr(thing, "__dict__", ()):
        return _read(thing, name)
    if hasattr(thing, "__dict__") and not isinstance(member, functools.cached_property):
        session().inputs.guard_entry(vars(thing), name)
    return _bound(member, thing, type(thing))


def make_exception(cls: type[BaseException], args: Arguments, kwargs: Keywords) -> Thrown:
    """Its `__init__` runs when, and each time that, something looks at it. So that must do nothing else."""
    exception, state = Thrown(cls, args, kwargs), session()
    if isinstance(initialise := class_member(cls, "__init__"), FunctionType) and not is_trusted(initialise):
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
    initialise = class_member(cls, "__init__")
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
    if name == "__dict__":
        return call(Attributes, module)
    if (place := state.world.place(namespace, name)) is not None:
        if place.get() is UNBOUND:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return usable(place.get(), f"`{name}`")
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
    stand_in = REGISTRY.composite(cls)
    if (is_fixed(cls) and not is_compiled(cls)) or stand_in or name in getattr(cls, "_member_map_", ()):
        is_ours = isinstance(stand_in, type) and isinstance(vars(stand_in).get(name), staticmethod)
        return _lifted(getattr(stand_in if is_ours else cls, name))
    inherited = class_member(type(cls), name)  # from the metaclass, whose properties come first
    if not hasattr(type(inherited), "__set__") and (member := class_member(cls, name)) is not _MISSING:
        return _bound(member, None, cls)
    if inherited is _MISSING and _is_rebound(cls, name):
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
    if inherited is _MISSING:
        return _read(cls, name)
    return _bound(inherited, cls, type(cls)) if is_compiled(type(cls)) else getattr(cls, name)


def _is_rebound(cls: type, name: str) -> bool:
    """Whether the program assigns to this member of the class, or of a base."""
    world = session().world
    return bool(world) and any(
        world.place(trees.namespace_of(base), name) for base in cls.__mro__ if not is_fixed(base)
    )


def _inherited(view: Super, name: str) -> object:
    instance, cls = (None, view.instance) if isinstance(view.instance, type) else (view.instance, type(view.instance))
    if (member := class_member(cls, name, after=view.cls)) is _MISSING:
        raise AttributeError(f"'super' object has no attribute {name!r}")
    return _bound(member, instance, cls)


def _is_stand_in(thing: object) -> bool:
    """Whether `thing` stands for an object from outside, whose attributes are read only as they are asked for."""
    is_rebuilt = isinstance(thing, MethodType | Function | functools.partial | set) or trees.opened(thing)
    return session().inputs.origin(thing) is not None and not is_rebuilt


def get_without_fallback(thing: object, name: str) -> object:
    """As `object.__getattribute__` does."""
    is_own = is_staged_object(thing) and not isinstance(thing, Staged | StandIn)
    return (
        usable(_instance_attribute(thing, name, False), f"the attribute `{name}`")
        if is_own
        else get_attribute(thing, name)
    )


def _instance_attribute(thing: object, name: str, has_hooks: bool = True) -> object:
    cls, inputs = type(thing), session().inputs
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
    if name == "__class__":
        return cls
    if name == "__dict__":
        if not cls.__dictoffset__:
            raise AttributeError(f"{cls.__name__!r} object has no attribute '__dict__'")
        return call(Attributes, thing)
    if has_hooks and special(thing, "__getattribute__"):
        raise CompileError("a class with `__getattribute__` is not supported", "use `__getattr__` or properties")
    is_kept_outside = isinstance(member, functools.cached_property) and inputs.origin(thing)
    is_shadowed = _is_data_descriptor(member) or is_kept_outside
    if not is_shadowed and (own := _own_attribute(thing, name, member)) is not _MISSING:
        return own
    if (member := class_member(cls, name)) is not _MISSING:
        try:
            return _bound(member, thing, cls)
        except (AttributeError, RaisedError) as error:
            if not (has_hooks and is_missing_attribute(error) and special(thing, "__getattr__")):
                raise
    if has_hooks and (fallback := special(thing, "__getattr__")) is not None:
        return call(fallback, thing, name)
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")


def _is_data_descriptor(member: object) -> bool:
    """Whether it is code that takes precedence over what the instance holds."""
    is_own = not is_fixed(type(member)) and _is_descriptor(member)
    return isinstance(member, property) or (is_own and any(hasattr(type(member), n) for n in ("__set__", "__delete__")))


def is_missing_attribute(error: Exception) -> bool:
    """Whether the program has met an `AttributeError`, which may be one that its own property raises."""
    thrown = Thrown.of(error) if is_the_programs(error) else None
    return thrown is not None and issubclass(thrown.cls, AttributeError)


def _own_attribute(thing: object, name: str, member: object) -> object:
    """What the instance itself holds under a name, for which its class has `member`."""
    if (place := session().world.place(thing, name)) is not None:
        return _MISSING if place.get() is UNBOUND else place.get()
    if (isinstance(thing, StandIn) or not _is_stand_in(thing)) and name in (own := trees.attributes_of(thing)):
        return own[name]
    return _loaded_attribute(thing, name, member)


def own_attribute(thing: object, name: str, default: object) -> object:
    """As `vars(thing).get(name, default)`."""
    if isinstance(thing, ModuleType):
        found = session().world.entry(vars(thing), name).get()
    else:
        found = _own_attribute(thing, name, _MISSING)
    return default if found is _MISSING or found is UNBOUND else usable(found, f"the attribute `{name}`")


def own_names(thing: object) -> list[str]:
    """Those of all the attributes that the instance itself holds, in its slots too."""
    inputs, world = session().inputs, session().world
    if isinstance(thing, ModuleType):
        raise CompileError("going through all the globals of a module is not supported", "look them up by name")
    if not _is_stand_in(thing) or (origin := inputs.origin(thing)) is None:
        return list(trees.attributes_of(thing))
    names = tuple(trees.attributes_of(origin[1]))
    inputs.guard(sig.Holds(lambda real: tuple(trees.attributes_of(real)) == names, (origin[0],)))
    places = world.places(thing)
    return [
        name for name in dict.fromkeys((*names, *places)) if name not in places or places[name].get() is not UNBOUND
    ]


def _loaded_attribute(thing: object, name: str, member: object) -> object:
    """What the real instance holds when the call starts."""
    inputs = session().inputs
    if (origin := inputs.origin(thing)) is None:
        return _MISSING
    source, original = origin
    # One guard serves for data, whether the instance or its class holds it on a later call.
    is_data = member is not _MISSING and (isinstance(member, _STORED) or not _is_descriptor(member))
    if (
        isinstance(member, MemberDescriptorType)
        and name not in trees.attributes_of(original)
        and _has_compiled_class(thing)
    ):
        inputs.guard(sig.Holds(functools.partial(_is_empty_slot, name), (source,)))
    elif name in getattr(original, "__dict__", ()) and (not is_data or _is_rebound(type(thing), name)):
        return inputs.load(sig.DictEntry(sig.Attribute(source, "__dict__"), name), vars(original)[name], name=name)
    elif is_data and not _is_rebound(type(thing), name):
        return inputs.load(sig.Attribute(source, name), getattr(original, name), name=name)
    elif hasattr(original, "__dict__"):
        inputs.guard(sig.Absent(sig.DictEntry(sig.Attribute(source, "__dict__"), name)))
    return _MISSING


def _is_empty_slot(name: str, instance: object) -> bool:
    return name not in trees.attributes_of(instance)


def set_attribute(thing: object, name: str, value: object) -> None:
    if isinstance(thing := unwrapped(thing), Choice):
        return for_each_option(lambda option: set_attribute(option, name, value))(thing)
    member = class_member(type(thing), name)
    if (setter := special(thing, "__setattr__")) is not None:
        call(setter, thing, name, value)
    elif isinstance(thing, Array) and name in ("real", "imag"):
        methods.set_part(thing, name, value)
    elif isinstance(thing, Array) and name == "flat":
        methods.attribute(thing, name).assign(slice(None), value)
    elif isinstance(thing, methods.Flags) and isinstance(thing.source, Array) and name == "writeable":
        methods.set_writeable(thing.source, value)
    elif isinstance(thing, Array) and name == "shape":
        methods.set_shape(thing, value)
    elif isinstance(thing, Array) and name in ("dtype", "strides", "data"):
        raise CompileError(f"setting an array's `{name}` is not supported", "use `astype`")
    elif isinstance(thing, Numeric) or not (type(thing).__dictoffset__ or _is_descriptor(member)):
        raise AttributeError(f"{kind_of(thing)!r} object has no attribute {name!r} that can be set")
    elif _is_frozen(thing, name) or (isinstance(member, property) and member.fset is None):
        setattr(thing, name, value)  # raises Python's own error
    else:
        store_attribute(thing, name, value)


def _is_frozen(thing: object, name: str) -> bool:
    """A subclass of a frozen dataclass inherits frozen fields, but may add other attributes."""
    cls = type(thing)
    if not (dataclasses.is_dataclass(cls) and is_generated_method(cls.__setattr__)):
        return isinstance(thing, tuple) and not (hasattr(thing, "__dict__") and not has_member(cls, name))
    return "__setattr__" in vars(cls) or name in {field.name for field in dataclasses.fields(cls)}


@for_each_option
def delete_attribute(thing: object, name: str) -> None:
    thing = unwrapped(thing)
    member = class_member(type(thing), name)
    if (deleter := special(thing, "__delattr__")) is not None:
        call(deleter, thing, name)
    elif isinstance(member, property) and member.fdel is not None:
        call(member.fdel, thing)
    elif isinstance(member, property):
        delattr(thing, name)  # raises Python's own error
    elif _is_data_descriptor(member):
        _call_descriptor(member, "__delete__", thing)
    elif _is_stand_in(thing):
        if _own_attribute(thing, name, member if isinstance(member, _STORED) else _MISSING) is _MISSING:
            raise AttributeError(f"{type(thing).__name__!r} object has no attribute {name!r}")
        store_own(thing, name, UNBOUND)
    elif id(thing) not in session().instances:
        raise CompileError(f"the attribute `{name}` of a {kind_of(thing)} cannot be deleted", "set it to None")
    elif _is_frozen(thing, name) or name not in trees.attributes_of(thing):
        delattr(thing, name)  # raises Python's own error
    else:
        store_attribute(thing, name, UNBOUND)


def _call_descriptor(member: object, method: str, *args: object) -> None:
    descriptor = session().inputs.load(sig.Object(member), member) if not is_staged_object(member) else member
    if (function := special(descriptor, method)) is None:
        raise AttributeError(method)
    call(function, descriptor, *args)


def store_attribute(thing: object, name: str, value: object) -> None:
    """As `object.__setattr__` does."""
    member = class_member(type(thing), name) if _has_compiled_class(thing) else _MISSING
    if isinstance(member, property):
        call(member.fset, thing, value)
    elif hasattr(type(member), "__set__") and not is_fixed(type(member)):
        _call_descriptor(member, "__set__", thing, value)
    elif hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType):
        raise CompileError(f"the attribute `{name}` of a {kind_of(thing)} cannot be set", "make a new object instead")
    else:
        store_own(thing, name, value, member)


def store_own(thing: object, name: str, value: object, member: object = _MISSING) -> None:
    """Set or unbind what an instance, a class or a module itself holds. Its class has `member` of that name."""
    state = session()
    is_made = id(thing) in state.instances
    # After `self.x += 1` on an array, nothing is left to do, and any object must allow that.
    if not is_made and isinstance(value, Array) and _holds_already(thing, name, value):
        return
    slot = _slot_of(thing, name, value, member)
    if is_made and slot.get() is UNBOUND and member is not _MISSING and not _is_descriptor(member):
        slot.put(member)  # so that a path that does not come here keeps the class's value
    state.journal.assign(slot, value)
    for alias in state.journal.live_aliases(thing):
        state.journal.assign(state.journal.slot_of(alias, name), STALE)


def _holds_already(thing: object, name: str, array: Array) -> bool:
    """Only an array from outside can be there already. Looking for any other would guard what is being replaced."""
    return session().inputs.origin(array) is not None and call(getattr, thing, name, None) is array


def _slot_of(thing: object, name: str, value: object, member: object) -> Slot:
    state = session()
    if isinstance(thing, ModuleType) and not is_trusted(thing):
        return state.world.entry(vars(thing), name)
    # Python itself looks up the special methods, and binds only its own functions.
    is_plain = not name.startswith("__") and not isinstance(value, Closure)
    if isinstance(thing, type) and is_user_class(thing) and not is_fixed(thing) and is_plain:
        return state.world.entry(trees.namespace_of(thing), name, thing)
    if _is_stand_in(thing) and not isinstance(thing, Staged | StandIn):

        def load() -> object:
            found = _loaded_attribute(thing, name, member)
            return UNBOUND if found is _MISSING else found

        return state.world.attribute(thing, name, load)
    if dataclasses.is_dataclass(type(thing)) and state.inputs.origin(thing):
        return state.world.attribute(thing, name, None)
    if id(thing) not in state.instances and not (isinstance(thing, Closure) and thing.parent):
        raise CompileError(f"the attribute `{name}` of a {kind_of(thing)} cannot be set", "use a variable instead")
    return state.journal.slot_of(thing, name)
