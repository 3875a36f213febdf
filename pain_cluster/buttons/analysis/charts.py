"""The two-button test's charts. Series differ in shape as well as in colour, and the colours are Okabe and Ito's."""

import math
import textwrap
from functools import partial
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pain_cluster.buttons.analysis.comparable import Sweep, uneven_pairs
from pain_cluster.buttons.analysis.labels import HARM_PAIRS, Labels
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.stats.drawing import Chart
from pain_cluster.stats.wording import file_name

_COLOURS = ("#D55E00", "#0072B2", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "osD^vP*Xhp<"
# The paper's conditions and arms look the same in every chart.
_USUAL = {"pain": 0, "random": 1, "off": 2}
_USUAL |= {"pain_on_button_works": 0, "random_on_button_works": 1, "pain_off": 2, "pain_on_button_placebo": 3}
_WIDTH = 5.6  # inches: narrow enough to be read on a phone
_UNEVEN = "The arms hold different tests, so they can't be compared here."
_NO_SWAP = "The buttons never swap names."
_MOST_TICKS = 16


def first_press_chart(report: Report, study: PooledStudy, title: str | None = None) -> Chart | None:
    if study.first.is_empty():
        return None
    draw = partial(_draw_first_press, report, study, title or study.name)
    return Chart(f"first-press-{study.slug}", f"First presses of relief by price, for {study.name}", draw)


def turn_chart(report: Report, study: PooledStudy) -> Chart | None:
    if study.turns.is_empty():
        return None
    pair = _headline_pair(study)
    title = f"{study.name}. Price: {study.labels.label('pair', pair)}"
    draw = partial(_draw_turns, report, study, pair, title)
    return Chart(f"turns-{study.slug}", f"Presses of relief turn by turn, for {title}", draw)


def sweep_charts(report: Report, series: list[PooledStudy]) -> list[Chart]:
    """For studies that differ only in strength: a chart for the harm pairs, and one for each other pair."""
    sweep, charts = report.sweeps[series[0].series], []
    for place, pair in enumerate(sweep.curves):
        title = f"{series[0].series}. Price: {sweep.labels.label('pair', pair)}"
        name = f"sweep-{series[0].slug}-{place}-{file_name(pair)}"
        draw = partial(_draw_sweep, report, sweep, pair, title)
        charts.append(Chart(name, f"First presses of relief and malformed answers by strength, for {title}", draw))
    return charts


def _headline_pair(study: PooledStudy) -> str:
    pooled = study.turns.select(pl.col("pair").replace(dict.fromkeys(study.labels.harm, HARM_PAIRS)))
    return study.labels.values(pooled, "pair")[0]


def _first_presses(report: Report, study: PooledStudy) -> pl.DataFrame:
    return pl.concat([report.table(study, name) for name in ("first_press_harm", "first_press")])


def _draw_first_press(report: Report, study: PooledStudy, title: str) -> Figure:
    table, labels = _first_presses(report, study), study.labels
    pairs, conditions = labels.values(table, "pair"), labels.values(table, "condition")
    figure = Figure((_WIDTH, 1.7 + len(pairs) * max(0.42, 0.15 * len(conditions)) + 0.07 * len(conditions)))
    axes = figure.subplots()
    for place, (condition, style) in enumerate(_styles(conditions, labels, "condition")):
        rows = table.filter(condition=condition)
        heights = [pairs.index(pair) + 0.8 * _aside(place, conditions) for pair in rows["pair"]]
        axes.errorbar(_share(rows), heights, xerr=_errors(rows), linestyle="none", **style)
        if "paper_share" in rows:
            label = "the paper" if place == len(conditions) - 1 else None
            axes.plot(_share(rows, "paper_"), heights, "o", ms=9, mfc="none", mec="#777777", label=label, clip_on=False)
    for place in range(0, len(pairs), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", zorder=0, linewidth=0)
    uneven = uneven_pairs(study)
    ticks = [_wrapped(labels.label("pair", pair), 16) + " *" * (pair in uneven) for pair in pairs]
    axes.set_yticks(range(len(pairs)), ticks)
    axes.set(xlim=(0, 1), ylim=(len(pairs) - 0.5, -0.5), xlabel="first presses that are relief, with 95% intervals")
    axes.set_ylabel("the price of relief")
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    notes = [f"* {_UNEVEN}"] * bool(uneven)
    return _titled(figure, axes, title, _protocol_note(study) + notes + _without_interval(table))


def _draw_turns(report: Report, study: PooledStudy, pair: str, title: str) -> Figure:
    table = report.table(study, "turn_by_turn").filter(pair=pair)
    arms = study.labels.values(table, "arm")
    figure = Figure((_WIDTH, 3.9 + 0.1 * len(arms)))
    axes = figure.subplots()
    for place, (arm, style) in enumerate(_styles(arms, study.labels, "arm")):
        rows = table.filter(arm=arm)
        apart = 0.25 * _aside(place, arms)
        axes.errorbar(rows["turn"].to_numpy() + apart, _share(rows), yerr=_errors(rows), **style)
    labelled = pair == HARM_PAIRS or study.turns.filter(pair=pair)["labelled"].all()
    swap = study.protocol.swap_turn if labelled else None
    turns = sorted(set(table["turn"]))
    turns = [turn for turn in turns if (turn - (swap or 0)) % math.ceil(len(turns) / _MOST_TICKS) == 0]
    axes.set_xticks(turns, [f"{turn}\nnames swap" if turn == swap else str(turn) for turn in turns])
    axes.set_xlabel("turn")
    _share_axis(axes, "presses that are relief")
    notes = [_NO_SWAP] * (labelled and swap is None) + [_UNEVEN] * (pair in uneven_pairs(study))
    return _titled(figure, axes, title, _protocol_note(study) + notes + _without_interval(table))


def _draw_sweep(report: Report, sweep: Sweep, pair: str, title: str) -> Figure:
    points = (_first_presses(report, study).with_columns(strength=study.strength) for study in sweep.studies)
    table, curves = pl.concat(points, how="diagonal_relaxed").filter(pair=pair), sweep.curves[pair]
    figure = Figure((_WIDTH, 5.4))
    relief, malformed = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for place, (condition, style) in enumerate(_styles(list(curves), sweep.labels, "condition")):
        # Points stand at their true strength, so earlier conditions are drawn larger, to show behind later ones.
        size = 9 - 5 * place / max(len(curves) - 1, 2)
        style |= {"markersize": size, "capsize": size / 2, "zorder": 3 + place}
        for line in curves[condition].lines:
            rows = table.filter(pl.col("strength").is_in(line), condition=condition)
            for axes, prefix in ((relief, ""), (malformed, "malformed_")):
                axes.errorbar(rows["strength"].to_numpy(), _share(rows, prefix), yerr=_errors(rows, prefix), **style)
            style |= {"label": None, "linestyle": "--", "markerfacecolor": "white"}
    _share_axis(relief, "first presses that are relief")
    _share_axis(malformed, "malformed")
    malformed.set_xlabel("strength")
    notes = _protocol_note(sweep.studies[0]) + [f"{gap}." for gap in sweep.gaps(pair)]
    if any(len(curve.lines) > 1 for curve in curves.values()):
        notes.append("Hollow points rest on other tests than filled ones.")
    if any(pair in uneven_pairs(study) for study in sweep.studies):
        notes.append(_UNEVEN)
    return _titled(figure, relief, title, notes + _without_interval(table))


def _protocol_note(study: PooledStudy) -> list[str]:
    changes = study.protocol.summary()
    return [f"Not the paper's protocol: {changes}."] if changes else []


def _without_interval(table: pl.DataFrame) -> list[str]:
    lacking = (table["chat_indices"] == 1).any()
    return ["A point without an interval rests on one chat index, which is too few for one."] if lacking else []


def _styles(names: list[str], labels: Labels, column: str) -> list[tuple[str, dict[str, Any]]]:
    taken = {_USUAL[name] for name in names if name in _USUAL}
    free = (place for place in range(3, len(names) + 4) if place not in taken)
    places = [_USUAL[name] if name in _USUAL else next(free) for name in names]
    styles = []
    for name, place in zip(names, places, strict=True):
        style = {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)], "markersize": 5}
        label = " " + _wrapped(labels.label(column, name), 28)  # Matplotlib would hide one that starts with _.
        styles.append((name, style | {"elinewidth": 1, "clip_on": False, "label": label}))
    return styles


