"""A function's body as Python statements. A value that is used once, nearby, stands in line where it is used."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from wengert.compiler.backends.python import messages
from wengert.compiler.backends.python.expressions import Binding, Expression, Expressions
from wengert.compiler.backends.python.module import Module
from wengert.compiler.backends.python.naming import Names, with_shared_names
from wengert.compiler.backends.python.ownership import Region, changeable, viewed
from wengert.dialects.builder import Constant
from wengert.dialects.control import UNBOUNDED, For, If, Loop, While
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.indexing import Scatter, Slice, Update
from wengert.dialects.ir import Body, Extent, Op, Value, Yield
from wengert.dialects.linalg import Factorization, RowOperation
from wengert.dialects.shapes import AssumeShape, Barrier, Broadcast, Empty
from wengert.dialects.types import F64

LONGEST_IN_LINE = 60


class Statements(Expressions):
    def __init__(self, module: Module, body: Body, symbols: dict[FuncOp, str]) -> None:
        super().__init__(module)
        self.symbols = symbols
        self.names = Names(outer=module.names)
        self.lines: list[str] = []
        self.changeable = changeable(body)
        self.rows = {rows.argument: rows.tensor for op in body.nested() if isinstance(op, Loop) for rows in op.rows}
        self.region = Region(body, self.rows)
        self._depth = 1
        self._in_line: dict[Value, None] = {}
        """Expressions that wait for their one use. They must be assigned before anything that they read changes."""

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def finished(self, heading: str) -> str:
        return with_shared_names("\n".join([heading, *self.lines]), self.names)

    def declare(self, value: Value, hint: str | None = None) -> str:
        self.known[value] = Expression(self.names.fresh(hint or value.name_hint))
        return self.known[value].text

    def assign(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        """All at once, where a source may read a target before it."""
        pairs = [(target, source) for target, source in zip(targets, sources, strict=True) if target != source]
        words = [re.findall(r"\w+", source) for _, source in pairs]
        if any(target in later for k, (target, _) in enumerate(pairs) for later in words[k + 1 :]):
            pairs = [(", ".join(target for target, _ in pairs), ", ".join(source for _, source in pairs))]
        for target, source in pairs:
            self.line(f"{target} = {source}")

    def settle(self, until: Op | None = None) -> None:
        """Assign the expressions that are waiting, but for those that `until` itself takes as operands."""
        for value in list(self._in_line):
            if until is None or value not in until.inputs:
                self.name(value)
        self._in_line.clear()

    def run(self) -> None:
        for self.region.now, op in enumerate(self.region.ops):  # noqa: B020 (the region keeps the time)
            if not isinstance(op, Yield):
                self.statement(op)

    def statement(self, op: Op) -> None:
        if op.regions or isinstance(op, Check | HostCall | Scatter | Update):
            self.settle(None if isinstance(op, Loop) else op)
        match op:
            case If():
                self.branch(op)
            case Loop():
                self.loop(op)
            case Check():
                self.check(op)
            case HostCall():
                text = messages.host_call(op, self)
                self.used(op)
                self.line(f"[{', '.join(map(self.declare, op.outputs))}] = {text}" if op.outputs else text)
            case Update() | Scatter():
                self.update(op)
            case Call() | Factorization():
                text = str(self.of(op)) if isinstance(op, Factorization) else self.call(op)
                self.used(op)
                self.line(f"{', '.join(map(self.declare, op.outputs))} = {text}" if op.outputs else text)
            case _:
                self.define(op)

    def call(self, op: Call) -> str:
        return f"{self.symbols[op.callee]}({', '.join(self.typed(value).text for value in op.inputs)})"

    def used(self, op: Op) -> None:
        for value in op.inputs:
            self._in_line.pop(value, None)

    def define(self, op: Op) -> None:
        value = op.result
        if isinstance(op, Broadcast | Empty) or (isinstance(op, Constant) and not value.shape):
            for operand in op.inputs:  # it is made wherever it is used, perhaps often
                self.name(operand)
            return
        expression = self.of(op)
        self.used(op)
        if value.shape and viewed(value) is None and not isinstance(op, Constant | RowOperation):
            self.region.owned.add(value)
        self.known[value] = expression
        if not expression.text.isidentifier():
            is_near = value.has_one_use() and value.users[0].parent is op.parent and not _repeats(value.users[0], value)
            if is_near and not value.name_hint and len(expression.text) <= LONGEST_IN_LINE:
                self._in_line[value] = None
            else:
                self.line(f"{self.declare(value)} = {expression}")

    def name(self, value: Value) -> None:
        """Assign an expression that is waiting."""
        if value in self._in_line:
            del self._in_line[value]
            text = self.known[value].text
            self.line(f"{self.declare(value)} = {text}")

    def give(self, value: Value, busy: Iterable[Value] = ()) -> str:
        """`value`, for a receiver that may write to it, or keep it while others are written to."""
        op, base = value.producer, self.region.base(value)
        is_made_here = value not in self.known and isinstance(op, Broadcast | Empty) and viewed(value) is None
        if value not in self.changeable or is_made_here:
            return self.typed(value).text
        if self.region.is_spare(value) and base not in map(self.region.base, busy):
            self.region.owned.remove(base)
            return self[value].text
        return f"{self[value].at_least(Binding.ATOM)}.copy()"

    def receiver(self, model: Value, source: str) -> str:
        """The variable for `model`. It is that of its source, if that has been handed over for good."""
        is_handed_over = model in self.changeable and source.isidentifier()
        self.known[model] = Expression(source if is_handed_over else self.names.fresh(_hint(model)))
        return self.known[model].text

    def update(self, op: Update | Scatter) -> None:
        source = self.give(op.target, busy=op.inputs[1:] if isinstance(op, Scatter) else ())
        target, piece = self.receiver(op.result, source), self[op.inputs[1]]
        self.assign([target], [source])
        self.region.owned.add(op.result)
        if isinstance(op, Update):
            lengths = [self.length(extent) for extent in op.piece.extents]
            place = self.window(op.window_for(lengths), op.target)
            self.line(f"{target}[{place}] {'+=' if op.add else '='} {piece}")
        else:
            place = ", ".join(self[index].text for index in op.indices)
            self.line(f"np.add.at({target}, ({place},), {piece})" if op.add else f"{target}[{place}] = {piece}")

    def length(self, extent: int | Value | Extent) -> int | Value:
        """A run-time length that no value holds gets a stand-in."""
        if not isinstance(extent, Extent):
            return extent
        stand_in = Body([extent.tensor.ty]).arguments[0]
        self.known[stand_in] = Expression(f"{self[extent.tensor].at_least(Binding.ATOM)}.shape[{extent.axis}]")
        return stand_in

    def check(self, op: Check) -> None:
        if op.condition.constant is None:
            self.line(f"if not {self[op.condition].at_least(Binding.NOT)}:")
            self.line(f"    {messages.failure(op, self)}")
        else:
            self.line(messages.failure(op, self))

    @contextmanager
    def inside(self, opening: str, body: Body, owned: Iterable[Value]) -> Iterator[None]:
        self.line(opening)
        outer, self.region, count = self.region, Region(body, self.rows), len(self.lines)
        self.region.owned.update(owned)
        self._depth += 1
        yield
        self._in_line.clear()
        if len(self.lines) == count and opening == "else:":
            self.lines.pop()
        elif len(self.lines) == count:
            self.line("pass")
        self._depth -= 1
        self.region = outer

    def branch(self, op: If) -> None:
        moved = {self.region.base(value): None for value in op.needs() if self.region.is_spare(self.region.base(value))}
        self.region.owned -= moved.keys()
        results = list(map(self.declare, op.outputs, map(_hint, op.outputs)))
        for opening, body in zip((f"if {self[op.condition]}:", "else:"), op.bodies, strict=True):
            with self.inside(opening, body, moved):
                self.run()
                self.assign(results, list(map(self.give, body.yielded)))
        self.region.owned.update(self.changeable.intersection(op.outputs))

    def loop(self, op: Loop) -> None:
        busy = [*op.body.captures(), *(rows.tensor for rows in op.rows)]
        sources = [self.give(carry.start, busy) for carry in op.carries]
        carried = [self.receiver(carry.argument, source) for carry, source in zip(op.carries, sources, strict=True)]
        self.assign(carried, sources)
        for piece, result in op.stacks:
            shape = ", ".join(self[self.length(extent)].text for extent in result.extents)
            dtype = "" if result.dtype == F64 else f", np.{result.dtype.name}"
            name = self.declare(result, result.name_hint or f"{piece.name_hint or ''}_tape".lstrip("_"))
            self.line(f"{name} = np.empty({shape if result.ndim == 1 else f'({shape})'}{dtype})")
        is_counted = op.count.constant != UNBOUNDED or bool(op.index.users) or not isinstance(op, While)
        iteration = self.declare(op.index) if op.index.users or op.rows or op.stacks else "_"
        self.python_ints.add(op.index)
        iterations = (
            f"reversed(range({self[op.count]}))" if isinstance(op, For) and op.reverse else f"range({self[op.count]})"
        )
        owned = self.changeable.intersection(carry.argument for carry in op.carries)
        with self.inside(f"for {iteration} in {iterations}:" if is_counted else f"while {carried[0]}:", op.body, owned):
            if is_counted and isinstance(op, While):
                self.line(f"if not {carried[0]}:")
                self.line("    break")
            for source, argument in op.rows:
                rows = self[source].at_least(Binding.ATOM)
                saved = re.fullmatch(r"(\w+)_tape(_\d+)?", rows)
                self.line(f"{self.declare(argument, saved and saved[1])} = {rows}[{iteration}]")
            self.run()
            for piece, result in op.stacks:
                self.line(f"{self[result]}[{iteration}] = {self[piece]}")
            self.assign(carried, [self.give(carry.yielded) for carry in op.carries])
        self.known.update((carry.result, self.known[carry.argument]) for carry in op.carries)
        self.region.owned.update(self.changeable.intersection(op.outputs))


def _hint(value: Value) -> str | None:
    """Its name, or that of what it becomes or came from."""
    op = value.producer
    related = [user.result for user in value.users if isinstance(user, AssumeShape | Barrier)]
    if isinstance(op, Update | Scatter):
        related.append(op.target)
    elif isinstance(op, If):
        related += [body.yielded[op.outputs.index(value)] for body in op.bodies]
    elif isinstance(parent := value.owner.parent_op(), Loop) and op is None:
        related += [each for carry in parent.carries if carry.argument is value for each in reversed(carry)]
    return next((each.name_hint for each in (value, *related) if each.name_hint and each.constant is None), None)


def _repeats(user: Op, value: Value) -> bool:
    """Whether the text of `user` may have that of `value` twice, or none at all, or it is a length that others read."""
    if isinstance(user, Check):
        return value is not user.condition
    takes_lengths = isinstance(user, Slice | AssumeShape | Update) or any(
        None in result.shape for result in user.outputs
    )
    return takes_lengths and not value.shape and value.dtype.kind == "i"
