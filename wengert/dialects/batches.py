"""A function of a whole batch, and its use as a function of one sample. The `unbatch` pass removes both."""

from collections.abc import Sequence

from wengert.dialects import ranges
from wengert.dialects.derivatives import Annotation, TransformOp
from wengert.dialects.ir import Effect, Input, Op, Parameter, Value, VariadicInput, expect, types_of
from wengert.dialects.types import BOOL, I64, INDEX, SAMPLE_FUNCTION, tensor


class Vectorized(TransformOp):
    """Runs the region's effects on a whole batch, and gives the region as a function of one sample.

    The operands, and the region's arguments, are the batch's length and then the batched tensors. The region
    yields batched tensors, and then any of their other lengths that it computes, which the op gives too.
    """

    name = "wg.vectorized"
    count, batches = Input(0), VariadicInput(1)
    in_axes = Parameter[tuple[int, ...]]()
    out_axis = Parameter[int](0)
    """The batch axis of every result: 0 or -1."""
    misfit = Parameter[str]("")
    """For a message, if the shapes of the call that is being compiled show that a result does not hold the batch."""

    @property
    def lengths(self) -> tuple[Value, ...]:
        return self.body.yielded[len(self.body.yielded) + 1 - len(self.outputs) :]

    def check(self) -> None:
        expect("a count of type", INDEX, self.count.ty)
        expect("operands of type", types_of(self.body.arguments), types_of(self.inputs))
        lengths = [batch.shape[axis] for batch, axis in zip(self.batches, self.in_axes, strict=True)]
        expect("batch axes of length", [None] * len(lengths), lengths)
        expect("results of type", [SAMPLE_FUNCTION, *[INDEX] * len(self.lengths)], types_of(self.outputs))
        expect("lengths of type", types_of(self.outputs[1:]), types_of(self.lengths))

    def fold(self) -> None:
        for length in self.outputs[1:]:
            length.bounds = 0, ranges.LONGEST

    @classmethod
    def describe_arguments(cls, inputs: Sequence[Value], arguments: Sequence[Value]) -> None:
        arguments[0].bounds = 0, ranges.LONGEST


class Sample(Op):
    """The results for the sample at an index, from its row of each batched tensor."""

    name = "wg.sample"
    own_effect = Effect.ORDERED  # the function may check its sample
    function, index, rows = Input(0), Input(1), VariadicInput(2)

    def check(self) -> None:
        expect("a function and an index of type", [SAMPLE_FUNCTION, INDEX], types_of(self.inputs[:2]))


class Nonzero(Annotation):
    """The region finds the positions of a vector's true elements, in order. Each belongs to that element's sample."""

    name = "wg.nonzero"
    flags = Input(0)

    def check(self) -> None:
        super().check()
        expect("the types", [tensor(BOOL, self.flags.shape[:1]), tensor(I64, (None,))], [self.flags.ty, self.result.ty])
