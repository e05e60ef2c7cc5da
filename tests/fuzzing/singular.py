"""Generated functions that are smooth where their parts are not, differentiated exactly there.

A program puts one or two `PARTS` among ordinary code, under one transform. Its units, offsets and weights are
arguments, so one compilation serves many cases. A derivative is held against high-precision differences of the parts'
smooth twins. At a true kink it must be what the plain conventions give, and at a regular point have their very bits.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import mpmath as mp
import numpy as np

import wengert as wg
from wengert.passes.tensor.autodiff.expand import SingularPoints


class Part(NamedTuple):
    """A function of `s` and `t` that meets a singular point where both are 0."""

    function: Callable
    twin: Callable | None = None
    """The same near that point, for mpmath. A true kink or jump has none."""
    order: int = 2
    """How often it is differentiable."""
    guard: float = 0
    """Its threshold or tolerance."""
    is_steep: bool = False
    jumps: bool = False
    """Either makes its chords infinite, so that NaN is as good as the convention."""
    always_ties: bool = False
    """Whether regular points have a tie too. They then run other code, which may round otherwise."""
    cancels: bool = False
    """Whether its values lose all their digits near the point."""

    @property
    def hides_kinks(self):
        """Whether its guard or its noise may leave no step at which another part's kink shows clearly."""
        return self.guard >= 1e-8 or self.cancels


def norm(s, t):
    return np.linalg.norm(np.array([s, t]))


def radial(profile):
    return lambda s, t: profile(mp.hypot(s, t))


def by_sign(s, t):
    if s > 0:
        return np.exp(s) - 1 + t
    return np.expm1(s) + t if s < 0 else t


def turned(s, t):
    angle = norm(s, t)
    return 1.0 if angle < 1e-8 else np.cos(angle) + np.sin(angle) * (s - 2 * t) / angle


def sorted_sum(s, t):
    low, middle, high = np.sort(np.array([s, t, s - t]))
    return np.exp(low) + np.exp(middle) + np.exp(high)


def exponential(s, t):
    values, vectors = np.linalg.eigh(np.array([[1 + s, t], [t, 1 - s]]))
    return ((vectors * np.exp(values)) @ vectors.T)[0].sum()


def polar(s, t):
    u, _, vt = np.linalg.svd(np.array([[1 + s, t], [s, 1 - t]]))
    return (u @ vt)[1, 0]


def newton(s, t):
    y = 1.0
    while abs(y * y - 1 - np.tanh(s) / 2) > 1e-6:
        y = (y + (1 + np.tanh(s) / 2) / y) / 2
    return y + t


def leap(s, t):
    y = 0.0
    while abs(y + np.tanh(s) * y * y / 16 - 2 - np.tanh(t)) > 1e-12:
        y -= (y + np.tanh(s) * y * y / 16 - 2 - np.tanh(t)) / (1 + np.tanh(s) * y / 8)
    return y


def contraction(s, t):
    y = 0.0
    for _ in range(200):
        if abs((new := y / 4 + np.sin(s) + np.sin(t)) - y) < 1e-14:
            break
        y = new
    return y


def slow_contraction(s, t):
    y = 0.0
    while abs(np.sin(s) + t / 2 - 0.67 * np.sin(y) - y) > 1e-8:
        y = np.sin(s) + t / 2 - 0.67 * np.sin(y)
    return y


def by_weight(f):
    """At a weight of zero, the inner convention is right by chance."""
    return wg.jit(lambda x, case: wg.jacrev(lambda a: wg.grad(lambda y: a * f(y, case))(x))(0 * case.scale))


def by_columns(f):
    def column(x, case, place):
        return wg.jacfwd(lambda t: wg.grad(f)(np.where(np.arange(len(x)) == place, t, x), case))(x[place])

    return wg.jit(lambda x, case: wg.vmap(column, in_axes=(None, None, 0))(x, case, np.arange(len(x))))


