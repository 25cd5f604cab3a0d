"""The report's two charts."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.recorder import OURS
from bench.scoring import OPTIMUM_ACCURACY, PROMISED_GAP
from bench.tables import cell, grouped


def new_axes(height):
    axes = Figure(figsize=(8, height), dpi=120, layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return axes


def speed_up_chart(ratios):
    ratios = sorted(ratios, key=lambda row: row["speed_up"])
    names = [f"{row['workload']} ({row['fastest_peer']})" for row in ratios]
    values = [row["speed_up"] for row in ratios]
    axes = new_axes(1 + 0.24 * len(ratios))
    colours = ["tab:orange" if value < 1 else "tab:blue" for value in values]
    axes.barh(names, [value - 1 for value in values], left=1, color=colours)
    labels = axes.secondary_yaxis("right")
    labels.set_yticks(range(len(values)), [cell("speed_up", value) for value in values])
    labels.tick_params(length=0)
    labels.spines["right"].set_visible(False)
    axes.set_xlim(min(1, 0.9 * values[0]), 1.1 * max(values))
    axes.set_xlabel("fastest peer's time over ours, at an equal gap")
    return axes.figure


def convergence_chart(rows):
    axes = new_axes(4.5)
    for (contender,), points in grouped(rows, "contender").items():
        seconds = [point["seconds"] for point in points]
        gaps = [max(point["gap"], OPTIMUM_ACCURACY / 1000) for point in points]
        axes.plot(seconds, gaps, "o-", label=contender, linewidth=3 if contender == OURS else 1.2)
    axes.axhline(PROMISED_GAP, color="grey", linestyle=":", label="promised gap")
    axes.set(yscale="log", xlabel="seconds for the whole fit", ylabel="gap to the optimum")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return axes.figure
