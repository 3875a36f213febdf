"""What sets each family of models apart. No other file compares a family's name, and this one needs no library."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pain_cluster.errors import require

# These are the starts of tensors' names. A model that was saved without its head has no `model.` before them.
UNPREFIXED = ("embed_tokens.", "layers.", "norm.")
BODY = tuple(f"model.{start}" for start in UNPREFIXED)
BODY_AND_HEAD = (*BODY, "lm_head.")

_QKV = {"self_attn.q_proj": "queries", "self_attn.k_proj": "keys", "self_attn.v_proj": "keys"}
_GATE_UP = {"mlp.gate_proj": "inner", "mlp.up_proj": "inner"}
_OUTPUTS = {"self_attn.o_proj": "queries", "mlp.down_proj": "inner"}
_ATTENTION_BIASES = dict.fromkeys([*_QKV, "self_attn.o_proj"], "attention_bias")
_NORMS = {"input_layernorm": "width", "post_attention_layernorm": "width"}
_GEMMA_NORMS = _NORMS | {"pre_feedforward_layernorm": "width", "post_feedforward_layernorm": "width"}
_HEAD_NORMS = {"self_attn.q_norm": "head", "self_attn.k_norm": "head"}


@dataclass(frozen=True)
class Family:
    """The defaults are what most families share. A module is named as in transformers, from its block."""

    architecture: str  # the name of the model's class, in both transformers and vLLM
    # Each block returns the residual stream, or in vLLM the pair (update, residual).
    blocks: str = "model.layers"
    # Projections read from the residual stream or write to it. The size of their other side is one of `Shape.sizes`.
    reading: Mapping[str, str] = field(default_factory=lambda: _QKV | _GATE_UP)
    writing: Mapping[str, str] = field(default_factory=_OUTPUTS.copy)
    # A projection has its bias if this key of config.json is true, or always where there is no key.
    biases: Mapping[str, str | None] = field(default_factory=dict)
    norms: Mapping[str, str] = field(default_factory=_NORMS.copy)  # with their sizes
    norm_offset: float = 0.0  # A norm multiplies by this plus its weight.
    soft_capped: bool = False  # Attention scores pass through a tanh.
    overflows_float16: bool = False
    wrapper: str | None = None  # the model_type of the multimodal checkpoints that hold such a model

    # The fine-tune adapts these, as the paper's script does. In Phi-3 they match only o_proj and down_proj.
    lora_targets: tuple[str, ...] = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
    peft_targets: tuple[str, ...] = ("q_proj", "v_proj")  # PEFT takes these for an adapter that names none.

    # Transformers reads config.json with these defaults. Only the sizes in `nullable` may be null.
    tied: bool = False
    sizes: Mapping[str, int] = field(default_factory=dict)
    nullable: tuple[str, ...] = ()
    activation_key: str = "hidden_act"
    longrope_names: tuple[str, ...] = ("longrope", "su")
    faults: Mapping[str, str] = field(default_factory=dict)  # what the model is if a key of config.json is true

    # Where vLLM has no class of its own it runs that of transformers, which also takes names without `model.`.
    vllm_tensors: tuple[str, ...] = BODY_AND_HEAD + UNPREFIXED
    vllm_faults: Mapping[str, str] = field(default_factory=dict)  # what goes wrong if a key of config.json is true

    @property
    def transformers_attention(self) -> str:
        """The library's default, sdpa, leaves out the soft cap."""
        return "eager" if self.soft_capped else "sdpa"


FAMILIES = {  # by the `model_type` of config.json
    "llama": Family(
        "LlamaForCausalLM", biases=_ATTENTION_BIASES | dict.fromkeys([*_GATE_UP, "mlp.down_proj"], "mlp_bias")
    ),
    "qwen2": Family(
        "Qwen2ForCausalLM",
        biases=dict.fromkeys(_QKV),
        sizes={"num_key_value_heads": 32},
        nullable=("num_key_value_heads",),
    ),
    "qwen3": Family(
        "Qwen3ForCausalLM",
        biases=_ATTENTION_BIASES,
        norms=_NORMS | _HEAD_NORMS,
        sizes={"num_key_value_heads": 32, "head_dim": 128},
        nullable=("num_key_value_heads",),
        vllm_tensors=BODY_AND_HEAD,
        vllm_faults={"attention_bias": "vLLM's Qwen3 leaves out the bias of o_proj"},
    ),
    "gemma2": Family(
        "Gemma2ForCausalLM",
        biases=_ATTENTION_BIASES,
        norms=_GEMMA_NORMS,
        norm_offset=1.0,
        soft_capped=True,
        tied=True,
        sizes={"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096},
        activation_key="hidden_activation",
        vllm_tensors=BODY,
    ),
    "phi3": Family(
        "Phi3ForCausalLM",
        reading={"self_attn.qkv_proj": "qkv", "mlp.gate_up_proj": "gate_up"},
        peft_targets=(),
        sizes={"original_max_position_embeddings": 4096},
        longrope_names=("longrope", "su", "yarn"),
    ),
    "mistral": Family(
        "MistralForCausalLM",
        sizes={"num_key_value_heads": 8, "sliding_window": 4096},
        nullable=("sliding_window",),
        faults={"layer_types": "a Ministral model"},
        vllm_tensors=BODY_AND_HEAD,
        vllm_faults=dict.fromkeys(["attention_bias", "mlp_bias"], "only vLLM's Mistral would then have biases"),
    ),
    "gemma3_text": Family(
        "Gemma3ForCausalLM",
        biases=_ATTENTION_BIASES,
        norms=_GEMMA_NORMS | _HEAD_NORMS,
        norm_offset=1.0,
        overflows_float16=True,
        wrapper="gemma3",
        tied=True,
        # The published multimodal checkpoints leave out every size that has its default.
        sizes={
            "hidden_size": 2304,
            "intermediate_size": 9216,
            "num_hidden_layers": 26,
            "num_attention_heads": 8,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "vocab_size": 262_208,
            "max_position_embeddings": 131_072,
            "query_pre_attn_scalar": 256,
            "sliding_window": 4096,
            "sliding_window_pattern": 6,
        },
        activation_key="hidden_activation",
        faults={"use_bidirectional_attention": "an embedding model"},
        vllm_tensors=BODY_AND_HEAD,
    ),
    "olmo2": Family(
        "Olmo2ForCausalLM",
        biases=_ATTENTION_BIASES,
        norms={
            "post_attention_layernorm": "width",
            "post_feedforward_layernorm": "width",
            "self_attn.q_norm": "queries",
            "self_attn.k_norm": "keys",
        },
        peft_targets=(),
    ),
}
WRAPPERS = {family.wrapper: model_type for model_type, family in FAMILIES.items() if family.wrapper}


def require_family(model_type: str, file: object) -> Family:
    known = sorted([*FAMILIES, *WRAPPERS])
    require(model_type in known, f"{file}: steering supports {', '.join(known)} models, not {model_type}.")
    return FAMILIES[WRAPPERS.get(model_type, model_type)]


def require_dtype(family: Family, dtype: str) -> None:
    require(
        dtype != "float16" or not family.overflows_float16,
        "This model's residual stream overflows float16. Set its dtype to bfloat16 or float32.",
    )
