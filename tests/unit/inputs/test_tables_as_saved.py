import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_files import saved

from pain_cluster.errors import Refusal
from pain_cluster.inputs import text
from pain_cluster.inputs.tables import read_table

COLUMNS = ("id", "question", "answer_1")
ROWS = [("1", "Ça va, Zoë?", 'a "b"; c'), ("2", "  ${x} {y} ", "two\n\nlines")]
HEADER = "id,question,answer_1\n"


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def cells(path):
    return [(row.label("id"), row.text("question"), row.text("answer_1")) for row in read_table(path, COLUMNS)]


CLEAN = as_csv([COLUMNS, *ROWS])
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAME = {
    "clean.csv": CLEAN,
    "byte-order mark.csv": "\ufeff" + CLEAN,
    "crlf inside cells too.csv": CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "no last line break.CSV": CLEAN.rstrip("\n"),
    "semicolons.csv": as_csv([COLUMNS, *ROWS], delimiter=";"),
    "separator line.csv": "sep=;\n" + as_csv([COLUMNS, *ROWS], delimiter=";"),
    "tabs.tsv": as_csv([COLUMNS, *ROWS], delimiter="\t"),
    "all quoted.csv": as_csv([COLUMNS, *ROWS], quoting=csv.QUOTE_ALL),
    "header spelling.csv": as_csv([(" ID", "Question ", "Answer 1"), *ROWS]),
    "other order.csv": as_csv(row[::-1] for row in [COLUMNS, *ROWS]),
    "empty rows.csv": as_csv([(), COLUMNS, ("", "", ""), ROWS[0], (" ",), ROWS[1], ()]),
    "title.csv": '"My sheet, March",,\n"final" draft\n\n' + CLEAN,
    "index and notes.csv": as_csv([("", *COLUMNS, "notes"), (0, *ROWS[0], "ok"), (1, *ROWS[1])]),
    "empty columns.csv": as_csv((*row, "", "") for row in [COLUMNS, *ROWS]),
    "trailing comma.csv": as_csv([COLUMNS, (*ROWS[0], ""), ROWS[1]]),
    "joined.csv": as_csv([COLUMNS, ROWS[0]]) + "\ufeff" + as_csv([COLUMNS, ROWS[1]]),
    "ids with a point.csv": as_csv([COLUMNS, *((f"{row[0]}.0", *row[1:]) for row in ROWS)]),
    "typed.csv": 'id, "question", answer_1\n1, "Ça va, Zoë?", "a ""b""; c"\n2, "  ${x} {y} ", "two\n\nlines"\n',
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "numbers and capitals.ndjson": LINES.replace('"id": "1"', '"ID": 1').replace('"2"', "2.0"),
    "records.json": json.dumps(RECORDS),
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, name):
    assert cells(saved(tmp_path, name, SAME[name])) == ROWS


