"""Sorting, and what rests on it: quantiles, sets and bins."""

import numpy as np

from tables import core

SAMPLES = core.SAMPLES | {
    "many": np.random.default_rng(1).normal(size=(2, 53)),
    "gappy": np.array([[1.0, np.nan, 0.2, -3.0], [np.nan] * 4, [0.5, 2.0, 4.0, 0.1]]),
}

SMOOTH = {
    "sorting": """
        np.sort(m, 0) * np.partition(m, [0, 1, 2]) * v[:4]
        np.sort(long) ** 2
        np.sort(v[v > 0]) ** 2
        np.median(m, 1) * np.quantile(v, w[1])
        np.histogram(v, knots, weights=w)[0] * np.bincount(ints + 1, w)[:4]
    """,
}

OTHERS = {
    "sorting": """
        np.sort(odd), np.argsort(ints, kind="stable"), np.sort(flags)
        np.sort(m, None), np.argsort(t, 0), np.sort(empty, 0)
        np.argsort(point), np.sort(many), np.argsort(small, stable=True), np.argpartition(v, n)[n], np.sort([x, n])
        np.lexsort((v, ints)), np.lexsort(np.sign(t)), np.searchsorted(v, w, sorter=v.argsort()), v.argpartition(1)[1]
        m.T[1:].sort(0); v.partition((0, 1, 2, 3)); m
    """,
    "quantiles": """
        np.median(t, (0, 2), keepdims=True), np.median(odd), np.median(small), np.median(single), np.median(empty, 0)
        np.median(v[v > 9]), np.nanmedian(gappy, 1), np.median(gappy, 0), np.median(point), np.median(flags)
        np.quantile(m, [0, 0.3, 1], 1), np.percentile(single, 30), np.quantile(single, [x]), np.percentile(ints, n)
        np.nanquantile(v[v > 9], x), np.quantile(ints, [0, 1]), np.median(ints[ints > 9]), np.quantile(v[v > 0], x)
        np.nanquantile(gappy, x, 1), np.nanpercentile(gappy, [10, 80], 0, keepdims=True), np.quantile(gappy, x, 0)
        [np.quantile(ints, np.arange(21) / 20, method=k) for k in ("lower", "higher", "nearest", "midpoint", "hazen")]
        [np.quantile(v, np.arange(21) / 20, method=k) for k in ("inverted_cdf", "averaged_inverted_cdf", "weibull")]
        [np.quantile(v, np.arange(21) / 20, method=k) for k in ("closest_observation", "interpolated_inverted_cdf")]
        [np.quantile(v, np.arange(21) / 20, method=k) for k in ("median_unbiased", "normal_unbiased")]
    """,
    "sets": """
        np.unique(ints, True, True, True), np.unique(odd), np.unique(odd, equal_nan=False), np.unique(empty)
        np.unique(m > 0, return_inverse=True), np.unique(np.sign(m), True, True, True, 1), np.unique(ints[flags])
        np.unique(point, return_inverse=True)
        np.isin(ints, [3, n]), np.isin(odd, np.tile(odd, 4)), np.isin(n, ints, invert=True), np.union1d(ints[:2], small)
        np.intersect1d(ints, octets), np.setdiff1d(octets, ints), np.setxor1d(ints, small)
    """,
    "bins": """
        np.bincount(octets), np.bincount(flags, v, 4), np.bincount(ints[ints > 9]), np.bincount(ints[2:], minlength=n)
        np.digitize(v, knots), np.digitize(knots, knots[::-1], True), np.digitize(odd, knots[::-1]), np.digitize(x, [])
        np.histogram(long), np.histogram(single, n, density=True), np.histogram(ints, 4, weights=ints)
        np.histogram(np.arange(-9, 30) / 10 + 0 * x, 30, (-0.7, 2.3))
        np.histogram(odd, [0, 1]), np.histogram(v[v > 9], 2)
        np.histogram(point, 3)
        np.histogram_bin_edges(single, 3, (0, x)), np.histogram2d(v, w, (2, knots), density=True)
        np.histogram2d(v, ints, 3, [[0, 1], [-1, n]], weights=w)
    """,
}

ERRORS = {
    "np.sort(point)": "axis",
    "np.sort(v, kind='bubble')": "kind",
    "np.partition(v, ints[0] + 2)": "out of bounds",
    "np.quantile(v, x * 2)": "range",
    "np.quantile(v, x, method='best')": "method",
    "np.bincount(ints)": "negative",
    "np.bincount(v)": "cast",
    "np.digitize(x, v)": "monotonic",
    "np.histogram(odd)": "finite",
}
