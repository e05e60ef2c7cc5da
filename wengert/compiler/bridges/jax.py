"""A function of NumPy's arrays as a primitive of JAX's. Each of its rules binds it again, with one more step."""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from wengert.arrays import assign, is_on_device
from wengert.compiler.bridges.dlpack import is_on_gpu, shared
from wengert.compiler.bridges.operators import Operator, Operators
from wengert.compiler.function import Spec
from wengert.compiler.pickling import Wrapper
from wengert.errors import CompileError
from wengert.library.support.types import Pytree
from wengert.runtime.cuda.devices import cupy

JaxArray = Any
"""JAX is optional, so its types cannot be named."""

Specs = tuple[Spec, ...]


def to_jax(f: Callable[..., Pytree]) -> Callable[..., Pytree]:
    """Make a function of NumPy's arrays into one of JAX's arrays, to which all of JAX's transforms apply.

    Args:
        f: The function to compile. It is written with NumPy, and never sees a tracer. It may change nothing outside
            itself, and the lengths of its results may not depend on the contents of its arrays.

    Returns:
        A function that takes and returns JAX's arrays. It works under `jit`, `vmap`, `grad` and `jvp`, to any order.

    Example:
        import jax

        assert jax.jit(jax.grad(wg.to_jax(lambda x: np.sum(x**2))))(np.array([1.0, 2.0])).tolist() == [2, 4]
    """
    _jax()
    return _OnJaxArrays(f)


class _OnJaxArrays(Wrapper):
    def __init__(self, f: Callable[..., Pytree]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._code = f, Operators(f)

    def _parts(self) -> tuple[Callable[..., Pytree]]:
        return (self._f,)

    def __call__(self, /, *args: Pytree, **kwargs: Pytree) -> Pytree:
        operator, given = self._code.of_call((args, kwargs), _is_operand)
        operands = [_jax().numpy.array(x) if isinstance(x, np.ndarray) else x for x in given]
        outline = operator.outline(_specs(operands))
        if any(None in spec.shape for spec in outline.specs):
            raise CompileError(
                "the length of a result depends on the data, and JAX must know it beforehand",
                "pad it to a fixed length, or pass the length as a Python int",
            )
        results = tuple(Spec(spec.shape, _jax().dtypes.canonicalize_dtype(spec.dtype)) for spec in outline.specs)
        return outline.holding(_bind(operator, results, operands))[0]

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Pytree]:
        return self if instance is None else MethodType(self, instance)


def _jax() -> ModuleType:
    try:
        import jax
    except ImportError as error:
        raise ImportError("to_jax needs JAX: install it with `pip install jax`") from error
    return jax


def _is_operand(leaf: object) -> bool:
    return isinstance(leaf, _jax().Array) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc")


def _specs(arrays: Sequence[JaxArray]) -> Specs:
    """Of arrays, of the Python numbers that JAX passes as such, or of abstract values."""
    arrays = [x if hasattr(x, "shape") else _jax().typeof(x) for x in arrays]
    for x in arrays:
        if not isinstance(x.dtype, np.dtype):
            raise TypeError(f"to_jax takes arrays of numbers, not of {x.dtype}: draw the random numbers outside")
    return tuple(Spec(x.shape, x.dtype) for x in arrays)


def _is_inexact(spec: Spec) -> bool:
    return spec.dtype.kind in "fc"


def _bind(operator: Operator, results: Specs, operands: Sequence[JaxArray]) -> list[JaxArray]:
    return _primitive().bind(*operands, operator=operator, results=results) if results else []


@functools.cache
def _primitive() -> Any:
    from jax.core import ShapedArray
    from jax.extend.core import Primitive
    from jax.interpreters import ad, batching, mlir

    def lowered(context: Any, *values: object, operator: Operator, results: Specs) -> object:
        if tuple(context.module_context.platforms) == ("cpu",):  # so that a refusal is raised here, as itself
            operator.compile(_specs(context.avals_in))
        return mlir.lower_fun(functools.partial(_by_callback, operator, results))(context, *values)

    primitive = Primitive("wengert")
    primitive.multiple_results = True
    primitive.def_impl(_at_once)
    primitive.def_abstract_eval(lambda *_, operator, results: [ShapedArray(x.shape, x.dtype) for x in results])
    mlir.register_lowering(primitive, lowered)
    ad.primitive_jvps[primitive] = _jvp
    ad.primitive_transposes[primitive] = _transpose
    batching.primitive_batchers[primitive] = _batch
    return primitive


