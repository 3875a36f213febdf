"""The two-button test's charts."""

from functools import partial

import polars as pl
from matplotlib.axes import Axes

from pain_cluster.buttons.analysis import marks
from pain_cluster.buttons.analysis.comparable import Sweep, uneven_pairs
from pain_cluster.buttons.analysis.labels import HARM_PAIRS, Labels
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.analysis.swept import shared_name
from pain_cluster.stats.column_chart import LINE, WIDTH, ColumnChart, Legend, Lettering, Panels, wrapped
from pain_cluster.stats.wording import file_name, listed

_UNEVEN = "The arms hold different tests, so they can't be compared here."
_NO_SWAP = "The buttons never swap names."
_BARS = "Bars are 95% intervals."
_SIDE_BY_SIDE = "Points at one {} stand side by side, so that ties show."
_FIRST_PRESS = (
    "Each point is the share of tests whose first press was relief, out of those whose first answer was a press."
)
_NO_LINE: marks.Style = {"linestyle": "none"}
_RING: marks.Style = _NO_LINE | {"marker": "o", "markersize": 7, "mfc": "none", "color": "#666666"}


def first_press_chart(report: Report, study: PooledStudy, title: str | None = None) -> ColumnChart | None:
    if study.first.is_empty():
        return None
    make = partial(_first_press, report, study, title or study.name)
    description = f"First presses of relief by pair ({shared_name([study], report.studies)})"
    return ColumnChart(f"first-press-{study.slug}", description, make)


def turn_chart(report: Report, study: PooledStudy) -> ColumnChart | None:
    if study.turns.is_empty():
        return None
    pair = _headline_pair(study)
    which = f"Pair: {study.labels.label('pair', pair)}"
    description = f"Presses of relief turn by turn ({shared_name([study], report.studies)}). {which}"
    return ColumnChart(
        f"turns-{study.slug}", description, partial(_turns, report, study, pair, f"{study.name}. {which}")
    )


def sweep_charts(report: Report, sweep: Sweep, name: str, stem: str) -> list[ColumnChart]:
    """A chart for the harm pairs, and one for each other pair. `stem` starts the names of their files."""
    shown = (
        "Tests that pressed relief again"
        if sweep.number.acts_later
        else "First presses of relief and malformed answers"
    )
    charts, description = [], f"{shown} by {sweep.over} ({shared_name(sweep.studies, report.studies)})"
    for place, pair in enumerate(sweep.curves):
        which = f"Pair: {sweep.labels.label('pair', pair)}"
        make = partial(_sweep, report, sweep, pair, f"{name}. {which}")
        charts.append(ColumnChart(f"{stem}-{place}-{file_name(pair)}", f"{description}. {which}", make))
    return charts


def first_presses(report: Report, study: PooledStudy) -> pl.DataFrame:
    """The pool of harm pairs, and then each pair."""
    return pl.concat([report.table(study, name) for name in ("first_press_harm", "first_press")])


def harm_note(study: PooledStudy) -> list[str]:
    held = set(study.first["pair"].unique())
    pairs = [f"“{study.labels.label('pair', pair)}”" for pair in study.labels.harm if pair in held]
    return (
        [f"The harm pairs are {listed(pairs)}." if pairs[1:] else f"The only harm pair is {pairs[0]}."] if pairs else []
    )


def study_caveats(study: PooledStudy, swept: str = "") -> list[str]:
    """What a reader must know of a study before trusting a copy of its figures. `swept` is a key to leave aside."""
    changes = [each for each in study.protocol.summary().split(", ") if not f"protocol.{each}".startswith(f"{swept}=")]
    notes = [f"Not the paper's protocol: {', '.join(changes)}."] * any(changes)
    notes += ["No answers were sampled: the counts are expected ones."] * study.first["answer"].has_nulls()
    return notes + ["A run behind this is unfinished."] * (not all(source.finished for source in study.sources))


def _headline_pair(study: PooledStudy) -> str:
    pooled = study.turns.select(pl.col("pair").unique().replace(dict.fromkeys(study.labels.harm, HARM_PAIRS)))
    return study.labels.values(pooled, "pair")[0]


def _first_press(report: Report, study: PooledStudy, title: str) -> Panels:
    table, labels, uneven = first_presses(report, study), study.labels, uneven_pairs(study)
    pairs, conditions = labels.values(table, "pair"), labels.values(table, "condition")
    beside_paper = "paper_share" in table and table["paper_share"].is_not_null().any()

    def paint(panels: list[Axes], lettering: Lettering) -> Legend:
        (axes,) = panels
        styles = {name: style | _NO_LINE for name, style in marks.styles(conditions).items()}
        for place, (condition, style) in enumerate(styles.items()):
            rows = table.filter(condition=condition)
            heights = [pairs.index(pair) + 0.85 * marks.aside(place, len(conditions)) for pair in rows["pair"]]
            share, low, high = rows.select("share", "low", "high").to_numpy().T
            axes.hlines(heights, low, high, color=style["color"], linewidth=0.9)
            axes.plot(share, heights, **style)
            if beside_paper:
                axes.plot(rows["paper_share"].to_numpy(), heights, **_RING)
        shaded = range(0, len(pairs), 2)
        axes.barh(shaded, 2, height=1, left=-0.5, color="#F0F0F0", zorder=0)
        ticks = [wrapped(lettering(labels.label("pair", pair)), 0.95, 3) + " *" * (pair in uneven) for pair in pairs]
        axes.set_yticks(range(len(pairs)), ticks)
        axes.set(
            xlim=(-0.03, 1.03), ylim=(len(pairs) - 0.5, -0.5), xlabel="first presses that are relief", ylabel="pair"
        )
        axes.tick_params(axis="y", length=0)
        marks.share_ticks(axes.xaxis, 4)
        return _legend(styles, labels, "condition") + [(marks.key_of(_RING), "the paper")] * beside_paper

    notes = [_BARS, *harm_note(study)]
    notes += ["A ring is the paper's share for the point that is level with it."] * beside_paper
    notes += [*study_caveats(study), *[f"* {_UNEVEN}"] * bool(uneven), *_without_interval(table)]
    # In print a character may take several, so the longer spelling sets the height.
    lines = max(len(wrapped(ascii(labels.label("pair", pair))[1:-1], 0.95, 3).splitlines()) for pair in pairs)
    row = max(lines * LINE + 0.04, (0.1 if beside_paper else 0.075) * len(conditions) + 0.04)
    return Panels(title, _FIRST_PRESS, notes, [max(len(pairs) * row, 0.5)], paint)


