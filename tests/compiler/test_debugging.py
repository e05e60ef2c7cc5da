"""Tracebacks, `WENGERT_DEBUG_NANS`, and the page that `WENGERT_DUMP` writes."""

import json
import os
import re
import shutil
import subprocess
import traceback
from urllib.parse import unquote

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import wengert as wg
from wengert.compiler.pass_table import PASSES

X = np.array([4.0, 0.0, -1.0])


def pick(x, k):
    return x[k]


def mismatched(x, k):
    return x + x[1:]


def unsupported(x, k):
    return float(input()) * x


def asserting(x, k):
    assert x[0] < 0, "it is positive"


@pytest.mark.parametrize(
    ("inner", "kind"),
    [(pick, IndexError), (mismatched, ValueError), (unsupported, wg.CompileError), (asserting, AssertionError)],
)
def test_a_traceback_ends_at_the_users_line(inner, kind):
    def outer(x):
        return inner(x, int(x[0]))

    compiled = wg.jit(outer)
    for _ in ("the call that compiles", "a later one"):
        with pytest.raises(kind) as raised:
            compiled(X)
        frames = traceback.extract_tb(raised.tb)
        assert [frame.name for frame in frames[1:]] == ["outer", inner.__name__]
        assert frames[-1].lineno == inner.__code__.co_firstlineno + 1


def test_a_misfit_that_a_transform_finds_points_at_the_function():
    with pytest.raises(TypeError, match="needs a scalar result") as raised:
        wg.grad(pick)(X, slice(2))
    assert [frame.name for frame in traceback.extract_tb(raised.tb)[1:]] == ["pick"]


def test_a_fault_of_the_compiler_keeps_its_frames(monkeypatch):
    monkeypatch.setitem(PASSES, "fuse", lambda function: function.missing)
    with pytest.raises(AttributeError) as raised:
        wg.jit(lambda x: 5 * x)(X)
    assert "_run" in [frame.name for frame in traceback.extract_tb(raised.tb)]


def test_the_compilers_frames_on_request(monkeypatch):
    monkeypatch.setenv("WENGERT_TRACEBACK", "1")
    with pytest.raises(ValueError, match="broadcast") as raised:
        wg.jit(mismatched)(X, 0)
    assert "_specialise" in [frame.name for frame in traceback.extract_tb(raised.tb)]


def roots(x):
    shifted = x + 0.5
    y = np.sqrt(shifted)
    return np.sum(2 * y)


def in_a_loop(x):
    total = 0.0
    for k in range(int(x[0]) - 1):
        total += np.log(x[k] + 0.5)
    return total


@pytest.mark.parametrize("transform", [wg.jit, wg.value_and_grad, lambda f: lambda x: wg.vmap(f)(np.stack([x, x]))])
@pytest.mark.parametrize(("f", "line"), [(roots, "np.sqrt"), (in_a_loop, "np.log")])
def test_debug_nans_names_the_line_that_first_makes_one(transform, f, line, monkeypatch):
    transform(f)(X)  # without the setting, and its code must not be used again
    monkeypatch.setenv("WENGERT_DEBUG_NANS", "1")
    with pytest.raises(FloatingPointError, match="makes a NaN") as raised:
        transform(f)(X)
    assert line in traceback.extract_tb(raised.tb)[-1].line


def test_debug_nans_finds_one_that_only_the_derivative_makes(monkeypatch):
    monkeypatch.setenv("WENGERT_DEBUG_NANS", "1")

    def f(p):
        return np.power(-2.0, p)

    assert wg.jit(f)(2.0) == 4
    with pytest.raises(FloatingPointError, match=r"np\.power"):
        wg.grad(f)(2.0)


def test_debug_nans_passes_over_those_that_were_given_or_never_show(monkeypatch):
    monkeypatch.setenv("WENGERT_DEBUG_NANS", "1")

    def f(x):
        return np.sum(np.sinc(x) + special.xlogy(x, abs(x))) + np.linalg.norm(x * 0)

    assert np.isnan(wg.jit(roots)(X * np.nan))
    assert_allclose(wg.jit(f)(X), f(X))


PROBE = """<script>
  const shown = () => document.querySelector("main pre:not([hidden])");
  const chosen = (pane) => [...pane.querySelectorAll(".chosen")].map((line) => line.textContent);
  const seen = {};
  all("section [data-at]").find((line) => line.textContent.includes("np.sqrt")).click();
  seen.parsed = chosen(shown());
  all("nav button").find((button) => button.textContent.startsWith("differentiate")).click();
  [...shown().children].find((line) => line.textContent.includes("wg.add")).click();
  seen.source = chosen(document.querySelector("section"));
  seen.buttons = all("nav button").map((button) => button.textContent);
  seen.colours = new Set([...shown().querySelectorAll("span")].map((each) => getComputedStyle(each).color)).size;
  document.body.textContent = `RESULT${encodeURIComponent(JSON.stringify(seen))}`;
</script>"""


@pytest.fixture
def page(monkeypatch, tmp_path):
    monkeypatch.setenv("WENGERT_DUMP", str(tmp_path))
    wg.value_and_grad(roots).ir(X, stage="asm")
    (found,) = tmp_path.glob("*/index.html")
    return found


def test_the_page_needs_no_other_file(page):
    assert "shifted" in page.read_text()
    assert not re.search(r"\b(src|href)=|url\(|@import", page.read_text())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_links_source_and_ir_in_a_browser(page, tmp_path):
    page.write_text(page.read_text() + PROBE)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    options = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}", *quiet]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(
        ["chromium", *options, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    )
    seen = json.loads(unquote(re.search("RESULT([^<]*)", dom.stdout)[1]))
    assert ["wg.sqrt" in line for line in seen["parsed"]] == [True]
    assert ["shifted = x + 0.5" in line for line in seen["source"]] == [True]
    assert all(re.fullmatch(r"[a-z-]+[\d.]+ ms", label) for label in seen["buttons"])
    assert seen["colours"] > 3