PARTS = {
    "squared norm": Part(lambda s, t: np.exp(s - norm(s, t) ** 2), lambda s, t: mp.exp(s - s * s - t * t)),
    "cosine of norm": Part(lambda s, t: np.cos(norm(s, t)), radial(mp.cos)),
    "matern": Part(lambda s, t: (1 + norm(s, t)) * np.exp(-norm(s, t)), radial(lambda r: (1 + r) * mp.exp(-r))),
    "cubed norm": Part(lambda s, t: (s * s + t * t) ** 1.5 + s, lambda s, t: s),
    "rotation": Part(turned, lambda s, t: mp.cos(mp.hypot(s, t)) + mp.sinc(mp.hypot(s, t)) * (s - 2 * t), guard=1e-8),
    "padded": Part(
        lambda s, t: np.sin(norm(s, t)) * s / np.maximum(norm(s, t), 1e-12),
        lambda s, t: s * mp.sinc(mp.hypot(s, t)),
        guard=1e-12,
    ),
    "symlog": Part(lambda s, t: np.sign(s) * np.log1p(abs(s)), lambda s, t: s, order=1),
    "odd": Part(lambda s, t: np.sign(s) * np.tanh(abs(s)) * np.exp(t), lambda s, t: mp.tanh(s) * mp.exp(t)),
    "copysign": Part(lambda s, t: np.copysign(np.arctan(abs(s)), s), lambda s, t: mp.atan(s)),
    "log cosh": Part(lambda s, t: abs(s) + np.log1p(np.exp(-2 * abs(s))), lambda s, t: mp.log(2 * mp.cosh(s))),
    "softplus": Part(lambda s, t: np.maximum(s, 0) + np.log1p(np.exp(-abs(s))), lambda s, t: mp.log1p(mp.exp(s))),
    "by sign": Part(by_sign, lambda s, t: mp.expm1(s) + t),
    "shortcut": Part(lambda s, t: 1.0 if s == 0 else np.expm1(s) / s, lambda s, t: mp.hyp1f1(1, 2, s)),
    "cancelling": Part(
        lambda s, t: np.where(s == 0, 0, (1 - np.cos(s)) / s), lambda s, t: s * mp.sinc(s / 2) ** 2 / 2, cancels=True
    ),
    "threshold": Part(
        lambda s, t: np.where(abs(s) < 1e-7, 1, np.sin(s) / s) + t, lambda s, t: mp.sinc(s) + t, guard=1e-7
    ),
    "series": Part(
        lambda s, t: 1 + s / 2 + s * s / 6 if abs(s) < 1e-5 else np.expm1(s) / s,
        lambda s, t: mp.hyp1f1(1, 2, s),
        guard=1e-5,
    ),
    "divided difference": Part(
        lambda s, t: np.exp(s) if s == t else np.exp(t) * np.expm1(s - t) / (s - t),
        lambda s, t: mp.exp(t) * mp.hyp1f1(1, 2, s - t),
    ),
    "skipped term": Part(
        lambda s, t: np.cos(t) + (s * np.exp(t) if s else 0.0), lambda s, t: mp.cos(t) + s * mp.exp(t)
    ),
    "root of square": Part(lambda s, t: np.sqrt(s**4 + 2 * (s * t) ** 2 + t**4) + t, lambda s, t: s * s + t * t + t),
    "cubed root": Part(lambda s, t: np.cbrt(s) ** 3 * np.exp(t), lambda s, t: s * mp.exp(t)),
    "signed power": Part(lambda s, t: np.sign(s) * abs(s) ** 2.5 + t, lambda s, t: t, order=1),
    "both extremes": Part(
        lambda s, t: np.exp(np.maximum(s, t)) + np.exp(np.minimum(s, t)), lambda s, t: mp.exp(s) + mp.exp(t)
    ),
    "python extremes": Part(lambda s, t: np.sin(max(s, t)) + np.sin(min(s, t)), lambda s, t: mp.sin(s) + mp.sin(t)),
    "two relus": Part(lambda s, t: np.expm1(np.maximum(s, 0)) + np.expm1(np.minimum(s, 0)), lambda s, t: mp.expm1(s)),
    "nested extremes": Part(
        lambda s, t: np.minimum(np.maximum(s, t), s) * np.exp(t), lambda s, t: s * mp.exp(t), always_ties=True
    ),
    "middle": Part(
        lambda s, t: np.max(np.array([s, t, -t])) + np.min(np.array([-s, -t, t])) + np.sin(s), lambda s, t: mp.sin(s)
    ),
    "sort": Part(sorted_sum, lambda s, t: mp.exp(s) + mp.exp(t) + mp.exp(s - t)),
    "wrapped": Part(lambda s, t: np.sin(2 * np.pi * (s % 1)), lambda s, t: mp.sin(2 * mp.pi * s)),
    "polar form": Part(
        lambda s, t: np.hypot(s, t) * np.cos(np.arctan2(t, s) - 1), lambda s, t: s * mp.cos(1) + t * mp.sin(1)
    ),
    "eigh": Part(
        exponential, lambda s, t: mp.e * (mp.cosh(r := mp.hypot(s, t)) + (s + t) * mp.sinc(1j * r).real), guard=1e-8
    ),
    "svd": Part(polar, lambda s, t: (s - t) / mp.hypot(2 + s - t, s - t), guard=1e-8),
    "newton": Part(newton, lambda s, t: mp.sqrt(1 + mp.tanh(s) / 2) + t, guard=1e-6),
    "contraction": Part(contraction, lambda s, t: 4 * (mp.sin(s) + mp.sin(t)) / 3, guard=1e-14),
    "leap": Part(
        leap, lambda s, t: 2 * (2 + mp.tanh(t)) / (1 + mp.sqrt(1 + mp.tanh(s) * (2 + mp.tanh(t)) / 4)), guard=1e-12
    ),
    "ramp": Part(lambda s, t: np.where(s > 0, s, 0) + t),
    "leaky": Part(lambda s, t: s if s > 0 else 0.9 * s),
    "step": Part(lambda s, t: np.sign(s) + np.sign(t) * abs(t), jumps=True),
    "hole": Part(lambda s, t: np.where(s == 0, 1, s), jumps=True),
    "cone": Part(lambda s, t: s * t / norm(s, t) if norm(s, t) > 0 else 0.0),
    "cusp": Part(lambda s, t: np.sign(s) * np.sqrt(abs(s)), is_steep=True),
    "entropy": Part(lambda s, t: s * np.log(abs(s)) if s else 0.0, is_steep=True),
    "three ways": Part(lambda s, t: max(s, t, -s - t)),
    "direction": Part(lambda s, t: s / (norm(s, t) or 1e-9), jumps=True),
    "normalised": Part(lambda s, t: s / max(norm(s, t), 1e-12), lambda s, t: s / mp.mpf(1e-12), order=1, jumps=True),
    "floor": Part(lambda s, t: np.floor(s) * (1 + t), jumps=True),
    "slow contraction": Part(slow_contraction, lambda s, t: (s + t / 2) / 1.67, guard=1e-8),
}
OUTER = [lambda m, y: y, lambda m, y: m.exp(y / 2), lambda m, y: y * y + y]
"""What is done with a part. `m` is NumPy or mpmath."""
TRANSFORMS = {
    "forward": wg.jacfwd,
    "reverse": wg.grad,
    "forward over reverse": wg.hessian,
    "reverse over reverse": lambda f: wg.jacrev(wg.grad(f)),
    "forward over forward": lambda f: wg.jacfwd(wg.jacfwd(f)),
}
MIXED = {1: by_weight, 2: by_columns}
"""For each order, a transform with the same result, whose outer derivative does not move all of the inner point."""
TOLERANCES = {("float64", 1): 1e-3, ("float64", 2): 1e-3, ("float32", 1): 2e-2, ("float32", 2): 5e-2}


