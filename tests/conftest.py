import dataclasses
import datetime
import gc
import os
import random
import subprocess
import zlib

import pytest

from wengert.runtime.machine import host

os.environ.setdefault("WENGERT_VERIFY", "1")
os.environ.setdefault("WENGERT_CACHE_DIR", "")

_HURRIED = dataclasses.replace(host(), effort=0)
CAREFUL_SHARE = 1 / 8
"""Of the tests that ask to be `hurried`. Which they are changes with each commit."""


def pytest_addoption(parser):
    parser.addoption("--unhurried", action="store_true", help="compile every program as carefully as any other")
    parser.addoption("--rotation", metavar="SEED", help="chooses the large programs that are compiled with full care")
    parser.addoption("--part", metavar="K/N", default="1/1", help="runs only one of N parts, each a sample of all")


def _commit_or_date(folder):
    try:
        return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, stderr=subprocess.DEVNULL, text=True)[
            :8
        ]
    except (OSError, subprocess.CalledProcessError):
        return str(datetime.date.today())


def pytest_configure(config):
    inherited = getattr(config, "workerinput", {}).get("rotation")
    config.option.rotation = inherited or config.option.rotation or _commit_or_date(config.rootpath)


def pytest_ignore_collect(collection_path, config):
    """A machine with a device need not have what the other tests import."""
    folder = config.rootpath / "tests" / "gpu"
    is_apart = not (collection_path.is_relative_to(folder) or folder.is_relative_to(collection_path))
    return True if config.option.markexpr == "gpu" and is_apart else None


def pytest_collection_modifyitems(config, items):
    """A test's part depends only on its name."""
    part, parts = map(int, config.option.part.split("/"))
    others = {item for item in items if zlib.crc32(item.nodeid.encode()) % parts != part - 1}
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["rotation"] = node.config.option.rotation


def pytest_report_header(config):
    return f"--rotation {config.option.rotation}"


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    """`--quiet` hides the header."""
    if exitstatus == pytest.ExitCode.TESTS_FAILED:
        terminalreporter.line(f"to compile each test as this run did: {pytest_report_header(config)}")


def pytest_collection_finish():
    """Otherwise every full collection walks all of PyTorch and Dask."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def hurried(monkeypatch, pytestconfig, request):
    """For large programs whose ops are tested elsewhere: all our passes run, unverified, and LLVM takes no pains.

    A share is compiled as a user's program is, and verified. A test's lot depends only on its name and the seed.
    """
    is_careful = random.Random(f"{pytestconfig.option.rotation} {request.node.nodeid}").random() < CAREFUL_SHARE
    if not (is_careful or pytestconfig.option.unhurried):
        monkeypatch.setattr("wengert.compiler.pipeline.host", lambda: _HURRIED)
        monkeypatch.setenv("WENGERT_VERIFY", "0")


@pytest.fixture
def rules_alone(monkeypatch, pytestconfig):
    """For tests of derivative rules at ties and edges: no limit stands in for a rule that is wrong there."""
    if not pytestconfig.option.unhurried:
        monkeypatch.setattr("wengert.compiler.pipeline.Compilation._singular_points", "ignore")