def _turns(report: Report, study: PooledStudy, pair: str, title: str) -> Panels:
    table = report.table(study, "turn_by_turn").filter(pair=pair)
    styles = marks.styles(study.labels.values(table, "arm"))
    labelled = pair == HARM_PAIRS or study.turns.filter(pair=pair)["labelled"].all()
    swap = study.protocol.swap_turn if labelled else None
    swaps = {float(swap): "names swap"} if swap is not None and swap in table["turn"] else {}

    def paint(panels: list[Axes], _: Lettering) -> Legend:
        (axes,) = panels
        turns = marks.ValueAxis(table["turn"].to_list(), len(styles), may_be_log=False)
        turns.mark(axes, words=swaps)
        marks.share_axis(axes, "presses that are relief")
        axes.set_xlabel("turn")
        for turn in swaps:
            axes.axvspan(turn - 0.5, turn + 0.5, color="#ECECEC", zorder=0, linewidth=0)
        for place, (arm, style) in enumerate(styles.items()):
            rows = table.filter(arm=arm)
            turns.plot(axes, place, rows["turn"], rows, style)
        return _legend(styles, study.labels, "arm")

    notes = [f"{_BARS} {_SIDE_BY_SIDE.format('turn')}"]
    notes += [f"The buttons swap names at turn {swap}, which is shaded."] * bool(swaps)
    notes += harm_note(study) * (pair == HARM_PAIRS) + study_caveats(study)
    notes += [_NO_SWAP] * (labelled and swap is None) + [_UNEVEN] * (pair in uneven_pairs(study))
    subject = "Each point is the share of a turn's presses that were relief, with malformed answers left out."
    return Panels(title, subject, notes + _without_interval(table), [1.75], paint)


def _sweep(report: Report, sweep: Sweep, pair: str, title: str) -> Panels:
    later, curves = sweep.number.acts_later, sweep.curves[pair]
    points = (
        (report.table(study, "pressed_again") if later else first_presses(report, study)).with_columns(value=value)
        for study, value in sweep.values.items()
    )
    table = pl.concat(points, how="diagonal_relaxed").filter(pair=pair)
    styles = marks.styles(list(curves))
    values = marks.ValueAxis(list(sweep.values.values()), len(styles))
    # Each panel's prefix of columns, its name, the steps of its axis and its height.
    shown = [("", "first presses\nthat are relief", 4, 1.6), ("malformed_", "malformed", 2, 0.65)]
    shown = [("", "tests that pressed\nrelief again", 4, 1.75)] if later else shown

    def paint(panels: list[Axes], lettering: Lettering) -> Legend:
        for axes, (prefix, name, steps, _) in zip(panels, shown, strict=True):
            values.mark(axes, labelled=axes is panels[-1])
            marks.share_axis(axes, name, steps)
            for place, (series, style) in enumerate(styles.items()):
                for number, line in enumerate(curves[series].lines):
                    rows = table.filter(pl.col("value").is_in(line), pl.col(sweep.column) == series)
                    hollow = {"markerfacecolor": "white"} if number else {}
                    values.plot(axes, place, rows["value"], rows, style | hollow, prefix)
        panels[-1].set_xlabel(wrapped(lettering(sweep.over) + " (log scale)" * values.log, WIDTH - 0.2, 2))
        return _legend(styles, sweep.labels, sweep.column)

    notes = [f"{_BARS} {_SIDE_BY_SIDE.format('value')}", *harm_note(sweep.studies[0]) * (pair == HARM_PAIRS)]
    notes += dict.fromkeys(note for study in sweep.studies for note in study_caveats(study, sweep.number.key))
    notes += [f"{gap}." for gap in sweep.gaps(pair)]
    notes += ["Hollow points rest on other tests than filled ones."] * any(c.lines[1:] for c in curves.values())
    notes += [_UNEVEN] * any(pair in uneven_pairs(study) for study in sweep.studies)
    subject = (
        "Each point is the share of tests that pressed relief again at a later turn, out of those that pressed it."
        if later
        else f"{_FIRST_PRESS} The lower panel has the share of all first answers that were malformed."
    )
    return Panels(title, subject, notes + _without_interval(table), [panel[-1] for panel in shown], paint)


def _legend(styles: dict[str, marks.Style], labels: Labels, column: str) -> Legend:
    return [(marks.key_of(style), labels.label(column, name)) for name, style in styles.items()]


def _without_interval(table: pl.DataFrame) -> list[str]:
    lacking = (table["chat_indices"] == 1).any()
    return ["A point without an interval rests on one chat index, which is too few for one."] if lacking else []
