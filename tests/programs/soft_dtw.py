"""A barycentre of time series of unequal lengths under banded soft dynamic time warping."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def softmin(*values, gamma):
    z = -np.array(values) / gamma
    top = z.max()
    return -gamma * (top + np.log(np.exp(z - top).sum()))


def soft_dtw(a, b, gamma=0.3, band=8):
    n, m = map(len, (a, b))
    R = np.full((n + 1, m + 1), float("inf"))
    R[0][0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            R[i, j] = np.sum((a[i - 1] - b[j - 1]) ** 2) + softmin(
                R[i - 1, j], R[i, j - 1], R[i - 1, j - 1], gamma=gamma
            )
    return R[-1, -1]


def objective(x, series):
    smooth = sliding_window_view(np.pad(x, ((1, 1), (0, 0)), mode="edge"), 3, axis=0).mean(-1)
    smooth = np.apply_along_axis(lambda c: c - np.median(c), 0, smooth)
    costs = sorted(soft_dtw(smooth, s) for s in series)
    return sum(costs[:-1])


def inputs(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(24, 2)), [rng.normal(size=(n, 2)) for n in (20, 24, 27)]
