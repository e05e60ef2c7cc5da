"""SciPy's distances, distributions, filters and splines, and NumPy's objects that act as functions."""

import numpy as np
import scipy.interpolate

from tables.core import SAMPLES as CORE

SAMPLES = CORE | {
    "edges": np.array([-1.0, 0.0, 0.3, 1.0, 2.0, 40.0, np.nan]),
    "gap": np.array([1.0, 2.0, np.nan, 4.0, 5.0]),
    "decay": np.exp(-np.arange(289.0)),
    "spline": scipy.interpolate.CubicSpline(CORE["knots"][:4], CORE["m"], axis=1),
    "lookup": scipy.interpolate.interp1d(CORE["w"], CORE["v"], bounds_error=False, fill_value=(-1, 1)),
    "parabola": np.poly1d([1.0, 2, 3]),
    "ramp": np.vectorize(lambda a, b: a * b if a > 0 else 0, otypes=[float]),
}

SMOOTH = {
    "models": """
        scipy.spatial.distance.cdist(m[:2], m[:2])
        scipy.stats.weibull_min.logpdf(v[0], w[0], -2, w[1]) + scipy.signal.lfilter(w[:2], w[2:4], long)
    """,
    "iterations": """
        special.gammaincc(w[:2] * 2, w[1::-1] * 5) + special.betainc(w[0], w[1], w[2:4] / 3) + special.j1(v[:2] * 20)
        scipy.linalg.sqrtm(sq[:2, :2] + 3 * np.eye(2))
    """,
}

EDGES = {
    "distances": """
        scipy.spatial.distance.cdist(m[:2], m[1:], "sqeuclidean"), scipy.spatial.distance.pdist(m, "cosine")
        scipy.spatial.distance.pdist(m), scipy.spatial.distance.pdist(m, "minkowski", p=3)
    """,
    "distributions": """
        scipy.stats.norm.logpdf(x, point, w[0]), scipy.stats.norm.logcdf(x), scipy.stats.norm.ppf(x, 0, point)
        scipy.stats.lognorm.pdf(x, point), scipy.stats.lognorm.cdf(x, point), scipy.stats.t.logpdf(x, point)
        scipy.stats.expon.logpdf(x, 0, point), scipy.stats.expon.cdf(x, 0, point), scipy.stats.uniform.logsf(x)
        scipy.stats.gamma.logpdf(x, point), scipy.stats.gamma.pdf(x, point), scipy.stats.weibull_min.cdf(x, point)
        scipy.stats.beta.logpdf(x, point, 2), scipy.stats.beta.pdf(x, 2, point), scipy.stats.cauchy.logpdf(x)
        scipy.stats.poisson.logpmf([0, 1, 2], x), scipy.stats.poisson.pmf([0, 1, 2], x), scipy.stats.poisson.cdf(0, x)
        scipy.stats.binom.logpmf([0, 1, 3], 3, x), scipy.stats.binom.pmf([0, 1, 2, 3], 3, x)
        scipy.stats.nbinom.pmf([0, 1, 2], point, x), scipy.stats.bernoulli.logpmf([0, 1], x)
        scipy.stats.multivariate_normal.logpdf(v[:2], cov=sq[:2] @ sq[:2].T), scipy.stats.t.cdf(x, 3)
    """,
    "filters and splines": """
        scipy.ndimage.correlate(v, w[:3]), scipy.ndimage.convolve1d(v, w[:3]), scipy.signal.convolve(v, w[:2])
        scipy.interpolate.interp1d([-1, 0, 1, 2], v[:4])(x), scipy.interpolate.CubicSpline([-1, 0, 1, 2], v[:4])(x)
        scipy.integrate.simpson(v, x=knots), np.poly1d(v).deriv()(x), np.poly(v[:3]), np.poly(sq[:2, :2])
    """,
    "equations": """
        scipy.linalg.solve_banded((1, 1), m, v[:4]), scipy.linalg.solve_discrete_lyapunov(sq[:2, :2] / 4, m[:2, :2])
    """,
}

