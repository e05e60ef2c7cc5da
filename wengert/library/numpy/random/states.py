"""A generator's state as an array of words, and NumPy's own draws from one. Python runs these.

The words hold the items of NumPy's dict of the state, in the order of their keys, each padded to 16 bytes. They start
with the normal deviate that a `RandomState` keeps. `runtime/random.ll` reads the same layout. NumPy source gets a copy
of the functions here that it uses, so they use nothing else of Wengert's.
"""

import functools
import struct
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack_fields(state: dict[str, Any]) -> bytes:
    packed = b""
    for _, item in sorted(state.items()):
        if isinstance(item, int):
            packed += item.to_bytes(16, "little")
        elif isinstance(item, float):
            packed += struct.pack("<d8x", item)
        elif isinstance(item, dict):
            packed += pack_fields(item)
        elif isinstance(item, np.ndarray):
            packed += item.tobytes()
    return packed


def unpack_fields(state: dict[str, Any], packed: bytes, start: int = 0) -> int:
    """Give the items of `state` new values. The result is where they end."""
    for key, item in sorted(state.items()):
        if isinstance(item, int):
            state[key], start = int.from_bytes(packed[start : start + 16], "little"), start + 16
        elif isinstance(item, float):
            state[key], start = struct.unpack_from("<d", packed, start)[0], start + 16
        elif isinstance(item, dict):
            start = unpack_fields(item, packed, start)
        elif isinstance(item, np.ndarray):
            state[key], start = np.frombuffer(packed, item.dtype, item.size, start), start + item.nbytes
    return start


def state_dict(owner: Any) -> dict[str, Any]:
    """Of a `RandomState` or a bit generator."""
    is_legacy = isinstance(owner, np.random.RandomState)
    return owner.get_state(legacy=False) if is_legacy else {"gauss": 0.0, "has_gauss": 0, **owner.state}


def read_state(owner: Any) -> NDArray[np.uint64]:
    return np.frombuffer(pack_fields(state_dict(owner)), np.uint64)


def write_state(owner: Any, words: NDArray[np.uint64], like: dict[str, Any]) -> None:
    """`like` is any `state_dict` of the owner. Making one is the slowest step."""
    state = {**like, "state": dict(like["state"])}
    unpack_fields(state, words.tobytes())
    if "key" in state["state"]:  # NumPy reads it item by item, which is far faster from a list
        state["state"]["key"] = state["state"]["key"].tolist()
    if isinstance(owner, np.random.RandomState):
        owner.set_state(state)
    else:
        owner.state = state


@functools.lru_cache(maxsize=256)
def spare_generator(kind: str, is_legacy: bool, thread: int) -> tuple[Any, Any, dict[str, Any]]:
    """A generator to set the state of, what holds that state, and its first. Making them takes longer than a draw."""
    bits = getattr(np.random, kind)(0)
    generator = (np.random.RandomState if is_legacy else np.random.Generator)(bits)
    owner = generator if is_legacy else bits
    return generator, owner, state_dict(owner)


def draw_from_state(
    kind: str,
    is_legacy: bool,
    method: str,
    names: tuple[str, ...],
    options: dict[str, Any],
    words: NDArray[np.uint64],
    count: int,
    *parameters: Any,
) -> tuple[NDArray[np.uint64], NDArray[Any]]:
    """The next state, and the draws. `kind` names the bit generator, and `names` the parameters."""
    generator, owner, first = spare_generator(kind, is_legacy, threading.get_ident())
    write_state(owner, words, first)
    drawn = getattr(generator, method)(size=count, **dict(zip(names, parameters, strict=True)), **options)
    return read_state(owner), drawn


def seeded_state(kind: str, pool_size: int, entropy: Any, spawn_key: Any) -> tuple[NDArray[np.uint64]]:
    sequence = np.random.SeedSequence(entropy.tolist(), spawn_key=spawn_key.tolist(), pool_size=pool_size)
    return (read_state(getattr(np.random, kind)(sequence)),)


def legacy_seeded_state(seed: Any) -> tuple[NDArray[np.uint64]]:
    generator = spare_generator("MT19937", True, threading.get_ident())[0]
    generator.seed(seed)
    return (read_state(generator),)


def new_seed_sequence(entropy: Any, spawn_key: Any, pool_size: int, spawned: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(entropy, spawn_key=spawn_key, pool_size=pool_size, n_children_spawned=spawned)


def new_with_state(kind: str, seed: Any, words: NDArray[np.uint64]) -> Any:
    """A bit generator or a `RandomState`."""
    owner = getattr(np.random, kind)(seed)
    write_state(owner, words, state_dict(owner))
    return owner
