"""A model's `config.json` as a typed record, with the defaults that transformers gives it."""

import codecs
from dataclasses import dataclass, make_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, FiniteFloat, PositiveInt

from pain_cluster.errors import require, require_known
from pain_cluster.models.families import FAMILIES, WRAPPERS, require_family
from pain_cluster.records import layout, read

CONFIG = "config.json"
_ROPE_TYPES = ("default", "linear", "dynamic", "yarn", "longrope", "su", "llama3", "proportional")
_MODEL_TYPE = layout({"model_type": str})
_Positive = Annotated[FiniteFloat, Field(gt=0)]
Record = TypeVar("Record")


@dataclass(frozen=True)
class _Rope:
    rope_type: str | None = None
    type: str = "default"  # the older name
    rope_theta: _Positive = 10_000
    factor: _Positive | None = None
    original_max_position_embeddings: PositiveInt | None = None
    # Each kind of layer may have settings of its own.
    full_attention: "_Rope | None" = None
    sliding_attention: "_Rope | None" = None

    @property
    def kinds(self) -> list[str]:
        return [part.rope_type or part.type for part in (self, self.full_attention, self.sliding_attention) if part]


@dataclass(frozen=True)
class _Quantization:
    quant_method: str


@dataclass(frozen=True, kw_only=True)
class ConfigJson:
    model_type: str
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    vocab_size: PositiveInt
    max_position_embeddings: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    layer_types: list[str] | None = None
    attention_dropout: Annotated[float, Field(ge=0, le=1)] = 0
    original_max_position_embeddings: PositiveInt | None = None
    rope_theta: _Positive = 10_000
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None
    quantization_config: _Quantization | None = None
    transformers_weights: str | None = None

    @property
    def rope(self) -> _Rope:
        given = self.rope_scaling not in (None, _Rope())
        return (self.rope_scaling if given else self.rope_parameters) or _Rope()

    @property
    def longrope(self) -> bool:
        return any(kind in FAMILIES[self.model_type].longrope_names for kind in self.rope.kinds)

    @property
    def context(self) -> int:
        """The length up to which a position's rotation depends on nothing else.

        Past its original context a longrope model takes other factors: in transformers for the batch that is so long,
        and in vLLM for every request. Dynamic scaling starts only past `max_position_embeddings`.
        """
        original = self.original_max_position_embeddings or self.rope.original_max_position_embeddings
        longest = self.max_position_embeddings
        return min(longest, original) if self.longrope and original else longest


@cache
def _record_for(model_type: str) -> type[ConfigJson]:
    """A subclass with the family's own defaults."""
    family = FAMILIES[model_type]
    keys: list[tuple[str, Any, Any]] = [("model_type", str, model_type), ("tie_word_embeddings", bool, family.tied)]
    keys += [(key, Any, None) for key in family.faults]
    for key, size in family.sizes.items():
        keys.append((key, PositiveInt | None if key in family.nullable else PositiveInt, size))
    return make_dataclass(family.architecture, keys, bases=(ConfigJson,), frozen=True, kw_only=True)


@cache
def _wrapper_for(model_type: str) -> Any:
    keys = {"tie_word_embeddings?": (bool, None), "quantization_config?": Any, "transformers_weights?": (str, None)}
    return layout({"text_config": _record_for(model_type), **keys})


def read_config(folder: Path) -> ConfigJson:
    """Of a multimodal checkpoint, it gives that of the text model."""
    file, model_type = folder / CONFIG, stored_type(folder)
    family = require_family(model_type, file)
    config = _text_config(WRAPPERS[model_type], file) if model_type in WRAPPERS else read(_record_for(model_type), file)
    require_known(f"{file}: rope_type", config.rope.kinds, _ROPE_TYPES)
    for key, kind in family.faults.items():
        require(not getattr(config, key), f"{file} sets {key}, so it is {kind}, which steering doesn't support.")
    return config


def stored_type(folder: Path) -> str:
    """The `model_type` of the whole checkpoint."""
    require((folder / CONFIG).is_file(), f"{folder} is not a model folder: it has no {CONFIG}.")
    return read_unmarked(_MODEL_TYPE, folder / CONFIG)["model_type"]


def _text_config(model_type: str, file: Path) -> ConfigJson:
    whole = read(_wrapper_for(model_type), file)
    require(not whole.get("quantization_config"), f"{file}: a multimodal checkpoint can't be a quantized one.")
    return replace(
        whole["text_config"],
        model_type=model_type,
        tie_word_embeddings=bool(whole.get("tie_word_embeddings", FAMILIES[model_type].tied)),
        transformers_weights=whole.get("transformers_weights"),
    )


def read_unmarked(kind: type[Record], file: Path) -> Record:
    """For a JSON file that transformers and vLLM will read too."""
    record = read(kind, file)
    require(
        not file.read_bytes().startswith(codecs.BOM_UTF8),
        f"{file} starts with a byte-order mark, which transformers can't read. Save it as UTF-8 without one.",
    )
    return record
