"""Loads a tokenizer from a model's or an adapter's folder, after checking the files that it is made of."""

import filecmp
import os
from pathlib import Path
from typing import Any

from pain_cluster import records
from pain_cluster.errors import refusing, require
from pain_cluster.models.config_json import read_config
from pain_cluster.models.transformers_config import transformers_config

_SETTINGS, _TEMPLATE, _MERGES = "tokenizer_config.json", "chat_template.jinja", "merges.txt"
_GENERATION, _PROCESSOR_TEMPLATE = "generation_config.json", "chat_template.json"
# The forms of a vocabulary, in the order in which transformers prefers them.
_VOCABULARIES = (["tokenizer.json"], ["tokenizer.model"], ["vocab.json", _MERGES])
_TOKEN = {"content": str}
_SPECIAL_TOKENS = {f"{name}_token?": (str, _TOKEN, None) for name in ("bos", "eos", "unk", "pad")}
_TOKENIZER_SETTINGS = {
    "tokenizer_class?": str | None,
    "model_max_length?": float | None,
    "chat_template?": (str, [{"name": str, "template": str}], {str: str}, None),
    "added_tokens_decoder?": {int: _TOKEN},
}
_LAYOUTS = {
    _SETTINGS: records.layout(_SPECIAL_TOKENS | _TOKENIZER_SETTINGS),
    "special_tokens_map.json": records.layout(_SPECIAL_TOKENS),
    "added_tokens.json": dict[str, int],
    "tokenizer.json": records.layout({"model": {"vocab": ({str: int}, list)}, "added_tokens?": [_TOKEN]}),
    "vocab.json": dict[str, int],
}
_ENDS, _PROCESSOR = records.layout({"eos_token_id?": (int, [int], None)}), records.layout({"chat_template": str})


def load_tokenizer(folder: Path, model_folder: Path) -> Any:
    """The tokenizer in `folder`, as it would load if its files were in `model_folder`."""
    from transformers import AutoTokenizer

    names = _checked_files(folder)
    # The model's type helps to choose the tokenizer's class, and some classes split text in a way of their own.
    config = None if folder == model_folder else transformers_config(model_folder)
    # With Mistral's own file, transformers would take a class that has no template. This one splits words as that does.
    options = {"fix_mistral_regex": True} if _present(folder, "tekken.json") else {}
    # The tokenizers library raises no narrower kind.
    with refusing(f"Can't load a tokenizer from {', '.join(names)} in {folder}", Exception):
        tokenizer = AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False, **options)
    require(len(tokenizer) > len(tokenizer.added_tokens_decoder), f"{folder / names[0]} holds no vocabulary.")
    if _MERGES in names:
        _check_merges(folder / _MERGES, tokenizer)
    if (file := template_file(folder)).name == _PROCESSOR_TEMPLATE:
        tokenizer.chat_template = records.read(_PROCESSOR, file)["chat_template"]
    return tokenizer


def tokenizer_folder(adapter: Path | None, model_folder: Path) -> Path:
    """An adapter's own tokenizer is the one it was trained with. A bare copy of the model's vocabulary isn't one."""
    if adapter is None:
        return model_folder
    ours, theirs = adapter / "tokenizer.json", model_folder / "tokenizer.json"
    other = ours.is_file() and not (theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False))
    return adapter if other or _present(adapter, _SETTINGS) else model_folder


def vocabulary_size(model_folder: Path) -> int | None:
    return read_config(model_folder).vocab_size if (model_folder / "config.json").exists() else None


def end_tokens(model_folder: Path) -> list[int]:
    """The generation config's, which is `config.json` if the model has no other."""
    ends = None
    for name in _present(model_folder, "config.json", _GENERATION):
        ends = records.read(_ENDS, model_folder / name).get("eos_token_id")
    if _present(model_folder, _GENERATION):
        _check_generation_config(model_folder / _GENERATION)
    return [ends] if isinstance(ends, int) else ends or []


def template_file(folder: Path) -> Path:
    """Where the chat template is, or would be. A multimodal checkpoint may have it only in its processor's file."""
    if _present(folder, _TEMPLATE):
        return folder / _TEMPLATE
    settings = folder / _SETTINGS
    elsewhere = _present(folder, _PROCESSOR_TEMPLATE) and not records.read(dict, settings).get("chat_template")
    return folder / _PROCESSOR_TEMPLATE if elsewhere else settings


def _present(folder: Path, *names: str) -> list[str]:
    """A link that leads nowhere counts, since transformers would go on without the file."""
    return [name for name in names if os.path.lexists(folder / name)]


def _checked_files(folder: Path) -> list[str]:
    """Those that the tokenizer is built from, with the vocabulary first."""
    vocabulary = next((names for names in _VOCABULARIES if _present(folder, *names)), [])
    require(
        vocabulary,
        f"{folder} has no tokenizer files: copy in tokenizer.json (or tokenizer.model, or vocab.json and {_MERGES}).",
    )
    names = [*vocabulary, _SETTINGS, *_present(folder, "special_tokens_map.json", "added_tokens.json")]
    for name in [*names, *_present(folder, _TEMPLATE)]:
        file = folder / name
        require(file.is_file(), f"{file} is missing, and the tokenizer needs it. Copy or fetch it again.")
        if name != "tokenizer.model":
            text = _text(file)
            if name in _LAYOUTS:
                records.parse(_LAYOUTS[name], text, file)
    return names


def _text(file: Path) -> str:
    with refusing(f"Can't read {file}", OSError, UnicodeError):
        text = file.read_text("utf-8")
    # In a template, the mark would become a token of every chat.
    require(not text.startswith("\ufeff"), f"{file} starts with a byte-order mark. Save it as UTF-8 without one.")
    return text


def _check_generation_config(file: Path) -> None:
    """We use only its end tokens, but both engines build all of it when they load the model."""
    from transformers import GenerationConfig

    settings = records.read(dict[str, Any], file)
    with refusing(f"{file} can't be used", ValueError, TypeError, AttributeError):
        GenerationConfig.from_dict(settings)


def _check_merges(file: Path, tokenizer: Any) -> None:
    """A list of merges that was cut short still loads, and splits words otherwise."""
    made = {line.replace(" ", "") for line in _text(file).split("\n")}
    longer = {token for token in tokenizer.get_vocab() if len(token) > 1}
    unmade = longer - made - tokenizer.get_added_vocab().keys()
    require(not unmade, f"{file} is cut short: no merge makes {len(unmade):,} of the tokens. Copy or fetch it again.")
