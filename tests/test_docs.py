"""The docs stay true: their examples run, their generated parts are current, and what they name exists."""

import re
import runpy
from pathlib import Path

import list_api
import numpy as np
import pytest
import show_stages
from processes import run

import wengert as wg
from wengert.compiler import pass_table

pytestmark = pytest.mark.usefixtures("hurried")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def script_of(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)))
    return script


def run_page(page, tmp_path):
    return runpy.run_path(str(script_of(page, tmp_path)))


def test_the_readme_example_gives_the_right_derivatives(tmp_path):
    names = run_page("README.md", tmp_path)
    settle = names["settle"]

    def differences(x):
        return np.stack([settle(x + h) - settle(x - h) for h in 1e-6 * np.eye(3)], axis=1) / 2e-6

    np.testing.assert_allclose(names["gradient"], 2 * settle(names["x"]) @ differences(names["x"]), rtol=1e-6)
    for k in range(0, 100_000, 9_999):
        np.testing.assert_allclose(names["jacobians"][k], differences(names["samples"][k]), atol=1e-8)


def test_the_jacobians_example_gives_the_same_blocks_both_ways(tmp_path):
    names = run_page("docs/jacobians.md", tmp_path)
    np.testing.assert_allclose(np.linalg.det(names["blocks"]), 4 * names["z"][:, 0])
    np.testing.assert_allclose(names["matrix"].data, names["blocks"].ravel())


def test_the_complex_example_descends(tmp_path):
    names = run_page("docs/complex.md", tmp_path)
    assert names["misfit"](names["gain"]) < 1e-12
    np.testing.assert_allclose(names["derivative"], np.cos(1j))


def test_the_debugging_example_prints_ir(tmp_path, capsys):
    run_page("docs/debugging.md", tmp_path)
    assert "wg.cos" in capsys.readouterr().out


@pytest.mark.thorough
def test_the_sparse_example(tmp_path):
    names = run_page("docs/sparse.md", tmp_path)
    jacobian = names["jacobian"]
    assert names["pattern"].nnz == jacobian.nnz == 3 * 100_000 - 4
    np.testing.assert_allclose(jacobian[[5], 4:7].toarray(), [[1, 1e-9 - 2, 1]], rtol=1e-12)
    assert abs(names["hessian"] - 2 * jacobian.T @ jacobian).max() < 1e-12


@pytest.mark.thorough
def test_the_solvers_example(tmp_path):
    names = run_page("docs/solvers.md", tmp_path)
    np.testing.assert_allclose(names["rates"], 0.7, atol=0.02)
    scaling = np.sum(names["sensitivities"] * names["data"], axis=1)  # scaling the data leaves the rate alone
    np.testing.assert_allclose(scaling, 0, atol=1e-11)


@pytest.mark.parametrize(
    "page",
    [
        "tutorial",
        "from-jax",
        "language",
        *(pytest.param(page, marks=pytest.mark.thorough) for page in ("ecosystem", "odes")),
    ],
)
def test_a_page_that_asserts_its_own_results(page, tmp_path):
    assert "\nassert " in script_of(f"docs/{page}.md", tmp_path).read_text()
    run_page(f"docs/{page}.md", tmp_path)


def test_the_contributors_examples(tmp_path):
    """They add to the registry, so they get a process of their own."""
    assert run(script_of("docs/contributing.md", tmp_path)) == ""


def test_every_page_with_code_is_run():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    pages = [page for page in (ROOT / "docs").glob("*.md") if "```python" in page.read_text()]
    assert [page.name for page in pages if page.name not in tests and f'"{page.stem}"' not in tests] == []


def test_the_architecture_shows_the_real_ir():
    assert (ROOT / "docs" / "architecture.md").read_text() == show_stages.page(), "it is out of date: run `make docs`"


def test_the_architecture_names_every_pass_of_the_pipelines():
    text = (ROOT / "docs" / "architecture.md").read_text()
    passes = [*pass_table.DIFFERENTIATED, *pass_table.OPTIMIZED, *pass_table.LOOPS, *pass_table.KERNELS]
    assert [name for name in passes if f"`{name}`" not in text] == []


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def paths_in(page):
    """Each with the folders that it may be relative to. A table headed "in `folder/`" lists what is in that folder."""
    for paragraph in prose_of(page).split("\n\n"):
        folders = [ROOT, ROOT / "wengert"]
        folders += [ROOT / "wengert" / folder for folder in re.findall(r"^\| in `(\S+)`", paragraph)]
        for path in re.findall(r"`(\w[\w/]*(?:/|\.py|\.toml|\.mlir))`", paragraph):
            yield path, folders


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_path_and_link_leads_somewhere(page):
    assert [path for path, folders in paths_in(page) if not any((each / path).exists() for each in folders)] == []
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_reference_is_current_and_whole():
    written = (ROOT / "docs" / "api.md").read_text()
    assert written == list_api.page(), "docs/api.md is out of date: run `make docs`"
    assert [name for name in wg.__all__ if f"### `wg.{name}`" not in written] == []


CALLABLES = [thing for things in list_api.SECTIONS.values() for thing in things if thing not in list_api.RECORDS]


@pytest.mark.parametrize("thing", CALLABLES, ids=list_api.name_of)
def test_the_reference_explains_every_argument(thing):
    explained = [name.lstrip("*") for name in list_api.Docstring.of(thing).arguments()]
    assert explained == [parameter.name for parameter in list_api.parameters(thing)]


@pytest.mark.parametrize("thing", CALLABLES, ids=list_api.name_of)
def test_an_example_of_the_reference(thing, tmp_path):
    """Each asserts its own results."""
    example = list_api.Docstring.of(thing).sections["Example"]
    assert f".{thing.__name__}" in example
    if thing in (wg.to_jax, wg.to_torch):
        pytest.importorskip(thing.__name__.removeprefix("to_"))
    (script := tmp_path / "example.py").write_text(list_api.IMPORTS + example)
    runpy.run_path(str(script))
