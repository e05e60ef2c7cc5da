"""Indented lines and readable names, for both the kernels' C++ and the host's Python."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from wengert.dialects.ir import Value


class Text:
    def __init__(self, indentation: str, beside: "Text | None" = None) -> None:
        """Its names differ from those of the text that it is `beside`."""
        self._indentation = indentation
        self._depth = 0
        self._lines: list[str] = []
        self._uses: Counter[str] = beside._uses if beside else Counter()
        self.names: dict[Value, str] = {}

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def line(self, text: str) -> None:
        self._lines.append(self._indentation * self._depth + text)

    @contextmanager
    def indented(self, opening: str, closing: str | None = None) -> Iterator[None]:
        self.line(opening)
        self._depth += 1
        yield
        self._depth -= 1
        if closing is not None:
            self.line(closing)

    def fresh(self, hint: str | None = None) -> str:
        """The serial number at its end keeps it apart from every keyword, and from the names that we choose."""
        stem = re.sub(r"[\W_]+", "_", hint or "", flags=re.ASCII).strip("_").lstrip("0123456789") or "t"
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def declare(self, value: Value) -> str:
        self.names[value] = self.fresh(value.name_hint)
        return self.names[value]


class PythonText(Text):
    """The source of a function `main`, and its globals."""

    def __init__(self, beside: Text | None = None) -> None:
        super().__init__("    ", beside)
        self.objects: dict[str, Any] = {}

    def named(self, hint: str | None, thing: object) -> str:
        name = self.fresh(hint)
        self.objects[name] = thing
        return name

    def load(self, **more: object) -> Callable[..., Any]:
        namespace: dict[str, Any] = {**self.objects, **more}
        exec(compile(str(self), "<wengert: the host's code for a GPU>", "exec"), namespace)
        return namespace.pop("main")
