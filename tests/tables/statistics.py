"""Statistics, with masks and with missing values."""

from tables.ordering import SAMPLES

__all__ = ["SAMPLES"]

SMOOTH = {
    "moments": """
        np.mean(v, where=flags) * np.std(v, where=flags, ddof=1)
        np.cov(m) + np.corrcoef(m) + np.cov(m, aweights=w[:4], fweights=[1, 2, 1, 3])
        np.nansum(gappy) * np.nanprod(gappy) + np.nanmean(gappy, 0) * np.nanstd(gappy) + np.nanmax(gappy, 0)
    """,
}

OTHERS = {
    "moments": """
        np.mean(m, 0, where=m > 0), np.var(single, None, float), np.var(m, 1, mean=sq[:, :1]), np.std(v, correction=1)
        np.var(single, where=flags), np.std(ints, dtype=np.float32), np.average(m, 1, w[:4], True)
        np.average(single, returned=True), np.cov(v), np.cov(v, ints, ddof=n), np.cov(m, sq, False, True)
        np.cov(single, dtype=np.float32), np.corrcoef(v[flags], w[flags]), np.corrcoef(v), np.corrcoef(m, rowvar=False)
        np.cumulative_sum(small, include_initial=True), np.cumulative_prod(m, axis=1, include_initial=True)
        np.array_equal(v, w), np.array_equal(odd, odd, True)
        np.array_equal(m, v), np.array_equal(v[flags], v[ints > 0])
        r = np.zeros((4, 4)); m.mean(0, out=r[0]); m.var(0, out=r[1]); m.std(0, out=r[2]); np.ptp(m, 0, r[3]); r
        r = np.zeros(3, int); m.argmax(1, r) is r, r
    """,
    "missing": """
        np.nansum(gappy, 1), np.nanprod(ints), np.nancumsum(gappy, 0), np.nancumprod(gappy), np.nanmin(gappy, 1)
        np.nanmax(small), np.nanmax(gappy, 1, initial=x), np.nanargmax(gappy, 0), np.nanargmin(odd), np.nanmean(single)
        np.nanmean(gappy, 1, keepdims=True), np.nanvar(gappy, 0, ddof=1), np.nanvar(ints), np.nanstd(odd[flags])
    """,
}

ERRORS = {
    "np.nanargmax(gappy, 1)": "All-NaN",
    "np.cov(m, aweights=v[:4])": "negative",
    "np.cumulative_sum(m)": "axis",
    "np.mean(m, 0, out=v)": "shape",
}
