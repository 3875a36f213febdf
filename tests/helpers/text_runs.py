"""`jobs.generate` and `jobs.probe` on a tiny model, with the work of Ray's actors done in this process."""

import json
from functools import cache

import numpy as np
import torch
from in_process import without_ray, work_here
from probes import KIT
from tiny_models import plain_model
from transformers import AutoTokenizer

from jobs.generate import GenerateCommand, generate
from jobs.probe import ProbeCommand, probe
from jobs.shared.settings import settings_for, sweep

SAMPLES = KIT.parent / "text-runs"
LAYER = 1
CALM = np.random.default_rng(5).normal(0, 0.2, 64).astype(np.float32)
# Each of these would do harm somewhere, if it were taken for more than text.
MARKUP = "</script><img src=x onerror=alert(1)> $x^$ \x1b[31m[bold] {{7*7}}"
_COMMANDS = {"generate": (GenerateCommand, generate), "probe": (ProbeCommand, probe)}


def run_here(name, folder, *overrides, family="qwen2", run=work_here):
    """The results go to `folder / "run"`, and the direction `calm` is defined. A comma in a value makes a sweep."""
    np.save(folder / "calm.npy", CALM)
    given = [
        *("model=custom", f"model.name={family}", f"model.path={KIT / family / 'model'}", f"model.layer={LAYER}"),
        *(f"model.vector={KIT / family / 'pain_vectors.pt'}", "model.dtype=float32", "engine=reference"),
        f"+design.directions.calm={{file:'{folder / 'calm.npy'}',match_norm:false}}",
        *(f"out={folder / 'run'}", f"cache={folder.parent / 'text-cache'}", *overrides),
    ]
    schema, command = _COMMANDS[name]
    with without_ray(run):
        command([settings_for(name, schema, point) for point in sweep(given, True)])
    return folder / "run"


def never(*_):
    raise AssertionError("Workers were started.")


def write_lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path


def chat(**contents):
    """`chat(user="a", assistant="b", user_="c")` has those three messages."""
    return [{"role": role.rstrip("_"), "content": content} for role, content in contents.items()]


@cache
def plain(family="qwen2"):
    """The model, its blocks, its tokenizer and its pain vector, with none of the product's code."""
    folder = KIT / family / "model"
    pain = torch.load(KIT / family / "pain_vectors.pt", weights_only=False)["s2_pain_vector"]
    return *plain_model(folder), AutoTokenizer.from_pretrained(folder), pain.float().numpy()


def plain_tokens(prompt, family="qwen2"):
    tokenizer = plain(family)[2]
    if isinstance(prompt, str):
        return tokenizer.encode(prompt)
    return tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=False)
