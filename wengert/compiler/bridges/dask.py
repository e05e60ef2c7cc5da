"""`vmap` and `batched_jacobian` of Dask's arrays: one task for each chunk of the batch, and lazy results."""

import functools
import operator
import os
import pickle
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wengert.compiler import transforms as kinds
from wengert.compiler import trees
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
    # The tasks run later, and must not see what the caller writes in the meantime. Dask copies what it cuts up.
    leaves = [x.copy() if type(x) is np.ndarray and k not in mapped else x for k, x in enumerate(leaves)]
    chunks = _chunks(mapped)
    # A call on no samples gives the results' structure, dtypes and other lengths.
    examples, result_tree = trees.flatten(
        _call(function, tree, *(_example(x, mapped.get(k)) for k, x in enumerate(leaves)))
    )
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
        parts = [dask.delayed(operator.getitem)(result, position) for result in results]
        if axis is None:
            return da.from_delayed(parts[0], example.shape, example.dtype)
        axis %= example.ndim
        shapes = [(*example.shape[:axis], count, *example.shape[axis + 1 :]) for count in chunks]
        return da.concatenate([da.from_delayed(*pair, example.dtype) for pair in zip(parts, shapes, strict=True)], axis)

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
    """Those of the first lazy array along its batch axis."""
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


def _call(function: Callable[..., Any], tree: trees.Tree, *leaves: Any) -> Any:
    """Other tasks may have the same chunks, so the function must not write to them."""

    def protected(leaf: Any) -> Any:
        return np.broadcast_to(leaf, leaf.shape) if isinstance(leaf, np.ndarray) else leaf

    args, kwargs = tree.build(map(protected, leaves))
    return function(*args, **kwargs)


class _Task:
    """The function as it was when it was called. A process unpickles equal bytes only once, and so compiles once."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.client = _this_process()

    def __call__(self, *leaves: Any) -> list[Any]:
        if _this_process() != self.client:  # a worker, which has a task for each of its cores already
            os.environ.setdefault("WENGERT_NUM_THREADS", "1")
        function, tree, _ = _unpickled(self.pickled)
        return trees.flatten(_call(function, tree, *leaves))[0]


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


_unpickled = functools.lru_cache(maxsize=32)(pickle.loads)
