"""A test that takes `cp` runs on the emulator, and under `pytest -m gpu`, on a real device."""

import shutil

import emulator
import pytest
from emulator import kernels, nvrtc

from wengert.compiler import specialisations
from wengert.runtime.cuda import devices


@pytest.fixture(autouse=True)
def _own_code(monkeypatch):
    """Code that has been loaded into one CuPy is of no use to another."""
    monkeypatch.setattr(specialisations, "_shared", {})


@pytest.fixture
def emulated():
    """The emulator's `cupy`. All that it runs must also compile with NVRTC."""
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    kernels.launches.clear()
    if nvrtc.IS_INSTALLED:
        nvrtc.load()
    with emulator.installed() as cupy:
        yield cupy
    for code in {launch.code for launch in kernels.launches} if nvrtc.IS_INSTALLED else ():
        assert "warning" not in nvrtc.compiled(code)


@pytest.fixture(params=["emulator", pytest.param("device", marks=pytest.mark.gpu)])
def cp(request):
    if request.param == "emulator":
        return request.getfixturevalue("emulated")
    try:
        devices.require_one()
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    return devices.cupy()
