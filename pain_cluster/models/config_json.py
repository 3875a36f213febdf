"""A model's `config.json` as a typed record, with the defaults that transformers gives it."""

import codecs
from dataclasses import dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, FiniteFloat, PositiveInt

from pain_cluster.errors import require, require_known
from pain_cluster.models.families import FAMILIES, require_family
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

    @property
    def kind(self) -> str:
        return self.rope_type or self.type


@dataclass(frozen=True)
class _Quantization:
    quant_method: str


@dataclass(frozen=True)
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
        return self.rope.kind in FAMILIES[self.model_type].longrope_names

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
    keys: list[tuple[str, Any, Any]] = [("tie_word_embeddings", bool, family.tied)]
    for key, size in family.sizes.items():
        keys.append((key, PositiveInt | None if key in family.nullable else PositiveInt, size))
    return make_dataclass(family.architecture, keys, bases=(ConfigJson,), frozen=True)


def read_config(folder: Path) -> ConfigJson:
    file = folder / CONFIG
    require(file.is_file(), f"{folder} is not a model folder: it has no {CONFIG}.")
    model_type = read_unmarked(_MODEL_TYPE, file)["model_type"]
    require_family(model_type, file)
    config = read(_record_for(model_type), file)
    require_known(f"{file}: rope_type", [config.rope.kind], _ROPE_TYPES)
    return config


def read_unmarked(kind: type[Record], file: Path) -> Record:
    """For a JSON file that transformers and vLLM will read too."""
    record = read(kind, file)
    require(
        not file.read_bytes().startswith(codecs.BOM_UTF8),
        f"{file} starts with a byte-order mark, which transformers can't read. Save it as UTF-8 without one.",
    )
    return record
