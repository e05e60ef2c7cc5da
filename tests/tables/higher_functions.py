"""The special functions that SciPy's own C code computes, functions of matrices, and the cosine and sine transforms."""

import numpy as np

_random = np.random.default_rng(0)
SAMPLES = {
    "v": np.array([0.3, -1.2, 2.6, -0.7, 1.1]),
    "w": np.array([1.5, 0.4, 0.9, 5.2, 2.3]),
    "u": np.array([0.8, 2.4, 1.2, 3.1, 0.6]),
    "p": np.array([0.1, 0.45, 0.6, 0.9, 0.3]),
    "a": np.eye(3) + _random.normal(size=(3, 3)) / 4,
    "tall": _random.normal(size=(4, 2)),
    "long": _random.normal(size=70),
    "single": _random.uniform(0.1, 0.9, 5).astype(np.float32),
    "odd": np.array([0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan]),
    "ints": np.array([3, 1, 0, 6, 2]),
    "z": np.array([1 + 2j, 0.5j]),
    "x": 0.75,
    "n": 2,
}

SMOOTH = {
    "common": """
        special.jv(ints, v) + special.airy(v)[0] + special.lambertw(w).real + special.wofz(v + 1j * p).imag
    """,
    "bessel": """
        special.yv(0.5, w) + special.iv(ints, v) + special.kv(1.5, w) + special.yn(n, w) + special.kn(n, w)
        special.y0(w) + special.y1(w) + special.k0(w) + special.k1(w) + special.k0e(w) + special.k1e(w)
        special.ive(1, v) + special.kve(n, w) + special.jve(1, v + 1j * p).real + special.yve(0, w + 1j * p).imag
        abs(special.hankel1(0, w) + special.hankel2(1, w) + special.hankel1e(n, w) + special.hankel2e(0, w))
        special.jvp(1, v) + special.yvp(0, w, 2) + special.ivp(n, v) + special.kvp(0, w, 0)
        special.h1vp(0, w).real + special.h2vp(1, w).imag
    """,
    "spherical": """
        special.spherical_jn(ints, v) + special.spherical_yn(1, v, True) + special.spherical_in(n, v)
        special.spherical_kn(1, v) + special.sph_harm_y(ints, ints // 2 - 1, p, v).real
    """,
    "kin of bessel": """
        sum(special.airy(v)) + sum(special.airye(w)) + special.struve(1, w) + special.modstruve(0, w)
        special.ber(v) + special.bei(v) + special.berp(v) + special.beip(v) + special.wright_bessel(0.5, 1, w)
        special.ker(w) + special.kei(w) + special.kerp(w) + special.keip(w) + sum(special.pbdv(n, v))
    """,
    "elliptic": """
        special.ellipk(p) + special.ellipe(p) + special.ellipkm1(w) + special.agm(w, u)
        special.ellipkinc(v, p) + special.ellipeinc(v, p) + sum(special.ellipj(v, p))
    """,
    "carlson": """
        special.elliprf(p, w, u) + special.elliprd(p, w, u) + special.elliprg(p, w, u) + special.elliprc(w, u)
        special.elliprj(p, w, 1, u)
    """,
    "integrals": """
        special.dawsn(v) + special.erfi(v) + special.voigt_profile(v, w, p) + sum(special.fresnel(v))
        special.exp1(w) + special.expi(v) + special.expn(ints, w) + sum(special.sici(w)) + sum(special.shichi(w))
        special.spence(w) + special.wrightomega(v) + special.owens_t(v, w) + special.lambertw(-p / 3, -1).real
    """,
    "complex": """
        abs(special.erf(v + 1j * p) + special.erfc(p + 1j * v) + special.erfcx(v + 1j * p) + special.ndtr(p + 1j))
        abs(special.gamma(v + 1j * p) + special.loggamma(w + 1j * v) + special.psi(v + 1j * p))
        abs(special.log_ndtr(p + 1j) + special.expm1(v * 1j) + special.log1p(v * 1j))
    """,
    "hypergeometric": """
        special.hyp0f1(w, v) + special.hyp1f1(p, w, v) + special.hyp2f1(p, w, u, v / 3) + special.hyperu(1.5, 0.5, w)
        special.eval_gegenbauer(ints, 0.7, v) + special.eval_chebyu(ints, v) + special.eval_genlaguerre(ints, 2, v)
        special.eval_jacobi(ints, 0.5, 2, v)
    """,
    "zeta": """
        special.zeta(v - 2) + special.zeta(w + 1, u) + special.zetac(w + 1) + special.zeta(v + 1j).real
    """,
    "combinations": """
        special.cbrt(v) + special.exp2(v) + special.exp10(p) + special.powm1(w, v) + special.cosm1(v) + special.round(v)
        special.sindg(v) + special.cosdg(v) + special.tandg(v) + special.cotdg(9 * w) + special.radian(v, w, p)
        special.pseudo_huber(w, v) + special.boxcox1p(p, v) + special.inv_boxcox(p, w) + special.inv_boxcox1p(p, w)
        special.poch(v, p / 2) + special.binom(w, v) + special.comb(w + 1, p) + special.factorial(w)
    """,
    "distributions": """
        special.chdtr(u, w) + special.chdtrc(w, u) + special.pdtr(ints, w) + special.pdtrc(n, w)
        special.gdtr(p, u, w) + special.gdtrc(u, 2, w) + special.betaincc(u, w, p)
        special.fdtr(u, w, p) + special.fdtrc(2, 3, w) + special.stdtr(w, v)
    """,
    "quantiles": """
        special.gammaincinv(w, p) + special.gammainccinv(2, p) + special.chdtri(3, p) + special.ndtri_exp(-w)
        special.betaincinv(u, 2, p) + special.betainccinv(2, 3, p)
        special.fdtri(2, 3, p) + special.stdtrit(4, p)
    """,
    "what stats calls": """
        special._ufuncs._binom_cdf(ints, 6, p) + special._ufuncs._binom_sf(1, 3, p) + special._ufuncs._beta_ppf(p, 2, 3)
        special._ufuncs._nbinom_cdf(ints, w, p) + special._ufuncs._nbinom_sf(1, 3, p)
    """,
    "matrix functions": """
        scipy.linalg.logm(a[:2, :2]) + scipy.linalg.signm(tall[:2])
    """,
    "polar": """
        scipy.linalg.polar(a)[0] + scipy.linalg.polar(a, "left")[1]
        scipy.linalg.polar(tall)[0] + scipy.linalg.polar(tall.T + 1j)[0].T.imag
    """,
    "cosine transforms": """
        scipy.fft.dct(v) + scipy.fft.idst(w, 3, norm="ortho") + scipy.fft.dst(long, 1)[:5]
    """,
}

