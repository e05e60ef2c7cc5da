"""Bit generators, whose state is an array, and the seeds that they start from.

A draw is a pure function from one state to the next. So a replay, such as a checkpoint's, sees the same numbers.
Those functions here that only raise `NotImplementedError` are intrinsics: the frontend builds their IR itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from wengert.errors import CompileError
from wengert.library.numpy.random import states
from wengert.library.registry import Folding, implements
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array


class Stream(NamedTuple):
    kind: str
    """The name of the bit generator's class."""
    words: Array


def stream_of(owner: object) -> Stream:
    """Of a bit generator or a `RandomState`. It is `owner._stream`, unless that stands for one from outside."""
    raise NotImplementedError


def fresh_stream() -> Stream:
    """One that the operating system seeds anew for each call of the compiled function."""
    raise NotImplementedError


def is_from_outside(thing: object) -> bool:
    raise NotImplementedError


def set_state(stream: Stream, words: Array) -> None:
    raise NotImplementedError


def seeded(function: Callable[..., Any], constants: tuple[Any, ...], kind: str, *seeds: Any) -> Array:
    """The state that a function of `states` gives, for the constants and then the seeds."""
    raise NotImplementedError


def sample(
    stream: Stream,
    is_legacy: bool,
    method: str,
    count: int,
    parameters: dict[str, Any],
    dtype: Any = float,
    each: tuple[int, ...] = (),
    /,
    **options: Any,
) -> Array:
    """NumPy's `method(size=count, **parameters, **options)`, for draws of the shape `each`. It advances the stream."""
    raise NotImplementedError


def entropy_words(entropy: Any) -> Array:
    """Integers that give a `SeedSequence` the same entropy. A huge int is cut into the words that NumPy makes of it."""
    raise NotImplementedError


def fresh_entropy() -> Array:
    return sample(fresh_stream(), False, "integers", 4, {"low": 0, "high": 2**32 - 1}, np.int64, endpoint=True)


@implements(np.random.SeedSequence, folding=Folding.NEVER)
class SeedSequence(StandIn):
    entropy: Any = None
    spawn_key: tuple[int, ...] = ()
    pool_size = 4
    n_children_spawned = 0

    def __init__(self, entropy: Any = None, *, spawn_key: tuple[int, ...] = (), pool_size: int = 4) -> None:
        self.entropy = fresh_entropy() if entropy is None else entropy
        self.spawn_key, self.pool_size, self.n_children_spawned = tuple(spawn_key), pool_size, 0

    def _as_real(self) -> tuple[Any, ...]:
        return states.new_seed_sequence, self.entropy, self.spawn_key, self.pool_size, self.n_children_spawned

    def spawn(self, n_children: int) -> list["SeedSequence"]:
        if is_from_outside(self):
            raise CompileError(
                "compiled code cannot spawn from a generator or a SeedSequence that it did not make",
                "spawn outside, and pass the children in",
            )
        first, self.n_children_spawned = self.n_children_spawned, self.n_children_spawned + n_children
        keys = [(*self.spawn_key, first + k) for k in tuple(range(n_children))]
        return [SeedSequence(self.entropy, spawn_key=key, pool_size=self.pool_size) for key in keys]


class SavedState:
    """Stands for NumPy's dict of a state. All that a program can do with it is to restore it."""

    def __init__(self, stream: Stream) -> None:
        self._stream = Stream(stream.kind, stream.words.copy())

    def __getitem__(self, key: object) -> Any:
        raise CompileError("compiled code cannot look inside the state of a generator", "only save and restore it")


def restore(stream: Stream, state: object) -> None:
    if not isinstance(state, SavedState):
        raise CompileError("compiled code can restore only a state that it saved", "set the state before the call")
    if state._stream.kind != stream.kind:
        raise ValueError(f"state must be for a {stream.kind} PRNG")
    set_state(stream, state._stream.words)


class BitGenerator(StandIn):
    seed_seq: Any = None

    def __init__(self, seed: Any = None) -> None:
        kind = type(self).__name__
        self.seed_seq = sequence = seed if isinstance(seed, np.random.SeedSequence) else SeedSequence(seed)
        seeds = entropy_words(sequence.entropy), entropy_words(sequence.spawn_key)
        words = seeded(states.seeded_state, (kind, int(sequence.pool_size)), kind, *seeds)
        self._stream = Stream(kind, words)

    def _as_real(self) -> tuple[Any, ...]:
        return states.new_with_state, self._stream.kind, self.seed_seq, self._stream.words

    @property
    def state(self) -> SavedState:
        return SavedState(stream_of(self))

    @state.setter
    def state(self, state: object) -> None:
        restore(stream_of(self), state)

    def spawn(self, n_children: int) -> list[Any]:
        return [type(self)(child) for child in self.seed_seq.spawn(n_children)]

    def __deepcopy__(self, memo: object = None) -> Self:
        twin = type(self)(0)
        twin.state = self.state
        twin.seed_seq = _Unknown()
        return twin

    __copy__ = __deepcopy__


class _Unknown(StandIn):
    def _title(self) -> str:
        return "the SeedSequence of a copied generator"


for _kind in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"):
    implements(getattr(np.random, _kind), folding=Folding.NEVER)(type(_kind, (BitGenerator,), {"__module__": __name__}))
