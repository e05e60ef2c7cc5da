"""Sizing and shape of a plane truss: compliance, mass, stress and the lowest frequency."""

import numpy as np
from scipy import linalg


class Truss:
    E, rho = 200.0, 7.8

    def __init__(self, nodes, bars, areas):
        self.nodes, self.bars, self.areas = nodes, bars, areas
        self.ndof = nodes.size
        delta = np.diff(nodes[bars], axis=1)[:, 0]
        self.lengths = np.hypot(*delta.T)
        self.directions = delta / self.lengths[:, None]

    def dofs(self, e):
        i, j = self.bars[e]
        return [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]

    @property
    def masses(self):
        return self.rho * self.areas * self.lengths

    def stiffness(self):
        K = np.zeros((self.ndof, self.ndof))
        for e, (c, s) in enumerate(self.directions):
            k = np.array([[c * c, c * s], [c * s, s * s]])
            idx = self.dofs(e)
            K[np.ix_(idx, idx)] += self.E * self.areas[e] / self.lengths[e] * np.block([[k, -k], [-k, k]])
        return K

    def lumped_mass(self):
        m = np.zeros(len(self.nodes))
        np.add.at(m, self.bars.ravel(), np.repeat(self.masses / 2, 2))
        return m.repeat(2)


def objective(x, nodes, bars, fixed, load):
    areas, lift = np.split(x, [len(bars)])
    nodes = nodes.copy()
    nodes[1::2, 1] += lift
    truss = Truss(nodes, bars, np.exp(areas))
    free = np.setdiff1d(np.arange(truss.ndof), fixed)
    K = truss.stiffness()[free][:, free]
    u = np.zeros(truss.ndof)
    u[free] = linalg.solve(K, load[free], assume_a="pos")
    ends = u.reshape(-1, 2)[bars]
    stress = truss.E * np.einsum("ij,ij->i", ends[:, 1] - ends[:, 0], truss.directions) / truss.lengths
    omega2 = linalg.eigh(K, np.diag(truss.lumped_mass()[free]), eigvals_only=True)
    return load @ u + 1e-3 * truss.masses.sum() + 0.1 * np.linalg.norm(stress, 8) - np.sqrt(omega2[0])


def inputs(seed):
    rng = np.random.default_rng(seed)
    nodes = np.array([(i, j) for i in range(6) for j in range(2)], dtype=float)
    bars = np.array([(i, i + k) for k in (1, 2) for i in range(12 - k)])
    load = np.zeros(24)
    load[-3] = -1.0
    return rng.normal(0, 0.1, len(bars) + 6), nodes, bars, np.arange(4), load
