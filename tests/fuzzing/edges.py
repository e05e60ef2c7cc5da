"""Derivatives of the function tables at 0, at 1, at ties and at the ends of ranges: `python -m fuzzing.edges`.

Each term of a row is compiled by itself, and its float samples are replaced by special values of the same shapes.
One-sided differences of the uncompiled term say which of its elements are differentiable there, and what their
derivatives are. Another finite number is a fault. NaN or an error is allowed, and is only listed, as are the points at
which a smooth term pays for taking a limit.

With `--odd` the function is `term(x + t * v) - term(x - t * v)`, which has a derivative by `t` at the term's kinks too.
"""

import argparse
import ast
import itertools
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from oracles import Samples, program, quietly, table
from tables import FAMILIES

import wengert as wg
from fuzzing.machines import hurried
from wengert.compiler import pipeline

Point = tuple[np.ndarray, ...]

MOST_POINTS, MOST_ELEMENTS, MOST_AXES = 36, 8, 4
SETTLED, WRONG = 2e-6, 1e-4
"""Differences that agree to the first tolerance are believed. A derivative that is off by the second is a fault."""
NEAR_A_POLE = 1e8
NO_VALUE = ValueError, ArithmeticError, RuntimeError
"""What the uncompiled term raises outside its domain. The last is SuperLU's, for a singular matrix."""
SIGNED = re.compile(r"\b(qr|svd|eigh?|lu|align_vectors|from_matrix)\(")
"""Where signs or pivots jump, in a factor or a quaternion, an element that is zero only seems to pass smoothly."""
SORTED = re.compile(r"np\.interp\(\w+, knots")
"""On one side of a tie the knots are out of order, and the result means nothing."""
_STEPS = np.append(0, 2.0 ** -np.arange(7, 13))


def _weights(order: int, skipped: int) -> np.ndarray:
    """For the derivative at 0 of the polynomial through all the steps but one."""
    kept = np.delete(_STEPS, skipped) / _STEPS[1]
    weights = np.linalg.inv(np.vander(kept, increasing=True))[order] * math.factorial(order) / _STEPS[1] ** order
    return np.insert(weights, skipped, 0)


_WEIGHTS = {order: np.array([_weights(order, 1), _weights(order, -1 % len(_STEPS))]) for order in (1, 2)}


def _alternating(x: np.ndarray, value: float) -> np.ndarray:
    return np.where(np.arange(x.size).reshape(x.shape) % 2, x, value)


def _of_matrices(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: change(x) + np.zeros_like(x) if x.ndim > 1 else x


SPECIAL: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ordinary": lambda x: x,
    **{str(value): lambda x, value=value: np.full_like(x, value) for value in (0, 1, -1, 2, 0.5)},
    "some 0": lambda x: _alternating(x, 0),
    "some 1": lambda x: _alternating(x, 1),
    "whole": lambda x: np.round(x) + 0.0,
    "identity": _of_matrices(lambda x: np.eye(*x.shape[-2:])),
    "diagonal": _of_matrices(lambda x: np.eye(*x.shape[-2:]) * x + 0.0),
    "rank 1": _of_matrices(lambda x: x[..., :1, :]),
}


def terms(row: str) -> list[str]:
    """The calls that a row adds, multiplies or lists. Apart, the kink of one cannot hide the fault of another."""
    *statements, last = row.split("; ")

    def parts(node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.Tuple):
            return [part for each in node.elts for part in parts(each)]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
            sides = [node.left, node.right]
            if all(any(isinstance(inner, ast.Call) for inner in ast.walk(side)) for side in sides):
                return [part for side in sides for part in parts(side)]
        return [node]

    return ["; ".join([*statements, ast.unparse(part)]) for part in parts(ast.parse(last, mode="eval").body)]


def _points(sample: Point, random: np.random.Generator) -> Iterator[tuple[str, Point]]:
    """First all the arguments alike, then one at a time, then mixtures."""
    count = len(sample)
    alike = [(name,) * count for name in SPECIAL]
    alone = [tuple(name if j == k else "ordinary" for j in range(count)) for name in SPECIAL for k in range(count)]
    mixed = [tuple(random.choice(list(SPECIAL), count)) for _ in range(10 * MOST_POINTS)]
    seen = set()
    for names in alike + alone + mixed:
        point = tuple(np.asarray(SPECIAL[name](x)) for name, x in zip(names, sample, strict=True))
        if (key := b"".join(x.tobytes() for x in point)) not in seen:
            seen.add(key)
            yield "/".join(names), point


def _flattened(y: Any) -> Any:
    if isinstance(y, tuple | list):
        return np.concatenate([_flattened(part) for part in y])
    y = np.ravel(y)
    return np.concatenate([y.real, y.imag]) if np.iscomplexobj(y) else y.astype(float)


