"""What a `Function` asks of the compiler: the code for a call, or a look at it."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from wengert.compiler import manifests, progress, specialisations
from wengert.compiler import signature as sig
from wengert.compiler.bridges import dask
from wengert.compiler.frontend.transforms.regions import parameter_names
from wengert.compiler.function import Function
from wengert.compiler.guessing import Guessing
from wengert.compiler.lengths import History, Open
from wengert.compiler.lock import compiling
from wengert.compiler.pipeline import GPU_STAGES, STAGES, compilation_of
from wengert.compiler.replay import Replaying, Runnable
from wengert.compiler.transforms import Guesses, Jit, NextTier, Replay

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]

is_lazy, call_lazily = dask.has_lazy_arrays, dask.by_chunks


def specialisation(
    function: Function, args: Arguments, kwargs: Keywords, takes: Callable[[Any], bool], may_open: bool = True
) -> Runnable:
    """Find or build the code for a call. `takes` tries the call on a probe."""

    def existing() -> Runnable | None:
        candidates = (each for each in reversed(specialisations.of(function)) if may_open or not isinstance(each, Open))
        return next((each for each in candidates if takes(each.probe(function.target))), None)

    if (executable := existing()) is not None:
        return executable
    with compiling(), progress.shown(function.label):
        if (executable := existing()) is not None:  # another thread has just built it
            return executable
        history = specialisations.history(function)
        if not (may_open and history is not None and history.opens_next()):
            return _recall(function, args, kwargs, takes) or _build(function, args, kwargs)
        with suppress(Exception):  # if the call itself is at fault, it fails again below
            executable = _build(function, args, kwargs, history)
            history.tries_left -= isinstance(executable, Open)
            return executable
        executable, history.tries_left = _build(function, args, kwargs), 0
        return executable


def _recall(function: Function, args: Arguments, kwargs: Keywords, takes: Callable[[Any], bool]) -> Runnable | None:
    if not any(isinstance(each, manifests.Recalled) and each.has_failed for each in specialisations.of(function)):
        for executable, signature in manifests.recall(function, args, kwargs):
            if takes(executable.probe(function.target)):
                specialisations.add(function, executable, signature)
                return executable
    return None


def _build(function: Function, args: Arguments, kwargs: Keywords, history: History | None = None) -> Runnable:
    """With a `history`, the lengths that have varied are left open."""
    compilation, transforms = compilation_of(function, args, kwargs, history), function.transforms
    executable = compilation.executable()
    if compilation.stored is not None and history is None:
        manifests.record(function, args, kwargs, compilation.signature, compilation.stored)
    if compilation.signature.needs_replay and {Replay(), NextTier()}.isdisjoint(transforms):
        executable = Replaying(executable, lambda root: Function(root, *transforms, Replay()))
    if compilation.signature.has_guesses and not any(isinstance(t, Guesses | Replay | NextTier) for t in transforms):
        executable = Guessing(executable, lambda root, false: Function(root, *transforms, Guesses(false=false)))
    if compilation.signature.is_open:
        executable = Open(executable)
    specialisations.add(function, executable, compilation.signature)
    return executable


def ir(function: Function, args: Arguments, kwargs: Keywords, stage: str) -> str:
    if stage not in STAGES:
        raise ValueError(f"unknown stage {stage!r}: choose from {', '.join(STAGES)}")
    if stage in GPU_STAGES:
        function = Function(function.target, *function.transforms, Jit(device="cuda"))
    with compiling():
        return compilation_of(function, args, kwargs).text(stage)


def source(function: Function, args: Arguments, kwargs: Keywords) -> str:
    found = functools.partial(sig.resolve, root=function.target, arguments=(*args, *kwargs.values()))
    name = re.sub(r"\W+", "_", function.label.replace("jit(", "(")).strip("_")
    with compiling():
        return compilation_of(function, args, kwargs, has_columns=False).source(
            name, parameter_names(function.target), found
        )
