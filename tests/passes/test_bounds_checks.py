"""Which bounds checks are proved away, and that the others stay."""

import numpy as np
import pytest

import wengert as wg


def neighbours(x):
    total = 0.0
    for i in range(1, len(x) - 1):
        total += x[i - 1] * x[i + 1]
    return total


def pairs(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            total += x[i] * x[j]
    return total


def backwards(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i, -1, -2):
            total += x[j] * x[i % 7]
    return total


def selected(x):
    kept, total = x[x > 0], 0.0
    for i in range(1, len(kept)):
        total += kept[i]
    return total


@pytest.mark.parametrize(("function", "size"), [(neighbours, 40), (pairs, 40), (backwards, 40), (selected, "{}")])
def test_indices_that_follow_from_their_ranges_are_not_checked(function, size):
    x = np.random.default_rng(0).normal(size=40)
    compiled = wg.jit(function)
    assert "wg.for" in compiled.ir(x)
    assert f"with size {size}" not in compiled.ir(x)
    np.testing.assert_allclose(compiled(x), function(x), rtol=1e-12)


def test_a_range_that_runs_one_too_far_is_checked():
    def too_far(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(i + 1, len(x) + 1):
                total += x[j]
        return total

    assert "with size 40" in wg.jit(too_far).ir(np.ones(40))
    with pytest.raises(IndexError, match="index 40 is out of bounds for axis 0 with size 40"):
        wg.jit(too_far)(np.ones(40))


def test_a_size_that_overflows_is_refused():
    def square(sides):
        grid = np.zeros((sides[0], sides[1]))
        grid[5, 5] = 1.0
        return grid

    with pytest.raises(MemoryError):
        wg.jit(square)(np.array([2**32, 2**32]))
