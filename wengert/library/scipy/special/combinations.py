"""The ufuncs that are formulas in others: elementary ones, ratios of gammas, distribution functions and quantiles."""

import math

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.scipy.special.incomplete import beta_tails
from wengert.library.scipy.special.slopes import choose, inverse, like, row, sf
from wengert.library.support.types import Array

_DEGREE = math.pi / 180

like("cbrt", np.cbrt)
like("exp2", np.exp2)
like("powm1", np.power)
like("cosm1", np.cos)
like("round", np.round)
like("radian", lambda d, m, s: (d + m / 60 + s / 3600) * _DEGREE)
row("exp10", lambda x, y: math.log(10) * y)
row("sindg", lambda x, y: _DEGREE * sf.cosdg(x))
row("cosdg", lambda x, y: -_DEGREE * sf.sindg(x))
row("tandg", lambda x, y: _DEGREE * (1 + y * y))
row("cotdg", lambda x, y: -_DEGREE * (1 + y * y))
like("pseudo_huber", lambda delta, r: delta * r * r / (delta + np.hypot(delta, r)))


def _boxcox1p(x: Array, lmbda: Array) -> Array:
    def near_zero(x: Array) -> Array:
        return np.log1p(x) * sf.exprel(lmbda * np.log1p(x))

    return choose(abs(stop_gradient(x)) < 0.5, near_zero, lambda x: sf.boxcox(1 + x, lmbda), x, (0, 1))


like("boxcox1p", _boxcox1p)
inverse("inv_boxcox", lambda x, lmbda: sf.boxcox(x, lmbda), 2, 0)
inverse("inv_boxcox1p", lambda x, lmbda: sf.boxcox1p(x, lmbda), 2, 0)

# For real numbers these have native forms.
row("expm1", lambda z, y: np.exp(z))
row("log1p", lambda z, y: 1 / (1 + z))
row("gamma", lambda z, y: y * sf.psi(z))

row("loggamma", lambda z, y: sf.psi(z))


def _gamma_ratio(above: Array, *below: Array) -> Array:
    """By logarithms where that avoids overflow, and otherwise in a form that is smooth through the zeros."""
    is_positive = stop_gradient(above) > 0.5
    for x in below:
        is_positive = is_positive & (stop_gradient(x) > 0.5)
    logarithm, product = sf.gammaln(np.where(is_positive, above, 1)), sf.gamma(np.where(is_positive, 1, above))
    for x in below:
        logarithm = logarithm - sf.gammaln(np.where(is_positive, x, 1))
        product = product * sf.rgamma(np.where(is_positive, 1, x))
    return np.asarray(np.where(is_positive, np.exp(logarithm), product))


def _rising(z: Array, m: Array) -> Array:
    """Where `z + m` is negative both gammas may be at poles, and those of the reflection formula are not."""
    is_reflected = stop_gradient(z + m) < 0.5
    turn = np.where(is_reflected & (stop_gradient(m) == np.floor(m)), np.cos(math.pi * m), 0)
    ratio = _gamma_ratio(np.where(turn == 0, z + m, 1 - z), np.where(turn == 0, z, 1 - z - m))
    return ratio / np.where(turn == 0, 1, turn + np.sin(math.pi * (m - stop_gradient(m))) * turn / np.tan(math.pi * z))


like("poch", _rising)
like("binom", lambda n, k: _gamma_ratio(n + 1, k + 1, n - k + 1))


def _student(df: Array, t: Array) -> Array:
    """Near 0 the tail is a function of `t**2`, whose slope would be `0 * inf`."""
    is_near = abs(stop_gradient(t)) < 0.5 * np.sqrt(np.minimum(stop_gradient(df), 1))
    near, far = np.where(is_near, t, 0), np.where(is_near, 1, t)
    peak = np.exp(-sf.betaln(df / 2, 0.5)) / np.sqrt(df)
    tail = beta_tails(df / 2, 0.5, df / (df + far * far), far * far / (df + far * far))[0] / 2
    centre = 0.5 + near * peak * sf.hyp2f1(0.5, (df + 1) / 2, 1.5, -near * near / df)
    return np.where(is_near, centre, np.where(far < 0, tail, 1 - tail))


def _snedecor(a: Array, b: Array, x: Array) -> list[Array]:
    return beta_tails(a / 2, b / 2, a * x / (a * x + b), b / (a * x + b))


like("betaincc", lambda a, b, x: beta_tails(a, b, x, 1 - x)[1])
like("chdtr", lambda v, x: sf.gammainc(v / 2, x / 2))
like("chdtrc", lambda v, x: sf.gammaincc(v / 2, x / 2))
like("gdtr", lambda a, b, x: sf.gammainc(b, a * x))
like("gdtrc", lambda a, b, x: sf.gammaincc(b, a * x))
like("pdtr", lambda k, m: sf.gammaincc(np.floor(k) + 1, m))
like("pdtrc", lambda k, m: sf.gammainc(np.floor(k) + 1, m))
like("fdtr", lambda a, b, x: _snedecor(a, b, x)[0])
like("fdtrc", lambda a, b, x: _snedecor(a, b, x)[1])
like("stdtr", _student)
inverse("gammaincinv", lambda a, x: sf.gammainc(a, x), 2)
inverse("gammainccinv", lambda a, x: sf.gammaincc(a, x), 2)
inverse("betaincinv", lambda a, b, x: sf.betainc(a, b, x), 3)
inverse("betainccinv", lambda a, b, x: sf.betaincc(a, b, x), 3)
inverse("chdtri", lambda v, x: sf.chdtrc(v, x), 2)
inverse("fdtri", lambda a, b, x: sf.fdtr(a, b, x), 3)
inverse("stdtrit", lambda df, t: sf.stdtr(df, t), 2)
inverse("ndtri_exp", lambda x: sf.log_ndtr(x), 1)


def _binomial_tail(k: Array, n: Array, p: Array) -> Array:
    return np.where(k >= n, 0, sf.betainc(np.floor(k) + 1, np.where(k >= n, 1, n - np.floor(k)), p))


# What the source of `scipy.stats` calls.
like("_binom_cdf", lambda k, n, p: 1 - _binomial_tail(k, n, p))
like("_binom_sf", _binomial_tail)
like("_nbinom_cdf", lambda k, n, p: beta_tails(n, np.floor(k) + 1, p, 1 - p)[0])
like("_nbinom_sf", lambda k, n, p: beta_tails(n, np.floor(k) + 1, p, 1 - p)[1])
inverse("_beta_ppf", lambda x, a, b: sf.betainc(a, b, x), 3, 0)
