"""What the IR of a batched function says about calling it on the parts of a batch."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wengert.compiler import trees
from wengert.compiler.function import Function
from wengert.compiler.lock import compiling
from wengert.compiler.pipeline import compilation_of
from wengert.dialects import functions
from wengert.dialects.control import Map
from wengert.dialects.effects import Check
from wengert.dialects.ir import Value, Yield
from wengert.dialects.shapes import AssumeShape, Dim

Arguments = tuple[Sequence[object], Mapping[str, object]]


def has_fixed_results(function: Function, example: Callable[[], Arguments]) -> bool:
    """Whether the results are arrays whose shapes the example shows, though its contents are made up."""
    try:
        args, kwargs = example()
        results, _ = trees.flatten(function(*args, **kwargs))
    except Exception:  # zeros need not suit the function, and real values will raise what is really wrong
        return False
    with compiling():
        parsed = compilation_of(function, args, kwargs).parsed
    counts = _batch_lengths(parsed)
    lengths = [length for value in parsed.body.yielded for length in value.extents]
    return all(isinstance(x, np.ndarray) for x in results) and all(isinstance(n, int) or n in counts for n in lengths)


def sees_the_batch(function: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether a sample's result may depend on the length of the batch, or on its own place there."""
    with compiling():
        pending = _batch_lengths(compilation_of(function, args, kwargs).differentiated)
    seen = set(pending)
    while pending:
        value = pending.pop()
        for op in value.users:
            if isinstance(op, Check) or (isinstance(op, AssumeShape) and value is not op.source):
                continue
            is_count = isinstance(op, Map) and value not in op.inputs[1:] and not op.carried
            if not is_count and (isinstance(op, Yield) or op.bodies):
                return True
            reached = {op.index} if isinstance(op, Map) else set(op.outputs)
            pending += reached - seen
            seen |= reached
    return False


def _batch_lengths(function: functions.FuncOp) -> list[Value]:
    """No other length of an argument is left to run time."""
    return [op.result for op in function.body.nested() if isinstance(op, Dim) and op.source in function.body.arguments]