class Program(NamedTuple):
    parts: tuple[str, ...]
    outer: int
    transform: str
    dtype: str
    is_batched: bool
    has_giant: bool = False
    """Whether a fourth element has a smooth term of its own, up to 1e30 times as large as the rest."""
    is_mixed: bool = False
    """Whether one of `MIXED` stands in for the transform."""

    @property
    def order(self):
        return 1 + ("over" in self.transform)

    @property
    def is_smooth(self):
        return all(PARTS[name].twin for name in self.parts)


class Case(NamedTuple):
    """The singular point is `centre`. Row `k` of `mixing` makes the `s` and `t` of part `k`."""

    centre: np.ndarray
    unit: np.ndarray
    mixing: np.ndarray
    bend: float
    ordinary: float
    scale: float
    giant: float = 0


def function_of(program, m=np):
    parts, outer = [PARTS[name][m is mp] for name in program.parts], OUTER[program.outer]

    def function(x, case):
        u = (x[:3] - case.centre) / case.unit
        total = case.ordinary * m.sin(1 + u[0] - u[1] + 2 * u[2])
        for k, part in enumerate(parts):
            s, t = (case.mixing[k] * u).sum(1)
            total = total + outer(m, part(s + case.bend * u[1] * u[2], t))
        return case.scale * (total + case.giant * np.sin(x[3]) if len(x) > 3 else total)

    return function


