"""Errors, and how they point at the user's code."""

import ast
import linecache
import os
import sys
from collections.abc import Hashable, Sequence
from functools import cache
from types import FrameType, TracebackType
from typing import Any, NamedTuple

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@cache
def is_installed(file: str) -> bool:
    """Whether a file is of Python itself or of an installed package, which the user cannot be asked to edit."""
    if file.startswith(("<frozen ", _STANDARD_LIBRARY)):
        return True
    return any(file.startswith(folder + os.sep) and _has_packages(folder) for folder in sys.path if folder)


@cache
def _has_packages(folder: str) -> bool:
    is_usual = os.path.basename(folder) in ("site-packages", "dist-packages")
    return is_usual or (os.path.isdir(folder) and any(name.endswith(".dist-info") for name in os.listdir(folder)))


class Site(NamedTuple):
    """A place in the user's source. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    function: str

    def __str__(self) -> str:
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        source = linecache.getline(self.file, self.line)
        if not source.strip():
            return heading
        # Python counts columns in bytes of UTF-8.
        before = source.encode()[: self.column - 1].decode(errors="ignore").lstrip()
        return f"{heading}\n    {source.strip()}\n    {' ' * len(before)}^"


def trace(sites: Sequence[Site]) -> str:
    """A chain of calls as a traceback shows it, outermost first."""
    return "\n".join(map(str, sites))


class SingularPointError(Exception):
    """A derivative has met a point at which it must take a limit, in code that was compiled without.

    The user never sees it: the call is made again, by code that can.
    """


class CompileError(Exception):
    """Raised for code that Wengert cannot compile. Its message and its attributes have these three parts.

    Args:
        cause: What cannot be compiled.
        remedy: What to write instead.
        sites: The chain of calls that leads to the line, outermost first. Each has `file`, `line`, `column` and
            `function`.

    Example:
        try:
            wg.jit(lambda x: x + float(input()))(1.0)
        except wg.CompileError as error:
            assert "input" in error.cause and error.sites[-1].function == "<lambda>"
    """

    def __init__(self, cause: str, remedy: str, sites: Sequence[Site] = ()) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.sites = tuple(sites)
        self._remedy = remedy

    @property
    def remedy(self) -> str:
        if not (self.sites and is_installed(self.sites[-1].file)):
            return self._remedy
        return (
            "this is inside an installed package, which you need not edit. Give one of the functions above a stand-in "
            "with @wg.overload, or call the package through wg.callback"
        )

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.cause, trace(self.sites), f"Remedy: {self.remedy}."]))


class WrongGuessError(CompileError):
    """Code that was compiled for one outcome of a condition has met the other."""

    condition: Hashable


class BatchAxisError(CompileError, ValueError):
    """A vectorized function's result does not hold the batch. Either its samples mix, or the batch axis is wrong."""


class _Located(str):
    """Text that stays readable in a `KeyError`, which shows the `repr` of its argument."""

    def __repr__(self) -> str:
        return str(self)


def locate(error: BaseException, sites: Sequence[Site]) -> BaseException:
    """Make `error` say where in the user's code it arose, unless it says so already."""
    state: dict[str, Any] = vars(error)
    if sites and not state.get("sites"):
        state["sites"] = tuple(sites)
        if isinstance(error, CompileError):
            return error
        if type(error).__module__.partition(".")[0] in ("builtins", "numpy") and len(error.args) == 1:
            error.args = (_Located(f"{error.args[0]}\n{trace(sites)}"),)
        else:
            error.add_note(trace(sites))
    return error


def is_set(switch: str) -> bool:
    """Whether this environment variable, such as `WENGERT_VERIFY`, is turned on."""
    return os.environ.get(switch, "") not in ("", "0")


def point_at_user(error: BaseException) -> None:
    """Give `error` a traceback through the user's calls in place of ours. A bare `raise` then adds no frame to it."""
    sites = vars(error).get("sites")
    if not sites or is_set("WENGERT_TRACEBACK"):
        return
    traceback = None
    for site in reversed(sites):
        frame = _frame_at(site)
        traceback = TracebackType(traceback, frame, frame.f_lasti, site.line)
    error.__traceback__ = traceback


def _frame_at(site: Site) -> FrameType:
    """A finished frame, whose one expression claims the whole of the line, so that Python underlines nothing."""
    text = linecache.getline(site.file, site.line).rstrip().encode()
    tree = ast.parse("frame()", mode="eval")
    for node in ast.walk(tree.body):
        vars(node).update(lineno=site.line, end_lineno=site.line)
        vars(node).update(col_offset=len(text) - len(text.lstrip()), end_col_offset=len(text))
    return eval(compile(tree, site.file, "eval").replace(co_name=site.function), {"frame": sys._getframe})
