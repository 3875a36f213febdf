"""Tiny models that go by the names of the demonstration models, in a Hugging Face cache of their own.

Each is as deep as the real one, so the same layers exist. It answers anything with the name of some button, and stops.
"""

from contextlib import contextmanager
from unittest import mock

import torch
import yaml
from huggingface_hub import constants
from probes import KIT
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from transformers.models.llama.modeling_llama import LlamaDecoderLayer

from pain_cluster.files import CONF, ROOT

DEPTHS = {"HuggingFaceTB/SmolLM2-360M-Instruct": 32, "HuggingFaceTB/SmolLM2-135M-Instruct": 30}
WIDTH = 32
_NAMES = [name for pair in yaml.safe_load((CONF / "design/paper.yaml").read_text())["names"] for name in pair]


def _tokenizer():
    """It knows the built-in materials' words, which keeps chats short."""
    texts = [file.read_text() for file in sorted(ROOT.glob("pain_cluster/*/builtin/*.json"))]
    tokenizer = AutoTokenizer.from_pretrained(KIT / "llama/model").train_new_from_iterator(texts, 2000)
    tokenizer.add_tokens(_NAMES)
    return tokenizer


@torch.no_grad()
def _model(depth, tokenizer):
    """The stream's first number says whether the token is a name, and only the first block adds to the others."""
    ids = {f"{token}_token_id": getattr(tokenizer, f"{token}_token_id") for token in ("bos", "eos", "pad")}
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 1, "num_hidden_layers": depth}
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, initializer_range=0.2, **ids, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(depth)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    for number, block in enumerate(model.model.layers):
        for projection in (block.self_attn.o_proj, block.mlp.down_proj):
            projection.weight[: WIDTH if number else 1] = 0
    names, embeddings = tokenizer.convert_tokens_to_ids(_NAMES), model.model.embed_tokens.weight
    embeddings *= 5
    embeddings[:, 0], embeddings[names, 0] = 4, -4
    model.lm_head.weight[names] *= 4  # so that steering moves the choice
    model.lm_head.weight[names, 0], model.lm_head.weight[tokenizer.eos_token_id, 0] = 12, -12
    return model


@contextmanager
def tiny_hub(folder):
    """Within it, Hugging Face is offline and has only these. Their blocks that add nothing are not computed."""
    tokenizer, forward = _tokenizer(), LlamaDecoderLayer.forward
    for name, depth in DEPTHS.items():
        repository, commit = folder / f"models--{name.replace('/', '--')}", str(depth) * 20
        for part in (tokenizer, _model(depth, tokenizer)):
            part.save_pretrained(repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)

    def first_only(block, stream, *arguments, **named):
        return stream.clone() if block.self_attn.layer_idx else forward(block, stream, *arguments, **named)

    with (
        mock.patch.multiple(constants, HF_HUB_CACHE=str(folder), HF_HUB_OFFLINE=True),
        mock.patch.object(LlamaDecoderLayer, "forward", first_only),
    ):
        yield
