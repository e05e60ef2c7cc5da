"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns"))
    value = seconds / scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.1f} MB"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def conclude(target: str, met: bool) -> bool:
    print(f"\nTarget: {target}: {verdict(met)}.")
    return met


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor() or platform.machine()


def environment(packages: Iterable[str]) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = os.environ.get("WENGERT_NUM_THREADS")
    limit = f", WENGERT_NUM_THREADS={threads}" if threads else ""
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{_processor()}, {cores} cores{limit}. Python {platform.python_version()}, {versions}."
