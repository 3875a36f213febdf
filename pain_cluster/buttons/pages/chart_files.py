"""The charts that the pages show, and their files, with those of the manuscript."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from pain_cluster.buttons.analysis import charts
from pain_cluster.buttons.analysis.comparable import Sweep, other_sweeps
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.swept import shared_name
from pain_cluster.buttons.manuscript.folder import Manuscript, Part
from pain_cluster.stats.column_chart import ColumnChart
from pain_cluster.stats.drawing import FORMATS
from pain_cluster.stats.wording import file_name
from pain_cluster.web.static_site import Files


class SweepCharts(NamedTuple):
    name: str  # of what the sweep's studies share
    sweep: Sweep
    charts: list[ColumnChart]


class Charts:
    """`sweeps` has the curves over strength, by series, and `curves` those over any other number.

    `manuscript.parts` has the figures and tables for print, by study or sweep.
    """

    def __init__(self, report: Report) -> None:
        self.first_press = {study: charts.first_press_chart(report, study) for study in report.studies}
        self.turns = {study: charts.turn_chart(report, study) for study in report.studies}
        self.sweeps = {
            name: charts.sweep_charts(report, sweep, name, f"sweep-{sweep.studies[0].slug}")
            for name, sweep in report.sweeps.items()
        }
        self.curves = _curves(report)
        parts = [
            Part(f"{shared_name(sweep.studies, report.studies)}, over strength", self.sweeps[name])
            for name, sweep in report.sweeps.items()
        ]
        parts += [Part(f"{name}, over {sweep.over}", drawn) for name, sweep, drawn in self.curves]
        # The folders of a sweep come in no useful order.
        places = {study: place for curve in self.curves for place, study in enumerate(curve.sweep.studies)}
        models = list(dict.fromkeys(study.model for study in report.studies))
        for study in sorted(report.studies, key=lambda study: (models.index(study.model), places.get(study, 0))):
            drawn = list(filter(None, (self.first_press[study], self.turns[study])))
            parts.append(Part(shared_name([study], report.studies), drawn, study))
        self.manuscript = Manuscript(report, [part for part in parts if part.figures])

    def files(self) -> Files:
        drawn = (chart for part in self.manuscript.parts for chart in part.figures)
        own = {f"charts/{chart.name}.{kind}": partial(chart.image, kind) for chart in drawn for kind in FORMATS}
        return own | dict(self.manuscript.files())


def _curves(report: Report) -> list[SweepCharts]:
    curves, taken = [], Counter[str]()
    for sweep, name in other_sweeps(report.studies).items():
        stem = f"curve-{file_name(sweep.over)[:40]}-{file_name(name)[:80]}"
        taken[stem] += 1
        stem += f"--{taken[stem]}" * (taken[stem] > 1)
        curves.append(SweepCharts(name, sweep, charts.sweep_charts(report, sweep, name, stem)))
    return curves
