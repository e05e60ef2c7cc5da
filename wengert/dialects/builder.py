"""The one way that ops are made.

The builder folds, merges and hoists as it goes, so every pass that rebuilds a function also simplifies it, and
it stamps each op with the current source location. It is ambient: `with Builder():` makes it the target of
`emit`, of the op constructors and of the operators on values.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects.builtin import LocationAttr

from wengert.dialects.ir import Body, Effect, Op, Parameter, Size, Value, Yield, expect
from wengert.dialects.parameters import Literal, ParameterAttr
from wengert.dialects.types import I64, DType, Type, tensor

T = TypeVar("T")

FOLD_LIMIT = 4096
"""The most elements that folding may put in a constant."""

_current: ContextVar["Builder"] = ContextVar("builder")
current = _current.get


class Nesting(Enum):
    """What may be hoisted out of a region."""

    LOOP = auto()
    """Anything speculatable, since the region may run many times."""
    ONCE = auto()
    """Only constants and index arithmetic, since the region may not run at all."""


class Scope:
    """A region under construction. It can be entered several times before it is closed."""

    def __init__(self, types: Sequence[Type], nesting: Nesting = Nesting.ONCE) -> None:
        self.builder = current()
        self.body = Body(types)
        self.arguments = self.body.arguments
        self.depth = len(self.builder.scopes)
        outer = self.builder.scopes[-1].floor if self.depth else 0
        self.floor: int = outer if nesting is Nesting.LOOP else self.depth
        """The outermost depth to which real work may be hoisted."""
        for argument in self.arguments:
            argument.depth = self.depth

    def __enter__(self) -> Self:
        self.builder.scopes.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.builder.scopes.pop()

    def close(self, results: Sequence[Value]) -> Body:
        self.body.append(Yield.make(results, (), {}, location=self.builder.location))
        return self.body


class Builder:
    """Builds one function."""

    def __init__(self, location: LocationAttr | None = None) -> None:
        self.scopes: list[Scope] = []
        self.location = location
        self.emitted = 0
        self._seen: dict[Hashable, tuple[Scope, Any]] = {}
        self._ops: dict[Hashable, Any] = {}

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        self._seen, self._ops = {}, {}  # it is in a cycle, and these are a third of all that a pass allocates

    def recall(self, key: Hashable) -> Any:
        """What was remembered under `key` in a scope that is still visible."""
        if (seen := self._seen.get(key)) is None:
            return None
        scope, found = seen
        return found if scope.depth < len(self.scopes) and self.scopes[scope.depth] is scope else None

    def remember(self, key: Hashable, found: T, depth: int = -1) -> T:
        self._seen[key] = self.scopes[depth], found
        return found

    def add(
        self,
        kind: type[Op],
        inputs: Sequence[Value],
        types: Sequence[Type],
        parameters: Mapping[str, Any],
        bodies: Sequence[Body],
    ) -> Sequence[Value]:
        """As `emit`, for parameters that have no defaults among them. Every op of every pass comes through here."""
        scopes, key = self.scopes, None
        if kind.own_effect is Effect.NONE and not bodies:
            key = (kind, frozenset(parameters.items()) if parameters else None, *inputs, *types)
            seen = self._ops.get(key)
            if seen is not None and seen.depth < len(scopes) and scopes[seen.depth].body is seen.parent:
                return seen.results
        op: Any = kind.make(inputs, types, parameters, bodies, self.location)
        folded = _evaluated(op) if inputs and (inputs[0].constant is not None or inputs[0].shape) else None
        if folded is not None or (folded := op.fold()) is not None:
            op.drop_all_references()
            return folded
        scope = scopes[-1]
        if scope.depth:
            scope = self._outermost_for(op, scope)
        scope.body.append(op)
        self.emitted += 1
        op.depth = depth = scope.depth
        for result in op.results:
            result.depth = depth
            if None in result.shape:
                _ = result.extents  # now, while it takes one step and not a deep recursion
        if key is not None and op.effect is Effect.NONE:
            self._ops[key] = op
        return op.results

    def _outermost_for(self, op: Op, scope: Scope) -> Scope:
        """Where `op` is valid and worth having."""
        depth = 0
        for value in op.inputs:
            if value.depth > depth:
                depth = value.depth
        if depth == scope.depth or not op.speculatable:
            return scope
        if depth < scope.floor and not (isinstance(op, Constant) or all(map(_is_index, op.outputs))):
            depth = scope.floor
        return self.scopes[depth]


def _is_index(value: Value) -> bool:
    return value.dtype.kind not in "fc" and not value.shape


def emit(
    kind: type[Op],
    inputs: Sequence[Value],
    types: Sequence[Type],
    parameters: Mapping[str, Any] = {},
    bodies: Sequence[Body] = (),
) -> Sequence[Value]:
    """The results of an op, which is added unless it folds or an equal one is in scope."""
    return current().add(kind, inputs, types, parameters and kind.without_defaults(parameters), bodies)


def emit_one(kind: type[Op], inputs: Sequence[Value], ty: Type, **parameters: Any) -> Value:
    return emit(kind, inputs, (ty,), parameters)[0]


def region(
    types: Sequence[Type], build: Callable[[Sequence[Value]], Sequence[Value]], nesting: Nesting = Nesting.ONCE
) -> Body:
    with Scope(types, nesting) as scope:
        return scope.close(build(scope.arguments))


def once(key: Hashable, build: Callable[[], T]) -> T:
    """Merge whole computations as `emit` merges ops: `build` runs unless its results are still in scope."""
    seen = current().recall(key)
    return current().remember(key, build()) if seen is None else seen


@contextmanager
def outermost(depth: int = 1) -> Iterator[None]:
    """Emit into the function's own body, or the region at this depth, ahead of whatever regions are open in it."""
    builder = current()
    scopes, builder.scopes = builder.scopes, builder.scopes[:depth]
    try:
        yield
    finally:
        builder.scopes = scopes


