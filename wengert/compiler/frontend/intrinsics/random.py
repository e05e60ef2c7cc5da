"""Staging the states of random generators, and the draws that lead from one state to the next.

The state of a generator from outside is an input, and is written back when the call ends, as an array is.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from wengert.arrays import Mirror
from wengert.compiler import signature as sig
from wengert.compiler.frontend.arrays.creation import array
from wengert.compiler.frontend.arrays.operands import integer, operand
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.refusals import public_name
from wengert.compiler.frontend.core.registry import BoundMethod, intrinsic
from wengert.compiler.frontend.core.session import RetryMode, call, session
from wengert.compiler.frontend.core.values import Array, checked_dtype, value_of, wrap
from wengert.dialects.builder import FOLD_LIMIT, emit, index
from wengert.dialects.effects import HostCall
from wengert.dialects.ir import Size, Value
from wengert.dialects.parameters import Host
from wengert.dialects.shapes import array_constant, assume_shape, shape_of
from wengert.dialects.types import U64, DType, tensor
from wengert.errors import CompileError
from wengert.library.numpy.random import bit_generators, legacy, states
from wengert.library.numpy.random.bit_generators import BitGenerator, Stream
from wengert.library.numpy.random.distributions import Distributions
from wengert.library.registry import REGISTRY, MethodOf
from wengert.runtime import samplers

MOST_CONSTANTS = 1 << 16
"""The largest draw that becomes part of the code, where a program needs it at compile time."""


def _mirror(owner: Any) -> Mirror:
    """Of a bit generator or a `RandomState`."""
    words = states.read_state(owner)

    def write_back(new: Any) -> None:
        if states.pack_fields(current := states.state_dict(owner)) != words.tobytes():
            raise RuntimeError(
                "another thread or a callback drew from a generator while compiled code was using it, so both got the "
                "same numbers: give each a generator of its own"
            )
        states.write_state(owner, new, current)

    mirror = words.view(Mirror)
    mirror.owner, mirror.write_back = getattr(owner, "_bit_generator", owner), write_back
    return mirror


def _fresh_mirror(_: None) -> Mirror:
    mirror = states.read_state(np.random.PCG64()).view(Mirror)
    mirror.owner, mirror.write_back = None, lambda _: None
    return mirror


def _loaded(source: sig.Source, function: Callable[[Any], Mirror], owner: object) -> Any:
    return session().inputs.load(sig.Computed(source, function), function(owner), "state")


@intrinsic(bit_generators.stream_of)
def _stream_of(owner: object) -> Stream:
    inputs = session().inputs
    if (origin := inputs.origin(owner)) is None:
        if not isinstance(owner, BitGenerator | legacy.RandomState):
            raise TypeError(f"a Generator needs a bit generator, not a {call(type, owner).__name__}")
        return call(getattr, owner, "_stream")
    source, original = origin
    cls = type(getattr(original, "_bit_generator", original))
    if cls is not type(original):
        inputs.guard(sig.HasType(sig.Attribute(source, "_bit_generator"), cls))
    if not (isinstance(ours := REGISTRY.composite(cls), type) and issubclass(ours, BitGenerator)):
        raise CompileError(f"the bit generator {public_name(cls)} is not supported", "use one of NumPy's own")
    return Stream(cls.__name__, _loaded(source, _mirror, original))


@intrinsic(bit_generators.fresh_stream)
def _fresh_stream() -> Stream:
    return Stream("PCG64", _loaded(sig.Object(None), _fresh_mirror, None))


@intrinsic(bit_generators.is_from_outside)
def _is_from_outside(thing: object) -> bool:
    return session().inputs.origin(thing) is not None


@intrinsic(legacy.held_by)
def _held_by(name: str, attribute: str) -> object:
    module, _, member = name.rpartition(".")
    holder = getattr(sys.modules[module], member)
    return session().inputs.load(sig.Attribute(sig.Object(holder), attribute), getattr(holder, attribute))


@intrinsic(*(MethodOf(cls) for cls in (np.random.Generator, np.random.RandomState, Distributions)))
def _bound_outside(method: BoundMethod, /, *args: object, **kwargs: object) -> object:
    """A method that was taken from its generator before the call, as the functions of `numpy.random` are."""
    owner = method.__self__
    owner = owner if isinstance(owner, Distributions) else session().inputs.load(sig.Object(owner), owner)
    return call(call(getattr, owner, method.__name__), *args, **kwargs)


@intrinsic(bit_generators.set_state)
def _set_state(stream: Any, words: Array) -> None:
    stream.words.cell.is_random_state = True
    stream.words.assign(words.value)


@intrinsic(bit_generators.entropy_words)
def _entropy_words(entropy: Any) -> Array:
    def words(item: Any) -> list[object]:
        if isinstance(item, list | tuple):
            return [word for part in item for word in words(part)]
        is_huge = type(item) is int and item > sig.LARGEST_INT
        return [item >> shift & 0xFFFFFFFF for shift in range(0, item.bit_length(), 32)] if is_huge else [item]

    if isinstance(entropy, Array):
        return entropy
    found = words(entropy)
    return array(found, None if found else int)


def _run(host: Host, operands: Sequence[Value], results: Sequence[tuple[DType, Sequence[Size]]], **more: Any) -> Any:
    """A pure host call, or its results if they are known now.

    The code is specialised on a seed only if it is refused otherwise, as when a draw must index a list of functions.
    """
    state, types = session(), [tensor(dtype, shape_of(lengths)) for dtype, lengths in results]
    must_fold = RetryMode.FOLD_DRAWS in state.retry_modes
    state.has_draws = True
    if (size := types[-1].size) is not None and size <= (MOST_CONSTANTS if must_fold else FOLD_LIMIT):
        is_constant = must_fold or all(value.constant is not None for value in operands)
        given: Any = known_value(list(map(wrap, operands)), pins="biu" * must_fold) if is_constant else UNKNOWN
        if given is not UNKNOWN:
            found: Any = host.function(*given)
            return [
                Array.of(array_constant(np.asarray(y, dtype))) for y, (dtype, _) in zip(found, results, strict=True)
            ]
    values = emit(HostCall, operands, types, {"function": host, "pure": True, **more})
    return [Array.of(assume_shape(value, lengths)) for value, (_, lengths) in zip(values, results, strict=True)]


@cache
def _state_length(kind: str) -> int:
    return len(states.read_state(getattr(np.random, kind)(0)))


@intrinsic(bit_generators.seeded)
def _seeded(function: Callable[..., Any], constants: Sequence[object], kind: str, *seeds: object) -> Array:
    host = Host("seed", partial(function, *known_value(tuple(constants), pins="i")))
    return _run(host, [value_of(operand(seed)) for seed in seeds], [(U64, [_state_length(kind)])])[0]


@intrinsic(bit_generators.sample)
def _sample(
    stream: Any,
    is_legacy: bool,
    method: str,
    count: object,
    parameters: Mapping[str, object],
    dtype: object = float,
    each: Sequence[object] = (),
    /,
    **options: object,
) -> Array:
    options = known_value(options, pins="b")
    dtype, state = checked_dtype(dtype), stream.words.value
    host = Host(method, partial(states.draw_from_state, stream.kind, is_legacy, method, tuple(parameters), options))
    operands = [state, index(integer(count)), *(value_of(operand(x)) for x in parameters.values())]
    functions = samplers.functions(stream.kind, is_legacy, method, options)
    results: list[tuple[DType, Sequence[Size]]] = [
        (U64, [_state_length(stream.kind)]),
        (dtype, [integer(count), *map(integer, each)]),
    ]
    following, drawn = _run(host, operands, results, native=("sampler", *functions) if functions else ())
    _set_state(stream, following)
    return drawn
