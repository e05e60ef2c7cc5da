"""The common distributions of `scipy.stats`.

A family gives its formulas in standard form, as functions of the variable and its shape parameters. One class adds
location and scale, the ends of the support, and the NaN that a parameter out of range gives.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.numpy.random.bit_generators import SavedState, restore, stream_of
from wengert.library.numpy.random.distributions import shape_of
from wengert.library.numpy.random.legacy import global_state, held_by
from wengert.library.registry import implements
from wengert.library.scipy.special.gamma import LARGE, betaln, gammaln
from wengert.library.scipy.special.incomplete import beta_tails, gamma_tails, log_beta_kernel
from wengert.library.scipy.special.information import expit, log_expit, logit
from wengert.library.scipy.special.normal import log_ndtr, ndtr, ndtri
from wengert.library.scipy.special.slopes import sf
from wengert.library.support.arguments import as_double
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction, Flag, Real

_LOG_ROOT_TAU = math.log(math.tau) / 2
_LINE, _HALF_LINE, _UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)


def _positive(*shapes: Any) -> Any:
    return not shapes or (shapes[0] > 0) & _positive(*shapes[1:])


class _Frozen(StandIn):
    def __init__(self, family: Any, args: Any, kwargs: Any) -> None:
        self._family, self._args, self._kwargs = family, args, kwargs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._family, name)
        return lambda x: method(x, *self._args, **self._kwargs)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self._family.rvs(*self._args, **self._kwargs, size=size, random_state=random_state)


_DRAWS: dict[str, Callable[..., Array]] = {
    "norm": lambda rng, size: rng.standard_normal(size),
    "lognorm": lambda rng, size, s: np.exp(s * rng.standard_normal(size)),
    "halfnorm": lambda rng, size: np.abs(rng.standard_normal(size)),
    "logistic": lambda rng, size: rng.logistic(size=size),
    "t": lambda rng, size, df: rng.standard_t(df, size),
    "invgamma": lambda rng, size, a: 1 / sf.gammainccinv(a, rng.random(size)),
    "cauchy": lambda rng, size: -1 / np.tan(math.pi * rng.random(size)),
    "laplace": lambda rng, size: rng.laplace(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "expon": lambda rng, size: rng.standard_exponential(size),
    "weibull_min": lambda rng, size, c: (-np.log1p(-rng.random(size))) ** (1 / c),
    "gamma": lambda rng, size, a: rng.standard_gamma(a, size),
    "chi2": lambda rng, size, df: rng.chisquare(df, size),
    "beta": lambda rng, size, a, b: rng.beta(a, b, size),
    "poisson": lambda rng, size, mu: rng.poisson(mu, size),
    "bernoulli": lambda rng, size, p: rng.binomial(1, p, size),
    "binom": lambda rng, size, n, p: rng.binomial(n.astype(int), p, size),
    "nbinom": lambda rng, size, n, p: rng.negative_binomial(n, p, size),
}
"""How SciPy draws from each family in its standard form."""


class _Family(StandIn):
    _name = ""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _Frozen(self, args, kwargs)

    def _title(self) -> str:
        return f"scipy.stats.{self._name}"

    def _generator(self, random_state: Any) -> Any:
        if random_state is None:
            return held_by(self._title(), "random_state")
        if random_state is np.random:
            return global_state()
        return np.random.RandomState(random_state) if isinstance(random_state, int | np.integer) else random_state


class _Univariate(_Family):
    def __init__(
        self,
        name: str,
        shapes: str,
        support: tuple[float, float],
        allows: Callable[..., Any] = _positive,
        **formulas: Any,
    ) -> None:
        self._name, self._support, self._allows, self._formulas = name, support, allows, formulas
        self._shapes = tuple(shapes.split())
        self._placing = {"loc": 0.0} if "logpmf" in formulas else {"loc": 0.0, "scale": 1.0}
        implements(f"scipy.stats.{name}")(self)

    def __str__(self) -> str:
        logs = [f"log{name}" for name in self._formulas if name in ("cdf", "sf")]
        methods = sorted(
            {
                *self._formulas,
                *logs,
                *["rvs"] * (self._name in _DRAWS),
                *(name.removeprefix("log") for name in self._formulas),
            }
        )
        return f"`{', '.join((*self._shapes, *self._placing))}`, for `{'`, `'.join(methods)}`"

    def _parameters(self, args: Any, kwargs: Any) -> Any:
        """The shapes, the location, the scale, and where they are in range."""
        names = (*self._shapes, *self._placing)
        given = {**self._placing, **dict(zip(names, args, strict=False)), **kwargs}
        if len(args) > len(names) or set(given) != set(names) or any([key in names[: len(args)] for key in kwargs]):  # noqa: C419
            raise TypeError(f"{self._title()} takes the parameters {names}")
        shapes, scale = [as_double(given[name]) for name in self._shapes], as_double(given.get("scale", 1.0))
        return shapes, as_double(given["loc"]), scale, (scale > 0) & self._allows(*shapes)

    def _formula(self, name: str) -> Any:
        if name in self._formulas:
            return self._formulas[name]
        if name in ("pdf", "pmf") and f"log{name}" in self._formulas:
            return lambda *given: np.exp(self._formulas[f"log{name}"](*given))
        return self.__getattr__(name)

    def _evaluate(self, name: str, below: float, above: float, x: ArrayLike, args: Any, kwargs: Any) -> Array:
        shapes, loc, scale, allowed = self._parameters(args, kwargs)
        z, (low, high) = (as_double(x) - loc) / scale, self._support
        y = self._formula(name)(z, *shapes)
        y = y - np.log(scale) if name == "logpdf" else y / scale if name == "pdf" else y
        y = y if low == -math.inf else np.where(z < low, below, y)
        y = y if high == math.inf else np.where(z > high, above, y)
        return np.where(allowed & ~np.isnan(z), y, np.nan)[()]

    def logpdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("logpdf", -math.inf, -math.inf, x, args, kwargs)

    def logpmf(self, k: ArrayLike, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("logpmf", -math.inf, -math.inf, k, args, kwargs)

    def pdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("pdf", 0.0, 0.0, x, args, kwargs)

    def pmf(self, k: ArrayLike, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("pmf", 0.0, 0.0, k, args, kwargs)

    def cdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("cdf", 0.0, 1.0, x, args, kwargs)

    def sf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        return self._evaluate("sf", 1.0, 0.0, x, args, kwargs)

    def logcdf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        if "logcdf" not in self._formulas:
            return _log_tail(self.cdf(x, *args, **kwargs), self.sf(x, *args, **kwargs))
        return self._evaluate("logcdf", -math.inf, 0.0, x, args, kwargs)

    def logsf(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        if "logsf" not in self._formulas:
            return _log_tail(self.sf(x, *args, **kwargs), self.cdf(x, *args, **kwargs))
        return self._evaluate("logsf", 0.0, -math.inf, x, args, kwargs)

    def rvs(self, *args: Any, size: Any = None, random_state: Any = None, **kwargs: Any) -> Any:
        if len(args) == len(self._shapes) + len(self._placing) + 1:
            args, size = args[:-1], args[-1]
        draw = _DRAWS[self._name] if self._name in _DRAWS else self.__getattr__("rvs")
        (shapes, loc, scale, _), rng = self._parameters(args, kwargs), self._generator(random_state)
        if not np.all(stop_gradient(scale) >= 0) or not np.all(self._allows(*stop_gradient(shapes))):
            raise ValueError(f"Domain error in the arguments of {self._title()}")
        shape = shape_of(size, loc, scale, *shapes)
        source = rng if isinstance(rng, np.random.RandomState) else rng.bit_generator
        before = SavedState(stream_of(source))
        drawn = draw(rng, shape, *shapes)
        if np.all(stop_gradient(scale) == 0):  # SciPy draws nothing, but the derivative by the scale is still a draw
            restore(stream_of(source), before)
        drawn = drawn * np.broadcast_to(scale, shape) + np.broadcast_to(loc, shape)
        return drawn if "scale" in self._placing else drawn.astype(int) if drawn.ndim else int(drawn)

    def ppf(self, q: ArrayLike, *args: Any, **kwargs: Any) -> Array:
        (shapes, loc, scale, allowed), q = self._parameters(args, kwargs), as_double(q)
        return np.where(allowed & (q >= 0) & (q <= 1), self._formula("ppf")(q, *shapes) * scale + loc, np.nan)[()]


def _log_tail(tail: Array, other: Array) -> Array:
    """A tail near 1 has lost the digits that its logarithm needs. The other has them."""
    return np.where(stop_gradient(other - tail) < 0, np.log1p(-other), np.log(tail))[()]


def _log_power(y: Array, log: Array) -> Array:
    """`log(x**y)` from `log(x)`, which is 0 for `0**0`."""
    return np.where((stop_gradient(y) == 0) & np.isinf(log), 0, y * log)


def _from_zero(density: Array, x: Array, exponent: Array, log_factor: Array) -> Array:
    """A `density` that starts as a power of `x`. It was made from its logarithm, which loses the derivatives at 0."""
    return np.where(x == 0, x**exponent * np.exp(log_factor), density)


def _counting(formula: Callable[..., Any], between: float = -math.inf) -> Callable[..., Any]:
    return lambda k, *shapes: np.where(k == np.floor(k), formula(k, *shapes), between)


def _student(z: Any, df: Array) -> Array:
    n = np.where(np.isinf(df), 1, df)
    finite = -betaln(n / 2, np.float64(0.5)) - np.log(n) / 2 - (n + 1) / 2 * np.log1p(z * z / n)
    return np.where(np.isinf(df), -z * z / 2 - _LOG_ROOT_TAU, finite)


def _student_cdf(z: Array, df: Array) -> Array:
    """At 0 the root of `z * z` would hide the derivative, so near it the density's series is integrated."""
    n, square = np.where(np.isinf(df), 1, df), z * z
    ratio = square / n
    is_near = stop_gradient((n + 1) * ratio) < 1e-5
    far = np.where(is_near, 1, square)
    beyond = beta_tails(n / 2, 0.5, n / (n + far), 1 / (1 + n / far))[0] / 2
    terms = 1 - (n + 1) * ratio / 6 * (1 - (n + 3) * ratio * 0.15)
    finite = np.where(stop_gradient(z) < 0, beyond, 1 - beyond)
    finite = np.where(is_near, 0.5 + np.exp(_student(0.0, n)) * z * terms, finite)
    return np.where(np.isinf(df), ndtr(z), finite)


