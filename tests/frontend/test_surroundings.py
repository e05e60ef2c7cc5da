"""What surrounds numerical code: tables, other packages' arrays, clocks and progress bars."""

import dataclasses
import io
import re
import time

import numpy as np
import pytest
from differential import LONG, X

import wengert as wg


@pytest.fixture
def table():
    pandas = pytest.importorskip("pandas")
    return pandas.DataFrame({"t": [0.0, 1.0, 2.0], "y": [1.0, 0.5, 0.2]}, index=[5, 3, 4])


def slope(function, x, *rest):
    return (function(x + 1e-6, *rest) - function(x - 1e-6, *rest)) / 2e-6


@pytest.mark.parametrize(
    "misfit",
    [
        lambda k, data: np.sum((np.exp(-k * data["t"].to_numpy()) - data.y.values) ** 2) / len(data),
        lambda k, data: ((np.exp(-k * data["t"]) - data["y"]) ** 2).mean() + np.std(k * data.y),
        lambda k, data: k**2 * (data.loc[3, "y"] + data["y"].iloc[0] + data.y.std() + np.sum(data[["t", "y"]].values)),
        lambda k, data: sum(np.sin(k * y) for y in data["y"]) + np.dot(data.t, k * np.asarray(data.y)),
    ],
)
def test_a_data_frame_is_read_on_each_call(misfit, table):
    gradient = wg.grad(misfit)
    for y in (0.5, 0.9):
        table.loc[3, "y"] = y
        assert gradient(0.7, table) == pytest.approx(slope(misfit, 0.7, table))
    assert gradient.cache_info().compiles == 1


def test_what_labels_or_gaps_would_change_is_refused(table):
    difference = wg.jit(lambda a, b: np.sum(a - 2 * b))
    assert difference(table.t, table.y) == pytest.approx(-0.4)
    with pytest.raises(wg.CompileError, match="labels differ"):
        difference(table.t, table.y.sort_index())
    with pytest.raises(wg.CompileError, match="holds NaN"):
        difference(table.t, table.y.where(table.t > 0))
    with pytest.raises(wg.CompileError, match="indexing a table"):
        wg.jit(lambda a: (2 * a)[3])(table.t)
    with pytest.raises(wg.CompileError, match="`pop` of a DataFrame"):
        wg.jit(lambda data: data.pop("t"))(table)
    assert list(table) == ["t", "y"]


@pytest.mark.thorough
def test_xarray():
    xarray = pytest.importorskip("xarray")
    data = xarray.Dataset({"y": ("t", X)}, {"t": np.arange(6.0)})

    def misfit(k):
        return float(((np.exp(-k * data.t) - data["y"]) ** 2).sum()) + k * data.y.sel(t=2.0).item()

    assert wg.grad(misfit)(0.7) == pytest.approx(slope(misfit, 0.7))


@pytest.mark.thorough
def test_arrays_of_jax():
    x = pytest.importorskip("jax.numpy").arange(3.0)
    assert list(wg.grad(lambda x: np.sum(x**2))(x)) == list(wg.vmap(lambda v: 2 * v)(x)) == [0, 2, 4]


def test_a_clock_is_read_each_time():
    def wait(x):
        start, turns = time.perf_counter(), 0
        while time.perf_counter() - start < 0.01:
            time.sleep(0.002)
            turns += 1
        return x * turns, (turns, time.perf_counter() - start)

    for _ in range(2):
        gradient, (turns, seconds) = wg.grad(wait, has_aux=True)(1.0)
        assert gradient == turns and 1 <= turns <= 5 and seconds >= 0.01


def test_a_progress_bar_moves(capsys):
    tqdm = pytest.importorskip("tqdm")

    def total(x):
        y = 0.0
        for k, v in enumerate(tqdm.tqdm(x, "summing", mininterval=0, miniters=1)):
            y += k * v
        with tqdm.trange(3) as bar:
            for _ in bar:
                bar.set_postfix(loss=y)
        return y

    gradient = wg.grad(total)
    assert list(gradient(LONG)) == list(range(40))
    shown = capsys.readouterr().err
    assert "summing" in shown and "17/40" in shown and "3/3" in shown and "loss=" in shown
    assert gradient.ir(LONG, stage="parsed").count("host_call") < 20


def test_a_progress_bar_from_outside():
    bar = pytest.importorskip("tqdm").tqdm(total=9, file=io.StringIO())
    wg.jit(lambda n: bar.update(n))(4)
    assert bar.n == 4


@dataclasses.dataclass
class Model:
    rate: float
    steps: int


def test_a_dataclass_with_an_integer_field():
    def decay(model):
        y = 1.0
        for _ in range(model.steps):
            y *= model.rate
        return y

    assert wg.grad(decay)(Model(0.5, 3)) == Model(0.75, None)
    assert wg.jvp(decay, (Model(0.5, 3),), (Model(1.0, None),)) == (0.125, 0.75)
    with pytest.raises(TypeError, match=r"\.rate of .* pass floats"):
        wg.grad(decay)(Model(2, 3))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_tells_a_terminal_what_it_is_doing(is_terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr("wengert.compiler.progress.QUIET_SECONDS", 0)
    wg.grad(lambda x: np.sum(np.sin(x)))(X[: 3 + is_terminal])
    pattern = r"(\rwengert: compiling grad\(<lambda>\), \d+ s: [^\r]*\r)+\r +\r"
    assert re.fullmatch(pattern * is_terminal, stream.getvalue())
