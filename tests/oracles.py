"""What compiled code is held against: the same code run by NumPy, and derivatives that owe nothing to Wengert.

A test row is a line of Python, such as `"np.sum(m, 0)"` or `"v[i] = 0; v"`. Its free names are looked up among the
samples and passed as run-time arguments. Its outcome is its last expression, and what it left in its arguments.
Compiling dominates the cost, so rows are compiled together, and one by one only to say which of them failed.
"""

import ast
import bisect
import cmath
import collections
import dataclasses
import functools
import heapq
import itertools
import linecache
import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytest
import scipy.fftpack
import scipy.linalg
import scipy.special

import wengert as wg

MODULES = {
    "np": np,
    "bisect": bisect,
    "collections": collections,
    "dataclasses": dataclasses,
    "heapq": heapq,
    "itertools": itertools,
    "math": math,
    "cmath": cmath,
    "operator": operator,
    "functools": functools,
    "scipy": scipy,
    "special": scipy.special,
    "wg": wg,
}
Samples = Mapping[str, Any]

_serial = itertools.count()


def define(source: str, file: str | None = None) -> Callable[..., Any]:
    """The function `program` of a module with this text, which tracebacks and the compiler can both read."""
    file = file or f"rows_{next(_serial)}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace: dict[str, Any] = {"__name__": "rows", **MODULES}
    exec(compile(source, file, "exec"), namespace)
    return namespace["program"]


def _free_names(row: str, samples: Samples) -> list[str]:
    return sorted({node.id for node in ast.walk(ast.parse(row)) if isinstance(node, ast.Name)} & set(samples))


def _definition(name: str, row: str, samples: Samples) -> str:
    *statements, last = row.split("; ")
    body = "".join(f"    {line}\n" for line in [*statements, f"return {last}"])
    return f"def {name}({', '.join(_free_names(row, samples))}):\n{body}"


def program(rows: Sequence[str], samples: Samples) -> tuple[Callable[..., Any], Callable[[], list[Any]]]:
    """One function that gives the value of every row, and a maker of fresh arguments for it.

    A row with statements may write to its arguments, so it gets copies of its own.
    """
    parameters: dict[str, str] = {}
    calls = []
    for k, row in enumerate(rows):
        own = {f"{name}__{k}" if "; " in row else name: name for name in _free_names(row, samples)}
        parameters |= own
        calls.append(f"row_{k}({', '.join(own)})")
    source = "".join(_definition(f"row_{k}", row, samples) for k, row in enumerate(rows))
    source += f"def program({', '.join(parameters)}):\n    return [{', '.join(calls)}]\n"
    return define(source), lambda: [_fresh(samples[name]) for name in parameters.values()]


def _fresh(sample: Any) -> Any:
    return sample.copy(order="K") if isinstance(sample, np.ndarray) else sample


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return function(*args)


def largest(*arrays: Any) -> float:
    """The greatest finite magnitude in them, or 0."""
    sizes = np.abs(np.concatenate(arrays, axis=None))
    return np.max(sizes, where=np.isfinite(sizes), initial=0)


def assert_same(got: Any, expected: Any, *, ulps: float = 64, scaled: bool = True, terms: float = 0) -> None:
    """Equal in structure, type, dtype and shape, and in value but for rounding.

    If `scaled`, rounding is relative to the largest element, however small that is. If not, each element must be right
    by itself, down to the sign of a zero. A result that cancels is given the size of its `terms`.
    A NaN matches only a NaN.
    """
    if got is expected:  # an argument that is not an array
        return
    are_twins = all(isinstance(x, np.integer) for x in (got, expected))  # as C's `int` and `long` are on Windows
    assert type(got) is type(expected) or are_twins, f"got {got!r}, expected {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected), f"got {got!r}, expected {expected!r}"
        for ours, theirs in zip(got, expected, strict=True):
            assert_same(ours, theirs, ulps=ulps, scaled=scaled, terms=terms)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), f"got {got!r}, expected {expected!r}"
    right = got == expected
    if expected.dtype.kind == "c":
        assert_same(*(np.stack([z.real, z.imag]) for z in (got, expected)), ulps=ulps, scaled=scaled, terms=terms)
        return
    if expected.dtype.kind == "f":
        limits, finite = np.finfo(expected.dtype), np.isfinite(expected)
        size = np.maximum(largest(expected) if scaled else abs(expected), max(terms, limits.tiny))
        with np.errstate(all="ignore"):
            right |= finite & (abs(got - expected) <= size * limits.eps * ulps)
        right &= scaled or np.signbit(got) == np.signbit(expected)
        right |= np.isnan(got) & np.isnan(expected)
    wrong = np.flatnonzero(~right)[:5]
    assert not wrong.size, f"at {wrong}: got {got.flat[wrong]}, expected {expected.flat[wrong]}"


def together(check: Callable[[Sequence[str]], None], rows: Iterable[str]) -> None:
    """Check all the rows at once. If that fails, name each row that fails alone."""
    rows = list(rows)
    try:
        check(rows)
    except Exception as failure:
        culprits = []
        for row in rows:
            try:
                check([row])
            except Exception as error:
                culprits.append(f"{row}\n    {type(error).__name__}: {error}")
        if not culprits:
            raise
        raise AssertionError("\n".join(["these rows fail:", *culprits])) from failure


def assert_rows(rows: Iterable[str], samples: Samples, **tolerance: Any) -> None:
    """Compiled, each row gives what it does in NumPy, and leaves the same in its arguments."""

    def check(group: Sequence[str]) -> None:
        function, arguments = program(group, samples)
        ours, theirs = arguments(), arguments()
        expected = quietly(function, *theirs)
        assert_same([wg.jit(function)(*ours), ours], [expected, theirs], **tolerance)

    together(check, rows)


