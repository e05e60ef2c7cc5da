"""What `WENGERT_DUMP` writes: a file for each stage, the times, and a page that shows them beside the source."""

import html
import itertools
import linecache
import os
import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from pygments import highlight
from pygments.formatters import HtmlFormatter

from wengert.compiler.debug.listings import lexer_for
from wengert.dialects.functions import FuncOp
from wengert.dialects.text import to_text

SUFFIXES = {"mlir": "mlir", "llvm": "ll", "asm": "s", "cuda": "cu", "python": "py"}
LONGEST_IN_COLOUR = 3000
"""Lines. Colouring more would take longer than compiling them."""
CONTEXT = 3
"""How many lines are shown around those of the user's that some op comes from."""

_PLACE = re.compile(r' loc\([^"]*"[^"]*"\("(.*?)":(\d+):')
_serial = itertools.count(1)

Place = tuple[str, int]


class _Step(NamedTuple):
    name: str
    seconds: float
    lines: list[str]
    """As HTML."""
    places: list[Place | None]


class Dump:
    def __init__(self, parent: str, name: str) -> None:
        label = re.sub(r"\W+", "_", name).strip("_")
        self.name = name
        self.folder = Path(parent) / f"{label}-{os.getpid()}-{next(_serial)}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._times: list[tuple[str, float]] = []
        self._steps: list[_Step] = []

    def timed(self, name: str, seconds: float) -> None:
        self._times.append((name, seconds))
        (self.folder / "times.txt").write_text(
            "".join(f"{step:<16}{1e3 * took:9.2f} ms\n" for step, took in self._times)
        )

    def function(self, function: FuncOp) -> None:
        """The result of the step that was timed last."""
        found = map(_PLACE.search, to_text(function, locations=True).splitlines())
        self.text(to_text(function), "mlir", [match and (match[1], int(match[2])) for match in found])

    def text(self, text: str, language: str, places: list[Place | None] | None = None) -> None:
        name, seconds = self._times[-1]
        (self.folder / f"{len(self._times):02}-{name}.{SUFFIXES[language]}").write_text(text, encoding="utf-8")
        self._steps.append(_Step(name, seconds, _coloured(text, language), places or []))

    def write_page(self) -> None:
        places = {place: f"s{k}" for k, place in enumerate(sorted({p for s in self._steps for p in s.places if p}))}
        longest = max((step.seconds for step in self._steps), default=1)
        page = Template((files("wengert.compiler.debug") / "dump.html").read_text("utf-8")).substitute(
            title=html.escape(self.name),
            total=f"{1e3 * sum(seconds for _, seconds in self._times):.0f} ms",
            colours=HtmlFormatter().get_style_defs("pre"),  # type: ignore[no-untyped-call]
            buttons="".join(_button(step, longest) for step in self._steps),
            source="".join(_source(file, places) for file in dict.fromkeys(file for file, _ in places)),
            stages="".join(_stage(step, places) for step in self._steps),
        )
        (self.folder / "index.html").write_text(page, encoding="utf-8")


def _button(step: _Step, longest: float) -> str:
    label = f"{step.name}<span>{1e3 * step.seconds:.1f} ms</span>"
    return f'<button style="--share: {step.seconds / longest:.0%}">{label}</button>'


def _stage(step: _Step, places: dict[Place, str]) -> str:
    origins = itertools.chain((places.get(place) if place else None for place in step.places), itertools.repeat(None))
    return f"<pre hidden>{''.join(map(_row, step.lines, origins))}</pre>"


def _coloured(text: str, language: str) -> list[str]:
    if text.count("\n") > LONGEST_IN_COLOUR:
        return html.escape(text).split("\n")[:-1]
    return highlight(text, lexer_for(language), HtmlFormatter(nowrap=True)).split("\n")[:-1]


def _row(line: str, place: str | None) -> str:
    return f'<div data-at="{place}">{line}</div>' if place else f"<div>{line or ' '}</div>"


def _source(file: str, places: dict[Place, str]) -> str:
    lines = _coloured("".join(linecache.getlines(file)), "python")
    near = {number + k for name, number in places if name == file for k in range(-CONTEXT, CONTEXT + 1)}
    rows: list[str] = []
    for number in sorted(near & set(range(1, len(lines) + 1))):
        if rows and number - 1 not in near:
            rows.append("<hr>")
        rows.append(_row(f"<i>{number}</i>{lines[number - 1]}", places.get((file, number))))
    return f"<h2>{html.escape(file)}</h2><pre>{''.join(rows)}</pre>"
