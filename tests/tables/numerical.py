"""Series in the classical bases, interpolation on grids, and SciPy's solvers."""

import numpy as np
import scipy.interpolate
import scipy.optimize.elementwise

from tables.core import SAMPLES as CORE

SAMPLES = CORE | {
    "fitted": np.polynomial.Chebyshev.fit(CORE["knots"], CORE["v"], 2),
    "grid": scipy.interpolate.RegularGridInterpolator((CORE["knots"][:3], [3, 2, 1, 0]), CORE["m"]),
}

_BASES = {
    "polynomial": ("poly", "Polynomial"),
    "chebyshev": ("cheb", "Chebyshev"),
    "legendre": ("leg", "Legendre"),
    "hermite": ("herm", "Hermite"),
    "hermite_e": ("herme", "HermiteE"),
    "laguerre": ("lag", "Laguerre"),
}
_SERIES = """
    np.polynomial.{0}.{1}fit(knots, w, 1), np.polynomial.{0}.{1}vander(x, 3), np.polynomial.{0}.{1}val(x, v[:3])
    np.polynomial.{0}.{1}der(m.T, 2), np.polynomial.{2}(v[:4], (0, 3)).deriv().__call__(x)
"""

SMOOTH = {
    "root": "scipy.optimize.brentq(lambda z, a: z**3 + z * a - v[0], -2, 2, (w[0],), 1e-15)",
    "brackets": """
        scipy.optimize.elementwise.find_root(lambda z, a: z**3 + z * a - v[0], (-2, 2), args=(w[:2],)).x
        scipy.optimize.elementwise.find_minimum(lambda z, a: np.exp(z) - a * z, (-9, 0, 9), args=(w[:2],)).f_x
    """,
}

EDGES = {
    "grids": "grid([x / 4, point]), scipy.ndimage.map_coordinates(m, [[x], [point]], order=1)",
}

OTHERS = {
    "series": "".join(_SERIES.format(module, *names) for module, names in _BASES.items()),
    "objects": """
        special.eval_legendre(abs(ints), v), special.eval_chebyt(3, x), special.eval_laguerre(n, v)
        special.eval_hermite(n, v), special.eval_hermitenorm(3, v), special.eval_legendre(abs(ints), 0.3)
        p = np.polynomial.Legendre.basis(3).deriv(); p(v), fitted(v), np.polynomial.Polynomial([1, 2]).roots()
        scipy.interpolate.RegularGridInterpolator((knots[2::-1], knots[:4]), m, "linear", False)((v[:, None], w))
        grid([x / 2, x]), scipy.interpolate.RegularGridInterpolator([knots[:3]], m, "linear", False, None)(v)
        [scipy.ndimage.map_coordinates(m, [v, w], order=1, mode=mode) for mode in ("constant", "nearest")]
    """,
    "optimisers": """
        scipy.optimize.bisect(np.cos, 0, x + 1), scipy.optimize.brenth(np.cos, 0, x + 1)
        scipy.optimize.ridder(np.cos, 0, x + 1), scipy.optimize.toms748(np.cos, 0, x + 1)
        scipy.optimize.root(np.cos, x).x, scipy.optimize.root_scalar(np.cos, x0=x).root
        scipy.optimize.newton(np.cos, x), scipy.optimize.fsolve(np.cos, x), scipy.optimize.fixed_point(np.cos, x)
        scipy.optimize.least_squares(np.cos, x).x, scipy.optimize.leastsq(np.cos, x), scipy.optimize.Bounds(v, 9).ub
        scipy.optimize.curve_fit(lambda t, a: a * t, v, w), scipy.optimize.minimize_scalar(lambda z: z * z - x * z).x
        scipy.optimize.minimize(lambda z: z @ z, [x], constraints=scipy.optimize.LinearConstraint([1], x)).x
        scipy.optimize.NonlinearConstraint(np.cos, x, 9).lb, scipy.optimize.nnls(m.T, v[:4])
        scipy.optimize.fminbound(np.cos, 0, 4 * x), scipy.optimize.fmin(np.cos, x, disp=0)
    """,
    "integrals": """
        scipy.integrate.quad(np.cos, 0, x)[0], scipy.integrate.dblquad(lambda a, b: a * b, 0, x, 0, np.sin)[0]
        scipy.integrate.tplquad(lambda a, b, c: a * b * c, 0, x, 0, 1, 0, 1)[0]
    """,
    "orbits": """
        s = scipy.integrate.solve_ivp(lambda t, y: [y[1], -x * y[0]], (0, 3), v[:2], t_eval=knots[1:]); s.y.round(9)
        scipy.integrate.odeint(lambda y, t: -x * x * y, v[:2], knots, rtol=1e-12, atol=1e-12).round(7)
    """,
    "signals": """
        scipy.signal.filtfilt(*scipy.signal.butter(1, 0.3), long), scipy.signal.hilbert(m)
        scipy.ndimage.sobel(m, 0), scipy.ndimage.uniform_filter1d(v, 2), m.item(5), m.item(1, n)
        float(scipy.spatial.distance.euclidean(v, w)), scipy.spatial.distance.sqeuclidean(v, w)
        scipy.spatial.distance.cityblock(v, w), scipy.spatial.distance.cosine(v, w)
        list(itertools.takewhile(lambda a: a > 0, v)), list(itertools.compress(v, flags))
        special.boxcox(abs(ints), v), special.huber(x, v), scipy.stats.entropy(w, base=2), scipy.stats.entropy(w, w**2)
        scipy.stats.logistic(x).logpdf(v), scipy.stats.invgamma(x).pdf(ints), scipy.stats.bernoulli(x).logpmf(ints)
    """,
}

ERRORS = {
    "scipy.optimize.brentq(np.exp, 0, x)": "different signs",
    "grid([x, 9.0])": "out of bounds",
}

REFUSALS = {
    "scipy.ndimage.map_coordinates(m, [v, w])": "order=3",
}

THOROUGH = ("root", "optimisers", "integrals", "signals")
