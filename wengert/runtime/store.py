"""The disk cache: bytes under a key. It is disposable, so whatever goes wrong with it only costs a recompilation.

Its entries are machine code, so it is used only if nobody else can write to its folder. An entry appears whole or not
at all, and carries a digest of its key and contents.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from wengert.runtime import system

MOST_BYTES, MOST_ENTRIES = 256 << 20, 2000
_OURS = re.compile(r"[0-9a-f]{64}\.entry.*")
"""Nothing else in the folder is ever deleted."""


def folder() -> Path | None:
    """`WENGERT_CACHE_DIR`, or the user's own place for caches. `None` if it is turned off, or not safe."""
    setting = os.environ.get("WENGERT_CACHE_DIR")
    if setting == "":
        return None
    path = Path(setting or platformdirs.user_cache_dir("wengert", appauthor=False)) / "objects"
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        return path if system.is_private(path) else None
    except OSError:
        return None


def _sealed(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest() + contents


def _name(key: str) -> str:
    return f"{hashlib.sha256(key.encode()).hexdigest()}.entry"


def load(key: str) -> bytes | None:
    if (path := folder()) is None:
        return None
    try:
        with open(path / _name(key), "rb") as file:  # its folder may have been swapped since it was checked
            sealed = file.read() if system.is_private(file.fileno()) else b""
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path / _name(key))  # the least recently used go first
    contents = sealed[hashlib.sha256().digest_size :]
    return contents if sealed == _sealed(key, contents) else None


def save(key: str, contents: bytes) -> None:
    if (path := folder()) is None:
        return
    with contextlib.suppress(OSError):
        descriptor, draft = tempfile.mkstemp(prefix=_name(key), dir=path)
        with open(descriptor, "wb") as file:
            file.write(_sealed(key, contents))
        os.replace(draft, path / _name(key))
    with contextlib.suppress(OSError):
        _trim(path)


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    if (contents := load(key)) is None:
        save(key, contents := make())
    return contents


def _trim(path: Path) -> None:
    """Drafts that a crash has left behind count as entries, and so go in time."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(path) if _OURS.fullmatch(entry.name)]
    total = 0
    for count, (found, name) in enumerate(sorted(entries, key=lambda entry: -entry[0].st_mtime_ns), 1):
        total += found.st_size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            Path(name).unlink(missing_ok=True)
