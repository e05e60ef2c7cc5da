"""Ctrl-C stops a long call or a compilation, and Python's handlers keep their meaning."""

import gc
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import processes
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wengert as wg
from wengert.passes.thresholds import Thresholds, using
from wengert.runtime import calling
from wengert.runtime.machine import Machine

HUGE = 10**17


def endless(x):
    while x > 0:
        x = 0.5 * x + 1
    return x


def huge_for(x, n):
    for _ in range(n):
        x = 0.5 * x + 1
    return x


def huge_sum(n):
    total = 0.0
    for i in range(n):
        total += np.sqrt(i)
    return total


def nest(x, n, depth):
    for _ in range(n):
        x = nest(x, n, depth - 1) if depth else 0.5 * x + 1
    return x


def fixed_nest(x):
    return nest(x, 100, 7) if x > 0 else x


def checked(x, table, k):
    """The check makes lanes redo their iterations when one fails."""
    return endless(x) + table[k]


def products(a, n):
    for _ in range(n):
        a = a @ a
    return a[0, 0]


def spin(flag):
    """Until the flag is set. The index is data, so that the flag is read on every iteration."""
    iterations = 0
    while flag[flag[1] * iterations % 2] == 0:
        iterations += 1
    return flag[1] + 7


def press_ctrl_c():
    """Windows, too, raises the signal on a thread of its own."""
    threading.Timer(0.03, signal.raise_signal, [signal.SIGINT]).start()


def stops(function, *args, error=KeyboardInterrupt):
    function.compile(*args)
    start = time.monotonic()
    with pytest.raises(error):
        press_ctrl_c()  # on a busy machine, the signal may come before this returns
        function(*args)
    assert time.monotonic() - start < 1, function


def long_calls():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    ones, table, ks = np.ones(5000), np.arange(3.0), np.ones(5000, int)
    only_the_last = np.r_[-ones[1:], 1]
    batched = wg.vmap(checked, in_axes=(0, None, 0))
    loops = batched.ir(ones, table, ks, stage="loops")
    assert "loop.tasks" in loops and "loop.lanes" in loops
    for function, long, short in [
        (wg.jit(endless), [1.0], [-1.0]),
        (wg.jit(huge_for), [1.0, HUGE], [1.0, 3]),
        (wg.jit(huge_sum), [HUGE], [2]),
        (wg.jit(lambda x, n: nest(x, n, 5)), [1.0, 300], [1.0, 1]),
        (wg.jit(fixed_nest), [1.0], [-1.0]),
        (wg.jit(products), [np.eye(100), HUGE], [np.eye(100), 1]),
    ]:
        stops(function, *long)
        assert function(*short) == function.__wrapped__(*short)
    for x in (ones, only_the_last, only_the_last):
        stops(batched, x, table, ks)
        assert_array_equal(batched(-ones, table, ks), 0)

    ks[10] = 3  # in Python, the loop over samples would never reach the endless one
    with pytest.raises(IndexError):
        batched(only_the_last, table, ks)

    if hasattr(os, "fork"):
        if (child := os.fork()) == 0:  # while the ticker runs
            stops(wg.jit(endless), 1.0)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0


def test_a_long_call_stops_and_can_be_made_again():
    processes.call(long_calls, WENGERT_NUM_THREADS=3)


