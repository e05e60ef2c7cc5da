"""A function of NumPy's arrays as a differentiable function of PyTorch's tensors, which share their memory."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from wengert.compiler import trees
from wengert.compiler.function import Function
from wengert.compiler.pickling import Wrapper
from wengert.compiler.transforms import Driven, Jit
from wengert.library import pullbacks


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, compiled, for tensors on the CPU. PyTorch can differentiate it in reverse mode, to any order."""
    _torch()
    return _OnTensors(f)


class _OnTensors(Wrapper):
    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._compiled = f, Function(f, Jit())

    def _parts(self) -> tuple[Any, ...]:
        return (self._f,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _apply(self._compiled, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def _torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError("to_torch needs PyTorch: install it with `pip install torch`") from error
    return torch


def _array(leaf: Any) -> Any:
    if not _torch().is_tensor(leaf):
        return leaf
    if leaf.device.type != "cpu":
        raise ValueError(f"to_torch takes tensors on the CPU, not on {leaf.device}: move it with `.cpu()`")
    if _torch().autograd.forward_ad.unpack_dual(leaf).tangent is not None:
        raise NotImplementedError("to_torch has no forward mode: use wg.jvp on arrays, or PyTorch's reverse mode")
    return leaf.detach().resolve_conj().resolve_neg().numpy()


def _tensor(leaf: Any) -> Any:
    return _torch().from_numpy(np.asarray(leaf)) if isinstance(leaf, np.ndarray | np.generic) else leaf


def _apply(f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    torch = _torch()
    leaves, tree = trees.flatten((tuple(args), kwargs))
    arrays = tree.build(map(_array, leaves))
    if not torch.is_grad_enabled() or not any(torch.is_tensor(leaf) and leaf.requires_grad for leaf in leaves):
        return trees.map_leaves(_tensor, f(*arrays[0], **arrays[1]))
    call = _Call(f, tree, leaves)
    tensors = iter(_autograd_function().apply(call, *(leaves[k] for k in call.positions)))
    return call.result_tree.build(next(tensors) if _is_inexact(leaf) else _tensor(leaf) for leaf in call.results)


def _is_inexact(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "fc"


class _Call:
    """One call that autograd records. It is differentiated by the leaves at `positions`."""

    def __init__(self, f: Function, tree: trees.Tree, leaves: Sequence[Any]) -> None:
        self.f, self.tree, self.leaves = f, tree, leaves
        self.positions = [k for k, leaf in enumerate(leaves) if _torch().is_tensor(leaf) and leaf.requires_grad]
        numbers = [k for k, leaf in enumerate(leaves) if isinstance(_array(leaf), pullbacks.NUMBERS)]
        self.moving = tuple(k in self.positions for k in numbers)

    def _linearized(self) -> tuple[Any, Callable[..., Any]]:
        given = self.tree.build(map(_array, self.leaves))
        return Function(self.f, Driven(pullbacks.with_pullback))(given, self.moving)

    def forward(self) -> tuple[Any, ...]:
        result, self.pullback = self._linearized()
        self.results, self.result_tree = trees.flatten(result)
        return tuple(_tensor(leaf) for leaf in self.results if _is_inexact(leaf))

    def backward(self, inputs: Sequence[Any], cotangents: Sequence[Any]) -> Sequence[Any]:
        seeds = list(map(_array, cotangents))
        (gradients,) = self.pullback(seeds)
        if not _torch().is_grad_enabled():
            return list(map(_tensor, gradients))
        # The gradients must be differentiable too, and the pullback has forgotten how its residuals were made. So the
        # function runs again. Autograd would notice a change to `inputs`, but not to a global or to any other argument.
        (again,) = self._linearized()[1](seeds)
        if not all(np.array_equal(old, new, equal_nan=True) for old, new in zip(gradients, again, strict=True)):
            raise RuntimeError(
                "create_graph=True runs the function again, and something that it reads has changed since the "
                "forward pass: change a copy instead"
            )
        given = trees.replaced(self.tree.build(self.leaves), dict(zip(self.positions, inputs, strict=True)))
        return _apply(Function(self.f, Driven(pullbacks.pulled_back)), (given, self.moving, list(cotangents)), {})


@functools.cache
def _autograd_function() -> Any:
    class Wengert(_torch().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, call: _Call, *inputs: Any) -> Any:
            context.call = call
            context.save_for_backward(*inputs)
            return call.forward()

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            return None, *context.call.backward(context.saved_tensors, cotangents)

    return Wengert