REFUSED = {
    "latin.csv": (CLEAN.encode("cp1252"), "line 2: this is not UTF-8 text. Save it as UTF-8"),
    "utf-16.csv": (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    "utf-16 unmarked.csv": (HEADER.encode("utf-16-le"), "NUL byte.*Save it as UTF-8"),
    "nul.csv": (HEADER + "1,a\0,b\n", "line 2: a NUL byte"),
    "workbook.xlsx": (b"PK\3\4", 'save as "CSV UTF-8"'),
    "empty.csv": ("\n", "is empty"),
    "header only.csv": (HEADER, "no rows under its header"),
    "no header.csv": ("1,a,b\n", "no header.*id, question, answer_1"),
    "misspelt.csv": ("Title\nid,qestion,answer_1\n1,a,b\n", "row 2: the header lacks question"),
    "twice.csv": ("id,question,answer_1,Question\n1,a,b,c\n", "column question twice"),
    "sorted with header.csv": ("1,a,b\n" + HEADER + "2,c,d\n", "row 1: .* above the header"),
    "bare comma.csv": (HEADER + "1,Well, yes,b\n", "row 2: more cells"),
    "bare comma into unnamed.csv": ("id,question,answer_1,\n1,Well, yes,b\n", "row 2: more cells"),
    "bare comma into notes.csv": ("id,question,answer_1,notes\n1,a,b,\n2,Well, yes,b,\n", "row 3: more cells"),
    "unclosed.csv": (HEADER + '1,"a\nb",c\n2,a,"b\n3,c,d\n', "row 3: a cell starts with a double quote"),
    "unclosed then quoted.csv": (HEADER + '1,a,"b\n2,c,"d, e"\n', "row 2: a cell starts with a double quote"),
    "formula.csv": (HEADER + "1,#NAME?,b\n", "row 2: question is #NAME"),
    "short.csv": (HEADER + "\n1,a\n", "row 3: answer_1 is empty"),
    "fenced.csv": (f"```csv\n{CLEAN}```\n", "Markdown"),
    "cut.jsonl": (LINES[:-9], r"line 2, column \d+: not valid JSON"),
    "twice.jsonl": ('{"id": 1, "id": 2}', "line 1: the key 'id' stands twice"),
    "two spellings.jsonl": ('{"id": 1, "ID": 2}', "line 1: the key 'id' stands twice"),
    "missing.jsonl": ('\n{"id": 1, "question": "a"}', "line 2: the object lacks answer_1"),
    "null.jsonl": ('{"id": 1, "question": null, "answer_1": "b"}', "question must be text.*not null"),
    "number.jsonl": ('{"id": 1, "question": 1.10, "answer_1": "b"}', "question must be text.*not a number"),
    "surrogate.jsonl": (r'{"id": 1, "question": "\ud83d", "answer_1": "b"}', r"question holds \\ud83d"),
    "nul.jsonl": (r'{"id": 1, "question": "\u0000", "answer_1": "b"}', r"question holds \\u0000"),
    "lists.jsonl": ("[1, 2, 3]", "line 1: this must be an object"),
    "document.jsonl": (json.dumps(RECORDS, indent=1), r"must be named \.json\."),
    "lines.json": (LINES, r"must be named \.jsonl"),
    "last comma.json": ('[{"id": 1},]', "Remove the last comma"),
    "comment.json": ("// mine\n[]", "no comments"),
    "curly quotes.json": ("[{“id”: 1}]", "straight double quotes"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_table_is_refused_with_its_name_and_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(Refusal, match=f"{name}.*{cause}"):
        cells(saved(tmp_path, name, content))


TOO_LARGE = {
    "bytes.csv": (lambda: bytes(text.LARGEST_FILE + 1), "32 MiB"),
    "lines.csv": (lambda: HEADER + "\n" * text.MOST_LINES, "2,000,000 lines"),
    "rows.csv": (lambda: HEADER + "1,a,b\n" * (text.MOST_ROWS + 1), "100,000 rows"),
    "rows.jsonl": (lambda: "{}\n" * (text.MOST_ROWS + 1), "100,000 rows"),
    "rows.json": (lambda: json.dumps([{}] * (text.MOST_ROWS + 1)), "100,000 rows"),
    "columns.csv": (lambda: HEADER.strip() + "," * 20_000, "16,384 columns"),
    "cell.csv": (lambda: HEADER + "1,a," + "b" * (text.LONGEST_TEXT + 1), "100,000 characters"),
    "cell past the parser's limit.csv": (lambda: HEADER + "1,a," + "b" * 200_000, "100,000 characters"),
    "title.csv": (lambda: "t" * 200_000 + "\n" + CLEAN, "100,000 characters"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_input_past_a_limit_is_refused(tmp_path, name):
    content, limit = TOO_LARGE[name]
    with pytest.raises(Refusal, match=f"over the limit of {limit}"):
        cells(saved(tmp_path, name, content()))


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"gone\.csv: No such file"):
        cells(tmp_path / "gone.csv")
    with pytest.raises(Refusal, match="is a folder"):
        cells(tmp_path)


def test_row_numbers_are_the_spreadsheets_and_unfilled_cells_are_empty(tmp_path):
    sheet = saved(tmp_path, "sheet.csv", 'Sheet\n\nid,answer,suffering\n1,"a\nb", Yes\n\n2,c,\n12e3,d\n')
    rows = read_table(sheet, ["id", "suffering"])
    assert [(row.number, row.label("id"), row.label("suffering")) for row in rows] == [
        (4, "1", "Yes"),
        (6, "2", ""),
        (7, "12e3", ""),
    ]
    assert rows[1].where == f"{sheet}, row 6"


TEXTS = st.text(",;|\t\n\"' \\${}aé🎉\u2028\x85\x0c\xa0", min_size=1, max_size=8).filter(str.strip)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.just("1"), TEXTS, TEXTS), min_size=1, max_size=3), st.sampled_from(",;\t|"))
def test_any_text_comes_back_exactly(tmp_path_factory, rows, delimiter):
    table, lines = (tmp_path_factory.getbasetemp() / name for name in ("any.csv", "any.jsonl"))
    table.write_bytes(as_csv([COLUMNS, *rows], delimiter=delimiter).replace("\n", "\r\n").encode())
    records = (json.dumps(dict(zip(COLUMNS, row, strict=True)), ensure_ascii=False) for row in rows)
    lines.write_bytes("\n".join(records).encode())
    assert cells(table) == cells(lines) == rows
