"""Two ways to emit an algorithm that is written with `for` and assignment: unrolled, or as loops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wengert.dialects.builder import Nesting, Scope, emit, emit_one, index
from wengert.dialects.control import For, branch
from wengert.dialects.indexing import Span, element, write
from wengert.dialects.ir import Size, Value, types_of
from wengert.dialects.primitives import equal, where
from wengert.dialects.shapes import Pack, assume_shape, empty, sizes, static_shape
from wengert.dialects.types import INDEX, Type

Values = Callable[[], Sequence[Value]]


def packed(elements: Sequence[Value], ty: Type) -> Value:
    if not ty.shape:
        return elements[0]
    return emit_one(Pack, elements, ty) if elements else empty([length or 0 for length in ty.shape], ty.dtype)


class Assignable(ABC):
    """A tensor or a scalar whose elements can be assigned to. A scalar's position is `()`."""

    @property
    @abstractmethod
    def value(self) -> Value: ...

    @abstractmethod
    def __getitem__(self, position: Any) -> Value: ...

    @abstractmethod
    def __setitem__(self, position: Any, value: Value) -> None: ...


class Code(ABC):
    @abstractmethod
    def variable(self, start: Value) -> Assignable: ...

    @abstractmethod
    def range(self, start: Size, stop: Size, reverse: bool = False) -> Iterator[Size]:
        """Gives each index to the body of a `for` statement, which must run to its end."""

    @abstractmethod
    def swap(self, rows: Assignable, k: Size, pivot: Value, *column: Size) -> None:
        """Exchange an element of row `k` with that of the row `pivot`, which is not above it."""

    @abstractmethod
    def replace_rarely(self, condition: Value, usual: Sequence[Value], rare: Values) -> Sequence[Value]:
        """`rare()` if the condition holds, else `usual`. The branch chooses no memory, so lanes may diverge at it."""


class _Registers(Assignable):
    def __init__(self, start: Value) -> None:
        self.ty = start.ty
        self.elements = np.empty(static_shape(start), object)
        for position in np.ndindex(*self.elements.shape):
            self.elements[position] = element(start, position)

    @property
    def value(self) -> Value:
        return packed(list(self.elements.flat), self.ty)

    def __getitem__(self, position: Any) -> Value:
        return self.elements[position]

    def __setitem__(self, position: Any, value: Value) -> None:
        self.elements[position] = value


class Unrolled(Code):
    """Every index is known, so there is no memory. A pivot is applied by selects."""

    def variable(self, start: Value) -> Assignable:
        return _Registers(start)

    def range(self, start: Any, stop: Any, reverse: bool = False) -> Iterator[Size]:
        return iter(range(start, stop)[:: -1 if reverse else 1])

    def swap(self, rows: Any, k: Any, pivot: Value, *column: Size) -> None:
        first = rows[k, *column]
        for i in range(k + 1, len(rows.elements)):
            chosen, other = equal(pivot, i), rows[i, *column]
            rows[k, *column], rows[i, *column] = where(chosen, other, rows[k, *column]), where(chosen, first, other)

    def replace_rarely(self, condition: Value, usual: Sequence[Value], rare: Values) -> Sequence[Value]:
        shapes = list(map(static_shape, usual))

        def scalars(values: Sequence[Value]) -> list[Value]:
            return [element(v, at) for v, shape in zip(values, shapes, strict=True) for at in np.ndindex(*shape)]

        chosen = iter(branch(condition, lambda: scalars(rare()), lambda: scalars(usual), rare=True))
        return [packed([next(chosen) for _ in range(value.ty.size or 0)], value.ty) for value in usual]


class _Memory(Assignable):
    def __init__(self, start: Value) -> None:
        self.lengths = sizes(start)
        self.become(start)

    def become(self, value: Value) -> None:
        self._value = assume_shape(value, self.lengths)

    @property
    def value(self) -> Value:
        return self._value

    def __getitem__(self, position: Any) -> Value:
        return element(self._value, _as_tuple(position))

    def __setitem__(self, position: Any, value: Value) -> None:
        self._value = write(self._value, [Span(k) for k in _as_tuple(position)], value)


def _as_tuple(position: Any) -> tuple[Size, ...]:
    return position if isinstance(position, tuple) else (position,)


class Looped(Code):
    """A loop carries every variable, and the builder drops those that it does not change."""

    def __init__(self) -> None:
        self.variables: list[_Memory] = []

    def variable(self, start: Value) -> Assignable:
        self.variables.append(_Memory(start))
        return self.variables[-1]

    def range(self, start: Size, stop: Size, reverse: bool = False) -> Iterator[Size]:
        carried = list(self.variables)
        inputs = [index(stop - start), *(variable.value for variable in carried)]
        with Scope([INDEX, *types_of(inputs[1:])], Nesting.LOOP) as scope:
            For.describe_arguments(inputs, scope.arguments)
            for variable, argument in zip(carried, scope.arguments[1:], strict=True):
                variable.become(argument)
            yield scope.arguments[0] + start
            body = scope.close([variable.value for variable in carried])
        results = emit(For, inputs, types_of(inputs[1:]), {"carried": len(carried), "reverse": reverse}, [body])
        for variable, result in zip(carried, results, strict=True):
            variable.become(result)
        self.variables = carried

    def swap(self, rows: Assignable, k: Size, pivot: Value, *column: Size) -> None:
        rows[k, *column], rows[pivot, *column] = rows[pivot, *column], rows[k, *column]

    def replace_rarely(self, condition: Value, usual: Sequence[Value], rare: Values) -> Sequence[Value]:
        def copy(source: Value, target: Assignable, lengths: Sequence[Size], position: tuple[Size, ...]) -> None:
            if not lengths:
                target[position] = element(source, position)
            for k in self.range(0, lengths[0]) if lengths else ():
                copy(source, target, lengths[1:], (*position, k))

        def overwritten() -> list[Value]:
            targets = list(map(self.variable, usual))
            for source, target in zip(rare(), targets, strict=True):
                copy(source, target, sizes(target.value), ())
            return [target.value for target in targets]

        chosen = branch(condition, overwritten, lambda: usual, rare=True)
        return [assume_shape(new, sizes(old)) for new, old in zip(chosen, usual, strict=True)]
