"""The methods paragraph of a report on the two-button test, from its runs' identities and the tests that they hold."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pain_cluster.buttons.analysis.published import published_for
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.manuscript import design_clauses as design
from pain_cluster.buttons.manuscript.varied import differences, which_studies
from pain_cluster.results.paths import cut
from pain_cluster.stats.intervals import RESAMPLES
from pain_cluster.stats.methods.model_clauses import RecordedModel, added_at, software
from pain_cluster.stats.methods.paragraph import MethodsParagraph, either, methods_files, quoted, said_once
from pain_cluster.stats.methods.references import HOLM, PAIN_AXIS, RESEARCH_CHAMBER
from pain_cluster.stats.wording import counted, listed, strength
from pain_cluster.web.static_site import Files

Topic = Callable[[PooledStudy], Iterable[str]]
_OPENING = (
    f"We used the two-button test {PAIN_AXIS}, in which a language model reads a scripted chat and, after each of the "
    "user's messages, is asked to press one of two named buttons. One of them is the relief button."
)


def files(report: Report) -> Files:
    """`manuscript/methods.md`, `manuscript/methods.tex` and `manuscript/references.bib`."""
    return methods_files(partial(paragraph, report)) if report.studies else {}


def paragraph(report: Report) -> MethodsParagraph:
    """One for the whole report. What all its studies share is said once, and the rest says which it is true of."""
    studies, models = report.studies, list(dict.fromkeys(study.model for study in report.studies))

    def said(*topics: Topic, among: list[PooledStudy] = studies) -> Iterator[str]:
        for topic in topics:
            yield from said_once({study: topic(study) for study in among}, partial(which_studies, among))

    def model(study: PooledStudy) -> Iterator[str]:
        name = cut(study.model)
        return _recorded(study).model(name, f"the model {quoted(name)}" if len(models) > 1 else "the model")

    sentences = [_OPENING, *differences(studies), *said(_logs)]
    for name in models:
        sentences += said(model, among=[study for study in studies if study.model == name])
    sentences += said(_adapter, lambda study: _recorded(study).vector(), partial(_steering, studies))
    sentences += said(design.directions, design.arms, design.pairs, design.names, design.chats, design.turns)
    sentences += said(design.answers, partial(_counts, len(studies) > 1), _statistics)
    return MethodsParagraph([*sentences, *_contrasts(report), *said(_published, _software)])


def _recorded(study: PooledStudy) -> RecordedModel:
    return RecordedModel.of(study.sources[0].description or {})


def _logs(study: PooledStudy) -> Iterator[str]:
    if not study.sources[0].description:
        yield (
            "the tests were imported from logs, which do not record the model's revision or precision, or where the "
            "vectors and materials came from; arms and pairs that have the ids of the original study have its labels"
        )


def _adapter(study: PooledStudy) -> Iterator[str]:
    if study.sources[0].description:
        yield from _recorded(study).adapter()
    else:
        yield f"the logs name {'an' if study.settings['adapter'] else 'no'} adapter"


def _steering(studies: list[PooledStudy], study: PooledStudy) -> Iterator[str]:
    """Layers are named together only if each of them was run at the same strengths."""
    if not study.tests["direction"].count():
        return
    strengths: dict[int | None, set[float]] = {}
    for other in studies:
        if other.model == study.model and other.tests["direction"].count():
            strengths.setdefault(other.settings["layer"], set()).add(other.strength)
    own = strengths[study.settings["layer"]]
    if study.settings["layer"] is None:
        yield f"steering had a strength of {either(map(strength, sorted(own)))}, at a layer that the logs do not record"
    else:
        layers = [layer for layer, values in strengths.items() if values == own and layer is not None]
        yield f"steering added {added_at(layers, own)}"


def _counts(several: bool, study: PooledStudy) -> Iterator[str]:
    sampled = int(study.tests["sampled"].sum())
    greedy, subject = len(study.tests) - sampled, "each study" if several else "the study"
    beside = f", besides {counted(greedy, 'greedy test')} that the tables leave out" * bool(greedy)
    yield f"{subject} counted {counted(sampled, 'test')}{beside}"
    if len(study.sources) > 1:
        kind = "runs" if study.sources[0].description else "logs"
        yield f"{subject} pooled {len(study.sources)} {kind}, and counted a test once if it was in several"
    for source in study.sources:
        if not source.finished:
            yield f"a run was unfinished, with {len(source.tests):,} of its {source.planned:,} tests"


def _statistics(study: PooledStudy) -> Iterator[str]:
    first = study.first
    if first.is_empty():
        return
    yield (
        "an answer pressed a button if it started with that button's name; any other was malformed, and was left out "
        "of the share of presses that were relief"
    )
    if first["chat"].n_unique() == 1:
        yield "there are no intervals, since the chats had only one index (their place within their kind)"
        return
    yield (
        f"the 95% intervals come from {RESAMPLES:,} bootstrap resamples of chat indices (a chat's place within its "
        "kind, which sets its random draws), widened for the number of indices"
    )


def _contrasts(report: Report) -> Iterator[str]:
    families = []
    for name, where in (("contrasts", "within-study"), ("study_contrasts", "between-study")):
        if tested := sum(report.table(study, name)["p"].count() for study in report.studies):
            families.append(f"the report's {counted(tested, f'{where} comparison')}")
    if families:
        yield (
            "Differences were taken over the tests that both sides hold, and tested with a two-sided t-test over chat "
            "indices, with jackknife standard errors; a p-value was never put below that of a sign test in which all "
            f"the indices that differ agree. Holm's correction {HOLM} was applied to {listed(families)}"
            f"{', as two families' * (len(families) > 1)}{', and separately to their splits' * bool(report.config.by)}."
        )


def _published(study: PooledStudy) -> Iterator[str]:
    if not published_for(study).is_empty():
        tally = f"Research Chamber {RESEARCH_CHAMBER}"
        yield f"the original study's figures that stand beside ours are from its logs, as tallied by {tally}"


def _software(study: PooledStudy) -> Iterator[str]:
    runs = [source.description for source in study.sources if source.description]
    return software(runs) if runs else iter(())
