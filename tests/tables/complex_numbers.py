"""Complex numbers, `cmath` and Fourier transforms. A smooth row makes its complex numbers from real samples."""

import numpy as np

_random = np.random.default_rng(0)


def _complex(*shape):
    return _random.normal(size=shape) + 1j * _random.normal(size=shape)


SAMPLES = {
    "re": np.array([0.3, -1.2, 2.5, -0.7, 1.1]),
    "im": np.array([1.5, 0.4, -0.9, -2.2, 0.6]),
    "grid": _random.normal(size=(4, 6)),
    "z": _complex(5),
    "w": _complex(5),
    "m": _complex(5, 4),
    "t": _complex(2, 3, 4),
    "tiny": _complex(2, 3),
    "large": _complex(21, 37),
    "single": _complex(5).astype(np.complex64),
    "fortran": np.asfortranarray(_complex(3, 4)),
    "swapped": _complex(5).astype(">c16"),
    "odd": np.array([1j, complex(np.nan, 1), complex(1, -np.inf), np.inf, 0]),
    "tied": np.array([1 + 1j, 2 - 1j, 2 + 1j, -1j, 1j]),
    "empty": np.zeros((0, 3), complex),
    "point": np.array(1.5 - 2j),
    "ints": np.array([3, -1, 0, 3, 2]),
    "c": 0.5 - 1.25j,
    "zero": 0j,
    "one": np.complex64(1 + 2j),
    "x": 0.75,
    "n": 3,
}

SMOOTH = {
    "parts": """
        np.real((re + 1j * im) * c) + np.imag(np.conj(re + 1j * im) / z)
        np.angle(re + 1j * im) + np.angle(re * z, deg=True) + np.abs(im * 1j + re)
        np.abs(re + 1j * im) ** 2 + np.sign(re + 1j * im).real
        np.exp(1j * re).imag + (z / re).real
        u = re * z; u.imag[1:] *= im[1:]; u.real = u.imag**2; u[ints] += im * 1j; (u * u).real
        u = (re + 1j * im)[re > 0]; np.log(u).imag * np.sqrt(u).real
        np.array(cmath.polar(cmath.rect(re[0], im[0]) + complex(re[1], im[1]) ** 2))
    """,
    "sums": """
        u = re + 1j * im; (np.prod(u) + np.cumprod(u) + np.max(u) + np.minimum(u, z) + np.mean(u)).imag
        u = re + 1j * im; np.var(u) + np.linalg.norm(u) + np.vdot(u, u * z).imag
        ((re + 1j * im) @ z * (re @ w)).real + np.fft.irfft(np.fft.rfft(re[:3]) ** 2)
    """,
}

