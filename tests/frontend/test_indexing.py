"""Basic, boolean and integer-array indexing, read and written, against NumPy."""

import re

import numpy as np
import pytest
from oracles import assert_raises_alike, assert_refused, assert_rows, assert_same, assert_slopes, table

import wengert as wg

_random = np.random.default_rng(0)
SAMPLES = {
    "v": _random.normal(size=5),
    "long": _random.normal(size=37),
    "m": _random.normal(size=(3, 4)),
    "t": _random.normal(size=(3, 4, 5)),
    "ints": np.array([2, 0, -1, 2]),
    "small": np.array([100, -128, 5], np.int8),
    "octets": np.array([2, 1, 2], np.uint8),
    "grid": np.array([[0, -2], [2, 1], [1, 1]]),
    "none": np.zeros(0, int),
    "point": np.array(1),
    "rows": np.array([True, False, True]),
    "mask": _random.random((3, 4)) < 0.5,
    "i": 1,
    "j": -2,
    "x": 2.5,
    "nan": np.nan,
}

# Each is read, and assigned a scalar and an array.
KEYS = {
    "basic": """
        t[i, j, -1]
        t[i]
        t[..., j]
        t[i, j, 0, ...]
        t[::-1, 1:3, ::2]
        t[None, i, :, None, j:]
        t[ints[0], ints[2] :: -2]
        t[5:, 2:1]
        t[i][::-1][1:, j]
        t.T[1:, i]
        long[ints[0] : ints[2] : 3]
        long[octets[0]]
        t[point, j]
    """,
    "boolean": """
        m[mask]
        t[rows]
        t[mask, 1:]
        t[:, ints > 0, i]
        t[rows, :, [0, 4]]
        t[[True, False, True], None, ..., j]
        long[long > 0]
        long[long > 9]
        m.T[mask.T]
    """,
    "integer arrays": """
        v[ints]
        v[none]
        v[[]]
        m[grid]
        m[:, octets]
        m[[0, i], (j, 3)]
        t[grid, :, grid]
        t[:, grid, ints[:2]]
        t[i, :, ints]
        t[:, ints, ..., ints]
        t[:, None, ints, None, ints]
        t[octets[:, None], ints, 1::2]
        long[::-2][ints[ints > 0]]
    """,
}


def _write(target, value):
    """A row that assigns to `target`. In `value`, `{0}` stands for what it held."""
    name = re.match(r"\w+", target)[0]
    return f"{target} = {value.format(target)}; {name}"


@pytest.mark.parametrize("kind", KEYS)
def test_reads(kind):
    assert_rows(table(KEYS[kind]), SAMPLES, ulps=0)


@pytest.mark.parametrize("value", ["x", "np.arange({0}.size).reshape({0}.shape)"], ids=["scalar", "array"])
@pytest.mark.parametrize("kind", KEYS)
def test_writes(kind, value):
    assert_rows([_write(target, value) for target in table(KEYS[kind])], SAMPLES, ulps=0)


@pytest.mark.parametrize("target", ["m[::-1, i:]", "m[i, j]", "m[mask]", "v[ints]", "t[grid, :, grid]"])
def test_derivatives(target):
    assert_slopes([_write(target, "{0} ** 2")], SAMPLES)


