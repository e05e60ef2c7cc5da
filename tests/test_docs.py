"""The examples that a reader would paste into a file."""

import re
import runpy
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent


def run_first_example(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1])
    return runpy.run_path(str(script))


def test_the_readme_example_gives_the_right_derivatives(tmp_path):
    names = run_first_example("README.md", tmp_path)
    settle = names["settle"]

    def differences(x):
        return np.stack([settle(x + h) - settle(x - h) for h in 1e-6 * np.eye(3)], axis=1) / 2e-6

    np.testing.assert_allclose(names["gradient"], 2 * settle(names["x"]) @ differences(names["x"]), rtol=1e-6)
    for k in range(0, 100_000, 9_999):
        np.testing.assert_allclose(names["jacobians"][k], differences(names["samples"][k]), atol=1e-8)


def test_the_jacobians_example_gives_the_same_blocks_both_ways(tmp_path):
    names = run_first_example("docs/jacobians.md", tmp_path)
    np.testing.assert_allclose(np.linalg.det(names["blocks"]), 4 * names["z"][:, 0])
    np.testing.assert_allclose(names["matrix"].data, names["blocks"].ravel())


def test_the_complex_example_descends(tmp_path):
    names = run_first_example("docs/complex.md", tmp_path)
    assert names["misfit"](names["gain"]) < 1e-12
    np.testing.assert_allclose(names["slope"], np.cos(1j))


def test_the_debugging_example_prints_ir(tmp_path, capsys):
    run_first_example("docs/debugging.md", tmp_path)
    assert "wg.cos" in capsys.readouterr().out


def test_the_sparse_example(tmp_path):
    names = run_first_example("docs/sparse.md", tmp_path)
    jacobian = names["jacobian"]
    assert names["pattern"].nnz == jacobian.nnz == 3 * 100_000 - 4
    np.testing.assert_allclose(jacobian[[5], 4:7].toarray(), [[1, 1e-9 - 2, 1]], rtol=1e-12)
    assert abs(names["hessian"] - 2 * jacobian.T @ jacobian).max() < 1e-12


def test_the_solvers_example(tmp_path):
    names = run_first_example("docs/solvers.md", tmp_path)
    np.testing.assert_allclose(names["rates"], 0.7, atol=0.02)
    scaling = np.sum(names["sensitivities"] * names["data"], axis=1)  # scaling the data leaves the rate alone
    np.testing.assert_allclose(scaling, 0, atol=1e-11)