OTHERS = {
    "distances": """
        [scipy.spatial.distance.cdist(m, t[0], name) for name in ("sqeuclidean", "cityblock", "chebyshev", "cosine")]
        scipy.spatial.distance.pdist(m, "correlation"), scipy.spatial.distance.pdist(m, "minkowski", p=3)
        scipy.spatial.distance.pdist(m[m[:, 0] > 0]), scipy.spatial.distance.cdist(empty, sq)
        scipy.spatial.distance.cityblock(ints, ints * 2)
        scipy.spatial.distance.cdist(gap[None], v[None], "chebyshev"), np.polyval(parabola, v)
        scipy.spatial.distance.squareform(scipy.spatial.distance.squareform(long[:6]))
    """,
    "densities": """
        scipy.stats.norm(x, 2).pdf(edges), scipy.stats.halfnorm().logpdf(edges), scipy.stats.cauchy(x).logpdf(edges)
        scipy.stats.lognorm(x).logpdf(edges), scipy.stats.t(n).logpdf(edges), scipy.stats.t.logpdf(single, np.inf)
        scipy.stats.laplace(scale=x).logpdf(edges), scipy.stats.uniform(0, n).pdf(edges), scipy.stats.norm.pdf(x, 0, v)
        scipy.stats.expon().logpdf(edges), scipy.stats.weibull_min(1).logpdf(edges), scipy.stats.gamma(a=x).pdf(edges)
        scipy.stats.beta(1, n).logpdf(edges), scipy.stats.gamma.logpdf(x, v), scipy.stats.poisson(x).logpmf(edges)
        scipy.stats.binom(n, 1).pmf(edges), scipy.stats.nbinom(x, 0.3).logpmf(edges), scipy.stats.binom.pmf(ints, 5, x)
        scipy.stats.multivariate_normal(v[:3], sq @ sq.T + np.eye(3)).logpdf(m.T), scipy.stats.poisson.pmf(0, edges)
        scipy.stats.multivariate_normal.pdf(v, x, n), scipy.stats.multivariate_normal.logpdf(v, w, w)
    """,
    "tails": """
        scipy.stats.norm.cdf(edges, x), scipy.stats.norm.logcdf(-edges), scipy.stats.norm.ppf(edges, x, n)
        scipy.stats.lognorm.sf(edges, x), scipy.stats.lognorm.logcdf(edges, x), scipy.stats.lognorm.ppf(edges, x)
        scipy.stats.uniform.logsf(edges), scipy.stats.uniform.ppf(edges, x), scipy.stats.expon.ppf(edges)
        scipy.stats.weibull_min.logsf(edges, x), scipy.stats.weibull_min.ppf(edges, x), scipy.stats.expon.cdf(edges)
        np.log(-scipy.stats.expon.logcdf(w * 40))
    """,
    "filters": """
        [scipy.signal.convolve(m, sq[:2, :2], mode) for mode in ("full", "same", "valid")]
        scipy.signal.convolve(ints[:2], ints, "same"), scipy.signal.correlate(v, w[:2] * 1j, "same")
        scipy.signal.fftconvolve(v[flags], w), scipy.signal.fftconvolve(np.tile(long, 8), np.tile(long, 7), "valid")
        scipy.signal.convolve2d(m, sq[:2], "same"), scipy.signal.convolve2d(m, sq[:2], "same", "symm")
        scipy.signal.lfilter(v, [2, x], m, 0), scipy.signal.lfilter([1], w[:3], m, zi=sq[:, :2])
        scipy.signal.lfilter([1, x], 1, ints), scipy.signal.lfilter(single[:2], single[:1], single)
    """,
    "convolutions": """
        np.log(scipy.signal.convolve(decay, decay, method="direct")), scipy.signal.convolve(v, odd[2:4])
        np.log(scipy.signal.convolve(decay, decay))
        np.log(scipy.signal.convolve2d(decay.reshape(17, 17), decay.reshape(17, 17)))
        scipy.signal.convolve(np.append(np.nan, decay), decay)
        scipy.signal.filtfilt([1, 2], [3, 1], np.tile(octets, 2))
    """,
    "images": """
        scipy.ndimage.correlate(gap, [1, 0, 1]), scipy.ndimage.convolve1d(gap, [1, 0, 2])
        scipy.ndimage.convolve(m, sq[:2], mode="mirror"), scipy.ndimage.correlate(m, sq[:2], mode="constant", cval=x)
        scipy.ndimage.convolve1d(m, v[:2], 0, mode="wrap"), scipy.ndimage.gaussian_filter1d(single, x)
        scipy.ndimage.gaussian_filter(m, (0, 1.5), mode="nearest"), scipy.ndimage.laplace(m)
    """,
    "splines": """
        [scipy.interpolate.CubicSpline(knots[:k], v[:k])(w) for k in (2, 3)], spline(v), spline(x, 1)
        scipy.interpolate.CubicSpline(knots[:3], m, bc_type=("natural", "clamped"), extrapolate=False)(v, 2)
        scipy.interpolate.interp1d(knots[::-1], v, "cubic")(w[:3]), lookup(edges), lookup(x)
        scipy.interpolate.interp1d(w[:4], m, fill_value="extrapolate")(sq)
        scipy.interpolate.interp1d(knots, gap)(knots), scipy.interpolate.interp1d(knots, [gap, v])(knots)
        scipy.integrate.simpson(m), scipy.integrate.simpson(m, dx=x, axis=0), scipy.integrate.simpson(v, x=knots)
        scipy.integrate.simpson(m, knots[:4]), scipy.integrate.simpson(ints[:2]), scipy.integrate.simpson(single)
    """,
    "callables": """
        np.vectorize(lambda a, b: (a + b, a > b))(m, b=v[:4]), np.vectorize(math.sin)(x), ramp(v, ints), ramp(empty, x)
        np.vectorize(lambda a, p: a * p[0], excluded=[1])(single, (2, 3)), np.vectorize(abs, "i")(v)
        np.poly1d(v)(w), np.poly1d(v, True).deriv(n)(x), parabola.integ()(v), parabola.deriv(3).coeffs, parabola[n]
        np.poly(v), np.poly(sq), np.sort(np.roots(w).imag), np.roots(ints[2:]) + 0j
        np.emath.sqrt(v + 0j), np.emath.log(v * 1j), np.emath.arcsin(v + 1j), np.emath.arccos(v + 1j)
    """,
    "equations": """
        scipy.linalg.solve_sylvester(sq, m.T @ m + 9 * np.eye(4), m)
        scipy.linalg.solve_continuous_lyapunov(sq - 4 * np.eye(3), sq), scipy.linalg.solve_discrete_lyapunov(sq / 4, sq)
    """,
    "iterated": """
        scipy.linalg.sqrtm(sq + 4 * np.eye(3)), abs(scipy.linalg.eig(sq)[1])
        [np.asarray(part) for part in scipy.linalg.lstsq(m.T, v[:4])[:3]]
        scipy.linalg.solve_discrete_are(*[np.float32(a) for a in (sq / 2, m[:, :1], np.eye(3), x)])
        scipy.linalg.solve_continuous_are(sq[:2, :2], m[:2, :2], np.eye(2), np.eye(2))
    """,
    "incomplete": """
        special.j0(edges), special.j1(-edges), special.rgamma(edges), special.gammainc(x, edges)
        special.gammaincc(30, edges), special.betainc(n, 40 * w[:, None], edges), scipy.stats.t(n).cdf(edges)
        scipy.stats.chi2(n).sf(edges), special.betainc([[0], [x], [np.inf]], [[[0]], [[np.inf]]], edges)
    """,
    "structured": """
        scipy.linalg.toeplitz(v * 1j), scipy.linalg.toeplitz(v, ints[:2]), scipy.linalg.circulant(v)
        scipy.linalg.solve_banded((1, 1), m, v[:4]), scipy.linalg.solve_banded((2, 1), long[:16].reshape(4, 4), m.T)
        [place[0] * item for place, item in np.ndenumerate(m)], list(itertools.accumulate(v))
        list(itertools.starmap(np.hypot, [(x, v[0])])), list(itertools.chain.from_iterable(m))
    """,
    "transforms": """
        scipy.fft.fft(v), scipy.fft.ifft(m, axis=0), scipy.fft.irfft(scipy.fft.rfft(v, workers=2), 5)
        scipy.fft.ifft2(scipy.fft.fft2(m)), scipy.fft.irfft2(scipy.fft.rfft2(m), s=(3, 4))
        scipy.fft.ifftn(scipy.fft.fftn(m, axes=0)), scipy.fft.irfftn(scipy.fft.rfftn(m, norm="ortho"))
        scipy.fft.fftfreq(5, x), scipy.fft.rfftfreq(5, x), scipy.fft.fftshift(v), scipy.fft.ifftshift(v)
    """,
}

