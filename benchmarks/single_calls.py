"""One NumPy function on a large array, compiled and as it is. There is nothing to fuse, so this is where NumPy wins."""

import numpy as np

from benchmarks.loops import race_jit
from benchmarks.models import normal
from benchmarks.report import print_header

CALLS = {
    "sort": lambda x: np.sort(x),
    "median": lambda x: np.median(x),
    "partition": lambda x: np.partition(x, 10)[10],
    "isin": lambda x: np.isin((100 * x).astype(int), np.arange(0, 200, 2)),
    "histogram": lambda x: np.histogram(x, 50)[0],
    "rfft": lambda x: np.fft.rfft(x),
    "convolve": lambda x: np.convolve(x, x[:31]),
    "cumsum": lambda x: np.cumsum(x),
    "exp": lambda x: np.exp(x),
}


def single_calls() -> None:
    print_header("Single calls on 262,144 floats, against NumPy", ["function", "Wengert", "NumPy", "speed-up"])
    x = normal(1, 1 << 18)
    for name, f in CALLS.items():
        race_jit(name, f, f, x)