def _tails(both: Callable[..., Sequence[Array]]) -> dict[str, Any]:
    return {"cdf": lambda *given: both(*given)[0], "sf": lambda *given: both(*given)[1]}


def _gamma(z: Array, a: Array) -> Array:
    return _log_power(a - 1, np.log(z)) - z - gammaln(a)


def _gamma_density(z: Array, a: Array) -> Array:
    return _from_zero(np.exp(_gamma(z, a)), z, a - 1, -z - gammaln(a))


def _weibull(z: Array, c: Array) -> Array:
    return np.log(c) + _log_power(c - 1, np.log(z)) - z**c


def _poisson(k: Array, mu: Array) -> Array:
    return _log_power(k, np.log(mu)) - gammaln(k + 1) - mu


def _beta(z: Array, a: Array, b: Array) -> Array:
    return _log_power(a - 1, np.log(z)) + _log_power(b - 1, np.log1p(-z)) - betaln(a, b)


def _beta_density(z: Array, a: Array, b: Array) -> Array:
    """As in SciPy, this and the masses made from it keep the digits that their logarithms lose at large parameters."""
    is_large = (stop_gradient(np.minimum(a, b)) >= LARGE) & (z > 0) & (z < 1)
    density = np.exp(np.where(is_large, log_beta_kernel(a, b, z, 1 - z) - np.log(z * (1 - z)), _beta(z, a, b)))
    density = _from_zero(density, z, a - 1, (b - 1) * np.log1p(-z) - betaln(a, b))
    return _from_zero(density, 1 - z, b - 1, (a - 1) * np.log(z) - betaln(a, b))


