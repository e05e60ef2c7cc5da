"""Whole programs, held against Python running the same function.

Each decorator turns a program into a test. A case is the tuple of arguments for one call.
"""

import contextlib
import copy
import io
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pytest
from oracles import assert_same, close, largest, quietly, slope

import wengert as wg
from wengert.compiler import trees

Program = Callable[..., Any]
Case = tuple[Any, ...]

X = np.array([0.3, -1.2, 2.1, 0.7, -0.4, 1.5])
LONG = np.sin(1.0 + np.arange(40.0) ** 2)
"""Too long for a loop over it to be unrolled."""
MATRIX = LONG[:12].reshape(3, 4).copy()

SIGNS = ((X,), (-X,))
ITERATIONS = ((X, 0), (X, 1), (X, 5))


def assert_alike(got: Any, expected: Any) -> None:
    """Equal in structure and, but for rounding, in value. A Python number may have become NumPy's, or a float."""
    (ours, our_tree), (theirs, their_tree) = trees.flatten(got), trees.flatten(expected)
    assert our_tree == their_tree, f"got {got!r}, expected {expected!r}"
    for a, b in zip(ours, theirs, strict=True):
        if isinstance(b, np.ndarray | np.generic):
            assert_same(a, b, ulps=1024)
        elif isinstance(b, float):
            assert a == pytest.approx(b, rel=1e-12, abs=0, nan_ok=True), f"got {got!r}, expected {expected!r}"
        elif hasattr(b, "__dict__") and not callable(b):
            assert type(a) is type(b)
            assert_alike(vars(a), vars(b))
        else:
            assert a == b, f"got {got!r}, expected {expected!r}"


def _outcome(function: Program, case: Case) -> Any:
    """The result and the arguments afterwards, or else the exception; and what was printed."""
    args = copy.deepcopy(case)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            return (quietly(function, *args), args), printed.getvalue()
        except wg.CompileError:
            raise
        except Exception as error:
            return error, printed.getvalue()


def assert_agrees(program: Program, cases: Iterable[Case], may_raise: bool = False) -> None:
    compiled = wg.jit(program)
    for case in cases:
        (expected, their_text), (got, our_text) = _outcome(program, case), _outcome(compiled, case)
        if isinstance(expected, Exception) and not may_raise:
            raise expected
        if isinstance(got, Exception) and type(got) is not type(expected):
            raise got
        assert our_text == their_text
        if isinstance(expected, Exception):
            assert isinstance(got, Exception), f"got {got!r}, expected {expected!r}"
        else:
            assert_alike(got, expected)


def assert_differentiates(program: Program, cases: Iterable[Case]) -> None:
    """By its first argument, both modes agree with differences, and neither changes that argument."""
    random, pull = np.random.default_rng(0), wg.grad(lambda x, weights, *rest: np.sum(program(x, *rest) * weights))
    for x, *rest in cases:
        direction, given = random.uniform(-1, 1, x.shape), x.copy()
        expected = slope(lambda t: np.asarray(program(x + t * direction, *rest), float), 1e-5)  # noqa: B023
        forward = wg.jvp(lambda x: program(x, *rest), (given,), (direction,))[1]  # noqa: B023
        terms = 0.1 * min(largest(expected, program(x.copy(), *rest)), 1)
        close(forward, expected, 1e-6, terms=terms)
        weights = random.uniform(-1, 1, expected.shape)
        reverse = np.vdot(pull(given, weights, *rest), direction)
        close(reverse, np.vdot(weights, expected), 1e-6, terms=terms)
        np.testing.assert_array_equal(given, x)


def assert_batches(program: Program, cases: Iterable[Case]) -> None:
    """Mapped over its first argument, it gives and writes what a loop does, with samples that take different paths."""
    for x, *rest in cases:
        theirs = np.stack([np.roll(x, k) * (0.4 * k - 1.9) for k in range(11)])
        ours = theirs.copy()
        expected = np.array([program(sample, *rest) for sample in theirs], float)
        got = wg.vmap(program, (0, *[None] * len(rest)))(ours, *rest)
        for found, wanted in ((got, expected), (ours, theirs)):
            np.testing.assert_allclose(found, wanted, rtol=1e-11, atol=1e-13 * min(largest(wanted), 1))


def agrees(*cases: Case, may_raise: bool = False) -> Callable[[Program], Callable[[], None]]:
    """Compiled, the program returns, writes, prints and raises what it does in Python."""

    def make(program: Program) -> Callable[[], None]:
        def test() -> None:
            assert_agrees(program, cases, may_raise)

        return test

    return make


def agrees_in_every_mode(*cases: Case) -> Callable[[Program], Callable[[], None]]:
    def make(program: Program) -> Callable[[], None]:
        def test() -> None:
            assert_agrees(program, cases)
            assert_differentiates(program, cases)
            assert_batches(program, cases[-1:])

        return test

    return make


def refused(cause: str, *case: Any) -> Callable[[Program], Callable[[], None]]:
    """Python runs the program, and the compiler says why it cannot, where, and what to do."""

    def make(program: Program) -> Callable[[], None]:
        def test() -> None:
            program(*copy.deepcopy(case))
            with pytest.raises(wg.CompileError, match=cause) as raised:
                wg.jit(program)(*copy.deepcopy(case))
            text = str(raised.value)
            assert f'File "{program.__code__.co_filename}", line' in text
            assert "^\nRemedy: " in text

        return test

    return make
