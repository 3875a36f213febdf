"""A LoRA adapter as a value, so that it can travel to nodes that share no disk."""

import codecs
import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.files import content_hash, write_bytes
from pain_cluster.models import lora_config
from pain_cluster.models.multimodal import BODIES, OWN_BODY, VISION
from pain_cluster.models.shape import Shape
from pain_cluster.models.weight_files import FLOATS, Tensor, header

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_PEFT = "base_model.model."  # before the name of each module in the weights


@dataclass(frozen=True)
class Adapter:
    config: bytes
    weights: bytes

    @classmethod
    def read(cls, folder: Path, shape: Shape) -> "Adapter":
        """One that was trained on a multimodal model comes back with the names of the text model alone."""
        with refusing("model.adapter", Refusal):
            # PEFT can't read a byte-order mark.
            adapter = cls(_content(folder / CONFIG).removeprefix(codecs.BOM_UTF8), _content(folder / WEIGHTS))
            options, tensors = lora_config.read_options(adapter.config, folder / CONFIG), header(folder / WEIGHTS)
        bodies, vision = (BODIES, VISION) if shape.family.wrapper else ((), ())
        text = {key: tensor for key, tensor in tensors.items() if not key.removeprefix(_PEFT).startswith(vision)}
        body = next((body for body in bodies if any(key.startswith(_PEFT + body) for key in text)), OWN_BODY)
        try:
            require(text or not tensors, "has weights only for the vision tower, so it would change no text.")
            _check_targets(_adapted_modules(text, options.r, shape, body), options, shape, body)
        except Refusal as fault:
            raise Refusal(f"model.adapter: {folder} {fault}") from None
        if unused := len(tensors) - len(text):
            logging.getLogger(__name__).warning(
                f"The adapter in {folder} has {unused:,} weights for the vision tower, which are left out because no "
                f"text passes through it. All {len(text):,} for the text model are used."
            )
        return adapter.moved(body, OWN_BODY) if unused or body != OWN_BODY else adapter

    def moved(self, old: str, new: str) -> "Adapter":
        """The text model's factors, for a model whose blocks have `new` before their names in place of `old`."""
        from safetensors.torch import load, save

        named = {key.removeprefix(_PEFT): tensor for key, tensor in load(self.weights).items()}
        tensors = {new + key.removeprefix(old): tensor for key, tensor in named.items() if not key.startswith(VISION)}
        # The options that chose the modules may go by their old names, so a list takes their place.
        options = json.loads(self.config) | dict.fromkeys(["exclude_modules", "layers_to_transform", "layers_pattern"])
        options["target_modules"] = sorted({key.rsplit(".", 2)[0] for key in tensors})
        weights = save({_PEFT + key: tensor for key, tensor in tensors.items()}, {"format": "pt"})
        return Adapter(json.dumps(options, indent=2).encode(), weights)

    @cached_property
    def hash(self) -> str:
        """Its part of a run's identity."""
        config = json.loads(self.config)
        return content_hash([config["r"], config["lora_alpha"], config.get("use_rslora"), content_hash(self.weights)])

    @cached_property
    def key(self) -> str:
        """For caches. Unlike the hash, it changes with any of the options."""
        return content_hash([json.loads(self.config), self.hash])

    def write(self, folder: Path) -> Path:
        for name, content in ((WEIGHTS, self.weights), (CONFIG, self.config)):
            write_bytes(folder / name, content)
        return folder


def _content(file: Path) -> bytes:
    with refusing(f"Can't read {file}"):
        link = f" is a link to {file.readlink()}, which" if file.is_symlink() else ""
        require(file.exists(), f"{file}{link} does not exist.")
        return file.read_bytes()


def _in_body(module: str, body: str) -> str:
    return body + module.removeprefix(OWN_BODY)


def _adapted_modules(tensors: dict[str, Tensor], rank: int, shape: Shape, body: str) -> set[str]:
    """Those with weights. PEFT would skip a weight that matches no module, without an error."""
    projections = {_in_body(module, body): sizes for module, sizes in shape.projections.items()}
    expected = {
        f"{_PEFT}{module}.lora_{side}.weight": (module, other, dimensions)
        for module, (outputs, inputs) in projections.items()
        for side, other, dimensions in (("A", "B", [rank, inputs]), ("B", "A", [outputs, rank]))
    }
    require(tensors, "has no weights.")
    for key, (dtype, found, _) in tensors.items():
        require(key in expected, f"does not fit this model: {key} is not a LoRA weight of one of its projections.")
        module, other, dimensions = expected[key]
        require(found == dimensions, f"does not fit this model at r={rank}: {key} is {found}, not {dimensions}.")
        require(dtype in FLOATS, f"holds {key} as {dtype}, which is not supported.")
        require(f"{_PEFT}{module}.lora_{other}.weight" in tensors, f"lacks the lora_{other} of {module}.")
    return {expected[key][0] for key in tensors}


def _check_targets(adapted: set[str], options: lora_config.Options, shape: Shape, body: str) -> None:
    """PEFT goes by the config and our vLLM engine by the weights, so the two must name the same modules."""
    projections = [_in_body(module, body) for module in shape.projections]
    parts = ("", ".self_attn", ".mlp", *(f".{norm}" for norm in shape.family.norms))
    not_linear = [_in_body(block, body) + part for block in shape.blocks for part in parts]
    targeted = lora_config.targeted(options, projections, [f"{body}embed_tokens", "lm_head", *not_linear], shape.family)
    if skipped := adapted.difference(targeted):
        raise Refusal(
            f"has weights for {min(skipped)}, which its target_modules, exclude_modules or layers_to_transform "
            f"leave out. Correct its {CONFIG}, or remove those weights."
        )
    for module in targeted:
        require(module not in not_linear, f"has target_modules that match {module}, which is not a projection.")
        require(
            module in adapted or options.starts_at_zero,
            f"has no weights for {module}, which is in its target_modules and which its init_lora_weights would fill "
            "at random. Add the module to exclude_modules.",
        )
