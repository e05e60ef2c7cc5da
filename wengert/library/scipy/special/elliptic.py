"""The slopes of the elliptic integrals and functions.

Legendre's formulas divide by `m`, so all are written with Carlson's symmetric integrals. Those have the derivatives
of their duplication algorithm, which is smooth where arguments coincide, as they do at `m = 0`.
"""

import math

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.scipy.special.slopes import like, row, sf
from wengert.library.support.types import Array

_DUPLICATIONS = 26
"""Ten bring any doubles to one order of magnitude. Each of the rest then divides the error by 16."""


def _third_kind(x: Array, y: Array, z: Array, p: Array | None = None) -> Array:
    """`RJ`, or with no `p`, `RD`."""
    x, y, z, q = np.broadcast_arrays(x, y, z, z if p is None else p)
    total, weight = np.zeros_like(q), 1.0
    for _ in range(_DUPLICATIONS):
        a, b, c = np.sqrt(x), np.sqrt(y), np.sqrt(z)
        shift = a * b + b * c + c * a
        if p is None:
            total = total + weight / (c * (z + shift))
        else:
            d = np.sqrt(q)
            product = (d + a) * (d + b) * (d + c)
            total = total + 2 * weight / product * sf.elliprc(1, 2 * d * (q + shift) / product)
        x, y, z, q, weight = (x + shift) / 4, (y + shift) / 4, (z + shift) / 4, (q + shift) / 4, weight / 4
    mean = (x + y + z + 2 * q) / 5
    return 3 * total + weight / (mean * np.sqrt(mean))


def _second_kind_slope(x: Array, y: Array, z: Array) -> Array:
    """That of `RG` by `z`. Where `x` or `y` is 0 its term vanishes, although the integral in it is infinite."""
    terms = [np.where(stop_gradient(a) == 0, 0, a * sf.elliprd(b, z, a)) for a, b in ((x, y), (y, x))]
    return (terms[0] + terms[1]) / 12


like("elliprd", _third_kind)
like("elliprj", _third_kind)
row(
    "elliprf",
    lambda x, y, z, _: sf.elliprd(y, z, x) / -6,
    lambda x, y, z, _: sf.elliprd(z, x, y) / -6,
    lambda x, y, z, _: sf.elliprd(x, y, z) / -6,
)
row("elliprc", lambda x, y, _: sf.elliprd(y, y, x) / -6, lambda x, y, _: sf.elliprd(x, y, y) / -3)
row(
    "elliprg",
    lambda x, y, z, _: _second_kind_slope(y, z, x),
    lambda x, y, z, _: _second_kind_slope(z, x, y),
    lambda x, y, z, _: _second_kind_slope(x, y, z),
)
like("agm", lambda a, b: np.sign(a) * math.pi / (2 * sf.elliprf(0, a * a, b * b)))


def _by_parameter(phi: Array, m: Array, is_first_kind: bool) -> Array:
    """The slope of an incomplete integral by `m`: that of its whole half periods, and that of the rest."""
    turns = np.round(stop_gradient(phi) / math.pi)
    rest = phi - math.pi * turns
    rest = rest + stop_gradient(np.clip(rest, -math.pi / 2, math.pi / 2) - rest)  # rounding must not flip its cosine
    sine, cosine = np.sin(rest), np.cos(rest)
    delta, whole = cosine**2 + (1 - m) * sine**2, 1 - np.where(turns == 0, 0, m)
    if is_first_kind:
        return (sine**3 * sf.elliprd(cosine**2, 1, delta) + 2 * turns * sf.elliprd(0, 1, whole)) / 6
    return (sine**3 * sf.elliprd(cosine**2, delta, 1) + 2 * turns * sf.elliprd(0, whole, 1)) / -6


def _delta(phi: Array, m: Array) -> Array:
    return np.sqrt(np.cos(phi) ** 2 + (1 - m) * np.sin(phi) ** 2)


def _jacobi_by_parameter(u: Array, m: Array, sn: Array, cn: Array, dn: Array, phi: Array) -> tuple[Array, ...]:
    moved = -dn * _by_parameter(phi, m, True)
    return cn * moved, -sn * moved, -sn * (sn / 2 + m * cn * moved) / dn, moved


row("ellipk", lambda m, y: np.where(m == 1, np.inf, sf.elliprd(0, 1, 1 - m) / 6))
row("ellipkm1", lambda p, y: np.where(p == 0, -np.inf, sf.elliprd(0, 1, p) / -6))
row("ellipe", lambda m, y: np.where(m == 1, -np.inf, sf.elliprd(0, 1 - m, 1) / -6))
row("ellipkinc", lambda phi, m, y: 1 / _delta(phi, m), lambda phi, m, y: _by_parameter(phi, m, True))
row("ellipeinc", lambda phi, m, y: _delta(phi, m), lambda phi, m, y: _by_parameter(phi, m, False))
row("ellipj", lambda u, m, sn, cn, dn, phi: (cn * dn, -sn * dn, -m * sn * cn, dn), _jacobi_by_parameter)
