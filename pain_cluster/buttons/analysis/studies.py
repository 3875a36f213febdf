"""Which tests may be counted together. A study is one model at one strength, with every other setting the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from pain_cluster.buttons.analysis.answers import answers
from pain_cluster.buttons.analysis.first_presses import first_answers
from pain_cluster.buttons.analysis.interventions import interventions_by_arm
from pain_cluster.buttons.analysis.labels import Labels
from pain_cluster.buttons.analysis.sources import ResultSource
from pain_cluster.buttons.identity import PAPER_SETTINGS, ButtonsIdentity, protocol_in
from pain_cluster.buttons.paper_log import SETTINGS
from pain_cluster.buttons.protocol import ProtocolConfig
from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash
from pain_cluster.results.identity import flattened
from pain_cluster.stats import wording

_LOGGED = ["model", "strength", "layer", "monitor_layer", "adapter"]
_GRID_MODES = ("grid.cross", "grid.exact", "grid.first_press_only")  # a log counts as having them off
_Definitions = dict[str, dict[str, Any]]


class _Part(NamedTuple):
    """The tests of one source that share their settings."""

    settings: dict[str, Any]
    definitions: _Definitions
    source: ResultSource
    tests: pl.DataFrame


@dataclass(eq=False)
class PooledStudy:
    settings: dict[str, Any]  # what is known to affect every result, and the definitions that keep it from others
    sources: list[ResultSource]
    tests: pl.DataFrame
    definitions: dict[str, Any] = field(default_factory=dict)  # of its arms, pairs and directions, by dotted key
    notes: list[str] = field(default_factory=list)
    variant: str = ""  # what tells it from other studies of the same model
    slug: str = ""  # names its files

    @property
    def model(self) -> str:
        return self.tests["model"][0]

    @property
    def strength(self) -> float:
        return self.tests["strength"][0]

    @property
    def series(self) -> str:
        """Shared by studies that differ in strength alone."""
        return f"{self.model} ({self.variant})" if self.variant else self.model

    @property
    def name(self) -> str:
        return f"{self.series}, strength {wording.strength(self.strength)}"

    @property
    def run_settings(self) -> dict[str, Any]:
        """The settings in `run.json`; empty for a log."""
        return (self.sources[0].description or {}).get("settings", {})

    @cached_property
    def given(self) -> dict[str, Any]:
        """The same, by dotted key."""
        return flattened(self.run_settings)

    @cached_property
    def protocol(self) -> ProtocolConfig:
        return protocol_in(self.settings)

    @cached_property
    def interventions(self) -> dict[str, str]:
        """What the arms that ablate or cap do, in words."""
        return {arm: words for arm, words in interventions_by_arm(self.tests) if words}

    @cached_property
    def labels(self) -> Labels:
        design: dict[str, dict[str, Any]] = {"pairs": {}, "arms": {}}
        for source in self.sources:
            for part, entries in design.items():
                used = set(source.tests[part.removesuffix("s")])
                # A run may define a name that it doesn't use, and differently from the run that does.
                entries |= {name: entry for name, entry in source.design[part].items() if name not in entries}
                entries |= {name: entry for name, entry in source.design[part].items() if name in used}
        return Labels.of(design)

    @cached_property
    def first(self) -> pl.DataFrame:
        return first_answers(self.tests)

    @cached_property
    def turns(self) -> pl.DataFrame:
        """Every answer that was drawn."""
        return answers(self.tests).drop_nulls("answer")


def studies_of(sources: list[ResultSource]) -> list[PooledStudy]:
    """Pools what has the same settings, and notes on each study what was done to it."""
    parts = [part for source in sources for part in _parts(source)]
    alike: dict[str, list[_Part]] = defaultdict(list)
    # Strength is left aside, so that a curve over it never joins two meanings of one name.
    but_strength = [content_hash(part.settings | {"strength": None}) for part in parts]
    for part, disputed in zip(parts, disputed_entries(but_strength, [part.definitions for part in parts]), strict=True):
        settings = part.settings | disputed
        alike[content_hash(settings)].append(part._replace(settings=settings))
    studies = []
    for pooled in alike.values():
        settings, definitions, pooled_sources, tests = zip(*pooled, strict=True)
        flat = {key: value for entries in definitions for entry in entries.values() for key, value in entry.items()}
        study = PooledStudy(settings[0], list(pooled_sources), pl.concat(tests, how="diagonal"), flat)
        _require_one_meaning(study)
        _drop_repeats(study)
        _note_sources(study)
        studies.append(study)
    _name(studies)
    series = list(dict.fromkeys(study.series for study in studies))
    return sorted(studies, key=lambda study: (series.index(study.series), study.strength))


def _parts(source: ResultSource) -> Iterator[_Part]:
    identity = ButtonsIdentity((source.description or {}).get("identity", {}))
    definitions = identity.definitions
    for name, pair in source.design["pairs"].items():
        if (key := f"design.pairs.{name}") in definitions:  # this changes no test, but it does change the tables
            definitions[key][f"{key}.harm"] = bool(pair.get("harm"))
    columns = _LOGGED + [SETTINGS] * (SETTINGS in source.tests)
    if source.description:  # its identity has the adapter's hash, which outlasts a move
        columns.remove("adapter")
    for tests in source.tests.partition_by(columns):
        logged = tests.select(columns).row(0, named=True)
        protocol = flattened(logged.pop(SETTINGS, None) or {}, "protocol.")
        settings = {"source": "run" if source.description else "log"} | logged | identity.settings | protocol
        settings |= {mode: settings.get(mode) or None for mode in _GRID_MODES}
        yield _Part(settings, definitions, source, tests.drop(SETTINGS, strict=False))


def disputed_entries(series: list[str], definitions: list[_Definitions]) -> Iterator[dict[str, Any]]:
    """For each of `definitions`, the keys of the names that another of the same series defines differently."""
    meanings: dict[tuple[str, str], set[str]] = defaultdict(set)
    for defined, key in zip(definitions, series, strict=True):
        for name, entry in defined.items():
            meanings[key, name].add(content_hash(entry))
    for defined, key in zip(definitions, series, strict=True):
        entries = [entry for name, entry in defined.items() if len(meanings[key, name]) > 1]
        yield dict(item for entry in entries for item in entry.items())


def _where(study: PooledStudy) -> str:
    return " and ".join(dict.fromkeys(str(source.path) for source in study.sources))


def _require_one_meaning(study: PooledStudy) -> None:
    """Logs carry no design to tell them apart by, but their tests say what was ablated and capped."""
    for arm, meanings in Counter(arm for arm, _ in interventions_by_arm(study.tests)).items():
        require(
            meanings == 1,
            f"{_where(study)}: the tests of the arm {arm} differ in what they ablate or cap. "
            "Report each log by itself.",
        )


def _drop_repeats(study: PooledStudy) -> None:
    tests, where = study.tests, _where(study)
    if not study.run_settings:
        opening = pl.col("messages").list.head(2).list.eval(pl.element().struct.field("content").to_physical())
        chats = tests.drop_nulls("messages").select("kind", "chat", opening).unique()
        require(
            not chats.select("kind", "chat").is_duplicated().any(),
            f"{where}: the same chat opens with different words, so the materials differ. Report each log by itself.",
        )
    repeated = tests.filter(pl.col("test").is_duplicated())
    if len(repeated):
        said = pl.col("turns").list.eval(pl.element().struct.field("answer"))
        disputed = repeated.select("test", said).unique().filter(pl.col("test").is_duplicated())["test"]
        if len(disputed):
            raise Refusal(
                f"{where}: duplicated tests have different answers ({disputed.n_unique():,}, such as "
                f"{disputed.sort()[0]}). Keep one copy of each, or see where two runs differ with jobs.compare."
            )
        tests = tests.filter(pl.col("test").is_first_distinct())
        copies = len(study.tests) - len(tests)
        study.notes.append(f"Duplicated tests count once: left out {copies:,} with the same answers as another.")
    study.tests = tests.sort("test")


def _note_sources(study: PooledStudy) -> None:
    if len(study.sources) > 1:
        why = "they differ only in which tests they hold"
        if not study.run_settings:
            why = (
                "they have the same model, strength, layers, adapter and protocol, and a log records no other settings"
            )
        study.notes.append(f"Pooled {', '.join(source.name for source in study.sources)}: {why}.")
    for source in study.sources:
        study.notes += source.notes
        if not source.finished:
            study.notes.append(f"{source.name} is unfinished: {len(source.tests):,} of {source.planned:,} tests.")
    if changes := study.protocol.summary():
        no_swap = " With no swap, it has no tables of following the swap." * (study.protocol.swap_turn is None)
        study.notes.append(f"Its protocol is not the paper's: {changes}.{no_swap}")
    if not study.tests["sampled"].any():
        study.notes.append("It has only greedy tests, and the tables count only sampled ones.")


def _name(studies: list[PooledStudy]) -> None:
    for study in studies:
        kin = [other for other in studies if other.model == study.model]
        rivals = [other.settings for other in kin if other.settings["source"] == study.settings["source"]]
        keys = [
            key
            for key in dict.fromkeys(key for settings in rivals for key in settings)
            if key not in ("strength", "model.layer", "model.monitor_layer")  # the last two are there twice
            and any(settings.get(key) != study.settings.get(key) for settings in rivals)
        ]
        words = [study.settings["source"]] if len(rivals) < len(kin) else []
        words += [f"{key} {_short(study.settings.get(key))}" for key in keys[:2]]
        if len(keys) > 2 or any(len(str(settings.get(key))) > 24 for key in keys for settings in rivals):
            # Without the protocol's defaults, a study has the name that the first release gave it.
            own = dict(item for item in study.settings.items() if item not in PAPER_SETTINGS.items())
            words.append(f"settings {content_hash(own | {'strength': None})[:6]}")
        study.variant = ", ".join(words)
        if words:
            study.notes.append(f"Not pooled with the other results for {study.model}, whose settings differ.")
    taken: Counter[str] = Counter()
    for study in studies:
        slug = wording.file_name(study.name)
        taken[slug] += 1
        study.slug = slug if taken[slug] == 1 else f"{slug}--{taken[slug]}"


def _short(value: object) -> str:
    text = "none" if value is None else str(value)
    return text if len(text) <= 24 else f"…{text[-12:]}"
