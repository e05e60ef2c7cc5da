"""The entry of a specialisation for the GPU: guards, then the driver, then the Python objects of the result.

It follows the signature in Python. That takes about as long as a launch does, so it is not worth generating.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from wengert.arrays import is_on_device, uploaded
from wengert.compiler import signature as sig
from wengert.dialects.types import Type, packed
from wengert.errors import SingularPointError
from wengert.runtime.cuda import devices
from wengert.runtime.cuda.calling import Loaded, Program, array_of, buffer_of


class _MissingError(Exception):
    """A source leads nowhere."""


class Executable:
    """`results` are the types of the function's results. If it `copies`, it gives NumPy's arrays and not CuPy's.

    `with_limits(root)` takes the calls that meet a singular point.
    """

    def __init__(
        self,
        signature: sig.Signature,
        results: Sequence[Type],
        program: Program,
        copies: bool,
        with_limits: Callable[[Any], Callable[..., Any]],
    ) -> None:
        self.with_limits = with_limits
        self.signature, self.results, self.copies = signature, results, copies
        self.inputs = signature.inputs
        self.loaded = Loaded(program)

    def probe(self, root: object) -> Callable[..., bool]:
        return lambda *args, **kwargs: _Entry(self, root, args, kwargs).is_admitted()

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            entry = _Entry(self, root, args, kwargs)
            with suppress(SingularPointError):
                return entry.run() if entry.is_admitted() else otherwise(*args, **kwargs)
            return self.with_limits(root)(*args, **kwargs)

        return call


class _Entry:
    def __init__(self, executable: Executable, root: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.executable, self.form = executable, (len(args), tuple(kwargs))
        self.found: dict[sig.Recipe, Any] = {sig.Root(): root}
        self.found.update((sig.CallArgument(k), thing) for k, thing in enumerate((*args, *kwargs.values())))
        self.outputs: list[Any] = []

    def is_admitted(self) -> bool:
        signature = self.executable.signature
        try:
            return self.form == (signature.positional, signature.keywords) and all(map(self.holds, signature.guards))
        except _MissingError:
            return False

    def find(self, recipe: sig.Recipe) -> Any:
        if recipe not in self.found:
            self.found[recipe] = self.fetch(recipe)
        return self.found[recipe]

    def fetch(self, recipe: sig.Recipe) -> Any:
        match recipe:
            case sig.Object():
                return recipe.value
            case sig.Output(position, python, stays):
                return self.outputs[position] if stays else self.delivered(self.outputs[position], python)
            case sig.Build():
                parts = tuple(map(self.find, recipe.parts))
                return parts if recipe.function is None else recipe.function(*parts)
        assert isinstance(recipe, sig.Step)
        owner = self.find(recipe.of)
        try:
            return sig.follow(recipe, owner)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _MissingError from None

    def holds(self, guard: sig.Guard) -> bool:
        match guard:
            case sig.Same(source, other):
                return self.find(source) is self.find(other)
            case sig.Equal(source, other):
                return bool(self.find(source) == self.find(other))
            case sig.HasType(source, cls):
                return type(self.find(source)) is cls
            case sig.HasLength(source, length):
                return len(self.find(source)) == length
            case sig.HasKeys(source, keys):
                return tuple(self.find(source)) == keys
            case sig.Holds(predicate, sources):
                return predicate(*map(self.find, sources)) is True
            case sig.Absent(source):
                self.find(source.of)
                try:
                    self.fetch(source)
                except _MissingError:
                    return True
                return False
            case sig.ArrayInput(source, dtype, shape):
                array = self.find(source)
                fits = array.ndim == len(shape) and all(
                    n in (None, own) for n, own in zip(shape, array.shape, strict=True)
                )
                return fits and array.dtype.newbyteorder("=") == dtype
        number = self.find(guard.source)
        if guard.is_python_int and abs(number) > sig.LARGEST_INT:
            return False
        return guard.pinned is None or guard.dtype.type(number).tobytes() == guard.dtype.type(guard.pinned).tobytes()

    def run(self) -> Any:
        executable = self.executable
        given = [self.find(guard.source) for guard in executable.inputs]
        with devices.holding([thing for thing in given if is_on_device(thing)]):
            results = iter(executable.loaded.run(list(self.arguments(given))))
            self.outputs = [self.output(results, ty) for ty in executable.results]
            return self.find(executable.signature.result)

    def arguments(self, given: Sequence[Any]) -> Iterator[Any]:
        for guard, thing in zip(self.executable.inputs, given, strict=True):
            shape = guard.shape if isinstance(guard, sig.ArrayInput) else ()
            if shape or guard.dtype.kind == "c" or is_on_device(thing):
                yield buffer_of(thing, guard.dtype)
                yield from (np.int64(thing.shape[axis]) for axis, length in enumerate(shape) if length is None)
            else:
                yield guard.dtype.type(thing)

    def output(self, results: Iterator[Any], ty: Type) -> Any:
        """An array on the device, or a scalar that the host computed."""
        if not packed(ty).shape:
            return _scalar(results)
        return array_of(next(results), [int(_scalar(results)) if n is None else n for n in ty.shape], ty.dtype)

    def delivered(self, output: Any, python: bool) -> Any:
        if python:
            return output.item()
        if not self.executable.copies:
            return uploaded(output)
        array = output.get() if is_on_device(output) else output
        return array if array.ndim else array[()]


def _scalar(results: Iterator[Any]) -> Any:
    """One that is on the device comes as a buffer and an offset."""
    value = next(results)
    return value[int(next(results))] if is_on_device(value) else value
