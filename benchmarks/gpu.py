"""Wengert against JAX and PyTorch on a GPU. Inputs start on the device, and each timed call waits for its results."""

import os
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module

import numpy as np

from benchmarks import races
from benchmarks.measure import best_times
from benchmarks.report import duration, print_header, print_row, verdict
from wengert.runtime.cuda import devices

TOLERANCE = 1e-8
"""The solvers stop at different steps."""
PEERS = {
    "benchmarks.peer": ("JAX", "pip install 'jax[cuda13]'"),
    "benchmarks.torch_peer": ("PyTorch", "install its build for CUDA"),
}

RACES = {
    "jacobian_aos": replace(races.RACES["jacobian_aos"], target=3),
    "jacobian_soa": replace(races.RACES["jacobian_soa"], target=3),
    "newton_100k": replace(races.RACES["newton_100k"], target=10),
}


def missing() -> list[str]:
    """All that keeps the races from running on a GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would leave the others little memory
    lacks = []
    try:
        devices.require_one()
    except (ImportError, RuntimeError) as error:
        lacks.append(str(error))
    for module, (name, remedy) in PEERS.items():
        try:
            if not import_module(module).has_gpu():
                lacks.append(f"{name} finds no GPU: {remedy}")
        except ImportError:
            lacks.append(f"{name} is not installed: {remedy}")
    return lacks


def device() -> str:
    cupy = devices.cupy()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    return f"{name}, CuPy {cupy.__version__}."


def _bind(function, arguments):
    cupy = devices.cupy()
    placed = [cupy.asarray(argument) for argument in arguments]

    def call():
        results = function(*placed)
        cupy.cuda.runtime.deviceSynchronize()
        return results

    return call


def _run(name: str) -> bool:
    race, peers = RACES[name], list(map(import_module, PEERS))
    arguments, target = race.arguments(), f"{race.target:g}x"
    ours, theirs = _bind(race.ours, arguments), [peer.bind(race.theirs(peer), arguments) for peer in peers]
    answer = [leaf.get() for leaf in peers[0].leaves(ours())]
    pairs = zip(peers, theirs, strict=True)
    difference = np.max([races.difference_of(answer, peer.leaves(call())) for peer, call in pairs])
    if not difference <= TOLERANCE:
        print_row(f"`{name}`", "", "", "", "", target, f"{difference:.0e}", "**disagrees**")
        return False
    times = best_times(ours, *theirs)
    ratio = times[1] / times[0]
    figures = *map(duration, times), f"{ratio:.2f}x", target, f"{difference:.0e}"
    print_row(f"`{name}`", *figures, verdict(ratio >= race.target))
    return ratio >= race.target


def run_races(names: Iterable[str]) -> list[str]:
    """Prints the table, and gives the names of the races that missed their targets."""
    columns = ["workload", "Wengert", "JAX", "PyTorch", "speed-up on JAX", "target", "answers differ by", "result"]
    print_header("On a GPU", columns)
    return [name for name in names if not _run(name)]
