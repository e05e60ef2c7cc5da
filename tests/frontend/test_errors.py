"""Errors are part of the interface: they say what went wrong, where, and what to do."""

import contextlib
import inspect
import pickle
import random
import time

import numpy as np
import pytest
from differential import X, refused

import wengert as wg
from wengert.library.registry import REGISTRY, Entry


def message(kind, program, *args):
    with pytest.raises(kind) as raised:
        wg.jit(program)(*args)
    return "\n".join([str(raised.value), *getattr(raised.value, "__notes__", [])])


def noisy(x):
    return x + random.random()


def test_compile_error_in_full():
    def program(x):
        return 2 * noisy(x)

    lines = message(wg.CompileError, program, X).splitlines()
    assert lines[0] == "random.random is not supported in compiled code"
    assert lines[1:] == [
        f'  File "{__file__}", line {program.__code__.co_firstlineno + 1}, in program',
        "    return 2 * noisy(x)",
        "               ^",
        f'  File "{__file__}", line {noisy.__code__.co_firstlineno + 1}, in noisy',
        "    return x + random.random()",
        "               ^",
        "Remedy: use np.random.default_rng(), or draw outside and pass the numbers in.",
    ]


def test_compile_error_pickles():
    with pytest.raises(wg.CompileError) as raised:
        wg.jit(noisy)(X)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_index_error_names_the_line():
    def program(x, n):
        total = 0.0
        for i in range(n):
            total += x[i]
        return total

    text = message(IndexError, program, X, 7)
    assert "index 6 is out of bounds" in text
    assert "total += x[i]" in text


def test_shape_error_names_both_shapes():
    text = message(ValueError, lambda x: x + x[:4], X)
    assert all(part in text for part in ("(6,)", "(4,)", "x + x[:4]"))


class DivergedError(Exception):
    def __init__(self, step, value):
        super().__init__(f"diverged at {step}")
        self.value = value


@pytest.mark.parametrize("transform", [wg.jit, wg.grad])
def test_own_exception_carries_run_time_values(transform):
    def program(v):
        for step in range(100):
            v = v * v
            if v > 100:
                raise DivergedError(step, v)
        return v

    with pytest.raises(DivergedError, match="diverged at 2") as raised:
        transform(program)(2.0)
    assert raised.value.value == 256


@pytest.mark.parametrize(
    ("kind", "text", "program"),
    [
        (NameError, "'missing' is not defined", lambda x: missing),  # noqa: F821
        (TypeError, "noisy() too many positional", lambda x: noisy(x, x)),
        (TypeError, "'ndarray' object is not callable", lambda x: x(1)),
        (TypeError, "'float64' and 'NoneType'", lambda x: x[0] + None),
        (KeyError, "b", lambda x: {"a": x}["b"]),
        (TypeError, "None", lambda x: (x if x[0] < 0 else None) + 1),
    ],
)
def test_pythons_own_mistakes_keep_their_type(kind, text, program):
    found = message(kind, program, X)
    assert text in found
    assert f"line {program.__code__.co_firstlineno}" in found


@refused("time.localtime is not supported", X)
def test_impure_call(x):
    return time.localtime()


@refused("only numbers, or tuples of them, can be sorted by", X)
def test_sorting_run_time_tuples(x):
    return sorted([(x[0], "a"), (x[1], "b")])


@refused("a key must be known at compile time", X)
def test_run_time_key(x):
    return {x[0]: 1}


@refused("cannot return a function", X)
def test_returning_a_function(x):
    return lambda: x


@refused("must be alike", X, 40)
def test_unlike_items(x, n):
    items = [v for v in x if v > 0]
    items.append((x[0], n))
    return items


@pytest.mark.parametrize(
    "read",
    [
        lambda: np.loadtxt("weights.txt"),
        lambda: np.fromregex("weights.txt", r"\d+", [("n", int)]),
        lambda: np.getbufsize(),
        lambda: (np.datetime64("today") - np.datetime64("2000-01-01")).astype(int),
        lambda: hash("a"),
    ],
)
def test_a_call_that_reads_the_outside_world_is_not_folded(read):
    assert "is not supported" in message(wg.CompileError, lambda x: x * read(), 1.0)


def test_each_function_of_numpy_that_takes_a_file_is_refused():
    def takes_a_file(function):
        with contextlib.suppress(ValueError):
            return not {"file", "fname", "filename"}.isdisjoint(inspect.signature(function).parameters)

    found = [f for f in map(vars(np).get, np.__all__) if callable(f) and takes_a_file(f)]
    assert np.save in found and all(REGISTRY.table().get(f) == Entry(None) for f in found)
