"""What a case should give, found with no help from the compiler.

Values are NumPy's, `vmap` is a loop, and a derivative is a central difference in extended precision. Compiled code
may round otherwise, and a program may magnify that without limit, or take another branch. A *witness* measures by how
much: it is the same reference with every inexact operand shaken by a few ulp, and with another step. In a program that
must be exact, only the derivatives are shaken, and the zeros whose sign NumPy leaves open.
"""

import ast
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from oracles import MODULES

import wengert as wg
from fuzzing.nestings import KINDS, along, looped, weighed

WIDE = np.longdouble
STEPS = {0: 0, 1: 1e-7, 2: 1e-5, 3: 2e-4}
"""By the order of the derivative."""


def _vmap(f):
    return lambda xs: np.stack([f(x) for x in xs])


_PLAIN = SimpleNamespace(vmap=_vmap, checkpoint=lambda f: f, custom_vjp=wg.custom_vjp)


def copied(args):
    return {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in args.items()}


def widened(args):
    return {name: x.astype(WIDE) if np.ndim(x) and x.dtype.kind == "f" else x for name, x in copied(args).items()}


def _quotient(up, down, step):
    """NaN where the value is so much larger than its derivative that the step is lost in it."""
    slope = (up - down) / WIDE(2 * step)
    return np.where(abs(up) < 1e6 * (1 + abs(slope)), slope, np.nan)


def _slope(g, by, phase, step):
    def sloped(args):
        values = g(copied(args))  # a derivative raises what the function does

        def at(t):
            wide = widened(args)
            directions = along([wide[name] for name in by], phase)
            return g(wide | {name: wide[name] + t * direction for name, direction in zip(by, directions, strict=True)})

        try:
            pairs = zip(at(step), at(-step), strict=True) if step else None
            slopes = pairs and [_quotient(up, down, step) for up, down in pairs]
        except Exception:  # the edge of the function's domain is within the step
            slopes = None
        return slopes or [np.full(np.shape(y), np.nan, WIDE) for y in values]

    return sloped


def _step(g, name, layer, level, step):
    """One step of a layer's meaning, around a function of a dict of arguments."""
    match name:
        case "weighed":
            return lambda args: [weighed(g(args))]
        case "first":
            return lambda args: g(args)[:1]
        case "flat":
            return lambda args: [np.ravel(g(args)[0])]
        case "copies":
            return lambda args: g(copied(args))
        case "slope":
            return _slope(g, layer.by, level, step)
        case "slope by one":
            return _slope(g, layer.by[:1], level, step)
        case "slope by one again":
            return _slope(g, layer.by[:1], -level, step)
        case "loop":
            return lambda args: looped(lambda *row: g(dict(zip(args, row, strict=True))), layer.axes(args), layer.axis)(
                *args.values()
            )
    raise ValueError(name)


@functools.lru_cache(2)
def _code(text, is_shaken):
    tree = ast.parse(text)
    return compile(ast.fix_missing_locations(_Shaking().visit(tree)) if is_shaken else tree, "reference", "exec")


def reference(case, step, shaker=None):
    """The case as a function of a dict of arguments. Its derivatives are `WIDE`, and NaN if `step` is 0."""
    if np.finfo(WIDE).eps == np.finfo(float).eps:
        pytest.skip("the reference needs a `longdouble` that is wider than a double")
    scope = {**MODULES, **case.lengths, "wg": _PLAIN, "shake": shaker}
    exec(_code(case.text, shaker is not None), scope)

    def g(args):
        if shaker:
            shaker.restart()
        return list(scope["f"](**args))

    for level, layer in enumerate(case.layers, 1):
        inner, meaning = g, KINDS[layer.kind].meaning
        for name in meaning:
            g = _with_value(g, inner) if name == "and value" else _step(g, name, layer, level, step)
    return g


def _with_value(g, inner):
    return lambda args: [*inner(copied(args)), *g(args)]


class Shaker:
    """Every run meets the same factors, so a shaken function is as smooth as the original."""

    FACTORS = np.random.default_rng(0).choice([-3, -2, -1, 1, 2, 3], 1 << 16)

    def __init__(self, seed, epsilon, is_exact):
        """`epsilon` is the rounding that `WIDE` numbers stand for. If the program `is_exact`, no others round."""
        self.is_exact = is_exact
        self.start, self.epsilon, self.flips_every_zero = seed * 997, epsilon, seed == 2

    def restart(self):
        self.at = self.start

    def __call__(self, x, always=False, only_zeros=False, and_infinities=False, as_floats=False):
        """A number of few bits is taken for exact, so that ties stay ties."""
        if as_floats and x.dtype.kind in "iu" and np.any(abs(x.astype(float)) > 2**53):
            x, always = x.astype(float), True
        if np.asarray(x).dtype.kind != "f":
            return x
        given = np.asarray(x)
        ulps = self.FACTORS.take(np.arange(self.at, self.at + given.size), mode="wrap").reshape(given.shape)
        self.at += given.size + 1
        if only_zeros:
            is_extreme = (given == 0) | (np.isinf(given) & and_infinities)
            shaken = np.where(is_extreme & ((ulps < 0) | self.flips_every_zero), -given, given)
        elif self.is_exact and given.dtype != WIDE:
            return x
        else:
            epsilon = self.epsilon if given.dtype == WIDE else np.finfo(given.dtype).eps
            is_short = not always and np.frexp(given)[0] * 256 % 1 == 0
            shaken = np.where(is_short, given, given + given * (ulps * epsilon).astype(given.dtype))
            shaken = np.where(np.isinf(given) | (given == 0), given, shaken)
        return shaken if isinstance(x, np.ndarray) else type(x)(shaken)


class _Shaking(ast.NodeTransformer):
    SUMS = (
        "np.einsum",
        "np.sum",
        "np.mean",
        "np.var",
        "np.prod",
        "np.cumsum",
        "np.linalg.norm",
        "np.square",
        "np.outer",
    )
    INEXACT = ("np.sin", "np.tanh", "np.exp", "np.log", "np.hypot", "np.mean", "np.var", "np.linalg.norm")
    ANY_ZERO = (*SUMS, "np.max", "np.min", "np.maximum", "np.minimum", "np.fmax", "np.clip")
    """Which of 0 and -0 these give depends on the order that NumPy happens to take."""

    @staticmethod
    def shaken(node, **options):
        keywords = [ast.keyword(name, ast.Constant(value)) for name, value in options.items()]
        return ast.Call(ast.Name("shake", ast.Load()), [node], keywords)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        node.left, node.right = self.shaken(node.left), self.shaken(node.right)
        return self.shaken(node, only_zeros=True) if isinstance(node.op, ast.MatMult) else node

    def visit_Attribute(self, node):
        """NumPy's own complex products are fused, which decides the sign of what underflows or overflows."""
        self.generic_visit(node)
        return self.shaken(node, only_zeros=True, and_infinities=True) if node.attr == "imag" else node

    def visit_AugAssign(self, node):
        node.value = self.shaken(self.visit(node.value))
        return node

    def visit_Call(self, node):
        name = ast.unparse(self.generic_visit(node).func)
        if name in self.SUMS:
            node.args = [self.shaken(x, as_floats=name in ("np.mean", "np.var")) for x in node.args]
        if name == "np.einsum":  # in another order, infinities and zeros meet in other ways
            node.keywords.append(ast.keyword("optimize", ast.Constant(True)))
        node = self.shaken(node, always=True) if name in self.INEXACT else node
        return self.shaken(node, only_zeros=True) if name in self.ANY_ZERO else node
