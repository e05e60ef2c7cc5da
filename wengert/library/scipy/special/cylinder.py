"""The slopes of the Bessel, Hankel, Airy, Struve and Kelvin functions. None has a derivative by its order.

A recurrence in the neighbouring orders has no `1 / x`, so it holds at 0 however often it is applied.
"""

import cmath
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.special.slopes import like, row, sf, ufunc_named
from wengert.library.support.formulas import Formula
from wengert.library.support.types import Array


def _neighbours(name: str, below: float, above: float, v: Array, x: Array, *_: Array) -> Array:
    f = ufunc_named(name)
    return below / 2 * f(v - 1.0, x) + above / 2 * f(v + 1.0, x)


def _scaled(slope: Array, y: Array, exponent: Array, rate: Any) -> Formula:
    """For a function that is divided by `exp(abs(exponent.real))`, where `rate` is the slope of `exponent`."""
    return lambda dx: slope * dx - y * np.sign(np.real(exponent)) * np.real(rate * dx)


for _name in ("jv", "yv", "hankel1", "hankel2"):
    row(_name, None, partial(_neighbours, _name, 1, -1))
row("iv", None, partial(_neighbours, "iv", 1, 1))
row("kv", None, partial(_neighbours, "kv", -1, -1))
row("yn", None, lambda n, x, y: _neighbours("yv", 1, -1, np.trunc(n), x))
row("kn", None, lambda n, x, y: _neighbours("kv", -1, -1, np.trunc(n), x))
row("jve", None, lambda v, x, y: _scaled(_neighbours("jve", 1, -1, v, x), y, np.imag(x), -1j))
row("yve", None, lambda v, x, y: _scaled(_neighbours("yve", 1, -1, v, x), y, np.imag(x), -1j))
row("ive", None, lambda v, x, y: _scaled(_neighbours("ive", 1, 1, v, x), y, x, 1))
row("kve", None, lambda v, x, y: _neighbours("kve", -1, -1, v, x) + y)
row("hankel1e", None, lambda v, z, y: _neighbours("hankel1e", 1, -1, v, z) - 1j * y)
row("hankel2e", None, lambda v, z, y: _neighbours("hankel2e", 1, -1, v, z) + 1j * y)
row("y0", lambda x, y: -sf.y1(x))
row("y1", lambda x, y: sf.y0(x) - y / x)
row("k0", lambda x, y: -sf.k1(x))
row("k1", lambda x, y: -sf.k0(x) - y / x)
row("k0e", lambda x, y: y - sf.k1e(x))
row("k1e", lambda x, y: y - sf.k0e(x) - y / x)


def _spherical(name: str, below: float, above: float, parity: int | None) -> None:
    """`parity` is that of order 0. SciPy's ufuncs do not take a negative real argument, and its wrappers reflect it."""

    def value(n: Array, z: Array) -> Array:
        f = ufunc_named(f"_spherical_{name}")
        if np.iscomplexobj(z):
            return f(n, z)
        is_negative = stop_gradient(z) < 0
        if parity is None:
            return np.where(
                is_negative, f(n, np.where(is_negative, z, -1) + 0j).real, f(n, np.where(is_negative, 1, z))
            )[()]
        y = f(n, np.where(is_negative, -z, z))
        return np.where(is_negative & ((n % 2 == 0) == (parity < 0)), -y, y)[()]

    def slope(n: Array, z: Array, *_: Array) -> Array:
        lower = np.where(n == 0, 0, n * value(np.maximum(n - 1, 0), z))
        return (below * lower + above * (n + 1) * value(n + 1, z)) / (2 * n + 1)

    @implements(f"scipy.special.spherical_{name}")
    def function(n: ArrayLike, z: ArrayLike, derivative: bool = False) -> Array:
        n, z = np.asarray(n, np.long), np.asarray(z)
        y = np.where(n < 0, np.nan, slope(n, z))[()] if derivative else value(n, z)
        return y.astype(z.dtype if np.iscomplexobj(z) else float)

    row(f"_spherical_{name}", None, slope)


_spherical("jn", 1, -1, 1)
_spherical("yn", 1, -1, -1)
_spherical("in", 1, 1, 1)
_spherical("kn", -1, -1, None)


def _scaled_airy(z: Array, ai: Array, aip: Array, bi: Array, bip: Array) -> tuple[Any, ...]:
    is_unscaled = not np.iscomplexobj(z) and stop_gradient(z) < 0
    root = np.where(is_unscaled, 0, np.sqrt(np.where(is_unscaled, 1, z)))
    exponent = stop_gradient(z * root)
    return aip + root * ai, z * ai + root * aip, _scaled(bip, bi, exponent, root), _scaled(z * bi, bip, exponent, root)


row("airy", lambda z, ai, aip, bi, bip: (aip, z * ai, bip, z * bi))
row("airye", _scaled_airy)


def _struve_source(v: Array, x: Array) -> Array:
    return (x / 2) ** v * sf.rgamma(v + 1.5) / (2 * math.sqrt(math.pi))


row("struve", None, lambda v, x, y: _neighbours("struve", 1, -1, v, x) + _struve_source(v, x))
row("modstruve", None, lambda v, x, y: _neighbours("modstruve", 1, 1, v, x) + _struve_source(v, x))

_EIGHTH, _THREE_EIGHTHS = cmath.exp(0.25j * math.pi), cmath.exp(0.75j * math.pi)
_KELVIN: dict[tuple[str, str], Formula] = {
    ("ber", "bei"): lambda x: sf.jv(0, x * _THREE_EIGHTHS),
    ("berp", "beip"): lambda x: -_THREE_EIGHTHS * sf.jv(1, x * _THREE_EIGHTHS),
    ("ker", "kei"): lambda x: sf.kv(0, x * _EIGHTH),
    ("kerp", "keip"): lambda x: -_EIGHTH * sf.kv(1, x * _EIGHTH),
}
for _names, _both in _KELVIN.items():
    for _name, _part in zip(_names, (np.real, np.imag), strict=True):
        like(_name, lambda x, part=_part, both=_both: part(both(x)))

row("pbdv", None, lambda v, x, d, dp: (dp, (x * x / 4 - v - 0.5) * d))
row("wright_bessel", None, None, lambda a, b, x, y: sf.wright_bessel(a, a + b, x))
