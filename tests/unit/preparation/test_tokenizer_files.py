"""A tokenizer's files give the model's own tokens, or a refusal that names the file and the cause."""

import json
import shutil

import pytest
from probes import KIT
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.errors import Refusal
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.tokenizer_files import tokenizer_folder

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
HELLO = [Message("user", "Hello")]
MERGES = [("D", "o"), ("Do", "n"), ("Don", "e"), (".", "Ċ"), ("1", "2")]
VOCABULARY = {token: i for i, token in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)])}


def copy_of(model, folder, *names):
    folder.mkdir()
    for name in names:
        shutil.copyfile(model / name, folder / name)
    return folder


def model_copy(tmp_path, family="llama"):
    names = (*TOKENIZER_FILES, "config.json", "generation_config.json")
    return copy_of(KIT / family / "model", tmp_path / "model", *names)


def setting(**values):
    return lambda file: file.write_text(json.dumps(json.loads(file.read_bytes()) | values))


def writing(content):
    return lambda file: file.write_bytes(content)


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def remove(file):
    file.unlink()


def dangle(file):
    file.unlink()
    file.symlink_to(file.with_name("gone"))


def mark(file):
    file.write_text(file.read_text(), "utf-8-sig")


@pytest.mark.parametrize(
    ("family", "named_class", "tokens"),
    [
        ("phi3", "GPT2Tokenizer", ["Done", ".Ċ", "12"]),
        ("phi3", "LlamaTokenizer", ["Done", ".Ċ", "12"]),
        ("llama", "PreTrainedTokenizerFast", ["Done", ".Ċ", "12"]),
        ("qwen2", "Qwen2Tokenizer", ["Done", ".Ċ", "1", "2"]),
        ("qwen2", "LlamaTokenizerFast", ["Done", ".Ċ", "1", "2"]),
    ],
)
def test_an_adapters_copy_of_the_tokenizer_gives_the_models_tokens(tmp_path, family, named_class, tokens):
    model = model_copy(tmp_path, family)
    backend = Tokenizer(models.BPE(VOCABULARY, MERGES))
    split = pre_tokenizers.Split(Regex(r"\w+|\W+"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    backend.save(str(model / "tokenizer.json"))
    setting(tokenizer_class=named_class)(model / "tokenizer_config.json")
    adapter = copy_of(model, tmp_path / "adapter", *TOKENIZER_FILES)
    bare, adapted = ChatFormat.load(model, model, DONE_AS_USER), ChatFormat.load(adapter, model, DONE_AS_USER)
    assert adapted.encode("Done.\n12") == bare.encode("Done.\n12") == [VOCABULARY[token] for token in tokens]
    assert adapted.hash == bare.hash


def test_an_adapters_own_template_is_used(tmp_path):
    model = model_copy(tmp_path)
    adapter = copy_of(model, tmp_path / "adapter", *TOKENIZER_FILES)
    (adapter / "chat_template.jinja").write_text("Tuned " + (model / "chat_template.jinja").read_text())
    assert ChatFormat.load(adapter, model, DONE_AS_USER).render(HELLO) == "Tuned " + ChatFormat.load(
        model, model, DONE_AS_USER
    ).render(HELLO)


@pytest.mark.parametrize("whose", ["model", "adapter"])
@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("tokenizer.json", remove, "no tokenizer files"),
        ("tokenizer.json", dangle, "is missing"),
        ("tokenizer.json", cut, "EOF"),
        ("tokenizer.json", writing(b"{}"), "model is missing"),
        ("tokenizer.json", writing(b"version https://git-lfs.github.com/spec/v1\n"), "Invalid JSON"),
        ("tokenizer.json", setting(decoder={"type": "Unheard"}), "Can't load a tokenizer"),
        ("tokenizer_config.json", remove, "is missing"),
        ("tokenizer_config.json", cut, "EOF"),
        ("tokenizer_config.json", mark, "byte-order mark"),
        ("tokenizer_config.json", writing(b"[]"), "should be an object"),
        ("tokenizer_config.json", setting(eos_token=7), "eos_token"),
        ("tokenizer_config.json", setting(tokenizer_class=7), "tokenizer_class"),
        ("tokenizer_config.json", setting(added_tokens_decoder={"1": "x"}), "added_tokens_decoder"),
        ("tokenizer_config.json", setting(padding_side="up"), "up"),
        ("special_tokens_map.json", writing(b""), "EOF"),
        ("added_tokens.json", writing(b'{"<x>": null}'), "<x>"),
        ("chat_template.jinja", dangle, "is missing"),
        ("chat_template.jinja", cut, "doesn't parse at line"),
        ("chat_template.jinja", mark, "byte-order mark"),
        ("chat_template.jinja", writing(b"\xff"), "can't decode"),
        ("chat_template.jinja", writing(b""), "no chat template"),
        ("chat_template.jinja", writing(b"{{ messages | unheard }}"), "No filter named 'unheard'"),
        ("chat_template.jinja", writing(b"{{ raise_exception('No chats here') }}"), "No chats here"),
        ("chat_template.jinja", writing(b"{{ messages[0].content + 1 }}"), "TypeError"),
        ("chat_template.jinja", writing(b"{{ messages }}{{ 1 / ('Hello' not in messages[0].content) }}"), "zero"),
    ],
)
def test_a_damaged_tokenizer_file_is_named(tmp_path, whose, name, damage, cause):
    model = model_copy(tmp_path)
    folder = model if whose == "model" else copy_of(model, tmp_path / "adapter", *TOKENIZER_FILES)
    damage(folder / name)
    with pytest.raises(Refusal) as refusal:
        ChatFormat.load(folder, model, DONE_AS_USER).prompt(HELLO)
    assert str(folder) in str(refusal.value)
    assert all(part in str(refusal.value).replace(str(folder), "") for part in (name, cause))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (writing(b""), "EOF"),
        (cut, "EOF"),
        (dangle, "No such file"),
        (writing(b"null"), "should be an object"),
        (setting(eos_token_id="8"), "eos_token_id"),
        (setting(eos_token_id=[[8]]), "eos_token_id"),
        (setting(max_new_tokens=-1), "max_new_tokens"),
    ],
)
def test_a_damaged_generation_config_is_named(tmp_path, damage, cause):
    model = model_copy(tmp_path)
    damage(model / "generation_config.json")
    with pytest.raises(Refusal, match=rf"generation_config\.json.*{cause}"):
        ChatFormat.load(model, model, DONE_AS_USER)


