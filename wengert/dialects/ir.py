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

The compiler makes ops with `Op.make`. Those that xDSL makes, by `create`, `clone` or parsing, come out the same.

Values have Python's arithmetic operators, which emit ops through the current builder. `==` is the exception:
it stays identity, so that values can be keys.
"""

from abc import ABCMeta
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

    @property
    def ndim(self) -> int:
        return len(self.ty.shape)

    @property
    def users(self) -> list["Op"]:
        return [cast(Op, use.operation) for use in self.uses]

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
    def __init__(self, ty: Type, op: "Op", index: int) -> None:
        self._type, self.ty, self.shape, self.dtype = ty.attribute, ty, ty.shape, ty.dtype
        self.op = self.producer = op
        self.index = index
        if None not in ty.shape:
            self.extents = ty.shape  # type: ignore[assignment]


class Argument(Value, BlockArgument[Attribute]):
    def __init__(self, ty: Type, block: Block, index: int) -> None:
        BlockArgument.__init__(self, ty.attribute, block, index)
        self.ty, self.shape, self.dtype = ty, ty.shape, ty.dtype
        if None not in ty.shape:
            self.extents = ty.shape  # type: ignore[assignment]


def _adopt(value: SSAValue, kind: type[Value]) -> None:
    """Make one of xDSL's plain values ours. It is done in place, because xDSL may hold on to the value."""
    if not isinstance(value, Value):
        ty = from_attribute(value.type)
        value.__class__ = kind
        vars(value).update(ty=ty, shape=ty.shape, dtype=ty.dtype)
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
        attribute = op.properties.get(self.name)
        return self.default if attribute is None else attribute.data


class Input:
    """Declares the operand at a position."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __get__(self, op: "Op", owner: type) -> Value:
        return op.inputs[self.position]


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
    properties: dict[str, Any]
    attributes = cast(Any, cached_property(lambda _: {}))  # only other tools use them
    registry: ClassVar[dict[str, type["Op"]]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    region_count: ClassVar[int] = 0
    repeats: ClassVar[bool] = False
    """Whether its region may run more than once."""
    own_effect: ClassVar[Effect] = Effect.NONE

    __hash__ = object.__hash__  # as xDSL's, without a call to Python
    __eq__ = object.__eq__

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            Op.registry[cls.name] = cls

    @classmethod
    def make(
        cls,
        inputs: Sequence[Value],
        types: Sequence[Type],
        parameters: Mapping[str, Any],
        bodies: Sequence["Body"] = (),
        location: LocationAttr | None = None,
    ) -> Self:
        """As `Operation.create`, but faster: it sets the same fields, with none of the copying."""
        op: Any = cls.__new__(cls)
        op._operands = tuple(inputs)
        op._operand_uses = uses = []
        for position, operand in enumerate(inputs):
            following = operand.first_use
            operand.first_use = use = Use(op, position, None, following)
            if following is not None:
                following._prev_use = use
            uses.append(use)
        op.results = (Result(types[0], op, 0),) if len(types) == 1 else tuple(map(Result, types, repeat(op), count()))
        op.properties = {}
        if parameters:
            for name, value in parameters.items():
                if value != cls.defaults[name]:
                    op.properties[name] = ParameterAttr(value)
        op.location = location or _UNKNOWN_LOCATION
        for body in bodies:
            op.add_region(Region(body))
        return op

    inputs: tuple[Value, ...] = cast(Any, property(attrgetter("_operands")))
    outputs: tuple[Value, ...] = cast(Any, property(attrgetter("results")))

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result  # type: ignore[return-value]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: attribute.data for name, attribute in self.properties.items()} if self.properties else {}

    @property
    def bodies(self) -> list["Body"]:
        return [region._first_block for region in self.regions] if self.regions else []  # type: ignore[misc]

    @property
    def body(self) -> "Body":
        return self.regions[0]._first_block  # type: ignore[return-value]

    @property
    def effect(self) -> Effect:
        return self._inner_effect if self.regions else self.own_effect

    @cached_property
    def _inner_effect(self) -> Effect:
        return max([self.own_effect, *[op.effect for body in self.bodies for op in body]])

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
        vars(self).pop("_inner_effect", None)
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
        super().__init__()
        self._args = tuple(Argument(ty, self, index) for index, ty in enumerate(types))

    def __iter__(self) -> Iterator[Op]:
        op: Any = self._first_op
        while op is not None and type(op) is not Yield:
            following = op._next_op
            yield op
            op = following

    @property
    def arguments(self) -> tuple[Value, ...]:
        return cast(tuple[Value, ...], self._args)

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
            own = set(body.arguments)
            visible.update(own)
            for op in (*body, body.terminator):
                if not visible.issuperset(op.inputs):
                    used.update((value, None) for value in op.inputs if value not in visible)
                for inner in op.bodies if op.regions else ():
                    visit(inner)
                own.update(op.outputs)
                visible.update(op.outputs)
            visible.difference_update(own)

        visit(self)
        return list(used)
