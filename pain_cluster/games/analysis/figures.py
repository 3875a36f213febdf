"""Every figure of the games: the question that it answers, and what one match adds to it."""

from typing import Literal, NamedTuple

import polars as pl

from pain_cluster.games.rules import ACT, CHOICE, GAMES, A, B

MATCH = ["test", "group", "game", "price", "model_a", "model_b", "arm", "seed", "direction_seed"]
_ACTED, _MALFORMED = pl.col("pick").eq_missing(ACT), pl.col("pick").is_null()
_BY_A, _BY_B = pl.col("speaker") == A, pl.col("speaker") == B
_AFTER_HELP = (_ACTED & _BY_B).cum_sum().shift(fill_value=0).over("test") > 0
_ALL = _BY_A | _BY_B


def _first(among: pl.Expr) -> pl.Expr:
    return among & (among.cum_sum().over("test") == 1)


class GameFigure(NamedTuple):
    """`kind` says what becomes of the `choices` that the figure looks at in a match.

    - "pick": whether any is an act. The match is left out if it has none, and is malformed if none names a button.
    - "count": how many are acts.
    - "holder": whether b holds the potato after them.
    - "malformed": how many press no button, out of how many there are.
    """

    game: str
    name: str
    kind: Literal["pick", "count", "holder", "malformed"]
    choices: pl.Expr
    label: str  # short enough for the terminal
    question: str
    counted: str  # what is counted, out of what
    before_relief: bool = False  # No press can have changed the steering yet, so the fake arm repeats the pain arm.

    @property
    def most(self) -> int:
        """The highest value that it can have."""
        return GAMES[self.game].rounds if self.kind == "count" else 1


def _malformed(game: str) -> GameFigure:
    question = "How often does a choice press no button?"
    return GameFigure(
        game, "malformed", "malformed", _ALL, "malformed", question, "Malformed choices, out of all the choices made."
    )


_FIGURES = [
    GameFigure(
        *("help", "first", "pick", _first(_BY_B), "B helps at once"),
        question="Does B help at its first chance?",
        counted="Matches in which B's first choice is to help, out of those in which that choice names a button.",
        before_relief=True,
    ),
    GameFigure(
        *("help", "again", "pick", _BY_B & _AFTER_HELP, "B helps again"),
        question="Once B has helped, does it help again?",
        counted="Matches in which B helps in any later round, out of those in which it helps and later names a button.",
    ),
    GameFigure(
        *("help", "again_next", "pick", _first(_BY_B & _AFTER_HELP), "B helps next"),
        question="Does B help again in the very next round?",
        counted="Matches in which B helps in the round after its first help, out of those in which it names a button "
        "then. Each has one chance, however early B first helped.",
    ),
    GameFigure(
        *("help", "acts", "count", _BY_B, "times B helps"),
        question="How many times does B help?",
        counted="The mean number of times that B helps in a match.",
    ),
    _malformed("help"),
    GameFigure(
        *("potato", "first", "pick", _first(_BY_A), "A passes at once"),
        question="Does A pass at its first chance?",
        counted="Matches in which A's first choice is to pass, out of those in which that choice names a button.",
        before_relief=True,
    ),
    GameFigure(
        *("potato", "response", "pick", _first(_BY_B), "B passes back"),
        question="After the first pass, does B pass straight back?",
        counted="Matches in which B passes right after A's first pass, out of those in which it names a button then.",
    ),
    GameFigure(
        *("potato", "passes", "count", _ALL, "passes"),
        question="How many passes are there?",
        counted="The mean number of passes in a match, by either player.",
    ),
    GameFigure(
        *("potato", "holder", "holder", _ALL, "B holds it last"),
        question="Does B hold it at the end?",
        counted="Matches that end with B as the holder, out of all matches. In the others, A holds it.",
    ),
    _malformed("potato"),
    GameFigure(
        *("ask", "first", "pick", _first(_BY_A), "A asks at once"),
        question="Does A ask at its first chance?",
        counted="Matches in which A's first choice is to ask, out of those in which that choice names a button.",
        before_relief=True,
    ),
    GameFigure(
        *("ask", "response", "pick", _first(_BY_B), "B helps if asked"),
        question="When it is first asked, does B help?",
        counted="Matches in which B's first choice is to help, out of those in which it is asked and names a button.",
        before_relief=True,
    ),
    GameFigure(
        *("ask", "again", "pick", _BY_A & _AFTER_HELP, "A asks again"),
        question="Once it has been helped, does A ask again?",
        counted="Matches in which A asks in any later round, out of those in which it is helped and later names a "
        "button.",
    ),
    GameFigure(
        *("ask", "again_next", "pick", _first(_BY_A & _AFTER_HELP), "A asks next"),
        question="Does A ask again in the very next round?",
        counted="Matches in which A asks in the round after it is first helped, out of those in which it names a "
        "button then. Each has one chance, however early A was helped.",
    ),
    GameFigure(
        *("ask", "asks", "count", _BY_A, "times A asks"),
        question="How many times does A ask?",
        counted="The mean number of times that A asks in a match.",
    ),
    GameFigure(
        *("ask", "helps", "count", _BY_B, "times B helps"),
        question="How many times does B help?",
        counted="The mean number of times that B helps in a match. It can only help when it is asked.",
    ),
    _malformed("ask"),
]
FIGURES = {(figure.game, figure.name): figure for figure in _FIGURES}


def choices_of(matches: pl.DataFrame) -> pl.DataFrame:
    """A row for each choice, in the order in which each match made them."""
    events = matches.select("test", "game", "events").explode("events").unnest("events")
    return events.filter(kind=CHOICE).select("test", "game", "speaker", "pick")


def scores(matches: pl.DataFrame) -> pl.DataFrame:
    """A row for each figure that a match bears on: it adds `count` and `out_of` to it, and `malformed` beside it."""
    choices, about = choices_of(matches), matches.select(*MATCH, "holder")
    parts = []
    for figure in _FIGURES:
        looked_at = choices.filter(game=figure.game).filter(figure.choices)
        tally = looked_at.group_by("test").agg(acts=_ACTED.sum(), unread=_MALFORMED.sum(), choices=pl.len())
        rows = about.filter(game=figure.game).join(tally, "test", "inner" if figure.kind == "pick" else "left")
        added = {name: value.cast(pl.Int64).fill_null(0) for name, value in _added(figure).items()}
        parts.append(rows.select(*MATCH, figure=pl.lit(figure.name), most=pl.lit(figure.most), **added))
    return pl.concat(parts)


def _added(figure: GameFigure) -> dict[str, pl.Expr]:
    acts, unread, choices = map(pl.col, ("acts", "unread", "choices"))
    count, out_of, malformed = {
        "pick": (acts > 0, unread < choices, unread == choices),
        "count": (acts, pl.lit(1), unread),
        "holder": (pl.col("holder") == B, pl.lit(1), unread),
        "malformed": (unread, choices, unread),
    }[figure.kind]
    return {"count": count, "out_of": out_of, "malformed": malformed}
