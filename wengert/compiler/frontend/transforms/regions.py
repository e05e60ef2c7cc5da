"""A function staged as the region of a derivative, and the bookkeeping between its pytrees and its SSA values."""

import enum
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple

from wengert.compiler import trees
from wengert.compiler.frontend.arrays.operands import converted, matched, operand
from wengert.compiler.frontend.core.choices import Choice, as_number
from wengert.compiler.frontend.core.exceptions import RaisedError, Thrown, emit_failure, is_the_programs
from wengert.compiler.frontend.core.folding import created
from wengert.compiler.frontend.core.inputs import Foreign
from wengert.compiler.frontend.core.journal import Changes, Contents, Member
from wengert.compiler.frontend.core.scopes import Closure, signature_of, usable
from wengert.compiler.frontend.core.sequences import Rows
from wengert.compiler.frontend.core.session import kind_of, session, under_derivative
from wengert.compiler.frontend.core.values import (
    Arguments,
    Array,
    Cell,
    Keywords,
    Layout,
    NotConstantError,
    Numeric,
    Operand,
    Staged,
    dtype_of,
    is_array_instance,
    is_numeric,
    like,
    unwrapped,
    value_of,
    wrap,
)
from wengert.compiler.frontend.core.world import Place
from wengert.compiler.mapping import describe, positional_names
from wengert.dialects.builder import Scope, region
from wengert.dialects.ir import Body, Extent, Op, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, full, resolve, sizes
from wengert.dialects.types import LINEAR_MAP, DType, Type
from wengert.errors import CompileError, locate


class Callee(NamedTuple):
    run: Callable[..., Any]
    names: Sequence[str]
    """Of its positional parameters, as far as they are known."""

    def describe(self, position: int) -> str:
        return describe(position, self.names)


def parameter_names(target: Any) -> list[str]:
    if isinstance(target, Staged):
        return []
    return positional_names(signature_of(target.node) if isinstance(target, Closure) else target)


class TangentShape(NamedTuple):
    """What a tangent or a cotangent of some value must look like."""

    dtype: DType
    lengths: Sequence[Size]


class Pytree:
    """A pytree's numbers and arrays, in order, apart from its structure and its other leaves."""

    def __init__(
        self, thing: object, is_carried: Callable[[Any], bool] = is_numeric, whole: tuple[type, ...] = ()
    ) -> None:
        self.all_leaves, self.tree = trees.flatten(thing, whole)
        self.flags = list(map(is_carried, self.all_leaves))
        self.leaves = list(compress(self.all_leaves, self.flags))

    @property
    def others(self) -> list[Any]:
        return [leaf for leaf, flag in zip(self.all_leaves, self.flags, strict=True) if not flag]

    def paths(self, name: str) -> list[str]:
        return list(compress(self.tree.paths(name), self.flags))

    def values(self) -> list[Value]:
        return [value_of(leaf) for leaf in self.leaves]

    def holding(self, leaves: Iterable[Any]) -> Any:
        """The same pytree with other numbers and arrays."""
        rest = iter(leaves)
        pairs = zip(self.all_leaves, self.flags, strict=True)
        return created(self.tree, (next(rest) if flag else leaf for leaf, flag in pairs))

    def of_values(self, values: Iterable[Value]) -> Any:
        """A derivative. A number that is carried along has none, and `None` in its place."""
        rest = map(wrap, values)
        pairs = zip(self.all_leaves, self.flags, strict=True)
        return created(self.tree, (next(rest) if flag else None if is_numeric(leaf) else leaf for leaf, flag in pairs))

    def _picked(self, thing: object, name: str) -> Iterable[tuple[Any, str]]:
        return zip(compress(self.tree.pick(thing, name), self.flags), self.paths(name), strict=True)

    def matching(
        self, thing: object, models: Sequence[TangentShape], name: str, none_is_zero: bool = False
    ) -> list[Value]:
        """The values of a tangent or a cotangent for this pytree. That of an integer may always be `None`."""
        return [
            full(lengths, 0, dtype)
            if leaf is None and (none_is_zero or dtype.kind not in "fc")
            else matched(_as_tangent(leaf, dtype, path), lengths, f"{path} should have shape {{}}, but has shape {{}}")
            for (leaf, path), (dtype, lengths) in zip(self._picked(thing, name), models, strict=True)
        ]

    def typed(self, thing: object, types: Sequence[Type], name: str) -> list[Value]:
        """The values of another pytree like this one. Only the lengths that the types fix are checked."""
        models = []
        for (leaf, _), ty in zip(self._picked(thing, name), types, strict=True):
            own = iter(sizes(value_of(operand(leaf))))
            pairs = [(fixed, next(own, 0)) for fixed in ty.shape]
            models.append(TangentShape(ty.dtype, [length if fixed is None else fixed for fixed, length in pairs]))
        return self.matching(thing, models, name)


