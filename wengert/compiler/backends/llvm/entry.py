"""The native entry of a specialisation: guards, then the kernel, then the Python objects of the result."""

import itertools
import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial, reduce

import numpy as np

from wengert.compiler import columns
from wengert.compiler import signature as sig
from wengert.compiler.backends.llvm.kernel import call_handler, structure, unpack
from wengert.compiler.backends.llvm.module import Module
from wengert.compiler.backends.llvm.writer import NULL, Header, Term, Writer, i32, i64, stored_type
from wengert.dialects.ir import Value
from wengert.dialects.types import DType, Type, packed
from wengert.passes.loops.bufferize.lowering import lowered
from wengert.runtime import calling
from wengert.runtime.cpython import IS_FREE_THREADED, WORD, layout

ENTRY = "entry"
_MOST_OPTIMISED = 300
"""Guards. LLVM's time for more grows faster than their number, and optimising them gains little."""
_SELF, _ARGUMENTS, _KEYWORDS = (Term("ptr", name) for name in ("%self", "%arguments", "%keywords"))
_COUNT, _HELD = Term("i64", "%count"), Term("ptr", "%held")


def write_entry(
    module: Module,
    signature: sig.Signature,
    kernel: str,
    results: Sequence[Type],
    lowered_results: Sequence[Value],
) -> list[object]:
    """Gives the Python objects that the entry expects in its tuple."""
    writer = (_OwningEntryWriter if IS_FREE_THREADED else _EntryWriter)(module, results)
    writer.write(signature, kernel, lowered_results)
    return [held.value for held in writer.objects]


def _sources(recipe: sig.Recipe) -> Iterator[sig.Source]:
    if isinstance(recipe, sig.Build):
        for part in recipe.parts:
            yield from _sources(part)
    elif not isinstance(recipe, sig.Output):
        yield recipe


