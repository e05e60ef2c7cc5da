"""A function of NumPy's arrays as a differentiable function of PyTorch's tensors, which share their memory.

To autograd, a call is one op like its own: a write to an argument is an in-place op on that tensor, and residuals are
saved tensors, which go when the graph does. Under `torch.func`, in forward mode and on a GPU, it is an `Operator`
instead, which saves only its operands.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from itertools import compress
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.arrays import is_on_device, on_write
from wengert.compiler import trees
from wengert.compiler.bridges.dlpack import shared
from wengert.compiler.bridges.operators import Operator, Operators
from wengert.compiler.function import Function, Spec
from wengert.compiler.pickling import Wrapper
from wengert.compiler.transforms import Driven, Jit
from wengert.library.derivatives import pullbacks

Tensor = Any
"""PyTorch is optional, so its types cannot be named."""


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of NumPy's arrays into a differentiable function of PyTorch's tensors.

    Args:
        f: The function to compile. It is written with NumPy, and never sees a tensor.

    Returns:
        A function that takes and returns tensors. It works with autograd in both modes and to any order, with
        `torch.func`, and under `torch.compile`.

    Example:
        import torch

        x = torch.tensor([1.0, 2.0], requires_grad=True)
        wg.to_torch(lambda x: np.sum(x**2))(x).backward()
        assert x.grad.tolist() == [2, 4]
    """
    _torch()
    return _OnTensors(f)


