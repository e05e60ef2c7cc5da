import dataclasses
import gc
import os

import pytest

from wengert.runtime.machine import host

os.environ.setdefault("WENGERT_VERIFY", "1")
os.environ.setdefault("WENGERT_CACHE_DIR", "")

_HURRIED = dataclasses.replace(host(), effort=0)


def pytest_addoption(parser):
    parser.addoption("--unhurried", action="store_true", help="compile every program as carefully as any other")


def pytest_collection_finish():
    """Otherwise every full collection walks all of PyTorch and Dask."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def hurried(monkeypatch, pytestconfig):
    """For large programs whose ops are tested elsewhere: all our passes run, unverified, and LLVM takes no pains."""
    if not pytestconfig.getoption("unhurried"):
        monkeypatch.setattr("wengert.compiler.pipeline.host", lambda: _HURRIED)
        monkeypatch.setenv("WENGERT_VERIFY", "0")
