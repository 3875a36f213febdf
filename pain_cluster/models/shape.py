"""A model's dimensions, from its `config.json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Shape:
    family: str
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
        """From our record of `config.json`, or from that of transformers."""
        width, heads = config.hidden_size, config.num_attention_heads
        return cls(
            family=config.model_type,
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
    def soft_capped(self) -> bool:
        """Whether its attention scores pass through a tanh."""
        return self.family == "gemma2"

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each linear module in the blocks."""
        width, inner = self.width, self.inner_width
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        if self.family == "phi3":
            outputs = {"self_attn.qkv_proj": queries + 2 * keys, "mlp.gate_up_proj": 2 * inner}
        else:
            outputs = {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}
            outputs |= {"mlp.gate_proj": inner, "mlp.up_proj": inner}
        block = {name: (size, width) for name, size in outputs.items()}
        block |= {"self_attn.o_proj": (width, queries), "mlp.down_proj": (width, inner)}
        return {f"model.layers.{layer}.{name}": sizes for layer in range(self.depth) for name, sizes in block.items()}

    @property
    def block_parameters(self) -> int:
        """The weights that every position is multiplied by."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.depth * self.width * (attention + 3 * self.inner_width)

    @property
    def parameters(self) -> int:
        return self.block_parameters + self.vocabulary * self.width * (1 if self.tied else 2)

    def kv_numbers(self, ranks: int = 1) -> int:
        """What one token takes in the KV cache of one tensor-parallel rank."""
        return 2 * self.depth * max(self.kv_heads // ranks, 1) * self.head_size
