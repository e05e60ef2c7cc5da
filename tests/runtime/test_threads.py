"""The thread pool and the GIL."""

import gc
import hashlib
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import processes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import define

import wengert as wg
from wengert.compiler.lock import compiling


def sums(x, bins):
    counts = np.zeros(7)
    np.add.at(counts, bins, np.sin(x[:, 0]))
    return np.sum(np.sin(x)), np.sum(np.exp(x), axis=0), np.tanh(x), counts


def shared(w, x, bins):
    """Its gradient adds into `w` from every sample, by products and by index."""
    return np.sum(wg.vmap(lambda row, k: np.sum(np.tanh(row @ w)) * np.sin(w[k, 0]))(x, bins))


def chunked(w, x):
    return np.sum(wg.vmap(lambda row: np.sum(np.tanh(row @ w)))(x))


def fit(x):
    return wg.vmap(lambda a: wg.root(lambda z: z**3 + z - a, 0.0).x)(x[:, 0])


def digests():
    rng = np.random.default_rng(0)
    x, bins = rng.normal(size=(20_003, 40)), rng.integers(7, size=20_003)
    narrow, wide = rng.normal(size=(40, 2)), rng.normal(size=(40, 32))
    calls = [(wg.jit(sums), x, bins), (wg.grad(shared), narrow, x, bins), (wg.grad(chunked), wide, x), (wg.jit(fit), x)]

    def digest():
        results = [function(*args) for function, *args in calls]
        return hashlib.sha256(b"".join(part.tobytes() for part in (*results[0], *results[1:]))).hexdigest()

    first = digest()
    assert digest() == first
    if hasattr(os, "fork"):
        if (child := os.fork()) == 0:
            os._exit(digest() != first)
        assert os.waitpid(child, 0)[1] == 0
    print(first)


def test_results_have_the_same_bits_for_any_thread_count_and_after_a_fork(tmp_path):
    assert len({processes.call(digests, WENGERT_NUM_THREADS=n, WENGERT_CACHE_DIR=tmp_path) for n in (1, 3)}) == 1


def test_a_bad_thread_count_is_reported():
    script = "import numpy as np, wengert as wg; wg.jit(np.sin)(np.ones(10**6))"
    assert (
        "WENGERT_NUM_THREADS must be a whole"
        in processes.start("-c", script, WENGERT_NUM_THREADS="many").communicate()[1]
    )


def test_eight_threads_call_and_compile_at_once():
    gradient, together = wg.grad(lambda x: np.sum(np.sin(x) ** 2)), threading.Barrier(8)

    def work(seed):
        x = np.random.default_rng(seed).normal(size=100_000 + seed % 2)
        own = define(f"def program(x, k):\n    return x[k] * {seed}")
        together.wait()
        for k in range(5):
            assert_allclose(gradient(x), np.sin(2 * x), atol=1e-14)
            assert wg.jit(own)(x, k) == x[k] * seed
            with pytest.raises(IndexError, match=f"index {10**6 + seed} is"):
                wg.jit(own)(x, 10**6 + seed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert gradient.cache_info().compiles == 2


def forks():
    x, limit, done = np.linspace(0, 1, 200_000), sys.getrecursionlimit(), threading.Event()

    def child_works():
        if (child := os.fork()) == 0:
            with ThreadPoolExecutor(1) as pool:
                is_right = np.allclose(pool.submit(wg.jit(lambda x: np.cos(x)), x).result(), np.cos(x))
            os._exit(not (is_right and gc.isenabled() and sys.getrecursionlimit() == limit))
        return os.waitpid(child, 0)[1] == 0

    def compile_and_run():
        with compiling():
            started.set()
            sines.compile(x)
            with ThreadPoolExecutor(1) as pool:  # as for a long text
                pool.submit(int).result()
        while not done.is_set():
            sines(x)

    sines, started = wg.jit(np.sin), threading.Event()
    (other := threading.Thread(target=compile_and_run)).start()
    started.wait()
    outcomes = [child_works() for _ in range(4)]
    done.set()
    other.join()
    assert all(outcomes)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_fork_while_another_thread_compiles_or_runs():
    processes.call(forks, WENGERT_NUM_THREADS=3)


def squared_sines(x):
    return np.sum(np.sin(x) ** 2)


def test_a_spawned_process_runs_a_function_on_its_own_threads(monkeypatch):
    monkeypatch.setenv("WENGERT_NUM_THREADS", "2")
    gradient, x = wg.grad(squared_sines), np.linspace(0, 1, 200_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(gradient, x).result(), gradient(x))


def test_a_long_call_releases_the_gil():
    def spin(flag, limit):
        """Counts until another thread sets the flag. The index is data, so that the flag is read on every iteration."""
        iterations = 0
        while iterations < limit and flag[flag[0] * iterations % 2] == 0:
            iterations += 1
        return iterations

    compiled, flag, limit = wg.jit(spin), np.zeros(2, np.int64), 2_000_000_000
    assert compiled(flag, 10) == 10
    timer = threading.Timer(0.05, flag.fill, [1])
    timer.start()
    assert compiled(flag, limit) < limit
    timer.join()
