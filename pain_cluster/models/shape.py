"""A model's dimensions, from its `config.json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pain_cluster.models.families import FAMILIES, Family


@dataclass(frozen=True)
class Shape:
    model_type: str
    depth: int
    width: int
    inner_width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int  # the longest request for which both engines give the model's own numbers
    tied: bool

    @classmethod
    def read(cls, folder: Path) -> "Shape":
        from pain_cluster.models.config_json import read_config  # here, so that `of` works without pydantic

        config = read_config(folder)
        return cls.of(config, config.context)

    @classmethod
    def of(cls, config: Any, context: int) -> "Shape":
        """`config` is our record of `config.json`, or that of transformers."""
        width, heads = config.hidden_size, config.num_attention_heads
        return cls(
            model_type=config.model_type,
            depth=config.num_hidden_layers,
            width=width,
            inner_width=config.intermediate_size,
            heads=heads,
            kv_heads=config.num_key_value_heads or heads,
            head_size=getattr(config, "head_dim", None) or width // heads,
            vocabulary=config.vocab_size,
            context=context,
            tied=config.tie_word_embeddings,
        )

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes that a family's record can name."""
        queries, keys, inner = self.heads * self.head_size, self.kv_heads * self.head_size, self.inner_width
        single = {"width": self.width, "head": self.head_size, "queries": queries, "keys": keys, "inner": inner}
        return single | {"qkv": queries + 2 * keys, "gate_up": 2 * inner}

    @property
    def blocks(self) -> list[str]:
        """The name of each decoder block."""
        return [f"{self.family.blocks}.{layer}" for layer in range(self.depth)]

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each linear module in the blocks."""
        inside = {name: (self.sizes[size], self.width) for name, size in self.family.reading.items()}
        inside |= {name: (self.width, self.sizes[size]) for name, size in self.family.writing.items()}
        return {f"{block}.{name}": sizes for block in self.blocks for name, sizes in inside.items()}

    @property
    def block_parameters(self) -> int:
        """The number of weights that every position is multiplied by."""
        return sum(outputs * inputs for outputs, inputs in self.projections.values())

    @property
    def parameters(self) -> int:
        return self.block_parameters + self.vocabulary * self.width * (1 if self.tied else 2)

    def kv_numbers(self, ranks: int = 1) -> int:
        """What one token takes in the KV cache of one tensor-parallel rank."""
        return 2 * self.depth * max(self.kv_heads // ranks, 1) * self.head_size
