"""`logging`. A message is sent when the program runs. One whose level is off costs only a guard on entry."""

import logging
from functools import partial

from wengert.compiler import signature as sig
from wengert.compiler.frontend.core.deferred import Deferred, perform
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import session
from wengert.compiler.frontend.datamodel.containers import hashable


@intrinsic(logging.getLogger)
def _get_logger(name: object = None) -> object:
    logger = logging.getLogger(hashable(name))
    return session().inputs.load(sig.Object(logger), logger)


def _still(answer: bool, level: int, logger: logging.Logger) -> bool:
    return logger.isEnabledFor(level) == answer


@intrinsic(logging.Logger.isEnabledFor)
def _is_enabled(logger: object, level: object) -> bool:
    inputs, level = session().inputs, hashable(level)
    real = inputs.pin_identity(logger)
    answer = real.isEnabledFor(level)
    inputs.guard(sig.Holds(partial(_still, answer, level), (sig.Object(real),)))
    return answer


def _send(name: str, logger: object, msg: object, *args: object) -> None:
    """With no logger it is the module's own function, which configures the root on first use."""
    if _is_enabled(logging.root if logger is None else logger, getattr(logging, name.upper())):
        sender = logging if logger is None else session().inputs.pin_identity(logger)
        perform(Deferred(getattr(sender, name), (msg, *args)))


for _name in ("debug", "info", "warning", "error", "critical"):
    intrinsic(getattr(logging.Logger, _name))(partial(_send, _name))
    intrinsic(getattr(logging, _name))(partial(_send, _name, None))
