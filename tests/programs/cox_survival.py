"""A stratified Cox model with Efron's correction for ties and a spline in age."""

import numpy as np
from scipy import stats


def bspline(t, knots, i, k):
    if k == 0:
        return ((knots[i] <= t) & (t < knots[i + 1])).astype(float)
    left = (t - knots[i]) / (knots[i + k] - knots[i]) * bspline(t, knots, i, k - 1)
    right = (knots[i + k + 1] - t) / (knots[i + k + 1] - knots[i + 1]) * bspline(t, knots, i + 1, k - 1)
    return left + right


def partial_loglik(eta, time, event):
    order = np.argsort(time, kind="stable")
    eta, time, event = eta[order], time[order], event[order]
    risk = np.exp(eta - eta.max())
    at_risk = np.cumsum(risk[::-1])[::-1]
    times, first, group = np.unique(time, return_index=True, return_inverse=True)
    deaths = np.bincount(group, weights=event).astype(int)
    tied = np.bincount(group, weights=risk * event, minlength=len(times))
    ll = np.sum(eta[event] - eta.max())
    for j in np.where(deaths > 0)[0]:
        d = deaths[j]
        ll -= np.log(at_risk[first[j]] - np.arange(d) / d * tied[j]).sum()
    return ll


def objective(x, data, knots):
    X = data["covariates"]
    X = (X - X.mean(0)) / X.std(0, ddof=1)
    basis = np.column_stack([bspline(data["age"], knots, i, 2) for i in range(len(knots) - 3)])
    eta = np.hstack((X, basis)) @ x
    total = 0.0
    for s in np.unique(data["stratum"]):
        rows = data["stratum"] == s
        total += partial_loglik(eta[rows], data["time"][rows], data["event"][rows])
    roughness = np.diff(x[X.shape[1] :], n=2)
    return -total - stats.norm.logpdf(roughness, scale=0.5).sum()


def inputs(seed):
    rng = np.random.default_rng(seed)
    n = 200
    data = {
        "covariates": rng.normal(size=(n, 4)),
        "age": rng.uniform(40, 80, n),
        "stratum": rng.integers(3, size=n),
        "time": np.ceil(rng.exponential(12, n)),
        "event": rng.random(n) < 0.7,
    }
    return rng.normal(0, 0.3, 9), data, np.linspace(20, 100, 8)
