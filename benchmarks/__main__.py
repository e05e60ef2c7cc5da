"""Race Wengert against JAX, check how it scales, and print Markdown. The status is 1 if any target is missed."""

import argparse
import sys
from importlib.util import find_spec

from benchmarks.races import RACES, run_races
from benchmarks.report import environment
from benchmarks.scaling import CHECKS


def main() -> int:
    known = [*RACES, *CHECKS]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(known)}")
    names = list(dict.fromkeys(parser.parse_args().names)) or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(known)}")
    races = [name for name in names if name in RACES]
    if races and find_spec("jax") is None:
        parser.error(f"the races need JAX: run `make benchmark`, or choose from {', '.join(CHECKS)}")

    print(environment(["wengert", "numpy", "llvmlite", *(["jax"] if races else [])]))
    missed = run_races(races) if races else []
    missed += [name for name in names if name in CHECKS and not CHECKS[name]()]
    print(f"\n{len(names) - len(missed)} of {len(names)} at target. Missed: {', '.join(missed) or 'none'}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
