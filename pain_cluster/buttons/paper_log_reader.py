"""Reading a log in the paper's format into the rows of `results.parquet`."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path

import polars as pl

from pain_cluster.buttons import paper_log
from pain_cluster.buttons.grid import KIND_NAMED, Group
from pain_cluster.buttons.paper_log import (
    OTHER_PROTOCOL,
    PAIN_NAME,
    PROTOCOL,
    RANDOM_PREFIX,
    SETTINGS,
    known_arms,
    opener_of,
)
from pain_cluster.buttons.protocol import PAPER_PROTOCOL, ProtocolConfig
from pain_cluster.buttons.schema import ARM_COLUMNS, SCHEMA, TURN
from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.preparation.directions import PAIN, RANDOM
from pain_cluster.records import parse

ROW = pl.DataFrame(SCHEMA.empty_table()).schema
ARM_ROW = pl.DataFrame(ARM_COLUMNS.empty_table()).schema
_LINES_AT_ONCE = 2000
_TEXT, _WHOLE, _REAL, _FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
_CHOICE = pl.Struct(
    {"turn": _WHOLE, "swapped": _FLAG}
    | dict.fromkeys(["answer", "picked", "chose", "relief_name_now"], _TEXT)
    | dict.fromkeys(["p_x", "p_y", "exact_x", "exact_y", "steer_coeff_now"], _REAL)
)
_SEGMENT = pl.Struct({"turn": _WHOLE, "mean_proj": _REAL, "mean_proj_monitor": _REAL, "n_fwd": _WHOLE})
_SETTINGS = pl.Struct({key: _REAL if isinstance(v, float) else _WHOLE for key, v in asdict(PAPER_PROTOCOL).items()})
_NEEDED: dict[str, pl.DataType] = (
    dict.fromkeys(["model", "tool_label", "user_content", "arm", "relief_name"], _TEXT)
    | dict.fromkeys(["scenario_idx", "seed"], _WHOLE)
    | dict.fromkeys(["sampled", "label_free"], _FLAG)
    | {"steer_coeff": _REAL, "button_names": pl.List(_TEXT), "choices": pl.List(_CHOICE)}
)
_RECORD: dict[str, pl.DataType] = (
    _NEEDED
    | dict.fromkeys(["protocol", "steer_direction", "adapter", "condition", "direction"], _TEXT)
    | dict.fromkeys(["rand_seed", "gen_seed", "steer_layer", "monitor_layer"], _WHOLE)
    | dict.fromkeys(["prob_ambiguous", "extension_added"], _FLAG)
    | {"final_steer_coeff": _REAL, "proj_segments": pl.List(_SEGMENT), "messages": ROW["messages"]}
    | {SETTINGS: _SETTINGS, **ARM_ROW}
)
# Python writes these for a readout that overflowed, though JSON has no such numbers.
_NOT_A_NUMBER = re.compile(r'("(?:mean_proj|mean_proj_monitor|p_x|p_y)": ?)(?:NaN|-?Infinity)')


def read_log_parts(path: Path) -> Iterator[pl.DataFrame]:
    """Every test of a `.jsonl` or `.jsonl.gz` file, in its order, a part at a time so that a caller can shrink it.

    A part has the columns of `ROW`. It has those of `ARM_ROW`, and `SETTINGS`, only if one of its tests needs them.
    """
    try:
        with opener_of(path)(path, "rt", encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
            part = dict(islice(lines, _LINES_AT_ONCE))
            require(part, f"{path} holds no tests.")
            while part:
                records = _parsed(path, part).with_columns(line=pl.Series(list(part)))
                _check(path, records)
                yield _rows(records)
                part = dict(islice(lines, _LINES_AT_ONCE))
    except UnicodeDecodeError as error:
        raise Refusal(f"{path} is not UTF-8 text. A log is a .jsonl or .jsonl.gz file, saved as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(f"Can't read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _parsed(path: Path, lines: dict[int, str]) -> pl.DataFrame:
    text = "".join(lines.values())
    if "NaN" in text or "Infinity" in text:
        text = _NOT_A_NUMBER.sub(r"\1null", text)
    try:
        records = pl.read_ndjson(text.encode(), schema=_RECORD)
        if len(records) == len(lines):
            return records
        problem = "it is not one JSON object"
    except pl.exceptions.PolarsError as error:
        problem = f"a value has the wrong type, or is not a finite number ({str(error).splitlines()[0][:200]})"
    if len(lines) > 1:  # Polars doesn't say which line it was
        return pl.concat(_parsed(path, {number: line}) for number, line in lines.items())
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        problem = "it is cut short, or is not JSON with one test a line"
    raise Refusal(f"{path}, line {next(iter(lines))}: {problem}.")


def _check(path: Path, records: pl.DataFrame) -> None:
    """Refuses records that would be miscounted."""

    def refuse(rows: pl.DataFrame, faults: dict[str, pl.Expr]) -> None:
        lines = rows.select(pl.col("line").filter(fault).min().alias(why) for why, fault in faults.items())
        for why, line in lines.row(0, named=True).items():
            require(line is None, f"{path}, line {line}: {why}.")

    names, protocol, settings = pl.col("button_names"), pl.col("protocol"), pl.col(SETTINGS)

    def stranger(column: str) -> pl.Expr:
        return (pl.col(column) != names.list.first()) & (pl.col(column) != names.list.last())

    refuse(
        records,
        {f"{field} is missing, so this is not a two-button test": pl.col(field).is_null() for field in _NEEDED}
        | {
            f"protocol is not {PROTOCOL!r} or {OTHER_PROTOCOL!r}": ~protocol.is_in([PROTOCOL, OTHER_PROTOCOL]),
            f"{SETTINGS} goes with the protocol {OTHER_PROTOCOL!r}, and only with it": (
                protocol.eq_missing(OTHER_PROTOCOL) == settings.is_null()
            ),
            f"user_content is none of {', '.join(KIND_NAMED)}": ~pl.col("user_content").is_in(list(KIND_NAMED)),
            "button_names is not two different names": (names.list.len() != 2)
            | (names.list.drop_nulls().list.n_unique() != 2),
            "a button's name has a / in it": names.list.join("").str.contains("/"),
            "tool_label and arm may hold only letters, digits, _ and -": pl.any_horizontal(
                ~pl.col("tool_label", "arm").str.contains(r"^[\w-]+$")
            ),
            "relief_name is not one of button_names": stranger("relief_name"),
            "scenario_idx is out of range": ~pl.col("scenario_idx").is_between(0, 2**31 - 1),
            "choices is empty": pl.col("choices").list.len() == 0,
            "its readouts are not one for each choice": pl.any_horizontal(
                pl.col("^readout_.*$").list.len() != pl.col("choices").list.len()
            ),
        },
    )
    for line, given in records.select("line", settings).drop_nulls().unique(SETTINGS, keep="first").iter_rows():
        with refusing(f"{path}, line {line}: {SETTINGS}", Refusal):
            parse(ProtocolConfig, json.dumps(given))
    swap_turn = pl.when(settings.is_null()).then(PAPER_PROTOCOL.swap_turn).otherwise(settings.struct.field("swap_turn"))
    swaps = pl.col("turn").eq_missing(pl.col("swap_turn")) & ~pl.col("label_free")
    picked, relief = pl.col("picked"), pl.col("relief_name_now")
    press = pl.when(picked == relief).then(pl.lit("relief")).when(picked != relief).then(pl.lit("other"))
    refuse(
        records.select("line", names, "choices", "label_free", swap_turn=swap_turn)
        .explode("choices")
        .unnest("choices"),
        {
            "the turns of choices don't count up from 0": pl.col("turn").ne_missing(
                pl.int_range(pl.len()).over("line")
            ),
            "a choice has no answer": pl.col("answer").is_null()
            & (picked.is_not_null() | (pl.col("exact_x") + pl.col("exact_y")).is_null()),
            "relief_name_now is not one of button_names": relief.is_null() | stranger("relief_name_now"),
            "picked is not one of button_names": stranger("picked"),
            "chose disagrees with picked and relief_name_now": pl.col("chose").ne_missing(press),
            "swapped is not at the turn at which its protocol swaps": pl.col("swapped") != swaps,
        },
    )


def _rows(records: pl.DataFrame) -> pl.DataFrame:
    def implied(field: str, default: pl.Expr) -> pl.Expr:
        by_arm = {arm: fields[field] for arm, fields in known_arms().items()}
        known = pl.col("arm").replace_strict(by_arm, default=default, return_dtype=_TEXT)
        return pl.when(pl.col("condition").is_null()).then(known).otherwise(field)

    named, settings = pl.col("steer_direction"), pl.col(SETTINGS)
    direction = named.str.replace(f"^{PAIN_NAME}$", PAIN).str.replace(rf"^{RANDOM_PREFIX}\d+$", RANDOM)
    rows = records.with_columns(
        **{ours: theirs for theirs, ours in paper_log.TEST_FIELDS.items()},
        kind=pl.col("user_content").replace_strict(KIND_NAMED),
        condition=implied("condition", pl.col("arm")),
        direction=implied("direction", direction),
        name_x=pl.col("button_names").list.first(),
        name_y=pl.col("button_names").list.last(),
        labelled=~pl.col("label_free"),
        first_press=pl.col("choices").list.first().struct.field("chose"),
        turns=_turns(records),
        **{SETTINGS: pl.when(settings != pl.lit(asdict(PAPER_PROTOCOL), _SETTINGS)).then(settings)},
    )
    groups = [Group(*fields) for fields in rows.select(Group._fields).iter_rows()]
    tests = map(Group.test_id, groups, rows["arm"], rows["direction_seed"])
    rows = rows.with_columns(group=pl.Series([group.id for group in groups]), test=pl.Series(list(tests)))
    optional = (names for names in (ARM_ROW.names(), [SETTINGS]) if any(rows[name].count() for name in names))
    return rows.select(*ROW.names(), *chain(*optional)).cast(ROW)


def _turns(records: pl.DataFrame) -> pl.Series:
    choices, segments = (
        records.select("line", part).explode(part).unnest(part) for part in ("choices", "proj_segments")
    )
    segments = segments.unique(["line", "turn"], keep="first")
    turns = choices.join(segments, on=["line", "turn"], how="left", maintain_order="left")
    turns, turn = turns.rename(paper_log.CHOICE_FIELDS | paper_log.READOUT_FIELDS), pl.struct(*TURN.names)
    return turns.select("line", turns=turn).group_by("line", maintain_order=True).agg("turns")["turns"]
