"""Generated problems for `root` and `least_squares`, in which every claimed success is checked independently.

Each unknown has an equation from `FAMILIES`, with its own unit, offset and scale. A root is held against the family's
known zeros, and a minimum against the cost around it in extended precision. A problem that starts beside a solution
must succeed. A solver is compiled once for each setting, so a case takes microseconds.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import wengert as wg

PI = np.pi


class Family(NamedTuple):
    """A function of `u`, and of a parameter `a` in [0.1, 0.9]."""

    function: Callable
    zeros: Callable = lambda a: []
    special: tuple = ()
    """Its extrema, poles and jumps."""
    order: int = 1
    """Of its zeros, which bounds the digits that can be had."""
    period: float = np.inf
    is_smooth: bool = True


FAMILIES = {
    "cubic": Family(lambda u, a: u * u * u - a, lambda a: [np.cbrt(a)]),
    "two roots": Family(lambda u, a: u * u - a, lambda a: [a**0.5, -(a**0.5)]),
    "root at zero": Family(lambda u, a: np.arctan(u), lambda a: [0]),
    "double at zero": Family(lambda u, a: u * u, lambda a: [0], order=2),
    "double": Family(lambda u, a: (u * u - a) ** 2, lambda a: [a**0.5, -(a**0.5)], order=2),
    "double in rounding": Family(lambda u, a: u * u - 2 * a * u + a * a, lambda a: [a], order=2),
    "triple": Family(lambda u, a: (u - a) ** 3, lambda a: [a], order=3),
    "noisy": Family(lambda u, a: np.exp(u) - 1 - a / 100, lambda a: [np.log1p(a / 100)]),
    "steep": Family(lambda u, a: np.cbrt(u * u - a), lambda a: [a**0.5, -(a**0.5)], is_smooth=False),
    "logarithm": Family(lambda u, a: np.log(u) + a, lambda a: [np.exp(-a)]),
    "cosine": Family(lambda u, a: np.cos(u) - a, lambda a: [np.arccos(a), -np.arccos(a)], (PI, -PI), period=2 * PI),
    "tangent": Family(lambda u, a: np.tan(u) - a, lambda a: [np.arctan(a)], (PI / 2, -PI / 2), period=PI),
    "lifted sine": Family(lambda u, a: np.sin(u) + 1 + a**3, special=(PI / 2, -PI / 2)),
    "lifted square": Family(lambda u, a: u * u + a**8),
    "pole": Family(lambda u, a: 1 / (u * u - 2), special=(2**0.5,)),
    "double pole": Family(lambda u, a: 1 / (u * u - 2) ** 2 + a, special=(2**0.5,)),
    "jump": Family(lambda u, a: u - 1 + np.where(u < 1, -a, a) / 100, special=(1,), is_smooth=False),
    "kink": Family(lambda u, a: np.abs(u - 1) + a, special=(1,), is_smooth=False),
    "exponential": Family(lambda u, a: np.exp(u)),
    "bell": Family(lambda u, a: np.exp(-u * u)),
    "plateau": Family(lambda u, a: np.tanh(u) - 1 - a),
}


class Setting(NamedTuple):
    solver: str
    is_safeguarded: bool
    sparse: bool
    dtype: str
    unknowns: int


SETTINGS = list(
    itertools.starmap(
        Setting,
        itertools.product(["root", "least_squares"], [True, False], [False, True], ["float64", "float32"], [1, 2]),
    )
)


class Problem(NamedTuple):
    """Each field has an element for each unknown. `x` is `unit * (u + offset)`."""

    family: np.ndarray
    a: np.ndarray
    unit: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    pull: np.ndarray
    """`least_squares` has a second residual, `pull * (u - anchor)`."""
    anchor: np.ndarray


def equations(x, problem):
    u, values = x / problem.unit - problem.offset, np.zeros_like(x)
    for k, family in enumerate(FAMILIES.values()):
        values = np.where(problem.family == k, family.function(u, problem.a), values)
    return problem.scale * values


def residuals(x, problem):
    pulled = problem.pull * (x / problem.unit - problem.offset - problem.anchor)
    return equations(x, problem), problem.scale * pulled


def solve(setting, start, problem):
    if setting.solver == "root":
        return wg.root(equations, start, (problem,), line_search=setting.is_safeguarded, sparse=setting.sparse)
    method = "lm" if setting.is_safeguarded else "gn"
    return wg.least_squares(residuals, start, (problem,), method=method, sparse=setting.sparse)


def draw(random, setting):
    """One unknown: its start, its fields of a problem, and whether it is sure to be solved."""
    k, a = random.integers(len(FAMILIES)), random.uniform(0.1, 0.9)
    family, digits = list(FAMILIES.values())[k], np.finfo(setting.dtype).precision
    most = (100 if digits > 6 else 12) / (1 if setting.solver == "root" else 2)
    unit, scale = 10 ** (random.uniform(-most, most, 2) * random.choice([0, 0.1, 1], 2))
    offset = random.choice([0, 10 ** random.uniform(0, digits / 2)], p=[0.8, 0.2])
    pull = random.choice([0, 10 ** random.uniform(-2, 0)]) if setting.solver == "least_squares" else 0
    zeros, beside = family.zeros(a), random.choice([-1, 1]) * 10 ** random.uniform(-digits, 0)
    where = random.choice(["near", "near", "at", "special", "beside", "anywhere", "far"])
    if where in ("near", "at") and zeros:
        u = random.choice(zeros) + (where == "near") * random.uniform(-0.05, 0.05)
    elif where in ("special", "beside"):
        u = random.choice([0, *family.special]) + (where == "beside") * beside
    else:
        u = random.normal() * (10 ** random.uniform(0, digits / 2) if where == "far" else 2)
    anchor = u if random.random() < 0.5 else random.normal()
    is_simple = family.order == 1 and family.is_smooth and (family is not FAMILIES["noisy"] or setting.unknowns == 1)
    is_sure = where in ("near", "at") and bool(zeros) and is_simple and (pull == 0 or anchor == u)
    return unit * (u + offset), (k, a, unit, offset, scale, pull, anchor), is_sure


def is_solution(setting, start, x, problem):
    """For one unknown."""
    _, a, unit, offset, _, pull, anchor = map(np.longdouble, problem)
    family, eps = list(FAMILIES.values())[problem.family], np.finfo(setting.dtype).eps
    first, u = start / unit - offset, x / unit - offset
    if (x == start or setting.unknowns > 1) and not np.any(residuals(x, problem)):  # nothing shows that it underflowed
        return True
    slack = 1024 * eps * max(offset, abs(first), min(abs(u), eps**-0.5))
    slack += (family.order > 1) * eps**0.5 * abs(first)
    if setting.solver == "root":
        for zero in family.zeros(a):
            gap = abs(u - zero) % family.period
            if min(gap, family.period - gap) <= slack + eps ** (1 / (family.order + 1)):
                return True
        sizes = np.abs(family.function(u + slack * np.array([0, -1, 1]), a))
        return slack < 0.5 and 4 * sizes[0] < min(sizes[1:])  # it is a zero, but for what the last digits of `x` blur
    around = u + (slack + 2 * eps**0.25 * max(1, (pull > 0) * abs(u - anchor))) * np.outer(
        np.linspace(-1, 1, 65), [1, 1 / 8, 1 / 64, 1 / 512]
    )
    costs = family.function(around, a) ** 2 + (pull * (around - anchor)) ** 2
    signs = [1] if setting.unknowns == 1 else [1, -1]  # beside rows of another scale, the cost cannot show a maximum
    return any(np.any(np.fmin.reduce(s * costs[1:-1]) < np.fmin(s * costs[0], s * costs[-1])) for s in signs)


def survey(setting, seed, count, solve=solve):
    """The verdict on each case, with what shows it."""
    random = np.random.default_rng([seed, SETTINGS.index(setting)])
    drawn = [[draw(random, setting) for _ in range(setting.unknowns)] for _ in range(count)]
    starts, fields, are_sure = (np.array([[each[k] for each in case] for case in drawn]) for k in range(3))
    families, *numbers = np.moveaxis(fields, 2, 0)
    starts, problems = starts.astype(setting.dtype), Problem(families.astype(int), *np.array(numbers, setting.dtype))
    for start, problem, is_sure in zip(starts, map(Problem, *problems), are_sure.all(1), strict=True):
        result = solve(setting, start, problem)
        if result.success:
            with np.errstate(all="ignore"):
                checks = map(is_solution, itertools.repeat(setting), start, result.x, map(Problem, *problem))
                verdict = "solved" if all(checks) else "FALSE SUCCESS"
        else:
            verdict = "FALSE FAILURE" if is_sure else "failed"
        yield verdict, ([list(FAMILIES)[k] for k in problem.family], start, problem, result)


def main():
    parser = argparse.ArgumentParser("python -m fuzzing.solvers", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--count", type=int, default=500, help="cases for each seed and setting")
    options, totals = parser.parse_args(), Counter()
    np.set_printoptions(floatmode="unique", linewidth=1000)
    for setting, seed in itertools.product(SETTINGS, options.seeds):
        for verdict, case in survey(setting, seed, options.count):
            totals[verdict] += 1
            if verdict.isupper():
                print(f"seed {seed} {setting}: {verdict}", *case, flush=True)
    print(dict(totals))
    return any(verdict.isupper() for verdict in totals)


if __name__ == "__main__":
    raise SystemExit(main())
