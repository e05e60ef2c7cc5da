"""Where NumPy is set to raise on a floating-point error, so does compiled code."""

import sys

import numpy as np
import pytest
from differential import agrees
from oracles import define, quietly

import wengert as wg

ROWS = [
    "np.sqrt(x)",
    "np.log(x)",
    "1 / x",
    "x / x",
    "x * x",
    "np.exp(x)",
    "x**-1.5",
    "x - x",
    "np.arcsin(x)",
    "x[0] * x[0]",
    "x % 0.0",
    "np.sum(x)",
    "x.astype(np.float32) > 0",
    "np.where(x > 0, x, np.nan)",
    "np.empty_like(x).shape",
]
POINTS = [2.0, 0.0, -1.5, 1e-200, 1.5e308, np.inf, np.nan]


def outcome(function, x):
    try:
        function(x)
    except FloatingPointError as error:
        return str(error).split(" encountered")[0]
    return None


@pytest.mark.parametrize("kind", ["divide", "over", "invalid", "under"])
def test_each_error_is_raised_where_numpy_raises_it(kind):
    rows = ROWS[: -3 if kind == "under" else None]  # only ufuncs are checked for underflow
    arms = "".join(f"    if k == {k}:\n        return np.any({row})\n" for k, row in enumerate(rows))
    function = define(f"def program(x, k):\n{arms}    return np.False_")
    compiled = wg.jit(function)
    with np.errstate(all="ignore", **{kind: "raise"}):
        outcomes = [
            {
                (row, point): outcome(lambda x: f(x, np.array([k])[0]), np.full(2, point))  # noqa: B023
                for k, row in enumerate(rows)
                for point in POINTS
            }
            for f in (compiled, function)
        ]
    if sys.platform == "win32" and kind == "under":  # Microsoft's `pow` does not report this one
        outcomes[1]["x**-1.5", 1.5e308] = "underflow"
    assert outcomes[0] == outcomes[1]
    assert any(outcomes[1].values())


def test_the_settings_are_read_on_every_call():
    compiled, x = wg.value_and_grad(lambda x: np.sum(np.sqrt(x))), np.array([-1.0, 4.0])
    for _ in range(2):
        assert np.isnan(compiled(x)[0])
        with np.errstate(invalid="raise"), pytest.raises(FloatingPointError, match="invalid value encountered in sqrt"):
            compiled(x)
        assert np.isnan(quietly(compiled, x)[0])
    assert compiled.cache_info().compiles == 2


@agrees((np.array([1.0, 2.0]),), (np.array([0.0, 2.0]),), (np.array([-1.0, 2.0]),))
def test_errstate_inside(x):
    try:
        with np.errstate(all="raise"):
            with np.errstate(invalid="ignore"):
                y = np.log(x)
            return y + 1
    except FloatingPointError:
        return np.log(x + 1)


def test_errstate_inside_overrides_the_callers():
    def program(x):
        with np.errstate(divide="ignore"):
            return 1 / x, np.float64(1) / 0, np.log(0.0)

    with np.errstate(all="raise"):
        assert wg.jit(program)(np.float64(0)) == (np.inf, np.inf, -np.inf)


@pytest.mark.parametrize(
    "function", [lambda x: np.float64(1) / 0, lambda x: (x * np.nan).astype(int), lambda x: np.arange(2) // int(x[0])]
)
def test_constants_casts_and_integers(function):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        wg.jit(function)(np.zeros(2))


def test_a_handler_is_refused():
    compiled = wg.jit(lambda x: 1 / x)
    compiled(np.ones(2))
    with np.errstate(divide="call", call=print), pytest.raises(wg.CompileError, match="call a handler"):
        compiled(np.ones(2))
