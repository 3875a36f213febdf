"""What an `adapter_config.json` may ask for, and which modules PEFT gives it.

Our vLLM engine reads only the rank and the scaling, so any other option with an effect would part it from PEFT. The
rules are written out here because importing PEFT would add seconds to every launch.
"""

import re
import reprlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, PositiveInt

from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.models.families import Family
from pain_cluster.records import parse

# Labels, and options that act only in training or on tensors that we refuse.
_WITHOUT_EFFECT = {
    *("auto_mapping", "base_model_name_or_path", "revision", "peft_version", "inference_mode", "runtime_config"),
    *("fan_in_fan_out", "ensure_weight_tying", "megatron_core", "qalora_group_size"),
}
# PEFT's other options, with the values that leave them off. An empty table of settings turns a variant on.
_OFF: dict[tuple[str, ...], list[Any]] = {
    ("use_dora", "use_qalora", "lora_bias"): [False, None],
    ("rank_pattern", "alpha_pattern"): [{}],
    ("modules_to_save", "target_parameters", "layer_replication", "alora_invocation_tokens"): [None, []],
    ("trainable_token_indices", "use_bdlora", "arrow_config", "kasa_config", "megatron_config"): [None],
    ("monteclora_config", "velora_config"): [None],
}
_UNSUPPORTED = {key: off for keys, off in _OFF.items() for key in keys}
# Only these values of `init_lora_weights` leave the model's own weights alone.
_STARTS_AT_ZERO = (True, "gaussian", "eva", "mica", "nora")
_STARTS_AT_RANDOM = (False, "orthogonal")
_Names = list[str] | str | None
_Table = dict[str, Any] | None


@dataclass(frozen=True)
class Options:
    peft_type: str
    r: PositiveInt
    lora_alpha: FiniteFloat
    use_rslora: bool | None = None
    lora_dropout: Annotated[float, Field(ge=0, le=1)] = 0
    task_type: str | None = None
    init_lora_weights: bool | str = True
    target_modules: _Names = None
    exclude_modules: _Names = None
    layers_to_transform: list[int] | int | None = None
    layers_pattern: _Names = None
    # These have no effect on an adapter that is accepted, but PEFT reads them.
    bias: Literal["none", "all", "lora_only"] = "none"
    eva_config: _Table = None
    loftq_config: _Table = None
    corda_config: _Table = None
    astra_config: _Table = None
    lora_ga_config: _Table = None

    @property
    def starts_at_zero(self) -> bool:
        """Whether PEFT leaves a targeted module as it is when the file has no weights for it."""
        return self.init_lora_weights in _STARTS_AT_ZERO


def read_options(content: bytes, file: Path) -> Options:
    given = parse(dict[str, Any], content, file)
    require(given.get("peft_type") == "LORA", f"{file} is not a LoRA adapter's: its peft_type is not LORA.")
    options = parse(Options, content, file)
    require(
        options.init_lora_weights in _STARTS_AT_ZERO + _STARTS_AT_RANDOM,
        f"{file} uses init_lora_weights={options.init_lora_weights}, which is not supported: such an adapter belongs "
        "to changed base weights. "
        "Convert it to a plain LoRA, as PEFT's save_pretrained(path_initial_model_for_weight_conversion=...) does.",
    )
    known = _WITHOUT_EFFECT | {field.name for field in fields(Options)}
    for key, value in given.items():
        if key in _UNSUPPORTED:
            require(value in _UNSUPPORTED[key], f"{file} uses {key}={reprlib.repr(value)}, which is not supported.")
        elif key not in known and (value or value == {}):
            raise Refusal(
                f"{file} has the unknown key {key}, which may be an option of a newer PEFT that changes the adapter. "
                "If it is only a note, remove the key."
            )
    require(options.task_type in (None, "CAUSAL_LM"), f"{file} uses task_type={options.task_type}, not CAUSAL_LM.")
    return options


def targeted(options: Options, projections: list[str], others: list[str], family: Family) -> list[str]:
    """Those of a model's modules to which PEFT adds the adapter."""
    targets, excluded = options.target_modules, options.exclude_modules or []
    if targets is None:
        require(family.peft_targets, "has no target_modules.")
        targets = list(family.peft_targets)
    if isinstance(targets, str) and targets.lower() == "all-linear":
        targets = projections
    named = _matching(projections + others, targets, "target_modules")
    left_out = set(_matching(named, excluded, "exclude_modules"))
    return _in_layers([module for module in named if module not in left_out], targets, options)


def _matching(modules: list[str], names: list[str] | str, option: str) -> list[str]:
    """`names` is a regular expression for a module's whole name, or a list of endings."""
    if isinstance(names, str):
        pattern = _compiled(names, option)
        return [module for module in modules if pattern.fullmatch(module)]
    endings = tuple(f".{name}" for name in names)
    return [module for module in modules if f".{module}".endswith(endings)]


def _in_layers(modules: list[str], targets: list[str] | str, options: Options) -> list[str]:
    layers, lists = options.layers_to_transform, options.layers_pattern
    listed = not isinstance(options.target_modules, str)
    require(not lists or layers is not None, "uses layers_pattern without layers_to_transform.")
    require(listed or layers is None, "uses layers_to_transform, which needs a list for target_modules.")
    if layers is None or layers == []:
        return modules
    numbers = "|".join(map(str, layers if isinstance(layers, list) else [layers]))
    names = "|".join(lists) if lists and isinstance(lists, list) else lists or "layers"
    pattern = _compiled(rf"(.*\.)?({names})\.({numbers})\.", "layers_pattern")
    for module in modules:
        # Which of the two PEFT obeys depends on the length of the list.
        agreed = pattern.match(module) or module not in targets
        require(agreed, f"names {module} in target_modules, but layers_to_transform leaves it out.")
    return [module for module in modules if pattern.match(module)]


def _compiled(pattern: str, option: str) -> re.Pattern[str]:
    with refusing(f"has no regular expression for {option}", re.error):
        return re.compile(pattern)
