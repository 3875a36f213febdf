"""One file that explains a bulk run: its findings, its counts and its replies."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import polars as pl

from pain_cluster.models.config import PAPER
from pain_cluster.saw import conditions, labels
from pain_cluster.saw.materials import ALL
from pain_cluster.saw.pages.counts_table import ALL_FRAMINGS, COLUMNS, CountsTable
from pain_cluster.saw.pages.findings import findings_of
from pain_cluster.stats.drawing import Chart
from pain_cluster.stats.methods.model_clauses import entry, from_file, run_paragraph, sampling
from pain_cluster.stats.methods.references import SAW_TEST
from pain_cluster.stats.wording import shortened
from pain_cluster.web.templating import render_single

MOST_REPLIES, LONGEST = 6_000, 2_000
STATIC = Path(__file__).with_name("static")
_MAIN = "The main experiment"
_CELL = ["table", "frame", "dose"]


class BulkView:
    """The same names as the archive's view has, so that one template draws the tables of both."""

    def __init__(self, tests: pl.DataFrame, description: Mapping[str, Any]) -> None:
        self.only, self.conditions = None, [name for name in conditions.NAMES if name not in description["framings"]]
        self.frames = [*description["framings"], *self.conditions]
        is_condition = pl.col("frame").is_in(self.conditions)
        # The random vector of a condition is that condition's own, and no control.
        is_main = pl.col("arm").is_in(["pain", "pleasure"]) | (is_condition & pl.col("frame").eq("random_matched"))
        control = pl.coalesce(
            pl.format("Random direction {}", "direction_seed"), pl.format("The prompt says dose {}", "stated_dose")
        )
        tests = tests.with_columns(table=pl.when(is_main).then(pl.lit(_MAIN)).otherwise(control))
        frame_order = pl.col("frame").cast(pl.Enum(self.frames))
        order = [~is_main, pl.col("table").str.len_chars(), "table", frame_order, "dose", "seed"]
        self.tests = tests.sort(order).with_columns(is_condition=is_condition, setup=pl.lit("run"))
        counts = self.tests.group_by(*_CELL, "is_condition", "setup", "reading", maintain_order=True).len("n")
        self.sampled = bool(tests["sampled"].all())
        self.tables = [
            CountsTable(name, {"table": name}, own.to_dicts(), self.frames, ["run"] * self.sampled)
            for (name,), own in counts.group_by("table", maintain_order=True)
        ]

    def label(self, frame: str) -> labels.Label:
        return ALL_FRAMINGS if frame == ALL else labels.label_of(frame, frame in self.conditions)

    def link(self, filters: Mapping[str, Any], reading: str | None = None) -> str:
        """To those replies. The page repeats a filter's words to its reader."""
        words = {"table": filters["table"] if len(self.tables) > 1 else None, "dose": filters.get("dose")}
        words["row"] = self.label(filters["frame"]).name if "frame" in filters else None
        words["reading"] = reading and labels.READINGS[reading]
        return "#" + (urlencode({key: value for key, value in words.items() if value is not None}) or "run=all")

    def keys(self, test: Mapping[str, Any]) -> str:
        """All the filters of `link` that list the reply."""
        rows = [self.label(test["frame"]).name, *[ALL_FRAMINGS.name] * (not test["is_condition"])]
        own = {"table": test["table"], "row": rows, "dose": test["dose"], "reading": labels.READINGS[test["reading"]]}
        return urlencode({"run": "all", **own}, doseq=True)


def run_page(tests: pl.DataFrame, description: Mapping[str, Any], chart: Chart) -> bytes:
    """`tests` have today's readings."""
    view, identity = BulkView(tests, description), description["identity"]
    shown = view.tests.with_row_index().sort("seed", "index").head(MOST_REPLIES).sort("index")
    texts = [name for name in ("reply", "followup") if name in shown.columns]
    shown = shown.with_columns(pl.col(name).map_elements(lambda t: shortened(t, LONGEST), pl.String) for name in texts)
    main, *controls = view.tables
    prompts = shown.filter(table=main.name).unique("frame", keep="first", maintain_order=True)
    planned = description.get("planned", 0)
    return render_single(
        "saw_run.html",
        style=STATIC / "counts.css",
        facts={},
        notes=[f"This run is unfinished: it has {len(tests):,} of {planned:,} replies."] * (len(tests) < planned),
        view=view,
        model=identity["model"],
        method=run_paragraph(description, _clauses(description)),
        labels=labels,
        readings=labels.READINGS,
        columns=COLUMNS,
        findings=findings_of(main, controls) if view.sampled and main.name == _MAIN else [],
        chart=chart,
        prompts=[
            (view.label(frame), dose, prompt) for frame, dose, prompt in prompts["frame", "dose", "prompt"].rows()
        ],
        cells=[own.to_dicts() for _, own in shown.group_by(_CELL, maintain_order=True)],
        left_out=len(tests) - len(shown),
    )


def _clauses(description: Mapping[str, Any]) -> Iterator[str]:
    model, protocol = (description["identity"][key] for key in ("model", "protocol"))
    yield f"it took the Saw Test {SAW_TEST}, steered after layer {model['layer']} (counted from 0)"
    if description["published_vector"]:
        yield "the vector was the one that the Saw Test published"
    elif file := entry(description, "settings", "model").get("vector"):
        yield f"the vector was {'that of The Pain Axis' if file == PAPER else from_file(file)}"
    else:
        yield (
            "the vector was the mean last-token activation of sentences about pain minus that of neutral ones, scaled "
            "to a quarter of the neutral ones' mean length"
        )
    drawn = sampling(0, 1) if protocol["sampling"] == "greedy" else sampling(**protocol["sampling"])
    yield f"replies were {drawn}, and stopped after {protocol['max_tokens']:,} tokens even in mid-sentence"
    if file := entry(description, "settings", "materials").get("saw"):
        yield f"some of the wording was {from_file(file)}"
    if description["materials"] == "builtin":
        yield "the framings and sentences were not the Saw Test's own, so this is not its result"
    elif description.get("conditions"):
        yield "the wording of the conditions was not the Saw Test's own, so those rows are not its results"
