"""`vmap` and `batched_jacobian` of Dask's arrays: one task for each chunk of the batch, and lazy results.

A result has the values that the same call on whole arrays would give, and the shape and dtype that it declares.
"""

import copy
import functools
import os
import pickle
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from wengert.arrays import Mirror, on_write
from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.bridges import chunking
from wengert.compiler.mapping import Batching, Mapped, axes_by_leaf, batch_length, in_axes_of, mapped_leaves
from wengert.compiler.pickling import Origins


def _is_lazy(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("dask.array"), "Array", ()))


def has_lazy_arrays(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return "dask.array" in sys.modules and any(map(_is_lazy, trees.flatten((tuple(args), dict(kwargs)))[0]))


def by_chunks(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    import cloudpickle
    import dask
    import dask.array as da

    options = _batching(function.transforms)
    leaves, tree = trees.flatten((tuple(args), dict(kwargs)))
    in_axes = in_axes_of(options, len(args), options.skips_receiver)
    mapped = mapped_leaves(args, kwargs, in_axes, (), np.ndarray | da.Array)
    for leaf in leaves:
        _refuse_subclass(leaf._meta if _is_lazy(leaf) else leaf)
    # The tasks run later, and must not see what the caller writes in the meantime. Dask copies what it cuts up.
    leaves = [x if k in mapped else _snapshot(x) for k, x in enumerate(leaves)]
    chunks = _chunks(mapped)

    def no_samples() -> Any:
        return tree.build(_protected(_example(x, mapped.get(k))) for k, x in enumerate(leaves))

    # A call on no samples gives the results' structure, dtypes and other lengths, unless those depend on shared values.
    shared = [k for k, leaf in enumerate(leaves) if k not in mapped and _is_lazy(leaf)]
    if shared and not chunking.has_fixed_results(function, no_samples):
        for k, value in zip(shared, dask.compute(*(leaves[k] for k in shared)), strict=True):
            leaves[k] = np.asanyarray(value)
    positional, keywords = no_samples()
    token = on_write.set(_refuse_generator)
    try:
        examples, result_tree = trees.flatten(function(*positional, **keywords))
    finally:
        on_write.reset(token)
    if getattr(options, "vectorized", False) and chunking.sees_the_batch(function, positional, keywords):
        chunks = (sum(chunks),)
    out_axes = options.out_axes.nest if isinstance(options, kinds.Vmap) else options.batch_axis

    def pieces(position: int, leaf: Any) -> Sequence[Any]:
        """What each task gets of this leaf."""
        if position not in mapped:
            whole = leaf.rechunk(-1).to_delayed().flat[0] if _is_lazy(leaf) else dask.delayed(leaf, traverse=False)
            return [whole] * len(chunks)
        cuts = tuple(chunks if axis == mapped[position].axis else -1 for axis in range(leaf.ndim))
        return (leaf.rechunk(cuts) if _is_lazy(leaf) else da.from_array(leaf, cuts)).to_delayed().ravel()

    pickled = cloudpickle.dumps((function, tree, Origins(*tree.classes(), *leaves)))
    task = dask.delayed(_Task(pickled), name=f"wengert-{os.urandom(16).hex()}")
    results = [task(*given) for given in zip(*map(pieces, range(len(leaves)), leaves), strict=True)]

    def joined(position: int, example: Any, axis: int | None) -> Any:
        if not isinstance(example, np.ndarray | np.generic):
            return example

        def part(result: Any, shape: tuple[int, ...]) -> Any:
            return da.from_delayed(
                dask.delayed(_declared)(result, position, shape, example.dtype), shape, example.dtype
            )

        if axis is None:
            return part(results[0], example.shape)
        axis %= example.ndim
        shapes = [(*example.shape[:axis], count, *example.shape[axis + 1 :]) for count in chunks]
        return da.concatenate(list(map(part, results, shapes)), axis)

    return result_tree.build(
        map(joined, range(len(examples)), examples, axes_by_leaf(result_tree, out_axes, "out_axes"))
    )


def _batching(chain: Sequence[kinds.Transform]) -> Batching:
    outermost = next((each for each in reversed(chain) if not isinstance(each, kinds.Jit)), None)
    if not isinstance(outermost, Batching):
        raise TypeError("only vmap and batched_jacobian take Dask arrays: call `.compute()` on them first")
    if isinstance(outermost, kinds.BatchedJacobian) and outermost.sparse:
        raise ValueError("sparse=True cannot give a lazy result: call `.compute()` on the Dask arrays first")
    return outermost


def _chunks(mapped: Mapping[int, Mapped]) -> tuple[int, ...]:
    """The chunks of the first lazy array along its batch axis."""
    for each in mapped.values():
        if np.isnan(each.array.shape).any():
            raise ValueError(f"{each.place} has chunks of unknown size: call `.compute_chunk_sizes()` on it first")
    first, *others = sorted(mapped.values(), key=lambda each: not _is_lazy(each.array))
    count = batch_length(first, *others)
    return first.array.chunks[first.axis] if _is_lazy(first.array) else (count,)


def _example(leaf: Any, mapped: Mapped | None) -> Any:
    if mapped is None and not _is_lazy(leaf):
        return leaf
    return np.zeros([0 if mapped and axis == mapped.axis else n for axis, n in enumerate(leaf.shape)], leaf.dtype)


def _snapshot(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray) or (trees.attributes_of(leaf) and not _is_lazy(leaf)):
        with suppress(TypeError):  # a module
            return copy.deepcopy(leaf)
    return leaf


def _refuse_subclass(leaf: object) -> None:
    if isinstance(leaf, np.ndarray) and type(leaf) not in (np.ndarray, np.memmap):
        raise TypeError(
            f"compiled code cannot take a {type(leaf).__name__}, whole or in chunks: pass plain arrays, such as "
            "`da.ma.filled(x)` and `da.ma.getmaskarray(x)` for a masked one"
        )


def _refuse_generator(written: object) -> None:
    if isinstance(written, Mirror) and written.owner is not None:
        raise ValueError(
            "the samples draw from one random generator, whose numbers each of Dask's tasks would repeat: map over an "
            "array of seeds, and call np.random.default_rng(seed) in the function"
        )


def _protected(leaf: Any) -> Any:
    """Other tasks may have the same chunks, so the function must not write to them."""
    _refuse_subclass(leaf)
    return np.broadcast_to(leaf, leaf.shape) if isinstance(leaf, np.ndarray) else leaf


def _declared(results: Sequence[Any], position: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    result = results[position]
    if (found := (np.shape(result), getattr(result, "dtype", type(result)))) != (shape, dtype):
        raise ValueError(
            f"a chunk of the result has shape {found[0]} and dtype {found[1]}, but the lazy result declares {shape} "
            f"and {dtype}: check that each argument's chunks are as it declares, or call `.compute()` on it first"
        )
    return result


class _Task:
    """The function as it was when it was called. A process unpickles equal bytes only once, and so compiles once."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.client = _this_process()

    def __call__(self, *leaves: Any) -> list[Any]:
        if _this_process() != self.client:  # a worker, which has a task for each of its cores already
            os.environ.setdefault("WENGERT_NUM_THREADS", "1")
        function, tree, _ = _unpickled(self.pickled)
        args, kwargs = tree.build(map(_protected, leaves))
        return trees.flatten(function(*args, **kwargs))[0]


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


_unpickled = functools.lru_cache(maxsize=32)(pickle.loads)