def handlers():
    compiled, flag, doubled = wg.jit(spin), np.zeros(2, int), wg.jit(lambda x: 2 * x)
    compiled.compile(flag)

    def finish(*_):
        flag[0] = doubled(1)

    signal.signal(signal.SIGINT, finish)  # it does not raise, and it compiles in the middle of the call
    press_ctrl_c()
    assert compiled(flag) == 7

    flag[0] = 0
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    press_ctrl_c()
    threading.Timer(0.25, finish).start()
    assert compiled(flag) == 7

    flag[0] = 0
    signal.signal(signal.SIGINT, lambda *_: sys.exit())
    stops(compiled, flag, error=SystemExit)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool:
        elsewhere = pool.submit(compiled, flag)
        try:
            stops(compiled, flag)
            assert not elsewhere.done()
        finally:
            finish()
        assert elsewhere.result() == 7

    state = {"kept": [np.arange(3.0)]}

    def drop_and_finish(*_):
        state.clear()
        finish()

    flag[0] = 0
    keeps = wg.jit(lambda flag: (spin(flag), state["kept"])).compile(flag)
    signal.signal(signal.SIGINT, drop_and_finish)
    press_ctrl_c()
    assert_array_equal(keeps(flag)[1], [[0, 1, 2]])

    if sys.platform == "linux":

        def holding(x, k):
            room = np.empty(k[0])
            room[k[1]] = x
            return room[int(endless(x))]

        signal.signal(signal.SIGINT, signal.default_int_handler)
        holds, k = wg.jit(holding), np.array([2**24 + 1, 0])
        assert "wg_alloc" in holds.compile(1.0, k).ir(1.0, k, stage="llvm")
        before = processes.memory()[0]
        stops(holds, 1.0, k)
        assert processes.memory()[0] - before < 2**27


def test_handlers_keep_their_meaning_and_buffers_are_freed():
    processes.call(handlers)


def test_only_loops_that_may_be_long_poll():
    def steps(x, n):
        for _ in range(n):
            x = np.cumsum(x)[::-1] / 100
        return x

    x = np.ones(100)
    assert wg.jit(steps).ir(x, 5, stage="llvm").count("call preserve_mostcc i1 @wg_poll") == 1
    assert "wg_poll" not in wg.jit(lambda x: steps(x, 1000)).ir(x, stage="llvm")


def wanders(x):
    total = x[0]
    while abs(total) < 50:
        total = 1.5 * total + np.sign(total) * x[1] ** 2
    for i in range(int(10 * abs(x[1]))):
        total += np.sin(x[i % 2] * total)
    return total


@pytest.mark.parametrize("width", [16, 32, 64])
def test_a_poll_changes_no_result(monkeypatch, width):
    """What is in the registers must outlive it, and a loop must go on from where its strip ended."""
    monkeypatch.setattr(Machine, "vector_bytes", width)
    xs, results = np.random.default_rng(0).normal(size=(300, 2)), []
    for quiet, strip in [
        (calling.QUIET, Thresholds().strip_iterations),
        (1023, 3),
    ]:  # a context's last byte is always 0
        monkeypatch.setattr(calling, "QUIET", quiet)
        monkeypatch.setattr("wengert.compiler.specialisations._shared", {})
        with using(Thresholds(strip_iterations=strip)):
            results.append([*wg.vmap(wanders)(xs), *wg.grad(wanders)(xs[0])])
    assert results[0] == results[1]


def test_the_compiler_survives_an_interrupt_anywhere():
    def waves(x):
        for _ in range(20):
            x = np.sin(x) if x[0] > 0 else x
        return np.std(x)

    def interrupted(after):
        calls = itertools.count()

        def interrupt(frame, event, _):
            if event == "call" and frame.f_globals["__name__"].startswith("wengert.") and next(calls) == after:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            gradient.ir(x, stage="llvm")
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    gradient, x, limit = wg.grad(waves), np.array([1.0, 2.0]), sys.getrecursionlimit()
    expected = gradient.ir(x, stage="llvm")
    assert sum(map(interrupted, (int(1.7**k) for k in range(6, 21)))) > 10
    assert (gc.isenabled(), sys.getrecursionlimit()) == (True, limit)
    assert gradient.ir(x, stage="llvm") == expected
    with ThreadPoolExecutor(1) as pool:
        assert_allclose(
            pool.submit(gradient, x).result(),
            [(waves(x + step) - waves(x)) / 1e-7 for step in 1e-7 * np.eye(2)],
            rtol=1e-4,
        )
