"""Fresh Python processes, for what one process cannot show."""

import os
import subprocess
import sys


def start(*arguments, folder=None, **environment):
    settings = {**os.environ, "WENGERT_VERIFY": "", **{name: str(value) for name, value in environment.items()}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder, env=settings, text=True, **pipes)


def output(process, given=""):
    """What it prints, provided that it succeeds."""
    printed, errors = process.communicate(given, timeout=240)
    assert process.returncode == 0, errors
    return printed


def run(*arguments, given="", **options):
    return output(start(*arguments, **options), given)


def call(function, **environment):
    """What a function of a test module prints. It may assert, and whatever it does to its process ends with that."""
    folders = [os.path.dirname(file) for file in (function.__code__.co_filename, __file__)]
    script = (
        f"import sys; sys.path[:0] = {folders}; from {function.__module__} import {function.__name__} as run; run()"
    )
    return run("-c", script, **environment)


def memory():
    """This process's bytes on Linux: of address space, and resident."""
    with open("/proc/self/statm") as file:
        return [int(pages) * os.sysconf("SC_PAGE_SIZE") for pages in file.read().split()[:2]]
