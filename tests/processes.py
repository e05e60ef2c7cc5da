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
