"""Reading the world outside: arguments, globals, closure variables, and the objects that they lead to.

Each read leaves guards in the signature. Arrays and numbers become arguments of the IR function. Containers are
copied with staged items. Any other object gets a stand-in, whose attributes are read when the program asks. The items
of a long container are not read until then either: see `groups`.
"""

import builtins
import datetime
import enum
import functools
import inspect
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GenericAlias,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from wengert.arrays import Mirror, is_on_device
from wengert.compiler import signature as sig
from wengert.compiler import trees
from wengert.compiler.columns import items_of
from wengert.compiler.custom import Annotated
from wengert.compiler.frontend.core.groups import (
    MOST_GROUPS,
    OF_A_ROW,
    Group,
    ItemByItemError,
    LongList,
    Row,
    key_of,
    row_of,
)
from wengert.compiler.frontend.core.journal import UNBOUND, Unusable
from wengert.compiler.frontend.core.packages import is_of_package, is_package_constant
from wengert.compiler.frontend.core.refusals import unsupported_function, unsupported_object
from wengert.compiler.frontend.core.session import LimitError, RetryMode, session
from wengert.compiler.frontend.core.symbols import Symbols
from wengert.compiler.frontend.core.values import (
    Array,
    KnownNumber,
    Layout,
    Scalar,
    Staged,
    checked_dtype,
    dtype_of,
    is_number,
    lift,
)
from wengert.compiler.frontend.core.world import Unread
from wengert.compiler.function import Function, Spec
from wengert.compiler.interop import Callback
from wengert.dialects import builder
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.shapes import Dim
from wengert.dialects.types import scalar, tensor
from wengert.errors import CompileError, is_installed
from wengert.library.interop.tables import Table
from wengert.library.numpy.object_arrays import ObjectArray
from wengert.library.numpy.vectorize import elementwise
from wengert.library.registry import REGISTRY
from wengert.library.stdlib import collections
from wengert.library.stdlib.large_dicts import LargeDict
from wengert.library.support.stand_ins import StandIn, Structure
from wengert.origins import is_dependency, is_fixed, is_trusted
from wengert.passes.thresholds import thresholds

T = TypeVar("T")

MOST_INPUTS = 4096
_LARGE_DICT = 24

CONSTANTS: tuple[type, ...] = (
    *(type(NotImplemented), CodeType, UnionType, GenericAlias, TypeVar, type(Literal), type(Literal[0]).__mro__[1]),
    *(re.Pattern, re.Match, np.finfo, np.iinfo, datetime.date, datetime.time, datetime.timedelta, datetime.timezone),
)
"""Classes whose objects never change, and play no numerical part. They are carried along as they are."""
MEMOISED: type = type(functools.cache(abs))

_FACTS = sys.float_info, sys.int_info, sys.version_info
_VALUES = (str, bytes, int, complex, range, slice, frozenset, np.dtype, np.str_, *map(type, _FACTS))
IN_C = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
_SINGLETONS = (
    type(None),
    bool,
    type(...),
    type,
    ModuleType,
    *IN_C,
    np.ufunc,
    enum.Enum,
    MEMOISED,
    Callback,
    *CONSTANTS,
)
_WRAPPERS = (functools.partial, MethodType, Function, Annotated, np.vectorize)
_INDEX_TRICKS = ("IndexExpression", "RClass", "CClass", "MGridClass", "OGridClass")
_OUTSIDE = Unusable(
    "{} is changed, and a run-time branch or loop has chosen between it and another, one of them from outside",
    "change it inside the branch",
)
_UNREAD = Unread("{} is too long to read: it holds more values than a function can take", "make it an array")


class TooManyInputsError(LimitError):
    """A long list may be one that the program only appends to."""


class ArrayArgument(NamedTuple):
    source: sig.Source
    array: Array
    original: Any
    """NumPy's array, CuPy's, or a `Spec`."""
    first_value: Value


class Foreign(Staged):
    """An object of a sort that compiled code can pass along but not look into."""

    def __init__(self, original: object) -> None:
        self.cls = type(original)
        is_function = callable(original) and hasattr(original, "__name__")
        self.error = unsupported_function(original) if is_function else unsupported_object(self.cls)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self.error

    __bool__ = __len__ = __iter__ = __getitem__ = __float__ = __index__ = __array__ = _refuse


