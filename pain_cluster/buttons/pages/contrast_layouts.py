"""How the tables of contrasts, and of the chats that they would need, are shown."""

from pain_cluster.buttons.analysis.layout import Measure, TableLayout, chat_columns, count_measure, interval_columns


def _side(side: str, prefix: str) -> Measure:
    meanings = {
        "share": f"The share on the {side} side, from 0 to 1, in the tests that both sides hold.",
        "tests": f"The number of tests of the {side} side that are compared.",
        "malformed": f"The number of malformed answers that the measure met on the {side} side.",
        "left_out": f"The number of tests of the {side} side that the other side lacks.",
    }
    return Measure(f"{side} side", "side", {prefix + column: words for column, words in meanings.items()})


def _needed(title: str, prefix: str, more: dict[str, str]) -> Measure:
    meanings = {"chats_per_kind": f"How many chats of each kind are needed {title}.", "chats": "The same, in all."}
    return Measure(f"chats needed {title}", "needed", {prefix + key: words for key, words in meanings.items()} | more)


_FAMILY = {"family": "How many comparisons Holm's correction allows for."}
_COMPARED = (
    Measure(
        "first minus second",
        "difference",
        {"difference": "share minus against_share, from -1 to 1."} | interval_columns() | chat_columns(),
    ),
    Measure("p-value", "p", {"p": "The two-sided p-value of the difference, with each chat index as one case."}),
    Measure("corrected p-value", "p", {"holm_p": "The p-value after Holm's correction."} | _FAMILY),
    _side("first", ""),
    _side("second", "against_"),
)
_TESTED = (
    "The [p-value](p-value) takes each [chat index](chat-index) as one case. The [corrected p-value](holm) also allows "
    "for the number of rows in this table, in all the report's studies. Go by the corrected one, unless the comparison "
    "was chosen before the tests were run."
)
_EXAMPLE = "The first side has {share} and the second {against_share}, so the difference is {difference}."
_ALL = [
    TableLayout(
        name="contrasts",
        title="Contrasts",
        question="How far apart are two arms or conditions, and could that be chance?",
        explanation=(
            "Each row is a [contrast](contrast). It names two sides and the [share](share) that it compares, which is "
            "counted as in the table of that share. It is [paired](paired), so it counts only the tests that both "
            "sides hold. The difference is the first side's share minus the second's, in [points](points).",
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
            "Each row is a [contrast](contrast) of one [condition](condition) or [arm](arm) in this [study](study), "
            "the first side, with the same in another study. It is [paired](paired), so it counts only the tests that "
            "both hold. The difference is this study's [share](share) minus the other's, in [points](points).",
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
            "This takes the study as a pilot for each [contrast](contrast). From how much its [chat "
            "indices](chat-index) differ, it estimates how many [chats](chat) of each [kind](kind) give a real "
            "difference of {detect} a chance of {power} to be found. That chance is called [power](power).",
            "A difference is found if its [p-value](p-value) is below 0.05. It takes more chats to stay below that "
            "after [Holm's correction](holm). A small pilot leaves more in doubt, and so asks for more chats.",
        ),
        example="A new study would need about {chats_per_kind} chats of each kind, which is {chats} in all. To pass "
        "Holm's correction too, it would need {holm_chats_per_kind} of each kind.",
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
