"""The races' speed-ups as a picture."""

from collections.abc import Mapping

from benchmarks.races import RACES


def draw(ratios: Mapping[str, float], path: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    names = sorted(ratios, key=ratios.__getitem__)
    figure = Figure((7, 0.9 + 0.26 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1, color="#4a78b5")
    axes.bar_label(bars, [f"{ratios[name]:.1f}x" for name in names], padding=3)
    axes.scatter([RACES[name].target for name in names], names, 120, "black", "|", label="target")
    axes.set(xscale="log", xlabel="JAX's time over Wengert's")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], [f"{tick}x" for tick in ticks])
    axes.set_xlim(min(1, *ratios.values()) / 1.6, 1.5 * max(ratios.values()))
    axes.minorticks_off()
    axes.margins(y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "wengert"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.endswith(".svg") else None)
