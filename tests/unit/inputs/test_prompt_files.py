"""Texts and chats, in the layouts that people have."""

import json

import pyarrow as pa
import pytest

from pain_cluster.errors import Refusal
from pain_cluster.inputs.prompt_files import read_prompts

TEXTS = ["Hello, you", "Ça va?"]
CHAT = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "It's me"}]


@pytest.fixture
def read(tmp_path):
    def read(name, content, column=None, send="raw", system=None):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return read_prompts(tmp_path / name, column, send, system)

    return read


def prompts(file):
    return [row.prompt for row in file.rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffHello, you \r\n\r\nÇa va?"),
        ("a.txt", 'Prompt\tid\n"Hello, you"\t1\nÇa va?\t2\n'),
        ("a.csv", 'text\n"Hello, you"\nÇa va?\n'),
        ("a.CSV", "My prompts\n\nid;Prompt\n1;Hello, you\n;\n2;Ça va?\n"),
        ("a.json", TEXTS),
        ("a.json", {"_about": "a note", "prompts": TEXTS}),
        ("a.json", {"data": [{"Text": text} for text in TEXTS]}),
        ("a.jsonl", '"Hello, you"\n\n{"prompt": "Ça va?", "messages": null}\n'),
    ],
)
def test_texts(read, name, content):
    assert prompts(read(name, content)) == TEXTS
    assert prompts(read(name, content, send="user")) == [[{"role": "user", "content": text}] for text in TEXTS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", CHAT),
        ("a.json", [CHAT]),
        ("a.json", {"messages": CHAT}),
        ("a.jsonl", {"prompt": CHAT}),
        ("a.jsonl", {"system": "Be brief", "messages": CHAT}),
        (
            "a.jsonl",
            {"system": "Be brief", "messages": [{"Role": "User", "content": [{"type": "text", "text": "It's me"}]}]},
        ),
        (
            "a.jsonl",
            {"conversations": [{"from": "system", "value": "Be brief"}, {"from": "human", "value": "It's me"}]},
        ),
        ("a.csv", "System Prompt,prompt\nBe brief,It's me"),
        ("a.csv", 'messages\n"{}"'.format(json.dumps(CHAT).replace('"', '""'))),
        ("a.csv", 'prompt\n"{}"'.format(repr(CHAT).replace('"', '""'))),
    ],
)
def test_a_chat(read, name, content):
    assert prompts(read(name, content, send="user")) == [CHAT]


def test_the_settings_choose_the_column_and_add_a_system_message(read):
    file = read("a.csv", "prompt,Question\nx,It's me", column="question", send="user", system="Be brief")
    assert prompts(file) == [CHAT] and file.rows[0].cells == {"prompt": "x"} and "send=user" in file.sent_as


def test_other_columns_are_kept(read):
    first = {"text": "a", "n": 1, "x": 1, "ok": True, "mixed": 1, "tags": ["é"], "huge": 2**70}
    file = read("a.json", [first, {"text": "b", "x": 0.5, "mixed": "one"}])
    assert list(file.types.values()) == [pa.int64(), pa.float64(), pa.bool_(), *[pa.string()] * 3]
    assert file.rows[0].cells == {"n": 1, "x": 1.0, "ok": True, "mixed": "1", "tags": '["é"]', "huge": str(2**70)}
    file = read("a.csv", ",text,Arm,file_Arm,id,note\n0,a,x ,y,007,")
    assert file.rows[0].cells == {"(unnamed)": "0", "Arm": "x", "file_Arm": "y", "id": "007", "note": None}
    assert list(file.names_beside(["arm", "id"]).values())[1:] == ["file_file_Arm", "file_Arm", "file_id", "note"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,id\na,1\n ,2", "row 3: prompt is empty"),
        ("a.csv", "How are you?\nAnd you?", "no column prompt, text or messages.*column="),
        ("a.csv", "prompt,text\na,b", "both prompt and text.*column="),
        ("a.csv", "text,id,id\na,1,2", "'id' twice"),
        ("a.csv", "system,text\nBe brief,a", "row 2: raw text can't have a system message"),
        ("a.csv", "messages\nHello", "row 2: messages is not a list of messages"),
        ("a.txt", "sentence\tlabel\nHello\tcalm", "no column prompt.*'sentence', 'label'"),
        ("a.txt", "prompt\nHello", "line 1 looks like a header"),
        ("a.txt", '{"prompt": "a"}', "line 1 looks like JSON"),
        ("a.txt", "a\n" * 100_001, "limit of 100,000 rows"),
        ("a.json", [], "holds no text"),
        ("a.json", ["a", 3], "item 2: prompt must be text"),
        ("a.json", [{"text": None, "id": 1}], "item 1: prompt must be text in double quotes, not null"),
        ("a.json", [["a", "b"]], "item 1, message 0 must be an object"),
        ("a.json", {"system": "Be brief", "prompts": ["a"]}, "only such a list"),
        ("a.jsonl", '{"text": "a"}\n{"txet": "b"}', "line 2 has no column"),
        ("a.jsonl", {"messages": [{"role": "user", "content": None}]}, "line 1, message 0: content must be text"),
        ("a.jsonl", {"system": "Another", "messages": CHAT}, "two system messages"),
        ("a.jsonl", {"text": "a", "note": "\ud83d"}, "line 1: note holds"),
        ("a.xlsx", "a", "CSV UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(read, name, content, message):
    with pytest.raises(Refusal, match=message):
        read(name, content)