def _binomial_mass(k: Array, n: Array, p: Array) -> Array:
    inner = np.where(k > n, 0, _beta_density(p, k + 1, n - k + 1) / (n + 1))
    return np.where(k == n, p**n, np.where(k == 0, _from_zero(np.exp(n * np.log1p(-p)), 1 - p, n, 0 * p), inner))


def _binomial(k: Array, n: Array, p: Array) -> Array:
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return np.where(k > n, -np.inf, ways + _log_power(k, np.log(p)) + _log_power(n - k, np.log1p(-p)))


def _negative_binomial(k: Array, n: Array, p: Array) -> Array:
    return gammaln(n + k) - gammaln(k + 1) - gammaln(n) + n * np.log(p) + _log_power(k, np.log1p(-p))


def _symmetric(cdf: ArrayFunction, logcdf: ArrayFunction) -> dict[str, Any]:
    return {"cdf": cdf, "sf": lambda z: cdf(-z), "logcdf": logcdf, "logsf": lambda z: logcdf(-z)}


def _from_hazard(total: Any) -> dict[str, Any]:
    """The tails of a lifetime with this cumulative hazard."""
    return {
        "cdf": lambda *given: -np.expm1(-total(*given)),
        "sf": lambda *given: np.exp(-total(*given)),
        "logsf": lambda *given: -total(*given),
    }


