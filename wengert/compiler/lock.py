"""One thread compiles at a time."""

import concurrent.futures.thread  # noqa: F401 (for the order of the handlers of a fork)
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wengert.runtime import system

_RECURSION_LIMIT = 20_000

_compiling = threading.RLock()
# A fork waits for a compilation, which would leave the child its locks and its half-run imports. It takes locks in the
# reverse order of these calls, so those that a compilation needs, of `logging` and of thread pools, are taken later.
system.at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


@contextmanager
def compiling() -> Iterator[None]:
    """One compilation at a time, with room for the frontend to recurse as deeply as the user's code does."""
    with _compiling:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        collects = gc.isenabled()
        gc.disable()  # it would scan the growing IR again and again
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()
