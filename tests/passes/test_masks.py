"""Masked reads and writes, whether they become selections or are compacted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slope, thorough

import wengert as wg

X = np.array([[0.0, 2, -1, 0.5], [3, -0.0, 1e-3, -4], [1, 7, 0.25, -2]])


def update(x):
    x, chosen = x.copy(), x > 0.1
    x[chosen] = np.log(x[chosen]) / x[chosen] + 1
    return x


def totals(x):
    chosen = x > 0.1
    return np.array([np.sqrt(x[chosen]).sum(), np.max(x[chosen], initial=-9), np.prod(x[chosen]), len(x[chosen])])


def transposed_and_added(x):
    x = x.copy()
    np.add.at(x.T, x.T < -0.1, x.T[x.T < -0.1] ** 2)
    return x


def two_masks(x):
    x = x.copy()
    x[np.roll(x > 0.1, 1)] = 2 * x[x > 0.1]
    return x


def rows(x):
    x, chosen = x.copy(), x[:, 0] > 0.1
    x[chosen] = x[chosen] / x[chosen, :1]
    return x


def of_any_length(x):
    part = x.ravel()[: 3 + int(x[1, 0] > 1) * 6].copy()
    part[part > 0.1] **= 1.5
    return part[part < 2.5].sum()


def by_other_positions(x):
    return x.ravel()[np.flatnonzero(x[0] > 0.1)].sum()


@pytest.mark.parametrize(
    "f", [update, *map(thorough, (totals, transposed_and_added, two_masks, rows, of_any_length, by_other_positions))]
)
def test_values_and_slopes(f):
    compiled, along = wg.jit(f), np.cos(X)
    for x in (X, -1 - abs(X), 1 + abs(X) / 7):
        assert_allclose(compiled(x), f(x), rtol=1e-14)
        expected = slope(lambda t, x=x: np.sum(f(x + t * along) ** 2), 1e-5)
        assert_allclose(np.vdot(wg.grad(lambda x: np.sum(f(x) ** 2))(x), along), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("f", [update, totals])
def test_cheap_work_is_not_compacted(f):
    text = wg.jit(f).ir(X, stage="differentiated")
    assert "wg.gather" not in text and "wg.for" not in text
