"""The elementary functions, as inline arithmetic on scalars or SIMD vectors of float32 or float64.

Each is within 2 ulp of the exact result over its whole range, and gives NumPy's results for zeros, infinities
and NaN. The exceptions are `sech_squared`, within 4 ulp, and `logaddexp`, which, like NumPy's, cancels near
zero. Branches and tables serve only rare arguments, and a lane's result never depends on the other lanes.

An expansion emits only primitives that are instructions, so its result needs no further expanding. It relies on
additions and multiplications being rounded one by one, as they are written.
"""

from collections.abc import Callable

from wengert.dialects.ir import Value
from wengert.passes.elementary import exponential, inverse, logarithm, powers, trigonometric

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
}
"""By a primitive's name, the function that emits it for float operands."""
