"""What every object inherits, copies of objects, and the signatures of functions."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType

import numpy as np

from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.frontend.arrays import creation
from wengert.compiler.frontend.arrays.operands import array_of
from wengert.compiler.frontend.control.regions import branch
from wengert.compiler.frontend.core.choices import Choice, is_label
from wengert.compiler.frontend.core.deferred import Deferred
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.groups import row_of_staged
from wengert.compiler.frontend.core.journal import UNBOUND
from wengert.compiler.frontend.core.refusals import unsupported_function
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.scopes import Closure, signature_of, usable
from wengert.compiler.frontend.core.sequences import Rows, rows_of
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import Array, Maybe, NotConstantError, Scalar, Staged, as_flag
from wengert.compiler.frontend.datamodel import construction, containers, objects
from wengert.compiler.frontend.datamodel.containers import hashable
from wengert.errors import CompileError
from wengert.library.numpy import subclasses
from wengert.library.registry import MethodOf
from wengert.library.support import objects as own
from wengert.library.support.stand_ins import StandIn

intrinsic(object.__setattr__, MethodOf(object, "__setattr__"))(objects.store_attribute)
intrinsic(object.__getattribute__, MethodOf(object, "__getattribute__"))(objects.get_without_fallback)
intrinsic(own.own_attribute)(objects.own_attribute)
intrinsic(own.store_own)(objects.store_own)
intrinsic(own.delete_own)(lambda instance, name: objects.store_own(instance, name, UNBOUND))


@intrinsic(own.may_share)
def _may_share(array: Array, other: Array) -> Array:
    array.cell.may_be(other.cell.candidates)
    return array


@intrinsic(own.own_names)
def _own_names(instance: object) -> list[str]:
    names = objects.own_names(instance)
    return session().made([name for name in names if not _is_slot(instance, name) and name != subclasses.CONTENTS])


def _is_slot(instance: object, name: str) -> bool:
    return isinstance(inspect.getattr_static(type(instance), name, None), MemberDescriptorType)


@intrinsic(object.__init__, MethodOf(object, "__init__"))
def _initialise(instance: object, /, *args: object, **kwargs: object) -> None:
    """What `super().__init__(...)` reaches above the program's classes has nothing to set up."""
    if not objects.is_staged_object(instance):
        raise unsupported_function(type(instance).__init__)


@intrinsic(object.__new__)
def _new(cls: type, /, *args: object, **kwargs: object) -> object:
    if args or kwargs:
        raise TypeError("object.__new__() takes exactly one argument (the type to instantiate)")
    return construction.blank(cls)


@intrinsic(np.ndarray.__new__)
def _new_array(cls: type, /, *args: object, **kwargs: object) -> object:
    return call(subclasses.new, cls, *args, **kwargs)


@intrinsic(subclasses.blank)
def _blank_array(cls: type) -> object:
    return session().made(trees.blank_array(cls))


@intrinsic(tuple.__new__)
def _new_tuple(cls: type, items: object = (), /) -> object:
    if cls is not tuple and not hasattr(cls, "_fields"):
        raise CompileError(
            f"making a {cls.__name__}, which is a subclass of tuple, is not supported", "use a NamedTuple"
        )
    return tuple.__new__(cls, containers.items_of(items))


@intrinsic(MethodOf(type[object], "__call__"))
def _instantiate(cls: type, /, *args: object, **kwargs: object) -> object:
    """What `super().__call__(...)` reaches in a metaclass."""
    return construction.instantiate(cls, args, kwargs)


@intrinsic(copy.copy)
def _copy(thing: object) -> object:
    if (function := objects.special(thing, "__copy__")) is not None:
        return call(function, thing)
    return _copied(thing, lambda part: part, {})


class _Memo(Staged):
    """The copies so far, by the `id` of each original. A `__deepcopy__` can only pass it on."""

    def __init__(self) -> None:
        self.copies: dict[int, tuple[object, object]] = {}

    __contains__ = __getitem__ = Staged._needed


@intrinsic(copy.deepcopy)
def _deep_copy(thing: object, memo: object = None) -> object:
    if not isinstance(memo, _Memo) and memo:
        raise CompileError("a deep copy with a memo of the program's is not supported", "leave the memo out")
    if row_of_staged(thing):  # the memo could not tell which of its parts are one object
        raise NotConstantError("an item of a long list cannot be copied deeply in a loop", "build a new one")
    memo = memo if isinstance(memo, _Memo) else _Memo()
    if id(thing) not in memo.copies:
        function = objects.special(thing, "__deepcopy__")
        made = call(function, thing, memo) if function else _copied(thing, partial(_deep_copy, memo=memo), memo.copies)
        memo.copies[id(thing)] = thing, made
    return memo.copies[id(thing)][1]


