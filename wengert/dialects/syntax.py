"""The one custom form in which ops are printed and parsed: operands and parameters, result types, then regions."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, cast

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from wengert.dialects.parameters import ParameterAttr, parse_parameter, print_parameter


class Parts(NamedTuple):
    operands: list[SSAValue]
    properties: dict[str, Attribute]
    result_types: list[Attribute]


def print_parts(printer: Printer, op: Operation) -> None:
    with printer.in_parens():
        printer.print_list(op.operands, printer.print_operand)
        for position, (name, attribute) in enumerate(op.properties.items(), len(op.operands)):
            printer.print_string(f", {name}=" if position else f"{name}=")
            print_parameter(printer, cast(ParameterAttr, attribute).data)
    if op.results:
        printer.print_string(" : ")
        printer.print_list(op.result_types, printer.print_attribute)


def parse_parts(parser: Parser, op_name: str, parameters: Collection[str]) -> Parts:
    parts = Parts([], {}, [])

    def parse_item() -> None:
        if (operand := parser.parse_optional_unresolved_operand()) is not None:
            defined = parser.ssa_values.get(operand.operand_name, ())
            if operand.index >= len(defined):
                parser.raise_error("expected a value that is defined above", operand.span)
            parts.operands.append(defined[operand.index])
            return
        name = parser.parse_keyword_in(parameters, f", a parameter of {op_name}, or an operand")
        parser.parse_punctuation("=")
        parts.properties[name] = ParameterAttr(parse_parameter(parser))

    parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_item)
    if parser.parse_optional_punctuation(":"):
        parts.result_types.extend(parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))
    return parts


def print_region(printer: Printer, block: Block) -> None:
    def print_argument(argument: SSAValue) -> None:
        """Without the location that xDSL would add, and could not parse."""
        printer.print_operand(argument)
        printer.print_string(": ")
        printer.print_attribute(argument.type)

    if block.args:
        with printer.in_parens():
            printer.print_list(block.args, print_argument)
        printer.print_string(" ")
    printer.print_region(cast(Region, block.parent), print_entry_block_args=False)


def parse_region(parser: Parser) -> Region:
    arguments = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
    return parser.parse_region(arguments or [])


def parse_attributes(parser: Parser) -> Mapping[str, Attribute]:
    """Those that other tools attach. Wengert's passes drop them."""
    found = parser.parse_optional_attr_dict_with_keyword()
    return found.data if found else {}
