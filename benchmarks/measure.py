"""Time and peak memory, measured so that noise and history count for as little as they can."""

import ctypes
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Call = Callable[[], object]

SHORTEST_TIMING = 0.08
"""In seconds. A faster call is repeated until the total is this long."""


def seconds(call: Call) -> float:
    count = 1
    while True:
        start = time.perf_counter()
        for _ in range(count):
            call()
        elapsed = time.perf_counter() - start
        if elapsed >= SHORTEST_TIMING:
            return elapsed / count
        count *= 4


def best_times(*calls: Call, rounds: int = 7) -> list[float]:
    """The least time of each call, since noise only adds. They take turns, so that a slow spell hits them all."""
    timings = [[seconds(call) for call in calls] for _ in range(rounds)]
    return [min(times) for times in zip(*timings, strict=True)]


def _peak_resident_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would report the peak of the parent process, if that is higher
        (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return 1024 * int(kilobytes)
    if sys.platform == "win32":
        counters, this_process = (ctypes.c_uint64 * 9)(), ctypes.c_void_p(-1)
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return counters[1]
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak_bytes(call: Callable[[], T]) -> tuple[T, int]:
    """The result of a call, and how far it raised the peak resident memory.

    Only the first call in a process tells, since later ones reuse its memory. Linux lets the peak be reset first.
    Elsewhere, what fits under an earlier peak goes uncounted.
    """
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")
    before = _peak_resident_bytes()
    result = call()
    return result, _peak_resident_bytes() - before


def in_fresh_process(measurement: Callable[..., T], *arguments: object) -> T:
    """Runs where no earlier allocation, and nothing compiled earlier or cached on disk, can flatter the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _disable_disk_cache) as pool:
        return pool.submit(measurement, *arguments).result()


def _disable_disk_cache() -> None:
    os.environ["WENGERT_CACHE_DIR"] = ""