def _as_tangent(thing: object, dtype: DType, path: str) -> Value:
    given = operand(thing)
    if dtype_of(given).kind == "c" and dtype.kind != "c":
        raise TypeError(f"{path} should be real, like the value that it belongs to, but is {dtype_of(given)}")
    return converted(given, dtype)


def models_of(values: Iterable[Value]) -> list[TangentShape]:
    return [TangentShape(value.dtype, sizes(value)) for value in values]


def standing_for(leaf: Operand, value: Value) -> Any:
    """`leaf` on the other side of a region's boundary. In Python that is the same memory, so writes must know."""
    other = like(leaf, value)
    if isinstance(leaf, Array) and isinstance(other, Array):
        other.cell.may_be(leaf.cell.candidates)
    return other


def end_region(raised: RaisedError) -> None:
    """Every path through a transformed function has raised. Do so inside its region, while the values are at hand."""
    if raised.exception is not None and not session().catches(raised.exception.cls):
        emit_failure(raised)


@contextmanager
def _after_guesses() -> Iterator[None]:
    """A mistake may be only on the wrong side of a guess, whose check must therefore run before it is raised."""
    try:
        yield
    except Exception as error:
        state = session()
        is_certain = not state.inputs.signature.has_guesses or isinstance(error, RaisedError)
        if is_certain or not is_the_programs(error) or state.catches(type(error)):
            raise
        locate(error, state.sites)
        raise RaisedError(Thrown.of(error)) from None


@contextmanager
def scope_on(inputs: Sequence[Value]) -> Iterator[Scope]:
    """For a transformed function. One that always raises has nothing to transform, so it runs as it is."""
    scope = Scope(types_of(inputs))
    try:
        with scope, _after_guesses():
            yield scope
    except RaisedError as raised:
        with scope:
            end_region(raised)
        Rewriter().inline(scope.close([]), inputs)
        raise


def _as_result(leaf: object) -> object:
    return operand(leaf) if is_array_instance(leaf) else as_number(leaf)


def results_of(thing: object, is_carried: Callable[[Any], bool] = is_numeric) -> Pytree:
    """What a transformed function returned, which must be able to leave its region."""
    pytree = Pytree(trees.map_leaves(_as_result, unwrapped(thing)), is_carried)
    journal = session().journal
    for leaf in pytree.others:
        if (
            isinstance(leaf, Staged)
            or max(journal.birth(leaf), inspect.getattr_static(leaf, "born", 0)) >= journal.region_start
        ):
            raise CompileError(
                f"a transformed function cannot return a {kind_of(leaf)} that it made",
                "return arrays and numbers, in tuples, lists, dicts or dataclasses; use np.array for a list that grew",
            )
    return pytree


def closure_of(body: Body, hoisted: set[Op]) -> tuple[list[Op], list[Value]]:
    """The ops outside a region that a copy of it should run itself, in order, and the values that it then captures."""
    ops: dict[Op, None] = {}
    captured: dict[Value, None] = {}

    def need(values: Iterable[Value]) -> None:
        for value in values:
            op = value.producer
            if op is None or (op.cost and op not in hoisted and value.ty is not LINEAR_MAP):
                captured[value] = None
            elif op not in ops:
                need(op.needs())
                ops[op] = None

    need(body.captures())
    return list(ops), list(captured)


