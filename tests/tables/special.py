"""`scipy.special`, and the rarer of NumPy's elementwise functions. `test_special.py` holds them to every digit."""

import numpy as np

_random = np.random.default_rng(0)
_NAN, _INF = np.nan, np.inf
SAMPLES = {
    "v": np.array([0.3, -1.2, 2.6, -0.7, 1.1]),
    "w": np.array([1.5, 0.4, 0.9, 12.2, 31.0]),
    "p": np.array([0.1, 0.45, 0.6, 0.97, 0.3]),
    "m": _random.normal(size=(3, 5)),
    "t": _random.normal(size=(2, 3, 4)),
    "single": _random.uniform(0.1, 0.9, 5).astype(np.float32),
    "odd": np.array([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, -1.5, _INF, -_INF, _NAN]),
    "holes": np.array([[-_INF, 1, 2], [-_INF, -_INF, -_INF], [_INF, 1, -_INF], [_NAN, 0, 1], [800, 800, -800]]),
    "ints": np.array([3, 1, 0, 6, 2]),
    "small": np.array([100, -128, 127, 5, 0], np.int8),
    "flags": np.array([True, False, True, True, False]),
    "empty": np.zeros((0, 3)),
    "z": np.array([1 + 2j, 0.5j]),
    "x": 0.75,
    "y": 0.3,
    "s": 1.7,
    "n": 2,
}

SMOOTH = {
    "normal": """
        special.erf(v) + special.erfc(w) + special.erfcx(v) + special.erfcx(w)
        special.ndtr(v) + special.log_ndtr(v)
        special.ndtri(p) + special.erfinv(v / 3) + special.erfcinv(p)
    """,
    "gamma": """
        special.gammaln(v) + special.gamma(v) + special.digamma(w) + special.polygamma(2, w)
        special.beta(w, p) + special.multigammaln(w + 1, 3)
        math.gamma(v[0]) + math.lgamma(v[1])
    """,
    "information": """
        special.expit(v) + special.logit(p) + special.log_expit(v) + special.softplus(v) + special.exprel(v)
        special.xlogy(v, w) + special.xlog1py(x, p) + special.entr(p) + special.rel_entr(p, w) + special.kl_div(p, x)
        special.expm1(v) + special.log1p(w)
    """,
    "log space": """
        special.logsumexp(m) + special.logsumexp(t, (0, -1), keepdims=True) + special.logsumexp(v[v > 0])
        special.logsumexp(m, 1, w) + special.logsumexp(p, b=v * (ints > 1), return_sign=True)[0]
        special.softmax(m, 0) + special.softmax(9 * v) + special.log_softmax(m, -1)
    """,
    "series": """
        special.i1e(w)
        np.sinc(v)
        np.ldexp(v, ints) + np.frexp(w)[0] + np.modf(v)[0] + np.nextafter(v, 0)
    """,
}

_UFUNCS = [f for f in dict.fromkeys(f for f in vars(np).values() if isinstance(f, np.ufunc)) if not f.signature]
EDGES = {
    "ufuncs": "\n".join(
        f"np.{f.__name__}({'x, y' if f.nin == 2 else 'x'})" for f in _UFUNCS if "d" * f.nin + "->d" in f.types
    ),
    "special": """
        special.i0(x), special.i1(x), special.i0e(x), special.j0(x), special.j1(x), special.rgamma(x)
        special.betaln(x, y), special.boxcox(x, y), special.huber(x, y), scipy.stats.entropy(p)
        special.gammainc(s, x), special.betainc(s, x, y)
    """,
}

OTHERS = {
    "dtypes": """
        special.erf(ints), special.expit(flags), special.entr(small), special.ndtr(single), special.gammaln(n)
        special.xlogy(single, x), special.xlogy(n, ints), special.betaln(single, single[0]), special.logit([x, 0.5])
        special.polygamma(ints, v), special.polygamma(n, x), special.polygamma(-1, v), special.gammasgn(single)
        special.polygamma(x, w)
        special.i1(single), special.i0(n), special.i0e(x), np.i0(x), np.i0(ints)
        np.sinc(n), np.sinc(single), np.sinc(z)
        special.logsumexp(ints), special.logsumexp(single, b=x), special.logsumexp(single, b=ints), special.logsumexp(x)
        special.softmax(single), special.softmax(ints), special.softmax(x), special.log_softmax([x, n])
        np.frexp(x), np.frexp(single), np.modf(ints), np.modf(single), np.ldexp(x, n), np.ldexp(single, small // 9)
        np.gcd(n, 6), np.lcm(ints, small), np.bitwise_count(flags), np.spacing(x), np.zeros(int(special.gamma(4)))
    """,
    "keywords and methods": """
        special.xlogy.outer(v, w), np.gcd.reduce(ints * 4), np.lcm.accumulate(ints + 1), np.ldexp.outer(v, ints)
        special.expit(single, dtype=float), special.erf(empty), special.softmax(empty, 1)
        np.ldexp(v, n, out=w, where=flags); special.softplus(x, out=p); special.erf(v, v)
    """,
    "infinities in log space": """
        special.logsumexp(holes, 1), special.logsumexp(holes, 1, return_sign=True), special.logsumexp(empty, 0)
        special.logsumexp(holes, 1, [0, 1, 2]), special.logsumexp(v, b=-w), special.logsumexp(v, b=0 * w)
        special.logsumexp([x, x], b=[1, -1], return_sign=True), special.logsumexp(holes[:3], 1, -x, True, True)
        special.softmax(holes, 1), special.log_softmax(holes, 1), special.logsumexp(x, keepdims=True)
    """,
    "domains": """
        special.xlogy.outer(odd, odd), special.xlog1py.outer(odd, odd)
        special.rel_entr.outer(odd, odd), special.kl_div.outer(odd, odd)
        special.betaln.outer(odd[:8], odd[:8]), special.betaln(odd[8:], [[x], [np.inf]])
        special.beta.outer(odd[2:8], odd[[2, 4, 5, 7]]), special.gammasgn(odd)
    """,
}

ERRORS = {
    "special.xlogy(v, t)": r"\(5,\) \(2, 3, 4\)",
    "special.erf(v, out=ints)": "cast",
    "special.logsumexp(m, 2)": "axis 2",
    "special.softmax(empty, 0)": "zero-size",
    "special.multigammaln(w, 3)": "above 1",
    "np.ldexp(v, w)": "ldexp",
    "np.gcd(v, 2)": "gcd",
    "math.gamma(x - 0.75)": "domain",
    "math.gamma(x * 400)": "range",
    "math.lgamma(x - 1.75)": "domain",
}

REFUSALS = {
    "special.airy(v, out=(v, w, p, p))": "out",
    "special.expit(v, where=flags)": "where",
    "np.modf(v, out=(w, p))": "out",
}
