"""Has vLLM load only the text model of a multimodal checkpoint, so that no memory or time goes to images."""

from collections.abc import Generator
from dataclasses import replace
from functools import cache
from typing import Any

from torch import Tensor
from vllm.model_executor.model_loader import DefaultModelLoader, register_model_loader

from pain_cluster.models.multimodal import text_config, text_name

LOAD_FORMAT = "pain_cluster_text_model"


def config_for(architecture: str, config: Any) -> Any:
    """Unlike transformers, vLLM would choose the class by `architectures`."""
    config = text_config(config)
    config.architectures = [architecture]
    return config


class TextModelLoader(DefaultModelLoader):
    def __init__(self, load_config: Any) -> None:
        super().__init__(replace(load_config, load_format="safetensors"))

    def get_all_weights(self, model_config: Any, model: Any) -> Generator[tuple[str, Tensor], None, None]:
        for stored, tensor in super().get_all_weights(model_config, model):
            if name := text_name(stored):
                yield name, tensor


@cache
def register_loader() -> None:
    """Each rank calls it, before it loads the model."""
    register_model_loader(LOAD_FORMAT)(TextModelLoader)