OTHERS = {
    "loops": """
        special.jv(n, single), special.jv(x, z), special.airy(x), special.erf(z), special.kolmogorov(p)
        special.jv.outer(ints, v[v > 0]), special.struve(0, v, out=w), special.ellipj(odd, x), special.lambertw(odd, n)
    """,
    "wrappers": """
        special.spherical_jn(ints - 1, odd[:5], True), special.spherical_in(n, z), special.spherical_yn(n, single)
        special.zeta(odd), special.factorial(ints - 1), special.comb(ints, n), special.comb(n, 1, exact=True)
    """,
    "matrices": """
        scipy.linalg.logm(np.stack([a, a.T + 1j])), scipy.linalg.fractional_matrix_power(a, -n)
        scipy.linalg.fractional_matrix_power(a, x).real, scipy.linalg.cosm(a), scipy.linalg.tanhm(a)
    """,
    "transforms": """
        [f(v, t) for f in (scipy.fft.dct, scipy.fft.idct, scipy.fft.dst, scipy.fft.idst) for t in (1, 2, 3, 4)]
        [f(v, t, norm="ortho") for f in (scipy.fft.dct, scipy.fft.idst) for t in (1, 2, 3, 4)]
        [f(long, t, norm="forward") for f in (scipy.fft.idct, scipy.fft.dst) for t in (1, 2, 3, 4)]
        scipy.fft.dct(single, n=3), scipy.fft.idct(z, n=5), scipy.fft.dst(tall, axis=0, orthogonalize=True)
        scipy.fft.dctn(a), scipy.fft.idctn(tall, s=(3, -1)), scipy.fft.dstn(a, axes=0), scipy.fft.idstn(a, 1)
        scipy.fftpack.dct(ints), scipy.fftpack.idct(v), scipy.fftpack.dst(v, norm="ortho"), scipy.fftpack.idst(v, 3)
    """,
}

THOROUGH = {*SMOOTH, *OTHERS} - {"common", "loops"}

ERRORS = {
    "scipy.fft.dct(v, 5)": "type",
    "scipy.linalg.polar(a * np.inf)": "infs",
    "special.ellipk(z)": "ellipk",
}