def refuse_foreign(operands: Iterable[object]) -> None:
    """After an error. The real object may well support what a `Foreign` does not, so it is not the program's."""
    for operand in operands:
        if isinstance(operand, Foreign):
            raise operand.error from None


class _Answer:
    """A path to what a cache answers, so that the guards ask it again on every call."""

    def __init__(self, ask: Callable[[], object]) -> None:
        self.ask = ask

    value = property(lambda self: self.ask())


class Inputs:
    def __init__(self, signature: sig.Signature, body: Body, symbols: Symbols) -> None:
        self.long_lists: list[LongList] = []
        self.fields: dict[Value, tuple[Group, sig.Source]] = {}
        """The ints and bools that have been read from their columns."""
        self.looped_over: dict[int, tuple[LongList, object]] = {}
        """By `id`, the containers of their items that have been set up to feed a loop."""
        self.symbols = symbols
        self.signature = signature
        self.body = body
        self.arrays: list[ArrayArgument] = []
        self.scalars: dict[Value, tuple[sig.ScalarInput, KnownNumber]] = {}
        self.batch_axes: dict[sig.Source, set[int]] = {}
        """For arrays that are mapped over: the axes whose lengths must not be specialised on."""
        self._loaded: dict[sig.Source, object] = {}
        self._shared: dict[int, tuple[sig.Source, object, object]] = {}
        self._origins: dict[int, tuple[sig.Source, Any]] = {}
        self._examples: dict[Value, object] = {}
        self._wholes: dict[int, object] = {}
        self._unknown: set[tuple[Value, str]] = set()
        """What `evaluate` has failed on. Without it, each step of a long chain would walk back to its start."""
        self._answers: dict[Hashable, sig.Source] = {}

    def guard(self, guard: sig.Guard) -> None:
        if isinstance(guard, sig.Same) and guard.source == guard.other:
            return
        if not (rows := list(filter(None, map(self._row_of, sig.sources_of(guard)))) if self.long_lists else ()):
            self.signature.guards[guard] = None
        elif len(rows) == 1:
            rows[0].guard(guard)
        else:
            raise ItemByItemError(rows[0].long, "this relates the items of a long list to each other")

    def _row_of(self, source: sig.Source) -> Row | None:
        return row_of(source) if self.long_lists else None

    def origin(self, staged: object) -> tuple[sig.Source, Any] | None:
        """Where a staged object was found, and the real object."""
        return self._origins.get(id(staged))

    def example(self, argument: Value) -> object:
        """What an argument of the IR function is in this call, or `None` if that is not NumPy's data."""
        if argument in self.scalars:
            return argument.dtype.type(self.scalars[argument][1])
        return self._examples.get(argument)

    def origins(self) -> Iterable[tuple[sig.Source, object]]:
        return self._origins.values()

    def written(self) -> list[tuple[sig.Source, Value]]:
        """The arrays that the path so far has written to, and what they hold."""
        if any(isinstance(argument.array.cell.value, Unusable) for argument in self.arrays):
            raise CompileError(
                "whether a write reaches the caller's array depends on its strides or on a run-time branch or loop",
                "call .copy() on the array first, or write to it under one name only",
            )
        found = ((source, array.cell.value, first) for source, array, _, first in self.arrays)
        return [(source, value) for source, value, first in found if isinstance(value, Value) and value is not first]

    def pin_identity(self, staged: object) -> Any:
        """The real object that `staged` stands for. The code is specialised on which one that is."""
        origin = self.origin(staged)
        if origin is None or isinstance(staged, Staged | MethodType):
            return staged
        self.guard(sig.Same(origin[0], sig.Object(origin[1])))
        return origin[1]

    def load(self, source: sig.Source, thing: object, name: str = "") -> object:
        """The staged value for `thing`, which `source` leads to."""
        if source not in self._loaded:
            if (row := self._row_of(source)) is not None:
                self._loaded[source] = row.load(source, thing, functools.partial(self._convert, source, thing, name))
                return self._loaded[source]
            if id(thing) in self._shared:  # aliases must stay aliases, and cycles must end
                first, _, staged = self._shared[id(thing)]
                self.guard(sig.Same(source, first))
                return staged
            self._loaded[source] = self._convert(source, thing, name)
        staged = self._loaded[source]
        pinned = (
            isinstance(staged, Scalar)
            and staged.value in self.scalars
            and self.scalars[staged.value][0].pinned is not None
        )
        return thing if pinned else staged

    def _convert(self, source: sig.Source, thing: Any, name: str) -> object:
        cls = type(session().journal.noted(thing))
        if cls is np.ndarray and thing.dtype == object:
            return self._objects(source, thing)
        if (
            (isinstance(thing, Spec) and sig.is_in_argument(source))
            or cls in (np.ndarray, np.memmap, Mirror)
            or is_on_device(thing)
        ):
            return self._array(source, thing, name)
        if isinstance(thing, BuiltinFunctionType) and isinstance(thing.__self__, list | dict | set):
            self.guard(sig.Same(source, sig.Object(thing)))
            return getattr(self.load(sig.Object(thing.__self__), thing.__self__), thing.__name__)
        if isinstance(thing, BuiltinFunctionType) and (ours := _stand_ins_method(thing)) is not None:
            self.guard(sig.HasType(source, cls))
            self.guard(sig.Equal(sig.Attribute(source, "__name__"), sig.Object(thing.__name__)))
            return MethodType(ours, self.load(sig.Attribute(source, "__self__"), thing.__self__))
        if is_own_constant(thing) and not isinstance(thing, enum.Enum):
            self.guard(sig.HasType(source, cls))
            if _has_operators(cls):  # Python's own code would call them, wherever it is given this constant
                return Foreign(thing)
            self.guard(sig.Holds(lambda cls: not _has_operators(cls), (sig.Object(cls),)))
            for method in ("__repr__", "__str__"):
                self.guard(sig.Same(sig.Attribute(sig.Object(cls), method), sig.Object(getattr(cls, method))))
        if is_own_constant(thing) or isinstance(thing, _SINGLETONS) or _is_library_object(thing):
            self.guard(sig.Same(source, sig.Object(thing)))
            return thing
        self.guard(sig.HasType(source, cls))
        if (
            cls in (float, complex)
            or (cls is int and abs(thing) <= sig.LARGEST_INT)
            or (isinstance(thing, np.number | np.bool_) and is_trusted(cls))
        ):
            if not is_package_constant(source, thing, self.found):
                return self._scalar(source, thing, name)
            self.guard(sig.Same(source, sig.Object(thing)))
            return thing
        if _is_foreign_array(cls) and (array := self.converted(source, thing, name)) is not None:
            array.writeable = False
            return array
        if _is_foreign_array(cls) and hasattr(cls, "__array__"):  # it has no contents to give, as a tracer has not
            return Foreign(thing)
        if isinstance(thing, (*_VALUES, Spec)):
            self.guard(sig.Equal(source, sig.Object(thing)))
            return thing
        staged = self._object(source, thing, name)
        self._origins.setdefault(id(staged), (source, thing))
        return staged

    def converted(self, source: sig.Source, thing: object, name: str = "") -> Array | None:
        """What `__array__` gives for an object from outside on each call, or `None` if it gives no array."""
        path = sig.returned(source, "__array__")
        try:
            found = sig.follow(path, thing)
        except (AttributeError, RuntimeError, TypeError, ValueError):
            return None
        return array if isinstance(array := self.load(path, found, name), Array) else None

    def found(self, source: sig.Source, default: object = None) -> object:
        """What a path has led to, if it has been followed."""
        return source.value if isinstance(source, sig.Object) else self._loaded.get(source, default)

    def argument(self, guard: sig.Input, name: str) -> Value:
        if len(self.body.arguments) >= MOST_INPUTS:
            raise TooManyInputsError(
                f"this reads more than {MOST_INPUTS} separate values", "put long lists of numbers in arrays"
            )
        self.guard(guard)
        value = self.body.add_argument(
            tensor(guard.dtype, guard.shape) if isinstance(guard, sig.ArrayInput) else scalar(guard.dtype)
        )
        value.name_hint = name if name.isascii() and name.isidentifier() else None
        return value

    def _scalar(self, source: sig.Source, thing: KnownNumber, name: str) -> Scalar:
        guard = sig.ScalarInput(source, dtype_of(thing), type(thing) is int)
        value = self.argument(guard, name)
        self.scalars[value] = guard, thing
        if guard.is_python_int:
            value.bounds = -sig.LARGEST_INT, sig.LARGEST_INT
        return Scalar(value, weak=not isinstance(thing, np.generic))

    def _array(self, source: sig.Source, thing: Any, name: str) -> Array:
        dtype, mapped = checked_dtype(thing.dtype), self.batch_axes.get(source, set())
        opened = self.symbols.open_axes(source, dtype, thing.shape) - mapped if type(thing) is np.ndarray else set()
        shape = tuple(None if axis in mapped | opened else n for axis, n in enumerate(thing.shape))
        self.guard(sig.HasType(source, np.ndarray if isinstance(thing, Spec) else type(thing)))
        value = self.argument(sig.ArrayInput(source, dtype, shape, is_on_device(thing)), name)
        self._examples[value] = thing if type(thing) is np.ndarray else None
        contiguous = isinstance(thing, Spec) or thing.flags.c_contiguous
        with builder.outermost():
            array = Array.of(self.symbols.named(source, value, thing.shape, opened) if opened else value)
        array.layout = Layout.CONTIGUOUS if contiguous else Layout.ORDERED if array.ndim == 1 else Layout.UNKNOWN
        array.cell.born, array.cell.provenance = 0, len(self.arrays) + 1
        self.arrays.append(ArrayArgument(source, array, thing, array.cell.value))
        self._origins[id(array)] = source, thing
        if RetryMode.MERGE_ALIASES in session().retry_modes and None not in shape:
            self._shared[id(thing)] = source, thing, array
        return array

    def _objects(self, source: sig.Source, thing: Any) -> object:
        """An array of objects from outside can only be read."""
        self.guard(sig.HasType(source, np.ndarray))
        for name in ("dtype", "shape"):
            self.guard(sig.Equal(sig.Attribute(source, name), sig.Object(getattr(thing, name))))
        items = [self.load(sig.returned(source, "item", k), thing.item(k)) for k in range(thing.size)]
        session().journal.freeze(items, Unusable("an array of objects from outside cannot be changed", "change a copy"))
        staged = trees.blank(ObjectArray)
        with builder.outermost():
            vars(staged).update(_items=items, _places=lift(np.arange(thing.size).reshape(thing.shape)))
        staged._places.cell.born = 0
        return staged

    def _object(self, source: sig.Source, thing: object, name: str) -> object:
        def part(attribute: str) -> Any:
            return self.load(sig.Attribute(source, attribute), getattr(thing, attribute))

        if isinstance(thing, FunctionType):
            return self._share(source, thing, _twin(thing) if self._row_of(source) else thing)
        if isinstance(thing, MethodType):
            return MethodType(part("__func__"), part("__self__"))
        if isinstance(thing, functools.partial):
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        if isinstance(thing, Function):
            self.guard(sig.Equal(sig.Attribute(source, "transforms"), sig.Object(thing.transforms)))
            return Function(part("target"), *thing.transforms)
        if isinstance(thing, Annotated):
            self.guard(sig.Equal(sig.Attribute(source, "nondiff_argnums"), sig.Object(thing.nondiff_argnums)))
            duplicate = self._share(source, thing, type(thing)(part("function"), thing.nondiff_argnums))
            duplicate.rules = part("rules")
            return duplicate
        if type(thing) is dict and len(thing) > _LARGE_DICT and is_of_package(source, self.found):
            return self._share(source, thing, trees.blank(LargeDict))
        if type(thing) is list and source in session().world.unread:
            return self._mutable(source, thing, [_UNREAD])
        if (found := trees.opened(thing)) is not None:
            try:
                return self._container(source, thing, found[0], found[1], name)
            except TooManyInputsError:
                session().world.grown.update({source: None} if type(thing) is list else {})
                raise
        if isinstance(thing, set) and all(isinstance(item, (*_VALUES, float)) for item in thing):
            self.guard(sig.Equal(source, sig.Object(frozenset(thing))))
            return self._mutable(source, thing, set(thing))
        if type(thing) is deque:
            staged = self._share(source, thing, trees.blank(collections.deque))
            session().world.owners[id(staged)] = staged
            vars(staged)["_items"] = self.load(sig.Computed(source, list), list(thing))
            return staged
        if isinstance(stand_in := REGISTRY.composite(type(thing)), type):
            staged = self._share(source, thing, trees.blank(stand_in))
            if issubclass(stand_in, Structure):
                fields: Any = self.load(sig.Computed(source, stand_in._fields_of), stand_in._fields_of(thing))
                vars(staged).update(zip(stand_in._pytree_fields, fields, strict=True))
            return staged
        if callable(thing) and isinstance(inspect.getattr_static(thing, "py_func", None), FunctionType):
            return part("py_func")  # what a just-in-time compiler has wrapped
        if _is_vectorized(thing):
            return functools.partial(elementwise, part("__wrapped__"))
        if is_table(type(thing)):
            return self._share(source, thing, trees.blank(Table))
        if isinstance(thing, MappingProxyType):
            return self.load(sig.returned(source, "copy"), thing.copy())
        if is_trusted(type(thing)) and not is_dependency(type(thing)) and type(thing) is not object:
            return Foreign(thing)
        try:
            return self._share(source, thing, trees.blank(type(thing)))
        except TypeError:
            return Foreign(thing)

    def whole(self, table: object) -> object:
        """The dict that a `LargeDict` stands for."""
        if not self.is_whole(table):
            source, real = self._origins[id(table)]
            self._wholes[id(table)] = staged = self._container(
                source, real, trees.Node(dict, tuple(real)), real.values(), ""
            )
            self._origins[id(staged)] = source, real
        return self._wholes[id(table)]

    def is_whole(self, table: object) -> bool:
        return id(table) in self._wholes

    def stand_in(self, source: sig.Source, thing: object, cls: type) -> object:
        """An instance of a class of the library's, to stand for `thing`."""
        if source not in self._loaded:
            self.guard(sig.HasType(source, type(thing)))
            self._loaded[source] = staged = trees.blank(cls)
            self._origins[id(staged)] = source, thing
        return self._loaded[source]

    def _share(self, source: sig.Source, thing: object, staged: T) -> T:
        if self._row_of(source) is None:
            self._shared[id(thing)] = source, thing, staged
        return self._frozen(source, staged)

    def _frozen(self, source: sig.Source, staged: T) -> T:
        session().journal.freeze(staged, OF_A_ROW if self._row_of(source) else _OUTSIDE)
        return staged

    def _mutable(self, source: sig.Source, thing: object, staged: T) -> T:
        """Most containers are only read, and then it does not matter whether two of them are one."""
        if RetryMode.MERGE_ALIASES in session().retry_modes and not isinstance(thing, tuple):
            return self._share(source, thing, staged)
        return self._frozen(source, staged)

    def _long_list(self, source: sig.Source, thing: Any, node: trees.Node) -> LongList | None:
        """A package's own lists are tables of constants, which its code is better compiled with."""
        if node.cls not in (list, tuple, dict, OrderedDict) or len(node.keys) < thresholds().looped_items:
            return None
        if (partitions := session().partitions) is None or self._row_of(source) or is_of_package(source, self.found):
            return None
        if (partition := partitions.get(key_of(items_of(thing)), ())) is None or not all(map(_is_plain_key, node.keys)):
            return None
        if len((long := LongList(source, thing, partition)).groups) > MOST_GROUPS:
            return None
        self.long_lists.append(long)
        return long

    def _container(
        self, source: sig.Source, thing: object, node: trees.Node, children: Iterable[object], name: str
    ) -> object:
        long = self._long_list(source, thing, node)
        if isinstance(thing, tuple | list):
            self.guard(sig.HasLength(source, len(node.keys)))
        elif type(thing) is dict and long is None:
            self.guard(sig.HasKeys(source, node.keys))
        elif isinstance(thing, dict):  # an ordered dict keeps its order elsewhere
            self.guard(sig.Holds(functools.partial(_has_keys, node.keys), (source,)))
        elif hasattr(thing, "__dict__") and tuple(vars(thing)) == node.keys and not _caches(type(thing)):
            self.guard(sig.HasKeys(sig.Attribute(source, "__dict__"), node.keys))
        elif hasattr(thing, "__dict__"):  # a dataclass may gain an attribute, which a copy of it must have
            self.guard(sig.Holds(functools.partial(_has_attributes, node.keys), (source,)))
        if long is not None:
            return self._mutable(source, thing, node.build(*long.entries))
        paths = child_sources(source, node)
        if isinstance(thing, dict):
            node = node._replace(keys=tuple(map(self._key, node.keys)))
        if isinstance(thing, defaultdict):
            node = node._replace(factory=self.load(sig.Attribute(source, "default_factory"), node.factory))
        name = "" if type(thing) in (tuple, list) else name  # the code will give each item a better one
        staged = node.build(*(self.load(path, child, name) for path, child in zip(paths, children, strict=True)))
        return self._mutable(source, thing, staged)

    def _key(self, key: object) -> object:
        """An object that is a key by its identity must be the same stand-in as anywhere else."""
        by_identity = trees.inherits(key, "__hash__") and not isinstance(key, _SINGLETONS)
        return self.load(sig.Object(key), key) if by_identity else key

    def lookup(self, namespace: dict[str, object], name: str) -> object:
        """A global, or else a builtin."""
        source = sig.DictEntry(sig.Object(namespace), name)
        if (place := session().world.place(namespace, name)) is not None:
            if place.get() is not UNBOUND:
                return place.get()
        elif name in namespace:
            return self.load(source, namespace[name], name=name)
        else:
            self.guard(sig.Absent(source))
        self.guard_entry(vars(builtins), name)
        return builtin(name)

    def guard_entry(self, namespace: Mapping[str, object], name: str) -> None:
        """Specialise on which object a namespace has under this name, or on its having none."""
        source = sig.DictEntry(sig.Object(namespace), name)
        self.guard(sig.Same(source, sig.Object(namespace[name])) if name in namespace else sig.Absent(source))

    def guard_bases(self, cls: type) -> type:
        if not is_trusted(cls):
            self.guard(sig.Same(sig.Attribute(sig.Object(cls), "__mro__"), sig.Object(cls.__mro__)))
        return cls

    def imported(self, name: str, member: str = "") -> ModuleType:
        """The module of this absolute name. As in `from name import member`, the member may be a module too."""
        try:
            __import__(name, fromlist=[member] if member else [])
        finally:
            self.guard_entry(sys.modules, name)
        return sys.modules[name]

    def answer(self, key: Hashable, ask: Callable[[], object]) -> object:
        """What a cache gives for a key. A number is a constant, as the key is."""
        thing, source = ask(), self._answers.setdefault(key, sig.Attribute(sig.Object(_Answer(ask)), "value"))
        if not is_number(thing):
            return self.load(source, thing)
        self.guard(sig.HasType(source, type(thing)))
        self.guard(sig.Equal(source, sig.Object(thing)))
        return thing

    def evaluate(self, value: Value, pins: str = "") -> Any:
        """What `value` is for this call, as NumPy data, or `None` if only running the program can tell.

        It may depend on scalar inputs whose dtype is of a kind in `pins`. The code is then specialised on them.
        """
        if (result := self._evaluated(value, pins)) is None:
            self._unknown.add((value, pins))
        return result

    def _evaluated(self, value: Value, pins: str) -> Any:
        found: dict[Value, object] = {}
        order: dict[Value, Op] = {}
        pending = [value]
        while pending:
            top, op = pending[-1], pending[-1].producer
            if top in self.scalars and (top.dtype.kind in pins or self.scalars[top][0].pinned is not None):
                found[top] = top.dtype.type(self.scalars[top][1])
            elif top in self.fields and top.dtype.kind in pins:
                self.fields[top][0].wanted[self.fields[top][1]] = None
                return None
            elif (
                op is None
                or (top, pins) in self._unknown
                or op.regions
                or (isinstance(op, Dim) and op.source.producer is None)
            ):
                return None
            elif missing := [operand for operand in op.inputs if operand not in found and operand not in order]:
                pending += missing
                continue
            else:
                order[top] = op
            pending.pop()
        with np.errstate(all="ignore"):  # only now, since the known part of an unknown value may be huge
            for top, op in order.items():
                found[top] = op.evaluate(*(found[operand] for operand in op.inputs))
                if found[top] is None:
                    return None
        for used in self.scalars.keys() & found.keys():
            guard, current = self.scalars[used]
            if guard.pinned is None:
                guard.pinned = current
                self._unknown.clear()
        return np.asarray(found[value])[()]


