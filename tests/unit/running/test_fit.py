import pytest

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.shape import Shape
from pain_cluster.running.hardware import GIB, Hardware, ranks_for

LLAMA_70B = Shape("llama", 80, 8192, 28672, 64, 8, 128, 128256, 131072, tied=False)


def ranks(memory, gpus, device="cuda", **engine):
    return ranks_for(LLAMA_70B, "bfloat16", EngineConfig(**engine), Hardware(device, "GPU", memory * GIB, 8), gpus)


def test_the_size_of_a_70b_model():
    assert round(LLAMA_70B.parameters * 2 / GIB) == 131
    assert LLAMA_70B.kv_numbers() * 2 == 320 * 1024


@pytest.mark.parametrize(("memory", "gpus", "expected"), [(178, 8, 1), (140, 8, 2), (79, 8, 4), (79, 2, 2)])
def test_it_is_split_as_little_as_leaves_room_for_a_cache(memory, gpus, expected):
    assert ranks(memory, gpus) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"memory": 79, "gpus": 1}, "131 GiB in bfloat16, which with a KV cache doesn't fit 1 × GPU"),
        ({"memory": 79, "gpus": 8, "tensor_parallel": 1}, "doesn't fit 1 × GPU"),
        ({"memory": 79, "gpus": 2, "tensor_parallel": 4}, "no node has over 2 GPUs"),
        ({"memory": 79, "gpus": 8, "tensor_parallel": 3}, "must divide the 64 heads"),
        ({"memory": 24, "gpus": 0, "device": "cpu"}, "no GPU and 24 GiB"),
    ],
)
def test_a_model_that_cannot_fit_is_refused(arguments, message):
    with pytest.raises(Refusal, match=message):
        ranks(**arguments)
