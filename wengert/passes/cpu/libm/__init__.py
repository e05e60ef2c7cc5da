"""The elementary and special functions, as inline arithmetic on scalars or SIMD vectors of float32 or float64.

An elementary function is within 2 ulp of the exact result over its whole range, and gives NumPy's results for zeros,
infinities and NaN. The exceptions are `sech_squared`, within 4 ulp, and `logaddexp`, which, like NumPy's, cancels near
zero. A special function is within a few ulp, but for the roots that reflection gives it left of 0.
Branches and tables serve only rare arguments, and a lane's result never depends on the other lanes.

An expansion emits only primitives that are instructions, so its result needs no further expanding. It relies on
additions and multiplications being rounded one by one, as they are written.
"""

from collections.abc import Callable
from functools import partial

from wengert.dialects.elementwise import PRIMITIVES
from wengert.dialects.ir import Value
from wengert.passes.cpu.libm import (
    error_function,
    exponential,
    floats,
    gamma_function,
    inverse,
    logarithm,
    powers,
    trigonometric,
)
from wengert.passes.cpu.libm.emulation import emulate

EXPANSIONS: dict[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "sech_squared": exponential.sech_squared,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "logaddexp": logarithm.logaddexp,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": inverse.arcsin,
    "arccos": inverse.arccos,
    "arctan": inverse.arctan,
    "arctan2": inverse.arctan2,
    "arcsinh": inverse.arcsinh,
    "arccosh": inverse.arccosh,
    "arctanh": inverse.arctanh,
    "power": powers.power,
    "cbrt": powers.cbrt,
    "hypot": powers.hypot,
    "nextafter": floats.nextafter,
    "jitter": floats.jitter,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "erfcx": error_function.erfcx,
    "erfinv": error_function.erfinv,
    "erfcinv": error_function.erfcinv,
    "gamma": gamma_function.gamma,
    "gammaln": gamma_function.gammaln,
    "digamma": gamma_function.digamma,
    "zeta": gamma_function.zeta,
}
"""By a primitive's name, the function that emits it for float operands."""

for _name, _expansion in EXPANSIONS.items():
    PRIMITIVES[_name].emulate = partial(emulate, _expansion)
