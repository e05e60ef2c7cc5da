"""The draws that a `Generator` and a `RandomState` have in common.

A location and a scale are applied here, as NumPy's C code applies them, so the draws have NumPy's bits and their
pathwise derivatives. A derivative by any other parameter is refused. Indices, such as those of `choice`, are constants.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.numpy.random.bit_generators import Stream, sample
from wengert.library.support.arguments import as_double, as_indices, as_tuple
from wengert.library.support.differentiation import derivative_order, straight_through, undifferentiable
from wengert.library.support.stand_ins import StandIn, require_among
from wengert.library.support.types import Array, Shape

Size = Shape | None
Drawn = Any
"""An array, or with no size and no array among the parameters, a Python number."""


def refuse_if(is_wrong: Any, message: str) -> None:
    if np.any(is_wrong):
        raise ValueError(message)


def positive(name: str, x: ArrayLike) -> Array:
    """As in NumPy, this and the next let a NaN pass."""
    x = as_double(x)
    refuse_if(stop_gradient(x) <= 0, f"{name} <= 0")
    return x


def not_negative(name: str, x: ArrayLike) -> Array:
    x = as_double(x)
    refuse_if(np.signbit(stop_gradient(x)) & ~np.isnan(stop_gradient(x)), f"{name} < 0")
    return x


def as_integers(x: ArrayLike) -> Array:
    """A Python float is cut down, as NumPy does, but an array of them is an error."""
    return as_indices(np.asarray(x) if np.ndim(x) else int(np.asarray(x)))


def shape_of(size: Size, *parameters: ArrayLike) -> tuple[int, ...]:
    shape = np.broadcast_shapes(*[np.shape(x) for x in parameters]) if size is None else as_tuple(size)
    refuse_if([False, *[length < 0 for length in shape]], "negative dimensions are not allowed")
    return shape


def result(drawn: Array, size: Size) -> Drawn:
    return np.asarray(drawn) if size is not None or drawn.ndim else drawn.item()


def held(method: str, name: str, x: ArrayLike) -> Array:
    return undifferentiable(
        np.asarray(x),
        f"the draws of `{method}` have no derivative by `{name}`",
        "apply wg.stop_gradient to it, and use the score function; or transform uniform draws by the quantile function",
    )


class Distributions(StandIn):
    @property
    def _is_legacy(self) -> bool:
        return isinstance(self, np.random.RandomState)

    @property
    def _integer(self) -> Any:
        """The type of counts and indices. A `RandomState`'s is C's `long`, which has 32 bits on Windows."""
        return np.long if self._is_legacy else np.int64

    def _source(self) -> Stream:
        raise NotImplementedError

    def _draw(
        self, method: str, shape: tuple[int, ...], given: dict[str, Any], dtype: Any = float, /, **options: Any
    ) -> Array:
        """One number for each element. The parameters are broadcast."""
        flat = {
            name: held(method, name, np.broadcast_to(x, shape).ravel() if np.ndim(x) else x)
            for name, x in given.items()
        }
        return sample(self._source(), self._is_legacy, method, math.prod(shape), flat, dtype, **options).reshape(shape)

    def _plain(self, method: str, size: Size, **given: Array) -> Drawn:
        return result(self._draw(method, shape_of(size, *given.values()), given), size)

    def _counts(self, method: str, size: Size, **given: Array) -> Drawn:
        return result(self._draw(method, shape_of(size, *given.values()), given, int).astype(self._integer), size)

    def _placed(self, method: str, loc: ArrayLike | None, scale: Array, size: Size, /, **standard: Any) -> Drawn:
        """`standard` has the parameters of the draws that are then moved and scaled."""
        shape = shape_of(size, 0 if loc is None else loc, scale, *standard.values())
        loc = None if loc is None else np.broadcast_to(as_double(loc), shape)
        drawn = np.broadcast_to(scale, shape) * self._draw(method, shape, standard)
        return result(drawn if loc is None else loc + drawn, size)

    def _rows(
        self, method: str, size: Size, length: int, dtype: Any, given: dict[str, Any], /, **options: Any
    ) -> Array:
        """A vector of this length for each element of `size`."""
        shape, given = shape_of(size), {name: held(method, name, x) for name, x in given.items()}
        drawn = sample(self._source(), self._is_legacy, method, math.prod(shape), given, dtype, (length,), **options)
        return drawn.reshape((*shape, length))

    # By location and scale.

    def _uniform(self, low: ArrayLike, high: ArrayLike, size: Size, check: Callable[[Array], Array]) -> Drawn:
        width = as_double(high) - as_double(low)
        if not np.all(np.isfinite(stop_gradient(width))):
            raise OverflowError("Range exceeds valid bounds")
        return self._placed("random", low, check(width), size)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("standard_normal", loc, not_negative("scale", scale), size)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("standard_exponential", None, not_negative("scale", scale), size)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        shape = not_negative("shape", shape)
        return self._placed("standard_gamma", None, not_negative("scale", scale), size, shape=shape)

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("laplace", loc, not_negative("scale", scale), size, loc=0.0, scale=1.0)

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("logistic", loc, not_negative("scale", scale), size, loc=0.0, scale=1.0)

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("gumbel", loc, not_negative("scale", scale), size, loc=0.0, scale=1.0)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._placed("rayleigh", None, not_negative("scale", scale), size, scale=1.0)

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Drawn:
        """Only C's own `exp` gives NumPy's bits. The derivatives come from the same normal deviates, drawn again."""
        mean, sigma, shape = as_double(mean), not_negative("sigma", sigma), shape_of(size, mean, sigma)
        kind, words = self._source()
        again = Stream(kind, words.copy())
        drawn = self._draw("lognormal", shape, stop_gradient({"mean": mean, "sigma": sigma}))
        if derivative_order():
            z = sample(again, self._is_legacy, "standard_normal", math.prod(shape), {}).reshape(shape)
            drawn = straight_through(drawn, np.exp(mean + sigma * z))
        return result(drawn, size)

    def _multivariate_normal(
        self, mean: ArrayLike, cov: ArrayLike, size: Size, check_valid: str, tol: float, method: str
    ) -> Array:
        mean, cov = as_double(mean), as_double(cov)
        require_among("method", method, ("svd", "eigh", "cholesky"))
        refuse_if(check_valid not in ("warn", "raise", "ignore"), "check_valid must equal 'warn', 'raise', or 'ignore'")
        refuse_if(mean.ndim != 1, "mean must be 1 dimensional")
        refuse_if(cov.shape != mean.shape * 2, "cov must be square, and of the same length as mean")
        z = self._draw("standard_normal", (*shape_of(size), len(mean)), {})
        if method == "cholesky":
            return mean + z @ np.linalg.cholesky(cov).T
        if method == "eigh":
            s, u = np.linalg.eigh(cov)
            rows, is_valid = u.T, not np.any(s < -tol)
        else:
            u, s, vh = np.linalg.svd(cov)
            rows, is_valid = vh if self._is_legacy else u.T, np.allclose(vh.T * s @ vh, cov, rtol=tol, atol=tol)
        if check_valid == "raise":
            refuse_if(not is_valid, "covariance is not symmetric positive-semidefinite.")
        return mean + z @ (np.sqrt(np.abs(s))[:, None] * rows)

    # By other parameters.

    def standard_cauchy(self, size: Size = None) -> Drawn:
        return self._plain("standard_cauchy", size)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("standard_t", size, df=positive("df", df))

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("beta", size, a=positive("a", a), b=positive("b", b))

    def chisquare(self, df: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("chisquare", size, df=positive("df", df))

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("f", size, dfnum=positive("dfnum", dfnum), dfden=positive("dfden", dfden))

    def pareto(self, a: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("pareto", size, a=positive("a", a))

    def power(self, a: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("power", size, a=positive("a", a))

    def weibull(self, a: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("weibull", size, a=not_negative("a", a))

    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("vonmises", size, mu=as_double(mu), kappa=not_negative("kappa", kappa))

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("wald", size, mean=positive("mean", mean), scale=positive("scale", scale))

    def triangular(self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None) -> Drawn:
        left, mode, right = as_double(left), as_double(mode), as_double(right)
        refuse_if(left > mode, "left > mode")
        refuse_if(mode > right, "mode > right")
        refuse_if(left == right, "left == right")
        return self._plain("triangular", size, left=left, mode=mode, right=right)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Drawn:
        lam = as_double(lam)
        refuse_if(~(lam >= 0), "lam < 0 or lam is NaN")
        most = float(np.iinfo(self._integer).max)
        refuse_if(lam > most - 10 * math.sqrt(most), "lam value too large")
        return self._counts("poisson", size, lam=lam)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Drawn:
        n, p = as_integers(n), as_double(p)
        refuse_if(~((p >= 0) & (p <= 1)), "p < 0, p > 1 or p is NaN")
        refuse_if(n < 0, "n < 0")
        if np.any(n > np.iinfo(self._integer).max):
            raise OverflowError("Python int too large to convert to C long")
        return self._counts("binomial", size, n=n, p=p)

    def geometric(self, p: ArrayLike, size: Size = None) -> Drawn:
        p = as_double(p)
        refuse_if(~((p > 0) & (p <= 1)), "p <= 0, p > 1 or p contains NaNs")
        return self._counts("geometric", size, p=p)

    # These have no native form, so NumPy itself checks their parameters.

    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("noncentral_chisquare", size, df=as_double(df), nonc=as_double(nonc))

    def noncentral_f(self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("noncentral_f", size, dfnum=as_double(dfnum), dfden=as_double(dfden), nonc=as_double(nonc))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Drawn:
        return self._counts("negative_binomial", size, n=as_double(n), p=as_double(p))

    def hypergeometric(self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None) -> Drawn:
        ngood, nbad, nsample = as_integers(ngood), as_integers(nbad), as_integers(nsample)
        return self._counts("hypergeometric", size, ngood=ngood, nbad=nbad, nsample=nsample)

    def logseries(self, p: ArrayLike, size: Size = None) -> Drawn:
        return self._counts("logseries", size, p=as_double(p))

    def zipf(self, a: ArrayLike, size: Size = None) -> Drawn:
        return self._counts("zipf", size, a=as_double(a))

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Array:
        alpha = as_double(alpha)
        return self._rows("dirichlet", size, len(alpha), float, {"alpha": alpha})

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Array:
        n, pvals = as_integers(n), as_double(pvals)
        length = pvals.shape[-1]
        if n.ndim or pvals.ndim > 1:
            size = shape_of(size, n, pvals[..., 0])
            n, pvals = np.broadcast_to(n, size).ravel(), np.broadcast_to(pvals, (*size, length)).reshape(-1, length)
        return self._rows("multinomial", size, length, int, {"n": n, "pvals": pvals}).astype(self._integer)

    # Indices.

    def _integers(self, low: ArrayLike, high: ArrayLike | None, size: Size, dtype: Any, endpoint: bool) -> Array:
        """Types of 32 bits take the same bits from the stream as wider ones, so they share the native form."""
        low, high = (0, low) if high is None else (low, high)
        message = "low > high" if endpoint else "low >= high"
        if isinstance(high, int) and not endpoint and not self._is_legacy:  # it may be just too large for 64 bits
            high, endpoint = high - 1, True
        dtype, shape = np.dtype(dtype), shape_of(size, low, high)
        method = "randint" if self._is_legacy else "integers"
        if dtype.name not in ("int32", "uint32", "int64"):
            return self._draw(method, shape, {"low": low, "high": high}, dtype, **_options(dtype, endpoint))
        low, high = stop_gradient((np.asarray(low).astype(np.int64), np.asarray(high).astype(np.int64)))
        last, is_some = high - (not endpoint), math.prod(shape) > 0
        refuse_if(is_some & (low < np.iinfo(dtype).min), f"low is out of bounds for {dtype}")
        refuse_if(is_some & (last > np.iinfo(dtype).max), f"high is out of bounds for {dtype}")
        refuse_if(is_some & (low > high if endpoint else low >= high), message)
        if self._is_legacy:
            return self._draw(method, shape, {"low": low, "high": high}, np.int64).astype(dtype)
        return self._draw(method, shape, {"low": low, "high": last}, np.int64, endpoint=True).astype(dtype)

    def _order(self, count: int) -> Array:
        """The permutation that a shuffle applies. Both kinds of generator draw its swaps as a `RandomState` would."""
        lasts = np.arange(count - 1, 0, -1)
        others = sample(self._source(), True, "randint", len(lasts), {"low": 0, "high": lasts + 1}, np.int64)
        order = np.arange(count)
        for k in range(len(lasts)):
            order[lasts[k]], order[others[k]] = order[others[k]], order[lasts[k]]
        return order

    def _permutation(self, x: Any, axis: int) -> Array:
        if isinstance(x, int | np.integer):
            return self._order(max(int(x), 0)).astype(self._integer)
        x = np.asarray(x)
        return np.take(x, self._order(x.shape[axis]), axis)

    def _shuffle(self, x: Any, axis: int) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self._permutation(x, axis)
        else:
            require_among("axis", axis, (0,))
            order = self._order(len(x))
            x[:] = [x[order[k]] for k in tuple(range(len(x)))]

    def _choice(self, a: Any, size: Size, replace: bool, p: ArrayLike | None, axis: int, **options: Any) -> Drawn:
        is_count, shape = not isinstance(a, list | tuple | range) and np.ndim(a) == 0, shape_of(size)
        if is_count and np.asarray(a).dtype.kind not in "iu":
            raise ValueError(f"a must be a sequence or an integer, not {type(a)}")
        is_text = size is None and isinstance(a, list | tuple) and len(a) > 0 and isinstance(a[0], str)
        a = a if is_count or is_text else np.asarray(a)
        count = int(a) if is_count else len(a) if is_text else a.shape[axis]
        refuse_if(
            (count <= 0) & (math.prod(shape) > 0), "a must be positive, or not empty, unless no samples are taken"
        )
        if not replace:
            given = {"a": count} if p is None else {"a": count, "p": stop_gradient(np.asarray(p))}
            picked = sample(
                self._source(), self._is_legacy, "choice", math.prod(shape), given, int, replace=False, **options
            )
            picked = picked.reshape(shape)
        elif p is None:
            picked = self._integers(0, count, shape, np.int64, False)
        else:
            picked = np.searchsorted(_cumulative(p, count), self._draw("random", shape, {}), side="right")
        if is_text:
            return a[picked[()]]
        if is_count:
            return result(np.asarray(picked, self._integer), size)
        return np.take(a, picked[()], axis) if size is None else np.asarray(np.take(a, picked, axis))


def _options(dtype: np.dtype[Any], endpoint: bool) -> dict[str, Any]:
    return {"dtype": dtype.name, "endpoint": True} if endpoint else {"dtype": dtype.name}


def _cumulative(p: ArrayLike, count: int) -> Array:
    p = stop_gradient(np.asarray(p))
    tolerance = math.sqrt(np.finfo(p.dtype if p.dtype.kind == "f" else float).eps)
    refuse_if(p.ndim != 1, "p must be 1-dimensional")
    refuse_if(p.size != count, "a and p must have same size")
    sums = np.cumsum(as_double(p))
    refuse_if(np.isnan(sums[-1]), "Probabilities contain NaN")
    refuse_if(p < 0, "Probabilities are not non-negative")
    refuse_if(abs(sums[-1] - 1) > tolerance, "Probabilities do not sum to 1")
    return sums / sums[-1]