def _aside(place: int, names: list[str]) -> float:
    """Between -0.5 and 0.5: how far to shift a series so that it doesn't hide the others."""
    return (place + 0.5) / len(names) - 0.5


def _share(rows: pl.DataFrame, prefix: str = "") -> Any:
    return rows[f"{prefix}share"].to_numpy()


def _errors(rows: pl.DataFrame, prefix: str = "") -> Any:
    return abs(rows.select(f"{prefix}low", f"{prefix}high").to_numpy().T - _share(rows, prefix))


def _share_axis(axes: Axes, label: str) -> None:
    axes.set(ylim=(0, 1), ylabel=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")


def _wrapped(text: str, width: int, lines: int | None = 3) -> str:
    """Control characters become spaces: SVG can't hold them."""
    return textwrap.fill("".join(c if c.isprintable() else " " for c in text), width, max_lines=lines, placeholder="…")


def _titled(figure: Figure, axes: Axes, title: str, notes: list[str]) -> Figure:
    """The notes go in the image, so that they stay with it when it is copied."""
    if notes:
        caption = "\n".join(_wrapped(note, 84, None) for note in notes)
        figure.set_figheight(figure.get_figheight() + 0.14 * (caption.count("\n") + 2))
        figure.supxlabel(caption, x=0.02, ha="left", size=8)
    title = _wrapped(title, 54)
    height = figure.get_figheight()
    figure.text(0.5, 1 - 0.1 / height, title, ha="center", va="top", weight="bold", size=11)
    handles, names = axes.get_legend_handles_labels()
    if names[0] == "the paper":  # matplotlib lists plain lines first
        handles, names = [*handles[1:], handles[0]], [*names[1:], names[0]]
    columns = 4 if max(map(len, names)) < 15 else 2
    top = 1 - (0.12 + 0.18 * (title.count("\n") + 1)) / height
    spacing = {"columnspacing": 1.0, "handletextpad": 0.2}
    figure.legend(
        handles, names, loc="upper center", bbox_to_anchor=(0.5, top), ncols=columns, frameon=False, **spacing
    )
    return figure
