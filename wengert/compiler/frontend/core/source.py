"""From a function's code object to its syntax tree, and which names that tree binds."""

import ast
import dis
import inspect
import io
import linecache
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial, wraps
from importlib.util import decode_source
from types import CodeType, FunctionType, UnionType
from typing import Any, TypeVar, cast
from zipimport import zipimporter

from wengert.errors import CompileError

F = TypeVar("F", bound=Callable[..., object])
Definition = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ClassDef


class _File:
    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = name, text
        self._tree = ast.parse(text, name)
        self._functions: dict[tuple[int, str], list[Definition]] = {}
        for node in _statements(self._tree):
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                self._functions.setdefault((first, node.name), []).append(node)
        if _PRIVATE_NAME.search(text):
            _mangle(self._tree, "")
        self._codes: list[CodeType] | None = None

    def definitions(self, code: CodeType) -> list[Definition]:
        """Those with its first line and its name."""
        if code.co_name == "<lambda>":
            return self._lambdas.get(code.co_firstlineno, [])
        return self._functions.get((code.co_firstlineno, code.co_name), [])

    @cached_property
    def _lambdas(self) -> dict[int, list[Definition]]:
        found: dict[int, list[Definition]] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Lambda):
                found.setdefault(node.lineno, []).append(node)
        return found

    def still_defines(self, code: CodeType) -> bool:
        if self._codes is None:
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            self._codes = list(_nested_codes(compile(self._text, self._name, "exec", flags, dont_inherit=True)))
        candidates = [other for other in self._codes if other.co_firstlineno == code.co_firstlineno]
        # pytest rewrites the asserts of a test file, so that no tree compiles to its code.
        rewritten = any(name.startswith("@py") for inner in _nested_codes(code) for name in inner.co_names)
        return code in candidates or rewritten or _meaning(code) in map(_meaning, candidates)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. They are a small part of a tree."""
    for field in ("body", "orelse", "handlers", "finalbody", "cases"):
        for inner in getattr(node, field, ()):
            yield inner
            yield from _statements(inner)


_PRIVATE_NAME = re.compile(r"__(?<!\w__)\w*\b(?<!__)")
_IDENTIFIERS: dict[type[ast.AST], str] = {
    ast.Attribute: "attr",
    ast.Name: "id",
    ast.arg: "arg",
    ast.alias: "asname",
    ast.MatchMapping: "rest",
    **dict.fromkeys((ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
}
"""The field in which each kind of node names a variable or an attribute."""


def _mangle(node: ast.AST, owner: str) -> None:
    """Spell private names as Python does: inside the class `Owner`, `__a` is `_Owner__a`."""

    def mangled(name: str) -> str:
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name

    if isinstance(node, ast.Global | ast.Nonlocal):
        node.names = list(map(mangled, node.names))
    elif (field := _IDENTIFIERS.get(type(node))) and (name := getattr(node, field)):
        setattr(node, field, mangled(name))
    for child in ast.iter_child_nodes(node):
        _mangle(child, node.name.lstrip("_") if isinstance(node, ast.ClassDef) and child in node.body else owner)


_parse = lru_cache(maxsize=64)(_File)


def _nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_codes(constant)


def _meaning(code: CodeType) -> list[object]:
    """The bytecode of `code`, normalised so that it does not depend on the statements compiled along with it."""
    bytecode = dis.Bytecode(code)
    instructions = [i for i in bytecode if i.opname not in ("PUSH_NULL", "EXTENDED_ARG")]
    position = partial(bisect_left, [i.offset for i in instructions])

    def argument(i: dis.Instruction) -> object:
        if isinstance(i.argval, CodeType):
            return _meaning(i.argval)
        return position(i.argval) if i.opcode in dis.hasjrel else repr(i.argval)

    return [
        (inspect.getargs(code), code.co_posonlyargcount, code.co_kwonlyargcount),
        [tuple(map(position, entry[:3])) for entry in vars(bytecode)["exception_entries"]],
        [(i.opname.replace("METHOD", "ATTR"), argument(i)) for i in instructions],
    ]


def is_generated(code: CodeType) -> bool:
    """Whether `dataclass` or `NamedTuple` wrote it. Like those of `python -c`, their functions come from no file."""
    is_theirs = code.co_qualname.startswith("__create_fn__") or code.co_varnames[:1] == ("_cls",)
    return code.co_filename == "<string>" and is_theirs


def has_source(function: FunctionType) -> bool:
    """All the text that `exec` was ever given has one name, so whatever Python keeps under that proves nothing."""
    return function.__code__.co_filename != "<string>" and bool(_lines(function))


def _lines(function: FunctionType) -> list[str]:
    """The text of a function's file, as Python decoded it. `linecache` keeps it, for messages too."""
    file, namespace = function.__code__.co_filename, function.__globals__
    if file.startswith("<frozen "):
        return linecache.getlines(namespace.get("__file__", file))
    if isinstance(loader := namespace.get("__loader__"), zipimporter):  # its `get_source` takes all for plain UTF-8
        with suppress(OSError):
            text = decode_source(loader.get_data(file))
            linecache.cache[file] = len(text), None, io.StringIO(text).readlines(), file
    return linecache.getlines(file, namespace)


