"""The entry point by which `xdsl-opt`, and any tool built on it, finds the dialects. Each is loaded on first use."""

from functools import partial

from xdsl.ir import Dialect
from xdsl.universe import Universe


def _load(name: str) -> Dialect:
    from wengert.dialects.text import DIALECTS

    return next(dialect for dialect in DIALECTS if dialect.name == name)


UNIVERSE = Universe(all_dialects={name: partial(_load, name) for name in ("wg", "loop", "device")})
