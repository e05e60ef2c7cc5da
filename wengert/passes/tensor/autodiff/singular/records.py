"""Selections and loops over values in nested tuples, such as the state of a search."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.control import While, branch, loop
from wengert.dialects.ir import Value
from wengert.dialects.types import BOOL

Record = TypeVar("Record")


def where(condition: Value, chosen: Record, other: Record) -> Record:
    return _like(chosen, (p.where(condition, a, b) for a, b in zip(_flat(chosen), _flat(other), strict=True)))


def choose(number: Value, options: Sequence[Record]) -> Record:
    """The last serves for all higher numbers."""
    chosen = options[-1]
    for position, option in reversed(list(enumerate(options[:-1]))):
        chosen = where(p.equal(number, position), option, chosen)
    return chosen


def switch(number: Value, cases: Sequence[Callable[[], Record]], model: Record) -> Record:
    """As `choose`, but only one of the cases runs. Each gives a record like the `model`."""

    def run(position: int) -> Sequence[Value]:
        if position == len(cases) - 1:
            return _flat(cases[position]())
        return branch(p.equal(number, position), lambda: _flat(cases[position]()), lambda: run(position + 1))

    return _like(model, iter(run(0)))


def repeat(most: int, start: Record, step: Callable[[Value, Record], tuple[Value, Record]]) -> Record:
    """Each `step` says whether there is to be another."""

    def iteration(number: Value, state: Sequence[Value], _: object) -> list[Value]:
        return _flat(step(number, _like(start, iter(state[1:]))))

    return _like(start, iter(loop(While, most, [constant(True, BOOL), *_flat(start)], (), iteration)[1:]))


def _flat(record: object) -> list[Value]:
    if isinstance(record, tuple):
        return [value for field in record for value in _flat(field)]
    return [record] if isinstance(record, Value) else []


def _like(model: Record, values: Iterator[Value]) -> Record:
    """The inverse of `_flat`."""
    found: Any = next(values) if isinstance(model, Value) else model
    if isinstance(model, tuple):
        found = tuple.__new__(type(model), [_like(field, values) for field in model])
    return found
