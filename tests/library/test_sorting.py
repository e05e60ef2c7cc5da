"""Sorts of every length: stable, with NaN last, and differentiated as the permutation that they make."""

import numpy as np
import pytest

import wengert as wg
from wengert.library.numpy.sorting import LONGEST_NETWORK, LONGEST_RANKED

KEYS = np.array([0.0, -0.0, 1.0, 1.0, -2.5, np.nan, np.inf, -np.inf, 3.0])


def assert_stable(x, got, order):
    expected = np.argsort(x, kind="stable")
    np.testing.assert_array_equal(order, expected)
    in_order = np.take_along_axis(x, expected, -1)
    np.testing.assert_array_equal(got, in_order, strict=True)
    is_number = ~np.isnan(in_order)  # on ARM, NumPy's sort gives a NaN other bits
    assert got[is_number].tobytes() == in_order[is_number].tobytes()


@pytest.mark.parametrize("count", [2, LONGEST_NETWORK, LONGEST_NETWORK + 1, LONGEST_RANKED + 1])
def test_each_method_is_stable_in_every_lane(count):
    x = np.random.default_rng(count).choice(KEYS, (101, count))
    assert_stable(x, *wg.vmap(lambda line: (np.sort(line), np.argsort(line)))(x))


def test_run_time_lengths():
    @wg.jit
    def program(x, mask):
        return np.sort(x[mask]), np.argsort(x[mask])

    x = np.random.default_rng(0).choice(KEYS, 5000)
    for count in [*range(70), 1023, 1024, 1025, 5000]:
        assert_stable(x[:count], *program(x, np.arange(len(x)) < count))


@pytest.mark.parametrize("count", [4, LONGEST_RANKED, 300])
def test_ties_take_their_derivatives_in_order(count):
    x, weights = np.random.default_rng(0).integers(0, 3, count) * 1.0, np.arange(count) + 1.0
    gradient = wg.grad(lambda x: np.sort(x) @ weights)(x)
    np.testing.assert_array_equal(gradient[np.argsort(x, kind="stable")], weights)


def test_data_on_the_edges_of_bins_falls_as_in_numpy():
    program = wg.jit(lambda x: np.histogram(x, 30))
    for start in np.random.default_rng(0).normal(size=20):
        x = np.linspace(start, start + 0.7, 31)
        for got, expected in zip(program(x), np.histogram(x, 30), strict=True):
            np.testing.assert_array_equal(got, expected)


def test_many_known_indices_keep_a_fixed_length():
    def program(x):
        rows, columns = np.triu_indices(len(x), 1)
        return x[rows] - x[columns]

    assert "?" not in wg.jit(program).ir(np.ones(100), stage="parsed")


def test_the_keys_of_each_dtype():
    kinds = [np.iinfo(name) for name in ("int8", "uint16", "int32", "int64", "uint64")]
    random = np.random.default_rng(0)
    lines = [random.choice(np.array([k.min, k.max, k.max - 1, k.max // 2, 0, 1], k.dtype), 50) for k in kinds]
    lines += [
        random.choice(KEYS, 50).astype(np.float32),
        random.random(50) < 0.5,
        1 + random.integers(0, 9, 50) / 2**52,
    ]
    results = wg.jit(lambda lines: [(np.sort(x), np.argsort(x)) for x in lines])(lines)
    for line, found in zip(lines, results, strict=True):
        assert_stable(line, *found)
