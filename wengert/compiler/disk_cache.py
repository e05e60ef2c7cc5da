"""A specialisation's object code in the disk cache.

The key is all that the frontend found: the IR, and the entry with its guards. So a changed helper
or global is another key, and so is another compiler, processor or threshold. Python's objects are not stored. The
entry's come from this run of the frontend, and a check or a host call is known by its place in the IR.
"""

import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from wengert.compiler import IMPORTED_AT
from wengert.compiler.backends import llvm
from wengert.compiler.signature import Signature
from wengert.dialects.functions import FuncOp, reachable
from wengert.dialects.ir import Body, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host, Literal
from wengert.dialects.types import Type
from wengert.errors import SingularPointError, Site
from wengert.passes.thresholds import thresholds
from wengert.runtime import store
from wengert.runtime.calling import Hook, Program
from wengert.runtime.machine import Machine


@cache
def _compiler_version() -> str | None:
    """Its files count and not only its number, since it may be running from a checkout.

    `None` if they may not be what is running: they have changed since the import, or are in an archive.
    """
    from importlib.metadata import version  # slow to import

    loaded = sys.version, llvmlite.__version__, np.__version__
    digest, home = (
        hashlib.sha256(repr([*loaded, *map(version, ("scipy", "xdsl"))]).encode()),
        Path(__file__).parents[1],
    )
    files = sorted(
        Path(folder, name) for folder, _, names in os.walk(home) for name in names if name.endswith((".py", ".ll"))
    )
    try:
        for file in files:
            digest.update(hashlib.sha256(file.read_bytes()).digest())
            if max(file.stat().st_ctime, file.stat().st_mtime) > IMPORTED_AT:  # on Windows, `ctime` is its birth
                return None
    except OSError:
        return None
    return digest.hexdigest() if Path(__file__) in files else None


class _Fingerprint:
    """All that the passes could learn from a function. It is several times faster than printing it."""

    def __init__(self, root: FuncOp) -> None:
        self.digest = hashlib.sha256()
        self.hosts: dict[Callable[..., object], int] = {SingularPointError: 0}
        self._numbers: dict[Any, int] = {}
        for function in reachable([root]):
            self.digest.update(repr((self._number(function), sites_of(function.location))).encode())
            self._body(function.body)

    def _number(self, thing: Any) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _described(self, thing: Any, describe: Callable[[], object]) -> int:
        """Types and locations repeat, so each is spelled out only once."""
        if thing not in self._numbers:
            self.digest.update(repr(describe()).encode())
        return self._number(thing)

    def _defined(self, value: Value) -> object:
        limit = value.limit and self._numbers.get(value.limit)
        return self._number(value), self._described(value.ty, lambda: value.ty), value.bounds, limit

    def _parameter(self, value: Any) -> object:
        match value:
            case Literal():
                return hashlib.sha256(value.array.tobytes()).hexdigest()
            case Host():
                return self.hosts.setdefault(value.function, len(self.hosts))
        return self._numbers[value] if isinstance(value, FuncOp) else value

    def _body(self, body: Body) -> None:
        self.digest.update(repr(list(map(self._defined, body.arguments))).encode())
        for op in (*body, body.terminator):
            location = self._described(("at", id(op.location)), lambda: sites_of(op.location))  # noqa: B023 (it runs at once)
            parameters = {name: self._parameter(value) for name, value in op.parameters.items()}
            operands, results = list(map(self._number, op.inputs)), list(map(self._defined, op.outputs))
            self.digest.update(repr((op.name, location, operands, parameters, results)).encode())
            for inner in op.bodies:
                self._body(inner)


def setting(machine: Machine) -> str | None:
    """What all code depends on. `None` if the cache is not to be used."""
    version = _compiler_version() if store.folder() else None
    return version and repr((version, machine, thresholds()))


def remembered(
    function: FuncOp,
    signature: Signature,
    results: Sequence[Type],
    machine: Machine,
    options: object,
    build: Callable[[], Program],
) -> Program:
    """What `build` makes of `function`, which must be all that it depends on besides the other arguments.

    The `repr` of `options` has those of the passes.
    """
    if (common := setting(machine)) is None:
        return build()
    fingerprint, (entry, objects) = _Fingerprint(function), llvm.entry_alone(signature, results)
    key = hashlib.sha256(repr((common, options, fingerprint.digest.hexdigest(), entry)).encode()).hexdigest()
    functions = list(fingerprint.hosts)
    if (found := _load(key, objects)) is not None:
        checks, callbacks = ([_hook(functions, *each) for each in kind] for kind in found[1])
        return found[0]._replace(checks=checks, callbacks=callbacks)
    program = build()
    if any(hook.function not in functions for hook in (*program.checks, *program.callbacks)):
        return program
    hooks = [[_record(functions, hook) for hook in kind] for kind in (program.checks, program.callbacks)]
    header = json.dumps([list(map(len, program.code)), program.symbol, program.imports, *hooks])
    store.save(key, b"".join([header.encode(), b"\n", *program.code]))
    return program._replace(key=key)


def without_hooks(key: str, objects: Sequence[object], watches: Sequence[bool]) -> Program | None:
    """A program that knows of its checks only which of them watch for singular points."""
    checks = [Hook(SingularPointError if is_watch else RuntimeError, (), ()) for is_watch in watches]
    return (found := _load(key, objects)) and found[0]._replace(checks=checks)


def _load(key: str, objects: Sequence[object]) -> tuple[Program, list[Any]] | None:
    """Also gives the records of its checks and of its callbacks."""
    if (found := store.load(key)) is None:
        return None
    file = io.BytesIO(found)
    sizes, symbol, imports, *hooks = json.loads(file.readline())
    return Program(list(map(file.read, sizes)), symbol, imports, objects, (), (), key), hooks


def _record(functions: list[Any], hook: Hook) -> list[Any]:
    operands, results = ([(dtype.name, form) for dtype, form in pairs] for pairs in (hook.operands, hook.results))
    return [functions.index(hook.function), operands, hook.sites, results]


def _hook(functions: list[Any], position: int, operands: list[Any], sites: list[Any], results: list[Any]) -> Hook:
    return Hook(
        functions[position],
        [(np.dtype(name), rank) for name, rank in operands],
        tuple(Site(*site) for site in sites),
        [(np.dtype(name), tuple(shape)) for name, shape in results],
    )
