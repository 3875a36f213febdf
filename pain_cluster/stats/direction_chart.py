"""The chart of a direction's held-out AUC by layer."""

from functools import partial
from textwrap import shorten

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pain_cluster.preparation.direction_report import DirectionReport
from pain_cluster.stats.drawing import Chart

_MOST_CONTROLS = 8  # The hardest ones are drawn.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")


def auc_chart(report: DirectionReport) -> Chart:
    title = f"{report.name[:40]} in {report.model.config.name[:40]}"
    return Chart("auc", f"Held-out AUC by layer, beside shuffled labels, for {title}", partial(_draw, report, title))


def _draw(report: DirectionReport, title: str) -> Figure:
    scan, figure = report.scan, Figure(figsize=(7, 4.8))
    axes, layers, shuffled = figure.subplots(), np.arange(len(scan.auc)), scan.shuffled
    axes.axhline(0.5, color="#777777", linewidth=0.8)
    drawn: dict[str, Artist] = {}
    if separation := report.separation:
        (drawn["all controls"],) = axes.plot(layers, scan.auc, "o-", color="black", markersize=3, zorder=3)
        band = axes.fill_between(layers, shuffled.min(0), shuffled.max(0), color="#DDDDDD")
        drawn[f"range of {len(shuffled)} shuffles"] = band
        hardest = np.argsort(scan.by_control[:, report.layer])[: _MOST_CONTROLS if len(scan.by_control) > 1 else 0]
        for colour, control in zip(_COLOURS, sorted(hardest), strict=False):
            label = f"against {shorten(report.contrast.controls[control], 24, placeholder='...')}"
            (drawn[label],) = axes.plot(layers, scan.by_control[control], color=colour, linewidth=1)
        title += f"\n{separation}" + ": near chance" * separation.near_chance
    else:
        title += "\nThe sentences can't be split into folds."
    drawn[f"extracted at layer {report.layer}"] = axes.axvline(report.layer, color="black", linestyle=":")
    axes.set(xlabel="layer", ylabel="held-out AUC", ylim=(0, 1.02), title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(list(drawn.values()), list(drawn), loc="upper center", ncols=3, frameon=False)
    return figure
