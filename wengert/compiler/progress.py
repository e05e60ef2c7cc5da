"""A line on the terminal that says what a long compilation is doing. A file or a pipe gets nothing."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.5
_ERASE = "\r\x1b[K"


@contextmanager
def shown(label: str) -> Iterator[None]:
    """While this is open and has been for some time, show the `activity`. The line is erased at the end."""
    stream, start, is_over = sys.stderr, time.perf_counter(), threading.Event()
    if not getattr(stream, "isatty", bool)():
        yield
        return

    def show() -> None:
        if is_over.wait(QUIET_SECONDS):
            return
        while not is_over.is_set():
            line = f"wengert: compiling {label}, {time.perf_counter() - start:.0f} s: {activity.describe()}"
            print(_ERASE + line[: shutil.get_terminal_size().columns - 1], end="", file=stream, flush=True)
            is_over.wait(_REFRESH_SECONDS)
        print(_ERASE, end="", file=stream, flush=True)

    thread = threading.Thread(target=show, name="wengert progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


class _Activity:
    """What the compiler is doing. One thread compiles at a time."""

    describe: Callable[[], str] = staticmethod(str)


activity = _Activity()