def is_own_constant(thing: object) -> bool:
    """Whether `thing` is a constant of a class of the user's, which may give it methods and attributes."""
    return isinstance(thing, (*_VALUES, enum.Enum)) and not is_fixed(type(thing))


def _twin(function: FunctionType) -> FunctionType:
    """A function stands for itself, but one in a long list stands for the others too."""
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin


def _is_plain_key(key: object) -> bool:
    return all(map(_is_plain_key, key)) if type(key) is tuple else type(key) in (str, int)


def _stand_ins_method(bound: BuiltinFunctionType) -> FunctionType | None:
    """What the library has for a method of an object that is written in C."""
    stand_in = REGISTRY.composite(type(bound.__self__))
    return vars(stand_in).get(bound.__name__) if isinstance(stand_in, type) and issubclass(stand_in, StandIn) else None


def _has_operators(cls: type) -> bool:
    names = {name for base in cls.__mro__ if not is_trusted(base) for name in vars(base) if name.startswith("__")}
    return any(callable(getattr(cls, name, None)) for name in names - {"__new__", "__init__", "__repr__", "__str__"})


def _is_foreign_array(cls: type) -> bool:
    """Whether it is another package's array, with no labels or units, which computes as NumPy's do."""
    return hasattr(cls, "__array_namespace__") and not issubclass(cls, np.ndarray | np.generic) and _is_packaged(cls)


