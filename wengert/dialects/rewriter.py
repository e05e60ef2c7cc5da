"""The base of every pass: walk old ops in order, and build new ones in their place."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from wengert.dialects.builder import Nesting, current, region
from wengert.dialects.indexing import Span
from wengert.dialects.ir import Body, Extent, Op, Size, Value, types_of
from wengert.dialects.shapes import sizes


class Rewriter:
    """Copies ops into the current builder. A pass overrides `rewrite` for the ops that it changes.

    `self[old]` is the value that stands for `old`. One from outside the walked ops stands for itself.
    """

    def __init__(self, values: dict[Value, Value] | None = None) -> None:
        self.values = {} if values is None else values

    def __getitem__(self, old: Value) -> Value:
        return self.values.get(old, old)

    def each(self, old: Iterable[Value]) -> list[Value]:
        values, new = self.values, []
        for value in old:  # faster than a comprehension, for the two or three that it mostly has
            new.append(values.get(value, value))
        return new

    def size(self, old: Size) -> Size:
        return self[old] if isinstance(old, Value) else old

    def resolved(self, extents: Iterable[Size | Extent]) -> list[Size]:
        return [sizes(self[e.tensor])[e.axis] if isinstance(e, Extent) else self.size(e) for e in extents]

    def window(self, old: Iterable[Span]) -> list[Span]:
        return [Span(self.size(span.start), span.step, self.size(span.length)) for span in old]

    def bind(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.bind_one(before, after)

    def bind_one(self, old: Value, new: Value) -> None:
        self.values[old] = new
        if old._name and not new._name and new.constant is None:
            new._name = old._name  # `name_hint` would check it again

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        """Rewrite the ops of `body` into the current scope, and give what it yields."""
        self.bind(body.arguments, arguments)
        self.walk(body)
        return self.each(body.yielded)

    def walk(self, ops: Iterable[Op]) -> None:
        builder = current()
        location = builder.location
        for op in ops:
            builder.location = op.location
            self.visit(op)
        builder.location = location

    @staticmethod
    @contextmanager
    def at(op: Op) -> Iterator[None]:
        """Give what is emitted the source location of `op`."""
        builder = current()
        location, builder.location = builder.location, op.location
        yield
        builder.location = location

    def visit(self, op: Op) -> None:
        old, new = op.outputs, self.rewrite(op)
        if len(old) == 1 == len(new):
            self.bind_one(old[0], new[0])
        else:
            self.bind(old, new)

    def rewrite(self, op: Op) -> Sequence[Value]:
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        inputs = self.each(op.inputs)
        bodies = [self.copy_region(op, inputs, body) for body in op.bodies] if op.regions else ()
        results = op.outputs
        types = (results[0].ty,) if len(results) == 1 else types_of(results)
        return current().add(type(op), inputs, types, op.parameters, bodies)

    def copy_region(self, op: Op, inputs: Sequence[Value], body: Body) -> Body:
        def build(arguments: Sequence[Value]) -> Sequence[Value]:
            op.describe_arguments(inputs, arguments)
            return self.inline(body, arguments)

        return region(types_of(body.arguments), build, Nesting.LOOP if op.repeats else Nesting.ONCE)
