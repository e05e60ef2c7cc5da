"""Gauss-Kronrod rules on a part of a piece: 21 points, or 15 if the piece is infinite, as in QUADPACK.

A piece lies between two neighbouring `ends`, and is the image of `0 < u <= 1`. Infinity is at `u = 0`.
"""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.support.types import Array, Real

# Each row is a node, from the end to the middle, with its weights in Kronrod's rule and in Gauss's.
_FINITE = (
    (0.9956571630258080807, 0.0116946388673718742, 0.0),
    (0.9739065285171717200, 0.0325581623079647274, 0.0666713443086881375),
    (0.9301574913557082260, 0.0547558965743519960, 0.0),
    (0.8650633666889845107, 0.0750396748109199527, 0.1494513491505805931),
    (0.7808177265864168970, 0.0931254545836976055, 0.0),
    (0.6794095682990244062, 0.1093871588022976418, 0.2190863625159820439),
    (0.5627571346686046833, 0.1234919762620658510, 0.0),
    (0.4333953941292471907, 0.1347092173114733259, 0.2692667193099963550),
    (0.2943928627014601981, 0.1427759385770600807, 0.0),
    (0.1488743389816312108, 0.1477391049013384913, 0.2955242247147528701),
    (0.0, 0.1494455540029169056, 0.0),
)
_INFINITE = (
    (0.9914553711208126392, 0.0229353220105292249, 0.0),
    (0.9491079123427585245, 0.0630920926299785532, 0.1294849661688696932),
    (0.8648644233597690727, 0.1047900103222501838, 0.0),
    (0.7415311855993944398, 0.1406532597155259187, 0.2797053914892766679),
    (0.5860872354676911302, 0.1690047266392679028, 0.0),
    (0.4058451513773971669, 0.1903505780647854099, 0.3818300505051189449),
    (0.2077849550078984676, 0.2044329400752988924, 0.0),
    *[(0.0, 0.0, 0.0)] * 3,  # so that both have one length
    (0.0, 0.2094821410847278280, 0.4179591836734693877),
)
_RULES = np.array([[*[(-x, *weights) for x, *weights in half], *half[-2::-1]] for half in (_FINITE, _INFINITE)])
_NODES, _KRONROD, _GAUSS = np.moveaxis(_RULES, -1, 0).copy()
POINTS = 21


class Interval(NamedTuple):
    piece: int
    low: Real
    high: Real

    def rule(self, ends: Array) -> int:
        return int(np.any(np.isinf(stop_gradient(ends[self.piece : self.piece + 2]))))

    def nodes(self, ends: Array) -> tuple[Array, Array]:
        """The abscissae, and their derivatives by the rule's own variable."""
        lower, upper = ends[self.piece], ends[self.piece + 1]
        falls, rises = np.isinf(stop_gradient(lower)), np.isinf(stop_gradient(upper))
        lower, upper = np.where(falls, upper, lower), np.where(rises, lower, upper)
        half, nodes = (self.high - self.low) / 2, _NODES[self.rule(ends)]
        u, rest = (self.low + half) + half * nodes, (1 - self.high + half) - half * nodes
        x = np.where(self.low < 0.5, lower + (upper - lower) * u, upper - (upper - lower) * rest)
        return x + (1.0 * rises - falls) * (rest / u), np.where(falls | rises, half / u / u, half * (upper - lower))

    def integral(self, ends: Array, samples: Array) -> Array:
        """`samples` are the integrand at the nodes, along the last axis, times the second result of `nodes`."""
        return np.sum(samples * _KRONROD[self.rule(ends)], axis=-1)

    def estimates(self, ends: Array, samples: Array) -> tuple[Array, Array, Array]:
        """The integral, its error, and the integral of the absolute value."""
        value = self.integral(ends, samples)
        difference = np.abs(value - np.sum(samples * _GAUSS[self.rule(ends)], axis=-1))
        spread, size = self.integral(ends, np.abs(samples - value[:, None] / 2)), self.integral(ends, np.abs(samples))
        ratio = np.fmin(200 * difference / spread, 1)
        return value, np.maximum(spread * ratio * np.sqrt(ratio), 50 * np.finfo(float).eps * size), size

    def can_be_halved(self, ends: Array) -> bool:
        """Whether the nodes of its halves would be apart from their ends."""
        lower, upper, least = ends[self.piece], ends[self.piece + 1], 4096 * np.finfo(float).eps
        if self.rule(ends):
            finite_end = np.abs(np.where(np.isinf(lower), upper, lower))
            return bool(self.high - self.low > np.maximum(least * self.high * (1 + self.high * finite_end), 1e-100))
        x = lower + (upper - lower) * self.high
        return bool(
            (self.high - self.low > least * self.high) & ((self.high - self.low) * (upper - lower) > least * abs(x))
        )
