"""The thread pool and the GIL."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wengert as wg

SCRIPT = """
import hashlib, os
import numpy as np
import wengert as wg

def job(x):
    return np.sum(np.sin(x)), np.sum(np.exp(x), axis=0), np.tanh(x)

def digest():
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in compiled(x))).hexdigest()

compiled, x = wg.jit(job), np.random.default_rng(0).normal(size=(20_003, 40))
first = digest()
child = os.fork()
if child == 0:
    os._exit(digest() != first)
print(first, os.waitpid(child, 0)[1])
"""


def run_script(tmp_path, threads):
    path = tmp_path / "job.py"
    path.write_text(SCRIPT)
    environment = {**os.environ, "WENGERT_NUM_THREADS": threads}
    return subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_results_have_the_same_bits_for_any_thread_count_and_after_a_fork(tmp_path):
    outputs = {run_script(tmp_path, threads).stdout for threads in ("1", "2", "5")}
    (output,) = outputs
    assert output.endswith(" 0\n")


def test_a_bad_thread_count_is_reported(tmp_path):
    assert "WENGERT_NUM_THREADS must be a whole number" in run_script(tmp_path, "many").stderr


def test_python_threads_call_and_compile_at_once():
    def slope(x):
        return np.sum(np.sin(x) ** 2)

    gradient = wg.grad(slope)

    def work(seed):
        x = np.random.default_rng(seed).normal(size=100_000 + seed % 2)
        for _ in range(10):
            assert_allclose(gradient(x), np.sin(2 * x), atol=1e-14)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_a_long_call_releases_the_gil():
    def spin(flag, limit):
        """Counts until another thread sets the flag. The index is data, so that the flag is read on every trip."""
        trips = 0
        while trips < limit and flag[flag[0] * trips % 2] == 0:
            trips += 1
        return trips

    compiled, flag, limit = wg.jit(spin), np.zeros(2, np.int64), 2_000_000_000
    assert compiled(flag, 10) == 10
    timer = threading.Timer(0.05, flag.fill, [1])
    timer.start()
    assert compiled(flag, limit) < limit
    timer.join()