class _EntryWriter(Writer):
    """Every new reference goes into a slot, and all the slots are released on every way out."""

    def __init__(self, module: Module, results: Sequence[Type]) -> None:
        super().__init__(module)
        self.layout = layout()
        self.results = results
        self.objects: dict[sig.Object, int] = {}
        self.found: dict[sig.Recipe, Term] = {}
        self.outputs: list[list[Term]] = []
        self.references = 0
        self.on_error = "raise"

    def write(self, signature: sig.Signature, kernel: str, lowered_results: Sequence[Value]) -> None:
        self.jump("begin")
        self.start("guards")
        self.guard_call(signature)
        inputs = {guard: found for guard in signature.guards if (found := self.guard(guard)) is not None}
        self.leave_unless(self.compare("ne", self.own_item(calling.HANDLER), self.object(None)), "accept")
        # From here on, other threads and the handlers of signals may drop what the guards only borrowed.
        in_place = [guard.source for guard in inputs if isinstance(guard, sig.ScalarInput) and guard.dtype.kind == "c"]
        for source in dict.fromkeys([*in_place, *_sources(signature.result)]):
            if isinstance(source, sig.Item | sig.DictEntry | sig.Field):
                self.keep(self.find(source))
        inputs |= {guard: self.keep(found) for guard, found in inputs.items() if isinstance(guard, sig.ArrayInput)}
        arguments = [term for guard, found in inputs.items() for term in self.unbox(guard, found)]
        context, results = self.call("ptr", "wg_begin", _SELF), self.slot(structure(lowered_results), 64)
        self.leave_unless(self.compare("ne", context, NULL), "raise")
        status = self.call("i64", kernel, context, results, *arguments, declare=False)
        self.call("void", "wg_take_gil", context)
        self.on_error = "abandon"
        self.leave_unless(self.compare("eq", status, 0), "report")
        terms = iter(unpack(self, lowered_results, results))
        self.outputs = [[next(terms) for _ in lowered(packed(ty))] for ty in self.results]
        result = self.find(signature.result)
        self.call("void", "Py_IncRef", result)
        self.call("void", "wg_end", context)
        for position in range(self.references):
            self.call("void", "Py_DecRef", self.load("ptr", _HELD, WORD * position))
        self.do(f"ret {result}")

        self.start("report")
        self.leave_unless(self.compare("ne", status, calling.PYTHON_ERROR), "abandon")
        details = self.cast("ptrtoint", self.offset(context, calling.DETAILS), "i64")
        successor = self.made(call_handler(self, self.own_item(calling.HANDLER), status, details))
        self.call("void", "wg_end", context)
        self.pass_on(successor)
        self.start("abandon")
        self.call("void", "wg_end", context)
        self.jump("raise")
        self.start("raise")
        self.leave(NULL)
        self.start("accept")
        self.leave(self.call("ptr", "PyBool_FromLong", i64(1)))
        self.start("reject")
        self.pass_on(self.own_item(calling.NEXT))
        self.start("begin")
        self.do(f"%held = alloca [{self.references + 1} x ptr]")
        self.do(f"store [{self.references + 1} x ptr] zeroinitializer, ptr %held")
        self.jump("guards")
        attributes = "noinline optnone" if len(signature.guards) > _MOST_OPTIMISED else ""
        self.finish("ptr", f"@{ENTRY}", [_SELF, _ARGUMENTS, _COUNT, _KEYWORDS], attributes, "")

    # References.

    def hold(self, reference: Term) -> Term:
        self.store(reference, _HELD, WORD * self.references)
        self.references += 1
        return reference

    def keep(self, borrowed: Term) -> Term:
        """Gives the slot of the new reference."""
        self.call("void", "Py_IncRef", self.hold(borrowed))
        return self.offset(_HELD, WORD * (self.references - 1))

    def made(self, reference: Term) -> Term:
        self.leave_unless(self.compare("ne", reference, NULL), self.on_error)
        return self.hold(reference)

    def if_any(self, reference: Term) -> Term:
        """An error only means that a path leads nowhere."""
        with self.when(self.compare("eq", self.hold(reference), NULL)):
            self.call("void", "PyErr_Clear")
        return reference

    def release(self) -> None:
        """In a loop, which is less code for the ways out that are seldom taken."""
        header, done = Header(self, [i64(0)]), self.fresh("released")
        self.leave_unless(self.compare("ne", header.values[0], self.references), done)
        self.call("void", "Py_DecRef", self.load("ptr", self.offset(_HELD, header.values[0], "ptr")))
        header.repeat([self.binary("add", header.values[0], 1)])
        self.start(done)

    def leave(self, result: Term) -> None:
        self.release()
        self.do(f"ret {result}")

    def pass_on(self, successor: Term) -> None:
        """Leave the call to another callable."""
        self.call("void", "Py_IncRef", successor)
        self.release()
        result = self.call("ptr", "PyObject_Vectorcall", successor, _ARGUMENTS, _COUNT, _KEYWORDS)
        self.call("void", "Py_DecRef", successor)
        self.do(f"ret {result}")

    def own_item(self, position: int) -> Term:
        return self.load("ptr", _SELF, self.layout.tuple_items + WORD * position)

    def object(self, value: object) -> Term:
        return self.own_item(calling.FIRST_OBJECT + self.objects.setdefault(sig.Object(value), len(self.objects)))

    # Sources and guards.

    def require(self, condition: Term) -> None:
        self.leave_unless(condition, "reject")

    def find(self, recipe: sig.Recipe) -> Term:
        if recipe not in self.found:
            self.found[recipe] = found = self.fetch(recipe)
            if isinstance(recipe, sig.DictEntry | sig.Attribute | sig.Field | sig.Computed):
                self.require(self.compare("ne", found, NULL))
        return self.found[recipe]

    def fetch(self, recipe: sig.Recipe) -> Term:
        match recipe:
            case sig.Root():
                return self.own_item(calling.ROOT)
            case sig.CallArgument(position):
                return self.load("ptr", _ARGUMENTS, WORD * position)
            case sig.Object():
                return self.object(recipe.value)
            case sig.Item(of, position, in_list):
                items = self.offset(self.find(of), self.layout.length + WORD if in_list else self.layout.tuple_items)
                return self.load("ptr", self.load("ptr", items) if in_list else items, WORD * position)
            case sig.DictEntry(of, key):
                return self.call("ptr", "PyDict_GetItem", self.find(of), self.object(key))
            case sig.Field(of, name):
                return self.load("ptr", self.find(of), self.layout.function_fields.get(name, self.layout.cell_contents))
            case sig.Attribute(of, name):
                return self.if_any(self.call("ptr", "PyObject_GetAttr", self.find(of), self.object(sys.intern(name))))
            case sig.Computed(of, columns.Reader() as reader):
                return self.read_columns(self.find(of), reader)
            case sig.Computed(of, function):
                return self.if_any(self.call("ptr", "PyObject_CallOneArg", self.object(function), self.find(of)))
            case sig.Output(position, python):
                return self.made(self.box(self.results[position], self.outputs[position], python))
        return self.build(recipe)

    def build(self, recipe: sig.Build) -> Term:
        parts = [self.find(part) for part in recipe.parts]
        if recipe.function is not None:
            function, vector = self.object(recipe.function), self.spill(parts)
            return self.made(self.call("ptr", "PyObject_Vectorcall", function, vector, i64(len(parts)), NULL))
        items = self.made(self.call("ptr", "PyTuple_New", i64(len(parts))))
        for position, part in enumerate(parts):
            self.call("void", "Py_IncRef", part)
            self.store(part, items, self.layout.tuple_items + WORD * position)
        return items

    def require_equal(self, a: Term, b: Term) -> None:
        equal = self.call("i32", "PyObject_RichCompareBool", a, b, i32(2))
        self.leave_unless(self.compare("sge", equal, 0), "raise")
        self.require(self.compare("ne", equal, 0))

    def require_keys(self, mapping: Term, keys: Sequence[Hashable]) -> None:
        self.require(self.compare("eq", self.call("i64", "PyDict_Size", mapping), len(keys)))
        position, found = self.spill([i64(0)]), self.slot("ptr")
        for key in keys:
            self.require(self.compare("ne", self.call("i32", "PyDict_Next", mapping, position, found, NULL), 0))
            self.require_equal(self.load("ptr", found), self.object(key))

    def guard_call(self, signature: sig.Signature) -> None:
        self.require(self.compare("eq", _COUNT, signature.positional))
        if signature.keywords:
            self.require(self.compare("ne", _KEYWORDS, NULL))
            self.require_equal(_KEYWORDS, self.object(signature.keywords))
        else:
            with self.when(self.compare("ne", _KEYWORDS, NULL)):
                self.require(self.compare("eq", self.load("i64", _KEYWORDS, self.layout.length), 0))

    def guard(self, guard: sig.Guard) -> Term | None:
        """For an input, gives the array object or the scalar's value."""
        match guard:
            case sig.Same(source, other):
                self.require(self.compare("eq", self.find(source), self.find(other)))
            case sig.Equal(source, other):
                self.require_equal(self.find(source), self.find(other))
            case sig.HasType(source, cls):
                self.require(
                    self.compare("eq", self.load("ptr", self.find(source), self.layout.type), self.object(cls))
                )
            case sig.HasLength(source, length):
                self.require(self.compare("eq", self.load("i64", self.find(source), self.layout.length), length))
            case sig.HasKeys(source, keys):
                self.require_keys(self.find(source), keys)
            case sig.Absent(source):
                self.require(self.compare("eq", self.fetch(source), NULL))
            case sig.Holds(predicate, sources, shortcuts):
                for source in sources:  # ahead of the branch, since later guards may use them too
                    self.find(source)
                misses = [self.compare("ne", self.find(same.source), self.find(same.other)) for same in shortcuts]
                with self.when(reduce(partial(self.binary, "and"), misses)) if misses else nullcontext():
                    self.require(self.compare("eq", self.build(sig.Build(predicate, sources)), self.object(True)))
            case sig.ArrayInput(source, dtype, shape):
                array = self.find(source)
                lengths = self.table(np.array([-1 if n is None else n for n in shape], np.int64).tobytes())
                self.require(self.call("i1", "wg_array_matches", array, self.object(dtype), i32(len(shape)), lengths))
                return array
            case sig.ScalarInput():
                return self.scalar(guard)
        return None

    def scalar(self, guard: sig.ScalarInput) -> Term:
        boxed, bits = self.find(guard.source), f"i{8 * guard.dtype.itemsize}"
        if guard.dtype.kind == "c":
            return self.complex_scalar(guard, self.offset(boxed, self.layout.scalar_value))
        if guard.is_python_int:
            overflow = self.slot("i32")
            value = self.call("i64", "PyLong_AsLongLongAndOverflow", boxed, overflow)
            self.require(self.compare("eq", self.load("i32", overflow), 0))
            self.require(self.compare("ule", self.intrinsic("abs", value, Term("i1", "false")), sig.LARGEST_INT))
        else:
            value = self.load(bits, boxed, self.layout.scalar_value)
        if guard.pinned is not None:
            pinned = np.array(guard.pinned, guard.dtype).view(f"i{guard.dtype.itemsize}")
            self.require(self.compare("eq", value, int(pinned)))
        return self.from_stored(self.cast("bitcast", value, stored_type(guard.dtype)), guard.dtype)

    def complex_scalar(self, guard: sig.ScalarInput, parts: Term) -> Term:
        """The kernel takes it as an array of its two parts, and reads them where the object keeps them."""
        if guard.pinned is not None:
            for position, word in enumerate(np.array([guard.pinned], guard.dtype).view(np.int64)):
                self.require(self.compare("eq", self.load("i64", parts, WORD * position), int(word)))
        return parts

    def from_stored(self, value: Term, dtype: DType) -> Term:
        return self.compare("ne", value, 0) if dtype.kind == "b" else value

    # Long lists.

    def read_columns(self, container: Term, reader: columns.Reader) -> Term:
        buffers = self.made(self.call("ptr", "PyObject_CallOneArg", self.object(reader.buffers), container))
        parts = (self.load("ptr", buffers, self.layout.tuple_items + WORD * k) for k in itertools.count())
        items, count = next(parts), sum(len(reading.positions) for reading in reader.readings)
        self.require(self.compare("eq", self.load("i64", items, self.layout.length), count))
        for reading in reader.readings:
            if reading.guards or reading.columns:
                self.read_group(reading, items, [next(parts) for _ in reading.columns])
        return self.if_any(self.call("ptr", "PyObject_CallOneArg", self.object(reader.gathered), buffers))

    def read_group(self, reading: columns.Reading, items: Term, buffers: Sequence[Term]) -> None:
        """A loop that tests the guards of each item, and copies out its fields."""
        positions = self.table(np.array(reading.positions, np.int64).tobytes())
        header, found, first, done = Header(self, [i64(0)]), self.found, self.references, self.fresh("read")
        (row,) = header.values
        item = self.offset(items, self.load("i64", self.offset(positions, row, "i64")), "ptr")
        self.found = {columns.ITEM: self.load("ptr", item, self.layout.tuple_items)}
        for guard in reading.guards:
            self.guard(guard)
        for (path, _, scalar), buffer in zip(reading.columns, buffers, strict=True):
            if scalar is None:
                self.call("void", "Py_IncRef", self.find(path))
                self.call("i32", "PyList_SetItem", buffer, row, self.find(path))
            else:
                value, data = self.scalar(scalar), self.load("ptr", buffer, self.layout.array_data)
                self.store(value, self.offset(data, row, value.type))
        for position in range(first, self.references):
            self.call("void", "Py_DecRef", self.load("ptr", _HELD, WORD * position))
            self.store(NULL, _HELD, WORD * position)
        self.found, following = found, self.binary("add", row, 1)
        self.leave_unless(self.compare("ne", following, len(reading.positions)), done)
        header.repeat([following])
        self.start(done)

    # Arguments and results of the kernel.

    def unbox(self, guard: sig.Guard, found: Term) -> list[Term]:
        """`found` is a scalar's value, or the slot that keeps an array."""
        if not isinstance(guard, sig.ArrayInput):
            return [found]
        array = self.call("ptr", "wg_array_normalized", found, self.object(guard.dtype))
        self.leave_unless(self.compare("ne", array, NULL), "raise")
        data, shape = (
            self.load("ptr", array, self.layout.array_data),
            self.load("ptr", array, self.layout.array_shape),
        )
        if not guard.shape and guard.dtype.kind != "c":
            return [self.from_stored(self.load(stored_type(guard.dtype), data), guard.dtype)]
        return [
            data,
            *(self.load("i64", shape, WORD * axis) for axis, n in enumerate(guard.shape) if n is None),
        ]

    def box(self, ty: Type, terms: Sequence[Term], python: bool) -> Term:
        if ty.dtype.kind == "c" and not ty.shape:
            if python:
                return self.call("ptr", "PyComplex_FromDoubles", *(self.load("double", terms[0], k) for k in (0, WORD)))
            return self.call("ptr", "PyArray_Scalar", terms[0], self.object(ty.dtype), NULL)
        if python:
            maker = {"f": "PyFloat_FromDouble", "i": "PyLong_FromLongLong", "b": "PyBool_FromLong"}[ty.dtype.kind]
            return self.call("ptr", maker, self.cast("zext", terms[0], "i64") if ty.dtype.kind == "b" else terms[0])
        if not ty.shape:
            return self.call("ptr", "PyArray_Scalar", self.spill(terms), self.object(ty.dtype), NULL)
        run_time = iter(terms[1:])
        lengths = [next(run_time) if n is None else i64(n) for n in ty.shape]
        size = i64(ty.dtype.itemsize)
        for length in lengths:
            size = self.binary("mul", size, length)
        description = self.object(np.ndarray), self.object(ty.dtype), i32(len(lengths)), self.spill(lengths)
        return self.call("ptr", "wg_array_result", *description, terms[0], size)


class _OwningEntryWriter(_EntryWriter):
    """With no GIL, another thread may change a container at any time. So the guards borrow nothing from one."""

    def fetch(self, recipe: sig.Recipe) -> Term:
        match recipe:
            case sig.Item(of, position, in_list=True):
                item = self.if_any(self.call("ptr", "PyList_GetItemRef", self.find(of), i64(position)))
                self.require(self.compare("ne", item, NULL))
                return item
            case sig.DictEntry(of, key):
                self.call("i32", "PyDict_GetItemRef", self.find(of), self.object(key), found := self.slot("ptr"))
                return self.if_any(self.load("ptr", found))
            case sig.Field(of, "cell_contents"):
                return self.hold(self.call("ptr", "PyCell_Get", self.find(of)))
            case sig.Field():  # as Python's own getter reads a function
                self.keep(field := super().fetch(recipe))
                return field
        return super().fetch(recipe)

    def require_keys(self, mapping: Term, keys: Sequence[Hashable]) -> None:
        self.require(self.compare("eq", self.call("i64", "PyDict_Size", mapping), len(keys)))
        self.require_equal(self.made(self.call("ptr", "PyDict_Keys", mapping)), self.object(list(keys)))
