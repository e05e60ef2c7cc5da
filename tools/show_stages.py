"""Rewrites the listings in `docs/architecture.md`, by compiling the example on that page.

A listing is the code block that follows `<!-- after PASS -->`.

make docs
"""

import os
import re
import runpy
import tempfile
from pathlib import Path
from unittest import mock

from wengert.dialects.text import from_text, functions_of, to_text
from wengert.passes.tensor.autodiff.expand import linearization
from wengert.runtime.machine import Machine

PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"

AVX2 = Machine("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma")
"""So that the page is the same on whichever machine it is made."""

LISTING = re.compile(r"(<!-- after (\S+) -->\n```\w+\n).*?```", re.DOTALL)


def stages(example: str) -> dict[str, str]:
    """The IR after each pass, for the example's `gradient(x)`."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "example.py")).write_text(example)
        names = runpy.run_path(str(script))
        with (
            mock.patch("wengert.compiler.pipeline.host", lambda: AVX2),
            mock.patch.dict(os.environ, WENGERT_DUMP=folder),
        ):
            llvm = names["gradient"].ir(names["x"], stage="llvm")
        dumped = {path.stem.partition("-")[2]: path.read_text() for path in Path(folder).glob("*/*.mlir")}
    # Reverse mode's middle step is inside `differentiate`, so no dump shows it.
    (parsed,) = functions_of(from_text(dumped["parse"]))
    outline = re.findall(r"^define .* @(?:entry|kernel\.energy)\(.*\)", llvm, re.MULTILINE)
    return dumped | {
        "linearize": to_text(linearization(parsed)),
        "emit-llvm": "".join(f"{line} {{ ... }}\n" for line in outline),
    }


def page() -> str:
    text = PAGE.read_text()
    found = stages(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    return LISTING.sub(lambda listing: f"{listing[1]}{found[listing[2]]}```", text)


if __name__ == "__main__":
    PAGE.write_text(page())
