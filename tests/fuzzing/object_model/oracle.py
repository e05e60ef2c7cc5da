"""Runs a case twice, each time in a module of its own: once as Python does, and once with `f` compiled.

After each call, both must show the same result or type of exception, the same data in the module, and the same sharing
of memory. Numbers are compared by value, since Python's are promoted where paths meet. A `CompileError` ends the case.
"""

import contextlib
import enum
import itertools
import linecache
import re
import signal
import sys
import types
import warnings
from typing import NamedTuple

import numpy as np
import pytest

import wengert as wg
from fuzzing.object_model.grammar import IMPORTS
from wengert.compiler.frontend.core.inputs import MEMOISED
from wengert.compiler.trees import attributes_of

REFUSED, EARLY = "refused", " when compiled"

_serials = itertools.count()


class Outcome(NamedTuple):
    verdict: str
    """`agreed`, `raised alike`, `refused`, `refused later`, `invalid` or `FAILED`."""
    expected: tuple[str, ...] = ()
    found: tuple[str, ...] = ()


def check(case):
    if re.search(r"(?s)class \w+\(np\.(float|int).*class \w+\(Mixin", case.module):
        return Outcome("invalid")  # NumPy itself may crash on a scalar whose first base is not one
    try:
        with _patience(0.5):
            expected = _run(case, lambda f: f)
    except Exception:  # Python rejects the module, or never ends
        return Outcome("invalid")
    try:
        with _patience(60):
            found = _run(case, wg.jit)
    except TimeoutError:
        found = ("hangs",)
    calls = found.index(REFUSED) if REFUSED in found else len(found)
    if not all(map(_agree, expected, found[:calls])):
        return Outcome("FAILED", expected, found)
    if calls < len(found):
        return Outcome("refused later" if calls else REFUSED)
    return Outcome("raised alike" if all(each.startswith("raises") for each in expected) else "agreed")


@contextlib.contextmanager
def _patience(seconds):
    """Of the processor's time. The program may catch the error, so it comes again, and once more at the end."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("this system has no timer that could stop an endless program")
    alarms = []

    def ring(*_):
        alarms.append(TimeoutError())
        raise alarms[-1]

    previous = signal.signal(signal.SIGVTALRM, ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    if alarms:
        raise alarms[0]


def _source(case):
    text = "\n".join([case.module, *case.changes])
    imports = [line for name, line in IMPORTS.items() if re.search(rf"\b{name}\b", text)]
    return "\n".join([*imports, case.module])


def _run(case, decorator):
    name = f"generated_{next(_serials)}"
    module, file = types.ModuleType(name), f"<{name}>"
    parts = [_source(case), *case.changes]
    lines = "".join(part + "\n" for part in parts).splitlines(True)
    with contextlib.ExitStack() as stack:
        for context in (np.errstate(all="ignore"), warnings.catch_warnings(action="ignore")):
            stack.enter_context(context)

        def patch(namespace, key, value):
            stack.callback(*(namespace.__setitem__, key, namespace[key]) if key in namespace else (namespace.pop, key))
            namespace[key] = value

        module.patch = patch
        patch(sys.modules, name, module)
        patch(linecache.cache, file, (0, None, lines, file))
        f, observations, offset = None, [], 0
        for part in parts:
            code = compile("\n" * offset + part, file, "exec")
            offset += part.count("\n") + 1
            with contextlib.suppress(*[Exception] * (f is not None)):  # such as a change to a frozen object
                exec(code, vars(module))
            _keep_caches_true(vars(module))
            f = f or decorator(module.f)
            observations.append(observe(f, vars(module)))
            if observations[-1] == REFUSED:
                break
    return tuple(observations)


def _keep_caches_true(namespace):
    """A cached function is taken to be pure when its arguments are known only at run time. So it must stay so."""
    classes = [thing for thing in namespace.values() if isinstance(thing, type)]
    for thing in [*namespace.values(), *(member for cls in classes for member in vars(cls).values())]:
        if isinstance(thing, MEMOISED) and thing.__wrapped__.__code__.co_argcount:
            thing.cache_clear()


def observe(f, namespace):
    """Calls `f` on the globals that its parameters name. Says what it gave, and what the module then holds."""
    code = namespace["f"].__code__
    data = {name: thing for name, thing in namespace.items() if re.fullmatch(r"[ax]|[dgosw]\d+", name)}
    arguments = list(map(data.get, code.co_varnames[: code.co_argcount]))
    try:
        outcome = "gives " + _described(f(*arguments), dict(data))
    except wg.CompileError:
        return REFUSED
    except Exception as error:
        public = (cls for cls in type(error).__mro__ if "._" not in cls.__module__)
        outcome = f"raises {next(public).__name__}{EARLY * _fails_to_compile(f, arguments)}"
    return ", ".join([outcome, *(f"{name}={_described(thing, {})}" for name, thing in data.items())])


def _fails_to_compile(f, arguments):
    try:
        getattr(f, "ir", lambda *_, **__: None)(*arguments, stage="parsed")
    except Exception:
        return True
    return False


def _agree(expected, found):
    """A mistake that every call would meet is raised before anything runs, and so ahead of any other exception."""
    if EARLY in found:
        expected, found = (re.sub(rf"^raises \w+({EARLY})?", "raises", each) for each in (expected, found))
    return found == expected


def _described(thing, named):
    """`named` has the mutable things that this may share memory with. It gains those that are met."""
    cls = type(thing)
    if cls is np.ndarray and not thing.ndim:  # it becomes a number where it meets one
        return _described(thing.item(), named)
    if cls is np.ndarray:
        if not thing.flags.writeable:  # a copy in place of a view, which refuses every write
            raise wg.CompileError("read-only", "")
        shared = [k for k, x in named.items() if type(x) is np.ndarray and np.shares_memory(x, thing)]
        named[f"result {len(named)}"] = thing
        return f"{thing.dtype}{_described(thing.tolist(), {})}" + (f" in {shared[0]}" if shared else "")
    if cls in (bool, int, float, complex) or (isinstance(thing, np.generic) and cls.__module__ == "numpy"):
        return f"{thing + 0.0:.5g}"
    if cls in (tuple, list):
        return f"[{' '.join(_described(item, named) for item in thing)}]"
    if cls is dict:
        return _described(list(thing.items()), named)
    if cls in (str, types.NoneType, types.NotImplementedType):
        return repr(thing)
    if issubclass(cls, enum.Enum):
        return cls.__name__
    if callable(thing) and not re.fullmatch(r"K\d+", cls.__name__):
        return "a callable"
    same = next((f" is {name}" for name, x in named.items() if x is thing), "")
    held = tuple.__getitem__(thing, 0) if issubclass(cls, tuple) else attributes_of(thing).get("v")
    return f"{cls.__name__}({_described(held, named)}){same}"


def reproducer(case, outcome):
    """A script to run in `tests`, which fails until the fault is mended."""
    source = _source(case)
    lines = ["import wengert as wg", "from fuzzing.object_model.oracle import observe"]
    lines += ["from operator import setitem as patch"] * any("patch(" in part for part in (source, *case.changes))
    lines += [source, "compiled = wg.jit(f)"]
    for change, expected, found in zip(("", *case.changes), outcome.expected, outcome.found, strict=False):
        lines += [change, f"assert observe(compiled, globals()) in ({expected!r}, {REFUSED!r})"]
        if not _agree(expected, found):
            return "\n".join(filter(None, [*lines, f"# but it {found}"]))
