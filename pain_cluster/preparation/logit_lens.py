"""The tokens that a direction would promote if it went straight to the model's output."""

from typing import Any

import numpy as np
import torch

_TOKENS = 12


@torch.inference_mode()
def extreme_tokens(model: Any, vectors: np.ndarray, vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids with the highest and with the lowest logits, each [vectors, tokens], after the final norm and the head.

    `vocabulary` is the tokenizer's size. Rows of the head beyond it are padding.
    """
    norm, head = model.get_decoder().norm, model.get_output_embeddings()
    units = torch.nn.functional.normalize(torch.tensor(vectors), dim=-1)
    logits = head(norm(units.to(norm.weight)).to(head.weight))[:, :vocabulary].float().cpu()
    return logits.topk(_TOKENS).indices.numpy(), logits.topk(_TOKENS, largest=False).indices.numpy()
