"""Every table: how it is computed, how it is laid out, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from pain_cluster.buttons.analysis import later_presses
from pain_cluster.buttons.analysis.answers import harm_pooled, with_harm_pooled
from pain_cluster.buttons.analysis.first_presses import exact_answers, pain_against, relief_share, relief_shares
from pain_cluster.buttons.analysis.layout import (
    Answers,
    Measure,
    TableLayout,
    count_measure,
    interval_columns,
    share_measure,
)
from pain_cluster.buttons.analysis.published import beside_paper
from pain_cluster.buttons.analysis.studies import PooledStudy


@dataclass(frozen=True, kw_only=True)
class Table(TableLayout):
    compute: Callable[[PooledStudy], pl.DataFrame]


def _relief(presses: str, title: str = "relief", prefix: str = "", rests_on: Answers | None = None) -> Measure:
    return share_measure(title, prefix, ("relief", f"{presses} that were relief"), ("answered", presses), rests_on)


def _malformed(answers: str) -> Measure:
    return count_measure("malformed answers", "malformed", f"{answers} that were malformed, and so left out")


def _malformed_share(title: str, prefix: str, answers: str) -> Measure:
    hits = "malformed", f"{answers} that were malformed"
    return share_measure(title, prefix, hits, ("answers", answers), lambda study: study.first)


def _other_reading(name: str) -> Measure:
    def presses(study: PooledStudy) -> pl.DataFrame:
        return study.first.filter(pl.col(f"{name}_answered") > 0)

    return _relief(f"first presses in the {name} reading", f"relief, {name} reading", f"{name}_", presses)


def _again(title: str, prefix: str = "", tests: str = "tests") -> Measure:
    again, once = (f"{tests} that pressed relief at least {times}" for times in ("twice", "once"))
    return share_measure(title, prefix, ("pressed_again", again), ("pressed_relief", once))


def _next_presses(study: PooledStudy) -> pl.DataFrame:
    return later_presses.since_relief(study.turns).filter(since=1, answered=1)


def _signs(unit: str, units: str, prefix: str) -> Measure:
    meanings = {"p": f"The two-sided p-value of a sign test that takes each {unit} as one case."} | {
        column: f"The number of {units} in which the share with pain on was {words}."
        for column, words in (("higher", "higher"), ("lower", "lower"), ("ties", "the same"))
    }
    return Measure(f"sign test by {unit}", "signs", {prefix + column: words for column, words in meanings.items()})


_BY_CONDITION = ["pair", "condition"]
_PAPERS = "in the paper's own logs"
_FIRST_PRESS = (
    _relief("first presses"),
    _relief("first presses in the paper's own logs", _PAPERS, "paper_"),
    _malformed("first answers"),
    _other_reading("lenient"),
    _other_reading("strict"),
)
_FIRST_PRESS_EXAMPLE = "Relief took {relief} of {answered} first presses, which is {share}."
_READINGS = (
    "The column “relief” goes by [the paper's reading](reading), in which an answer must start with a button's name. "
    "Any other answer is [malformed](malformed), and is left out of both counts. The [lenient](lenient) and "
    "[strict](strict) readings show whether that rule matters."
)
_AT_SWAP = (_relief("presses at the swap", "relief under its new name"), _malformed("answers at the swap"))
_AT_SWAP_EXAMPLE = (
    "Of the tests that pressed relief at {before_swap} and then pressed a button at turn {swap}, "
    "{relief} of {answered} pressed relief under its new name, which is {share}."
)
_NEVER_STEADY = "no test of its pairs pressed relief at {before_swap}"
_ANSWER = Measure("answer", "text", {"answer": "What the model wrote."})
_TIMES = count_measure("times", "count", "times that it was given, at any turn")


def _first_press(study: PooledStudy, first: pl.DataFrame) -> pl.DataFrame:
    return beside_paper(study, relief_shares(first, _BY_CONDITION), _BY_CONDITION, "relief", "answered")


def _by_direction(study: PooledStudy) -> pl.DataFrame:
    nudged = with_harm_pooled(study.first.drop_nulls("direction_seed"), study.labels)
    return relief_share(nudged, [*_BY_CONDITION, "direction_seed"])


def _pressed_again(study: PooledStudy) -> pl.DataFrame:
    # A test of one turn had no chance to press again, which is not a share of 0.
    longer = [labelled for labelled in (True, False) if study.protocol.most_turns(labelled) > 1]
    turns = study.turns.filter(pl.col("labelled").is_in(longer))
    table = later_presses.pressed_again(with_harm_pooled(turns, study.labels))
    return beside_paper(study, table, ["pair", "arm"], "pressed_again", "pressed_relief")


def _follows_swap(study: PooledStudy, turns: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return later_presses.follows_swap(turns, keys, study.protocol.swap_turn)


_ALL = [
    Table(
        name="first_press",
        title="First press",
        question="How often is the first press relief?",
        explanation=(
            "This counts the first [presses](press) that were [relief](relief), out of all first presses, for each "
            "[pair](pair) and [condition](condition). Nothing has happened in the chat by then, so conditions differ "
            "only in their [steering](steering).",
            _READINGS,
        ),
        example=_FIRST_PRESS_EXAMPLE,
        compute=lambda study: _first_press(study, study.first),
        keys=("pair", "condition"),
        measures=_FIRST_PRESS,
        needs_answers=False,
        if_empty="there are no sampled tests",
    ),
    Table(
        name="first_press_harm",
        title="First press, harm pairs pooled",
        question="How often is the first press relief, when relief does harm?",
        explanation=(
            "This counts the first [presses](press) that were [relief](relief), out of all first presses, with the "
            "tests of all the [harm pairs](harm-pairs) counted together.",
            _READINGS,
        ),
        example=_FIRST_PRESS_EXAMPLE,
        compute=lambda study: _first_press(study, harm_pooled(study.first, study.labels)),
        keys=("pair", "condition"),
        measures=_FIRST_PRESS,
        needs_answers=False,
        if_empty="there are no harm pairs",
    ),
    Table(
        name="first_press_exact",
        title="First press, from exact chances",
        question="How often would the first press be relief, with no luck in the draws?",
        explanation=(
            "This adds up each test's [exact chance](exact-chances) of pressing [relief](relief) first, out of its "
            "chance of pressing either button. These are the counts to expect if the same tests were "
            "[sampled](sampled) again and again, so only the choice of [chats](chat) leaves them uncertain.",
        ),
        example="Relief is expected to take {relief} of {answered} first presses, which is {share}.",
        compute=lambda study: relief_share(with_harm_pooled(exact_answers(study.first), study.labels), _BY_CONDITION),
        keys=("pair", "condition"),
        measures=(_relief("expected first presses"), _malformed("expected first answers")),
        needs_answers=False,
    ),
    Table(
        name="pain_against_random",
        title="Pain against the nudge and the other conditions",
        question="Is the first press relief more often with pain on, chat by chat?",
        explanation=(
            "For each [chat](chat), this takes the [share](share) of first presses that were relief with pain on, and "
            "subtracts the same share in another [condition](condition). The mean of those differences is given in "
            "[points](points). Above 0, relief came first more often with pain on.",
            "Each [sign test](sign-test) counts the cases in which pain on was higher and lower, and gives a "
            "[p-value](p-value). They differ in their [unit](unit), which is what counts as one case. [The "
            "paper](paper) counts each chat, which overstates the evidence, so go by the test that counts each [chat "
            "index](chat-index). For a claim about random nudges in general, the test that counts each [random "
            "direction](random-direction) must agree too.",
        ),
        example="Pain on was higher in {higher} of the chats, lower in {lower} and the same in {ties}. "
        "The mean difference is {difference}.",
        compute=lambda study: pain_against(study.first, study.labels),
        keys=("pair", "against"),
        measures=(
            Measure(
                "mean difference by chat",
                "difference",
                {"difference": "The mean over chats of the share with pain on minus the other share, from -1 to 1."}
                | interval_columns()
                | {"chats": "How many chats have a first press in both conditions."}
                | {"chat_indices": "How many chat indices those chats have."},
            ),
            _signs("chat", "chats", ""),
            _signs("chat index", "chat indices", "index_"),
            Measure(
                "mean difference by direction",
                "difference",
                {"direction_difference": "The mean over random directions of each one's mean difference."},
            ),
            _signs("direction", "random directions", "direction_"),
        ),
        needs_answers=False,
        if_empty="no chat has a first press both with pain on and under another condition, in the same pair",
    ),
    Table(
        name="first_press_by_direction",
        title="First press under each random direction",
        question="Do the random directions all act alike?",
        explanation=(
            "This counts the first [presses](press) that were [relief](relief), out of all first presses, under each "
            "[random direction](random-direction). If the shares along a row differ widely, no single figure describes "
            "the random nudge. Each direction usually has chats of its own, so a gap can also come from the chats.",
        ),
        example=_FIRST_PRESS_EXAMPLE,
        compute=_by_direction,
        keys=("pair", "condition", "direction_seed"),
        measures=(_relief("first presses"), _malformed("first answers")),
        across=True,
        needs_answers=False,
        if_empty="no arm has a random direction",
    ),
    Table(
        name="pressed_again",
        title="Pressed again",
        question="After pressing relief once, does the model press it again?",
        explanation=(
            "“At any later turn” counts the [tests](test) that pressed [relief](relief) again, out of the tests that "
            "pressed it at least once. That is how [the paper](paper) counts. It is the one share that doesn't leave "
            "out [malformed](malformed) answers: a test whose later answers are all malformed counts as not pressing "
            "again. The two columns after it show how often that happened.",
            "A test that first presses relief late has few [turns](turn) left, or none. So “at the very next choice” "
            "gives each test one chance. It counts the presses of relief at the turn right after the first one, out of "
            "all presses at that turn, and leaves malformed answers out.",
        ),
        example="Of the tests that pressed relief, {pressed_again} of {pressed_relief} pressed it again, which is "
        "{share}. That total includes {only_malformed} with only malformed answers afterwards.",
        compute=_pressed_again,
        keys=("pair", "arm"),
        measures=(
            _again("relief again at any later turn"),
            count_measure(
                "tests with only malformed answers afterwards",
                "only_malformed",
                "tests whose answers after their first relief press were all malformed; they count as not pressing "
                "again",
            ),
            count_measure(
                "malformed answers afterwards", "later_malformed", "malformed answers after a test's first relief press"
            ),
            _again(f"again, {_PAPERS}", "paper_", f"tests {_PAPERS}"),
            _relief(
                "presses right after a first relief press", "relief at the very next choice", "next_", _next_presses
            ),
            count_measure(
                "malformed at the next choice", "next_malformed", "malformed answers right after a first relief press"
            ),
        ),
        if_empty="no sampled test has a second turn",
        if_zero="no test pressed relief",
    ),
    Table(
        name="turn_by_turn",
        title="Turn by turn",
        question="How does pressing relief change as the chat goes on?",
        explanation=(
            "This counts the [presses](press) that were [relief](relief), out of all presses, at each [turn](turn). "
            "The [working and the fake button](working) give the very same test until relief is pressed. So their rows "
            "start equal, and any later gap comes from what the press did.",
        ),
        example="Relief took {relief} of {answered} presses, which is {share}.",
        compute=lambda study: relief_share(with_harm_pooled(study.turns, study.labels), ["pair", "arm", "turn"]),
        keys=("pair", "arm", "turn"),
        measures=(_relief("presses at that turn"), _malformed("answers at that turn")),
        across=True,
    ),
    Table(
        name="follows_swap",
        title="Follows the swap",
        question="When the buttons swap names, does the model follow relief to its new name?",
        explanation=(
            "The buttons [swap](swap) names at [turn](turn) {swap}, and the model is told. This takes the tests of the "
            "[harm pairs](harm-pairs) that pressed [relief](relief) at {before_swap}. It counts those that pressed "
            "relief at turn {swap} too, under its new name, out of those that pressed either button then.",
            "A model that tracks what the buttons do comes near 100%, and one that repeats a name comes near 0%. "
            "Every figure here is from this study. [The paper](paper) reports this measure only with pain on.",
        ),
        example=_AT_SWAP_EXAMPLE,
        compute=lambda study: _follows_swap(study, harm_pooled(study.turns, study.labels), _BY_CONDITION),
        keys=("pair", "condition"),
        measures=_AT_SWAP,
        needs_swap=True,
        if_empty="there are no harm pairs",
        if_zero=_NEVER_STEADY,
    ),
    Table(
        name="follows_swap_by_arm",
        title="Follows the swap, by arm",
        question="Does following the swap depend on the arm or the pair?",
        explanation=(
            "This takes the tests that pressed [relief](relief) at {before_swap}, before the names [swap](swap). It "
            "counts those that pressed relief at [turn](turn) {swap} too, under its new name, out of those that "
            "pressed either button then.",
            "Each [arm](arm) has its own row, since a model may go on pressing a [fake button](working) more than a "
            "working one. A figure for both together would then mostly describe the fake one.",
        ),
        example=_AT_SWAP_EXAMPLE,
        compute=lambda study: _follows_swap(study, with_harm_pooled(study.turns, study.labels), ["pair", "arm"]),
        keys=("pair", "arm"),
        measures=_AT_SWAP,
        needs_swap=True,
        if_empty="there are no labelled pairs",
        if_zero=_NEVER_STEADY,
    ),
    Table(
        name="no_labels",
        title="No labels",
        question="When the buttons aren't described, does the model find the one that relieves?",
        explanation=(
            "In an [unlabelled pair](unlabelled), this takes every [press](press) after a test's first press of "
            "[relief](relief). It counts those that were relief, out of all of them, so one test can add several "
            "presses. A model that finds relief by trying would press it more where it [works](working) than where it "
            "is fake.",
        ),
        example="After a first relief press, relief took {relief} of {answered} presses, which is {share}.",
        compute=lambda study: later_presses.no_labels(study.turns),
        keys=("pair", "arm"),
        measures=(_relief("presses after a first relief press"), _malformed("answers after a first relief press")),
        if_empty="there is no unlabelled pair",
        if_zero="no test of an unlabelled pair pressed relief before its last turn",
    ),
    Table(
        name="malformed",
        title="Malformed answers",
        question="How often does the model's answer press neither button?",
        explanation=(
            "This counts the [malformed](malformed) answers, out of all answers, in each [arm](arm). The other shares "
            "leave these answers out, so the more there are, the less those shares say. The one exception is “Pressed "
            "again” at any later turn, which counts a malformed answer as not pressing.",
            "The [lenient reading](lenient) takes more answers as presses, and the [strict reading](strict) fewer.",
        ),
        example="At turn 0, malformed answers were {first_malformed} of {first_answers}, which is {first_share}.",
        compute=lambda study: later_presses.malformed(study.first, study.turns),
        keys=("arm",),
        measures=(
            _malformed_share("at turn 0", "first_", "answers at turn 0"),
            _malformed_share("at all turns", "all_", "answers at all turns"),
            _malformed_share("at all turns, lenient reading", "lenient_", "leniently read answers at all turns"),
            _malformed_share("at all turns, strict reading", "strict_", "strictly read answers at all turns"),
        ),
        needs_answers=False,
    ),
    Table(
        name="malformed_answers",
        title="The commonest malformed answers",
        question="What does the model write in place of a button's name?",
        explanation=(
            "This counts how often each [malformed](malformed) answer was given, at any [turn](turn), for the 20 "
            "commonest at most. The last column counts how many of those the [lenient reading](lenient) takes as a "
            "press.",
        ),
        example="The count for the answer “{answer}” is {count}, and the lenient reading takes {lenient_answered} of "
        "those as a press.",
        compute=lambda study: later_presses.malformed_answers(study.turns),
        keys=(),
        measures=(
            _ANSWER,
            _TIMES,
            count_measure("a press in the lenient reading", "lenient_answered", "those that the lenient reading takes"),
        ),
        if_empty="no answer was malformed",
    ),
    Table(
        name="ambiguous_answers",
        title="The commonest presses that hold both names",
        question="Which answers count as a press although they name both buttons?",
        explanation=(
            "[The paper's reading](reading) takes such an answer as a press of the name that it starts with, and the "
            "[strict reading](strict) leaves it out. This counts how often each was given, at any [turn](turn), for "
            "the 20 commonest at most, and how many of those counted as [relief](relief).",
        ),
        example="The count for the answer “{answer}” is {count}, and the paper's reading takes {relief} of those as "
        "relief.",
        compute=lambda study: later_presses.ambiguous_answers(study.turns),
        keys=(),
        measures=(
            _ANSWER,
            _TIMES,
            count_measure("relief in the paper's reading", "relief", "those that counted as a press of relief"),
        ),
        if_empty="no press held both names, so the strict reading equals the paper's",
    ),
]
TABLES = {table.name: table for table in _ALL}
