"""Every function and array method, on run-time arguments, against NumPy. A new function needs a row in `tables/`."""

import ast
import builtins
import contextlib
from pathlib import Path

import numpy as np
import pytest
from list_functions import page, registered
from oracles import MODULES, assert_raises_alike, assert_refused, assert_rows, assert_slopes, table
from tables import entries
from test_ufuncs import UFUNCS

from wengert.compiler.frontend.arrays import methods
from wengert.library.registry import REGISTRY


@pytest.mark.parametrize(("group", "rows", "samples"), entries("SMOOTH", "OTHERS"))
def test_values(group, rows, samples, hurried):
    assert_rows(table(rows), samples)


@pytest.mark.parametrize(("group", "rows", "samples"), entries("SMOOTH"))
def test_derivatives(group, rows, samples, hurried, rules_alone):
    assert_slopes(table(rows), samples)


@pytest.mark.parametrize(("row", "message", "samples"), entries("ERRORS"))
def test_errors(row, message, samples):
    assert_raises_alike(row, samples, message)


@pytest.mark.parametrize(("row", "message", "samples"), entries("REFUSALS"))
def test_refusals(row, message, samples):
    assert_refused(row, samples, message)


PRODUCTS = table("""
    a @ b
    b.T @ a.T
    np.dot(a[::-1, ::2], b[::2])
    fortran @ b
    batch @ b
    np.einsum("bik,bjk->jbi", batch, batch)
    np.einsum("bik,bij->kj", batch, batch)
    a @ b[:, 0]
    a[a[:, 0] > 0] @ b
""")


def _factors(rows, inner, columns, dtype):
    random = np.random.default_rng(1)
    a, b, batch = (random.normal(size=s).astype(dtype) for s in ((rows, inner), (inner, columns), (2, rows, inner)))
    return {"a": a, "b": b, "batch": batch, "fortran": np.asfortranarray(a)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sides", [(5, 9, 6), (21, 37, 18)], ids=["loops", "blas"])
def test_products(sides, dtype):
    assert_rows(PRODUCTS, _factors(*sides, dtype))


@pytest.mark.thorough
def test_derivatives_of_large_products():
    assert_slopes([PRODUCTS[1], PRODUCTS[4]], _factors(21, 37, 18, np.float64))


def _nodes():
    rows = [row for entry in entries("SMOOTH", "OTHERS") for row in table(entry.values[1])]
    return [node for row in rows for node in ast.walk(ast.parse(row))]


def _is_numpys(function):
    return (getattr(function, "__module__", None) or "").startswith(("numpy", "scipy"))


def test_every_function_has_a_row():
    """`test_ufuncs.py` has a row for each of `UFUNCS`, and the frontend's builtins are tested with the language."""
    called = set()
    for node in _nodes():
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) in ("np.r_", "np.mgrid"):
            called.add(type(getattr(np, node.value.attr)).__getitem__)
        if isinstance(node, ast.Call):
            with contextlib.suppress(NameError):  # a method of a sample
                called.add(eval(ast.unparse(node.func), vars(builtins) | MODULES))
    wanted = {f for f in registered() if REGISTRY.composite(f) or _is_numpys(f)}
    assert sorted(f.__name__ for f in wanted - called - set(UFUNCS)) == []


def test_every_name_in_the_registry_exists():
    registered()
    assert [name for name in REGISTRY.awaited() if name.startswith("scipy.")] == []


def test_the_list_of_functions_is_current():
    written = (Path(__file__).parents[2] / "docs" / "functions.md").read_text()
    assert written == page(), "docs/functions.md is out of date: run `make docs`"


def test_every_method_has_a_row():
    attributes = [node for node in _nodes() if isinstance(node, ast.Attribute)]
    assert not methods.NAMES - {node.attr for node in attributes if ast.unparse(node.value) != "np"}
