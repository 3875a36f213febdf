"""How the tables of contrasts, and of the chats that they would need, are shown."""

from pain_cluster.buttons.analysis.layout import Measure, TableLayout, chat_columns, count_measure, interval_columns


def _side(letter: str, prefix: str) -> Measure:
    meanings = {
        "share": f"The share in {letter}, from 0 to 1, of the tests that both A and B hold.",
        "tests": f"The number of tests of {letter} that are compared.",
        "malformed": f"The number of malformed answers that this share met in {letter}.",
        "left_out": f"The number of tests of {letter} that the other lacks.",
    }
    return Measure(f"share in {letter}", "side", {prefix + column: words for column, words in meanings.items()})


def _needed(title: str, prefix: str, more: dict[str, str]) -> Measure:
    meanings = {
        "chats_per_kind": f"How many chat indices, or chats of each kind, are needed {title}.",
        "chats": "How many chats that is, if an index has as many on average as in the pilot.",
    }
    return Measure(f"needed {title}", "needed", {prefix + key: words for key, words in meanings.items()} | more)


_FAMILY = {"family": "How many comparisons Holm's correction allows for."}
_COMPARED = (
    Measure(
        "A minus B",
        "difference",
        {"difference": "share minus against_share, from -1 to 1."} | interval_columns() | chat_columns(),
    ),
    Measure("p-value", "p", {"p": "The two-sided p-value of the difference, with each chat index as one case."}),
    Measure("corrected p-value", "p", {"holm_p": "The p-value after Holm's correction."} | _FAMILY),
    _side("A", ""),
    _side("B", "against_"),
)
_TESTED = (
    "The [p-value](p-value) takes each [chat index](chat-index) as one case. The [corrected p-value](holm) also allows "
    "for the number of rows in this table, in all the report's studies. Go by the corrected one, unless the comparison "
    "was chosen before the tests were run."
)
_EXAMPLE = "The share is {share} in A and {against_share} in B, so the difference is {difference}."
_ALL = [
    TableLayout(
        name="contrasts",
        title="Contrasts",
        question="How far apart are two arms or conditions, and could that be chance?",
        explanation=(
            "Each row is a [contrast](contrast), written “A vs B”, with the [share](share) that it compares under it. "
            "It is [paired](paired), so it counts only the tests that both A and B hold. The difference is A's share "
            "minus B's, in [points](points), and its [95% interval](interval) is under it.",
            _TESTED,
        ),
        example=_EXAMPLE,
        keys=("pair", "contrast"),
        measures=_COMPARED,
        needs_answers=False,
        if_empty="the study has no two arms with answers to compare",
    ),
    TableLayout(
        name="study_contrasts",
        title="Contrasts with other studies",
        question="How far is this study from another one, and could that be chance?",
        explanation=(
            "Each row is a [contrast](contrast). A is a [condition](condition) or an [arm](arm) in this "
            "[study](study), and B is the same in another study. It is [paired](paired), so it counts only the tests "
            "that both hold. The difference is A's [share](share) minus B's, in [points](points), and its [95% "
            "interval](interval) is under it.",
            _TESTED,
        ),
        example=_EXAMPLE,
        keys=("pair", "contrast"),
        measures=_COMPARED,
        needs_answers=False,
    ),
    TableLayout(
        name="chats_needed",
        title="Chats needed",
        question="How many chats would a new study need, to find a difference of a given size?",
        explanation=(
            "This takes the study as a pilot for each [contrast](contrast), and supposes a real difference of "
            "{detect}. It estimates how many [chat indices](chat-index) a new study needs for a chance of {power} to "
            "find that difference. That chance is called [power](power). An index has one [chat](chat) of each "
            "[kind](kind), and the number of chats supposes the same mix of kinds as in the pilot.",
            "A difference is found if its [p-value](p-value) is below 0.05. It takes more chats to stay below that "
            "after [Holm's correction](holm). A small pilot leaves more in doubt, and so asks for more chats.",
        ),
        example="A new study would need about {chats_per_kind} chat indices, which is {chats} chats. To pass Holm's "
        "correction too, it would need {holm_chats} chats.",
        keys=("pair", "contrast"),
        measures=(
            _needed(
                "for this contrast alone",
                "",
                {"detect": "The difference to be found, from 0 to 1.", "power": "The wanted chance of finding it."}
                | {"cannot_tell": "Why there is no estimate."},
            ),
            _needed("with Holm's correction", "holm_", _FAMILY),
            Measure("difference in this pilot", "difference", {"pilot_difference": "The difference in this study."}),
            count_measure("chat indices in this pilot", "pilot_indices", "chat indices that the estimate rests on"),
        ),
        needs_answers=False,
    ),
]
CONTRAST_LAYOUTS = {layout.name: layout for layout in _ALL}
