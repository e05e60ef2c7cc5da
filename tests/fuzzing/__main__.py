"""A long search. It prints a line for each case and the whole of each failure, and goes on."""

import argparse
import os
import traceback

from fuzzing.cases import cases
from fuzzing.search import Isolated, search


def survey(check, seeds, count):
    seen = set()

    def report(case):
        if case.digest in seen:
            return
        seen.add(case.digest)
        try:
            verdict = check(case)
        except Exception:
            verdict = f"FAILED{case}\n{traceback.format_exc()}"
        print(f"seed {seed} case {case.digest} {'/'.join(layer.kind for layer in case.layers)}: {verdict}", flush=True)

    for seed in seeds:
        search(cases(), count, report, seed=seed)


def shrink(check, seed, count, digest):
    """Hypothesis makes the same cases again, and only those from the failure on are run."""
    found = []

    def from_failure(case):
        if found or case.digest == digest:
            found.append(True)
            check(case)

    search(cases(), count, from_failure, seed=seed)


def main():
    parser = argparse.ArgumentParser("python -m fuzzing", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--count", type=int, default=500, help="cases for each seed")
    parser.add_argument("--guard-pages", action="store_true", help="crash at any access outside an array")
    parser.add_argument("--shrink", metavar="CASE", help="shrink this failure of the first seed")
    options = parser.parse_args()
    os.environ["WENGERT_CACHE_DIR"] = ""
    with Isolated(options.guard_pages) as check:
        if options.shrink:
            shrink(check, options.seeds[0], options.count, options.shrink)
        else:
            survey(check, options.seeds, options.count)


if __name__ == "__main__":
    main()
