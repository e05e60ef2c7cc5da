"""How long a user waits for a first result. Each figure is the best of several processes."""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import wengert as wg
from benchmarks.measure import in_fresh_process
from benchmarks.report import conclude, duration, print_header, print_row

PROGRAMS = Path(__file__).parent.parent / "tests" / "programs"

_SMALL = """
import time
start = time.perf_counter()
{imports}
x = np.linspace(0.1, 1, 100)
for f in [
    lambda x: xp.sum(xp.sin(x) * x**2),
    lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    lambda x: xp.log(xp.sum(xp.exp(x - xp.max(x)))),
    lambda x: xp.sum(xp.tanh(x.reshape(10, 10) @ x[:10]) ** 2),
    lambda x: xp.sqrt(xp.mean((x - xp.mean(x)) ** 2)),
    lambda x: xp.sum(xp.where(x > 0.5, xp.log(x), x**3)),
]:
    np.asarray(gradient(f)(x))
    print(time.perf_counter() - start)
    start = time.perf_counter()
"""
_IMPORTS = (
    "import numpy as np, numpy as xp; from wengert import grad as gradient",
    "import numpy as np, jax, jax.numpy as xp; gradient = lambda f: jax.jit(jax.grad(f))",
)


def _small_times(imports):
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder) / "small.py").write_text(_SMALL.format(imports=imports))
        settings = os.environ | {"WENGERT_CACHE_DIR": "", "JAX_ENABLE_X64": "1"}
        return list(map(float, subprocess.check_output([sys.executable, script], env=settings).split()))


def small_functions():
    print_header("Compiling small gradients", ["function", "Wengert", "JAX"])
    runs = [list(map(_small_times, _IMPORTS)) for _ in range(5)]
    ours, theirs = (list(map(min, *(run[side] for run in runs))) for side in (0, 1))
    for k, times in enumerate(zip(ours, theirs, strict=True)):
        print_row(f"number {k + 1}" if k else "the first, with all imports", *map(duration, times))
    met = ours[0] <= theirs[0] / 2 and all(a <= b for a, b in zip(ours[1:], theirs[1:], strict=True))
    return conclude("the first in half of JAX's time, and no later one slower than in JAX", met)


def _first_call(path, cache):
    os.environ["WENGERT_CACHE_DIR"] = cache
    program = runpy.run_path(str(path))
    compiled, arguments = wg.value_and_grad(program["objective"]), program["inputs"](0)
    start = time.perf_counter()
    compiled(*arguments)
    return time.perf_counter() - start


def _cold_and_warm(path):
    with tempfile.TemporaryDirectory() as cache:
        return [in_fresh_process(_first_call, path, cache) for _ in range(2)]


def programs():
    print_header("The first call of a value and gradient", ["program", "cold cache", "warm cache", "ratio"])
    rows = []
    for path in sorted(PROGRAMS.glob("*.py")):
        cold, warm = map(min, *(_cold_and_warm(path) for _ in range(3)))
        rows.append((cold, warm))
        print_row(f"`{path.stem}`", duration(cold), duration(warm), f"{cold / warm:.1f}x")
    cold, warm = max(rows)
    return conclude("each under 3 s, and the slowest 3x as fast with a warm cache", 3 * warm <= cold < 3)
