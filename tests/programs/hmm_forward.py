"""Log-likelihood of ragged sequences under an HMM with Gaussian-mixture emissions."""

import numpy as np
from scipy.special import log_softmax, logsumexp

LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


def unflatten(x, shapes):
    params, start = {}, 0
    for name, shape in shapes.items():
        size = int(np.prod(shape))
        params[name] = x[start : start + size].reshape(shape)
        start += size
    return params


def emission_logpdf(obs, weights, means, log_sd, **_):
    z = (obs[:, None, None] - means) * np.exp(-log_sd)
    components = log_softmax(weights, axis=-1) - 0.5 * z**2 - log_sd - LOG_SQRT_2PI
    return logsumexp(components, axis=-1)


def forward(log_start, log_trans, log_emit):
    alpha = log_start + log_emit[0]
    for row in log_emit[1:]:
        alpha = np.logaddexp.reduce(alpha[:, None] + log_trans, axis=0) + row
    return logsumexp(alpha)


def objective(x, sequences, n_states, n_mix):
    shapes = {"start": (n_states,), "trans": (n_states, n_states)}
    shapes.update({key: (n_states, n_mix) for key in ("weights", "means", "log_sd")})
    p = unflatten(x, shapes)
    log_start = log_softmax(p["start"])
    # left-to-right model: a state never goes back to an earlier one
    allowed = np.triu(np.ones((n_states, n_states), dtype=bool))
    log_trans = log_softmax(np.where(allowed, p["trans"], -np.inf), axis=1)
    logliks = [forward(log_start, log_trans, emission_logpdf(seq, **p)) for seq in sequences]
    return sum(logliks) / sum(map(len, sequences))


def inputs(seed: int) -> tuple:
    rng = np.random.default_rng(seed)
    sequences = tuple(np.linspace(-1, 1, n) + rng.normal(size=n) for n in (25, 40, 13))
    return 0.5 * rng.normal(size=44), sequences, 4, 2
