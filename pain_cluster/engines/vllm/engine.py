"""vLLM behind our engine interface.

It drives vLLM's core in this process. Requests are token ids already, so the front end would only cost time.
"""

import itertools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from vllm import SamplingParams
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.core import EngineCore
from vllm.v1.executor import Executor

from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.engines.engine import OnToken, Setup
from pain_cluster.engines.request import Reply, Request
from pain_cluster.engines.transcript import Transcript
from pain_cluster.engines.vllm import cache_keys
from pain_cluster.engines.vllm.arguments import vllm_config
from pain_cluster.engines.vllm.request_settings import KEY, NUCLEUS, READOUTS, SETTLED, WATCHED, RequestSettings
from pain_cluster.errors import require
from pain_cluster.files import content_hash


def _salt(request: Request) -> str:
    return content_hash([request.schedule, [(i.operation, i.number, i.start, i.end) for i in request.interventions]])


class VllmEngine:
    def __init__(self, setup: Setup, config: EngineConfig, hooks: bool) -> None:
        self.setup, self.salted = setup, config.prefix_cache == "salted"
        cache_keys.install()
        settings = vllm_config(setup, config, hooks)
        self.core = EngineCore(settings, Executor.get_class(settings), False)
        directions = list(setup.directions), np.stack(list(setup.directions.values()))
        self.core.collective_rpc("set_steering_directions", args=directions)

        cache = self.core.scheduler.kv_cache_config
        self.capacity = cache.num_blocks * BLOCK // len(cache.kv_cache_groups)
        self.batch_size = settings.scheduler_config.max_num_seqs
        self.ids = map(str, itertools.count())
        self.running: dict[str, Transcript] = {}
        self.refused: list[tuple[Request, Reply]] = []
        self.preemptions, self.overflowed = 0, False
        self._stock_schedule, self.core.scheduler.schedule = self.core.scheduler.schedule, self._schedule

    def _schedule(self, *args: Any, **kwargs: Any) -> Any:
        """Counts positions where they are handed to the model, so that work done twice counts twice."""
        plan = self._stock_schedule(*args, **kwargs)
        for request_id, count in plan.num_scheduled_tokens.items():
            self.running[request_id].positions += count
        self.preemptions += len(plan.preempted_req_ids or ())
        return plan

    def submit(self, request: Request, on_token: OnToken | None = None) -> None:
        if fault := self.setup.fault_in(request):
            self.refused.append((request, Reply.failed(fault)))
        else:
            self._start(Transcript(request, on_token), sort_all=False)

    def _start(self, transcript: Transcript, sort_all: bool) -> None:
        """Asks for the tokens that the transcript still lacks."""
        request, request_id = transcript.request, next(self.ids)
        asked = RequestSettings(request._replace(tokens=()), len(request.tokens), sort_all, id(transcript))
        params = SamplingParams(
            temperature=0,
            max_tokens=request.max_tokens - len(transcript.tokens),
            stop_token_ids=list(request.stop),
            logprobs=0,
            detokenize=False,
            # The cache holds no residual stream, so a position that is to be read must be computed.
            skip_reading_prefix_cache=bool(request.read and request.read.units),
            extra_args={KEY: asked},
        )
        self.running[request_id] = transcript
        core_request = EngineCoreRequest(
            request_id=request_id,
            prompt_token_ids=[*request.tokens, *transcript.tokens],
            mm_features=None,
            sampling_params=params,
            pooling_params=None,
            arrival_time=time.time(),
            lora_request=None,
            cache_salt=_salt(request) if self.salted else None,
            data_parallel_rank=None,
        )
        self.core.add_request(*self.core.preprocess_add_request(core_request))

    def step(self) -> list[tuple[Request, Reply]]:
        finished, self.refused = self.refused, []
        outputs, executed = self.core.step_fn()
        self.core.post_step(model_executed=executed)
        ended = []
        for output in outputs[0].outputs if outputs else ():
            if output.request_id in self.running and (transcript := self._take(output)):
                ended.append(transcript)
        self._take_readings(ended)
        self.overflowed |= not all(transcript.finite for transcript in ended)
        return finished + [(transcript.request, transcript.reply()) for transcript in ended]

    def _take_readings(self, ended: Iterable[Transcript]) -> None:
        if reading := [transcript for transcript in ended if transcript.request.read]:
            values = self.core.collective_rpc("take_readings", args=(list(map(id, reading)),))[0]
            for transcript, read in zip(reading, values, strict=True):
                transcript.read = read

    def _take(self, output: Any) -> Transcript | None:
        """Gives the request's transcript if this output ends it."""
        transcript = self.running[output.request_id]
        if not output.new_token_ids:
            del self.running[output.request_id]
            transcript.error = f"vLLM ended the request: {output.error or output.finish_reason}"
            return transcript
        (token,), numbers = output.new_token_ids, output.new_logprobs
        ids, values = numbers.logprob_token_ids[0], numbers.logprobs[0]
        if not values[SETTLED]:
            self._drop(output)
            self._start(transcript, sort_all=True)
            return None
        if transcript.wants_nucleus:
            transcript.set_nucleus(ids[NUCLEUS], values[NUCLEUS])
        transcript.add(token, values[READOUTS].tolist(), values[WATCHED].tolist())
        if not transcript.finished:
            return None
        self._drop(output)
        return transcript

    def _drop(self, output: Any) -> None:
        del self.running[output.request_id]
        if not output.finished:
            self.core.abort_requests([output.request_id])

    def cancel(self) -> None:
        """Drops every request that has not been answered, and what any that failed has left in the KV cache."""
        self.core.abort_requests(list(self.running))
        self._take_readings(self.running.values())
        self.running, self.refused = {}, []
        if self.overflowed:
            # Attention can multiply a block's unused places by 0, which keeps a NaN that an earlier owner wrote there.
            while self.core.scheduler.has_requests() or self.core.batch_queue:
                self.step()
            require(self.core.reset_prefix_cache(), "vLLM could not empty its KV cache.")
            self.core.collective_rpc("zero_kv_cache")
            self.overflowed = False

    def sharpen_attention(self, gains: list[float], on: bool) -> None:
        self.core.collective_rpc("sharpen_attention", args=(gains, on))

    def close(self) -> None:
        self.core.shutdown()
