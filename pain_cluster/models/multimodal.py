"""The text model inside a multimodal checkpoint. Everything else sees only that, as if it had been saved alone."""

from typing import Any

from pain_cluster.models.families import WRAPPERS

OWN_BODY, WRAPPED_BODY = "model.", "model.language_model."
# Versions of transformers have kept the text model in each of these places. A longer one comes before its start.
BODIES = ("model.language_model.model.", WRAPPED_BODY, "language_model.model.", "language_model.")
PREFIXES = {"language_model.lm_head.": "lm_head."} | dict.fromkeys(BODIES, OWN_BODY)
VISION = ("vision_tower.", "multi_modal_projector.", "model.vision_tower.", "model.multi_modal_projector.")


def text_name(stored: str) -> str | None:
    """A tensor's name in the text model alone, or None if only images pass through it."""
    for old, new in PREFIXES.items():
        if stored.startswith(old):
            return new + stored.removeprefix(old)
    return None if stored.startswith(VISION) else stored


def text_config(config: Any) -> Any:
    """Takes and gives a configuration of transformers. One that is not multimodal stays as it is."""
    if config.model_type not in WRAPPERS:
        return config
    # The head belongs to the whole model, which ties it by its own key and never caps its logits.
    config.text_config.tie_word_embeddings = bool(config.tie_word_embeddings)
    config.text_config.final_logit_softcapping = None
    return config.text_config
