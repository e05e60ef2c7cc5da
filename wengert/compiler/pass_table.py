"""Every pass by its name, and the pipelines as lists of names. The compiler and `wengert-opt` both run these."""

from collections.abc import Callable
from pkgutil import resolve_name

from wengert.dialects.functions import FuncOp
from wengert.passes.common.simplify import inline_calls, simplify
from wengert.passes.cpu.lower_math import lower_math
from wengert.passes.cpu.parallelize import parallelize
from wengert.passes.cpu.vectorize import vectorize
from wengert.passes.loops.bufferize import bufferize
from wengert.passes.loops.function_merging import share_nests, share_products, share_twin_nests
from wengert.passes.loops.fusion import fuse
from wengert.passes.loops.guards import guard_chains
from wengert.passes.loops.scalarize import scalarize
from wengert.passes.tensor.autodiff.checkpoints import checkpoint_loops
from wengert.passes.tensor.autodiff.expand import differentiate, forward_mode, linearization, transposition
from wengert.passes.tensor.batching import batch, batch_directions, batch_whole
from wengert.passes.tensor.linalg import expand_linalg
from wengert.passes.tensor.lines import expand_lines
from wengert.passes.tensor.native_calls import expand_native
from wengert.passes.tensor.selections import select_masked
from wengert.passes.tensor.sparsity import dependence
from wengert.passes.tensor.split_complex import split_complex
from wengert.passes.tensor.trap_nans import trap_nans
from wengert.passes.tensor.unbatching import unbatch

Pass = Callable[..., FuncOp]
"""Takes a function, and then any options by keyword. It may give the function back if it has nothing to change."""


def _lazy(name: str) -> Pass:
    """A pass for the GPU, which a call on the CPU should not wait to import."""
    return lambda function, **options: resolve_name(name)(function, **options)


PASSES: dict[str, Pass] = {
    "simplify": simplify,
    "inline": inline_calls,
    "split-complex": split_complex,
    "checkpoint-loops": checkpoint_loops,
    "differentiate": differentiate,
    "unbatch": unbatch,
    "forward-mode": forward_mode,
    "linearize": linearization,
    "transpose": transposition,
    "select-masked": select_masked,
    "dependence": dependence,
    "trap-nans": trap_nans,
    "batch": batch,
    "batch-directions": batch_directions,
    "share-products": share_products,
    "expand-native": expand_native,
    "expand-lines": expand_lines,
    "expand-linalg": expand_linalg,
    "scalarize": scalarize,
    "fuse": fuse,
    "guard-chains": guard_chains,
    "bufferize": bufferize,
    "parallelize": parallelize,
    "share-nests": share_nests,
    "share-twin-nests": share_twin_nests,
    "vectorize": vectorize,
    "lower-math": lower_math,
    "gpu-expand-lines": _lazy("wengert.compiler.backends.cuda.library:expand_lines"),
    "gpu-batch": batch_whole,
    "stack-spectra": _lazy("wengert.compiler.backends.cuda:stack_spectra"),
    "gpu-expand-linalg": _lazy("wengert.compiler.backends.cuda:expand_linalg"),
    "gpu-fuse": _lazy("wengert.passes.gpu:fuse_for_gpu"),
    "gpu-bufferize": _lazy("wengert.passes.gpu:bufferize_for_gpu"),
    "outline-kernels": _lazy("wengert.passes.gpu:outline_kernels"),
}

# Each pipeline makes the stage that it is named after. A second `scalarize` unrolls the short loops that fusion makes.
DIFFERENTIATED = ["inline", "differentiate"]
OPTIMIZED = ["batch", "inline"]
LOOPS = [
    "share-products",
    "expand-native",
    "expand-lines",
    "expand-linalg",
    "scalarize",
    "fuse",
    "scalarize",
    "guard-chains",
    "bufferize",
    "parallelize",
    "share-nests",
    "vectorize",
]
KERNELS = [
    "gpu-expand-lines",
    "gpu-batch",
    "inline",
    "stack-spectra",
    "gpu-expand-linalg",
    "scalarize",
    "gpu-fuse",
    "scalarize",
    "guard-chains",
    "gpu-bufferize",
    "outline-kernels",
]
NUMPY_SOURCE = ["batch-directions", "inline"]
