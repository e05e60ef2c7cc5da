"""What every value, op and region of Wengert's dialects has in common.

Each region is a single block that ends in `wg.yield`, and may use the values around it. Every op has the same
textual form:

    wg.func @sum_of_sines(%n: i64, %xs: tensor<?xf64>) {
      %ys = wg.map(%n, %xs) : tensor<?xf64> (%i: i64, %x: f64) {
        %y = wg.sin(%x) : f64
        wg.yield(%y)
      }
      %total = wg.reduce(%ys, axes=[0]) : f64
      wg.yield(%total)
    }

The compiler makes ops with `Op.make`. Those that xDSL makes, by `create`, `clone` or parsing, behave the same. Most
ops last for one pass, so `make` stores only what passes read. xDSL's uses and properties are made when it asks.

Values have Python's arithmetic operators, which emit ops through the current builder. `==` is the exception:
it stays identity, so that values can be keys.
"""

from abc import ABCMeta
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from itertools import count, repeat
from operator import attrgetter
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar, cast

from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, BlockArgument, IRNode, Operation, OpResult, OpTraits, Region, SSAValue, Use
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, IsTerminator, MemoryEffectKind, ReturnLike, get_effects
from xdsl.utils.exceptions import VerifyException

from wengert.dialects import syntax
from wengert.dialects.parameters import ParameterAttr
from wengert.dialects.traits import ORDERED, READS, HasEffects, MayBeSpeculatable
from wengert.dialects.types import DType, Shape, Type, from_attribute

T = TypeVar("T")

_UNKNOWN_LOCATION = UnknownLoc()
_new, _shape = object.__new__, attrgetter("shape")

OPERATORS: dict[str, Callable[..., "Value"]] = {}
"""The elementwise primitives by name, for the operators of `Value`."""


def _operator(name: str, reflected: bool = False) -> Callable[["Value", "Operand"], "Value"]:
    if reflected:
        return lambda self, other: OPERATORS[name](other, self)
    return lambda self, other: OPERATORS[name](self, other)


class Extent(NamedTuple):
    """A run-time length that no value holds, so that it must be read off a tensor."""

    tensor: "Value"
    axis: int


class _Concrete(ABCMeta):
    """xDSL's classes are abstract, which makes `isinstance` several times slower. Passes call little else."""

    __instancecheck__ = type.__instancecheck__


class _Unless(Generic[T]):
    """A property that an attribute of the same name overrides. Reading that attribute then runs no Python code."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type) -> T:
        return cast(T, self) if instance is None else self.compute(instance)


class Value(SSAValue[Attribute], metaclass=_Concrete):
    ty: Type
    shape: Shape
    dtype: DType
    producer: "Op | None" = None
    depth: int = 0
    """How many regions of its function lie around its definition."""
    constant: Any = None
    """The NumPy scalar or array that it equals, if it is the result of `wg.constant`."""
    bounds: tuple[int, int] | None = None
    """The least and greatest value of an integer, where more is known than its dtype."""
    limit: "Value | None" = None
    """A value that it stays below: for a loop's index, the trip count."""
    _users: list["Op"]
    _has_lost_users = False
    """Dropped ops and removed uses stay in the list until it is next read, so that either takes constant time."""
    _type = cast(Attribute, _Unless(attrgetter("ty.attribute")))

    @property
    def ndim(self) -> int:
        return len(self.ty.shape)

    @property
    def users(self) -> list["Op"]:
        """One for each use, the latest first."""
        return self._live_users()[::-1]

    def _live_users(self) -> list["Op"]:
        if self._has_lost_users:
            users, removed = [], vars(self).pop("_removed_uses", {})
            for op in self._users:
                if removed.get(op):
                    removed[op] -= 1
                elif not op.is_dropped:
                    users.append(op)
            self._users, self._has_lost_users = users, False
        return self._users

    def has_one_use(self) -> bool:
        return len(self._live_users()) == 1

    @property
    def first_use(self) -> Use | None:  # type: ignore[override]
        first = None
        for op in dict.fromkeys(self._live_users()):
            for position, operand in enumerate(op.operands):
                first = Use(op, position, None, first) if operand is self else first
        return first

    def add_use(self, use: Use) -> None:
        self._users.append(cast(Op, use.operation))

    def remove_use(self, use: Use) -> None:
        self._removed_uses[use.operation] += 1
        self._has_lost_users = True

    @cached_property
    def _removed_uses(self) -> Counter[Operation]:
        return Counter()

    @cached_property
    def extents(self) -> tuple["Size | Extent", ...]:
        """Where the length of each axis comes from."""
        known = self.producer.extents_of(self) if self.producer and None in self.shape else None
        found = known or [Extent(self, axis) for axis in range(self.ndim)]
        return tuple(extent if n is None else n for n, extent in zip(self.shape, found, strict=True))

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__ = _operator("power")
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __neg__(self) -> "Value":
        return OPERATORS["negative"](self)

    def __invert__(self) -> "Value":
        return OPERATORS["invert"](self)

    def __abs__(self) -> "Value":
        return OPERATORS["absolute"](self)