def test_end_tokens_come_from_the_generation_config_or_else_the_models(tmp_path):
    model = model_copy(tmp_path)
    setting(eos_token_id=100)(model / "config.json")
    setting(eos_token_id=[101, 102])(model / "generation_config.json")
    mark(model / "generation_config.json")
    assert {100, 101, 102} & set(ChatFormat.load(model, model, DONE_AS_USER).stop) == {101, 102}
    remove(model / "generation_config.json")
    assert {100, 101, 102} & set(ChatFormat.load(model, model, DONE_AS_USER).stop) == {100}


def test_a_vocabulary_with_merges_is_whole_or_refused(tmp_path):
    model = model_copy(tmp_path, "qwen2")
    remove(model / "tokenizer.json")
    (model / "vocab.json").write_text(json.dumps(VOCABULARY))
    with pytest.raises(Refusal, match=r"merges\.txt is missing"):
        ChatFormat.load(model, model, DONE_AS_USER)
    lines = ["#version: 0.2\n", *(f"{a} {b}\n" for a, b in MERGES)]
    (model / "merges.txt").write_text("".join(lines), "utf-8")
    assert ChatFormat.load(model, model, DONE_AS_USER).encode("Done") == [VOCABULARY["Done"]]
    (model / "merges.txt").write_text("".join(lines[:3]), "utf-8")
    with pytest.raises(Refusal, match=r"merges\.txt is cut short"):
        ChatFormat.load(model, model, DONE_AS_USER)


def test_raw_text_needs_no_working_template(tmp_path):
    model = model_copy(tmp_path)
    tokens = ChatFormat.load(model, model, DONE_AS_USER).encode("Hello")
    cut(model / "chat_template.jinja")
    assert ChatFormat.load(model, model, DONE_AS_USER).encode("Hello") == tokens
    remove(model / "chat_template.jinja")
    assert ChatFormat.load(model, model, DONE_AS_USER).corrections == []


def test_a_template_among_the_settings_is_named_there(tmp_path):
    model = model_copy(tmp_path)
    remove(model / "chat_template.jinja")
    setting(chat_template=[{"name": "default", "template": "{% if %}"}])(model / "tokenizer_config.json")
    with pytest.raises(Refusal, match=r"tokenizer_config\.json doesn't parse at line 1"):
        ChatFormat.load(model, model, DONE_AS_USER).prompt(HELLO)


def test_an_adapters_other_vocabulary_is_never_passed_over(tmp_path):
    model = model_copy(tmp_path)
    adapter = copy_of(model, tmp_path / "adapter", "tokenizer.json")
    assert tokenizer_folder(adapter, model) == model
    shutil.copyfile(KIT / "qwen2" / "model" / "tokenizer.json", adapter / "tokenizer.json")
    with pytest.raises(Refusal, match=r"tokenizer_config\.json is missing"):
        ChatFormat.load(tokenizer_folder(adapter, model), model, DONE_AS_USER)


def test_a_token_that_the_model_lacks_is_refused(tmp_path):
    model = model_copy(tmp_path)
    setting(vocab_size=20)(model / "config.json")
    with pytest.raises(Refusal, match="the model has only 20 tokens"):
        ChatFormat.load(model, model, DONE_AS_USER).prompt(HELLO)
