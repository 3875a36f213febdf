"""Prompts are tokenized in remembered pieces, which must give what tokenizing the whole gives."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import KIT
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.models.chat_format import ChatFormat, Message

FRAGMENTS = ["a", "b", " ", "  ", "\n", "é", "<|im_end|>", "<eos>", "<", "<L>", "<R>", "<R>>", "<W>", "violet"]


@cache
def chat_format(family):
    if family != "awkward":
        return ChatFormat.load(KIT / family / "model", KIT / family / "model", DONE_AS_USER)
    # A SentencePiece-style prefix space, and added tokens that eat white space or contain one another.
    backend = Tokenizer(models.BPE({c: i for i, c in enumerate("?▁ab\n<>")}, [], unk_token="?"))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    flags = {"<L>": {"lstrip": True}, "<R>": {"rstrip": True}, "<R>>": {}, "<W>": {"single_word": True}, "<eos>": {}}
    backend.add_special_tokens([AddedToken(text, special=True, normalized=False, **f) for text, f in flags.items()])
    template = "{% for m in messages %}{{ m.content }}<eos>{% endfor %}"
    return ChatFormat(
        PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, eos_token="<eos>"), DONE_AS_USER
    )


@pytest.mark.parametrize("family", ["qwen2", "llama", "gemma2", "phi3", "awkward"])
@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(texts=st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join), min_size=3, max_size=3))
def test_pieces_equal_the_whole(family, texts):
    form = chat_format(family)
    messages = [Message(role, text) for role, text in zip(("user", "assistant", "user"), texts, strict=True)]
    assert list(form.prompt(messages)) == form.encode(form.render(messages))
