"""AC power-flow mismatch with transformer taps, written with complex phasors."""

from typing import NamedTuple

import numpy as np

BASE_MVA = 100.0
SLACK, PV, PQ = range(3)


class Branch(NamedTuple):
    source: int
    sink: int
    r: float
    x: float
    charging: float = 0.0
    transformer: bool = False


def admittance(n_bus, branches, taps):
    Y = np.zeros((n_bus, n_bus), dtype=complex)
    remaining = iter(taps)
    for br in branches:
        i, j = br.source, br.sink
        y = 1 / complex(br.r, br.x)
        tap = next(remaining) if br.transformer else 1.0
        Y[i, i] += (y + 0.5j * br.charging) / tap**2
        Y[j, j] += y + 0.5j * br.charging
        Y[i, j] -= y / tap
        Y[j, i] -= y / tap
    return Y


def objective(x, buses, branches):
    kind = buses["type"]
    (pq,) = np.nonzero(kind == PQ)
    free = np.flatnonzero((kind == PV) | (kind == PQ))
    angle, magnitude = np.zeros(kind.size), buses["v_set"].astype(float)
    angle[free] = np.deg2rad(x[: free.size])
    magnitude[pq] = x[free.size : free.size + pq.size]
    Y = admittance(kind.size, branches, taps=x[free.size + pq.size :])

    V = magnitude * np.exp(1j * angle)
    S = V * np.conj(Y @ V)
    mismatch = S - (buses["p_mw"] + 1j * buses["q_mvar"]) / BASE_MVA
    residual = np.r_[mismatch[free].real, mismatch[pq].imag]
    spread = np.angle(V[1:] / V[:-1])
    penalty = np.sum((np.abs(V) - 1) ** 2) + np.sum(spread**2)
    return residual @ residual + 0.1 * S.real.sum() + penalty


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    buses = {
        "type": np.array([SLACK, PV, PQ, PQ, PV, PQ, PQ, PQ, PQ]),
        "v_set": np.full(9, 1.02),
        "p_mw": rng.uniform(-80, 60, 9),
        "q_mvar": rng.uniform(-30, 10, 9),
    }
    links = [(i, (i + 1) % 9) for i in range(9)] + [(0, 4), (2, 7)]
    branches = tuple(
        Branch(i, j, rng.uniform(0.01, 0.04), rng.uniform(0.08, 0.2), 0.03, n >= 9) for n, (i, j) in enumerate(links)
    )
    return np.r_[rng.normal(0, 4, 8), rng.normal(1, 0.02, 8)], buses, branches
