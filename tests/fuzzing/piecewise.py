"""Generated nests of `max`, `min` and `abs`, differentiated where all their kinks meet.

Such a function is linear on each of some cones around that point. If the pieces are all the same, it must get their
slope. Otherwise it must keep the conventions, however narrow the cone that differs.
"""

import argparse
from collections import Counter

import numpy as np

import wengert as wg
from fuzzing.machines import hurried
from fuzzing.singular import plain_conventions

LEAVES = {
    "x[{i}]": lambda a, b: a,
    "-x[{i}]": lambda a, b: -a,
    "x[{i}] - x[{j}]": lambda a, b: a - b,
    "x[{i}] - 2 * x[{j}]": lambda a, b: a - 2 * b,
}
NODES = {
    "np.maximum({a}, {b})": lambda a, b: np.maximum(a, b),
    "np.minimum({a}, {b})": lambda a, b: np.minimum(a, b),
    "np.maximum({a}, 0)": lambda a, b: np.maximum(a, 0),
    "np.minimum({a}, 0)": lambda a, b: np.minimum(a, 0),
    "max({a}, {b})": lambda a, b: max(a, b),
    "min({a}, {b})": lambda a, b: min(a, b),
    "abs({a})": lambda a, b: abs(a),
    "({a} + {b})": lambda a, b: a + b,
}
DIRECTIONS = 2000
"""In which a function must be linear to count as smooth."""


def nest(random, size, depth):
    """Its text, and the function of `size` numbers."""
    if not depth:
        (i, j), text = random.choice(size, 2, replace=False).tolist(), random.choice(list(LEAVES))
        leaf = LEAVES[text]
        return text.format(i=i, j=j), lambda x: leaf(x[i], x[j])
    (a, first), (b, second) = nest(random, size, depth - 1), nest(random, size, random.integers(depth))
    node = NODES[text := random.choice(list(NODES))]
    return text.format(a=a, b=b), lambda x: node(first(x), second(x))


def survey(seed, count):
    """The verdict on each of `count` functions, at the origin and at another centre, and what shows it."""
    random = np.random.default_rng(seed)
    size = int(random.integers(2, 6))
    texts, functions = zip(*(nest(random, size, random.integers(2, 4)) for _ in range(count)), strict=True)

    def together(x, centre):
        return np.array([function(x - centre) for function in functions])

    steps, origin = random.normal(size=(DIRECTIONS, size)), np.zeros(size)
    values = np.array([together(step, origin) for step in steps])
    slopes = np.linalg.lstsq(steps, values, rcond=None)[0]
    are_linear = np.max(abs(steps @ slopes - values), axis=0) < 1e-9
    with plain_conventions():
        conventions = wg.jacfwd(together)(origin, origin)
    jacobian = wg.jacfwd(together)
    for centre in (origin, np.full(size, random.normal())):
        rows = zip(texts, are_linear, jacobian(centre, centre), slopes.T, conventions, strict=True)
        for text, is_linear, found, slope, convention in rows:
            if is_linear:
                yield "right" if np.allclose(found, slope) else "WRONG", (text, centre, found, slope)
            else:
                yield "kept" if np.array_equal(found, convention) else "CHANGED", (text, centre, found, convention)


def main():
    parser = argparse.ArgumentParser("python -m fuzzing.piecewise", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+", help="each makes one program")
    parser.add_argument("--count", type=int, default=60, help="functions for each seed")
    options, totals = parser.parse_args(), Counter()
    with hurried():
        for seed in options.seeds:
            for verdict, case in survey(seed, options.count):
                totals[verdict] += 1
                if verdict.isupper():
                    print(f"seed {seed}: {verdict}", *case, flush=True)
    print(dict(totals))
    return any(verdict.isupper() for verdict in totals)


if __name__ == "__main__":
    raise SystemExit(main())
