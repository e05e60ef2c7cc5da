"""What a call shares with its caller: results that are views, and writes that were made before an exception."""

import numpy as np
import pytest
from oracles import define, last_function

import wengert as wg

VIEWS = [
    "u[1:-1]",
    "u[::-1, 1]",
    "u[k:, ::-2]",
    "u[k, k, ...]",
    "u[:0]",
    "u.T[k]",
    "u.reshape(-1)[k::3]",
    "u[:, None, 1:].swapaxes(0, 2)",
    "np.split(u, 2, axis=1)[1]",
    "u.ravel()",
    "u.imag[1]",
]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, lambda u: np.repeat(u, 2, axis=1)[:, ::2]])
def test_a_write_through_a_returned_view_reaches_the_argument(layout):
    function = define(f"def program(u, k):\n    return {', '.join(VIEWS)}")
    compiled = wg.jit(function)
    compiled(np.zeros((3, 4), complex), 2)
    for position, view in enumerate(VIEWS):
        ours, theirs = (layout(np.arange(12.0).reshape(3, 4) * (1 + 1j)) for _ in range(2))
        got, expected = compiled(ours, 1)[position], function(theirs, 1)[position]
        np.testing.assert_array_equal(got, expected, strict=True, err_msg=view)
        got[...] = expected[...] = -1
        np.testing.assert_array_equal(ours, theirs, err_msg=view)
    source, u = last_function(compiled.source(ours, 1)), np.arange(12.0).reshape(3, 4) * (1 + 1j)
    for got, expected in zip(source(u, 1), function(u, 1), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_view_of_an_argument_that_was_written_to():
    def program(u):
        u[1] = 5.0
        return u[1:]

    u = np.zeros(3)
    view = wg.jit(program)(u)
    assert view.base is u
    assert view.tolist() == [5, 0]


def test_results_that_are_views_of_each_other():
    def program(x):
        y = 2 * x
        return {"all": y, "tail": y[1:], "other": y + 0}

    results = wg.jit(program)(np.ones(3))
    results["tail"][:] = 7
    assert (results["all"].tolist(), results["other"].tolist()) == ([2, 7, 7], [2, 2, 2])


def test_a_result_that_only_the_run_can_tell_from_an_argument():
    def halve(a, b):
        x = a if a[0] > 0 else b
        while x[0] > 1:
            x = x / 2
        return x, x[1:]

    compiled, small, large = wg.jit(halve), np.ones(3), np.full(3, 4.0)
    assert compiled(small, large)[0] is small
    assert compiled(-large, small)[1].base is small
    halved, tail = compiled(large, small)
    tail[0] = 7
    assert (halved.tolist(), large.tolist()) == ([1, 7, 1], [4, 4, 4])
    np.testing.assert_array_equal(last_function(compiled.source(large, small))(large, small)[1], [1, 1])


def test_a_view_that_a_branch_chose_cannot_be_written_to():
    compiled = wg.jit(lambda a: a[1:] if a[0] > 0 else 2 * a[1:])
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.ones(3))[0] = 5
    assert compiled(np.zeros(3)).flags.writeable


def fill(out, x, places):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"negative at {i}")
        out[places[i]] = np.sqrt(x[i])


def independent(out, x, places):
    for i in range(len(x)):
        out[i] = x[places[i]]


def with_finally(out, x, places):
    try:
        fill(out, x, places)
    finally:
        out[-1] = -5.0


def through_a_view(out, x, places):
    out[::2] += 1
    print("once")
    assert x.min() >= 0, x
    out[:] = 9


def always(out, x, places):
    out[0] = 4.0
    return {}["missing"]


def around_a_derivative(out, x, places):
    def inner(y):
        out[1] = 8.0
        assert y > 0
        return y * y

    out[0] = 4.0
    out[2] = wg.grad(inner)(x.min())


@pytest.mark.parametrize("program", [fill, independent, with_finally, through_a_view, always, around_a_derivative])
def test_writes_before_an_exception_are_kept(program, capsys):
    compiled, n = wg.jit(program), 5000
    for failing in (0, 3000, None):
        x, places = np.arange(1.0, n + 1), np.arange(n)[::-1].copy()
        if failing is not None:
            x[failing], places[failing] = -1.0, n
        outcomes = []
        for function in (compiled, program):
            out = np.zeros(n)
            try:
                function(out, x, places)
                raised = None
            except (ValueError, LookupError, AssertionError) as error:
                raised = type(error)
            outcomes.append((raised, out.tolist(), capsys.readouterr().out))
        assert outcomes[0] == outcomes[1]


def test_a_loop_that_may_raise_after_writing_still_runs_in_lanes():
    assert "vector<" in wg.jit(independent).ir(np.zeros(5000), np.zeros(5000), np.arange(5000), stage="loops")


def test_a_global_array_keeps_its_writes():
    counts = np.zeros(2)

    def program(x):
        counts[0] += 1
        return 1 / x

    with pytest.raises(ZeroDivisionError):
        wg.jit(program)(0.0)
    assert counts.tolist() == [1, 0]


def test_an_argument_is_its_own_ascontiguousarray_only_while_it_is_contiguous():
    compiled, u = wg.jit(lambda u: np.ascontiguousarray(u)), np.arange(3.0)
    assert compiled(u) is u
    assert compiled(u[::-1]).flags.c_contiguous
