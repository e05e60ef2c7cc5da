"""What Python does for the program while it runs: printing, reading a clock, and the library's own effects."""

import time
from collections.abc import Callable
from functools import partial

from wengert.compiler.frontend.core.deferred import Deferred, perform
from wengert.compiler.frontend.core.guesses import guess
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.values import Operand, wrap
from wengert.compiler.frontend.datamodel.operators import truth
from wengert.dialects.builder import emit_one
from wengert.dialects.effects import HostCall
from wengert.dialects.parameters import Host
from wengert.dialects.types import F64, I64, scalar
from wengert.library.support import hints, host


@intrinsic(host.perform)
def _perform(function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
    perform(Deferred(function, args, kwargs))


def _reading(clock: Callable[[], float]) -> Operand:
    function = Host(clock.__name__, lambda: (clock(),))
    return wrap(emit_one(HostCall, [], scalar(I64 if type(clock()) is int else F64), function=function), weak=True)


intrinsic(hints.guess)(lambda condition: guess(truth(condition)))
intrinsic(host.new_handle)(host.new_handle)
intrinsic(print)(partial(_perform, print))
intrinsic(time.sleep)(partial(_perform, time.sleep))
for _name in ("time", "perf_counter", "monotonic", "process_time", "thread_time"):
    for _clock in (getattr(time, _name), getattr(time, f"{_name}_ns")):
        intrinsic(_clock)(partial(_reading, _clock))
