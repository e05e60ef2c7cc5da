"""Run the tests on other platforms, from x86-64 Linux: `python tools/check_platforms.py [NAME ...] [-- PYTEST ARGS]`.

It needs `micromamba`, and for Windows and aarch64, Debian's `wine`, `wine64` and `qemu-user` or their like. Each
platform gets an environment of its own, which is kept until its recipe here or a dependency changes.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
FOR_TESTS = [
    "pytest",
    "pytest-timeout",
    "hypothesis",
    "mpmath",
    "cloudpickle",
    "ipython",
    "matplotlib",
    "pandas",
    "tqdm",
]
LEFT_OUT = ["tests/gpu", "tests/compiler/test_jax.py", "tests/compiler/test_torch.py"]
"""They need JAX or PyTorch, which are large, and which not every platform has."""


@dataclass(frozen=True)
class Platform:
    """A Python that this machine runs as it is."""

    conda: Sequence[str]
    packages: Sequence[str] = (*DEPENDENCIES, *FOR_TESTS, "dask[array,distributed]")
    part: str = "1/1"
    """Of the tests, unless pytest's arguments say otherwise."""

    subdir = "linux-64"
    programs = ("micromamba",)

    def install(self, prefix: Path) -> None:
        self.pip(prefix / "bin" / "python")

    def python(self, prefix: Path) -> list[str | Path]:
        return [prefix / "bin" / "python"]

    def variables(self, prefix: Path) -> dict[str, str]:
        return {"PYTHONPATH": str(ROOT)}

    def pip(self, python: str | Path, *options: str | Path) -> None:
        quietly = "--quiet", "--no-warn-conflicts", "--disable-pip-version-check"
        subprocess.check_call(
            [python, "-m", "pip", "install", *quietly, "--only-binary=:all:", *options, *self.packages]
        )

    def prepare(self, prefix: Path) -> None:
        stamp = prefix / "recipe.txt"
        if stamp.exists() and stamp.read_text() == repr(self):
            return
        if stamp.exists():
            shutil.rmtree(prefix)
        create = ["micromamba", "create", "-qy", "-p", prefix, "--platform", self.subdir, "-c", "conda-forge"]
        subprocess.check_call([*create, *self.conda], env=os.environ | {"CONDA_OVERRIDE_GLIBC": "2.28"})
        self.install(prefix)
        stamp.write_text(repr(self))


class Wine(Platform):
    subdir = "win-64"
    programs = ("micromamba", "wine")

    def install(self, prefix: Path) -> None:
        site = prefix / "Lib" / "site-packages"
        self.pip(
            sys.executable, "--python-version=3.12", "--platform=win_amd64", "--target", site, "colorama", "tzdata"
        )
        (site / "sitecustomize.py").write_text('import sys\nsys.modules["_wmi"] = None  # Wine 8 crashes in it\n')
        subprocess.check_call(["wine", "winecfg", "-v", "win10"], env=os.environ | self.variables(prefix))

    def python(self, prefix: Path) -> list[str | Path]:
        return ["wine", prefix / "python.exe"]

    def variables(self, prefix: Path) -> dict[str, str]:
        """Microsoft's own C library, which comes with this Python, takes the place of Wine's."""
        return {
            "PYTHONPATH": f"Z:{ROOT}",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
            "WINEPATH": f"Z:{prefix}/Library/bin",
            "WINEPREFIX": str(prefix / "wine"),
        }


class Qemu(Platform):
    subdir = "linux-aarch64"
    programs = ("micromamba", "qemu-aarch64")

    def install(self, prefix: Path) -> None:
        tags = [f"--platform=manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "2014")]
        self.pip(sys.executable, "--python-version=3.12", *tags, "--target", prefix / "lib/python3.12/site-packages")
        # Python takes this script for `sys.executable`, so the processes that tests start are emulated too.
        (script,) = map(Path, self.python(prefix))
        system = ["-L", f"{prefix}/aarch64-conda-linux-gnu/sysroot", "-E", f"LD_LIBRARY_PATH={prefix}/lib"]
        command = ["qemu-aarch64", "-cpu", "neoverse-n1", *system, "-0", str(script), f"{prefix}/bin/python3.12"]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)

    def python(self, prefix: Path) -> list[str | Path]:
        return [prefix / "bin" / "emulated-python"]


def oldest(requirement: str) -> str:
    return requirement.replace(">=", "==") if requirement.startswith(("numpy", "scipy")) else requirement


PLATFORMS = {
    "oldest": Platform(["python=3.11", "pip"], [*map(oldest, Platform.packages)]),
    "no-gil": Platform(["python-freethreading=3.14", "pip"]),
    "windows": Wine(["python=3.12"]),
    "aarch64": Qemu(["python=3.12", "libstdcxx", "sysroot_linux-aarch64=2.28"], part="1/16"),
}


def check(platform: Platform, prefix: Path, arguments: Sequence[str]) -> tuple[bool, str]:
    """Whether the tests pass, and pytest's last line. Wine needs a pipe to write to."""
    if missing := [program for program in platform.programs if not shutil.which(program)]:
        return False, f"not run: install {' and '.join(missing)}"
    platform.prepare(prefix)
    options = ["--timeout=1200", f"--part={platform.part}", *(f"--ignore={path}" for path in LEFT_OUT)]
    command, last = [*platform.python(prefix), "-u", "-m", "pytest", *options, *arguments], ""
    variables = os.environ | platform.variables(prefix)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=variables, text=True, errors="replace", **streams) as process:
        for last in process.stdout:
            print(last, end="", flush=True)
    return process.returncode == 0, last.strip("= \n")


def main(given: list[str]) -> int:
    split = given.index("--") if "--" in given else len(given)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PLATFORMS)}; by default, all")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "platforms", help="for the environments")
    options = parser.parse_args(given[:split])
    if unknown := set(options.names) - PLATFORMS.keys():
        parser.error(f"unknown platform {min(unknown)!r}: choose from {', '.join(PLATFORMS)}")
    outcomes = {
        name: check(PLATFORMS[name], options.folder.resolve() / name, given[split + 1 :])
        for name in options.names or PLATFORMS
    }
    for name, (passed, summary) in outcomes.items():
        print(f"{name:10}{'ok' if passed else 'FAILED':8}{summary}")
    return 0 if all(passed for passed, _ in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
