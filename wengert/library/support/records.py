"""SciPy's results objects, which are dicts whose items are attributes too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wengert.errors import CompileError
from wengert.library.support.exports import shown
from wengert.library.support.types import Array, Pytree

LONGEST_TEXT = 256


class Text(NamedTuple):
    """A string that is chosen at run time. As padded bytes it can pass through branches, loops and `vmap`."""

    codes: Array

    @staticmethod
    def blank() -> "Text":
        return Text(np.zeros(LONGEST_TEXT, np.uint8))

    @staticmethod
    def of(string: str) -> "Text":
        return Text(np.frombuffer(string.encode()[:LONGEST_TEXT].ljust(LONGEST_TEXT, b"\0"), np.uint8))

    def read(self) -> str:
        return shown(_decoded, self.codes)


def _decoded(codes: Array) -> Pytree:
    """A string, or for a batch, an array of them."""
    if codes.ndim > 1:
        return np.array([_decoded(row) for row in codes])
    return codes.tobytes().rstrip(b"\0").decode(errors="ignore")


class Unsupported(NamedTuple):
    """In place of a field that the original has, and compiled code does not."""


@dataclass(repr=False)
class Record:
    """Stands for an `OptimizeResult`, and becomes one where compiled code returns it."""

    fields: dict[str, Pytree]

    @staticmethod
    def original(fields: dict[str, Pytree]) -> dict[str, Pytree]:
        from scipy.optimize import OptimizeResult

        kept = {name: value for name, value in fields.items() if not isinstance(value, Unsupported)}
        return OptimizeResult({name: _decoded(v.codes) if isinstance(v, Text) else v for name, v in kept.items()})

    def __getitem__(self, name: str) -> Pytree:
        value = self.fields[name]
        if isinstance(value, Unsupported):
            raise CompileError(f"`{name}` of this result is not supported in compiled code", "call the solver outside")
        return value.read() if isinstance(value, Text) else value

    def __setitem__(self, name: str, value: Pytree) -> None:
        self.fields[name] = value

    def __getattr__(self, name: str) -> Pytree:
        if name == "fields" or name not in self.fields:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Pytree) -> None:
        if name == "fields":
            object.__setattr__(self, name, value)
        else:
            self.fields[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __repr__(self) -> str:
        return repr(self.original(self.fields))

    def get(self, name: str, default: Pytree = None) -> Pytree:
        return self[name] if name in self.fields else default

    def keys(self) -> Iterable[str]:
        return self.fields.keys()

    def values(self) -> Iterable[Pytree]:
        return [self[name] for name in self.fields]

    def items(self) -> Iterable[tuple[str, Pytree]]:
        return [(name, self[name]) for name in self.fields]
