"""vLLM behind our engine interface.

Our scheduler drives vLLM's model runner from this process. Requests are token ids already, so the front end would only
cost time, and vLLM's own scheduler shares only whole blocks, and only with all layers at once.
"""

import itertools
import struct
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from vllm.v1.engine.core import EngineCore
from vllm.v1.executor import Executor

from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.engines.engine import OnToken, Setup
from pain_cluster.engines.request import Reply, Request
from pain_cluster.engines.scheduling.scheduler import StepScheduler, StepSettings
from pain_cluster.engines.scheduling.sequence import TokenSequence
from pain_cluster.engines.transcript import Transcript
from pain_cluster.engines.vllm.arguments import vllm_config
from pain_cluster.engines.vllm.request_settings import NUCLEUS, READOUTS, SETTLED, WATCHED, RequestSettings
from pain_cluster.engines.vllm.steps import for_vllm
from pain_cluster.errors import require


class RunningRequest(NamedTuple):
    transcript: Transcript
    sequence: TokenSequence
    sort_all: bool


class VllmEngine:
    def __init__(self, setup: Setup, config: EngineConfig, hooks: bool) -> None:
        self.setup = setup
        settings = vllm_config(setup, config, hooks)
        self.core = EngineCore(settings, Executor.get_class(settings), False)
        directions = list(setup.directions), np.stack(list(setup.directions.values()))
        self.core.collective_rpc("set_steering_directions", args=directions)

        cache, limits = self.core.scheduler.kv_cache_config, settings.scheduler_config
        sizes = [group.block_size for group in cache.kv_cache_groups]
        require(sizes == [BLOCK], f"vLLM laid out its KV cache in blocks of {sizes}, and we need one size, {BLOCK}.")
        self.capacity, self.batch_size = cache.num_blocks * BLOCK, limits.max_num_seqs
        require(
            self.capacity >= setup.max_length + 2 * BLOCK,
            f"The KV cache holds {self.capacity:,} tokens, too few for a chat of {setup.max_length:,}. "
            "Raise engine.gpu_memory or engine.tensor_parallel.",
        )
        self.scheduler = StepScheduler(
            StepSettings(
                depth=setup.shape.depth,
                layer=setup.layer,
                monitor_layer=setup.monitor_layer,
                blocks=cache.num_blocks,
                batch_size=self.batch_size,
                batch_tokens=limits.max_num_batched_tokens,
                prefix_cache=config.prefix_cache,
                share_rows=config.shares_rows,
                compiled=not settings.model_config.enforce_eager,
            )
        )
        self.steps_ahead = int(bool(limits.async_scheduling))
        self.under_way: deque[tuple[Future[Any], Future[Any]]] = deque()  # each step's forward pass and its sampling
        self.ids = map(str, itertools.count())
        self.running: dict[str, RunningRequest] = {}
        self.refused: list[tuple[Request, Reply]] = []
        self.overflowed = False

    def submit(self, request: Request, on_token: OnToken | None = None) -> None:
        if fault := self.setup.fault_in(request):
            self.refused.append((request, Reply.failed(fault)))
        else:
            self._start(Transcript(request, on_token), sort_all=False)

    def _start(self, transcript: Transcript, sort_all: bool) -> None:
        """Asks for the tokens that the transcript still lacks."""
        tokens = transcript.request.tokens + tuple(transcript.tokens)
        prompt = np.frombuffer(struct.pack(f"{len(tokens)}i", *tokens), np.int32)  # three times as fast as np.array
        sequence = TokenSequence(next(self.ids), transcript.request, prompt)
        self.running[sequence.id] = RunningRequest(transcript, sequence, sort_all)
        self.scheduler.add(sequence)

    def _settings_of(self, request_id: str) -> RequestSettings:
        transcript, _, sort_all = self.running[request_id]
        request = transcript.request
        left = request.max_tokens - len(transcript.tokens)
        return RequestSettings(Request((), *request[1:]), len(request.tokens), sort_all, id(transcript), left)

    def step(self) -> list[tuple[Request, Reply]]:
        finished, self.refused = self.refused, []
        if step := self.scheduler.schedule():
            executor = self.core.model_executor
            forward = executor.execute_model(for_vllm(step, self._settings_of), non_block=True)
            self.under_way.append((forward, executor.sample_tokens(None, non_block=True)))
        if len(self.under_way) <= (self.steps_ahead if step else 0):
            return finished
        _, output = (future.result() for future in self.under_way.popleft())
        ended = self._take(output)
        self._take_readings(ended)
        self.overflowed |= not all(transcript.finite for transcript in ended)
        return finished + [(transcript.request, transcript.reply()) for transcript in ended]

    def _take_readings(self, ended: Iterable[Transcript]) -> None:
        if reading := [transcript for transcript in ended if transcript.request.read]:
            values = self.core.collective_rpc("take_readings", args=(list(map(id, reading)),))[0]
            for transcript, read in zip(reading, values, strict=True):
                transcript.read = read

    def _take(self, output: Any) -> list[Transcript]:
        """Gives the transcripts that this step's tokens end."""
        ended, ids, values = [], output.logprobs.logprob_token_ids, output.logprobs.logprobs
        for row, (request_id, tokens) in enumerate(zip(output.req_ids, output.sampled_token_ids, strict=True)):
            # An unfinished prompt gives no token, and a step that was sent ahead can hold a request that has ended.
            if not tokens or request_id not in self.running:
                continue
            transcript, sequence, _ = self.running[request_id]
            numbers = values[row, : NUCLEUS.start].tolist()
            if not numbers[SETTLED]:
                self._end(request_id)
                self._start(transcript, sort_all=True)
                continue
            if transcript.wants_nucleus:
                transcript.set_nucleus(ids[row, NUCLEUS], values[row, NUCLEUS])
            sequence.add_token(tokens[0])
            transcript.add(tokens[0], numbers[READOUTS], numbers[WATCHED])
            if transcript.finished:
                self._end(request_id)
                ended.append(transcript)
        return ended

    def _end(self, request_id: str) -> None:
        transcript, sequence, _ = self.running.pop(request_id)
        transcript.positions += sequence.rows
        self.scheduler.end(sequence)

    def cancel(self) -> None:
        """Drops every request that has not been answered, and what any that failed has left in the KV cache."""
        self.scheduler.cancel()
        self._take_readings(running.transcript for running in self.running.values())
        self.running, self.refused = {}, []
        if self.overflowed:
            # Attention can multiply a block's unused places by 0, which keeps a NaN that an earlier owner wrote there.
            self.scheduler.forget()
            self.core.collective_rpc("zero_kv_cache")
            self.overflowed = False

    def sharpen_attention(self, gains: list[float], on: bool) -> None:
        self.scheduler.forget()  # What the cache holds came from other weights.
        self.core.collective_rpc("sharpen_attention", args=(gains, on))

    def close(self) -> None:
        self.core.shutdown()
