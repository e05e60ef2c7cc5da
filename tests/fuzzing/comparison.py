"""Whether the outcome of a call differs from the reference by more than rounding can explain."""

import functools
import itertools

import numpy as np
from oracles import largest, quietly

import wengert as wg
from fuzzing.cases import SMOOTH
from fuzzing.grammar import INEXACT
from fuzzing.reference import STEPS, WIDE, Shaker, copied, reference, widened

ULPS = 16
SLOPE_TOLERANCES, SINGLE_TOLERANCE = {1: 1e-9, 2: 1e-7, 3: 1e-4}, 1e-4
"""By the order of the derivative, and where there is a float32."""
WITNESSES, MARGIN = 32, 30
"""A larger difference is put down to rounding only if some witness strays by `1 / MARGIN` as much."""


def outcome(run, args):
    """The results and what is left in `y`, or else the exception."""
    try:
        return [np.asarray(y) for y in (*quietly(run, args), *([args["y"]] if "y" in args else []))]
    except wg.CompileError:
        raise
    except Exception as error:
        return error


def _form(found):
    """The shapes of an outcome, or the kind of its exception."""
    if isinstance(found, Exception):
        return next(cls for cls in type(found).__mro__ if cls.__module__ == "builtins")
    return [y.shape for y in found]


def _distance(a, b):
    """Infinite between different kinds of number, such as 0 and -0."""
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.inf)
    a, b = a.astype(WIDE), b.astype(WIDE)
    alike = (a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)
    return np.where(alike, 0, np.where(abs(a - b) > 0, abs(a - b), np.inf))


def _strays(witness, got, expected):
    """How far a witness is from the expected value, where it is the kind of thing that was got."""
    is_relevant = (np.isnan(witness) == np.isnan(got)) & ((witness != expected) | (got == expected))
    return np.where(is_relevant, _distance(witness, expected), 0)


class Point:
    """One call, and what it should give."""

    def __init__(self, case, regime, args):
        self.case, self.regime, self.args = case, regime, args
        self.is_single = case.floats == "float32" or "h" in args
        self.is_exact = not INEXACT.search(case.text)
        self.step = STEPS[case.order] * (regime in SMOOTH)
        self.expected = outcome(reference(case, self.step), copied(args))

    def compare(self, got):
        """Says whether anything agreed outright, with no witness. Under a derivative, values do not count."""
        form = _form(self.expected)
        if _form(got) != form:
            if any(_form(witness) != form for witness in self._witnesses(self.case, 0)):
                return False
            raise self._failure("", got, self.expected) from (got if isinstance(got, Exception) else None)
        if isinstance(got, Exception):
            return True
        errors = [self._errors(*pair) for pair in zip(got, self.expected, strict=True)]
        for k, wrong in enumerate(self._unexplained(got, errors)):
            if wrong.any():
                where = f"result {k} at {np.argwhere(wrong)[:8].tolist()}"
                raise self._failure(where, got[k][wrong], self.expected[k][wrong])
        asked = [e for e, y in zip(errors, self.expected, strict=True) if y.dtype == WIDE or not self.case.order]
        return any(np.any(error == 0) for error in asked)

    def compare_twins(self, got, other):
        """Two modes agree wherever both are finite, even at ties, unless rounding may choose the path."""
        if isinstance(got, Exception) or not _form(got) == _form(other) == _form(self.expected):
            return
        for ours, theirs, expected in zip(got, other, self.expected, strict=True):
            if expected.dtype == WIDE:
                differs = np.isfinite(ours - theirs) & (
                    abs(ours - theirs) > self._tolerance(ours, 1)
                )  # as the arguments are
                if differs.any() and self._is_steady():
                    raise self._failure(f"against its twin {self.case.twin()}", ours, theirs)

    def _tolerance(self, slopes, terms):
        relative = max(SLOPE_TOLERANCES[self.case.order], SINGLE_TOLERANCE * self.is_single)
        return relative * (terms + largest(slopes))

    def _errors(self, got, expected):
        """The error of each element that is beyond its tolerance, and NaN where nothing is expected."""
        if expected.dtype == WIDE:
            error = np.where(np.isnan(got), np.inf, abs(got - expected))
            fits = abs(expected) < (1e15 if self.is_single else 1e150)  # on the way to more, a derivative may overflow
            terms = min(largest(*[y for y in self._values if y.dtype.kind == "f"]), 1)
            return np.where(fits, np.where(error > self._tolerance(expected, terms), error, 0), np.nan)
        assert got.dtype == expected.dtype, f"got {got.dtype}, expected {expected.dtype}"
        error = _distance(got, expected)
        if got.dtype.kind != "f" or self.is_exact:
            return error
        limits = np.finfo(got.dtype)
        return np.where(np.isfinite(error) & (error <= ULPS * limits.eps * (abs(expected) + limits.tiny)), 0, error)

    def _unexplained(self, got, errors):
        wrong, witnesses = [error > 0 for error in errors], self._witnesses(self.case, self.step)
        while any(map(np.any, wrong)) and (witness := next(witnesses, None)) is not None:
            if _form(witness) != _form(self.expected):
                return []
            for k, expected in enumerate(self.expected):
                most = np.fmin(errors[k], 1 + abs(expected.astype(WIDE)))  # a stray this far shows another path
                strays = abs(witness[k] - expected) if expected.dtype == WIDE else _strays(witness[k], got[k], expected)
                wrong[k] = wrong[k] & (strays * MARGIN < most)
        return wrong

    def _witnesses(self, case, step):
        """Every other one has a wider range, as the middle of a fused multiply-add has."""
        epsilon = np.finfo(np.float32 if self.is_single else float).eps
        for seed, factor in zip(range(WITNESSES), itertools.cycle([0.5, 2, 0.7])):
            args = widened(self.args) if seed % 2 and not self.is_exact else copied(self.args)
            yield outcome(reference(case, step * factor, Shaker(seed, epsilon, self.is_exact)), args)

    @functools.cached_property
    def _underived(self):
        layers = tuple(layer._replace(kind="loop" if layer.mapped else "jit") for layer in self.case.layers)
        return self.case._replace(layers=layers)

    @functools.cached_property
    def _values(self):
        return outcome(reference(self._underived, 0), copied(self.args))

    def _is_steady(self):
        return all(
            _form(witness) == _form(self._values)
            and all(np.allclose(a, b, 1e-4, 1e-10, equal_nan=True) for a, b in zip(witness, self._values, strict=True))
            for witness in self._witnesses(self._underived, 0)
        )

    def _failure(self, where, got, expected):
        return AssertionError(f"{where}\ngot {got!r}\nexpected {expected!r}\nat the {self.regime} point {self.args}")
