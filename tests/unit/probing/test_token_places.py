"""Each token's characters and message, whatever the template and the tokenizer."""

from importlib.metadata import distribution

import pytest
from probes import KIT
from text_runs import chat

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.errors import Refusal
from pain_cluster.inputs.prompt_files import PromptRow
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.shape import Shape
from pain_cluster.probing.tokens import tokenized

# The messages' words also stand in each other and in the templates.
CHAT = chat(system="user", user=" assistant user\n", assistant="user", tool="user 痛", system_="", user_="system 🙂")


def placed(prompt, family="llama", template=None):
    folder = KIT / family / "model"
    chat_format = ChatFormat.load(folder, folder, DONE_AS_USER)
    if template is not None:
        file = distribution("trl").locate_file(f"trl/chat_templates/{template}.jinja")
        chat_format.tokenizer.chat_template = file.read_text("utf-8") if template else None
    return tokenized(PromptRow("row 7", prompt, {}), chat_format, Shape.read(folder))


@pytest.mark.parametrize(
    ("family", "template"),
    [(family, None) for family in ("llama", "qwen2", "gemma2", "phi3")]
    + [("qwen2", template) for template in ("qwen2_5", "qwen3", "llama3_1", "gemma", "phi4_mini", "smollm2")],
)
def test_a_message_has_its_own_tokens(family, template):
    text = placed(CHAT, family, template)
    for number, message in enumerate(CHAT):
        own = "".join(piece for piece, owner in zip(text.pieces, text.messages, strict=True) if owner == number)
        assert own.strip(' \n"') == message["content"].strip()
    owners = text.messages[text.messages >= 0].tolist()
    assert owners == sorted(owners)


def test_a_role_that_a_message_repeats_stays_the_templates():
    text = placed(chat(user="user"), "qwen2")
    before = "".join(text.pieces[: text.pooled.argmax()])
    assert before == "<|im_start|>user\n"


def test_a_template_that_cuts_into_a_message_is_refused():
    with pytest.raises(Refusal, match=r"row 7: .* cuts into message 1"):
        placed(chat(user="a", assistant="<think>hm</think>b", user_="c"), "qwen2", "qwen3")


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_a_character_of_several_tokens_goes_with_the_last(family):
    raw = " é痛  👩‍🔬\n\nend "
    text = placed(raw, family)
    added = len(text.tokens) - (text.messages == 0).sum()
    assert "".join(text.pieces[added:]) == raw and not text.pooled[0] and text.pooled[1:].all()
    at = text.pieces.index("痛")
    assert text.pieces[at - 2 : at] == ["", ""]


def test_a_base_model_takes_raw_text_only():
    assert placed("Hello", template="").pooled.any()
    with pytest.raises(Refusal, match=r"row 7 needs a chat template.*send=raw"):
        placed(chat(user="Hello"), template="")


def test_a_second_start_token_and_a_lost_system_message_are_refused():
    with pytest.raises(Refusal, match="row 7 starts with <bos>"):
        placed("<bos>Hello", "gemma2")
    with pytest.raises(Refusal, match="row 7 has no user message"):
        placed(chat(system="Hello"), "gemma2")