class Constant(Op):
    """A scalar or an array, known at compile time."""

    name = "wg.constant"
    value = Parameter[Literal]()
    speculatable = True
    cost = 0

    def check(self) -> None:
        expect("the type", tensor(self.value.array.dtype, self.value.array.shape), self.result.ty)

    def evaluate(self) -> NDArray[Any]:
        return self.value.array

    def fold(self) -> None:
        result, array = self.result, self.value.array
        result.constant = array[()]
        if result.dtype.kind in "iu" and array.size:
            result.bounds = (int(array.min()), int(array.max())) if array.ndim else (int(array), int(array))

    def adopt(self) -> None:
        super().adopt()
        if len(self.results) == 1 and isinstance(value := self.properties.get("value"), ParameterAttr):
            shape = [length or 0 for length in self.result.shape]
            self.properties["value"] = ParameterAttr(Literal.of(value.data, self.result.dtype, shape))
            self.fold()


def constant(value: ArrayLike, dtype: DType) -> Value:
    key = (type(value), value, dtype) if type(value) is int or (type(value) is float and value) else None
    if key is not None and (seen := current().recall(key)) is not None:
        return seen
    with np.errstate(all="ignore"):
        array = np.array(value, dtype, order="C")
    (result,) = current().add(Constant, (), (tensor(dtype, array.shape),), {"value": Literal(array)}, ())
    if dtype == I64 and not array.ndim:
        result._name = f"c{int(array)}"
    return result if key is None else current().remember(key, result, 0)


def index(size: Size) -> Value:
    return size if isinstance(size, Value) else constant(int(size), I64)


def known(size: Size) -> Size:
    """`size` as a Python int, if it is a constant."""
    return int(size.constant) if isinstance(size, Value) and size.constant is not None else size


def contents(value: Value) -> Any:
    """The NumPy value of a constant, or of an op with nothing but constant operands. Otherwise `None`."""
    if value.constant is not None or value.producer is None:
        return value.constant
    operands = [operand.constant for operand in value.producer.inputs]
    if any(operand is None for operand in operands):
        return None
    with np.errstate(all="ignore"):
        return value.producer.evaluate(*operands)


def _evaluated(op: Op) -> Sequence[Value] | None:
    """Constant folding. An op of no cost stays: a broadcast or an iota says more than its elements do."""
    for value in op.inputs:
        if value.constant is None and not _is_pattern(value):
            return None
    if len(op.results) != 1 or not op.cost or not _fits(op.result):
        return None
    with np.errstate(all="ignore"):
        result = op.evaluate(*map(contents, op.inputs))
    return None if result is None else [constant(result, op.result.dtype)]


def _fits(value: Value) -> bool:
    size = value.ty.size
    return size is not None and size <= FOLD_LIMIT and not value.ty.lanes


def _is_pattern(value: Value) -> bool:
    """Whether it is a small tensor that one op makes of constants."""
    op = value.producer
    if op is None or not value.shape or (op.inputs and op.inputs[0].constant is None):
        return False
    return _fits(value) and contents(value) is not None
