"""Functions from wherever Python lets them be defined: notebooks, edited files, and places that keep no source."""

import dataclasses
import functools
import importlib
import operator
import sys
import textwrap
import zipfile

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from numpy.testing import assert_allclose
from oracles import MODULES, assert_same
from processes import run
from traitlets.config import Config

import wengert as wg

X = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def cell(monkeypatch, tmp_path):
    """Runs a cell of IPython, and gives its value."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell puts its own there
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))

    def run_cell(text):
        outcome = shell.run_cell(textwrap.dedent(text), store_history=True)
        outcome.raise_error()
        return outcome.result

    run_cell("import numpy as np, wengert as wg")
    run_cell.shell = shell
    yield run_cell
    shell.restore_sys_module_state()


def test_cells_and_redefined_cells(cell):
    cell("def helper(x):\n    return x**2 if x > 0 else -x")
    cell("%time pass\nslope = wg.grad(lambda x: 3 * helper(x))")
    assert cell("slope(2.0), slope(-2.0)") == (12, -3)
    cell("def helper(x):\n    while x < 10:\n        x *= 2\n    return x")
    assert cell("slope(2.0)") == 24


def test_a_function_defined_under_a_magic(cell):
    cell("%%time\ndef cube(x):\n    return x**3\nslope = wg.grad(cube)(2.0)")
    assert cell("slope") == 12


def test_an_error_shows_the_line_of_a_cell(cell):
    with pytest.raises(IndexError, match=r"return x\[k\]"):
        cell("def pick(x, k):\n    return x[k]\nwg.jit(pick)(np.ones(2), 2)")


@pytest.mark.parametrize("request_", ["f.ir(1.0)", "f.ir(1.0, stage='llvm')", "f.source(1.0)"])
def test_a_notebook_shows_code_in_colour(cell, request_):
    listing = cell(f"f = wg.grad(lambda x: np.sin(x))\n{request_}")
    shown = cell.shell.display_formatter.format(listing)[0]
    assert shown["text/plain"] == listing
    assert len({piece[:7] for piece in shown["text/html"].split("color: ")}) > 3


def test_lambdas_on_one_line_and_decorated_helpers():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args):
            return 2 * function(*args)

        return wrapper

    @doubled
    def helper(x):
        return x**3

    functions = [lambda x: x * x, lambda x: (lambda y: y * x)(5.0), lambda x: helper(x), helper]
    assert [wg.grad(f)(2.0) for f in functions] == [4, 5, 24, 24]


def test_a_file_that_was_edited_since_its_import(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "edited.py").write_text("def f(x):\n    return 2 * x\ndef g(x):\n    return 5 * x\n")
    module = importlib.import_module("edited")
    path.write_text("def f(x):\n    return 3 * x\ndef g(x):\n    return 5 * x\n")
    with pytest.raises(wg.CompileError, match=r"does not hold the code that f was defined with"):
        wg.grad(module.f)(1.0)
    assert wg.grad(module.g)(1.0) == 5
    assert wg.grad(importlib.reload(module).f)(1.0) == 3


# With no source.

SCRIPT = """
import numpy as np, wengert as wg
def f(x): return np.sum(np.sin(x) * x**2)

