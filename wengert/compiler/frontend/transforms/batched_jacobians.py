"""`batched_jacobian`: a map over the samples, of the Jacobian of one."""

from collections.abc import Sequence
from typing import Any

from wengert.compiler import transforms as kinds
from wengert.compiler import trees
from wengert.compiler.differences import SIGNS
from wengert.compiler.frontend.core.deferred import SparseMatrix
from wengert.compiler.frontend.core.registry import intrinsic
from wengert.compiler.frontend.core.session import call, changed, session, under_derivative
from wengert.compiler.frontend.core.values import Arguments, Array, Keywords, value_of
from wengert.compiler.frontend.transforms.jacobians import jacobian
from wengert.compiler.frontend.transforms.regions import (
    Callee,
    TangentShape,
    forbid_outer_changes,
    results_of,
    standing_for,
)
from wengert.compiler.frontend.transforms.vmap import Batch
from wengert.compiler.mapping import in_axes_of
from wengert.compiler.sparse.blocks import ONE_ARRAY_EACH, block_matrix
from wengert.dialects.batches import Nonzero, Sample, Vectorized
from wengert.dialects.builder import Scope, emit, index, once, region
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Value, types_of
from wengert.dialects.primitives import cast
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, conform, move_axis, product, reshape, shape_of, sizes
from wengert.dialects.types import I64, INDEX, SAMPLE_FUNCTION, tensor
from wengert.errors import CompileError
from wengert.library.numpy.indexing import selected


def batched_jacobian(options: kinds.BatchedJacobian, callee: Callee, args: Arguments, kwargs: Keywords) -> Any:
    if options.vectorized and options.jacobian.mode in SIGNS:
        raise CompileError(
            f"with vectorized=True and mode={options.jacobian.mode!r} the function is a black box, which is not "
            "compiled, and so cannot be transformed or called by compiled code",
            "call it from Python and pass its result in, or use another mode",
        )
    batch = Batch(args, kwargs, in_axes_of(options, len(args)), callee.names)
    if options.vectorized:
        callee = Callee(_Vectorized(callee, batch, options.batch_axis), callee.names)

    def per_sample(*given: object, **named: object) -> Any:
        return jacobian(options.jacobian, callee, given, named)

    if not options.sparse:
        return batch.run(per_sample, options.batch_axis)
    if not options.jacobian.primal:
        return _sparse(batch.run(per_sample, 0), args[0], options.batch_axis)
    value, blocks = batch.run(per_sample, (options.batch_axis, 0))
    return value, _sparse(blocks, args[0], options.batch_axis)


def _sparse(blocks: object, x: Any, axis: int) -> SparseMatrix:
    if not isinstance(blocks, Array):
        raise ValueError(ONE_ARRAY_EACH)
    count, *lengths = blocks.lengths
    rank = len(lengths) - (x.ndim - 1)
    data = reshape(blocks.value, [count, product(lengths[:rank]), product(lengths[rank:])])
    return SparseMatrix(block_matrix, [Array.of(data if axis == 0 else move_axis(data, 0, 1)), axis])


class _Vectorized:
    """A function of the whole batch, staged once. Calling this gives the results of the sample that `batch` is at."""

    def __init__(self, callee: Callee, batch: Batch, out_axis: int) -> None:
        self.batch = batch
        # Even a batch of a known length has a run-time one inside, so that no other axis can be mistaken for it.
        wholes = [
            conform(array.value, tuple(_with(array.value.shape, axis, None)))
            for array, axis, _ in batch.mapped.values()
        ]
        state, inputs = session(), [index(batch.count), *wholes]
        with (
            under_derivative(),
            changed(vectorized=state.vectorized + 1),
            Scope([INDEX, *types_of(wholes)]) as scope,
            state.journal.trial() as changes,
        ):
            Vectorized.describe_arguments(inputs, scope.arguments)
            count, *arguments = scope.arguments
            arrays = {
                k: standing_for(array, assume_shape(argument, _with(array.lengths, axis, count)))
                for (k, (array, axis, _)), argument in zip(batch.mapped.items(), arguments, strict=True)
            }
            args, kwargs = batch.arguments(arrays)
            self.results = results_of(callee.run(*args, **kwargs))
            results = self.results.values()
            own = [sizes(value)[1:] if out_axis == 0 else sizes(value)[:-1] for value in results]
            inner = {n: None for lengths in own for n in lengths if isinstance(n, Value) and n.depth >= scope.depth}
            body = scope.close([*results, *inner])
        forbid_outer_changes(changes, "a derivative")
        parameters: dict[str, Any] = {
            "in_axes": tuple(each.axis for each in batch.mapped.values()),
            "out_axis": out_axis,
        }
        parameters["misfit"] = _misfit(batch, results, self.results.paths("the result"), out_axis)
        self.function, *lengths = emit(Vectorized, inputs, [SAMPLE_FUNCTION, *types_of(inner)], parameters, [body])
        outside = Rewriter(dict(zip(inner, lengths, strict=True)))
        self.models = [
            TangentShape(y.dtype, list(map(outside.size, each))) for y, each in zip(results, own, strict=True)
        ]

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        leaves = trees.flatten((args, kwargs))[0]
        rows = [value_of(leaves[k]) for k in self.batch.mapped]
        types = [tensor(dtype, shape_of(lengths)) for dtype, lengths in self.models]
        results = emit(Sample, [self.function, self.batch.index, *rows], types)
        return self.results.of_values(
            assume_shape(y, model.lengths) for y, model in zip(results, self.models, strict=True)
        )


def _misfit(batch: Batch, results: Sequence[Value], places: Sequence[str], axis: int) -> str:
    array, _, place = next(iter(batch.mapped.values()))
    origin = session().inputs.origin(array)
    shape = tuple(origin[1].shape if origin else array.value.shape)
    for result, name in zip(results, places, strict=True):
        length = result.shape[axis] if result.shape else "no such axis"
        if None not in (length, shape[axis]) and length != shape[axis]:
            return f"{place} of shape {shape} has {shape[axis]} samples on batch_axis={axis}, but {name} has {length}"
    return ""


def _with(items: Sequence[Any], position: int, item: Any) -> list[Any]:
    return [*items[:position], item, *items[position + 1 :]]


@intrinsic(selected)
def _selected(find: Any, flags: Array) -> Any:
    """The search is marked, and made once however often a mask is used. Its count needs none, so it may be dead."""
    given = conform(flags.value, (None,)) if session().vectorized else flags.value

    def marked() -> Value:
        body = region([given.ty], lambda arguments: [conform(call(find, Array.of(arguments[0])).value, (None,))])
        return emit(Nonzero, [given], types_of(body.yielded), bodies=[body])[0]

    found = once((Nonzero, given), marked)
    return Array.of(found if session().vectorized else assume_shape(found, [reduce(cast(given, I64))]))