ROWS = {
    "views and copies": """
        r = m[i]; r[0] = 9; m[i, 1] = 8; r
        r = m[:, ::-2][1:]; r += 1; m
        r = m[i, j]; m[i, j] = 0; r
        r = m[i, j, ...]; m[i, j] = 0; r
        r = m[point]; r[0] = 9; m
        r = m[[0, 1]]; r[0] = 9; m[rows][0] = 8; m
        r = point[()]; point[...] = 5; r, point[None]
        m[0], m[1] = m[1], m[0]; m
    """,
    "overlap and broadcasting": """
        long[1:] = long[:-1]; long
        long[::-1] = long; long
        long[:-1] += long[1:]; long
        v[ints] = v[1:]; v
        m[:, :3] = m[:, :3].T; m
        m[:] = v[:4]; m[i] = [1, 2, x, 4]; m[0] = m[2:]; m[:, grid] = v[:2]; m
        m[rows] = v[:4]; m[mask] = v[:1]; m
        v[v > 0] = v[v > 0][:1]; v
        ints[ints] = [7, 8, 9, 10]; ints
        mask[mask] = False; mask
        v[ints] += 1; m[mask] *= 2; m[i, j] -= x; m
    """,
    "conversion": """
        ints[0] = x; ints[1:] = -v[:3] * 3; ints
        rows[1] = x; small[0] = i; small[1:] = ints[:2] * 100; rows
        m.flat[5] = x; m.flat[ints] = 0; m.T.flat[1:3] = v[:2]; m.flat[::5]
        long.flat[:7] = v[:2]; m.flat[grid] = long; long
    """,
    "unbuffered": """
        np.add.at(v, ints, x); v
        np.add.at(m, (grid, grid), v[:2]); np.add.at(m, i, 1); np.add.at(m, mask, 2); m
        np.subtract.at(v, octets, octets); v
        np.subtract.at(ints, octets, small); np.subtract.at(octets, [0, 0], 1); ints
    """,
}


@pytest.mark.parametrize("group", ROWS)
def test_rows(group):
    assert_rows(table(ROWS[group]), SAMPLES)


def test_every_run_time_slice():
    def slices(x, bounds):
        start, stop = bounds
        filled = x.copy()
        filled[start:stop:-2] = 0
        return x[start:stop], x[start:stop:3], x[start:stop:-1], x[start::-2], x[:stop:-3], x[x > 0][start:stop], filled

    compiled, v = wg.jit(slices), SAMPLES["v"]
    for bounds in np.mgrid[-7:8, -7:8].reshape(2, -1).T.copy():
        assert_same(compiled(v, bounds), slices(v, bounds))
    assert compiled.cache_info().compiles == 1


ERRORS = {
    "v[5]": "index 5 is out of bounds for axis 0 with size 5",
    "m[0, j - 3]": "index -5 is out of bounds for axis 1 with size 4",
    "m[ints + 1]": "index 3 is out of bounds",
    "v[ints - 5] = 0; v": "index -6 is out of bounds",
    "v[v > 9][0]": "size 0",
    "first, second = v[v > 9]; first": r"not enough values to unpack \(expected 2, got 0\)",
    "first, second = v[v < 9]; first": r"too many values to unpack \(expected 2\)",
    "v[i, j]": "too many indices",
    "m[..., ...]": "single ellipsis",
    "v[x]": "only integers",
    "v[v]": "only integers",
    "v['a']": "only integers",
    "v[x:]": None,
    "v[:: i - 1]": "zero",
    "v[rows]": "size of axis is 5 but size of corresponding boolean axis is 3",
    "m[octets, ints]": r"\(3,\) \(4,\)",
    "m[i] = v; m": r"\(5,\) into shape \(4,\)",
    "m[rows] = v; m": r"\(5,\) into shape \(\?, 4\)",
    "v[0] = v; v": "sequence",
    "ints[0] = nan; ints": "NaN",
    "ints[0] = v[0] * np.inf; ints": None,
    "small[0] = i * 300; small": "300",
    "small[0] = x * 100; small": "250",
    "small[0] = ints[0] * 100; small": "200",
    "v[np.uint64(ints[2])]": None,
}


@pytest.mark.parametrize("row", ERRORS)
def test_errors(row):
    assert_raises_alike(row, SAMPLES, ERRORS[row])


REFUSALS = table("""
    v[:, i > 0]
    r = v[grid.T]; r.reshape(-1)[0] = 9; r + 1
""")


@pytest.mark.parametrize("row", REFUSALS)
def test_refusals(row):
    assert_refused(row, SAMPLES)