class _OnTensors(Wrapper):
    def __init__(self, f: Callable[..., Any]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._compiled, self._apply = f, Function(f, Jit()), _torch().compiler.disable(_apply)

    def _parts(self) -> tuple[Any, ...]:
        return (self._f,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._apply(self._compiled, args, kwargs)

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
    if leaf.device.type not in ("cpu", "cuda"):
        raise ValueError(f"to_torch takes tensors on the CPU or CUDA, not on {leaf.device}: move it with `.cpu()`")
    plain = leaf.detach().resolve_conj().resolve_neg()
    return shared(plain) if _is_on_gpu(plain) else plain.numpy()


def _is_on_gpu(leaf: Tensor) -> bool:
    return leaf.is_cuda


def _tensor(leaf: Any) -> Any:
    if is_on_device(leaf):
        return _torch().from_dlpack(leaf)
    if not isinstance(leaf, np.ndarray | np.generic | float | complex):
        return leaf
    array = np.asarray(leaf)
    return _torch().from_numpy(array if _can_be_shared(array) else array.copy())


def _can_be_shared(array: NDArray[Any]) -> bool:
    return array.flags.writeable and all(stride >= 0 for stride in array.strides)


def _apply(f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    torch, fx = _torch(), sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or (fx and fx.get_proxy_mode()):
        raise NotImplementedError("a trace would keep the result of to_torch as a constant: call it outside the trace")
    leaves, tree = trees.flatten((tuple(args), kwargs))
    if _needs_operator(leaves):
        return _as_operator(f, (tuple(args), kwargs))
    if torch.is_grad_enabled() and any(map(_requires_grad, leaves)):
        return _recorded(f, tree, leaves)
    return _unrecorded(f, tree, leaves)


def _needs_operator(leaves: Sequence[object]) -> bool:
    torch = _torch()
    tensors, unpack = filter(torch.is_tensor, leaves), torch.autograd.forward_ad.unpack_dual
    is_transformed = torch._C._are_functorch_transforms_active()
    return is_transformed or any(_is_on_gpu(x) or unpack(x).tangent is not None for x in tensors)


def _as_operator(f: Function, given: tuple[Sequence[object], dict[str, object]]) -> Any:
    operator, operands = Operators(f).of_call(given, _torch().is_tensor)
    outline = operator.outline([Spec(x.shape, str(x.dtype).removeprefix("torch.")) for x in operands])
    # An operator saves its operands, so it is given copies of those that are then written to.
    written = outline.holding(outline.specs)[1]
    result, changes = outline.holding(
        _operator_function().apply(operator, *(x.clone() if k in written else x for k, x in enumerate(operands)))
    )
    for k, value in changes.items():
        _write(operands[k], value)
    return result


def _requires_grad(leaf: Any) -> bool:
    return _torch().is_tensor(leaf) and leaf.requires_grad


def _unrecorded(f: Function, tree: trees.Tree, leaves: Sequence[Any]) -> Any:
    pairs = {id(leaf): (_array(leaf), leaf.detach()) for leaf in leaves if _torch().is_tensor(leaf)}
    args, kwargs = tree.build(pairs[id(leaf)][0] if id(leaf) in pairs else leaf for leaf in leaves)
    known = list(pairs.values())

    def written(target: NDArray[Any]) -> None:
        for array, tensor in known:
            if array is target:  # this raises the tensor's version, and reaches one with a lazy conjugation
                tensor.copy_(_tensor(array))

    token = on_write.set(written)
    try:
        result = f(*args, **kwargs)
    finally:
        on_write.reset(token)
    return trees.map_leaves(lambda leaf: _alias(leaf, known), result)


def _alias(leaf: Any, known: list[tuple[NDArray[Any], Tensor]]) -> Any:
    """`leaf` as a tensor. Two that share memory must be views, so that they share their version too."""
    if not isinstance(leaf, np.ndarray):
        return _tensor(leaf)
    for array, tensor in known:
        if leaf is array:
            return tensor
        if np.may_share_memory(leaf, array) and np.shares_memory(leaf, array):
            if leaf.dtype != array.dtype or not _can_be_shared(leaf) or tensor.data_ptr() != array.ctypes.data:
                return _tensor(leaf.copy())
            offset = tensor.storage_offset() + (leaf.ctypes.data - array.ctypes.data) // leaf.itemsize
            return tensor.as_strided(leaf.shape, [n // leaf.itemsize for n in leaf.strides], offset)
    known.append((leaf, _tensor(leaf)))
    return known[-1][1]


def _recorded(f: Function, tree: trees.Tree, leaves: Sequence[Any]) -> Any:
    call = _Call(f, tree, leaves)
    (result, changes), pullback = call.linearized(leaves)
    results, result_tree = trees.flatten((result, changes))
    targets = [call.numbers[k] for k in changes]
    before = [_copy(leaf) if k in targets else leaf for k, leaf in enumerate(leaves)]
    outputs = [leaf for leaf in results if _is_inexact(leaf)]
    tensors = iter(_autograd_function().apply(call, pullback, before, outputs, *(before[k] for k in call.positions)))
    result, changes = result_tree.build(next(tensors) if _is_inexact(leaf) else _tensor(leaf) for leaf in results)
    for k, value in zip(targets, changes.values(), strict=True):
        _write(leaves[k], value)
    return result


def _is_inexact(leaf: object) -> bool:
    return isinstance(leaf, float | complex | np.inexact) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fc")


def _copy(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf.clone()


def _write(target: Any, value: Tensor) -> None:
    """A leaf of the graph is left as it is, since PyTorch allows no write to one."""
    if isinstance(target, np.ndarray):
        target[...] = _array(value)
    elif not (target.requires_grad and (target if target._base is None else target._base).is_leaf):
        target.copy_(value)


class _Call:
    """One call that autograd records, apart from its tensors. It is differentiated by the leaves at `positions`."""

    def __init__(self, f: Function, tree: trees.Tree, leaves: Sequence[Any]) -> None:
        self.f, self.tree = f, tree
        self.positions = [k for k, leaf in enumerate(leaves) if _requires_grad(leaf)]
        self.numbers = [k for k, leaf in enumerate(leaves) if isinstance(_array(leaf), pullbacks.NUMBERS)]
        self.active = tuple(k in self.positions for k in self.numbers)

    def linearized(self, leaves: Sequence[Any]) -> tuple[Any, "functools.partial[Any]"]:
        """`((result, changed arrays), pullback)`. The pullback is a `partial` whose one argument is its residuals."""
        given = self.tree.build(map(_array, leaves))
        outcome, pullback = Function(self.f, Driven(pullbacks.with_pullback))(given, self.active)
        del pullback.__call__  # a cycle, which would keep the residuals until the next garbage collection
        return outcome, pullback.target

    def save(self, context: Any, pullback: "functools.partial[Any]", leaves: Sequence[Any]) -> None:
        """Autograd checks the versions of only the differentiated tensors. A write to another harms no residual."""
        self.linear_map, (residuals,) = pullback.func, pullback.args
        items = [_tensor(_array(x)) if _torch().is_tensor(x) and not x.requires_grad else x for x in leaves]
        items += [_tensor(x) if isinstance(x, np.ndarray) else x for x in residuals]
        self.count = len(leaves)
        self.others = {k: x for k, x in enumerate(items) if not _torch().is_tensor(x)}
        context.save_for_backward(*(None if k in self.others else x for k, x in enumerate(items)))

    def backward(self, saved: Sequence[Tensor], cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
        items = [self.others.get(k, tensor) for k, tensor in enumerate(saved)]
        leaves, residuals = items[: self.count], tuple(map(_array, items[self.count :]))
        if not (_torch().is_grad_enabled() or _needs_operator(cotangents)):
            (gradients,) = Function(self.linear_map)(residuals, list(map(_array, cotangents)))
            return list(map(_tensor, gradients))
        # The gradients must be differentiable too, and the pullback has forgotten how its residuals were made. So the
        # function runs again. Autograd would notice a change to an input, but not to a global or to any other argument.
        again = self.linearized(leaves)[1]
        pairs = zip(residuals, again.args[0], strict=False)
        if again.func is not self.linear_map or not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            raise RuntimeError(
                "create_graph=True runs the function again, and something that it reads has changed since the "
                "forward pass: change a copy instead"
            )
        given = self.tree.build(leaves), self.active, list(cotangents)
        return _apply(Function(self.f, Driven(pullbacks.pulled_back)), given, {})


@functools.cache
def _autograd_function() -> Any:
    class Wengert(_torch().autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, call: _Call, pullback: Any, leaves: Any, outputs: Any, *inputs: Tensor) -> Any:
            context.call = call
            call.save(context, pullback, leaves)
            return tuple(map(_tensor, outputs))

        @staticmethod
        @_torch().compiler.disable  # type: ignore[untyped-decorator]
        def backward(context: Any, *cotangents: Tensor) -> Any:
            return None, None, None, None, *context.call.backward(context.saved_tensors, cotangents)

    return Wengert


def _is_float(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


@functools.cache
def _operator_function() -> Any:
    torch = _torch()

    class WengertOperator(torch.autograd.Function):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(operator: Operator, *operands: Tensor) -> tuple[Tensor, ...]:
            return tuple(map(_tensor, operator(map(_array, operands))))

        @staticmethod
        def setup_context(context: Any, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
            context.operator, *operands = inputs
            context.floats = list(map(_is_float, outputs))
            context.save_for_backward(*operands)
            context.save_for_forward(*operands)
            context.mark_non_differentiable(*(y for y in outputs if not _is_float(y)))

        @staticmethod
        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def backward(context: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
            pull = context.operator.then("pull", context.needs_input_grad[1:])
            pulled = iter(WengertOperator.apply(pull, *context.saved_tensors, *compress(cotangents, context.floats)))
            return tuple(next(pulled) if flag else None for flag in context.needs_input_grad)

        @staticmethod
        def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
            operands = context.saved_tensors
            moves = [t is not None and _is_float(x) for t, x in zip(tangents, operands, strict=True)]
            push = context.operator.then("push", moves)
            moved = iter(WengertOperator.apply(push, *operands, *compress(tangents, moves)))
            return tuple(next(moved) if flag else None for flag in context.floats)

        @staticmethod
        def vmap(_: object, axes: Sequence[int | None], operator: Operator, *operands: Tensor) -> tuple[Any, int]:
            moved = [x if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes[1:], strict=True)]
            return WengertOperator.apply(operator.then("map", (axis is not None for axis in axes[1:])), *moved), 0

    return WengertOperator
