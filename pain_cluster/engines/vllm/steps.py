"""Our scheduler's steps, in the form that vLLM's model runner takes."""

from collections.abc import Callable
from dataclasses import dataclass

from vllm.v1.core.sched.output import CachedRequestData, NewRequestData, SchedulerOutput

from pain_cluster.engines.scheduling.blocks import blocks_of
from pain_cluster.engines.scheduling.scheduler import Step
from pain_cluster.engines.scheduling.shared_rows import SharedRows
from pain_cluster.engines.vllm.request_settings import RequestSettings


@dataclass
class VllmStep(SchedulerOutput):
    shared: SharedRows | None = None


def for_vllm(step: Step, settings_of: Callable[[str], RequestSettings]) -> VllmStep:
    going_on = step.windows[: step.started]
    counts = {sequence.id: end - start for sequence, start, end, _ in step.windows}
    return VllmStep(
        scheduled_new_reqs=[
            NewRequestData(
                req_id=sequence.id,
                prompt_token_ids=sequence.prompt,  # type: ignore[arg-type]
                prefill_token_ids=sequence.prompt,  # type: ignore[arg-type]
                sampling_params=settings_of(sequence.id),  # type: ignore[arg-type]
                block_ids=(blocks_of(sequence.slots).tolist(),),
                num_computed_tokens=start,
                mm_features=[],
                pooling_params=None,
                lora_request=None,
            )
            for sequence, start, *_ in step.windows[step.started :]
        ],
        scheduled_cached_reqs=CachedRequestData(
            req_ids=[window.sequence.id for window in going_on],
            num_computed_tokens=[window.start for window in going_on],
            num_output_tokens=[max(window.end - len(window.sequence.prompt), 0) for window in going_on],
            new_block_ids=[None] * len(going_on),
            new_token_ids=[],
        ),
        num_scheduled_tokens=counts,
        total_num_scheduled_tokens=sum(counts.values()),
        finished_req_ids=step.ended,
        scheduled_spec_decode_tokens={},
        scheduled_encoder_inputs={},
        free_encoder_mm_hashes=[],
        shared=step.shared,
    )
