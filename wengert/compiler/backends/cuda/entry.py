"""The entry of a specialisation for the GPU: guards, then the driver, then the Python objects of the result.

It is written out as Python, since interpreting the signature on each call would take as long as twenty launches.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wengert.arrays import on_host, uploaded
from wengert.compiler import signature as sig
from wengert.compiler.backends.cuda.text import PythonText
from wengert.dialects.types import Type, packed
from wengert.errors import SingularPointError
from wengert.runtime.cuda import devices
from wengert.runtime.cuda.calling import Loaded, Program, array_of, buffer_of, scalar_of

_REFUSED = object()
"""What an entry gives if a guard fails."""
_LEADS_NOWHERE = (AttributeError, LookupError, TypeError, ValueError)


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
        self.with_limits, self.loaded = with_limits, Loaded(program)
        self._entry = _Writer(signature, results, copies).load()

    def probe(self, root: object) -> Callable[..., bool]:
        return lambda *args, **kwargs: self._entry(None, root, args, kwargs) is not _REFUSED

    def bind(self, root: object, otherwise: Callable[..., Any]) -> Callable[..., Any]:
        entry, run = self._entry, self.loaded.run

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                result = entry(run, root, args, kwargs)
            except SingularPointError:
                following = self.with_limits(root)
            else:
                if result is not _REFUSED:
                    return result
                following = otherwise
            return following(*args, **kwargs)

        return call


def _for_the_host(output: Any) -> Any:
    array = on_host(output)
    return array if array.ndim else array[()]


class _Writer(PythonText):
    """`main(run, root, args, kwargs)`. Without a `run` it only tests the guards."""

    def __init__(self, signature: sig.Signature, results: Sequence[Type], copies: bool) -> None:
        super().__init__()
        self.objects |= {"REFUSED": _REFUSED, "LEADS_NOWHERE": _LEADS_NOWHERE}
        self.copies = copies
        self.found: dict[sig.Recipe, str] = {sig.Root(): "root"}
        self.outputs: list[str] = []
        with self.indented("def main(run, root, args, kwargs):"):
            keywords = [self.named(None, keyword) for keyword in signature.keywords]
            self.require(f"len(args) == {signature.positional} and list(kwargs) == [{', '.join(keywords)}]")
            places = [*map("args[{}]".format, range(signature.positional)), *map("kwargs[{}]".format, keywords)]
            self.found |= {sig.CallArgument(position): place for position, place in enumerate(places)}
            for guard in signature.guards:
                self.guard(guard)
            self.line("if run is None: return None")
            self.run(signature, results)

    def called(self, function: Callable[..., object], *arguments: str) -> str:
        return f"{self.named(None, function)}({', '.join(arguments)})"

    def let(self, expression: str) -> str:
        name = self.fresh()
        self.line(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        self.line(f"if not ({condition}): return REFUSED")

    def find(self, recipe: sig.Recipe, is_guarded: bool = True) -> str:
        """While it `is_guarded`, a source that leads nowhere refuses the call."""
        if recipe in self.found:
            return self.found[recipe]
        match recipe:
            case sig.Object():
                name = self.named(None, recipe.value)
            case sig.Output():
                name = self.let(self.delivered(recipe))
            case sig.Build():
                parts = [self.find(part, is_guarded) for part in recipe.parts]
                listed = f"({''.join(f'{part}, ' for part in parts)})"
                name = self.let(listed if recipe.function is None else self.called(recipe.function, *parts))
            case _:
                assert isinstance(recipe, sig.Step)
                step, name = self.step(recipe, is_guarded), self.fresh()
                self.line(f"{'try: ' * is_guarded}{name} = {step}")
                if is_guarded:
                    self.line("except LEADS_NOWHERE: return REFUSED")
        self.found[recipe] = name
        return name

    def step(self, source: sig.Step, is_guarded: bool = True) -> str:
        owner = self.find(source.of, is_guarded)
        match source:
            case sig.Computed():
                return self.called(source.function, owner)
            case sig.Item():
                return f"{owner}[{source.position}]"
            case sig.DictEntry():
                return f"dict.__getitem__({owner}, {self.named(None, source.key)})"
        return f"getattr({owner}, {self.named(None, source.name)})"

    def guard(self, guard: sig.Guard) -> None:
        match guard:
            case sig.Same(source, other):
                self.require(f"{self.find(source)} is {self.find(other)}")
            case sig.Equal(source, other):
                self.require(f"{self.find(source)} == {self.find(other)}")
            case sig.HasType(source, cls):
                self.require(f"type({self.find(source)}) is {self.named(None, cls)}")
            case sig.HasLength(source, length):
                self.require(f"len({self.find(source)}) == {length}")
            case sig.HasKeys(source, keys):
                self.require(f"tuple({self.find(source)}) == {self.named(None, keys)}")
            case sig.Holds(predicate, sources):
                self.require(f"{self.called(predicate, *map(self.find, sources))} is True")
            case sig.Absent(source):
                self.line(f"try: {self.step(source)}")
                self.line("except LEADS_NOWHERE: pass")
                self.line("else: return REFUSED")
            case sig.ArrayInput(source, dtype, shape):
                array, wanted = self.find(source), self.named(None, dtype)
                lengths = (f"{array}.shape[{axis}] == {n}" for axis, n in enumerate(shape) if n is not None)
                self.require(" and ".join([f"{array}.ndim == {len(shape)}", *lengths]))
                self.require(f"{array}.dtype == {wanted} or {array}.dtype.newbyteorder('=') == {wanted}")
            case sig.ScalarInput(source, dtype):
                number = self.find(source)
                if guard.is_python_int:
                    self.require(f"abs({number}) <= {sig.LARGEST_INT}")
                if guard.pinned is not None:
                    bits = dtype.type(guard.pinned).tobytes()
                    self.require(f"{self.called(dtype.type, number)}.tobytes() == {bits!r}")

    def run(self, signature: sig.Signature, results: Sequence[Type]) -> None:
        inputs = signature.inputs
        on_device = [
            self.find(each.source) for each in inputs if isinstance(each, sig.ArrayInput) and each.is_on_device
        ]
        with self.indented(f"with {self.called(devices.holding, *on_device)}:"):
            self.line(f"results = iter(run([{', '.join(part for each in inputs for part in self.arguments(each))}]))")
            self.outputs = [self.let(self.output(ty)) for ty in results]
            self.line(f"return {self.find(signature.result, is_guarded=False)}")

    def arguments(self, guard: sig.Input) -> Iterator[str]:
        thing = self.find(guard.source)
        shape, is_on_device = (guard.shape, guard.is_on_device) if isinstance(guard, sig.ArrayInput) else ((), False)
        if shape or is_on_device or guard.dtype.kind == "c":
            yield self.called(buffer_of, thing, self.named(None, guard.dtype))
            yield from (self.called(np.int64, f"{thing}.shape[{axis}]") for axis, n in enumerate(shape) if n is None)
        else:
            yield self.called(guard.dtype.type, thing)

    def output(self, ty: Type) -> str:
        """An array on the device, or a scalar that the host computed."""
        scalar = self.called(scalar_of, "results")
        if not packed(ty).shape:
            return scalar
        lengths = "".join(f"int({scalar}), " if n is None else f"{n}, " for n in ty.shape)
        return self.called(array_of, "next(results)", f"({lengths})", self.named(None, ty.dtype))

    def delivered(self, recipe: sig.Output) -> str:
        output = self.outputs[recipe.position]
        if recipe.stays:
            return output
        return f"{output}.item()" if recipe.python else self.called(_for_the_host if self.copies else uploaded, output)
