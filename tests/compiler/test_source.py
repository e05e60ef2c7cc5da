"""`f.source`: the module is run by plain Python, and held against the compiled function."""

import copy
import dataclasses
from collections import deque
from typing import NamedTuple

import numpy as np
import pytest
from oracles import assert_same, last_function, program, quietly, table, together
from scipy.spatial.transform import RigidTransform, Rotation, Slerp
from tables import FAMILIES, entries

import wengert as wg

X = np.linspace(-1, 1, 20)


def assert_agrees(f, *args, **kwargs):
    """In the results, and in what is left in the arguments."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    got = last_function(f.source(*args, **kwargs))(*ours, **kwargs)
    assert_same([got, list(ours)], [f(*theirs, **kwargs), list(theirs)], ulps=1e5)


def recurrence(x, w):
    y = x.copy()
    total = 0.0
    for i in range(1, len(x)):
        y[i] += w * np.tanh(y[i - 1])
        if y[i] > 0:
            total += y[i] ** 2
    return total + np.sum(np.sin(x) * x**2)


def test_it_has_the_users_names_loops_and_branches():
    text = wg.grad(recurrence).source(X, 0.5).rpartition("\n\n\n")[2]
    for wanted in ["def grad_recurrence(x, w):", "y = x.copy()", "in range(19):", "in reversed(range(19)):", " if "]:
        assert wanted in text
    assert text.endswith("return dx\n")
    assert len(text.splitlines()) < 50


def test_the_items_of_a_tuple_keep_their_names():
    def loss(parameters, x):
        weights, bias = parameters
        hidden = np.tanh(x @ weights + bias)
        return np.sum(hidden**2)

    text = wg.grad(loss).source((wg.Spec((3, 4)), wg.Spec(4)), wg.Spec((9, 3)))
    assert "hidden = np.tanh(" in text
    assert text.endswith("return (dweights, dbias)\n")


def test_one_module_takes_every_path():
    gradient = wg.grad(recurrence, (0, 1))
    written = last_function(gradient.source(wg.Spec(20), 0.5))
    for x in np.random.default_rng(0).normal(size=(4, 20)):
        assert_same(written(x, x[0]), gradient(x, x[0]), ulps=1e3)


def plain(nest):
    """The module has classes of its own for named tuples."""
    return list(map(plain, nest)) if isinstance(nest, tuple | list) else nest


CALL_PYTHON = ["numerical-optimisers", *(f"sparse_matrices-{group}" for group in FAMILIES["sparse_matrices"].ON_HOST)]
OPAQUE = deque | Rotation | RigidTransform | Slerp
"""A module of plain NumPy cannot read such arguments."""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("group", "rows", "samples"),
    [entry for entry in entries("SMOOTH", "OTHERS") if entry.id not in CALL_PYTHON],
)
def test_every_function(group, rows, samples):
    def check(chosen):
        function, arguments = program(chosen, samples)
        ours, theirs = arguments(), arguments()
        got = last_function(wg.jit(function).source(*ours))(*ours)
        assert_same([plain(got), ours], [plain(quietly(function, *theirs)), theirs])

    def is_readable(row):
        return not any(isinstance(argument, OPAQUE) for argument in program([row], samples)[1]())

    if not (readable := list(filter(is_readable, table(rows)))):
        pytest.skip("every row has an opaque argument")
    together(check, readable)


def test_nested_transforms():
    def f(x):
        return np.sum(np.linalg.solve(np.eye(3) + np.outer(x, x), np.sin(x)) ** 2)

    batch = X[:12].reshape(4, 3)
    assert_agrees(wg.hessian(f), batch[0])
    assert_agrees(wg.vmap(wg.grad(f)), batch)
    assert_agrees(wg.batched_jacobian(lambda x: x * np.cumsum(x), primal=True, batch_axis=-1), batch)
    assert_agrees(wg.grad(lambda c: wg.root(lambda x, c: x**3 + x - c, 0.0, (c,)).x), 1.5)


@wg.custom_jvp
def softplus(x):
    return np.log1p(np.exp(x))


@softplus.defjvp
def softplus_rule(primals, tangents):
    (x,), (dx,) = primals, tangents
    logistic = 0.5 + 0.5 * np.tanh(0.5 * x)
    return softplus(x), logistic * dx


def test_a_custom_rule_appears_as_its_own_code():
    gradient = wg.grad(lambda x: np.sum(softplus(x) * x))
    assert "logistic = 0.5 + 0.5 * np.tanh(0.5 * x)" in gradient.source(X)
    assert_agrees(gradient, X)


class Point(NamedTuple):
    x: float
    y: float


@dataclasses.dataclass
class Spring:
    stiffness: float
    rest: np.ndarray


SCALES = np.arange(20.0)


def test_pytrees_keywords_and_globals():
    def energy(p, spring, options, *, power):
        return spring.stiffness * np.sum((SCALES * spring.rest - p.x) ** power) * p.y * options["gain"]

    args = Point(1.0, 2.0), Spring(3.0, X), {"gain": 0.5}
    gradient = wg.grad(energy, (0, 1, 2))
    (p, spring, options), expected = (
        last_function(gradient.source(*args, power=2))(*args, power=2),
        gradient(*args, power=2),
    )
    assert_same(
        [p, spring.stiffness, spring.rest, options["gain"]],
        [expected[0], expected[1].stiffness, expected[1].rest, expected[2]["gain"]],
    )


def test_writes_reach_the_arguments_only_where_they_would():
    def swap(a, b):
        kept = a.copy()
        a[:] = b
        b[:] = kept
        return a[::2].copy()

    def damped(a):
        a[1:] *= a[:-1]
        return a.sum()

    assert_agrees(wg.jit(swap), X, X**2)
    assert_agrees(wg.grad(damped), X)
    x = X.copy()
    assert not np.shares_memory(last_function(wg.jit(lambda x: x.copy()).source(x))(x), x)


def test_parameters_do_not_hide_what_the_code_calls():
    assert_agrees(wg.grad(lambda chain, abs, len: np.sum(np.sqrt(np.abs(chain[chain > len])) * abs)), X, 2.0, 0.1)


def test_numpys_integers_wrap_around_even_if_they_come_from_a_loops_index():
    def scrambled(n):
        total = np.int64(0)
        for i in range(n):
            total += np.int64(i) ** 12 // 7 + (np.int64(i) * 2**62 > 0)
        return total

    assert_agrees(wg.jit(scrambled), 70)


class DivergedError(ArithmeticError):
    pass


def test_errors_and_prints(capsys):
    def guarded(x, k):
        print(f"first: {x[0]:.2f}", k)
        if x[k] > 0.5:
            raise DivergedError(f"{x[k]:.1f} is too large")
        return x[k] ** 2

    written = last_function(wg.grad(guarded).source(X, 0))
    assert written(X, 0)[0] == -2
    assert capsys.readouterr().out == "first: -1.00 0\n"
    with pytest.raises(ArithmeticError, match=r"1\.0 is too large"):
        written(X, -1)
    with pytest.raises(IndexError, match="index 20 is out of bounds"):
        written(X, 20)


def test_it_refuses_arguments_that_it_was_not_written_for():
    written = last_function(wg.jit(lambda x, n: x[: np.zeros(n).size].sum()).source(X, 3))
    assert written(X, 3) == X[:3].sum()
    for args in [(X[:5], 3), (X.astype(np.float32), 3), (X, 4)]:
        with pytest.raises(AssertionError):
            written(*args)


def test_what_numpy_source_cannot_express_is_refused():
    with pytest.raises(wg.CompileError, match="a module of plain NumPy cannot"):
        wg.jit(lambda x: wg.vjp(np.sin, x)).source(X)


def test_an_empty_array_brings_no_stale_memory_into_the_code():
    """That would make each compilation differ, and miss the disk cache."""

    def f(x):
        y, z = np.empty(20), np.empty_like(np.arange(20.0))
        y[0] = z[0] = 1.0
        return y * x + z

    sources = set()
    for filler in (3.0, 4.0):
        np.full((2, 20), filler)[0].copy()  # NumPy hands this memory out again
        sources.add(wg.jit(f).source(X))
    (source,) = sources
    assert "TABLE = np.zeros((20,))\nTABLE[0] = 1.0\n" in source
    assert_agrees(wg.jit(f), X)


def test_an_argument_may_have_either_byte_order():
    swapped = X.astype(X.dtype.newbyteorder())
    assert_same(last_function(wg.jit(np.sin).source(swapped))(swapped), np.sin(X))
