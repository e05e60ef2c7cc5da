"""Total potential energy of a fibre-reinforced neo-Hookean block of tetrahedra."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.linalg import det, inv

GRAVITY = np.array([0.0, 0.0, -9.81])
CUBE_PATHS = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)]


class Material(NamedTuple):
    young: float
    poisson: float
    density: float = 1.0
    fibre: np.ndarray | None = None

    def lame(self):
        E, nu = self.young, self.poisson
        return E * nu / ((1 + nu) * (1 - 2 * nu)), E / (2 * (1 + nu))


def energy_density(F, material):
    lam, mu = material.lame()
    if (J := det(F)) <= 0:
        return float("inf")  # inverted element
    C = F.T @ F
    psi = mu / 2 * (np.trace(C) - 3) - mu * log(J) + lam / 2 * log(J) ** 2
    if material.fibre is not None:
        stretch = material.fibre @ C @ material.fibre
        psi += 5 * mu * max(stretch - 1, 0) ** 3  # fibres carry no compression
    return psi


def objective(x, rest, tets, materials, material_id):
    current = rest + x.reshape(rest.shape)
    total = 0.0
    for e, tet in enumerate(tets):
        material = materials[material_id[e]]
        a, b, c, d = rest[tet]
        volume = abs(np.dot(np.cross(b - a, c - a), d - a)) / 6
        Dm = np.column_stack((b - a, c - a, d - a))
        Ds = (current[tet[1:]] - current[tet[0]]).T
        total += volume * energy_density(Ds @ inv(Dm), material)
        total -= material.density * volume * GRAVITY @ current[tet].mean(axis=0)
    return total


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    rest = np.array(list(np.ndindex(3, 3, 2)), dtype=float)
    stride = (6, 2, 1)
    tets = [[o, o + stride[i], o + stride[i] + stride[j], o + sum(stride)] for o in (0, 2, 6, 8) for i, j in CUBE_PATHS]
    materials = (Material(80.0, 0.3), Material(200.0, 0.45, 1.2, np.eye(3)[0]))
    x = 0.05 * rng.normal(size=rest.size)
    return x, rest, np.array(tets), materials, rng.integers(2, size=len(tets))
