"""Run with `lit lit_tests`. The tools come from the environment that lit itself is installed in."""

import os
import sysconfig
from importlib.metadata import entry_points

import lit.formats

config = globals()["config"]  # lit provides it
config.name = "wengert"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".py"]
config.excludes = ["Output", "lit.cfg.py"]
config.test_source_root = os.path.dirname(__file__)
if entry_points(group="xdsl.universe", name="wengert"):  # as `make test` installs it
    config.available_features.add("entry-point")
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), config.environment["PATH"]])
config.environment["PYTHONPATH"] = os.path.dirname(config.test_source_root)  # this checkout, not an installed one
