"""Code as text that a notebook shows in colour."""

from typing import Any, ClassVar

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer, RegexLexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Keyword, Name, Number, Punctuation, String, Whitespace


class _IrLexer(RegexLexer):
    tokens: ClassVar[Any] = {
        "root": [
            (r"\s+", Whitespace),
            (r"%[\w.$-]+", Name.Variable),
            (r"@[\w.$-]+", Name.Function),
            (r'"(\\.|[^"\\])*"', String),
            (r"(tensor|vector|memref)<[^>]*>|u?[if]\d+\b", Keyword.Type),
            (r"\w+\.[a-z_]\w*", Keyword),
            (r"-?\d[\d.e+-]*|(true|false|none|inf|nan)\b", Number),
            (r"\w+", Name.Attribute),
            (r".", Punctuation),
        ]
    }


def lexer_for(language: str) -> Lexer:
    return _IrLexer(stripnl=False) if language == "mlir" else get_lexer_by_name(language, stripnl=False)


class Listing(str):
    """A string, in one of the languages `mlir`, `llvm`, `asm`, `cuda` and `python`."""

    language: str

    def __new__(cls, text: str, language: str = "mlir") -> "Listing":
        listing = super().__new__(cls, text)
        listing.language = language
        return listing

    def _repr_html_(self) -> str:
        return highlight(self, lexer_for(self.language), HtmlFormatter(noclasses=True, prestyles="color: black"))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))