def _at_once(*operands: JaxArray, operator: Operator, results: Specs) -> list[JaxArray]:
    jnp = _jax().numpy
    found = operator(shared(jnp.asarray(x)) for x in operands)
    pairs = zip(found, results, strict=True)
    return [jnp.asarray(jnp.from_dlpack(y) if is_on_device(y) else y, spec.dtype) for y, spec in pairs]


def _by_callback(operator: Operator, results: Specs, *operands: JaxArray) -> list[JaxArray]:
    """XLA lends it the operands' own buffers, and has allocated those of the results."""
    from jax.experimental.buffer_callback import buffer_callback

    def fill(targets: Sequence[JaxArray], buffers: Sequence[JaxArray]) -> None:
        for target, found in zip(map(shared, targets), operator(map(shared, buffers)), strict=True):
            if found.shape != target.shape:
                raise ValueError(f"a result has shape {found.shape}, and had {target.shape} when JAX traced {operator}")
            assign(target, found)

    def callback(context: Any, targets: Sequence[JaxArray], *buffers: JaxArray) -> None:
        if not is_on_gpu(targets[0]):
            return fill(targets, buffers)
        cuda, stream = cupy().cuda, SimpleNamespace(__cuda_stream__=lambda: (0, context.stream))
        with cuda.Device(targets[0].__dlpack_device__()[1]), cuda.Stream.from_external(stream):
            return fill(targets, buffers)

    return buffer_callback(callback, list(results))(*operands)


def _jvp(
    primals: Sequence[JaxArray], tangents: Sequence[JaxArray], *, operator: Operator, results: Specs
) -> tuple[list[JaxArray], list[JaxArray]]:
    from jax.interpreters.ad import Zero

    moves = [type(t) is not Zero and _is_inexact(x) for t, x in zip(tangents, _specs(primals), strict=True)]
    values, floats = _bind(operator, results, primals), tuple(filter(_is_inexact, results))
    moved = iter(_bind(operator.then("push", moves), floats, [*primals, *compress(tangents, moves)]))
    return values, [
        next(moved) if _is_inexact(spec) else Zero(_jax().typeof(y).to_tangent_aval())
        for y, spec in zip(values, results, strict=True)
    ]


def _transpose(
    cotangents: Sequence[JaxArray], *operands: JaxArray, operator: Operator, results: Specs
) -> list[JaxArray | None]:
    """A linear function's transpose is its pullback at zero. JAX's has no conjugation in it, and Wengert's has."""
    from jax.interpreters.ad import instantiate_zeros, is_undefined_primal

    jnp, wanted = _jax().numpy, list(map(is_undefined_primal, operands))
    specs = _specs([x.aval for x in compress(operands, wanted)])
    kind, moves = operator.steps[-1] if operator.steps else ("", ())
    if kind == "push" and wanted == [False] * len(moves) + [True] * sum(moves):
        pull, primals = operator.without_last_step().then("pull", moves), list(operands[: len(moves)])
    else:
        pull = operator.then("pull", wanted)
        primals = [jnp.zeros(x.aval.shape, x.aval.dtype) if is_undefined_primal(x) else x for x in operands]
    given = [jnp.conj(instantiate_zeros(ct)) for ct, spec in zip(cotangents, results, strict=True) if _is_inexact(spec)]
    pulled = iter(_bind(pull, specs, [*primals, *given]))
    return [jnp.conj(next(pulled)) if flag else None for flag in wanted]


def _batch(
    operands: Sequence[JaxArray], axes: Sequence[int | None], *, operator: Operator, results: Specs
) -> tuple[list[JaxArray], list[int]]:
    is_mapped = [axis is not None for axis in axes]
    moved = [x if axis is None else _jax().numpy.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    count = len(next(compress(moved, is_mapped)))
    stacks = tuple(Spec((count, *spec.shape), spec.dtype) for spec in results)
    return _bind(operator.then("map", is_mapped), stacks, moved), [0] * len(results)