def _is_vectorized(thing: object) -> bool:
    """Whether it is a ufunc that a just-in-time compiler has made from a function of scalars."""
    is_ufunc = all(hasattr(type(thing), name) for name in ("nin", "nout", "reduce")) and _is_packaged(type(thing))
    return is_ufunc and getattr(thing, "signature", None) is None and hasattr(thing, "__wrapped__")


def is_table(cls: type) -> bool:
    """Whether it holds arrays with labels, as a data frame and each of its columns do."""
    return hasattr(cls, "__array__") and (hasattr(cls, "to_numpy") or hasattr(cls, "data_vars")) and _is_packaged(cls)


def _is_packaged(cls: type) -> bool:
    return is_installed(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")


def _is_library_object(thing: object) -> bool:
    """Whether `thing` is a function or a helper of a trusted package, and holds nothing of the user's."""
    if not is_trusted(thing) or isinstance(thing, _WRAPPERS):
        return False
    is_key = callable(thing) and trees.inherits(thing, "__hash__")
    is_named = hasattr(thing, "__name__") or (is_key and thing in REGISTRY.table())
    return (callable(thing) and is_named) or type(thing).__name__ in _INDEX_TRICKS


def _has_keys(keys: tuple[object, ...], mapping: Mapping[object, object]) -> bool:
    return tuple(mapping) == keys and not getattr(mapping, "__dict__", None)


def _has_attributes(names: tuple[object, ...], instance: object) -> bool:
    found = trees.opened(instance)
    return found is not None and found[0].keys == names


def _caches(cls: type) -> bool:
    """Whether reading an attribute may add one."""
    return any(isinstance(member, functools.cached_property) for base in cls.__mro__ for member in vars(base).values())


def child_sources(source: sig.Source, node: trees.Node) -> list[sig.Source]:
    if issubclass(node.cls, tuple | list):
        return [sig.Item(source, position, issubclass(node.cls, list)) for position in range(len(node.keys))]
    return [
        sig.DictEntry(source, key) if issubclass(node.cls, dict) else sig.Attribute(source, key) for key in node.keys
    ]


def leaf_sources(source: sig.Source, thing: object) -> Iterator[sig.Source]:
    if (found := trees.opened(thing)) is None:
        yield source
    else:
        for path, child in zip(child_sources(source, found[0]), found[1], strict=True):
            yield from leaf_sources(path, child)


def builtin(name: str) -> object:
    if not hasattr(builtins, name):
        raise NameError(f"name {name!r} is not defined")
    return getattr(builtins, name)
