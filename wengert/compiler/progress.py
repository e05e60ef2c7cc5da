"""A line on the terminal that says what a long compilation is doing. A file or a pipe gets nothing."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.5


@contextmanager
def shown(label: str) -> Iterator[None]:
    """While this is open and has been for some time, show the `activity`. The line is erased at the end."""
    stream, start, is_over = sys.stderr, time.perf_counter(), threading.Event()
    if not getattr(stream, "isatty", bool)():
        yield
        return

    def overwrite(line: str) -> None:
        """With no escape codes, which a console on Windows may print as they are."""
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{line:{width}.{width}}\r", end="", file=stream, flush=True)

    def show() -> None:
        if is_over.wait(QUIET_SECONDS):
            return
        while not is_over.is_set():
            overwrite(f"wengert: compiling {label}, {time.perf_counter() - start:.0f} s: {activity.describe()}")
            is_over.wait(_REFRESH_SECONDS)
        overwrite("")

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
