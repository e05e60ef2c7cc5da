"""What a `Function` asks of the compiler: the code for a call, or a look at it."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wengert.compiler import progress, specialisations
from wengert.compiler import signature as sig
from wengert.compiler.bridges import dask
from wengert.compiler.frontend.transforms.regions import parameter_names
from wengert.compiler.function import Function
from wengert.compiler.guessing import Guessing
from wengert.compiler.lock import compiling
from wengert.compiler.pipeline import GPU_STAGES, STAGES, compilation_of
from wengert.compiler.replay import Replaying, Runnable
from wengert.compiler.transforms import Guesses, Jit, NextTier, Replay

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]

is_lazy, call_lazily = dask.has_lazy_arrays, dask.by_chunks


def specialisation(function: Function, args: Arguments, kwargs: Keywords, takes: Callable[[Any], bool]) -> Runnable:
    """Find or build the code for a call. `takes` tries the call on a probe."""

    def existing() -> Runnable | None:
        return next(
            (each for each in reversed(specialisations.of(function)) if takes(each.probe(function.target))), None
        )

    if (executable := existing()) is not None:
        return executable
    with compiling(), progress.shown(function.label):
        return existing() or _build(function, args, kwargs)  # another thread may just have built it


def _build(function: Function, args: Arguments, kwargs: Keywords) -> Runnable:
    compilation, transforms = compilation_of(function, args, kwargs), function.transforms
    executable = compilation.executable()
    if compilation.signature.needs_replay and {Replay(), NextTier()}.isdisjoint(transforms):
        executable = Replaying(executable, lambda root: Function(root, *transforms, Replay()))
    if compilation.signature.has_guesses and not any(isinstance(t, Guesses | Replay | NextTier) for t in transforms):
        executable = Guessing(executable, lambda root, false: Function(root, *transforms, Guesses(false=false)))
    specialisations.add(function, executable)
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
        return compilation_of(function, args, kwargs).source(name, parameter_names(function.target), found)
