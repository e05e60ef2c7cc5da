"""Value types.

A `Type` stands for one of xDSL's builtin types, in the terms that passes think in: a NumPy dtype and a shape.
Types are interned, so they compare by identity and their xDSL attribute is made only once.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...]
"""`None` is a length that is known only at run time."""

BOOL: DType = np.dtype(np.bool_)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U64: DType = np.dtype(np.uint64)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
C64: DType = np.dtype(np.complex64)
C128: DType = np.dtype(np.complex128)

_ELEMENTS: dict[DType, Attribute] = {BOOL: builtin.i1, F32: builtin.f32, F64: builtin.f64}
for _bits in (8, 16, 32, 64):
    _ELEMENTS[np.dtype(f"int{_bits}")] = builtin.IntegerType(_bits)
    _ELEMENTS[np.dtype(f"uint{_bits}")] = builtin.IntegerType(_bits, builtin.Signedness.UNSIGNED)
_ELEMENTS |= {C64: builtin.ComplexType(builtin.f32), C128: builtin.ComplexType(builtin.f64)}
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}

DTYPES = tuple(_ELEMENTS)
"""Every dtype that the IR can hold. The complex ones last only until `split-complex`."""


def real_dtype(dtype: DType) -> DType:
    """That of the parts of a complex dtype. Any other is its own."""
    return dtype if dtype.kind != "c" else F32 if dtype == C64 else F64


def complex_dtype(part: DType) -> DType:
    return C64 if part == F32 else C128


@irdl_attr_definition
class LinearMapType(ParametrizedAttribute, TypeAttribute):
    """The derivative of a function at a point, before it is applied to anything."""

    name = "wg.linear_map"


@irdl_attr_definition
class SampleFunctionType(ParametrizedAttribute, TypeAttribute):
    """A function of a whole batch, as a function of one sample."""

    name = "wg.sample_function"


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    attribute: Attribute
    dtype: DType
    shape: Shape = ()
    lanes: int = 0
    is_buffer: bool = False

    def __repr__(self) -> str:
        return str(self.attribute)

    @cached_property
    def size(self) -> int | None:
        """The number of elements, if it is known at compile time."""
        lengths = [length for length in self.shape if length is not None]
        return math.prod(lengths) if len(lengths) == len(self.shape) else None

    def of(self, dtype: DType) -> "Type":
        """The same shape or number of lanes, with other elements."""
        return vector(dtype, self.lanes) if self.lanes else tensor(dtype, self.shape)


@cache
def tensor(dtype: DType, shape: Shape) -> Type:
    """An immutable array. At rank 0 it is a plain scalar."""
    if math.prod(filter(None, shape)) >= 2**63:  # its offsets could not even be counted
        raise MemoryError(f"an array of shape {str(shape).replace('None', '?')} is too big")
    element = _ELEMENTS[dtype]
    lengths = [builtin.DYNAMIC_INDEX if length is None else length for length in shape]
    return Type(builtin.TensorType(element, lengths) if shape else element, dtype, shape)


def scalar(dtype: DType) -> Type:
    return tensor(dtype, ())


def packed(ty: Type) -> Type:
    """As NumPy keeps it in memory: a complex type is a real one with a last axis of 2."""
    return tensor(real_dtype(ty.dtype), (*ty.shape, 2)) if ty.dtype.kind == "c" else ty


@cache
def vector(dtype: DType, lanes: int) -> Type:
    """One scalar in each SIMD lane."""
    return Type(builtin.VectorType(_ELEMENTS[dtype], [lanes]), dtype, lanes=lanes)


@cache
def buffer(dtype: DType) -> Type:
    """Flat, mutable memory."""
    return Type(builtin.MemRefType(_ELEMENTS[dtype], [builtin.DYNAMIC_INDEX]), dtype, is_buffer=True)


INDEX = scalar(I64)
FLAG = scalar(BOOL)
LINEAR_MAP = Type(LinearMapType(), np.dtype(object))
SAMPLE_FUNCTION = Type(SampleFunctionType(), np.dtype(object))


def from_attribute(attribute: Attribute) -> Type:
    """The `Type` for a parsed xDSL type."""
    for opaque in (LINEAR_MAP, SAMPLE_FUNCTION):
        if attribute == opaque.attribute:
            return opaque
    if attribute in _DTYPES:
        return scalar(_DTYPES[attribute])
    shaped = builtin.TensorType | builtin.VectorType | builtin.MemRefType
    if isinstance(attribute, shaped) and attribute.element_type in _DTYPES:
        dtype, lengths = _DTYPES[attribute.element_type], attribute.get_shape()
        if isinstance(attribute, builtin.TensorType):
            return tensor(dtype, tuple(None if n == builtin.DYNAMIC_INDEX else n for n in lengths))
        if isinstance(attribute, builtin.VectorType) and len(lengths) == 1 and lengths[0] > 0:
            return vector(dtype, lengths[0])
        if attribute == buffer(dtype).attribute:
            return buffer(dtype)
    raise VerifyException(f"expected a type like f64, tensor<2x?xf64>, vector<4xf64> or memref<?xf64>, got {attribute}")
