"""The device tests, and Wengert against JAX on a GPU. PyTorch races too if it has one.

Inputs start on the device, and each timed call waits for its results.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

import numpy as np

from benchmarks import races
from benchmarks.measure import best_times
from benchmarks.report import duration, print_header, print_row, verdict
from wengert.compiler import trees
from wengert.runtime.cuda import devices

JAX, PYTORCH = "benchmarks.peer", "benchmarks.torch_peer"
ROOT = Path(__file__).parent.parent

GOALS = {"jacobian_aos": 3, "jacobian_soa": 3, "newton_100k": 10}
"""JAX's time over ours. The other races have no target on a GPU, and PyTorch has no side in them."""


def missing() -> list[str]:
    """All that keeps the races from running on a GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would leave the others little memory
    lacks = []
    try:
        devices.require_one()
    except (ImportError, RuntimeError) as error:
        lacks.append(str(error))
    try:
        if not import_module(JAX).has_gpu():
            lacks.append("JAX finds no GPU: pip install 'jax[cuda13]'")
    except ImportError:
        lacks.append("JAX is not installed: pip install 'jax[cuda13]'")
    return lacks


def _peers() -> dict[str, ModuleType]:
    peers = {"JAX": import_module(JAX)}
    with suppress(ImportError):
        if (torch := import_module(PYTORCH)).has_gpu():
            peers["PyTorch"] = torch
    return peers


def device() -> str:
    cupy = devices.cupy()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    return f"{name}, CuPy {cupy.__version__}."


def _bind(function, arguments):
    cupy = devices.cupy()
    placed = trees.map_leaves(cupy.asarray, arguments)

    def call():
        results = function(*placed)
        cupy.cuda.runtime.deviceSynchronize()
        return results

    return call


def _run(name: str) -> bool:
    race, goal, everyone = races.RACES[name], GOALS.get(name), list(_peers().values())
    peers, target = everyone if goal else everyone[:1], f"{goal}x" if goal else ""
    arguments = race.arguments()
    ours, theirs = _bind(race.ours, arguments), [peer.bind(race.theirs(peer), arguments) for peer in peers]
    answer = [leaf.get() for leaf in peers[0].leaves(ours())]
    pairs = zip(peers, theirs, strict=True)
    difference = np.max([races.difference_of(answer, peer.leaves(call())) for peer, call in pairs])
    if not difference <= race.tolerance:
        print_row(f"`{name}`", *[""] * (2 + len(everyone)), target, f"{difference:.0e}", "**disagrees**")
        return False
    times = best_times(ours, *theirs)
    ratio, absent = times[1] / times[0], [""] * (len(everyone) - len(peers))
    figures = *map(duration, times), *absent, f"{ratio:.2f}x", target, f"{difference:.0e}"
    print_row(f"`{name}`", *figures, verdict(ratio >= goal) if goal else "")
    return not goal or ratio >= goal


def run_races(names: Iterable[str]) -> list[str]:
    """Prints the table, and gives the names of the races that missed their targets."""
    columns = ["workload", "Wengert", *_peers(), "speed-up on JAX", "target", "answers differ by", "result"]
    print_header("On a GPU", columns)
    return [name for name in names if not _run(name)]


def run_tests() -> bool:
    """Prints the table, and pytest's own report unless every test ran and passed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "--quiet", "--tb=short", f"--junitxml={report}"]
        settings = {"WENGERT_VERIFY": "0", **os.environ}
        done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
        cases = ElementTree.parse(report).findall(".//testcase[@classname!='']") if report.exists() else []
    files = defaultdict(Counter)
    for case in cases:
        tags = {child.tag for child in case}
        outcome = "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        files[case.get("classname").rpartition(".")[2]].update({outcome: 1, "seconds": float(case.get("time"))})
    outcomes = ["passed", "failed", "skipped"]
    print_header("Tests on a GPU", ["file", *outcomes, "time"])
    for name, counts in files.items():
        print_row(f"`{name}`", *(str(counts[outcome]) for outcome in outcomes), duration(counts["seconds"]))
    has_passed = done.returncode == 0 and not any(counts["skipped"] for counts in files.values())
    if not has_passed:
        print(done.stdout, done.stderr, file=sys.stderr)
    return has_passed