_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")


def _copied(thing: object, part: Callable[[object], object], copies: dict[int, tuple[object, object]]) -> object:
    """A new object that holds `part` of each thing in this one. One that cannot change is its own copy."""
    state = session()
    if isinstance(thing, Array):
        return creation.array(thing)
    if isinstance(thing, Maybe):
        return branch(as_flag(thing.present), lambda: _copied(thing.payload, part, copies), lambda: None)
    if isinstance(thing, set):
        return state.journal.created(set(thing))
    if (rows := rows_of(thing)) is not None:
        return state.made([Rows(rows.tree, [array_of(part(column)) for column in rows.columns], rows.kinds)])
    is_constant = not isinstance(thing, Staged) and trees.opened(thing) is None and known_value(thing) is not UNKNOWN
    if is_constant or is_label(thing) or isinstance(thing, Scalar | Choice | Closure) or type(thing) is Deferred:
        return thing
    if isinstance(thing, MethodType):
        return MethodType(thing.__func__, part(thing.__self__))
    hooks = [*_HOOKS, *["__iter__"] * isinstance(thing, tuple), *["__getattr__"] * (not isinstance(thing, StandIn))]
    if not any(objects.special(thing, name) for name in hooks):
        if (found := trees.opened(thing)) is not None:
            return state.made(found[0].build(*map(part, map(usable, found[1]))))
        if id(thing) in state.instances or (objects.is_user_class(type(thing)) and not isinstance(thing, StandIn)):
            copies[id(thing)] = (
                thing,
                (made := construction.blank(type(thing))),
            )  # first, since a part may lead back here
            for name in objects.own_names(thing):
                if _is_slot(thing, name):
                    object.__setattr__(made, name, part(objects.get_attribute(thing, name)))
                else:
                    vars(made)[name] = part(objects.own_attribute(thing, name, None))
            return made
    raise CompileError(f"copying a {call(type, thing).__name__} is not supported", "build a new one")


def _described(describe: Callable[..., object], function: object, /, **options: object) -> object:
    """What `inspect` says of a callable, as an object from outside."""
    inputs = session().inputs
    found = describe(_inspected(function), **{name: hashable(option) for name, option in options.items()})
    return inputs.load(sig.Object(found), found)


def _inspected(function: object) -> object:
    """A real callable with the same signature. All that the signature comes from is guarded."""
    inputs = session().inputs
    if isinstance(function, MethodType):
        return MethodType(_inspected(function.__func__), object())  # type: ignore[arg-type]
    if isinstance(function, Closure):
        return _with_signature_of(function)
    if isinstance(function, type):
        for name in ("__new__", "__init__"):
            if isinstance(method := objects.get_attribute(function, name), FunctionType):
                _inspected(method)
        return function
    if not isinstance(function, FunctionType):
        if not is_label(function):
            raise CompileError(
                f"the signature of a {call(type, function).__name__} is not supported", "pass a function"
            )
        return function
    source = (inputs.origin(function) or (sig.Object(function),))[0]
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        inputs.guard(sig.Same(sig.Attribute(source, name), sig.Object(getattr(function, name))))
    for name in ("__signature__", "__wrapped__"):
        entry = sig.DictEntry(sig.Attribute(source, "__dict__"), name)
        inputs.guard(sig.Same(entry, sig.Object(vars(function)[name])) if name in vars(function) else sig.Absent(entry))
    if "__wrapped__" in vars(function) and "__signature__" not in vars(function):
        _inspected(vars(function)["__wrapped__"])
    return function


def _with_signature_of(closure: Closure) -> object:
    if "__wrapped__" in vars(closure):
        return _inspected(vars(closure)["__wrapped__"])
    parameters = signature_of(closure.node, tuple(closure.defaults)).parameters.values()
    defaults = {name: hashable(value) for name, value in closure.defaults.items()}

    def function() -> None: ...

    vars(function)["__signature__"] = inspect.Signature(
        [p.replace(default=defaults.get(p.name, p.empty)) for p in parameters]
    )
    return function


for _describe in (inspect.signature, inspect.getfullargspec):
    intrinsic(_describe)(partial(_described, _describe))
