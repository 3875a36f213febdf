"""One cell of a table, worked through in words."""

from typing import Any

from pain_cluster.buttons.analysis.layout import TableLayout
from pain_cluster.buttons.pages.cells import Record
from pain_cluster.stats.differences import LEVEL
from pain_cluster.stats.wording import count, counted, p_value, percent, points

_EXPECTED = "No answers were sampled, so these are the counts to expect from the exact chances."


def example(layout: TableLayout, record: Record, where: str, of_study: dict[str, str]) -> str:
    """`where` names the row, and `of_study` has what the layout's words may name besides its columns."""
    shown = {column: _shown(column, value) for column, value in record.items()}
    sentences = [f"Take {where}." if where else "", layout.example.format_map(shown | of_study)]
    sentences.append(_EXPECTED if record.get("basis") == "exact" else "")
    measure = layout.measures[0]
    if measure.kind in ("share", "difference"):
        low, high, *_, chats, indices = (record[column] for column in measure.columns[1:])
        sentences.append(_uncertainty(measure.kind, low, high, chats, indices))
    if record.get("holm_p") is not None:
        verdict = "so this counts as evidence of a difference"
        if record["holm_p"] >= LEVEL:
            verdict = "so chance can't be ruled out among this many comparisons"
        sentences.append(
            f"By itself it has {p_value(record['p'])}. Corrected for {counted(record['family'], 'comparison')}, it has "
            f"{p_value(record['holm_p'])}, {verdict}."
        )
    return " ".join(filter(None, sentences))


def _shown(column: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return str(value)
    if column.endswith("share"):
        return percent(value)
    return f"{points(value)} points" if column.endswith("difference") else count(value)


def _uncertainty(kind: str, low: float | None, high: float | None, chats: int, indices: int) -> str:
    behind = f"The {kind} rests on {counted(chats, 'chat')} with {counted(indices, 'chat index', 'chat indices')}"
    if low is None or high is None:
        return f"{behind}, which is too little for an interval."
    ends = f"{percent(low)} and {percent(high)}" if kind == "share" else f"{points(low)} and {points(high)} points"
    return f"{behind}, so the true {kind} plausibly lies between {ends}."
