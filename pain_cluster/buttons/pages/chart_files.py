"""The charts that the pages show, and their files."""

from functools import partial

from pain_cluster.buttons.analysis import charts
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.stats.drawing import FORMATS
from pain_cluster.web.static_site import Files


class Charts:
    def __init__(self, report: Report) -> None:
        self.first_press = {study: charts.first_press_chart(report, study) for study in report.studies}
        self.turns = {study: charts.turn_chart(report, study) for study in report.studies}
        self.sweeps = {name: charts.sweep_charts(report, sweep.studies) for name, sweep in report.sweeps.items()}

    def files(self) -> Files:
        sweeps = (chart for of_series in self.sweeps.values() for chart in of_series)
        drawn = filter(None, (*self.first_press.values(), *self.turns.values(), *sweeps))
        return {f"charts/{chart.name}.{kind}": partial(chart.image, kind) for chart in drawn for kind in FORMATS}
