"""A long search. It prints a small script for each failure, and how many cases got each verdict."""

import argparse
import collections
import faulthandler
import os
import sys

from fuzzing.machines import hurried
from fuzzing.object_model.modules import case
from fuzzing.object_model.oracle import check, reproducer
from fuzzing.object_model.shrinking import shrink


def survey(seed, count):
    verdicts = collections.Counter()
    for number in range(count):
        outcome = check(made := case(f"{seed}/{number}"))
        verdicts[outcome.verdict] += 1
        if outcome.verdict == "FAILED":
            print(f"# seed {seed}, case {number}\n{reproducer(*shrink(made, outcome))}\n", flush=True)
    print(f"# seed {seed}:", ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common()), flush=True)
    return verdicts["FAILED"]


def main():
    parser = argparse.ArgumentParser("python -m fuzzing.object_model", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--count", type=int, default=1000, help="cases for each seed")
    options = parser.parse_args()
    os.environ["WENGERT_CACHE_DIR"] = ""
    faulthandler.enable()
    with hurried():
        sys.exit(sum(survey(seed, options.count) for seed in options.seeds) > 0)


if __name__ == "__main__":
    main()
