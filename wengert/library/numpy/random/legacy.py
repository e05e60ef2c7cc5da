"""`RandomState`. The functions of `numpy.random` are the methods of one that the module holds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.numpy.random import states
from wengert.library.numpy.random.bit_generators import (
    SavedState,
    Stream,
    fresh_entropy,
    restore,
    seeded,
    set_state,
    stream_of,
)
from wengert.library.numpy.random.distributions import Distributions, Drawn, Size, not_negative, result
from wengert.library.registry import Folding, implements
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array


def _seeded(seed: Any) -> Array:
    return seeded(states.legacy_seeded_state, (), "MT19937", fresh_entropy() if seed is None else np.asarray(seed))


@implements(np.random.RandomState, folding=Folding.NEVER)
class RandomState(Distributions):
    def __init__(self, seed: Any = None) -> None:
        if isinstance(seed, np.random.BitGenerator):
            raise CompileError("compiled code cannot make a RandomState of a bit generator", "make it outside")
        self._stream = Stream("MT19937", _seeded(seed))

    def _source(self) -> Stream:
        return stream_of(self)

    def _as_real(self) -> tuple[Any, ...]:
        require_among("the bit generator of a RandomState to return", self._stream.kind, ("MT19937",))
        return states.new_with_state, "RandomState", 0, self._stream.words

    def __deepcopy__(self, memo: object = None) -> "RandomState":
        twin = RandomState(0)
        twin._stream = self.get_state()._stream
        return twin

    def __copy__(self) -> "RandomState":
        raise CompileError("a shallow copy of a RandomState shares only a part of its state", "use copy.deepcopy")

    def seed(self, seed: Any = None) -> None:
        require_among("the bit generator of a RandomState to seed", self._source().kind, ("MT19937",))
        set_state(self._source(), _seeded(seed))

    def get_state(self, legacy: bool = True) -> SavedState:
        return SavedState(self._source())

    def set_state(self, state: object) -> None:
        restore(self._source(), state)

    def random(self, size: Size = None) -> Drawn:
        return self._plain("random", size)

    random_sample = random

    def rand(self, *shape: int) -> Drawn:
        return self.random(shape or None)

    def standard_normal(self, size: Size = None) -> Drawn:
        return self._plain("standard_normal", size)

    def randn(self, *shape: int) -> Drawn:
        return self.standard_normal(shape or None)

    def standard_exponential(self, size: Size = None) -> Drawn:
        return self._plain("standard_exponential", size)

    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Drawn:
        return self._plain("standard_gamma", size, shape=not_negative("shape", shape))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Drawn:
        return self._uniform(low, high, size, np.asarray)

    def multivariate_normal(
        self, mean: ArrayLike, cov: ArrayLike, size: Size = None, check_valid: str = "warn", tol: float = 1e-8
    ) -> Array:
        return self._multivariate_normal(mean, cov, size, check_valid, tol, "svd")

    def randint(self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None, dtype: Any = int) -> Drawn:
        drawn = self._integers(low, high, size, self._integer if dtype is int else dtype, False)
        return result(drawn, size) if size is not None or dtype in (int, bool) else drawn[()]

    def choice(self, a: Any, size: Size = None, replace: bool = True, p: ArrayLike | None = None) -> Drawn:
        if np.ndim(a) > 1:
            raise ValueError("a must be 1-dimensional")
        return self._choice(a, size, replace, p, 0)

    def permutation(self, x: Any) -> Array:
        return self._permutation(x, 0)

    def shuffle(self, x: Any) -> None:
        self._shuffle(x, 0)


def held_by(name: str, attribute: str) -> Any:
    """The generator that the object of this dotted name has when the function is called. The frontend stages this."""
    raise NotImplementedError


def global_state() -> RandomState:
    return held_by("numpy.random.random", "__self__")


@implements(np.random.seed, folding=Folding.NEVER)
def seed(seed: Any = None) -> None:
    global_state().seed(seed)


@implements(np.random.ranf, np.random.sample, folding=Folding.NEVER)
def ranf(size: Size = None) -> Drawn:
    return global_state().random(size)