Operand: TypeAlias = Value | float
"""A Python number takes the dtype of the values beside it."""
Size: TypeAlias = Value | int


class Result(Value, OpResult[Attribute]):
    op = cast(Operation, _Unless(attrgetter("producer")))

    def __init__(self, ty: Type, op: "Op", index: int) -> None:
        self.ty = ty
        self.shape = shape = ty.shape
        self.dtype = ty.dtype
        self.producer = op
        self.index = index
        self._users = []
        if None not in shape:
            self.extents = shape  # type: ignore[assignment]


class Argument(Value, BlockArgument[Attribute]):
    location: LocationAttr = _UNKNOWN_LOCATION

    def __init__(self, ty: Type, block: Block, index: int) -> None:
        self.ty, self.shape, self.dtype = ty, ty.shape, ty.dtype
        self.block, self.index, self._users = block, index, []
        if None not in ty.shape:
            self.extents = ty.shape  # type: ignore[assignment]


def _adopt(value: SSAValue, kind: type[Value]) -> None:
    """Make one of xDSL's plain values ours. It is done in place, because xDSL may hold on to the value."""
    if not isinstance(value, Value):
        ty, users = from_attribute(value.type), [use.operation for use in value.uses]
        value.__class__ = kind
        vars(value).update(ty=ty, shape=ty.shape, dtype=ty.dtype, _users=users[::-1])
        if isinstance(value, Result):
            value.producer = cast(Op, value.op)


class Effect(IntEnum):
    NONE = 0
    READS = 1
    """Depends on memory: it may be removed if unused, but never moved or merged."""
    ORDERED = 2
    """Never removed, speculated or replayed."""


class Parameter(Generic[T]):
    """Declares a compile-time parameter of an op. One that has its default is left out of the text."""

    def __init__(self, default: Any = ...) -> None:
        self.default = default

    def __set_name__(self, owner: type["Op"], name: str) -> None:
        self.name = name
        owner.defaults = {**owner.defaults, name: self.default}

    def __get__(self, op: "Op", owner: type) -> T:
        return op.parameters.get(self.name, self.default)


