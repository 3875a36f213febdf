"""Adapters that are not like the conformance kit's, and each rank's share of one."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from oracle import Oracle
from probes import KIT, MIXED, engine_of, setup_of
from safetensors.torch import load_file, save_file

from pain_cluster.engines.engine import answer_all
from pain_cluster.errors import Refusal


def adapter_on(modules, family, folder, rank=5, **changes):
    """Random factors of an odd rank, for the named projections of the middle two layers."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(KIT / family / "model", dtype=torch.float32)
    config = LoraConfig(r=rank, target_modules=modules, layers_to_transform=[1, 2], init_lora_weights=False, **changes)
    get_peft_model(model, config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("family", "modules", "changes"),
    [
        ("llama", ["q_proj", "v_proj", "up_proj"], {"use_rslora": True, "lora_alpha": 3}),
        ("gemma2", ["k_proj", "gate_proj", "down_proj"], {"lora_alpha": 7}),
        ("phi3", ["qkv_proj", "gate_up_proj"], {}),
    ],
)
def test_it_gives_pefts_numbers_and_can_be_off_for_some_requests(family, modules, changes, tmp_path):
    setup = setup_of(family, adapter=adapter_on(modules, family, tmp_path, **changes))
    bare = [request._replace(adapter=False) for request in MIXED[:2]]
    with engine_of(setup) as engine:
        replies = answer_all(engine, MIXED + bare)
    oracles = {True: Oracle(setup), False: Oracle(setup_of(family, adapter=None))}
    for request, reply in zip(MIXED + bare, replies, strict=True):
        oracles[request.adapter].assert_answers(request, reply)


def test_weights_for_a_projection_that_vllm_lacks_are_refused(tmp_path):
    weights = shutil.copytree(KIT / "llama" / "adapter", tmp_path, dirs_exist_ok=True) / "adapter_model.safetensors"
    save_file({name.replace("0.mlp.up", "0.mlp.side"): tensor for name, tensor in load_file(weights).items()}, weights)
    with pytest.raises(Refusal, match=r"model\.layers\.0\.mlp\.side_proj"):
        engine_of(setup_of("llama", adapter=str(tmp_path)))


@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_the_ranks_shares_make_up_the_whole_update(ranks):
    """With 8 heads and 2 KV heads of size 4, so that at 4 and 8 ranks neighbours share a KV head."""
    with engine_of(setup_of("gemma2")):  # vLLM is imported as the product imports it
        from pain_cluster.engines.vllm.lora import _for_this_rank

    torch.manual_seed(0)
    q, v, o = ((torch.randn(3, 32), torch.randn(size, 3)) for size in (32, 8, 32))
    queries, values, columns = 32 // ranks, max(8 // ranks, 4), []
    for rank in range(ranks):
        place = {"tp_rank": rank, "tp_size": ranks, "input_size": 32}
        a, b = _for_this_rank(SimpleNamespace(**place, output_partition_sizes=[queries, values, values]), [q, None, v])
        head = rank * queries // 4 // 4  # the KV head that this rank's queries attend with
        own = (q[1] @ q[0])[rank * queries :][:queries], torch.zeros(4, 32), (v[1] @ v[0])[4 * head :][:4]
        torch.testing.assert_close(b @ a, torch.cat(own))
        a, b = _for_this_rank(
            SimpleNamespace(**place, input_size_per_partition=queries, output_partition_sizes=[32]), [o]
        )
        columns.append(b @ a)
    torch.testing.assert_close(torch.cat(columns, 1), o[1] @ o[0])