def taken_random_states(changes: Changes) -> dict[Cell, Any]:
    """Remove the advances of generators from `changes`, for a transform that will carry them out of its region."""
    cells = [slot for slot in changes if isinstance(slot, Cell) and slot.is_random_state]
    return {cell: usable(changes.pop(cell), "the state of a random generator") for cell in cells}


def forbid_draws(changes: Changes, who: str) -> None:
    if taken_random_states(changes):
        raise CompileError(
            f"{who} draws from a random generator that it did not make",
            "draw the numbers outside it, or make a generator inside it with np.random.default_rng(seed)",
        )


def forbid_outer_changes(changes: Changes, transform: str) -> None:
    """A derivative leaves the objects outside it as they were. Under `vmap`, samples would see each other's changes."""
    forbid_draws(changes, "a function of a whole batch")
    undone = (Cell,) if transform == "vmap" else (Cell, Contents, Member, Place)
    if not all(isinstance(slot, undone) for slot in changes):
        raise CompileError(
            f"a function under {transform} changes a variable or a container outside itself",
            "return the value instead, or if it fills a cache, call the function once beforehand",
        )


def forbid_changes(changes: Changes, who: str) -> None:
    forbid_draws(changes, who)
    if changes:
        raise CompileError(f"{who} changes one of its arguments or something outside itself", "change a copy instead")


def differentiable(callee: Callee, args: Arguments, positions: Sequence[int]) -> Pytree:
    """The arguments at `positions`, as one tuple."""
    for position in positions:
        pytree = of_arguments(args[position])
        _forbid_structures(pytree, "by", "differentiate by a small change, as in `rotation * Rotation.from_rotvec(v)`")
        for leaf, path in zip(pytree.leaves, pytree.paths(""), strict=True):
            if dtype_of(leaf).kind not in "fc":
                where = f"{path} of " if path else ""
                raise TypeError(
                    f"cannot differentiate by {where}{callee.describe(position)}: it is {dtype_of(leaf)}; pass floats"
                )
        for leaf in pytree.others:
            if isinstance(leaf, Foreign):
                raise leaf.error
            if isinstance(leaf, Rows | Choice):
                cause = f"what {callee.describe(position)} holds depends on a run-time branch or loop"
                raise NotConstantError(f"{cause}, so there is no derivative by it", "make it an array")
            if leaf is not None and not isinstance(leaf, str | enum.Enum) and not is_numeric(leaf):
                raise TypeError(
                    f"cannot differentiate by {callee.describe(position)}: it holds a {kind_of(leaf)}; "
                    "pass floats and arrays, in tuples, lists, dicts or dataclasses"
                )
    return of_arguments(tuple(args[position] for position in positions))


def _forbid_structures(pytree: Pytree, side: str, remedy: str) -> None:
    """The derivatives of their leaves would make no rotation, and would pass for one."""
    for cls in filter(trees.is_structure, pytree.tree.classes()):
        raise CompileError(f"there is no derivative {side} a {cls.__name__}, only {side} arrays and numbers", remedy)


def of_arguments(arguments: object) -> Pytree:
    """The integers in the fields of a dataclass are counts and options, and so are carried along as its strings are."""
    pytree = Pytree(arguments)
    pairs = zip(pytree.all_leaves, _in_fields(pytree.tree, False), strict=True)
    pytree.flags = [is_numeric(leaf) and not (is_held and dtype_of(leaf).kind in "biu") for leaf, is_held in pairs]
    pytree.leaves = list(compress(pytree.all_leaves, pytree.flags))
    return pytree


def _in_fields(tree: trees.Tree, is_held: bool) -> Iterator[bool]:
    """For each leaf, whether it is in a field of a dataclass that is not declared to hold floats."""
    if tree.node is None:
        yield is_held
        return
    fields = getattr(tree.node.cls, "__dataclass_fields__", None)
    for key, child in zip(tree.node.keys, tree.children, strict=True):
        is_float = fields is not None and key in fields and re.search("float|complex", str(fields[key].type))
        yield from _in_fields(child, is_held if fields is None else not is_float)


