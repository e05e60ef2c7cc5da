"""Random numbers from a generator that the program itself seeds. Every call draws the same ones, so they are constants.

The generator runs at compile time. The journal cannot take back its progress, so it is treated as an iterator is.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wengert.compiler.frontend.core.folding import UNKNOWN, adopt, known_value
from wengert.compiler.frontend.core.refusals import DRAW, public_name, unsupported_function
from wengert.compiler.frontend.core.registry import BoundMethod, intrinsic
from wengert.compiler.frontend.core.session import call, session
from wengert.compiler.frontend.core.values import NotConstantError
from wengert.errors import CompileError
from wengert.library.numpy import random
from wengert.library.registry import MethodOf

MOST_NUMBERS = 1 << 16
"""In one draw. They become part of the code."""

_RESCALED = {"normal": random.normal, "uniform": random.uniform}
_NOT_DRAWS = frozenset({"seed", "set_state", "shuffle", "spawn"})


@intrinsic(MethodOf(np.random.Generator), MethodOf(np.random.RandomState))
def _draw(method: BoundMethod, /, *args: object, **kwargs: object) -> object:
    if session().journal.birth(method.__self__) == 0 or method.__name__ in _NOT_DRAWS:
        raise unsupported_function(method)
    return _run(method, method.__self__, *args, **kwargs)


def _run(function: Callable[..., Any], owner: object, /, *args: object, **kwargs: object) -> object:
    """Make a generator, or draw from the `owner`."""
    journal, given = session().journal, known_value((tuple(args), dict(kwargs)), pins="biu")
    if owner is None and given is not UNKNOWN and all(seed is None for seed in (*args, *kwargs.values())):
        raise CompileError(f"{public_name(function)} without a seed is not supported in compiled code", DRAW)
    if owner is not None and journal.birth(owner) < journal.region_start:
        raise NotConstantError("a run-time branch or loop cannot draw from a generator made outside it", DRAW)
    if given is UNKNOWN:
        if function.__name__ not in _RESCALED:
            raise NotConstantError(f"the arguments of `{function.__name__}` must be known at compile time", DRAW)
        return call(_RESCALED[function.__name__], owner, *args, **kwargs)
    drawn = function(*given[0], **given[1])
    if np.size(drawn) > MOST_NUMBERS:
        raise CompileError(f"a draw of more than {MOST_NUMBERS} numbers is not supported in compiled code", DRAW)
    return adopt(drawn)


for _maker in (np.random.default_rng, np.random.RandomState):
    intrinsic(_maker)(partial(_run, _maker, None))