def program_of(seed):
    """Successive seeds go through all the parts."""
    random, names = np.random.default_rng(seed), list(PARTS)
    parts = names[seed % len(names)], *map(str, random.choice(names, int(random.random() < 0.25)))
    order = min(PARTS[name].order if PARTS[name].twin else 1 for name in parts)
    transform = str(random.choice(list(TRANSFORMS)[: 2 if order == 1 or random.random() < 0.6 else None]))
    dtype = (
        "float32"
        if random.random() < 0.2 and not any("contraction" in name or name == "leap" for name in parts)
        else "float64"
    )
    program = Program(parts, int(random.integers(len(OUTER))), transform, dtype, bool(random.random() < 0.2))
    may_have_giant = program.is_smooth and not any(PARTS[name].jumps for name in parts)
    return program._replace(has_giant=may_have_giant and bool(random.random() < 0.25))


def is_in_reach(program, sizes):
    """The known limits. Steps follow the `sizes` of the elements, here in their units.

    They must be able to leave a guard and outgrow rounding, and to move each element about as far as the others.
    A jump must not be so small a share of their effect that rounding could have made it.
    """
    width = max(2 * np.finfo(program.dtype).eps, *(PARTS[name].guard for name in program.parts))
    is_visible = max(sizes) < 1e7 or not any(PARTS[name].jumps for name in program.parts)
    return is_visible and min(sizes) > 2**14 * width and min(sizes) > width**0.25 * max(sizes)


def draw(random, program):
    digits = np.finfo(program.dtype).precision

    def magnitude(most, size=None):
        return 10 ** (random.uniform(-most, most, size) * random.choice([0, 0.3, 1]))

    unit = magnitude(0.6 * digits) * magnitude(digits / 8, 3)
    centre = unit * random.normal(size=3) * magnitude(digits / 5) * (random.random(3) < random.choice([0, 0.6, 1]))
    zeros = 1, max(1, *abs(centre))  # a zero has the size of its largest neighbour, or 1
    if not all(is_in_reach(program, np.where(centre, abs(centre), zero) / unit) for zero in zeros):
        return draw(random, program)
    picked = np.array([random.permutation(np.eye(3))[:2] for _ in program.parts])
    mixing = picked + random.choice([0, 0.3]) * random.uniform(-1, 1, picked.shape)
    weights = random.choice([0, 1]) * random.normal(), random.choice([0, 1]) * magnitude(digits / 5), magnitude(digits)
    giant = 10 ** random.uniform(0, 2 * digits) if program.has_giant else 0
    return Case(*(np.asarray(each, program.dtype)[()] for each in (centre, unit, mixing, *weights, giant)))


def differences(program, case):
    """In units of `case.unit` and `case.scale`."""
    exact = np.vectorize(lambda x: mp.mpf(float(x)), otypes=[object])
    twin, plain = function_of(program, mp), Case(0, 1, exact(case.mixing), float(case.bend), float(case.ordinary), 1)

    def derivative(order, u):
        if not order:
            return twin(u, plain)
        steps = exact(2.0**-60 * np.eye(3))
        return np.array([(derivative(order - 1, u + h) - derivative(order - 1, u - h)) * 2**59 for h in steps])

    with mp.workprec(240):
        return derivative(program.order, exact(np.zeros(3))).astype(float)


