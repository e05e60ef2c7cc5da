"""An LLVM module as text, whole or in parts that can be compiled at the same time."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

_SYMBOL = re.compile(r"@(?:kernel|task|part|table)\.[\w$]+")
LINES_FOR_A_THREAD = 1000
UNOPTIMISED = 0.25
"""What a line costs to compile in a function that is marked `optnone`."""


class _Definition(NamedTuple):
    before: str
    linkage: str
    after: str
    """Its text, around the linkage that it has if no other part refers to it."""
    declaration: str
    cost: float


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self._definitions: dict[str, _Definition] = {}
        self._types: dict[str, str] = {}

    def named(self, type_text: str) -> str:
        """A short name for a type, so that a structure is not spelled out once for each of its fields."""
        return self._types.setdefault(type_text, f"%type.{len(self._types)}")

    def fresh(self, hint: str) -> str:
        """A symbol for the next thing that is defined."""
        return f"@{hint}.{len(self._definitions)}"

    def declare(self, symbol: str, result: str, parameters: Sequence[str]) -> None:
        self.declarations.setdefault(symbol, f"declare {result} @{symbol}({', '.join(parameters)})")

    def define(
        self, result: str, symbol: str, parameters: str, attributes: str, lines: Sequence[str], linkage: str
    ) -> None:
        header, body = f"{result} {symbol}({parameters})", "\n".join(lines)
        cost = len(lines) * (UNOPTIMISED if "optnone" in attributes else 1)
        text = f"{header} nounwind {attributes} {{\nstart:\n{body}\n}}"
        self._definitions[symbol] = _Definition("define ", linkage, text, f"declare {header}", cost)

    def table(self, contents: bytes) -> str:
        symbol, kind = self.fresh("table"), f"constant [{len(contents)} x i8]"
        escaped = "\\" + contents.hex("\\") if contents else ""
        text, declaration = f'{kind} c"{escaped}", align 64', f"{symbol} = external {kind}, align 64"
        self._definitions[symbol] = _Definition(f"{symbol} = ", "private ", text, declaration, 0)
        return symbol

    def parts(self, most: int) -> list[str]:
        """Up to `most` modules of about equal cost, which together define all that this one does."""
        count = max(1, min(most, int(sum(each.cost for each in self._definitions.values()) // LINES_FOR_A_THREAD)))
        shares, costs = [list[str]() for _ in range(count)], [0.0] * count
        for symbol, definition in sorted(self._definitions.items(), key=lambda item: -item[1].cost):
            lightest = costs.index(min(costs))
            shares[lightest].append(symbol)
            costs[lightest] += definition.cost
        used = [{name for own in share for name in _SYMBOL.findall(self._definitions[own].after)} for share in shares]
        imports = [sorted(names.difference(share)) for names, share in zip(used, shares, strict=True)]
        shared = {name for names in imports for name in names}
        return [self._text(share, names, shared) for share, names in zip(shares, imports, strict=True) if share]

    def _text(self, own: Iterable[str], imports: Iterable[str], shared: Container[str]) -> str:
        types = [f"{name} = type {text}" for text, name in self._types.items()]
        found = {symbol: self._definitions[symbol] for symbol in own}
        definitions = [each.before + each.linkage * (name not in shared) + each.after for name, each in found.items()]
        declarations = [*self.declarations.values(), *(self._definitions[name].declaration for name in imports)]
        return "\n\n".join([*types, *definitions, "\n".join(declarations)]) + "\n"

    def __str__(self) -> str:
        return self._text(self._definitions, (), ())