def positions_of(argnums: int | tuple[int, ...] | None, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple) else (argnums or 0,)
    if not all(-count <= k < count for k in given):
        raise TypeError(
            f"differentiating by argnums={argnums or 0} needs more than the {count} positional arguments given: "
            "pass those that are differentiated by position"
        )
    if len({k % count for k in given}) < len(given):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return [k % count for k in given]


class Traced:
    """A function, staged with the arguments at `positions` as its region's. Its writes to arrays are undone."""

    def __init__(
        self,
        callee: Callee,
        args: Arguments,
        kwargs: Keywords,
        positions: Sequence[int],
        has_aux: bool,
    ) -> None:
        self.inputs = differentiable(callee, args, positions)
        self.primals = self.inputs.values()
        state = session()
        with under_derivative(), scope_on(self.primals) as scope:
            with state.journal.trial() as changes:
                given = dict(zip(positions, self.inputs.holding(self._parameters(scope.arguments)), strict=True))
                result = callee.run(*(given.get(k, value) for k, value in enumerate(args)), **kwargs)
                if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                    raise TypeError("with has_aux=True the function must return a pair, (result, aux)")
                self.outputs = results_of(result[0] if has_aux else result)
                _forbid_structures(self.outputs, "of", "return its coordinates, such as `.as_matrix()`, or use has_aux")
                self.aux = results_of(result[1] if has_aux else None, lambda leaf: isinstance(leaf, Numeric))
                values = [*self.outputs.values(), *self.aux.values()]
            self._random_states = taken_random_states(changes)
            self.body = scope.close([*values, *self._random_states.values()])
        forbid_outer_changes(changes, "a derivative")
        self._depth = scope.depth
        self.count = len(self.outputs.leaves)
        self.auxiliary = len(self.body.yielded) - self.count
        """How many of the region's last results are not differentiated."""

    def _parameters(self, arguments: Sequence[Value]) -> list[Any]:
        parameters = []
        for leaf, primal, argument in zip(self.inputs.leaves, self.primals, arguments, strict=True):
            argument.name_hint = primal.name_hint if primal.constant is None else None
            parameters.append(standing_for(leaf, assume_shape(argument, sizes(primal))))
        return parameters

    @property
    def has_varying_lengths(self) -> bool:
        """Whether a result has a length that only running the region reveals."""
        return any(self._is_local(extent) for value in self.body.yielded for extent in value.extents)

    def _is_local(self, extent: Size | Extent) -> bool:
        return isinstance(extent, Extent) or (isinstance(extent, Value) and extent.depth >= self._depth)

    def region(self) -> Body:
        """A copy of the region, for an op at the current place."""
        return region(types_of(self.primals), lambda arguments: Rewriter().inline(self.body, arguments))

    def named(self, results: Iterable[Value]) -> list[Value]:
        """The region's results, with the lengths that are known outside it."""

        def lengths(value: Value, model: Value) -> list[Size]:
            pairs = zip(sizes(value), model.extents, strict=True)
            return [own if self._is_local(extent) else resolve(extent) for own, extent in pairs]

        return [
            assume_shape(value, lengths(value, model)) for value, model in zip(results, self.body.yielded, strict=False)
        ]

    def unpack(self, results: Sequence[Value]) -> tuple[Any, Any]:
        """The function's result and its auxiliary one. The generators that it drew from advance."""
        for cell, value in zip(reversed(self._random_states), reversed(results), strict=False):
            cell.write(value)
        outputs = [
            wrap(value, layout=getattr(leaf, "layout", Layout.CONTIGUOUS))
            for leaf, value in zip(self.outputs.leaves, results, strict=False)
        ]
        return self.outputs.holding(outputs), self.aux.holding(map(like, self.aux.leaves, results[self.count :]))
