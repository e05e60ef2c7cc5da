"""Exceptions and `print`, whose text is made by Python functions. They are run on placeholders, to learn its form."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from wengert.compiler.backends.python.expressions import Binding, Expressions
from wengert.compiler.backends.python.module import has_literal, is_helper, literal
from wengert.compiler.recipes import Placeholder
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.ir import Value
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host
from wengert.errors import CompileError


class _Field(Placeholder):
    def __init__(self, code: str) -> None:
        self.code = code

    def __format__(self, spec: str) -> str:
        return f"\0{self.code}{':' * bool(spec)}{spec}\0"

    def __repr__(self) -> str:
        return format(self)


def _fields(values: Sequence[Value], names: Expressions) -> list[_Field]:
    return [_Field(names[value].at_least(Binding.OR)) for value in values]


def _code(thing: Any) -> str:
    if isinstance(thing, _Field):
        return thing.code
    if not isinstance(thing, str):
        return literal(thing) if has_literal(thing) else _code(str(thing))
    pieces = thing.split("\0")  # text and fields in turn
    if len(pieces) == 1:
        return str.__repr__(thing)  # a subclass may show itself in another way
    pieces[::2] = [re.sub(r"[{}]", r"\g<0>\g<0>", text) for text in pieces[::2]]
    return "f" + repr("".join(f"{{{text}}}" if k % 2 else text for k, text in enumerate(pieces)))


def _raised(host: Host, values: Sequence[Value], names: Expressions) -> str:
    fields = _fields(values, names)
    try:
        error = host.function(*fields)
    except Exception as raised:  # it raises what it makes, or it needs real values to make it
        error = raised if host.description == "_throw" else RuntimeError(host.description, *fields)
    assert isinstance(error, BaseException)
    return f"raise {names.module.exception(type(error))}({', '.join(map(_code, error.args))})"


def failure(op: Check, names: Expressions) -> str:
    return _raised(op.error, op.details, names)


def host_call(op: HostCall, names: Expressions) -> str:
    host = op.function
    if host.description == "_throw":
        return _raised(host, op.inputs, names)
    if is_helper((bound := partial(host.function)).func):
        arguments = [*map(repr, bound.args), *(names.typed(value).text for value in op.inputs)]
        return f"{names.module.helper(bound.func.__name__)}({', '.join(arguments)})"
    if host.description not in ("print", "warn"):
        cause = f"this calls back into Wengert, for {host}, so it has no source in plain NumPy"
        raise CompileError(cause, "look at it with `ir`", sites_of(op.location))
    fields: list[Any] = _fields(op.inputs, names)
    args, kwargs = (fields, {}) if host.arguments is None else host.arguments(iter(fields))
    if host.description == "warn":
        names.module.imports.add("import warnings")
        return f"warnings.warn({_code(args[0])}, {names.module.exception(cast(type, args[1]))})"
    options = [f"{name}={_code(value)}" for name, value in kwargs.items() if name != "file"]
    return f"print({', '.join([*map(_code, args), *options])})"
