"""The two ends of the last function: from the user's arguments to the IR's, and from its results to the user's."""

import inspect
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from wengert import arrays
from wengert.compiler import recipes, trees
from wengert.compiler import signature as sig
from wengert.compiler.backends.python.expressions import Expression
from wengert.compiler.backends.python.module import has_literal, literal, reserved_names
from wengert.compiler.backends.python.naming import Names
from wengert.compiler.backends.python.statements import Statements
from wengert.dialects.ir import Body, Value
from wengert.dialects.types import Type
from wengert.errors import CompileError


class Interface:
    """`found` gives what a source led to in the call that was compiled."""

    def __init__(self, signature: sig.Signature, names: Sequence[str], found: Callable[[sig.Source], Any]) -> None:
        self.signature = signature
        self.found = found
        positional = [*names, *(f"arg{k}" for k in range(len(names), signature.positional))][: signature.positional]
        own = Names(taken=[*reserved_names(), *signature.keywords])
        self.parameters = [*map(own.fresh, positional), *signature.keywords]
        self.inputs = signature.inputs
        self._constants: dict[sig.Source, str] = {}
        if any(sig.is_in_argument(guard.source) and self.path(guard.source) is None for guard in self.inputs):
            raise CompileError(
                "a module of plain NumPy cannot read the numbers in one of these arguments",
                "pass them as arrays, and a seed in place of a random generator",
            )

    def path(self, source: Any) -> str | None:
        """The expression for a source inside the arguments."""
        match source:
            case sig.CallArgument(position):
                return self.parameters[position]
            case sig.Item(of, key) | sig.DictEntry(of, key) if (owner := self.path(of)) and has_literal(key):
                fields = getattr(self.found(of), "_fields", None)
                return f"{owner}.{fields[key]}" if fields else f"{owner}[{key!r}]"
            case sig.Attribute(of, name) if owner := self.path(of):
                return f"{owner}.{name}"
            case sig.Computed(of, sig.MethodCall(text)) if owner := self.path(of):
                if "<" in text:
                    raise CompileError(f"{owner}.{text} cannot be written out", "pass it literals")
                return f"{owner}.{text}"
        return None

    def assumptions(self) -> Iterator[str]:
        """What the code is specialised on, as far as it can be said of the arguments."""
        for guard in self.signature.guards:
            if (path := self.path(getattr(guard, "source", None))) is None:
                continue
            match guard:
                case sig.ArrayInput(_, dtype, shape):
                    lengths = ", ".join(f"{path}.shape[{k}]" if n is None else str(n) for k, n in enumerate(shape))
                    comma = "," * (len(shape) == 1)
                    # A dtype has the same name in either byte order.
                    yield f"{path}.shape == ({lengths}{comma}) and {path}.dtype.name == {dtype.name!r}"
                case sig.ScalarInput() if guard.pinned is not None and guard.pinned == guard.pinned:
                    yield f"{path} == {literal(guard.pinned)}"
                case sig.HasLength(source, length) if not hasattr(self.found(source), "_fields"):
                    yield f"len({path}) == {length}"
                case sig.Same(_, sig.Object() as other) | sig.Equal(_, sig.Object() as other) if has_literal(
                    other.value
                ):
                    yield f"{path} {'is' if isinstance(guard, sig.Same) else '=='} {literal(other.value)}"

    def fixed(self, body: Body) -> dict[Value, Any]:
        """The numbers from outside the arguments that read better in line: those with no name, and the integers."""
        return {
            value: self.found(guard.source)
            for guard, value in zip(self.inputs, body.arguments, strict=True)
            if self.path(guard.source) is None and not value.shape and not (value.name_hint and value.dtype.kind == "f")
        }

    def enter(self, code: Statements, body: Body) -> None:
        """Whatever is not an argument, such as a global, becomes a constant with the value that it has now."""
        for assumption in self.assumptions():
            code.line(f"assert {assumption}")
        for guard, value in zip(self.inputs, body.arguments, strict=True):
            if not value.users:
                continue
            if (text := self.path(guard.source) or self._constants.get(guard.source)) is None:
                given = np.array(arrays.on_host(self.found(guard.source)), guard.dtype)[()]
                text = self._constants[guard.source] = code.module.constant(value.name_hint or "captured", given)
            elif not value.shape:
                text = f"np.{guard.dtype.name}({text})"
            text = f"{code.module.helper('to_pairs')}({text})" if guard.dtype.kind == "c" else text
            if not text.isidentifier():
                wanted = value.name_hint or re.sub(r"\W+", "_", self.path(guard.source) or "captured").strip("_")
                code.line(f"{code.declare(value, wanted)} = {text}")
            else:
                code.known[value] = Expression(text)

    def leave(self, code: Statements, values: Sequence[Value], types: Sequence[Type]) -> None:
        def output(position: int, python: bool) -> str:
            value = values[position]
            if types[position].dtype.kind == "c":
                return f"{code.module.helper('from_pairs')}({code[value]}){'.item()' * python}"
            if value.shape:
                code.changeable.add(value)  # the caller will own it
                return code.give(value)
            if python:
                return f"{type(value.dtype.type(0).item()).__name__}({code[value]})"
            # A loop's index, and what `not` gives, are Python's own.
            return code.typed(value).text if value.dtype.kind == "f" else f"np.{value.dtype.name}({code[value]})"

        recipe = self.signature.result
        if not (isinstance(recipe, sig.Build) and recipe.function is recipes.last):
            code.line(f"return {self.built(code, recipe, output)}")
            return
        # The function writes to its arguments. One write may read what another changes, so they are made at once.
        *writes, result = recipe.parts
        name = code.names.fresh("result")
        code.line(f"{name} = {self.built(code, result, output)}")
        pairs = [write.parts for write in writes if isinstance(write, sig.Build) and write.function is arrays.assign]
        if len(pairs) < len(writes):
            raise CompileError(
                "a module of plain NumPy can change arrays from outside, but no other object",
                "return the new state instead",
            )
        targets, sources = zip(*([self.built(code, part, output) for part in pair] for pair in pairs), strict=True)
        code.line(f"{', '.join(f'{target}[...]' for target in targets)} = {', '.join(sources)}")
        code.line(f"return {name}")

    def built(self, code: Statements, recipe: sig.Recipe, output: Callable[[int, bool], str]) -> str:
        match recipe:
            case sig.Output(position, python):
                return output(position, python)
            case sig.Object() if recipe.value is ...:
                return "..."
            case sig.Object() if has_literal(recipe.value):
                return literal(recipe.value)
            case sig.Build(recipes.chosen, parts):
                return self.built(code, parts[0], output)
            case sig.Build(function, parts):
                items = [self.built(code, part, output) for part in parts]
                if (text := self._container(code, function, items)) is not None:
                    return text
            case _ if path := self.path(recipe):
                return path
        raise CompileError(
            "this function gives or changes something that a module of plain NumPy cannot: a pullback, a sparse "
            "matrix, text made at run time, or an object from outside its arguments",
            "ask for the source of a function that returns arrays and numbers",
        )

    def _container(self, code: Statements, function: Any, items: Sequence[str]) -> str | None:
        if function is None:
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        if function is arrays.as_array:
            return f"np.asarray({items[0]})"
        if function is operator.getitem:
            return f"{items[0]}[{items[1][1:-1]}]"
        if function is slice:
            return f"{items[0]}::{items[2]}" if items[1:] else f":{items[0]}"
        if function in (np.transpose, np.reshape, np.ravel, np.ascontiguousarray, np.real, np.imag):
            return f"np.{function.__name__}({', '.join(items)})"
        if function is recipes.optional:
            return f"({items[1]} if {items[0]} else None)"
        if isinstance(function, partial) and function.func is recipes.list_of and function.args[0].node is None:
            texts = {True: f"{items[0]}.tolist()", False: f"[*{items[0]}]"}
            return texts[form] if isinstance(form := function.args[1][0], bool) else None
        if not (inspect.ismethod(function) and isinstance(node := function.__self__, trees.Node)):
            return None
        if issubclass(node.cls, list):
            return f"[{', '.join(items)}]"
        if issubclass(node.cls, dict):
            pairs = ", ".join(f"{literal(key)}: {item}" for key, item in zip(node.keys, items, strict=True))
            return f"{{{pairs}}}" if all(map(has_literal, node.keys)) else None
        fields = ", ".join(f"{key}={item}" for key, item in zip(node.keys, items, strict=True))
        typed = (guard for guard in self.signature.guards if isinstance(guard, sig.HasType) and guard.cls is node.cls)
        model = next(filter(None, (self.path(guard.source) for guard in typed)), None)
        if model is not None and issubclass(node.cls, tuple):
            return f"{model}._replace({fields})"
        return f"{code.module.record(node.cls, node.keys)}({fields})"