class Input:
    """Declares the operand at a position."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __get__(self, op: "Op", owner: type) -> Value:
        return op._operands[self.position]  # type: ignore[return-value]


class VariadicInput:
    """Declares all the operands from a position on."""

    def __init__(self, start: int) -> None:
        self.start = start

    def __get__(self, op: "Op", owner: type) -> tuple[Value, ...]:
        return op.inputs[self.start :]


def expect(what: str, expected: object, got: object) -> None:
    if expected != got:
        raise VerifyException(f"expected {what} {expected}, got {got}")


def require(holds: bool, expected: str, got: object) -> None:
    if not holds:
        raise VerifyException(f"expected {expected}, got {got}")


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.ty for value in values]


class Op(Operation, metaclass=_Concrete):
    traits = OpTraits(lambda: (HasEffects(), MayBeSpeculatable()))
    attributes = cast(Any, cached_property(lambda _: {}))  # only other tools use them
    registry: ClassVar[dict[str, type["Op"]]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    region_count: ClassVar[int] = 0
    repeats: ClassVar[bool] = False
    """Whether its region may run more than once."""
    own_effect: ClassVar[Effect] = Effect.NONE
    is_dropped = False
    depth: int
    """That of the scope in which the builder has put it."""

    __hash__ = object.__hash__  # as xDSL's, without a call to Python
    __eq__ = object.__eq__

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            Op.registry[cls.name] = cls
        inherited = next(base for base in cls.__mro__ if "effect" in vars(base))
        if inherited is Op and "name" in cls.__dict__ and not cls.region_count:
            cls.effect = cls.own_effect  # type: ignore[assignment, method-assign]

    @classmethod
    def make(
        cls,
        inputs: Sequence[Value],
        types: Sequence[Type],
        parameters: Mapping[str, Any],
        bodies: Sequence["Body"] = (),
        location: LocationAttr | None = None,
    ) -> Self:
        """`parameters` has none that equals its default, and is never changed, so ops may share it."""
        op: Any = _new(cls)
        op._operands = tuple(inputs)
        op.parameters = parameters
        op.location = location or _UNKNOWN_LOCATION
        for operand in inputs:
            operand._users.append(op)
        for body in bodies:
            op.add_region(Region(body))
        if len(types) == 1 and not bodies:  # an op with regions may lose results
            op.result = result = Result(types[0], op, 0)
            op.results = (result,)
        else:
            op.results = tuple(map(Result, types, repeat(op), count()))
        return op

    @classmethod
    def without_defaults(cls, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        return {name: value for name, value in parameters.items() if value != cls.defaults[name]}

    inputs: tuple[Value, ...] = cast(Any, property(attrgetter("_operands")))
    outputs: tuple[Value, ...] = cast(Any, property(attrgetter("results")))

    @_Unless
    def result(self) -> Value:
        (result,) = self.outputs
        return result

    @_Unless
    def parameters(self) -> Mapping[str, Any]:
        return self.read_properties()

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        vars(self).pop("_properties", None)
        vars(self)["parameters"] = self.without_defaults(parameters)

    def read_properties(self) -> dict[str, Any]:
        return {name: attribute.data for name, attribute in self.properties.items()}

    @property
    def properties(self) -> dict[str, Any]:
        """Whoever asks may change them, so from then on the parameters are read from these."""
        if "_properties" not in vars(self):
            self.properties = {name: ParameterAttr(value) for name, value in self.parameters.items()}
        return self._properties

    @properties.setter
    def properties(self, properties: dict[str, Any]) -> None:
        self._properties = properties
        vars(self).pop("parameters", None)

    @property
    def bodies(self) -> Sequence["Body"]:
        return [region._first_block for region in self.regions] if self.regions else ()  # type: ignore[misc]

    @property
    def body(self) -> "Body":
        return self.regions[0]._first_block  # type: ignore[return-value]

    @property
    def effect(self) -> Effect:
        return self._inner_effect if self.regions else self.own_effect

    @cached_property
    def _inner_effect(self) -> Effect:
        return max([self.own_effect, *[op.effect for body in self.bodies for op in body]])

    @property
    def has_tensors(self) -> bool:
        """Among its operands and results."""
        return any(map(_shape, self._operands)) or any(map(_shape, self.results))

    def needs(self) -> list[Value]:
        """Its operands, and the values that its regions use from outside."""
        if not self.regions:
            return list(self.inputs)
        return [*self.inputs, *(value for body in self.bodies for value in body.captures())]

    # What each op says of itself.

    def check(self) -> None:
        """Raise `VerifyException` unless operands, parameters and results fit together."""

    def fold(self) -> Sequence[Value] | None:
        """Simpler values that equal the results. The builder asks before it inserts the op."""
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        """The result for these NumPy operands, if it can be computed at compile time."""
        return None

    def extents_of(self, result: Value) -> Sequence[Size | Extent] | None:
        """The lengths of a result, in terms of the operands."""
        return None

    def flows(self) -> Iterable[tuple[Value, Value]]:
        """Pairs `(a, b)` where `b` depends directly on `a`, among its operands, results and region boundaries."""
        return [(operand, result) for operand in self.inputs for result in self.outputs]

    @classmethod
    def describe_arguments(cls, inputs: Sequence[Value], arguments: Sequence[Value]) -> None:
        """Record what is known of the arguments of a region that is about to be built."""

    @property
    def speculatable(self) -> bool:
        """Whether it is safe to run where the program would not have run it."""
        return False

    @property
    def cost(self) -> int:
        """Roughly the work for each element, in additions."""
        return 1

    # xDSL's interface.

    def __init__(self, **parts: Any) -> None:
        """Takes the arguments of `Operation.create`."""
        super().__init__(**parts)
        for name, default in self.defaults.items():
            if self.properties.get(name) == ParameterAttr(default):
                del self.properties[name]
        self.adopt()

    @classmethod
    def create(cls, **parts: Any) -> Self:
        return cls(**parts)

    @cached_property
    def _operand_uses(self) -> tuple[Use, ...]:  # type: ignore[override]
        return tuple(Use(self, position) for position in range(len(self._operands)))

    def drop_all_references(self) -> None:
        self.parent, self.is_dropped = None, True
        for position, operand in enumerate(self._operands):
            if isinstance(operand, Value):
                operand._has_lost_users = True
            else:
                operand.remove_use(self._operand_uses[position])
        for region in self.regions:
            region.drop_all_references()

    def clone(self, *mappers: Any, **options: Any) -> Self:
        op = super().clone(*mappers, **options)
        op.adopt()
        return op

    def adopt(self) -> None:
        """Give its results and blocks what `make` would have, where xDSL has made them."""
        for result in self.results:
            _adopt(result, Result)
        for region in self.regions:
            for block in region.blocks:
                block.__class__ = Body
                for argument in block.args:
                    _adopt(argument, Argument)

    def forget(self) -> None:
        """Drop what has been worked out about it, which a rewrite in place may have made untrue."""
        self.adopt()
        for name in ("_inner_effect", "result"):
            vars(self).pop(name, None)
        for result in self.results:
            vars(result).pop("extents", None)

    def memory_effects(self) -> Set[EffectInstance] | None:
        """`effect` in xDSL's terms. It is never cached, since xDSL rewrites in place."""
        if not self.regions and self.effect is Effect.READS:
            made = [result for result in self.outputs if result.ty.is_buffer]  # no two of which may be merged
            return {EffectInstance(MemoryEffectKind.ALLOC, result) for result in made} or READS
        found = set(ORDERED if (self.own_effect if self.regions else self.effect) is Effect.ORDERED else ())
        for op in (op for region in self.regions for op in region.ops):
            if (inner := get_effects(op)) is None:
                return None
            found |= inner
        return found

    def is_structurally_equivalent(self, other: IRNode, context: Any = None) -> bool:
        """xDSL ignores the types of results, and would merge regions that differ in a length or a conversion."""
        same_types = isinstance(other, Op) and self.result_types == other.result_types
        return same_types and super().is_structurally_equivalent(other, context)

    def verify(self, verify_nested_ops: bool = True) -> None:
        """Most ops have no region and end none, so that xDSL has nothing to add but the report of a failure."""
        if self.regions:
            self.adopt()
        elif self._next_op is not None:
            with suppress(VerifyException):
                return self.verify_()
        return super().verify(verify_nested_ops)

    def verify_(self) -> None:
        self.check_properties()
        expect("a region count of", self.region_count, len(self.regions))
        for region in self.regions:
            expect("a region with a block count of", 1, len(region.blocks))
            for op in region.ops:
                require(isinstance(op, Op), "ops of Wengert's dialects", op.name)
        try:
            self.check()
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise VerifyException(f"malformed operands or parameters ({error})") from error

    def check_properties(self) -> None:
        if not self.defaults and not self.properties:
            return
        needed = [name for name, default in self.defaults.items() if default is ...]
        require(set(needed) <= set(self.properties), f"the parameters {needed}", list(self.properties))
        for name, attribute in self.properties.items():
            if name not in self.defaults or type(attribute) is not ParameterAttr:
                raise VerifyException(f"expected a #wg.parameter among {list(self.defaults)}, got {name} = {attribute}")

    def print(self, printer: Printer) -> None:
        if not all(type(attribute) is ParameterAttr for attribute in self.properties.values()):
            return printer.print_op_with_default_format(self)  # for the report that it does not verify
        syntax.print_parts(printer, self)
        for block in (block for region in self.regions for block in region.blocks):
            printer.print_string(" ")
            syntax.print_region(printer, block)
        printer.print_op_attributes(self.attributes, print_keyword=True)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parts = syntax.parse_parts(parser, cls.name, cls.defaults)
        regions = [syntax.parse_region(parser) for _ in range(cls.region_count)]
        return cls(**parts._asdict(), regions=regions, attributes=syntax.parse_attributes(parser))


