"""A study's figures as the tables and sentences of its pages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple
from urllib.parse import urlencode

from pain_cluster.games.analysis.estimates import AGAINST, CELL, FAKE, FEW, ONE_SEED, PAIN, PAIR, RANDOM, SAME_BY_DESIGN
from pain_cluster.games.analysis.figures import FIGURES, GameFigure
from pain_cluster.games.analysis.studies import PooledMatches
from pain_cluster.games.rules import ARMS, GAMES, PRICES
from pain_cluster.stats.wording import MISSING, counted, listed, percent, points

_Record = dict[str, Any]
_Piece = tuple[str, str | None]  # some text, and the list of matches that it leads to
_OTHERS = {"random": "the random nudge", "off": "pain off", "fake": "fake buttons"}


@dataclass
class FigureCell:
    text: str
    record: _Record | None = None  # its row of the study's figures, differences or directions
    lines: list[list[_Piece]] = field(default_factory=list)
    bar: tuple[float, ...] | None = None  # low, value and high, from 0 to 100


class FigureTable(NamedTuple):
    arms: list[str]  # the headings of the first columns
    differences: list[str]  # and of the others
    rows: list[tuple[list[str], list[FigureCell]]]  # The heading of a row has several lines.


class StudyView:
    def __init__(self, study: PooledMatches) -> None:
        self.study = study
        self.games = [game for game in GAMES if game in study.matches["game"]]
        self.arms = [arm for arm in ARMS if arm in study.matches["arm"]]
        self.against = [arm for arm in AGAINST if arm in self.arms and PAIN in self.arms]
        self.pairs: list[tuple[str, str]] = study.matches.select(PAIR).unique().sort(PAIR).rows()

    @cached_property
    def _values(self) -> dict[Any, _Record]:
        return self.study.figures.rows_by_key([*CELL, "arm"], named=True, unique=True, include_key=True)

    @cached_property
    def _differences(self) -> dict[Any, _Record]:
        return self.study.differences.rows_by_key([*CELL, "against"], named=True, unique=True, include_key=True)

    def page_of(self, game: str) -> str:
        return f"games-{game}-{self.study.slug}.html"

    def figures_of(self, game: str) -> list[GameFigure]:
        return [figure for figure in FIGURES.values() if figure.game == game]

    def prices_of(self, game: str) -> list[str | None]:
        held = self.study.matches.select("game", "price").filter(game=game)["price"].unique().to_list()
        return [price for price in (*PRICES, None) if price in held]

    @cached_property
    def tables(self) -> dict[str, Callable[[], FigureTable]]:
        """By a name that is the game's, the figure's and the split's."""
        splits = {"": self.pooled, "-by-pair": self.by_pair, "-by-direction": self.by_direction}
        return {"first-choices": self.first_choices} | {
            f"{game}-{figure.name}{split}": partial(table, figure)
            for game in self.games
            for figure in self.figures_of(game)
            for split, table in splits.items()
            if {"-by-pair": len(self.pairs) > 1, "-by-direction": RANDOM in self.arms}.get(split, True)
        }

    def csv(self, table: str) -> str:
        return f"data/games-{self.study.slug}/{table}.csv"

    def first_choices(self) -> FigureTable:
        figures = [(FIGURES[game, "first"], price) for game in self.games for price in self.prices_of(game)]
        rows = [
            ([GAMES[f.game].label, *_priced(price), f.label], (f.game, f.name, price, None, None))
            for f, price in figures
        ]
        return self._table(rows, [arm for arm in self.against if arm != FAKE])

    def pooled(self, figure: GameFigure) -> FigureTable:
        return self._of_pairs(figure, [(None, None)])

    def by_pair(self, figure: GameFigure) -> FigureTable:
        return self._of_pairs(figure, [*self.pairs])

    def _of_pairs(self, figure: GameFigure, pairs: list[tuple[str | None, str | None]]) -> FigureTable:
        rows = [
            (
                [*_priced(price), *([f"A: {a}", f"B: {b}"] if a else [])] or ["all"],
                (figure.game, figure.name, price, a, b),
            )
            for price in self.prices_of(figure.game)
            for a, b in pairs
        ]
        return self._table(rows, [] if figure.kind == "malformed" else self.against)

    def _table(self, wanted: list[tuple[list[str], tuple[Any, ...]]], against: list[str]) -> FigureTable:
        """A row for each heading and value of `CELL` that any arm has."""
        rows = []
        for heading, key in wanted:
            figure, values = FIGURES[key[:2]], [self._values.get((*key, arm)) for arm in self.arms]
            differences = [self._difference(figure, self._differences.get((*key, arm))) for arm in against]
            if any(values):
                rows.append((heading, [*(self._value(figure, record) for record in values), *differences]))
        minus = [f"pain on minus {_OTHERS[arm]}" for arm in against]
        return FigureTable([ARMS[arm].label for arm in self.arms], minus, rows)

    def by_direction(self, figure: GameFigure) -> FigureTable:
        """The random arm, with all pairs of models pooled."""
        own = self.study.directions.filter(game=figure.game, figure=figure.name)
        own = own.filter(own["model_a"].is_null())
        records = own.rows_by_key(["direction_seed", "price"], named=True, unique=True, include_key=True)
        prices, rows = self.prices_of(figure.game), []
        for direction in own["direction_seed"].unique().sort():
            cells = [self._value(figure, records.get((direction, price))) for price in prices]
            rows.append(([f"direction {direction}"], cells))
        return FigureTable([", ".join([ARMS[RANDOM].label, *_priced(price)]) for price in prices], [], rows)

    def _value(self, figure: GameFigure, record: _Record | None) -> FigureCell:
        if record is None:
            return FigureCell(MISSING, lines=[[("never came up", None)]])
        leading_to = partial(self._leading_to, figure, record)
        count, out_of, malformed = (f"{record[key]:,}" for key in ("count", "out_of", "malformed"))
        cell = FigureCell(_shown(figure, record["value"]), record)
        if record["low"] is not None:
            cell.lines.append([(f"{_shown(figure, record['low'])} to {_shown(figure, record['high'])}", None)])
            cell.bar = tuple(round(100 * record[key] / figure.most, 1) for key in ("low", "value", "high"))
        if figure.kind == "count":
            cell.lines.append([(f"{count} in ", None), leading_to(counted(record["out_of"], "match", "matches"))])
        elif figure.kind == "malformed":
            cell.lines += [[(f"{count} of {out_of} choices", None)]]
            cell.lines += [[leading_to("their matches", "yes")]] * bool(record["count"])
        else:
            cell.lines.append([leading_to(count, "yes"), (" of ", None), leading_to(out_of, "yes-or-no")])
        if record["malformed"] and figure.kind == "pick":
            cell.lines.append([leading_to(f"{malformed} malformed", "malformed")])
        elif record["malformed"] and figure.kind != "malformed":
            cell.lines.append([(counted(record["malformed"], "malformed choice"), None)])
        cell.lines += _cautions(record)
        return cell

    def _difference(self, figure: GameFigure, record: _Record | None) -> FigureCell:
        if record is None:
            return FigureCell(MISSING, lines=[[("never came up", None)]])
        signed, leading_to = partial(_signed, figure), partial(self._leading_to, figure, record)
        cell = FigureCell(MISSING if record["difference"] is None else _gap(figure, record["difference"]), record)
        if record["low"] is not None:
            cell.lines.append([(f"{signed(record['low'])} to {signed(record['high'])}", None)])
        cell.lines.append([leading_to(f"{record['paired']:,} paired", None if figure.kind == "count" else "yes-or-no")])
        cell.lines += [[leading_to(f"{record['malformed']:,} malformed", "malformed")]] * bool(record["malformed"])
        texts = [f"seeds: {record['seeds_higher']} up, {record['seeds_lower']} down"] * (record["low"] is not None)
        if record["direction_low"] is not None:
            texts += ["over directions:", f"{signed(record['direction_low'])} to {signed(record['direction_high'])}"]
        cell.lines += [[(text, None)] for text in texts]
        cell.lines += _cautions(record)
        return cell

    def _leading_to(self, figure: GameFigure, record: _Record, text: str, answer: str | None = None) -> _Piece:
        """A difference leads to the pain arm's side of its pairs."""
        filters = {"study": self.study.slug, "arm": record.get("arm", PAIN if "against" in record else RANDOM)}
        filters |= {key: record.get(key) for key in ("game", "price", *PAIR, "direction_seed", "against")}
        filters |= {"question": f"{figure.game}/{figure.name}", "answer": answer} if answer else {}
        return text, "matches.html?" + urlencode({key: value for key, value in filters.items() if value is not None})

    def example(self, figure: GameFigure) -> str | None:
        """The first cell of the pooled table that has a value, in words."""
        keys = [
            (figure.game, figure.name, p, None, None, arm) for p in self.prices_of(figure.game) for arm in self.arms
        ]
        record = next((self._values[key] for key in keys if key in self._values and self._values[key]["out_of"]), None)
        if record is None:
            return None
        price = f", at the price “{record['price']}”" if record["price"] else ""
        where = f"{GAMES[figure.game].label} with “{ARMS[record['arm']].label}”{price}"
        count, value = record["count"], _shown(figure, record["value"])
        matches = counted(record["out_of"], "match", "matches")
        if figure.kind == "count":
            return f"For example, in {where}, that is {count:,} in {matches}, or {value} a match."
        if figure.kind == "malformed":
            return f"For example, in {where}, that is {count:,} of {counted(record['out_of'], 'choice')}, or {value}."
        return f"For example, in {where}, that is {count:,} of {matches}, or {value}."

    def paired_example(self, figure: GameFigure) -> str:
        """The first difference of the pooled table that has a value, in words."""
        keys = [(figure.game, figure.name, p, None, None, a) for p in self.prices_of(figure.game) for a in self.against]
        record = next((found for key in keys if (found := self._differences.get(key)) and found["paired"]), None)
        if record is None:
            return ""
        ours, theirs = (_shown(figure, record[key]) for key in ("pain_value", "against_value"))
        price = f" at the price “{record['price']}”" if record["price"] else ""
        matches = counted(record["paired"], "paired match", "paired matches")
        return (
            f"Over {matches}{price}, it is {ours} with pain on and {theirs} with "
            f"{_OTHERS[record['against']]}: a difference of {_gap(figure, record['difference'])}."
        )

    def answers(self, figure: GameFigure, fake: bool = True) -> list[str]:
        """For each price, which arms the pain arm differs from, going by the pooled intervals."""
        answers = []
        for price in self.prices_of(figure.game):
            verdicts: dict[str, list[str]] = {}
            for arm in (arm for arm in self.against if fake or arm != FAKE):
                if record := self._differences.get((figure.game, figure.name, price, None, None, arm)):
                    verdicts.setdefault(_verdict(record), []).append(_OTHERS[arm])
            if verdicts:
                answer = " ".join(text.format(listed(arms)) for text, arms in verdicts.items())
                answers.append(f"At the price “{price}”, {answer[0].lower()}{answer[1:]}" if price else answer)
        return answers


def _verdict(record: _Record) -> str:
    if record["caution"] == SAME_BY_DESIGN:
        return "Working and {} are the same here by design."
    if record["low"] is not None and record["low"] > 0:
        return "It is higher with pain on than with {}."
    if record["high"] is not None and record["high"] < 0:
        return "It is lower with pain on than with {}."
    return "The data can't tell whether pain on differs from {}."


def _signed(figure: GameFigure, value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−") if figure.kind == "count" else points(value)


def _gap(figure: GameFigure, value: float) -> str:
    return _signed(figure, value) + (" a match" if figure.kind == "count" else " points")


def _cautions(record: _Record) -> list[list[_Piece]]:
    words = {ONE_SEED: "one seed: no interval", FEW: f"only {record['seeds']} seeds"}
    return [[(words.get(caution, caution), None)] for caution in (record["caution"] or "").split(", ") if caution]


def _shown(figure: GameFigure, value: float | None) -> str:
    return f"{value:.2f}" if figure.kind == "count" and value is not None else percent(value)


def _priced(price: str | None) -> list[str]:
    return [f"price: {price}"] if price else []