class Findings(NamedTuple):
    faults: list[str]
    unknown: list[str]
    """Points where a derivative that exists is not finite, or raises."""
    costly: list[str]
    """Points where all of the term is smooth, and yet a limit is sought."""
    compared: list[str]


class Term:
    """An expression as a function from its float samples to a vector."""

    def __init__(self, text: str, samples: Samples, order: int) -> None:
        function, arguments = program([text], samples)
        given = arguments()
        active = [k for k, x in enumerate(given) if isinstance(x, float | np.ndarray) and np.result_type(x).char == "d"]
        self.sample, self.order = tuple(np.array(given[k]) for k in active), order
        self.random, self.has_signs = np.random.default_rng(0), bool(SIGNED.search(text.split("; ")[-1]))

        def values(point: Point) -> Any:
            inputs = list(given)
            for k, x in zip(active, point, strict=True):
                inputs[k] = x.copy() if isinstance(given[k], np.ndarray) else x[()]
            return _flattened(function(*inputs))

        def gradient(point: Point, k: Any) -> Any:
            return wg.grad(lambda point: values(point)[k])(point)

        self.values = values
        self.first = wg.jit(gradient)
        self.second = wg.jit(lambda point, k, along: wg.jvp(lambda point: gradient(point, k), (point,), (along,))[1])

    def _shaped(self, vector: np.ndarray) -> Point:
        ends = itertools.accumulate(x.size for x in self.sample)
        return tuple(vector[end - x.size : end].reshape(x.shape) for x, end in zip(self.sample, ends, strict=True))

    def _ray(self, start: np.ndarray, direction: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The values at each step. They are NaN outside the domain, and jump where their number changes."""
        try:
            rest = [self.values(self._shaped(start + step * direction)) for step in _STEPS[1:]]
        except NO_VALUE:
            return np.full((len(_STEPS), len(centre)), np.nan)
        return np.array([centre, *(y if y.shape == centre.shape else centre + 1 for y in rest)])

    def _differences(self, start: np.ndarray, centre: np.ndarray, most_axes: int) -> tuple[np.ndarray, ...]:
        """Directions, the derivative of each element along each, its scale, and which elements have derivatives."""
        u, v = self.random.uniform(-1, 1, (2, len(start)))
        inward = np.nan_to_num(np.sign(np.concatenate(self.sample, None) - start)) * abs(u)
        axes = np.eye(len(start))[self.random.permutation(len(start))[:most_axes]]
        directions = np.array([u, v, u + v, u - v, *([inward] if inward.any() else []), *axes])
        rays = np.array([[self._ray(start, side * each, centre) for each in directions] for side in (1, -1)])
        is_inside = np.isfinite(rays).all(2)
        rises = np.where(is_inside[:, :, None], rays - centre, np.nan)
        is_smooth = is_inside.any((0, 1)) & (abs(centre) < NEAR_A_POLE)
        for order in range(1, self.order + 1):
            fine, coarse = np.einsum("es,adsk->eadk", _WEIGHTS[order], rises)
            ahead, behind = fine[0], fine[1] * (-1) ** order
            found = np.where(is_inside[0], ahead, behind)
            scale = (1 + abs(centre) + np.fmax.reduce(abs(found), 0)) * 10 ** (order - 1)
            # A first derivative is linear in the direction, and a second one obeys the parallelogram law.
            law = found[2] - found[0] - found[1] if order == 1 else found[2] + found[3] - 2 * (found[0] + found[1])
            errors = np.vstack([*(fine - coarse), ahead - behind, law])
            if order == 1 and len(axes) == len(start):
                errors = np.vstack([errors, found - directions @ axes.T @ found[-len(axes) :]])
            is_smooth &= ~(abs(errors) > SETTLED * scale).any(0)
        return directions, found, scale, is_smooth

    def _derivatives(self, point: Point, k: int, directions: np.ndarray) -> np.ndarray:
        try:
            if self.order == 1:
                rows = np.concatenate(self.first(point, np.int64(k)), None)
            else:
                rows = [np.concatenate(self.second(point, np.int64(k), self._shaped(u)), None) for u in directions]
        except (ValueError, ArithmeticError):
            return np.full(len(directions), np.nan)
        return np.sum(np.where(directions == 0, 0, directions * rows), 1)

    def search(self) -> Findings:
        findings, sought = Findings([], [], [], []), []

        def with_limits(*args: Any, make: Any = pipeline.next_tier) -> Callable[..., Any]:
            function = make(*args)
            return lambda *given: sought.append(True) or function(*given)

        with mock.patch.object(pipeline, "next_tier", with_limits):
            for name, point in itertools.islice(_points(self.sample, self.random), MOST_POINTS):
                sought.clear()
                if quietly(self._compare, name, point, findings) and sought:
                    findings.costly.append(name)
        return findings

    def _compare(self, name: str, point: Point, findings: Findings) -> bool:
        """Whether every element is smooth."""
        try:
            centre = self.values(point)
        except NO_VALUE:
            return False
        start = np.concatenate(point, None)
        directions, expected, scale, is_smooth = self._differences(start, centre, MOST_AXES)
        if self.has_signs and not is_smooth.all():
            return False
        for k in self.random.permutation(np.flatnonzero(is_smooth))[:MOST_ELEMENTS]:
            is_known = np.isfinite(expected[:, k])
            got, wanted = self._derivatives(point, k, directions[is_known]), expected[is_known, k]
            findings.compared.append(name)
            if (np.isfinite(got) & (abs(got - wanted) > WRONG * scale[k])).any():
                # A few directions can miss a kink, such as that of the median of three equal values.
                if not all(self._differences(start, centre, len(start))[-1][k] for _ in range(4)):
                    return False
                findings.faults.append(f"at {name}, element {k}: got {got.round(5)}, expected {wanted.round(5)}")
                break
            if not np.isfinite(got).all() and name not in findings.unknown:
                findings.unknown.append(name)
        return bool(is_smooth.all())


class OddPart(Term):
    def __init__(self, text: str, samples: Samples, order: int) -> None:
        super().__init__(text, samples, order)

        def odd_part(t: Any, point: Point, along: Point) -> Any:
            ahead, behind = (tuple(x + s * v for x, v in zip(point, along, strict=True)) for s in (t, -t))
            return self.values(ahead) - self.values(behind)

        self.first, self.needs_order = wg.jacfwd(odd_part), bool(SORTED.search(text))

    def _compare(self, name: str, point: Point, findings: Findings) -> bool:
        if self.needs_order and name.split("/")[1] != "ordinary":
            return False
        start = np.concatenate(point, None)
        direction = self.random.uniform(-1, 1, len(start))
        try:
            centre = self.values(point)
        except NO_VALUE:
            return False
        rises = np.array([self._ray(start, side * direction, centre) for side in (1, -1)]) - centre
        fine, coarse = np.einsum("es,ask->eak", _WEIGHTS[1], rises)
        scale, wanted = 1 + abs(centre) + abs(fine).max(0), fine[0] - fine[1]
        is_settled = (abs(fine - coarse) <= SETTLED * scale).all(0) & (abs(centre) < NEAR_A_POLE)
        if not is_settled.any() or (self.has_signs and not is_settled.all()):
            return False
        try:
            got = self.first(0.0, point, self._shaped(direction))
        except (ValueError, ArithmeticError):
            got = np.full_like(wanted, np.nan)
        findings.compared.append(name)
        if (is_wrong := is_settled & np.isfinite(got) & (abs(got - wanted) > WRONG * scale)).any():
            findings.faults.append(
                f"at {name}: got {got[is_wrong][:4].round(5)}, expected {wanted[is_wrong][:4].round(5)}"
            )
        if not np.isfinite(got[is_settled]).all():
            findings.unknown.append(name)
        return False


def rows_of(family: str) -> list[str]:
    """The terms of its `SMOOTH` and `EDGES` rows."""
    module = FAMILIES[family]
    texts = [text for kind in ("SMOOTH", "EDGES") for text in getattr(module, kind, {}).values()]
    return list(dict.fromkeys(term for text in texts for row in table(text) for term in terms(row)))


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzzing.edges", description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--order", type=int, choices=(1, 2), default=1, help="of the derivatives")
    parser.add_argument("--match", default="", metavar="PATTERN", help="only the terms that this pattern finds")
    parser.add_argument("--odd", action="store_true", help="the first derivative of each term's odd part along a line")
    options, faults = parser.parse_args(arguments), 0
    with hurried(), np.printoptions(linewidth=200, suppress=True):
        for family in options.families:
            for text in filter(re.compile(options.match).search, rows_of(family)):
                start = time.process_time()
                try:
                    found = (OddPart if options.odd else Term)(text, FAMILIES[family].SAMPLES, options.order).search()
                except Exception as error:
                    found = Findings([f"{type(error).__name__}: {error}"], [], [], [])
                print(f"{family}: {text}  ({len(found.compared)} compared, {time.process_time() - start:.1f} s)")
                for fault in found.faults:
                    print(f"    FAULT {fault}")
                for label, points in (("not finite", found.unknown), ("seeks a limit", found.costly)):
                    if points:
                        print(f"    {label} at {', '.join(points)}")
                sys.stdout.flush()
                faults += len(found.faults)
    print(f"{faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