class Yield(Op):
    """Ends a region, and gives its results."""

    name = "wg.yield"
    traits = OpTraits(lambda: (IsTerminator(), ReturnLike(), HasEffects()))

    def check(self) -> None:
        require(self.next_op is None, "wg.yield at the end of its region", "an op after it")


class Body(Block):
    """The single block of a region. Iterating gives its ops, without the yield."""

    def __init__(self, types: Sequence[Type] = ()) -> None:
        self._args = tuple(map(Argument, types, repeat(self), count()))
        self._first_op = self._last_op = None

    def __iter__(self) -> Iterator[Op]:
        op: Any = self._first_op
        while op is not None and type(op) is not Yield:
            following = op._next_op
            yield op
            op = following

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self._args  # type: ignore[return-value]

    def append(self, op: Op) -> None:
        """As `add_op`, for an op that has just been made and so needs none of its checks."""
        op.parent, op._prev_op, last = self, self._last_op, self._last_op
        if last is None:
            self._first_op = op
        else:
            last._next_op = op
        self._last_op = op

    def add_argument(self, ty: Type) -> Value:
        argument = Argument(ty, self, len(self._args))
        self._args += (argument,)
        return argument

    @property
    def terminator(self) -> Op:
        if not isinstance(last := self._last_op, Yield):
            raise VerifyException("expected a region that ends in wg.yield, got another end")
        return last

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.terminator.inputs

    def nested(self) -> Iterator[Op]:
        """Every op inside, at any depth, in order."""
        pending: list[Any] = [self._first_op]  # not recursion, which would hand each op up through every level
        while pending:
            op = pending.pop()
            while op is not None and type(op) is not Yield:
                yield op
                if op.regions:
                    pending += [op._next_op, *(body._first_op for body in reversed(op.bodies))]
                    break
                op = op._next_op

    def nested_with_yields(self) -> list[Op]:
        """Those ops, and then every yield, its own too: all that can use a value."""
        ops = list(self.nested())
        return [*ops, *(body.terminator for op in ops for body in op.bodies), self.terminator]

    def defined(self) -> set[Value]:
        """Its arguments, and the results and arguments of all that is inside."""
        ops = list(self.nested())
        bodies = [self, *(body for op in ops for body in op.bodies)]
        return {*(value for op in ops for value in op.outputs), *(value for body in bodies for value in body.arguments)}

    def captures(self) -> list[Value]:
        """The values that it uses and does not define, in order of first use."""
        visible: set[Value] = set()
        used: dict[Value, None] = {}

        def visit(body: Body) -> None:
            own, op = list(body.arguments), cast(Any, body._first_op)
            visible.update(own)
            while op is not None:
                for value in op._operands:
                    if value not in visible:
                        used[value] = None
                for region in op.regions:
                    visit(region._first_block)
                own += op.results
                visible.update(op.results)
                op = op._next_op
            visible.difference_update(own)

        visit(self)
        return list(used)