def assert_raises_alike(row: str, samples: Samples, match: str | None = None) -> None:
    """Compiled, the row raises the type of exception that it does in NumPy, and points at the user's line.

    In a branch that may not be taken, it does not stop the compilation.
    """
    function, arguments = program([row], samples)
    with pytest.raises(Exception) as expected:
        quietly(function, *arguments())
    kind = next(cls for cls in expected.type.__mro__ if cls.__module__ == "builtins")
    with pytest.raises(kind, match=match) as raised:
        wg.jit(function)(*arguments())
    text = "\n".join([str(raised.value), *getattr(raised.value, "__notes__", [])])
    assert f'File "{function.__code__.co_filename}", line' in text
    assert any(statement in text for statement in row.split("; "))

    def perhaps(taken, *args):
        if taken:
            function(*args)

    quietly(functools.partial(wg.jit(perhaps).ir, stage="parsed"), np.False_, *arguments())


def assert_refused(row: str, samples: Samples, match: str | None = None) -> None:
    """NumPy runs the row, and the compiler says that it cannot."""
    function, arguments = program([row], samples)
    quietly(function, *arguments())
    with pytest.raises(wg.CompileError, match=match):
        wg.jit(function)(*arguments())


def thorough(*values: Any) -> Any:
    """A case that only `make test-all` runs."""
    if getattr(values[0], "__name__", "").startswith("test_"):
        raise TypeError("this would hide the test from pytest: use @pytest.mark.thorough")
    return pytest.param(*values, marks=pytest.mark.thorough)


def slope(function: Callable[[float], Any], step: float = 1e-4) -> Any:
    """The derivative at 0, by central differences of sixth order."""
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    return sum(weight * (function(k * step) - function(-k * step)) for k, weight in weights.items()) / step


def assert_slopes(rows: Iterable[str], samples: Samples) -> None:
    """Along random directions in its float arrays, the derivatives of each row agree with differences in NumPy.

    That takes two compilations: reverse mode, and forward mode over its value and gradient at a batch of two points.
    """

    def check(group: Sequence[str]) -> None:
        function, arguments = program(group, samples)
        random, given = np.random.default_rng(0), arguments()
        active = [k for k, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype == np.float64]
        primals = tuple(given[k] for k in active)
        u, v = (tuple(random.uniform(-1, 1, x.shape) for x in primals) for _ in range(2))

        def restricted(*xs: Any) -> Any:
            inputs = list(given)
            for k, x in zip(active, xs, strict=True):
                inputs[k] = x.copy()
            return function(*inputs)

        def point(s: float, t: float) -> Any:
            return tuple(np.asarray(x + s * du + t * dv) for x, du, dv in zip(primals, u, v, strict=True))

        def moved(s: float, t: float) -> Any:
            return np.concatenate(quietly(restricted, *point(s, t)), axis=None)

        # Each row is weighed by its own size, so that a large one cannot hide a small one.
        around = zip(*(quietly(restricted, *point(s, 0)) for s in (0, 1e-4)), strict=True)
        cotangents = [random.uniform(-1, 1, np.shape(y)) / (largest(y, 1e4 * (z - 1.0 * y)) or 1) for y, z in around]
        weights = np.concatenate(cotangents, axis=None)

        def weighted(xs: Any) -> Any:
            return sum([np.sum(y * ct) for y, ct in zip(restricted(*xs), cotangents, strict=True)])

        def assert_gradient(gradient: Any, t: float) -> None:
            expected = weights @ slope(lambda s: moved(s, t))
            close(sum(map(np.vdot, gradient, u)), expected, 1e-7, terms=0.1)

        assert_gradient(wg.grad(weighted)(primals), 0)

        # The second point is near enough to the first to be on the same side of every kink.
        offsets = (0, 3e-4)
        batch = tuple(map(np.stack, zip(*(point(0, t) for t in offsets), strict=True)))
        (_, gradients), (slopes, products) = wg.vmap(lambda xs: wg.jvp(wg.value_and_grad(weighted), (xs,), (v,)))(batch)
        close(slopes[0], weights @ slope(lambda t: moved(0, t)), 1e-7, terms=0.1)
        for lane, offset in enumerate(offsets):
            assert_gradient([x[lane] for x in gradients], offset)
            expected = weights @ slope(lambda t, offset=offset: slope(lambda s: moved(s, offset + t)))
            got = sum(np.vdot(x[lane], du) for x, du in zip(products, u, strict=True))
            close(got, expected, 1e-6, terms=1 + np.linalg.norm(weights * moved(0, 0)))

    together(check, rows)


def table(text: str) -> list[str]:
    """The rows of a block of text, one to a line."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def last_function(text: str) -> Callable[..., Any]:
    """Of a module that `f.source` wrote, which may need nothing but NumPy, SciPy and Python's own."""
    tree, namespace = ast.parse(text), {}
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {node.names[0].name.partition(".")[0] for node in imports} <= {"numpy", "scipy", *sys.stdlib_module_names}
    exec(text, namespace)
    return namespace[tree.body[-1].name]


def close(actual: Any, expected: Any, tolerance: float = 1e-8, *, terms: float | None = None) -> None:
    """Each element is within `tolerance` of its own size and that of the `terms` that it sums. None may be NaN.

    By default the terms are as large as the largest element, but no larger than 1.
    """
    terms = min(largest(expected), 1) if terms is None else terms
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * terms, equal_nan=False)
