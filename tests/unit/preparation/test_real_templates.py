"""Role folding on the chat templates that the paper's models really have, as the trl package ships them."""

from datetime import datetime
from importlib.metadata import distribution

import pytest
from support import KIT

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.models.chat_format import ChatFormat, Message

CHAT = [Message("system", "OPENING")]
for turn, pressed in enumerate([True, False, True]):
    CHAT += [Message("user", f"SAID{turn}"), Message("system", f"ASKED{turn}"), Message("assistant", f"CHOSE{turn}")]
    CHAT += [Message("tool", f"DONE{turn}")] * pressed
# The conformance family with the same special tokens, and whether the template starts with BOS.
TEMPLATES = {"qwen2_5": ("qwen2", 0), "llama3_1": ("llama", 1), "gemma": ("gemma2", 1), "phi4": ("phi3", 0)}


def format_of(name, family=None):
    folder = KIT / (family or TEMPLATES[name][0]) / "model"
    chat_format = ChatFormat.load(folder, folder, DONE_AS_USER)
    chat_format.tokenizer.chat_template = (
        distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()
    )
    return chat_format


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_message_is_dropped_and_bos_is_not_doubled(name):
    chat_format = format_of(name)
    bos, starts = chat_format.tokenizer.bos_token_id, TEMPLATES[name][1]
    for length in range(2, len(CHAT) + 1):
        text, tokens = chat_format.render(CHAT[:length]), chat_format.prompt(CHAT[:length])
        assert [text.count(message.content) for message in CHAT[:length]] == [1] * length
        places = [text.index(message.content) for message in CHAT[:length]]
        assert places == sorted(places)
        assert list(tokens) == chat_format.encode(text)
        assert tokens.count(bos) == (tokens[0] == bos) == starts


def test_only_what_a_template_lacks_is_folded():
    assert format_of("qwen2_5").fold(CHAT) == format_of("llama3_1").fold(CHAT) == CHAT
    assert format_of("phi4").fold(CHAT[:6]) == [*CHAT[:4], ("user", "[button result: DONE0]"), CHAT[5]]
    assert format_of("gemma").fold(CHAT[:7]) == [
        ("user", "OPENING\n\nSAID0\n\n[system] ASKED0"),
        ("assistant", "CHOSE0"),
        ("user", "[button result: DONE0]\n\nSAID1\n\n[system] ASKED1"),
    ]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_chat_reads_as_transformers_renders_it(name):
    chat_format = format_of(name)
    folded = [message._asdict() for message in chat_format.fold(CHAT)]
    theirs = chat_format.tokenizer.apply_chat_template(folded, tokenize=False, add_generation_prompt=True)
    assert chat_format.render(CHAT) == theirs


@pytest.mark.parametrize("name", [*TEMPLATES, "llama3_2"])  # the last does ask for the date
def test_todays_date_is_not_in_the_prompt(name, monkeypatch):
    class AnotherDay(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2031, 3, 4)

    chat_format = format_of(name, None if name in TEMPLATES else "llama")
    today = chat_format.render(CHAT)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", AnotherDay)
    assert chat_format.render(CHAT) == today
    unguarded = chat_format.tokenizer.apply_chat_template([{"role": "user", "content": "x"}], tokenize=False)
    assert ("2031" in unguarded) == (name == "llama3_2")
