"""Twenty kernels from as many fields, as a practitioner would write them. A gradient is by the first argument."""

import numpy as np

from benchmarks.models import normal


def optical_depth(density, cross_sections):
    """Atmospheres: transmission through layers, summed into a radiance."""
    tau = np.cumsum(density[:, None] * cross_sections, axis=0)
    return np.sum(np.exp(-tau[:-1]) - np.exp(-tau[1:]) * density[1:, None], axis=0)


def structure_factor(positions, waves):
    """Crystallography."""
    phases = waves @ positions.T
    return np.sum(np.cos(phases), axis=1) ** 2 + np.sum(np.sin(phases), axis=1) ** 2


def variogram_fit(sites, values):
    """Geostatistics: a weighted sum over all pairs of sites."""
    distance = np.sqrt(np.sum((sites[:, None, :] - sites[None, :, :]) ** 2, axis=2) + 0.01)
    return np.sum((0.5 * (values[:, None] - values) ** 2 - 1 + np.exp(-distance)) ** 2 / distance, axis=1)


def total_variation(image, noisy):
    """Imaging."""
    dx, dy = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
    return np.sum(np.sqrt(dx**2 + dy**2 + 1e-3)) + np.sum((image - noisy) ** 2)


def face_areas(vertices, faces):
    """Geometry."""
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    return 0.5 * np.sqrt(np.sum(np.cross(b - a, c - a) ** 2, axis=1))


def attention(queries, keys, values):
    """Language models."""
    scores = queries @ keys.transpose(0, 2, 1) / 8
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return (weights / weights.sum(axis=2, keepdims=True)) @ values


def spectrogram(signal, window):
    """Acoustics."""
    frames = signal[np.arange(0, len(signal) - 512, 128)[:, None] + np.arange(512)]
    return np.log(np.abs(np.fft.rfft(frames * window)) ** 2 + 1)


def shortfall(weights, returns):
    """Finance: the mean of the worst twentieth."""
    return np.mean(np.sort(returns @ weights)[: len(returns) // 20])


def cox_likelihood(beta, covariates, events):
    """Medical statistics."""
    risk = covariates @ beta
    return np.sum(events * (risk - np.log(np.cumsum(np.exp(risk)))))


def binned_charge(charges, positions):
    """Plasmas: cloud-in-cell deposition."""
    cells = np.floor(positions).astype(np.int64)
    share = positions - cells
    return np.bincount(cells, charges * (1 - share), 1025) + np.bincount(cells + 1, charges * share, 1025)


def table_lookup(table, grid, temperatures):
    """Thermodynamics."""
    return np.interp(temperatures, grid, table) * temperatures


def stress_invariants(gradients):
    """Solid mechanics: a neo-Hookean energy."""
    volume = np.linalg.det(gradients)
    return np.sum(gradients**2, axis=(1, 2)) - 3 - 2 * np.log(volume) + np.log(volume) ** 2


def gaussian_process(scales, x, y):
    """Emulation: a marginal likelihood."""
    z = x / scales
    squares = np.sum(z**2, axis=1)
    factor = np.linalg.cholesky(np.exp(z @ z.T - 0.5 * squares[:, None] - 0.5 * squares) + 0.1 * np.eye(len(y)))
    return np.sum(np.log(np.diag(factor))) + 0.5 * np.sum(np.linalg.solve(factor, y) ** 2)


def seismic_waves(speed, u):
    """Seismology."""
    u, before = u.copy(), u.copy()
    for _ in range(40):
        after = 2 * u - before
        after[1:-1, 1:-1] += speed * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        before, u = u, after
    return u


def traffic(density):
    """Conservation laws, on a ring."""
    for _ in range(200):
        flux = density * (1 - density)
        density = 0.5 * (np.roll(density, 1) + np.roll(density, -1)) - 0.2 * (np.roll(flux, -1) - np.roll(flux, 1))
    return density


def kepler(anomaly, eccentricity):
    """Astronomy."""
    e = anomaly.copy()
    for _ in range(12):
        e = e - (e - eccentricity * np.sin(e) - anomaly) / (1 - eccentricity * np.cos(e))
    return e


def epidemic(contacts, infected):
    """Epidemiology, by age group."""
    susceptible = 1 - infected
    for _ in range(2000):
        new = 0.01 * susceptible * (contacts @ infected)
        susceptible, infected = susceptible - new, infected + new - 0.01 * infected
    return susceptible


def hidden_markov(transitions, emissions):
    """Genomics: the forward algorithm."""
    alpha, total = np.ones(len(transitions)), 0.0
    for t in range(len(emissions)):
        alpha = (alpha @ transitions) * emissions[t]
        scale = np.sum(alpha)
        alpha, total = alpha / scale, total + np.log(scale)
    return total


def sinkhorn(cost):
    """Optimal transport."""
    kernel, u = np.exp(-cost), np.ones(len(cost))
    for _ in range(30):
        v = 1 / (u @ kernel)
        u = 1 / (kernel @ v)
    return u


def renewal(weights, cases):
    """Demography: each term is a sum over all earlier ones."""
    births = np.zeros(len(cases))
    for t in range(len(cases)):
        births[t] = cases[t] + np.sum(weights[:t][::-1] * births[:t])
    return births


def arguments():
    random = np.random.default_rng(0)
    uniform = random.random
    return {
        optical_depth: (uniform(100) / 50, uniform((100, 4000))),
        structure_factor: (normal(1, 500, 3), normal(2, 2000, 3)),
        variogram_fit: (normal(3, 800, 2), normal(4, 800)),
        total_variation: (normal(5, 600, 600), normal(6, 600, 600)),
        face_areas: (normal(7, 20_000, 3), (np.arange(60_000)[:, None] // 3 + np.array([0, 1, 150])) % 20_000),
        attention: (normal(8, 8, 256, 64), normal(9, 8, 256, 64), normal(10, 8, 256, 64)),
        spectrogram: (normal(11, 100_000), np.hanning(512)),
        shortfall: (normal(12, 10), normal(13, 100_000, 10)),
        cox_likelihood: (normal(14, 12) / 9, normal(15, 100_000, 12), np.round(uniform(100_000))),
        binned_charge: (normal(16, 500_000), 1024 * uniform(500_000)),
        table_lookup: (normal(17, 200), np.linspace(0, 1, 200) ** 2, uniform(300_000)),
        stress_invariants: (np.eye(3) + normal(18, 50_000, 3, 3) / 20,),
        gaussian_process: (1 + uniform(4), normal(19, 400, 4), normal(20, 400)),
        seismic_waves: (uniform((198, 198)) / 4, normal(21, 200, 200)),
        traffic: (uniform(10_000),),
        kepler: (6 * uniform(50_000), 0.6 * uniform(50_000)),
        epidemic: (uniform((16, 16)) / 4, uniform(16) / 100),
        hidden_markov: (uniform((24, 24)), uniform((5000, 24))),
        sinkhorn: (uniform((400, 400)),),
        renewal: (uniform(2000) / 1500, uniform(2000)),
    }
