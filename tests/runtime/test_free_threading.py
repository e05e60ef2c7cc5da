"""Threads that call, compile and change what is guarded, all at once. Only a Python with no GIL makes them truly race.

Each test has a process of its own, since a failure corrupts the heap.
"""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import processes
import pytest

import wengert as wg

pytestmark = pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")

WEIGHTS = np.ones(3)


def together(*jobs):
    start = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: (start.wait(), job()), jobs))
    assert not sys._is_gil_enabled()


def calls():
    """A result this large keeps its block, and any thread may be the one to return it."""
    scaled, ones, passed_on = wg.jit(lambda x, k: np.cumsum(x[x > 0] * k)), np.ones(4200), [None]
    scaled(ones, 1.0)

    def repeat(factor):
        for _ in range(20_000):
            passed_on[0] = result = scaled(ones, factor)
            assert (result[0], result[-1]) == (factor, 4200 * factor)

    together(*(lambda factor=factor: repeat(factor) for factor in (1.0, 2.0, 3.0, 4.0)))


def test_threads_call_one_function():
    processes.call(calls)


def changes():
    """Each array is dropped while calls may be reading it, and its memory soon holds other numbers."""
    cell, items, table, is_over = np.ones(3), [np.ones(3)], {"w": np.ones(3)}, threading.Event()
    total = wg.jit(lambda items, table: np.sum(WEIGHTS + cell + items[0] + sum(table.values())))
    total(items, table)

    def change():
        global WEIGHTS
        nonlocal cell
        while not is_over.is_set():
            WEIGHTS, cell, items[0], table["w"] = (np.ones(3) for _ in range(4))
            [np.full(3, np.nan) for _ in range(4)]

    def repeat():
        try:
            assert {total(items, table) for _ in range(300_000)} == {12}
        finally:
            is_over.set()

    together(change, repeat, repeat)
    assert total.cache_info().compiles == 1


def test_a_thread_replaces_what_calls_are_reading():
    processes.call(changes)


def compilations():
    """From the compiler's first import on."""

    def squares(x):
        return np.sum(x * x)

    shared = [wg.grad(squares) for _ in range(300)]

    def work(scale):
        for gradient in shared:
            for dtype in (np.float32, np.float64):
                assert gradient(np.full(2, scale, dtype)).tolist() == [2 * scale] * 2
        assert wg.jit(lambda x: np.full(scale, x).sum())(1.5) == 1.5 * scale

    together(*(lambda scale=scale: work(scale) for scale in range(1, 7)))
    assert {gradient.cache_info().compiles for gradient in shared} == {2}


def test_threads_compile_and_share_code():
    processes.call(compilations)
