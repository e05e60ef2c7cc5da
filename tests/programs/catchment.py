"""Calibrate a rainfall-runoff model by the Kling-Gupta efficiency, with gaps in the record."""

from types import SimpleNamespace

import numpy as np
from scipy.integrate import cumulative_trapezoid, simpson
from scipy.interpolate import interp1d
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve
from scipy.stats import gamma

NAMES = ("melt", "capacity", "beta", "recession", "shape", "scale")
BOUNDS = np.array([(1, 5), (50, 300), (1, 4), (0.02, 0.3), (1.5, 4), (0.5, 2)])


def simulate(p, rain, temperature, pet):
    state = dict(snow=0, soil=0.5 * p.capacity, ground=5.0)
    flow = []
    for P, T, E in zip(rain, temperature, pet):
        if T < 0:
            state["snow"] += P
            water = 0
        else:
            melt = min(state["snow"], p.melt * T)
            state["snow"] -= melt
            water = P + melt
        recharge = water * (state["soil"] / p.capacity) ** p.beta
        state["soil"] += water - recharge - E * np.interp(state["soil"] / p.capacity, [0, 0.7], [0, 1])
        state["ground"] += recharge
        flow.append(p.recession * state["ground"])
        state["ground"] -= flow[-1]
    return np.asarray(flow)


def objective(x, forcing, observed, warmup=30):
    low, high = BOUNDS.T
    p = SimpleNamespace(**dict(zip(NAMES, low + (high - low) * x)))
    hydrograph = gamma.pdf(np.arange(1, 11), p.shape, scale=p.scale)
    q = simulate(p, *forcing)
    q = fftconvolve(q, hydrograph / hydrograph.sum())[: q.size]
    sim, obs = gaussian_filter1d(q, 1.0)[warmup:], observed[warmup:]
    ok = ~np.isnan(obs)
    r = np.corrcoef(sim[ok], obs[ok])[0, 1]
    kge = 1 - np.sqrt((r - 1) ** 2 + (sim[ok].std() / np.nanstd(obs) - 1) ** 2)
    stage = interp1d([0, 1, 5, 50], [0, 0.4, 1.1, 3.0], fill_value="extrapolate")(sim)
    volume = cumulative_trapezoid(sim, initial=0)
    return 1 - kge + np.percentile(stage, 90) + 1e-3 * (volume[-1] - simpson(sim))


def inputs(seed):
    rng = np.random.default_rng(seed)
    season = np.sin(np.arange(365) * 2 * np.pi / 365)
    forcing = rng.gamma(0.5, 6, 365), 6 + 10 * season + rng.normal(size=365), 1.5 + season
    observed = np.where(rng.random(365) < 0.1, np.nan, rng.gamma(2, 1, 365))
    return rng.uniform(0.2, 0.8, 6), forcing, observed