def derivative_of(program, transform=None):
    """Under `vmap`, the point is one sample among regular ones."""
    transform = transform or (MIXED[program.order] if program.is_mixed else TRANSFORMS[program.transform])
    derivative = plain = transform(function_of(program))
    if program.has_giant:
        own, last = (slice(3),) * program.order, np.ones(1, program.dtype)
        derivative = wg.jit(lambda x, case: plain(np.concatenate([x, last]), case)[own])
    if not program.is_batched:
        return derivative
    batch = wg.vmap(derivative, in_axes=(0, None))
    return lambda x, case: batch(np.array([x + case.unit / 3, x, x - case.unit / 7]), case)[1]


@contextmanager
def plain_conventions():
    """What is compiled under this seeks no limits."""
    with (
        mock.patch("wengert.compiler.pipeline.Compilation._singular_points", SingularPoints.IGNORE),
        mock.patch("wengert.compiler.specialisations._shared", {}),
        mock.patch.dict("os.environ", WENGERT_CACHE_DIR=""),  # or the real call would recall this code
    ):
        yield


def conventional(program, points):
    """What the plain conventions give at each point."""
    with plain_conventions():
        derivative = derivative_of(program)
        return [derivative(*point) for point in points]


def survey(program, seed, count, transform=None):
    """The verdict on each case, its relative error if it is at a smooth singular point, and what shows it."""
    random, derivative = np.random.default_rng(seed), derivative_of(program, transform)
    cases, parts = [draw(random, program) for _ in range(count)], [PARTS[name] for name in program.parts]
    exact = [(case.centre + case.unit * random.uniform(0.1, 0.4, 3).astype(program.dtype), case) for case in cases[::8]]
    exact += [] if program.is_smooth else [(case.centre, case) for case in cases]
    for point, expected in zip(exact, conventional(program, exact), strict=True):
        found = derivative(*point)
        is_same = np.array_equal(found, expected, equal_nan=True)
        if point[0] is point[1].centre or any(part.always_ties for part in parts):  # other code runs at a tie
            rounding = 8 * np.finfo(program.dtype).eps * np.max(abs(expected), where=np.isfinite(expected), initial=0)
            is_same |= np.allclose(found, expected, rtol=0, atol=rounding, equal_nan=True)
        is_excused = any(part.is_steep or part.jumps or part.hides_kinks for part in parts)
        is_excused &= point[0] is point[1].centre
        is_excused &= np.all(np.isnan(found) | (found == expected))
        yield "kept" if is_same else "NaN" if is_excused else "CHANGED", None, (*point, found, expected)
    for case in cases if program.is_smooth else ():
        units = case.unit.astype(float) if program.order == 1 else np.outer(*[case.unit.astype(float)] * 2)
        found, expected = derivative(case.centre, case) * units / case.scale, differences(program, case)
        error = np.max(abs(found - expected), where=np.isfinite(found), initial=0) / max(1, np.max(abs(expected)))
        verdict = "right" if np.isfinite(found).all() else "NaN"
        yield "WRONG" if error > TOLERANCES[program.dtype, program.order] else verdict, error, (case, found, expected)


def main():
    parser = argparse.ArgumentParser("python -m fuzzing.singular", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+", help="each makes one program")
    parser.add_argument("--count", type=int, default=100, help="cases for each seed")
    parser.add_argument("--mixed", action="store_true", help="take mixed derivatives of the smooth programs")
    options, totals, errors = parser.parse_args(), Counter(), defaultdict(list)
    np.set_printoptions(floatmode="unique", linewidth=1000)
    for seed in options.seeds:
        program, verdicts = program_of(seed), Counter()
        program = program._replace(is_mixed=options.mixed and program.is_smooth)
        for verdict, error, case in survey(program, seed, options.count):
            verdicts[verdict] += 1
            errors[program.dtype, program.order] += [error] if verdict == "right" else []
            if verdict.isupper() and verdicts[verdict] == 1:
                print(f"seed {seed}: {verdict}", *case)
        print(f"seed {seed}", *program, dict(verdicts), flush=True)
        totals += verdicts
    for (dtype, order), found in sorted(errors.items()):
        median, most, worst = np.quantile(found or [0], [0.5, 0.99, 1])
        print(f"{dtype}, order {order}: median error {median:.0e}, 99% under {most:.0e}, worst {worst:.0e}")
    print(dict(totals))
    return any(verdict.isupper() for verdict in totals)


if __name__ == "__main__":
    raise SystemExit(main())
