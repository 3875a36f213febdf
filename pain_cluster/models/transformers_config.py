"""A model's `config.json` as transformers reads it. The reference engine needs no other library for that."""

from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal, require_known
from pain_cluster.models.families import require_family
from pain_cluster.models.multimodal import text_config

_USUAL_ACTIVATIONS = ("silu", "gelu_pytorch_tanh")


def transformers_config(folder: Path) -> Any:
    """It also checks the keys that only transformers uses. That import takes seconds, so `read_config` doesn't.

    Of a multimodal checkpoint, it gives that of the text model.
    """
    from transformers import AutoConfig

    file = folder / "config.json"
    try:
        config = text_config(AutoConfig.from_pretrained(folder, trust_remote_code=False))
    except Exception as error:  # its validators raise errors of many kinds
        raise Refusal(f"{file} can't be used: {' '.join(str(error).split()).rstrip('.')}.") from error
    key = require_family(config.model_type, file).activation_key
    if (activation := getattr(config, key, "silu")) not in _USUAL_ACTIVATIONS:
        from transformers.activations import ACT2CLS  # It takes a second.

        require_known(f"{file}: {key}", [activation], ACT2CLS)
    return config