OTHERS = {
    "arithmetic": """
        z * w, z / w, z * re, re / z, z / re, z + ints, -z, +z, z * c, c / z, z - x, z * 1j, z / n, point * z
        z**2, z**-1, z**-3, z**0, z**0.5, z**n, z**x, z**w, x**z, 2**z, z**ints, np.float_power(single, 2)
        single * c, single * x, single * re, single * ints, re.astype(np.float32) * c, one * x, one * c, swapped + 1
        z == w, z != z, z < w, tied >= tied[::-1], z == 1, np.logical_not(odd), np.logical_and(odd, z)
        np.where(re > 0, z, re), np.clip(z, -0.5, 0.5), np.round(z * 9, 1), np.nan_to_num(odd), np.nan_to_num(odd[1])
        np.isclose(odd, odd), np.allclose(z, z + 1e-12j), np.polyval(z, w), np.interp(re, np.arange(5.0), z, right=c)
    """,
    "parts": """
        z.real, z.imag, z.conj(), z.conjugate(), re.imag, ints.imag, point.imag, point.conj(), one.imag, z[0].real
        np.real(c), np.imag(c), np.imag(x), np.imag([c, x]), np.angle(re), np.angle(c), np.angle(single), fortran.imag
        np.iscomplexobj(z), np.iscomplexobj(x), np.isrealobj([c]), np.iscomplex(odd), np.isreal(odd), np.isreal(x)
        z.real[1:3] = x; z.imag *= 2; z.imag[ints] = re; z
        view = m.T[1:].imag; m *= c; view[0] = 0; view
        point.imag = x; re.real = x; point
        re.conj()[0] = 9; z.conj()[0] = 9; re
        z.astype(np.complex64), single.astype(complex), odd.astype(bool), ints.astype(complex), np.complex64(c)
        np.array([x, c]), np.full(2, c), np.zeros_like(single), np.eye(2, dtype=complex), np.linspace(x, c, 4)
        np.complex128(x, n), np.sqrt(re[1]) if re[1] > 0 else np.sqrt(-re[1]) * 1j
    """,
    "arrays": """
        np.sum(m, 0), np.prod(m, 1), np.prod(empty, 0), np.sum(empty), np.cumsum(z), np.mean(single), np.trace(m)
        np.max(tied), np.min(tied), np.argmax(tied), np.argmin(odd), np.max(m, 1), np.max(z, initial=9, where=re > 0)
        np.var(m, 0), np.std(single), np.linalg.norm(m), np.linalg.norm(z, 0), np.linalg.norm(z, 3), np.any(odd)
        z @ m, re @ m, m @ grid, np.vdot(z, w), np.outer(z, re), np.einsum("ijk,lk->il", t, m), large @ large.conj().T
        z[ints], z[re > 0], m[::-1, 1], np.concatenate([z, re]), np.stack([z, single]), np.diff(z), np.nonzero(odd)
        np.sort(tied), np.argsort(np.append(odd, [complex(3, np.nan), complex(np.nan, -1)])), np.cov(m)
        np.median(z), np.nanmin(odd), np.isnan(np.median(odd)), np.isnan(np.nanmax(odd[1:2]))
        np.add.at(z, ints, w); m[re > 0] = c; z[0] = x; np.multiply(w, re, out=w); z
    """,
    "python": """
        c + x, c * c, x / c, c**2, c**n, c**x, x**c, -c, abs(c), c == x, c != c, bool(zero), zero**2, c * re[0]
        c.real, c.imag, c.conjugate(), x.imag, n.imag, z[0].item(), z.tolist(), isinstance(c, complex), sum(z)
        complex(x), complex(x, n), complex(c, c), complex(z[0]), complex(imag=x), complex(point), complex("1+2j")
        cmath.sqrt(-x), cmath.exp(c), cmath.log(c), cmath.log(c, n), cmath.log10(c), cmath.phase(c), cmath.sqrt(z[0])
        cmath.sin(c), cmath.cos(c), cmath.tan(c), cmath.sinh(c), cmath.cosh(c), cmath.tanh(c)
        cmath.asin(c), cmath.acos(c), cmath.atan(c), cmath.asinh(c), cmath.acosh(c), cmath.atanh(c)
        cmath.isnan(odd[1]), cmath.isinf(odd[2]), cmath.isfinite(c), cmath.isclose(c, c + 1e-12), cmath.isclose(c, x)
    """,
    "fourier": """
        np.fft.fft(z), np.fft.ifft(single), np.fft.fft(ints, n), np.fft.fft(tiny, 3, 0, "ortho"), np.fft.fft(empty)
        np.fft.rfft(re), np.fft.irfft(z), np.fft.irfft(z, 5, norm="forward"), np.fft.irfft(single[:2], 6)
        np.fft.fft2(tiny), np.fft.ifft2(tiny), np.fft.rfft2(tiny.real), np.fft.irfft2(tiny, (1, 3))
        np.fft.fftn(tiny, (1, -1), (0, 1)), np.fft.ifftn(tiny), np.fft.fft(z[re > 0], 4)
        np.fft.rfftn(tiny.imag, axes=(1, 0)), np.fft.irfftn(tiny)
        np.fft.fftfreq(n, x), np.fft.fftfreq(4, x), np.fft.rfftfreq(n, x), np.fft.fftshift(m), np.fft.ifftshift(m, 0)
    """,
}

ERRORS = {
    "c < x": "have no order",
    "c // 2": "floor_divide",
    "z % 2": "remainder",
    "np.floor(z)": "floor",
    "float(c)": "cannot convert a Python complex",
    "math.sin(c)": "cannot convert a Python complex",
    "re[0] = c; re": "cannot convert a Python complex",
    "re += z; re": "Cannot cast",
    "re.imag[0] = 1; re": "read-only",
    "re.imag = 1; re": "does not have imaginary part",
    "re[z]": "valid indices",
    "c / zero": "division by zero",
    "zero**c": "negative or complex power",
    "(c * 1e200) ** 2.5": "out of range",
    "cmath.log(zero)": "math domain error",
    "cmath.sin(odd[3])": "math domain error",
    "cmath.exp(c * 1e4)": "math range error",
    "np.interp(z, re, re)": "expected real numbers",
    "np.quantile(z, x)": "expected real numbers",
    "np.digitize(z, np.arange(3))": "expected real numbers",
    "np.bincount(ints + 1, z)": "expected real numbers",
    "np.fft.rfft(z)": "expected real numbers",
    "np.fft.fft(empty, axis=0)": "Invalid number of FFT data points",
    "np.fft.fft(z, norm='unit')": "Invalid norm",
}

REFUSALS = {
    "np.fft.fft(z[re > 0])": "give it a fixed `n`",
}
