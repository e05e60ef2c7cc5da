"""Each example runs as a user would run it, from another directory. The examples check their own answers."""

import subprocess
import sys
from pathlib import Path

import matplotlib.font_manager  # noqa: F401 (a first import may report on stderr that it is building its cache)
import pytest
from oracles import thorough

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
SLOW = {"backward_modes", "hutchinson", "inverse_kinematics", "population_kinetics", "pose_graph", "vectorized_roots"}


@pytest.mark.parametrize(
    "example", [thorough(x) if x.stem in SLOW else x for x in EXAMPLES], ids=lambda path: path.stem
)
def test_example_runs_without_warnings(example, tmp_path):
    plots = [tmp_path / "plot.png"] if "matplotlib" in example.read_text() else []
    run = subprocess.run([sys.executable, "-W", "error", example, *plots], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout
    assert all(plot.read_bytes().startswith(b"\x89PNG") for plot in plots)
