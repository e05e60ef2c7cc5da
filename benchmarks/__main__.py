"""Race Wengert against JAX, check how it scales, and print Markdown. The status is 1 if any target is missed."""

import argparse
import sys
from importlib.util import find_spec

from benchmarks import chart, first_calls, gpu, loops, scaling
from benchmarks.kernel_races import kernel_races
from benchmarks.odes import odes
from benchmarks.races import RACES, run_races
from benchmarks.report import environment
from benchmarks.single_calls import single_calls
from benchmarks.singular_points import singular_points
from benchmarks.sparse_fits import sparse_fits

CHECKS = {
    **scaling.CHECKS,
    "programs": first_calls.programs,
    "small_functions": first_calls.small_functions,
    "kernels": kernel_races,
    "numba": loops.numba,
    "odes": odes,
    "single_calls": single_calls,
    "singular_points": singular_points,
    "sparse_fits": sparse_fits,
}
"""Each prints a table, and says whether its target was met, if it has one."""


def main() -> int:
    known, on_gpu = [*RACES, *CHECKS], [*gpu.GOALS, "tests"]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--gpu", action="store_true", help=f"run races on a GPU, by default: {', '.join(on_gpu)}")
    parser.add_argument("--chart", metavar="FILE", help="draw the races against JAX there")
    options = parser.parse_args()
    names = list(dict.fromkeys(options.names)) or (on_gpu if options.gpu else known)
    known = [*RACES, "tests"] if options.gpu else known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(known)}")
    races = [name for name in names if name in RACES]
    if options.gpu:
        if lacks := gpu.missing():
            parser.exit(2, "".join(f"--gpu cannot run: {lack}\n" for lack in lacks))
        print(environment(["wengert", "jax"]), gpu.device())
        missed = gpu.run_races(races) if races else []
        missed += ["tests"] * ("tests" in names and not gpu.run_tests())
        return _summarise([name for name in names if name in on_gpu or name in missed], missed)
    if races and find_spec("jax") is None:
        parser.error(f"the races need JAX: run `make benchmark`, or choose from {', '.join(scaling.CHECKS)}")

    print(environment(["wengert", "numpy", "llvmlite", *(["jax"] if races else [])]))
    ratios = run_races(races) if races else {}
    if ratios and options.chart:
        chart.draw(ratios, options.chart)
    met = {name: ratio >= RACES[name].target for name, ratio in ratios.items()}
    met |= {name: verdict for name in names if name in CHECKS and (verdict := CHECKS[name]()) is not None}
    return _summarise(list(met), [name for name in met if not met[name]])


def _summarise(names: list[str], missed: list[str]) -> int:
    print(f"\n{len(names) - len(missed)} of {len(names)} at target. Missed: {', '.join(missed) or 'none'}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