_Univariate("norm", "", _LINE, logpdf=lambda z: -z * z / 2 - _LOG_ROOT_TAU, ppf=ndtri, **_symmetric(ndtr, log_ndtr))
_Univariate(
    "lognorm",
    "s",
    _HALF_LINE,
    logpdf=lambda z, s: np.where(z == 0, -np.inf, -((np.log(z) / s) ** 2) / 2 - np.log(s * z) - _LOG_ROOT_TAU),
    cdf=lambda z, s: ndtr(np.log(z) / s),
    sf=lambda z, s: ndtr(-np.log(z) / s),
    logcdf=lambda z, s: log_ndtr(np.log(z) / s),
    logsf=lambda z, s: log_ndtr(-np.log(z) / s),
    ppf=lambda q, s: np.exp(s * ndtri(q)),
)
_Univariate("halfnorm", "", _HALF_LINE, logpdf=lambda z: -z * z / 2 + (math.log(2) - _LOG_ROOT_TAU))
_Univariate(
    "logistic", "", _LINE, logpdf=lambda z: log_expit(z) + log_expit(-z), ppf=logit, **_symmetric(expit, log_expit)
)
_Univariate(
    "invgamma",
    "a",
    _HALF_LINE,
    logpdf=lambda z, a: np.where(z == 0, -np.inf, -(a + 1) * np.log(z) - 1 / z - gammaln(a)),
)
_Univariate("t", "df", _LINE, logpdf=_student, cdf=_student_cdf, sf=lambda z, df: _student_cdf(-z, df))
_Univariate("cauchy", "", _LINE, logpdf=lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi))
_Univariate("laplace", "", _LINE, logpdf=lambda z: -np.abs(z) - math.log(2))
_Univariate("uniform", "", _UNIT, logpdf=np.zeros_like, cdf=np.positive, sf=partial(np.subtract, 1), ppf=np.positive)
_Univariate("expon", "", _HALF_LINE, logpdf=np.negative, ppf=lambda q: -np.log1p(-q), **_from_hazard(np.positive))
_Univariate(
    "weibull_min",
    "c",
    _HALF_LINE,
    logpdf=_weibull,
    pdf=lambda z, c: _from_zero(np.exp(_weibull(z, c)), z, c - 1, np.log(c) - z**c),
    ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
    **_from_hazard(np.power),
)
_Univariate("gamma", "a", _HALF_LINE, logpdf=_gamma, pdf=_gamma_density, **_tails(lambda z, a: gamma_tails(a, z)))
_Univariate(
    "chi2",
    "df",
    _HALF_LINE,
    logpdf=lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
    pdf=lambda z, df: _gamma_density(z / 2, df / 2) / 2,
    **_tails(lambda z, df: gamma_tails(df / 2, z / 2)),
)
_Univariate(
    "beta",
    "a b",
    _UNIT,
    logpdf=_beta,
    pdf=_beta_density,
    **_tails(lambda z, a, b: beta_tails(a, b, z, 1 - z)),
)
_Univariate(
    "poisson",
    "mu",
    _HALF_LINE,
    lambda mu: mu >= 0,
    logpmf=_counting(_poisson),
    pmf=_counting(lambda k, mu: _from_zero(np.exp(_poisson(k, mu)), mu, k, -gammaln(k + 1) - mu), 0.0),
    **_tails(lambda k, mu: gamma_tails(np.floor(k) + 1, mu)[::-1]),
)
_Univariate(
    "bernoulli",
    "p",
    _UNIT,
    lambda p: (p >= 0) & (p <= 1),
    logpmf=_counting(lambda k, p: np.where(k == 1, np.log(p), np.log1p(-p))),
    pmf=_counting(lambda k, p: np.where(k == 1, p, 1 - p), 0.0),
)
_Univariate(
    "binom",
    "n p",
    _HALF_LINE,
    lambda n, p: (n >= 0) & (n % 1 == 0) & (p >= 0) & (p <= 1),
    logpmf=_counting(_binomial),
    pmf=_counting(_binomial_mass, 0.0),
)
_Univariate(
    "nbinom",
    "n p",
    _HALF_LINE,
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpmf=_counting(_negative_binomial),
    pmf=_counting(lambda k, n, p: np.where(k == 0, p**n, _beta_density(p, n, k + 1) * p / (n + k)), 0.0),
)