ERRORS = {
    "scipy.spatial.distance.cdist(m, sq)": "columns",
    "scipy.stats.gamma.pdf(v)": "parameters",
    "scipy.signal.lfilter(v, w * 0, v)": "denominator",
    "scipy.interpolate.CubicSpline(v, w)(x)": "increasing",
    "scipy.interpolate.interp1d(knots, w)(v)": "range",
    "scipy.linalg.solve_banded((1, 1), m * 0, v[:4])": "singular",
    "scipy.stats.multivariate_normal.logpdf(v[:2], cov=np.diag([1, 1e-10 * x]))": "singular",
    "np.vectorize(abs)(empty)": "size 0",
}

REFUSALS = {
    "scipy.spatial.distance.pdist(m, 'hamming')": "metric='hamming'",
    "scipy.interpolate.interp1d(knots, v, 'nearest')(x)": "kind='nearest'",
    "spline.roots()": "`roots` of CubicSpline",
    "np.poly1d(v)": "cannot return a poly1d",
    "np.poly1d(v) * 2": "`mul` of this poly1d",
    "np.poly1d(v) == parabola": "`eq` of this poly1d",
    "scipy.ndimage.laplace(ints)": "image of int64",
    "scipy.ndimage.convolve(v, w * 1j)": "complex weights",
}

THOROUGH = ("iterations",)
