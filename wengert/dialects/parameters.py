"""Compile-time parameters of ops, such as axes and constants, and their text.

A parameter is a plain Python value inside one xDSL attribute, because a builtin attribute costs as much to
make as the op that holds it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from wengert.dialects.types import DType, real_dtype

_KEYWORDS = {"none": None, "true": True, "false": False, "inf": math.inf, "nan": math.nan}


class Literal:
    """Array contents, equal only when their bits are: 0.0 is not -0.0, and a NaN is itself."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self._key = (array.dtype, array.shape, array.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @classmethod
    def of(cls, value: Any, dtype: DType, shape: Sequence[int] | None = None) -> "Literal":
        """The contents that a parameter stands for. In text they are nested lists, with pairs for complex numbers."""
        if isinstance(value, Literal):
            return value
        try:
            parts = np.array(value, real_dtype(dtype))
            return cls(parts.reshape(-1).view(dtype).reshape(parts.shape if shape is None else shape))
        except (OverflowError, TypeError, ValueError):
            raise VerifyException(f"expected a value that fits the constant's type, got {value}") from None


@dataclass(frozen=True)
class Host:
    """A Python callable that compiled code uses. Only its description appears in the text."""

    description: str
    function: Callable[..., object] = field(repr=False)
    arguments: Callable[..., Any] | None = field(default=None, repr=False, compare=False)
    """If it only passes things on to the function described: their `(args, kwargs)`, from an iterator of its own."""
    may_repeat: bool = field(default=False, repr=False, compare=False)
    """Whether its effect does no harm if the call of the program is made again, as a warning's does not."""

    def __str__(self) -> str:
        return self.description


class CpuRoutine(Host):
    """One that works on NumPy's arrays alone, such as an optimiser of SciPy's."""


def print_parameter(printer: Printer, value: Any) -> None:
    if isinstance(value, Literal):
        value = value.array.tolist()
    elif isinstance(value, Host):
        value = value.description
    if isinstance(value, complex):
        value = value.real, value.imag
    if isinstance(value, tuple | list):
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_parameter(printer, item))
    elif isinstance(value, str):
        printer.print_string_literal(value)
    elif isinstance(value, float) and math.isfinite(value):
        plain = repr(value)
        printer.print_string(plain if "." in plain else np.format_float_scientific(value, trim="0"))
    elif value is None or isinstance(value, bool | int | float):
        printer.print_string(str(value).lower())
    elif isinstance(value, SymbolRefAttr):
        printer.print_attribute(value)
    else:
        printer.print_symbol_name(value.symbol)


def parse_parameter(parser: AttrParser) -> Any:
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_parameter(parser))
    if items is not None:
        return tuple(items)
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    if (encoded := parser.parse_optional_bytes_literal()) is not None:  # a string with escapes outside ASCII
        return encoded.decode(errors="replace")
    if (symbol := parser.parse_optional_symbol_name()) is not None:
        return SymbolRefAttr(symbol)
    negative = parser.parse_optional_punctuation("-") is not None
    keyword = parser.parse_optional_keyword_in(["inf"] if negative else _KEYWORDS)
    value: Any = parser.parse_number() if keyword is None else _KEYWORDS[keyword]
    return -value if negative else value


@irdl_attr_definition
class ParameterAttr(Data[Any]):
    name = "wg.parameter"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Any:
        with parser.in_angle_brackets():
            return parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_parameter(printer, self.data)