def _squared_norm(a: Array) -> Real:
    """The largest eigenvalue of `a @ a.T`, as the 4096th root of the trace of its 4096th power."""
    power, result = a @ a.T, 1.0
    for k in range(13):
        trace = np.trace(power)
        power, result = (power / trace) @ (power / trace), result * trace ** (0.5**k)
    return result


def _is_singular(factor: Array, inverse: Array) -> Flag:
    """SciPy's test of a covariance, whose eigenvalues count as zero below `1e6 * eps` times the largest."""
    limit = 1e-6 / np.finfo(float).eps
    return np.sum(factor**2) * np.sum(inverse**2) >= limit and _squared_norm(factor) * _squared_norm(inverse) >= limit


class _MultivariateNormal(_Family):
    _name = "multivariate_normal"

    def __str__(self) -> str:
        return "`mean, cov`, for `logpdf`, `pdf`, `rvs`"

    def rvs(self, mean: ArrayLike | None = None, cov: ArrayLike = 1, size: Any = None, random_state: Any = None) -> Any:
        cov = as_double(cov)
        n = np.size(mean) if mean is not None else len(cov) if cov.ndim else 1
        centre, matrix = np.zeros(n) if mean is None else np.atleast_1d(mean), cov if cov.ndim == 2 else cov * np.eye(n)
        return np.squeeze(self._generator(random_state).multivariate_normal(centre, matrix, size))[()]

    def logpdf(self, x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1) -> Array:
        x, cov = as_double(x), as_double(cov)
        n = np.size(mean) if mean is not None else len(cov) if cov.ndim else 1
        centre = np.zeros(n) if mean is None else np.atleast_1d(as_double(mean))
        if centre.ndim != 1 or cov.shape not in ((), (n,), (n, n)):
            raise ValueError(f"a mean of shape {centre.shape} does not go with a covariance of shape {cov.shape}")
        factor = np.linalg.cholesky(cov if cov.ndim == 2 else cov * np.eye(n))
        inverse = np.linalg.inv(factor)
        if _is_singular(stop_gradient(factor), stop_gradient(inverse)):
            raise np.linalg.LinAlgError("the covariance is singular, or its condition number is over 4.5e9")
        offsets = (x[..., None] if x.ndim < 2 and n == 1 else x) - centre
        squares = np.sum((offsets @ inverse.T) ** 2, -1)
        return np.squeeze(-squares / 2 - np.sum(np.log(np.diagonal(factor))) - n * _LOG_ROOT_TAU)[()]

    def pdf(self, x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1) -> Array:
        return np.exp(self.logpdf(x, mean, cov))


implements("scipy.stats.multivariate_normal")(_MultivariateNormal())
