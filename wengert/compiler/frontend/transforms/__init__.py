"""Staging the transforms. Each becomes an op with the function as its region; the passes do the rest."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.frontend.core.folding import UNKNOWN, known_value
from wengert.compiler.frontend.core.placement import request_device
from wengert.compiler.frontend.core.session import call, changed, session
from wengert.compiler.frontend.core.values import Arguments, Keywords, Scalar
from wengert.compiler.frontend.transforms import (
    batched_jacobians,
    conversion,  # noqa: F401 (it registers intrinsics)
    derivatives,
    differentiation,  # noqa: F401 (it registers intrinsics)
    exports,  # noqa: F401 (it registers intrinsics)
    gathers,  # noqa: F401 (it registers intrinsics)
    jacobians,
    operators,  # noqa: F401
    sparse,
    subroutines,  # noqa: F401 (it registers intrinsics)
    vmap,
)
from wengert.compiler.frontend.transforms.regions import Callee, parameter_names


def apply_transforms(target: object, chain: Sequence[kinds.Transform], args: Arguments, kwargs: Keywords) -> Any:
    if not chain:
        return call(target, *args, **kwargs)
    *inner, outer = chain
    callee = Callee(lambda *a, **k: apply_transforms(target, inner, a, k), parameter_names(target))
    if outer.skips_receiver:
        callee, args = Callee(partial(callee.run, args[0]), callee.names[1:]), args[1:]
    if isinstance(outer, kinds.Jit):
        return _STAGERS[type(outer)](outer, callee, args, kwargs)
    with changed(writes_before_transform=session().pending_writes()):
        return _STAGERS[type(outer)](outer, callee, args, kwargs)


def _jit(options: kinds.Jit, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    if options.device is not None:
        request_device(options.device)
    count = max(len(args), len(callee.names))
    positions = {k % count for k in options.static_argnums if -count <= k < count}
    names = {*options.static_argnames, *(name for k, name in enumerate(callee.names) if k in positions)}
    positions.update(k for k, name in enumerate(callee.names) if name in names)
    return callee.run(
        *(_specialised(value) if k in positions else value for k, value in enumerate(args)),
        **{name: _specialised(value) if name in names else value for name, value in kwargs.items()},
    )


def _replay(options: kinds.Replay, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    session().is_replay = True
    return callee.run(*args, **kwargs)


def _guesses(options: kinds.Guesses, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    session().false_guesses = options.false
    return callee.run(*args, **kwargs)


def _specialised(thing: object) -> Any:
    def pin(leaf: object) -> Any:
        found = known_value(leaf, pins="biufc") if isinstance(leaf, Scalar) else UNKNOWN
        return leaf if found is UNKNOWN else found

    return trees.map_leaves(pin, thing) if any(isinstance(leaf, Scalar) for leaf in trees.flatten(thing)[0]) else thing


_STAGERS: dict[type, Callable[..., Any]] = {
    kinds.Jit: _jit,
    kinds.Replay: _replay,
    kinds.NextTier: _jit,
    kinds.Guesses: _guesses,
    kinds.Driven: lambda options, callee, args, kwargs: call(options.driver, callee.run, *args, **kwargs),
    kinds.Grad: derivatives.grad,
    kinds.Jvp: derivatives.jvp,
    kinds.Linearize: derivatives.linearize,
    kinds.Hvp: derivatives.hvp,
    kinds.Jacobian: jacobians.jacobian,
    kinds.Hessian: jacobians.hessian,
    kinds.Sparsity: sparse.sparsity,
    kinds.SparseJacobian: sparse.sparse_jacobian,
    kinds.SparseHessian: sparse.sparse_jacobian,
    kinds.Vmap: vmap.vmap,
    kinds.BatchedJacobian: batched_jacobians.batched_jacobian,
}