print(round(wg.grad(f)(np.ones(3))[0], 6))
"""


@pytest.mark.parametrize("arguments", [("-c", SCRIPT), ("-",), ("-i",)], ids=["-c", "stdin", "repl"])
def test_a_script_with_no_file(arguments):
    assert run(*arguments, given=SCRIPT) == f"{2 * np.sin(1) + np.cos(1):.6f}\n"


def sourceless(text, **names):
    namespace = {**MODULES, **names}
    exec(textwrap.dedent(text), namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    "body",
    [
        "return np.where(x > 0, np.sqrt(abs(x)), 1 / x).sum() + math.exp(x[0]) + float(x[1])",
        "y = x.copy(); v = y[1:]; v *= 2; y[[0, 0]] += 1; return y, v",
        "x[0] = 7; return np.float64(2) * x - np.arange(3) @ x",
        "return sum(k * v for k, v in enumerate(x)), max(x[0], x[1]), min(x), len(x), x.shape",
        "a, b, c = x; return {'m': np.array([[a, b], [c, 1]]), 'l': [a // 2, -b % 3]}['m']",
        "return np.linalg.solve(np.eye(3) + np.outer(x, x), x), special.logsumexp(x), x[x > 0]",
        "return wg.grad(lambda y: np.sum(y * y * x))(x), wg.vmap(lambda v: v * x)(x)",
        "return [v * 2 for v in x if x.ndim == 1], np.stack([x, x], axis=-1).T.astype(np.float32)",
        "return isinstance(x, np.ndarray), type(x) is np.ndarray, x.dtype == np.float64, x is None",
    ],
)
def test_it_means_what_it_would_with_source(body):
    f = sourceless(f"def f(x): {body}")
    ours, theirs = X.copy(), X.copy()
    assert_same([wg.jit(f)(ours), ours], [f(theirs), theirs])


@dataclasses.dataclass
class Box:
    items: list

    def total(self):
        return sum(self.items)


def repeated(step, x):
    for _ in range(20):
        x = step(x)
    return x


@pytest.mark.parametrize(
    "body",
    [
        "rows = [[x], [x]]\n    for k, row in enumerate(rows): row.append(k)\n    return sum(rows[1])",
        "items = [x, x]\n    for k, v in enumerate(items): items[1] = 2 * v\n    return items",
        "items = [x]; box = Box(items); items.append(x); return box.total(), box.items is items",
        "items = same = [x]; items += list(x); return len(same)",
        "y = x.copy(); pairs = zip((1 * y for _ in 'ab'), 'ab'); y += 1; return sum(a for a, _ in pairs)",
        "numbers = (k for k in [1, 2, 3]); return any(numbers), next(numbers), sum(numbers)",
        "g = lambda: 1; items = []; return operator.is_(g, g), operator.is_(items, items)",
    ],
)
def test_its_own_containers_and_generators_keep_their_identity(body):
    f = sourceless(f"def f(x):\n    {body}", Box=Box, operator=operator)
    assert_same(wg.jit(f)(X), f(X))


def halved_until_small(x):
    while x > 1:
        x = x / 2
    return x


def test_it_may_call_a_function_that_has_source():
    assert wg.grad(sourceless("f = lambda x: 3 * helper(x)", helper=halved_until_small))(7.0) == 3 / 8


def test_its_globals_never_go_stale():
    f = sourceless(
        "def f(x, gain=2.0): return gain * SCALE * shape(x) @ TABLE", SCALE=2.0, TABLE=X.copy(), shape=np.sin
    )
    compiled = wg.jit(f)
    for change in [{}, {"SCALE": 3.0}, {"shape": np.cos}, {"TABLE": np.ones((3, 2))}]:
        f.__globals__.update(change)
        f.__globals__["TABLE"][0] += 1
        assert_allclose(compiled(X), f(X))
    assert compiled.cache_info().compiles == 3


def test_an_int_that_it_counts_with_is_specialised_on():
    f = sourceless("def f(x, n):\n    for _ in range(n):\n        x = x * x\n    return x")
    assert [wg.grad(f)(2.0, n) for n in (1, 2)] == [4, 32]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return x if x[0] > 0 else -x", "branches on a value that is known only at run time"),
        ("while x[0] < 1: x = x * 2", "branches on"),
        ("return f'{x[0]:.1f}'", "formats a value"),
        ("global G; G = x", "assigns to a global"),
        ("try: return x[5]\n    except IndexError: return 0", "has a `try`"),
        ("for _ in range(10**9): x = x + 1", "would be unrolled into more than"),
        ("d = {'a': x}; rename(d)", "that changes it"),
        ("return repeated(lambda y, seen=[]: seen.append(1) or y * len(seen), x)", "changes a list"),
        ("ks = (k for k in range(99)); return repeated(lambda y: y * ks.__next__(), x)", "uses a generator"),
    ],
)
def test_what_needs_source_says_why(body, cause, monkeypatch):
    def rename(entries):
        entries["b"] = entries.pop("a")

    monkeypatch.setattr("wengert.compiler.frontend.interpreter.tracer.MOST_OPERATIONS", 500)
    with pytest.raises(wg.CompileError, match=f"(?s)Python has no source for f.*{cause}.*a file or a notebook cell"):
        wg.jit(sourceless(f"def f(x):\n    {body}", rename=rename, repeated=repeated))(X)


ORIGINAL = """
def f(a, b):
    if a > 1 and b > 1:
        a = a + 1
    a = a * 2
    try:
        b = 1 / b
        b = 1 / (a - 2)
    except ZeroDivisionError:
        b = 5.0
    return a - b
"""
EDITS = [
    (" and ", " or "),
    ("if a", "if not a"),
    ("    a = a * 2", "        a = a * 2"),
    ("(a, b)", "(b, a)"),
    ("    try:\n        b = 1 / b\n", "    b = 1 / b\n    try:\n"),
]


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_an_edit_that_keeps_the_instructions_is_noticed(old, new, tmp_path):
    file, namespace = tmp_path / "edited.py", {}
    exec(compile(ORIGINAL, str(file), "exec"), namespace)
    file.write_text(ORIGINAL.replace(old, new))
    with pytest.raises(wg.CompileError, match="does not hold the code"):
        wg.jit(namespace["f"])(1.0, 2.0)


def test_modules_in_a_zip_archive(tmp_path, monkeypatch):
    text = "# \u00e9\ndef f(x):\n    return (x if x > 0 else -x), '\u00e9'\n"
    files = {
        "zipped_with_bom": text.encode("utf-8-sig"),
        "zipped_with_form_feed": f"\f\n{text}".encode(),
        "zipped_in_latin": f"# coding: latin-1\n{text}".encode("latin-1"),
        "zipped_on_windows": text.replace("\n", "\r\n").encode(),
    }
    with zipfile.ZipFile(tmp_path / "modules.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(f"{name}.py", data)
    monkeypatch.syspath_prepend(tmp_path / "modules.zip")
    for name in files:
        assert wg.jit(importlib.import_module(name).f)(-2.0) == (2.0, "\u00e9")


def test_asserts_are_gone_under_the_option_that_removes_them(tmp_path):
    script = tmp_path / "optimised.py"
    script.write_text("import wengert as wg\n@wg.jit\ndef f(x):\n    assert x > 0\n    return 2 * x\nprint(f(-1.0))")
    assert run("-O", script) == "-2.0\n"
