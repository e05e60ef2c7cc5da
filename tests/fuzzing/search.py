"""Runs checks under Hypothesis, in this process or in one that may crash."""

import collections
import faulthandler
import functools
import gc
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.configuration import set_hypothesis_home_dir

from fuzzing import guard_pages
from fuzzing.checks import check

PATIENCE = 120
"""Seconds before a case counts as a hang."""


def search(strategy, count, check=check, *, seed=0, shrinks=True):
    """Gives how many cases got each verdict of `check`, or raises its failure on the smallest case found."""
    verdicts = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink][: 1 + shrinks],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )
    @hypothesis.given(strategy)
    def run(case):
        if repr(case) not in verdicts:  # many choices lead to the same case, above all in shrinking
            verdicts[repr(case)] = check(case)

    with tempfile.TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        run()
    return collections.Counter(verdicts.values())


_arena = functools.cache(guard_pages.install)


def _check_in_worker(case, guarded):
    faulthandler.enable()
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    try:
        if not guarded:
            return check(case)
        _arena().reset(at_end=case.seed % 3 != 1)
        return check(case, _arena().place)
    except Exception:
        if guarded and _arena().is_exhausted:
            return "too large for guard pages"
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()
        gc.collect()
        gc.freeze()  # what survives is mostly modules, and need not be scanned after each compilation


class Isolated:
    """A check in another process, so that a crash or a hang is a failure like any other, and shrinks."""

    def __init__(self, guarded=False, prepare=None):
        """That process calls `prepare` first."""
        self.guarded, self.prepare, self.pool = guarded, prepare, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.pool:
            self.pool.shutdown()

    def __call__(self, case):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), self.prepare)
        try:
            return self.pool.submit(_check_in_worker, case, self.guarded).result()
        except BrokenProcessPool:
            self.pool = None
            raise AssertionError("the process crashed or hung") from None
