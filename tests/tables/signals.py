"""Sampled functions and polynomials."""

from tables.core import SAMPLES

__all__ = ["SAMPLES"]

SMOOTH = {
    "signals": """
        np.convolve(v, w[:2], "same") + np.correlate(long[:9], w) + np.gradient(v, knots, edge_order=2)
        np.trapezoid(m, knots[:4]) * np.unwrap(v[:3] * 3) + np.interp(v[:3], knots, w, period=2.7)
        np.pad(m, 1, "reflect") * np.pad(m, 1, constant_values=point) + np.pad(m, 1, "mean")
        np.vander(v, 3) @ np.polyder(w, 2) + np.polynomial.chebyshev.chebval(v, w)
    """,
}

OTHERS = {
    "sequences": """
        np.diff(m, 1, 0, x, m), np.diff(single, prepend=0), np.ediff1d(m, x, v), np.ediff1d(small, n)
        np.gradient(m, x, edge_order=2), np.trapezoid(m, dx=x, axis=0), np.trapezoid(t, knots[:3], axis=1)
        np.gradient(np.where(ints == 0, np.nan, v), np.arange(5)), np.gradient(np.where(ints == 0, np.inf, v), knots)
        np.trapezoid(m, m), np.trapezoid(v[v > 9])
        np.trapezoid(single), np.unwrap(m * 9, axis=0), np.unwrap(single * 4, 5)
        scipy.integrate.trapezoid(v, w), scipy.integrate.cumulative_trapezoid(m, dx=x, axis=0, initial=0)
        np.unwrap(ints, period=4), np.unwrap(ints * 2, period=5), np.unwrap(v[flags], period=x)
        np.lib.stride_tricks.sliding_window_view(m, (n, 3)), np.lib.stride_tricks.sliding_window_view(t, (2, 2), (2, 2))
    """,
    "convolutions": """
        [f(v, w[:k], mode) for f in (np.convolve, np.correlate) for k in (2, 3) for mode in ("full", "same", "valid")]
        [f(v[:k], w, "same") for f in (np.convolve, np.correlate) for k in (3, 4)], np.correlate(v[:2], w, "full")
        np.convolve(small, small), np.convolve(flags, flags), np.convolve(w, odd[2:4]), np.convolve(x, single)
        np.convolve(v[flags], w[:2]), np.correlate(v[:2], w)
    """,
    "padding": """
        np.pad(m, ((0, n), (1, 0)), constant_values=((1, 2), (x, 4))), np.pad(small, (1, n), constant_values=x)
        [np.pad(v[:3], (7, 8), mode) for mode in ("edge", "wrap", "reflect", "symmetric")], np.pad(v[:1], 2, "reflect")
        [np.pad(v[:3], (9, 8), mode, reflect_type="odd") for mode in ("reflect", "symmetric")], np.pad(empty, 1)
        [np.pad(m, (1, 2), mode) for mode in ("maximum", "minimum", "median", "linear_ramp", "wrap")], np.pad(point, 1)
        np.pad(ints, 2, "mean", stat_length=(2, 3)), np.pad(ints, 3, "linear_ramp", end_values=(9, -n))
        np.pad(v[flags], ints[0], "edge"), np.pad(flags, 1), np.pad(m, [[1], [2]], "empty").shape
    """,
    "polynomials": """
        np.polyder(ints), np.polyder(v, 9), np.polyint(v), np.polyint(ints, n, [x, 1]), np.polyadd(v, ints[:2])
        np.polymul(v, ints[2:]), np.polymul(v * 0, w)
        np.polyfit(knots, v, n), np.polyfit(ints[:3], m, 1, w=w[:3])
        np.polysub(x, v), np.vander(small, increasing=True), np.vander(v[flags], n), np.vander(single, 0)
        np.polynomial.polynomial.polyval(x, v), np.polynomial.polynomial.polyval(v, m)
        np.polynomial.polynomial.polyval(v[:4], m, False), np.polynomial.polynomial.polyval(single, single[:1])
        np.polynomial.polynomial.polyvander(m, n), np.polynomial.legendre.legval(v, long)
        np.polynomial.hermite.hermval(ints, ints), np.polynomial.chebyshev.chebval(single, single)
        np.polynomial.polynomial.polyder(np.append(v, np.inf))
    """,
}

ERRORS = {
    "np.pad(v, ints[1])": "negative",
    "np.pad(v, x)": "integral",
    "np.pad(v, 1, 'edge', constant_values=x)": "constant_values",
    "np.pad(empty, 1, 'wrap')": "empty",
    "np.convolve(v, w[w > 9])": "empty",
    "np.convolve(v, w, 'middle')": "mode",
    "np.lib.stride_tricks.sliding_window_view(v, 6)": "window",
}

REFUSALS = {"r = np.lib.stride_tricks.sliding_window_view(v, 2); v[0] = 1; r + 1": "share memory"}