def definition_of(function: FunctionType, trusted: bool = False) -> Definition:
    """The tree that `function` was compiled from. Unless it is `trusted`, its file may have been edited since."""
    code = function.__code__
    for fresh in (False, True):
        if fresh:
            linecache.checkcache(code.co_filename)
        text = "".join(_lines(function))
        if not text:
            raise CompileError(
                f"Python has no source for {function.__qualname__}, which comes from {code.co_filename}",
                "define the function in a file or a notebook cell",
            )
        try:
            file = _parse(code.co_filename, text)
        except SyntaxError:
            continue
        nodes = file.definitions(code)
        if nodes and (trusted or file.still_defines(code)):
            return nodes[0] if len(nodes) == 1 else _innermost(nodes, code)
    raise CompileError(
        f"{code.co_filename} does not hold the code that {function.__qualname__} was defined with",
        "reload the module or restart Python if the file was edited, and use plain functions, not `async def`",
    )


def _innermost(nodes: list[Definition], code: CodeType) -> Definition:
    """Of several lambdas on one line, the smallest whose body holds all of the instructions."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def holds(node: Any) -> bool:
        start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        return all(start <= first and last <= end for first, last in spans)

    def compiles_to_it(node: Any) -> bool:
        """Python 3.12 gives no position to the one instruction of a lambda that returns a constant."""
        made = compile(ast.Expression(node), code.co_filename, "eval", dont_inherit=True)
        return _meaning(code) == _meaning([each for each in made.co_consts if isinstance(each, CodeType)][-1])

    found = list(filter(holds if spans else compiles_to_it, nodes))
    if not found:
        raise CompileError("cannot tell the lambdas on one line apart", "put each on a line of its own")
    return max(found, key=lambda node: node.col_offset)


def kept_on_node(function: F) -> F:
    """Remember what a function says of a node in the node itself, so that both go when its file does."""

    @wraps(function)
    def remembered(node: ast.AST, *others: object) -> object:
        answers, key = vars(node).setdefault("answers", {}), (function, *others)
        if key not in answers:
            answers[key] = function(node, *others)
        return answers[key]

    return cast(F, remembered)


def _own_nodes(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Every node that runs in this scope, and the comprehensions' assignment expressions. It skips reads of names."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if type(node) is ast.Constant or (type(node) is ast.Name and type(node.ctx) is ast.Load):
            continue
        yield node
        if isinstance(node, Comprehension):
            yield from (inner.target for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr))
        elif not isinstance(node, _SCOPES):
            pending += reversed(
                [child for child in ast.iter_child_nodes(node) if child._fields or isinstance(child, ast.stmt)]
            )


@kept_on_node
def _nodes_in(definition: Definition) -> list[ast.AST]:
    return list(_own_nodes(_body(definition)))


@kept_on_node
def local_names(definition: Definition) -> frozenset[str]:
    names = {node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)}
    outer: set[str] = set()
    for node in _nodes_in(definition):
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.add(node.id)
            case ast.FunctionDef(name=name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.match_case():
                names.update(captured_names(node.pattern))
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Nonlocal() | ast.Global():
                outer.update(node.names)
    return frozenset(names - outer)


@kept_on_node
def names_bound_in_try(definition: Definition) -> frozenset[str]:
    """The local variables, other than parameters, that a `try` statement assigns."""
    inside = _own_nodes(own_nodes_of(definition, ast.Try))
    names = {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    parameters = {node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)}
    return local_names(definition) & (names - parameters)


@kept_on_node
def own_nodes_of(definition: Definition, kind: type | UnionType) -> list[Any]:
    """The nodes of one kind in a function's body, but not in the functions inside it."""
    return [node for node in _nodes_in(definition) if isinstance(node, kind)]


@kept_on_node
def yields_in(node: ast.stmt | ast.Lambda) -> list[ast.expr]:
    """Those of a function's own body, or of a statement."""
    nodes = _nodes_in(node) if isinstance(node, Definition) else _own_nodes([node])
    return [inner for inner in nodes if isinstance(inner, ast.Yield | ast.YieldFrom)]


@kept_on_node
def may_leave(loop: ast.For | ast.While) -> bool:
    """Whether its body may end it, other than by an exception."""
    return any(isinstance(node, ast.Break | ast.Return | ast.Yield | ast.YieldFrom) for node in _own_nodes(loop.body))


@kept_on_node
def loops_inside(loop: ast.For) -> int:
    """How deeply loops nest in the body of this one."""

    def depth(node: ast.AST) -> int:
        own = len(node.generators) if isinstance(node, Comprehension) else isinstance(node, ast.For | ast.While)
        return own + max(map(depth, ast.iter_child_nodes(node)), default=0)

    return max(map(depth, loop.body))


def _body(definition: Definition) -> Sequence[ast.AST]:
    return definition.body if isinstance(definition.body, list) else [definition.body]


def captured_names(pattern: ast.pattern) -> Iterator[str]:
    for node in ast.walk(pattern):
        match node:
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
                yield name


@kept_on_node
def assigned_names(target: ast.expr) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(target) if isinstance(node, ast.Name))
