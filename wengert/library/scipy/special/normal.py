"""The error function and the normal distribution."""

import math
from functools import partial

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.formulas import in_double, primitive
from wengert.library.support.types import Array

_ROOT_HALF = math.sqrt(0.5)

erf = implements("scipy.special.erf")(partial(primitive, "erf"))
erfc = implements("scipy.special.erfc")(partial(primitive, "erfc"))
erfcx = implements("scipy.special.erfcx")(in_double(partial(primitive, "erfcx")))
erfinv = implements("scipy.special.erfinv")(in_double(partial(primitive, "erfinv")))
erfcinv = implements("scipy.special.erfcinv")(in_double(partial(primitive, "erfcinv")))


@implements("scipy.special.ndtr")
@in_double
def ndtr(x: Array) -> Array:
    return erfc(x * -_ROOT_HALF) / 2


@implements("scipy.special.log_ndtr")
@in_double
def log_ndtr(x: Array) -> Array:
    """The left tail's Gaussian factor is taken out of the logarithm, so that nothing underflows."""
    return np.where(stop_gradient(x) < 0, np.log(erfcx(x * -_ROOT_HALF) / 2) - x / 2 * x, np.log1p(-ndtr(-x)))


@implements("scipy.special.ndtri")
@in_double
def ndtri(p: Array) -> Array:
    return 0 - erfcinv(2 * p) / _ROOT_HALF
