"""Which draws of `numpy.random` have a C function. Each takes a `bitgen_t`, and then the method's own parameters."""

from collections.abc import Mapping
from functools import cache

from wengert.runtime import symbols

_BIT_GENERATORS = ("PCG64", "MT19937")
"""Those in `random.ll`."""

_BOTH = {name: f"random_{name}" for name in ("gumbel", "laplace", "logistic", "poisson")}
_GENERATOR = {
    name: f"random_{name}"
    for name in (
        *("beta", "chisquare", "f", "geometric", "lognormal", "pareto", "power", "rayleigh"),
        *("standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t", "triangular"),
        *("vonmises", "wald", "weibull"),
    )
} | {"random": "random_standard_uniform", "integers": "wg_random_integers", "binomial": "wg_random_binomial"}
_LEGACY = {
    "random": "random_standard_uniform",
    "randint": "wg_random_randint",
    "standard_normal": "wg_random_gauss",
    "standard_gamma": "wg_random_legacy_gamma",
    "lognormal": "wg_random_legacy_lognormal",
    "standard_exponential": "wg_random_legacy_exponential",
}


@cache
def _are_exported() -> bool:
    needed = [*_BOTH.values(), *_GENERATOR.values(), "random_bounded_uint64", "random_binomial"]
    return all(symbols.address(name) for name in needed if name.startswith(symbols.SAMPLER_PREFIX))


def functions(
    bit_generator: str, is_legacy: bool, method: str, options: Mapping[str, object]
) -> tuple[str, ...] | None:
    """The sampler, and then the functions of its `bitgen_t`. `options` are the method's other arguments."""
    sampler = (_BOTH | (_LEGACY if is_legacy else _GENERATOR)).get(method)
    is_single = options == {"dtype": "float32"}
    is_usual = is_single or options in ({}, {"dtype": "float64"}, {"endpoint": True})
    if sampler is None or not is_usual or bit_generator not in _BIT_GENERATORS or not _are_exported():
        return None
    return sampler + "_f" * is_single, *(f"wg_random_{bit_generator}_{gives}" for gives in ("64", "32", "double"))
